"""Keeping a small table that is often written quick to open."""

from dq_assets.lake.delta import Snapshot, storage_errors

SHORT_HISTORY = {
    "delta.checkpointInterval": "10",
    "delta.logRetentionDuration": "interval 1 hour",
    "delta.deletedFileRetentionDuration": "interval 1 hour",
}
"""The properties to create it with. An hour is enough for a reader that has it open."""

_MOST_FILES, _VERSIONS_A_VACUUM = 12, 100


def compact_if_due(snapshot: Snapshot) -> None:
    """Call it after each write, while still holding the table's lock."""
    is_scattered = len(snapshot.files) > _MOST_FILES
    if is_scattered:
        rows = snapshot.read().combine_chunks()
        snapshot.overwrite(rows.schema, rows.to_batches(), {}, ())
    if is_scattered or snapshot.version % _VERSIONS_A_VACUUM == 0:
        with storage_errors(snapshot.handle.table_uri):
            snapshot.handle.vacuum(dry_run=False, full=True)
