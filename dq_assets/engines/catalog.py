"""What a query can read in a session, and the query's output."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.session import Reads, Session
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.row_ids import is_among
from dq_assets.rules.conditions import compile_condition
from dq_assets.rules.dialects import DUCKDB, Dialect
from dq_assets.rules.subjects import subject_of
from dq_assets.sparksql.datatypes import Type
from dq_assets.sparksql.parsing import Subject, full_name, parse_query
from dq_assets.sparksql.partitioning import Cut
from dq_assets.sparksql.quoting import duckdb_type, ident
from dq_assets.sparksql.sourcing import Foreign
from dq_assets.sparksql.translation import LINEAGE, Relation, translate_query
from dq_assets.spec.columns import PROVENANCE, ROW_ID, lineage_in
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Condition, Rule
from dq_assets.spec.tables import Query, Table
from dq_assets.spec.types import with_views


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows, in terms by which another engine can read them."""

    table: Snapshot
    where: str | None = None
    """In DataFusion SQL."""
    copies: Sequence[tuple[int, int]] = ()
    """In ascending order: from this origin on, each row is there that many times."""


@dataclass(frozen=True)
class Rows:
    """Stored rows that can be read again and again, by column."""

    schema: pa.Schema
    scan: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
    whole: Snapshot | None = None
    """The table, if they are all of one."""
    scan_for_sql: Callable[[Sequence[str]], Iterable[pa.RecordBatch]] | None = None
    """A quicker `scan`, in the schema `with_views`."""
    selection: Selection | None = None

    @classmethod
    def of(cls, snapshot: Snapshot, where: str | None = None) -> "Rows":
        scan, for_sql = (partial(one, where=where) for one in (snapshot.scan, snapshot.scan_for_sql))
        return cls(snapshot.schema, scan, None if where else snapshot, for_sql, Selection(snapshot, where))

    @classmethod
    def in_memory(cls, table: pa.Table) -> "Rows":
        return cls(table.schema, lambda columns: table.select(columns).to_batches())

    def read(self, columns: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches(list(self.scan(columns)), pa.schema([self.schema.field(c) for c in columns]))


@dataclass(frozen=True)
class Output:
    """A body's rows as SQL. Its columns are c0, c1 and so on and then, if it streams, those of `LINEAGE`."""

    sql: str
    schema: pa.Schema
    streaming: bool
    subject: Subject
    foreign: Mapping[str, Foreign] = dataclasses.field(default_factory=dict)
    respelled: frozenset[int] = frozenset()
    """The positions for which it also has the columns that `respell` adds."""
    cuts: Mapping[str, Cut] = dataclasses.field(default_factory=dict)
    dialect: Dialect = DUCKDB
    by_arrival: bool = False
    """Whether it has the columns of `LINEAGE` although it does not stream, and is to be in their order."""
    types: Sequence[Type] = ()
    """Those that Spark gives a query's columns."""


@dataclass(frozen=True)
class Catalog:
    session: Session
    project: Project
    inputs: Mapping[str, Rows]
    increment: Rows | None = None
    """The new rows of a streaming table's source."""
    finds_cuts: bool = False
    dialect: ClassVar[Dialect] = DUCKDB
    _relations: dict[tuple[str, bool], Relation] = dataclasses.field(default_factory=dict, init=False, compare=False)
    """Of temporary views, each of which is compiled once, however often it is read."""

    @property
    def local(self) -> "Catalog":
        """The same for DuckDB, which is always at hand for rows that are on this machine."""
        return self

    @property
    def is_local(self) -> bool:
        return self.dialect is DUCKDB

    @property
    def engine(self) -> Reads:
        """What runs the SQL of its outputs."""
        return self.session

    def count(self, rows: Rows) -> int:
        return sum(batch.num_rows for batch in rows.scan([ROW_ID]))

    def rows_among(self, table: Snapshot, sorted_ids: np.ndarray, where: str) -> pa.Table:
        """Those with these ids, all of which meet `where`."""
        found = [rows.filter(is_among(rows, sorted_ids)) for rows in table.scan(where=where)]
        return pa.Table.from_batches(found, table.schema)

    def output_of(
        self, table: Table, streaming: bool, shown: Collection[str] = (), only: Collection[int] | None = None
    ) -> Output:
        assert isinstance(table.body, Query)
        subject = Subject(f"The query of {table.name}", table.body.location)
        declared = {column.name.lower() for column in table.columns or () if column.dtype is not None}
        return self.query(table.body.sql, subject, streaming, set(PROVENANCE) - set(shown), declared, only)

    def query(
        self,
        sql: str,
        subject: Subject,
        streaming: bool = False,
        hidden: Collection[str] = (),
        declared: Collection[str] = (),
        only: Collection[int] | None = None,
    ) -> Output:
        translated = translate_query(
            parse_query(sql, subject),
            subject,
            self._resolve,
            streaming=streaming,
            hidden=hidden,
            declared=declared,
            only=only,
        )
        self.session.verify(translated.sql, subject)
        output = Output(translated.sql, translated.schema, streaming, subject, translated.foreign)
        return dataclasses.replace(output, cuts=translated.cuts, types=translated.types)

    def condition(self, rule: Rule, owner: str, columns: pa.Schema, subject: Subject | None = None) -> str:
        """A rule's condition as SQL over the columns in lower case, proven to run on their types."""
        assert isinstance(rule.test, Condition)
        subject = subject or subject_of(rule, owner)
        sql = compile_condition(rule.test.sql, columns, subject)
        nulls = ", ".join(
            f"CAST(NULL AS {duckdb_type(field.type)}) AS {ident(field.name.lower())}" for field in columns
        )
        self.session.verify(f"SELECT {sql} FROM (SELECT {nulls})", subject)
        return f"coalesce({sql}, false)"

    def named(self, output: Output) -> str:
        """An output's SQL with its columns under their names, in lower case."""
        lowered = [name.lower() for name in output.schema.names]
        refuse_repeats(output.schema.names, output.subject)
        columns = [f"c{at} AS {self.dialect.ident(name)}" for at, name in enumerate(lowered)]
        return f"SELECT {', '.join([*columns, *(LINEAGE if output.streaming else ())])} FROM ({output.sql})"

    def view_rows(self, view: Table, streaming: bool = False) -> Relation:
        """A temporary view without the rows that its rules stop."""
        output = self.output_of(view, streaming)
        passes = [
            self.condition(rule, view.name, output.schema) for rule in view.rules if rule.action is not Action.WARN
        ]
        sql = f"SELECT * FROM ({self.named(output)}) WHERE {' AND '.join(passes) or 'true'}"
        return Relation(output.schema, lambda _: self._view(sql, output.subject), output.foreign, output.cuts)

    def _view(self, sql: str, subject: Subject) -> str:
        return self.session.view(sql, subject)

    def _resolve(self, node: exp.Table, streaming: bool) -> Relation:
        name = full_name(node, self.project.default_schema)
        if name not in self.inputs:
            if (name, streaming) not in self._relations:
                self._relations[name, streaming] = self.view_rows(self.project.tables[name], streaming)
            return self._relations[name, streaming]
        rows = self.increment if streaming else self.inputs[name]
        assert rows is not None
        cuts = {column: Cut(name, column) for column in map(str.lower, rows.schema.names) if self.finds_cuts}
        return Relation(rows.schema, partial(self._bind, name, rows, streaming), cuts=cuts)

    def _bind(self, name: str, rows: Rows, streaming: bool, needed: list[str]) -> str:
        lineage = lineage_in(rows.schema.names) if streaming else ()
        columns = list(dict.fromkeys([*needed, *lineage])) or rows.schema.names[:1]
        schema = pa.schema([rows.schema.field(column) for column in columns])
        schema, scan = (with_views(schema), rows.scan_for_sql) if rows.scan_for_sql else (schema, rows.scan)
        registered = self.session.register(schema, lambda: scan(columns))
        names = [f"c{at} AS {ident(column.lower())}" for at, column in enumerate(columns)]
        if lineage:
            row, file, origin = (f"c{columns.index(column)}" for column in lineage)
            names += map("{} AS {}".format, (row, file, f"coalesce({origin}, {row})"), LINEAGE)
        return self.session.view(f"SELECT {', '.join(names)} FROM {registered}", Subject(name, None))


def refuse_repeats(names: Iterable[str], subject: Subject) -> None:
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise subject.error(f'returns two columns named "{name}", letter case aside. Rename or leave out one.')
        seen.add(name.lower())
