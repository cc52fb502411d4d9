"""Finding the rows that a file has in common with an earlier one: it was saved again, or is a cumulative export.

A load records a digest of its first rows, and of its last bytes. Only a file that starts or ends alike is compared, row
by row, with what that load gave, so other files cost nothing more to load.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import ne
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.lake.checksums import row_hashes
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.predicates import one_of
from dq_assets.lake.storage import Lake
from dq_assets.sources.cells import kind_of
from dq_assets.sources.folder_columns import are_of_one_partition
from dq_assets.sources.null_values import nulled
from dq_assets.sources.reading import FROM_FOLDERS, OPTIONS, Reader, Refused
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Files, Table
from dq_assets.spec.values import convert
from dq_assets.update import held
from dq_assets.update.arrivals import Arrival
from dq_assets.update.history import REPEATS, History, Record

FIRST_ROWS, LAST_BYTES, TITLES = "first_rows", "last_bytes", "title_digests"

_SAMPLED, _MOST_TRIED, _MOST_RUNS = 3, 3, 1000
_SMALL = 1 << 14
_NOT_KEPT = re.compile(r"\\x[0-9a-f]{2}|[.,]0+\b|(?<=[.,]\d)0+\b|(?<=[.,]\d\d)0+\b|[^0-9A-Za-z|]")
"""What saving a file again may change: its encoding, its line ends, and the zeros that end a fraction."""
_PADDING = r"^(-?\d+)[.,](?:00?|0{4,})$|^(-?\d+[.,]\d*[1-9])0+$"
"""A spreadsheet saves 10.50 as 10.5. But 5,000 need not be 5."""
_MOMENT = re.compile(r"\d+([-/.:]\d+){2}|\d\d:\d\d")
_NONE = np.empty(0, np.uint64)


class _Line(NamedTuple):
    text: str
    number: int
    open_id: int | None = None


@dataclass(frozen=True)
class _Part:
    """What one load gave, or is about to."""

    path: str
    sha256: str
    rows: np.ndarray
    """A hash of each, in order."""
    replayed: np.ndarray = field(default_factory=lambda: _NONE)
    lines: Sequence[_Line] = ()
    """Those that are held."""
    numbers: np.ndarray = field(default_factory=lambda: _NONE)
    """Of a file that is about to be loaded: the line of each row."""
    erased: Sequence[int] = ()
    """Where among its rows those stood that `dq forget` has erased, as `numpy.insert` takes places."""


@dataclass(frozen=True)
class Overlap:
    path: str
    sha256: str
    """Of the earlier file, as far as this one has all its rows."""
    count: int
    is_all: bool
    """Whether this file has nothing else."""
    is_latest: bool
    """Whether no other rows have been loaded since."""
    is_in_order: bool
    is_whole: bool
    """Whether it has all that the earlier file has grown to."""
    left_out: Mapping[str, list[list[int]]]
    """The runs of the repeated among its rows, and among its held lines."""
    mended: Sequence[int] = ()
    """The earlier file's open lines in whose place this one has others."""


def with_first_rows(arrival: Arrival) -> Arrival:
    """A small file is then not read twice."""
    reader = arrival.reader
    if not (names := _own_names(reader)):
        return arrival
    if (sample := reader.sample) is None:
        if arrival.content and arrival.content.length < _SMALL and arrival.file.size < _SMALL:
            reader = replace(reader, chunks=list(reader.chunks()).__iter__)
        first = next((chunk.rows[:_SAMPLED].select(names) for chunk in reader.chunks() if chunk.rows.num_rows), None)
        sample = [
            ["" if value is None else str(value) for value in row.values()]
            for row in (_as_text(first).to_pylist() if first else ())
        ]
    order = sorted(range(len(names)), key=lambda at: names[at].lower())
    texts = ("|".join(row[at] for at in order if at < len(row) and row[at]) for row in sample[:_SAMPLED])
    digests = [crc32(_NOT_KEPT.sub("", text[:20_000])[:1000].encode()) for text in texts]
    facts: dict[str, Any] = {**arrival.facts, FIRST_ROWS: digests}
    if arrival.content and arrival.content.endings[1:]:
        facts[LAST_BYTES] = arrival.content.endings[-2]
    if reader.sample is not None and (titles := "\n".join(reader.details.get("titles", ()))):
        facts[TITLES] = [crc32(text.encode()) for text in (titles, _MOMENT.sub("", titles))]
    return replace(arrival, reader=replace(reader, sample=sample), facts=facts)


def doubt_about(found: Overlap, arrival: Arrival, earlier: Record | Arrival) -> str | None:
    """Why the rows that they have in common may yet be other events, as is the same rent in March and in April."""
    sample, is_few = arrival.reader.sample or (), found.count < _SAMPLED
    has_dates = any(kind_of(cell) == "date" for row in sample for cell in row)
    if TITLES in arrival.facts and TITLES in earlier.facts:
        differ, differ_in_words = map(ne, arrival.facts[TITLES], earlier.facts[TITLES])
        if (differ and found.is_all and not has_dates) or (differ_in_words and (is_few or not has_dates)):
            return "under other titles"
    has_ids = found.is_latest and any(re.search(r"\d", row[0]) for row in sample if row)
    is_slight = is_few and found.count and not (found.is_all or has_dates or has_ids)
    return "but so few, with no date, may well come twice" if is_slight else None


class EarlierRows:
    """Those of an ingested table, and of the files that are ahead in this batch."""

    def __init__(self, lake: Lake | None, table: Table, history: History, stored: Snapshot | None) -> None:
        assert isinstance(table.body, Files)
        self._lake, self._table, self._options, self._history, self._stored = lake, table, table.body, history, stored
        self._by_first_row: dict[int, list[tuple[int, Record | Arrival]]] = {}
        self._by_ending: dict[int, Record | Arrival] = {}
        self._recent: deque[Record | Arrival] = deque(maxlen=_MOST_TRIED)
        self._growing: dict[tuple[str, int], Arrival] = {}
        self._count, self._latest = 0, ""
        self._last_read: dict[tuple[str, bool], tuple[_Part, Mapping[str, Any]]] = {}
        for load in history.in_order:
            self._index(load, load.sha256 if load.rows else None)

    def add(self, arrival: Arrival) -> None:
        self._index(arrival, arrival.sha256)
        if arrival.after:
            self._growing[arrival.after.origin] = arrival

    def alike(self, arrival: Arrival) -> list[Record | Arrival]:
        """The latest of those that start or end as it does."""
        own = set(arrival.facts.get(FIRST_ROWS, ()))
        found = {at: one for digest in own for at, one in self._by_first_row.get(digest, ())[-4 * _MOST_TRIED :]}
        alike = [
            one
            for _, one in sorted(found.items(), reverse=True)
            if len(own.intersection(theirs := one.facts[FIRST_ROWS])) >= min(len(own), len(set(theirs))) - 1
        ]
        if content := arrival.content:
            alike += [self._history.loads[one.sha256][-1] for one in content.prefixes]
            alike[:0] = [self._by_ending[one] for one in content.endings[::-1] if one in self._by_ending][:1]
        # Loads of an earlier format have no digests.
        alike += [one for one in reversed(self._recent) if "anchor" in one.facts and OPTIONS not in one.facts]
        by_name = {(one.path if isinstance(one, Record) else one.file.name, one.sha256): one for one in alike}
        return [one for (name, _), one in by_name.items() if are_of_one_partition(name, arrival.file.name)][
            :_MOST_TRIED
        ]

    def overlap(self, arrival: Arrival, earlier: Record | Arrival) -> Overlap | tuple[str, int] | None:
        """If it has most of the earlier file's rows, and yet is no repeat of it: that file's name, and how many."""
        found = self._compare(arrival, earlier, trims=False)
        if isinstance(found, Overlap) and found.is_whole:
            return found
        # Only another format adds zeros to a fraction. Otherwise a 1.10 that was 1.1 has been changed.
        theirs = earlier.facts if isinstance(earlier, Record) else earlier.reader.details
        exact, trimmed = (self._read(arrival, trims)[0].rows for trims in (False, True))
        may_trim = theirs.get("format") != arrival.reader.details.get("format") or np.array_equal(exact, trimmed)
        return self._compare(arrival, earlier, trims=True) if may_trim else found

    def _compare(self, arrival: Arrival, earlier: Record | Arrival, trims: bool) -> Overlap | tuple[str, int] | None:
        """With `trims`, the zeros that end a fraction do not count."""
        (own, details), parts = self._read(arrival, trims), list[_Part]()
        with suppress(Refused, OSError):
            parts = self._parts_of(earlier, trims)
        theirs = np.concatenate([_NONE, *(part.rows for part in parts)])
        is_there, ends = _among(theirs, own.rows), np.cumsum([len(part.rows) for part in parts])
        count = len(parts) if is_there.all() else int(ends.searchsorted(np.argmin(is_there), "right"))
        is_its_start = _SAMPLED <= len(own.rows) < len(theirs) and np.array_equal(own.rows, theirs[: len(own.rows)])
        is_its_start = is_its_start and not self._options.view
        within = parts if is_its_start else parts[:count]
        repeated = _among(own.rows, np.concatenate([_NONE, *(one for p in within for one in (p.rows, p.replayed))]))
        prefixes = {one.sha256 for one in (arrival.content.prefixes if arrival.content else ())}
        is_told = _mark_erased(own.rows, within, repeated, is_proven=bool(within) and within[-1].sha256 in prefixes)
        lines, unmet = _same_lines(own.lines, [line for part in within for line in part.lines])
        is_all = bool(repeated.all() and lines.all())
        is_evident = _is_evident(own.rows, repeated, len(unmet)) if repeated.any() else lines.any() and not unmet
        if not is_evident or (is_its_start and not is_all):
            is_most = is_its_start or 2 * is_there.sum() > max(len(theirs), 2)
            return (parts[-1].path, int(is_there.sum())) if is_most else None
        # A last line that may be unfinished is held afresh, since its file is read on from there.
        lines[-1:] &= is_all or details.get("tail") != "held"
        runs = {"rows": _runs(repeated), "lines": _runs(lines)}
        if len(runs["rows"]) > _MOST_RUNS or len(runs["lines"]) > _MOST_RUNS:
            raise Refused(
                f"it has all the rows of {within[-1].path}, scattered among others. Have only the new rows sent or, "
                'where keys= keeps repeats out of the next table, pass on_duplicate_file="load".'
            )
        places = (
            {*own.numbers[~repeated].tolist(), *compress((one.number for one in own.lines), ~lines)} if unmet else ()
        )
        mended = [line.open_id for line in unmet if line.open_id is not None and line.number in places]
        last, shared = within[-1], own.rows[_among(own.rows, theirs) & repeated]
        is_latest, is_in_order = last.sha256 == self._latest, np.array_equal(shared, theirs[: len(shared)])
        is_whole, common = count == len(parts) and is_told, int(repeated.sum())
        return Overlap(last.path, last.sha256, common, is_all, is_latest, is_in_order, is_whole, runs, mended)

    def _index(self, load: Record | Arrival, sha256: str | None) -> None:
        self._count, self._latest = self._count + 1, sha256 or self._latest
        for digest in set(load.facts.get(FIRST_ROWS, ())):
            self._by_first_row.setdefault(digest, []).append((self._count, load))
        if LAST_BYTES in load.facts:
            self._by_ending[load.facts[LAST_BYTES]] = load
        self._recent.append(load)

    def _parts_of(self, earlier: Record | Arrival, trims: bool) -> list[_Part]:
        if isinstance(earlier, Arrival):
            if REPEATS in earlier.facts and (load := self._history.repeated_by(earlier.facts)):
                return [
                    *self._stored_parts(self._history.parts_of(load), trims),
                    self._read(earlier, trims, is_whole=False)[0],
                ]
            return [self._read(earlier, trims)[0]]
        parts = self._stored_parts(self._history.parts_of(self._history.last_loads[earlier.origin]), trims)
        return [*parts, self._read(grown, trims)[0]] if (grown := self._growing.get(earlier.origin)) else parts

    def _read(self, arrival: Arrival, trims: bool, is_whole: bool = True) -> tuple[_Part, Mapping[str, Any]]:
        name, reader = arrival.file.name, arrival.reader if is_whole else arrival.new_rows
        if is_whole and (name, trims) in self._last_read:
            return self._last_read[name, trims]
        rows, numbers, lines, details = [_NONE], [np.empty(0, np.int64)], list[_Line](), dict[str, Any]()
        for chunk in reader.chunks():
            rows.append(self._hashes(chunk.rows.select(_own_names(reader)), trims))
            numbers.append(chunk.lines.to_numpy())
            lines += [_Line(line.text, line.number) for line in chunk.bad_lines]
            details |= chunk.details
        found = _Part(name, arrival.sha256, np.concatenate(rows), _NONE, lines, np.concatenate(numbers)), details
        if is_whole:
            self._last_read = dict([*self._last_read.items(), ((name, trims), found)][-4:])
        return found

    def _stored_parts(self, loads: Sequence[Record], trims: bool) -> list[_Part]:
        if not (stored := self._stored) or not self._lake or not loads:
            return []
        where = f"{c.ROW_ID} >= {loads[0].ids.start} AND {one_of(c.SOURCE_FILE, {load.path for load in loads})}"
        from_folders = {name.lower() for load in loads for name in load.facts.get(FROM_FOLDERS, ())}
        names = [name for name in stored.schema.names if not c.is_reserved(name) and name.lower() not in from_folders]
        hashes, ids, origins = [_NONE], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for rows in stored.scan(where=where):
            hashes.append(self._hashes(nulled(_with_rescued(rows, names), self._options), trims))
            ids.append(rows[c.ROW_ID].to_numpy())
            origins.append(pc.coalesce(*(rows[name] for name in c.lineage_in(rows.schema.names)[::-2])).to_numpy())
        order = np.argsort(origin := np.concatenate(origins))
        values, is_replayed, origin = (
            np.concatenate(hashes)[order],
            (np.concatenate(ids) != origin)[order],
            origin[order],
        )
        has_lines = any(load.bad_lines for load in loads)
        columns = [c.ROW_ID, c.RAW, c.STATUS, c.SOURCE_LINE]
        lines = held.read(self._lake, self._table, where, columns).to_pylist() if has_lines else []
        parts = []
        for load in loads:
            own = slice(*origin.searchsorted([load.ids.start, load.ids.stop]))
            texts = [
                _Line(line[c.RAW] or "", line[c.SOURCE_LINE], line[c.ROW_ID] if line[c.STATUS] == "open" else None)
                for line in (lines if load.bad_lines else ())
                if line[c.ROW_ID] in load.ids and line[c.STATUS] != "superseded"
            ]
            loaded, ids_held = ~is_replayed[own], [line[c.ROW_ID] for line in lines]
            is_short = loaded.sum() < (load.rows or 0)
            gone = np.setdiff1d(load.ids, [*origin[own], *ids_held]) if is_short else ()
            erased = origin[own][loaded].searchsorted(gone).tolist()
            parts.append(_Part(load.path, load.sha256, values[own][loaded], values[own][~loaded], texts, erased=erased))
        return parts

    def _hashes(self, rows: pa.RecordBatch, trims: bool) -> np.ndarray:
        """Of the columns that the table keeps."""
        if self._stored and self._table.on_new_columns not in ("add", "rescue"):
            kept = {name.lower() for name in self._stored.schema.names}
            rows = rows.select([name for name in rows.schema.names if name.lower() in kept])
        texts = _as_text(rows)
        columns = [_levelled(one, trims) if one.type == pa.string() else one for one in texts.columns]
        return row_hashes(pa.record_batch(columns, texts.schema.names)) if columns else np.zeros(len(rows), np.uint64)


def _own_names(reader: Reader) -> list[str]:
    return [name for name in reader.schema.names if name not in reader.details.get(FROM_FOLDERS, ())]


def _levelled(texts: pa.Array, trims: bool) -> pa.Array:
    texts = pc.replace_substring(texts, "\r\n", "\n")
    return pc.replace_substring_regex(texts, _PADDING, r"\1\2") if trims else texts


def _with_rescued(rows: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    """These stored columns, and those that were rescued, as their files had them."""
    own = rows.select([name for name in names if name != c.RESCUED])
    texts = rows[c.RESCUED].to_pylist() if c.RESCUED in rows.schema.names else []
    rescued: list[dict[str, Any]] = [json.loads(text, parse_int=str, parse_float=str) if text else {} for text in texts]
    for name in {name for one in rescued for name in one}.difference(names):
        own = own.append_column(name, pa.array([str(one[name]) if name in one else None for one in rescued]))
    return own


def _as_text(rows: pa.RecordBatch) -> pa.RecordBatch:
    """A column's type in bronze may have changed since."""
    columns = [one if one.type == pa.binary() else convert(one, pa.string()) for one in rows.columns]
    return pa.record_batch(columns, rows.schema.names) if columns else rows


def _among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A row that is twice among the others matches its first two copies."""
    return np.isin(_made_distinct(hashes), _made_distinct(others), assume_unique=True)


def _is_evident(rows: np.ndarray, repeated: np.ndarray, mendable: int) -> bool:
    """Whether the repeated rows start the file. Anywhere else, a row or two may well be new events."""
    places = np.flatnonzero(repeated)
    is_its_end = places[0] + len(places) == len(rows)
    is_much = len(np.unique(rows[places[:1000]])) >= _SAMPLED and (is_its_end or 2 * len(places) >= len(rows))
    return bool(places[-1] < len(places) + mendable or is_much)


def _mark_erased(own: np.ndarray, parts: Sequence[_Part], repeated: np.ndarray, is_proven: bool) -> bool:
    """Gives whether each row in the place of an erased one is accounted for.

    Only the file's bytes can prove such a row the erased one, by starting with all those of the earlier file.
    """
    if not any(part.erased for part in parts):
        return True
    slots = np.concatenate([np.insert(part.rows, part.erased, 0) for part in parts])
    known = np.flatnonzero(slots)
    end = known[-1] + 1 if len(known) else 0
    if end <= len(own) and np.array_equal(own[known], slots[known]):
        repeated[: len(slots)] |= is_proven
        if not repeated[:end].all():
            raise Refused(
                f"it repeats {parts[-1].path}, and has a row where dq forget erased one. If it is that row, have the "
                'sender take it out. Otherwise send it in a file of its own, or pass on_duplicate_file="load".'
            )
    return bool(repeated.all() or (len(known) and slots[-1] and repeated[: len(known)].all()))


def _made_distinct(hashes: np.ndarray) -> np.ndarray:
    order = np.argsort(hashes, kind="stable")
    ordered, distinct = hashes[order], np.empty_like(hashes)
    distinct[order] = ordered + (np.arange(len(order)) - ordered.searchsorted(ordered)).astype(np.uint64)
    return distinct


def _same_lines(own: Iterable[_Line], theirs: Sequence[_Line]) -> tuple[np.ndarray, list[_Line]]:
    """Which held lines are the earlier file's too, in any dialect; and those of that file that are not here."""

    def bare(line: _Line) -> str:
        return re.sub(r"""[\s"']""", "", re.sub(r"[;|\t]", ",", line.text))

    left, is_same = Counter(map(bare, theirs)), []
    for text in map(bare, own):
        is_same.append(left[text] > 0)
        left[text] -= 1
    return np.array(is_same, bool), [line for line in theirs if left[bare(line)] > 0]


def _runs(mask: np.ndarray) -> list[list[int]]:
    return list(np.flatnonzero(np.diff(np.concatenate([[0], mask, [0]]))).reshape(-1, 2).tolist())
