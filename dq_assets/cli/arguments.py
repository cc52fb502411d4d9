"""The arguments that commands share, and how each command is carried out and ends."""

import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from dq_assets.cli.terminal import Terminal
from dq_assets.errors import DqError

SETTINGS: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None, "pretty_exceptions_enable": False}
_WHERE = typer.Option("--where", metavar="SQL", help='A Spark SQL condition, such as "order_id = 123".')

Folder = Annotated[
    Path | None, typer.Option("--project", metavar="DIR", help="The folder with dq.yaml. Default: this one, or above.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]
TableName = Annotated[str, typer.Argument(metavar="TABLE")]
TableNames = Annotated[list[str] | None, typer.Argument(metavar="TABLE", help="Default: all.")]
Where = Annotated[str, _WHERE]
MaybeWhere = Annotated[str | None, _WHERE]
Reason = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why, for the audit log.")]
DryRun = Annotated[bool, typer.Option("--dry-run", "--preview", help="Say what would happen, and change nothing.")]
Unmask = Annotated[bool, typer.Option("--unmask", help="Show the values of sensitive columns.")]


def root_of(project: Path | None) -> Path:
    from dq_assets.declare.yaml.config import find_root

    return find_root(project)


def perform(work: Callable[[Terminal], int], as_json: bool, debug: bool) -> None:
    terminal = Terminal(sys.stdout, as_json, debug)
    try:
        # What a project's own code prints must not land in the command's output.
        with redirect_stdout(sys.stderr):
            exit_status = work(terminal)
    except KeyboardInterrupt:
        terminal.warn("Interrupted. Each table is as its last commit left it.")
        exit_status = 130
    except BrokenPipeError:
        exit_status = 0
    except Exception as error:
        exit_status = error.exit_status if isinstance(error, DqError) else 3
        message = str(error)
        if not isinstance(error, DqError):
            message = f"{type(error).__name__}: {error}\nRun again with --debug to see where."
        terminal.warn(traceback.format_exc() if debug else message, "red")
        known = error if isinstance(error, DqError) else DqError(message, code="unexpected")
        place = known.location and vars(known.location)
        terminal.json(
            {"error": message, "code": known.code, "location": place, "message": known.message, "fix": known.fix}
        )
    raise typer.Exit(exit_status)
