"""How a function becomes a command: the options that all share, its JSON, its errors and its exit status."""

import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from dq_assets.api.project import open_project
from dq_assets.cli.arguments import AsJson, Debug, Folder
from dq_assets.cli.terminal import Terminal
from dq_assets.errors import DqError

if TYPE_CHECKING:
    from dq_assets.api.results import Result

_Work = Callable[..., "Result | None"]


def group(help: str | None = None, **settings: Any) -> typer.Typer:
    defaults: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None, "pretty_exceptions_enable": False}
    return typer.Typer(help=help, **defaults | settings)


def command(register: Callable[[Any], object]) -> Callable[[_Work], Callable[..., None]]:
    """Decorates a function of `terminal`, of `project` if it needs one, and of the command's own arguments.

    The function prints for a person. The result that it returns is printed under --json, and gives the exit status.
    """

    def decorate(work: _Work) -> Callable[..., None]:
        def perform(as_json: bool, debug: bool, project: Path | None = None, **arguments: Any) -> None:
            with closing(Terminal(sys.stdout, as_json, debug)) as terminal:
                exit_status = _ended(terminal, lambda: call(terminal, project, arguments))
            raise typer.Exit(exit_status)

        def call(terminal: Terminal, folder: Path | None, arguments: dict[str, Any]) -> int:
            # What a project's own code prints must not land in the command's output.
            with redirect_stdout(sys.stderr), ExitStack() as alerts:
                if "project" in parameters:
                    project = open_project(folder, on_warning=terminal.warning, on_progress=terminal.progress)
                    arguments["project"] = alerts.enter_context(project.deferring_alerts())
                if (result := work(terminal, **arguments)) is None:
                    return 0
                if terminal.as_json and not terminal.has_lines:
                    terminal.json(result.to_json())
                return result.exit_status

        # The type of the result cannot be looked up, as importing it would make `dq --help` slow.
        del work.__annotations__["return"]
        parameters = inspect.signature(work, eval_str=True).parameters
        own = [one for name, one in parameters.items() if name not in ("terminal", "project")]
        shared = [_option("project", Folder, None)] if "project" in parameters else []
        shared += [_option("as_json", AsJson, False), _option("debug", Debug, False)]
        # Typer reads the arguments from these.
        hints = {one.name: one.annotation for one in (*own, *shared)}
        perform.__name__, perform.__doc__, perform.__annotations__ = work.__name__.rstrip("_"), work.__doc__, hints
        vars(perform)["__signature__"] = inspect.Signature([*own, *shared])
        register(perform)
        return perform

    return decorate


def _option(name: str, annotation: object, default: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _ended(terminal: Terminal, call: Callable[[], int]) -> int:
    try:
        return call()
    except KeyboardInterrupt:
        terminal.warn("Interrupted. Each table is as its last commit left it.")
        return 130
    except BrokenPipeError:
        return 0
    except Exception as raised:
        fix = "Run again with --debug to see where."
        unexpected = DqError(f"{type(raised).__name__}: {raised}\n", fix=fix, code="unexpected")
        error = raised if isinstance(raised, DqError) else unexpected
        terminal.warn(traceback.format_exc() if terminal.debug else str(error), "red")
        terminal.json(error.to_json())
        return error.exit_status
