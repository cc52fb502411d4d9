"""Whether a task runs, and how a job ends, as Lakeflow documents them."""

from collections.abc import Collection, Mapping
from enum import StrEnum

from dq_assets.spec.jobs import Job, RunIf


class State(StrEnum):
    SUCCESS = "SUCCESS"
    FAILED = "FAILED"
    UPSTREAM_FAILED = "UPSTREAM_FAILED"
    EXCLUDED = "EXCLUDED"

    @property
    def is_failure(self) -> bool:
        return self in (State.FAILED, State.UPSTREAM_FAILED)


class Result(StrEnum):
    SUCCESS = "SUCCESS"
    SUCCESS_WITH_FAILURES = "SUCCESS_WITH_FAILURES"
    FAILED = "FAILED"
    CANCELED = "CANCELED"


def state_unless_run(run_if: RunIf, upstream: Collection[State]) -> State | None:
    """None if the task is to run."""
    if not upstream:
        return None
    if all(state is State.EXCLUDED for state in upstream):
        return State.EXCLUDED
    failures = sum(state.is_failure for state in upstream)
    is_met, otherwise = {
        RunIf.ALL_SUCCESS: (failures == 0, State.UPSTREAM_FAILED),
        RunIf.AT_LEAST_ONE_SUCCESS: (failures < len(upstream), State.UPSTREAM_FAILED),
        RunIf.NONE_FAILED: (failures == 0 and State.SUCCESS in upstream, State.UPSTREAM_FAILED),
        RunIf.ALL_DONE: (True, State.EXCLUDED),
        RunIf.AT_LEAST_ONE_FAILED: (failures > 0, State.EXCLUDED),
        RunIf.ALL_FAILED: (failures == len(upstream), State.EXCLUDED),
    }[run_if]
    return None if is_met else otherwise


def job_result(job: Job, states: Mapping[str, State]) -> Result:
    failed = {key for key, state in states.items() if state.is_failure}
    needed = {key for task in job.tasks.values() if task.key in states for key in task.depends_on}
    return Result.FAILED if failed - needed else Result.SUCCESS_WITH_FAILURES if failed else Result.SUCCESS
