import signal
import socket
import subprocess
import sys
import time
import urllib.request

import dagster as dg
import pytest

import dq_assets as dq
from dq_assets.orchestration.automation import sensors
from dq_assets_tests.orchestration.dagster_ui import tick


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(sensors, "QUIET_SECONDS", 0)


def record(instance, request, status):
    """As the daemon would, for a run that ended on a closed gate."""
    tags = request.tags | {"dagster/failure_reason": "STEP_FAILURE"}
    instance.add_run(dg.DagsterRun("shop_replay", tags=tags, status=status))


@pytest.mark.slow
def test_only_a_replay_that_did_not_commit_is_tried_again_and_not_for_ever(shop, instance):
    shop.silver('expect_or_quarantine("positive", "n > 0")', "quarantine(replay_at_rows=1)")
    shop.land("n / -1")
    shop.update()
    keys = set()
    for _ in range(3):
        [request] = tick(shop, instance, "shop_replay_quarantine")
        keys.add(request.run_key)
        record(instance, request, dg.DagsterRunStatus.FAILURE)
    assert len(keys) == 3 and not tick(shop, instance, "shop_replay_quarantine")

    shop.land("n / -2")
    shop.update()
    [request] = tick(shop, instance, "shop_replay_quarantine")
    shop.replay()
    # A replay that leaves the gate closed fails its run, although it committed.
    record(instance, request, dg.DagsterRunStatus.FAILURE)
    assert not tick(shop, instance, "shop_replay_quarantine")


@pytest.mark.slow
def test_a_late_parent_brings_its_orphans_in_with_no_threshold_set(shop, instance):
    known = """expect_or_quarantine("it's known", dq.references("parent", "bronze.p.id"))"""
    gold = "@dq.materialized_view(name='gold.g')\ndef g(): return 'FROM silver.t'"
    gold += "\n@dq.materialized_view(name='gold.q')\ndef q(): return 'SELECT _status AS s FROM quarantine.silver_t'"
    shop.silver(known, more=f'dq.ingest("bronze.p", "parents")\n{gold}')
    shop.land("n,parent / 1,a")
    shop.update()
    shop.land("id / a", "parents")
    shop.update()
    [request] = tick(shop, instance, "shop_replay_quarantine")
    job = dq.load_definitions(shop.root).resolve_job_def("shop_replay")
    job.execute_in_process(request.run_config, instance, asset_selection=request.asset_selection, tags=request.tags)
    assert (shop.rows("gold.g", "n"), tick(shop, instance, "shop_replay_quarantine")) == (["1"], [])
    assert shop.rows("gold.q", "s") == ["replayed"]


def test_the_file_sensor_fires_once(shop, instance):
    shop.silver()
    shop.land("n / 1")
    broken = shop.write("landing/broken.parquet", "no")
    [request] = tick(shop, instance, "shop_new_files")
    record(instance, request, dg.DagsterRunStatus.STARTED)
    assert not tick(shop, instance, "shop_new_files")
    shop.run()
    instance.delete_run(instance.get_runs()[0].run_id)
    assert not tick(shop, instance, "shop_new_files")
    broken.unlink()
    assert len(tick(shop, instance, "shop_new_files")) == 1


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.5)


@pytest.mark.slow
def test_the_real_daemon_takes_a_new_file_and_replays_until_the_quarantine_is_empty(shop, instance):
    shop.write("dq.yaml", "name: shop\nsensor_interval: 1\nmonitoring: {schedule: off}\n")
    shop.silver(
        'expect_or_quarantine("known", "name IS NOT NULL")',
        "quarantine(replay_at_rows=100)",
        query="SELECT t.id, p.name FROM bronze.t t LEFT JOIN bronze.p p USING (id)",
        more='dq.ingest("bronze.p", "p")',
    )
    shop.land("id / 1 / 2")
    shop.land("id,name / 1,ada", "p")
    shop.update()
    assert shop.held("_status") == ["open"]
    shop.land("id,name / 2,ben", "p")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "dq_assets", "ui", "--port", str(port), "--project", shop.root]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            succeeded = dg.RunsFilter(job_name="shop_replay", statuses=[dg.DagsterRunStatus.SUCCESS])
            eventually(lambda: instance.get_runs(succeeded) or ui.poll() is not None)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"http://127.0.0.1:{port}/server_info") as response:
                assert response.status == 200
        finally:
            ui.send_signal(signal.SIGTERM)
            output = ui.communicate(timeout=60)[0]
    assert (ui.returncode, output.splitlines()[-1]) == (0, "Stopped.")
    assert (shop.held("_status"), shop.rows("silver.t", "name")) == (["replayed"], ["ada", "ben"])
    launched = sorted(run.tags["dagster/sensor_name"] for run in instance.get_runs())
    assert launched == ["shop_new_files", "shop_replay_quarantine"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
