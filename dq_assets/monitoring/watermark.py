"""Where the 24 hours that are judged end, so that rows which are not due yet are not missed."""

import math
from datetime import UTC, datetime
from statistics import median, median_low

import numpy as np
from pydantic import BaseModel

from dq_assets.monitoring.clock import HOUR
from dq_assets.monitoring.evidence import Days, Evidence
from dq_assets.monitoring.learning.rhythm import learn_rhythm
from dq_assets.monitoring.state import Memory

_DAY = 24 * HOUR
_GRACE, _NIGHTLY_BY = 3 * HOUR, 6 * HOUR
_LOOK_BACK_DAYS, _FEWEST_LAGS = 28, 3
_QUIET_HOURS = 2
_SETBACKS, _ALL_BUT_IN = (0, 6, 12, 24, 48, 72), 0.97
_MEANWHILE = 600
"""The table may have been written since the run began, or by a machine whose clock is ahead."""


class _Reaches(BaseModel):
    """For the time of each arrival that a run has seen: the hour up to which the table then had its rows."""

    timestamp: str | None = None
    by_arrival: dict[int, int] = {}


class _Windows(BaseModel):
    """For the hour of each recent run: the end of its window, and the rows then in it at each setback."""

    timestamp: str | None = None
    by_hour: dict[int, tuple[int, list[int]]] = {}


def window_end(evidence: Evidence, memory: Memory, now: float) -> int:
    """An hour on the wall clock, as `now` is a second."""
    if len(times := evidence.arrival_times) and now < times[-1] < now + _MEANWHILE:
        now = float(times[-1])
    if evidence.measure == "dated":
        end = _by_timestamps(evidence, _reaches(evidence, memory), now)
        return math.ceil(now / HOUR) if end is None else _complete(evidence, memory, now, end)
    return _between_arrivals(evidence.arrival_times, now) if evidence.measure == "arrived" else int(now // HOUR) + 1


def _between_arrivals(times: np.ndarray, now: float) -> int:
    """A load that comes at about the cut would count on the wrong day, so the cut is at a quiet time of day."""
    times, hour = times[(times <= now) & (times > now - _LOOK_BACK_DAYS * _DAY)], int(now // HOUR)
    by_hour = np.bincount(times // HOUR % 24, minlength=24)
    near = np.sum([np.roll(by_hour, shift) for shift in range(1 - _QUIET_HOURS, _QUIET_HOURS + 1)], axis=0)
    is_quiet = near <= np.median(near) if np.min(near) else near == 0
    if not len(times) or np.max(near) <= 1.5 * np.min(near):
        return hour
    last = next(end for end in range(hour, hour - 24, -1) if is_quiet[end % 24])
    following = next(end for end in range(hour + 1, hour + 25) if is_quiet[end % 24])
    # The loads since that cut need not be waited for once they are all in.
    counts = [
        int(np.sum((times >= last * HOUR - days * _DAY) & (times < following * HOUR - days * _DAY)))
        for days in range(_LOOK_BACK_DAYS)
    ]
    earlier = [count for count in counts[1:] if count]
    return following if counts[0] and counts[0] >= (median(earlier) if earlier else 0) else last


def _by_timestamps(evidence: Evidence, reaches: dict[int, int], now: float) -> int | None:
    """Rows come some time after their timestamp. How long is learned from the same time of earlier days.

    None is for a moment at which no run saw the table, or one to come for which it has rows already.
    """
    times, hour = evidence.arrival_times, int(now // HOUR)

    def reach_at(moment: float) -> int | None:
        before = int(np.searchsorted(times, moment, side="right"))
        return reaches.get(int(times[before - 1])) if before else None

    def lag(grace: int) -> int | None:
        """A silence that still lasts teaches nothing, and one that is over is outweighed."""
        moments = {days: now - days * _DAY - grace for days in range(1, _LOOK_BACK_DAYS + 1)}
        reached = {days: reach_at(moment) for days, moment in moments.items() if moment < last_arrival}
        lags = {days: hour - 24 * days - one for days, one in reached.items() if one is not None}
        if len(lags) < _FEWEST_LAGS:
            return None
        daily, weekly = list(lags.values()), [one for days, one in lags.items() if days % 7 == 0]
        return max(median_low(daily), median_low(weekly or daily))

    if (reached := reach_at(now)) is None:
        return None
    came = times[times <= now]
    last_arrival, hours = int(came[-1]), evidence.volume[0]
    if np.any((hours > evidence.clock.hour(datetime.now(UTC))) & (hours <= hour)):
        return None
    longest, usual = lag(_GRACE), lag(0)
    due = int((now - _NIGHTLY_BY) // _DAY) * 24 if longest is None else hour - longest
    most = reached if usual is None else hour - usual
    if (rhythm := learn_rhythm(came)) and now - last_arrival <= rhythm.allowed[-1]:
        # No load is overdue, so no more is due than the last one should have brought.
        behind = sorted(at // HOUR - reach for at, reach in reaches.items() if at <= last_arrival)
        due = min(due, (last_arrival - _GRACE) // HOUR - behind[len(behind) * 3 // 4])
        most = max(most, last_arrival // HOUR - behind[len(behind) // 4])
    return max(due, min(reached, most))


def _complete(evidence: Evidence, memory: Memory, now: float, end: int) -> int:
    """Where rows keep trickling in behind the newest, the end is moved back to where they usually are all in."""
    known = memory.recall("window_times", _Windows)
    seen = known.by_hour if known and known.timestamp == evidence.monitor.timestamp else {}

    def counts(end: int) -> list[int]:
        return [int(rows) for rows in Days(end - np.array(_SETBACKS)).sums(*evidence.volume)]

    hour = int(now // HOUR)
    earlier = {at // 24: one for at, one in seen.items() if hour - 14 * 24 < at <= hour - 20}
    shares = [np.array(then) / np.maximum(counts(was), 1) for was, then in earlier.values() if any(then)]
    recent = {at: one for at, one in seen.items() if at > hour - 14 * 24} | {hour: (end, counts(end))}
    if recent != seen:
        memory.keep("window_times", _Windows(timestamp=evidence.monitor.timestamp, by_hour=recent))
    if len(shares) < _FEWEST_LAGS:
        return end
    # Each is set against its run's fullest window, as a backfill adds to all of them alike.
    by_setback = (shares / np.max(shares, axis=1, keepdims=True)).T
    for back, own in zip(_SETBACKS, by_setback, strict=True):
        # A window that was empty tells of a closed day or a missing load, and not of a trickle.
        if not own.any() or np.median(own[own > 0]) >= _ALL_BUT_IN:
            return end - back
    return end - _SETBACKS[-1]


def _reaches(evidence: Evidence, memory: Memory) -> dict[int, int]:
    known = memory.recall("reach_times", _Reaches)
    reaches = known.by_arrival if known and known.timestamp == evidence.monitor.timestamp else {}
    if not len(evidence.arrival_times):
        return reaches
    arrived = int(evidence.arrival_times[-1])
    hours = evidence.volume[0][evidence.volume[0] <= arrived // HOUR]
    if len(hours):
        # In a steady feed, the hour in which the last batch came is only partly there.
        is_steady = np.isin(hours[-1] + 1 - 24 * np.arange(1, 8), hours).any()
        reach = int(min(hours[-1] + 1, arrived // HOUR) if is_steady else hours[-1] + 1)
        if hours[-1] == arrived // _DAY * 24 and not np.any(hours % 24):
            # Of rows that have only a date, today's are all in only if no more loads are expected today.
            rhythm = learn_rhythm(evidence.arrival_times)
            is_last = rhythm is not None and (arrived + rhythm.expected[-1]) // _DAY > arrived // _DAY
            reach = int(hours[-1]) + is_last
        if reaches.get(arrived) != reach:
            recent = {at: one for at, one in reaches.items() if at > arrived - 2 * _LOOK_BACK_DAYS * _DAY}
            reaches = recent | {arrived: reach}
            memory.keep("reach_times", _Reaches(timestamp=evidence.monitor.timestamp, by_arrival=reaches))
    return reaches
