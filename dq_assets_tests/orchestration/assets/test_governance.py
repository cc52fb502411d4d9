import dagster as dg
import pytest

from dq_assets import load_definitions
from dq_assets_tests.governance.stores import retire, store


@pytest.mark.slow
def test_loaded_definitions_pick_up_a_stored_rule_and_report_it_in_one_check(shop, instance):
    shop.silver('expect("governed_rules", "true")')
    shop.land("amount / 1 / -1")
    job = load_definitions(shop.root).resolve_job_def("shop_update")

    def check():
        result = job.execute_in_process(instance=instance)
        [found] = [one for one in result.get_asset_check_evaluations() if one.check_name == "governed_rules_"]
        return found

    store(shop, "freshness", "amount > 0", "quarantine")
    failed = check()
    assert (failed.passed, failed.description) == (False, "Rows failed in batch 1. freshness: 1 of 2.")
    assert shop.held("amount") == ["-1"]
    retire(shop, "freshness")
    assert check().passed


def test_a_backtest_is_a_job(shop, instance):
    shop.silver()
    shop.land("amount / 1 / -1")
    shop.update()
    job = load_definitions(shop.root).resolve_job_def("shop_backtest")
    config = {"table": "silver.t", "name": "positive", "condition": "amount > 0"}
    result = job.execute_in_process(dg.RunConfig(ops={"backtest": {"config": config}}), instance)
    [output] = [event for event in result.all_events if event.is_successful_output]
    metadata = output.step_output_data.metadata
    assert [metadata[name].value for name in ("rows", "newly_held", "released")] == [2, 1, 0]
    assert metadata["by_file"].records[0].data["file"] == "landing/001.csv"
    assert shop.held() == []
