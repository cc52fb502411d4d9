"""The earlier days that a day is judged by: never itself, and none that was out of its band."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

TRAINING_DAYS = 14
MEMORY_DAYS = 56
LASTING_DAYS = 7
"""So many days on one side of the band are a new level."""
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

    def is_trained(self, day: int) -> bool:
        return len(self.days) >= _FEWEST_POINTS and day - self.days[0] >= TRAINING_DAYS

    def recent(self) -> tuple[list[int], list[float]]:
        """Counted back from the last day with a value, so that an outage does not wear the memory away."""
        start = min(bisect_left(self.days, self.days[-1] - MEMORY_DAYS + 1), max(len(self.days) - _ENOUGH_POINTS, 0))
        return self.days[start:], self.values[start:]

    def take(self, day: int, value: float, miss: float = 0) -> None:
        """`miss` is 0 for a day within its band."""
        self._latest = [*self._latest[1 - _LASTING_AMONG :], (day, value, miss)]
        if not miss:
            self.days.append(day)
            self.values.append(value)
            return
        alike = [point for point in self._latest if point[2] * miss > 0]
        if len(alike) >= LASTING_DAYS:
            shift, since = median(point[2] for point in alike), alike[0][0]
            points = [(at, old + shift * (at < since)) for at, old in zip(self.days, self.values, strict=True)]
            points = sorted([*points, *(point[:2] for point in alike)])
            self.days, self.values, self._latest = [at for at, _ in points], [new for _, new in points], []


def quantile(ordered: Sequence[float], share: float) -> float:
    """NumPy's takes fifty times as long on so few values."""
    place = share * (len(ordered) - 1)
    below = int(place)
    return ordered[below] + (place - below) * (ordered[min(below + 1, len(ordered) - 1)] - ordered[below])
