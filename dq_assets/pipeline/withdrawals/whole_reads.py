"""The flows that cannot go by their new rows alone: those that are recomputed, and those that drop duplicates.

Such a flow first works out the source rows that it should have. What it has beyond those goes, and what it lacks is
read. The rows of a recomputed flow stand in for their own source rows.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from dq_assets.engines.arrival_order import ArrivalOrder
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duplicates import firsts_and_duplicates
from dq_assets.engines.own_ids import with_distinct_ids
from dq_assets.pipeline.flows.inputs import FlowRead, through
from dq_assets.pipeline.flows.load_order import rank_loads
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.views.current_files import Shown
from dq_assets.pipeline.withdrawals.orphans import orphans, parent_rules
from dq_assets.pipeline.withdrawals.partners import partners_of, rows_given
from dq_assets.pipeline.withdrawals.sources import SourceChange, source_rows
from dq_assets.pipeline.withdrawals.traces import rows_from, yielded
from dq_assets.spec import columns as c
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Flow
from dq_assets.sql.duckdb.quoting import text
from dq_assets.sql.inputs import LINEAGE
from dq_assets.storage.id_sets import EVERY_ID, IdSet
from dq_assets.storage.staging import KEPT_OUT
from dq_assets.storage.state import FlowCheckpoint


@dataclass(frozen=True)
class WholeRead:
    change: SourceChange
    duplicates: IdSet = field(default_factory=IdSet)
    """The source rows that repeat the key of an earlier one."""
    result: FlowRead | None = None
    """All the rows of a flow that is recomputed."""
    unchanged: int = 0
    """How many of those it had already."""


def computed_from(start: Start, flow: Flow) -> str:
    """Changes when such a flow may have to have other rows. It is empty for any other flow."""
    if not flow.reads_whole:
        return ""
    project = start.run.project
    names = project.inputs([flow.stream.source] if flow.stream else flow.reads)
    fingerprints = [(start.inputs[name].fingerprint, start.inputs[name].shown.copies) for name in names]
    return digest(project.definition(start.table.through(flow)), fingerprints, partners_of(start, flow).revision)


def read_whole(start: Start, catalog: Catalog, flow: Flow, read: FlowCheckpoint) -> WholeRead:
    return (_recompute if flow.is_recomputed else _find_duplicates)(start, catalog.local, flow, read)


def _recompute(start: Start, catalog: Catalog, flow: Flow, read: FlowCheckpoint) -> WholeRead:
    """The result is kept, because a second run might differ, as in the last digit of a sum."""
    own, session = through(start, flow), catalog.session
    formats = InferredFormats(own, afresh=True)
    # A stream keeps the rows of a file that has been removed.
    streams = {name: replace(one, shown=Shown()).rows for name, one in start.inputs.items() if name in flow.marked}
    catalog = replace(catalog, inputs={**catalog.inputs, **streams})
    output = replace(catalog, reader=own.table, formats=formats).output_of(own.table, False, own.table.named_columns)
    output = with_distinct_ids(output)
    output = replace(output, sql=f"SELECT * FROM {session.keep(output.sql, output.subject)}")
    result = FlowRead(flow, None, range(0), formats, output=output)
    if not read.has_run:
        return WholeRead(SourceChange(), result=result)
    now = IdSet.of(session.read(f"SELECT {LINEAGE[0]} FROM ({output.sql})", output.subject)[0].to_numpy())
    had, kept_out = _traces(start, flow, IdSet.of(c.RECOMPUTED))
    back = now - had
    if parent_rules(start.table) and partners_of(start, flow).revision != read.partners.revision:
        back |= orphans(start, catalog, flow) & now
    return WholeRead(SourceChange(had - now - kept_out, back), result=result, unchanged=len(now - back))


def _find_duplicates(start: Start, catalog: Catalog, flow: Flow, read: FlowCheckpoint) -> WholeRead:
    assert flow.stream is not None
    own, rows = through(start, flow), source_rows(start, flow, EVERY_ID)
    reader = replace(catalog, increment=rows, formats=InferredFormats(own))
    firsts, duplicates = firsts_and_duplicates(reader, own.table, _arrival(start, flow.stream.source, catalog))
    seen = IdSet.of(range(1, read.cursor + 1))
    if not read.has_run:
        return WholeRead(SourceChange(), duplicates)
    had, kept_out = _traces(start, flow, seen)
    # Some of these were duplicates until now. The others are left out by a later step of the query.
    if lacking := (firsts & seen) - had:
        span, source = range(1, read.cursor + 1), start.inputs[flow.stream.source].snapshot
        lacking = IdSet.of(np.flatnonzero(rows_given(start, catalog, flow, Rows.among(source, lacking), span)) + 1)
    return WholeRead(SourceChange(back=lacking | ((had & duplicates) - kept_out)), duplicates)


def _arrival(start: Start, source: str, catalog: Catalog) -> list[str]:
    """Rows go by their bronze rows, as in a full refresh. Those that have none go by their ids in the source."""
    row, _, origin, label = LINEAGE
    lineage, order = Lineage(start.run), [f"greatest({origin}, 0)", row]
    roots = lineage.roots(source)
    if not (roots[1:] and (loads := rank_loads(start.run.lake, roots, {}))):
        return order
    table = f"coalesce({label}, {text(lineage.first_origin(source))})"
    return [ArrivalOrder(loads=loads).load_rank(catalog.dialect, table, origin), *order]


def _traces(start: Start, flow: Flow, among: IdSet) -> tuple[IdSet, IdSet]:
    """The source rows that have given a row, and those of them whose row was discarded or has expired."""
    quarantine = start.run.lake.open(start.table.quarantine_name)
    kept_out = rows_from(start, quarantine, {flow.name: among}, where=f"({KEPT_OUT})")[c.SOURCE_ROW_ID].to_numpy()
    return IdSet.union(map(IdSet.of, yielded(start, flow.name, among))), IdSet.of(kept_out)
