"""What an ingested table's loads gave, and the files that are ahead in this batch are about to."""

import json
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.rules.null_values import nulled
from dq_assets.sources.files.deduplication.edge_rows import LATEST_FILES, Landmarks, without_numbers
from dq_assets.sources.files.deduplication.row_digests import (
    FIRST_ROWS,
    LAST_ROWS,
    OUTER_ROWS,
    SAMPLED,
    Edge,
    LastRows,
    Leeway,
    added_names,
    edges_of,
    hashes_of,
    own_names,
)
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.layout.folder_columns import are_of_one_partition
from dq_assets.sources.files.layout.non_data_rows import FOOTNOTE
from dq_assets.sources.files.listing import in_name_order
from dq_assets.sources.files.reader import OPTIONS
from dq_assets.sources.history import REPEATS, RESTATES, WITHDRAWS, History, Record
from dq_assets.sources.live_rows import Members
from dq_assets.sources.rows import Reader
from dq_assets.spec import columns as c
from dq_assets.spec.files import Files
from dq_assets.spec.tables import Table
from dq_assets.storage import held
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake

Load = Record | FileDelivery
NO_HASHES, NO_IDS = np.empty(0, np.uint64), np.empty(0, np.int64)

_MOST_TRIED = 3
_MOST_SPANNED = 40
_MOST_SEARCHED = 200
_in_name_order = lru_cache(2 * _MOST_SEARCHED)(in_name_order)


class Line(NamedTuple):
    text: str
    number: int
    open_id: int | None = None
    is_a_note: bool = False
    offset: int = 0
    """Of its id from the first of its load."""


@dataclass(frozen=True)
class Part:
    """What one load gave, or is about to."""

    rows: np.ndarray
    """A hash of each, in order."""
    lines: Sequence[Line]
    """Those that are held."""
    replayed: np.ndarray = field(default_factory=lambda: NO_HASHES)
    erased: Sequence[int] = ()
    """Where among its rows those stood that `dq forget` has erased, as `numpy.insert` takes places."""
    numbers: np.ndarray = field(default_factory=lambda: NO_HASHES)
    """Of a file that is about to be loaded: the line of each row."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """And what reading it has shown."""
    offsets: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """Of the id of each of its rows from the first of the load."""
    replayed_offsets: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


def name_of(load: Load) -> str:
    return load.path if isinstance(load, Record) else load.file.name


def facts_of(load: Load) -> Mapping[str, Any]:
    return load.facts if isinstance(load, Record) else {**load.reader.details, **load.facts}


class EarlierRows:
    def __init__(self, lake: Lake | None, table: Table, history: History, stored: Snapshot | None) -> None:
        assert isinstance(table.body, Files)
        self.table, self.options, self._lake, self._history, self._stored = table, table.body, lake, history, stored
        self.columns = {name.lower() for name in (stored.schema.names if stored else ()) if not c.is_reserved(name)}
        self.latest: Load | None = None
        """The last load that gave rows."""
        self._places: dict[int, int] = {}
        self._by_first_row: dict[int, list[Load]] = {}
        self._by_edge: dict[Edge, list[Load]] = {}
        self._recent: deque[Load] = deque(maxlen=_MOST_SEARCHED)
        """Of those that gave rows."""
        self._repeating: list[Load] = []
        self._growing: dict[tuple[str, int], FileDelivery] = {}
        self._lineages: dict[int, Sequence[Load]] = {}
        self._parts: dict[tuple[int, Leeway], Part] = {}
        for load in history.in_order:
            self._index(load)
        self._stored_edges, self._stored_recent = frozenset(self._by_edge), list(self._recent)

    def landmarks(self, deliveries: Sequence[FileDelivery]) -> Landmarks:
        near = (
            one for delivery in deliveries[:_MOST_SPANNED] for one in self.near(delivery.file.name, self._stored_recent)
        )
        loads = [one for one in self.in_order(near) if isinstance(one, Record)]
        ends = [end for one in loads for end in (one.ids[:OUTER_ROWS], one.ids[OUTER_ROWS:][-OUTER_ROWS:]) if end]
        where = " OR ".join(f"{c.ROW_ID} BETWEEN {end[0]} AND {end[-1]}" for end in ends)
        found = self._stored.scan(where=where) if self._stored and ends else ()
        rows = [_with_rescued(one, [name for name in one.schema.names if not c.is_reserved(name)]) for one in found]
        return Landmarks(self._stored_edges, rows)

    def add(self, delivery: FileDelivery, repeated: Sequence[Load] = ()) -> None:
        self._index(delivery)
        self.columns.update(map(str.lower, delivery.reader.schema.names))
        if delivery.after:
            self._growing[delivery.after.origin] = delivery
        self._lineages[id(delivery)] = [*(self.lineage(delivery.after) if delivery.after else repeated), delivery]

    def alike(self, delivery: FileDelivery) -> list[Load]:
        """The latest of those that start as it does, and of those that end so."""
        own = set(delivery.facts.get(FIRST_ROWS, ()))
        starting = self._starting(own, len(own))
        if content := delivery.content:
            starting += [self._history.loads[one.sha256][-1] for one in content.prefixes]
        ending = [one for edge in edges_of(delivery.facts) for one in self._by_edge.get(edge, ())[-4 * _MOST_TRIED :]]
        # Loads of an earlier format have no digests.
        unknown = [
            one
            for one in islice(reversed(self._recent), _MOST_TRIED)
            if "anchor" in one.facts and OPTIONS not in one.facts
        ]
        kinds = (self._beside(delivery, kind)[-_MOST_TRIED:] for kind in (starting, ending, unknown))
        return self.in_order(one for kind in kinds for one in kind)

    def starting_among(self, delivery: FileDelivery, digests: Iterable[int]) -> list[Load]:
        """Those whose first rows are among these of a file."""
        known = {digest for digest in digests if digest in self._by_first_row}
        return self._beside(delivery, self._starting(known, SAMPLED))

    def near(self, name: str, among: Sequence[Load] | None = None) -> list[Load]:
        """The latest few, and those that may be its sender's last: the one before it by name, and one named alike."""
        loads = self._recent if among is None else among
        own, stem = _in_name_order(name), without_numbers(name)
        earlier = (one for one in loads if _in_name_order(name_of(one)) <= own)
        before = sorted(earlier, key=lambda one: _in_name_order(name_of(one)))[-1:]
        alike = islice((one for one in reversed(loads) if without_numbers(name_of(one)) == stem), 1)
        return self.in_order([*islice(reversed(loads), LATEST_FILES), *before, *alike])

    def latest_series(self, delivery: FileDelivery) -> list[Sequence[Load]]:
        """The loads that it may go on from: those of a file that is near it, or those of all the latest files."""
        near = self._beside(delivery, self.near(delivery.file.name))
        latest = self._beside(delivery, islice(reversed(self._recent), _MOST_SPANNED))
        return [*map(self.as_grown, reversed(near)), *([latest] if latest[1:] else [])]

    def ends_of(self, loads: Sequence[Load]) -> list[Load]:
        """The ones that no other of them went on from, the latest first."""
        ends, covered = list[Load](), set[int]()
        for load in (one for one in reversed(loads) if id(one) not in covered):
            covered.update(map(id, self.lineage(load)))
            ends.append(load)
        return ends

    def lineage(self, load: Load) -> Sequence[Load]:
        """The loads that gave its file's rows, the earliest first."""
        return self._history.parts_of(load) if isinstance(load, Record) else self._lineages[id(load)]

    def as_grown(self, load: Load) -> Sequence[Load]:
        """As `lineage`, with all that has been appended to the file since."""
        return self.lineage(self._last_of(load))

    def is_overtaken(self, load: Record) -> bool:
        """Whether a file with some of this one's rows has brought more since, which may be its next lines."""
        if not self._repeating:
            return False
        own = self.lineage(self._history.last_loads[load.origin])
        ids, since = set(map(id, own)), self._places[id(own[-1])]
        later = (last for one in [*own, *self._repeating] if self._places[id(last := self._last_of(one))] > since)
        return any(not ids.isdisjoint(map(id, self.lineage(last))) for last in later)

    def in_order(self, loads: Iterable[Load]) -> list[Load]:
        return sorted({id(one): one for one in loads}.values(), key=lambda one: self._places[id(one)])

    def parts(self, loads: Sequence[Load], leeway: Leeway) -> list[Part]:
        unread = [one for one in loads if (id(one), leeway) not in self._parts]
        stored = [one for one in unread if isinstance(one, Record)]
        for load, part in zip(stored, self._stored_parts(stored, leeway), strict=True):
            self._parts[id(load), leeway] = part
        for delivery in (one for one in unread if isinstance(one, FileDelivery)):
            self._parts[id(delivery), leeway] = self.read(delivery.new_rows, leeway)
        return [self._parts[id(one), leeway] for one in loads]

    def read(self, reader: Reader, leeway: Leeway) -> Part:
        rows, numbers, lines, details = [NO_HASHES], [np.empty(0, np.int64)], list[Line](), dict[str, Any]()
        last = LastRows()
        for chunk in reader.chunks():
            rows.append(self._hashes(own := chunk.rows.select(own_names(reader)), leeway))
            numbers.append(chunk.lines.to_numpy())
            lines += [Line(line.text, line.number, None, line.reason == FOOTNOTE) for line in chunk.bad_lines]
            details |= chunk.details
            last.see(own)
        details[LAST_ROWS] = last.digests
        starts, held_lines = np.concatenate(numbers), np.array([line.number for line in lines], np.int64)
        # Ids are given in the order of the lines, and on one line to what is held first.
        offsets = np.arange(len(starts)) + held_lines.searchsorted(starts, "right")
        lines = [line._replace(offset=at + int(starts.searchsorted(line.number))) for at, line in enumerate(lines)]
        return Part(np.concatenate(rows), lines, numbers=starts, details=details, offsets=offsets)

    @cached_property
    def _live(self) -> IdSet | None:
        """The stored ids that count, or None if all do."""
        history = self._history
        has_lost = history.recalled or any(RESTATES in one.facts or WITHDRAWS in one.facts for one in history.in_order)
        return Members(history, history.recalled).as_of(len(history.in_order)) if has_lost else None

    def _last_of(self, load: Load) -> Load:
        if isinstance(load, FileDelivery):
            return load
        return self._growing.get(load.origin) or self._history.last_loads[load.origin]

    def _starting(self, digests: Collection[int], most: int) -> list[Load]:
        """All but one of a load's first rows must be among them, or of `most` if that is fewer."""
        found = (one for digest in digests for one in self._by_first_row.get(digest, ())[-4 * _MOST_TRIED :])
        return [
            one
            for one in found
            if sum(digest in digests for digest in {*one.facts[FIRST_ROWS]})
            >= min(most, len({*one.facts[FIRST_ROWS]})) - 1
        ]

    def _beside(self, delivery: FileDelivery, loads: Iterable[Load]) -> list[Load]:
        return [one for one in self.in_order(loads) if are_of_one_partition(name_of(one), delivery.file.name)]

    def _index(self, load: Load) -> None:
        self._places[id(load)] = len(self._places)
        if isinstance(load, Record) and self._history.is_recalled(load):
            return
        self.latest = load if isinstance(load, FileDelivery) or load.rows else self.latest
        for digest in set(load.facts.get(FIRST_ROWS, ())):
            self._by_first_row.setdefault(digest, []).append(load)
        for edge in edges_of(load.facts):
            self._by_edge.setdefault(edge, []).append(load)
        self._repeating += [load] if REPEATS in load.facts else []
        if load.rows if isinstance(load, Record) else load.reader.sample or load.after:
            self._recent.append(load)

    def _stored_parts(self, loads: Sequence[Record], leeway: Leeway) -> list[Part]:
        if not (stored := self._stored) or not self._lake or not loads:
            return [Part(NO_HASHES, ()) for _ in loads]
        first = min(load.ids.start for load in loads)
        where = f"{c.ROW_ID} >= {first} AND {one_of(c.SOURCE_FILE, {load.path for load in loads})}"
        added = {name.lower() for load in loads for name in added_names(load.facts)}
        names = [name for name in stored.schema.names if not c.is_reserved(name) and name.lower() not in added]
        hashes, ids, origins = [NO_HASHES], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for rows in stored.scan(where=where):
            hashes.append(self._hashes(nulled(_with_rescued(rows, names), self.options), leeway))
            ids.append(rows[c.ROW_ID].to_numpy())
            origins.append(pc.coalesce(*(rows[name] for name in c.lineage_in(rows.schema.names)[::-2])).to_numpy())
        order = np.argsort(origin := np.concatenate(origins))
        values, is_replayed = np.concatenate(hashes)[order], (np.concatenate(ids) != origin)[order]
        origin, has_lines = origin[order], any(load.bad_lines for load in loads)
        columns = [c.ROW_ID, c.RAW, c.STATUS, c.SOURCE_LINE, c.REASON]
        lines = held.read(self._lake, self.table, where, columns).to_pylist() if has_lines else []
        parts, ids_held, live = [], [line[c.ROW_ID] for line in lines], self._live
        lines = [line for line in lines if live is None or live.has(line[c.ROW_ID])]
        for load in loads:
            own = slice(*origin.searchsorted([load.ids.start, load.ids.stop]))
            texts = [
                _line(line, load)
                for line in (lines if load.bad_lines else ())
                if line[c.ROW_ID] in load.ids and line[c.STATUS] != "superseded"
            ]
            loaded = ~is_replayed[own]
            gone = np.setdiff1d(load.ids, [*origin[own], *ids_held]) if loaded.sum() < (load.rows or 0) else NO_IDS
            mended = ~loaded
            if live is not None:
                counts, gone = live.has(origin[own]), gone[live.has(gone)]
                loaded, mended = loaded & counts, mended & counts
            erased, offsets = origin[own][loaded].searchsorted(gone).tolist(), origin[own] - load.ids.start
            part = Part(values[own][loaded], texts, values[own][mended], erased)
            parts.append(replace(part, offsets=offsets[loaded], replayed_offsets=offsets[mended]))
        return parts

    def _hashes(self, rows: pa.RecordBatch, leeway: Leeway) -> np.ndarray:
        """Of the columns that the table keeps."""
        if self._stored and self.table.on_new_columns not in ("add", "rescue"):
            kept = {name.lower() for name in self._stored.schema.names}
            rows = rows.select([name for name in rows.schema.names if name.lower() in kept])
        return hashes_of(rows, leeway)


def _line(stored: Mapping[str, Any], load: Record) -> Line:
    open_id = stored[c.ROW_ID] if stored[c.STATUS] == "open" else None
    is_a_note = FOOTNOTE in (stored[c.REASON] or "")
    return Line(stored[c.RAW] or "", stored[c.SOURCE_LINE], open_id, is_a_note, stored[c.ROW_ID] - load.ids.start)


def _with_rescued(rows: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    """These stored columns, and those that were rescued, as their files had them."""
    own = rows.select([name for name in names if name != c.RESCUED])
    texts = rows[c.RESCUED].to_pylist() if c.RESCUED in rows.schema.names else []
    rescued: list[dict[str, Any]] = [json.loads(text, parse_int=str, parse_float=str) if text else {} for text in texts]
    for name in {name for one in rescued for name in one}.difference(names):
        own = own.append_column(name, pa.array([str(one[name]) if name in one else None for one in rescued]))
    return own
