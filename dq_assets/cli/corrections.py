"""`dq recall` and `dq correct`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import DryRun, Reason, TableName, Unmask, Where
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import NOTHING_CHANGED, print_rows
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()


@command(app.command())
def recall(
    terminal: Terminal,
    project: Project,
    delivery: Annotated[
        str, typer.Argument(metavar="FILE_OR_DELIVERY", help="A loaded file, or a delivery such as landing/a.csv@3.")
    ],
    undo: Annotated[bool, typer.Option("--undo", help="Put back a delivery that was recalled.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
) -> results.RecallResult:
    """Take a delivery's rows back out of every table, and restore what they had replaced."""
    result = project.recall(delivery, undo=undo, reason=reason, dry_run=dry_run, check=False)
    done = "put back" if undo else "recalled"
    terminal.say(f"{f'To be {done}' if dry_run else done.capitalize()}: {', '.join(result.deliveries)}\n")
    rows = [[one.table, one.status, one.removed, one.restored] for one in result.tables]
    terminal.table(["table", "status", "removed", "restored"], rows, states=True)
    if notes := [f"{one.table}: {note}" for one in result.tables for note in one.notes]:
        terminal.say("\n" + "\n".join(notes))
    for one in (one for one in result.tables if one.error):
        terminal.warn(f"\n{one.error}", "yellow" if one.status == "blocked" else "red")
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED}", "yellow")
    elif result.failures:
        terminal.warn("\nThe change is on record. Clear that, and the next dq run takes it to the remaining tables.")
    return result


@command(app.command())
def correct(
    terminal: Terminal,
    project: Project,
    table: TableName,
    where: Where,
    assignments: Annotated[
        list[str], typer.Option("--set", metavar='"COLUMN = SQL"', help="A new value. Give one for each column.")
    ],
    reason: Reason = None,
    dry_run: DryRun = False,
    unmask: Unmask = False,
) -> results.CorrectionResult:
    """Change rows that were written, through the table's rules."""
    result = project.correct(table, where, assignments, reason=reason, dry_run=dry_run, unmask=unmask)
    print_rows(terminal, result.changes)
    count = f"{some(result.corrected, 'row')} of {result.table}."
    terminal.say("\n" * bool(result.changes) + f"{'Would correct' if dry_run else 'Corrected'} {count}")
    for note in result.notes:
        terminal.say(note, "yellow")
    if dry_run:
        terminal.say(NOTHING_CHANGED, "yellow")
    elif result.corrected:
        terminal.say("To bring the tables downstream up to date: dq run", "dim")
    return result
