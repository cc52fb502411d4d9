"""The one path by which rows enter a streaming table, or delete one that is there."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.keys import Earlier, Versions, Winners, ranking_columns
from dq_assets.engines.duckdb.session import BATCH_ROWS
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.runs import Outcome
from dq_assets.spec.columns import DELETES, ORIGIN_ROW_ID, ROW_ID
from dq_assets.spec.values import most_of


def write_rows(
    batch: Batch,
    plan: Plan,
    good: Iterable[pa.RecordBatch],
    earlier: Earlier,
    finish: Callable[[], None],
    on_applied: Callable[[pa.RecordBatch], None],
) -> Outcome:
    """With nothing `earlier`, the rows replace what the table held."""
    table, schema, stored = batch.start.table, plan.stored_schema, earlier.rows

    def written(good: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in good:
            on_applied(rows)
            yield rows

    if not table.keys:
        return batch.commit(schema, written(good), finish, overwrite=not stored)
    spooled = schema.append(pa.field(DELETES, pa.bool_())) if table.apply_as_deletes else schema
    rows = plan.catalog.session.spool(spooled, (rows.select(spooled.names) for rows in good))
    deletes = rows[DELETES].combine_chunks() if table.apply_as_deletes else pa.repeat(False, rows.num_rows)
    versions = Versions(plan.catalog, table, plan.layout, rows, earlier)
    winners = versions.winners()
    ranked = rows.select(ranking_columns(table, plan.layout))
    applied = ranked.filter(pc.and_(winners.mask, deletes))
    for part in applied.to_batches():
        on_applied(part)
    if applied or (not stored and batch.start.run.lake.open(table.tombstones_name)):
        batch.attempt.add_tombstones(applied, are_all=not stored)
    _account(batch, ranked, winners, deletes)
    keys, positions = [plan.layout.spelling(key) for key in table.keys], pc.unique(winners.replaced["position"])
    spellings = {name.lower(): name for name in stored.schema.names} if stored else {}
    return batch.commit(
        schema,
        written(_where(rows, pc.and_not(winners.mask, deletes))),
        finish,
        overwrite=not stored,
        # Rows that replace none are appended: that rewrites no file, and commits even when there are none.
        upsert_on=[spellings[key.lower()] for key in keys] if positions else [],
        replaced=winners.replaced[ROW_ID],
        deleting=rows.select(keys).take(positions.filter(deletes.take(positions))),
    )


def _account(batch: Batch, rows: pa.Table, winners: Winners, deletes: pa.Array) -> None:
    """A delete is never a row of the table, so it counts as superseded. The ledger knows no other writer's rows."""
    own, ids = winners.replaced.drop_null(), rows.select([ROW_ID, ORIGIN_ROW_ID])
    are_deleted, applied = deletes.take(own["position"]), pc.and_(winners.mask, deletes)
    events = {
        "superseded": ids.filter(pc.invert(winners.mask)),
        "applied": ids.filter(applied),
        "replaced": own.filter(pc.invert(are_deleted)),
        "deleted": own.filter(are_deleted),
    }
    for event, group in events.items():
        batch.log_rows(event, group)
    batch.counts.superseded = winners.mask.false_count + applied.true_count
    batch.counts.replaced, batch.counts.deleted = events["replaced"].num_rows, events["deleted"].num_rows


def _where(rows: pa.Table, mask: pa.Array) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in rows.to_batches(BATCH_ROWS):
        yield most_of(batch, mask.slice(done, batch.num_rows))
        done += batch.num_rows
