"""One run of a job, from its place in the queue to its result. Dagster calls on it for each task."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from dq_assets.alerts.background_delivery import Courier
from dq_assets.alerts.review import OF_ONE_TABLE, review
from dq_assets.alerts.runs_in_progress import under_way
from dq_assets.jobs.attempts import attempt
from dq_assets.jobs.notices import Announcer
from dq_assets.jobs.queue import its_turn
from dq_assets.jobs.run_if import Result, State, job_result, state_unless_run
from dq_assets.jobs.task_results import Ending
from dq_assets.pipeline.runs import Run
from dq_assets.spec.jobs import Job, Task


class JobRun:
    def __init__(self, run: Run, job: Job, courier: Courier, earlier: Mapping[str, State], is_whole: bool) -> None:
        """`earlier` has the tasks' states in the run that this one repeats.

        Unless `is_whole`, someone picked a few tasks, and what becomes of them is no news of the job.
        """
        self.run, self.job = run, job
        self.endings: dict[str, Ending] = {}
        self.is_over, self._is_whole = not is_whole, is_whole
        self._writing = ExitStack()
        self._courier, self._earlier = courier, dict(earlier)
        self._announcer = Announcer(run.project, job, run.id, courier.problems)
        self._began: dict[str, float] = {}
        self._timers: dict[str | None, threading.Timer] = {}

    @property
    def result(self) -> Result:
        is_finished = self.is_over and self.endings.keys() >= self._began.keys()
        states = {key: state for key, state in self._states.items() if self._is_whole or key in self.endings}
        return job_result(self.job, states) if is_finished else Result.CANCELED

    @contextmanager
    def under_way(self, on_wait: Callable[[], None]) -> Iterator[None]:
        with its_turn(self.run.project, self.job, self.run.id, on_wait):
            try:
                with self._writing:
                    if any(task.writes for task in self.job.tasks.values()):
                        self._writing.enter_context(under_way(self.run.lake))
                    if self._is_whole:
                        self._begin(None)
                    yield
            finally:
                for key in list(self._timers):
                    self._stop_timer(key)
                if self._is_whole:
                    self._announcer.job_ended(self.result, self.endings)
                self._courier.nudge()
        touched = [name for key in self._began if self.job.tasks[key].writes for name in self.job.tasks[key].tables]
        self._courier.problems += review(self.run, touched=touched)
        self._courier.nudge()

    def ending_unless_run(self, task: Task) -> Ending | None:
        upstream = {key: state for key in task.depends_on if (state := self._states.get(key))}
        if state := state_unless_run(task.run_if, upstream.values()):
            listed = ", ".join(f"{key} is {state}" for key, state in upstream.items())
            is_cut_off = set(upstream.values()) == {State.EXCLUDED}
            why = "All that it depends on is excluded" if is_cut_off else f"It runs if {task.run_if}, and {listed}"
            self.endings[task.key] = Ending(state, f"{why}.")
        return self.endings.get(task.key)

    def take(self, task: Task, number: int, log: Callable[[str], None]) -> tuple[Ending, bool]:
        """Makes the try with this `number`, from 1, and also says whether it was the last."""
        if all(one.key in self.endings for one in self.job.tasks.values() if one.writes):
            self._writing.close()
        if task.key not in self._began:
            self._began[task.key] = time.monotonic()
            self._begin(task)
        self.run.progress(task.key, "running" if number == 1 else f"try {number} of {task.retries + 1}")
        self.run = self.run.afresh()
        ending = attempt(self.run, self.job, task, log)
        ending.tries, ending.seconds = number, round(time.monotonic() - self._began[task.key], 3)
        if ending.state is State.FAILED and number <= task.retries:
            return ending, False
        self._stop_timer(task.key)
        self.endings[task.key] = ending
        self._announcer.task_ended(task, ending)
        if task.writes:
            self._courier.problems += review(self.run, OF_ONE_TABLE, task.tables, task.tables)
        self._courier.nudge()
        return ending, True

    @property
    def _states(self) -> dict[str, State]:
        return self._earlier | {key: ending.state for key, ending in self.endings.items()}

    def _begin(self, task: Task | None) -> None:
        def overran() -> None:
            self._announcer.overran(task)
            self._courier.nudge()

        self._announcer.started(task)
        self._courier.nudge()
        if limit := (task or self.job).warn_after:
            timer = self._timers[task.key if task else None] = threading.Timer(limit.total_seconds(), overran)
            timer.daemon = True
            timer.start()

    def _stop_timer(self, key: str | None) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
            timer.join()
