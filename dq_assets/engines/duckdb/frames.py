"""Running a PySpark DataFrame over rows that are in memory."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from dq_assets.engines.duckdb.session import Session
from dq_assets.spec.types import storable_schema
from dq_assets.spec.values import conform, conform_table
from dq_assets.sql.dataframes.errors import SUBJECT, FrameError
from dq_assets.sql.dataframes.reads import Input, Read
from dq_assets.sql.dataframes.schemas import compiled
from dq_assets.sql.duckdb.quoting import ident
from dq_assets.sql.inputs import Relation


class Tables:
    """The rows of each read of some DataFrames. `resolve` is for `dataframes.session.Session.active`."""

    def __init__(self, given: Mapping[str, pa.Table] | Callable[[Read], pa.Table]) -> None:
        """Either by the name of a table as it is written, or a function, which is asked once for each read."""
        self._given, self._names = given, dict[Read, str]()
        self.rows: dict[str, pa.Table] = {}

    def resolve(self, read: Read) -> Input:
        if read not in self._names:
            rows, name = self._rows_of(read), f"given.rows_{len(self._names)}"
            self._names[read], self.rows[name] = name, conform_table(rows, storable_schema(rows.schema))
        return Input(self._names[read], self.rows[self._names[read]].schema)

    def _rows_of(self, read: Read) -> pa.Table:
        if callable(self._given):
            return self._given(read)
        if read.table is None or read.table not in self._given:
            raise FrameError(f"{read.table or 'That source'} cannot be read here.", read.line, fix="Read it in a flow.")
        return self._given[read.table]


def evaluate(frame: Any, tables: Tables | Mapping[str, pa.Table], redacted: bool = False) -> pa.Table:
    """Its rows, in the types that Delta stores. Text has Spark's meaning, and is not read as a file would write it.

    If `redacted`, an error quotes no value.
    """
    from dq_assets.sql.dataframes.session import translate

    tables = tables if isinstance(tables, Tables) else Tables(tables)
    sql = translate(frame, tables.resolve).sql
    zone = frame._session.conf.get("spark.sql.session.timeZone")
    with Session(zone, redacted=redacted) as session:

        def relation(rows: pa.Table) -> Relation:
            names = ", ".join(f"c{at} AS {ident(name.lower())}" for at, name in enumerate(rows.column_names))
            return Relation(
                rows.schema, lambda _: session.view(f"SELECT {names} FROM {session.register_table(rows)}", SUBJECT)
            )

        found = compiled(sql, {name: relation(rows) for name, rows in tables.rows.items()}, SUBJECT, "", ())
        numbered = pa.schema([(f"c{at}", dtype) for at, dtype in enumerate(found.schema.types)])
        batches = [conform(batch, numbered) for batch in session.stream(found.sql, SUBJECT)]
    return pa.Table.from_batches(batches, numbered).rename_columns(found.schema.names)
