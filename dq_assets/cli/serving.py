"""The commands that keep Dagster up: ui and daemon."""

from pathlib import Path

from dq_assets.cli.running import load_with_warnings
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_project, load_settings
from dq_assets.errors import ProjectError
from dq_assets.orchestration.definitions import definitions_of
from dq_assets.orchestration.instance.home import home_database, home_folder
from dq_assets.orchestration.instance.servers import Webserver, serve
from dq_assets.orchestration.observer import Observer


def ui(terminal: Terminal, root: Path, webserver: Webserver, with_daemon: bool) -> int:
    if not webserver.host.strip():
        raise ProjectError("--host is empty. Give an address of this machine, or leave it out for 127.0.0.1.")
    # Those who only look need no access to the lake, which the warnings would read.
    definitions_of(load_project(root) if webserver.read_only else load_with_warnings(terminal, root), Observer())
    _warn_of_exposure(terminal, root, webserver)
    alone = "read-only" if webserver.read_only else "with no daemon: its runs wait for dq daemon"

    def ready(log: Path | None) -> None:
        how = "with its schedules and sensors running" if with_daemon else alone
        terminal.say(f"Dagster is at {webserver.url}, {how}. Ctrl-C stops it.")
        if log:
            terminal.say(f"Its log is {log}", "dim")
        terminal.json({"url": webserver.url, "log": log and str(log)})

    terminal.say("Starting Dagster...", "dim")
    serve(root, webserver, with_daemon, ready)
    terminal.say("Stopped.")
    return 0


def daemon(terminal: Terminal, root: Path) -> int:
    try:
        definitions_of(load_with_warnings(terminal, root), Observer())
    except ProjectError as error:
        # A supervisor may start it when no one is watching, and its stand-in definitions tell the destinations.
        if not load_settings(root).destinations:
            raise
        terminal.warn(f"Warning: until the project loads, the daemon only sends alerts. {error}")

    def ready(_: Path | None) -> None:
        terminal.say("Dagster's daemon is started, for the schedules, the sensors and the queue. Ctrl-C stops it.")
        terminal.json({"url": None, "log": None})

    serve(root, None, True, ready)
    terminal.say("Stopped.")
    return 0


def _warn_of_exposure(terminal: Terminal, root: Path, webserver: Webserver) -> None:
    if not webserver.is_loopback:
        can = "see its samples of rows" if webserver.read_only else "see rows, launch runs, and repair or discard rows"
        terminal.warn(
            f"Warning: Dagster's UI has no login, and whoever reaches {webserver.host} on port {webserver.port} can "
            f"{can}. Let only a proxy that asks for a login reach it."
        )
    if (database := home_database(home_folder(root))) and database.has_written_password:
        terminal.warn(
            f"Warning: {database.file} has the database's password, and the UI shows that file to everyone. "
            "Put {env: NAME} in its place, and export the variable."
        )
