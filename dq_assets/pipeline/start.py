"""What a batch starts from: its table under the lock, and its inputs at fixed versions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from dq_assets.engines.base import Earlier, Engine
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.choice import open_engine
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.split import Observer
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.views.current_files import Shown, current_rows
from dq_assets.sources.live_rows import LiveRows
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.rule_log import RuleSet
from dq_assets.storage.state import Checkpoint, TableState

if TYPE_CHECKING:
    from dq_assets.pipeline.commit import Batch


@dataclass(frozen=True)
class Input:
    """A table at the version that an update reads, however long the update takes."""

    snapshot: Snapshot
    checkpoint: Checkpoint
    shown: Shown = field(default_factory=Shown)
    """Which of its rows a view of files sees."""
    live: LiveRows = field(default_factory=LiveRows)
    """Which rows of an ingested table count."""

    @property
    def rows(self) -> Rows:
        return current_rows(self.snapshot, self.shown.copies, self.live.withdrawn)

    @property
    def fingerprint(self) -> str:
        """Changes when the rows that count may have."""
        own = self.snapshot.fingerprint
        return digest(own, self.live.withdrawn.text) if self.live.withdrawn else own

    @property
    def types(self) -> str:
        """A fingerprint."""
        return digest([(field.name, str(field.type)) for field in self.snapshot.schema])


@dataclass(frozen=True)
class Start:
    """A table that is locked and has no commit left to finish, with its inputs pinned."""

    run: Run
    table: Table
    target: Snapshot | None
    state: TableState
    inputs: dict[str, Input]
    rule_set: RuleSet | None = None
    """Where system.rules has the table's rules as they are here."""
    observer: "BatchObserver | None" = None
    fault: str | None = None
    """Why its rows cannot be built upon, so that it must be built again."""
    duplicates: Mapping[str, IdSet] = field(default_factory=dict)
    """By flow, the source rows that it drops as duplicates."""

    @property
    def built(self) -> Snapshot | None:
        """The table, once a batch has committed to it."""
        return self.target if self.state.checkpoint.batch else None

    def earlier(self, from_nothing: bool = False) -> Earlier:
        return Earlier() if from_nothing or not self.built else Earlier(self.built, self._versions)

    @cached_property
    def _versions(self) -> Snapshot | None:
        has_versions = self.state.contents.checksums.get(self.table.versions_name) or self.table.keys
        return self.run.lake.open(self.table.versions_name) if has_versions else None

    def session(self) -> Session:
        project, scratch = self.run.project, self.run.lake.scratch(self.table.name) / "scratch"
        return Session.of(project, scratch, redacted=bool(project.sensitive_in(self.table)))

    def catalog(self, session: Session) -> Catalog:
        inputs = {name: pinned.rows for name, pinned in self.inputs.items()}
        return Catalog(session, self.run.project, inputs)

    @contextmanager
    def engine(self) -> Iterator[Engine[Any]]:
        staging, is_observed = self.run.lake.staging(self.table.name), self.observer is not None
        with self.session() as session, open_engine(self.catalog(session), self.table, staging, is_observed) as engine:
            yield engine


class BatchObserver(Observer, Protocol):
    def on_sealed(self, batch: "Batch") -> None: ...
