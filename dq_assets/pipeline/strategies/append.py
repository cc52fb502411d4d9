"""Adding rows to a table."""

from dataclasses import dataclass

from dq_assets.pipeline.strategies.base import Change, Write


@dataclass(frozen=True, kw_only=True)
class Append(Change):
    def write(self, write: Write) -> None:
        target = write.target
        # Wider types are written in the deciding commit, so that the table never has rows of no recorded checksum.
        if target.is_retyped_by(self.stored_schema(target)):
            target.exchange(self.schema, write.rows, write.app_transactions, self.withdrawn_ids)
        else:
            target.append(self.schema, write.rows, write.app_transactions)
