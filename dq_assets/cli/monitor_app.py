"""The `dq monitor`, `dq incidents` and `dq report` commands, and their arguments."""

from pathlib import Path
from typing import Annotated

import typer

from dq_assets.cli.arguments import SETTINGS, AsJson, Debug, Folder, TableName, TableNames, perform, root_of
from dq_assets.cli.terminal import Terminal

monitor_app = typer.Typer(help="Find the tables that are late, thin or drifting.", **SETTINGS)
incidents_app = typer.Typer(
    help="List and decide on what the monitors found.", **{**SETTINGS, "no_args_is_help": False}
)

AsOf = Annotated[str | None, typer.Option("--as-of", metavar="TIME", help="Such as 2025-03-31T09:00. Default: now.")]
Number = Annotated[int, typer.Argument(metavar="ID")]


@monitor_app.command()
def run(
    tables: TableNames = None, as_of: AsOf = None, project: Folder = None, as_json: AsJson = False, debug: Debug = False
) -> None:
    """Judge each table by its own past, update the profiles, and open or resolve incidents."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import monitoring

        return monitoring.run(terminal, root_of(project), tables or [], as_of)

    perform(work, as_json, debug)


@monitor_app.command()
def backtest(
    table: TableName, as_of: AsOf = None, project: Folder = None, as_json: AsJson = False, debug: Debug = False
) -> None:
    """Show what would have alarmed on each past day."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import monitoring

        return monitoring.look_back(terminal, root_of(project), table, as_of)

    perform(work, as_json, debug)


@incidents_app.callback(invoke_without_command=True)
@incidents_app.command("list", hidden=True)
def list_(
    context: typer.Context,
    with_resolved: Annotated[bool, typer.Option("--all", help="Those that have cleared too.")] = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """List the incidents that stand."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import incidents

        return incidents.list_incidents(terminal, root_of(project), with_resolved)

    if context.invoked_subcommand is None:
        perform(work, as_json, debug)
    elif project or as_json:
        raise typer.BadParameter(f"Put --project and --json after {context.invoked_subcommand}.")


@incidents_app.command()
def assign(
    number: Number,
    who: Annotated[str, typer.Argument(metavar="WHO", help='Or "" for no one.')],
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Say who is looking into an incident."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import incidents

        return incidents.assign(terminal, root_of(project), number, who)

    perform(work, as_json, debug)


@incidents_app.command()
def dismiss(
    number: Number,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take that back.")] = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Mark an incident as not an issue. It no longer makes its table unhealthy."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import incidents

        return incidents.dismiss(terminal, root_of(project), number, reason, undo)

    perform(work, as_json, debug)


def report(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: report.html in the project.")] = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Write the project's health as one HTML file, which works offline."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import monitoring

        return monitoring.report(terminal, root_of(project), out)

    perform(work, as_json, debug)
