"""Keeping the newest row of each key."""

from dataclasses import dataclass
from typing import Any

from dq_assets.engines.base import Earlier, Engine, R, Withdrawn
from dq_assets.engines.split import RowEvent, ids_of
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.strategies.append import Append
from dq_assets.pipeline.strategies.base import Change, Write
from dq_assets.pipeline.strategies.replace import Replace
from dq_assets.spec.types import spelled_as


@dataclass(frozen=True, kw_only=True)
class Merge(Change):
    """Adds rows, and takes stored ones out."""

    gone: Withdrawn

    def write(self, write: Write) -> None:
        target, gone = write.target, self.gone
        # Another writer's rows have no ids, and can be found only by a MERGE.
        has_ids = not gone.ids.null_count
        if has_ids and (target.is_retyped_by(self.stored_schema(target)) or target.is_spread_over(gone.ids)):
            target.exchange(self.schema, write.rows, write.app_transactions, self.withdrawn_ids)
        else:
            by = spelled_as(target.schema, gone.by)
            target.upsert(self.schema, write.rows, write.app_transactions, by, deleting=gone.without_successor)


def upsert(engine: Engine[R], plan: Plan, rows: R, earlier: Earlier) -> Change:
    """With nothing `earlier`, the rows replace what the table held. A delete is never a row, so it is superseded."""
    latest, schema = engine.latest(plan.table, rows, plan.layout, earlier), plan.stored_schema
    change: dict[str, Any] = {
        "schema": schema,
        "added": engine.write(latest.rows, schema, plan.table.partition_cols, earlier.rows, latest.withdrawn),
        "superseded": [RowEvent("superseded", latest.superseded), RowEvent("applied", ids_of(latest.deletes))],
        "withdrawn": [RowEvent("replaced", latest.replaced), RowEvent("deleted", latest.deleted)],
        "tombstones": latest.deletes,
    }
    if not earlier.rows:
        return Replace(**change)
    # Rows that replace none are appended: that rewrites no file, and commits even when there are none.
    return Merge(**change, gone=latest.withdrawn) if latest.withdrawn else Append(**change)
