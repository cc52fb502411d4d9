"""The windows and slices that a profile has."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from dq_assets.monitoring.clock import Clock, date_of
from dq_assets.monitoring.hourly_counts import CONTENT, HourlyCounts
from dq_assets.spec.monitors import Granularity, Monitor

TABLE = ":table"
"""In place of a column, for what is about whole rows."""
CONSECUTIVE, BASELINE = "CONSECUTIVE", "BASELINE"
WHOLE_ROWS = "slice_key IS NULL AND model_id IS NULL"
_EPOCH = date(1970, 1, 1)


class Part(NamedTuple):
    """Some of a window's rows. By default, all."""

    slice_key: str | None = None
    slice_value: str | None = None
    model_id: str | None = None


@dataclass(frozen=True)
class Window:
    granularity: Granularity | None
    """None for a snapshot."""
    start: datetime
    end: datetime
    rows: int = 0
    content: object = None
    """Changes when its rows do."""

    @property
    def id(self) -> str:
        return f"{self.granularity or 'snapshot'} {self.start.isoformat()}"

    @property
    def bounds(self) -> dict[str, datetime]:
        return {"start": self.start, "end": self.end}


def judged_rows(monitor: Monitor) -> str:
    """A condition in DataFusion SQL: the whole table, at its first granularity."""
    which = f"granularity = '{monitor.granularity[0]}'" if monitor.timestamp else "granularity IS NULL"
    return f"{WHOLE_ROWS} AND {which}"


def windows_of(hourly: HourlyCounts, granularity: Granularity, clock: Clock) -> list[Window]:
    """Those that have rows, in order."""
    totals: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0])
    for at, (hours, counts) in enumerate([hourly.total(), hourly.total(CONTENT)]):
        for hour, count in zip(hours.tolist(), counts.tolist(), strict=True):
            totals[_around(hour, granularity)][at] += count
    return [
        Window(granularity, clock.start_of(first), clock.start_of(end), rows, (rows, content))
        for (first, end), (rows, content) in sorted(totals.items())
    ]


def _around(hour: int, granularity: Granularity) -> tuple[int, int]:
    if granularity == "1 hour":
        return hour, hour + 1
    day = date_of(hour)
    monday, first = day - timedelta(day.weekday()), day.replace(day=1)
    start, end = {
        "1 day": (day, day + timedelta(1)),
        "1 week": (monday, monday + timedelta(7)),
        "1 month": (first, (first + timedelta(31)).replace(day=1)),
        "1 year": (date(day.year, 1, 1), date(day.year + 1, 1, 1)),
    }[granularity]
    return (start - _EPOCH).days * 24, (end - _EPOCH).days * 24
