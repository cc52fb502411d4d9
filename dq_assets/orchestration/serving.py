"""Dagster's webserver and daemon for one project, on this machine only."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dq_assets.alerts.notices import UI_VARIABLE
from dq_assets.errors import StorageError
from dq_assets.jobs.processes import signal_group
from dq_assets.orchestration.home import dagster_home, open_instance
from dq_assets.orchestration.naming import DAEMON_VARIABLE

HOST = "127.0.0.1"
_GRACE_SECONDS = 15
# Dagster's commands need not be on PATH, as under pipx.
_RUN_SCRIPT = (
    "import sys; from importlib.metadata import entry_points; del sys.argv[0]; "
    "entry_points(group='console_scripts')[sys.argv[0]].load()()"
)


def serve(root: Path, port: int, on_ready: Callable[[str, Path], None]) -> None:
    """Runs until SIGINT, SIGTERM or SIGHUP, and then ends every process that it started.

    `on_ready` gets the UI's address and the log file.
    """
    if _is_listening(port):
        raise StorageError(f"Port {port} is in use. Stop what is using it, or choose another with --port.")
    home = dagster_home(root)
    open_instance(root).dispose()
    environment = {**os.environ, "DAGSTER_HOME": str(home), "DQ_PROJECT": str(root)}
    environment[UI_VARIABLE] = f"http://{HOST}:{port}"
    target = ["--module-name", "dq_assets.definitions"]
    commands = [["dagster-webserver", "--host", HOST, "--port", str(port)], ["dagster-daemon", "run"]]
    stopping = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: stopping.set())
    log, children, ready = home / "dq-ui.log", [], False
    try:
        with log.open("wb") as output:
            for command in commands:
                children.append(
                    subprocess.Popen(
                        [sys.executable, "-P", "-c", _RUN_SCRIPT, *command, *target],
                        cwd=root,
                        env=environment | {DAEMON_VARIABLE: "1" * (command[0] == "dagster-daemon")},
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        start_new_session=True,
                    )
                )
        while not stopping.wait(0.3):
            if any(child.poll() is not None for child in children):
                raise StorageError(f"Dagster stopped by itself. Its log is {log}.")
            if not ready and (ready := _is_listening(port)):
                on_ready(f"http://{HOST}:{port}", log)
    finally:
        _stop(children)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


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
        child.wait()
