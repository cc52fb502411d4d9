"""Closing the held rows whose key has been sent again since, in a row that passes and is no older."""

from contextlib import suppress
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import Earlier
from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.ranking import Ranking, with_sequence
from dq_assets.engines.duckdb.repairs import with_repairs
from dq_assets.engines.split import id_columns
from dq_assets.errors import ProjectError
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.strategies.base import Change, as_versions
from dq_assets.rules.deletions import ordering_columns
from dq_assets.rules.dialects import DUCKDB
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform_table
from dq_assets.storage import held
from dq_assets.storage.delta.row_ids import are_in, ranges_around
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.staging import OPEN_ROWS


def closes_superseded(table: Table) -> bool:
    """In a history, and where a NULL keeps the earlier value, an older row still has something to add."""
    is_wanted = table.keys and table.quarantine.close_superseded
    return bool(is_wanted and table.scd_type == 1 and not table.ignore_null_updates)


def close_superseded(
    batch: Batch, plan: Plan, change: Change, earlier: Earlier, changed: pa.Table | None, was_closed: IdSet
) -> tuple[pa.Table | None, pa.Table | None]:
    """`changed` has the batch's held rows and its changes to the quarantine, unless its held rows are staged.

    Gives those with the rows that close, and what the table's versions are to keep of these.
    """
    start, catalog = batch.start, plan.catalog.local
    run, table, stored = start.run, start.table, start.run.lake.open(start.table.quarantine_name)
    needed = {*map(str.lower, table.keys), *ordering_columns(table), *c.PROVENANCE, c.RAW, c.REPAIRS, c.BATCH, c.STATUS}
    schema = pa.schema([field for field in held.quarantine_schema(plan.schema) if field.name.lower() in needed])
    own = (
        pa.Table.from_batches([rows.select(schema.names) for rows in batch.attempt.held_rows()], schema)
        if changed is None
        else changed
    )
    others = IdSet.of(own[c.ROW_ID].to_numpy())
    waiting = (
        held.read(run.lake, table, OPEN_ROWS, [one for one in stored.schema.names if one.lower() in needed])
        if stored
        else own[:0]
    )
    waiting = held.together(
        conform_table(own, schema).filter(pc.field(c.STATUS) == "open"), waiting.filter(~are_in(waiting, others))
    )
    if not waiting.num_rows:
        return changed, None
    waiting = with_repairs(catalog.session, waiting, run.project.forms_of(table))
    if earlier.is_past:
        waiting = waiting.filter(earlier.is_past(waiting[c.ORIGIN_ROW_ID].to_numpy()))
    else:
        waiting = waiting.filter(are_in(waiting, _overtaken(batch, plan, change, waiting, was_closed)))
    if not (ids := IdSet.of(waiting[c.ROW_ID].to_numpy())):
        return changed, None
    rows = batch.attempt.take_held() if changed is None else changed
    older = held.read(run.lake, table, f"{OPEN_ROWS} AND ({ranges_around(ids - others)})")
    rows = held.together(rows, older.filter(are_in(older, ids - others)))
    before = rows.filter(are_in(rows, ids))
    after = held.closed(before, "superseded", batch.at)
    if (is_news := ~are_in(before, was_closed)).any():
        batch.audit(
            "supersede",
            None,
            {},
            entries(catalog.session, run.project, table, before.filter(is_news), after.filter(is_news)),
        )
        batch.notes.append(f"Held rows that close as superseded, since newer ones have come: {int(is_news.sum()):,}.")
    kept = waiting.select([*map(plan.layout.spelling, table.keys), *id_columns(waiting.schema).names])
    return held.together(rows.filter(~are_in(rows, ids)), after), None if earlier.is_past else as_versions(kept, c.HELD)


def _overtaken(batch: Batch, plan: Plan, change: Change, waiting: pa.Table, was_closed: IdSet) -> IdSet:
    """A good row further down in the same delivery is no correction. Nor can a row with no sequence be put in order."""
    table, layout, catalog = batch.start.table, plan.layout, plan.catalog.local
    if table.sequence_sql:
        waiting = with_sequence(catalog, table, layout, conform_table(waiting, union(waiting.schema, layout.schema)))
    names, session = [layout.spelling(name) for name in (*table.keys, *table.sequence_by)], catalog.session
    waiting = waiting.filter(reduce(pc.and_, (waiting[name].is_valid() for name in names)))
    if not (waiting and change.newest and (newer := change.newest(pc.unique(waiting[names[0]])))):
        return IdSet()
    ranking = Ranking(catalog.project, table, layout, newer.schema)
    compared = pa.schema([newer.field(name) for name in (*ranking.compared, c.SOURCE_FILE, c.ROW_ID)])
    if any(waiting.field(name).type != newer.field(name).type for name in names):
        compared = pa.schema(
            [field.with_type(union(compared, waiting.schema).field(field.name).type) for field in compared]
        )
    is_earlier = (waiting[c.BATCH].to_numpy() < batch.number) & (batch.kind == "update") | are_in(waiting, was_closed)
    sides = (
        conform_table(waiting, compared).append_column("is_earlier", pa.array(is_earlier)),
        conform_table(newer, compared),
    )
    file, row, earlier = (f"c{len(compared) + at}" for at in (-2, -1, 0))
    ranks = (
        f"row({', '.join(ranking.ranks(DUCKDB))}) AS rank, row({', '.join(ranking.arrival_ranks(DUCKDB))}) AS arrival"
    )
    # A table that keeps its events offers the stored ones too, which may have come with the held row.
    first_new = batch.start.state.checkpoint.next_row_id if table.keeps_events else 0
    same = " AND ".join(f"h.c{at} = n.c{at}" for at in range(len(table.keys)))
    with session.lent(sides[0]) as held_rows, session.lent(sides[1]) as new_rows, suppress(ProjectError):
        listed = ", ".join(f"c{at}" for at in range(len(names)))
        ranking.verify_order(
            session, DUCKDB, f"SELECT {listed} FROM {held_rows} UNION ALL SELECT {listed} FROM {new_rows}"
        )
        sql = (
            f"SELECT h.{row} FROM (SELECT *, {ranks} FROM {held_rows}) h JOIN (SELECT *, {ranks} FROM {new_rows}) n "
            f"ON {same} WHERE n.rank > h.rank AND n.arrival > h.arrival "
            f"AND ((h.{earlier} AND n.{row} >= {first_new}) OR n.{file} IS DISTINCT FROM h.{file})"
        )
        return IdSet.of(np.asarray(session.read(sql, INTERNAL)[0]))
    # Text that cannot be put in order proves nothing.
    return IdSet()
