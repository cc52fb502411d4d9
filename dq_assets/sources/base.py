"""What the pipeline asks of a source: the deliveries since a checkpoint. It knows no kind of source.

To add a kind, subclass `Source`, and give an instance to `dq.ingest` in place of a path.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from typing import Any, Generic, Literal, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from dq_assets.engines.catalog import Rows
from dq_assets.errors import DataError, DqError, ProjectError, Refused, own_traceback
from dq_assets.sources.column_types import recalled_columns
from dq_assets.sources.cut_off import is_cut_off, place_key
from dq_assets.sources.files.layout.decimal_marks import DECIMAL_MARKS, count_decimal_marks
from dq_assets.sources.history import ADDRESS, REPEATS, SNAPSHOT, VERSION, History, Record, read_history
from dq_assets.sources.rows import Chunk, Reader
from dq_assets.sources.typed_rows import typed_chunks, typed_schema
from dq_assets.spec.files import Files, SourceSpec
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import TableState

C = TypeVar("C")
How = Literal["new", "grown", "changed", "duplicate", "outdated", "recalled"]


@dataclass(frozen=True)
class Listed:
    """A place that deliveries come from, as it looked when the source was asked."""

    name: str
    """What its rows have as their `_source_file`."""
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    """When a file on a disk was last changed in any way. Unlike `modified_ns`, its writer cannot set this."""

    @property
    def key(self) -> str:
        """Stays the same until it changes."""
        return f"file:{digest(self.name, self.size, self.modified_ns, *filter(None, [self.changed_ns]))}"

    def is_being_written(self) -> bool:
        return False


@dataclass(frozen=True)
class Delivery:
    """What came at one time from one place. It is loaded whole or not at all, and gets a line in system.files."""

    place: Listed
    reader: Reader
    sha256: str = ""
    """Of its content, if that is known before it is read."""
    how: How = "new"
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Further details for its line."""
    _: KW_ONLY
    repeat: str | None = None
    """Why its rows may be ones that the table has."""
    checkpoint: BaseModel | None = None
    """Where the source goes on once this is loaded. It commits with the rows."""
    replaces: Sequence[Record] = ()
    """A load of each file whose place it takes. Only those of its rows are loaded that these files do not have."""
    twins: Sequence[Record] = ()
    """Loads of other files, which stay, and whose rows are not loaded again either."""
    is_sparse: bool = False
    """Whether it has just the columns that its records happen to use, so that it cannot be said to lack one."""
    loss: str | None = None
    """What the source has lost for good, if this passes over that."""
    version: pa.Scalar | None = None
    """Of a snapshot, if its source gives it one. A history shows that in place of the delivery's number."""

    @property
    def is_snapshot(self) -> bool:
        """Whether it takes the place of all that the table has."""
        return SNAPSHOT in self.facts

    @property
    def is_copy(self) -> bool:
        """Whether it only takes a share in the rows of its twins."""
        return bool(self.twins and not self.replaces)

    def as_snapshot(self, version: pa.Scalar) -> "Delivery":
        value = version.as_py()
        facts = {SNAPSHOT: True, VERSION: value.isoformat() if isinstance(value, date) else value}
        return replace(self, facts={**self.facts, **facts}, version=version)

    @classmethod
    def of(cls, name: str, rows: pa.Table, checkpoint: BaseModel, timezone: str = "UTC") -> "Delivery":
        """For rows that are in memory."""
        schema = typed_schema(rows.schema, timezone, lambda column: rows[column].chunks)
        reader = Reader(schema, lambda: typed_chunks(rows.to_batches(), schema, timezone))
        return cls(Listed(name), reader, digest(name, checkpoint.model_dump_json()), checkpoint=checkpoint)


@dataclass(frozen=True)
class Skip:
    place: Listed
    sha256: str
    how: How
    message: str
    twins: Sequence[str] = ()
    own_sha256: str | None = None
    """If it has the rows of its twins, by the first of whose checksums it goes, in other bytes."""


@dataclass(frozen=True)
class Original:
    """The table of the project that an ingested one copies, at the version that an update reads."""

    rows: Rows
    fingerprint: str


@dataclass(frozen=True)
class Context:
    """The ingested table that a source is asked for. Hold its lock, unless nothing is to be written."""

    project: Project
    table: Table
    history: History
    stored: Snapshot | None = None
    lake: Lake | None = None
    is_thorough: bool = False
    """Set once a load has raised `LookAgain`."""
    generation: int = 0
    cut_off: Collection[str] = ()
    """The keys of the places that were refused until the gate is opened, as a cut-off snapshot is."""
    overridden: Collection[str] = ()
    """Those of them for which it has been."""
    original: Original | None = None

    @classmethod
    def of(cls, project: Project, lake: Lake, table: Table, target: Snapshot | None, state: TableState) -> "Context":
        overridden = {place_key(one) for one in state.refused if is_cut_off(one) and one.key in state.overrides}
        if target is None or not state.checkpoint.batch:
            return cls(project, table, History(), None, lake, overridden=overridden)
        generation, cut_off = state.checkpoint.generation, {place_key(one) for one in state.refused if is_cut_off(one)}
        history = read_history(lake, table, generation, recalled=state.checkpoint.recalled)
        return cls(project, table, history, target, lake, generation=generation, cut_off=cut_off, overridden=overridden)

    @property
    def recalled_columns(self) -> set[str]:
        """In lower case, the table's columns that only recalled deliveries have had."""
        return recalled_columns(self.history, self.stored.schema) if self.stored else set()


class LeaveOut(Exception):
    """A delivery went wrong after some of its rows were read. With no reason, it is still being written."""

    def __init__(self, place: Listed, reason: str | None) -> None:
        self.place, self.reason = place, reason


class CutOff(LeaveOut):
    """A snapshot would delete most of the table's rows."""


class LookAgain(Exception):
    """Reading a delivery has shown that the source must be asked again, and take more care."""


class Loader:
    """Reads the deliveries of one batch, in their order."""

    def chunks(self, delivery: Delivery, details: dict[str, Any]) -> Iterator[Chunk]:
        """It adds to the `details` of the delivery's line."""
        try:
            for chunk in self._read(delivery):
                details |= chunk.details
                if DECIMAL_MARKS not in details and chunk.rows.num_rows:
                    details[DECIMAL_MARKS] = count_decimal_marks(chunk.rows)
                yield chunk
        except (Refused, OSError) as error:
            raise LeaveOut(delivery.place, why_refused(error)) from error

    def notes(self, delivery: Delivery, details: Mapping[str, Any]) -> list[str]:
        """For the user, once it has been read."""
        return []

    def superseded_lines(self, deliveries: Sequence[Delivery]) -> pc.Expression | None:
        """Which of the table's open lines these have brought again."""
        return None

    def after_commit(self) -> None:
        """Called once the batch has committed."""

    def _read(self, delivery: Delivery) -> Iterable[Chunk]:
        return delivery.reader.chunks()


@dataclass
class Deliveries:
    """What a source has found."""

    new: list[Delivery] = field(default_factory=list)
    """To be loaded, in this order."""
    skipped: list[Skip] = field(default_factory=list)
    refused: dict[Listed, str] = field(default_factory=dict)
    touched: list[tuple[Listed, str]] = field(default_factory=list)
    """Loaded files with a new time or place, and the same content."""
    still_skipped: list[tuple[Listed, Record]] = field(default_factory=list)
    """Skipped files that were looked at again, and are as they were."""
    after_recall: dict[Listed, str] = field(default_factory=dict)
    """The checksum of each snapshot that has changed since it was recalled. If refused, it gives way to a later one."""
    notes: list[str] = field(default_factory=list)
    loader: Callable[[], Loader] = Loader
    overridable: set[Listed] = field(default_factory=set)
    """Those of the refused that the source will pass over once the gate is opened."""
    rest: "Callable[[Context], Deliveries] | None" = None
    """Gives the next batch once these have committed, if there was too much for one."""

    @contextmanager
    def refusing(self, place: Listed) -> Iterator[None]:
        try:
            yield
        except (Refused, OSError) as error:
            self.refuse(place, why_refused(error))

    def refuse(self, place: Listed, reason: str | None) -> None:
        """What is still being written is not to blame."""
        if reason and not place.is_being_written():
            self.refused[place] = reason
        else:
            self.notes.append(f"{place.name} is still being written, and is left for the next run.")

    def leave_out(self, place: Listed, reason: str | None) -> None:
        """Refuses what was to be loaded, and with it any delivery whose rows were left out in its favour.

        A later checkpoint would pass over it for good, so the deliveries that have one wait too.
        """
        gone = [[one.place.name, one.sha256] for one in self.new if one.place == place]
        first = next((at for at, one in enumerate(self.new) if one.place == place), len(self.new))
        self.rest = None
        self.new[first:] = [one for one in self.new[first:] if one.place != place and one.checkpoint is None]
        copies = [skip for skip in self.skipped if place.name in skip.twins]
        self.skipped = [skip for skip in self.skipped if place.name not in skip.twins]
        for one in (place, *(copy.place for copy in copies)):
            self.refuse(one, reason)
        for later in [one.place for one in self.new if any(end in gone for end in one.facts.get(REPEATS, ()))]:
            self.leave_out(later, reason)

    def as_duplicate(
        self, place: Listed, sha256: str, twins: Sequence[str], options: Files, own_sha256: str | None = None
    ) -> str | None:
        """Refuses or skips a file that was sent again. If it is to be loaded, gives the report of that."""
        twin = twins[0] + f" and {len(twins) - 1:,} more" * (len(twins) > 1)
        same = f"has only rows that {twin} gave" if own_sha256 else f"has the same content as {twin}"
        if options.on_duplicate_file == "refuse":
            raise Refused(f'it {same}. Remove it, or pass on_duplicate_file="load" or "skip".')
        if options.on_duplicate_file == "load":
            return f"{place.name} {same}. Both are loaded."
        message = f'{place.name} {same}, and is skipped. on_duplicate_file="load" would load it.'
        self.skipped.append(Skip(place, sha256, "duplicate", message, twins, own_sha256))
        return None

    def remarks(self) -> list[str]:
        """What the readers chose, with each choice told once."""
        files: dict[str, list[str]] = {}
        for delivery in self.new:
            for remark in delivery.reader.remarks:
                files.setdefault(remark, []).append(delivery.place.name)
        return [
            f"{first}{f' (like {len(more):,} more)' if more else ''} {remark}."
            for remark, [first, *more] in files.items()
        ]


@dataclass(frozen=True)
class Waiting:
    """What an update would act on."""

    keys: Sequence[str]
    """One for each thing, which stays the same until that changes."""
    changing: Mapping[str, str] = field(default_factory=dict)
    """By name, the key of each place that should be still before it is read."""


class Source(SourceSpec, ABC, Generic[C]):
    """Where an ingested table's rows come from. `C` is the type of its checkpoint."""

    @abstractmethod
    def checkpoint(self, history: History) -> C:
        """From the table's loads so far. `history.last_checkpoint(...)` has that of the latest delivery, if any."""

    @abstractmethod
    def deliveries(self, since: C, context: Context) -> Deliveries:
        """It changes nothing, as it is also asked by `dq validate` and by the sensor."""

    @property
    def address(self) -> str:
        """What it reads."""
        return repr(self)

    @property
    def checkpoint_address(self) -> str:
        """A checkpoint counts only at the one that gave it."""
        return self.address

    def preview(self, context: Context) -> Deliveries:
        """For `dq validate`, which needs only the columns. A source that needs a server gives those that it knows."""
        return self.poll(context)

    def poll(self, context: Context) -> Deliveries:
        """Whatever goes wrong in a source fails its table's update, and no other."""
        project, table, address = context.project, context.table, digest(self.checkpoint_address)
        self._verify_address(context)
        try:
            with project.own_modules():
                found = self.deliveries(since := self.checkpoint(context.history), context)
            if any(one.checkpoint is not None and one.checkpoint == since for one in found.new):
                raise ValueError("A delivery has the checkpoint that it starts from, and would be loaded again.")
        except (DqError, MemoryError):
            raise
        except Exception as error:
            trace = own_traceback(error, project.root, redacted=bool(project.sensitive_in(table)))
            problem = f"The source of {table.name} raised an error, so nothing was loaded.\n{trace}"
            raise DataError(problem, table.location, code="source_failed") from None
        found.new = [replace(one, facts={**one.facts, ADDRESS: address}) for one in found.new]
        return found

    def waiting(self, context: Context, refused: Collection[str]) -> Waiting:
        """`refused` has the keys of the places that the last update refused."""
        found = self.poll(context)
        keys = {place.key for place in found.refused} | {
            one.place.key if one.place.key in refused else digest(one.place.key, one.sha256) for one in found.new
        }
        return Waiting(sorted(keys.symmetric_difference(refused)))

    def places(self, project: Project) -> Sequence[Listed]:
        """All that it could deliver from, where those can be listed."""
        return []

    def _verify_address(self, context: Context) -> None:
        table, address = context.table, digest(self.checkpoint_address)
        if any(load.facts.get(ADDRESS, address) != address for load in context.history.in_order[-1:]):
            problem = f"{table.name} has read another source so far, whose checkpoint says nothing of this one."
            raise ProjectError(problem, table.location, fix="Undo that change, or give the table a new name.")


def why_refused(error: Exception) -> str:
    return (
        f"it cannot be opened ({error.strerror}). Check its permissions." if isinstance(error, OSError) else str(error)
    )


def without_quoted_rows(reason: str) -> str:
    """A refusal may quote a first line, or the columns of a header that is really a row."""
    reason = re.sub(r'\(".*?"\)(?= looks| could|[.,] | are none)', f"({MASK})", reason, flags=re.DOTALL)
    reason = re.sub(r'(the keys?) ".*"(?= twice|, which are)', rf"\1 {MASK}", reason, flags=re.DOTALL)
    return re.sub(r'its columns ".*" have the same', "two of its columns have the same", reason, flags=re.DOTALL)
