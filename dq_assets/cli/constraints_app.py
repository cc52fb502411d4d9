"""The `dq constraints` commands and their arguments."""

from typing import Annotated

import typer

from dq_assets.cli.arguments import SETTINGS, AsJson, Debug, Folder, Reason, TableName, TableNames, perform, root_of
from dq_assets.cli.terminal import Terminal

constraints_app = typer.Typer(help="See what each rule enforces, and bind other writers.", **SETTINGS)


@constraints_app.command("list")
def list_(tables: TableNames = None, project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Say of each rule whether it blocks, holds, drops or warns, and whom it binds."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import constraining

        return constraining.list_rules(terminal, root_of(project), tables or [])

    perform(work, as_json, debug)


@constraints_app.command()
def check(tables: TableNames = None, project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Count the stored rows that violate each constraint, and change nothing."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import constraining

        return constraining.check(terminal, root_of(project), tables or [])

    perform(work, as_json, debug)


@constraints_app.command()
def apply(
    tables: TableNames = None,
    quarantine_history: Annotated[
        bool, typer.Option("--quarantine-history", help="Move the rows that violate one to the quarantine.")
    ] = False,
    reason: Reason = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Give the Delta tables their declared constraints, if their rows allow it."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import constraining

        return constraining.apply(terminal, root_of(project), tables or [], quarantine_history, reason)

    perform(work, as_json, debug)


@constraints_app.command()
def drop(
    table: TableName,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")],
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Take one constraint off a Delta table, on record."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import constraining

        return constraining.drop(terminal, root_of(project), table, name, reason)

    perform(work, as_json, debug)
