"""`dq ui` and `dq daemon`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.commands import command, group
from dq_assets.cli.terminal import Terminal

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()


@command(app.command())
def ui(
    terminal: Terminal,
    project: Project,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 3000,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="The address to listen on. The UI has no login.")
    ] = "127.0.0.1",
    no_daemon: Annotated[
        bool, typer.Option("--no-daemon", help="Leave schedules, sensors and runs to dq daemon.")
    ] = False,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Refuse to launch or change anything. It implies --no-daemon.")
    ] = False,
) -> None:
    """Serve Dagster's UI, with the schedule and sensors."""

    def ready(server: results.ServerResult) -> None:
        how = "with no daemon: its runs wait for dq daemon" if no_daemon else "with its schedules and sensors running"
        terminal.say(f"Dagster is at {server.url}, {'read-only' if read_only else how}. Ctrl-C stops it.")
        if server.log:
            terminal.say(f"Its log is {server.log}", "dim")
        terminal.json(server.to_json())

    terminal.say("Starting Dagster...", "dim")
    project.ui(port=port, host=host, daemon=not no_daemon, read_only=read_only, on_ready=ready)
    terminal.say("Stopped.")


@command(app.command())
def daemon(terminal: Terminal, project: Project) -> None:
    """Run the schedules, the sensors and the runs that the UI launches, with no UI."""

    def ready(server: results.ServerResult) -> None:
        terminal.say("Dagster's daemon is started, for the schedules, the sensors and the queue. Ctrl-C stops it.")
        terminal.json(server.to_json())

    project.daemon(on_ready=ready)
    terminal.say("Stopped.")
