"""Watching files as they load for the first or last rows of earlier ones, so that no other file is read twice."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.update.arrivals import Landmarks
from dq_assets.update.row_digests import (
    FIRST_ROWS,
    LAST_ROWS,
    OUTER_ROWS,
    SAMPLED,
    LastRows,
    Leeway,
    edges_of,
    hashes_of,
)

LATEST_FILES = 3
_FEW = 200


class MayRepeat(Exception):
    """A file that was being loaded must first be compared with earlier ones."""


class Lookout:
    def __init__(self, stored: Landmarks) -> None:
        self._edges, self._ends = set(stored.edges), deque(stored.rows, maxlen=2 * LATEST_FILES)
        self._sought: pa.RecordBatch | None = None
        self._first: pa.RecordBatch | None = None
        self._met: list[tuple[int, int]] = []
        """The place and the hash of each row of this file that is sought."""
        self._count = 0

    def start(self, facts: Mapping[str, Any], names: list[str], schema: pa.Schema) -> None:
        own = schema if len(names) == len(schema) else pa.schema([schema.field(name) for name in names])
        ends = [rows if rows.schema == own else _in_form(rows, own) for rows in self._ends]
        alike = [rows for rows in ends if rows is not None]
        is_unread = FIRST_ROWS in facts and LAST_ROWS not in facts
        self._sought = pa.concat_batches(alike) if alike and is_unread else None
        self._first, self._met, self._count = None, [], 0

    def see(self, rows: pa.RecordBatch) -> None:
        """Those of the file's own columns."""
        if not self._first:
            self._first = _copied(rows[:OUTER_ROWS])
        if self._sought and len(places := _places_of(self._sought, rows)):
            hashes = hashes_of(rows.take(places), Leeway.NONE)
            is_sought = np.isin(hashes, hashes_of(self._sought, Leeway.NONE))
            self._met += zip((places[is_sought] + self._count).tolist(), hashes[is_sought].tolist(), strict=True)
            if len(self._met) > 2 * self._sought.num_rows:
                # Such rows are common in any file.
                self._sought = None
            elif any(_is_a_run(self._met[at : at + SAMPLED]) for at in range(len(self._met))):
                raise MayRepeat
        self._count += rows.num_rows

    def end(self, facts: Mapping[str, Any], last: LastRows, was_read: bool) -> None:
        if not was_read and tuple(sorted(facts.get(LAST_ROWS, ()))) in self._edges:
            raise MayRepeat
        self._edges.update(edges_of(facts))
        if self._first:
            self._ends += [self._first] if self._count <= OUTER_ROWS else [self._first, _copied(last.rows)]


def _in_form(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch | None:
    """None unless they have those columns."""
    names = {name.lower(): name for name in rows.schema.names}
    if not all(name.lower() in names for name in schema.names):
        return None
    own = rows.select([names[name.lower()] for name in schema.names])
    return pa.record_batch(own.columns, schema=schema) if own.schema.types == schema.types else None


def _places_of(sought: pa.RecordBatch, rows: pa.RecordBatch) -> np.ndarray:
    """Of the rows in which each value is one of those sought. The first column mostly rules out all."""
    if rows.num_rows < _FEW and _lacks_all(sought, rows):
        return np.empty(0, np.int64)
    places: np.ndarray | None = None
    for values, column in zip(sought.columns, rows.columns, strict=True):
        if not pa.types.is_nested(column.type) and not pa.types.is_null(column.type):
            left = column if places is None else column.take(places)
            kept = pc.indices_nonzero(pc.is_in(left, value_set=values)).to_numpy()
            places = kept if places is None else places[kept]
            if not len(places):
                break
    return np.empty(0, np.int64) if places is None else places.astype(np.int64)


def _lacks_all(sought: pa.RecordBatch, rows: pa.RecordBatch) -> bool:
    """For a few rows, Python is quicker than a call to Arrow."""
    pairs = ((sought.column(at), rows.column(at)) for at in range(rows.num_columns))
    return any(set(one.to_pylist()).isdisjoint(own.to_pylist()) for one, own in pairs if pa.types.is_string(one.type))


def _is_a_run(met: list[tuple[int, int]]) -> bool:
    return len({row for _, row in met}) == SAMPLED and met[-1][0] - met[0][0] == SAMPLED - 1


def _copied(rows: pa.RecordBatch) -> pa.RecordBatch:
    """A slice would keep all of its batch in memory."""
    return pa.concat_batches([rows])
