"""Removing all that a Delta table keeps of its earlier versions."""

from pathlib import Path
from urllib.parse import unquote

from dq_assets.lake.delta import Snapshot
from dq_assets.lake.retention import checkpoint_retaining_nothing


def purge(path: Path, snapshot: Snapshot) -> None:
    """Leaves the present files and one checkpoint. Hold the lock of whoever writes the table.

    VACUUM would leave the log, whose statistics and merge predicates have values, and the files that a killed
    writer had begun.
    """
    snapshot = checkpoint_retaining_nothing(snapshot)
    log = path / "_delta_log"
    present = {unquote(name).rpartition("/")[2] for name in snapshot.files}
    # Oldest first, so that what a crash leaves of the log has no gap.
    for file in sorted(log.iterdir()):
        if file.is_file() and file.name != "_last_checkpoint" and not file.name.startswith(f"{snapshot.version:020}."):
            file.unlink()
    for file in sorted(path.rglob("*"), reverse=True):
        if file.is_relative_to(log):
            continue
        if file.is_file() and file.name not in present:
            file.unlink()
        elif file.is_dir() and not any(file.iterdir()):
            file.rmdir()
