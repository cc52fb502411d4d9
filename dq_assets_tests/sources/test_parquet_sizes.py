"""Parquet whose values decode to far more than the file holds."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets.sources.files.formats import parquet_sizes
from dq_assets_tests.sources.files import opened, read

KIB = 1 << 10
LIMIT = 128 * KIB
SHAPES = {
    "text": lambda size: pa.array(["a", None, "x" * size]),
    "after a NULL": lambda size: pa.array([None, "x" * size, "a"]),
    "bytes": lambda size: pa.array([b"a", None, b"x" * size], pa.large_binary()),
    "view": lambda size: pa.array(["a", None, "x" * size], pa.string_view()),
    "json": lambda size: pa.array(["1", None, "1" * size], pa.json_()),
    "categories": lambda size: pa.array(["a", None, "x" * size]).dictionary_encode(),
    "list": lambda size: pa.array([[], None, ["x" * KIB] * (size // KIB) + ["x" * (size % KIB)]]),
    "numbers": lambda size: pa.array([[], None, [7] * -(-size // 8)]),
    "struct": lambda size: pa.array([None, {"a": "x" * (size // 2), "b": {"c": "y" * (size - size // 2)}}, None]),
    "map": lambda size: pa.array([[], None, [("k", "x" * (size - 1))]], pa.map_(pa.string(), pa.string())),
}
WRITINGS = {"dictionary": {}, "plain": {"use_dictionary": False}, "a group a row": {"row_group_size": 1}}
PREFIXES = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_RECORD", LIMIT)
    monkeypatch.setattr(limits, "UNPACKED_FREELY", 4 * limits.MIB)
    monkeypatch.setattr(parquet_sizes, "_BATCH_BYTES", limits.MIB)

    def write(values, **options):
        pq.write_table(pa.table({"v": values}), tmp_path / "a.parquet", compression="zstd", **options)
        return tmp_path / "a.parquet"

    return write


def repeated(value, rows):
    return pa.DictionaryArray.from_arrays(np.minimum(np.arange(rows, dtype=np.int32), 1), ["a", value])


@pytest.mark.parametrize("writing", WRITINGS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_field_may_be_as_large_as_the_limit_and_no_larger(written, shape, writing):
    rows, _ = read(written(SHAPES[shape](LIMIT), **WRITINGS[writing]))
    assert [row["v"] for row in rows] == SHAPES[shape](LIMIT).to_pylist()
    with pytest.raises(Refused, match=r'column "v" has a value over the limit of \d+ MiB for a field'):
        read(written(SHAPES[shape](LIMIT + 1), **WRITINGS[writing]))


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (lambda: repeated("x" * (LIMIT + 1), 5000), {"store_schema": False}, "for a field"),
        (lambda: repeated("x" * LIMIT, 500), {"store_schema": False}, "decompressed size"),
        (lambda: pa.array(["a", *["x" * LIMIT] * 100]), PREFIXES, "decompressed size"),
        (lambda: pa.array(["x" * LIMIT] * 100), {"use_dictionary": False}, "decompressed size"),
        (lambda: pa.array(["x" * 3 * LIMIT]), {"use_dictionary": False}, "for a field"),
        (lambda: pa.ListArray.from_arrays([0] * 999 + [10**6], np.zeros(10**6)), {}, "decompressed size"),
    ],
)
def test_what_decodes_to_too_much_is_refused_before_a_row_is_read(written, values, options, cause):
    with pytest.raises(Refused, match=cause):
        opened(written(values(), **options))


@pytest.mark.parametrize("options", [{}, PREFIXES, {"row_group_size": 50}])
def test_long_values_within_the_limits_are_read_in_smaller_batches(written, options):
    values = ["a", *["x" * 10 * KIB] * 999]
    batches = [chunk.rows for chunk in opened(written(values, **options)).chunks()]
    assert pa.Table.from_batches(batches)["v"].to_pylist() == values
    assert max(batch.nbytes for batch in batches) < 1.1 * limits.MIB


def test_one_long_value_does_not_make_the_batches_of_the_others_small(written):
    assert len(list(opened(written(["x" * LIMIT, *["a"] * 50_000])).chunks())) == 1
