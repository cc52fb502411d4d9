"""When to expect the next arrival. Times are seconds on the project's wall clock."""

from dataclasses import dataclass

import numpy as np

from dq_assets.monitoring.learning.baseline import MEMORY_DAYS, TRAINING_DAYS

_HOUR, _DAY = 3600, 86400
_WEEKS = 6
_ONE_ARRIVAL = 900
"""Commits that are closer together are one arrival."""
_LEAST_MARGIN, _SHORT_WAIT = 1800, 3 * _HOUR
_FEWEST, _ENOUGH = 4, 12


@dataclass(frozen=True)
class Rhythm:
    """For each recent arrival: how long after it the next is expected, and how long after it that is late."""

    times: np.ndarray
    expected: np.ndarray
    allowed: np.ndarray


def learn_rhythm(arrivals: np.ndarray) -> Rhythm | None:
    """From sorted times. It goes by the same moment of earlier weeks or by the usual gap, whichever erred less."""
    if len(arrivals) < _FEWEST or arrivals[-1] - arrivals[0] < (TRAINING_DAYS - 1.25) * _DAY:
        return None
    times = _thinned(arrivals.astype(float))
    first = min(int(np.searchsorted(times, times[-1] - MEMORY_DAYS * _DAY)), max(len(times) - _ENOUGH, 0))
    recent = times[first:]
    if len(recent) < _FEWEST:
        return None
    gaps = np.diff(recent)
    usual = np.full(len(recent), np.median(gaps))
    weekly = _as_in_earlier_weeks(times, recent)
    known = ~np.isnan(weekly[:-1])
    # Only waits that were too short count, for a rhythm that misses each weekend must lose.
    misses = [
        np.mean((gaps - 1.1 * waits[:-1])[known] > _LEAST_MARGIN) if known.any() else 0 for waits in (weekly, usual)
    ]
    slack = [np.mean(np.abs(gaps - waits[:-1])[known]) if known.any() else 0 for waits in (weekly, usual)]
    is_weekly = known.any() and (slack[0] <= slack[1] or misses[0] < misses[1] / 2)
    expected = np.where(np.isnan(weekly), np.quantile(gaps, 0.9), weekly) if is_weekly else usual
    errors, margins = gaps - expected[:-1], np.zeros(len(recent))
    for is_short in (True, False):
        own = (expected < _SHORT_WAIT) == is_short
        if (seen := errors[own[:-1] & (known | (not is_weekly))]).size:
            low, middle, high = np.quantile(seen, [0.25, 0.5, 0.75])
            # A busy spell that often ends early is no incident.
            often = np.sort(seen)[-3] if is_short and len(seen) > 3 else 0
            margins[own] = max(middle + 5 * (high - low), often, 0)
    return Rhythm(recent, expected, 1.1 * expected + _LEAST_MARGIN + margins)


def _thinned(times: np.ndarray) -> np.ndarray:
    """The end of each burst and, once one has lasted for an hour, the last of each quarter of an hour."""
    is_apart = np.diff(times) >= _ONE_ARRIVAL
    began = np.maximum.accumulate(np.where(np.insert(is_apart, 0, True), times, -np.inf))
    is_due = (np.diff(times // _ONE_ARRIVAL) > 0) & (times - began > _HOUR)[:-1]
    return np.asarray(times[np.append(is_apart | is_due, True)])


def _as_in_earlier_weeks(times: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """The wait after each recent arrival's counterparts. The longest one or two are left out, as incidents."""
    shifts = 7 * _DAY * np.arange(1, _WEEKS + 1)
    then = recent[:, None] - shifts
    after = np.searchsorted(times, then).clip(0, len(times) - 1)
    before = (after - 1).clip(0)
    nearest = np.where(then - times[before] <= times[after] - then, times[before], times[after])
    following = np.searchsorted(times, np.maximum(nearest, then) + _ONE_ARRIVAL)
    next_time = times[following.clip(0, len(times) - 1)]
    is_like = (np.abs(nearest - then) < _DAY) & (then > times[0] - _DAY / 2) & (next_time <= recent[:, None])
    waits = np.sort(np.where(is_like & (following < len(times)), next_time - then, -1), axis=1)
    chosen = waits[np.arange(len(waits)), -1 - (np.sum(waits > 0, axis=1) - 1).clip(0) // 2]
    return np.where(chosen > 0, chosen, np.nan)
