"""Whether a run is under way, and will look at the conditions itself when it has reached a state that counts."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from dq_assets.errors import StorageError
from dq_assets.storage.lake import Lake
from dq_assets.storage.s3 import leases
from dq_assets.storage.s3.paths import S3Path

_LONGEST_SILENCE = 3600
"""A run that hangs, or runs that always overlap, must not keep the alerts quiet."""


@contextmanager
def under_way(lake: Lake) -> Iterator[None]:
    file = lake.under_way(f"{int(time.time())}-{uuid.uuid4().hex}.run")
    with ExitStack() as marks:
        with suppress(OSError, StorageError):
            # With no other run under way, this forgets a wait that no one came back to end.
            should_wait(lake)
            if not isinstance(file, S3Path):
                file.parent.mkdir(parents=True, exist_ok=True)
                marks.callback(file.unlink, missing_ok=True)
                marks.enter_context(FileLock(file))
            elif (lease := leases.Lease(file)).take():
                marks.callback(_remove, file)
                marks.enter_context(lease.renewed())
        yield


def should_wait(lake: Lake) -> bool:
    """Whether to leave the looking to a run that is under way."""
    waiting = lake.under_way("alerts-waiting")
    with suppress(OSError, StorageError):
        if _is_any_under_way(lake):
            if not waiting.exists():
                waiting.write_bytes(b"")
            # The clock may have been set back since.
            return abs(time.time() - waiting.stat().st_mtime) < _LONGEST_SILENCE
        waiting.unlink(missing_ok=True)
    return False


def _is_any_under_way(lake: Lake) -> bool:
    """The lock of a run that was killed is free."""
    for file in lake.under_way("").glob("*.run"):
        if isinstance(file, S3Path):
            if leases.is_held(file):
                return True
            _remove(file)
            continue
        try:
            with FileLock(file, blocking=False):
                # A run makes its file a moment before it locks it.
                if abs(time.time() - int(file.name.partition("-")[0])) > 5:
                    file.unlink(missing_ok=True)
        except Timeout:
            return True
    return False


def _remove(marker: S3Path) -> None:
    """No other run has its name. If it stays, it runs out, and the next look removes it."""
    with suppress(StorageError):
        marker.unlink()
