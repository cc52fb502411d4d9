"""The `dq` command. Each group of commands has a file, which reads arguments, calls a project and prints."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from dq_assets.cli import (
    alerts,
    audit,
    constraints,
    corrections,
    gates,
    incidents,
    jobs,
    maintenance,
    monitors,
    moves,
    new_projects,
    quarantine,
    queries,
    rules,
    runs,
    servers,
    status,
)
from dq_assets.cli.commands import group
from dq_assets.cli.terminal import Terminal
from dq_assets.errors import ProjectError
from dq_assets.process_state import borrowed_process

app = group(add_completion=False, context_settings={"help_option_names": ["--help", "-h"]})
for commands in (new_projects, runs, queries, status, servers, audit, corrections, moves, maintenance):
    app.add_typer(commands.app)
app.add_typer(quarantine.app, name="quarantine")
app.add_typer(rules.app, name="rules")
app.add_typer(constraints.app, name="constraints")
app.add_typer(gates.app, name="gate")
app.add_typer(jobs.app, name="job")
app.add_typer(alerts.app, name="alerts")
app.add_typer(monitors.app, name="monitor")
app.add_typer(incidents.app, name="incidents")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dq-assets {version('dq-assets')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Files to bronze, silver, quarantine and gold, with every row accounted for.

    Exit status: 0 done; 1 the data said no; 2 a mistake in the command or project; 3 the environment failed.
    """


def main() -> None:
    # The libraries make a million objects that live to the end. Searching those for garbage, as they are
    # imported and again at exit, takes longer than a small update does.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The process ends with the command, so a method need not search for garbage in order to close the tables.
    with borrowed_process:
        invoke(sys.argv[1:])


def invoke(arguments: Sequence[str]) -> None:
    """The options that all commands share may also come before the command."""
    words = list(arguments)
    shared: list[str] = []
    while words and words[0].partition("=")[0] in ("--project", "--json", "--debug"):
        length = 2 if words[0] == "--project" else 1
        shared, words = [*shared, *words[:length]], words[length:]
    end = words.index("--") if "--" in words else len(words)
    as_json = "--json" in (*words[:end], *shared)
    ordered = [*words[:end], *shared, *words[end:]] if words else []
    try:
        # In standalone mode, Typer prints a mistake in the arguments itself.
        sys.exit(app(ordered, prog_name="dq", standalone_mode=not as_json))
    except typer.TyperException as error:
        terminal = Terminal(sys.stdout, as_json, debug=False)
        terminal.warn(error.format_message(), "red")
        terminal.json(ProjectError(error.format_message(), code="bad_argument").to_json())
        sys.exit(error.exit_code)
