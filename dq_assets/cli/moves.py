"""`dq rename` and `dq drop`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import DryRun, Reason, TableName
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import NOTHING_CHANGED
from dq_assets.cli.terminal import Terminal

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()


@command(app.command())
def rename(
    terminal: Terminal,
    project: Project,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The name that the table has in the lake.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The name that it now has in the code.")],
    reason: Reason = None,
    dry_run: DryRun = False,
) -> results.RenameResult:
    """Carry a table's rows, decisions and records over to the name that it now has in the code."""
    result = project.rename(old, new, reason=reason, dry_run=dry_run)
    _print(terminal, result)
    return result


@command(app.command())
def drop(
    terminal: Terminal, project: Project, table: TableName, reason: Reason = None, dry_run: DryRun = False
) -> results.DropResult:
    """Remove a table that has left the code, with its quarantine and its decisions, for good."""
    result = project.drop(table, reason=reason, dry_run=dry_run)
    _print(terminal, result)
    return result


def _print(terminal: Terminal, result: results.RenameResult | results.DropResult) -> None:
    terminal.say("\n".join([result.summary, *result.notes]))
    if result.dry_run:
        terminal.say(NOTHING_CHANGED, "yellow")
