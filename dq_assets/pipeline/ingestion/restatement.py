"""Comparing a replacing file or a snapshot with the rows that it restates, so that only what is new is appended."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.ingestion.format_changes import reads_otherwise
from dq_assets.pipeline.ingestion.matching import NEW, in_key_order, is_among, key_hashes, matched_ids, plain_key
from dq_assets.pipeline.ingestion.readers import Key, Readers
from dq_assets.pipeline.ingestion.stored_rows import read_again, stored_lines, stored_rows
from dq_assets.pipeline.rejudge.heirs import decided_origins
from dq_assets.pipeline.start import Start
from dq_assets.sources.base import CutOff, Delivery, LeaveOut
from dq_assets.sources.cut_off import CUT_OFF
from dq_assets.sources.files.line_values import possible_values
from dq_assets.sources.history import (
    APPENDED,
    HEIRS,
    KEEPS,
    LACKS,
    REPEATS,
    RESTATES,
    UNCHANGED,
    WITHDRAWS,
    History,
    Record,
)
from dq_assets.sources.live_rows import Members
from dq_assets.sources.rows import BadLine, Chunk, only
from dq_assets.spec import columns as c
from dq_assets.spec.text import some
from dq_assets.spec.values import conform, convert
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.id_sets import IdSet

_NO_IDS, _NO_HASHES = np.empty(0, np.int64), np.empty(0, np.uint64)


class _Spool:
    """A delivery's chunks in a file, which is not mapped, since mapped pages count as the process's memory."""

    def __init__(self, file: Path, schema: pa.Schema, keys: Sequence[Key], chunks: Iterable[Chunk]) -> None:
        self._file, self._held = file, list[Sequence[BadLine]]()
        hashes, by_key = [_NO_HASHES], {key: [_NO_HASHES] for key in keys}
        with pa.ipc.new_stream(str(file), spooled := schema.append(pa.field(c.SOURCE_LINE, pa.int64()))) as writer:
            for chunk in chunks:
                rows = conform(chunk.rows, schema)
                writer.write_batch(pa.record_batch([*rows.columns, chunk.lines.cast(pa.int64())], spooled))
                self._held.append(chunk.bad_lines)
                hashes.append(row_hashes(rows))
                for key, found in by_key.items():
                    found.append(key_hashes(rows, key))
        self.hashes = np.concatenate(hashes)
        self.keys = {key: np.concatenate(found) for key, found in by_key.items()}
        self.texts = [line.text for lines in self._held for line in lines]

    def chunks(self) -> Iterator[Chunk]:
        with pa.OSFile(str(self._file)) as file:
            for rows, lines in zip(pa.ipc.open_stream(file), self._held, strict=True):
                yield Chunk(rows.drop_columns([c.SOURCE_LINE]), rows[c.SOURCE_LINE], lines)

    def scan(self, is_wanted: np.ndarray, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        done = 0
        for chunk in self.chunks():
            yield chunk.rows.select(names).filter(is_wanted[done : (done := done + len(chunk.lines))])


@dataclass
class Restatement:
    start: Start
    history: History
    schema: pa.Schema
    """The table's own columns, once the delivery is in."""
    delivery: Delivery
    details: dict[str, Any]
    """Those of its line, which get what it restates and withdraws."""
    notes: list[str]
    copies: Sequence[Delivery]
    """Those in its batch that take a share in the rows of a file that is replaced."""

    def new_chunks(self, chunks: Iterable[Chunk], spool_file: Path) -> Iterator[Chunk]:
        """Raises `LeaveOut` before it yields any."""
        self.details[RESTATES] = self._restated
        if not (self._comparable or self._recalled):
            yield from chunks
            return
        self._refuse_if_lacking()
        try:
            keys = [key for key in self._readers.keys if key or self._has_order]
            spool = _Spool(spool_file, self.schema, keys, chunks)
            self._refuse_if_recalled(spool)
            rows, lines, twins = self._compare(spool)
            positions = {"rows": IdSet.of(np.flatnonzero(rows)), "lines": IdSet.of(np.flatnonzero(lines))}
            if not (rows.all() and lines.all()):
                self.details[APPENDED] = {kind: found.text for kind, found in positions.items()}
            yield from self._noting_heirs(only(spool.chunks(), *positions.values()), twins[rows])
        finally:
            spool_file.unlink(missing_ok=True)

    def _compare(self, spool: _Spool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gives which of its rows and of its held lines are to be loaded, and the id of each row's equal, if any."""
        ids, hashes, keys = self._stored(self._comparable)
        rows, lines = matched_ids(spool.hashes, hashes, ids), self._matched_lines(spool.texts)
        is_present, awaited = self._present.has(ids), IdSet()
        if self.delivery.is_snapshot and self._key:
            differs = ~IdSet.of(rows).has(ids)
            deleted = IdSet.of(ids[differs][~is_among(keys[differs], np.sort(spool.keys[self._key]))])
            named = self._named_by(spool.texts, deleted)
            self._refuse_if_cut_off(len(deleted) - len(named), len(ids))
            awaited = named if self._readers.are_all_keyed else IdSet()
        elif self.delivery.is_snapshot:
            self._refuse_if_cut_off(len(ids) - len(spool.hashes), len(ids))
        del hashes, keys
        twins = rows.copy()
        rows = in_key_order(rows, list(spool.keys.values())) if self._has_order else rows
        if why := self._why_all_anew(spool, rows):
            self.notes.append(f"All the rows of {self.delivery.place.name} are loaded anew, because {why}.")
            rows[:], lines[:] = NEW, NEW
        kept = IdSet.of(np.concatenate([rows[rows != NEW], lines[lines != NEW]])) | awaited
        had = self._members.of(self._restated)
        self.details |= {fact: one.text for fact, one in ((WITHDRAWS, had - kept), (KEEPS, kept - had)) if one}
        same, gone = int(np.count_nonzero(rows)), np.count_nonzero(is_present & ~kept.has(ids))
        name, self.details[UNCHANGED] = self.delivery.place.name, same
        sharing = self._sharing(IdSet.of(ids[is_present]) - kept)
        if self._present.has(twins).any():
            self._refuse_two_versions(sharing, has_new_rows=same < len(rows))
        new, origins = some(len(rows) - same, "new row"), {load.origin for load in self.delivery.replaces}
        others = [self.history.homes[load.origin] for load, _ in sharing]
        others += [copy.place.name for copy in self.copies if gone and copy.twins[0].origin in origins]
        self.notes.append(
            f"{name} has {new} and {same:,} unchanged. Of the {gone:,} that it no longer has, those stay that are also "
            f"in {_first_of(others)}."
            if others
            else f"{name} has {new}, {same:,} unchanged and {gone:,} gone."
        )
        if awaited:
            self.notes.append(
                f"{name} has held lines with the keys of {some(len(awaited), 'earlier row')}, which stay."
            )
        return rows == NEW, lines == NEW, twins

    def _noting_heirs(self, chunks: Iterable[Chunk], twins: np.ndarray) -> Iterator[Chunk]:
        """`twins` is for the rows of these chunks, which get their ids in the order of all the lines."""
        decided = decided_origins(self.start.run, self.start.table, self.history) if twins.any() else IdSet()
        next_id, done = self.details["first_row_id"], 0
        for chunk in chunks:
            own = twins[done : (done := done + len(chunk.lines))]
            if len(at := np.flatnonzero(decided.has(own))):
                held_lines = sorted(line.number for line in chunk.bad_lines)
                ids = next_id + at + np.searchsorted(held_lines, chunk.lines.to_numpy()[at], side="right")
                self.details.setdefault(HEIRS, []).extend(np.column_stack([own[at], ids]).tolist())
            next_id += len(chunk.lines) + len(chunk.bad_lines)
            yield chunk

    def _stored(self, wanted: IdSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ids of the stored rows among these, in order; their hashes; and, for a snapshot, those of their keys."""
        ids, hashes, keys = [_NO_IDS], [_NO_HASHES], [_NO_HASHES]
        for own, stored in stored_rows(self.start, wanted, self.schema.names):
            ids.append(own.copy())
            hashes.append(row_hashes(rows := conform(stored, self.schema)))
            keys += [key_hashes(rows, self._key)] if self.delivery.is_snapshot and self._key else []
        order = np.argsort(every := np.concatenate(ids), kind="stable")
        return every[order], np.concatenate(hashes)[order], np.concatenate(keys)[order] if keys[1:] else _NO_HASHES

    def _matched_lines(self, texts: Sequence[str]) -> np.ndarray:
        if not texts:
            return _NO_IDS.copy()
        stored = stored_lines(self.start, self._comparable - read_again(self.history), [c.ROW_ID, c.RAW])
        own, theirs = (
            row_hashes(pa.record_batch({c.RAW: pa.array(one, pa.string())}))
            for one in (texts, stored[c.RAW].to_pylist())
        )
        return matched_ids(own, theirs, stored[c.ROW_ID].to_numpy())

    def _named_by(self, texts: Sequence[str], deleted: IdSet) -> IdSet:
        """Those of the rows whose keys have gone that may be on a held line, which is not a delete."""
        if not (texts and deleted):
            return IdSet()
        values = {
            name: plain_key(pa.array(possible_values(texts, name, self.details), pa.string())) for name in self._key
        }
        named = [_NO_IDS]
        for ids, rows in stored_rows(self.start, deleted, self._key):
            texts_of = {name.lower(): plain_key(convert(rows[name], pa.string())) for name in rows.schema.names}
            found = [np.asarray(pc.is_in(column, values[name])) for name, column in texts_of.items()]
            named += [ids[np.logical_and.reduce(found)]] if found else []
        return IdSet.of(np.concatenate(named))

    def _refuse_if_cut_off(self, deleted: int, present: int) -> None:
        place, name = self.delivery.place, self.start.table.name
        # A table of the project has a gate of its own, and may well shrink.
        if (
            2 * deleted > present
            and not self.start.table.copying
            and place.key + CUT_OFF not in self.start.state.overrides
        ):
            raise CutOff(
                place,
                f"it would delete {deleted:,} of the {some(present, 'row')} of {name}, so it may be an export that was "
                "cut off. Have the whole snapshot sent, under this name or a later one. If it is right as it is, "
                f'open the gate, and the next run loads it: dq gate open {name} --reason "..."',
            )

    def _refuse_if_recalled(self, spool: _Spool) -> None:
        """A file that is saved again has other bytes, and may have its rows in another order."""
        if not (last := self._recalled):
            return
        ids = self._members.of(map(self.history.number_of, self.history.version_with(last)))
        if ids != self._present and np.array_equal(np.sort(self._stored(ids)[1]), np.sort(spool.hashes)):
            named = self.history.id_of(last)
            raise LeaveOut(
                self.delivery.place,
                f"it has the same rows as {named}, which is recalled. Have it sent again as it should be or, if it is "
                f'right after all, undo the recall: dq recall {named} --undo --reason "..."',
            )

    def _refuse_if_lacking(self) -> None:
        """Its rows could not be held downstream for wiping values, since the rows with those values would be gone."""
        lacking = () if self.delivery.is_snapshot else self.details.get(LACKS, ())
        if not (lacking and (tables := self._readers.keeping_values)):
            return
        for _, rows in stored_rows(self.start, self._present, lacking):
            for name in (name for name in rows.schema.names if rows[name].null_count < rows.num_rows):
                raise LeaveOut(
                    self.delivery.place,
                    f'it lacks the column "{name}", in which the rows that it replaces have values, so {tables[0]} '
                    'would lose those. Have it sent with that column, or give that table on_missing_columns="null".',
                )

    def _sharing(self, dropped: IdSet) -> list[tuple[Record, IdSet]]:
        """The last load of each other file that has some of these rows, and which."""
        loads = self.history.in_order
        if not (dropped and any(KEEPS in load.facts or REPEATS in load.facts for load in loads)):
            return []
        restated = set(self._restated)
        others = (numbers for numbers in self._files.values() if numbers[-1] not in restated)
        return [(loads[one[-1] - 1], ids) for one in others if (ids := dropped & self._members.of(one))]

    def _refuse_two_versions(self, sharing: Sequence[tuple[Record, IdSet]], has_new_rows: bool) -> None:
        """A file that keeps some of its rows may drop those that a later export took over, but not change them."""
        loads = (load for one in self.delivery.replaces for load in self.history.loads_of(one.origin))
        own = IdSet.union(IdSet.of(load.ids) for load in loads)
        found = [
            (load, ids)
            for load, ids in sharing
            if not self.history.version_with(load)[0].is_copy and (has_new_rows or ids - own)
        ]
        if found:
            names = [self.history.homes[load.origin] for load, _ in found]
            count = len(IdSet.union(ids for _, ids in found))
            raise LeaveOut(
                self.delivery.place,
                f"it changes or drops {some(count, 'row')} that would stay, being also in {_first_of(names)}. Restore "
                "it or, if it has all the rows that should count, recall each such file, and the next run loads it: "
                f'dq recall {names[0]} --reason "..."',
            )

    def _why_all_anew(self, spool: _Spool, matched: np.ndarray) -> str | None:
        if self.delivery.is_copy:
            return None
        if self._readers.use_provenance:
            return f"a table downstream uses {c.SOURCE_FILE}, {c.SOURCE_LINE} or {c.INGESTED_AT}"
        if not matched.any():
            return None
        if any(
            self.history.in_order[number - 1].facts["format"] != self.details["format"] for number in self._restated
        ):
            return "it is in another format"

        def gone(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            schema = pa.schema([self.schema.field(name) for name in names])
            ids = self._present - IdSet.of(matched[matched != NEW])
            return (conform(rows, schema) for _, rows in stored_rows(self.start, ids, names) if rows.num_columns)

        new, kept = (partial(spool.scan, is_wanted) for is_wanted in (matched == NEW, matched != NEW))
        if reads_otherwise(self.schema, new, kept, gone):
            return "its new rows change how its numbers or dates are read"
        return None

    @property
    def _has_order(self) -> bool:
        """The rows of a Delta table have none."""
        return "commit" not in self.delivery.reader.details

    @property
    def _key(self) -> Key:
        return next(iter(self._readers.keys), ())

    @cached_property
    def _recalled(self) -> Record | None:
        """The last load of this file, if that is."""
        last = None if self.delivery.is_copy else self.history.load_at(self.delivery.place)
        return last if last and self.history.is_recalled(last) else None

    @cached_property
    def _readers(self) -> Readers:
        return Readers(self.start.run.project, self.start.table, set(map(str.lower, self.schema.names)))

    @cached_property
    def _members(self) -> Members:
        return Members(self.history, self.history.recalled)

    @cached_property
    def _files(self) -> dict[tuple[str, int], list[int]]:
        return self._members.files(len(self.history.in_order))

    @cached_property
    def _replaced(self) -> list[list[int]]:
        origins = {load.origin for load in self.delivery.replaces}
        return [numbers for origin, numbers in self._files.items() if self.delivery.is_snapshot or origin in origins]

    @property
    def _restated(self) -> list[int]:
        return sorted(number for numbers in self._replaced for number in numbers)

    @cached_property
    def _present(self) -> IdSet:
        return IdSet.union(map(self._members.of, self._replaced))

    @cached_property
    def _comparable(self) -> IdSet:
        twins = (self._files.get(load.origin, ()) for load in self.delivery.twins)
        return IdSet.union([self._present, *map(self._members.of, twins)])


def _first_of(names: Sequence[str]) -> str:
    return names[0] + f" and {len(names) - 1:,} more" * (len(names) > 1)
