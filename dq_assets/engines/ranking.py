"""The order among the versions of a key: the highest sequence, then the latest arrival."""

from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.layout import Layout
from dq_assets.errors import ProjectError
from dq_assets.lake.delta import Snapshot
from dq_assets.rules.dialects import Dialect
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IN_DIGITS = r"\d\d?/\d\d?/\d\d|\d\d?[.-]\d\d?[.-]\d{4}\b"
LOCAL_DATE = rf"(?i)^\s*({_IN_DIGITS}|\d\d?[ -]{_MONTH}[ -]\d\d|{_MONTH} \d\d?,? \d{{4}})"


@dataclass(frozen=True)
class Ranking:
    project: Project
    table: Table
    layout: Layout

    @property
    def compared(self) -> list[str]:
        """The keys, the sequence and the arrival. SQL calls them c0, c1 and so on."""
        table, follows_keys = self.table, self.project.tables[self.project.streams[self.table.name].source].keys
        # A replay upstream gives an old row a new id. But where keys upstream chose among versions, that choice stands.
        arrival = [SOURCE_ROW_ID] if follows_keys else [ORIGIN_ROW_ID, SOURCE_ROW_ID]
        return [self.layout.spelling(name) for name in (*table.keys, table.sequence_by, *arrival) if name]

    @property
    def is_text(self) -> bool:
        """Whether the sequence is text that no schema types."""
        sequence, typed = self.table.sequence_by, [one for one in self.table.columns or () if one.dtype is not None]
        if sequence is None or any(one.name.lower() == sequence.lower() for one in typed):
            return False
        return bool(self.layout.schema.field(self.layout.spelling(sequence)).type == pa.string())

    @property
    def doubt(self) -> str:
        """For when such text has a `LOCAL_DATE`."""
        return (
            f'{self.table.name} is ordered by "{self.table.sequence_by}", which has dates whose letters are not '
            "in order of time. Declare it as a DATE or a TIMESTAMP in the table's schema or, if they are, a STRING."
        )

    def ranks(self, dialect: Dialect, doubt: str | None) -> list[str]:
        """Another writer's row may lack a sequence, and has no arrival. It is then the older one."""
        at, sequence = len(self.table.keys), self.table.sequence_by
        arrival = [f"coalesce(c{n}, {-(2**62)})" for n in range(at + bool(sequence), len(self.compared))]
        if sequence is None:
            return arrival
        # A table in Python gets a note and goes on, as programs may rely on the order of the letters.
        if doubt and self.table.location.is_sql:
            raise ProjectError(doubt, self.table.location)
        own = _natural_order(f"c{at}", self.project.timezone, dialect) if self.is_text else [f"c{at}"]
        return [f"c{at} IS NOT NULL", *own, *arrival]

    def verify_deletes(self, deleted: Snapshot) -> None:
        table = self.table
        if (table.sequence_by or ROW_ID).lower() not in map(str.lower, deleted.schema.names):
            raise ProjectError(
                f'{table.name} is now ordered by "{table.sequence_by}", which its earlier deletes lack. '
                f"Undo that, or rebuild it from its source: dq run {table.name} --full-refresh",
                table.location,
            )


def _natural_order(value: str, timezone: str, dialect: Dialect) -> list[str]:
    """Text that no schema types: "10" comes after "9", times go by their instant, and other text by its letters."""
    number, instant = (
        dialect.exact_cast(value, pa.string(), to, timezone) for to in (pa.decimal128(38, 12), TIMESTAMP)
    )
    typed = f"coalesce({number}, {dialect.micros}({instant}))"
    return [f"{typed} IS NOT NULL", f"coalesce({typed}, 0)", f"CASE WHEN {typed} IS NULL THEN {value} ELSE '' END"]
