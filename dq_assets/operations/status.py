"""Whether all is well. It imports no engine, as it is asked often and should be quick."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from dq_assets.errors import DqError, StorageError
from dq_assets.operations.alerts import ActiveAlert, Destination, active_alerts, destinations
from dq_assets.operations.gates import GateState
from dq_assets.operations.incidents import Incident, list_open
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.moves.departed import Departed, departed_tables
from dq_assets.pipeline.runs import Run
from dq_assets.status.tables import project_status


@dataclass(frozen=True)
class TableStatus:
    table: str
    kind: str
    rows: int | None
    """None until the table is built, and while it cannot be read."""
    open: int
    """Rows in its quarantine, as is `expired`."""
    expired: int
    batch: int
    judged_at: datetime | None
    gate: GateState | None
    """None while the table is being updated."""
    blocked_by: list[str]


@dataclass(frozen=True)
class StatusResult(Result):
    """The result of `dq status`. A closed gate is a failure."""

    tables: list[TableStatus]
    departed: list[Departed]
    """The tables that are in the lake and have left the code."""
    incidents: list[Incident]
    alerts: list[ActiveAlert] | None
    """None, like `destinations`, if the record of alerts cannot be read."""
    destinations: list[Destination] | None
    is_erasing: bool = field(metadata=NOT_IN_JSON)
    """Whether an earlier `dq forget` is unfinished."""

    @property
    def failures(self) -> list[DqError]:
        return [failure for table in self.tables if table.gate for failure in table.gate.failures]


def status(run: Run, warn: Callable[[str], None]) -> StatusResult:
    tables = [
        replace(TableStatus(**vars(one)), gate=GateState.of(one.gate) if one.gate else None)
        for one in project_status(run)
    ]
    departed, incidents = departed_tables(run), list_open(run)
    try:
        return StatusResult(
            tables, departed, incidents, active_alerts(run.project), destinations(run.project), run.lake.is_erasing
        )
    except StorageError as error:
        warn(f"No alert can be recorded or sent. {error}")
        return StatusResult(tables, departed, incidents, None, None, run.lake.is_erasing)
