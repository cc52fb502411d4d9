"""Emptying the outbox, in order, with back-off."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any

from dq_assets.alerts.failures import Undelivered
from dq_assets.alerts.outbox import Entry, Outbox
from dq_assets.alerts.sender import send
from dq_assets.errors import DqError
from dq_assets.spec.alerts import Destination
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project

_LONGEST_BACK_OFF = 300
_MOST_REJECTED = 3
"""How many may be rejected again at one go."""
_unrecorded: set[str] = set()
"""What this process delivered and could not mark so. A full disk must not make it repeat them at every tick."""


class Urge(Enum):
    """Whether our own back-off is cut short. A `Retry-After` never is."""

    WHEN_DUE = auto()
    UNLESS_IT_HUNG = auto()
    NOW = auto()


@dataclass(frozen=True)
class Backlog:
    """What waits for one destination."""

    name: str
    pending: int = 0
    oldest: datetime | None = None
    error: str | None = None
    next_try_at: datetime | None = None


def deliver(
    outbox: Outbox,
    destination: Destination,
    problems: list[str],
    urge: Urge = Urge.WHEN_DUE,
    goes_on: Callable[[], bool] = lambda: True,
) -> datetime | None:
    """Sends what is due, and gives the time of the next try, if any. Raises `Busy` if another is at it."""
    with outbox.lake.lock(f"destination.{digest(destination.name)}", wait=False):
        met: set[str] = set()
        next_tries, retries = list[datetime](), 0
        # Read afresh for each, as others may add to it, drop from it or erase values in it meanwhile.
        while entry := _next(pending := outbox.pending(destination.name), met):
            met.add(entry.id)
            is_retry = entry.failure == "rejected"
            if _is_due(entry, pending, urge) and not (is_retry and retries == _MOST_REJECTED):
                if not goes_on():
                    return datetime.now(UTC)
                entry = _record(outbox, entry, _attempt(destination, entry), problems)
                retries += is_retry and entry.failure == "rejected"
            next_tries += filter(None, [entry.next_try_at])
            if entry.status == "pending" and entry.failure != "rejected":
                return entry.next_try_at or min(next_tries, default=None)
    return min(next_tries, default=None)


def backlogs(project: Project) -> list[Backlog]:
    """Of each destination, and of any that was taken out of dq.yaml while notices waited for it."""
    pending = Outbox(project).pending()
    found = []
    for name in dict.fromkeys([*project.destinations, *(entry.destination for entry in pending)]):
        own = [entry for entry in pending if entry.destination == name]
        last = next((entry for entry in reversed(own) if entry.tried_at), None)
        error = "it is no longer in dq.yaml" if name not in project.destinations else last.error if last else None
        oldest = own[0].notice.timestamp if own else None
        found.append(Backlog(name, len(own), oldest, error, last.next_try_at if last else None))
    return found


def drop_pending(project: Project, destination: str) -> int:
    outbox = Outbox(project)
    with outbox.locked():
        pending = outbox.pending(destination)
        outbox.write(changes={entry.sequence: {"status": "dropped", "next_try_at": None} for entry in pending})
    return len(pending)


def _next(pending: Sequence[Entry], met: set[str]) -> Entry | None:
    """A notice that the server rejects holds up only the later ones of its condition, which would clear it."""
    held_up = set()
    for entry in pending:
        if entry.id not in met and entry.notice.condition_key not in held_up:
            return entry
        if entry.failure == "rejected" and entry.notice.state != "event":
            held_up.add(entry.notice.condition_key)
    return None


def _is_due(entry: Entry, others: Sequence[Entry], urge: Urge) -> bool:
    if any(one.failure == "throttled" and _is_paused(one) for one in others):
        return False
    is_eager = urge is Urge.NOW or (urge is Urge.UNLESS_IT_HUNG and entry.failure != "timed_out")
    return is_eager or not _is_paused(entry)


def _is_paused(entry: Entry) -> bool:
    """A try that seems to lie ahead shows that the clock was set back, which must not make its pause longer."""
    now = datetime.now(UTC)
    return entry.next_try_at is not None and (entry.tried_at or now) <= now < entry.next_try_at


def _attempt(destination: Destination, entry: Entry) -> dict[str, Any]:
    """Sends it, and gives what changes in its row."""
    try:
        if entry.id not in _unrecorded:
            send(destination, entry.id, entry.notice)
        problem = None
    except Undelivered as error:
        problem = error
    now, failure = datetime.now(UTC), problem and problem.failure
    changes = {"error": problem and str(problem), "failure": failure, "tried_at": now, "next_try_at": None}
    if failure == "unset":
        # No back-off: a process that lacks a secret must not delay one that has it.
        return {} if changes["error"] == entry.error else changes
    if problem is None or failure == "partial":
        return {**changes, "attempts": entry.attempts + 1, "status": "delivered"}
    pause = timedelta(seconds=max(problem.pause, min(2**entry.attempts, _LONGEST_BACK_OFF)))
    return {**changes, "attempts": entry.attempts + 1, "next_try_at": now + pause}


def _record(outbox: Outbox, entry: Entry, changes: dict[str, Any], problems: list[str]) -> Entry:
    try:
        outbox.write(changes={entry.sequence: changes} if changes else None)
    except (DqError, OSError) as error:
        if changes.get("status") != "delivered":
            raise
        _unrecorded.add(entry.id)
        problems.append(f"An alert reached {entry.destination}, but may be sent again. {error}")
    return replace(entry, **changes)
