import dagster as dg
import pandas as pd
import pytest

import dq_assets as dq

SILVER, GOLD, HELD = (dg.AssetKey(key) for key in (["silver", "t"], ["gold", "g"], ["quarantine", "silver_t"]))
RULES = ('expect_or_quarantine("is positive é", "n > 0")', "quarantine(max_rate=0.4)")
MORE = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT count(*) AS n FROM silver.t"'


def materialize(definitions, instance, selection):
    job = dg.Definitions.merge(definitions, dg.Definitions(jobs=[dg.define_asset_job("chosen", selection)]))
    return job.resolve_job_def("chosen").execute_in_process(instance=instance, raise_on_error=False)


def checks(result, key=SILVER):
    return {check.check_name: check for check in result.get_asset_check_evaluations() if check.asset_key == key}


def materialized(result):
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return {event.asset_key: {name: entry.value for name, entry in event.metadata.items()} for event in events}


def test_tables_are_assets_and_rules_are_checks(shop, instance):
    shop.silver(*RULES, schema="n INT", comment="Some <b>text</b>", more=MORE)
    shop.land("n / 1 / 2 / 3 / -4")
    definitions = dq.load_definitions(shop.root)
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    assert graph.get(SILVER).child_keys == {GOLD, HELD, dg.AssetKey(["system", "shop", "table_results"])}
    assert graph.get(SILVER).description == r"Some \<b\>text\</b\>"
    result = materialize(definitions, instance, dg.AssetSelection.all())
    assets = materialized(result)
    assert result.success and len(assets) == 10
    assert (assets[SILVER]["dagster/row_count"], assets[SILVER]["failure_rate"], assets[HELD]["open"]) == (3, 0.25, 1)
    assert assets[SILVER]["dagster/column_schema"].columns[0].type == "INT"
    passed = {name: check.passed for name, check in checks(result).items()}
    others = ("n_type", "governed_rules", "new_columns", "schema_changes", "gate")
    others += ("freshness", "completeness", "percent_null")
    assert passed == {"is_positive_e": False, **dict.fromkeys(others, True)}

    # With the table's files gone, only a stored verdict can answer.
    for file in (shop.lake / "silver/t").glob("*.parquet"):
        file.unlink()
    alone = dg.AssetSelection.checks(dg.AssetCheckKey(SILVER, "is_positive_e"))
    metadata = checks(materialize(definitions, instance, alone))["is_positive_e"].metadata
    assert (metadata["passed"].value, metadata["failed"].value) == (3, 1)
    assert [record.data["n"] for record in metadata["sample"].records] == ["-4"]


def test_a_fail_rule_is_a_failed_check(shop, instance):
    shop.silver('expect_or_fail("positive", "n > 0")', more=MORE)
    shop.land("n / -1")
    result = materialize(dq.load_definitions(shop.root), instance, dg.AssetSelection.all())
    assert not result.success and not {SILVER, GOLD} & materialized(result).keys()
    for name in ("positive", "gate"):
        assert (checks(result)[name].passed, checks(result)[name].severity) == (False, dg.AssetCheckSeverity.ERROR)


@pytest.mark.slow
def test_a_gate_holds_however_gold_is_launched(shop, instance):
    shop.silver(*RULES, more=MORE)
    shop.land("n / 1 / -1")
    definitions = dq.load_definitions(shop.root)
    everything = materialize(definitions, instance, dg.AssetSelection.all())
    assert not checks(everything)["gate"].passed and HELD in materialized(everything)
    for selection in (dg.AssetSelection.assets(GOLD), dg.AssetSelection.all().without_checks()):
        result = materialize(definitions, instance, selection)
        assert "blocked by the gate of silver.t" in result.get_step_failure_events()[0].step_failure_data.error.message
    assert not (shop.lake / "gold").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("lines", "expected"), [("n / 1 / 2", [1, 2]), ("n / 1 / -1", None)])
def test_a_users_own_asset_loads_a_table_unless_its_gate_is_closed(shop, instance, lines, expected):
    @dg.asset(ins={"rows": dg.AssetIn(SILVER), "held": dg.AssetIn(HELD)})
    def mine(rows: pd.DataFrame, held: pd.DataFrame):
        return rows["n"].tolist() + held["n"].tolist()

    shop.silver(*RULES, schema="n INT")
    shop.land(lines)
    definitions = dg.Definitions.merge(dq.load_definitions(shop.root), dg.Definitions(assets=[mine]))
    for selection in (dg.AssetSelection.all(), dg.AssetSelection.assets(mine)):
        result = materialize(definitions, instance, selection)
        assert (result.output_for_node("mine") if result.success else None) == expected


@pytest.mark.slow
def test_a_users_own_asset_gets_only_the_bronze_rows_that_count(shop, instance):
    @dg.asset(ins={"rows": dg.AssetIn(["bronze", "t"])})
    def mine(rows: pd.DataFrame):
        return rows["n"].tolist()

    shop.silver(ingest={"on_changed_file": "replace"})
    for text in ("n\n1\n2\n", "n\n1\n3\n"):
        shop.write("landing/a.csv", text)
        shop.update()
    definitions = dg.Definitions.merge(dq.load_definitions(shop.root), dg.Definitions(assets=[mine]))
    assert materialize(definitions, instance, dg.AssetSelection.assets(mine)).output_for_node("mine") == ["1", "3"]


@pytest.mark.slow
def test_the_workspace_loads_the_orders_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    from dq_assets.definitions import defs

    dg.Definitions.validate_loadable(defs)
    assert dg.AssetKey(["gold", "daily_revenue"]) in defs.resolve_asset_graph().get_all_asset_keys()
    assert defs.resolve_schedule_def("orders_schedule").cron_schedule == "0 * * * *"
