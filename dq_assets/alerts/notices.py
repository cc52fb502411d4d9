"""What an alert says, to a program and to a person."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from dq_assets.spec.jobs import job_id
from dq_assets.spec.project import Project
from dq_assets.spec.text import plain, some

BODY_VERSION = 1
UI_VARIABLE = "DQ_UI_URL"
"""How `dq ui` tells its runs which port it has."""

State = Literal["firing", "reminder", "resolved", "event"]

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_TITLE, _LONGEST_LINE, _MOST_LINES, _MOST_TABLES = 200, 1000, 30, 20


@dataclass(frozen=True)
class Notice:
    """Its fields are columns of `system.alerts`."""

    project: str
    event_type: str
    state: State
    condition_key: str
    """The same for all notices of one condition, or of one job or task."""
    title: str
    message: str = ""
    alert: str | None = None
    table_name: str | None = None
    job: str | None = None
    task_key: str | None = None
    run_id: str | None = None
    url: str | None = None
    row_count: int | None = None
    downstream: Sequence[str] = ()
    next_command: str | None = None
    details: str = "{}"
    """JSON."""
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))
    started_at: datetime | None = None
    """When its condition was first seen."""

    @property
    def subject(self) -> str:
        return cut(one_line(f"[{self.project}] {self.title}"), _LONGEST_TITLE)

    @property
    def tone(self) -> str:
        """In Apprise's words."""
        kind = self.event_type.partition(".")[2]
        if self.state == "resolved" or kind == "on_success":
            return "success"
        if kind in ("on_failure", "gate_closed", "file_refused", "unhealthy"):
            return "failure"
        return "info" if kind in ("on_start", "test") else "warning"

    def text(self, room: int = sys.maxsize) -> str:
        """In at most `room` characters. The message is indented, so that no line of it can pass for one of ours.

        To fit, fewer tables are named, and then the message is cut. The facts under it go last.
        """
        message = "\n".join(f"  {line}" for line in self.message.splitlines())
        for tables in range(_MOST_TABLES, -1, -1):
            ending = self._facts(tables)
            if len(ending) + 2 + min(len(message), room // 2) <= room:
                break
        message = cut(message, room - len(ending) - 2)
        return cut("\n\n".join(filter(None, [message, ending])) or self.subject, room)

    def _facts(self, tables: int) -> str:
        named, more = ", ".join(self.downstream[:tables]), len(self.downstream) - tables
        if more > 0:
            named = f"{named} and {more} more" if named else some(more, "table")
        facts = {
            "Rows": None if self.row_count is None else f"{self.row_count:,}",
            "Downstream": named,
            "Next": self.next_command,
            "Dagster": self.url,
        }
        return "\n".join(f"{name}: {one_line(fact)}" for name, fact in facts.items() if fact)

    def body(self, id: str) -> dict[str, Any]:
        """Keys may be added; to change one takes a new version."""
        return {
            "version": BODY_VERSION,
            "id": id,
            "event_type": self.event_type,
            "state": self.state,
            "key": self.condition_key,
            "time": plain(self.timestamp),
            "started_at": plain(self.started_at),
            "project": self.project,
            "alert": self.alert,
            "table": self.table_name,
            "job": {"job_id": job_id(self.project, self.job), "name": self.job} if self.job else None,
            **({"task": {"task_key": self.task_key}} if self.task_key else {}),
            "run": {"run_id": self.run_id},
            "url": self.url,
            "title": self.title,
            "message": self.message,
            "rows": self.row_count,
            "downstream": list(self.downstream),
            "next": self.next_command,
            "details": json.loads(self.details),
        }


def link(project: Project, run_id: str | None, table: str | None = None) -> str:
    """To the run or, with none, to the table."""
    base = project.dagster_url or os.environ.get(UI_VARIABLE) or "http://127.0.0.1:3000"
    return f"{base}/runs/{run_id}" if run_id else f"{base}/assets/{table.replace('.', '/')}" if table else base


def as_message(texts: Iterable[str]) -> str:
    lines = [cut(one_line(line), _LONGEST_LINE) for text in texts for line in text.split("\n") if line.strip()]
    more = len(lines) - _MOST_LINES
    return "\n".join([*lines[:_MOST_LINES], *[f"... and {more:,} more lines."] * (more > 0)])


def one_line(text: str) -> str:
    """With line breaks and other control characters as their escapes."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..." if longest > 3 else ""
