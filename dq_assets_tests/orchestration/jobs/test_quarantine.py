import dagster as dg
import pytest

import dq_assets as dq
from dq_assets_tests.clocks import clock_back

RULES = 'expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.1)"


def launch(shop, instance, job, **steps):
    config = {"ops": {name: {"config": values} for name, values in steps.items()}}
    definition = dq.load_definitions(shop.root).resolve_job_def(f"shop_{job}")
    return definition.execute_in_process(config, instance, raise_on_error=False)


def shown(instance):
    """The quarantine asset's metadata, and whether the gate's check passes."""
    event = instance.get_latest_materialization_event(dg.AssetKey(["quarantine", "silver_t"]))
    gate = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(dg.AssetKey(["silver", "t"]), "gate"))
    return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}, gate.evaluation.passed


@pytest.mark.slow
def test_an_incident_is_closed_with_jobs_alone(shop, instance):
    shop.silver(*RULES)
    shop.land("n / 1 / -1 / -2")
    shop.update()
    mend = {"table": "silver.t", "where": "n = -1", "set": ["n = 5"], "reason": "a slip", "user": "Ann"}
    assert launch(shop, instance, "repair", repair={**mend, "dry_run": True}).success
    assert shop.held("_repairs") == [None, None]
    assert launch(shop, instance, "repair", repair=mend).success
    metadata, is_open = shown(instance)
    assert (metadata["open"], metadata["repaired"], is_open) == (2, 1, False)
    assert {"open_by_rule", "open_by_age", "open_by_file", "common_values", "sample"} <= metadata.keys()
    assert launch(
        shop, instance, "discard", discard={"table": "silver.t", "where": "n = -2", "reason": "a test"}
    ).success
    assert launch(shop, instance, "replay_table", replay={"table": "silver.t", "dry_run": True}).success
    assert shop.rows("silver.t", "n") == ["1"]
    assert launch(
        shop, instance, "replay_table", replay={"table": "silver.t", "where": "n = 5", "reason": "mended"}
    ).success
    metadata, is_open = shown(instance)
    assert (shop.rows("silver.t", "n"), metadata["open"], metadata["discarded"], is_open) == (["1", "5"], 0, 1, True)
    log = shop.audit_log("action reason user run_id")
    assert [entry[:2] for entry in log] == [("repair", "a slip"), ("discard", "a test"), ("replay", "mended")]
    assert log[0][2] == "Ann" and instance.get_run_by_id(log[0][3]).job_name == "shop_repair"


def test_a_mistake_in_the_config_is_told_and_changes_nothing(shop, instance):
    shop.silver(*RULES)
    shop.land("n / -1")
    shop.update()
    with pytest.raises(dg.DagsterInvalidConfigError, match="not in enum"):
        launch(shop, instance, "discard", discard={"table": "silver.x", "where": "true", "reason": "r"})
    result = launch(shop, instance, "discard", discard={"table": "silver.t", "where": "m = 1", "reason": "r"})
    assert 'the column "m"' in result.get_step_failure_events()[0].step_failure_data.error.message
    assert shop.held("_status") == ["open"]


def test_the_schedule_launches_an_expiry_only_when_a_row_is_due(shop, instance):
    def requests():
        schedule = dq.load_definitions(shop.root).resolve_schedule_def("shop_expiry")
        return schedule.evaluate_tick(dg.build_schedule_context(instance)).run_requests

    shop.silver(RULES[0], 'quarantine(expire_after="1d")')
    shop.land("n / -1")
    with clock_back(23):
        shop.update()
    assert not requests()
    shop.silver(RULES[0], 'quarantine(max_rate=0.1, expire_after="22h")')
    assert len(requests()) == 1
    result = launch(shop, instance, "expire")
    assert result.success and not requests()
    metadata, is_open = shown(instance)
    assert (metadata["expired"], is_open) == (1, False)
    assert any(log.level == 30 and "expired: 1" in log.user_message for log in instance.all_logs(result.run_id))


@pytest.mark.slow
def test_a_table_s_step_takes_its_request_from_the_launchpad(shop, instance):
    shop.silver('expect_or_fail("positive", "n > 0")')
    shop.land("n / 1 / -1")
    assert not launch(shop, instance, "update").success
    assert not launch(shop, instance, "update", update_silver_t={"quarantine_failures": True}).success
    assert launch(shop, instance, "update", update_silver_t={"quarantine_failures": True, "reason": "known"}).success
    assert (shop.rows("silver.t", "n"), shop.audit_log("action reason")) == (["1"], [("quarantine_failures", "known")])
    with pytest.raises(dg.DagsterInvalidConfigError, match="full_refresh"):
        launch(shop, instance, "update", update_silver_t={"full_refresh": "yes"})
