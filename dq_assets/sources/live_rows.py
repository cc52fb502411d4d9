"""Which of an ingested table's rows count. The table keeps them all, also those that were replaced or recalled.

The ids here are origins: a row that came from a repaired line goes by the id of that line.

A row counts if any file has it. A file has the rows of its last whole delivery and of its later parts, leaving aside
those that are recalled. A delivery that restates others has their rows too, less those that it withdraws.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dq_assets.sources.history import KEEPS, REPEATS, RESTATES, VERSION, History, Origin, Record, read_history
from dq_assets.spec.tables import Table
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import Checkpoint


@dataclass(frozen=True)
class SnapshotChange:
    """How a snapshot differs from the one before it, leaving aside any that are recalled."""

    version: int
    """The number of its delivery."""
    entered: IdSet
    left: IdSet
    label: int | str | None = None
    """The version that its source gave it, if any."""


@dataclass(frozen=True)
class LiveRows:
    withdrawn: IdSet = field(default_factory=IdSet)
    """The rows and held lines that do not count now."""
    recalled: IdSet = field(default_factory=IdSet)
    """Those of them that only recalled deliveries have had, so that no history has them either."""
    snapshots: Sequence[SnapshotChange] = ()
    """In order, for a table of snapshots. Loads from before it was declared so count as one snapshot together."""


def live_rows(history: History, recalled: Collection[int], last_batch: int, has_snapshots: bool = False) -> LiveRows:
    """As they were after that batch, when the deliveries with these numbers were recalled.

    `has_snapshots` matters only for a table that is declared so, and has yet to load its first.
    """
    loads = [load for load in history.in_order if load.batch <= last_batch]
    members = Members(history, recalled)
    withdrawn = IdSet.union(IdSet.of(load.ids) for load in loads) - members.as_of(len(loads))
    has_snapshots = has_snapshots or any(load.is_snapshot for load in loads)
    return LiveRows(
        withdrawn,
        withdrawn - members.ever(len(loads)) if recalled else IdSet(),
        list(members.steps(len(loads))) if has_snapshots else (),
    )


def read_live_rows(lake: Lake, table: Table, checkpoint: Checkpoint) -> LiveRows:
    """As of that checkpoint of an ingested table. One that has only ever gained rows costs no read."""
    if not (checkpoint.withdrawn_in or table.has_snapshots):
        return LiveRows()
    history = read_history(lake, table, checkpoint.generation)
    return live_rows(history, checkpoint.recalled, checkpoint.batch, table.has_snapshots)


class Members:
    """The ids that deliveries have, while some are recalled. A delivery goes by its number."""

    def __init__(self, history: History, recalled: Collection[int]) -> None:
        self._history, self._recalled = history, frozenset(recalled)

    def files(self, last: int) -> dict[Origin, list[int]]:
        """The deliveries that make up each file, once the `last` has been loaded."""
        found, replaced = dict[Origin, list[int]](), set[Origin]()
        for number in range(last, 0, -1):
            if number in self._recalled or (load := self._load(number)).origin in replaced:
                continue
            found.setdefault(load.origin, []).append(number)
            if load.is_snapshot:
                break
            if RESTATES in load.facts:
                replaced.update(one.origin for one in self._with_restated([number]))
        return {origin: numbers[::-1] for origin, numbers in found.items()}

    def of(self, numbers: Iterable[int]) -> IdSet:
        """Those of one file that is made up of these deliveries."""
        loads = self._with_restated(numbers)
        found = IdSet.union(map(self._brought_by, loads)) - IdSet.union(load.withdraws for load in loads)
        for at, load in enumerate(loads):
            if KEEPS in load.facts and RESTATES in load.facts:
                # One of the files that it restates may have withdrawn a row that another still had.
                found |= load.keeps - IdSet.union(later.withdraws for later in loads[at:])
        return found

    def as_of(self, last: int) -> IdSet:
        return IdSet.union(map(self.of, self.files(last).values()))

    def ever(self, last: int) -> IdSet:
        """Those that a delivery has had which is not recalled."""
        loads = {number: self._load(number) for number in range(1, last + 1) if number not in self._recalled}
        heirs = [number for number, load in loads.items() if self._recalled.intersection(load.restates)]
        return IdSet.union([*map(self._brought_by, loads.values()), *(self.of([number]) for number in heirs)])

    def steps(self, last: int) -> Iterator[SnapshotChange]:
        """One for each snapshot, and one for each run of other loads."""
        numbers, before = [number for number in range(1, last + 1) if number not in self._recalled], 0
        for at, number in enumerate(numbers, 1):
            load = self._load(number)
            if not (load.is_snapshot or at == len(numbers) or self._load(numbers[at]).is_snapshot):
                continue
            if load.is_snapshot and load.restates == [before] and self._load(before).is_snapshot:
                yield SnapshotChange(number, self._brought_by(load), load.withdraws, load.facts.get(VERSION))
            else:
                earlier, now = self.as_of(before), self.as_of(number)
                yield SnapshotChange(number, now - earlier, earlier - now, load.facts.get(VERSION))
            before = number

    def _load(self, number: int) -> Record:
        return self._history.in_order[number - 1]

    def _with_restated(self, numbers: Iterable[int]) -> list[Record]:
        found, waiting = set[int](), set(numbers)
        while waiting:
            found.add(number := waiting.pop())
            waiting.update(one for one in self._load(number).restates if one not in found)
        return [self._load(number) for number in sorted(found)]

    def _brought_by(self, load: Record) -> IdSet:
        if KEEPS in load.facts or REPEATS not in load.facts:
            return IdSet.of(load.ids) | load.keeps if KEEPS in load.facts else IdSet.of(load.ids)
        # An earlier format of the lake recorded which files it repeats, and not which of their rows.
        parts = (part for one in self._history.repeated_by(load.facts) for part in self._history.parts_of(one))
        return IdSet.union(IdSet.of(one.ids) for one in (load, *parts))
