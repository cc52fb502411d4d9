"""Files that are seen a moment after they were written, whose writer may have closed them only to open them again."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from dq_assets.spec.files import Files

QUIET_SECONDS = 2
"""For how long a file must be still, unless it shows that it is whole."""
_OF_LINES, _OF_JSON = (".csv", ".tsv", ".txt", ".psv"), (".json", ".jsonl", ".ndjson")
_TAIL_BYTES = 1 << 16
_options: ContextVar[Files | None] = ContextVar("options", default=None)


@contextmanager
def doubting_fresh_files(source: object) -> Iterator[None]:
    """Meanwhile a file of this source that `may_go_on` counts as being written."""
    token = _options.set(source if isinstance(source, Files) else None)
    try:
        yield
    finally:
        _options.reset(token)


def may_go_on(path: Path, modified_ns: int, changed_ns: int) -> bool:
    """A file that was changed after its last write, as by a rename, is whole."""
    options = _options.get()
    if options is None or changed_ns > modified_ns or abs(time.time() - changed_ns / 1e9) >= QUIET_SECONDS:
        return False
    try:
        with path.open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = file.read()
    except OSError:
        return False
    if tail.endswith(b"PAR1") and start + len(tail) > len(b"PAR1"):
        return False
    takes_more_lines = not (options.snapshot or options.on_changed_file == "replace" or options.growing is False)
    return not (takes_more_lines and _ends_a_record(path.suffix.lower(), tail))


def _ends_a_record(suffix: str, tail: bytes) -> bool:
    if suffix not in _OF_JSON:
        return suffix in _OF_LINES and tail.endswith(b"\n")
    if (line := tail.rstrip().rpartition(b"\n")[2]) in (b"}", b"]"):
        return True
    try:
        return line[:1] in b"{[" and json.loads(line) is not None
    except (ValueError, RecursionError):
        return False
