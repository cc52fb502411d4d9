"""Each job of dq.yaml as a Dagster job, with a step for each task."""

import keyword
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import Any

import dagster as dg

from dq_assets.alerts.courier import Courier
from dq_assets.jobs.endings import Ending
from dq_assets.jobs.queueing import is_one_waiting
from dq_assets.jobs.run_if import Result, State
from dq_assets.jobs.running import JobRun
from dq_assets.orchestration.jobs import cron_schedule
from dq_assets.orchestration.metadata import code, escaped, rows_table
from dq_assets.orchestration.naming import JOB_TAG, RESULT_TAG, TASKS_TAG
from dq_assets.orchestration.reporting import visit_events
from dq_assets.orchestration.step_states import earlier_states, show_state
from dq_assets.orchestration.watching import Watcher
from dq_assets.spec.jobs import Job, Task, job_id
from dq_assets.spec.project import Project
from dq_assets.spec.rules import slug
from dq_assets.update.runs import Run

RESULT_STEP = "job_result"
_RESOURCE = "dq_job_run"
# Dagster refuses these as names.
_RESERVED = {"context", "conf", "config", "meta", "arg_dict", "dict", "input_arg_dict", "output_arg_dict", "int", "str"}
_RESERVED |= {"float", "bool", "input", "output", "type", RESULT_STEP, *keyword.kwlist}


def task_step(key: str) -> str:
    """No slug ends in an underscore."""
    return slug(key) + "_" * (slug(key) in _RESERVED)


def task_job(project: Project, job: Job, watcher: Watcher) -> dg.JobDefinition:
    """Dagster runs nothing after a failed step. So each task's step succeeds, and is then given its real state."""
    name = job_id(project.name, job.name)

    @dg.success_hook(name="show_state", required_resource_keys={_RESOURCE})
    def mark(context: dg.HookContext) -> None:
        endings = getattr(context.resources, _RESOURCE).endings
        show_state(context, next(ending for key, ending in endings.items() if task_step(key) == context.step_key))

    @dg.op(
        name=f"{name}__{RESULT_STEP}",
        ins={"after": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        required_resource_keys={_RESOURCE},
        description="Fails the run if a task failed.",
    )
    def conclude(context: dg.OpExecutionContext) -> None:
        running: JobRun = getattr(context.resources, _RESOURCE)
        said = f"{job.name} is {running.result}. {_in_brief(running)}"
        if running.result is not Result.SUCCESS:
            raise dg.Failure(said, allow_retries=False)
        context.log.info(said)

    @dg.job(
        name=name,
        description=escaped(job.description or f"The tasks of {job.name} in dq.yaml."),
        resource_defs={_RESOURCE: _job_run(project, job, watcher)},
        executor_def=dg.in_process_executor,
        run_tags={JOB_TAG: job.name},
    )
    def graph() -> None:
        ends: dict[str, Any] = {}
        for place, task in enumerate(job.tasks.values()):
            step = _step(name, task, place).alias(task_step(task.key)).with_hooks({mark})
            ends[task.key] = step([ends[key] for key in task.depends_on]) if task.depends_on else step()
        needed = {key for task in job.tasks.values() for key in task.depends_on}
        conclude.alias(RESULT_STEP)([end for key, end in ends.items() if key not in needed])

    return graph


def job_schedule(project: Project, job: Job, definition: dg.JobDefinition) -> dg.ScheduleDefinition:
    def due(_: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Otherwise a job that takes longer than its period would fill the machine with waiting runs."""
        return dg.SkipReason("A run is waiting its turn already.") if is_one_waiting(project, job) else dg.RunRequest()

    assert job.schedule is not None
    name = f"{definition.name}__schedule"
    return cron_schedule(project, name, definition, job.schedule, ("jobs", job.name, "schedule"), due)


def _job_run(project: Project, job: Job, watcher: Watcher) -> dg.ResourceDefinition:
    """A resource lasts as long as its run, whichever steps that has and however it ends."""

    @dg.resource(description="Holds the job's place in its queue, and sends its alerts.")
    def job_run(context: dg.InitResourceContext) -> Iterator[JobRun]:
        recorded, instance, log = context.run, context.instance, context.log
        assert recorded is not None and instance is not None and log is not None
        run, steps = Run.start(project, recorded.run_id, watcher.progress), {task_step(key): key for key in job.tasks}
        chosen = recorded.step_keys_to_execute or recorded.resolved_op_selection or steps
        earlier = {steps[step]: state for step, state in earlier_states(instance, recorded).items() if step in steps}

        @cache
        def on_wait() -> None:
            log.info(f"Queued: another run of {job.name} is under way.")
            instance.add_run_tags(run.id, {RESULT_TAG: "QUEUED"})
            watcher.on_queued()

        with ExitStack() as stack:
            courier = watcher.courier or stack.enter_context(Courier(project))
            running = watcher.job = JobRun(run, job, courier, [steps[one] for one in chosen if one in steps], earlier)
            with running.under_way(on_wait):
                instance.add_run_tags(run.id, {RESULT_TAG: "RUNNING"})
                try:
                    yield running
                finally:
                    instance.add_run_tags(run.id, {RESULT_TAG: running.result.value, TASKS_TAG: _in_brief(running)})
        for problem in courier.problems:
            log.warning(problem)

    return job_run


def _step(job_name: str, task: Task, place: int) -> dg.OpDefinition:
    @dg.op(
        name=f"{job_name}__{task_step(task.key)}",
        ins={"after": dg.In(dg.Nothing)} if task.depends_on else {},
        out=dg.Out(dg.Nothing),
        required_resource_keys={_RESOURCE},
        description=_about(task),
        tags={"dagster/priority": -place, "kind": task.kind},
    )
    def step(context: dg.OpExecutionContext) -> Iterator[Any]:
        running: JobRun = getattr(context.resources, _RESOURCE)
        ending, is_last = running.take(task, context.retry_number + 1, context.log.info)
        (context.log.error if ending.state is State.FAILED else context.log.info)(
            "\n".join([f"{task.key} is {ending.state}. {ending.message}", *ending.lines])
        )
        try:
            events = [event for visit in ending.visits for event in visit_events(running.run, visit)]
        except Exception as error:
            events = []
            context.log.warning(f"The assets of {task.key} could not be brought up to date. {error}")
        yield from events
        if not is_last:
            raise dg.RetryRequested(task.retries, task.retry_delay.total_seconds())
        yield dg.Output(None, metadata=_metadata(ending))

    return step


def _about(task: Task) -> str:
    what = code(task.query.sql if task.query else " ".join(task.command) or ", ".join(task.tables))
    return f"{task.kind}: {what}" + f", if {escaped(task.run_if)}" * bool(task.depends_on)


def _metadata(ending: Ending) -> dict[str, Any]:
    facts = {"state": ending.state.value, "tries": ending.tries, "rows": ending.rows, "next": ending.command}
    shown = {name: fact for name, fact in facts.items() if fact is not None}
    return shown | ({"sample": rows_table(ending.sample)} if ending.sample else {})


def _in_brief(running: JobRun) -> str:
    parts = []
    for state in (State.FAILED, State.UPSTREAM_FAILED, State.EXCLUDED):
        if keys := [key for key, ending in running.endings.items() if ending.state is state]:
            parts.append(f"{state}: {', '.join(keys)}")
    return "; ".join(parts) or "No task failed."
