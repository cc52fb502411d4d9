"""A sink's record of which rows go in which batch, and of the batches that have been sent.

An outbox is a streaming table, so a refresh or a withdrawal may give it a row again, under another id. The record
knows such a row by its bronze row and a hash of its values, and lets it take the place of the one that went.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.lineage import origin_ids
from dq_assets.spec.columns import ORIGIN_ROW_ID, RECOMPUTED, ROW_ID, SOURCE_FILE
from dq_assets.spec.tables import SENT
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.delta.compaction import SHORT_HISTORY, merge_small_files
from dq_assets.storage.delta.row_ids import is_among, ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake

BATCH_ROWS = 100_000
"""The most that are sent at once."""
_SCHEMA = pa.schema([(name, pa.int64()) for name in (ROW_ID, "origin", "source", "content", "batch_id")])
"""`origin` is the id of a row in bronze, or 0. `source` is a hash of that and its file, or of a recomputed row's id."""
_ID, _CURSOR, _GENERATION, _PLANNED, _SENT = "dq.sink", "dq.cursor", "dq.generation", "dq.planned", "dq.sent"
"""Its app transactions. The last two count batches."""


@dataclass(frozen=True)
class Repeats:
    """The new rows of an outbox that are not sent, because they were before."""

    rows: int = 0
    changed: int = 0
    """Those of them that a refresh has given other values."""


@dataclass(frozen=True)
class SentRows:
    _log: Snapshot

    @classmethod
    def open(cls, lake: Lake, sink: str) -> "SentRows | None":
        log = lake.open(f"{SENT}{sink}")
        return cls(log) if log and log.app_transaction(_ID) else None

    @classmethod
    def create(cls, lake: Lake, sink: str) -> "SentRows":
        log = lake.open(name := f"{SENT}{sink}") or lake.create(name, _SCHEMA, properties=SHORT_HISTORY)
        log.append(_SCHEMA, (), {_ID: secrets.randbits(52) + 1})
        return cls(log)

    @property
    def app_id(self) -> str:
        """What a Delta table knows the sink by, whatever it is renamed to."""
        return f"{_ID}.{self._number(_ID)}"

    @property
    def cursor(self) -> int:
        """The highest `_row_id` of the outbox that is in a batch."""
        return self._number(_CURSOR)

    @property
    def due(self) -> range:
        """The batches that are planned, and not known to have arrived."""
        return range(self._number(_SENT), self._number(_PLANNED))

    def is_from_before(self, generation: int) -> bool:
        """Whether the outbox has been built again since the last plan."""
        return self._number(_GENERATION) not in (0, generation)

    def clear(self) -> None:
        self._log.overwrite(_SCHEMA, (), {_SENT: self.due.stop}, ())

    def plan(self, outbox: Snapshot, columns: Sequence[str], generation: int) -> Repeats:
        """Puts the outbox's new rows into batches."""
        is_rebuilt = self.is_from_before(generation)
        new = _entries(outbox, columns, 0 if is_rebuilt else self.cursor)
        if new.empty:
            return Repeats()
        near = ranges_around(new["origin"].to_numpy(), "origin")
        old = self._log.read(where=near).to_pandas().sort_values(ROW_ID, ignore_index=True)
        gone = old if is_rebuilt else old[~old[ROW_ID].isin(_present(outbox, old[ROW_ID].to_numpy()))]
        same = _pairs(new, gone, ["source", "content"])
        # A query with the time in it gives other values in each refresh, and must not have all its rows sent again.
        others = new.drop(same.index).query("source != 0") if is_rebuilt else new[:0]
        pairs = pd.concat([same, _pairs(others, gone.drop(same.to_numpy()), ["source"])])
        unsent, first = ~new.index.isin(pairs.index), self.due.stop
        new.loc[pairs.index, "batch_id"] = old.loc[pairs.to_numpy(), "batch_id"].to_numpy()
        new.loc[unsent, "batch_id"] = first + np.arange(unsent.sum()) // BATCH_ROWS
        # Once a row's new values are sent, its earlier ones are news again.
        # A recomputed row is known by its values, so any that is sent may be the new version of any that went.
        is_computed = (gone["origin"] == 0) & (new.loc[unsent, "origin"] == 0).any()
        outdated = gone.index[gone["source"].isin(new.loc[unsent, "source"]) | is_computed]
        kept = old.drop(outdated.union(pd.Index(pairs.to_numpy())))
        planned = max(first, int(new["batch_id"].max()) + 1)
        numbers = {_CURSOR: int(new[ROW_ID].max()), _GENERATION: generation, _PLANNED: planned}
        if len(kept) == len(old):
            self._log.append(_SCHEMA, _as_batches(new), numbers)
        else:
            self._log.replace(_SCHEMA, _as_batches(pd.concat([kept, new])), near, numbers)
        were_sent = new.loc[pairs.index, "batch_id"] < self.due.start
        return Repeats(int(were_sent.sum()), int(were_sent.drop(same.index).sum()))

    def rows_of(self, batch_id: int, outbox: Snapshot, columns: Sequence[str]) -> pa.Table:
        """In order. One that has been withdrawn since the plan is taken out of the batch."""
        entries = self._log.read(where=(where := f"batch_id = {batch_id}"))
        ids, schema = np.sort(entries[ROW_ID].to_numpy()), outbox.select([*columns, ROW_ID])
        rows = pa.Table.from_batches(_with_ids(outbox, ids, schema.names), schema).sort_by(ROW_ID)
        if rows.num_rows < len(ids):
            staying = entries.filter(pc.field(ROW_ID).isin(rows[ROW_ID].combine_chunks()))
            self._log.replace(_SCHEMA, staying.to_batches(), where)
        return rows.drop_columns(ROW_ID)

    def mark_sent(self, batch_id: int) -> None:
        self._log.append(_SCHEMA, (), {_SENT: batch_id + 1})
        merge_small_files(self._log)

    def _number(self, name: str) -> int:
        return self._log.app_transaction(name) or 0


def _entries(outbox: Snapshot, columns: Sequence[str], cursor: int) -> pd.DataFrame:
    parts = []
    for rows in outbox.scan(
        list(dict.fromkeys([*columns, ROW_ID, ORIGIN_ROW_ID, SOURCE_FILE])), f"{ROW_ID} > {cursor}"
    ):
        ids = origin_ids(rows.select([ORIGIN_ROW_ID]))
        origins, has_source = np.maximum(ids, 0), (ids > 0) | IdSet.of(RECOMPUTED).has(ids)
        sources = row_hashes(rows.select([ORIGIN_ROW_ID, SOURCE_FILE])).view(np.int64)
        contents = row_hashes(rows.select(columns)).view(np.int64)
        own = [rows[ROW_ID], origins, np.where(has_source, sources, 0), contents, np.zeros_like(origins)]
        parts.append(pa.record_batch(own, _SCHEMA))
    found: pd.DataFrame = pa.Table.from_batches(parts, _SCHEMA).sort_by(ROW_ID).to_pandas()
    return found


def _with_ids(outbox: Snapshot, sorted_ids: np.ndarray, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for rows in outbox.scan(columns, ranges_around(sorted_ids)) if len(sorted_ids) else ():
        yield rows.filter(is_among(rows, sorted_ids))


def _present(outbox: Snapshot, sorted_ids: np.ndarray) -> np.ndarray:
    return np.concatenate([sorted_ids[:0], *(rows[0].to_numpy() for rows in _with_ids(outbox, sorted_ids, [ROW_ID]))])


def _pairs(new: pd.DataFrame, gone: pd.DataFrame, by: list[str]) -> pd.Series:
    """By the index of a new entry, that of one which went and is alike. Each is in one pair at most."""
    left, right = (one[by].assign(nth=one.groupby(by).cumcount()).reset_index() for one in (new, gone))
    found = left.merge(right, on=[*by, "nth"])
    return pd.Series(found["index_y"].to_numpy(), found["index_x"].to_numpy(), dtype=int)


def _as_batches(entries: pd.DataFrame) -> list[pa.RecordBatch]:
    return [pa.record_batch([entries[name].to_numpy() for name in _SCHEMA.names], _SCHEMA)]
