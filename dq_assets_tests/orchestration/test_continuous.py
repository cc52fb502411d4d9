"""A continuous run in Dagster, and the ways in which it ends."""

import json
import queue
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

import dq_assets as dq
from dq_assets.orchestration import internals
from dq_assets_tests.orchestration.dagster_ui import evaluate, shown_checks, unsynced

pytestmark = pytest.mark.slow
SILVER, PATIENCE = dg.AssetKey(["silver", "t"]), 120
COMMAND = """
    import sys
    from dq_assets.cli.app import invoke
    invoke(["run", "--continuous", "--json", "--project", *sys.argv[1:]])
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def statuses(instance):
    return [run.status.value for run in instance.get_runs() if run.job_name == "shop_continuous"][::-1]


def test_it_shows_each_batch_takes_up_an_edit_and_ends_when_it_is_terminated_in_the_ui(shop, instance):
    shop.silver('expect("small", "n < 2")', schema="n INT")
    shop.land("n / 1")
    updates, warnings, stop = queue.Queue(), [], threading.Event()
    project, check = dq.open_project(shop.root, on_warning=warnings.append), dg.AssetCheckKey(SILVER, "small")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.run, continuous=True, on_update=updates.put, stop=stop)
        try:
            run_id = updates.get(timeout=PATIENCE).run_id
            assert until(lambda: internals.last_evaluations(instance, [check]))[0].passed
            shop.land("n / 2")
            assert "A continuous run takes in bronze.t" in evaluate(shop, instance, "shop_new_files").skip_message
            assert [(one.table, one.written) for one in updates.get(timeout=PATIENCE).tables][1] == ("silver.t", 1)
            [failed] = until(lambda: [one for one in internals.last_evaluations(instance, [check]) if not one.passed])
            latest, _ = instance.fetch_materializations(SILVER, limit=5).records
            assert (latest.run_id, failed.target_materialization_data.storage_id) == (run_id, latest.storage_id)
            shop.declare("def broken(")
            until(lambda: warnings)
            assert "does not load" in warnings[0] and statuses(instance) == ["STARTED"]
            shop.silver('expect_or_drop("small", "n < 2")', schema="n INT")
            run_id = updates.get(timeout=PATIENCE).run_id
            shop.land("n / 3")
            assert updates.get(timeout=PATIENCE).tables[1].dropped == 1
            # As the UI's button does.
            instance.run_coordinator.cancel_run(run_id)
            assert running.result(PATIENCE).run_id == run_id
        finally:
            stop.set()
    assert statuses(instance) == ["SUCCESS", "CANCELED"] and shop.differences() == []
    shown = shown_checks(shop, instance)
    assert (shown["gate"][0], shown["small"][0], unsynced(shop, instance)) == (True, False, {})


def test_a_signal_ends_the_run_and_the_next_command_tidies_up_after_a_kill(shop, instance):
    slow = """
        @dq.table(name="silver.slow", inputs={"rows": "bronze.t"})
        def slow(rows):
            import time
            if len(rows) > 1:
                open(__file__ + ".busy", "w").close()
                time.sleep(600)
            return rows
    """
    shop.silver(more=slow)
    shop.land("n / 1")
    with shop.spawn(COMMAND, "bronze.t") as killed:
        assert [one["table"] for one in json.loads(killed.stdout.readline())["tables"]] == ["bronze.t"]
        killed.kill()
    shop.land("n / 2")
    assert statuses(instance) == ["STARTED"] and evaluate(shop, instance, "shop_new_files").run_requests
    shop.land("n / 3")
    with shop.spawn(COMMAND) as process:
        try:
            until((shop.root / "pipelines/p.py.busy").exists)
            process.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert statuses(instance) == ["FAILURE", "SUCCESS"] and shop.differences() == []
    assert shop.rows("bronze.t", "n") == ["1", "2", "3"] and shop.gate("silver.slow").causes == []


def test_it_takes_no_option_that_is_for_one_update(shop):
    shop.silver()
    result = shop.dq("run", "--continuous", "--full-refresh")
    assert result.status == 2 and "--continuous takes no --full-refresh" in result.err
