"""`dq constraints`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import Reason, TableName, TableNames
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import print_rows, short
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("See what each rule enforces, and bind other writers.")


@command(app.command())
def list_(terminal: Terminal, project: Project, tables: TableNames = None) -> results.ConstraintList:
    """Say of each rule whether it blocks, holds, drops or warns, and whom it binds."""
    result = project.constraints.list(tables)
    rows = [[one.table, one.name, one.effect, one.binds, one.state or "", short(one.condition)] for one in result.rules]
    terminal.table(["table", "rule", "effect", "binds", "in Delta", "passes where"], rows)
    if result.binds_other_writers:
        terminal.say(
            "\nThe effect is that in an update by dq-assets. Any other writer that is bound is refused.", "dim"
        )
    for note in result.notes:
        terminal.say(note, "yellow")
    return result


@command(app.command())
def check(terminal: Terminal, project: Project, tables: TableNames = None) -> results.ConstraintsResult:
    """Count the stored rows that violate each constraint, and change nothing."""
    result = project.constraints.check(tables)
    _print_tables(terminal, result, is_check=True)
    return result


@command(app.command())
def apply(
    terminal: Terminal,
    project: Project,
    tables: TableNames = None,
    quarantine_history: Annotated[
        bool, typer.Option("--quarantine-history", help="Move the rows that violate one to the quarantine.")
    ] = False,
    reason: Reason = None,
) -> results.ConstraintsResult:
    """Give the Delta tables their declared constraints, if their rows allow it."""
    result = project.constraints.apply(tables, quarantine_history=quarantine_history, reason=reason, check=False)
    _print_tables(terminal, result, is_check=False)
    return result


@command(app.command())
def drop(
    terminal: Terminal,
    project: Project,
    table: TableName,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")],
) -> results.DropConstraintResult:
    """Take one constraint off a Delta table, on record."""
    result = project.constraints.drop(table, name, reason=reason)
    terminal.say(f"{result.table} no longer has the constraint {result.dropped} ({result.text}).")
    terminal.say("\n".join(result.notes), "yellow")
    return result


def _print_tables(terminal: Terminal, result: results.ConstraintsResult, is_check: bool) -> None:
    rows = [
        [one.table, each.name, each.state, each.violations if one.status != "not built" else "-"]
        for one in result.tables
        for each in one.constraints
    ]
    was_moved = result.clean and any(one.quarantined for one in result.tables)
    if rows:
        terminal.table(["table", "constraint", "in Delta", "moved" if was_moved else "violations"], rows, states=True)
    else:
        terminal.say(
            "No Delta constraint is declared: no CHECK, and no NOT NULL column. Keys and other rules bind only "
            "dq-assets, and judge the rows that a table already has in: dq run TABLE --full-refresh"
        )
    for one in result.tables:
        for each in one.constraints if one.status == "dirty" else ():
            if each.sample:
                terminal.say(f"\n{one.table}: {some(each.violations, 'row')} against {each.name}, such as:", "red")
                print_rows(terminal, each.sample)
        if lines := _outcome(one, is_check):
            terminal.say("\n" + "\n".join(f"{one.table}: {line}" for line in lines))


def _outcome(found: results.Preflight, is_check: bool) -> list[str]:
    lines, is_done, command = [], found.status == "applied", f"dq constraints apply {found.table}"
    if found.status == "not built":
        return ["It has not been built yet, and gets its constraints when it is."] if found.constraints else []
    if upgrade := found.protocol_upgrade:
        change = f"the writer feature {upgrade.feature}" if upgrade.feature else f"writer version {upgrade.after}"
        lines.append(
            f"{'It now has' if is_done else 'Applying would give it'} {change} (from version {upgrade.before}), "
            "for good. Writers that lack that can no longer write to it; readers are not affected."
        )
    if found.rewrites_files and found.status == "clean":
        lines.append("Applying would write its files again, to make a column NOT NULL.")
    if found.status == "dirty":
        share = f"{found.violating_rows:,} of its {some(found.rows, 'row')}"
        lines.append(f"Nothing was changed. To hold {share} and go on: {command} --quarantine-history")
    elif found.quarantined:
        lines.append(f"Moved {some(found.quarantined, 'row')} to its quarantine: dq quarantine show {found.table}")
    elif is_check and any(one.state != "applied" for one in found.constraints):
        lines.append(f"All of its {some(found.rows, 'row')} pass. Next: {command}")
    return [*lines, *found.notes]
