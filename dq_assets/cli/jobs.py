"""The commands that run and list jobs."""

import shlex
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from dq_assets.cli import reports
from dq_assets.cli.alerting import delivering
from dq_assets.cli.running import load_with_warnings
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_settings
from dq_assets.errors import DqError, ProjectError, suggest
from dq_assets.jobs.notices import Announcer
from dq_assets.jobs.run_if import Result, State
from dq_assets.jobs.runner import JobRun
from dq_assets.jobs.task_results import Ending
from dq_assets.orchestration.launcher import Report, launch_job
from dq_assets.orchestration.observer import Observer
from dq_assets.spec.durations import spoken
from dq_assets.spec.jobs import Task
from dq_assets.spec.project import Project


def run(terminal: Terminal, root: Path, name: str) -> int:
    try:
        project = load_with_warnings(terminal, root)
    except DqError as error:
        _tell_of_broken_project(terminal, root, name, error)
        raise
    if name not in project.jobs:
        hint = suggest(name, project.jobs, "jobs") if project.jobs else 'Declare one under "jobs" in dq.yaml.'
        raise ProjectError(f'There is no job "{name}". {hint}')

    def on_queued() -> None:
        terminal.warn(f"Queued: another run of {name} is under way.")

    with delivering(terminal, project) as courier:
        with terminal.progress() as progress, _stopping_on_signals():
            ended = launch_job(project, project.jobs[name], Observer(progress, courier=courier, on_queued=on_queued))
        _print(terminal, ended)
        terminal.json(
            {
                "result": ended.result,
                "tasks": {key: ending.state for key, ending in ended.endings.items()},
                "job": name,
                "run_id": ended.run.id,
                "details": {key: _task_json(project, ending) for key, ending in ended.endings.items()},
            }
        )
    return int(ended.result is not Result.SUCCESS)


def list_jobs(terminal: Terminal, root: Path) -> int:
    jobs = load_with_warnings(terminal, root).jobs.values()
    for at, job in enumerate(jobs):
        terminal.say("\n" * bool(at) + job.name + (f", on the schedule {job.schedule}" if job.schedule else ""), "bold")
        rows = [
            [task.key, ", ".join(task.depends_on), task.run_if if task.depends_on else "", f"{task.kind} {_what(task)}"]
            for task in job.tasks.values()
        ]
        terminal.table(["task", "depends on", "run if", "does"], rows)
    if not jobs:
        terminal.say('There is no job. Declare one under "jobs" in dq.yaml.')

    def described(task: Task) -> dict[str, Any]:
        return {"task_key": task.key, "kind": task.kind, "depends_on": task.depends_on, "run_if": task.run_if}

    listed = [
        {"name": job.name, "schedule": job.schedule, "tasks": [*map(described, job.tasks.values())]} for job in jobs
    ]
    terminal.json({"jobs": listed})
    return 0


def _what(task: Task) -> str:
    return " ".join(task.query.sql.split()) if task.query else shlex.join(task.command) or ", ".join(task.tables)


def _tell_of_broken_project(terminal: Terminal, root: Path, name: str, error: DqError) -> None:
    """Under cron, no one reads the message."""
    with suppress(DqError, OSError):
        project = load_settings(root)
        if name in project.jobs:
            with delivering(terminal, project) as courier:
                announcer = Announcer(project, project.jobs[name], uuid.uuid4().hex, courier.problems, False)
                announcer.job_broke("could not start", str(error), "dq validate")
                courier.nudge()


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """As on Ctrl-C, so that a task's program is ended too, and someone is told."""
    numbers = [signal.SIGTERM, signal.SIGHUP] if threading.current_thread() is threading.main_thread() else []
    # Under nohup, SIGHUP is to be ignored.
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _print(terminal: Terminal, ended: JobRun) -> None:
    rows = [
        [key, one.state.value, one.tries or "-", spoken(timedelta(seconds=one.seconds)) if one.tries else "-"]
        for key, one in ended.endings.items()
    ]
    terminal.table(["task", "state", "tries", "took"], rows, states=True)
    terminal.say()
    for key, ending in ended.endings.items():
        is_failed = ending.state is State.FAILED
        lines = [*ending.lines, *[f"Next: {ending.command}"] * bool(ending.command)]
        lines += [f"{one.table}: {note}" for one in ending.visits if one.outcome for note in one.outcome.notes]
        text = "\n  ".join([f"{key}: {ending.message}", *lines])
        if is_failed and terminal.as_json:
            terminal.warn(text, "red")
        terminal.say(text, "red" if is_failed else "" if ending.tries else "dim")
    terminal.say(f"\n{ended.job.name}: {ended.result}", "green" if ended.result is Result.SUCCESS else "red")


def _task_json(project: Project, ending: Ending) -> dict[str, Any]:
    gates = {visit.table: visit.gate for visit in ending.visits if visit.gate}
    checks = {(visit.table, name): result for visit in ending.visits for name, result in visit.checks.items()}
    report = Report(None, [visit.outcome for visit in ending.visits if visit.outcome], gates, checks)
    return {
        "message": "\n".join([ending.message, *ending.lines]),
        "rows": ending.rows,
        "next": ending.command,
        "tries": ending.tries,
        "seconds": ending.seconds,
        "tables": reports.run_json(project, report)["tables"],
    }
