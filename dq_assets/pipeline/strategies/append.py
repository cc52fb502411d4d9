"""Adding rows to a table."""

from dataclasses import dataclass

from dq_assets.engines.base import Earlier, Engine, R
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.strategies.base import Change, Write
from dq_assets.pipeline.strategies.replace import Replace


@dataclass(frozen=True, kw_only=True)
class Append(Change):
    def write(self, write: Write) -> None:
        target = write.target
        # Wider types are written in the deciding commit, so that the table never has rows of no recorded checksum.
        if target.is_retyped_by(self.stored_schema(target)):
            target.exchange(self.schema, write.rows, write.app_transactions, self.withdrawn_ids)
        else:
            target.append(self.schema, write.rows, write.app_transactions)


def append(engine: Engine[R], plan: Plan, rows: R, earlier: Earlier) -> Change:
    """With nothing `earlier`, the rows replace what the table held."""
    schema = plan.stored_schema
    added = engine.write(rows, schema, plan.table.partition_cols, earlier.rows, None)
    return Append(schema=schema, added=added) if earlier.rows else Replace(schema=schema, added=added)
