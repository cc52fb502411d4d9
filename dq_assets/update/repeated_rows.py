"""Finding the rows that a file has in common with an earlier one: it was saved again, or is a cumulative export.

A load records a digest of its first rows. Only a file that starts alike is compared, row by row, with what that load
gave, so other files cost nothing more to load.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.lake.checksums import row_hashes
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.predicates import one_of
from dq_assets.lake.storage import Lake
from dq_assets.sources.folder_columns import are_of_one_partition
from dq_assets.sources.null_values import nulled
from dq_assets.sources.reading import FROM_FOLDERS, Reader, Refused
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Files, Table
from dq_assets.spec.values import convert
from dq_assets.update import held
from dq_assets.update.arrivals import Arrival
from dq_assets.update.history import REPEATS, History, Record

FIRST_ROWS = "first_rows"

_SAMPLED, _MOST_TRIED, _MOST_RUNS = 3, 3, 1000
_SMALL = 1 << 14
_NOT_KEPT = re.compile(r"\\x[0-9a-f]{2}|[.,]0+\b|(?<=[.,]\d)0+\b|(?<=[.,]\d\d)0+\b|[^0-9A-Za-z|]")
"""What saving a file again may change: its encoding, its line ends, and the zeros that end a fraction."""
_NONE = np.empty(0, np.uint64)


@dataclass(frozen=True)
class _Part:
    """What one load gave, or is about to."""

    path: str
    sha256: str
    rows: np.ndarray
    """A hash of each, in order."""
    replayed: np.ndarray = field(default_factory=lambda: _NONE)
    lines: Sequence[tuple[str, int | None]] = ()
    """The text of each held line, with its id if it is open."""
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
    is_whole: bool
    """Whether it has all that the earlier file has grown to."""
    left_out: Mapping[str, list[list[int]]]
    """The runs of the repeated among its rows, and among its held lines."""
    mended: Sequence[int] = ()
    """The earlier file's open lines that this one no longer has."""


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
    return replace(arrival, reader=reader, facts={**arrival.facts, FIRST_ROWS: digests})


class EarlierRows:
    """Those of an ingested table, and of the files that are ahead in this batch."""

    def __init__(self, lake: Lake | None, table: Table, history: History, stored: Snapshot | None) -> None:
        assert isinstance(table.body, Files)
        self._lake, self._table, self._options, self._history, self._stored = lake, table, table.body, history, stored
        self._by_first_row: dict[int, list[tuple[int, Record | Arrival]]] = {}
        self._growing: dict[tuple[str, int], Arrival] = {}
        self._count, self._latest = 0, ""
        self._last_read: dict[str, tuple[_Part, Mapping[str, Any]]] = {}
        for load in history.in_order:
            self._index(load, load.sha256 if load.rows else None)

    def add(self, arrival: Arrival) -> None:
        self._index(arrival, arrival.sha256)
        if arrival.after:
            self._growing[arrival.after.origin] = arrival

    def alike(self, arrival: Arrival) -> list[Record | Arrival]:
        """The latest of those that start as it does."""
        own = set(arrival.facts.get(FIRST_ROWS, ()))
        found = {at: one for digest in own for at, one in self._by_first_row.get(digest, ())[-4 * _MOST_TRIED :]}
        alike = [
            one
            for _, one in sorted(found.items(), reverse=True)
            if len(own.intersection(theirs := one.facts[FIRST_ROWS])) >= min(len(own), len(set(theirs))) - 1
        ]
        alike += [self._history.loads[one.sha256][-1] for one in (arrival.content.prefixes if arrival.content else ())]
        names = (one.path if isinstance(one, Record) else one.file.name for one in alike)
        return [one for one, name in zip(alike, names, strict=True) if are_of_one_partition(name, arrival.file.name)][
            :_MOST_TRIED
        ]

    def overlap(self, arrival: Arrival, earlier: Record | Arrival) -> Overlap | tuple[str, int] | None:
        """If it has not all of the earlier file's rows, but most: that file's name, and how many."""
        (own, details), parts = self._read(arrival), list[_Part]()
        with suppress(Refused, OSError):
            parts = self._parts_of(earlier)
        theirs = np.concatenate([_NONE, *(part.rows for part in parts)])
        is_there, ends = _among(theirs, own.rows), np.cumsum([len(part.rows) for part in parts])
        count = len(parts) if is_there.all() else int(ends.searchsorted(np.argmin(is_there), "right"))
        is_its_start = _SAMPLED <= len(own.rows) < len(theirs) and np.array_equal(own.rows, theirs[: len(own.rows)])
        is_its_start = is_its_start and not self._options.view
        within = parts if is_its_start else parts[:count]
        repeated = _among(own.rows, np.concatenate([_NONE, *(one for p in within for one in (p.rows, p.replayed))]))
        is_told = _mark_erased(own.rows, within, repeated)
        if not repeated.any():
            return (parts[-1].path, int(is_there.sum())) if 2 * is_there.sum() > max(len(theirs), 2) else None
        lines, unmet = _same_lines(own.lines, [line for part in within for line in part.lines])
        is_all = bool(repeated.all() and lines.all())
        if is_its_start and not is_all:
            return parts[-1].path, len(own.rows)
        # A last line that may be unfinished is held afresh, since its file is read on from there.
        lines[-1:] &= is_all or details.get("tail") != "held"
        runs = {"rows": _runs(repeated), "lines": _runs(lines)}
        if len(runs["rows"]) > _MOST_RUNS or len(runs["lines"]) > _MOST_RUNS:
            raise Refused(
                f"it has all the rows of {within[-1].path}, scattered among others. Have only the new rows sent or, "
                'where keys= keeps repeats out of the next table, pass on_duplicate_file="load".'
            )
        last, mended = within[-1], unmet if len(unmet) <= np.sum(~repeated) + np.sum(~lines) else []
        is_latest, is_whole = last.sha256 == self._latest, count == len(parts) and is_told
        return Overlap(last.path, last.sha256, int(repeated.sum()), is_all, is_latest, is_whole, runs, mended)

    def _index(self, load: Record | Arrival, sha256: str | None) -> None:
        self._count, self._latest = self._count + 1, sha256 or self._latest
        for digest in set(load.facts.get(FIRST_ROWS, ())):
            self._by_first_row.setdefault(digest, []).append((self._count, load))

    def _parts_of(self, earlier: Record | Arrival) -> list[_Part]:
        if isinstance(earlier, Arrival):
            if REPEATS in earlier.facts and (load := self._history.repeated_by(earlier.facts)):
                return [*self._stored_parts(self._history.parts_of(load)), self._read(earlier, is_whole=False)[0]]
            return [self._read(earlier)[0]]
        parts = self._stored_parts(self._history.parts_of(self._history.last_loads[earlier.origin]))
        return [*parts, self._read(grown)[0]] if (grown := self._growing.get(earlier.origin)) else parts

    def _read(self, arrival: Arrival, is_whole: bool = True) -> tuple[_Part, Mapping[str, Any]]:
        name, reader = arrival.file.name, arrival.reader if is_whole else arrival.new_rows
        if is_whole and name in self._last_read:
            return self._last_read[name]
        rows, lines, details = [_NONE], list[tuple[str, int | None]](), dict[str, Any]()
        for chunk in reader.chunks():
            rows.append(self._hashes(chunk.rows, _own_names(reader)))
            lines += [(line.text, None) for line in chunk.bad_lines]
            details |= chunk.details
        found = _Part(name, arrival.sha256, np.concatenate(rows), _NONE, lines), details
        if is_whole:
            self._last_read = dict([*self._last_read.items(), (name, found)][-3:])
        return found

    def _stored_parts(self, loads: Sequence[Record]) -> list[_Part]:
        if not (stored := self._stored) or not self._lake or not loads:
            return []
        where = f"{c.ROW_ID} >= {loads[0].ids.start} AND {one_of(c.SOURCE_FILE, {load.path for load in loads})}"
        from_folders = {name.lower() for load in loads for name in load.facts.get(FROM_FOLDERS, ())}
        names = [name for name in stored.schema.names if not c.is_reserved(name) and name.lower() not in from_folders]
        hashes, ids, origins = [_NONE], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for rows in stored.scan(where=where):
            hashes.append(self._hashes(nulled(rows, self._options), names))
            ids.append(rows[c.ROW_ID].to_numpy())
            origins.append(pc.coalesce(*(rows[name] for name in c.lineage_in(rows.schema.names)[::-2])).to_numpy())
        order = np.argsort(origin := np.concatenate(origins))
        values, is_replayed, origin = (
            np.concatenate(hashes)[order],
            (np.concatenate(ids) != origin)[order],
            origin[order],
        )
        has_lines = any(load.bad_lines for load in loads)
        lines = held.read(self._lake, self._table, where, [c.ROW_ID, c.RAW, c.STATUS]).to_pylist() if has_lines else []
        parts = []
        for load in loads:
            own = slice(*origin.searchsorted([load.ids.start, load.ids.stop]))
            texts = [
                (line[c.RAW] or "", line[c.ROW_ID] if line[c.STATUS] == "open" else None)
                for line in (lines if load.bad_lines else ())
                if line[c.ROW_ID] in load.ids and line[c.STATUS] != "superseded"
            ]
            loaded, ids_held = ~is_replayed[own], [line[c.ROW_ID] for line in lines]
            is_short = loaded.sum() < (load.rows or 0)
            gone = np.setdiff1d(load.ids, [*origin[own], *ids_held]) if is_short else ()
            erased = origin[own][loaded].searchsorted(gone).tolist()
            parts.append(_Part(load.path, load.sha256, values[own][loaded], values[own][~loaded], texts, erased))
        return parts

    def _hashes(self, rows: pa.RecordBatch, names: Sequence[str]) -> np.ndarray:
        """Of the columns that the table keeps. Saving again may make 10.5 of 10.50, and change line ends."""
        kept = {name.lower() for name in self._stored.schema.names} if self._stored else None
        is_open = kept is None or self._table.on_new_columns == "add"
        texts = _as_text(rows.select([n for n in names if n != c.RESCUED and (is_open or n.lower() in (kept or ()))]))
        columns = [
            pc.replace_substring_regex(one, r"^(-?\d+)[.,]0+$|^(-?\d+[.,]\d*[1-9])0+$|\r(\n)", r"\1\2\3")
            if one.type == pa.string()
            else one
            for one in texts.columns
        ]
        return row_hashes(pa.record_batch(columns, texts.schema.names)) if columns else np.zeros(len(rows), np.uint64)


def _own_names(reader: Reader) -> list[str]:
    return [name for name in reader.schema.names if name not in reader.details.get(FROM_FOLDERS, ())]


def _as_text(rows: pa.RecordBatch) -> pa.RecordBatch:
    """A column's type in bronze may have changed since."""
    columns = [one if one.type == pa.binary() else convert(one, pa.string()) for one in rows.columns]
    return pa.record_batch(columns, rows.schema.names) if columns else rows


def _among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A row that is twice among the others matches its first two copies."""
    return np.isin(_made_distinct(hashes), _made_distinct(others), assume_unique=True)


def _mark_erased(own: np.ndarray, parts: Sequence[_Part], repeated: np.ndarray) -> bool:
    """A row in the place of an erased one is that row, if its neighbours are in place. Gives whether all is clear.

    Past the last row that is left, it could as well be a new one, in a file from which the erased one is gone.
    """
    if not any(part.erased for part in parts):
        return True
    slots = np.concatenate([np.insert(part.rows, part.erased, 0) for part in parts])
    known = np.flatnonzero(slots)
    if len(known) and known[-1] < len(own) and np.array_equal(own[known], slots[known]):
        repeated[: known[-1] + 1] = True
    return bool(repeated.all() or (len(known) and slots[-1] and repeated[: len(known)].all()))


def _made_distinct(hashes: np.ndarray) -> np.ndarray:
    order = np.argsort(hashes, kind="stable")
    ordered, distinct = hashes[order], np.empty_like(hashes)
    distinct[order] = ordered + (np.arange(len(order)) - ordered.searchsorted(ordered)).astype(np.uint64)
    return distinct


def _same_lines(
    own: Iterable[tuple[str, int | None]], theirs: Sequence[tuple[str, int | None]]
) -> tuple[np.ndarray, list[int]]:
    """Which held lines are the earlier file's too, in any dialect; and the ids of its open ones that are not here."""

    def bare(text: str) -> str:
        return re.sub(r"""[\s,;|"']""", "", text)

    left, is_same = Counter(bare(text) for text, _ in theirs), []
    for text, _ in own:
        is_same.append(left[bare(text)] > 0)
        left[bare(text)] -= 1
    return np.array(is_same, bool), [number for text, number in theirs if number is not None and left[bare(text)] > 0]


def _runs(mask: np.ndarray) -> list[list[int]]:
    return list(np.flatnonzero(np.diff(np.concatenate([[0], mask, [0]]))).reshape(-1, 2).tolist())
