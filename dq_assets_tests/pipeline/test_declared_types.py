"""What a query makes of a file's column that its table's schema gives a type."""

from datetime import UTC, date, datetime
from hashlib import md5

import pytest

LOOKUP = 'dq.ingest("bronze.u", "lookup")\n'


def land(shop, values):
    shop.land(" / ".join(["id;v", *(f"{at};{value}" for at, value in enumerate(values.split(" / "), 1))]))


@pytest.mark.parametrize(
    ("dtype", "values", "where", "written", "held"),
    [
        ("INT", "007 / 7", "v = '007'", [1], []),
        ("INT", "007 / 7", "v = '7'", [1, 2], []),
        ("INT", "000000 / 0", "v <> '000000'", [2], []),
        ("DECIMAL(9,2)", "1.000 / 12,5 / 1", "v = '1.000'", [1], []),
        ("DOUBLE", "NaN / 1 / x", "v <> 'NaN'", [2], [3]),
        ("DECIMAL(6,2)", "99999999.999 / 1", "v NOT IN ('99999999.999', '-1')", [2], []),
        ("INT", "999999999999 / 1", "nullif(v, '999999999999') IS NOT NULL", [2], []),
        ("FLOAT", "0.1 / 0.3 / 0.4", "v = 0.1 OR v BETWEEN 0.2 AND 0.3", [1, 2], []),
        ("INT", "10 / n/a", "try_cast(v AS INT) IS NOT NULL", [1], []),
        ("INT", "10 / n/a", "try_cast(v AS INT) IS NULL", [], [2]),
        ("TIMESTAMP", "2025-01-01 / n/a", "try_to_timestamp(v) IS NOT NULL", [1], []),
        ("BOOLEAN", "1 / 0", "v = 1 AND v * 5 > 0", [1], []),
        ("DATE", "20250131 / 0 / 20250201", "v <> 0 AND CAST(v AS INT) >= 20250201", [3], []),
        ("BOOLEAN", "true / 0 / 1 / false", "v = 1", [1, 3], []),
        ("DECIMAL(9,2)", "0.00 / 5.0 / 0 / n/a", "v NOT IN ('n/a', '0')", [2], []),
        ("INT", "8 / 08 / 007 / 7", "v IN ('007', '8')", [1, 2, 3], []),
        ("INT", "5 / 99", "v IN (concat('x', id), '99')", [2], []),
        ("INT", "5 / ", "v <=> concat(' ', ' ')", [2], []),
        ("DATE", "2025-02-28 / 2025-03-01", "v < '2025-02-29'", [1], []),
        ("BIGINT", "2025 / 86400", "year(to_timestamp(v)) = 1970", [1, 2], []),
        ("INT", "5 / -", "NOT array_contains(array('n/a', '-'), v)", [1], []),
        ("INT", "7 / 2", "v <> concat('A', id) AND v <> id", [1], []),
        ("INT", "5 / 6", "v IN (SELECT v FROM bronze.u)", [1], []),
        ("INT", "5 / 6", "v NOT IN (SELECT v FROM bronze.u)", [2], []),
        ("INT", "5 / 6 / x", "EXISTS (SELECT 1 FROM bronze.u u WHERE u.v = t.v)", [1], [3]),
        ("INT", "5 / 6 / x", "NOT EXISTS (SELECT 1 FROM bronze.u u WHERE u.v = t.v)", [2], [3]),
    ],
)
def test_a_filter_sees_the_type_or_the_text_as_it_is_meant(shop, dtype, values, where, written, held):
    shop.silver(query=f"SELECT * FROM bronze.t t WHERE {where}", schema=f"v {dtype}", on_new_columns="add", more=LOOKUP)
    land(shop, values)
    shop.land("v / 5 / UNKNOWN", "lookup")
    shop.update()
    assert [list(map(int, ids)) for ids in (shop.rows("silver.t", "id"), shop.held("id"))] == [written, held]


@pytest.mark.parametrize("rest", ["WHERE w > 1", "JOIN bronze.u u ON t.w = length(u.name)"])
def test_a_row_that_cannot_be_judged_is_held_although_the_schema_leaves_out_that_column(shop, rest):
    shop.silver(query=f"SELECT t.* FROM bronze.t t {rest}", schema="id INT, v INT", more=LOOKUP)
    shop.land("id,v,w / 1,5,2 / 2,8,x / 3,9,0")
    shop.land("name / to", "lookup")
    shop.update()
    assert (shop.rows("silver.t", "id"), shop.held("id")) == ([1], [2])


def test_a_rollup_tells_its_total_from_its_groups(shop):
    label = "CASE WHEN v IS NULL THEN 'all' ELSE concat('v', v) END"
    query = f"SELECT v, {label} AS label, count(*) AS n FROM bronze.t GROUP BY ROLLUP(v) HAVING NOT v <=> '8'"
    shop.declare(
        f"@dq.materialized_view(name='gold.g', schema='v INT, label STRING, n INT')\ndef g(): return {query!r}"
    )
    land(shop, "7 / 7 / 8")
    shop.update()
    assert shop.rows("gold.g", "label v n") == [("all", None, 3), ("v7", 7, 2)]


def test_a_hash_and_a_cast_to_another_kind_of_type_get_the_text(shop):
    query = "SELECT *, md5(id) AS h, timestamp_millis(CAST(v AS BIGINT)) AS again FROM bronze.t"
    shop.silver(query=query, schema="id INT, v TIMESTAMP", on_new_columns="add", formats={"v": "unix_millis"})
    land(shop, "1735689600000")
    shop.update()
    moment = datetime(2025, 1, 1, tzinfo=UTC)
    assert shop.rows("silver.t", "v h again") == [(moment, md5(b"1").hexdigest(), moment)]


@pytest.mark.parametrize("listed", ["t.id, t.v", "t.id, t.v, u.v AS w"])
@pytest.mark.parametrize("join", ["JOIN", "LEFT JOIN"])
def test_a_join_stops_at_a_key_in_doubt_and_passes_one_that_is_no_date(shop, join, listed):
    query = f"SELECT {listed}, u.name FROM bronze.t t {join} bronze.u u ON t.v = u.v"
    declared = {"query": query, "schema": "v DATE" + ", w DATE" * ("AS w" in listed), "on_new_columns": "add"}
    shop.silver(**declared, more=LOOKUP)
    land(shop, "03/04/2025 / 25/04/2025")
    shop.land("v,name / 03/04/2025,x / UNKNOWN,y", "lookup")
    assert "day_first=" in str(shop.run()["silver.t"].error)
    shop.silver(**declared, more=LOOKUP, day_first=True)
    shop.update()
    assert shop.rows("silver.t", "v name")[0] == (date(2025, 4, 3), "x")


def test_try_cast_holds_a_number_in_doubt_that_spark_would_read(shop):
    shop.silver(query="SELECT * FROM bronze.t WHERE try_cast(v AS DECIMAL(9,2)) > 0")
    land(shop, "1.250 / 250 / n/a")
    shop.update()
    assert (shop.rows("silver.t", "id"), shop.held("id")) == (["2"], ["1"])


@pytest.mark.parametrize(("union", "ids"), [("UNION ALL", ["-1", "007", "12"]), ("UNION", ["-1", "12", "7"])])
def test_a_union_with_an_integer_gives_a_schema_no_double(shop, union, ids):
    query = f"SELECT v FROM bronze.t {union} SELECT -1"
    shop.declare(f"@dq.materialized_view(name='gold.g', schema='v STRING')\ndef g(): return {query!r}")
    land(shop, "007 / 12")
    shop.update()
    assert shop.rows("gold.g", "v") == ids


@pytest.mark.parametrize(("qty", "written"), [("qty", []), ("CAST(qty AS INT)", ["60.30"])])
def test_a_product_that_is_a_double_is_held_with_its_cause_where_it_is_not_exact(shop, qty, written):
    shop.silver(query=f"SELECT v, v * {qty} AS total FROM bronze.t", schema="v DECIMAL(9,2), total DECIMAL(9,2)")
    shop.land("v,qty / 20.10,3")
    notes = shop.update()["silver.t"].notes
    assert list(map(str, shop.rows("silver.t", "total"))) == written
    assert any("It is a DOUBLE, so give exact types" in note for note in notes) == (not written)
