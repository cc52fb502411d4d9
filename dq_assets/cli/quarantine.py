"""`dq quarantine`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import DryRun, MaybeWhere, Reason, TableName, Unmask, Where
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import NOTHING_CHANGED, print_gate, print_rows, short
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.durations import age
from dq_assets.spec.text import describe_values, some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("Look into held rows, and repair or close them.")

AnyTable = Annotated[str | None, typer.Argument(metavar="TABLE", help="Default: all.")]
Sheet = Annotated[Path, typer.Argument(metavar="FILE", help="A .csv or .xlsx file.")]
Status = Literal["open", "replayed", "superseded", "dropped", "filtered", "recalled", "discarded", "expired", "all"]

_SHOWN_ROWS, _SHOWN_FILES = 50, 5


@command(app.command())
def list_(terminal: Terminal, project: Project, table: AnyTable = None) -> results.QuarantineSummary:
    """Count the open rows by rule, value, age and file."""
    result = project.quarantine.list(table or None)
    for one in result.tables:
        if one.open:
            _print_summary(terminal, one)
    if not any(one.open for one in result.tables):
        terminal.say(f"No row is open in {result.tables[0].quarantine if table else 'any quarantine'}.")
    for one in result.tables:
        if expired := one.by_status.get("expired"):
            see = f"dq quarantine show {one.table} --status expired"
            terminal.say(f"{one.table} has {some(expired, 'expired row')}: {see}", "yellow")
    return result


@command(app.command())
def show(
    terminal: Terminal,
    project: Project,
    table: TableName,
    where: MaybeWhere = None,
    status: Annotated[Status, typer.Option(help="Which rows.")] = "open",
    limit: Annotated[int | None, typer.Option(min=1, help="Default: 50, or all with --json.")] = None,
    unmask: Unmask = False,
) -> results.HeldRows:
    """Print held rows, with their repairs so far."""
    limit = limit or (None if terminal.as_json else _SHOWN_ROWS)
    result = project.quarantine.show(table, where, status=status, limit=limit, unmask=unmask)
    print_rows(terminal, result.preview)
    if not result.rows:
        kind = "held" if status == "all" else status
        terminal.say(f"No {kind} row of {result.table} matches." if where else f"{result.table} has no {kind} row.")
    elif len(result.rows) < result.matched:
        terminal.say(f"({len(result.rows):,} of {result.matched:,} rows; --limit or --json gives more)", "dim")
    return result


@command(app.command())
def repair(
    terminal: Terminal,
    project: Project,
    table: TableName,
    where: Where,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar='"COLUMN = SQL"', help="A new value. Give one for each column.")
    ] = None,
    revert: Annotated[bool, typer.Option("--revert", help="In place of --set: take back the rows' repairs.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    unmask: Unmask = False,
) -> results.RepairResult:
    """Record new values for open rows, for the next replay."""
    result = project.quarantine.repair(
        table, where, assignments, revert=revert, reason=reason, dry_run=dry_run, unmask=unmask
    )
    if_none = f"--where matches no open row. Reopen a discarded or expired one first. {_see_all(result.table)}"
    _print_repairs(terminal, result, "restored" if revert else "repaired", if_none)
    return result


@command(app.command())
def export(
    terminal: Terminal,
    project: Project,
    table: TableName,
    file: Sheet,
    where: MaybeWhere = None,
    unmask: Unmask = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> results.ExportResult:
    """Write open rows to a file, to edit in a spreadsheet."""
    result = project.quarantine.export(table, file, where, unmask=unmask, force=force)
    terminal.say(f"Wrote {some(result.exported, 'open row')} of {result.table} to {file}.")
    if result.exported and result.is_masked:
        terminal.say(
            "Sensitive values are masked, and stay as they are unless you type over them. --unmask shows them."
        )
    if result.exported and result.can_import:
        again = f'dq quarantine import {result.table} {shlex.quote(str(file))} --reason "..."'
        terminal.say(f"Edit it, and then: {again}", "dim")
    return result


@command(app.command())
def import_(
    terminal: Terminal,
    project: Project,
    table: TableName,
    file: Sheet,
    reason: Reason = None,
    dry_run: DryRun = False,
    unmask: Unmask = False,
) -> results.RepairResult:
    """Record the cells that were edited in an exported file as repairs."""
    result = project.quarantine.import_(table, file, reason=reason, dry_run=dry_run, unmask=unmask)
    _print_repairs(terminal, result, "repaired", f"{file} has no edit that is not recorded already.")
    return result


@command(app.command())
def discard(
    terminal: Terminal, project: Project, table: TableName, where: Where, reason: Reason = None, dry_run: DryRun = False
) -> results.DiscardResult:
    """Close open or expired rows without writing them."""
    result = project.quarantine.discard(table, where, reason=reason, dry_run=dry_run)
    _print_change(terminal, result, result.discarded, "discarded", dry_run)
    if not result.discarded:
        terminal.say(f"--where matches no open or expired row. {_see_all(result.table)}", "yellow")
    _print_ending(terminal, dry_run)
    return result


@command(app.command())
def reopen(
    terminal: Terminal, project: Project, table: TableName, where: Where, reason: Reason = None, dry_run: DryRun = False
) -> results.ReopenResult:
    """Open discarded or expired rows again."""
    result = project.quarantine.reopen(table, where, reason=reason, dry_run=dry_run)
    _print_change(terminal, result, result.reopened, "reopened", dry_run)
    if not result.reopened:
        terminal.say(f"--where matches no discarded or expired row. {_see_all(result.table)}", "yellow")
    _print_ending(terminal, dry_run)
    return result


@command(app.command())
def expire(
    terminal: Terminal, project: Project, table: AnyTable = None, dry_run: DryRun = False
) -> results.ExpiryResult:
    """Close the rows that have been open for their table's expire_after."""
    result = project.quarantine.expire(table, dry_run=dry_run)
    for one in result.tables:
        _print_change(terminal, one, one.expired, "expired", dry_run)
    if not result.tables:
        terminal.say("No table has an expire_after.")
    _print_ending(terminal, dry_run)
    return result


def _print_summary(terminal: Terminal, found: results.TableSummary) -> None:
    repaired = f", {found.repaired:,} with a repair" if found.repaired else ""
    terminal.say(f"{found.table}: {some(found.open, 'open row')}{repaired}, the oldest for {age(found.oldest)}", "bold")
    files = list(found.by_file.items())
    others = [(f"{len(rest)} more files", sum(count for _, count in rest))] if (rest := files[_SHOWN_FILES:]) else []
    values = [
        (rule, short(describe_values(one["values"])), one["rows"])
        for rule, common in found.values.items()
        for one in common
    ]
    sections: list[tuple[list[str], list[tuple[object, ...]]]] = [
        (["rule", "open"], [*found.by_rule.items()]),
        (["rule", "most common values", "open"], [*values]),
        (["rules that fail together", "open"], [(" + ".join(one["rules"]), one["rows"]) for one in found.together]),
        (["age", "open"], [*found.by_age.items()]),
        (["file", "open"], [*files[:_SHOWN_FILES], *others]),
    ]
    for header, rows in sections:
        if rows:
            terminal.say()
            terminal.table(header, rows, states=True)
    terminal.say(f"\nSee them: dq quarantine show {found.table}\n", "dim")


def _print_repairs(terminal: Terminal, result: results.RepairResult, done: str, if_none: str) -> None:
    print_rows(terminal, result.changes)
    shown = len({change["_row_id"] for change in result.changes})
    _print_count(terminal, result, result.repaired, shown, done, result.dry_run)
    if not result.repaired:
        terminal.say(if_none, "yellow")
    elif not result.dry_run:
        terminal.say(f"To judge and write them: dq replay {result.table}", "dim")
    _print_ending(terminal, result.dry_run)


def _print_change(terminal: Terminal, result: results.StatusChange, count: int, done: str, dry_run: bool) -> None:
    print_rows(terminal, result.preview)
    _print_count(terminal, result, count, len(result.preview), done, dry_run)
    if result.gate and result.gate.open:
        terminal.say("Its gate is open.", "green")
    elif result.gate:
        print_gate(terminal, result.gate)


def _print_count(
    terminal: Terminal,
    result: results.RepairResult | results.StatusChange,
    count: int,
    shown: int,
    done: str,
    dry_run: bool,
) -> None:
    verb = "would be" if dry_run else "was" if count == 1 else "were"
    first = f", of which those are the first {shown}" if shown < count else ""
    if shown:
        terminal.say()
    terminal.say(f"{some(count, 'row')} of {result.table} {verb} {done}{first}.")
    for note in result.notes:
        terminal.say(note, "yellow")


def _print_ending(terminal: Terminal, dry_run: bool) -> None:
    if dry_run:
        terminal.say(NOTHING_CHANGED, "yellow")


def _see_all(table: str) -> str:
    return f"See them all: dq quarantine show {table} --status all"
