"""Snapshots that come from a table or a function, and change feeds."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets_tests.projects import files_with

CURRENT = """
CREATE STREAMING TABLE bronze.t AS SELECT * FROM STREAM read_files('landing', inferColumnTypes => false);
CREATE STREAMING TABLE silver.now TBLPROPERTIES ('dq.sensitive' = 'city');
AUTO CDC INTO silver.now FROM STREAM(bronze.t) KEYS (id) APPLY AS DELETE WHEN city = 'gone' SEQUENCE BY at;
"""
FUNCTION = """
import datetime, json, pathlib
import pandas as pd
import dq_assets as dq

def snapshots(last):
    for version, rows in eval((pathlib.Path(__file__).parent / "versions").read_text()):
        if last is None or version > last or not rows:
            return pd.DataFrame(rows, columns=["id", "city"]), version

dq.ingest("bronze.t", snapshots, snapshot=True)

@dq.table(name="silver.t", keys="id", scd_type=2)
def t():
    return "SELECT * FROM bronze.t"
"""
HISTORY = "id city __START_AT __END_AT"


def change(shop, *batches):
    for lines in batches:
        shop.land(f"id,city,at / {lines}")
        shop.update()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["silver.now", "(SELECT id, max(city) AS city FROM silver.now GROUP BY id)"])
def test_each_update_that_finds_a_table_changed_takes_a_snapshot(shop, source):
    flow = f"AUTO CDC INTO silver.t FROM SNAPSHOT {source} KEYS (id) STORED AS SCD TYPE 2"
    shop.write("pipelines/p.sql", f"{CURRENT} CREATE STREAMING TABLE silver.t; {flow}")
    began = datetime.now(UTC)
    change(shop, "1,Lyon,1 / 2,Oslo,1 / 3,Bern,1", "1,Nice,2 / 2,gone,2 / 3,gone,2")
    assert {one.status for one in shop.update().values()} == {"unchanged"}
    first, second = sorted(set(shop.rows("silver.t", "__START_AT")))
    closed = [(id, city, first, second) for id, city in (("1", "Lyon"), ("2", "Oslo"), ("3", "Bern"))]
    assert began < first < second < datetime.now(UTC)
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", HISTORY) == sorted([*closed, ("1", "Nice", second, None)])
    change(shop, "1,gone,3")
    assert None not in shop.rows("silver.t", "__END_AT")
    run, table = shop.on()
    assert ("city" in run.project.sensitive_in(table), "id" in run.project.sensitive_in(table)) == (True, False)
    assert shop.differences() == []


@pytest.mark.parametrize(
    ("versions", "stored"),
    [
        ([10, 20, 35], [10, 20, 35]),
        ([datetime(2024, 1, day) for day in (1, 2, 3)], [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]),
    ],
)
def test_the_versions_of_a_function_begin_and_end_the_rows_of_a_history(shop, versions, stored):
    shop.declare(FUNCTION, prelude="")
    given = list(zip(versions, [[(1, "Lyon"), (2, "Oslo")], [(1, "Nice"), (2, "Oslo")], [(1, "Nice")]], strict=True))
    for some in (given[:2], given):
        shop.write("pipelines/versions", repr(some))
        shop.update()
    first, second, third = stored
    assert shop.rows("silver.t", HISTORY) == [
        (1, "Lyon", first, second),
        (1, "Nice", second, None),
        (2, "Oslo", first, third),
    ]
    assert shop.differences() == []


def test_a_function_stops_at_a_version_that_does_not_ascend_or_a_snapshot_that_seems_cut_off(shop):
    shop.declare(FUNCTION, prelude="")
    whole = (2, [(1, "Lyon"), (2, "Oslo"), (3, "Bern")])
    shop.write("pipelines/versions", repr([whole, (3, [(1, "Lyon")]), (4, whole[1])]))
    assert shop.run()["silver.t"].status == "blocked"
    assert "it would delete 2 of the 3 rows" in shop.refusals()[0]
    shop.write("pipelines/versions", repr([(1, [])]))
    assert "gave the version 1 after 2" in str(shop.run()["bronze.t"].error)


@pytest.mark.slow
def test_a_change_feed_has_what_its_table_gained_and_lost_and_can_fill_another(shop):
    flow = """
        AUTO CDC INTO silver.t FROM STREAM table_changes('silver.now', 0) KEYS (id)
        APPLY AS DELETE WHEN _change_type = 'delete' SEQUENCE BY _commit_version STORED AS SCD TYPE 2
        COLUMNS * EXCEPT (_change_type, _commit_version, _commit_timestamp)"""
    shop.write("pipelines/p.sql", f"{CURRENT} CREATE STREAMING TABLE silver.t; {flow}")
    change(shop, "1,Lyon,1 / 2,Oslo,1", "1,Nice,2 / 2,gone,2", "2,Oslo,3")
    shop.update("silver.now", full_refresh=True)
    shop.update()
    assert shop.rows("silver.now_change_feed", "_commit_version _change_type city") == [
        (1, "insert", "Lyon"),
        (1, "insert", "Oslo"),
        (2, "delete", "Oslo"),
        (2, "update_postimage", "Nice"),
        (2, "update_preimage", "Lyon"),
        (3, "insert", "Oslo"),
    ]
    history = [("1", "Lyon", 1, 2), ("1", "Nice", 2, None), ("2", "Oslo", 1, 2), ("2", "Oslo", 3, None)]
    assert shop.rows("silver.t", HISTORY) == history
    assert shop.differences() == []


def test_an_outside_table_skips_the_commits_that_all_its_readers_ask_it_to(shop):
    shop.write("dq.yaml", "name: shop\npaths: {erp.items: items}\n")
    shop.silver(query="SELECT * FROM STREAM(erp.items) WITH (SKIPCHANGECOMMITS)")
    write_deltalake(folder := shop.root / "items", pa.table({"n": [1, 2]}))
    shop.update()
    DeltaTable(folder).update({"n": "9"}, predicate="n = 1")
    write_deltalake(folder, pa.table({"n": [3]}), mode="append")
    shop.update()
    assert shop.rows("silver.t", "n") == [1, 2, 3]


PAST = """
CREATE STREAMING TABLE silver.t;
AUTO CDC INTO silver.t FROM SNAPSHOT {} KEYS (id) STORED AS SCD TYPE 2;
CREATE STREAMING TABLE gold.changes AS SELECT * FROM STREAM table_changes('silver.now', 0);
"""


@pytest.mark.slow
def test_an_erasure_reaches_the_past_that_copies_keep_and_spares_that_of_others(shop):
    source = "(SELECT CAST(id AS INT) AS id, reverse(city) AS city FROM silver.now)"
    shop.write("pipelines/p.sql", CURRENT + PAST.format(source))
    change(shop, "01,Lyons,1 / 2,Paris,1 / 3,Lyons,1", "01,gone,2 / 2,Turin,2 / 3,Basel,2")
    refused = shop.dq("forget", "silver.t", "--where", "id = 2", "--reason", "asked")
    assert "silver.t_source still has some of the rows" in refused.err
    assert shop.dq("forget", "bronze.t", "--where", "id <> '3'", "--reason", "asked").status == 0
    shop.update()
    assert files_with(shop.lake, "paris", "sirap", "turin", "nirut") == []
    assert shop.rows("silver.t", "id city") == [(3, "lesaB"), (3, "snoyL")]
    assert shop.rows("gold.changes", "id city") == [("3", "Basel"), ("3", "Lyons"), ("3", "Lyons")]
    assert shop.differences() == []


@pytest.mark.slow
def test_an_erasure_finds_a_text_in_a_computed_column_of_a_copy(shop):
    labels = "@dq.materialized_view('gold.t')\ndef t(): return \"SELECT name || '!' AS label FROM bronze.t\""
    shop.silver(query="SELECT * FROM STREAM(gold.t_change_feed)", more=labels)
    shop.land("name / annie / berta")
    shop.update()
    assert shop.dq("forget", "bronze.t", "--where", "name = 'annie'", "--reason", "asked").status == 0
    assert (shop.rows("silver.t", "label"), files_with(shop.lake, "annie")) == (["berta!"], [])
