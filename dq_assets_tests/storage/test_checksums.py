from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_assets.spec.types import TIMESTAMP
from dq_assets.storage.checksums import MODULUS, checksum, row_hashes
from dq_assets.storage.delta.table import Snapshot

PAIR = pa.struct([("a", pa.int32()), ("b", pa.list_(pa.string()))])
COLUMNS = {
    pa.bool_(): [True, False],
    pa.int8(): [0, 1, -1],
    pa.int64(): [0, 1, -(2**63), 2**63 - 1],
    pa.float32(): [0.0, 1.5, float("nan"), float("inf")],
    pa.float64(): [0.0, -0.0, 1e-300, float("nan")],
    pa.decimal128(38, 2): [Decimal("0.00"), Decimal("-0.01"), Decimal(2**64) / 100],
    pa.date32(): [date(1970, 1, 1), date(9999, 12, 31)],
    TIMESTAMP: [datetime(2025, 3, 1, tzinfo=UTC), datetime(2025, 3, 1, microsecond=1, tzinfo=UTC)],
    pa.string(): ["", " ", "a", "a\0", "12345678", "123456789", "é" * 128, "é" * 128 + "a", "é" * 128 + "b"],
    pa.binary(): [b"", b"\0", b"\0\0"],
    pa.list_(pa.int64()): [[], [None], [0], [1, 2], [2, 1], [1, None, 2]],
    pa.map_(pa.string(), pa.int64()): [[], [("a", 1)], [("a", None)], [("a", 1), ("b", 2)], [("a", 2), ("b", 1)]],
    PAIR: [{"a": None, "b": None}, {"a": 0, "b": None}, {"a": None, "b": []}, {"a": 1, "b": ["x", "y"]}],
}


def column_of(dtype):
    return pa.record_batch({"value": pa.array([None, *COLUMNS[dtype]], dtype)})


@pytest.mark.parametrize("dtype", COLUMNS, ids=str)
def test_different_values_have_different_hashes_wherever_they_stand(dtype):
    rows = column_of(dtype)
    hashes = row_hashes(rows).tolist()
    assert len(set(hashes)) == rows.num_rows
    assert [row_hashes(rows.slice(at, 1))[0] for at in range(rows.num_rows)] == hashes


def test_every_type_keeps_its_checksum_through_delta(tmp_path):
    columns = {
        f"c{at}": pa.array([*values, *[None] * 10][:10], dtype) for at, (dtype, values) in enumerate(COLUMNS.items())
    }
    rows = pa.record_batch(columns)
    table = Snapshot.create(tmp_path / "t", rows.schema)
    table.append(rows.schema, [rows], {})
    # Lakes have stored checksums like this one, so it may never change.
    assert checksum(table.scan()) == checksum([rows]) == 6027321370959818377


def test_order_letter_case_and_empty_columns_make_no_difference():
    rows = pa.record_batch({"a": [1, 2], "b": ["x", "y"]})
    same = pa.record_batch({"B": ["y", "x"], "new": pa.nulls(2, pa.string()), "a": pa.array([2, 1], pa.int8())})
    assert checksum([rows]) == checksum([same])
    assert (checksum([rows]) - checksum([rows.slice(1)])) % MODULUS == checksum([rows.slice(0, 1)])


@pytest.mark.parametrize(
    "other",
    [{"a": [2.0, 1.0], "b": [3.0, 4.0]}, {"a": [3.0, 4.0], "b": [1.0, 2.0]}, {"a": [-1.0, 2.0], "b": [-3.0, 4.0]}],
    ids=["swapped between rows", "swapped between columns", "two signs"],
)
def test_changes_that_would_cancel_out_in_a_plain_sum_do_not(other):
    assert checksum([pa.record_batch({"a": [1.0, 2.0], "b": [3.0, 4.0]})]) != checksum([pa.record_batch(other)])


@settings(max_examples=60)
@given(st.lists(st.none() | st.text(max_size=40), max_size=8))
def test_a_text_has_the_same_hash_beside_any_others(texts):
    alone = [row_hashes(pa.record_batch({"t": pa.array([text], pa.string())}))[0] for text in texts]
    assert row_hashes(pa.record_batch({"t": pa.array(texts, pa.string())})).tolist() == alone
    assert len(set(alone)) == len(set(texts))
