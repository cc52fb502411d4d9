"""What was decided, masked or erased stays so while a table's flows come, go and change."""

import pytest

from dq_assets.erasure.forget import forget
from dq_assets.errors import ProjectError
from dq_assets.maintenance.recovery.steps import recover
from dq_assets_tests.folders import remove_tree
from dq_assets_tests.pipeline.test_flows import BRONZE, DOWNSTREAM, EAST, WEST, declare, error_of, flow, land

pytestmark = pytest.mark.slow

MIDDLE = '@dq.table(name="silver.w")\ndef w(): return "{}"\n'
BOTH = "SELECT * FROM STREAM(bronze.east) UNION ALL SELECT * FROM STREAM(bronze.west)"


def decide(shop):
    shop.land("id,n / a,1 / b,2 / c,3", "east")
    shop.land("id,n / x,4 / y,-5 / z,-6", "west")
    shop.update()
    shop.repair("id = 'y'", "n = 5")
    shop.discard("id = 'z'")
    shop.replay()


def erase(shop, table, where):
    return forget(*shop.on(table), where, "a request", lambda secrets: [])


FROM_WEST = {"query": "SELECT * FROM bronze.west"}
RESHAPED = {
    "a query becomes a flow": (([], FROM_WEST), ([EAST, flow("pacific", "SELECT id, n FROM bronze.west")], {})),
    "a flow gets a table before it": (
        ([EAST, WEST], {}),
        ([EAST, flow("west", "SELECT * FROM silver.w")], {"more": MIDDLE.format("SELECT * FROM bronze.west")}),
    ),
    "a query reads a union": (([], FROM_WEST), ([], {"query": "SELECT * FROM silver.w", "more": MIDDLE.format(BOTH)})),
    "flows become a union": (([EAST, WEST], {}), ([], {"query": BOTH})),
}


@pytest.mark.parametrize("change", RESHAPED)
def test_decisions_outlast_the_refresh_that_a_new_shape_needs(shop, change):
    (flows, options), (later_flows, later_options) = RESHAPED[change]
    declare(shop, *flows, **options)
    decide(shop)
    declare(shop, *later_flows, rules="", **later_options)
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", "id n") == [("a", 1), ("b", 2), ("c", 3), ("x", 4), ("y", 5)]
    erase(shop, "silver.t", "id = 'y'")
    assert (shop.rows("bronze.east", "id"), shop.held("id"), shop.differences()) == (["a", "b", "c"], ["z"], [])


def test_decisions_downstream_outlast_a_table_that_is_put_between(shop):
    declare(shop, EAST, WEST, more=DOWNSTREAM)
    land(shop)
    shop.update()
    shop.repair("id = 'z'", "n = 6", table="silver.u")
    declare(shop, EAST, WEST, more=DOWNSTREAM.replace("silver.t", "silver.w") + MIDDLE.format("SELECT * FROM silver.t"))
    shop.update(full_refresh=True)
    assert shop.rows("silver.u", "id n") == [("a", 1), ("x", 4), ("z", 6)]


def test_a_refresh_stops_where_a_decided_row_would_come_through_another_flow(shop):
    def branches(first, second):
        return " UNION ALL ".join(f"SELECT * FROM STREAM(bronze.west) WHERE {one}" for one in (first, second))

    declare(shop, query=branches("id = 'x'", "id <> 'x'"))
    decide(shop)
    declare(
        shop, query=branches("id = 'x'", "id = 'y'") + " UNION ALL SELECT * FROM STREAM(bronze.west) WHERE id > 'y'"
    )
    assert "would undo the repair, discard or expiry" in error_of(shop, full_refresh=True)
    shop.update(full_refresh=True, drop_decisions=True, reason="a test")
    assert shop.differences() == []


def test_a_refresh_stops_where_a_row_with_no_source_has_other_values(shop):
    query = "SELECT DISTINCT id, int(n) * {} AS n FROM bronze.west"
    declare(shop, EAST, flow("backfill", query.format(1), once=True))
    decide(shop)
    declare(shop, EAST, flow("backfill", query.format(-1), once=True))
    assert "no longer gives rows with the same values" in error_of(shop, full_refresh=True)


def test_the_held_rows_of_an_earlier_feed_are_not_taken_for_those_of_the_next(shop):
    declare(shop, **FROM_WEST)
    decide(shop)
    declare(shop, query="SELECT * FROM bronze.east")
    shop.update(full_refresh=True)
    erase(shop, "silver.t", "id = 'y'")
    assert (shop.rows("silver.t", "id"), shop.rows("bronze.west", "id")) == (["a", "b", "c"], ["x", "z"])


@pytest.mark.parametrize(
    "before, after",
    [
        ("SELECT id, n FROM bronze.east WHERE id = 'a'", ["id = 'c'", "id = 'a'"]),
        ("SELECT id, n FROM bronze.east", ["id = 'a'", "id <> 'a'"]),
    ],
)
def test_a_query_that_is_split_into_branches_is_not_paired_by_guess(shop, before, after):
    declare(shop, query=before)
    land(shop)
    shop.update()
    declare(shop, query=" UNION ALL ".join(f"SELECT * FROM STREAM(bronze.east) WHERE {one}" for one in after))
    assert "may bring the same rows again" in error_of(shop)


def test_a_flow_that_may_take_over_the_rows_of_an_edited_one_is_refused(shop):
    declare(shop, **FROM_WEST)
    land(shop)
    shop.update()
    narrow = "SELECT * FROM bronze.west WHERE id = 'x'"
    declare(shop, query=narrow)
    shop.update()
    declare(shop, flow("others", narrow.replace("=", "<>")), query=narrow)
    assert "may bring the same rows again" in error_of(shop)
    assert [shop.update(**request)["silver.t"].status for request in ({"full_refresh": True}, {})] == [
        "updated",
        "unchanged",
    ]
    assert shop.rows("silver.t", "id") == ["x", "z"]


def test_a_flow_that_reads_the_same_files_through_a_new_table_repeats_no_row_and_undoes_no_decision(shop):
    declare(shop, EAST, WEST)
    decide(shop)
    declare(shop, EAST, flow("pacific"), more='dq.ingest("bronze.pacific", "./west/")')
    assert "may bring the same rows again" in error_of(shop)
    assert "would undo the repair, discard or expiry" in error_of(shop, full_refresh=True)


def test_a_stream_in_place_of_a_flow_that_read_its_table_whole_is_refused(shop):
    declare(shop, EAST, flow("history", "SELECT DISTINCT * FROM bronze.west", once=True))
    land(shop)
    shop.update()
    declare(shop, EAST, WEST)
    assert "may bring the same rows again" in error_of(shop)


def test_a_flow_with_other_rows_follows_one_that_is_kept_to_run_once(shop):
    old = "SELECT * FROM bronze.west WHERE id = 'x'"
    declare(shop, EAST, flow("old", old))
    land(shop)
    shop.update()
    declare(shop, EAST, flow("old", old, once=True), flow("new", "SELECT * FROM bronze.west WHERE id <> 'x'"))
    shop.update()
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "c", "x", "z"], [])


def test_a_rebuild_that_nobody_asked_for_runs_no_flow_again_over_newer_rows(shop):
    flows = flow("east", "SELECT * FROM silver.w"), flow("west", once=True)
    declare(shop, *flows, more=MIDDLE.format("SELECT * FROM bronze.east"))
    land(shop)
    shop.update()
    shop.update("silver.w", full_refresh=True)
    assert shop.update()["silver.t"].status == "updated"
    shop.land("id,n / late,1", "west")
    shop.update("silver.w", full_refresh=True)
    assert "have changed since it ran once" in error_of(shop)
    assert shop.rows("silver.t", "id") == ["a", "c", "x", "z"]


def test_a_removed_flows_sensitive_column_stays_masked(shop):
    def declare_with_secrets(*flows, **options):
        declare(shop, *flows, **options)
        file = shop.root / "pipelines/p.py"
        file.write_text(file.read_text().replace('"west")', '"west", sensitive="id")', 1))

    declare_with_secrets(EAST, WEST)
    shop.land("id,n / a,1", "east")
    shop.land("id,n / hush,-1", "west")
    shop.update()
    declare_with_secrets(EAST)
    for command in (["show"], ["list"], ["repair", "--where", "n < 0", "--set", "n = 1", "--reason", "x"]):
        result = shop.dq("quarantine", command[0], "silver.t", *command[1:])
        assert (result.status, "sensitive=" in result.err, "hush" in result.out) == (2, True, False), command
    assert "sensitive=" in error_of(shop)
    declare_with_secrets(EAST, sensitive="id")
    shop.update()
    assert "***" in shop.dq("quarantine", "show", "silver.t").out


def test_an_erasure_is_unfinished_while_a_removed_flow_has_joined_its_value_in(shop):
    table = '@dq.table(name="silver.t")\ndef t(): return "SELECT * FROM bronze.east"\n'
    view = '@dq.temporary_view(name="v")\ndef v(): return "SELECT * FROM bronze.west"\n'
    joined = flow("joined", "SELECT v.id, e.n FROM bronze.east e LEFT JOIN v ON v.n = '4'")
    shop.declare(table + view + joined, BRONZE)
    land(shop)
    shop.update()
    shop.declare(table, BRONZE)
    shop.update()
    assert list(erase(shop, "bronze.west", "id = 'x'").unfinished) == ["silver.t"]


def test_a_row_that_cannot_be_traced_is_erased_where_its_flow_read_it(shop):
    declare(shop, EAST, flow("history", "SELECT DISTINCT * FROM bronze.west", once=True))
    land(shop)
    shop.update()
    with pytest.raises(ProjectError, match=r"Erase them in bronze\.west first"):
        erase(shop, "silver.t", "id = 'x'")
    assert list(erase(shop, "bronze.west", "id = 'x'").unfinished) == ["silver.t"]
    shop.update(full_refresh=True)
    assert erase(shop, "silver.t", "id = 'x'").unfinished == {}
    assert shop.rows("silver.t", "id") == ["a", "c", "z"]


@pytest.mark.parametrize("first, later", [([EAST, WEST], [EAST]), ([WEST], [EAST, WEST])], ids=["removed", "added"])
def test_a_recovery_with_no_record_of_the_flows_loses_nothing_unasked(shop, first, later):
    declare(shop, *first)
    decide(shop)
    declare(shop, *later)
    shop.update()
    before = shop.rows("silver.t", "id n")
    (shop.lake / "_dq/standing/silver.t.json").unlink()
    remove_tree(shop.lake / "system/ledger")
    [result] = [one for one in recover(shop.start(), [], "a test") if one.table == "silver.t"]
    assert (result.action, bool(result.lost), shop.rows("silver.t", "id n")) == ("stopped", True, before)
    assert [one.error for one in recover(shop.start(), [], "a test", accept_loss=True) if one.error] == []
    assert shop.differences() == []
