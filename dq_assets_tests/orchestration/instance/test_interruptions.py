"""No interrupted run, busy folder, damaged table or change of the clock stops a sensor."""

import json
import os
import socket
import time
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin

from dq_assets.orchestration.automation import sensors
from dq_assets.orchestration.instance.supervisor import Supervisor
from dq_assets_tests.orchestration.dagster_ui import evaluate, tick

Status = dg.DagsterRunStatus
FILES = "shop_new_files"
ORIGIN = RemoteJobOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "repository"), "shop_update")


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(sensors, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sensors, "LAUNCH_SECONDS", 0)


def launched(instance, request, status, server=None):
    """As the daemon leaves a run that it has given to the code server at that path."""
    tags = request.tags | ({".dagster/grpc_info": json.dumps({"socket": str(server)})} if server else {})
    return instance.add_run(dg.DagsterRun("shop_update", tags=tags, status=status, remote_job_origin=ORIGIN)).run_id


def test_interrupted_runs_fail_and_use_up_no_try(shop, instance):
    shop.silver()
    shop.land("n / 1")
    [request] = tick(shop, instance, FILES)
    keys = {request.run_key}
    states = [(Status.NOT_STARTED, None), (Status.STARTING, None)]
    for status, server in [*states, *((one, "/gone") for one in (Status.STARTING, Status.STARTED, Status.CANCELING))]:
        run_id = launched(instance, request, status, server)
        [request] = tick(shop, instance, FILES)
        keys.add(request.run_key)
        assert instance.get_run_by_id(run_id).is_failure
    assert len(keys) == 6


def test_a_run_is_left_alone_while_its_code_server_is_up_and_is_finished_by_another(shop, instance, tmp_path_factory):
    shop.silver()
    shop.land("n / 1")
    [request] = tick(shop, instance, FILES)
    supervisor = Supervisor(instance, shop.root / "dagster_home")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path := tmp_path_factory.mktemp("s") / "s"))
        server.listen()
        run_id = launched(instance, request, Status.STARTED, path)
        shop.update("bronze.t")
        supervisor.tidy()
        assert not tick(shop, instance, FILES) and not instance.get_run_by_id(run_id).is_finished
    supervisor.tidy()
    assert instance.get_run_by_id(run_id).is_failure
    # No file is new any more, but silver has yet to be updated.
    [again] = tick(shop, instance, FILES)
    launched(instance, again, Status.SUCCESS)
    assert not tick(shop, instance, FILES)


def test_a_launch_that_fails_because_the_daemon_is_stopped_uses_up_no_try(shop, instance):
    shop.silver()
    shop.land("n / 1")
    for _ in range(sensors.TRIES):
        run_id = launched(instance, tick(shop, instance, FILES)[0], Status.STARTING)
        Supervisor(instance, shop.root / "dagster_home").before_stop()
        instance.report_run_failed(instance.get_run_by_id(run_id))
    assert tick(shop, instance, FILES)


def during_each_watch(monkeypatch, work):
    monkeypatch.setattr(sensors, "time", SimpleNamespace(sleep=lambda _: work()))


def test_a_folder_that_keeps_getting_files_fires_one_run_at_a_time(shop, instance, monkeypatch):
    shop.silver()
    shop.land("n / 1")
    during_each_watch(monkeypatch, lambda: shop.land("n / 2"))
    [request] = tick(shop, instance, FILES)
    launched(instance, request, Status.QUEUED)
    assert not tick(shop, instance, FILES)


def test_it_fires_too_if_some_file_is_always_being_written(shop, instance, monkeypatch):
    def finish_one_and_begin_the_next():
        shop.append(max((shop.root / "landing").iterdir()), "2\n")
        shop.land("n / 1")

    shop.silver()
    shop.land("n / 1")
    during_each_watch(monkeypatch, finish_one_and_begin_the_next)
    first = evaluate(shop, instance, FILES)
    assert not first.run_requests and evaluate(shop, instance, FILES, first.cursor).run_requests


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_file_is_waited_for_while_it_changes_whatever_its_time_says(shop, instance, monkeypatch, hours):
    def write():
        shop.append(file, "2\n")
        os.utime(file, (time.time() + hours * 3600,) * 2)

    shop.silver()
    shop.land("n / 0")
    file, cursor = shop.land("n / 1"), None
    write()
    during_each_watch(monkeypatch, write)
    for _ in range(3):
        result = evaluate(shop, instance, FILES, cursor)
        assert not result.run_requests and "002.csv is still being written" in result.skip_message
        cursor = result.cursor
    during_each_watch(monkeypatch, lambda: None)
    assert evaluate(shop, instance, FILES, cursor).run_requests


def test_a_damaged_table_stops_no_sensor_for_the_others(shop, instance):
    rules = 'expect_or_quarantine("positive", "n > 0")', "quarantine(replay_at_rows=1)"
    other = f'dq.ingest("bronze.u", "u")\n@dq.table(name="silver.u")\n@dq.{rules[0]}\n@dq.{rules[1]}\n'
    shop.silver(*rules, more=other + 'def u(): return "SELECT * FROM bronze.u"')
    shop.land("n / -1")
    shop.land("n / -1", "u")
    shop.update()
    shop.land("n / 1", "u")
    max((shop.lake / "bronze/t/_delta_log").glob("*.json")).write_text("{ damaged")
    assert len(tick(shop, instance, FILES)) == 1
    assert [one.tags["dq/replayed"] for one in tick(shop, instance, "shop_replay_quarantine")] == ["silver.u"]


def test_a_clock_set_back_starts_the_daemon_again_with_its_sensors_due(shop, instance, monkeypatch):
    from dagster._core.scheduler import instigation
    from dagster._daemon.sensor import is_under_min_interval

    def is_due():
        [state] = instance.all_instigator_state()
        return not is_under_min_interval(state, SimpleNamespace(min_interval_seconds=30))

    data = instigation.SensorInstigatorData(last_tick_timestamp=time.time() + 3600, cursor="kept")
    origin = ORIGIN.repository_origin.get_instigator_origin(FILES)
    kind, status = instigation.InstigatorType.SENSOR, instigation.InstigatorStatus.RUNNING
    instance.add_instigator_state(instigation.InstigatorState(origin, kind, status, data))
    with monkeypatch.context() as an_hour_ahead:
        an_hour_ahead.setattr(time, "time", lambda now=time.time: now() + 3600)
        supervisor = Supervisor(instance, shop.root / "dagster_home")
    assert not is_due()
    assert supervisor.look() and is_due()
    assert instance.all_instigator_state()[0].instigator_data.cursor == "kept"
    assert not Supervisor(instance, shop.root / "dagster_home").look()
