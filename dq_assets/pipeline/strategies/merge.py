"""Adding rows to a table while others leave it."""

from dataclasses import dataclass
from typing import Any

from dq_assets.engines.base import Earlier, Withdrawn
from dq_assets.pipeline.strategies.append import Append
from dq_assets.pipeline.strategies.base import Change, Write
from dq_assets.pipeline.strategies.replace import Replace
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.types import spelled_as


@dataclass(frozen=True, kw_only=True)
class Merge(Change):
    gone: Withdrawn

    def write(self, write: Write) -> None:
        target, gone = write.target, self.gone
        # Another writer's rows have no ids, and can be found only by a MERGE.
        has_ids = not gone.ids.null_count
        if ROW_ID in gone.by:
            target.swap(self.schema, write.rows, write.app_transactions, self.withdrawn_ids)
        elif has_ids and (target.is_retyped_by(self.stored_schema(target)) or target.is_spread_over(gone.ids)):
            target.exchange(self.schema, write.rows, write.app_transactions, self.withdrawn_ids)
        else:
            by = spelled_as(target.schema, gone.by)
            target.upsert(self.schema, write.rows, write.app_transactions, by, deleting=gone.without_successor)


def change_to(earlier: Earlier, gone: Withdrawn | None, **change: Any) -> Change:
    """With nothing `earlier`, the rows replace what the table held."""
    if not earlier.rows:
        return Replace(**change)
    # Rows that replace none are appended: that rewrites no file, and commits even when there are none.
    return Merge(**change, gone=gone) if gone else Append(**change)
