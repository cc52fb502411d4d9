"""Keeping a table that is often written quick to open."""

import pyarrow as pa

from dq_assets.lake.delta import Snapshot, storage_errors
from dq_assets.lake.system_tables import FREE_TEXT
from dq_assets.lake.writing import writer_properties

SHORT_HISTORY = {
    "delta.checkpointInterval": "10",
    "delta.logRetentionDuration": "interval 1 hour",
    "delta.deletedFileRetentionDuration": "interval 1 hour",
}
"""The properties to create it with. An hour is enough for a reader that has it open."""

_MOST_FILES, _VERSIONS_A_VACUUM = 12, 100
_SMALL_BYTES = 1 << 20


def compact_if_due(snapshot: Snapshot) -> None:
    """Call it after each write, while still holding the table's lock."""
    is_scattered = len(snapshot.files) > _MOST_FILES
    if is_scattered:
        rows = snapshot.read().combine_chunks()
        snapshot.overwrite(rows.schema, rows.to_batches(), {}, ())
    if is_scattered or snapshot.version % _VERSIONS_A_VACUUM == 0:
        with storage_errors(snapshot.handle.table_uri):
            snapshot.handle.vacuum(dry_run=False, full=True)


def merge_small_files(snapshot: Snapshot) -> None:
    """As `compact_if_due`, for a table that may grow too large to write again whole."""
    sizes = pa.table(snapshot.handle.get_add_actions())["size_bytes"].to_pylist()
    if sum(size < _SMALL_BYTES for size in sizes) > _MOST_FILES:
        with storage_errors(snapshot.handle.table_uri):
            properties = writer_properties(snapshot.schema, FREE_TEXT)
            snapshot.handle.optimize.compact(target_size=4 * _SMALL_BYTES, writer_properties=properties)
            snapshot.handle.vacuum(dry_run=False, full=True)
