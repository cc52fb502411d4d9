"""Whether a run is under way, and will look at the conditions itself when it has reached a state that counts."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from dq_assets.lake.storage import Lake

_LONGEST_SILENCE = 3600
"""A run that hangs, or runs that always overlap, must not keep the alerts quiet."""


@contextmanager
def under_way(lake: Lake) -> Iterator[None]:
    file = lake.under_way(f"{int(time.time())}-{uuid.uuid4().hex}.run")
    with ExitStack() as marks:
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            # With no other run under way, this forgets a wait that no one came back to end.
            should_wait(lake)
            marks.callback(file.unlink, missing_ok=True)
            marks.enter_context(FileLock(file))
        yield


def should_wait(lake: Lake) -> bool:
    """Whether to leave the looking to a run that is under way."""
    waiting = lake.under_way("alerts-waiting")
    with suppress(OSError):
        if _is_any_under_way(lake):
            if not waiting.exists():
                waiting.touch()
            return time.time() - waiting.stat().st_mtime < _LONGEST_SILENCE
        waiting.unlink(missing_ok=True)
    return False


def _is_any_under_way(lake: Lake) -> bool:
    """The lock of a run that was killed is free."""
    for file in lake.under_way("").glob("*.run"):
        try:
            with FileLock(file, blocking=False):
                # A run makes its file a moment before it locks it.
                if time.time() - int(file.name.partition("-")[0]) > 5:
                    file.unlink(missing_ok=True)
        except Timeout:
            return True
    return False
