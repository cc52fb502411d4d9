"""The ready-made queries of `dq.check`, run on real tables."""

import statistics
from datetime import date, timedelta

import pytest

import dq_assets as dq
from dq_assets.declare.loader import load_project
from dq_assets.pipeline.queries import run_query

NAN, INFINITY = float("nan"), float("inf")


def found(shop, query):
    return sorted((tuple(row.values()) for row in run_query(shop.start(), query).to_pylist()), key=repr)


@pytest.mark.slow
def test_counts_allow_for_what_the_target_set_aside_through_replays_and_refreshes(shop):
    def mismatch(*allow, target="silver.t"):
        return found(shop, dq.count_mismatch("bronze.t", target, allow=allow))

    rules = 'expect_or_drop("real", "n <> 0")', 'expect_or_quarantine("positive", "n >= 0")'
    view = "".join(f"@dq.{one}\n" for one in ("materialized_view(name='gold.t')", *rules))
    shop.silver(*rules, keys="id", schema="id INT, n INT", more=f"{view}def v(): return 'SELECT * FROM bronze.t'")
    shop.land("id,n / 1,1 / 1,2 / 2,0 / 3,-1 / 4,-1 / 5,-1")
    shop.update()
    shop.land("id,n / 1,3")
    shop.update()
    everything = "quarantined", "dropped", "superseded"
    assert mismatch("quarantined", "dropped") == [(7, 1, 3, 1)]
    assert mismatch(*everything) == mismatch("quarantined", "dropped", target="gold.t") == []
    shop.repair("id = 3", "n = 1")
    shop.discard("id = 4")
    shop.replay()
    assert mismatch(*everything) == []
    shop.update("silver.t", full_refresh=True)
    shop.land("id,n / 6,1")
    shop.update("bronze.t")
    assert mismatch(*everything) == [(8, 2, 2, 1, 2)]


def test_keys_may_be_null_composite_renamed_or_of_another_type(shop):
    odd = "a b'; --"
    shop.silver(query=f"SELECT id AS key, `{odd}` FROM bronze.t WHERE keep = 'y'", schema=f"key INT, `{odd}` STRING")
    shop.land(f"id,{odd},keep / 1,a,y / 1,b,n / 1,b,n / ,c,y / ,d,n / x,e,y")
    shop.update()
    assert found(shop, dq.missing_records("bronze.t", "silver.t", keys={"id": "key"})) == [("x",)]
    both = dq.missing_records("bronze.t", "silver.t", keys={"id": "key", odd: odd})
    assert found(shop, both) == [("1", "b"), ("x", "e"), (None, "d")]
    assert found(shop, dq.duplicate_keys("bronze.t", keys="id")) == [("1", 3), (None, 2)]
    assert found(shop, dq.duplicate_keys("bronze.t", keys=["id", odd])) == [("1", "b", 2)]


def test_an_empty_table_passes_alone_and_fails_beside_a_full_one(shop):
    shop.silver(query="SELECT * FROM bronze.t WHERE false")
    shop.land("id,day / 1,2025-01-01")
    shop.update()
    assert found(shop, dq.count_mismatch("silver.t", "silver.t", allow=["quarantined", "dropped"])) == []
    assert found(shop, dq.duplicate_keys("silver.t", keys="id")) == []
    assert found(shop, dq.outliers("silver.t", column="id", timestamp="day")) == []
    assert found(shop, dq.count_mismatch("bronze.t", "silver.t")) == [(1, 0)]
    assert found(shop, dq.missing_records("bronze.t", "silver.t", keys="id")) == [("1",)]


def test_outliers_of_the_latest_day_against_the_days_before_it(shop):
    today, history = date(2025, 3, 31), [10.0, 12.0, 9.0, 11.0, 10.0, 8.0, 13.0]
    rows = [
        *((today - timedelta(ago), x) for ago, x in zip((1, 2, 3, 5, 8, 13, 30), history, strict=True)),
        *((today - timedelta(4), x) for x in (None, NAN, INFINITY)),
        (today - timedelta(31), 1e6),
        *((today, x) for x in (15.5, 15.6, 5.2, 1e4, None)),
        (date(2999, 1, 1), 10.0),
    ]
    flat = [0.2 if x == 1e4 else 0.1 for _, x in rows]
    shop.ingest()
    shop.land_parquet(day=[day for day, _ in rows], x=[x for _, x in rows], flat=flat)
    shop.update()

    def outliers(column="x", **options):
        return found(shop, dq.outliers("bronze.t", column=column, timestamp="day", **options))

    mean, reach = statistics.mean(history), 3 * statistics.stdev(history)
    bounds = pytest.approx(mean - reach), pytest.approx(mean + reach)
    assert outliers() == [(today, x, *bounds) for x in (1e4, 15.6, 5.2)]
    assert [row[1] for row in outliers(sigmas=4.5)] == [1e4]
    assert outliers(days=31) == outliers(min_history=8) == []
    assert outliers("flat") == [(today, 0.2, 0.1, 0.1)]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("duplicate_keys('bronze.t; DROP TABLE x', keys='id')", "table= of dq.duplicate_keys should be a table's name"),
        ("duplicate_keys('bronze.t', keys=[])", "one or more"),
        ("duplicate_keys('bronze.t', keys=['id', 'ID'])", "each column once"),
        ("missing_records('bronze.t', 'bronze.t', keys={'id': 1})", "a column's name, but is 1"),
        ("count_mismatch('bronze.t', 'bronze.t', allow=['held'])", '"quarantined"'),
        ("count_mismatch('bronze.t', 't', allow='dropped')", '"schema.table"'),
        ("count_mismatch('bronze.t', 'bronze.tt')", 'Did you mean "bronze.t"?'),
        ("outliers('bronze.t', column='x', timestamp='day', sigmas='3 OR true')", "a number over 0"),
        ("outliers('bronze.t', column='x', timestamp='day', min_history=1)", "from 2"),
    ],
)
def test_a_bad_argument_is_refused_at_its_line(shop, call, words):
    shop.declare(f"dq.check('c', on='bronze.t', query=dq.{call})")
    with pytest.raises(dq.ProjectError, match=r"^pipelines/p\.py:3: ") as raised:
        load_project(shop.root)
    assert words in str(raised.value) and "Traceback" not in str(raised.value)
