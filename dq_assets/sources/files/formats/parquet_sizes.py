"""How large a Parquet file's values are, found without decoding them all.

The footer gives the size of the pages. A dictionary, or a shared prefix, lets those stand for far more. Such a column
is measured by its indexes, or a few rows at a time, unless its dictionary has only short values.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dq_assets.sources.files import limits

_ROWS = 1 << 17
_BATCH_BYTES = 256 * limits.MIB
_SHORT = _BATCH_BYTES // _ROWS
_FREE_FOR_A_VALUE = 1 << 16
"""Up to this many bytes, a value that is repeated does not count as decompressed."""
_PAGE_BUFFER = 1 << 16
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}
_FIX = "write it in smaller row groups, with no compression and no dictionary"


@dataclass
class _Leaf:
    """One of the columns that a field is stored as, in one row group. Sizes are in bytes."""

    field: str
    group: int
    index: int
    rows: int
    column: pq.ColumnSchema
    chunk: pq.ColumnChunkMetaData
    usual: int = 0
    """What a short row decodes to, if that is more than is stored."""
    longest: int = 0
    long_rows: int = 0
    """What all the rows that are not short decode to."""

    @property
    def stored(self) -> int:
        """A run of equal items, or of NULLs, takes almost nothing in a page, and so is counted."""
        width = max(self.column.length or 0, _WIDTHS.get(self.column.physical_type, 8))
        is_counted = self.column.max_repetition_level or width > _SHORT
        return int(max(self.chunk.total_uncompressed_size, self.chunk.num_values * width if is_counted else 0))

    def is_text_with(self, *encodings: str) -> bool:
        written = " ".join(self.chunk.encodings)
        return self.column.physical_type == "BYTE_ARRAY" and any(encoding in written for encoding in encodings)

    def in_a_batch(self, rows: int) -> int:
        usual = max(self.usual, self.stored // self.rows)
        return min(rows, self.rows) * usual + min(rows * self.longest, self.long_rows)


def batch_rows(file: pq.ParquetFile, size: int, reopen: Callable[..., AbstractContextManager[pq.ParquetFile]]) -> int:
    """How many rows can be read at a time. Refuses a file that is past a limit. `size` is the file's own."""
    groups = [_leaves(file, at) for at in range(file.num_row_groups) if file.metadata.row_group(at).num_rows]
    for group in groups:
        for leaf in group:
            # Nearer to the limit, the pages' own headers could be what passes it.
            if leaf.stored > 2 * limits.LONGEST_RECORD * leaf.rows:
                raise limits.too_large(leaf.field)
        limits.verify_unpacked(sum(leaf.stored for leaf in group), size, _FIX)
    leaves = [leaf for group in groups for leaf in group if leaf.is_text_with("DICTIONARY", "DELTA_BYTE_ARRAY")]
    indexed = {leaf.index for leaf in leaves}
    indexed -= {leaf.index for group in groups for leaf in group if leaf.is_text_with("DELTA")}
    repeated = 0
    with reopen(metadata=file.metadata, read_dictionary=sorted(indexed), buffer_size=_PAGE_BUFFER) as undecoded:
        for leaf in leaves:
            repeated = _measure(leaf, undecoded, repeated, size)
    rows = _ROWS
    while rows > 1 and _largest_batch(groups, rows) > _BATCH_BYTES:
        rows //= 2
    return rows


def verify_fields(batch: pa.RecordBatch) -> pa.RecordBatch:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.get_total_buffer_size() > limits.LONGEST_RECORD and _sizes(column).max() > limits.LONGEST_RECORD:
            raise limits.too_large(name)
    return batch


def _leaves(file: pq.ParquetFile, at: int) -> list[_Leaf]:
    group = file.metadata.row_group(at)
    return [
        _Leaf(path[0], at, index, group.num_rows, file.schema.column(index), group.column(index))
        for index, path in enumerate(file.reader.column_paths)
    ]


def _largest_batch(groups: list[list[_Leaf]], rows: int) -> int:
    """A batch goes on into the next row groups, which are taken to be like its first."""
    sizes = (sum(leaf.in_a_batch(rows) for leaf in group) * -(-rows // group[0].rows) for group in groups if group)
    return min(max(sizes, default=0), sum(leaf.in_a_batch(rows) for group in groups for leaf in group))


def _measure(leaf: _Leaf, file: pq.ParquetFile, repeated: int, size: int) -> int:
    """Notes the sizes in the leaf. Adds to `repeated`, the bytes that count as decompressed so far, and returns it."""
    first = next(file.reader.iter_batches(1, [leaf.group], [leaf.index], use_threads=False), None)
    if first is None:
        return repeated
    values = first[0]
    while pa.types.is_struct(values.type):
        values = values.field(0)
    if pa.types.is_dictionary(values.type) and len(values.dictionary):
        leaf.usual = int(_sizes(values.dictionary).max())
        if leaf.usual <= _SHORT:
            return repeated
    has_indexes = _has_indexes(values.type)
    # No value is longer than the pages that it is in.
    rows = _ROWS if has_indexes else min(_ROWS, max(8, 4 * _BATCH_BYTES // max(1, leaf.stored)))
    short = 0
    for batch in file.reader.iter_batches(rows, [leaf.group], [leaf.index], use_threads=False):
        if not has_indexes and (held := batch.get_total_buffer_size()) <= _FREE_FOR_A_VALUE:
            short += held
            continue
        sizes = _sizes(batch[0])
        leaf.longest = max(leaf.longest, int(sizes.max()))
        if leaf.longest > limits.LONGEST_RECORD:
            raise limits.too_large(leaf.field)
        short += int(sizes[sizes <= _SHORT].sum())
        leaf.long_rows += int(sizes[sizes > _SHORT].sum())
        repeated += int(np.maximum(sizes - _FREE_FOR_A_VALUE, 0).sum())
        limits.verify_unpacked(repeated, size, _FIX)
    leaf.usual = short // leaf.rows
    return repeated


def _has_indexes(dtype: pa.DataType) -> bool:
    return bool(_has_indexes(dtype.field(0).type) if dtype.num_fields else pa.types.is_dictionary(dtype))


def _sizes(values: pa.Array) -> np.ndarray:
    """The bytes of each value, with all that is nested in it."""
    dtype = values.type
    if isinstance(dtype, pa.BaseExtensionType):
        return _sizes(values.storage)
    if pa.types.is_dictionary(dtype):
        with_null = np.append(_sizes(values.dictionary), 0)
        return with_null[values.indices.cast(pa.int64()).fill_null(-1).to_numpy()]  # type: ignore[no-any-return]
    if pa.types.is_struct(dtype):
        return sum(map(_sizes, values.flatten()), np.zeros(len(values), np.int64))
    if pa.types.is_map(dtype):
        return _sizes(pa.ListArray.from_arrays(values.offsets, values.values))
    if dtype.num_fields:
        counts = pc.list_value_length(values).fill_null(0).to_numpy()
        ends, before = np.cumsum(counts), np.append(0, np.cumsum(_sizes(values.flatten())))
        return before[ends] - before[ends - counts]  # type: ignore[no-any-return]
    if pa.types.is_string_view(dtype) or pa.types.is_binary_view(dtype):
        return _sizes(values.cast(pa.large_binary()))
    if dtype in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pc.binary_length(values).fill_null(0).to_numpy().astype(np.int64)  # type: ignore[no-any-return]
    return np.full(len(values), 1 if pa.types.is_null(dtype) else max(1, dtype.bit_width // 8))
