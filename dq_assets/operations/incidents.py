"""Listing and deciding on what the monitors found."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from dq_assets.errors import ProjectError
from dq_assets.monitoring.findings import Examination
from dq_assets.monitoring.incidents import NOT_AN_ISSUE, OPEN, apply_dismissals, decide, open_incidents, read_incidents
from dq_assets.monitoring.state import Memory
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.runs import Run
from dq_assets.storage.lake import MONITORS


@dataclass(frozen=True)
class Incident(Result):
    """A row of system.incidents."""

    id: int
    table_name: str
    check_name: str
    subject: str
    opened_at: datetime
    last_seen_at: datetime
    status: str
    message: str
    root_cause: str | None
    downstream: list[str]
    resolved_at: datetime | None
    assignee: str | None
    reason: str | None
    run_id: str | None


@dataclass(frozen=True)
class IncidentList(Result):
    """The result of `dq incidents`."""

    incidents: list[Incident]
    timezone: str = field(metadata=NOT_IN_JSON)
    """The project's. The incidents' times are in UTC."""


def list_open(run: Run) -> list[Incident]:
    return [Incident(**vars(one)) for one in open_incidents(run.lake)]


def list_incidents(run: Run, with_resolved: bool) -> IncidentList:
    found = read_incidents(run.lake, only_active=not with_resolved)
    return IncidentList([Incident(**vars(one)) for one in found], run.project.timezone)


def assign(run: Run, number: int, who: str) -> Incident:
    return Incident(**vars(decide(run, number, "incident_assign", assignee=who.strip() or None)))


def dismiss(run: Run, number: int, reason: str, undo: bool, on_change: Callable[[Examination], None]) -> Incident:
    """`on_change` gets the table's latest findings as they then are, before the monitors can run again."""
    if not (undo or reason.strip()):
        raise ProjectError("That needs a reason, for the audit log.", fix='Add --reason "...".', code="reason_needed")
    with run.lake.lock(MONITORS):
        action, status = ("incident_reopen", OPEN) if undo else ("incident_dismiss", NOT_AN_ISSUE)
        incident = decide(run, number, action, reason.strip() or None, status=status)
        memory = Memory(run.lake, incident.table_name)
        if incident.table_name in run.project.monitors and (latest := memory.latest):
            apply_dismissals(latest, read_incidents(run.lake, only_active=True))
            memory.keep_latest(latest)
            on_change(latest)
    return Incident(**vars(incident))
