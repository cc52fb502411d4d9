"""What would have alarmed on each past calendar day, from the days before it alone."""

from dataclasses import dataclass, field
from datetime import date, datetime

import numpy as np

from dq_assets.monitoring.arrivals import Ledger
from dq_assets.monitoring.clock import date_of
from dq_assets.monitoring.evidence import Days, Evidence, gather
from dq_assets.monitoring.findings import Health, Watch
from dq_assets.monitoring.freshness import judge_freshness
from dq_assets.monitoring.monitored_table import watching
from dq_assets.monitoring.series import null_tracks, slice_tracks, volume_track
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.runs import Run
from dq_assets.spec.monitors import Monitor
from dq_assets.storage.lake import MONITORS

_STILL_IN_USE_DAYS = 28


@dataclass(frozen=True)
class Day:
    day: date
    rows: int
    status: Health
    expected: float | None
    low: float | None
    high: float | None
    alarms: list[str]
    """Each is a check, and after a colon its column or slice."""


@dataclass
class Backtest:
    days: list[Day] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def backtest(run: Run, monitor: Monitor, now: datetime, as_of: datetime | None = None) -> Backtest:
    """Up to the last day that had ended."""
    recover_commits(run)
    ledger = Ledger(run)
    with run.lake.lock(MONITORS), watching(run, monitor) as watched:
        if watched is None:
            return Backtest(notes=[f"{monitor.table} has not been built yet. Run: dq run"])
        evidence = gather(watched, ledger)
    result = Backtest(notes=list(evidence.notes))
    end = int(evidence.clock.seconds(as_of or now) + 1) // 86400 * 24
    if (span := evidence.span(end)) is None:
        fix = " To learn from the rows' own past, give dq.monitor a timestamp=." * (not monitor.timestamp)
        result.notes.append(f"No day with rows has ended yet.{fix}")
        return result
    if as_of is None and evidence.measure != "held" and end - span[1] > _STILL_IN_USE_DAYS * 24:
        end = span[1] // 24 * 24 + 24
        result.notes.append(f"Its rows stop on {date_of(end - 1)}, and so does this. To go on, pass --as-of TIME.")
    result.days = _judged(evidence, Days.up_to(end, evidence, history=None))
    return result


def _judged(evidence: Evidence, days: Days) -> list[Day]:
    volume, judged, was_late = volume_track(evidence, days), [], list[tuple[Watch, str]]()
    tracks = [volume, *null_tracks(evidence, days), *slice_tracks(evidence, days, volume)]
    for day, (end, band) in enumerate(zip(days.ends.tolist(), volume.bands, strict=True)):
        fresh = judge_freshness(evidence, evidence.clock.start_of(end), end)
        late = [(finding.check, finding.subject) for finding in fresh if finding.is_alarm]
        # A day on which nothing is due cannot make a table later than it was.
        is_closed = band is not None and not band.expected
        alarms = [
            one for one in late if not is_closed or (one not in was_late and (one[1] or evidence.measure != "dated"))
        ]
        was_late = late
        alarms += [
            (track.check, track.subject)
            for track in tracks
            if (own := track.bands[day]) and own.is_alarm and not np.isnan(track.observed[day])
            if not (track.check is Watch.SLICES and band and band.is_alarm)
        ]
        status = Health.UNHEALTHY if alarms else Health.HEALTHY if band else Health.TRAINING
        numbers = [round(number, 1) for number in (band.expected, band.low, band.high)] if band else [None] * 3
        named = [f"{check}: {subject}" if subject else str(check) for check, subject in alarms]
        judged.append(Day(date_of(end - 1), int(volume.observed[day]), status, *numbers, alarms=named))  # type: ignore[misc]
    return judged
