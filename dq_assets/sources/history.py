"""What an ingested table has seen of its deliveries, from system.files."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from dq_assets.spec.files import Files
from dq_assets.spec.tables import Table
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake
from dq_assets.storage.system_tables import FILES

if TYPE_CHECKING:
    from dq_assets.sources.base import Listed

M = TypeVar("M", bound=BaseModel)
CHECKPOINT, ADDRESS = "checkpoint", "address"
"""The facts of a load that say where its source goes on, and which source that is."""
REPEATS, LEFT_OUT = "repeats", "left_out"
"""The facts of a load with all the rows of earlier files: the name and checksum of each, and which rows they are."""
LACKS = "lacks"
"""The fact of the columns that the table had, and the file has not."""
RESTATES = "restates"
"""The fact of a load that takes the place of its file's earlier ones: the numbers of those that it rests on."""
SNAPSHOT = "snapshot"
"""The fact of one that takes the place of all the table's earlier ones."""
VERSION = "snapshot_version"
"""The fact of the version that its source gave a snapshot: a number, or else text that converts to its type."""
WITHDRAWS, KEEPS = "withdraws", "keeps"
"""As `IdSet.text`: the earlier ids that a load's file no longer has, and those of other files that it has too."""
APPENDED = "appended"
"""The fact of a restating load that left some of its rows out: the positions of the other "rows" and "lines"."""
UNCHANGED = "unchanged"
"""The fact of how many rows it left out so."""
HEIRS = "heirs"
"""The fact of unchanged rows that it loaded anew, and that have decisions downstream: the old and new id of each."""
WHILE_RECALLED = "while_recalled"
"""The fact of the deliveries that were recalled when this one came, so that it was not compared with them."""
INCOMPLETE = "incomplete"
"""The fact of a file's last load, if a recovery has lost some of its rows. Comparing it again brings those back."""

Origin = tuple[str, int]


@dataclass(frozen=True)
class Record:
    """A row of system.files."""

    path: str
    status: str
    batch: int
    size: int
    modified_ns: int
    rows: int | None
    bad_lines: int | None
    sha256: str
    details: str | None
    changed_ns: int | None = None

    @cached_property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads(self.details or "{}"))

    @property
    def origin(self) -> Origin:
        """The file that this load is of, through growth and renaming: its first name, and which file of that name."""
        name, since = self.facts.get("origin", (self.path, 0))
        return name, since

    @property
    def ids(self) -> range:
        """Those that a load gave its rows and its held lines."""
        first = self.facts.get("first_row_id", 0)
        return range(first, first + (self.rows or 0) + (self.bad_lines or 0))

    @property
    def restates(self) -> list[int]:
        return list(self.facts.get(RESTATES, ()))

    @cached_property
    def withdraws(self) -> IdSet:
        return IdSet.from_text(self.facts[WITHDRAWS]) if WITHDRAWS in self.facts else IdSet()

    @property
    def keeps(self) -> IdSet:
        return IdSet.from_text(self.facts[KEEPS]) if KEEPS in self.facts else IdSet()

    @property
    def is_snapshot(self) -> bool:
        return SNAPSHOT in self.facts

    @property
    def is_copy(self) -> bool:
        """Whether its file had been skipped as a copy, until its twin was replaced."""
        return self.facts.get("arrival") == "new" and UNCHANGED in self.facts and not self.is_snapshot

    @property
    def is_part(self) -> bool:
        """Whether it only adds to an earlier load of its file."""
        is_whole = RESTATES in self.facts or self.facts.get("after") == []
        return not is_whole and self.facts.get("arrival") in ("grown", *(["changed"] if "commit" in self.facts else []))

    @property
    def rows_in_file(self) -> int:
        """With those that an earlier file gave."""
        return (self.rows or 0) + int(sum(end - start for start, end in self.facts.get(LEFT_OUT, {}).get("rows", ())))

    @property
    def gave_rows(self) -> bool:
        """Whether this load, or one that it went on from, did."""
        goes_on = self.facts.get("arrival") == "grown" or REPEATS in self.facts or KEEPS in self.facts or self.restates
        return bool(self.rows or self.bad_lines or goes_on)

    @property
    def is_loose_part(self) -> bool:
        """Whether this is less than its whole file, with no link to the rest."""
        return self.is_part and "after" not in self.facts


def link_to(load: Record | None, options: Files) -> dict[str, Any]:
    """The fact by which a view finds the earlier parts of a file, of a load that goes on from this one or from none."""
    return {"after": [load.path, load.batch] if load else []} if options.view else {}


class History:
    def __init__(self, records: Iterable[Record] = (), recalled: Collection[int] = ()) -> None:
        """The records are in the order in which they were made, and none is a refusal."""
        self.count = 0
        self.recalled = frozenset(recalled)
        """The numbers of the deliveries that are, where the history was read for an update."""
        self.latest: dict[str, Record] = {}
        self.in_order: list[Record] = []
        """Every load."""
        self.loads: dict[str, list[Record]] = {}
        """By checksum, each time that content was loaded."""
        self.last_loads: dict[Origin, Record] = {}
        """By origin."""
        self.homes: dict[Origin, str] = {}
        """The name that each file had when it was last seen."""
        self._contents: dict[str, list[str]] = {}
        """By name, the checksums that it has had, in order."""
        self._sightings: set[tuple[str, int]] = set()
        for record in records:
            self.count += 1
            if record.status == "loaded":
                self.in_order.append(record)
                self.loads.setdefault(record.sha256, []).append(record)
                self.last_loads[record.origin] = record
                if "gone" in record.facts:
                    # It says nothing of the file that may have its name by now.
                    continue
                self.homes[record.origin] = record.path
            elif record.status == "touched" and (
                moved := self.moved_to(record.path, record.sha256, record.modified_ns)
            ):
                self.homes[moved.origin] = record.path
            self.latest[record.path] = record
            if record.status != "skipped":
                self._sightings.add((record.sha256, record.modified_ns))
            if record.status != "skipped" or record.facts.get("arrival") == "duplicate":
                self._contents.setdefault(record.path, []).append(record.sha256)

    def latest_with(self, sha256: str) -> list[Record]:
        """The last load of each file that has ended up with this content."""
        return [load for load in self.loads.get(sha256, ()) if self.last_loads[load.origin].sha256 == sha256]

    def moved_to(self, name: str, sha256: str, modified_ns: int) -> Record | None:
        """The last load of the file that has been found under this name. Its time tells it from others alike."""

        def likeness(load: Record) -> tuple[bool, bool]:
            home = self.homes.get(load.origin, load.path)
            return home == name, self.latest.get(home, load).modified_ns == modified_ns

        return max(reversed(self.latest_with(sha256)), key=likeness, default=None)

    def number_of(self, load: Record) -> int:
        """A delivery's number is its place among the table's loads, from 1."""
        return self._numbers[id(load)]

    def id_of(self, load: Record) -> str:
        return f"{load.path}@{self.number_of(load)}"

    def is_recalled(self, load: Record) -> bool:
        return bool(self.recalled) and self.number_of(load) in self.recalled

    def loads_of(self, origin: Origin) -> list[Record]:
        return self._by_origin[origin]

    def version_with(self, load: Record) -> list[Record]:
        """The whole delivery that this load is or goes on from, and all of that one's later parts."""
        own = self._by_origin[load.origin]
        at = next(at for at, one in enumerate(own) if one is load)
        first = next((one for one in range(at, 0, -1) if not own[one].is_part), 0)
        return own[first : next((one for one in range(at + 1, len(own)) if not own[one].is_part), len(own))]

    def last_checkpoint(self, kind: type[M]) -> M | None:
        stored = next((load.facts[CHECKPOINT] for load in reversed(self.in_order) if CHECKPOINT in load.facts), None)
        if stored is None:
            return None
        checkpoint = kind.model_validate(stored)
        if unread := stored.keys() - checkpoint.model_dump(by_alias=True).keys():
            raise ValueError(f"The stored checkpoint has the field {min(unread)}, which {kind.__name__} lacks.")
        return checkpoint

    def knows(self, file: "Listed", options: Files) -> bool:
        """Whether the file is as it was last seen and, if it was skipped, would be again."""
        is_same = self.looks_known(file, options) and (self.latest[file.name].changed_ns or 0) == file.changed_ns
        return is_same and not self.is_incomplete(file, options)

    def is_incomplete(self, file: "Listed", options: Files) -> bool:
        """Whether the file is to be compared again with the rows that the table has of it."""
        if not (options.snapshot or options.on_changed_file == "replace") or self.was_skipped(file):
            return False
        load = self.load_at(file)
        is_due = load is not None and INCOMPLETE in load.facts and not self.is_recalled(load)
        return is_due and (load is self.in_order[-1] or not options.snapshot)

    def looks_known(self, file: "Listed", options: Files) -> bool:
        """As `knows`, by its size and the time that its writer gave it. A rewrite may keep both."""
        record = self.latest.get(file.name)
        if record is None or (record.size, record.modified_ns) != (file.size, file.modified_ns):
            return False
        if record.facts.get("arrival") in ("outdated", "recalled", "recall_undone"):
            return bool(record.facts["arrival"] != "recall_undone")
        policy = options.on_duplicate_file if record.facts.get("arrival") == "duplicate" else options.on_changed_file
        return record.status != "skipped" or policy == "skip" or "resaved" in record.facts

    def repeated_by(self, facts: Mapping[str, Any]) -> list[Record]:
        """The loads whose rows were left out of one with these facts."""
        named = facts.get(REPEATS, ())
        return [load for path, own in named for load in [x for x in self.loads.get(own, ()) if x.path == path][:1]]

    def parts_of(self, load: Record) -> list[Record]:
        """The loads that gave its file's rows as far as this one, the earliest first."""
        parts, waiting = dict[int, Record](), [load]
        while waiting:
            last = waiting.pop()
            own = [one for one in self._by_origin[last.origin] if one.batch <= last.batch]
            waiting += [earlier for one in own if id(one) not in parts for earlier in self.repeated_by(one.facts)]
            parts |= {id(one): one for one in own}
        return in_order(parts.values())

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {id(load): number for number, load in enumerate(self.in_order, 1)}

    @cached_property
    def _by_origin(self) -> dict[Origin, list[Record]]:
        found: dict[Origin, list[Record]] = {}
        for load in self.in_order:
            found.setdefault(load.origin, []).append(load)
        return found

    def was_skipped(self, file: "Listed") -> bool:
        return file.name in self.latest and self.latest[file.name].status == "skipped"

    def load_at(self, file: "Listed") -> Record | None:
        """The load of what was last under this file's name, leaving aside a change that was skipped."""
        return self.load_of(self._contents.get(file.name, [""])[-1], file)

    def before_recall(self, load: Record, file: "Listed") -> Record | None:
        """The last load that is not recalled, of what this file was before it had the content of this one."""
        contents = self._contents.get(load.path, [])
        last = max((at for at, sha256 in enumerate(contents) if sha256 == load.sha256), default=0)
        loads = (self.load_of(sha256, file) for sha256 in reversed(contents[:last]))
        return next((one for one in loads if one and not self.is_recalled(one)), None)

    def load_of(self, sha256: str, file: "Listed") -> Record | None:
        loads = self.loads.get(sha256, [])
        return next((load for load in reversed(loads) if load.path == file.name), loads[-1] if loads else None)

    def has_seen(self, file: "Listed", sha256: str) -> bool:
        """Whether a file of this content and time was loaded under any name."""
        return (sha256, file.modified_ns) in self._sightings

    @cached_property
    def beginnings(self) -> dict[str, set[tuple[int, str]]]:
        """By anchor, the length and checksum of each content that a file could go on from."""
        found: dict[str, set[tuple[int, str]]] = {}
        for sha256, [load, *_] in self.loads.items():
            if "next_line" in load.facts:
                found.setdefault(load.facts["anchor"], set()).add((load.facts["length"], sha256))
        return found


def in_order(records: Iterable[Record]) -> list[Record]:
    """A file that is seen and not loaded has the number of the batch before. Such records keep the order given."""

    def place(one: Record) -> tuple[Any, ...]:
        if one.status != "loaded":
            return one.batch, 1
        # Loads with no rows have the same first id, and their numbers must not depend on how they were read.
        return one.batch, 0, one.ids.start, len(one.ids), one.facts.get("delivery", 0), one.path

    return sorted(records, key=place)


def read_history(
    lake: Lake, table: Table, generation: int, last_id: int | None = None, recalled: Collection[int] = ()
) -> History:
    """With `last_id`, as it was before any later row was loaded."""
    columns = list(Record.__dataclass_fields__)
    where = f"generation = {generation} AND status <> 'refused'"
    rows = lake.read_system(FILES, table.name, [*columns, "sequence", "timestamp"], where)
    # Where rows have no `sequence`, only their times tell their order within a batch.
    rows = rows.sort_by([("sequence", "ascending", "at_start"), ("timestamp", "ascending")])
    records = in_order(map(Record, *(rows[name].to_pylist() for name in columns)))
    if last_id is not None:
        later = [one.batch for one in records if one.rows and one.facts["first_row_id"] > last_id]
        records = [one for one in records if not later or one.batch < later[0]]
    return History(records, recalled)
