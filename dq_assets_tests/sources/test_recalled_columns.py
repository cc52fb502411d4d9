"""After a recall, readers see the columns and types of the deliveries that count."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.pipeline.queries import judge_check
from dq_assets.pipeline.validation.project import validate
from dq_assets.sources.column_types import recalled_columns, type_facts
from dq_assets.sources.history import History, Record
from dq_assets.spec.values import convert, convert_back

VIEW = '@dq.materialized_view(name="gold.v")\ndef v(): return "SELECT * FROM bronze.t"\n'


def recall(shop, name, undo=False):
    recall_deliveries(shop.start(), name, "wrong file", undo)
    return shop.run()


def own(shop, name):
    return [{key: value for key, value in row.items() if not key.startswith("_")} for row in shop.rows(name)]


@pytest.mark.slow
def test_a_recall_gives_a_column_its_type_back_and_an_undo_takes_it_again(shop):
    shop.silver(more=VIEW)
    shop.land_parquet(id=[1])
    shop.update()
    shop.land_parquet(id=["x"], other=[True])
    shop.land_parquet(id=[2.0])
    assert shop.run()["silver.t"].status == "failed"
    recall(shop, "002.parquet")
    assert own(shop, "silver.t") == [{"id": 1}, {"id": 2}]
    assert sorted(own(shop, "gold.v"), key=str) == [{"id": 1}, {"id": 2}]
    assert validate(shop.start()).errors == []
    shop.land_parquet(id=[3])
    assert shop.update()["bronze.t"].verdict.schema_changes == []
    assert (shop.rows("silver.t", "id"), shop.rows("bronze.t", "id")) == ([1, 2, 3], ["1", "2", "3", "x"])
    shop.update("silver.t", full_refresh=True)
    assert (shop.rows("silver.t", "id"), shop.differences()) == ([1, 2, 3], [])
    assert recall(shop, "002.parquet", undo=True)["silver.t"].status == "failed"
    assert shop.rows("gold.v", "id other") == [("1", None), ("2", None), ("3", None), ("x", True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "wrong", "expected"),
    [
        ("@dq.table(name='silver.t')\ndef t(): return 'SELECT id FROM bronze.t'", "x", 1),
        ("@dq.table(name='silver.t', inputs={'rows': 'bronze.t'})\ndef t(rows): return rows", "x", 1),
        (
            "@dq.table(name='silver.t')\ndef t(): return 'SELECT t.id FROM STREAM(bronze.u) CROSS JOIN bronze.t t'",
            "x",
            1,
        ),
        ("@dq.table(name='silver.t')\ndef t(): return 'SELECT string(id) AS id FROM bronze.t'", Decimal("0.5"), "1"),
    ],
    ids=["sql", "pandas", "joined", "computed"],
)
def test_a_table_that_has_read_the_wrong_type_is_as_if_it_had_not(shop, table, wrong, expected):
    shop.declare(f"dq.ingest('bronze.u', 'others')\n{table}")
    shop.land("k / 1", "others")
    shop.land_parquet(id=[1])
    shop.land_parquet(id=pa.array([wrong], pa.string() if wrong == "x" else pa.decimal128(25, 2)))
    shop.update()
    assert recall(shop, "003.parquet")["silver.t"].status == "updated"
    assert (own(shop, "silver.t"), shop.differences()) == ([{"id": expected}], [])


def test_a_row_that_a_replacement_has_kept_counts_for_the_type(shop):
    shop.silver(query="SELECT id FROM bronze.t", more=VIEW, ingest={"on_changed_file": "replace"})
    for ids, values in (([1], [1]), ([2, 3], ["1.5", "x"]), ([2], [1.5])):
        pq.write_table(pa.table({"id": ids, "x": values}), shop.write("landing/a.parquet", b""))
        shop.update("bronze.t")
    recall(shop, "landing/a.parquet@2")
    assert [str(row["x"]) for row in own(shop, "gold.v")] == ["1.5"]


@pytest.mark.slow
def test_a_query_that_needs_the_right_type_runs_again_for_a_trace_too(shop):
    shop.silver(query="SELECT s.a AS a FROM bronze.t WHERE s.a < 2")
    shop.land_parquet(s=[{"a": 1.5}, {"a": 2.5}])
    shop.land_parquet(s=[{"z": "x"}])
    assert shop.run()["silver.t"].status == "failed"
    recall(shop, "002.parquet")
    assert own(shop, "silver.t") == [{"a": 1.5}]
    result = shop.dq("trace", "silver.t", "--where", "a = 1.5")
    assert ("Now: in silver.t" in result.out, "cannot be run" in result.out) == (True, False)
    # An erasure must not pass over the recalled rows.
    result = shop.dq("forget", "silver.t", "--where", "a = 1.5", "--reason", "asked")
    assert (result.status, "Name the rows in bronze.t" in result.err) == (2, True)
    assert shop.dq("forget", "bronze.t", "--where", "_row_id = 1", "--reason", "asked").status == 0
    assert own(shop, "silver.t") == []


def test_loads_with_no_record_of_their_columns_had_those_that_the_table_had_then():
    before, after = (pa.schema([(name, pa.string()) for name in names]) for names in ("ab", "abc"))
    facts = [{}, type_facts({"a": "STRING", "c": "STRING"}, None, before)]
    loads = [Record("f", "loaded", at, 0, 0, 1, 0, str(at), json.dumps(one)) for at, one in enumerate(facts)]
    assert recalled_columns(History(loads, {2}), after) == {"c"}


def test_a_recalled_column_stays_only_for_those_that_name_it(shop):
    check = 'dq.check("has_note", on="silver.t", query="SELECT * FROM bronze.t WHERE note IS NOT NULL")\n'
    shop.silver(query="SELECT id, note FROM bronze.t", more=VIEW + check)
    shop.land("id / 1")
    shop.land("id,note,other / 2,a,b")
    shop.update()
    recall(shop, "002.csv")
    assert (own(shop, "silver.t"), own(shop, "gold.v")) == ([{"id": "1", "note": None}], [{"id": "1"}])
    run = shop.start()
    assert judge_check(run, run.project.checks[0], None).passed


@pytest.mark.parametrize("mode", ["add", "fail"])
def test_the_right_file_loads_once_a_wrong_first_one_is_recalled(shop, mode):
    shop.silver(more=VIEW, ingest={"on_new_columns": mode})
    shop.land("other / x")
    shop.update()
    shop.land("id / 1")
    shop.update()
    assert "none of the table's" in shop.refusals()[0]
    recall(shop, "001.csv")
    assert (own(shop, "gold.v"), shop.rows("silver.t", "id"), shop.differences()) == ([{"id": "1"}], ["1"], [])


@pytest.mark.parametrize(
    ("values", "between"),
    [
        (pa.array([2**60, None]), pa.float64()),
        (pa.array([7]), pa.decimal128(25, 2)),
        (pa.array([0.1, float("inf")], pa.float32()), pa.float64()),
        (pa.array([Decimal("0.00000010")]), pa.decimal128(20, 10)),
        (pa.array([True, False]), None),
        (pa.array([datetime(2025, 1, 2, 3, 4, 5, 6, UTC)]), None),
        (pa.array([{"a": [1.5, None], "b": b"\xff", "c": date(2025, 1, 2), "d": True, "e": "null"}, None]), None),
        (pa.array([[(1, datetime(2025, 1, 2, tzinfo=UTC))]], pa.map_(pa.int64(), pa.timestamp("us", "UTC"))), None),
    ],
)
def test_values_that_were_widened_to_text_are_the_same_in_their_own_type(values, between):
    widened = values.cast(between or values.type, safe=False)
    assert convert_back(convert(widened, pa.string()), values.type).equals(values)
