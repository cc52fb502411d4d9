"""Writing a batch's good rows: all of them or, with keys, the newest of each key."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import Earlier, Engine, Latest, R, Withdrawn
from dq_assets.engines.catalog import Rows
from dq_assets.engines.split import RowEvent, id_columns, ids_of
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.strategies.base import Change, as_versions
from dq_assets.pipeline.strategies.merge import change_to
from dq_assets.spec.columns import ARRIVAL, LOST, ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.types import spelled_as, union
from dq_assets.spec.values import conform_table
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.id_sets import IdSet


def append(engine: Engine[R], plan: Plan, rows: R, earlier: Earlier, retracted: pa.Table) -> Change:
    """`retracted` has the ids of the table's rows that go because of their source rows."""
    schema, gone = plan.stored_schema, Withdrawn.by_id(retracted[ROW_ID]) if retracted else None
    added = engine.write(rows, schema, plan.table.partition_cols, earlier.rows, gone)
    return change_to(earlier, gone, schema=schema, added=added, withdrawn=[RowEvent("retracted", ids_of(retracted))])


def upsert(engine: Engine[R], plan: Plan, rows: R, earlier: Earlier, retracted: pa.Table) -> Change:
    """A delete is never a row, so it is superseded. Each row that loses is noted, in case its winner is withdrawn."""
    table, schema = plan.table, plan.stored_schema
    latest = engine.latest(table, rows, plan.layout, earlier)
    gone, names = latest.withdrawn, [*table.keys, *id_columns(latest.superseded.schema).names]
    losers = [latest.superseded.select(spelled_as(latest.superseded.schema, names))]
    if gone and earlier.rows:
        own = [name for name in earlier.rows.schema.names if name.lower() in map(str.lower, names)]
        losers.append(Rows.among(earlier.rows, IdSet.of(gone.ids.drop_null().to_numpy())).read(own))
    if retracted:
        gone = Withdrawn.by_id(pa.chunked_array([*retracted[ROW_ID].chunks, *(gone.ids.chunks if gone else ())]))
    is_replaced = _have_newer_rows(plan, retracted, latest)
    leaving = [
        RowEvent("replaced", latest.replaced),
        RowEvent("deleted", latest.deleted),
        RowEvent("replaced", ids_of(retracted.filter(is_replaced))),
        RowEvent("retracted", ids_of(retracted.filter(~is_replaced))),
    ]
    return change_to(
        earlier,
        gone,
        schema=schema,
        added=engine.write(latest.rows, schema, table.partition_cols, earlier.rows, gone),
        superseded=[RowEvent("superseded", ids_of(latest.superseded)), RowEvent("applied", ids_of(latest.deletes))],
        withdrawn=leaving,
        versions=[latest.deletes, *(as_versions(own, LOST) for own in losers)],
        newest=latest.newest,
    )


def _have_newer_rows(plan: Plan, retracted: pa.Table, latest: Latest[R]) -> np.ndarray:
    """Whether the batch writes a later row with the key of each, as when its source has an update."""
    if not retracted:
        return np.zeros(0, bool)

    old = retracted.select(spelled_as(retracted.schema, [*plan.table.keys, SOURCE_ROW_ID, ROW_ID]))
    new, keys = latest.newest(pc.unique(old[0])), old.column_names[:-2]
    new = new.filter(~are_in(new, IdSet.of(latest.deletes[ROW_ID].to_numpy())))
    schema = union(old.schema, new.select(spelled_as(new.schema, keys)).schema)
    new = conform_table(new, schema).select([*keys, SOURCE_ROW_ID]).rename_columns([*keys, ARRIVAL])
    pairs = conform_table(old, schema).join(new, keys, join_type="inner")
    return are_in(retracted, IdSet.of(pairs.filter(pc.field(ARRIVAL) > pc.field(SOURCE_ROW_ID))[ROW_ID].to_numpy()))
