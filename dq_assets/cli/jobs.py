"""`dq job`."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.commands import command, group
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.durations import spoken

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("Run the jobs of dq.yaml.")


@command(app.command())
def run(
    terminal: Terminal, project: Project, name: Annotated[str, typer.Argument(metavar="NAME")]
) -> results.JobResult:
    """Run a job's tasks, after any run of it that is under way."""
    with _stopping_on_signals():
        result = project.job.run(name, check=False, on_queued=terminal.warn)
    rows = [
        [key, result.tasks[key].value, one.tries or "-", spoken(timedelta(seconds=one.seconds)) if one.tries else "-"]
        for key, one in result.details.items()
    ]
    terminal.table(["task", "state", "tries", "took"], rows, states=True)
    terminal.say()
    for key, task in result.details.items():
        lines = f"{key}: {task.message}".split("\n")
        lines += [f"Next: {task.next}"] if task.next else []
        lines += [f"{one.table}: {note}" for one in task.tables for note in one.notes]
        if result.tasks[key] == "FAILED":
            terminal.insist("\n  ".join(lines), "red")
        else:
            terminal.say("\n  ".join(lines), "" if task.tries else "dim")
    terminal.say(f"\n{result.job}: {result.result}", "green" if result.ok else "red")
    return result


@command(app.command())
def list_(terminal: Terminal, project: Project) -> results.JobList:
    """Show each job's tasks, in the order in which they run."""
    result = project.job.list()
    for at, job in enumerate(result.jobs):
        if at:
            terminal.say()
        terminal.say(f"{job.name}, on the schedule {job.schedule}" if job.schedule else job.name, "bold")
        rows = [
            [one.task_key, ", ".join(one.depends_on), one.run_if if one.depends_on else "", f"{one.kind} {one.subject}"]
            for one in job.tasks
        ]
        terminal.table(["task", "depends on", "run if", "does"], rows)
    if not result.jobs:
        terminal.say('There is no job. Declare one under "jobs" in dq.yaml.')
    return result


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
