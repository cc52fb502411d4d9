"""Room on this machine's disk, for the work on a lake that is elsewhere."""

import atexit
import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_PREFIX = "dq-scratch-"


def process_scratch() -> Path:
    """It goes with the process or, if that is killed, when the next one asks for its own. It has rows in it."""
    return _made(os.getpid(), tempfile.gettempdir())


@cache
def _made(process: int, within: str) -> Path:
    for folder in Path(within).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            descriptor = _locked(folder)
            shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)
    # It gets the name that others look for only once it is locked.
    draft = Path(tempfile.mkdtemp(prefix=f".{_PREFIX}", dir=within))
    with suppress(OSError):
        _locked(draft)
        draft = draft.rename(draft.with_name(draft.name.removeprefix(".")))
    atexit.register(shutil.rmtree, draft, ignore_errors=True)
    return draft


def _locked(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
