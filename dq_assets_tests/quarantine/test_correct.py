"""`dq correct` changes written rows through their table's rules, and for good."""

from dataclasses import replace

import pytest

from dq_assets.audit.trace import trace
from dq_assets.errors import DqError
from dq_assets.quarantine.correct import correct

POSITIVE = "expect_or_quarantine('positive', 'n > 0')"
READER = '@dq.table(name="silver.u")\ndef u(): return "SELECT id, n FROM silver.t"'
FEED = {"schema": "id INT, seq INT, n INT", "keys": "id", "sequence_by": "seq"}


def load(shop, lines, *rules, header="id,seq,n", **options):
    shop.silver(POSITIVE, *rules, more=READER, **{"schema": "id INT, seq INT, n INT", **options})
    shop.land(f"{header} / {lines}")
    shop.update()


def corrected(shop, where, *assignments, columns="id n", name="silver.u"):
    """The rows after the next run, which a full refresh must leave as they are."""
    correct(*shop.on(), where, assignments, "a typing error")
    shop.update()
    rows = shop.rows(name, columns)
    assert shop.differences() == []
    shop.update(full_refresh=True)
    assert (shop.rows(name, columns), shop.differences()) == (rows, [])
    return rows


@pytest.mark.parametrize("options", [{}, FEED, {**FEED, "ignore_null_updates": True}])
@pytest.mark.slow
def test_a_correction_goes_downstream_and_builds_on_a_repair_and_on_another(shop, options):
    load(shop, "1,1,10 / 2,1,-20 / 3,1,30", **options)
    shop.repair("true", "n = 20")
    shop.replay()
    assert corrected(shop, "id < 3", "n = n + 1") == [(1, 11), (2, 21), (3, 30)]
    assert corrected(shop, "n = 11", "n = n * 2") == [(1, 22), (2, 21), (3, 30)]
    [journey] = trace(*shop.on(), "id = 1", 5).rows
    [step] = [one for one in journey.steps if one.status == "corrected"]
    assert [(one["before"], one["after"]) for one in step.history] == [
        ({"n": "10"}, {"n": "11"}),
        ({"n": "11"}, {"n": "22"}),
    ]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("n = n - 15", '1 would fail the rule "positive"'),
        ("n = 'many'", '2 would fail the rule "n_type"'),
        ("id = 3", "have the key of another row"),
        ("m = 1", 'sets "m", which the table does not have'),
    ],
)
def test_a_correction_that_would_lose_a_row_changes_nothing(shop, assignment, message):
    load(shop, "1,1,10 / 2,1,20 / 3,1,30", **FEED)
    with pytest.raises(DqError, match=message):
        correct(*shop.on(), "id < 3", [assignment], "a slip")
    assert (shop.rows("silver.t", "n"), shop.held(), shop.gate().is_closed) == ([10, 20, 30], [], False)


@pytest.mark.parametrize("scd_type", [1, 2])
@pytest.mark.slow
def test_a_correction_cannot_turn_a_row_into_a_delete(shop, scd_type):
    load(shop, "1,1,10", **FEED, apply_as_deletes="n = 1", scd_type=scd_type)
    with pytest.raises(DqError, match="would be a delete"):
        correct(*shop.on(), "true", ["n = 1"], "a slip")


@pytest.mark.slow
def test_a_correction_that_closes_a_held_row_among_events_is_no_delete(shop):
    options = {**FEED, "apply_as_truncates": "n = 99"}
    load(shop, "1,1,-10", "quarantine(close_superseded=False)", **options)
    shop.land("id,seq,n / 1,2,20")
    shop.update()
    shop.silver(POSITIVE, **options)
    correct(*shop.on(), "true", ["n = 21"], "a typing error")
    assert (shop.rows("silver.t", "n"), shop.held("_status")) == ([21], ["replayed", "superseded"])


def test_a_dry_run_shows_the_change_and_makes_none(shop):
    load(shop, "1,1,10")
    run, table = shop.on()
    result = correct(replace(run, is_dry=True), table, "true", ["n = 12"], None)
    assert [(one["before"], one["after"]) for one in result.changes] == [("10", "12")]
    assert (result.corrected, shop.rows("silver.t", "n"), shop.held()) == (1, [10], [])


def test_a_row_that_gets_another_key_gives_way_to_the_one_that_it_had_replaced(shop):
    load(shop, "1,1,10 / 1,2,20", **FEED)
    assert corrected(shop, "true", "id = 2") == [(1, 10), (2, 20)]


@pytest.mark.slow
def test_one_of_the_rows_of_a_source_row_is_corrected_alone(shop):
    load(shop, "1,1,10-20-20", query="SELECT id, seq, explode(split(n, '-')) AS n FROM bronze.t")
    assert corrected(shop, "n = 10", "n = 11") == [(1, 11), (1, 20), (1, 20)]


@pytest.mark.parametrize("ingest", [{"on_changed_file": "replace"}, {"snapshot": True}])
@pytest.mark.slow
def test_decisions_pass_to_an_unchanged_row_that_has_to_be_loaded_anew(shop, ingest):
    query = "SELECT id, n, _source_line AS line FROM bronze.t"
    shop.silver(POSITIVE, schema="id INT, n INT, line INT", keys="id", query=query, more=READER, ingest=ingest)
    shop.write("landing/a.csv", "id,n\n1,10\n2,-20\n3,30\n")
    shop.update()
    shop.discard("id = 2")
    correct(*shop.on(), "id = 1", ["n = 11"], "a typing error")
    correct(*shop.on("silver.u"), "id = 3", ["n = 33"], "a typing error")
    shop.update()
    for first in ("4,40\n0,too,long", "4,41"):
        shop.write("landing/a.csv", f"id,n\n{first}\n1,10\n2,-20\n3,30\n")
        shop.update("bronze.t")
    for full_refresh in (False, True):
        shop.update(full_refresh=full_refresh)
        assert (shop.rows("silver.u", "id n"), shop.differences()) == ([(1, 11), (3, 33), (4, 41)], [])
        assert "open" not in shop.held("_status")


@pytest.mark.slow
def test_a_version_in_a_history_is_corrected_with_all_its_events(shop):
    options = {"scd_type": 2, "apply_as_deletes": "op = 'D'", **FEED}
    load(
        shop,
        "1,1,10,I / 1,2,10,U / 1,3,30,U",
        "expect_or_drop('known', 'op IS NOT NULL')",
        header="id,seq,n,op",
        **options,
    )
    assert corrected(shop, "__START_AT = 1", "n = 11", columns="n __START_AT __END_AT", name="silver.t") == [
        (11, 1, 3),
        (30, 3, None),
    ]
