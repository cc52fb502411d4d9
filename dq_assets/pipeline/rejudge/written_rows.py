"""Written rows on their way into the quarantine: which had siblings, and which have a repair there already."""

import numpy as np
import pyarrow as pa

from dq_assets.engines.duckdb.matching import pair
from dq_assets.engines.duckdb.repairs import replacing, with_repairs
from dq_assets.engines.duckdb.session import Session
from dq_assets.pipeline.flows.inputs import with_flows
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.rejudge.by_origin import is_known_by_origin, with_siblings_above
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.withdrawals.traces import sources_of, yielded
from dq_assets.spec import columns as c
from dq_assets.storage import held
from dq_assets.storage.id_sets import IdSet


def with_siblings(start: Start, rows: pa.Table) -> pa.Table:
    """Marks those that a replay through the query would not bring back alone, or at all."""
    sources, (start, flows) = rows[c.SOURCE_ROW_ID].to_numpy(), with_flows(start)
    is_one_of_many = (sources < 0) & ~IdSet.of(c.RECOMPUTED).has(sources)
    labelled = held.with_labels(rows, start.state.checkpoint.unlabelled)
    for flow in flows.checkpoints.keys() - {one.name for one in flows.declared if one.stream and one.stream.one_to_one}:
        ids, counts = np.unique(
            np.concatenate([*yielded(start, flow, sources_of(start, rows, flow))]), return_counts=True
        )
        marked = sources_of(start, held.read(start.run.lake, start.table, c.ONE_OF_MANY), flow)
        is_one_of_many |= held.of_flow(labelled, flow) & (marked | IdSet.of(ids[counts > 1])).has(sources)
    return held.with_values(rows, {c.ONE_OF_MANY: pa.array(is_one_of_many)})


def repairs_behind(start: Start, session: Session, rows: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The quarantine's rows that were written with a repair, and which of them each of these rows is, or -1."""
    project, table, of = start.run.project, start.table, np.full(rows.num_rows, -1)
    known = held.read(start.run.lake, table, f"{c.STATUS} = 'replayed'")
    known = known.filter(known[c.REPAIRS].is_valid())
    if not (known and rows):
        return known, of
    start, flows = with_flows(start)
    lineage, unlabelled = Lineage(start.run), start.state.checkpoint.unlabelled

    def keyed(stored: pa.Table) -> pa.Table:
        keys = pa.chunked_array([lineage.keys(table.name, stored)])
        return held.with_labels(replacing(stored, {c.ORIGIN_ROW_ID: keys}), unlabelled)

    mended, sought = keyed(with_repairs(session, known, project.forms_of(table))), keyed(rows)
    siblings = with_siblings_above(start.run, table, lineage.keys)
    by_origin = all(is_known_by_origin(project, one) for one in start.table.by_flow)
    for flow in flows.checkpoints:
        theirs, own = np.flatnonzero(held.of_flow(mended, flow)), held.of_flow(sought, flow)
        if len(theirs) and own.any():
            found = pair(
                session, mended.take(theirs), sought.filter(own), table.keys, by_origin, siblings, lambda _: sought[:0]
            ).of
            of[own] = np.where(found < 0, -1, theirs[found])
    return known, of
