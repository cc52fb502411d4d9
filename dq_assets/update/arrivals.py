"""Which landed files an ingested table has yet to take in, and the columns that they bring."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from dq_assets.lake.records import Standing
from dq_assets.lake.storage import Lake
from dq_assets.lake.system_tables import FILES
from dq_assets.sources.formats import checksum, open_file
from dq_assets.sources.listing import LandedFile, list_files
from dq_assets.sources.reading import Reader, Refused
from dq_assets.spec.columns import PROVENANCE, RESCUED
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Files, Table
from dq_assets.spec.types import holds, sql_name, storable
from dq_assets.spec.values import fits

Record = dict[str, int | str]
"""A row of system.files."""


@dataclass(frozen=True)
class Arrival:
    file: LandedFile
    reader: Reader
    sha256: str


@dataclass
class Arrivals:
    new: list[Arrival] = field(default_factory=list)
    refused: dict[LandedFile, str] = field(default_factory=dict)
    touched: list[tuple[LandedFile, str]] = field(default_factory=list)
    """Loaded files with a new time or place, and the same content."""
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def refusing(self, file: LandedFile) -> Iterator[None]:
        try:
            yield
        except (Refused, OSError) as error:
            if not file.has_changed():
                self.refused[file] = why_refused(error)


class History:
    """The files that a table holds, from its records in order of time."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.at_path: dict[str, Record] = {}
        self.loads: dict[str, list[Record]] = {}
        """By checksum, each time that content was loaded."""
        self._sightings: set[tuple[object, ...]] = set()
        for record in records:
            self.at_path[str(record["path"])] = record
            self._sightings.add((record["sha256"], record["modified_ns"]))
            if record["status"] == "loaded":
                self.loads.setdefault(str(record["sha256"]), []).append(record)

    def knows(self, file: LandedFile) -> bool:
        record = self.at_path.get(file.name)
        return record is not None and (record["size"], record["modified_ns"]) == (file.size, file.modified_ns)

    def content_at(self, file: LandedFile) -> str | None:
        """The checksum of what was last seen under this file's name."""
        return str(record["sha256"]) if (record := self.at_path.get(file.name)) else None

    def has_seen(self, file: LandedFile, sha256: str) -> bool:
        """Whether a file of this content and time was seen under any name."""
        return (sha256, file.modified_ns) in self._sightings

    def has_rows_from(self, file: LandedFile) -> bool:
        return any(load["rows"] or load["bad_lines"] for load in self.loads.get(self.content_at(file) or "", ()))


@dataclass(frozen=True)
class Intake:
    files: list[Arrival]
    schema: pa.Schema
    """The table's own columns once those files are in."""
    new_columns: list[str]
    refused: dict[LandedFile, str]
    notes: list[str]


def landed(project: Project, table: Table) -> list[LandedFile]:
    assert isinstance(table.body, Files)
    return list_files(project.root, table.body.path, project.storage)


def loaded(lake: Lake, table: Table, generation: int) -> History:
    columns = ["path", "status", "generation", "size", "modified_ns", "rows", "sha256", "bad_lines", "timestamp"]
    records = lake.read_system(FILES, table.name, columns).sort_by("timestamp").to_pylist()
    return History(row for row in records if row["generation"] == generation and row["status"] != "refused")


def refusal_key(file: LandedFile) -> str:
    return f"file:{digest(file.name, file.size, file.modified_ns)}"


def unread_files(project: Project, lake: Lake, table: Table, standing: Standing, settled_before_ns: int) -> list[str]:
    """A key for each thing that an update would act on: a new or changed file, or a refused one that is gone.

    There is none while any such file is still being written.
    """
    history = loaded(lake, table, standing.position.generation)
    files = [f for f in landed(project, table) if not history.knows(f) and (f.size or history.content_at(f))]
    if any(settled_before_ns < file.modified_ns <= time.time_ns() for file in files):
        return []
    return sorted({refusal_key(file) for file in files} ^ {cause.key for cause in standing.refused})


def find_arrivals(project: Project, table: Table, history: History) -> Arrivals:
    """A name is never free again: an edit that keeps a backup looks just like a move and a new file."""
    assert isinstance(table.body, Files)
    arrivals, files = Arrivals(), landed(project, table)
    if not files and not history.at_path:
        arrivals.notes.append(f'No file is at "{table.body.path}" yet.')
    in_place, others = _find_in_place(files, history, arrivals)
    first_name = {sha256: str(loads[0]["path"]) for sha256, loads in history.loads.items()}
    moves = []
    for file, sha256 in others.items():
        # While every loaded file of this content is still there, one more is a copy.
        if history.has_seen(file, sha256) and in_place[sha256] < len(history.loads[sha256]):
            in_place[sha256] += 1
            arrivals.touched.append((file, sha256))
            moves.append(f"{first_name[sha256]} to {file.name}")
            continue
        with arrivals.refusing(file):
            if history.has_rows_from(file):
                raise Refused(
                    "a file of this name was loaded with other content, and loading this one could repeat rows. "
                    "Put its new or corrected rows in a file with a new name, and remove or restore this one."
                )
            arrivals.new.append(Arrival(file, open_file(file, table.body, project.timezone), sha256))
            if (twin := first_name.setdefault(sha256, file.name)) != file.name:
                arrivals.notes.append(f"{file.name} has the same content as {twin}. Both are loaded.")
    if moves:
        arrivals.notes.append(f"Moved files are not loaded again: {len(moves)}, such as {moves[0]}.")
    return arrivals


def _find_in_place(
    files: list[LandedFile], history: History, arrivals: Arrivals
) -> tuple[Counter[str | None], dict[LandedFile, str]]:
    """How many loaded files of each checksum are where they were, and the checksum of every other file."""
    in_place: Counter[str | None] = Counter()
    others = {}
    for file in files:
        before = history.content_at(file)
        if history.knows(file):
            in_place[before] += 1
        elif not file.size and not before:
            arrivals.notes.append(f"{file.name} is empty, and will be read once it is not.")
        else:
            with arrivals.refusing(file):
                if (sha256 := checksum(file)) == before:
                    in_place[before] += 1
                    arrivals.touched.append((file, sha256))
                else:
                    others[file] = sha256
    return in_place, others


def why_refused(error: Exception) -> str:
    return (
        f"it cannot be opened ({error.strerror}). Check its permissions." if isinstance(error, OSError) else str(error)
    )


def take_in(table: Table, stored: pa.Schema | None, arrivals: Iterable[Arrival]) -> Intake:
    """Fits each file to the table's columns, whatever their order and letter case."""
    columns = {field.name.lower(): field for field in stored or () if field.name not in (*PROVENANCE, RESCUED)}
    files, refused, notes = [], {}, []
    new: dict[str, str] = {}
    for arrival in arrivals:
        given = arrival.reader.schema
        unknown = [field for field in given if field.name.lower() not in columns]
        try:
            if columns and unknown:
                _verify_new_columns(table, [field.name for field in unknown], len(given), columns.values())
            widened = [_widened(columns[f.name.lower()], f, arrival) for f in given if f.name.lower() in columns]
        except (Refused, OSError) as error:
            refused[arrival.file] = why_refused(error)
            continue
        for wide in widened:
            if (was := columns[wide.name.lower()].type) != wide.type and not pa.types.is_null(was):
                notes.append(
                    f'{arrival.file.name} widened "{wide.name}" from {sql_name(was)} to {sql_name(wide.type)}.'
                )
        if columns:
            new |= {field.name.lower(): field.name for field in unknown}
        columns |= {
            f.name.lower(): f for f in [*widened, *(unknown if not columns or table.on_new_columns == "add" else ())]
        }
        files.append(arrival)
    notes += _missing_columns([field.name for field in columns.values()], files)
    fields = [field.with_type(storable(field.type)) for field in columns.values()]
    rescued = [pa.field(RESCUED, pa.string())] if table.on_new_columns == "rescue" else []
    return Intake(files, pa.schema([*fields, *rescued]), list(new.values()), refused, notes)


def _missing_columns(names: list[str], files: list[Arrival]) -> Iterator[str]:
    given = {arrival.file.name: {name.lower() for name in arrival.reader.schema.names} for arrival in files}
    for name in names:
        if paths := [path for path, present in given.items() if present and name.lower() not in present]:
            more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            yield f'The column "{name}" is missing from {paths[0]}{more}, and is read as NULL.'


def _verify_new_columns(table: Table, unknown: list[str], width: int, columns: Iterable[pa.Field]) -> None:
    listed = ", ".join(f'"{name}"' for name in unknown[:8])
    if len(unknown) == width:
        expected = ", ".join(field.name for field in list(columns)[:8])
        raise Refused(f"its columns ({listed}) are none of the table's ({expected}). Check its header, or remove it.")
    if table.on_new_columns == "fail":
        raise Refused(
            f'it has the new column {listed}, and on_new_columns="fail". Remove that, or choose another mode.'
        )


def _widened(stored: pa.Field, given: pa.Field, arrival: Arrival) -> pa.Field:
    if pa.types.is_null(stored.type):
        return stored.with_type(given.type)
    if pa.types.is_null(given.type) or holds(stored.type, given.type):
        return stored
    if holds(given.type, stored.type):
        return stored.with_type(given.type)
    if all(fits(chunk.rows[given.name], stored.type) for chunk in arrival.reader.chunks()):
        return stored
    if pa.binary() in (stored.type, given.type):
        raise Refused(
            f'its column "{given.name}" is {sql_name(given.type)}, where the table has {sql_name(stored.type)}. '
            "Have it sent in that type, or ingest it into another table."
        )
    return stored.with_type(pa.string())
