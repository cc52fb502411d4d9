"""Dagster's webserver and daemon for one project, together or each alone."""

import errno
import ipaddress
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from dq_assets.alerts.notices import UI_VARIABLE
from dq_assets.errors import ProjectError, StorageError
from dq_assets.jobs.processes import signal_group
from dq_assets.orchestration.instance.home import dagster_home, open_instance, verify_home
from dq_assets.orchestration.instance.supervisor import Supervisor
from dq_assets.orchestration.names import DAEMON_VARIABLE, LOCATION

_GRACE_SECONDS = 15
_STANDARD_ERROR = 2
_DAEMON = ["dagster-daemon", "run"]
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Webserver:
    host: str
    port: int
    read_only: bool = False

    @property
    def url(self) -> str:
        host = socket.gethostname() if self.host in _LOOPBACK_OF else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def command(self) -> list[str]:
        return [
            "dagster-webserver",
            "--host",
            self.host,
            "--port",
            str(self.port),
            *(["--read-only"] if self.read_only else []),
        ]

    def is_listening(self) -> bool:
        with suppress(OSError), socket.create_connection((_LOOPBACK_OF.get(self.host, self.host), self.port), 1):
            return True
        return False

    def verify_address(self) -> None:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            socket.create_server((self.host, self.port), family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise StorageError(
                    f"Port {self.port} is in use.", fix="Stop what is using it, or choose another with --port."
                ) from error
            raise ProjectError(
                f'Nothing can be served on "{self.host}", port {self.port}: {str(error.strerror).partition(" (")[0]}.',
                fix="Give --host an address of this machine, and --port one that you may use.",
            ) from error


def serve(
    root: Path,
    webserver: Webserver | None,
    with_daemon: bool,
    on_ready: Callable[[Path | None], None],
    stop: threading.Event | None = None,
) -> None:
    """Runs until `stop` is set or SIGINT, SIGTERM or SIGHUP comes, and then ends every process that it started.

    `on_ready` gets the log file of the two together. Either alone logs to standard error, as a supervisor expects.
    """
    home = dagster_home(root)
    environment = {**os.environ, "DAGSTER_HOME": str(home), "DQ_PROJECT": str(root)}
    commands = [_DAEMON] if with_daemon else []
    if webserver:
        webserver.verify_address()
        environment[UI_VARIABLE] = webserver.url
        commands.insert(0, webserver.command)
    verify_home(home)
    with ExitStack() as ends:
        instance = ends.enter_context(open_instance(root, read_only=bool(webserver and webserver.read_only)))
        supervisor = ends.enter_context(closing(Supervisor(instance, home))) if with_daemon else None
        stopping = _on_stop_signals(stop or threading.Event())
        log = home / "dq-ui.log" if webserver and with_daemon else None
        output = ends.enter_context(log.open("wb")) if log else _STANDARD_ERROR
        children: list[subprocess.Popen[bytes]] = []
        if supervisor:
            supervisor.tidy()
            ends.callback(supervisor.tidy)
        ends.callback(_stop, children)
        for command in commands:
            children.append(_start(command, root, environment, output))
        ready = False
        while not stopping.wait(0.3):
            if any(child.poll() is not None for child in children):
                raise StorageError(f"Dagster stopped by itself. Its log is {log or 'above'}.")
            if not ready and (ready := webserver is None or webserver.is_listening()):
                on_ready(log)
            if supervisor and supervisor.look():
                _stop([children.pop()])
                supervisor.tidy()
                children.append(_start(_DAEMON, root, environment, output))
        if supervisor:
            supervisor.before_stop()


def _on_stop_signals(stopping: threading.Event) -> threading.Event:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and threading.current_thread() is threading.main_thread():
            signal.signal(getattr(signal, name), lambda *_: stopping.set())
    return stopping


def _start(
    command: list[str], root: Path, environment: dict[str, str], output: IO[bytes] | int
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "dq_assets.orchestration.instance.child_process",
            *command,
            "--module-name",
            LOCATION,
        ],
        cwd=root,
        env=environment | {DAEMON_VARIABLE: "1" if command is _DAEMON else ""},
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )


def _stop(children: list["subprocess.Popen[bytes]"]) -> None:
    """Each child leads a group that has its code server and runs. An interrupted run commits whole or not at all."""
    for child in children:
        signal_group(child, signal.SIGINT)
    deadline = time.monotonic() + _GRACE_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(max(deadline - time.monotonic(), 0))
    for child in children:
        signal_group(child, signal.SIGKILL)
        child.communicate()
