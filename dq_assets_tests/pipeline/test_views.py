from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets_tests.projects import counts, failures

TOTALS = """
    @dq.materialized_view(name="gold.g")
    @dq.{}("small", "total < 10")
    def g(): return "SELECT k, sum(n) AS total FROM silver.t GROUP BY k"
"""


def test_a_materialized_view_is_recomputed_only_when_something_changed(shop):
    shop.silver(schema="k STRING, n INT", more=TOTALS.format("expect"))
    shop.land("k,n / a,1 / a,20")
    assert [shop.update()["gold.g"].status for _ in range(2)] == ["updated", "unchanged"]
    assert shop.rows("gold.g") == [{"k": "a", "total": 21}]
    shop.silver(schema="k STRING, n INT", more=TOTALS.format("expect_or_drop"))
    assert counts(shop.update()["gold.g"]) == {"rows_in": 1, "dropped": 1, "deleted": 1}


def test_its_held_rows_are_known_by_content(shop):
    shop.silver(schema="k STRING, n INT", more=TOTALS.format("expect_or_quarantine"))
    shop.land("k,n / a,20 / b,30")
    shop.update()
    before = shop.rows("quarantine.gold_g", "k _quarantined_at")
    shop.land("k,n / b,-25")
    shop.update()
    assert shop.rows("quarantine.gold_g", "k _status") == [("a", "open"), ("b", "superseded")]
    assert shop.rows("quarantine.gold_g", "k _quarantined_at") == before
    assert shop.rows("gold.g", "k total") == [("b", 5)]


@pytest.mark.slow
def test_identical_held_rows_are_each_kept_once(shop):
    shop.declare("""
        @dq.materialized_view
        @dq.expect_or_quarantine("positive", "n > 0")
        def g(): return "SELECT * FROM bronze.t"
    """)
    for lines in ("n / -1 / -1", "n / 1 / -1"):
        shop.land(lines)
        shop.update()
    assert shop.rows("quarantine.main_g", "_status") == ["open"] * 3


@pytest.mark.slow
def test_offenders_that_were_accepted_do_not_fail_the_next_refresh(shop):
    shop.silver(schema="k STRING, n INT", more=TOTALS.format("expect_or_fail"))
    shop.land("k,n / a,20")
    shop.update(quarantine_failures=True, reason="known")
    shop.land("k,n / b,1")
    assert shop.run()["gold.g"].status == "updated"
    shop.land("k,n / c,50")
    assert shop.run()["gold.g"].status == "failed"
    assert shop.rows("gold.g", "k") == ["b"]


VIEW = """
    @dq.temporary_view
    @dq.expect_or_drop("not_test", "k <> 'test'")
    @dq.expect_or_quarantine("numeric", "n >= {}")
    def v(): return "SELECT * FROM bronze.t"

    @dq.table(name="silver.t")
    def t(): return "SELECT k, CAST(n AS INT) AS number FROM v"

    @dq.materialized_view(name="gold.g")
    def g(): return "SELECT count(*) AS n FROM v"
"""


def test_a_temporary_views_rules_apply_where_it_is_read(shop):
    shop.declare(VIEW.format(0))
    shop.land("k,n / a,1 / test,2 / b,x / c,-1")
    outcomes = shop.update()
    assert counts(outcomes["silver.t"]) == {"rows_in": 4, "written": 1, "dropped": 1, "quarantined": 2}
    assert failures(outcomes["silver.t"]) == failures(outcomes["gold.g"]) == {"not_test": 1, "numeric": 2}
    assert shop.held("_raw") == ['{"k":"b","n":"x"}', '{"k":"c","n":"-1"}']
    assert shop.rows("gold.g") == [{"n": 1}] and not (shop.lake / "main").exists()
    shop.declare(VIEW.format(-1))
    assert (shop.replay().replayed.replayed, shop.rows("silver.t", "number")) == (1, [-1, 1])


@pytest.mark.duckdb_only("it has a body in Python")
def test_pandas_and_arrow_bodies(shop):
    shop.declare("""
        import pandas as pd, pyarrow as pa

        @dq.table(name="silver.typed", schema="id BIGINT, day DATE")
        def typed(): return "SELECT * FROM bronze.t"

        @dq.table(name="silver.t", inputs={"rows": "silver.typed"})
        @dq.expect_or_quarantine("has_id", "id IS NOT NULL")
        def t(rows: pd.DataFrame) -> pd.DataFrame:
            return rows[rows["day"].notna()]

        @dq.materialized_view(inputs={"rows": "silver.t"})
        def by_day(rows): return rows.groupby("day")[["id"]].max()

        @dq.materialized_view(inputs={"rows": "silver.t"})
        def arrow(rows: pa.Table): return pa.table({"n": [rows.num_rows]})
    """)
    shop.land("id,day / 9007199254740993,2025-01-01 / ,2025-01-01 / 3,")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 2, "written": 1, "quarantined": 1, "filtered": 1}
    shop.land("id,day / 4,")
    assert counts(shop.update()["silver.t"]) == {"filtered": 1}
    assert shop.rows("main.by_day") == [{"day": date(2025, 1, 1), "id": 9007199254740993}]
    assert (shop.rows("main.arrow"), shop.held("_source_file")) == ([{"n": 1}], ["landing/001.csv"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        ')\ndef t(): return "SELECT * FROM bronze.t"',
        'engine="duckdb", inputs={"rows": "bronze.t"})\ndef t(rows): return rows',
    ],
)
def test_a_table_can_be_keyed_on_where_its_rows_came_from(shop, body):
    shop.declare(f'@dq.table(name="silver.t", keys=["n", "_source_line"], {body}')
    shop.land("n / 1 / 2")
    shop.land("n / 3")
    shop.update()
    assert shop.rows("silver.t", "n _source_line") == [("1", 2), ("2", 3), ("3", 2)]


@pytest.mark.slow
def test_ordering_by_the_source_file_says_how(shop):
    shop.silver(keys=["id"], sequence_by="_source_file")
    shop.write("landing/b.csv", "id,n\n1,new\n")
    assert "`_source_file AS source_file`" in str(shop.run()["silver.t"].error)
    shop.silver(query="SELECT *, _source_file AS source_file FROM bronze.t", keys=["id"], sequence_by="source_file")
    shop.update()
    shop.write("landing/a.csv", "id,n\n1,old\n")
    shop.update()
    assert shop.rows("silver.t", "n") == ["new"]


@pytest.mark.slow
@pytest.mark.parametrize("schema", [None, "paid DECIMAL(38,9), due DECIMAL(38,9)"])
def test_a_rule_compares_amounts_with_a_default_as_numbers(shop, schema):
    query = "WITH c AS (SELECT coalesce(paid, 0) AS Paid, coalesce(due, 0) AS due FROM bronze.t) SELECT * FROM c"
    shop.silver('expect_or_drop("not_overpaid", "paid <= due")', query=query, schema=schema)
    exact = "1234567890123.123456789" if schema else "12.5"
    shop.land(f"paid,due / 9,10 / 100,20 / ,{exact}")
    shop.update()
    assert shop.rows("silver.t", "due") == [10, Decimal(exact)]


@pytest.mark.duckdb_only("it has a body in Python")
def test_a_streaming_pandas_body_must_keep_row_id(shop):
    shop.declare('@dq.table(inputs={"rows": "bronze.t"})\ndef t(rows): return rows[["n"]]')
    shop.land("n / 1")
    error = shop.run()["main.t"].error
    assert error.exit_status == 2 and "returns no _row_id" in str(error)


@pytest.mark.duckdb_only("it has a body in Python")
def test_an_error_in_a_body_shows_the_users_own_traceback(shop):
    shop.declare('@dq.materialized_view(inputs={"rows": "bronze.t"})\ndef t(rows):\n    return 1 / 0')
    shop.land("n / 1")
    message = str(shop.run()["main.t"].error)
    assert 'p.py", line 5' in message and "ZeroDivisionError" in message and "dq_assets" not in message


@pytest.mark.slow
def test_a_view_can_report_on_a_quarantine_behind_a_closed_gate(shop):
    more = '@dq.materialized_view\ndef report(): return "SELECT count(*) AS n FROM quarantine.silver_t"'
    shop.silver('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0)", more=more)
    shop.land("n / -1")
    shop.update()
    assert shop.gate().is_closed and shop.rows("main.report") == [{"n": 1}]


def test_a_line_of_an_exploding_view_is_never_held_since_replay_would_repeat_its_siblings(shop):
    view = """
        @dq.temporary_view
        @dq.expect_or_fail("ok", "part <> 'b'")
        def v(): return "SELECT explode(split(n, '-')) AS part FROM bronze.t"
    """
    shop.silver(query="SELECT * FROM v", more=view)
    shop.land("n / a-b-c")
    silver = shop.run(quarantine_failures=True, reason="try")["silver.t"]
    assert silver.status == "failed" and "--quarantine-failures" not in str(silver.error)


@pytest.mark.slow
def test_a_limit_after_parentheses(shop):
    shop.declare(
        "@dq.materialized_view\ndef g(): return \"(SELECT n FROM bronze.t UNION ALL SELECT '0') ORDER BY n LIMIT 2\""
    )
    shop.land("n / 2 / 1")
    shop.update()
    assert shop.rows("main.g", "n") == ["0", "1"]


@pytest.mark.slow
@pytest.mark.duckdb_only("it has a body in Python")
def test_a_pandas_body_changes_no_nested_value_and_its_guessed_types_settle(shop):
    shop.declare("""
        import pandas as pd
        @dq.table(name="silver.t", inputs={"rows": "bronze.t"})
        def t(rows): return rows.assign(n=pd.to_numeric(rows["n"].astype(object)))
    """)
    nested = {"ids": [[2**53 + 1, None]], "tags": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64()))}
    for text in ("1.5", "2"):
        shop.land_parquet(n=[text], **nested)
        shop.update()
    assert shop.rows("silver.t", "n ids tags") == [(n, [2**53 + 1, None], [("a", 1)]) for n in (1.5, 2.0)]


@pytest.mark.slow
@pytest.mark.duckdb_only("it has a body in Python")
def test_labels_in_an_index_and_pandas_own_types_are_kept(shop):
    shop.declare("""
        import pandas as pd
        @dq.materialized_view(inputs={"rows": "bronze.t"})
        def g(rows):
            n = rows.astype(int).agg(["min", "max"])
            return n.assign(band=pd.cut(n["n"], [0, 5]), month=pd.Period("2025-01"))
    """)
    shop.land("n / 1 / 9")
    shop.update()
    assert shop.rows("main.g", "index n band month") == [("max", 9, None, "2025-01"), ("min", 1, "(0, 5]", "2025-01")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "same_day", "next_day"),
    [("1", "unchanged", "unchanged"), ("current_date", "unchanged", "updated"), ("now()", "updated", "updated")],
)
def test_a_view_that_asks_for_the_date_or_the_time_does_not_go_stale(shop, value, same_day, next_day):
    shop.declare(f"@dq.materialized_view(name='gold.g')\ndef g(): return 'SELECT {value} AS seen FROM bronze.t'")
    shop.land("id / 1")
    shop.update()
    assert shop.update()["gold.g"].status == same_day
    lake = shop.start().lake
    state = lake.state("gold.g")
    state.verdict.at -= timedelta(days=1)
    lake.save_state("gold.g", state)
    assert shop.update()["gold.g"].status == next_day


@pytest.mark.slow
@pytest.mark.parametrize(("value", "status"), [("now()", "unchanged"), ("year(now())", "updated")])
def test_a_time_stamp_alone_undoes_no_decision(shop, value, status):
    shop.declare(f"""
        @dq.materialized_view(name='gold.g')
        @dq.expect_or_quarantine('positive', 'id > 0')
        def g(): return 'SELECT id, {value} AS seen FROM bronze.t'
    """)
    shop.land("id / 1 / -1")
    shop.update()
    shop.discard("true", table="gold.g")
    assert shop.update()["gold.g"].status == status
    assert shop.rows("quarantine.gold_g", "_status") == ["discarded"]


def test_a_view_follows_a_module_that_its_function_imports_as_it_runs(shop):
    shop.declare("""
        @dq.materialized_view(name="gold.g", inputs={"rows": "bronze.t"}, engine="duckdb")
        def g(rows):
            import rates
            return rows[["n"]].assign(rate=rates.RATE)
    """)
    shop.land("n / 1")
    shop.write("rates.py", "from base import RATE")
    for rate in (1, 200):
        shop.write("base.py", f"RATE = {rate}")
        shop.update()
        assert shop.rows("gold.g", "rate") == [rate]
