"""Every summary of some windows of a table."""

import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from dq_assets.monitoring.monitored_table import Watched
from dq_assets.monitoring.profiling.custom import metric_output, metric_values
from dq_assets.monitoring.profiling.models import model_quality
from dq_assets.monitoring.profiling.slices import TABLE, Part, Window
from dq_assets.monitoring.profiling.spools import LABEL, PREDICTION, Group, Spool, spool
from dq_assets.monitoring.profiling.summaries import Summary, summarize
from dq_assets.storage.monitor_tables import OF_VALUES

_AHEAD = 4


@dataclass(frozen=True)
class Measured:
    window: Window
    part: Part
    column: str
    summary: Summary


def measure(watched: Watched, windows: Sequence[Window]) -> Iterator[Measured]:
    """Column by column, and within each, window by window."""
    lake, own = watched.run.lake, watched.run.lake.monitoring(watched.name)
    folder = own / "scratch" if isinstance(own, Path) else lake.scratch(f"profile.{watched.name}.spool")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        spooled = spool(watched, windows, folder / "rows.arrow")
        groups = spooled.groups(len(windows))
        for group, summary in zip(groups, _of_rows(watched, spooled, groups), strict=True):
            yield Measured(windows[group.window], group.part, TABLE, summary)
        for name in (name for name in watched.columns if name != TABLE):
            column, hidden = spooled.column(name.lower()), OF_VALUES if name in watched.sensitive else ()
            for group, summary in zip(groups, _summaries(column, groups), strict=True):
                for statistic in hidden:
                    summary.statistics.pop(statistic, None)
                yield Measured(windows[group.window], group.part, name, summary)
            del column
            pa.default_memory_pool().release_unused()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _summaries(column: pa.Array, groups: list[Group]) -> Iterator[Summary]:
    """A second thread keeps a few ahead, while this one compares them."""
    with ThreadPoolExecutor(1) as pool:
        ahead: deque[Future[Summary]] = deque()
        for group in groups:
            ahead.append(pool.submit(lambda own: summarize(own.of(column)), group))
            if len(ahead) > _AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _of_rows(watched: Watched, spooled: Spool, groups: list[Group]) -> list[Summary]:
    monitor, session = watched.monitor, watched.session
    outcomes = [spooled.column(name) for name in (PREDICTION, LABEL) if name in spooled.rows.column_names]
    summaries = [
        Summary({"count": one.size} | (model_quality(*map(one.of, outcomes)) if outcomes else {})) for one in groups
    ]
    for name in monitor.metrics:
        values = {
            keys: metric_values(session, metric_output(session, watched.run.project, monitor, name, spooled.rows, keys))
            for keys in {group.keys for group in groups}
        }
        for group, summary in zip(groups, summaries, strict=True):
            summary.statistics.setdefault("custom_metrics", {})[name] = values[group.keys].get(group.values)
    return summaries
