"""Whether a file is still being written."""

import os
import signal
import sys
import time
from pathlib import Path

from dq_assets.sources.files.listing import LandedFile

_QUIET_SECONDS = 1.0


def is_being_written(file: LandedFile) -> bool:
    """Where the system cannot say who has the file open, it must have been still for a second."""
    is_open = _is_open_for_writing(file)
    if is_open is None and 0 < (wait := file.modified_ns / 1e9 + _QUIET_SECONDS - time.time()) <= _QUIET_SECONDS:
        time.sleep(wait)
    return bool(is_open) or file.has_changed()


def _is_open_for_writing(file: LandedFile) -> bool | None:
    """Linux refuses a read lease on such a file. It gives an answer only to the file's owner, and on local disks."""
    if not isinstance(file.path, Path):
        # An object appears whole, or not at all.
        return False
    if sys.platform != "linux" or file.is_delta:
        return None
    import fcntl

    try:
        descriptor = os.open(file.path, os.O_RDONLY)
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
