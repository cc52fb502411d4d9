"""Which landed files an ingested table has yet to take in."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dq_assets.lake.records import Standing
from dq_assets.lake.storage import Lake
from dq_assets.lake.system_tables import FILES
from dq_assets.sources.formats import checksum, open_file
from dq_assets.sources.listing import LandedFile, list_files
from dq_assets.sources.reading import Reader, Refused
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Files, Table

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
