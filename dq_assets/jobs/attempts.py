"""One try at a task, within its timeout."""

import os
import pickle
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from dq_assets.alerts.secrets import masker
from dq_assets.jobs.processes import Exit, run_program
from dq_assets.jobs.run_if import State
from dq_assets.jobs.task_results import Ending
from dq_assets.jobs.tasks import perform
from dq_assets.pipeline.runs import Run
from dq_assets.spec.durations import spoken
from dq_assets.spec.jobs import Job, Task


def attempt(run: Run, job: Job, task: Task, log: Callable[[str], None]) -> Ending:
    """A failure is an ending, and is not raised."""
    mask = masker(run.project.destinations.values())

    def launch(command: Sequence[str], **variables: str) -> Exit:
        seconds = task.timeout.total_seconds() if task.timeout else None
        return run_program(command, run.project.root, {**os.environ, **variables}, seconds, mask, log)

    try:
        if task.kind == "command":
            ending = _command(run, task, launch)
        else:
            ending = _in_worker(run, job, task, launch) if task.timeout else perform(run, task)
    except Exception as error:
        ending = Ending(State.FAILED, f"It stopped unexpectedly: {error!r}")
    ending.message, ending.lines = mask(ending.message), list(map(mask, ending.lines))
    return ending


def search_path() -> str:
    """With the programs that were installed beside dq, whether or not its environment was activated."""
    return os.pathsep.join([os.environ.get("PATH") or os.defpath, str(Path(sys.executable).parent)])


def _command(run: Run, task: Task, launch: Callable[..., Exit]) -> Ending:
    program, again = task.command[0], shlex.join(task.command)
    try:
        ended = launch(task.command, PATH=search_path(), DQ_RUN_ID=run.id, DQ_STORAGE=str(run.project.storage))
    except OSError as error:
        fix = (
            "Each argument is an item of its own in the list." if " " in program else "Check its name and permissions."
        )
        return Ending(State.FAILED, f'"{program}" could not be started: {error.strerror}. {fix}', command=again)
    if ended.status == 0:
        return Ending(State.SUCCESS, f"{program} exited with 0.")
    return Ending(State.FAILED, _how(program, ended, task), ended.tail, command=again)


def _in_worker(run: Run, job: Job, task: Task, launch: Callable[..., Exit]) -> Ending:
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "ending"
        arguments = [run.id, job.name, task.key, str(answer)]
        ended = launch([sys.executable, "-P", "-m", "dq_assets.jobs.worker", *arguments])
        if ended.status == 0:
            ending: Ending = pickle.loads(answer.read_bytes())
            return ending
    kept = ["Each table is as its last commit left it."] * task.writes
    return Ending(State.FAILED, _how("It", ended, task), [*ended.tail, *kept], holding=list(task.tables) * task.writes)


def _how(who: str, ended: Exit, task: Task) -> str:
    if ended.status is None:
        assert task.timeout is not None
        return f"{who} timed out after {spoken(task.timeout)}, and was stopped."
    if ended.status < 0:
        return f"{who} was ended by signal {-ended.status} ({signal.strsignal(-ended.status)})."
    return f"{who} exited with {ended.status}."
