"""`system.alerts`: a row for each notice to each destination, from before it is sent.

The row that tells of a condition also records that it stands. So one commit does both, and no crash can come between.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa

from dq_assets.alerts.failures import Failure
from dq_assets.alerts.notices import Notice
from dq_assets.errors import StorageError
from dq_assets.spec.project import Project
from dq_assets.storage.delta.compaction import SHORT_HISTORY, compact_if_due
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.lake import Lake
from dq_assets.storage.system_tables import ALERTS, SCHEMAS

_SEQUENCE = "dq.sequence"


@dataclass(frozen=True)
class Entry:
    id: str
    """The idempotency key."""
    destination: str
    notice: Notice
    standing: bool = False
    """Whether this is the latest word on a condition that has not cleared."""
    members: Sequence[str] = ()
    """Digests of the files or changes that it tells of."""
    sequence: int = 0
    status: Literal["pending", "delivered", "dropped"] = "pending"
    attempts: int = 0
    error: str | None = None
    failure: Failure | None = None
    tried_at: datetime | None = None
    next_try_at: datetime | None = None


class Outbox:
    """For one thread, as a lock is a thread's."""

    def __init__(self, project: Project) -> None:
        self.lake = Lake(project.storage)
        self._project = project.name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold it from reading to writing what follows from that. Take no other lock meanwhile."""
        with self.lake.lock(ALERTS):
            yield

    def pending(self, destination: str | None = None) -> list[Entry]:
        return self._read(f"status = 'pending' AND {one_of('destination', [destination]) if destination else 'true'}")

    def standing(self) -> list[Entry]:
        return self._read("standing = true")

    def latest(self, count: int) -> list[Entry]:
        return self._read("true", count)

    def add_once(self, entries: Sequence[Entry]) -> None:
        """Leaves out those whose id is there already."""
        with self.locked():
            known = {entry.id for entry in self._read(one_of("id", [entry.id for entry in entries]))}
            self.write([entry for entry in entries if entry.id not in known])

    def write(self, added: Sequence[Entry] = (), changes: Mapping[int, Mapping[str, Any]] | None = None) -> None:
        """One commit. `changes` has new values by sequence; the rest of those rows is as it is now."""
        if not added and not changes:
            return
        schema = SCHEMAS[ALERTS]
        with self.locked():
            snapshot = self.lake.open(ALERTS) or self.lake.create(ALERTS, schema, properties=SHORT_HISTORY)
            first = max(time.time_ns() // 1000, (snapshot.app_transaction(_SEQUENCE) or 0) + 1)
            rows = [{**vars(one.notice), **vars(one), "sequence": first + at} for at, one in enumerate(added)]
            marks = {_SEQUENCE: first + len(added)}
            if changes:
                stored = snapshot.read(where=f"sequence >= {min(changes)} AND sequence <= {max(changes)}").to_pylist()
                rows += [{**row, **changes[row["sequence"]]} for row in stored if row["sequence"] in changes]
                snapshot.upsert(schema, pa.Table.from_pylist(rows, schema).to_batches(), marks, ["sequence"])
            else:
                snapshot.append(schema, pa.Table.from_pylist(rows, schema).to_batches(), marks)
            # What was asked for is committed, and the next write tries this again.
            with suppress(StorageError, OSError):
                compact_if_due(snapshot)

    def _read(self, where: str, last: int = 0) -> list[Entry]:
        """Oldest first."""
        if not self.lake.path(ALERTS).is_dir():
            return []
        with self.locked():
            snapshot = self.lake.open(ALERTS)
            rows = snapshot.read(where=f"{one_of('project', [self._project])} AND {where}") if snapshot else None
        return [_entry(row) for row in rows.sort_by("sequence")[-last:].to_pylist()] if rows else []


def _entry(row: dict[str, Any]) -> Entry:
    row["notice"] = Notice(**{field.name: row[field.name] for field in fields(Notice)})
    return Entry(**{field.name: row[field.name] for field in fields(Entry)})
