"""How many rows to expect on a day. Whether it has any, and how many if it has, are learned apart."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from dq_assets.monitoring.learning.baseline import MEMORY_DAYS, Band, Baseline, quantile

WIDTH, WIDTH_AMONG_MANY = 3.5, 5.0
"""Of a band, in standard deviations. Of many slices, one would too often be out of the narrower by chance."""
_LEAST_DROP, _ALWAYS_THIN = -math.log(0.9), -math.log(0.39)
_LEVEL_POINTS, _ENOUGH_ERRORS, _ERRORS_KEPT = 12, 20, 84
_FAR_APART, _FEWEST_SLOPES = math.log(2), 11
_WEEKS_TO_CLOSE, _FEW_ROWS = 3, 20
_NEXT_TO_NOTHING = 0.1
"""A slice whose band reaches down to this share of what is expected may as well be empty."""


def volume_bands(counts: Sequence[float], width: float = WIDTH, are_sizes: bool = False) -> list[Band | None]:
    """For consecutive days, each from those before it alone. None is for a day with too little before it.

    If they `are_sizes` of a whole table, one that has merely stopped growing is not thin.
    """
    baseline, errors, bands = Baseline(), list[float](), list[Band | None]()
    gaps = _Gaps()
    for day, count in enumerate(counts):
        value = math.log(count) if count > 0 else None
        if not baseline.is_trained(day):
            bands.append(None)
            if value is not None:
                baseline.take(day, value)
            gaps.take(value is None, is_alarm=False)
            continue
        days, values = baseline.recent()
        centre, misfits = _forecast(days, values, day)
        reach, spread = _reach(errors[-_ERRORS_KEPT:], misfits, width)
        if value is not None and value < centre - reach and baseline.falls_back(day, value - centre, reach):
            centre = _forecast(*baseline.recent(), day)[0]
        expected, high = math.exp(centre), math.exp(min(centre + reach, 700))
        # Logarithms make too much of a few rows more or less, unless the count never varies.
        by_chance = (width - 0.5) * math.sqrt(min(expected, _FEW_ROWS)) * min(1, 2 * spread * math.sqrt(expected))
        low = max(min(math.exp(centre - reach), expected - by_chance, max(expected - 1.5, 0.5)), 0)
        if width > WIDTH and low < _NEXT_TO_NOTHING * expected:
            low = 0
        if are_sizes and not (bands[-1] and bands[-1].is_alarm):
            low = min(low, counts[day - 1] * math.exp(-_LEAST_DROP) or low)
        if gaps.is_closed() and (value is None or all((day - at) % 7 for at in days)):
            expected = low = 0
        elif value is None and gaps.may_be_empty():
            low = 0
        bands.append(band := Band(expected, low, high, count < low))
        gaps.take(value is None, band.is_alarm)
        if value is not None:
            is_out = band.is_alarm or (count > high and expected > 0)
            baseline.take(day, value, value - centre if is_out else 0)
            errors += [value - centre] * (not is_out and expected > 0)
    return bands


def _forecast(days: list[int], values: list[float], day: int) -> tuple[float, list[float]]:
    """By a level, a trend and a weekday's share, which a few odd days cannot move. Also each day's misfit."""
    slope = _slope(days, values)
    flat = [value - slope * (at - days[-1]) for at, value in zip(days, values, strict=True)]
    weeks, weekdays = defaultdict(list), defaultdict(list)
    for at, value in zip(days, flat, strict=True):
        weeks[(days[-1] - at) // 7].append(value)
    overall = median(flat)
    # A week's own level is taken out, where it has days enough to show one.
    levels = {week: median(own) if len(own) > 3 else overall for week, own in weeks.items()}
    for at, value in zip(days, flat, strict=True):
        weekdays[at % 7].append(value - levels[(days[-1] - at) // 7])
    shares = {weekday: _share(own) for weekday, own in weekdays.items()}
    plain = [value - shares[at % 7] for at, value in zip(days, flat, strict=True)]
    level = _middle(plain[-_LEVEL_POINTS:])
    # A median of few values lies close to them, and hides how far the next may be.
    misfits = [
        (value - level) * (size + 1) / (size - 1)
        for at, value in zip(days, plain, strict=True)
        if (size := len(weekdays[at % 7])) > 1
    ]
    ahead = min(day - days[-1], max(7, 2 * (days[-1] - days[-2])))
    return level + shares.get(day % 7, 0) + slope * ahead, misfits or [value - overall for value in flat]


def _share(own: list[float]) -> float:
    """Of only two that are far apart, one may be a holiday or a first load of history."""
    apart, nearest = max(own) - min(own), min(own, key=abs)
    if len(own) == 2 and (abs(nearest) < apart / 3 or apart > _FAR_APART):
        return nearest if abs(nearest) < apart / 3 else min(own)
    return _middle(own)


def _slope(days: list[int], values: list[float]) -> float:
    """The median change between like weekdays, if nearly all agree on its direction. A step is no trend."""
    last: dict[int, tuple[int, float]] = {}
    slopes = []
    for at, value in zip(days, values, strict=True):
        if before := last.get(at % 7):
            slopes.append((value - before[1]) / (at - before[0]))
        last[at % 7] = (at, value)
    lead = abs(sum((slope > 0) - (slope < 0) for slope in slopes))
    if lead <= max(2.5 * math.sqrt(len(slopes)), _FEWEST_SLOPES):
        return 0
    # It ends as soon as the latest week does not bear it out.
    return median([0, median(slopes), 1.5 * median(slopes[-7:])])


def _reach(errors: list[float], misfits: list[float], width: float) -> tuple[float, float]:
    """Half the band, and a standard deviation, in logarithms. Earlier forecasts' errors say it best, if many."""
    is_sure = len(errors) >= _ENOUGH_ERRORS
    sizes = sorted(map(abs, errors if is_sure else [*errors, *misfits]))
    spread = quantile(sizes, 0.8) / 1.28
    # Real counts stray further than a bell curve would have them, and the steadiest by the most.
    reach = _LEAST_DROP + width * spread * (1 + 4 / len(sizes))
    if width > WIDTH:
        return reach, spread
    usual = min(spread, quantile(sizes, 0.5) / 0.674)
    return min(reach, max(_ALWAYS_THIN, usual * (3 if len(errors) > 2 * _ENOUGH_ERRORS else 2.2))), spread


def _middle(values: list[float]) -> float:
    """The mean of the middle half, which wanders less than the median."""
    ordered, cut = sorted(values), (len(values) + 1) // 4
    return fmean(ordered[cut : len(values) - cut])


class _Gaps:
    """Which days have had no row, since the first that had one."""

    def __init__(self) -> None:
        self._empty: list[bool] = []
        self._alarmed: list[bool] = []

    def take(self, is_empty: bool, is_alarm: bool) -> None:
        if self._empty or not is_empty:
            self._empty.append(is_empty)
            self._alarmed.append(is_empty and is_alarm)

    def is_closed(self, ahead: int = 0) -> bool:
        """Whether the next day's weekday is usually empty, or has lately been while the table lived on."""
        earlier = self._like_days(ahead)
        usual = [self._empty[at] for at in earlier if not self._alarmed[at]]
        lately = [self._empty[at] and not all(self._empty[at : at + 7]) for at in earlier[:_WEEKS_TO_CLOSE]]
        return sum(lately) == _WEEKS_TO_CLOSE or 2 * sum(usual) > len(usual)

    def may_be_empty(self) -> bool:
        """Whether that weekday has been empty before, or any often is. An outage counts once, however long."""
        size, closed = len(self._empty), [self.is_closed(ahead) for ahead in range(7)]
        days = [self._empty[at] for at in range(max(size - MEMORY_DAYS, 0), size) if not closed[(at - size) % 7]]
        outages = sum(now and not before for before, now in pairwise(days))
        was_empty = any(self._empty[at] and not self._alarmed[at] for at in self._like_days(0))
        return was_empty or outages >= max(3, 0.1 * len(days))

    def _like_days(self, ahead: int) -> range:
        return range(len(self._empty) + ahead - 7, max(len(self._empty) - MEMORY_DAYS, 0) - 1, -7)
