"""Writing a table afresh, or some partitions of a materialized view."""

from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from dq_assets.pipeline.integrity.checksums import checksum_of
from dq_assets.pipeline.strategies.base import Change, Write
from dq_assets.spec.columns import ROW_ID
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.state import Counts


@dataclass(frozen=True, kw_only=True)
class Replace(Change):
    is_afresh: ClassVar[bool] = True

    def stored_schema(self, built: Snapshot) -> pa.Schema:
        return self.schema

    def count_removed(self, built: Snapshot) -> tuple[Counts, list[str]]:
        """The ledger knows no other writer's rows."""
        has_ids = ROW_ID in built.schema.names and ROW_ID in self.schema.names
        foreign = built.read([ROW_ID], f"{ROW_ID} IS NULL").num_rows if has_ids else 0
        note = (
            f"Rows from another writer, which are in no source: {foreign:,}. They are gone from the table, and "
            f"stay in version {built.version} of it. To keep them, land them as a file."
        )
        return Counts(deleted=built.row_count - foreign), [note] if foreign else []

    def checksum_of_kept(self, built: Snapshot, recorded: int | None) -> int:
        return 0

    def write(self, write: Write) -> None:
        write.target.overwrite(self.schema, write.rows, write.app_transactions, write.partitions, write.required)


@dataclass(frozen=True, kw_only=True)
class ReplacePartitions(Change):
    where: str
    """In DataFusion SQL."""
    is_afresh: ClassVar[bool] = True

    def stored_schema(self, built: Snapshot) -> pa.Schema:
        return self.schema

    def count_removed(self, built: Snapshot) -> tuple[Counts, list[str]]:
        return Counts(deleted=sum(map(len, built.scan(built.partition_columns[:1], self.where)))), []

    def checksum_of_kept(self, built: Snapshot, recorded: int | None) -> int:
        return super().checksum_of_kept(built, recorded) - checksum_of(built, self.where)

    def write(self, write: Write) -> None:
        write.target.replace(self.schema, write.rows, self.where, write.app_transactions)
