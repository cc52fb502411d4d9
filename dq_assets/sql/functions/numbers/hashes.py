"""hash and xxhash64, bit for bit as Spark's. Each value's hash is the seed for the next, and NULL is passed over."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from dq_assets.sql.duckdb.python_calls import python_template
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.lineage.untyped_text import written
from dq_assets.sql.typed.constructors import sql
from dq_assets.sql.typed.datatypes import BIGINT, CALENDAR, INT, Type, held_as, to_arrow
from dq_assets.sql.typed.values import Value

if TYPE_CHECKING:
    from dq_assets.sql.functions.numbers.hash_algorithms import Algorithm, Numbers

HASHES = Family()
_SEED = 42
_ALIKE_ON_SAIL = {"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "STRING", "BINARY", "DATE", "TIMESTAMP"}


@dataclass(frozen=True)
class _Hashing:
    takes: tuple[Type, ...]
    gives: Type

    def __call__(self, *columns: pa.ChunkedArray) -> pa.Array:
        import numpy as np

        from dq_assets.sql.functions.numbers.hash_algorithms import murmur3, xxh64

        algorithm, size = (murmur3, 4) if self.gives == INT else (xxh64, 8)
        found = np.full(len(columns[0]), _SEED, f"u{size}")
        for column, dtype in zip(columns, self.takes, strict=True):
            found = _hashed(algorithm, column.combine_chunks(), dtype, found)
        return pa.array(found.view(f"i{size}"))


def _hash(name: str, to: Type, *given: Value) -> Value:
    values = list(map(written, given))
    for value in values:
        if not value.type.kinds.isdisjoint({"MAP", "VARIANT"}):
            raise Invalid(f"calls {name} on a {value.type}, which Spark does not allow. Cast it to STRING.")
    call = python_template(to, _Hashing(tuple(one.type for one in values), to), *values, by_column=True)
    is_alike = all(one.type.kind in _ALIKE_ON_SAIL for one in values)
    return sql(to, call, *values, cluster=f"{name}(...)" if is_alike else None)


for _name, _to in (("hash", INT), ("xxhash64", BIGINT)):
    HASHES.built(f"{_name}(ANY, ANY...)")(partial(_hash, _name, _to))


def _hashed(algorithm: "Algorithm", values: pa.Array, dtype: Type, seeds: "Numbers") -> "Numbers":
    import numpy as np

    if values.null_count:
        found, given = seeds.copy(), values.is_valid().to_numpy(zero_copy_only=False)
        if given.any():
            found[given] = _hashed(algorithm, values.drop_null(), dtype, seeds[given])
        return found
    if dtype.kind == "ARRAY":
        found, offsets = seeds.copy(), values.offsets.to_numpy()
        for place in range((sizes := np.diff(offsets)).max(initial=0)):
            rows = np.flatnonzero(sizes > place)
            found[rows] = _hashed(algorithm, values.values.take(offsets[rows] + place), dtype.item, found[rows])
        return found
    if dtype.kind == "STRUCT" or dtype == CALENDAR:
        fields = list(zip(values.flatten(), dtype.parts or held_as(dtype).parts, strict=True))
        for field, part in reversed(fields) if dtype == CALENDAR else fields:
            seeds = _hashed(algorithm, field, part, seeds)
        return seeds
    if dtype.is_decimal and dtype.precision > 18:
        values = pa.array(map(_shortest_bytes, values.cast(to_arrow(dtype)).view(pa.binary(16)).to_pylist()))
    elif dtype.kind not in ("STRING", "BINARY"):
        words = _words(values, dtype)
        sizes = np.full(len(words), words.itemsize)
        return algorithm(words.view("u1"), np.arange(len(words)) * words.itemsize, sizes, seeds)
    values = values.cast(pa.large_binary())
    _, ends, data = values.buffers()
    offsets = np.frombuffer(ends, "i8", len(values) + 1, 8 * values.offset)
    return algorithm(np.frombuffer(data or b"", "u1"), offsets[:-1], np.diff(offsets), seeds)


def _words(values: pa.Array, dtype: Type) -> "Numbers":
    """The numbers of four or eight bytes that Spark holds the values as."""
    import numpy as np

    if dtype.is_decimal:
        values = values.cast(to_arrow(dtype))
        return np.frombuffer(values.buffers()[1], "i8", 2 * len(values), 16 * values.offset)[::2].copy()
    if dtype.is_float:
        numbers = values.to_numpy()
        return np.where(np.isnan(numbers), np.nan, np.where(numbers == 0, 0, numbers)).astype(numbers.dtype)
    words: Numbers = values.cast(pa.int64() if values.type.bit_width == 64 else pa.int32()).to_numpy()
    return words * 1000 if dtype.kind == "TIME" else words


def _shortest_bytes(held: bytes) -> bytes:
    """Of a long decimal's digits, as Java writes a big integer."""
    number = int.from_bytes(held, "little", signed=True)
    return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, "big", signed=True)
