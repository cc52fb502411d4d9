"""What share of a column to expect null on a day."""

import math
from collections.abc import Sequence
from statistics import median

from dq_assets.monitoring.learning.baseline import Band, Baseline, quantile

_WIDTH = 5.0
_LEAST_RISE, _FEWEST_EXTRA_NULLS = 0.02, 5


def null_bands(nulls: Sequence[float], rows: Sequence[float]) -> list[Band | None]:
    """In percent, for consecutive days. None is for a day with no rows, or with too little before it."""
    baseline, bands = Baseline(), list[Band | None]()
    for day, (missing, size) in enumerate(zip(nulls, rows, strict=True)):
        # On this scale chance moves a share by the same amount wherever it lies.
        angle = math.asin(math.sqrt(missing / size)) if size else None
        if angle is None or not baseline.is_trained(day):
            bands.append(None)
            if angle is not None:
                baseline.take(day, angle)
            continue
        days, angles = baseline.recent()
        ordered, alike = sorted(angles), [one for at, one in zip(days, angles, strict=True) if (day - at) % 7 == 0]
        centre = median(alike) if len(alike) > 1 else median(ordered)
        # A weekday that is always higher must not widen the band of the others.
        spread = _spread(days, angles) * (1 + 4 / len(angles))
        reach = _WIDTH * max(spread, 0.5 / math.sqrt(size))
        usual = max(centre, median(ordered), median(angles[-7:]))
        high = max(_share(usual + reach), _share(usual) + max(_LEAST_RISE, (_FEWEST_EXTRA_NULLS - 0.5) / size))
        # However wide the band, a column that has never been near empty is not expected to be.
        if _share(ordered[-1]) < 0.8 and size * (1 - _share(usual)) >= 4 * _FEWEST_EXTRA_NULLS:
            high = min(high, 0.99)
        bands.append(band := Band(100 * _share(centre), 0, 100 * min(high, 1), missing / size > high))
        baseline.take(day, angle, angle - centre if band.is_alarm or angle < centre - reach else 0)
    return bands


def _spread(days: list[int], angles: list[float]) -> float:
    weekdays: dict[int, list[float]] = {}
    for at, angle in zip(days, angles, strict=True):
        weekdays.setdefault(at % 7, []).append(angle)
    groups = [own for own in weekdays.values() if len(own) > 1] or [angles]
    misfits = [abs(one - median(own)) * math.sqrt((len(own) + 1) / (len(own) - 1)) for own in groups for one in own]
    return quantile(sorted(misfits), 0.8) / 1.28


def _share(angle: float) -> float:
    return math.sin(min(max(angle, 0), math.pi / 2)) ** 2
