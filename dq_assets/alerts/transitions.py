"""Turning readings into notices: one when a condition starts, one when it clears, and reminders if asked for."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from dq_assets.alerts.conditions import subjects_of
from dq_assets.alerts.notices import Notice, as_message, link, one_line
from dq_assets.alerts.outbox import Entry, Outbox
from dq_assets.alerts.readings import Reading
from dq_assets.alerts.thresholds import BROKEN
from dq_assets.declare.loader import load_project
from dq_assets.declare.yaml.document import FILE_NAME
from dq_assets.errors import DqError
from dq_assets.pipeline.runs import Run
from dq_assets.spec.alerts import Alert, When
from dq_assets.spec.durations import spoken
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.text import to_json

_OF_THE_PROJECT, _UNLOADABLE = Alert(FILE_NAME, When.UNHEALTHY, ()), "unloadable"
"""The alert, and the subject, of the condition that the project does not load."""


def record(
    project: Project,
    table: str | None,
    readings: Sequence[tuple[Alert, Reading]],
    run_id: str | None,
    stood: list[Entry] | None = None,
) -> None:
    """Hold a lock from before the readings were taken, or an older one could overwrite a newer.

    If they agree with what `stood` a moment ago, the outbox is not opened: whoever has changed that has looked since.
    """
    if stood is None or any(_differences(project, table, readings, run_id, stood)):
        outbox = Outbox(project)
        with outbox.locked():
            outbox.write(*_differences(project, table, readings, run_id, outbox.standing()))


def record_unloadable(settings: Project, error: DqError) -> None:
    """No condition can be looked at then, so all who wait for one are told. `retire` clears it."""
    notify = tuple(dict.fromkeys(name for alert in settings.alerts for name in alert.notify))
    lines = ["No table is updated, and no alert is looked at, until this is corrected.", str(error)]
    reading = Reading(True, "The project does not load", lines, command="dq validate", subject=_UNLOADABLE)
    record(settings, None, [(replace(_OF_THE_PROJECT, notify=notify), reading)], None)


def retire(project: Project, stood: list[Entry]) -> None:
    """Clears what stands although nothing watches it any more, or its incident would stay open for ever."""
    if not _unwatched(project, stood):
        return
    # A run may have begun before the alert, or its table, was declared.
    project, outbox = Run.start(load_project(project.root)).project, Outbox(project)
    with outbox.locked():
        left = _unwatched(project, outbox.standing())
        told = [one for one in left if one.destination in project.destinations and one.notice.state != "event"]
        added = [Entry(uuid.uuid4().hex, one.destination, _last_word(project, one.notice)) for one in told]
        outbox.write(added, {entry.sequence: {"standing": False} for entry in left})


def _differences(
    project: Project,
    table: str | None,
    readings: Sequence[tuple[Alert, Reading]],
    run_id: str | None,
    stood: list[Entry],
) -> tuple[list[Entry], dict[int, dict[str, Any]]]:
    standing = {(entry.notice.condition_key, entry.destination): entry for entry in stood}
    added, changes, now = [], dict[int, dict[str, Any]](), datetime.now(UTC)
    for alert, reading in readings:
        key, members = _key(project, alert, table, reading.subject), sorted(map(digest, set(reading.members)))
        for destination in alert.notify:
            last = standing.get((key, destination))
            if (state := _news(alert, reading, members, last, now)) is None:
                if last and list(last.members) != members:
                    changes[last.sequence] = {"members": members}
                continue
            if last:
                changes[last.sequence] = {"standing": False}
            if reading.title:
                notice = _notice(project, alert, table, reading, reading.run_id or run_id)
                notice = _as(state, notice, (last and last.notice.started_at) or notice.timestamp)
                added.append(Entry(uuid.uuid4().hex, destination, notice, reading.is_firing, members))
    return added, changes


def _last_word(project: Project, last: Notice) -> Notice:
    ended = replace(last, timestamp=datetime.now(UTC), row_count=None, message="", details="{}")
    if last.condition_key == _key(project, _OF_THE_PROJECT, None, _UNLOADABLE):
        return _as("resolved", replace(ended, title="The project loads again"), last.started_at)
    message = "It is no longer watched, as dq.yaml or the pipeline has changed. It may still be so."
    ended = _as("resolved", replace(ended, message=message, details=to_json({"watched": False})), last.started_at)
    return replace(ended, title=f"No longer watched: {last.title.removeprefix('Still: ')}")


def _news(alert: Alert, reading: Reading, members: list[str], last: Entry | None, now: datetime) -> str | None:
    if not reading.is_firing:
        return "resolved" if last else None
    if last is None or not set(members) <= set(last.members):
        return "firing"
    # A destination that is down would otherwise come back to a heap of them.
    if not alert.remind or last.status == "pending":
        return None
    # The clock may have been set back since.
    return "reminder" if abs(now - (last.tried_at or last.notice.timestamp)) >= alert.remind else None


def _notice(project: Project, alert: Alert, table: str | None, reading: Reading, run_id: str | None) -> Notice:
    return Notice(
        project=project.name,
        event_type=f"alerts.{alert.when}",
        state="event" if alert.when is When.SCHEMA_CHANGE else "firing",
        condition_key=_key(project, alert, table, reading.subject),
        title=one_line(reading.title),
        message=as_message(reading.lines),
        alert=alert.name,
        table_name=table,
        run_id=run_id,
        url=link(project, run_id, table),
        row_count=reading.rows,
        downstream=project.fed_by(table)
        if table
        else project.downstream(project.inputs(alert.query.reads if alert.query else ())),
        next_command=reading.command,
        details=to_json(dict(reading.details)),
    )


def _as(state: str, notice: Notice, started_at: datetime | None) -> Notice:
    notice = replace(notice, started_at=started_at)
    lasted = spoken(max(notice.timestamp - (started_at or notice.timestamp), timedelta()))
    if state == "reminder":
        message = as_message([notice.message, f"It began {lasted} ago."])
        return replace(notice, state="reminder", title=f"Still: {notice.title}", message=message)
    if state == "resolved":
        message = as_message([notice.message, f"The alert stood for {lasted}."])
        is_gate = notice.event_type == f"alerts.{When.GATE_CLOSED}" and notice.downstream
        command = "dq run" if is_gate else None
        return replace(
            notice, state="resolved", title=f"Cleared: {notice.title}", message=message, next_command=command
        )
    return notice


def _key(project: Project, alert: Alert, table: str | None, subject: str) -> str:
    return digest(project.name, alert.name, alert.when, table, subject)


def _unwatched(project: Project, standing: list[Entry]) -> list[Entry]:
    watched = set()
    for alert in project.alerts if standing else ():
        keys = [_key(project, alert, None, subject) for subject in ("", BROKEN) if alert.query]
        for name in alert.tables:
            keys += [_key(project, alert, name, one) for one in subjects_of(project, alert, name)]
        watched |= {(key, destination) for key in keys for destination in alert.notify}
    return [entry for entry in standing if (entry.notice.condition_key, entry.destination) not in watched]
