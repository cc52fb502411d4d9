"""Which of two rows came later, in terms that a full refresh would find the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from dq_assets.rules.dialects import Dialect
from dq_assets.spec.columns import ARRIVAL, FLOW, LABELS, ORIGIN_ROW_ID, ORIGIN_TABLE, SOURCE_ROW_ID
from dq_assets.sql.inputs import LINEAGE
from dq_assets.storage.held import LABEL_FIELDS
from dq_assets.storage.state import Unlabelled


@dataclass(frozen=True)
class Load:
    """A batch of a bronze table."""

    first_row_id: int
    rank: int
    """Its place among the loads of all the bronze tables that feed a table, from 1."""


@dataclass(frozen=True)
class ArrivalOrder:
    unlabelled: Unlabelled | None = None
    backfills: Sequence[str] = ()
    """The flows whose rows are older than those of any other."""
    loads: Mapping[str, Sequence[Load]] = field(default_factory=dict)
    """By bronze table, in order, if there are several. Those before any row of the batch are left out."""

    @property
    def columns(self) -> list[str]:
        """Those that it goes by. A replay upstream gives an old row a new id, but leaves it its origin."""
        ids = [ORIGIN_ROW_ID, SOURCE_ROW_ID]
        return [*ids, *LABELS] if self.unlabelled else ids

    def ranks(self, dialect: Dialect, sql: Mapping[str, str]) -> list[str]:
        """From the SQL for each of its `columns`. Another writer's row has no arrival, and is the older one."""
        origin, source = (f"coalesce({sql[name]}, {-(2**62)})" for name in self.columns if name not in LABELS)
        if self.unlabelled is None:
            return [origin, source]
        flow = f"coalesce({sql[FLOW]}, {dialect.text(self.unlabelled.flow)})"
        table = f"coalesce({sql[ORIGIN_TABLE]}, {dialect.text(self.unlabelled.origin_table)})"
        live = [f"{flow} NOT IN ({', '.join(map(dialect.text, self.backfills))})"] if self.backfills else []
        load = [self.load_rank(dialect, table, origin)] if self.loads else []
        return [f"{sql[SOURCE_ROW_ID]} IS NOT NULL", *live, *load, origin, flow, source]

    def load_rank(self, dialect: Dialect, table: str, origin: str) -> str:
        """SQL for the rank of the load that has a row's origin, or 0."""

        def search(loads: Sequence[Load]) -> str:
            if len(loads) == 1:
                return str(loads[0].rank)
            earlier, later = loads[: len(loads) // 2], loads[len(loads) // 2 :]
            return f"CASE WHEN {origin} >= {later[0].first_row_id} THEN {search(later)} ELSE {search(earlier)} END"

        cases = (f"WHEN {dialect.text(name)} THEN {search([Load(0, 0), *own])}" for name, own in self.loads.items())
        return f"CAST(CASE {table} {' '.join(cases)} ELSE 0 END AS BIGINT)"


@dataclass(frozen=True)
class Placement:
    """Where one flow's rows stand in a batch."""

    offset: int = 0
    """Added to the id of a row's source row, which keeps it apart from the other flows' rows."""
    origin_table: str | None = None
    """Of the source rows that have no label, if the table's rows are to have labels."""
    by_load: ArrivalOrder | None = None
    """If the rows are to be in the order of their origins, and of the loads of several bronze tables."""

    def columns(self, dialect: Dialect, flow: str) -> dict[pa.Field, str]:
        """SQL over the columns of `LINEAGE`, for those that a streamed row has beside its ids."""
        row, _, origin, label = LINEAGE
        arrival, labels = origin if self.by_load else f"{row} + {self.offset}", {}
        if self.origin_table:
            table = f"coalesce({label}, {dialect.text(self.origin_table)})"
            labels = dict(zip(LABEL_FIELDS, (dialect.text(flow), table), strict=True))
            if self.by_load and self.by_load.loads:
                arrival += f" + {self.by_load.load_rank(dialect, table, origin)} * {1 << 40}"
        return {**labels, pa.field(ARRIVAL, pa.int64()): arrival}
