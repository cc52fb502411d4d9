"""Which landed files an ingested table has yet to take in, and the columns that they bring."""

import time
from collections.abc import Iterable
from contextlib import suppress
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
    moved: dict[str, tuple[LandedFile, Record]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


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


def loaded(lake: Lake, table: Table, generation: int) -> dict[str, Record]:
    """The latest record of each file that the table holds."""
    columns = ["path", "status", "generation", "size", "modified_ns", "rows", "sha256", "bad_lines", "timestamp"]
    records = lake.read_system(FILES, table.name, columns).sort_by("timestamp").to_pylist()
    latest = {row["path"]: row for row in records if row["generation"] == generation and row["status"] != "refused"}
    return {path: row for path, row in latest.items() if row["status"] != "moved"}


def is_known(file: LandedFile, record: Record | None) -> bool:
    return record is not None and (record["size"], record["modified_ns"]) == (file.size, file.modified_ns)


def refusal_key(file: LandedFile) -> str:
    return f"file:{digest(file.name, file.size, file.modified_ns)}"


def unread_files(project: Project, lake: Lake, table: Table, standing: Standing, settled_before_ns: int) -> list[str]:
    """A key for each thing that an update would act on: a new or changed file, or a refused one that is gone.

    There is none while any such file is still being written.
    """
    known = loaded(lake, table, standing.position.generation)
    files = [f for f in landed(project, table) if not is_known(f, known.get(f.name)) and (f.size or f.name in known)]
    if any(settled_before_ns < file.modified_ns <= time.time_ns() for file in files):
        return []
    return sorted({refusal_key(file) for file in files} ^ {cause.key for cause in standing.refused})


def find_arrivals(project: Project, table: Table, known: dict[str, Record]) -> Arrivals:
    assert isinstance(table.body, Files)
    arrivals, files = Arrivals(), landed(project, table)
    if not files and not known:
        arrivals.notes.append(f'No file is at "{table.body.path}" yet.')
    by_content = {record["sha256"]: path for path, record in known.items()}
    arrivals.moved = _moves(files, known)
    if arrivals.moved:
        old, (new, _) = next(iter(arrivals.moved.items()))
        arrivals.notes.append(f"Moved files are not loaded again: {len(arrivals.moved)}, such as {old} to {new.name}.")
    known = {path: record for path, record in known.items() if path not in arrivals.moved}
    arrived_at = {file: str(record["sha256"]) for file, record in arrivals.moved.values()}
    for file in files:
        record = known.get(file.name)
        if file in arrived_at:
            arrivals.touched.append((file, arrived_at[file]))
        if file in arrived_at or is_known(file, record):
            continue
        if not file.size and not record:
            arrivals.notes.append(f"{file.name} is empty, and will be read once it is not.")
            continue
        try:
            sha256 = checksum(file)
            if record and record["sha256"] == sha256:
                arrivals.touched.append((file, sha256))
                continue
            if record and (record["rows"], record["bad_lines"]) != (0, 0):
                raise Refused(
                    "it has changed since it was loaded, and loading it again would repeat rows. "
                    "Put its new or corrected rows in a file with a new name, and remove or restore this one."
                )
            arrivals.new.append(Arrival(file, open_file(file, table.body, project.timezone), sha256))
            if (twin := by_content.setdefault(sha256, file.name)) != file.name:
                arrivals.notes.append(f"{file.name} has the same content as {twin}. Both are loaded.")
        except (Refused, OSError) as error:
            if not file.has_changed():
                arrivals.refused[file] = why_refused(error)
    return arrivals


def _moves(files: list[LandedFile], known: dict[str, Record]) -> dict[str, tuple[LandedFile, Record]]:
    """By its old path, each loaded file that is now elsewhere, with the same content and time."""
    present = {file.name: file for file in files}
    left: dict[tuple[object, object], list[str]] = {}
    for path, record in known.items():
        if path not in present or not is_known(present[path], record):
            left.setdefault((record["size"], record["modified_ns"]), []).append(path)
    moves = {}
    for file in files:
        paths = [] if is_known(file, known.get(file.name)) else left.get((file.size, file.modified_ns), [])
        with suppress(OSError):
            sha256 = checksum(file) if paths else None
            if same := [path for path in paths if known[path]["sha256"] == sha256]:
                paths.remove(path := same[0])
                # Where the old path still has that content too, this is a copy.
                if path not in present or checksum(present[path]) != sha256:
                    moves[path] = (file, known[path])
    return moves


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
    fields = [field.with_type(storable(field.type)) for field in columns.values()]
    rescued = [pa.field(RESCUED, pa.string())] if table.on_new_columns == "rescue" else []
    return Intake(files, pa.schema([*fields, *rescued]), list(new.values()), refused, notes)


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
