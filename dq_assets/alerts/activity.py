"""Whether a run is under way, and will look at the conditions itself when it has reached a state that counts."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from dq_assets.lake.storage import Lake

_LONGEST_SILENCE = 3600
"""A run that hangs must not keep the alerts quiet."""


@contextmanager
def under_way(lake: Lake) -> Iterator[None]:
    file = lake.under_way(f"{int(time.time())}-{uuid.uuid4().hex}.run")
    with ExitStack() as marks:
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            marks.callback(file.unlink, missing_ok=True)
            marks.enter_context(FileLock(file))
        yield


def is_run_under_way(lake: Lake) -> bool:
    """The lock of a run that was killed is free."""
    for file in lake.under_way("").glob("*.run"):
        age = time.time() - int(file.name.partition("-")[0])
        try:
            with FileLock(file, blocking=False):
                # A run makes its file a moment before it locks it.
                if age > 5:
                    file.unlink(missing_ok=True)
        except Timeout:
            if age < _LONGEST_SILENCE:
                return True
    return False
