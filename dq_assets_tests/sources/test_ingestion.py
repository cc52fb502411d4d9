import gzip
import json
import os
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets_tests.folders import remove_tree
from dq_assets_tests.projects import counts
from dq_assets_tests.sources.files import workbook


def test_each_file_is_loaded_once(shop):
    shop.ingest()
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


def test_a_header_and_no_rows_is_an_empty_batch(shop):
    shop.silver()
    shop.land("a,b")
    assert [outcome.status for outcome in shop.update().values()] == ["updated", "updated"]
    assert shop.rows("system.files", "path rows") == [("landing/001.csv", 0)]
    assert shop.rows("system.ledger", "table_name rows_in") == [("bronze.t", 0), ("silver.t", 0)]


def test_a_file_loaded_by_mistake_can_be_left_out_of_silver(shop):
    shop.silver(ingest={"on_duplicate_file": "load"})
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
    shop.ingest()
    shop.land('a,b / "two / lines",1 / 2 / 3,4,5 / 6,7')
    assert counts(shop.update()["bronze.t"]) == {"rows_in": 4, "written": 2, "quarantined": 2}
    held = shop.rows("quarantine.bronze_t", "_source_file _source_line _raw")
    assert held == [("landing/001.csv", 4, "2"), ("landing/001.csv", 5, "3,4,5")]


@pytest.mark.slow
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
    shop.ingest()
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


@pytest.mark.slow
def test_a_parquet_column_that_changes_type_keeps_every_value(shop):
    shop.silver(schema="n DECIMAL(30,1)")
    for values, expected in (([2**60 + 1], [2**60 + 1]), ([2.0, None], [None, 2, 2**60 + 1])):
        shop.land_parquet(n=values)
        shop.update()
        assert shop.rows("bronze.t", "n") == expected
    shop.land_parquet(n=[2.5])
    shop.update()
    assert shop.rows("silver.t", "n") == [None, 2, Decimal("2.5"), 2**60 + 1]


def test_a_file_is_refused_whole_and_the_others_load(shop):
    refused = {
        "b1.csv": ("a,b\n1,2\n", 'new column "b"'),
        "b2.csv": ("a,A\n1,2\n", '"a" and "A"'),
        "b3.csv": ("x,y\n1,2\n", "none of the table's"),
        "b4.json": ('[\n{"a": 1},\n{"a": ', "cut short"),
        "b5.xlsx": ("PK", "cannot be read as an XLSX workbook"),
        "b6.csv.gz": (gzip.compress(b"a\n2\n" * 99)[:-9], "cut short or damaged"),
        "b7.csv": ("größe\n2\n".encode("cp1252"), "header on line 1 is not text in utf-8"),
        "b8.csv": ("<!DOCTYPE html><html>", "a web page"),
        "b9.docx": ("x", "its ending"),
    }
    shop.ingest(on_new_columns="fail")
    shop.write("landing/a.csv", "a\n1\n")
    for name, (content, _) in refused.items():
        shop.write(f"landing/{name}", content)
    shop.write("landing/c.csv", "a\n3\n")
    shop.update()
    shop.update()
    for message, (name, (_, cause)) in zip(shop.refusals(), refused.items(), strict=True):
        assert f"landing/{name}" in message and cause in message
    assert shop.rows("bronze.t", "a") == ["1", "3"]
    assert shop.rows("system.files", "status") == ["loaded"] * 2 + ["refused"] * len(refused)


def test_a_files_own_row_id_is_kept_under_another_name(shop):
    shop.ingest()
    shop.land("_row_id,,a / 7,8,9")
    shop.update()
    assert shop.rows("bronze.t", "in_file_row_id _c1 _row_id") == [("7", "8", 1)]


def test_a_file_that_fails_part_way_leaves_none_of_its_rows(shop, monkeypatch):
    monkeypatch.setattr("dq_assets.sources.files.text_lines._BLOCK", 1 << 10)
    shop.ingest()
    shop.write("landing/a.csv", "a,b\n" + "12345678,9\n" * 20_000 + "b,a\n")
    shop.write("landing/b.csv", "a,b\n3,4\n")
    shop.update()
    assert "line 20002 is its header again" in shop.refusals()[0] and shop.rows("bronze.t", "a") == ["3"]


def test_a_refused_file_closes_the_gate_until_it_is_mended_unless_told_to_warn(shop):
    shop.silver()
    shop.land("a / 1")
    shop.write("landing/b.csv", "a,A\n1,2\n")
    assert shop.update()["silver.t"].status == "blocked"
    shop.silver(ingest={"on_bad_file": "warn"})
    outcomes = shop.update()
    assert "landing/b.csv is refused" in outcomes["bronze.t"].notes[0] and shop.rows("silver.t", "a") == ["1"]
    shop.silver()
    assert shop.update()["silver.t"].status == "blocked"
    shop.write("landing/b.csv", "a\n2\n")
    shop.update()
    assert shop.rows("silver.t", "a") == ["1", "2"]


def test_every_format_gives_the_same_silver_rows_and_what_was_detected_is_recorded(shop):
    shop.silver(schema="id BIGINT, name STRING, amount DECIMAL(12,2), day DATE", ingest={"on_duplicate_file": "load"})
    row = {"id": 1, "name": "Zoë", "amount": 1234.5, "day": "2025-03-25"}
    files = {
        "a.csv": "Umsatz März\r\n\r\n ID ;Day;NAME;Amount;\r\n1;25.03.2025;Zoë;1.234,50;\r\n;;;;\r\n",
        "b.tsv.gz": gzip.compress("id\tname\tamount\tday\n1\tZoë\t1,234.50\tMar 25, 2025\n".encode("utf-16")),
        "c.json": json.dumps([row], indent=1),
        "d.json": json.dumps(row, indent=2),
        "e.jsonl.gz": gzip.compress(json.dumps(row).encode()),
        "f.xlsx": workbook(Sheet=[list(row), [1, "Zoë", 1234.5, date(2025, 3, 25)]]),
        **dict.fromkeys(["~$f.xlsx", ".~lock.f.xlsx#", "g.csv.part", "_SUCCESS"], "not data"),
    }
    for name, content in files.items():
        shop.write(f"landing/{name}", content)
    shop.land_parquet(**{name: [value] for name, value in row.items()})
    shop.update()
    assert shop.rows("silver.t", "id name amount day") == [(1, "Zoë", Decimal("1234.5"), date(2025, 3, 25))] * 7
    details = {path: json.loads(details) for path, details in shop.rows("system.files", "path details")}
    assert [one["format"] for one in details.values()] == ["parquet", "csv", "tsv", "json", "json", "jsonl", "xlsx"]
    detected = {"encoding": "utf-8", "delimiter": ";", "header_line": 3, "titles": ["Umsatz März"]}
    assert detected.items() <= details["landing/a.csv"].items()


@pytest.mark.slow
def test_a_run_with_nothing_new_opens_no_file(shop):
    shop.ingest()
    for number in (1, 2, 2):
        shop.land(f"a / {number}")
    shop.update()
    code = """
        import sys
        from pathlib import Path
        from dq_assets_tests.projects import Shop
        shop = Shop(Path(sys.argv[1]))
        sys.addaudithook(lambda event, args: event == "open" and "landing" in str(args[0]) and print(args[0]))
        print(shop.update()["bronze.t"].status)
    """
    assert shop.spawn(code).communicate()[0] == "unchanged\n"


def test_reading_the_files_afresh_closes_the_lines_that_were_held(shop):
    shop.ingest()
    shop.land("firm,n / Shell,5 / BP,6 / Total,70")
    shop.update()
    remove_tree(shop.lake / "bronze/t")
    shop.ingest(hold_totals=False)
    shop.update(full_refresh=True)
    assert (len(shop.rows("bronze.t")), shop.rows("quarantine.bronze_t", "_status")) == (3, ["superseded"])
