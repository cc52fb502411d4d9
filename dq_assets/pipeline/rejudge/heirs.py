"""Decisions that pass to a row's heir: the same row in a later delivery, where that had to be loaded anew."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.sources.history import HEIRS, History, read_history
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.storage import held
from dq_assets.storage.delta.row_ids import RowIds, are_in
from dq_assets.storage.id_sets import IdSet


def decided_origins(run: Run, bronze: Table, history: History) -> IdSet:
    """The ids of its rows that a table below may have a decision on, or may yet pass one to."""
    found = [IdSet.of(new) for _, _, new in _heirs_in(history)]
    for table in run.project.with_streaming_descendants([bronze])[1:]:
        origins = held.read(run.lake, table, held.decided(run.lake, table), [c.ORIGIN_ROW_ID])[0]
        found.append(IdSet.of(origins.drop_null().to_numpy()))
    return IdSet.union(found)


def inherited(start: Start, ids: RowIds) -> pa.Table:
    """A copy of each decided row for its heir, unless that has its own already. It is stored if the batch meets it.

    The heir of a row that expired is simply held again.
    """
    lake, table, unlabelled = start.run.lake, start.table, start.state.checkpoint.unlabelled
    copies = held.HELD.empty_table()
    for bronze in (one for one in start.run.project.roots(table) if one.restates):
        if not (loads := list(_heirs_in(read_history(lake, bronze, lake.state(bronze.name).checkpoint.generation)))):
            continue
        rows = held.with_labels(
            held.read(lake, table, f"{held.decided(lake, table)} AND {c.STATUS} <> 'expired'"), unlabelled
        )
        every = held.with_labels(held.read(lake, table, None, [c.ORIGIN_ROW_ID, c.ORIGIN_TABLE]), unlabelled)
        if unlabelled:
            rows, every = (one.filter(pc.field(c.ORIGIN_TABLE) == bronze.name) for one in (rows, every))
        known = IdSet.of(every[c.ORIGIN_ROW_ID].drop_null().to_numpy())
        for path, old, new in loads:
            is_free = ~known.has(new)
            own = rows.filter(are_in(rows, IdSet.of(old[is_free]), c.ORIGIN_ROW_ID))
            origins = pa.array(new).take(pc.index_in(own[c.ORIGIN_ROW_ID], pa.array(old)))
            values = {c.ORIGIN_ROW_ID: origins, c.SOURCE_FILE: path, c.SOURCE_ROW_ID: None}
            own = held.with_values(own, {**values, c.ROW_ID: ids.for_rows(own.num_rows)})
            rows, copies = held.together(rows, own), held.together(copies, own)
    return copies


def _heirs_in(history: History) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """For each load that has some: its file, the earlier ids, and those of their heirs."""
    for load in (one for one in history.in_order if HEIRS in one.facts):
        old, new = np.array(load.facts[HEIRS], np.int64).T
        yield load.path, old, new
