"""How a task ended."""

from dataclasses import dataclass, field
from typing import Any

from dq_assets.jobs.run_if import State
from dq_assets.monitoring.findings import Examination
from dq_assets.operations.runs import Visit


@dataclass
class Ending:
    state: State
    message: str
    """One line."""
    lines: list[str] = field(default_factory=list)
    rows: int | None = None
    command: str | None = None
    """The one to run next."""
    holding: list[str] = field(default_factory=list)
    """The tables that it failed on, and that those downstream wait for."""
    sample: list[dict[str, Any]] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    examined: list[Examination] = field(default_factory=list)
    tries: int = 0
    seconds: float = 0
