"""`dq validate`, `dq run` and `dq replay`."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import DryRun, MaybeWhere, Reason, TableName, TableNames
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import NOTHING_CHANGED, cell, percent, print_gate
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()

_COUNTS = ("rows_in", "written", "dropped", "quarantined", "superseded")
_REPLAY_COUNTS = ("replayed", "superseded", "dropped", "filtered", "still_open")


@command(app.command())
def validate(terminal: Terminal, project: Project) -> results.ValidationResult:
    """Find the project's mistakes, and write nothing."""
    result = project.validate()
    for warning in result.warnings:
        terminal.warning(warning)
    for error in result.errors:
        terminal.warn(error, "red")
    if result.valid:
        counts = ", ".join(f"{name}: {count}" for name, count in result.counts.items())
        terminal.say(f"{result.project} is valid ({counts}).", "green")
    return result


@command(app.command())
def run(
    terminal: Terminal,
    project: Project,
    tables: TableNames = None,
    full_refresh: Annotated[bool, typer.Option("--full-refresh", help="Rebuild from bronze by today's rules.")] = False,
    quarantine_failures: Annotated[
        bool, typer.Option("--quarantine-failures", help="Hold the rows that fail a fail rule, and go on.")
    ] = False,
    drop_decisions: Annotated[
        bool,
        typer.Option("--drop-decisions", help="Refresh without the repairs and discards that fit no row any more."),
    ] = False,
    reason: Reason = None,
    continuous: Annotated[bool, typer.Option("--continuous", help="Go on updating as data arrives.")] = False,
) -> results.RunResult:
    """Take in new files and update the tables."""
    result = project.run(
        tables,
        full_refresh=full_refresh,
        quarantine_failures=quarantine_failures,
        drop_decisions=drop_decisions,
        reason=reason,
        continuous=continuous,
        on_update=partial(_print_update, terminal) if continuous else None,
        check=False,
    )
    if continuous:
        terminal.say("Stopped. Each table is as its last commit left it.")
    else:
        print_run(terminal, result)
    return result


@command(app.command())
def replay(
    terminal: Terminal,
    project: Project,
    table: TableName,
    where: MaybeWhere = None,
    reason: Reason = None,
    dry_run: DryRun = False,
) -> results.ReplayResult:
    """Send a table's open rows through today's query, their repairs and today's rules."""
    result = project.replay(table, where, reason=reason, dry_run=dry_run, check=False)
    print_replay(terminal, result)
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED}", "yellow")
    return result


def print_run(terminal: Terminal, result: results.RunResult) -> None:
    rows: list[list[object]] = []
    counts = [*_COUNTS, "deleted"] if result.withdrawing else _COUNTS
    for one in result.tables:
        shown = [*(_COUNTS if one.was_judged else ()), *(["deleted"] if one.table in result.withdrawing else ())]
        rows.append([one.table, one.status, *(getattr(one, name) if name in shown else "-" for name in counts)])
        rows += [[f"  {flow.flow}", "flow", *(getattr(flow, name, "-") for name in counts)] for flow in one.flows]
    terminal.table(["table", "status", *(name.replace("_", " ") for name in counts)], rows, states=True)
    _print_details(terminal, result)


def _print_update(terminal: Terminal, result: results.RunResult) -> None:
    if not terminal.has_lines:
        terminal.say("The tables are updated as data arrives. Ctrl-C stops that.", "dim")
    terminal.json_line(result.to_json())
    for one in result.tables:
        counts = [f"{name.replace('_', ' ')} {getattr(one, name):,}" for name in _COUNTS if getattr(one, name)]
        counts += [f"deleted {one.deleted:,}"] if one.table in result.withdrawing else []
        terminal.say(f"{time.strftime('%X')}  {one.table}  {one.status}  {', '.join(counts)}".rstrip())
    _print_details(terminal, result)


def print_replay(terminal: Terminal, result: results.ReplayResult) -> None:
    if result.was_replayed:
        header = ["table", *(name.replace("_", " ") for name in _REPLAY_COUNTS)]
        terminal.table(header, [[result.table, *(getattr(result, name) for name in _REPLAY_COUNTS)]], states=True)
    _print_details(terminal, result.run)


def _print_details(terminal: Terminal, result: results.RunResult) -> None:
    failed = [
        [name, rule.name, rule.action, rule.failed, percent(rule.failure_rate)]
        for one in result.tables
        for name, rules in [(f"{one.table} ({flow.flow})", flow.rules) for flow in one.flows]
        or [(one.table, one.rules)]
        for rule in rules
        if rule.failed
    ]
    if failed:
        terminal.say()
        terminal.table(["table", "rule", "action", "failed", "  rate"], failed, states=True)
    notes = [f"{one.table}: {note}" for one in result.tables for note in (*one.schema_notes, *one.notes)]
    notes += [
        f'{one.table}: check "{check.name}" returns {some(check.rows, "row")}, such as {cell(check.sample[0])}'
        for one in result.tables
        for check in one.checks
        if check.sample
    ]
    if notes:
        terminal.say("\n" + "\n".join(notes))
    for gate in (one.gate for one in result.tables if one.gate and not one.gate.open and not one.error):
        print_gate(terminal, gate)
        for failure in gate.failures if terminal.as_json else ():
            terminal.warn(failure.message)
    colours = {one.error: "yellow" if one.status == "blocked" else "red" for one in result.tables if one.error}
    colours |= {check.error: "red" for one in result.tables for check in one.checks if check.error}
    for problem, colour in colours.items():
        terminal.warn(f"\n{problem}", colour)
    for step, trace in result.crashes.items():
        if terminal.debug or not any(trace.splitlines()[0] in problem for problem in colours):
            terminal.warn(f"\n{step}: {trace if terminal.debug else trace.splitlines()[0]}", "red")
