"""Destinations and alerts, as declared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from typing import Literal

from dq_assets.errors import Location
from dq_assets.spec.rules import Check

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


@dataclass(frozen=True)
class Destination:
    """Its texts are as written, with `${NAME}` for what the environment has."""

    name: str
    kind: Literal["webhook", "apprise"]
    url: str = field(repr=False)
    location: Location
    timeout: timedelta
    secret: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class When(StrEnum):
    GATE_CLOSED = "gate_closed"
    FAILURE_RATE = "failure_rate"
    QUARANTINE_ROWS = "quarantine_rows"
    QUARANTINE_AGE = "quarantine_age"
    REPLAY_STUCK = "replay_stuck"
    SCHEMA_CHANGE = "schema_change"
    FILE_REFUSED = "file_refused"
    UNHEALTHY = "unhealthy"
    QUERY = "query"


@dataclass(frozen=True)
class Alert:
    name: str
    when: When
    notify: tuple[str, ...]
    tables: tuple[str, ...] = ()
    """Those that it watches, each by itself. A query has none."""
    above: float | None = None
    """A share, a number of rows, an age in seconds or a query's value."""
    below: float | None = None
    rules: tuple[str, ...] = ()
    min_rows: int = 1
    query: Check | None = None
    column: str | None = None
    remind: timedelta | None = None
