"""Removing all that a Delta table keeps of its earlier versions."""

from pathlib import Path
from urllib.parse import unquote

from dq_assets.lake.delta import Snapshot
from dq_assets.lake.files import remove_files
from dq_assets.lake.retention import checkpoint_retaining_nothing
from dq_assets.spec.places import Place


def purge(path: Place, snapshot: Snapshot) -> None:
    """Leaves the present files and one checkpoint. Hold the lock of whoever writes the table.

    VACUUM would leave the log, whose statistics and merge predicates have values, and the files that a killed
    writer had begun.
    """
    snapshot = checkpoint_retaining_nothing(snapshot)
    log = path / "_delta_log"
    present = {unquote(name).rpartition("/")[2] for name in snapshot.files}
    kept = ("_last_checkpoint", f"{snapshot.version:020}.")
    earlier = [file for file in log.iterdir() if file.is_file() and not file.name.startswith(kept)]
    # Oldest first, so that what a crash leaves of the log has no gap.
    remove_files(sorted(earlier, key=lambda file: file.name), in_order=True)
    others = [file for file in path.rglob("*") if log not in file.parents and file != log]
    remove_files(file for file in others if file.is_file() and file.name not in present)
    for folder in sorted((one for one in others if isinstance(one, Path)), reverse=True):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
