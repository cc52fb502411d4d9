"""Checksums of rows, which are stored in the ledger and so must never change.

A checksum is the sum of its rows' hashes. So it does not depend on their order or their files, and a batch can add
and subtract rows without reading the others. NULL adds nothing to a row's hash, so a new column changes none.
It is there to catch accidents, and would not stop someone who sets out to match it. No library of ours promises a
hash that stays the same in its next version.
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pyarrow as pa

MODULUS = 1 << 63
"""A checksum fits a BIGINT."""

_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_STEP = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_LONG_BYTES = 256
_ROWS_AT_ONCE = 1 << 14
"""So that a column's numbers stay in the CPU's cache."""


def checksum(batches: Iterable[pa.RecordBatch]) -> int:
    return sum(map(sum_of, map(row_hashes, batches))) % MODULUS


def sum_of(hashes: np.ndarray) -> int:
    return int(hashes.sum(dtype=np.uint64)) % MODULUS


def row_hashes(rows: pa.RecordBatch) -> np.ndarray:
    """The columns have types that Delta can store. Their order and letter case make no difference."""
    parts = (rows.slice(at, _ROWS_AT_ONCE) for at in range(0, rows.num_rows, _ROWS_AT_ONCE))
    hashes = [_mixed(_of_fields(part.schema.names, part.columns, part.num_rows)) for part in parts]
    return np.concatenate([np.empty(0, np.uint64), *hashes])


def _of_fields(names: Iterable[str], columns: Iterable[pa.Array], length: int) -> np.ndarray:
    total = np.zeros(length, np.uint64)
    for name, column in zip(names, columns, strict=True):
        total += _of_column(column, _seed(name))
    return total


def _of_column(column: pa.Array, seed: np.uint64) -> np.ndarray:
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint64)
    hashes = _mixed(_of_values(column) + seed)
    if column.null_count:
        hashes *= column.is_valid().to_numpy(zero_copy_only=False)
    return hashes


def _of_values(column: pa.Array) -> np.ndarray:
    """A number for each value. That of a NULL means nothing."""
    dtype, kinds = column.type, pa.types
    if kinds.is_struct(dtype):
        return _of_fields((field.name for field in dtype), column.flatten(), len(column))
    if kinds.is_nested(dtype):
        return _of_lists(column)
    if kinds.is_string(dtype) or kinds.is_binary(dtype):
        return _of_bytes(column)
    if kinds.is_decimal(dtype):
        low, high = _buffer(column, "V16").view(np.uint64).reshape(-1, 2).T
        return np.asarray(low + _mixed(high + np.uint64(dtype.scale)))
    if kinds.is_floating(dtype):
        # A NaN need not keep its bits through a writer.
        numbers = _buffer(column, f"f{dtype.byte_width}")
        return np.where(np.isnan(numbers), np.nan, numbers).astype(np.float64).view(np.uint64)
    whole = column.cast(pa.int8()) if kinds.is_boolean(dtype) else column
    return _buffer(whole, f"i{whole.type.byte_width}").astype(np.int64, copy=False).view(np.uint64)


def _of_lists(column: pa.Array) -> np.ndarray:
    """A map is a list of its entries."""
    offsets = _buffer(column, "i4", extra=1).astype(np.int64)
    items = column.values.slice(offsets[0], offsets[-1] - offsets[0])
    offsets -= offsets[0]
    places = np.arange(1, len(items) + 1) - np.repeat(offsets[:-1], np.diff(offsets))
    hashes = _mixed(_of_column(items, _STEP) + places.astype(np.uint64) * _STEP)
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])[offsets])


def _of_bytes(column: pa.Array) -> np.ndarray:
    """Eight bytes of every value at a time. Long values are few, and are hashed one by one."""
    offsets = _buffer(column, "i4", extra=1).astype(np.int64)
    content = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)
    content[:-8] = np.frombuffer(column.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    words = np.ndarray(len(content) - 7, np.uint64, content, strides=(1,))
    starts, left = offsets[:-1] - offsets[0], np.diff(offsets)
    hashes = left.astype(np.uint64) * _STEP
    for at in np.flatnonzero(left > _LONG_BYTES):
        hashes[at], left[at] = _digest(content[starts[at] : starts[at] + left[at]].data), 0
    unfinished: slice | np.ndarray = slice(None)
    while len(left):
        if (shortest := left.min()) <= 0:
            going = np.flatnonzero(left > 0)
            unfinished = going if isinstance(unfinished, slice) else unfinished[going]
            starts, left = starts[going], left[going]
        word = words[starts]
        if shortest < 8:
            word &= _FIRST_BYTES[np.minimum(left, 8)]
        word ^= hashes[unfinished]
        hashes[unfinished] = _mixed(word)
        starts, left = starts + 8, left - 8
    return hashes


def _buffer(column: pa.Array, dtype: str, extra: int = 0) -> np.ndarray:
    """Its values or its offsets, whatever is under a NULL."""
    return np.frombuffer(column.buffers()[1], dtype, len(column) + extra, column.offset * np.dtype(dtype).itemsize)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """In place. No two numbers give the same."""
    numbers *= _FIRST
    numbers ^= numbers >> _HALF
    numbers *= _SECOND
    numbers ^= numbers >> _HALF
    return numbers


@lru_cache(maxsize=4096)
def _seed(name: str) -> np.uint64:
    return _digest(name.lower().encode())


def _digest(content: bytes | memoryview) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little"))
