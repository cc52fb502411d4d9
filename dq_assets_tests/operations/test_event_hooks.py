import json
import sys
import threading
from datetime import datetime

import pytest

import dq_assets as dq
from dq_assets.declare.python import imports
from dq_assets.operations import event_hooks
from dq_assets.operations.updates import logging_update
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request

KEEPING = """
@dq.on_event_hook
def keep(event):
    import json, pathlib
    with (pathlib.Path(__file__).parents[1] / "events.txt").open("a") as file:
        print(json.dumps(event), file=file)
"""
OPENING = ["user_action", "create_update", "flow_definition", "flow_definition", "update_progress"]


def update(shop):
    """The warnings."""
    run, warnings = shop.start(), []
    with logging_update(run, warnings.append) as logged:
        logged.open(run.project.stored, "USER_ACTION")
        for table in run.project.stored:
            logged.took(update_table(run, table, Request()))
    return warnings


def kept(shop):
    return [json.loads(line) for line in (shop.root / "events.txt").read_text().splitlines()]


def on_record(shop):
    return [id for _, id, kind in shop.rows("system.event_log", "sequence id event_type") if kind != "hook_progress"]


def states(shop):
    return [
        event["details"]["update_progress"]["state"] for event in kept(shop) if "update_progress" in event["details"]
    ]


def test_a_hook_gets_each_event_once_in_order_from_the_run_that_first_has_it(shop):
    shop.silver()
    shop.land("n / 1")
    update(shop)
    earlier = len(on_record(shop))
    shop.silver('expect("small", "n < 3")', more=KEEPING)
    shop.land("n / 2 / 3")
    assert update(shop) == []
    events = kept(shop)
    assert [event["event_type"] for event in events] == [*OPENING, "flow_progress", "flow_progress", "update_progress"]
    silver = events[-2]
    assert " ".join(silver) == "id sequence origin timestamp message level maturity_level details event_type"
    assert (silver["origin"]["flow_name"], silver["origin"]["pipeline_name"]) == ("silver.t", "shop")
    assert silver["details"]["flow_progress"]["data_quality"]["expectations"][0]["failed_records"] == 1
    assert silver["timestamp"].endswith("Z") and datetime.fromisoformat(silver["timestamp"]).tzinfo
    # As a run that is killed leaves them, these are on record and have reached no hook.
    shop.land("n / 4")
    shop.update()
    update(shop)
    assert [event["id"] for event in kept(shop)] == on_record(shop)[earlier:]


def test_a_hook_that_fails_is_reported_and_holds_up_neither_the_update_nor_another(shop):
    failing = """
@dq.on_event_hook(max_allowable_consecutive_failures=2)
def page(event):
    event.clear()
    with open(__file__ + ".calls", "a") as file:
        file.write("x")
    raise SystemExit("no pager")
"""
    shop.silver(more=failing + KEEPING)
    shop.land("n / 1")
    first, second = update(shop)
    assert first.startswith('pipelines/p.py:6: the event hook "page" raised SystemExit on a user_action event.')
    assert "no pager" in first and "is disabled for the rest of this run" in second
    assert (shop.root / "pipelines/p.py.calls").read_text() == "xxx"
    assert shop.rows("silver.t", "n") == ["1"] and states(shop) == ["RUNNING", "COMPLETED"]
    assert [event["id"] for event in kept(shop)] == on_record(shop)
    reports = [one for one in shop.rows("system.event_log", "sequence event_type details") if one[1] == "hook_progress"]
    assert [json.loads(one[2])["hook_progress"]["state"] for one in reports] == ["FAILED", "DISABLED"]
    update(shop)
    assert (shop.root / "pipelines/p.py.calls").read_text() == "x" * 6


def test_neither_a_sensitive_value_nor_a_hooks_secret_gets_out(shop, monkeypatch):
    monkeypatch.setenv("PAGER", "hunter2")
    leaking = (
        "@dq.on_event_hook\ndef page(event):\n    import ipaddress, os\n    ipaddress.ip_address(os.environ['PAGER'])\n"
    )
    shop.silver('expect_or_fail("known", "email LIKE \'%.org\'")', sensitive="email", more=leaking + KEEPING)
    shop.land("n,email / 1,ada@example.com")
    [warning] = update(shop)
    assert "ValueError" in warning and "hunter2" not in warning + str(shop.rows("system.event_log"))
    assert states(shop) == ["RUNNING", "FAILED"] and '"known"' in kept(shop)[-1]["error"]["exceptions"][0]["message"]
    assert "ada@" not in str(kept(shop))


def test_a_run_that_is_stopped_leaves_a_slow_hooks_events_to_the_next(shop, monkeypatch):
    monkeypatch.setattr(event_hooks, "HURRIED_SECONDS", 0)
    monkeypatch.setattr(event_hooks, "hold", lambda: None, raising=False)
    shop.silver(more=f"{KEEPING}    dq.operations.event_hooks.hold()")
    run = shop.start()

    def hold():
        for _ in range(300):
            threading.Event().wait(0 if logged.hooks._is_given_up else 0.01)

    with monkeypatch.context() as patch, logging_update(run, print) as logged:
        patch.setattr(event_hooks, "hold", hold)
        logged.open(run.project.stored, "USER_ACTION")
        logged.is_canceled = True
    assert len(kept(shop)) < len(on_record(shop))
    update(shop)
    assert [event["id"] for event in kept(shop)] == on_record(shop)


def test_a_hook_that_hangs_holds_up_neither_the_projects_python_nor_its_next_load(shop, monkeypatch):
    monkeypatch.setattr(event_hooks, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(imports, "GIVING_WAY_SECONDS", 0.05)
    monkeypatch.setattr(event_hooks, "released", released := threading.Event(), raising=False)
    hanging = "@dq.on_event_hook\ndef hang(event): assert dq.operations.event_hooks.released.wait(60)\n"
    shop.silver(more=f"{hanging}@dq.table(inputs={{'t': 'silver.t'}})\ndef copy(t):\n    import own\n    return t")
    shop.write("own.py", "")
    shop.land("n / 1")
    try:
        [warning] = update(shop)
        shop.start()
        assert "own" not in sys.modules
    finally:
        released.set()
    assert 'the event hook "hang" has not returned' in warning and shop.rows("main.copy", "n") == ["1"]


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("@dq.on_event_hook\ndef h(): pass", "takes one argument"),
        ("@dq.on_event_hook\nasync def h(event): pass", "a plain function"),
        ("dq.on_event_hook(3)", "a plain function"),
        ("@dq.on_event_hook(max_allowable_consecutive_failures=-1)\ndef h(event): pass", "failures= is -1"),
    ],
)
def test_a_hook_that_could_not_be_called_is_refused(shop, code, problem):
    shop.declare(code)
    with pytest.raises(dq.ProjectError, match=f"pipelines/p.py:3: .*{problem}"):
        shop.start()


@pytest.mark.slow
def test_hooks_are_called_by_a_run_by_a_command_and_by_a_job(shop, instance):
    check = 'dq.check("few", on="silver.t", query="SELECT * FROM silver.t WHERE n > 1", blocking=True)\n'
    shop.silver(more=f"{KEEPING}{check}@dq.on_event_hook\ndef broken(event): event['none']")
    shop.write("dq.yaml", "name: shop\njobs:\n  nightly:\n    tasks:\n      - {task_key: load, update: '*'}\n")
    shop.land("n / 1 / 2")
    result = shop.dq("run", "--json")
    assert "KeyError: 'none'" in result.err and result.tables["silver.t"]["written"] == 2
    assert {event["origin"]["update_id"] for event in kept(shop)} == {result.json["run_id"]}
    assert shop.dq("gate", "open", "silver.t", "--reason", "known").status == 0
    assert kept(shop)[-1]["event_type"] == "gate_opened"
    assert shop.dq("job", "run", "nightly").status == 0
    assert states(shop) == ["RUNNING", "FAILED", "RUNNING", "COMPLETED"]
    assert [event["id"] for event in kept(shop)] == on_record(shop)
