import base64
import re
from datetime import timedelta
from xml.etree import ElementTree

import dagster as dg
import pyarrow as pa
import pytest

import dq_assets as dq
from dq_assets_tests.monitoring.histories import orders, query
from dq_assets_tests.projects import Shop


def latest(instance, name):
    key = dg.AssetCheckKey(dg.AssetKey(["silver", "t"]), name)
    record = instance.event_log_storage.get_latest_asset_check_execution_by_key([key]).get(key)
    return record and record.evaluation


@pytest.mark.slow
def test_the_monitors_are_a_run_of_assets_and_checks_and_no_part_of_an_update(shop, instance):
    shop.silver('monitor(timestamp="at", slices="country")', 'expect("freshness", "id >= 0")')
    shop.land_parquet(**pa.concat_tables([orders(range(21)), orders([21], size=30)]).to_pydict())
    shop.update("bronze.t")
    assert shop.dq("run", "silver.t").status == 0
    assert (latest(instance, "completeness"), latest(instance, "freshness").passed) == (None, True)
    result = shop.dq("monitor", "run", "--as-of", "2025-01-28", "--json")
    assert (result.status, [one["status"] for one in result.json["tables"]]) == (1, ["training", "unhealthy"])
    assert instance.get_run_by_id(result.json["run_id"]).is_success
    assert [latest(instance, name).passed for name in ("freshness_", "percent_null", "slices", "drift")] == [True] * 4
    thin = latest(instance, "completeness")
    assert (thin.passed, thin.severity.value, thin.metadata["observed"].value) == (False, "WARN", 30)
    chart = ElementTree.fromstring(base64.b64decode(re.search(r"base64,(.*)\)", thin.metadata["chart"].value)[1]))
    assert [len(chart.findall(f"{{*}}{shape}")) for shape in ("polygon", "polyline", "circle")] == [1, 1, 22]
    listed = latest(instance, "percent_null").metadata["findings"].records
    assert sorted(one.data["about"] for one in listed) == ["amount", "at", "country", "email", "id"]
    event = instance.get_latest_materialization_event(dg.AssetKey(["system", "shop", "incidents"]))
    assert event.asset_materialization.metadata["opened"].value == 1
    costs = query(shop, "SELECT * FROM system.usage WHERE table_name = 'silver.t' ORDER BY timestamp")
    assert [(one["kind"], one["rows"]) for one in costs] == [
        (kind, len(shop.rows("silver.t"))) for kind in ("update", "monitor", "profile")
    ]
    assert all(one[key] > 0 for one in costs for key in ("seconds", "cpu_seconds", "bytes_read"))


def test_checks_launched_alone_judge_for_themselves(shop):
    shop.silver()
    shop.land("a / 1")
    shop.update()
    chosen = dg.define_asset_job(
        "chosen", dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey(["silver", "t"]), "completeness"))
    )
    job = dg.Definitions.merge(dq.load_definitions(shop.root), dg.Definitions(jobs=[chosen])).resolve_job_def("chosen")
    [result] = job.execute_in_process().get_asset_check_evaluations()
    assert (result.passed, result.metadata["status"].value) == (True, "training")


def test_the_schedule_deadlines_and_two_projects_together(shop, tmp_path):
    shop.silver('monitor(deadline="0 9 * * 1-5")', more='dq.monitor("erp.t", path="erp", deadline="26h")')
    other = Shop(tmp_path / "other")
    other.write("dq.yaml", "name: other\nmonitoring: {schedule: off, exclude: '*'}\n")
    other.declare('dq.monitor("crm.t", path="theirs", deadline="0 9 * * 1-5")', "import dq_assets as dq\n")
    definitions = dg.Definitions.merge(dq.load_definitions(shop.root), dq.load_definitions(other.root))
    dg.Definitions.validate_loadable(definitions)
    schedules = {one.name: one.cron_schedule for one in definitions.schedules}
    nightly = dict.fromkeys(["shop_maintenance", "other_maintenance"], "15 3 * * *")
    assert schedules == {"shop_monitoring": "45 * * * *", **nightly}
    policies = {spec.key.path[0]: spec.freshness_policy for spec in definitions.resolve_all_asset_specs()}
    assert policies["erp"] == dg.FreshnessPolicy.time_window(timedelta(hours=26))
    assert policies["crm"] == dg.FreshnessPolicy.cron("0 9 * * 1-5", timedelta(days=1))
    # A run with nothing new would turn that badge green.
    assert policies["silver"] is None
