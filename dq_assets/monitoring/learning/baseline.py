"""The earlier days that a day is judged by: never itself, and none that was out of its band."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import median

TRAINING_DAYS = 14
MEMORY_DAYS = 56
LASTING_DAYS, LASTING_WEEKS = 7, 4
"""So many days on one side of the band are a new level; or, of one weekday, so many weeks."""
_LONGEST_SPELL, _NO_RISE = 21, (-100, 0.0)
_FEWEST_POINTS, _ENOUGH_POINTS, _LASTING_AMONG = 4, 12, 9


@dataclass(frozen=True)
class Band:
    expected: float
    low: float
    high: float
    is_alarm: bool


@dataclass
class Baseline:
    """Values on a scale where a change of level is a shift."""

    days: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    _latest: list[tuple[int, float, float]] = field(default_factory=list)
    """Each day, its value and, if it was out of its band, how far from what was expected."""
    _missed: dict[int, list[tuple[int, float, float]]] = field(default_factory=dict)
    """The same by weekday, since that was last within its band."""
    _rise: tuple[int, float] = _NO_RISE
    """The day on which the last accepted one began, and its size."""

    def is_trained(self, day: int) -> bool:
        return len(self.days) >= _FEWEST_POINTS and day - self.days[0] >= TRAINING_DAYS

    def recent(self) -> tuple[list[int], list[float]]:
        """Counted back from the last day with a value, so that an outage does not wear the memory away."""
        start = min(bisect_left(self.days, self.days[-1] - MEMORY_DAYS + 1), max(len(self.days) - _ENOUGH_POINTS, 0))
        return self.days[start:], self.values[start:]

    def take(self, day: int, value: float, miss: float = 0) -> None:
        """`miss` is 0 for a day within its band."""
        self._latest = [*self._latest[1 - _LASTING_AMONG :], (day, value, miss)]
        alike = [point for point in self._missed.get(day % 7, ()) if point[2] * miss > 0]
        weekly = self._missed[day % 7] = [*alike, (day, value, miss)] if miss else []
        if not miss:
            self.days.append(day)
            self.values.append(value)
        elif len(alike := [point for point in self._latest if point[2] * miss > 0]) >= LASTING_DAYS:
            self._accept(alike, range(7))
        elif len(weekly) >= LASTING_WEEKS:
            self._accept(weekly, [day % 7])

    def falls_back(self, day: int, miss: float, reach: float) -> bool:
        """Whether a rise that was lately accepted has ended, as a sale does. If so, the old level holds again."""
        since, shift = self._rise
        if day - since > _LONGEST_SPELL or abs(miss + shift) > reach / 2:
            return False
        self.values, self._rise = [value - shift for value in self.values], _NO_RISE
        return True

    def _accept(self, missed: list[tuple[int, float, float]], weekdays: Collection[int]) -> None:
        """The earlier values of those weekdays are moved to the new level."""
        shift, since = median(point[2] for point in missed), missed[0][0]
        if len(weekdays) > 1:
            self._rise = (since, shift) if shift > 0 else _NO_RISE
        pairs = zip(self.days, self.values, strict=True)
        points = [(at, old + shift * (at < since and at % 7 in weekdays)) for at, old in pairs]
        points = sorted([*points, *(point[:2] for point in missed)])
        self.days, self.values = [at for at, _ in points], [new for _, new in points]
        self._latest = [point for point in self._latest if point[0] % 7 not in weekdays]
        self._missed = {weekday: own for weekday, own in self._missed.items() if weekday not in weekdays}


def quantile(ordered: Sequence[float], share: float) -> float:
    """NumPy's takes fifty times as long on so few values."""
    place = share * (len(ordered) - 1)
    below = int(place)
    return ordered[below] + (place - below) * (ordered[min(below + 1, len(ordered) - 1)] - ordered[below])
