"""Where the 24 hours that are judged end, so that rows which are not due yet are not missed."""

import math
from statistics import median

import numpy as np
from pydantic import BaseModel

from dq_assets.monitoring.clock import HOUR
from dq_assets.monitoring.evidence import Evidence
from dq_assets.monitoring.memory import Memory

_DAY = 24 * HOUR
_GRACE, _NIGHTLY_BY = 3 * HOUR, 6 * HOUR
_LOOK_BACK_DAYS, _FEWEST_LAGS = 28, 3
_QUIET_HOURS = 2
_MEANWHILE = 600
"""The table may have been written since the run began, or by a machine whose clock is ahead."""


class _Reaches(BaseModel):
    """For the time of each arrival that a run has seen: the hour up to which the table then had its rows."""

    timestamp: str | None = None
    by_arrival: dict[int, int] = {}


def window_end(evidence: Evidence, memory: Memory, now: float) -> int:
    """An hour on the wall clock, as `now` is a second."""
    if len(times := evidence.arrival_times) and now < times[-1] < now + _MEANWHILE:
        now = float(times[-1])
    if evidence.measure == "dated":
        return _by_timestamps(evidence, _reaches(evidence, memory), now)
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


def _by_timestamps(evidence: Evidence, reaches: dict[int, int], now: float) -> int:
    """Rows come some time after their timestamp. How long is learned from the same time of earlier days."""
    times, hour = evidence.arrival_times, int(now // HOUR)

    def reach_at(moment: float) -> int | None:
        before = int(np.searchsorted(times, moment, side="right"))
        return reaches.get(int(times[before - 1])) if before else None

    def lag(grace: int) -> int | None:
        reached = {days: reach_at(now - days * _DAY - grace) for days in range(1, _LOOK_BACK_DAYS + 1)}
        lags = {days: hour - 24 * days - one for days, one in reached.items() if one is not None}
        if len(lags) < _FEWEST_LAGS:
            return None
        daily, weekly = list(lags.values())[:14], [one for days, one in lags.items() if days % 7 == 0]
        return math.ceil(max(median(daily), median(weekly or daily)))

    if (reached := reach_at(now)) is None:
        return math.ceil(now / HOUR)
    longest, usual = lag(_GRACE), lag(0)
    due = int((now - _NIGHTLY_BY) // _DAY) * 24 if longest is None else hour - longest
    return max(due, reached if usual is None else min(reached, hour - usual))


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
        if reaches.get(arrived) != reach:
            recent = {at: one for at, one in reaches.items() if at > arrived - 2 * _LOOK_BACK_DAYS * _DAY}
            reaches = recent | {arrived: reach}
            memory.keep("reach_times", _Reaches(timestamp=evidence.monitor.timestamp, by_arrival=reaches))
    return reaches
