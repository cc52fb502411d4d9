"""How many rows have left a table and come into it between two moments. One that is only written again is neither."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.records.ledger import REMOVED, logged_ids
from dq_assets.pipeline.runs import Run
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import held
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.row_ids import is_among, ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import Checkpoint, FlowCheckpoint

_NO_IDS, _NO_HASHES = np.empty(0, np.int64), np.empty(0, np.uint64)


@dataclass(frozen=True)
class _Moment:
    rows: Snapshot | None
    """None until the table is built, and while it cannot be read."""
    checkpoint: Checkpoint


class NetChanges:
    """Make it at the first moment. Then `count` each table after those that it streams from."""

    def __init__(self, run: Run, tables: Iterable[Table]) -> None:
        self._run = run
        own = {table.name: table for table in tables}
        sources = {one.source: run.project.tables[one.source] for table in own.values() for one in table.streams}
        self._before = {name: self._now(table) for name, table in (sources | own).items()}
        self._merely_new: dict[str, np.ndarray] = {}
        """By table, the ids of the new rows that any update would have written."""
        self._merely_gone: dict[str, np.ndarray] = {}
        """Likewise, of those that it would have removed."""

    def count(self, table: Table) -> tuple[int, int]:
        """The rows that went, and those that came. In a streaming table, no other row is read."""
        before, after = self._before[table.name], self._now(table)
        if (
            table.copying
            or before.rows is None
            or after.rows is None
            or before.rows.fingerprint == after.rows.fingerprint
        ):
            return 0, 0
        if table.kind is Kind.MATERIALIZED or before.checkpoint.generation != after.checkpoint.generation:
            return _difference(_hashes(before.rows.scan()), _hashes(after.rows.scan()))
        came, waited_ids, waited_keys = [_NO_HASHES], [_NO_IDS], [_NO_HASHES]
        for rows in after.rows.scan(where=f"{c.ROW_ID} >= {before.checkpoint.next_row_id}"):
            has_waited = self._have_waited(rows, before.checkpoint, after.checkpoint)
            came.append(_hashes([rows.filter(~has_waited)]))
            waited_ids.append(rows[c.ROW_ID].to_numpy()[has_waited])
            waited_keys.append(_key_hashes(table, rows.filter(has_waited)))
        self._merely_new[table.name] = np.concatenate(waited_ids)
        went = self._removed(table, before.rows, before.checkpoint, np.concatenate(waited_keys))
        return _difference(_hashes(went), np.concatenate(came))

    def _now(self, table: Table) -> _Moment:
        with self._run.lake.lock(table.name, on_wait=lambda: self._run.progress(table.name, "waiting for another run")):
            try:
                rows, state = recover_commit(self._run.lake, table)
            except Damaged:
                return _Moment(None, Checkpoint())
        return _Moment(rows if state.checkpoint.batch else None, state.checkpoint)

    def _have_waited(self, rows: pa.RecordBatch, before: Checkpoint, after: Checkpoint) -> np.ndarray:
        """Whether each is from a source row that had simply not been read yet."""
        found = np.zeros(rows.num_rows, bool)
        for label, is_own, ids in _by_flow(rows, after):
            if not ((earlier := before.flows.get(label)) and earlier.has_run):
                found |= is_own
            elif source := self._before.get(name := earlier.source or ""):
                is_unread = (ids > earlier.cursor) & (ids < source.checkpoint.next_row_id)
                found |= is_own & (is_unread | np.isin(ids, self._merely_new.get(name, _NO_IDS)))
        return found

    def _removed(
        self, table: Table, stored: Snapshot, checkpoint: Checkpoint, waited_keys: np.ndarray
    ) -> Iterator[pa.RecordBatch]:
        """Less the rows that were replaced by one which had waited, and those whose source row went in that way."""
        ids = self._logged(table, REMOVED, checkpoint.batch)
        ids, merely_gone = ids[ids < checkpoint.next_row_id], [_NO_IDS]
        replaced = self._logged(table, ["replaced"], checkpoint.batch) if len(waited_keys) else _NO_IDS
        overdue = {label: self._overdue(flow) for label, flow in checkpoint.flows.items()}
        for rows in stored.scan(where=ranges_around(ids)) if len(ids) else ():
            rows = rows.filter(is_among(rows, ids))
            was_due = np.isin(rows[c.ROW_ID].to_numpy(), replaced)
            if len(replaced):
                was_due &= np.isin(_key_hashes(table, rows), waited_keys)
            for label, is_own, source_ids in _by_flow(rows, checkpoint):
                was_due |= is_own & np.isin(source_ids, overdue[label])
            merely_gone.append(rows[c.ROW_ID].to_numpy()[was_due])
            yield rows.filter(~was_due)
        self._merely_gone[table.name] = np.concatenate(merely_gone)

    def _overdue(self, flow: FlowCheckpoint) -> np.ndarray:
        """The rows of its source that any update would have withdrawn."""
        if (source := self._before.get(name := flow.source or "")) is None:
            return _NO_IDS
        ids, table = self._merely_gone.get(name, _NO_IDS), self._run.project.tables[name]
        if flow.source_batch >= source.checkpoint.batch:
            return ids
        since_read, since_first = (
            self._logged(table, REMOVED, at) for at in (flow.source_batch, source.checkpoint.batch)
        )
        return np.concatenate([ids, np.setdiff1d(since_read, since_first)])

    def _logged(self, table: Table, events: Sequence[str], after: int) -> np.ndarray:
        generation = self._before[table.name].checkpoint.generation
        return np.unique(logged_ids(self._run.lake, table, generation, events, after))


def _by_flow(rows: pa.RecordBatch, checkpoint: Checkpoint) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each flow's label, whether each row is of that flow, and each row's source row."""
    labelled, ids = held.with_labels(pa.table(rows), checkpoint.unlabelled), pc.fill_null(rows[c.SOURCE_ROW_ID], 0)
    for label in (label for label, flow in checkpoint.flows.items() if flow.has_run):
        yield label, held.of_flow(labelled, label), ids.to_numpy()


def _hashes(batches: Iterable[pa.RecordBatch]) -> np.ndarray:
    own = (rows.select([name for name in rows.schema.names if name not in c.PROVENANCE]) for rows in batches)
    return np.concatenate([_NO_HASHES, *map(row_hashes, own)])


def _key_hashes(table: Table, rows: pa.RecordBatch) -> np.ndarray:
    keys = [name for name in rows.schema.names if name.lower() in map(str.lower, table.keys)]
    return row_hashes(rows.select(keys)) if keys else _NO_HASHES


def _difference(went: np.ndarray, came: np.ndarray) -> tuple[int, int]:
    (values, counts), (others, other_counts) = np.unique(went, return_counts=True), np.unique(came, return_counts=True)
    _, at, other_at = np.intersect1d(values, others, assume_unique=True, return_indices=True)
    stayed = int(np.minimum(counts[at], other_counts[other_at]).sum())
    return len(went) - stayed, len(came) - stayed
