"""The rows that one stream has and another lacks, copy for copy."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.spec.types import storable_schema
from dq_assets.spec.values import conform

Batches = Callable[[], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class Difference:
    schema: pa.Schema
    """The columns of `after`."""
    after: Batches
    before: Batches
    compared: pa.Schema
    """The columns by which rows are told apart, in types that hold the values of both."""
    memory_limit: int | None = None

    def count_gone(self) -> int:
        with Session("UTC", memory_limit=self.memory_limit) as session:
            before, after = self._numbered(session)
            sql = f"SELECT count(*) FROM {before} b ANTI JOIN {after} a ON {self._same}"
            return int(session.read(sql, INTERNAL)[0][0].as_py())

    def new_rows(self) -> Iterator[pa.RecordBatch]:
        own = ", ".join(f"a.c{len(self.compared) + at}" for at in range(len(self.schema)))
        with Session("UTC", memory_limit=self.memory_limit) as session:
            before, after = self._numbered(session)
            for rows in session.stream(f"SELECT {own} FROM {after} a ANTI JOIN {before} b ON {self._same}", INTERNAL):
                yield conform(rows.rename_columns(self.schema.names), self.schema)

    @property
    def _same(self) -> str:
        columns = [*(f"c{at}" for at in range(len(self.compared))), "nth"]
        return " AND ".join(f"a.{column} IS NOT DISTINCT FROM b.{column}" for column in columns)

    def _numbered(self, session: Session) -> list[str]:
        compared, whole = storable_schema(self.compared), storable_schema(self.schema)
        both = pa.schema([*compared, *whole])

        def after() -> Iterator[pa.RecordBatch]:
            for rows in self.after():
                yield pa.record_batch([*conform(rows, compared).columns, *conform(rows, whole).columns], both)

        names = [
            session.register(compared, lambda: (conform(rows, compared) for rows in self.before())),
            session.register(both, after),
        ]
        key = ", ".join(f"c{at}" for at in range(len(compared))) or "true"
        return [f"(SELECT *, row_number() OVER (PARTITION BY {key}) AS nth FROM {name})" for name in names]
