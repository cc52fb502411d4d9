"""Keeping a table quick to open and to read, however often it was written."""

from collections.abc import Container

import pyarrow as pa

from dq_assets.errors import StorageError
from dq_assets.spec.places import Place
from dq_assets.storage.delta.data_files import data_files
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.delta.writer import writer_properties
from dq_assets.storage.files import remove_files
from dq_assets.storage.s3.client import Unavailable
from dq_assets.storage.s3.paths import S3Path

SHORT_HISTORY = {
    "delta.logRetentionDuration": "interval 1 hour",
    "delta.deletedFileRetentionDuration": "interval 1 hour",
}
"""The properties to create it with. An hour is enough for a reader that has it open."""

_MOST_FILES, _VERSIONS_A_VACUUM = 12, 100
_SMALL_BYTES = 1 << 20
OFTEN_BYTES = 4 * _SMALL_BYTES
"""The size to join files to where that is done often, as the last one is written again each time."""
_TARGET_BYTES = 32 << 20
"""A merge writes each file again that it touches, so larger ones would make small updates dearer."""


def compact_if_due(snapshot: Snapshot) -> None:
    """Call it after each write, while still holding the table's lock."""
    has_many = len(snapshot.files) > _MOST_FILES
    if has_many:
        rows = snapshot.read().combine_chunks()
        snapshot.overwrite(rows.schema, rows.to_batches(), {}, ())
    if has_many or snapshot.version % _VERSIONS_A_VACUUM == 0:
        _vacuum(snapshot)


def merge_small_files(snapshot: Snapshot) -> None:
    """As `compact_if_due`, for a table that may grow too large to write again whole."""
    sizes = pa.table(snapshot.handle.get_add_actions())["size_bytes"].to_pylist()
    if sum(size < _SMALL_BYTES for size in sizes) > _MOST_FILES:
        _join(snapshot, OFTEN_BYTES, snapshot.unindexed)
        _vacuum(snapshot)


def is_scattered(snapshot: Snapshot) -> bool:
    """Whether some partition has two files that would fit in one."""
    sizes: dict[Place, list[int]] = {}
    for file in data_files(snapshot):
        sizes.setdefault(file.path.parent, []).append(file.size)
    return any(own[1:] and sum(sorted(own)[:2]) <= _TARGET_BYTES for own in sizes.values())


def compact(snapshot: Snapshot, size: int = _TARGET_BYTES) -> None:
    """Joins small files. Every row keeps its `_row_id` and the table its fingerprint, so readers find nothing new."""
    fingerprint, version = snapshot.fingerprint, snapshot.version
    _join(snapshot, size, snapshot.unindexed)
    # Otherwise another writer has committed meanwhile.
    if snapshot.version == version + 1 and snapshot.last_operation == "OPTIMIZE":
        snapshot.keep_fingerprint(fingerprint)


def checkpoint(snapshot: Snapshot) -> bool:
    """Whether one was written. A reader then needs no earlier entry of the log."""
    if (snapshot.folder / "_delta_log" / f"{snapshot.version:020}.checkpoint.parquet").exists():
        return False
    snapshot.checkpoint()
    return True


def _join(snapshot: Snapshot, size: int, unindexed: Container[str]) -> None:
    """A compaction has no app transaction. So one that is sent again, after its answer was lost, meets itself."""
    try:
        with snapshot.committing() as commit:
            properties = writer_properties(snapshot.schema, unindexed)
            snapshot.handle.optimize.compact(target_size=size, writer_properties=properties, commit_properties=commit)
    except Unavailable:
        raise
    except StorageError:
        now = Snapshot.open(snapshot.folder) if isinstance(snapshot.folder, S3Path) else None
        if not (now and now.version == snapshot.version + 1 and now.last_operation == "OPTIMIZE"):
            raise
        with storage_errors(snapshot.folder):
            snapshot.handle.update_incremental()


def _vacuum(snapshot: Snapshot) -> None:
    """delta-rs only names the files. It would not flush its commits, and on S3 might delete a later writer's files."""
    folder = snapshot.folder
    with storage_errors(folder):
        names = snapshot.handle.vacuum(dry_run=True, full=True)
    remove_files(folder / name for name in names)
