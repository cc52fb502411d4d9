"""`dq ui` itself, stopped at the worst moment, and asked what it shows."""

import json
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager

import dagster as dg
import pytest

from dq_assets_tests.orchestration.automation.test_sensors import eventually
from dq_assets_tests.receivers import free_port

TOTAL = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT sum(n) AS total FROM silver.t"'
SHOWN = """{ assetNodes(assetKeys: [{path: ["silver", "t"]}, {path: ["gold", "g"]}]) {
  assetKey { path } staleStatus
  assetChecksOrError { ... on AssetChecks { checks { name executionForLatestMaterialization { status } } } }
} }"""


@contextmanager
def serving(shop, *command):
    arguments = [sys.executable, "-m", "dq_assets", *command, "--project", shop.root]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            yield server
        finally:
            server.send_signal(signal.SIGINT)


def shown(port):
    """Of each table, whether it is in sync, and the checks that have been evaluated."""
    body, headers = json.dumps({"query": SHOWN}).encode(), {"Content-Type": "application/json"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(f"http://127.0.0.1:{port}/graphql", body, headers)) as response:
        nodes = json.load(response)["data"]["assetNodes"]
    return {
        ".".join(node["assetKey"]["path"]): (
            node["staleStatus"],
            {
                check["name"]: execution["status"]
                for check in node["assetChecksOrError"]["checks"]
                if (execution := check["executionForLatestMaterialization"])
            },
        )
        for node in nodes
    }


@pytest.mark.slow
def test_a_run_that_was_starting_fails_and_a_busy_folder_loads_after_the_restart(shop, instance):
    def has_run(status):
        return instance.get_runs(dg.RunsFilter(statuses=[status]))

    def keep_landing():
        while not done.wait(1):
            shop.land("n / 0")

    shop.write("dq.yaml", "name: shop\nsensor_interval: 1\nmonitoring: {schedule: off}\n")
    shop.silver('expect_or_quarantine("positive", "n >= 0")', schema="n INT", more=TOTAL)
    shop.land("n / 1 / 2 / -3")
    with serving(shop, "daemon") as daemon:
        while not (starting := has_run(dg.DagsterRunStatus.STARTING)):
            assert daemon.poll() is None and not has_run(dg.DagsterRunStatus.SUCCESS)
            time.sleep(0.1)
        daemon.kill()
    done, port = threading.Event(), free_port()
    with serving(shop, "ui", "--port", str(port)):
        threading.Thread(target=keep_landing, daemon=True).start()
        try:
            eventually(lambda: has_run(dg.DagsterRunStatus.STARTED), 300)
            [sensor] = [state for state in instance.all_instigator_state() if state.name == "shop_new_files"]
            instance.stop_sensor(sensor.instigator_origin_id, sensor.selector_id, None)
        finally:
            done.set()
        eventually(lambda: has_run(dg.DagsterRunStatus.SUCCESS), 300)
        assert instance.get_run_by_id(starting[0].run_id).is_failure and shop.rows("gold.g", "total") == [3]
        before = shown(port)
        assert (before["gold.g"][0], before["silver.t"][1]["positive"]) == ("FRESH", "FAILED")
        shop.repair("n = -3", "n = 30")
        assert shop.dq("replay", "silver.t").status == 0
        assert shown(port) == {"silver.t": before["silver.t"], "gold.g": ("STALE", before["gold.g"][1])}
