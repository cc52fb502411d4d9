"""The rows that a table's last deciding commit says each part of it must have."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from dq_assets.pipeline.integrity.checksums import SUMMED_COLUMNS, Row, checksum_of_log, own_rows, read_log
from dq_assets.spec.tables import Table
from dq_assets.storage.checksums import checksum
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import TableState
from dq_assets.storage.system_tables import BOOKKEEPING


def own_parts(table: Table) -> tuple[str, str, str]:
    """The Delta tables that are this table's alone."""
    return table.name, table.quarantine_name, table.versions_name


def count_logged(lake: Lake, log: str, table: Table) -> int:
    return int(lake.read_system(log, table.name, ["batch"]).num_rows)


def take_logs_as_they_are(lake: Lake, table: Table, state: TableState) -> None:
    """From now on, the system tables are expected to have at least what they now have of the table."""
    contents = state.contents
    for log in SUMMED_COLUMNS:
        contents.checksums[log] = checksum_of_log(log, read_log(lake, log, table, state.checkpoint.generation))
    marks = {log: stored.app_transaction(f"dq.{table.name}") for log in BOOKKEEPING if (stored := lake.open(log))}
    contents.last_writes = {log: attempt for log, attempt in marks.items() if attempt}
    contents.logged = {log: count_logged(lake, log, table) for log in contents.last_writes}


@dataclass
class Expected:
    lake: Lake
    table: Table
    state: TableState
    has_checksums: ClassVar[bool] = True

    def is_stored(self, part: str, stored: Snapshot | None) -> bool:
        """Whether that version of one of the `own_parts` has the right rows."""
        return self.are_rows(part, stored.scan() if stored else ())

    def are_rows(self, part: str, batches: Iterable[pa.RecordBatch]) -> bool:
        return checksum(own_rows(batches)) == self.state.contents.checksums.get(part, 0)

    def are_logged(self, log: str, rows: Sequence[Row]) -> bool:
        """Whether these are the generation's rows in one of the system tables that have `SUMMED_COLUMNS`."""
        return checksum_of_log(log, rows) == self.state.contents.checksums.get(log, 0)
