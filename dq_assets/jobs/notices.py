"""The notices of a job's run and of its tasks."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dq_assets.alerts.failures import Undelivered
from dq_assets.alerts.notices import Notice, as_message, link, one_line
from dq_assets.alerts.outbox import Entry, Outbox
from dq_assets.alerts.sender import send
from dq_assets.jobs.run_if import Result, State
from dq_assets.jobs.task_results import Ending
from dq_assets.spec.durations import spoken
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.jobs import Event, Job, Task
from dq_assets.spec.project import Project
from dq_assets.spec.text import to_json

_EVENT_TYPES = {Event.OVERRUN: "on_duration_warning_threshold_exceeded"}
_RESULTS = {
    Result.SUCCESS: "succeeded",
    Result.SUCCESS_WITH_FAILURES: "ended with failures",
    Result.FAILED: "failed",
    Result.CANCELED: "was canceled",
}
_LINES_A_TASK = 10


@dataclass(frozen=True)
class Announcer:
    """Each notice of a run has a fixed id, so that two who see the same event tell of it once."""

    project: Project
    job: Job
    run_id: str
    problems: list[str]
    """It adds what it could not record."""
    is_in_dagster: bool = True

    def started(self, task: Task | None = None) -> None:
        self._tell(Event.START, task, "started")

    def overran(self, task: Task | None = None) -> None:
        limit = (task or self.job).warn_after
        assert limit is not None
        details = {"warn_after_seconds": limit.total_seconds()}
        self._tell(Event.OVERRUN, task, f"has run for over {spoken(limit)}", command="dq status", details=details)

    def task_ended(self, task: Task, ending: Ending) -> None:
        """Of its last try."""
        is_failed = ending.state is State.FAILED
        self._tell(
            Event.FAILURE if is_failed else Event.SUCCESS,
            task,
            ("failed" if is_failed else "succeeded") + f" on try {ending.tries}" * (ending.tries > 1),
            [ending.message, *ending.lines],
            ending.rows,
            ending.command or (self._again if is_failed else None),
            ending.holding,
            {"state": ending.state, "tries": ending.tries, "seconds": ending.seconds},
        )

    def job_ended(self, result: Result, endings: Mapping[str, Ending]) -> None:
        failed = [ending for ending in endings.values() if ending.state is State.FAILED]
        lines = []
        for key, ending in sorted(endings.items(), key=lambda item: item[1].state is not State.FAILED):
            lines += [
                f"{key}: {ending.state}. {ending.message}",
                *(f"  {one}" for one in ending.lines[-_LINES_A_TASK:]),
            ]
        writing = [ending for key, ending in endings.items() if self.job.tasks[key].writes]
        # Two tasks that the same gate stopped are about the same rows.
        counts = {tuple(ending.holding) or at: ending.rows for at, ending in enumerate(failed or writing)}
        known = [count for count in counts.values() if count is not None]
        is_good = result is Result.SUCCESS
        self._tell(
            Event.SUCCESS if is_good else Event.FAILURE,
            None,
            _RESULTS[result],
            lines,
            sum(known) if known else None,
            next((ending.command for ending in failed if ending.command), None if is_good else self._again),
            [name for ending in failed for name in ending.holding],
            {"result": result, "tasks": {key: ending.state for key, ending in endings.items()}},
        )

    def job_broke(self, how: str, why: str, command: str | None = None) -> None:
        """For a run that could not tell of its own end."""
        details = {"result": Result.FAILED, "tasks": {}}
        self._tell(Event.FAILURE, None, how, [why], command=command or self._again, details=details)

    @property
    def _again(self) -> str:
        return f"dq job run {shlex.quote(self.job.name)}"

    def _tell(
        self,
        event: Event,
        task: Task | None,
        what: str,
        lines: Sequence[str] = (),
        rows: int | None = None,
        command: str | None = None,
        holding: Sequence[str] = (),
        details: Mapping[str, Any] | None = None,
    ) -> None:
        project, key = self.project, task.key if task else None
        if not (destinations := (task or self.job).notify.get(event)):
            return
        who = f"The task {key} of {self.job.name}" if task else f"The job {self.job.name}"
        run_id = self.run_id if self.is_in_dagster else None
        notice = Notice(
            project=project.name,
            event_type=f"jobs.{_EVENT_TYPES.get(event, event)}",
            state="event",
            condition_key=digest(project.name, self.job.name, key),
            title=one_line(f"{who} {what}"),
            message=as_message(lines),
            job=self.job.name,
            task_key=key,
            run_id=run_id,
            url=link(project, run_id),
            row_count=rows,
            downstream=project.downstream(holding),
            next_command=command,
            details=to_json(dict(details or {})),
        )
        ids = {
            name: digest(self.run_id, event, key, name) + digest(name, key, event, self.run_id) for name in destinations
        }
        try:
            Outbox(project).add_once([Entry(id, name, notice) for name, id in ids.items()])
        except Exception as error:
            self.problems.append(f'The alert "{notice.title}" could not be put in system.alerts. {error}')
            # A full disk is just what someone should hear of.
            for name, id in ids.items() if event is Event.FAILURE else ():
                with suppress(Undelivered):
                    send(project.destinations[name], id, notice)
