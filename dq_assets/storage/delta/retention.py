"""Delta's properties for how long a table keeps its earlier versions."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from dq_assets.spec.places import Place
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.handles import open_table
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.files import write_durably

_OF_FILES, _OF_LOG = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
_NO_TIME = "interval 0 seconds"
_UNSET = "interval 10080 minutes"
"""delta-rs cannot unset a property. So Delta's default stands for none, in a spelling that no user would choose."""
_MAYBE_UNSET = "interval 1 week"
"""It may be the user's, or what stands for none in an older lake."""


def retention_of(snapshot: Snapshot, declared: Mapping[str, str], default: timedelta) -> timedelta:
    """The longest that the table declares or has stored. The default counts too, unless one is set for its files."""
    stored = dict(snapshot.handle.metadata().configuration)
    if stored.get(_OF_FILES) in (_NO_TIME, _UNSET):
        del stored[_OF_FILES]
    spans = [_interval(one[name]) for one in (declared, stored) for name in (_OF_FILES, _OF_LOG) if name in one]
    is_set = _OF_FILES in declared or stored.get(_OF_FILES) not in (None, _MAYBE_UNSET)
    return max(spans if is_set else [*spans, default])


def checkpoint_retaining_nothing(snapshot: Snapshot) -> Snapshot:
    """Gives the table at a new version whose commit has no file, so that no earlier entry of the log is needed.

    The checkpoint names no removed file, since the path of one has its partition's value.
    """
    retention = snapshot.handle.metadata().configuration.get(_OF_FILES, _NO_TIME)
    _checkpoint_with(snapshot, _NO_TIME)
    with storage_errors(snapshot.folder):
        _drop_tombstones(snapshot.folder / "_delta_log" / f"{snapshot.version:020}.checkpoint.parquet")
        snapshot = Snapshot(open_table(snapshot.folder), snapshot.unindexed)
    _checkpoint_with(snapshot, _UNSET if retention == _NO_TIME else retention)
    return snapshot


def _checkpoint_with(snapshot: Snapshot, retention: str) -> None:
    with snapshot.committing() as commit:
        snapshot.handle.alter.set_table_properties({_OF_FILES: retention}, commit_properties=commit)
    snapshot.checkpoint()


def _drop_tombstones(checkpoint: Place) -> None:
    """Even with no retention, delta-rs keeps those dated later than now, as they are once the clock is set back."""
    import pyarrow.parquet as pq

    actions = pq.ParquetFile(io.BytesIO(checkpoint.read_bytes())).read()
    if actions["remove"].null_count < actions.num_rows:
        pq.write_table(actions.filter(actions["remove"].is_null()), content := io.BytesIO())
        write_durably(checkpoint, content.getvalue())


def _interval(text: str) -> timedelta:
    """As Delta writes one, such as "interval 2 weeks". By one that is not understood, everything stays."""
    with suppress(OverflowError):
        if parts := re.fullmatch(r"(?:interval\s+)?(\d+)\s+(second|minute|hour|day|week)s?", text.strip().lower()):
            return timedelta(**{f"{parts[2]}s": int(parts[1])})
    return timedelta.max
