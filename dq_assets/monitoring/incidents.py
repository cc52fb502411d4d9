"""Incidents: one for each thing that is wrong with a table, from when it is first seen to when it clears."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from dq_assets.errors import ProjectError
from dq_assets.monitoring.findings import Examination, Health
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Run
from dq_assets.storage.lake import Lake
from dq_assets.storage.system_tables import AUDIT_LOG, INCIDENTS

OPEN, RESOLVED, NOT_AN_ISSUE = "open", "resolved", "not_an_issue"
ERROR = "error"
"""In place of a check, for a monitor that could not run."""
_ACTIVE = "resolved_at IS NULL"


@dataclass
class Incident:
    id: int
    table_name: str
    check_name: str
    subject: str
    opened_at: datetime
    last_seen_at: datetime
    status: str = OPEN
    message: str = ""
    root_cause: str | None = None
    downstream: list[str] = field(default_factory=list)
    resolved_at: datetime | None = None
    assignee: str | None = None
    reason: str | None = None
    run_id: str | None = None


def read_incidents(lake: Lake, only_active: bool = False) -> list[Incident]:
    """The oldest first. One that is not an issue stands too, until what it is about clears."""
    snapshot = lake.open(INCIDENTS)
    rows = snapshot.read(where=_ACTIVE if only_active else None).sort_by("id").to_pylist() if snapshot else []
    return [Incident(**row) for row in rows]


def open_incidents(lake: Lake) -> list[Incident]:
    return [incident for incident in read_incidents(lake, only_active=True) if incident.status == OPEN]


def incidents_fingerprint(lake: Lake) -> str:
    """Changes with every commit to them, and is far cheaper than opening the table."""
    return max((file.name for file in (lake.path(INCIDENTS) / "_delta_log").glob("*.json")), default="")


def apply_dismissals(examination: Examination, active: Sequence[Incident]) -> None:
    own = [one for one in active if one.table_name == examination.table and one.status == NOT_AN_ISSUE]
    dismissed = {(one.check_name, one.subject) for one in own if examination.is_live or one.opened_at <= examination.at}
    for finding in examination.findings:
        if finding.is_alarm or finding.is_dismissed:
            finding.is_dismissed = (finding.check, finding.subject) in dismissed
            finding.status = Health.HEALTHY if finding.is_dismissed else Health.UNHEALTHY


def follow(run: Run, examinations: Sequence[Examination], now: datetime) -> tuple[list[int], list[int]]:
    """Opens and resolves incidents in one commit, and gives their ids. A table that is gone has none left."""
    with run.lake.lock(INCIDENTS):
        known, opened, touched = read_incidents(run.lake), list[int](), list[Incident]()
        active = {(one.table_name, one.check_name, one.subject): one for one in known if one.resolved_at is None}
        ending = [(one, now) for one in active.values() if one.table_name not in run.project.monitors]
        for found in examinations:
            wrong = {
                (str(one.check), one.subject): one.message for one in found.findings if one.is_alarm or one.is_dismissed
            }
            wrong |= {(ERROR, ""): found.error} if found.error else {}
            for (check, subject), message in wrong.items():
                if (incident := active.get((found.table, check, subject))) is None:
                    number = max((one.id for one in known), default=0) + 1
                    known.append(incident := Incident(number, found.table, check, subject, found.at, found.at))
                    opened.append(number)
                incident.message, incident.last_seen_at, incident.run_id = message, found.at, found.run_id
                incident.root_cause = found.cause.table_name if found.cause and check != ERROR else None
                incident.downstream = found.downstream if check != ERROR else []
                touched.append(incident)
            own = (one for one in active.values() if one.table_name == found.table)
            ending += [(one, max(found.at, one.opened_at)) for one in own if _has_cleared(one, found)]
        for incident, at in ending:
            incident.status, incident.resolved_at = RESOLVED if incident.status == OPEN else incident.status, at
            touched.append(incident)
        _save(run.lake, touched)
    return opened, [incident.id for incident, _ in ending]


def decide(run: Run, number: int, action: str, reason: str | None = None, **values: str | None) -> Incident:
    """Sets an incident's `assignee` or `status`, on record."""
    with run.lake.lock(INCIDENTS):
        incident = next((one for one in read_incidents(run.lake) if one.id == number), None)
        if incident is None:
            raise ProjectError(f"There is no incident {number}.", fix="For their numbers: dq incidents --all")
        if values.get("status") == OPEN:
            if incident.status != NOT_AN_ISSUE:
                raise ProjectError(
                    f"Incident {number} is {incident.status}, and was not dismissed. It is left as it is."
                )
            values["status"] = RESOLVED if incident.resolved_at else OPEN
        before = {name: getattr(incident, name) for name in values}
        vars(incident).update(values, **({"reason": reason} if "status" in values else {}))
        details = {"incident": number, "check": incident.check_name}
        entry = events.audit_row(run, incident.table_name, None, action, reason, details, before=before, after=values)
        run.lake.log(AUDIT_LOG, [entry])
        _save(run.lake, [incident])
    return incident


def _has_cleared(incident: Incident, found: Examination) -> bool:
    """It has too if what it is about is no longer watched, but not if that could not be judged."""
    if incident.check_name == ERROR:
        return not found.error
    for finding in found.findings:
        if (finding.check, finding.subject) == (incident.check_name, incident.subject):
            return finding.status is Health.HEALTHY and not finding.is_dismissed
    return incident.check_name not in found.unjudged


def _save(lake: Lake, incidents: Sequence[Incident]) -> None:
    if incidents:
        lake.keep(INCIDENTS, [vars(one) for one in incidents], f"id IN ({', '.join(str(one.id) for one in incidents)})")
