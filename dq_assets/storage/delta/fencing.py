"""Making sure that a writer who has lost its lock on S3 can no longer commit."""

import secrets

from dq_assets.errors import StorageError
from dq_assets.spec.places import Place
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.s3.client import Unavailable

_FENCE = "dq.fence"
_TRIES = 5


def fence(folder: Place) -> None:
    """Every commit that was begun before this call has landed when it returns, or never will.

    It sets a property. That conflicts with any commit, even a compaction, whose app transactions delta-rs drops.
    """
    for left in reversed(range(_TRIES)):
        if (snapshot := Snapshot.open(folder)) is None:
            return
        try:
            with snapshot.committing() as commit:
                properties = {_FENCE: secrets.token_hex(8)}
                snapshot.handle.alter.set_table_properties(properties, False, commit_properties=commit)
            return
        except StorageError as error:
            # Otherwise the stale commit has just come first.
            if isinstance(error, Unavailable) or not left:
                raise
