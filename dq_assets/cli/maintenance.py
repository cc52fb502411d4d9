"""`dq recover`, `dq forget` and `dq maintain`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import DryRun, Reason, TableName, TableNames, Where
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import NOTHING_CHANGED
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.sizes import spoken_size
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()


@command(app.command())
def recover(
    terminal: Terminal,
    project: Project,
    tables: TableNames = None,
    reason: Reason = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without the rows and repairs that cannot be brought back.")
    ] = False,
    dry_run: DryRun = False,
) -> results.RecoveryResult:
    """Restore or rebuild what is damaged, lost or changed by another writer, keeping repairs and discards."""
    result = project.recover(tables, reason=reason, accept_loss=accept_loss, dry_run=dry_run, check=False)
    terminal.table(["table", "action"], [[one.table, one.action] for one in result.tables], states=True)
    for one in (one for one in result.tables if one.action != "none"):
        terminal.say(f"\n{one.table}", "bold")
        given_up = [f"Given up: {loss}." for loss in one.lost if one.table in result.changed]
        for line in (*one.problems[:10], *given_up, *one.notes):
            terminal.say(f"  {line}")
        if one.error:
            terminal.warn(f"{one.table} is not recovered. {one.error}", "red")
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED}", "yellow")
    elif result.changed:
        terminal.say("\nTo bring the tables downstream up to date: dq run")
    return result


@command(app.command())
def forget(
    terminal: Terminal, project: Project, table: TableName, where: Where, reason: Reason = None, dry_run: DryRun = False
) -> results.ForgetResult:
    """Erase rows from bronze onward, for good, with the tables' earlier versions."""
    result = project.forget(table, where, reason=reason, dry_run=dry_run, check=False)
    if result.tables:
        terminal.table(["table", "to erase" if dry_run else "erased"], result.tables.items(), states=True)
        terminal.say()
    else:
        terminal.say(f"No row of {result.table} matches.")
    if result.rebuilt:
        terminal.say(f"{'To rebuild' if dry_run else 'Rebuilt'} without them: {', '.join(result.rebuilt)}.")
    if result.files:
        terminal.say(
            f"They are still in {some(len(result.files), 'landing file')}, which only you can delete:", "yellow"
        )
        terminal.say("\n".join(f"  {file}" for file in result.files))
        terminal.say(
            'A deleted file\'s other rows stay in bronze. To edit one instead, pass on_changed_file="skip".', "dim"
        )
    if result.exports:
        terminal.say("They were exported with --unmask. Delete these files, and any copies of them:", "yellow")
        terminal.say("\n".join(f"  {file}" for file in result.exports))
    for note in result.notes:
        terminal.say(note, "yellow")
    for failure in result.failures:
        terminal.warn(str(failure), "red")
    if result.unfinished:
        terminal.warn("Clear that, and then run this command again to finish.", "red")
    if dry_run:
        terminal.say(NOTHING_CHANGED, "yellow")
    return result


@command(app.command())
def maintain(
    terminal: Terminal,
    project: Project,
    tables: TableNames = None,
    keep: Annotated[
        str | None, typer.Option(metavar="TIME", help='How long earlier versions stay, such as "24h". Default: 7d.')
    ] = None,
    dry_run: DryRun = False,
) -> results.MaintenanceResult:
    """Join small files, and remove earlier versions and what crashes left. No row changes."""
    result = project.maintain(tables, keep=keep, dry_run=dry_run, check=False)
    rows = [
        [one.table, one.files_before, one.files, one.removed_files, one.removed_log_files, spoken_size(one.freed_bytes)]
        for one in result.tables
        if not one.error
    ]
    if rows:
        terminal.table(["table", "files before", "after", "removed", "log files removed", "freed"], rows, states=True)
    elif not result.tables:
        terminal.say("No table has been built yet.")
    for note in result.notes:
        terminal.say(f"\n{note}", "yellow")
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED} It does not foresee what compaction would do.", "yellow")
    for failure in result.failures:
        terminal.warn(str(failure), "red")
    return result
