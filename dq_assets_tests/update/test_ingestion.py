import os
import subprocess
from datetime import UTC, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets_tests.projects import counts


def ingest(shop, **options):
    arguments = "".join(f", {name}={value!r}" for name, value in options.items())
    shop.declare(f'dq.ingest("bronze.t", "landing"{arguments})', prelude="import dq_assets as dq\n")


def refusals(shop):
    return [cause.message for cause in shop.gate("bronze.t").causes]


def test_each_file_is_loaded_once(shop):
    ingest(shop)
    first = shop.land("a,b / 1,2")
    shop.update()
    os.utime(first, (1, 1))
    shop.write("landing/.hidden.csv", "a,b\n9,9\n")
    shop.write("landing/sub/later.jsonl", '{"B": 4, "a": 3}\n')
    assert counts(shop.update()["bronze.t"]) == {"rows_in": 1, "written": 1}
    assert shop.update()["bronze.t"].status == "unchanged"
    assert shop.rows("bronze.t", "_row_id a b _source_file _source_line") == [
        (1, "1", "2", "landing/001.csv", 2),
        (2, "3", "4", "landing/sub/later.jsonl", 1),
    ]


def test_a_file_that_is_moved_is_not_loaded_again_but_a_copy_is(shop):
    ingest(shop)
    file = shop.land("a / 1")
    shop.update()
    file.rename(shop.write("landing/archive/done.csv", ""))
    assert shop.update()["bronze.t"].status == "unchanged"
    os.utime(shop.write("landing/again.csv", "a\n1\n"), (1, 1))
    assert "same content" in shop.update()["bronze.t"].notes[0] and shop.rows("bronze.t", "a") == ["1", "1"]


LAND = "printf 'n\\n1\\n2\\n' > a.csv"
LAND_TWO = f"{LAND}; printf 'n\\n3\\n' > b.csv"


@pytest.mark.parametrize(
    ("steps", "rows", "refused"),
    [
        ([LAND, "sed -i.bak s/2/9/ a.csv"], "12", True),
        ([LAND, "sed -i.bak s/2/9/ a.csv", "mv a.csv.bak a.csv"], "12", False),
        ([LAND, "cp -p a.csv old.csv; echo 3 >> a.csv"], "12", True),
        ([LAND, "mv a.csv b.csv", "echo 3 >> b.csv"], "12", True),
        ([LAND, "mv a.csv b.csv", "mv b.csv a.csv"], "12", False),
        ([LAND, "mv a.csv b.csv", "printf 'n\\n3\\n' > a.csv", "mv a.csv c.csv"], "123", False),
        ([LAND, "cp -p a.csv b.csv"], "1122", False),
        ([f"{LAND}; touch -t 202001010000 a.csv", f"rm a.csv; {LAND}; mv a.csv b.csv"], "1122", False),
        ([f"{LAND}; cp -p a.csv b.csv", "touch -t 202001010000 a.csv; mv b.csv c.csv"], "1122", False),
        ([LAND_TWO, "mv a.csv x; mv b.csv a.csv; mv x b.csv"], "123", False),
        ([LAND_TWO, "mv a.csv ..; mv b.csv a.csv", "mv ../a.csv z.csv"], "123", False),
        ([LAND_TWO, "mv a.csv ..; mv b.csv a.csv", "mv a.csv b.csv", "mv ../a.csv ."], "123", False),
        (["echo n > a.csv", "mv a.csv b.csv", "echo 1 >> b.csv"], "1", False),
    ],
)
def test_files_that_are_shuffled_between_runs(shop, steps, rows, refused):
    ingest(shop)
    (shop.root / "landing").mkdir()
    for step in steps:
        subprocess.run(["sh", "-ec", step], cwd=shop.root / "landing", check=True)
        shop.update()
    assert shop.update()["bronze.t"].status == "unchanged"
    assert ("".join(shop.rows("bronze.t", "n")), bool(refusals(shop))) == (rows, refused)


def test_a_header_and_no_rows_is_an_empty_batch(shop):
    shop.silver()
    shop.land("a,b")
    assert [outcome.status for outcome in shop.update().values()] == ["updated", "updated"]
    assert shop.rows("system.files", "path rows") == [("landing/001.csv", 0)]
    assert shop.rows("system.ledger", "table_name rows_in") == [("bronze.t", 0), ("silver.t", 0)]


def test_a_column_that_files_lack_is_named(shop):
    ingest(shop)
    shop.land("id,Amount / 1,5")
    shop.land("AMOUNT,id / 6,2")
    assert shop.update()["bronze.t"].notes == []
    shop.land("id / 3")
    shop.land("id / 4")
    [note] = shop.update()["bronze.t"].notes
    assert '"Amount" is missing from landing/003.csv and 1 more' in note
    assert shop.rows("bronze.t", "id Amount") == [("1", "5"), ("2", "6"), ("3", None), ("4", None)]


def test_a_file_loaded_by_mistake_can_be_left_out_of_silver(shop):
    shop.silver()
    shop.land("n / 1")
    shop.land("n / 1")
    shop.update()
    shop.silver(query="SELECT * FROM bronze.t WHERE _source_file <> 'landing/002.csv'")
    shop.update(full_refresh=True)
    assert (shop.rows("bronze.t", "n"), shop.rows("silver.t", "n")) == (["1", "1"], ["1"])


def test_with_no_files_the_tables_wait(shop):
    shop.silver()
    outcomes = shop.update()
    assert "landing" in outcomes["bronze.t"].notes[0] and "waiting" in outcomes["silver.t"].notes[0]


def test_a_ragged_line_is_held_with_file_line_and_text(shop):
    ingest(shop)
    shop.land('a,b / "two / lines",1 / 2 / 3,4,5 / 6,7')
    assert counts(shop.update()["bronze.t"]) == {"rows_in": 4, "written": 2, "quarantined": 2}
    held = shop.rows("quarantine.bronze_t", "_source_file _source_line _raw")
    assert held == [("landing/001.csv", 4, "2"), ("landing/001.csv", 5, "3,4,5")]


@pytest.mark.parametrize("nulls", [pa.nulls(1), pa.array([None], pa.float64()), pa.array([None], pa.string())])
def test_a_column_that_is_null_at_first_and_has_text_later(shop, nulls):
    shop.silver()
    shop.land_parquet(id=[1], note=nulls)
    shop.update()
    shop.land_parquet(id=[2], note=["text"])
    outcomes = shop.update()
    assert shop.rows("silver.t", "id note") == [(1, None), (2, "text")]
    assert not any(outcome.verdict.new_columns for outcome in outcomes.values())


def test_parquet_keeps_its_types_and_every_value(shop):
    ingest(shop)
    shop.land_parquet(
        big=pa.array([2**64 - 1], pa.uint64()),
        naive=pa.array([datetime(2025, 1, 1, 12)], pa.timestamp("ns")),
        nanos=pa.array([1], pa.timestamp("ns")),
        clock=[time(1, 2, 3)],
        nested=[{"a": [1, 2]}],
        category=pa.array(["x"]).dictionary_encode(),
    )
    shop.update()
    assert shop.rows("bronze.t", "big naive nanos clock nested category") == [
        (
            Decimal(2**64 - 1),
            datetime(2025, 1, 1, 12, tzinfo=UTC),
            "1970-01-01 00:00:00.000000001",
            "01:02:03.000000",
            {"a": [1, 2]},
            "x",
        )
    ]


def test_a_parquet_column_that_changes_type_keeps_every_value(shop):
    shop.silver(schema="n DECIMAL(30,1)")
    for values, expected in (([2**60 + 1], [2**60 + 1]), ([2.0, None], [None, 2, 2**60 + 1])):
        shop.land_parquet(n=values)
        shop.update()
        assert shop.rows("bronze.t", "n") == expected
    shop.land_parquet(n=[2.5])
    shop.update()
    assert shop.rows("silver.t", "n") == [None, 2, Decimal("2.5"), 2**60 + 1]


@pytest.mark.parametrize(
    ("mode", "column", "expected"),
    [("add", "b", [None, "x"]), ("rescue", "_rescued_data", [None, '{"b":"x"}']), ("warn", "a", ["1", "2"])],
)
def test_new_columns(shop, mode, column, expected):
    ingest(shop, on_new_columns=mode)
    shop.land("a / 1")
    shop.update()
    shop.land("a,b / 2,x")
    assert shop.update()["bronze.t"].verdict.new_columns == ["b"]
    assert shop.rows("bronze.t", column) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.csv", "a,b\n1,2\n", 'new column "b"'),
        ("b.csv", "a,A\n1,2\n", '"a" and "A"'),
        ("b.csv", b"a\n" + b"12345678\n" * 1_000_000 + b"caf\xe9\n", "line 1000002 is not utf-8"),
        ("b.csv", "Sales report\na,b\n1,2\n3,4\n", "looks like a title"),
        ("b.csv", "x,y\n1,2\n", "none of the table's"),
        ("b.json", '[\n{"a": 1}\n]', "not JSON Lines"),
        ("b.xlsx", "PK", "its ending"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_a_file_is_refused_whole_and_the_others_load(shop, name, content, cause):
    ingest(shop, on_new_columns="fail")
    shop.write("landing/a.csv", "a\n1\n")
    shop.write(f"landing/{name}", content)
    shop.write("landing/c.csv", "a\n3\n")
    shop.update()
    shop.update()
    [message] = refusals(shop)
    assert f"landing/{name}" in message and cause in message
    assert shop.rows("bronze.t", "a") == ["1", "3"]
    assert shop.rows("system.files", "status") == ["loaded", "loaded", "refused"]


def test_a_file_that_changed_is_refused_and_not_loaded_again(shop):
    ingest(shop)
    file = shop.land("a / 1")
    shop.update()
    file.write_text("a\n1\n2\n")
    shop.update()
    assert "loaded with other content" in refusals(shop)[0] and shop.rows("bronze.t", "a") == ["1"]


def test_a_files_own_row_id_is_kept_under_another_name(shop):
    ingest(shop)
    shop.land("_row_id,,a / 7,8,9")
    shop.update()
    assert shop.rows("bronze.t", "in_file_row_id _c1 _row_id") == [("7", "8", 1)]
