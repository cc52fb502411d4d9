"""The rows that must give their unique value up to an earlier row, which has come late or come back."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.comparison import ids_with_keys
from dq_assets.pipeline.flows.checkpoints import Flows
from dq_assets.pipeline.flows.inputs import FlowRead, plan_flows, through
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.withdrawals.sources import source_rows
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Unique
from dq_assets.spec.tables import Flow, Table
from dq_assets.spec.types import spelled_as
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.state import FlowCheckpoint


def unique_rules(table: Table) -> dict[str, Sequence[str]]:
    """By the name of each that stops rows, its columns."""
    stopping = (rule for rule in table.rules if rule.action is not Action.WARN)
    return {rule.name: rule.test.columns for rule in stopping if isinstance(rule.test, Unique)}


def late_rows(start: Start, flow: Flow, read: FlowCheckpoint) -> IdSet:
    """Of a table with a unique rule: the new rows of a derived source that are older than one that it has written."""
    source = start.run.project.tables[flow.stream.source] if flow.stream else None
    if not (source and source.flows and start.built and read.has_run and not flow.once and unique_rules(start.table)):
        return IdSet()
    newest = pc.max(start.built.file_statistics[f"max.{c.ORIGIN_ROW_ID}"]).as_py() if start.built.row_count else None
    where = f"{c.ROW_ID} > {read.cursor} AND {c.ORIGIN_ROW_ID} < {newest or 0}"
    return IdSet.of(start.inputs[source.name].snapshot.read([c.ROW_ID], where)[0].to_numpy())


def holders_of(start: Start, catalog: Catalog, flows: Flows, flow: Flow, ids: IdSet) -> pa.Table:
    """The ids of the written rows that have a unique value which these source rows give."""
    stored, rules, rows = start.built, unique_rules(start.table), source_rows(start, flow, ids)
    assert stored is not None
    names = [name for name in stored.schema.names if name in (*c.IDS, *c.LABELS)]
    if not (rules and ids and catalog.local.count(rows)):
        return stored.select(names).empty_table()
    read = FlowRead(flow, rows, range(0), InferredFormats(through(start, flow)))
    [plan] = plan_flows(start, catalog.local, flows, [read], stored, 0)
    given = pa.Table.from_batches(list(plan.judged.batches), plan.judged.schema)
    parts = (given.select(spelled_as(given.schema, columns)).drop_null() for columns in rules.values())
    found = IdSet.union(ids_with_keys(catalog.session, stored, part.column_names, [part]) for part in parts)
    return Rows.among(stored, found).read(names)
