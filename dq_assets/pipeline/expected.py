"""The rows that a table's last deciding commit says each part of it must have.

A table of an earlier format has no checksums. Its ledger's counts stand in for them, until it has been found to have
those counts and is given checksums of the rows that it then has.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from dq_assets.pipeline.contents import SUMMED_COLUMNS, Row, checksum_of, checksum_of_log, own_rows, read_log
from dq_assets.pipeline.ledger import Line, expected_held, expected_rows, generation_lines, last_afresh, logged_ids
from dq_assets.pipeline.tallies import Tally, tally
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.checksums import checksum
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import TableState
from dq_assets.storage.system_tables import BOOKKEEPING, FILES


def own_parts(table: Table) -> tuple[str, str, str]:
    """The Delta tables that are this table's alone."""
    return table.name, table.quarantine_name, table.tombstones_name


def count_logged(lake: Lake, log: str, table: Table) -> int:
    return int(lake.read_system(log, table.name, ["batch"]).num_rows)


def take_logs_as_they_are(lake: Lake, table: Table, state: TableState) -> None:
    """From now on, the system tables are expected to have at least what they now have of the table."""
    contents = state.contents
    for log in SUMMED_COLUMNS:
        contents.checksums[log] = checksum_of_log(log, read_log(lake, log, table, state.position.generation))
    marks = {log: stored.app_transaction(f"dq.{table.name}") for log in BOOKKEEPING if (stored := lake.open(log))}
    contents.last_writes = {log: attempt for log, attempt in marks.items() if attempt}
    contents.logged = {log: count_logged(lake, log, table) for log in contents.last_writes}


@dataclass
class Expected:
    lake: Lake
    table: Table
    state: TableState

    @property
    def has_checksums(self) -> bool:
        return self.table.name in self.state.contents.checksums

    def is_stored(self, part: str, stored: Snapshot | None) -> bool:
        """Whether that version of one of the `own_parts` has the right rows."""
        if stored and part == self.table.name and not self.has_checksums and self._lines:
            edits = stored.edits_since(last_afresh(self.table, self._lines)["attempt"])
            # Whatever else changes rows leaves their count as it was.
            if not all(edit.startswith(("WRITE", "STREAMING UPDATE", "DELETE")) for edit in edits):
                return False
        return self.are_rows(part, stored.scan() if stored else ())

    def are_rows(self, part: str, batches: Iterable[pa.RecordBatch]) -> bool:
        rows = own_rows(batches)
        if (recorded := self.state.contents.checksums.get(part)) is not None:
            return checksum(rows) == recorded
        if not self._lines:
            return False
        if part == self.table.name:
            return sum(map(len, rows)) == expected_rows(self._lines)
        if part == self.table.quarantine_name:
            found: Tally = sum((tally(pa.table(one)) for one in rows), Counter())
            return (expected := expected_held(self._lines)) is None or +expected == found
        applied = logged_ids(self.lake, self.table, self.state.position.generation, ["applied"])
        return sum(map(len, rows)) == len(applied) or any(line["kind"] == "forget" for line in self._lines)

    def are_logged(self, log: str, rows: Sequence[Row]) -> bool:
        """Whether these are the generation's rows in one of the system tables that have `SUMMED_COLUMNS`."""
        if (recorded := self.state.contents.checksums.get(log)) is not None:
            return checksum_of_log(log, rows) == recorded
        if log != FILES or self.table.kind is not Kind.INGESTED:
            return True
        read = sum(line["source_rows"] for line in self._lines if line["kind"] == "update")
        return bool(self._lines) and sum(row["rows"] + row["bad_lines"] for row in rows) == read

    def migrate(self) -> None:
        """Gives a table of an earlier format its checksums. Every part must have been found as it is expected."""
        lake, name, contents = self.lake, self.table.name, self.state.contents
        contents.checksums = {part: checksum_of(lake.open(part)) for part in own_parts(self.table)}
        contents.has_erasure = any(line["kind"] == "forget" for line in self._lines)
        take_logs_as_they_are(lake, self.table, self.state)
        lake.save_state(name, self.state)

    @cached_property
    def _lines(self) -> list[Line]:
        return generation_lines(self.lake, self.table)
