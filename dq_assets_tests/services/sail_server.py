"""A real Spark Connect server, Sail as a local cluster, that listens on 127.0.0.1 alone and calls no one."""

import os
import socket
import sys
from pathlib import Path

from dq_assets_tests.receivers import free_port
from dq_assets_tests.services.processes import ServerProcess

_SETTINGS = {
    "SAIL_MODE": "local-cluster",
    "SAIL_EXECUTION__COLLECT_STATISTICS": "false",
    "SAIL_CLUSTER__TASK_MAX_ATTEMPTS": "1",
    "SAIL_CLUSTER__WORKER_INITIAL_COUNT": "2",
    **{f"SAIL_TELEMETRY__EXPORT_{kind}": "false" for kind in ("TRACES", "METRICS", "LOGS")},
    "AWS_EC2_METADATA_DISABLED": "true",
    "RUST_LOG": "warn",
}


class SailServer(ServerProcess):
    """Use it in a `with`. `s3` is the environment of the one S3 server that it may use."""

    def __init__(self, folder, s3=None, **settings):
        self.folder, self.port, self._own = folder, free_port(), (s3 or {}) | settings

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def address(self):
        return f"sc://127.0.0.1:{self.port}"

    def start(self):
        program = Path(sys.executable).with_name("sail")
        assert program.exists(), f"{program} is missing. Run: make test-services"
        command = [program, "spark", "server", "--ip", "127.0.0.1", "--port", str(self.port)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "SAIL_"))}
        self._launch(command, inherited | _SETTINGS | self._own, self.folder / "sail.log")

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
