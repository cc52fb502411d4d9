"""The expected states are written out from Lakeflow's documented table, not computed."""

import itertools

import dagster as dg
import pytest
import yaml

import dq_assets as dq
from dq_assets.jobs.run_if import State, state_unless_run
from dq_assets.spec.jobs import RunIf

STATES = {"S": "SUCCESS", "F": "FAILED", "U": "UPSTREAM_FAILED", "X": "EXCLUDED"}
MIXES = "SS   SF   SU   SX   FF   FU   FX   UU   UX   XX"
TABLE = {
    "ALL_SUCCESS": "run  U    U    run  U    U    U    U    U    X",
    "AT_LEAST_ONE_SUCCESS": "run  run  run  run  U    U    run  U    run  X",
    "NONE_FAILED": "run  U    U    run  U    U    U    U    U    X",
    "ALL_DONE": "run  run  run  run  run  run  run  run  run  X",
    "AT_LEAST_ONE_FAILED": "X    run  run  X    run  run  run  run  run  X",
    "ALL_FAILED": "X    X    X    X    run  run  X    run  X    X",
}


def expected(condition, mix):
    by_mix = dict(zip(MIXES.split(), TABLE[condition].split(), strict=True))
    return STATES.get(by_mix.get(mix) or by_mix[mix[::-1]])


def task(key, *after, run_if="ALL_SUCCESS", fails=False):
    return {"task_key": key, "command": ["false" if fails else "true"], "depends_on": list(after), "run_if": run_if}


def configure(shop, *tasks):
    shop.ingest()
    shop.write("dq.yaml", yaml.safe_dump({"name": "shop", "jobs": {"j": {"tasks": list(tasks)}}}))


@pytest.mark.parametrize("condition", RunIf)
def test_each_condition_against_every_mix_of_two_upstream_states(condition):
    mixes = ["".join(pair) for pair in itertools.product(STATES, repeat=2)]
    found = {mix: state_unless_run(condition, [State(STATES[letter]) for letter in mix]) for mix in mixes}
    assert found == {mix: expected(condition, mix) for mix in mixes}


@pytest.mark.slow
def test_the_same_table_in_one_real_job(shop):
    sources = []
    for copy in "12":
        sources += [task(f"S{copy}"), task(f"F{copy}", fails=True), task(f"U{copy}", "F1")]
        sources += [task(f"X{copy}", "S1", run_if="ALL_FAILED")]
    cases = {f"{condition}_{mix}": (condition, mix) for condition in TABLE for mix in MIXES.split()}
    configure(shop, *sources, *(task(key, f"{m[0]}1", f"{m[1]}2", run_if=c) for key, (c, m) in cases.items()))
    with dg.DagsterInstance.ephemeral() as instance:
        job = dq.load_definitions(shop.root).resolve_job_def("shop_job_j")
        result = job.execute_in_process(
            {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}, instance, raise_on_error=False
        )
        tags = instance.get_run_by_id(result.run_id).tags
    states = {key: state for state in STATES.values() for key in tags.get(f"dq/{state.lower()}", "").split(", ")}
    ran = {event.step_key for event in result.get_step_success_events()}
    assert {key: (states.get(key), f"{key}.run" in ran) for key in cases} == {
        key: (expected(*case), expected(*case) is None) for key, case in cases.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tasks", "states", "result"),
    [
        pytest.param(
            [
                task("a"),
                task("b", "a", run_if="AT_LEAST_ONE_FAILED"),
                task("c", "b", run_if="ALL_DONE"),
                task("d", "b", "c", run_if="NONE_FAILED"),
                task("e", "d", "a"),
            ],
            "SXXXS",
            "SUCCESS",
            id="exclusion cascades until a task has a dependency that ran",
        ),
        pytest.param(
            [task("a", fails=True), task("b", "a"), task("c", "b"), task("d", "c", run_if="ALL_FAILED")],
            "FUUS",
            "SUCCESS_WITH_FAILURES",
            id="failure cascades to a handler",
        ),
        pytest.param(
            [task("a", fails=True), task("b", "a"), task("c", "a", run_if="ALL_DONE")],
            "FUS",
            "FAILED",
            id="a last task whose upstream failed",
        ),
    ],
)
def test_cascades_and_the_result(shop, instance, tasks, states, result):
    configure(shop, *tasks)
    ended = shop.dq("job", "run", "j", "--json")
    assert ended.json["tasks"] == {one["task_key"]: STATES[letter] for one, letter in zip(tasks, states, strict=True)}
    assert (ended.json["result"], ended.status) == (result, int(result != "SUCCESS"))
    shown = {
        step.step_key.partition(".")[0]: step.status.value
        for step in instance.get_run_step_stats(ended.json["run_id"])
        if not step.step_key.endswith(".run_if")
    }
    in_dagster = {"S": "SUCCESS", "F": "FAILURE", "U": "SKIPPED", "X": "SKIPPED"}
    assert shown == {
        **{one["task_key"]: in_dagster[letter] for one, letter in zip(tasks, states, strict=True)},
        "job_result": "SUCCESS" if result == "SUCCESS" else "FAILURE",
    }
