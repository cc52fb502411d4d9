from dataclasses import replace

import pytest

from dq_assets.quarantine.replay import replay_table
from dq_assets_tests.projects import counts, fates

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'


def test_each_open_row_meets_todays_query_and_rules(shop):
    reader = '@dq.table(name="silver.u")\ndef u(): return "SELECT * FROM silver.t"'
    shop.silver(POSITIVE, more=reader)
    shop.land("n / 1 / -1 / -2 / -3 / -4")
    shop.update()
    before = shop.held("_row_id _quarantined_at")
    rules = 'expect_or_drop("two", "n <> -2")', 'expect_or_quarantine("three", "n <> -3")'
    shop.silver(*rules, query="SELECT * FROM bronze.t WHERE n <> -4", more=reader)
    replay = shop.replay()
    assert fates(replay) == {"replayed": 1, "dropped": 1, "filtered": 1, "still_open": 1}
    assert counts(replay) == {"rows_in": 3, "written": 1, "dropped": 1, "quarantined": 1, "filtered": 1}
    assert shop.held("_status") == ["dropped", "filtered", "open", "replayed"]
    assert ("-3", ["three"]) in shop.held("n _failed_rules")
    assert shop.held("_row_id _quarantined_at") == before
    assert fates(shop.replay()) == {"still_open": 1}
    shop.update()
    assert shop.rows("silver.t", "n") == shop.rows("silver.u", "n") == ["-1", "1"]


def test_a_replay_never_overwrites_a_newer_row(shop):
    shop.silver(POSITIVE, "quarantine(close_superseded=False)", keys="id")
    shop.land("id,n / 1,-1 / 2,5")
    shop.update()
    shop.land("id,n / 1,7 / 2,-2")
    shop.update()
    shop.silver('expect_or_quarantine("positive", "n > -9")', keys="id")
    assert fates(shop.replay()) == {"replayed": 1, "superseded": 1}
    assert shop.rows("silver.t", "id n") == [("1", "7"), ("2", "-2")]
    assert shop.held("id _status") == [("1", "superseded"), ("2", "replayed")]


@pytest.mark.slow
def test_held_rows_that_lie_far_apart_in_the_source_are_all_found(shop):
    bad = (0, 2, 30_000, 60_000, 60_001)
    shop.silver(POSITIVE)
    shop.land_parquet(id=list(range(70_000)), n=[int(at not in bad) for at in range(70_000)])
    shop.update()
    shop.silver()
    assert fates(shop.replay()) == {"replayed": len(bad)}
    assert shop.rows("silver.t", "id") == list(range(70_000))


def test_one_order_becomes_three_lines_and_one_is_replayed(shop):
    lines = {"query": "SELECT id, explode(split(items, ';')) AS n FROM bronze.t", "schema": "id INT, n INT"}
    shop.silver(POSITIVE, **lines)
    shop.land("id,items / 1,1;-2;3 / 2,4;x / 3,-5")
    shop.update()
    shop.silver(**lines)
    replay = shop.replay()
    assert fates(replay) == {"replayed": 2, "still_open": 1} and "held values" in replay.notes[0]
    assert shop.rows("silver.t", "id n") == [(1, -2), (1, 1), (1, 3), (2, 4), (3, -5)]
    assert (2, "open", '{"n":"x"}') in shop.held("id _status _raw")


@pytest.mark.slow
def test_a_late_partner_brings_its_rows_in(shop):
    query = "SELECT t.id, p.name FROM bronze.t t LEFT JOIN bronze.p p USING (id)"
    shop.silver('expect_or_quarantine("known", "name NOT LIKE \'?%\'")', query=query, more='dq.ingest("bronze.p", "p")')
    shop.land("id / 1 / 2 / 3")
    shop.land("id,name / 1,ada", "p")
    shop.update()
    shop.land("id,name / 2,ben / 3,cy / 3,?a / 3,?b", "p")
    shop.update()
    assert fates(shop.replay()) == {"replayed": 1, "still_open": 2}
    assert fates(shop.replay()) == {"still_open": 2}
    assert shop.rows("silver.t", "name") == ["ada", "ben", "cy"]


@pytest.mark.slow
def test_a_wider_schema_releases_what_did_not_cast(shop):
    shop.silver(schema="n DECIMAL(12,2)")
    shop.land("n / 1.005 / 2")
    shop.update()
    shop.silver(schema="n DECIMAL(13,3)")
    assert fates(shop.replay()) == {"replayed": 1}
    assert list(map(str, shop.rows("silver.t", "n"))) == ["1.005", "2.000"]


@pytest.mark.slow
@pytest.mark.duckdb_only("it has a body in Python")
def test_a_pandas_body_is_replayed_through_its_function(shop):
    body = '@dq.table(name="silver.t", inputs={{"rows": "bronze.t"}})\n@dq.{}\ndef t(rows): return rows.assign(n={})'
    shop.declare(body.format(POSITIVE, "rows.n.astype(int)"))
    shop.land("n / 1 / -2")
    shop.update()
    shop.declare(body.format(POSITIVE, "rows.n.astype(int).abs()"))
    assert (fates(shop.replay()), shop.rows("silver.t", "n")) == ({"replayed": 1}, [1, 2])


@pytest.mark.slow
def test_a_replayed_row_does_not_overwrite_a_newer_one_further_downstream(shop):
    keyed = '@dq.table(name="silver.k", keys="id")\ndef k(): return "SELECT * FROM silver.t"'
    shop.silver(POSITIVE, more=keyed)
    shop.land("id,n / 1,-1 / 1,7")
    shop.update()
    shop.silver(more=keyed)
    shop.replay()
    assert counts(shop.update()["silver.k"]) == {"rows_in": 1, "superseded": 1}
    assert shop.rows("silver.k", "n _origin_row_id") == [("7", 2)]


@pytest.mark.slow
def test_held_text_is_restored_when_its_column_is_no_longer_typed(shop):
    query = "SELECT explode(split(items, ';')) AS n FROM bronze.t"
    shop.silver(query=query, schema="n INT")
    shop.land('items / "x;y"')
    shop.update()
    shop.silver(query=query)
    shop.replay()
    assert shop.rows("silver.t", "n") == ["x", "y"]


def test_where_picks_the_rows_and_a_dry_run_writes_nothing(shop):
    shop.silver(POSITIVE)
    shop.land("n / -1 / -2 / -3")
    shop.update()
    shop.silver('expect_or_quarantine("positive", "n > -3")')
    run, table = shop.on()
    before = sorted(shop.lake.glob("*/*/_delta_log/*"))
    assert fates(replay_table(replace(run, is_dry=True), table)) == {"replayed": 2, "still_open": 1}
    assert sorted(shop.lake.glob("*/*/_delta_log/*")) == before
    picked = shop.replay(where="n < -1")
    assert fates(picked) == {"replayed": 1, "still_open": 1} and "leaves out 1" in picked.notes[0]
    assert (shop.rows("silver.t", "n"), shop.differences()) == (["-2"], [])
