"""As update.py, after a first argument that names what to switch off: flushes, checksums or nothing."""

import os
import runpy
import sys
from pathlib import Path

from dq_assets.pipeline import commit

without = sys.argv.pop(1)
if without == "flushes":
    os.fsync = lambda descriptor: None
elif without == "checksums":
    # Only for the rows of tables and quarantines. The lake is left with wrong checksums, and is thrown away.
    commit.checksum = lambda batches: 0
    commit.follow_staged = lambda *arguments: None
runpy.run_path(str(Path(__file__).with_name("update.py")))
