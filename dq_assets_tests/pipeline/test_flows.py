"""Several flows into one table. The bronze tables number their rows alike, so a bare number names no row."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets.audit.trace import trace
from dq_assets.erasure.forget import forget
from dq_assets_tests.projects import counts, failures, files_with

BRONZE = """import dq_assets as dq
dq.ingest("bronze.east", "east")
dq.ingest("bronze.west", "west")
"""
POSITIVE = '@dq.expect_or_quarantine("positive", "n > 0")'


def flow(name, query=None, **options):
    arguments = "".join(f", {key}={value!r}" for key, value in options.items())
    query = query or f"SELECT * FROM bronze.{name}"
    return f"@dq.append_flow(target='silver.t'{arguments})\ndef {name}(): return {query!r}\n"


def declare(shop, *flows, query=None, rules=POSITIVE, more="", schema="id STRING, n INT", **options):
    arguments = "".join(f", {key}={value!r}" for key, value in {"schema": schema, **options}.items())
    table = f"@dq.table(name='silver.t'{arguments})\n{rules}\ndef t(): return {query!r}\n"
    shop.declare(table + "".join(flows) + more, BRONZE)


EAST, WEST = flow("east"), flow("west")
DOWNSTREAM = """
@dq.table(name="silver.u")
@dq.expect_or_quarantine("small", "n < 10")
def u(): return "SELECT * FROM silver.t"
"""


def land(shop):
    shop.land("id,n / a,1 / b,-2 / c,30", "east")
    shop.land("id,n / x,4 / y,-5 / z,60", "west")


def ledger(shop, columns):
    return [line[1:] for line in shop.rows("system.ledger", f"table_name {columns}") if line[0] == "silver.t"]


def error_of(shop, **request):
    return str(shop.run(**request)["silver.t"].error)


def test_flows_share_the_rules_and_the_quarantine_and_each_has_its_own_counts(shop):
    declare(shop, EAST, WEST)
    land(shop)
    outcome = shop.update()["silver.t"]
    assert (counts(outcome), failures(outcome)) == ({"rows_in": 6, "written": 4, "quarantined": 2}, {"positive": 2})
    assert shop.rows("silver.t", "id _dq_flow _dq_origin_table _origin_row_id") == [
        ("a", "east", "bronze.east", 1),
        ("c", "east", "bronze.east", 3),
        ("x", "west", "bronze.west", 1),
        ("z", "west", "bronze.west", 3),
    ]
    assert shop.held("id _dq_flow _origin_row_id") == [("b", "east", 2), ("y", "west", 2)]
    shop.land("id,n / w,7", "west")
    shop.update()
    assert ledger(shop, "batch flow rows_in written quarantined") == [
        (1, "east", 3, 2, 1),
        (1, "west", 3, 2, 1),
        (2, "west", 1, 1, 0),
    ]
    rates = shop.rows("system.expectation_metrics", "name batch flow passed failed")
    assert [one[1:] for one in rates if one[0] == "positive"] == [
        (1, "east", 2, 1),
        (1, "west", 2, 1),
        (2, "west", 1, 0),
    ]
    assert (shop.update()["silver.t"].status, shop.differences()) == ("unchanged", [])


def test_the_commands_show_each_flow(shop, instance):
    declare(shop, EAST, WEST)
    shop.land("id,n / a,1 / b,2", "east")
    shop.land("id,n / x,4 / y,-5", "west")
    flows = shop.dq("run", "--json").tables["silver.t"]["flows"]
    rates = [(one["flow"], one["written"], sum(rule["failed"] for rule in one["rules"])) for one in flows]
    assert rates == [("east", 2, 0), ("west", 1, 1)]
    assert "silver.t, flow west, batch 1: held as row" in shop.dq("trace", "silver.t", "--where", "id = 'y'").out


def test_a_decision_on_a_row_is_not_taken_for_that_on_its_twin_in_the_other_flow(shop):
    declare(shop, EAST, WEST, more=DOWNSTREAM)
    land(shop)
    shop.update()
    shop.repair("id = 'b'", "n = 2")
    shop.replay()
    shop.discard("id = 'y'")
    shop.discard("id = 'c'", "silver.u")
    shop.repair("id = 'z'", "n = 6", table="silver.u")
    shop.replay("silver.u")
    for request in ({}, {"full_refresh": True}):
        shop.update(**request)
        assert shop.rows("silver.t", "id n") == [("a", 1), ("b", 2), ("c", 30), ("x", 4), ("z", 60)]
        assert shop.rows("silver.u", "id n") == [("a", 1), ("b", 2), ("x", 4), ("z", 6)]
        assert shop.held("id _status") == [("b", "replayed"), ("y", "discarded")]
        assert shop.rows("quarantine.silver_u", "id _status") == [("c", "discarded"), ("z", "replayed")]
        assert shop.differences() == []


def test_a_replay_takes_each_row_through_its_own_flows_query(shop):
    declare(shop, EAST, WEST)
    land(shop)
    shop.update()
    declare(shop, *(flow(name, f"SELECT id, int(n) * {by} AS n FROM bronze.{name}") for name, by in ORDERS))
    shop.replay()
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([1, 4, 20, 30, 60, 500], [])


ORDERS = ("east", -10), ("west", -100)


def test_a_trace_follows_one_row_and_not_its_twin(shop):
    declare(shop, EAST, WEST, more=DOWNSTREAM)
    land(shop)
    shop.update()

    def steps(table, where):
        journeys = trace(*shop.on(table), where, 10).rows
        return [
            (one.origin_table, one.origin_row_id, [(step.table, step.status) for step in one.steps]) for one in journeys
        ]

    to_u = [("bronze.west", "written"), ("silver.t", "written"), ("silver.u", "open")]
    for table in ("bronze.west", "silver.t", "silver.u"):
        assert steps(table, "id = 'z'") == [("bronze.west", 3, to_u)]
    assert [(table, row, path[1]) for table, row, path in steps("silver.t", "n < 0")] == [
        ("bronze.east", 2, ("silver.t", "open")),
        ("bronze.west", 2, ("silver.t", "open")),
    ]


@pytest.mark.parametrize("table", ["bronze.west", "silver.t"])
def test_forget_erases_one_row_and_spares_its_twin(shop, table):
    declare(shop, EAST, WEST, more=DOWNSTREAM)
    shop.land("id,n / a,1 / b,-2 / c,30", "east")
    shop.land("id,n / secret1,4 / secret2,-5 / secret3,60 / kept,2", "west")
    shop.update()
    assert forget(*shop.on(table), "id LIKE 'secret%'", "a request", lambda secrets: []).unfinished == {}
    for request in ({}, {"full_refresh": True}):
        shop.update(**request)
        assert (shop.rows("silver.t", "id"), shop.held("id")) == (["a", "c", "kept"], ["b"])
        assert (shop.rows("silver.u", "id"), shop.rows("quarantine.silver_u", "id")) == (["a", "kept"], ["c"])
        assert (shop.rows("bronze.east", "id"), shop.differences()) == (["a", "b", "c"], [])
    assert files_with(shop.lake, "secret1", "secret2", "secret3") == []


def test_the_audit_misses_a_row_although_its_twin_is_there(shop):
    declare(shop, EAST, WEST)
    land(shop)
    shop.update()
    shop.delta("silver.t").delete("id = 'x'")
    assert {table for table, _, _ in shop.differences()} == {"silver.t"}


def test_a_flow_is_added_to_a_table_with_rows_and_decisions_with_no_refresh(shop):
    declare(shop, query="SELECT * FROM bronze.east", more=DOWNSTREAM)
    land(shop)
    shop.update()
    shop.discard("id = 'c'", "silver.u")
    declare(shop, WEST, query="SELECT * FROM bronze.east", more=DOWNSTREAM)
    assert counts(shop.update()["silver.t"]) == {"rows_in": 3, "written": 2, "quarantined": 1}
    shop.repair("n < 0", "n = -n")
    shop.replay()
    for request in ({}, {"full_refresh": True}):
        shop.update(**request)
        assert shop.rows("silver.u", "id n") == [("a", 1), ("b", 2), ("x", 4), ("y", 5)]
        assert shop.rows("quarantine.silver_u", "id _status") == [("c", "discarded"), ("z", "open")]
        assert [one.origin_table for one in trace(*shop.on("silver.u"), "id = 'a'", 9).rows] == ["bronze.east"]
        assert shop.differences() == []


def test_a_removed_flows_rows_stay_and_it_goes_on_where_it_was_when_it_is_back(shop):
    declare(shop, EAST, WEST)
    land(shop)
    shop.update()
    declare(shop, EAST)
    shop.land("id,n / d,8", "east")
    shop.land("id,n / w,9", "west")
    assert 'The flow "west" is no longer declared' in " ".join(shop.update()["silver.t"].notes)
    shop.repair("id = 'y'", "n = 5")
    shop.replay()
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "c", "d", "x", "y", "z"], [])
    declare(shop, EAST, WEST)
    shop.update()
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "c", "d", "w", "x", "y", "z"], [])
    declare(shop, EAST)
    assert 'The rows of the removed flow "west" are gone.' in shop.update(full_refresh=True)["silver.t"].notes
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "c", "d"], [])


def test_only_a_full_refresh_that_was_asked_for_drops_a_removed_flows_rows(shop):
    middle = '@dq.table(name="silver.e")\ndef e(): return "SELECT * FROM bronze.east"\n'
    declare(shop, east := flow("east", "SELECT * FROM silver.e"), WEST, more=middle)
    land(shop)
    shop.update()
    declare(shop, east, more=middle)
    shop.update("silver.e", full_refresh=True)
    assert 'would lose the rows of its removed flow "west"' in error_of(shop)
    assert shop.rows("silver.t", "id") == ["a", "c", "x", "z"]


CHANGES = {
    "renamed": [EAST, flow("pacific", "SELECT * FROM bronze.west")],
    "reordered": [WEST, EAST],
    "edited": [EAST, flow("west", "SELECT id, n FROM bronze.west")],
    "names swapped": [flow("west", "SELECT * FROM bronze.east"), flow("east", "SELECT * FROM bronze.west")],
    "made one query": [flow("both", "SELECT * FROM STREAM(bronze.east) UNION ALL SELECT * FROM STREAM(bronze.west)")],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_flow_that_is_written_anew_repeats_no_row(shop, change):
    declare(shop, EAST, WEST)
    land(shop)
    shop.update()
    declare(shop, *CHANGES[change])
    shop.land("id,n / w,9", "west")
    outcome = shop.run()["silver.t"]
    if outcome.error:
        assert "may bring the same rows again" in str(outcome.error) and change == "made one query"
        shop.update(full_refresh=True)
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "c", "w", "x", "z"], [])


def test_a_flow_that_may_be_a_removed_one_in_another_shape_is_refused(shop):
    declare(shop, EAST, WEST)
    land(shop)
    shop.update()
    middle = '@dq.table(name="silver.w")\ndef w(): return "SELECT * FROM bronze.west"\n'
    declare(shop, EAST)
    shop.update()
    declare(shop, EAST, flow("cleaned", "SELECT * FROM silver.w"), more=middle)
    assert "may bring the same rows again" in error_of(shop)
    assert shop.rows("silver.t", "id") == ["a", "c", "x", "z"]


@pytest.mark.parametrize(
    "query", ["SELECT * FROM bronze.west", "SELECT min(id) AS id, max(int(n)) AS n FROM bronze.west GROUP BY id"]
)
def test_a_flow_that_runs_once_runs_again_only_in_a_full_refresh(shop, query):
    declare(shop, EAST, flow("backfill", query, once=True))
    land(shop)
    shop.update()
    shop.land("id,n / d,8", "east")
    shop.land("id,n / w,9", "west")
    shop.update()
    shop.repair("id = 'y'", "n = 5")
    shop.replay()
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "c", "d", "x", "y", "z"], [])
    if "GROUP BY" not in query:
        shop.update(full_refresh=True)
        assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "c", "d", "w", "x", "y", "z"], [])


def test_a_repair_of_a_row_that_has_no_source_outlasts_a_full_refresh(shop):
    declare(shop, EAST, flow("fixed", "SELECT * FROM VALUES ('p', 1), ('q', -1), ('r', -2) AS v(id, n)", once=True))
    shop.land("id,n / a,1", "east")
    shop.update()
    shop.repair("id = 'q'", "n = 2")
    shop.discard("id = 'r'")
    shop.replay()
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", "id n") == [("a", 1), ("p", 1), ("q", 2)]
    assert (shop.held("id _status"), shop.differences()) == ([("q", "replayed"), ("r", "discarded")], [])


UNIONS = {
    "plain": "SELECT * FROM STREAM(bronze.east) UNION ALL SELECT * FROM STREAM(bronze.west)",
    "by position": "SELECT id, n FROM STREAM(bronze.east) UNION ALL SELECT id AS a, n AS b FROM STREAM(bronze.west)",
    "in a subquery": "SELECT * FROM (SELECT * FROM STREAM(bronze.east) UNION ALL SELECT * FROM STREAM(bronze.west))",
    "in a CTE": "WITH u AS (SELECT * FROM STREAM(bronze.east) UNION ALL SELECT * FROM STREAM(bronze.west)) "
    "SELECT id, n FROM u WHERE id <> ''",
    "in a view": "SELECT * FROM STREAM(v)",
}


@pytest.mark.parametrize("shape", UNIONS)
def test_each_branch_of_a_union_all_is_a_flow(shop, shape):
    view = f"@dq.temporary_view(name='v')\ndef v(): return {UNIONS['plain']!r}\n"
    declare(shop, query=UNIONS[shape], more=view if shape == "in a view" else "")
    land(shop)
    shop.update()
    shop.land("id,n / w,9", "west")
    shop.update()
    shop.repair("id = 'y'", "n = 5")
    shop.replay()
    assert shop.rows("silver.t", "id n") == [("a", 1), ("c", 30), ("w", 9), ("x", 4), ("y", 5), ("z", 60)]
    assert ledger(shop, "batch flow rows_in")[:3] == [
        (1, "bronze.east", 3),
        (1, "bronze.west", 3),
        (2, "bronze.west", 1),
    ]
    assert shop.differences() == []


@pytest.mark.parametrize(
    "both",
    [
        "SELECT id, n FROM STREAM(bronze.east) UNION ALL SELECT upper(id), int(n) * 2 FROM STREAM(bronze.east)",
        "WITH e AS (SELECT * FROM STREAM(bronze.east)), a AS (SELECT id, n FROM e) "
        "SELECT * FROM a UNION ALL SELECT upper(id), int(n) * 2 FROM e",
    ],
    ids=["directly", "through a CTE"],
)
def test_two_flows_from_one_source_each_give_a_row_of_their_own(shop, both):
    declare(shop, query=both)
    shop.land("id,n / a,1 / b,-2", "east")
    shop.update()
    shop.repair("id = 'B'", "n = 4")
    shop.replay()
    for request in ({}, {"full_refresh": True}):
        shop.update(**request)
        assert shop.rows("silver.t", "id n") == [("A", 2), ("B", 4), ("a", 1)]
        assert (shop.held("id _status"), shop.differences()) == ([("B", "replayed"), ("b", "open")], [])


def test_a_union_of_files_with_their_columns_in_another_order_is_refused(shop):
    declare(shop, query=UNIONS["plain"], schema=None, rules="")
    shop.land("id,n / a,1", "east")
    shop.land("n,id / 4,x", "west")
    assert "would pair by position" in error_of(shop)


@pytest.mark.parametrize(
    "query", [UNIONS["plain"], "SELECT coalesce(w.id, e.id) AS id FROM bronze.west w, bronze.east e"]
)
def test_a_bigint_beside_untyped_text_is_not_rounded(shop, query):
    declare(shop, query=query, schema=None, rules="")
    shop.land("id / 1", "east")
    pq.write_table(pa.table({"id": [2**62 + 1]}), shop.write("west/ids.parquet", b""))
    assert "more digits than a double keeps" in error_of(shop)


def test_a_keys_newest_row_is_the_one_that_was_loaded_last_in_whichever_flow(shop):
    declare(shop, EAST, WEST, flow("backfill", "SELECT 'k' AS id, 99 AS n", once=True), keys="id")
    for folder, line in (("west", "k,1"), ("east", "k,2"), ("east", "j,-3"), ("west", "j,4")):
        shop.land(f"id,n / {line}", folder)
        shop.update(f"bronze.{folder}")
    shop.update()
    shop.repair("id = 'j'", "n = 3")
    shop.replay()
    for request in ({}, {"full_refresh": True}):
        shop.update(**request)
        assert (shop.rows("silver.t", "id n"), shop.differences()) == ([("j", 4), ("k", 2)], [])


def test_a_unique_rule_sees_all_the_flows_and_keeps_the_first_to_arrive(shop):
    declare(shop, EAST, WEST, rules='@dq.expect_or_quarantine("once", dq.unique("id"))')
    for folder, line in (("west", "k,1"), ("east", "k,2")):
        shop.land(f"id,n / {line}", folder)
        shop.update(f"bronze.{folder}")
    for request in ({}, {"full_refresh": True}):
        shop.update(**request)
        assert (shop.rows("silver.t", "n"), shop.held("n _status")) == ([1], [(2, "open")])


def test_a_small_flow_that_is_all_bad_closes_the_gate_beside_a_large_good_one(shop):
    declare(shop, EAST, WEST, rules=f"{POSITIVE}\n@dq.quarantine(max_rate=0.2)")
    shop.land("id,n / " + " / ".join(f"e{n},{n}" for n in range(1, 40)), "east")
    shop.land("id,n / x,-1 / y,-2", "west")
    shop.update()
    assert ["west" in cause.message for cause in shop.gate().causes] == [True]
    shop.discard("n < 0")
    assert not shop.gate().is_closed


def test_a_fail_rule_in_one_flow_writes_nothing_of_any(shop):
    declare(shop, EAST, WEST, rules='@dq.expect_or_fail("positive", "n > 0")')
    shop.land("id,n / a,1", "east")
    shop.land("id,n / x,-1", "west")
    assert "nothing was written" in error_of(shop)
    shop.update(quarantine_failures=True, reason="a test")
    assert (shop.rows("silver.t", "id"), shop.held("id"), shop.differences()) == (["a"], ["x"], [])


def test_a_flow_that_has_no_rows_yet_holds_up_no_other(shop):
    declare(shop, EAST, WEST)
    shop.land("id,n / a,1", "east")
    assert "waits for the first rows of bronze.west" in " ".join(shop.update()["silver.t"].notes)
    shop.land("id,n / x,4", "west")
    shop.update()
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["a", "x"], [])


def test_flows_match_columns_by_name_and_each_reads_its_files_by_their_own_formats(shop):
    declare(shop, EAST, WEST, schema=None, rules="")
    shop.land("id,n / a,1", "east")
    shop.land("extra,N,ID / e,4,x", "west")
    shop.update()
    assert shop.rows("silver.t", "id n extra") == [("a", "1", None), ("x", "4", "e")]
    declare(shop, EAST, WEST, schema="id STRING, n DECIMAL(9,3)", rules="")
    shop.land("id,n / b,1.500 / c,2.25", "east")
    shop.land("id;n / y;1.500 / z;2,25", "west")
    shop.update(full_refresh=True)
    assert [float(n) for _, n in shop.rows("silver.t", "id n")] == [1, 1.5, 2.25, 4, 1500, 2.25]


def test_a_bare_null_takes_the_type_that_another_flow_gives_its_column(shop):
    typed = flow("east", "SELECT id, int(n) AS n FROM bronze.east")
    declare(shop, typed, flow("west", "SELECT id, NULL AS n FROM bronze.west"), schema=None, rules="")
    shop.land("id,n / a,1", "east")
    shop.land("id,n / x,4", "west")
    shop.update()
    assert shop.rows("silver.t", "id n") == [("a", 1), ("x", None)]


def test_a_python_function_is_a_flow_too(shop):
    function = "@dq.append_flow(target='silver.t', inputs={'rows': 'bronze.west'})\n"
    declare(shop, EAST, f"{function}def west(rows): return rows.assign(id=rows['id'].str.upper())\n", engine="duckdb")
    land(shop)
    shop.update()
    shop.repair("id = 'Y'", "n = 5")
    shop.replay()
    assert (shop.rows("silver.t", "id"), shop.differences()) == (["X", "Y", "Z", "a", "c"], [])


def test_a_column_that_is_sensitive_in_one_flow_is_masked(shop):
    declare(shop, EAST, WEST)
    file = shop.root / "pipelines/p.py"
    file.write_text(file.read_text().replace('"west")', '"west", sensitive="id")', 1))
    shop.land("id,n / a,1", "east")
    shop.land("id,n / hush,-1", "west")
    shop.update()
    shown = shop.dq("quarantine", "list", "silver.t", "--json")
    assert shown.status == 0 and "hush" not in json.dumps(shown.json)
