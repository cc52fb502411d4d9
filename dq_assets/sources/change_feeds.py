"""The rows that a table of the project has gained and lost since the last update.

A feed's own rows add up to the table as it last was. So it needs no earlier version of that, and no row's id.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from dq_assets.engines.catalog import Rows
from dq_assets.errors import Refused
from dq_assets.sources.base import Context
from dq_assets.sources.copies import Copied, Copy
from dq_assets.sources.rows import Reader
from dq_assets.sources.typed_rows import typed_chunks
from dq_assets.spec.columns import PROVENANCE, START_AT
from dq_assets.spec.copies import CHANGE_COLUMNS, CHANGE_TYPE
from dq_assets.spec.types import union
from dq_assets.spec.values import conform
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.table import Snapshot

_WENT, _CAME = ("delete", "update_preimage"), ("insert", "update_postimage")
_NO_HASHES = np.empty(0, np.uint64)


class ChangeCopy(Copy):
    def _reader(self, rows: Rows, now: Copied, context: Context) -> Reader:
        if taken := [name for name in rows.schema.names if name.lower() in CHANGE_COLUMNS.names]:
            raise Refused(f'{self.table} has a column "{taken[0]}" of its own. Rename that, or leave it out.')
        table, stored, added = context.project.tables[self.table], context.stored, (*PROVENANCE, *CHANGE_COLUMNS.names)
        own = union(pa.schema([one for one in (stored.schema if stored else ()) if one.name not in added]), rows.schema)
        keys = {name.lower() for name in (*table.keys, *([START_AT] if table.scd_type == 2 else ()))}
        comparison = _Comparison(rows, stored, own, [name for name in own.names if name.lower() in keys])
        schema = pa.schema([*own, *CHANGE_COLUMNS])

        def changes() -> Iterator[pa.RecordBatch]:
            for batch, kinds in comparison.changes():
                about = [pa.array(kinds), *(pa.repeat(one, batch.num_rows) for one in (now.number, now.at))]
                yield pa.record_batch([*batch.columns, *about], schema)

        return Reader(schema, lambda: typed_chunks(changes(), schema, "UTC"))


@dataclass(frozen=True)
class _Comparison:
    rows: Rows
    feed: Snapshot | None
    schema: pa.Schema
    keys: list[str]

    def changes(self) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        """Rows, and the kind of each. An update's earlier row comes first, so that its later one wins a tie."""
        parts = [self._hashed(one) for one in (self._present(), self._logged(_CAME), self._logged(_WENT))]
        hashes, first = np.unique(np.concatenate([own for own, _ in parts]), return_index=True)
        keys = np.concatenate([own for _, own in parts])[first]
        now, came, went = (np.bincount(np.searchsorted(hashes, own), minlength=len(hashes)) for own, _ in parts)
        gained = now - np.maximum(came - went, 0)
        is_update = np.isin(keys, np.intersect1d(keys[gained < 0], keys[gained > 0])) & bool(self.keys)
        for rows, due, kinds in ((self._logged(_CAME), -gained, _WENT), (self._present(), gained, _CAME)):
            for batch in rows if (due > 0).any() else ():
                at, places = np.unique(np.searchsorted(hashes, row_hashes(batch)), return_index=True)
                order = np.argsort(places)
                at, places, times = at[order], places[order], np.maximum(due[at[order]], 0)
                due[at] = 0
                if times.any():
                    yield batch.take(np.repeat(places, times)), np.array(kinds)[np.repeat(is_update[at], times) * 1]

    def _present(self) -> Iterator[pa.RecordBatch]:
        return (conform(batch, self.schema) for batch in self.rows.scan(self.rows.schema.names))

    def _logged(self, kinds: Iterable[str]) -> Iterator[pa.RecordBatch]:
        for batch in self.feed.scan(where=one_of(CHANGE_TYPE, list(kinds))) if self.feed else ():
            yield conform(batch, self.schema)

    def _hashed(self, batches: Iterable[pa.RecordBatch]) -> tuple[np.ndarray, np.ndarray]:
        """Of each row, and of its key."""
        found = ((row_hashes(rows), row_hashes(rows.select(self.keys or rows.schema.names[:1]))) for rows in batches)
        rows, keys = zip(*chain([(_NO_HASHES, _NO_HASHES)], found), strict=True)
        return np.concatenate(rows), np.concatenate(keys)
