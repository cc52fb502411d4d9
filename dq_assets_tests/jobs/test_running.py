import signal
import subprocess
import sys
from contextlib import contextmanager

import dagster as dg
import pytest

import dq_assets as dq
from dq_assets.jobs.queue import is_one_waiting
from dq_assets.orchestration.definitions import standalone_definitions
from dq_assets.spec.jobs import job_id
from dq_assets_tests.jobs.test_tasks import GOLD, is_running
from dq_assets_tests.orchestration.automation.test_sensors import eventually, tick

ALL = "{on_start: ops, on_success: ops, on_failure: ops}"
WAITS = """
    jobs:
      j:
        schedule: "0 2 * * *"
        notify: {on_failure: ops}
        tasks:
          - {task_key: t, command: [sh, -c, "echo $$ >> log; until [ -e go ]; do sleep 0.1; done; echo end >> log"]}
    """


@contextmanager
def launched(shop):
    command = [sys.executable, "-m", "dq_assets", "job", "run", "j", "--project", shop.root]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            shop.write("go", "")


def logged(shop):
    return (shop.root / "log").read_text().split() if (shop.root / "log").exists() else []


def definition(root):
    return dq.load_definitions(root).resolve_job_def("shop_job_j")


def test_a_job_updates_its_assets_and_tells_of_each_event_in_order(shop, instance, hook):
    shop.silver('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.2)", more=GOLD)
    shop.land("n / 1 / -1")
    shop.configure(f"""
        dagster_url: https://dagster.example.com/
        jobs:
          j:
            notify: {ALL}
            tasks:
              - {{task_key: load-it, update: [bronze.t, silver.t], notify: {ALL}}}
              - {{task_key: import, update: gold.g, depends_on: load-it, notify: {ALL}}}
              - {{task_key: job_result, triage: silver.t, depends_on: [{{task_key: load-it}}], run_if: all_done,
                  notify: {ALL}}}
        """)
    ended = shop.dq("job", "run", "j", "--json")
    assert (ended.status, ended.json["details"]["load-it"]["tables"][1]["quarantined"]) == (1, 1)
    assert [(body["event_type"], body.get("task")) for body in hook.taken] == [
        ("jobs.on_start", None),
        ("jobs.on_start", {"task_key": "load-it"}),
        ("jobs.on_failure", {"task_key": "load-it"}),
        ("jobs.on_start", {"task_key": "job_result"}),
        ("jobs.on_success", {"task_key": "job_result"}),
        ("jobs.on_failure", None),
    ]
    [run], last = instance.get_runs(), hook.taken[-1]
    assert (last["job"], last["run"]) == ({"job_id": run.job_name, "name": "j"}, {"run_id": run.run_id})
    assert (last["rows"], last["downstream"], last["next"]) == (1, ["gold.g"], "dq quarantine list silver.t")
    assert last["url"] == f"https://dagster.example.com/runs/{run.run_id}"
    assert (run.tags["dq/result"], run.tags["dq/failed"], run.tags["dq/upstream_failed"]) == (
        "FAILED",
        "load-it",
        "import",
    )
    held = instance.get_latest_materialization_event(dg.AssetKey(["quarantine", "silver_t"]))
    assert held.asset_materialization.metadata["open"].value == 1
    checks = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    results = [check.dagster_event.event_specific_data for check in checks]
    assert {one.check_name for one in results if not one.passed} == {"gate", "positive"}


@pytest.mark.slow
def test_a_retried_task_alerts_on_its_last_try_only(shop, instance, hook):
    shop.declare("""
        from pathlib import Path
        @dq.table(name="silver.t", inputs={"t": "bronze.t"})
        def t(t):
            with Path(__file__).with_name("tries").open("a+") as tries:
                tries.write("x")
                assert tries.tell() > 2
            return t
        """)
    shop.land("n / 1")
    shop.configure(f"""
        alerts:
          gates: {{when: gate_closed, notify: ops}}
        jobs:
          j:
            tasks:
              - {{task_key: flaky, update: "*", retries: 5, retry_delay: 0.1, notify: {ALL}}}
              - {{task_key: hopeless, command: [false], retries: 2, depends_on: flaky, notify: {ALL}}}
        """)
    ended = shop.dq("job", "run", "j", "--json").json
    assert {key: (ended["tasks"][key], one["tries"]) for key, one in ended["details"].items()} == {
        "flaky": ("SUCCESS", 3),
        "hopeless": ("FAILED", 3),
    }
    assert hook.news() == [
        "The task flaky of j started",
        "The task flaky of j succeeded on try 3",
        "The task hopeless of j started",
        "The task hopeless of j failed on try 3",
    ]


@pytest.mark.slow
def test_an_overrun_is_told_while_the_task_still_runs(shop, instance, hook):
    shop.ingest()
    shop.configure("""
        jobs:
          j:
            warn_after: 0.2s
            notify: {on_overrun: ops}
            tasks:
              - {task_key: quick, command: [true], warn_after: 1h, notify: {on_overrun: ops}}
              - task_key: slow
                command: [sh, -c, "until [ -e j ] && [ -e slow ]; do sleep 0.05; done"]
                timeout: 2m
                warn_after: 0.2s
                notify: {on_overrun: ops}
        """)
    hook.usual = lambda body: shop.write(body.get("task", {}).get("task_key", "j"), "") and 200
    assert shop.dq("job", "run", "j").status == 0
    assert hook.news("event_type") == ["jobs.on_duration_warning_threshold_exceeded"] * 2


@pytest.mark.slow
def test_a_second_launch_queues_and_a_run_that_is_stopped_or_killed_is_told_of(shop, instance, hook):
    shop.ingest()
    shop.configure(WAITS)
    schedule = dq.load_definitions(shop.root).resolve_schedule_def("shop_job_j__schedule")

    def scheduled():
        with dg.build_schedule_context(instance) as context:
            return len(schedule.evaluate_tick(context).run_requests)

    with launched(shop) as first:
        eventually(lambda: logged(shop))
        assert scheduled() == 1
        with launched(shop) as second:
            assert second.stderr.readline() == "Queued: another run of j is under way.\n"
            project = shop.start().project
            assert is_one_waiting(project, project.jobs["j"]) and (scheduled(), len(logged(shop))) == (0, 1)

            first.send_signal(signal.SIGTERM)
            assert first.wait() == 130 and not is_running(logged(shop)[0])
            eventually(lambda: len(logged(shop)) == 2)
            assert [(body["title"], body["details"]["result"]) for body in hook.taken] == [
                ("The job j was canceled", "CANCELED")
            ]
            second.kill()
            second.wait()
            eventually(lambda: not is_running(logged(shop)[1]), 30)
    # On S3 the dead run's lock has yet to run out.
    with shop.start().lake.lock(job_id(project.name, "j")):
        pass
    for _ in range(2):
        tick(shop, instance, "shop_alerts")
    assert hook.news() == ["The job j was canceled", "The job j never finished"]
    assert [run.status.value for run in instance.get_runs()] == ["FAILURE", "FAILURE"]


@pytest.mark.slow
def test_a_process_in_the_background_can_still_be_stopped_after_a_run(shop, instance):
    shop.ingest()
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert shop.dq("run").status == 0
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGINT, on_interrupt)


@pytest.mark.slow
def test_a_project_that_does_not_load_is_told_of_by_the_daemon_and_by_commands(shop, instance, hook, monkeypatch):
    shop.ingest()
    shop.configure(WAITS + "alerts:\n      gates: {when: gate_clsed, notify: ops}")
    with pytest.raises(dq.ProjectError):
        standalone_definitions(shop.root)
    monkeypatch.setenv("DQ_IN_DAEMON", "1")
    fallback = standalone_definitions(shop.root)
    job = fallback.resolve_job_def(fallback.resolve_schedule_def("shop_job_j__schedule").job_name)
    job.execute_in_process(instance=instance, raise_on_error=False)
    for _ in range(2):
        with dg.build_sensor_context(instance=instance) as context:
            assert "does not load" in fallback.resolve_sensor_def("shop_alerts").evaluate_tick(context).skip_message
    assert hook.news() == ["The project does not load", "The job j could not start"]
    assert (shop.dq("alerts", "send").status, shop.dq("job", "run", "j").status) == (2, 2)
    assert "gate_clsed" in hook.taken[0]["message"]
    assert hook.news("title next") == [("The job j could not start", "dq validate")]
    shop.configure(WAITS)
    shop.look()
    assert hook.news() == ["Cleared: The project loads again"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "mistake",
    [
        "schedule: 0 25 * * *",
        "jobs: {j: {schedule: often, tasks: [{task_key: t, command: [true]}]}}",
        "jobs: {j: {notify: {on_failure: [opz]}}}",
        "timezone: Europe/Pari",
        "storge: data",
        "  other: {notify: {on_failure: ops}}",
    ],
)
@pytest.mark.local_lake("it names a folder")
def test_a_mistake_in_dq_yaml_is_told_of_and_cleared(shop, hook, monkeypatch, mistake):
    alerts, storage = "alerts:\n  gates: {when: gate_closed, notify: ops}\n", "\nstorage: data"
    shop.ingest()
    shop.configure(alerts + mistake + storage * ("storge" not in mistake))
    monkeypatch.setenv("DQ_IN_DAEMON", "1")
    assert [sensor.name for sensor in standalone_definitions(shop.root).sensors] == ["shop_alerts"]
    assert shop.dq("alerts", "send").status == 2
    shop.configure(alerts + storage)
    shop.look()
    assert hook.news() == ["The project does not load", "Cleared: The project loads again"]


def test_no_sensor_forestalls_a_job_that_updates_on_a_schedule(shop):
    shop.ingest()
    for keys, status in (("update: bronze.t", "STOPPED"), ("command: [true]", "RUNNING")):
        shop.configure(f"jobs:\n  j: {{schedule: 0 2 * * *, tasks: [{{task_key: t, {keys}}}]}}")
        assert dq.load_definitions(shop.root).resolve_sensor_def("shop_new_files").default_status.value == status


@pytest.mark.slow
def test_re_execution_from_failure_runs_what_failed_and_what_follows(shop, instance, hook):
    shop.ingest()
    shop.configure("""
        jobs:
          j:
            notify: {on_success: ops, on_failure: ops}
            tasks:
              - {task_key: a, command: [sh, -c, echo a >> log]}
              - {task_key: b, command: [sh, -c, "echo b >> log; test -e go"], depends_on: a}
              - {task_key: c, command: [sh, -c, echo c >> log], depends_on: b}
              - {task_key: both, command: [sh, -c, echo both >> log], depends_on: [a, b], run_if: ALL_FAILED}
        """)
    job = dg.build_reconstructable_job(__name__, "definition", (str(shop.root),))
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

    def again(earlier):
        options = earlier and dg.ReexecutionOptions.from_failure(earlier, instance)
        with dg.execute_job(job, instance, quiet, reexecution_options=options) as result:
            return result.run_id

    second = again(again(None))
    shop.write("go", "")
    tags = instance.get_run_by_id(again(second)).tags
    assert (logged(shop), tags["dq/result"], tags["dq/excluded"]) == (["a", "b", "b", "b", "c"], "SUCCESS", "both")
    only = definition(shop.root).execute_in_process(quiet, instance, op_selection=["c"])
    assert (logged(shop)[5:], instance.get_run_by_id(only.run_id).tags["dq/result"]) == (["c"], "SUCCESS")
    for steps in (["job_result"], ["c.run_if"]):
        definition(shop.root).execute_in_process(quiet, instance, op_selection=steps)
    assert logged(shop)[6:] == []
    assert hook.news() == ["The job j failed", "The job j failed", "The job j succeeded"]
