"""The latest day of each of a table's series, as a finding."""

from datetime import datetime

import numpy as np

from dq_assets.monitoring.evidence import Days, Evidence
from dq_assets.monitoring.findings import Examination, Finding, Health, Point, Watch
from dq_assets.monitoring.freshness import judge_freshness
from dq_assets.monitoring.learning.baseline import MEMORY_DAYS, TRAINING_DAYS
from dq_assets.monitoring.series import Track, null_tracks, slice_tracks, volume_track
from dq_assets.spec.text import some


def judge(evidence: Evidence, at: datetime, end: int, examination: Examination) -> None:
    """Adds to the examination."""
    clock, days = evidence.clock, Days.up_to(end, evidence)
    volume = volume_track(evidence, days)
    whole = _finding(evidence, volume) or untrained("It has no rows up to this time.")
    examination.window = clock.start_of(end - 24), clock.start_of(end)
    examination.notes += evidence.notes
    examination.findings += [*judge_freshness(evidence, at, end), whole]
    examination.findings += filter(None, (_finding(evidence, track) for track in null_tracks(evidence, days)))
    slices = list(filter(None, (_finding(evidence, track) for track in slice_tracks(evidence, days, volume))))
    if whole.is_alarm and whole.point:
        # When the table is thin so are its slices, and only one that is far thinner says anything more.
        share = whole.point.observed / (whole.point.expected or 1)
        slices = [one for one in slices if not one.is_alarm or _is_thinner(one.point, share)]
        examination.unjudged.append(Watch.SLICES)
    examination.findings += slices


def untrained(message: str) -> Finding:
    return Finding(check=Watch.COMPLETENESS, status=Health.TRAINING, message=message)


def _is_thinner(point: Point | None, share: float) -> bool:
    return point is not None and point.observed < (point.low or 0) * share


def _finding(evidence: Evidence, track: Track) -> Finding | None:
    """Of the last day that says anything."""
    known = np.flatnonzero(~np.isnan(track.observed))
    if not len(known):
        return None
    point = track.point(known[-1], evidence.clock)
    status = Health.TRAINING if point.expected is None else Health.UNHEALTHY if point.is_alarm else Health.HEALTHY
    return Finding(
        check=track.check,
        status=status,
        message=_message(evidence, track, point),
        subject=track.subject,
        column=track.column,
        value=track.value,
        point=point,
        past=[track.point(day, evidence.clock) for day in known[-MEMORY_DAYS:]],
    )


def _message(evidence: Evidence, track: Track, point: Point) -> str:
    if point.expected is None:
        fix = " With timestamp=, dq.monitor learns from the rows' own past." * (evidence.measure != "dated")
        return f"It needs {TRAINING_DAYS} days of history, with rows on four, to learn what is usual.{fix}"
    is_whole = evidence.measure == "held" if track.check is Watch.COMPLETENESS else evidence.are_counts_whole
    when = "" if is_whole else f" in the 24 hours to {evidence.clock.spoken(point.at)}"
    if track.check is Watch.PERCENT_NULL:
        usual = f"{point.expected:.3g}% is usual, and up to {point.high:.3g}% normal"
        return f'"{track.column}" is null in {point.observed:.3g}% of rows{when}; {usual}.'
    who = "It" if track.check is Watch.COMPLETENESS else f"The slice {track.subject}"
    usual = f"about {point.expected:,.0f} {'was' if round(point.expected) == 1 else 'were'} expected"
    usual += f", and at least {np.ceil(point.low):,.0f}" if point.low else ""
    return f"{who} {'is thin, with' if point.is_alarm else 'has'} {some(int(point.observed), 'row')}{when}; {usual}."
