"""Bringing a table of lake format 1, 2 or 3 to today's, under its lock. `storage.migration` has the first step.

Such a table has no checksums. Its ledger's counts stand in for them until it has been found to have those counts. It is
then given the checksums of the rows that it has, by one atomic write of its state, so a kill leaves it whole on one
side or the other. If that state is lost before the table's next batch, it is simply migrated again.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar

import pyarrow as pa

from dq_assets.pipeline.integrity.checksums import Row, checksum_of, own_rows
from dq_assets.pipeline.integrity.expected import Expected, own_parts, take_logs_as_they_are
from dq_assets.pipeline.records.held_counts import Tally, tally
from dq_assets.pipeline.records.ledger import (
    Line,
    expected_held,
    expected_rows,
    generation_lines,
    last_afresh,
    logged_ids,
)
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import TableState
from dq_assets.storage.system_tables import FILES


def expected_of(lake: Lake, table: Table, state: TableState) -> Expected:
    is_migrated = table.name in state.contents.checksums
    return Expected(lake, table, state) if is_migrated else Unmigrated(lake, table, state)


class Unmigrated(Expected):
    has_checksums: ClassVar[bool] = False

    def is_stored(self, part: str, stored: Snapshot | None) -> bool:
        if stored and part == self.table.name and self._lines:
            edits = stored.edits_since(last_afresh(self.table, self._lines)["attempt"])
            # Whatever else changes rows leaves their count as it was.
            if not all(edit.startswith(("WRITE", "STREAMING UPDATE", "DELETE")) for edit in edits):
                return False
        return super().is_stored(part, stored)

    def are_rows(self, part: str, batches: Iterable[pa.RecordBatch]) -> bool:
        rows = own_rows(batches)
        if not self._lines:
            return False
        if part == self.table.name:
            return sum(map(len, rows)) == expected_rows(self._lines)
        if part == self.table.quarantine_name:
            found: Tally = sum((tally(pa.table(one)) for one in rows), Counter())
            return (expected := expected_held(self._lines)) is None or +expected == found
        applied = logged_ids(self.lake, self.table, self.state.checkpoint.generation, ["applied"])
        return sum(map(len, rows)) == len(applied) or any(line["kind"] == "forget" for line in self._lines)

    def are_logged(self, log: str, rows: Sequence[Row]) -> bool:
        if log != FILES or self.table.kind is not Kind.INGESTED:
            return True
        read = sum(line["source_rows"] for line in self._lines if line["kind"] == "update")
        return bool(self._lines) and sum(row["rows"] + row["bad_lines"] for row in rows) == read

    def migrate(self) -> None:
        """Every part must have been found as it is expected."""
        lake, name, contents = self.lake, self.table.name, self.state.contents
        contents.checksums = {part: checksum_of(lake.open(part)) for part in own_parts(self.table)}
        contents.has_erasure = any(line["kind"] == "forget" for line in self._lines)
        take_logs_as_they_are(lake, self.table, self.state)
        lake.save_state(name, self.state)

    @cached_property
    def _lines(self) -> list[Line]:
        return generation_lines(self.lake, self.table)
