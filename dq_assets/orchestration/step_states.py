"""A task's state as the state of its step, which for Dagster is that of the step's latest event."""

import json

import dagster as dg

from dq_assets.jobs.endings import Ending
from dq_assets.jobs.run_if import State

_OF_STEPS = {"SUCCESS": State.SUCCESS, "FAILURE": State.FAILED, "SKIPPED": State.EXCLUDED}


def show_state(context: dg.HookContext, ending: Ending) -> None:
    """Adds a failure or a skip to the log of a step that has succeeded. The executor does not read the log."""
    if ending.state is State.SUCCESS:
        return
    kind, data = dg.DagsterEventType.STEP_SKIPPED, None
    if ending.state is State.FAILED:
        # Dagster does not export these classes, but does keep to the form in which it stores them.
        text = "\n".join([ending.message, *ending.lines, *[f"Next: {ending.command}"] * bool(ending.command)])
        error = {"__class__": "SerializableErrorInfo", "message": text, "stack": [], "cls_name": "Failure"}
        stored = {"__class__": "StepFailureData", "error": error, "user_failure_data": None}
        kind, data = dg.DagsterEventType.STEP_FAILURE, dg.deserialize_value(json.dumps(stored))
    event = dg.DagsterEvent(
        kind.value,
        context.job_name,
        step_key=context.step_key,
        event_specific_data=data,  # type: ignore[arg-type]
        message=f"{ending.state}. {ending.message}",
    )
    context.instance.report_dagster_event(event, context.run_id, "ERROR" if data else "INFO")


def earlier_states(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dict[str, State]:
    """By step, in the runs that this one is a re-execution of."""
    parent = instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
    if parent is None:
        return {}
    states = earlier_states(instance, parent)
    for step in instance.get_run_step_stats(parent.run_id):
        if step.status and step.status.value in _OF_STEPS:
            states[step.step_key] = _OF_STEPS[step.status.value]
    skips = instance.all_logs(parent.run_id, of_type=dg.DagsterEventType.STEP_SKIPPED)
    held_up = [one.step_key for one in skips if one.message.startswith(State.UPSTREAM_FAILED) and one.step_key]
    return states | dict.fromkeys(held_up, State.UPSTREAM_FAILED)
