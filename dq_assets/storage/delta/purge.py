"""Removing all that a Delta table keeps of its earlier versions."""

from pathlib import Path

from dq_assets.errors import StorageError
from dq_assets.spec.places import Place
from dq_assets.storage.delta.drafts import remove_drafts
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.log import entry_of, file_names, present_files, sidecars_of, verify_entries
from dq_assets.storage.delta.retention import checkpoint_retaining_nothing
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.files import remove_files


def purge(path: Place, snapshot: Snapshot) -> None:
    """Leaves the present files and one checkpoint. Hold the lock of whoever writes the table.

    VACUUM would leave the log, whose statistics and merge predicates have values, and the files that a killed
    writer had begun. Sidecars, compacted logs, checksum files and change data have values too.
    """
    verify_entries(path, snapshot.version)
    if isinstance(path, Path):
        remove_drafts(path)
    if snapshot.has_vectors:
        # A deletion vector hides rows, and leaves them in their file.
        snapshot.overwrite(snapshot.schema, snapshot.as_it_is().scan(), {}, snapshot.partition_columns)
    snapshot = checkpoint_retaining_nothing(snapshot)
    log = path / "_delta_log"
    found: list[Place] = list(path.rglob("*"))
    if entry_of(path, snapshot.version + 1).exists():
        raise StorageError(f"Another writer has just committed to {path}.", fix="Stop it, and run dq forget again.")
    checkpoint = log / f"{snapshot.version:020}.checkpoint.parquet"
    with storage_errors(path):
        kept = {log / "_last_checkpoint", entry_of(path, snapshot.version), checkpoint, *sidecars_of(checkpoint)}
    present, files = file_names(present_files(snapshot.handle)), [one for one in found if one.is_file()]
    # Oldest first and sidecars last, so that what a crash leaves of the log has no gap.
    earlier = sorted((file for file in files if log in file.parents and file not in kept), key=str)
    snapshot.flush()
    remove_files(earlier, in_order=True)
    remove_files(file for file in files if log not in file.parents and file.name not in present)
    for folder in sorted((one for one in found if isinstance(one, Path)), reverse=True):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
