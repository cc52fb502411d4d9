"""`dq gate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import TableName
from dq_assets.cli.commands import command, group
from dq_assets.cli.terminal import Terminal

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("Override a closed gate.")


@command(app.command())
def open_(
    terminal: Terminal,
    project: Project,
    table: TableName,
    reason: Annotated[str, typer.Option(help="Why, for the audit log.")],
) -> results.OverrideResult:
    """Let downstream tables update despite the causes present now."""
    result = project.gate.open(table, reason=reason)
    terminal.say(f"The gate of {result.table} is {'open, overriding:' if result.overridden else 'already open.'}")
    for cause in result.overridden:
        terminal.say(f"  {cause.splitlines()[0]}")
    if result.held_by:
        terminal.say(f"{result.table} is still held by the gate of {result.held_by}.", "yellow")
    return result
