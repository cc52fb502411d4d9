"""Knowing when no process has a version of any table open, so that none loses its files."""

import fcntl
import gc
import os
import time
import weakref
from contextlib import suppress
from pathlib import Path

from dq_assets.spec.places import Place

_leases: weakref.WeakValueDictionary[Path, "Lease"] = weakref.WeakValueDictionary()
_PATIENCE_SECONDS = 2.0


class Lease:
    """A shared lock on the lake's folder, for as long as anything refers to this. It writes nothing."""

    def __init__(self, root: Path) -> None:
        descriptor = os.open(root, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def lease(root: Path) -> Lease | None:
    """One for each process. Where folders cannot be locked there is none, and the lake never seems idle."""
    with suppress(OSError):
        return _leases.get(root) or _leases.setdefault(root, Lease(root))
    return None


def end_unused_leases() -> None:
    """A lake that is in a cycle of references keeps its lease until the collector comes by, which may take hours."""
    if _leases:
        gc.collect()


def is_idle(root: Place) -> bool:
    """Whether, at some moment of this call, there was no lease. Any later reader sees the versions of that moment.

    Never on S3, where a reader leaves no trace, and may not even be allowed to.
    """
    if not isinstance(root, Path):
        return False
    end_unused_leases()
    deadline, descriptor = time.monotonic() + _PATIENCE_SECONDS, os.open(root, os.O_RDONLY)
    try:
        while time.monotonic() < deadline:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            time.sleep(0.05)
        return False
    finally:
        os.close(descriptor)
