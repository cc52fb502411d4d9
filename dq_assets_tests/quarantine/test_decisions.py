"""A repair or a discard stays with the row that was meant, or else the batch stops."""

import pytest

from dq_assets.quarantine.close import reopen
from dq_assets.quarantine.replay import replay_table
from dq_assets_tests.folders import remove_tree

SMALL = 'expect_or_quarantine("small", "n < 100")'
LINES = "SELECT id, explode(split(items, ';')) AS n FROM bronze.t"
PARTNER = 'dq.ingest("bronze.p", "p")'


def refusal(shop):
    before = shop.rows("silver.t"), shop.held()
    error = shop.run(full_refresh=True)["silver.t"].error
    assert "--drop-decisions" in str(error) and (shop.rows("silver.t"), shop.held()) == before
    return str(error)


@pytest.mark.slow
def test_columns_that_all_of_an_orders_lines_share_may_change(shop):
    query = f"SELECT l.*, p.tier, current_timestamp() AS at FROM ({LINES}) l LEFT JOIN bronze.p p USING (id)"
    shop.silver(SMALL, query=query, more=PARTNER)
    shop.land("id,tier / 9,none", "p")
    shop.land("id,items / 1,1;500;600;700")
    shop.update()
    shop.repair("n = 500", "n = 5")
    shop.repair("n = 700", "tier = 'mended'")
    shop.discard("n = 600")
    shop.silver(query=query, more=PARTNER)
    shop.replay()
    shop.land("id,tier / 1,gold", "p")
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", "n tier") == [("1", "gold"), ("5", "gold"), ("700", "mended")]


def test_a_line_that_the_query_now_leaves_out_passes_its_discard_to_no_other(shop):
    shop.silver(SMALL, query=LINES)
    shop.land("id,items / 1,1;600")
    shop.update()
    shop.discard("true")
    shop.silver(query=f"SELECT * FROM ({LINES}) WHERE n < 100")
    assert "no longer returns 1" in shop.update(full_refresh=True)["silver.t"].notes[0]
    assert (shop.rows("silver.t", "n"), shop.held("_status")) == (["1"], ["discarded"])


def test_lines_that_can_no_longer_be_told_apart_stop_a_refresh(shop):
    shop.silver(SMALL, query=LINES)
    shop.land("id,items / 1,1;600")
    shop.update()
    shop.discard("true")
    shop.silver(query=f"SELECT id, concat('#', n) AS n FROM ({LINES})")
    assert "none is plainly the one" in refusal(shop)
    assert "are dropped" in shop.update(full_refresh=True, drop_decisions=True, reason="new")["silver.t"].notes[0]
    assert reopen(*shop.on(), "true", "again").count == 0
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t", "n"), shop.held("_status"), shop.differences()) == (
        ["#1", "#600"],
        ["superseded"],
        [],
    )


@pytest.mark.slow
def test_a_repair_does_not_spread_to_partners_that_came_later(shop):
    query = "SELECT t.id, p.part FROM bronze.t t LEFT JOIN bronze.p p USING (id)"
    shop.silver('expect_or_quarantine("known", "part IS NOT NULL")', query=query, more=PARTNER)
    shop.land("id,part / 9,z", "p")
    shop.land("id / 2")
    shop.update()
    shop.repair("true", "part = 'p'")
    shop.land("id,part / 2,p / 2,q", "p")
    shop.update()
    assert "--revert" in str(replay_table(*shop.on()).error)
    refusal(shop)
    shop.update(full_refresh=True, drop_decisions=True, reason="both are real")
    assert (shop.rows("silver.t", "part"), shop.differences()) == (["p", "q"], [])


@pytest.mark.slow
def test_a_repair_is_not_left_behind_when_its_column_is_renamed(shop):
    dollars = """expect_or_quarantine("dollars", "unit = 'USD'")"""
    shop.silver(dollars)
    shop.land("n,unit,note,blank / 500,cents,x,")
    shop.update()
    shop.repair("true", "n = 5", "unit = 'USD'", "note = 'y'")
    shop.replay()
    shop.silver(dollars, query="SELECT n, unit, blank FROM bronze.t")
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", "n") == ["5"]
    shop.silver(dollars, query="SELECT n AS total, unit FROM bronze.t")
    assert 'a repair of "n"' in refusal(shop)
    shop.update(full_refresh=True, drop_decisions=True, reason="renamed")
    assert (shop.rows("silver.t"), shop.held("total _status")) == ([], [(None, "superseded"), ("500", "open")])


@pytest.mark.slow
def test_loading_bronze_anew_does_not_undo_a_discard_unasked(shop):
    shop.silver(SMALL)
    shop.land("n / 1 / 600")
    shop.update()
    shop.discard("true")
    remove_tree(shop.lake / "bronze")
    assert "bronze.t has been loaded anew" in refusal(shop)
    shop.update(full_refresh=True, drop_decisions=True, reason="read again")
    assert (shop.held("_status"), shop.differences()) == (["open", "superseded"], [])


@pytest.mark.slow
def test_rows_from_one_repaired_line_do_not_inherit_each_others_discard(shop):
    below = f'@dq.table(name="silver.u")\n@dq.{SMALL}\ndef u(): return "SELECT * FROM silver.t"'
    shop.silver(more=below)
    shop.land("id,n / 1,1 / 2,23,600")
    shop.update()
    shop.repair("true", r"_raw = '2,2\n3,600'", table="bronze.t")
    shop.replay("bronze.t")
    shop.update()
    shop.discard("true", "silver.u")
    shop.silver('expect_or_drop("less", "n < 100")', more=below)
    shop.update(full_refresh=True)
    assert (shop.rows("silver.u", "id"), shop.differences()) == (["1", "2"], [])


@pytest.mark.slow
def test_a_discard_below_a_join_outlasts_a_change_in_what_is_joined(shop):
    below = f'{PARTNER}\n@dq.table(name="silver.u")\n@dq.{SMALL}\ndef u(): return "SELECT * FROM silver.t"'
    query = "SELECT t.*, p.tier, current_timestamp() AS at FROM bronze.t t LEFT JOIN bronze.p p USING (id)"
    shop.silver(query=query, more=below)
    shop.land("id,tier / 1,gold", "p")
    shop.land("id,n / 1,600")
    shop.update()
    shop.discard("true", "silver.u")
    shop.update(full_refresh=True)
    assert shop.rows("quarantine.silver_u", "_status") == ["discarded"]


@pytest.mark.slow
def test_a_discard_does_not_pass_to_a_sibling_that_was_held_upstream(shop):
    below = f'@dq.table(name="silver.u")\n@dq.{SMALL}\ndef u(): return "SELECT *, 1 AS same FROM silver.t"'
    shop.silver('expect_or_quarantine("positive", "n > 0")', query=LINES, more=below)
    shop.land("id,items / 1,600;-2")
    shop.update()
    shop.discard("true", "silver.u")
    shop.silver('expect_or_quarantine("usual", "n BETWEEN 1 AND 9")', query=LINES, more=below)
    shop.update(full_refresh=True)
    shop.repair("n = -2", "n = 2")
    shop.replay()
    shop.update()
    assert shop.rows("silver.u", "n") == ["2"]


@pytest.mark.slow
def test_twins_and_new_columns_leave_refresh_after_refresh_the_same(shop):
    query = f"SELECT *, current_timestamp() AS at FROM ({LINES})"
    shop.silver(SMALL, query=query)
    shop.land("id,items / 1,500;500 / 2,600;600 / 3,1;500;700 / 4,2;800")
    shop.update()
    shop.repair("n = 500", "n = 5")
    shop.discard("n IN (600, 800)")
    shop.replay()
    shop.silver(
        'expect_or_quarantine("odd", "n <> 700")', query=f"SELECT *, length(n) AS size FROM ({query}) WHERE n <> 800"
    )
    for _ in range(2):
        shop.update(full_refresh=True)
        assert shop.rows("silver.t", "id n") == [("1", "5"), ("1", "5"), ("3", "1"), ("3", "5"), ("4", "2")]


@pytest.mark.slow
def test_a_repaired_row_does_not_leave_the_table_unasked(shop):
    query = f"SELECT l.*, p.tag FROM ({LINES}) l LEFT JOIN bronze.p p USING (n)"
    shop.silver(SMALL, query=query, more=PARTNER)
    shop.land("n,tag / 1,a / 500,b", "p")
    shop.land("id,items / 1,1;500")
    shop.update()
    shop.repair("true", "n = 5")
    shop.replay()
    shop.silver(SMALL, query=query.replace("p.tag", "upper(p.tag) AS tag"), more=PARTNER)
    assert "none is plainly the one" in refusal(shop)
