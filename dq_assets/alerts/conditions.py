"""Each kind of alert on a table, read from the lake."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.alerts.health import (
    Examiner,
    Trouble,
    gate_troubles,
    incident_trouble,
    one_of_them,
    rows_in,
    warning_checks,
)
from dq_assets.alerts.notices import one_line
from dq_assets.alerts.readings import Reading
from dq_assets.monitoring.incidents import NOT_AN_ISSUE
from dq_assets.pipeline.gates.gate import Gate
from dq_assets.pipeline.queries import sql_command
from dq_assets.pipeline.records.schema_changes import NEW_COLUMNS
from dq_assets.quarantine.summary import MOST_COMMON, tally
from dq_assets.spec import columns as c
from dq_assets.spec.alerts import Alert, When
from dq_assets.spec.durations import spoken
from dq_assets.spec.project import Project
from dq_assets.spec.rules import GOVERNED_RULES, Converts
from dq_assets.spec.tables import Table
from dq_assets.spec.text import some
from dq_assets.sql.duckdb.quoting import spark_text
from dq_assets.storage import held
from dq_assets.storage.state import TableState


@dataclass
class Look:
    """At a table that is locked and settled."""

    examiner: Examiner
    table: Table
    state: TableState

    @cached_property
    def gate(self) -> Gate:
        return self.examiner.gate(self.table)

    @cached_property
    def open_rows(self) -> pa.Table:
        columns = [c.FAILED_RULES, c.QUARANTINED_AT, c.REOPENED_AT, c.REPLAYS]
        return held.open_rows(self.examiner.run.lake, self.table, columns)

    def read(self, alert: Alert) -> list[Reading]:
        return list(_READERS[alert.when](self, alert))


def subjects_of(project: Project, alert: Alert, table: str) -> list[str]:
    """Those that its readings of the table can have."""
    if alert.when is not When.FAILURE_RATE:
        return [""]
    governed = {rule.name: rule.is_stored for rule in project.rules_of(project.tables[table])} | {Converts.NAME: True}
    return [
        name
        for name, is_governed in governed.items()
        if not alert.rules or name in alert.rules or (is_governed and GOVERNED_RULES in alert.rules)
    ]


def _gate_closed(look: Look, alert: Alert) -> Iterator[Reading]:
    name = look.table.name
    if troubles := gate_troubles(look.gate):
        kinds = [cause.kind for cause in look.gate.causes]
        yield replace(_troubled(f"The gate of {name} is closed", troubles), members=kinds)
    else:
        lines = [f"It was opened by hand, although {cause.message}" for cause in look.gate.overridden]
        yield Reading(False, f"The gate of {name} is open", lines, details={"overridden": bool(lines)})


def _unhealthy(look: Look, alert: Alert) -> Iterator[Reading]:
    checks = warning_checks(look.examiner.run, look.table)
    troubles = look.examiner.troubles(look.table, look.gate, checks, unless_from=alert.tables)
    yield from read_health(look.examiner, look.table.name, alert, troubles)


def read_health(examiner: Examiner, name: str, alert: Alert, troubles: list[Trouble]) -> Iterator[Reading]:
    """A closed gate or an incident is told of once, and not for each table beneath it that the same alert watches."""
    incidents = examiner.incidents(name)
    own = [incident for incident in incidents if not examiner.is_an_effect(incident, of=alert.tables)]
    if troubles or own:
        reading = _troubled(f"{name} is unhealthy", [*troubles, *map(incident_trouble, own)])
        numbers = [incident.id for incident in own]
        details = {**reading.details, **({"incidents": numbers} if own else {})}
        # A gate that closes while an incident stands is news too.
        members = [*map(str, numbers), *["troubles"] * bool(troubles and own)]
        yield replace(
            reading, members=members, details=details, run_id=own[-1].run_id if own and not troubles else None
        )
    elif not incidents:
        dismissed = examiner.incidents(name, NOT_AN_ISSUE)
        lines = [f"Incident {one.id} was marked as not an issue: {one.reason}" for one in dismissed]
        yield Reading(False, f"{name} is healthy", lines)


def _troubled(title: str, troubles: list[Trouble]) -> Reading:
    causes = [trouble.message for trouble in troubles]
    return Reading(True, title, causes, rows_in(troubles), troubles[0].command, {"causes": causes[:100]})


def _failure_rate(look: Look, alert: Alert) -> Iterator[Reading]:
    """A replay judges only rows that failed before, so its rates say nothing of what arrives."""
    verdict, name, limit = look.state.verdict, look.table.name, alert.above or 0
    watched = subjects_of(look.examiner.run.project, alert, name)
    # The rules of inferred types come and go with the columns, so the worst stands for them all.
    conversions = [one for one in verdict.rules if one.name == Converts.NAME or look.table.is_inferred_rule(one.name)]
    worst = max(conversions, key=lambda one: one.failed, default=None)
    if Converts.NAME in watched and not (verdict.is_replay or worst):
        # A verdict has that rule only where a row failed it.
        yield Reading(False, f"The query of {name} now converts every value", [], subject=Converts.NAME)
    for rule in () if verdict.is_replay else verdict.rules:
        subject = Converts.NAME if rule is worst else rule.name
        # Each flow counts by itself, or a large one would hide a small one that is broken.
        parts = {flow: one for flow, own in verdict.by_flow.items() for one in own if one.name == rule.name}
        parts = {flow: one for flow, one in parts.items() if one.passed + one.failed >= alert.min_rows}
        flow = max(parts, key=lambda flow: parts[flow].failure_rate) if parts and len(verdict.by_flow) > 1 else None
        rule = parts[flow].model_copy(update={"sample": rule.sample}) if flow else rule
        if subject not in watched or (judged := rule.passed + rule.failed) < alert.min_rows:
            continue
        is_over, share = rule.failure_rate > limit, f"{rule.failure_rate * 100:.3g}%"
        line = f"{rule.failed:,} of {some(judged, 'row')} failed it in batch {verdict.batch}"
        line += f', in the flow "{flow}".' if flow else "."
        line += f" The limit is {limit * 100:g}%."
        history = (
            "SELECT batch, failed, failure_rate FROM system.expectation_metrics "
            f"WHERE table_name = '{name}' AND name = {spark_text(rule.name)} ORDER BY timestamp DESC"
        )
        yield Reading(
            is_over,
            f'{share} of rows {"fail" if is_over else "now fail"} the rule "{rule.name}" on {name}',
            [f"{line} Its action is {rule.action}.{one_of_them(rule.sample)}" if is_over else line],
            rule.failed,
            f"dq quarantine list {name}" if rule.action == "quarantine" else sql_command(history),
            {
                "rule": rule.name,
                "action": rule.action,
                "rate": rule.failure_rate,
                "above": limit,
                "batch": verdict.batch,
            },
            subject=subject,
            run_id=verdict.run_id,
        )


def _schema_change(look: Look, alert: Alert) -> Iterator[Reading]:
    """A column that batch after batch lacks, or brings in vain, is one piece of news."""
    verdict, table = look.state.verdict, look.table
    new = verdict.new_columns if table.on_new_columns != "add" else []
    changes = [
        *verdict.schema_changes,
        *(f'The new column "{one}" was {NEW_COLUMNS[table.on_new_columns]}.' for one in new),
    ]
    if changes:
        title, details = f"The columns of {table.name} changed", {"changes": changes, "batch": verdict.batch}
        rows, command = verdict.rows_in, sql_command(f"SELECT * FROM {table.name} LIMIT 5")
        yield Reading(
            True,
            title,
            list(map(one_line, changes)),
            rows,
            command,
            details,
            members=[change.partition('" is missing from ')[0] for change in changes],
            run_id=verdict.run_id,
        )
    elif not verdict.is_replay:
        yield Reading(False, "")


def _file_refused(look: Look, alert: Alert) -> Iterator[Reading]:
    refused, name = look.state.refused, look.table.name
    if not refused:
        yield Reading(False, f"No file of {name} stands refused")
        return
    files = [str(cause.file) for cause in refused]
    what = f"the file {files[0]}" if len(files) == 1 else some(len(files), "file")
    lines = [one_line(cause.message) for cause in refused]
    yield Reading(True, f"{name} refused {what}", lines, None, f"dq run {name}", {"files": files[:100]}, members=files)


def _quarantine_rows(look: Look, alert: Alert) -> Iterator[Reading]:
    rows, limit = look.open_rows, int(alert.above or 0)
    title = f"{look.table.name} has {some(rows.num_rows, 'row')} in quarantine"
    yield _held(look, rows, limit, title, f"The limit is {limit:,}.", {"above": limit})


def _quarantine_age(look: Look, alert: Alert) -> Iterator[Reading]:
    rows, limit, now = look.open_rows, timedelta(seconds=alert.above or 0), datetime.now(UTC)
    since = held.open_since(rows)
    old, oldest = rows.filter(pc.less(since, pa.scalar(now - limit, since.type))), pc.min(since).as_py()
    title = f"{look.table.name} has {some(old.num_rows, 'row')} in quarantine for over {spoken(limit)}"
    line = f"The oldest has been open for {spoken(now - oldest)}." if oldest else "No row is open."
    yield _held(look, old, 0, title, line, {"above_seconds": limit.total_seconds(), "oldest": oldest})


def _replay_stuck(look: Look, alert: Alert) -> Iterator[Reading]:
    stuck, limit = look.open_rows.filter(pc.greater(look.open_rows[c.REPLAYS], 0)), int(alert.above or 0)
    title = f"{look.table.name} has {some(stuck.num_rows, 'row')} still held after a replay"
    line = "They need a repair, a change of rule or a discard." if stuck.num_rows > limit else ""
    yield _held(look, stuck, limit, title, line, {"above": limit})


def _held(look: Look, rows: pa.Table, limit: int, title: str, line: str, details: dict[str, object]) -> Reading:
    by_rule = tally(pc.list_flatten(rows[c.FAILED_RULES]))
    lines = [f'{count:,} failed "{rule}".' for rule, count in by_rule.items()][:MOST_COMMON]
    command = f"dq quarantine list {look.table.name}"
    return Reading(
        rows.num_rows > limit, title, [line, *lines], rows.num_rows, command, {**details, "by_rule": by_rule}
    )


_READERS: dict[When, Callable[[Look, Alert], Iterator[Reading]]] = {
    When.GATE_CLOSED: _gate_closed,
    When.UNHEALTHY: _unhealthy,
    When.FAILURE_RATE: _failure_rate,
    When.SCHEMA_CHANGE: _schema_change,
    When.FILE_REFUSED: _file_refused,
    When.QUARANTINE_ROWS: _quarantine_rows,
    When.QUARANTINE_AGE: _quarantine_age,
    When.REPLAY_STUCK: _replay_stuck,
}
