"""The `dq quarantine` commands and their arguments."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dq_assets.cli.arguments import (
    SETTINGS,
    AsJson,
    Debug,
    DryRun,
    Folder,
    MaybeWhere,
    Reason,
    TableName,
    Unmask,
    Where,
    perform,
    root_of,
)
from dq_assets.cli.terminal import Terminal

quarantine_app = typer.Typer(help="Look into held rows, and repair or close them.", **SETTINGS)

AnyTable = Annotated[str | None, typer.Argument(metavar="TABLE", help="Default: all.")]
Sheet = Annotated[Path, typer.Argument(metavar="FILE", help="A .csv or .xlsx file.")]


class Status(StrEnum):
    open = "open"
    replayed = "replayed"
    superseded = "superseded"
    dropped = "dropped"
    filtered = "filtered"
    discarded = "discarded"
    expired = "expired"
    all = "all"


@quarantine_app.command("list")
def list_(table: AnyTable = None, project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Count the open rows by rule, value, age and file."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import looking

        return looking.summary(terminal, root_of(project), table)

    perform(work, as_json, debug)


@quarantine_app.command()
def show(
    table: TableName,
    where: MaybeWhere = None,
    status: Annotated[Status, typer.Option(help="Which rows.")] = Status.open,
    limit: Annotated[int | None, typer.Option(min=1, help="Default: 50, or all with --json.")] = None,
    unmask: Unmask = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Print held rows, with their repairs so far."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import looking

        return looking.show(terminal, root_of(project), table, where, status.value, limit, unmask)

    perform(work, as_json, debug)


@quarantine_app.command()
def repair(
    table: TableName,
    where: Where,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar='"COLUMN = SQL"', help="A new value. Give one for each column.")
    ] = None,
    revert: Annotated[bool, typer.Option("--revert", help="In place of --set: take back the rows' repairs.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    unmask: Unmask = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Record new values for open rows, for the next replay."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.mending import Mender

        return Mender(terminal, root_of(project), reason, dry_run, unmask).repair(
            table, where, assignments or [], revert
        )

    perform(work, as_json, debug)


@quarantine_app.command()
def export(
    table: TableName,
    file: Sheet,
    where: MaybeWhere = None,
    unmask: Unmask = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Write open rows to a file, to edit in a spreadsheet."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import looking

        return looking.export(terminal, root_of(project), table, file, where, unmask, force)

    perform(work, as_json, debug)


@quarantine_app.command("import")
def import_(
    table: TableName,
    file: Sheet,
    reason: Reason = None,
    dry_run: DryRun = False,
    unmask: Unmask = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Record the cells that were edited in an exported file as repairs."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.mending import Mender

        return Mender(terminal, root_of(project), reason, dry_run, unmask).take_edits(table, file)

    perform(work, as_json, debug)


@quarantine_app.command()
def discard(
    table: TableName,
    where: Where,
    reason: Reason = None,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Close open or expired rows without writing them."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.mending import Mender

        return Mender(terminal, root_of(project), reason, dry_run).discard(table, where)

    perform(work, as_json, debug)


@quarantine_app.command()
def reopen(
    table: TableName,
    where: Where,
    reason: Reason = None,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Open discarded or expired rows again."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.mending import Mender

        return Mender(terminal, root_of(project), reason, dry_run).reopen(table, where)

    perform(work, as_json, debug)


@quarantine_app.command()
def expire(
    table: AnyTable = None,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Close the rows that have been open for their table's expire_after."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli.mending import Mender

        return Mender(terminal, root_of(project), None, dry_run).expire(table)

    perform(work, as_json, debug)
