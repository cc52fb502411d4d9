"""Jobs and their tasks, as declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from typing import Literal

from dq_assets.errors import Location
from dq_assets.spec.rules import Check, slug

TaskKind = Literal["update", "replay", "triage", "monitor", "sql", "command"]


class RunIf(StrEnum):
    ALL_SUCCESS = "ALL_SUCCESS"
    AT_LEAST_ONE_SUCCESS = "AT_LEAST_ONE_SUCCESS"
    NONE_FAILED = "NONE_FAILED"
    ALL_DONE = "ALL_DONE"
    AT_LEAST_ONE_FAILED = "AT_LEAST_ONE_FAILED"
    ALL_FAILED = "ALL_FAILED"


class Event(StrEnum):
    START = "on_start"
    SUCCESS = "on_success"
    FAILURE = "on_failure"
    OVERRUN = "on_overrun"


@dataclass(frozen=True)
class Task:
    key: str
    kind: TaskKind
    location: Location
    tables: tuple[str, ...] = ()
    """Each after those that it reads."""
    query: Check | None = None
    command: tuple[str, ...] = ()
    full_refresh: bool = False
    depends_on: tuple[str, ...] = ()
    run_if: RunIf = RunIf.ALL_SUCCESS
    retries: int = 0
    retry_delay: timedelta = timedelta()
    timeout: timedelta | None = None
    warn_after: timedelta | None = None
    notify: Mapping[Event, tuple[str, ...]] = field(default_factory=dict)

    @property
    def writes(self) -> bool:
        return self.kind in ("update", "replay")


@dataclass(frozen=True)
class Job:
    name: str
    location: Location
    tasks: Mapping[str, Task] = field(default_factory=dict)
    """By key, each after those that it depends on."""
    description: str | None = None
    schedule: str | None = None
    warn_after: timedelta | None = None
    notify: Mapping[Event, tuple[str, ...]] = field(default_factory=dict)


def job_id(project: str, job: str) -> str:
    """Its name in Dagster, which none of a project's built-in jobs can have."""
    return f"{slug(project)}_job_{slug(job)}"
