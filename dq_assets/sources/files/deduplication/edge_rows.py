"""Watching files as they load for the first or last rows of earlier ones, so that no other file is read twice."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.base import LookAgain
from dq_assets.sources.files.deduplication.row_digests import (
    FIRST_ROWS,
    LAST_ROWS,
    OUTER_ROWS,
    SAMPLED,
    LastRows,
    Leeway,
    edges_of,
    hashes_of,
)
from dq_assets.sources.files.delivery import FileDelivery

LATEST_FILES = 3
_FEW = 200


@dataclass(frozen=True)
class Landmarks:
    """Of the files that are loaded."""

    edges: frozenset[tuple[int, ...]]
    """The digests of each one's first rows, and of its last."""
    rows: Sequence[pa.RecordBatch]
    """The first and last rows of the latest ones."""


@lru_cache(1024)
def without_numbers(name: str) -> str:
    return re.sub(r"\d+", "", name)


class EdgeWatch:
    """Raises `LookAgain` for a file that must first be compared with earlier ones."""

    def __init__(self, stored: Landmarks) -> None:
        self._edges, self._stored = set(stored.edges), stored.rows
        self._ends: deque[pa.RecordBatch] = deque(maxlen=LATEST_FILES)
        self._by_name: dict[str, pa.RecordBatch] = {}
        self._name, self._count = "", 0
        self._sought: pa.RecordBatch | None = None
        self._first: pa.RecordBatch | None = None
        self._met: list[tuple[int, int]] = []
        """The place and the hash of each row of this file that is sought."""

    def start(self, delivery: FileDelivery, names: list[str]) -> None:
        self._name, schema = without_numbers(delivery.file.name), delivery.reader.schema
        ends = {id(rows): rows for rows in (*self._stored, *self._ends, self._by_name.get(self._name)) if rows}
        own = schema if len(names) == len(schema) else pa.schema([schema.field(name) for name in names])
        is_unread = FIRST_ROWS in delivery.facts and LAST_ROWS not in delivery.facts
        self._sought = _in_common(list(ends.values()), own) if ends and is_unread else None
        self._first, self._met, self._count = None, [], 0

    def see(self, rows: pa.RecordBatch) -> None:
        """Those of the file's own columns."""
        if not self._first:
            self._first = rows[:OUTER_ROWS]
        if sought := self._sought:
            rows = rows if rows.num_columns == sought.num_columns else rows.select(sought.schema.names)
            self._meet(sought, rows, _places_of(sought, rows))
        self._count += rows.num_rows

    def end(self, facts: Mapping[str, Any], last: LastRows, was_read: bool) -> None:
        if not was_read and tuple(sorted(facts.get(LAST_ROWS, ()))) in self._edges:
            raise LookAgain
        self._edges.update(edges_of(facts))
        if self._first:
            self._ends.append(pa.concat_batches([self._first, *[last.rows] * (self._count > OUTER_ROWS)]))
            self._by_name[self._name] = self._ends[-1]

    def _meet(self, sought: pa.RecordBatch, rows: pa.RecordBatch, places: np.ndarray) -> None:
        if not len(places):
            return
        hashes = hashes_of(rows.take(places), Leeway.NONE)
        is_sought = np.isin(hashes, hashes_of(sought, Leeway.NONE))
        self._met += zip((places[is_sought] + self._count).tolist(), hashes[is_sought].tolist(), strict=True)
        if len(self._met) > 2 * sought.num_rows:
            # Such rows are common in any file.
            self._sought = None
        elif any(_are_together(self._met[at : at + SAMPLED]) for at in range(len(self._met))):
            raise LookAgain


def _in_common(ends: Sequence[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch | None:
    """Their rows, in those of these columns that they all have. Any that lack most are of another kind of file."""
    if all(rows.schema == schema for rows in ends):
        return pa.concat_batches(ends)
    each = [dict(_columns_as(rows, schema)) for rows in ends]
    each = [columns for columns in each if 2 * len(columns) >= len(schema)]
    names = [name for name in schema.names if all(name in columns for columns in each)] if each else []
    return pa.record_batch({name: pa.concat_arrays([columns[name] for columns in each]) for name in names})


def _columns_as(rows: pa.RecordBatch, schema: pa.Schema) -> Iterator[tuple[str, pa.Array]]:
    columns = dict(zip(map(str.lower, rows.schema.names), rows.columns, strict=True))
    for field in schema:
        if field.name.lower() in columns:
            with suppress(pa.ArrowException):
                yield field.name, columns[field.name.lower()].cast(field.type)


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


def _are_together(met: list[tuple[int, int]]) -> bool:
    return len({row for _, row in met}) == SAMPLED and met[-1][0] - met[0][0] < OUTER_ROWS
