"""Keeping Dagster's UI and daemon up."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dq_assets.api.context import Context
from dq_assets.declare.loader import load_settings
from dq_assets.errors import ProjectError
from dq_assets.operations.results import Result
from dq_assets.orchestration.definitions import definitions_of
from dq_assets.orchestration.instance.home import home_database, home_folder
from dq_assets.orchestration.instance.servers import Webserver, serve
from dq_assets.orchestration.observer import Observer
from dq_assets.process_state import borrowed_process
from dq_assets.storage.reader_leases import end_unused_leases


@dataclass(frozen=True)
class ServerResult(Result):
    """The result of `dq ui` and `dq daemon`."""

    url: str | None
    log: Path | None
    """The file that the UI and its daemon log to. Either alone logs to standard error."""


OnReady = Callable[[ServerResult], None] | None


def serve_ui(
    context: Context, webserver: Webserver, with_daemon: bool, on_ready: OnReady, stop: threading.Event | None
) -> ServerResult:
    if not webserver.host.strip():
        fix = "Give an address of this machine, or leave it out for 127.0.0.1."
        raise ProjectError("--host is empty.", fix=fix, code="bad_argument")
    # Those who only look need no access to the lake, which the warnings would read.
    definitions_of(context.load() if webserver.read_only else context.load_with_warnings(), Observer())
    _warn_of_exposure(context, webserver)
    return _serve(context, webserver, with_daemon, on_ready, stop)


def serve_daemon(context: Context, on_ready: OnReady, stop: threading.Event | None) -> ServerResult:
    try:
        definitions_of(context.load_with_warnings(), Observer())
    except ProjectError as error:
        # A supervisor may start it when no one is watching, and its stand-in definitions tell the destinations.
        if not load_settings(context.root).destinations:
            raise
        context.warn(f"until the project loads, the daemon only sends alerts. {error}")
    return _serve(context, None, True, on_ready, stop)


def _serve(
    context: Context, webserver: Webserver | None, with_daemon: bool, on_ready: OnReady, stop: threading.Event | None
) -> ServerResult:
    result = ServerResult(webserver.url if webserver else None, None)

    def ready(log: Path | None) -> None:
        nonlocal result
        result = ServerResult(result.url, log)
        if on_ready:
            on_ready(result)

    end_unused_leases()
    with borrowed_process.paused():
        serve(context.root, webserver, with_daemon, ready, stop)
    return result


def _warn_of_exposure(context: Context, webserver: Webserver) -> None:
    if not webserver.is_loopback:
        can = "see its samples of rows" if webserver.read_only else "see rows, launch runs, and repair or discard rows"
        context.warn(
            f"Dagster's UI has no login, and whoever reaches {webserver.host} on port {webserver.port} can {can}. "
            "Let only a proxy that asks for a login reach it."
        )
    if (database := home_database(home_folder(context.root))) and database.has_written_password:
        context.warn(
            f"{database.file} has the database's password, and the UI shows that file to everyone. "
            "Put {env: NAME} in its place, and export the variable."
        )
