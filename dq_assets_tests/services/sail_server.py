"""A real Spark Connect server, Sail as a local cluster, that listens on 127.0.0.1 alone and calls no one."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from dq_assets_tests.services.s3_server import free_port

_PATIENCE_SECONDS = 60
_SETTINGS = {
    "SAIL_MODE": "local-cluster",
    "SAIL_CLUSTER__WORKER_INITIAL_COUNT": "2",
    **{f"SAIL_TELEMETRY__EXPORT_{kind}": "false" for kind in ("TRACES", "METRICS", "LOGS")},
    "AWS_EC2_METADATA_DISABLED": "true",
    "RUST_LOG": "warn",
}


class SailServer:
    """Use it in a `with`. `s3` is the environment of the one S3 server that it may use."""

    def __init__(self, folder, s3=None):
        self.folder, self.port, self._s3 = folder, free_port(), s3 or {}
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def address(self):
        return f"sc://127.0.0.1:{self.port}"

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        program = Path(sys.executable).with_name("sail")
        assert program.exists(), f"{program} is missing. Run: make test-services"
        command = [program, "spark", "server", "--ip", "127.0.0.1", "--port", str(self.port)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "SAIL_"))}
        with (log := self.folder / "sail.log").open("ab") as output:
            environment = inherited | _SETTINGS | self._s3
            self._process = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=output, stderr=output)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Sail did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
