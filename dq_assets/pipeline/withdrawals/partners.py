"""The source rows whose result is no longer right, because a table that the query reads whole has changed.

A row's partner may have come late, or gone. Values that were only looked up stay as they were then, unless a recall or
a correction has reached the table that they are from. A recall that gives a column its type back outdates rows too.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.events import EVENT
from dq_assets.engines.duckdb.repairs import own_columns
from dq_assets.errors import ProjectError
from dq_assets.pipeline.flows.checkpoints import Flows
from dq_assets.pipeline.flows.inputs import FlowRead, plan_flows, through
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.views.clock import calls_that_vary
from dq_assets.pipeline.withdrawals.orphans import orphans, parent_rules
from dq_assets.pipeline.withdrawals.sources import source_rows
from dq_assets.pipeline.withdrawals.traces import rows_from, yielded
from dq_assets.spec import columns as c
from dq_assets.spec.bodies import Function
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Flow
from dq_assets.spec.values import conform
from dq_assets.sql.inputs import LINEAGE
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.state import FlowCheckpoint, Partners

_NAMES = exp.Identifier | exp.Table | exp.TableAlias
_IDS_AT_ONCE, _IDS_FOR_A_FUNCTION = 1 << 22, 1 << 19


def partners_of(start: Start, flow: Flow) -> Partners:
    project = start.run.project
    inputs = [start.inputs[name] for name in project.inputs(flow.side_inputs) if name in project.tables]
    parents = [start.inputs[test.table] for _, test in parent_rules(start.table).values() if test.table in start.inputs]
    return Partners(
        fingerprint=digest([one.fingerprint for one in inputs]) if inputs else "",
        withdrawals=sum(one.checkpoint.withdrawn_in for one in inputs),
        revision=sum(one.checkpoint.revision for one in (*inputs, *parents)),
    )


def have_partners_changed(start: Start, flow: Flow, read: FlowCheckpoint) -> bool:
    """In a way that may matter. It reads nothing."""
    if flow.once or flow.stream is None:
        return False
    now = partners_of(start, flow)
    may_need_them = flow.stream.needs_partners or isinstance(flow.body, Function)
    is_revised = now.revision != read.partners.revision or _is_retyped(start, flow, read)
    return is_revised or (may_need_them and now != read.partners)


def may_have_recalled_types(start: Start, flow: Flow, read: FlowCheckpoint) -> bool:
    """Whether a recall that it has yet to follow may have changed the type of a column that it reads."""
    inputs = (start.inputs[name] for name in read.side_inputs if name in start.inputs)
    is_revised = partners_of(start, flow).revision != read.partners.revision
    return _is_retyped(start, flow, read) or (is_revised and not all(one.snapshot.has_stored_types for one in inputs))


def has_recalled_columns(start: Start, read: FlowCheckpoint) -> bool:
    """Whether a recall has just taken a column from its source that a DataFrame would go on using, as `dropna` does."""
    project, source = start.run.project, start.inputs[str(read.source)]
    if source.checkpoint.recalled == read.recalled or not start.built:
        return False
    gone = set(start.run.lake.columns.of(str(read.source)) or ()) - set(map(str.lower, source.snapshot.schema.names))
    tables = [start.table, *(project.tables[name] for name in project.downstream([start.table.name]))]
    tables += project.views([name for table in tables for name in table.reads])
    return not gone.isdisjoint(map(str.lower, start.built.schema.names)) and any(one.has_dataframe for one in tables)


def _is_retyped(start: Start, flow: Flow, read: FlowCheckpoint) -> bool:
    source = start.inputs.get(flow.stream.source) if flow.stream else None
    if source is None or source.snapshot.has_stored_types:
        return False
    return source.checkpoint.recalled != read.recalled and source.types != read.source_types


def outdated_rows(start: Start, catalog: Catalog, flows: Flows, flow: Flow) -> tuple[IdSet, list[str]]:
    """Their ids in the source, and any note."""
    read, project, found, notes = flows.checkpoints[flow.name], start.run.project, [], []
    partners, is_function = partners_of(start, flow), isinstance(flow.body, Function)
    is_retyped = _is_retyped(start, flow, read)
    is_revised = is_retyped or partners.revision != read.partners.revision
    # A function cannot be run on some columns alone, so it is spared where rows can only have been gained.
    is_spared = is_function and not is_revised and partners.withdrawals == read.partners.withdrawals
    if is_revised and parent_rules(start.table):
        found.append(orphans(start, catalog, flow))
    has_view_rules = any(view.rules for view in project.views(flow.reads))
    # Such a query may differ for other reasons, so no row is taken out for its sake.
    has_conditions = flow.side_inputs and not is_function
    is_edited = read.conditions not in ("", conditions_of(start, flow)) if has_conditions else read.is_edited
    is_unsteady = is_edited or _filters_by_time(start, flow)
    step = _IDS_FOR_A_FUNCTION if is_function else _IDS_AT_ONCE
    for first in range(1, read.cursor + 1, step) if flow.side_inputs or is_retyped else ():
        span = range(first, min(first + step, read.cursor + 1))
        ids, rows = IdSet.of(span), source_rows(start, flow, IdSet.of(span))
        passed, stopped = (np.bincount(one - first, minlength=len(span)) for one in yielded(start, flow.name, ids))
        before = passed + stopped
        if is_spared and before[_places(rows, span)].all():
            continue
        if is_revised or is_function:
            sources, other_values = _run_again(start, catalog, flows, flow, rows, span)
            now = np.bincount(sources - first, minlength=len(span))
        else:
            now, other_values = rows_given(start, catalog, flow, rows, span), IdSet()
        # A row that a view's rule has stopped is in no result of the query.
        differs = (now != before) & ((now + passed > 0) | (not has_view_rules))
        if is_revised:
            if is_unsteady and (differs & (now < before))[_places(rows, span)].any():
                raise _undecidable(start, flow, is_edited)
            # What was stopped, or lost to another row, has left no values to compare.
            found += [other_values, _unwritten(start, flow, ids)]
            differs |= stopped > 0
        elif is_spared or is_unsteady:
            if is_unsteady and (differs & (before > 0))[_places(rows, span)].any():
                notes = [
                    f'Some rows of the flow "{flow.name}" no longer agree with a table that it joins. '
                    "They stay, as its conditions were edited or depend on the time. "
                    f"To renew them: dq run {start.table.name} --full-refresh"
                ]
            differs &= before == 0
        found.append(IdSet.of(np.flatnonzero(differs) + first))
    return IdSet.union(found), notes


def conditions_of(start: Start, flow: Flow) -> str:
    """A fingerprint of the joins and filters of a flow that reads other tables, whatever those are called."""
    tables = [start.table.through(flow), *start.run.project.views(flow.reads)] if flow.side_inputs else []
    trees = [parse_query(query.sql, Subject(table.name, None)) for table in tables for query in table.queries]
    nodes = (node for tree in trees for clause in tree.find_all(exp.Where, exp.Join) for node in clause.walk())
    parts = [f"{node.key} {node.name.lower()} {node.text('side')}" for node in nodes if not isinstance(node, _NAMES)]
    return digest(parts) if parts else ""


def _places(rows: Rows, span: range) -> np.ndarray:
    """Those in the span of the source rows that still count."""
    return np.asarray(rows.read([c.ROW_ID])[0].to_numpy() - span.start)


def _undecidable(start: Start, flow: Flow, is_edited: bool) -> ProjectError:
    cause = "from before an edit of that flow" if is_edited else "too old for it by now"
    return ProjectError(
        f'{start.table.name} cannot follow a recall or a correction upstream. It has rows that its flow "{flow.name}" '
        f"no longer gives, and cannot tell whether they are wrong or just {cause}.",
        start.table.location,
        fix=f"Rebuild it by today's query, which leaves those rows out: dq run {start.table.name} --full-refresh",
        code="needs_full_refresh",
    )


def _unwritten(start: Start, flow: Flow, ids: IdSet) -> IdSet:
    versions = rows_from(start, start.earlier().versions, {flow.name: ids}, [c.FATE])
    is_event = c.FATE in versions.column_names and versions[c.FATE].to_numpy() == EVENT
    return IdSet.of(versions[c.SOURCE_ROW_ID].to_numpy()[~np.broadcast_to(is_event, versions.num_rows)])


def _filters_by_time(start: Start, flow: Flow) -> bool:
    tables = [start.table.through(flow), *start.run.project.views(flow.reads)]
    return any(call.find_ancestor(exp.Where, exp.Join) for call in calls_that_vary(tables))


def rows_given(start: Start, catalog: Catalog, flow: Flow, rows: Rows, span: range) -> np.ndarray:
    """How many rows the query now gives for each id. It reads only the columns that decide that."""
    own = through(start, flow)
    catalog = replace(catalog, increment=rows, reader=own.table, formats=InferredFormats(own))
    output = catalog.output_of(own.table, True, own.table.named_columns, only=())
    found = catalog.engine.read(f"SELECT {LINEAGE[0]}, count(*) AS n FROM ({output.sql}) GROUP BY 1", output.subject)
    counts = np.zeros(len(span), np.int64)
    counts[found[0].to_numpy() - span.start] = found[1].to_numpy()
    return counts


def _run_again(
    start: Start, catalog: Catalog, flows: Flows, flow: Flow, rows: Rows, span: range
) -> tuple[np.ndarray, IdSet]:
    """The source row of each row that the query now gives, and the source rows of stored ones that it does not."""
    if not catalog.local.count(rows):
        return np.empty(0, np.int64), IdSet()
    earlier, read = start.earlier(), FlowRead(flow, rows, span, InferredFormats(through(start, flow)))
    [plan] = plan_flows(start, catalog.local, flows, [read], start.built, 0)
    names, sources = own_columns(plan.layout.stored), {flow.name: IdSet.of(span)}
    if start.table.keeps_events:
        stored = rows_from(start, earlier.versions, sources, names, f"{c.FATE} = '{EVENT}'")
    else:
        stored = rows_from(start, earlier.rows, sources, names)
    compared = pa.schema([one for one in stored.schema if one.name == c.SOURCE_ROW_ID or not c.is_reserved(one.name)])
    ids, hashes = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
    for batch in plan.judged.batches:
        ids.append(batch[c.SOURCE_ROW_ID].to_numpy())
        hashes.append(row_hashes(conform(batch, compared)))
    before = np.concatenate([hashes[0], *map(row_hashes, stored.select(compared.names).to_batches())])
    is_other = np.isin(before, np.concatenate(hashes), invert=True)
    return np.concatenate(ids), IdSet.of(stored[c.SOURCE_ROW_ID].to_numpy()[is_other])
