"""Tying the records of each loaded file to the rows of its bronze table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.records.ledger import GONE, logged_ids
from dq_assets.sources.files.layout.folder_columns import are_of_one_partition
from dq_assets.sources.history import Record, read_history
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.storage import held
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake

Mismatch = tuple[int, int, int, str]
"""A batch, the rows expected and found, and a message."""


def mismatched_loads(lake: Lake, table: Table, target: Snapshot, generation: int) -> Iterator[Mismatch]:
    """A load gave its records one run of ids, so each row belongs to just one, or came from a repaired line."""
    loads = read_history(lake, table, generation).in_order
    rows = loaded_rows(target, [c.ROW_ID, c.SOURCE_LINE]).sort_by(c.ROW_ID)
    ids, gone = rows[c.ROW_ID].to_numpy(), np.sort(logged_ids(lake, table, generation, GONE))
    held_ids = np.sort(held.read(lake, table, columns=[c.ROW_ID])[0].to_numpy())
    lines = rows[c.SOURCE_LINE].to_numpy()
    by_batch = {(load.path, load.batch): load for load in loads}
    first_loads: dict[str, Record] = {}
    last_parts: dict[tuple[str, tuple[str, int]], Record] = {}
    for load in loads:
        own, erased, held_lines = (among(one, load) for one in (ids, gone, held_ids))
        found, written, records = own.stop - own.start, load.rows or 0, (load.rows or 0) + (load.bad_lines or 0)
        accounted = found + erased.stop - erased.start
        if accounted < written or accounted + held_lines.stop - held_lines.start > records:
            yield load.batch, written, found, f"{load.path} gave {written:,} rows, and the table has {found:,} of them"
        earlier = first_loads.setdefault(load.sha256, load)
        is_new = load.facts.get("arrival") == "new" and not load.is_snapshot
        if earlier is not load and is_new and written and are_of_one_partition(earlier.path, load.path):
            yield load.batch, 0, written, f"{load.path} was loaded twice: batch {earlier.batch} has the same content"
        before, last_parts[load.path, load.origin] = last_parts.get((load.path, load.origin)), load
        # A view's file may be put back as it was, and grow again from there. So may one with a recalled part.
        before = by_batch.get(tuple(load.facts["after"])) if "after" in load.facts else before
        next_line = before.facts.get("next_line", 0) if before and load.facts.get("arrival") == "grown" else 0
        if again := int(np.sum(lines[own] < next_line)):
            yield load.batch, 0, again, f"{again:,} of the lines of {load.path} were loaded twice as it grew"
    if len(stray := ids[of_no_load(ids, loads)]):
        name = target.read([c.SOURCE_FILE], f"{c.ROW_ID} = {stray[0]}")[0][0]
        message = f"{len(stray):,} of its rows, the first from {name}, are of no load that system.files has on record"
        yield max((load.batch for load in loads), default=1), 0, len(stray), message


def loaded_rows(target: Snapshot, columns: Sequence[str]) -> pa.Table:
    """Without those from repaired lines, and those of other writers."""
    is_own = pc.field(c.ROW_ID).is_valid()
    if c.ORIGIN_ROW_ID not in target.schema.names:
        return target.read(columns).filter(is_own)
    return target.read([*columns, c.ORIGIN_ROW_ID]).filter(is_own & pc.field(c.ORIGIN_ROW_ID).is_null()).select(columns)


def among(sorted_ids: np.ndarray, load: Record) -> slice:
    """Where that load's ids are."""
    return slice(*map(int, np.searchsorted(sorted_ids, [load.ids.start, load.ids.stop])))


def of_no_load(sorted_ids: np.ndarray, loads: Sequence[Record]) -> np.ndarray:
    is_stray = np.ones(len(sorted_ids), bool)
    for load in loads:
        is_stray[among(sorted_ids, load)] = False
    return is_stray
