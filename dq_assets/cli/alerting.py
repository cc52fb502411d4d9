"""The `dq alerts` commands, and the alerts of other commands."""

import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dq_assets.alerts.background_delivery import Courier
from dq_assets.alerts.delivery import Urge, backlogs, drop_pending
from dq_assets.alerts.failures import Undelivered
from dq_assets.alerts.notices import Notice, link
from dq_assets.alerts.outbox import Outbox
from dq_assets.alerts.review import review
from dq_assets.alerts.sender import send
from dq_assets.alerts.transitions import record_unloadable
from dq_assets.cli.states import print_alerts, waiting_note
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import age
from dq_assets.declare.loader import load_project, load_settings
from dq_assets.errors import DqError, ProjectError, StorageError, suggest
from dq_assets.jobs.queue import tell_of_deaths
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.values import some


@contextmanager
def delivering(terminal: Terminal, project: Project) -> Iterator[Courier]:
    """Print the command's own result inside it, as leaving it may wait for a slow destination."""
    with Courier(project) as courier:
        yield courier
    for problem in dict.fromkeys(courier.problems):
        terminal.warn(f"Warning: {problem}")
    with suppress(DqError, OSError):
        for backlog in backlogs(project) if project.destinations else ():
            if backlog.pending:
                terminal.warn(f"Warning: {waiting_note(project, backlog)}")


def alert_on_change(terminal: Terminal, run: Run) -> None:
    """After a command that may have opened or closed a gate, or emptied a quarantine, outside any Dagster run."""
    if run.project.destinations and not run.is_dry:
        with delivering(terminal, run.project) as courier:
            _look(run, courier)


def try_destination(terminal: Terminal, root: Path, name: str) -> int:
    project = load_settings(root)
    if name not in project.destinations:
        raise _unknown(name, list(project.destinations))
    destination, id = project.destinations[name], uuid.uuid4().hex
    message = f"Someone ran: dq alerts test {shlex.quote(name)}"
    notice = Notice(project.name, "alerts.test", "event", id[:16], "A test alert", message, url=link(project, None))
    try:
        send(destination, id, notice)
    except Undelivered as error:
        problem = f"The test alert did not reach {name}: {error}."
        if error.failure == "unset":
            raise ProjectError(f"{problem} Correct that, and try again.", destination.location) from None
        raise StorageError(f"{problem} Check its address, and that it is up.") from None
    terminal.say(f"{name} took the test alert.", "green")
    terminal.json({"destination": name, "delivered": True, "id": id})
    return 0


def look_and_send(terminal: Terminal, root: Path) -> int:
    from dq_assets.orchestration.automation.schedules import verify_schedules

    try:
        run = Run.start(verify_schedules(load_project(root)))
    except ProjectError as error:
        with suppress(DqError, OSError), delivering(terminal, settings := load_settings(root)) as courier:
            record_unloadable(settings, error)
            courier.nudge()
        raise
    with Courier(run.project, Urge.NOW) as courier:
        _look(run, courier)
    for problem in dict.fromkeys(courier.problems):
        terminal.warn(problem, "red")
    status = print_alerts(terminal, run.project)
    is_waiting = any(one["pending"] for one in status["destinations"])
    if not is_waiting:
        terminal.say("\n" * bool(status["alerts"]) + "No alert is waiting to be delivered.")
    terminal.json(status)
    return 3 if is_waiting or courier.problems else 0


def list_alerts(terminal: Terminal, root: Path, limit: int) -> int:
    entries = Outbox(load_settings(root)).latest(limit)
    rows = [[f"{age(one.notice.timestamp)} ago", one.destination, one.status, one.notice.title] for one in entries]
    terminal.table(["when", "to", "status", "alert"], rows, states=True) if rows else terminal.say("No alert yet.")
    listed = [
        {
            **one.notice.body(one.id),
            **{name: getattr(one, name) for name in ("destination", "status", "attempts", "error")},
        }
        for one in entries
    ]
    terminal.json({"alerts": listed})
    return 0


def drop(terminal: Terminal, root: Path, name: str) -> int:
    project = load_settings(root)
    if name not in (known := [backlog.name for backlog in backlogs(project)]):
        raise _unknown(name, known)
    count = drop_pending(project, name)
    terminal.say(f"Dropped {some(count, 'alert')} for {name}.")
    terminal.json({"destination": name, "dropped": count})
    return 0


def _look(run: Run, courier: Courier) -> None:
    tell_of_deaths(run.project)
    courier.problems += review(run)
    courier.nudge()


def _unknown(name: str, known: list[str]) -> ProjectError:
    hint = suggest(name, known, "destinations") if known else 'Declare one under "destinations" in dq.yaml.'
    return ProjectError(f'There is no destination "{name}". {hint}')
