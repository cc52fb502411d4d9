"""`dq constraints` on tables that already have rows."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

from dq_assets.audit.trace import trace
from dq_assets.errors import DataError
from dq_assets.governance.constraints.apply import apply_constraints
from dq_assets.storage.delta import constraints
from dq_assets_tests.projects import fates

SCHEMA = "id INT, amount INT"
SANE = "constraint('sane', 'amount >= 0')"
READER = """
    @dq.table(name="gold.t")
    def gold(): return "SELECT * FROM silver.t"
"""


def dirty(shop, *rules, **options):
    shop.silver(schema=SCHEMA, **options)
    shop.land("id,amount / 1,5 / 2,-5 / 3, / ,7")
    shop.update()
    shop.silver(SANE, *rules, schema=SCHEMA.replace("id INT", "id INT NOT NULL"), **options)


def move(shop, name="silver.t"):
    return apply_constraints(*shop.on(name), True, "cleaning up")


def write_as_another(shop, **values):
    schema = pa.schema(shop.delta("silver.t").schema().to_arrow())
    write_deltalake(shop.delta("silver.t"), pa.Table.from_pylist([values], schema), mode="append")


def test_check_and_apply_report_a_dirty_table_and_change_nothing(shop):
    dirty(shop)
    version = shop.delta("silver.t").version()
    for command in ("check", "apply"):
        result = shop.dq("constraints", command, "--json")
        [table] = result.json["tables"]
        assert (result.status, table["status"], table["rows"], table["violating_rows"]) == (1, "dirty", 4, 3)
        found = {one["name"]: (one["violations"], [row["id"] for row in one["sample"]]) for one in table["constraints"]}
        assert found == {"id_not_null": (1, [None]), "sane": (2, [2, 3])}
        assert table["protocol_upgrade"] == {"before": 2, "after": 3, "feature": None}
    assert (shop.delta("silver.t").version(), shop.delta("silver.t").protocol().min_writer_version) == (version, 2)


def test_offenders_move_to_the_quarantine_and_come_back_once_everywhere(shop):
    dirty(shop, "quarantine(max_rate=0.8)", more=READER)
    assert (move(shop).quarantined, shop.rows("silver.t", "id"), shop.differences()) == (3, [1], [])
    assert shop.held("id _failed_rules") == [(None, ["id_not_null"]), (2, ["sane"]), (3, ["sane"])]
    ledger = [line for line in shop.rows("system.ledger") if line["kind"] == "constrain"]
    assert [(line["rows_in"], line["quarantined"], line["deleted"]) for line in ledger] == [(3, 3, 3)]
    assert not shop.gate().is_closed
    for values in ({"id": 9, "amount": -1}, {"amount": 1}):
        with pytest.raises((DeltaError, pa.ArrowInvalid)):
            write_as_another(shop, **values)
    [journey] = trace(*shop.on(), "id = 2", 5).rows
    assert [(step.table, step.status) for step in journey.steps][:2] == [("bronze.t", "written"), ("silver.t", "open")]
    shop.repair("id = 2", "amount = 5")
    assert fates(shop.replay()) == {"replayed": 1, "still_open": 2}
    shop.update()
    assert (shop.rows("gold.t", "id amount"), shop.differences()) == ([(1, 5), (2, 5)], [])
    assert shop.update()["gold.t"].status == "unchanged"
    shop.update(full_refresh=True)
    assert (shop.rows("gold.t", "id"), shop.held("_status")) == ([1, 2], ["open", "open", "replayed"])


@pytest.mark.slow
def test_an_offender_that_came_in_by_a_repair_keeps_it(shop):
    shop.silver(schema=SCHEMA)
    shop.land("id,amount / one,-5")
    shop.update()
    shop.repair("true", "id = 1")
    shop.replay()
    shop.silver(SANE, schema=SCHEMA)
    move(shop)
    assert (shop.held("_status _failed_rules"), shop.differences()) == ([("open", ["sane"])], [])
    shop.repair("true", "amount = 5")
    shop.replay()
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", "id amount") == [(1, 5)]


@pytest.mark.slow
def test_an_offender_comes_back_without_its_siblings(shop):
    query = "SELECT id, amount FROM bronze.t LATERAL VIEW explode(split(amounts, ' ')) AS amount"
    shop.silver(schema=SCHEMA, query=query)
    shop.land("id,amounts / 1,1 -2 3")
    shop.update()
    shop.silver(SANE, schema=SCHEMA, query=query)
    move(shop)
    shop.repair("true", "amount = 2")
    shop.replay()
    assert (shop.rows("silver.t", "amount"), shop.differences()) == ([1, 2, 3], [])


@pytest.mark.slow
def test_an_offender_from_another_writer_can_be_repaired_and_replayed(shop):
    shop.silver(schema=SCHEMA, more=READER)
    shop.land("id,amount / 1,5")
    shop.update()
    write_as_another(shop, id=2, amount=-5)
    shop.silver(SANE, schema=SCHEMA, more=READER)
    move(shop)
    shop.update(full_refresh=True)
    assert (fates(shop.replay()), shop.differences()) == ({"still_open": 1}, [])
    shop.repair("true", "amount = 6")
    assert fates(shop.replay()) == {"replayed": 1}
    shop.update()
    assert (shop.rows("gold.t", "id amount"), shop.differences()) == ([(1, 5), (2, 6)], [])


@pytest.mark.slow
def test_a_row_that_slips_in_while_a_constraint_is_applied_undoes_that(shop, monkeypatch):
    shop.silver(schema=SCHEMA)
    shop.land("id,amount / 1,5")
    shop.update()
    shop.silver(SANE, schema=SCHEMA)
    store = constraints.store_checks
    monkeypatch.setattr(constraints, "store_checks", lambda *all: (write_as_another(shop, amount=-1), store(*all)))
    with pytest.raises(DataError, match="Another writer"):
        move(shop)
    assert "delta.constraints.sane" not in shop.delta("silver.t").metadata().configuration


@pytest.mark.slow
def test_a_dirty_materialized_view_is_refreshed(shop):
    view = "@dq.materialized_view(name='silver.t', schema='id INT, amount INT')\n{}\ndef t(): return 'FROM bronze.t'"
    shop.declare(view.format(""))
    shop.land("id,amount / 1,5 / 2,-5")
    shop.update()
    shop.declare(view.format(f"@dq.{SANE}"))
    assert (move(shop).status, shop.held("id"), shop.differences()) == ("applied", [2], [])
    assert "delta.constraints.sane" in shop.delta("silver.t").metadata().configuration


def test_a_sample_masks_what_is_sensitive(shop):
    dirty(shop, sensitive="amount")
    assert "-5" not in shop.dq("constraints", "check").out


@pytest.mark.slow
def test_list_says_what_each_rule_does_and_drop_is_on_record(shop):
    rules = [SANE, "expect('w', 'id > 0')", "expect_or_drop('d', dq.unique('id'))", "expect_or_fail('f', 'id < 9')"]
    shop.silver(*rules, schema="id INT NOT NULL, amount INT")
    shop.land("id,amount / 1,5")
    shop.update()

    def listed():
        found = shop.dq("constraints", "list", "silver.t", "--json").json["rules"]
        return {one["name"]: (one["effect"], one["binds"]) for one in found if one["kind"] != "type"}

    assert listed() == {
        "id_not_null": ("holds", "every writer"),
        "sane": ("holds", "every writer"),
        "w": ("warns", "dq-assets"),
        "d": ("drops", "dq-assets"),
        "f": ("blocks", "dq-assets"),
    }
    assert shop.dq("constraints", "drop", "silver.t", "sane").status == 2
    assert 'Did you mean "sane"?' in shop.dq("constraints", "drop", "silver.t", "sain", "--reason", "x").err
    assert shop.dq("constraints", "drop", "silver.t", "sane", "--reason", "a backfill").status == 0
    shop.update()
    assert listed()["sane"] == ("holds", "dq-assets")
    assert shop.audit_log("action reason before after") == [
        ("constraint_apply", None, {"sane": None}, {"sane": "`amount` >= 0"}),
        ("constraint_drop", "a backfill", {"sane": "`amount` >= 0"}, {"sane": None}),
    ]
