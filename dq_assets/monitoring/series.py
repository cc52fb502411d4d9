"""Each series that is watched in a table, with the band of each of its days."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.evidence import Days, Evidence
from dq_assets.monitoring.findings import Point, Watch
from dq_assets.monitoring.hourly_counts import FILLED, SLICE
from dq_assets.monitoring.learning.baseline import Band
from dq_assets.monitoring.learning.nulls import null_bands
from dq_assets.monitoring.learning.volumes import WIDTH_AMONG_MANY, volume_bands

MOST_SLICES = 50
"""Of each key."""


@dataclass(frozen=True)
class Track:
    check: Watch
    ends: np.ndarray
    observed: np.ndarray
    """NaN for a day that says nothing."""
    bands: list[Band | None]
    column: str | None = None
    value: str | None = None

    @property
    def subject(self) -> str:
        return slice_name(self.column or "", self.value) if self.check is Watch.SLICES else self.column or ""

    def point(self, day: int, clock: Clock) -> Point:
        band = self.bands[day]
        return Point(
            at=clock.start_of(self.ends[day]), observed=float(self.observed[day]), **vars(band) if band else {}
        )


def slice_name(key: str, value: str | None) -> str:
    key = key if key.isidentifier() else f"({key})"
    return f"{key} IS NULL" if value is None else f"{key} = {value or repr(value)}"


def volume_track(evidence: Evidence, days: Days) -> Track:
    rows = (days.latest if evidence.measure == "held" else days.sums)(*evidence.volume)
    return Track(Watch.COMPLETENESS, days.ends, rows, volume_bands(rows.tolist(), are_sizes=evidence.measure == "held"))


def null_tracks(evidence: Evidence, days: Days) -> Iterator[Track]:
    rows, filled = _counted(evidence, days, evidence.hourly.total()), evidence.hourly.series(FILLED)
    for column in evidence.columns:
        own = filled.get((column.lower(), None))
        nulls = rows - _counted(evidence, days, own) if own else rows
        percents = np.where(rows > 0, 100 * nulls / np.maximum(rows, 1), np.nan)
        yield Track(Watch.PERCENT_NULL, days.ends, percents, null_bands(nulls.tolist(), rows.tolist()), column)


def slice_tracks(evidence: Evidence, days: Days, volume: Track) -> Iterator[Track]:
    """Those with the most rows. A slice is its share of the rows that were counted, of those that there were."""
    counted = _counted(evidence, days, evidence.hourly.total())
    is_held = evidence.are_counts_whole
    total = counted if is_held else volume.observed
    is_unknown, numbers = (counted == 0) & (total > 0), np.arange(len(total))
    # A day whose rows have all been written again since is learned from with the shares of the last that is known.
    like = np.where(is_unknown, np.maximum.accumulate(np.where(counted > 0, numbers, -1)), numbers)
    start = max(np.flatnonzero(like < 0), default=-1) + 1
    series = {key: _counted(evidence, days, own) for key, own in evidence.hourly.series(SLICE).items()}
    for key in evidence.monitor.slices:
        own = [(value, rows) for (name, value), rows in series.items() if name == key and rows.any()]
        for value, rows in sorted(own, key=lambda one: (-one[1].sum(), one[0] or ""))[:MOST_SLICES]:
            rows = np.round(rows[like] * (total / np.maximum(counted[like], 1)))[start:]
            bands = [None] * start + volume_bands(rows.tolist(), WIDTH_AMONG_MANY, is_held)
            observed = np.where((total > 0) & ~is_unknown, np.concatenate([np.full(start, np.nan), rows]), np.nan)
            yield Track(Watch.SLICES, days.ends, observed, bands, key, value)


def _counted(evidence: Evidence, days: Days, series: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    if not evidence.are_counts_whole:
        return days.sums(*series)
    # A count of nothing has no line, so each is looked up at the hours when the table was counted.
    hours, known = evidence.hourly.total()[0], dict(zip(*series, strict=True))
    return days.latest(hours, np.array([known.get(hour, 0) for hour in hours], np.int64))
