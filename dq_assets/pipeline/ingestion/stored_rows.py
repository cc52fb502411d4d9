"""The rows and held lines that a bronze table has for some ids, and closing the lines that no longer count."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.ingestion.readers import Readers
from dq_assets.pipeline.start import Start
from dq_assets.sources.history import History
from dq_assets.sources.live_rows import LiveRows
from dq_assets.spec import columns as c
from dq_assets.storage import held
from dq_assets.storage.delta.row_ids import ranges_around
from dq_assets.storage.id_sets import IdSet


def stored_rows(
    start: Start, ids: IdSet, columns: Sequence[str], with_repaired: bool = False
) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
    """In no order, with their ids. The row of a repaired line goes by the id of that line."""
    if not (start.built and ids):
        return
    names, where = start.built.schema.names, ranges_around(ids.ids)
    labels = [c.ROW_ID, *([c.ORIGIN_ROW_ID] if c.ORIGIN_ROW_ID in names else [])]
    if labels[1:] and with_repaired:
        where += f" OR {c.ORIGIN_ROW_ID} IS NOT NULL"
    wanted = set(map(str.lower, columns))
    for rows in start.built.scan([*(name for name in names if name.lower() in wanted), *labels], where):
        own = pc.coalesce(*(rows[name] for name in (labels[::-1] if with_repaired else labels[:1])), 0).to_numpy()
        is_wanted, rows = ids.has(own), rows.drop_columns(labels)
        yield (own, rows) if is_wanted.all() else (own[is_wanted], rows.filter(is_wanted))


def stored_lines(start: Start, ids: IdSet, columns: Sequence[str] | None = None) -> pa.Table:
    """In the order of their ids."""
    where = f"{c.ROW_ID} >= {ids.edges[0]} AND {c.ROW_ID} < {ids.edges[-1]}" if ids else f"{c.ROW_ID} < 0"
    lines = held.read(start.run.lake, start.table, where, columns)
    return lines.filter(pa.array(ids.has(lines[c.ROW_ID].to_numpy()))).sort_by(c.ROW_ID)


def read_again(history: History) -> IdSet:
    """The last lines that were held, and that a later part of their file has brought again."""
    tails = (load for load in history.in_order if load.facts.get("tail") == "held")
    return IdSet.union(IdSet.of(load.ids[-1:]) for load in tails if history.version_with(load)[-1] is not load)


def following_lines(start: Start, history: History, before: LiveRows, after: LiveRows, at: datetime) -> pa.Table:
    """The held lines that close or open again with a change of what counts, as they are then."""
    pairs = ((before.withdrawn, after.withdrawn), (before.recalled, after.recalled))
    changed = IdSet.union(one - other for pair in pairs for one, other in (pair, pair[::-1]))
    return with_other_status(start, stored_lines(start, changed - read_again(history)), after, at)


def with_other_status(start: Start, lines: pa.Table, live: LiveRows, at: datetime | None) -> pa.Table:
    """Those of the lines whose status does not say whether they count, with the one that does."""
    withdrawn = live.recalled if Readers(start.run.project, start.table).keep_history else live.withdrawn
    ids, old = lines[c.ROW_ID].to_numpy(), np.array(lines[c.STATUS].to_pylist(), str)
    new = np.select([live.recalled.has(ids), withdrawn.has(ids)], ["recalled", "superseded"], "open")
    goes = np.isin(old, ["open", "superseded", "recalled"]) & (old != new)
    lines, is_open = lines.filter(pa.array(goes)), pa.array(new[goes] == "open")
    now = pa.scalar(at, lines[c.CLOSED_AT].type)
    values = {
        c.STATUS: pa.array(new[goes].tolist(), pa.string()),
        c.CLOSED_AT: pc.if_else(is_open, pa.scalar(None, now.type), now),
        c.REOPENED_AT: pc.if_else(is_open, now, lines[c.REOPENED_AT]),
    }
    return held.with_values(lines, values)
