"""The work of each kind of task that needs no other program."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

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
from dq_assets.errors import DqError
from dq_assets.jobs.run_if import State
from dq_assets.jobs.task_results import Ending
from dq_assets.operations import monitors, quarantine, runs
from dq_assets.operations.runs import Visit
from dq_assets.operations.updates import Update, logging_update
from dq_assets.pipeline.gates.gate import closed_gate_above, read_gate
from dq_assets.pipeline.queries import judge_check, recover_commits, sql_command
from dq_assets.pipeline.runs import Outcome, Request, Run
from dq_assets.quarantine.summary import MOST_COMMON
from dq_assets.spec.jobs import Task
from dq_assets.spec.tables import Table
from dq_assets.spec.text import describe_values, some
from dq_assets.storage.lake import OUT_OF_SERVICE


def perform(run: Run, task: Task) -> Ending:
    work: dict[str, Callable[[Run, Task], Ending]] = {
        "update": _write,
        "replay": _write,
        "triage": _triage,
        "monitor": _monitor,
        "sql": _sql,
    }
    try:
        return work[task.kind](run, task)
    except (DqError, OSError) as error:
        return _failed([Trouble(str(error), "dq status")])


def _write(run: Run, task: Task) -> Ending:
    tables = [run.project.tables[name] for name in task.tables]
    with logging_update(run, partial(logging.getLogger(__name__).warning, "Warning: %s")) as update:
        if task.kind == "update":
            update.open(tables, "JOB_TASK", task.full_refresh)
        ending = _visit(update, task, tables)
        update.errors = {task.key: ending.message} if ending.state is State.FAILED else {}
    return ending


def _visit(update: Update, task: Task, tables: list[Table]) -> Ending:
    run, work, visits = update.run, runs.update if task.kind == "update" else runs.replay, []
    for table in tables:
        update.took(outcome := runs.contained(work, run, table, Request(full_refresh=task.full_refresh)))
        visits.append(Visit(table.name, outcome))
    troubles, holding = list[Trouble](), list[str]()
    # Only now, as a check may compare tables of which each has to be updated first.
    for table, visit in zip(tables, visits, strict=True):
        assert visit.outcome is not None
        error, is_blocked = visit.outcome.error, visit.outcome.status == "blocked"
        if not is_blocked and not isinstance(error, OUT_OF_SERVICE):
            visit.gate = read_gate(run, table)
            visit.checks = visit.gate.checks | ({} if error else warning_checks(run, table))
        gate = closed_gate_above(run, table) if is_blocked else visit.gate
        if gate and gate.is_closed and gate.table not in holding:
            first, *others = gate_troubles(gate)
            blocked = f"{table.name} is blocked. " * is_blocked
            troubles += [
                replace(first, message=f"{blocked}The gate of {gate.table} is closed. {first.message}"),
                *others,
            ]
            holding.append(gate.table)
        # A failure that someone has overridden lets the job go on, as it does a run.
        is_on_gate = task.kind == "update" and gate and (gate.is_closed or gate.overridden)
        if error and not is_on_gate and not (is_blocked and gate):
            troubles.append(Trouble(str(error), f"dq {'run' if task.kind == 'update' else 'replay'} {table.name}"))
    if troubles:
        return replace(_failed(troubles), holding=holding, visits=visits)
    return replace(_written(task, [visit.outcome for visit in visits if visit.outcome]), visits=visits)


def _written(task: Task, outcomes: list[Outcome]) -> Ending:
    if task.kind == "replay":
        replayed = sum(one.replayed.replayed for one in outcomes if one.replayed)
        still_open = sum(one.replayed.still_open for one in outcomes if one.replayed)
        return Ending(State.SUCCESS, f"Replayed {some(replayed, 'row')}; {still_open:,} still open.", rows=replayed)
    updated = [one.counts for one in outcomes if one.status == "updated"]
    written, held = sum(one.written for one in updated), sum(one.quarantined for one in updated)
    message = f"Updated {some(len(updated), 'table')}: {some(written, 'row')} written, {held:,} held."
    return Ending(State.SUCCESS, message if updated else "Nothing was new.", rows=written)


def _triage(run: Run, task: Task) -> Ending:
    summaries = {one.table: one for one in quarantine.summary(run, task.tables).tables if one.open}
    ending = Ending(State.SUCCESS, "No row is open.", rows=sum(found.open for found in summaries.values()))
    for name, found in summaries.items():
        for rule, count in list(found.by_rule.items())[:MOST_COMMON]:
            common = "; ".join(describe_values(one["values"]) for one in found.values.get(rule, [])[:3])
            ending.sample.append({"table": name, "rule": rule, "open": count, "most_common": common})
            ending.lines.append(one_line(f'{name}: {count:,} failed "{rule}"{common and f", most often {common}"}.'))
    if summaries:
        ending.message = (
            f"Open in quarantine: {', '.join(f'{one.open:,} of {name}' for name, one in summaries.items())}."
        )
        ending.command = f"dq quarantine list {next(iter(summaries))}"
    ending.visits = [Visit(name) for name in task.tables]
    return ending


def _monitor(run: Run, task: Task) -> Ending:
    found = monitors.scan(run, task.tables)
    examiner, visits, troubles, unhealthy = Examiner(run), [], list[Trouble](), []
    for name in task.tables:
        own = [incident_trouble(one) for one in examiner.incidents(name)]
        if table := run.project.tables.get(name):
            gate = examiner.gate(table)
            visits.append(Visit(name, None, gate, gate.checks | warning_checks(run, table)))
            own[:0] = examiner.troubles(table, gate, visits[-1].checks, unless_from=task.tables)
            unhealthy += [name] * gate.is_closed
        troubles += [replace(one, message=f"{name} is unhealthy. {one.message}") for one in own]
    examined = list(found.tables.values())
    if troubles:
        return replace(_failed(troubles), holding=unhealthy, visits=visits, examined=examined)
    return Ending(State.SUCCESS, f"Healthy: {some(len(task.tables), 'table')}.", visits=visits, examined=examined)


def _sql(run: Run, task: Task) -> Ending:
    assert task.query is not None
    recover_commits(run)
    result = judge_check(run, task.query, None)
    if result.passed:
        return Ending(State.SUCCESS, "Its query returns no row.", rows=0)
    message = result.error or f"Its query returns {some(result.rows, 'row')}.{one_of_them(result.sample)}"
    return replace(_failed([Trouble(message, sql_command(task.query.sql), result.rows or None)]), sample=result.sample)


def _failed(troubles: list[Trouble]) -> Ending:
    first, *lines = (line for trouble in troubles for line in trouble.message.split("\n"))
    return Ending(State.FAILED, first, lines, rows_in(troubles), troubles[0].command)
