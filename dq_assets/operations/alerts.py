"""Trying a destination, and seeing and dropping what waits for one."""

import shlex
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from dq_assets.alerts.delivery import backlogs, drop_pending
from dq_assets.alerts.failures import Undelivered
from dq_assets.alerts.notices import Notice, link
from dq_assets.alerts.outbox import Outbox
from dq_assets.alerts.sender import send
from dq_assets.errors import DqError, ProjectError, StorageError, suggest
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.spec.durations import age
from dq_assets.spec.project import Project
from dq_assets.spec.text import some


@dataclass(frozen=True)
class ActiveAlert:
    """A condition that has been told of, and has not cleared."""

    alert: str | None
    table: str | None
    title: str
    started_at: datetime | None


@dataclass(frozen=True)
class Destination:
    """How many alerts wait for a destination, and why."""

    name: str
    pending: int
    oldest: datetime | None
    error: str | None
    next_try_at: datetime | None
    is_declared: bool = field(metadata=NOT_IN_JSON)
    """Whether dq.yaml still has it."""

    @property
    def failures(self) -> list[DqError]:
        if not self.pending:
            return []
        what = f"{some(self.pending, 'alert')} for {self.name} {'is' if self.pending == 1 else 'are'} not delivered"
        why = f": {self.error}" if self.error else ""
        give_up = f"To give up: dq alerts drop {shlex.quote(self.name)}"
        fix = "To try again: dq alerts send" if self.is_declared else give_up
        return [StorageError(f"{what}, the oldest for {age(self.oldest)}{why}.", fix=fix, code="undelivered")]


@dataclass(frozen=True)
class SendResult(Result):
    """The result of `dq alerts send`. An alert that still waits is a failure."""

    alerts: list[ActiveAlert]
    destinations: list[Destination]
    problems: list[str] = field(metadata=NOT_IN_JSON)
    """Why a condition could not be looked at, or an alert could not be recorded."""

    @property
    def failures(self) -> list[DqError]:
        return [*map(StorageError, self.problems), *(failure for one in self.destinations for failure in one.failures)]


@dataclass(frozen=True)
class DeliveryResult(Result):
    """The result of `dq alerts test`."""

    destination: str
    delivered: bool
    id: str


@dataclass(frozen=True)
class AlertList(Result):
    """The result of `dq alerts list`."""

    alerts: list[dict[str, Any]]
    """Each is the body that a webhook gets, with `destination`, `status`, `attempts` and `error`."""


@dataclass(frozen=True)
class DropAlertsResult(Result):
    """The result of `dq alerts drop`."""

    destination: str
    dropped: int


def active_alerts(project: Project) -> list[ActiveAlert]:
    notices = {
        one.notice.condition_key: one.notice for one in Outbox(project).standing() if one.notice.state != "event"
    }
    return [ActiveAlert(one.alert, one.table_name, one.title, one.started_at) for one in notices.values()]


def destinations(project: Project) -> list[Destination]:
    return [Destination(**vars(one), is_declared=one.name in project.destinations) for one in backlogs(project)]


def try_destination(project: Project, name: str) -> DeliveryResult:
    _verify_known(name, list(project.destinations))
    destination, id = project.destinations[name], uuid.uuid4().hex
    message = f"Someone ran: dq alerts test {shlex.quote(name)}"
    notice = Notice(project.name, "alerts.test", "event", id[:16], "A test alert", message, url=link(project, None))
    try:
        send(destination, id, notice)
    except Undelivered as error:
        problem = f"The test alert did not reach {name}: {error}."
        if error.failure == "unset":
            fix = "Correct that, and try again."
            raise ProjectError(problem, destination.location, fix=fix, code="undelivered") from None
        raise StorageError(problem, fix="Check its address, and that it is up.", code="undelivered") from None
    return DeliveryResult(name, True, id)


def list_alerts(project: Project, limit: int) -> AlertList:
    about = ("destination", "status", "attempts", "error")
    entries = Outbox(project).latest(limit)
    return AlertList([one.notice.body(one.id) | {name: getattr(one, name) for name in about} for one in entries])


def drop(project: Project, name: str) -> DropAlertsResult:
    _verify_known(name, [backlog.name for backlog in backlogs(project)])
    return DropAlertsResult(name, drop_pending(project, name))


def _verify_known(name: str, known: list[str]) -> None:
    if name not in known:
        fix = suggest(name, known, "destinations") if known else 'Declare one under "destinations" in dq.yaml.'
        raise ProjectError(f'There is no destination "{name}".', fix=fix, code="unknown_destination")
