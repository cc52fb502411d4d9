"""The functions that are called with each event of the event log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dq_assets.errors import Location


@dataclass(frozen=True)
class EventHook:
    name: str
    call: Callable[[dict[str, Any]], object] = field(repr=False)
    location: Location
    most_failures: int | None = None
    """After more than this many in a row, it is disabled for the rest of the run."""
