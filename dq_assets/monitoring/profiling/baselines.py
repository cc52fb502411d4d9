"""The table that a profile is compared with."""

from dataclasses import replace
from datetime import UTC, datetime

from dq_assets.errors import ProjectError
from dq_assets.monitoring.monitored_table import Watched, watching
from dq_assets.monitoring.profiling.slices import Window
from dq_assets.monitoring.profiling.stored_summaries import Kept
from dq_assets.monitoring.profiling.summaries import Summary
from dq_assets.monitoring.profiling.windows import measure
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.monitors import Monitor


def read_baseline(watched: Watched) -> Kept | None:
    """None while there is none, or it has not been built. Its rows are read only when they have changed."""
    run, monitor = watched.run, watched.monitor
    if monitor.baseline is None:
        return None
    with watching(run, run.project.monitors[monitor.baseline]) as other:
        if other is None:
            return None
        other.expressions.verify_sensitive()
        fingerprint = digest(other.name, other.fingerprint, monitor.slices, sorted(other.masked | watched.masked))
        if (kept := Kept.load(watched.memory, "baseline")) and kept.fingerprint == fingerprint:
            return kept
        kept, now = Kept(fingerprint), datetime.now(UTC)
        slices = tuple(key for key in monitor.slices if _has(other, key))
        other.monitor = replace(Monitor(other.name, monitor.location), slices=slices)
        for one in measure(other, [Window(None, now, now)]):
            is_secret = one.column in other.sensitive or one.column in watched.sensitive
            kept.add(one.part, one.column, without_values(one.summary) if is_secret else one.summary)
        watched.rows_read += other.rows_read
    kept.save(watched.memory, "baseline")
    return kept


def without_values(summary: Summary) -> Summary:
    return Summary({**summary.statistics, "avg": None})


def _has(other: Watched, slice_key: str) -> bool:
    try:
        other.expressions.stored("slices", slice_key)
    except ProjectError:
        return False
    return True
