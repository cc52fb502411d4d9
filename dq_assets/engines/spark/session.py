"""Queries on a cluster, whose rows go from Parquet files in the lake to others there."""

import re
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import pyarrow as pa

from dq_assets.engines.spark import connection
from dq_assets.engines.spark.paths import Spelling, find_spelling
from dq_assets.errors import DqError, StorageError
from dq_assets.rules.spark_casts import widened
from dq_assets.spec.engines import shown
from dq_assets.spec.places import Place
from dq_assets.spec.types import TIMESTAMP, sql_name
from dq_assets.spec.values import conform_table
from dq_assets.sql.parse.parser import Subject
from dq_assets.sql.spark.quoting import ident, literal
from dq_assets.sql.spark.times import in_zone
from dq_assets.storage.delta.external_files import (
    ForeignFile,
    count_rows,
    parquet_in,
    remove_folder,
    with_rows,
    write_parquet,
)

INTERNAL = Subject("A query across the batch's rows", None)
_WRITING = {"compression": "snappy", "skip_arrow_metadata": "true"}
"""Sail would note the session's zone in each file, and could then not read it beside one of delta-rs's."""
_UNSTEADY = re.compile(r"\b(randn?|uuid|current_timestamp)\(")
Group = tuple[Sequence[Place], Mapping[str, object]]
"""Files, and the value that all their rows have in each column which the files lack."""


@dataclass(frozen=True)
class Frame:
    """Rows that were computed once, so that every query of them sees the same."""

    name: str
    schema: pa.Schema
    count: int


class Cluster:
    """It connects with the first query. Its files go in `folder`, which must be in the lake."""

    def __init__(self, address: str, timezone: str, folder: Place | None = None, redacted: bool = False) -> None:
        self.address, self.timezone, self._redacted = address, timezone, redacted
        self._folder = folder and folder / f"cluster-{secrets.token_hex(8)}"
        self._session: Any = None
        self._spelling: Spelling | None = None
        self._numbers, self._is_steady = count(), True
        self._undefined: list[Callable[[], None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._session is not None:
            connection.disconnect(self._session)
        if self._folder:
            # What is left goes when the table is next settled.
            with suppress(DqError, OSError):
                remove_folder(self._folder)

    def view(self, sql: str, subject: Subject = INTERNAL) -> str:
        self._is_steady &= not _UNSTEADY.search(sql)
        return self._named(lambda: self._session.sql(sql), subject)

    def files(self, groups: Sequence[Group], schema: pa.Schema, expected: int | None, subject: Subject) -> str:
        """A view of Parquet files. A cluster may read none from a path that it cannot use, so the rows are counted."""
        if not (groups := [group for group in groups if group[0]]):
            return self.view(f"SELECT {nulls(schema)} FROM range(0)", subject)

        def define() -> Any:
            frames = [self._read(files, values, schema) for files, values in groups]
            while len(frames) > 1:
                # In pairs, as a plan may nest only so deep.
                frames = [a.union(b) for a, b in zip(frames[::2], frames[1::2], strict=False)] + frames[
                    len(frames) & ~1 :
                ]
            if expected is not None and (found := frames[0].count()) != expected:
                raise StorageError(
                    f"{shown(self.address)} finds {found:,} rows in files of {groups[0][0][0].parent} that have "
                    f"{expected:,}. Nothing was written.",
                    fix="Give the cluster the same view of the lake as this machine.",
                )
            return frames[0]

        return self._named(define, subject)

    def lend(self, rows: pa.Table) -> str:
        """A view of rows that this machine has."""
        return self.lend_all([rows], rows.schema)

    def lend_all(self, parts: Iterable[pa.Table], schema: pa.Schema) -> str:
        """As `lend`, with only one part in memory at a time."""
        files, count = [], 0
        for rows in (one for one in parts if one.num_rows):
            write_parquet(file := self.new_folder() / "lent.parquet", rows)
            files.append(file)
            count += rows.num_rows
        return self.files([(files, {})] if files else [], schema, count or None, INTERNAL)

    def read(self, sql: str, subject: Subject = INTERNAL) -> pa.Table:
        """Brings the result to this machine."""
        with self._running(subject):
            return self._session.sql(sql).toArrow()

    def fetch(self, source: str, schema: pa.Schema) -> pa.Table:
        """These columns of what follows FROM."""
        rows = self.read(f"SELECT {listed(schema)} FROM {source}")
        return conform_table(rows.rename_columns(schema.names), schema)

    def numbers(self, sql: str, subject: Subject = INTERNAL) -> list[int]:
        """Of a query that gives one row."""
        return [int(column[0].as_py() or 0) for column in self.read(sql, subject).columns]

    def write(self, sql: str, folder: Place, subject: Subject = INTERNAL, by: str | None = None) -> list[Place]:
        """Gives the files. With `by`, each is in a folder `by=value`."""
        with self._running(subject):
            writer = self._session.sql(sql).write.options(**_WRITING)
            (writer.partitionBy(by) if by else writer).parquet(self._spelled.to_write(folder))
        return parquet_in(folder)

    def save(self, sql: str, schema: pa.Schema, subject: Subject = INTERNAL) -> Frame:
        """The rows are counted again from the query, unless chance or the clock could give another number."""
        files = with_rows(map(ForeignFile, self.write(sql, self.new_folder(), subject)))
        name, rows = self.files([([file.path for file in files], {})], schema, None, subject), count_rows(files)
        self._is_steady &= not _UNSTEADY.search(sql)
        if self._is_steady:
            self.verify_count(files, self.numbers(f"SELECT count(*) FROM ({sql})", subject)[0])
        return Frame(name, schema, rows)

    def verify_count(self, files: Sequence[ForeignFile], expected: int) -> None:
        """A task may run twice, or on a machine that has another folder at the lake's path."""
        if (found := count_rows(files)) != expected:
            raise StorageError(
                f"{shown(self.address)} was to write {expected:,} rows, and its files have {found:,}, so nothing was "
                "committed.",
                fix="See that all its machines write to the same lake, and run again.",
            )

    def new_folder(self) -> Place:
        assert self._folder is not None
        return self._folder / str(next(self._numbers))

    @property
    def _spelled(self) -> Spelling:
        assert self._folder is not None
        self._spelling = self._spelling or find_spelling(self.address, self._session, self._folder)
        return self._spelling

    def _read(self, files: Sequence[Place], values: Mapping[str, object], schema: pa.Schema) -> Any:
        def value(field: pa.Field) -> str:
            if field.name in values:
                return literal(values[field.name], field.type)
            name = ident(field.name)
            if pa.types.is_floating(field.type):
                # A filter on the bare column would skip rows by Parquet's bounds, which leave NaN out.
                return f"CASE WHEN isnan({name}) THEN {literal('NaN', field.type)} ELSE {name} END"
            return in_zone(name) if field.type == TIMESTAMP else name

        if not self._spelled.keeps_nan and any(map(_has_floats, schema.types)):
            raise StorageError(
                f"The engine {shown(self.address)} can read a NaN as another row's number, so it is given no FLOAT or "
                "DOUBLE column.",
                fix="Start Sail with SAIL_EXECUTION__COLLECT_STATISTICS=false, and run again.",
            )
        stored = ", ".join(f"{ident(one.name)} {sql_name(one.type)}" for one in schema if one.name not in values)
        frame = self._session.read.schema(stored).parquet(*map(self._spelled.to_read, files))
        return frame.selectExpr(*(f"{value(field)} AS {ident(field.name)}" for field in schema))

    def _named(self, define: Callable[[], Any], subject: Subject) -> str:
        name = f"_dq_view_{next(self._numbers)}"

        def create() -> None:
            with connection.explaining(self.address, subject, self._redacted):
                define().createOrReplaceTempView(name)

        self._undefined.append(create)
        return name

    def _running(self, subject: Subject) -> AbstractContextManager[None]:
        if self._session is None:
            self._session = connection.connect(self.address, self.timezone)
        while self._undefined:
            try:
                self._undefined.pop(0)()
            except BaseException:
                # The others are of the same query, and would be taken for the next one's faults.
                self._undefined.clear()
                raise
        return connection.explaining(self.address, subject, self._redacted)


def _has_floats(dtype: pa.DataType) -> bool:
    return pa.types.is_floating(dtype) or any(_has_floats(dtype.field(at).type) for at in range(dtype.num_fields))


def comparable(name: str, dtype: pa.DataType, of: str = "") -> str:
    """Sail tells -0 from 0 in a join or a window. Adding zero makes them one."""
    column = f"{of}{'.' * bool(of)}{ident(name)}"
    return f"({column} + CAST(0 AS FLOAT))" if pa.types.is_floating(dtype) else column


def listed(schema: pa.Schema, of: str = "") -> str:
    """Its columns, for a SELECT."""
    return ", ".join(f"{of}{'.' * bool(of)}{ident(name)}" for name in schema.names)


def nulls(schema: pa.Schema) -> str:
    return ", ".join(f"{literal(None, field.type)} AS {ident(field.name)}" for field in schema)


def conformed(given: pa.Schema, schema: pa.Schema, values: Mapping[str, str] | None = None) -> str:
    """For a SELECT of `schema` from `given`, whose types it holds. Some columns may have `values` of their own."""
    known = {field.name.lower(): field for field in given}

    def value(field: pa.Field) -> str:
        if values and field.name in values:
            return f"CAST({values[field.name]} AS {sql_name(field.type)})"
        if (own := known.get(field.name.lower())) is None:
            return literal(None, field.type)
        return widened(ident(own.name), own.type, field.type)

    return ", ".join(f"{value(field)} AS {ident(field.name)}" for field in schema)


def same(left: str, right: str, names: Sequence[str]) -> str:
    """A condition to join on, in which NULL is a value."""
    return " AND ".join(f"{left}.{name} <=> {right}.{name}" for name in names)
