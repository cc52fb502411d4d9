"""One run of updates, and how each table's ended."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from dq_assets.declare.input_columns import with_input_columns
from dq_assets.declare.sensitivity import with_stored_columns
from dq_assets.errors import DqError
from dq_assets.pipeline.rules.stored_rules import as_governed
from dq_assets.pipeline.snapshot_frames import with_snapshot_rows
from dq_assets.spec.project import Project
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import Counts, Verdict
from dq_assets.storage.stored_columns import LakeColumns

Status = Literal["updated", "unchanged", "failed", "blocked"]


@dataclass(frozen=True)
class Run:
    project: Project
    """With the stored rules that were in force when the run, or the update in hand, began."""
    lake: Lake
    id: str
    progress: Callable[[str, str], None]
    """Told a table's name, and what is happening to it."""
    user: str | None = None
    """For the audit log, if not the one whom the process runs as."""
    is_dry: bool = False
    """Whether its batches are worked out, and then not committed."""
    stage: str = ""
    """A check is judged once in each stage of a run."""

    @classmethod
    def start(
        cls, project: Project, id: str | None = None, progress: Callable[[str, str], None] | None = None
    ) -> "Run":
        columns = LakeColumns(project.storage)
        project = with_stored_columns(with_input_columns(project, columns.schema, lambda: columns.changes), columns)
        project = with_snapshot_rows(project)
        lake = Lake(project.storage, project.sensitive, columns)
        run = cls(project, lake, id or str(uuid.uuid4()), progress or (lambda table, what: None))
        if lake.move_under_way():
            from dq_assets.pipeline.moves.journal import finish_move

            finish_move(run)
        return replace(run, project=as_governed(project, lake))

    def afresh(self) -> "Run":
        """The same run, in which checks are judged again."""
        return replace(self, stage=uuid.uuid4().hex)


@dataclass(frozen=True)
class Request:
    """What a user asked of an update beyond the usual."""

    full_refresh: bool = False
    quarantine_failures: bool = False
    reason: str | None = None
    where: str | None = None
    """Which open rows a replay takes."""
    drop_decisions: bool = False
    """Whether a refresh may go on without the repairs, discards and expiries that fit no row any more."""
    is_by_user: bool = True
    """Only such a full refresh may drop the rows of a removed flow, or run a `once` flow over newer inputs."""


@dataclass
class Replayed:
    """What became of the rows that were open."""

    replayed: int = 0
    superseded: int = 0
    dropped: int = 0
    filtered: int = 0
    still_open: int = 0


@dataclass
class Outcome:
    table: str
    status: Status
    counts: Counts = field(default_factory=Counts)
    verdict: Verdict | None = None
    """Given only if rows were judged."""
    error: DqError | None = None
    notes: list[str] = field(default_factory=list)
    repeats: list[str] = field(default_factory=list)
    """A sentence for each file that was rewritten or sent again, whether or not it was loaded."""
    replayed: Replayed | None = None
    flows: dict[str, Counts] = field(default_factory=dict)
    """The counts of each flow that had rows in the batch."""

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{name} {count:,}" for name, count in self.counts if count)
        return " ".join([f"{self.table} is {self.status}{counts and f': {counts}'}.", *self.notes])
