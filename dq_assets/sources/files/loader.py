"""Reading the files of one batch: going on in those that have grown, and watching for rows that came before."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.base import Context, Delivery, LeaveOut, Listed, Loader
from dq_assets.sources.files.deduplication.edge_rows import EdgeWatch, Landmarks
from dq_assets.sources.files.deduplication.row_digests import FIRST_ROWS, LAST_ROWS, LastRows, own_names
from dq_assets.sources.files.delivery import FileDelivery, waiting_note
from dq_assets.sources.files.reader import FROM_FOLDERS
from dq_assets.sources.files.repaired_lines import as_line
from dq_assets.sources.history import KEEPS, WITHDRAWS, Record, read_history
from dq_assets.sources.rows import BadLine, Chunk
from dq_assets.spec import columns as c
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Table
from dq_assets.storage import held
from dq_assets.storage.half_written_lines import WaitingLines
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake
from dq_assets.storage.staging import recover_commit

_ERASED = "its beginning was erased by dq forget, so the rest is left out too"
_DEALT_WITH = (
    "an unfinished form of it was replayed or discarded before its file grew. If that stands, discard this one too"
)


class FileLoader(Loader):
    def __init__(self, context: Context, landmarks: Landmarks | None = None) -> None:
        """With `landmarks`, a new file is stopped when it turns out to have them."""
        assert context.lake is not None
        self._lake, self._table, self._stored = context.lake, context.table, context.stored
        self._is_sensitive = bool(context.project.sensitive_in(context.table))
        self._watch = EdgeWatch(landmarks) if landmarks else None
        self._first_ids: dict[Listed, int] = {}

    def chunks(self, delivery: Delivery, details: dict[str, Any]) -> Iterator[Chunk]:
        if not isinstance(delivery, FileDelivery):
            yield from super().chunks(delivery, details)
            return
        if delivery.how == "changed" and delivery.content:
            details.setdefault("origin", (delivery.file.name, details["first_row_id"]))
        self._first_ids[delivery.place] = details["first_row_id"]
        if delivery.shares:
            details[KEEPS] = IdSet.union(IdSet(own.edges + self._first_id(load)) for load, own in delivery.shares).text
        last, names, watch, has_bad_lines = LastRows(), own_names(delivery.reader), self._watch, False
        if watch:
            watch.start(delivery, names)
        for chunk in super().chunks(delivery, details):
            has_bad_lines |= bool(chunk.bad_lines)
            if chunk.rows.num_rows:
                last.see(own := chunk.rows.select(names))
                if watch:
                    watch.see(own)
            yield chunk
        if (has_bad_lines or "waiting_text" in details) and len(schema := delivery.reader.schema):
            # A repaired line is read by its file's header, and the file may be gone by then.
            details["columns"] = [name for name in schema.names if name not in details.get(FROM_FOLDERS, ())]
        _verify_unchanged(delivery, details)
        was_read = LAST_ROWS in details
        if FIRST_ROWS in details and not was_read:
            details[LAST_ROWS] = last.digests
        if watch:
            watch.end(details, last, was_read)
        if self._is_sensitive:
            self._mask(delivery, details)

    def notes(self, delivery: Delivery, details: Mapping[str, Any]) -> list[str]:
        return [waiting_note(delivery.place, details)] if details.get("tail") == "waiting" else []

    def superseded_lines(self, deliveries: Sequence[Delivery]) -> pc.Expression | None:
        """A last line that was held has been read again, now that its file has grown. Others came in a better form."""
        files = [one for one in deliveries if isinstance(one, FileDelivery)]
        found = [is_tail_of(one.after) for one in files if one.after and one.after.facts.get("tail") == "held"]
        found += [pc.field(c.ROW_ID).isin(pa.array(one.mends, pa.int64())) for one in files if one.mends]
        return reduce(or_, found) if found else None

    def after_commit(self) -> None:
        drop_finished_lines(self._lake, self._table)

    def _read(self, delivery: Delivery) -> Iterable[Chunk]:
        if isinstance(delivery, FileDelivery):
            return map(self._holding_decided(delivery), delivery.new_rows.chunks())
        return super()._read(delivery)

    def _first_id(self, load: Record | FileDelivery) -> int:
        return load.ids.start if isinstance(load, Record) else self._first_ids[load.place]

    def _mask(self, delivery: FileDelivery, details: dict[str, Any]) -> None:
        if "titles" in details:
            details["titles"] = [MASK] * len(details["titles"])
        if "waiting_text" in details:
            WaitingLines(self._lake.root, self._table).keep(delivery.sha256, details["waiting_text"])
            details["waiting_text"] = MASK

    def _is_cut_row_erased(self, delivery: FileDelivery) -> bool:
        cut = IdSet.from_text(delivery.facts[WITHDRAWS]).ids if WITHDRAWS in delivery.facts else ()
        return any(self._stored and not self._stored.read([c.ROW_ID], f"{c.ROW_ID} = {one}").num_rows for one in cut)

    def _holding_decided(self, delivery: FileDelivery) -> Callable[[Chunk], Chunk]:
        """A held last line is read again when its file grows. If it has been dealt with, it is held once more."""
        load = delivery.after
        if not load or not (load.facts.get("tail") == "held" or self._is_cut_row_erased(delivery)):
            return lambda chunk: chunk
        tails = held.read(self._lake, self._table).filter(is_tail_of(load))
        numbers, is_erased = tails[c.SOURCE_LINE].to_pylist(), not tails.num_rows
        if not is_erased and {"replayed", "discarded"}.isdisjoint(tails[c.STATUS].to_pylist()):
            return lambda chunk: chunk

        def without(chunk: Chunk) -> Chunk:
            if not numbers:
                numbers.extend(sorted([*chunk.lines[:1].to_pylist(), *(one.number for one in chunk.bad_lines[:1])])[:1])
            again = pc.is_in(chunk.lines, pa.array(numbers, pa.int64()))
            own = chunk.rows.filter(again).drop_columns(delivery.reader.details.get(FROM_FOLDERS, []))
            rows = zip(chunk.lines.filter(again).to_pylist(), own.to_pylist(), strict=True)
            lines = [*(BadLine(at, as_line(row, load.facts), _DEALT_WITH) for at, row in rows), *chunk.bad_lines]
            lines = [
                BadLine(one.number, MASK, _ERASED) if is_erased and one.number in numbers else one for one in lines
            ]
            others = pc.invert(again)
            return Chunk(chunk.rows.filter(others), chunk.lines.filter(others), lines, chunk.details)

        return without


def drop_finished_lines(lake: Lake, table: Table) -> None:
    """The text of a half-written line goes once the line is loaded or held. Hold the table's lock."""
    if lines := WaitingLines(lake.root, table):
        _, state = recover_commit(lake, table)
        loads = read_history(lake, table, state.checkpoint.generation).last_loads.values()
        lines.remove_all_but({load.sha256 for load in loads if "waiting_text" in load.facts})


def is_tail_of(load: Record) -> pc.Expression:
    is_its = (pc.field(c.SOURCE_FILE) == load.path) & (pc.field(c.BATCH) == load.batch)
    return is_its & (pc.field(c.SOURCE_LINE) >= load.facts["next_line"])


def _verify_unchanged(delivery: FileDelivery, details: dict[str, Any]) -> None:
    """A file of lines may have grown meanwhile, unless that could have been the rest of its last row."""
    if not delivery.is_gone and delivery.file.has_changed():
        may_grow = "next_line" in details and details.get("tail") != "row" and not delivery.is_snapshot
        if not (may_grow and delivery.content and delivery.content.is_intact()):
            raise LeaveOut(delivery.file, None)
