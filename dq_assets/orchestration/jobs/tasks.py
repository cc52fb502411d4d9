"""Each job of dq.yaml as a Dagster job."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

import dagster as dg

from dq_assets.alerts.background_delivery import Courier
from dq_assets.jobs.queue import is_one_waiting
from dq_assets.jobs.run_if import Result, State, state_unless_run
from dq_assets.jobs.runner import JobRun
from dq_assets.orchestration import internals
from dq_assets.orchestration.assets.metadata import escaped
from dq_assets.orchestration.automation.schedules import cron_schedule
from dq_assets.orchestration.jobs.task_steps import (
    RESOURCE,
    RESULT_STEP,
    add_task,
    has_step,
    job_run,
    node_name,
    step_key,
)
from dq_assets.orchestration.names import RESULT_TAG
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.runs import Run
from dq_assets.spec.jobs import Job, job_id
from dq_assets.spec.project import Project


def task_job(project: Project, job: Job, observer: Observer) -> dg.JobDefinition:
    name = job_id(project.name, job.name)

    @dg.op(
        name=f"{name}__{RESULT_STEP}",
        ins={"after": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        required_resource_keys={RESOURCE},
        description="Fails the run if a task failed.",
    )
    def conclude(context: dg.OpExecutionContext) -> None:
        running = job_run(context)
        running.is_over = True
        lines = [f"{state}: {keys}" for state, keys in _by_state(running).items() if keys]
        said = "\n".join([f"{job.name} is {running.result}.", *lines])
        if running.result is not Result.SUCCESS:
            raise dg.Failure(said, allow_retries=False)
        context.log.info(said)

    @dg.job(
        name=name,
        description=escaped(job.description or f"The tasks of {job.name} in dq.yaml."),
        resource_defs={RESOURCE: _resource(project, job, observer)},
        executor_def=dg.in_process_executor,
    )
    def graph() -> None:
        ends: dict[str, list[Any]] = {}
        for place, task in enumerate(job.tasks.values()):
            ends[task.key] = add_task(name, task, place, [end for key in task.depends_on for end in ends[key]])
        needed = {key for task in job.tasks.values() for key in task.depends_on}
        conclude.alias(RESULT_STEP)([end for key in ends if key not in needed for end in ends[key]])

    return graph


def job_schedule(project: Project, job: Job, definition: dg.JobDefinition) -> dg.ScheduleDefinition:
    def due(_: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Otherwise a job that takes longer than its period would fill the machine with waiting runs."""
        return dg.SkipReason("A run is waiting its turn already.") if is_one_waiting(project, job) else dg.RunRequest()

    assert job.schedule is not None
    name = f"{definition.name}__schedule"
    return cron_schedule(project, name, definition, job.schedule, ("jobs", job.name, "schedule"), due)


def _resource(project: Project, job: Job, observer: Observer) -> dg.ResourceDefinition:
    """A resource lasts as long as its run, whichever steps that has and however it ends."""

    @dg.resource(description="Holds the job's place in its queue, and sends its alerts.")
    def resource(context: dg.InitResourceContext) -> Iterator[JobRun | None]:
        recorded, instance, log = context.run, context.instance, context.log
        assert recorded is not None and instance is not None and log is not None
        if (instance.get_run_by_id(recorded.run_id) or recorded).is_finished:
            # Dagster makes a run's resources again for a caller who reads its outputs.
            yield None
            return
        run = Run.start(project, recorded.run_id, observer.progress)
        earlier = _earlier_states(job, instance, recorded)
        steps = [RESULT_STEP, *(step_key(task) for key, task in job.tasks.items() if key not in earlier)]
        is_whole = all(has_step(recorded, step) for step in steps)

        @cache
        def on_wait() -> None:
            log.info(f"Queued: another run of {job.name} is under way.")
            internals.tag_run(instance, run.id, {RESULT_TAG: "QUEUED"})
            observer.on_queued()

        with ExitStack() as stack:
            courier = observer.courier or stack.enter_context(Courier(project))
            running = observer.job = JobRun(run, job, courier, earlier, is_whole)
            with running.under_way(on_wait):
                internals.tag_run(instance, run.id, {RESULT_TAG: "RUNNING"})
                try:
                    yield running
                finally:
                    internals.tag_run(instance, run.id, _tags(running, recorded.tags))
        for problem in courier.problems:
            log.warning(problem)

    return resource


def _earlier_states(job: Job, instance: dg.DagsterInstance, run: dg.DagsterRun) -> dict[str, State]:
    """In the runs that this one is a re-execution of."""
    parent = instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
    if parent is None:
        return {}
    states = _earlier_states(job, instance, parent)
    steps = internals.step_statuses(instance, parent.run_id)
    for key, task in job.tasks.items():
        if status := steps.get(step_key(task)) or steps.get(f"{node_name(task)}.run_if"):
            not_run = state_unless_run(task.run_if, [states[one] for one in task.depends_on if one in states])
            states[key] = State.FAILED if status == "FAILURE" else not_run or State.SUCCESS
    return states


def _by_state(running: JobRun) -> dict[State, str]:
    """The tasks that did not succeed."""
    states = (State.FAILED, State.UPSTREAM_FAILED, State.EXCLUDED)
    return {state: ", ".join(key for key, one in running.endings.items() if one.state is state) for state in states}


def _tags(running: JobRun, inherited: Mapping[str, str]) -> dict[str, str]:
    """A re-execution starts with the tags of the run before it, and none can be removed."""
    tags = {f"dq/{state.lower()}": keys for state, keys in _by_state(running).items()}
    shown = {tag: keys or "-" for tag, keys in tags.items() if keys or tag in inherited}
    return {RESULT_TAG: running.result.value, **shown}
