"""Monitors, as declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from dq_assets.errors import Location
from dq_assets.spec.places import Place

Granularity = Literal["1 hour", "1 day", "1 week", "1 month", "1 year"]
ProblemType = Literal["classification", "regression"]


@dataclass(frozen=True)
class Deadline:
    """New rows are due in each `window`: the one up to now or, with `cron`, the one up to its latest time."""

    window: timedelta
    cron: str | None = None


@dataclass(frozen=True)
class Monitor:
    """Each of `timestamp`, `slices`, `prediction`, `label` and `model_id` is a column's name or else Spark SQL."""

    table: str
    location: Location
    path: Place | None = None
    """Of a Delta table that someone else writes."""
    timestamp: str | None = None
    slices: tuple[str, ...] = ()
    deadline: Deadline | None = None
    profile: bool = False
    granularity: tuple[Granularity, ...] = ("1 day",)
    metrics: Mapping[str, str] = field(default_factory=dict)
    baseline: str | None = None
    prediction: str | None = None
    label: str | None = None
    model_id: str | None = None
    problem_type: ProblemType | None = None
    sensitive: tuple[str, ...] = ()
    """As declared with `path`."""
    is_excluded: bool = False

    @property
    def profile_type(self) -> str:
        return "inference" if self.prediction else "time_series" if self.timestamp else "snapshot"
