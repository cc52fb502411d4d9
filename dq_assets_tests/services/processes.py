"""A server in a process of its own."""

import subprocess
import time

_PATIENCE_SECONDS = 60


class ServerProcess:
    """Its subclass says whether it `_is_ready`."""

    _process = None

    def _launch(self, command, environment, log):
        with log.open("ab") as output:
            self._process = subprocess.Popen(command, env=environment, cwd=log.parent, stdout=output, stderr=output)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.05)

    @property
    def pid(self):
        return self._process.pid

    def kill(self):
        """As a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
