"""Running a program with no shell, passing on what it prints, and ending it with all that it started."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_GRACE_SECONDS, _POLL_SECONDS = 5, 0.5
_MOST_LOGGED, _LONGEST_LINE, _TAIL_LINES = 1 << 20, 1 << 16, 10
_WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class Exit:
    status: int | None
    """None if it ran out of time. Below zero, the signal that ended it."""
    tail: list[str]


class _Output:
    """Whole lines only, so that no secret is split in two and slips past the mask."""

    def __init__(self, descriptor: int, mask: Callable[[str], str], log: Callable[[str], None]) -> None:
        self.tail = deque[str](maxlen=_TAIL_LINES)
        self._descriptor, self._mask, self._log = descriptor, mask, log
        self._read, self._logged, self._rest = 0, 0, b""

    def pass_on(self, is_last: bool = False) -> None:
        size = os.fstat(self._descriptor).st_size
        if self._logged > _MOST_LOGGED and size - self._read > _MOST_LOGGED:
            # Only the tail is still wanted. What fills the start marks a line that is too long to keep.
            self._read, self._rest = size - _MOST_LOGGED, b" " * (_LONGEST_LINE + 1)
        while self._read < size and (chunk := os.pread(self._descriptor, _LONGEST_LINE, self._read)):
            self._read += len(chunk)
            *lines, rest = re.split(rb"[\r\n]", self._rest + chunk)
            self._rest = rest[: _LONGEST_LINE + 1]
            self._take(lines)
        if is_last:
            self._take([self._rest])

    def _take(self, lines: list[bytes]) -> None:
        texts = ["(a very long line)" if len(line) > _LONGEST_LINE else line.decode(errors="replace") for line in lines]
        text = self._mask(_COLOUR.sub("", "\n".join(filter(str.strip, texts))))
        if text:
            self.tail.extend(text.split("\n"))
            if self._logged <= _MOST_LOGGED:
                self._logged += len(text)
                self._log(text + "\n(The rest of its output is not logged.)" * (self._logged > _MOST_LOGGED))


def run_program(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    seconds: float | None,
    mask: Callable[[str], str],
    log: Callable[[str], None],
) -> Exit:
    """Raises `OSError` if it cannot be started. It prints to a file, as a child of its own could hold a pipe open."""
    deadline = time.monotonic() + (seconds or float("inf"))
    with tempfile.TemporaryFile("a+b") as file:
        output = _Output(file.fileno(), mask, log)
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        with _ending_with_us(process):
            try:
                while process.poll() is None and (left := deadline - time.monotonic()) > 0:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(min(left, _POLL_SECONDS))
                    output.pass_on()
            finally:
                if (status := process.poll()) is None:
                    _end(process)
        output.pass_on(is_last=True)
    return Exit(status, list(output.tail))


@contextmanager
def _ending_with_us(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """If this process is killed, the program would go on beside the job's next run. A pipe's end tells of that."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(process.pid)]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, stdin=pipe, stdout=nowhere, stderr=nowhere, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _end(process: "subprocess.Popen[bytes]") -> None:
    try:
        signal_group(process, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (process.poll() is None or signal_group(process, 0)) and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        signal_group(process, signal.SIGKILL)
        process.wait()


def signal_group(leader: "subprocess.Popen[bytes]", number: int) -> bool:
    """Whether the group still has a process."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, number)
        return True
    return False
