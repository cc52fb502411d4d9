"""Runs one of Dagster's commands, which need not be on PATH, as under pipx. It ends when its standard input does.

Were `dq` killed, its daemon would otherwise go on beside the one that a supervisor starts next.
"""

import os
import signal
import sys
import threading
from importlib.metadata import entry_points


def _end_group_after(pipe: int) -> None:
    os.read(pipe, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_group_after, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    del sys.argv[0]
    entry_points(group="console_scripts")[sys.argv[0]].load()()
