"""Matching the rows of a delivery with stored ones, by their hashes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.id_sets import IdSet

NEW = 0
"""In place of an id, for a row that matches none."""


def matched_ids(hashes: np.ndarray, stored: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """For each row, the id of an equal one. The ids ascend, and equal rows are paired off in their order."""
    found = np.full(len(hashes), NEW, np.int64)
    if not (len(hashes) and len(stored)):
        return found
    theirs, own = _stable_order(stored), _stable_order(hashes)
    stored, hashes = stored[theirs], hashes[own]
    places = stored.searchsorted(hashes)
    places += np.arange(len(hashes)) - _first_of_run(hashes)
    is_same = (places < len(stored)) & (stored.take(places, mode="clip") == hashes)
    found[own[is_same]] = ids[theirs[places[is_same]]]
    return found


def in_key_order(matched: np.ndarray, keys: Sequence[np.ndarray]) -> np.ndarray:
    """Less the matches by which the ids of one key's rows would not ascend as those rows come in the file."""
    matched, groups = matched.copy(), [group for group in map(_sharing, keys) if len(group[0])]
    while True:
        count = np.count_nonzero(matched)
        for places, firsts in groups:
            ids, at = matched[places], np.arange(len(places))
            breaks = (ids == NEW) | ((ids < np.roll(ids, 1)) & (at > firsts))
            matched[places[np.maximum.accumulate(np.where(breaks, at, -1)) >= firsts]] = NEW
        if not groups[1:] or np.count_nonzero(matched) == count:
            return matched


def key_hashes(rows: pa.RecordBatch, key: Sequence[str]) -> np.ndarray:
    """Texts that a query may well take for one key, as " 07" and "7" are, have the same. With no columns, all have."""
    names = [name for name in rows.schema.names if name.lower() in key]
    if not names:
        return np.zeros(rows.num_rows, np.uint64)
    return row_hashes(pa.record_batch([plain_key(rows[name]) for name in names], names))


def plain_key(column: pa.Array) -> pa.Array:
    if column.type != pa.string():
        return column
    plain = pc.ascii_trim_whitespace(pc.utf8_lower(column))
    # A spreadsheet or pandas may write whole numbers so.
    if (has_point := pc.ends_with(plain, ".0")).true_count:
        plain = pc.if_else(has_point, pc.utf8_slice_codeunits(plain, 0, -2), plain)
    return pc.ascii_ltrim(plain, "0")


def _sharing(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the rows that share their key, key by key; and for each, where among those its key starts."""
    ordered = np.sort(keys)
    shared = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    places = np.flatnonzero(is_among(keys, shared))
    places = places[np.argsort(keys[places], kind="stable")]
    return places, _first_of_run(keys[places])


def is_among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Whether each value is one of the sorted ones."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


def _stable_order(values: np.ndarray) -> np.ndarray:
    """Where few are equal, this is several times as fast as numpy's stable sort."""
    ordered = values[order := np.argsort(values)]
    if len(tied := np.flatnonzero(ordered[1:] == ordered[:-1])):
        tied = IdSet.of(np.concatenate([tied, tied + 1])).ids
        places = np.sort(order[tied])
        order[tied] = places[np.argsort(values[places], kind="stable")]
    return order


def _first_of_run(ordered: np.ndarray) -> np.ndarray:
    firsts = np.arange(len(ordered))
    firsts[1:][ordered[1:] == ordered[:-1]] = 0
    return np.maximum.accumulate(firsts, out=firsts)
