"""Whether a file is still being written."""

import os
import signal
import sys
import time
from pathlib import Path

from dq_assets.spec.places import Place

_QUIET_SECONDS = 1.0


def has_writer(path: Place, modified_ns: int) -> bool:
    """Where the system cannot say who has the file open, it must have been still for a second."""
    is_open = _is_open_for_writing(path)
    if is_open is None and 0 < (wait := modified_ns / 1e9 + _QUIET_SECONDS - time.time()) <= _QUIET_SECONDS:
        time.sleep(wait)
    return bool(is_open)


def _is_open_for_writing(path: Place) -> bool | None:
    """Linux refuses a read lease on such a file. It gives an answer only to the file's owner, and on local disks."""
    if not isinstance(path, Path):
        # An object appears whole, or not at all.
        return False
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return None
    try:
        # Whoever opens the file during the lease has a signal sent here. This one is ignored; the default would kill.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False
