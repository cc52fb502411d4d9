"""The jobs of a project, and how a run of one ended, as the Python interface gives them."""

import shlex
from dataclasses import dataclass, field

from dq_assets.errors import DataError, DqError
from dq_assets.jobs import run_if
from dq_assets.jobs.runner import JobRun
from dq_assets.jobs.task_results import Ending
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.operations.runs import TableRun, table_run
from dq_assets.spec.jobs import RunIf, Task
from dq_assets.spec.project import Project


@dataclass(frozen=True)
class TaskPlan:
    task_key: str
    kind: str
    depends_on: list[str]
    run_if: RunIf
    subject: str = field(metadata=NOT_IN_JSON)
    """Its query, its command or its tables."""


@dataclass(frozen=True)
class JobPlan:
    name: str
    schedule: str | None
    tasks: list[TaskPlan]


@dataclass(frozen=True)
class JobList(Result):
    """The result of `dq job list`."""

    jobs: list[JobPlan]


@dataclass(frozen=True)
class TaskRun:
    message: str
    rows: int | None
    next: str | None
    """The command to run next."""
    tries: int
    seconds: float
    tables: list[TableRun]


@dataclass(frozen=True)
class JobResult(Result):
    """The result of `dq job run`. A task that failed is a failure, even if a later task handles it."""

    result: run_if.Result
    tasks: dict[str, run_if.State]
    job: str
    run_id: str
    details: dict[str, TaskRun]

    @property
    def failures(self) -> list[DqError]:
        failed = {key: self.details[key] for key, state in self.tasks.items() if state.is_failure}
        return [
            DataError(f"{key}: {task.message}", fix=task.next and f"Next: {task.next}", code="task_failed")
            for key, task in failed.items()
        ]


def job_list(project: Project) -> JobList:
    return JobList(
        [JobPlan(job.name, job.schedule, [*map(_plan, job.tasks.values())]) for job in project.jobs.values()]
    )


def job_result(project: Project, ended: JobRun) -> JobResult:
    states = {key: ending.state for key, ending in ended.endings.items()}
    details = {key: _task_run(project, ending) for key, ending in ended.endings.items()}
    return JobResult(ended.result, states, ended.job.name, ended.run.id, details)


def _plan(task: Task) -> TaskPlan:
    subject = " ".join(task.query.sql.split()) if task.query else shlex.join(task.command) or ", ".join(task.tables)
    return TaskPlan(task.key, task.kind, list(task.depends_on), task.run_if, subject)


def _task_run(project: Project, ending: Ending) -> TaskRun:
    tables = [table_run(project, one.outcome, one.gate, one.checks) for one in ending.visits if one.outcome]
    message = "\n".join([ending.message, *ending.lines])
    return TaskRun(message, ending.rows, ending.command, ending.tries, ending.seconds, tables)
