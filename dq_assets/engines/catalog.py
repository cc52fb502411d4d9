"""What a query can read in a session, and the query's output."""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dq_assets.declare.input_columns import InputColumns
from dq_assets.declare.untyped_columns import UntypedColumns
from dq_assets.engines.arrival_order import Placement
from dq_assets.engines.duckdb.session import Reads, Session
from dq_assets.engines.file_text import FileReader
from dq_assets.engines.normalization import Readings, Written
from dq_assets.engines.outputs import Output as Output
from dq_assets.engines.outputs import refuse_repeats
from dq_assets.engines.own_ids import refuse_varying
from dq_assets.rules.conditions import column_names, typed_condition
from dq_assets.rules.dialects import DUCKDB, Dialect
from dq_assets.rules.subjects import subject_of, subject_of_body
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import ONLY_INGESTED, ORIGIN_TABLE, PROVENANCE, ROW_ID, SOURCE_FILE, lineage_in
from dq_assets.spec.files import Files
from dq_assets.spec.kafka import Topics
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Condition, Rule
from dq_assets.spec.tables import Kind, Stream, Table
from dq_assets.spec.types import with_views
from dq_assets.sql.compiler import explaining, translate_query
from dq_assets.sql.duckdb.quoting import duckdb_type, ident
from dq_assets.sql.duckdb.writer import DuckDbWriter
from dq_assets.sql.inputs import LINEAGE, Relation
from dq_assets.sql.lineage.duplicates import may_keep_first
from dq_assets.sql.lineage.partitions import Cut
from dq_assets.sql.parse.parser import Subject, full_name, parse_query
from dq_assets.sql.typed.datatypes import BIGINT, STRING, from_arrow
from dq_assets.sql.typed.values import Origin, Ref, Try, Value
from dq_assets.sql.writer.steps import Writer
from dq_assets.storage.delta.row_ids import are_in, is_among, ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows, in terms by which another engine can read them."""

    table: Snapshot
    where: str | None = None
    """In DataFusion SQL."""
    copies: Sequence[tuple[int, int]] = ()
    """In ascending order: from this origin on, each row is there that many times."""
    among: IdSet | None = None
    """If given, only the rows with these ids."""
    without: IdSet = dataclasses.field(default_factory=IdSet)
    """The origins of rows to leave out."""

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        row, _, origin = lineage_in(self.table.schema.names)
        firsts, times = np.array([(0, 1), *self.copies]).T
        for rows in self.table.scan(list(dict.fromkeys([*columns, row, origin])), self.where):
            origins = pc.coalesce(rows[origin], rows[row], 0).to_numpy()
            is_kept = ~self.without.has(origins) & (self.among is None or are_in(rows, self.among))
            if self.copies:
                copies = times[np.searchsorted(firsts, origins, side="right") - 1] * is_kept
                yield rows.select(columns).take(np.repeat(np.arange(rows.num_rows), copies))
            else:
                yield rows.select(columns) if is_kept.all() else rows.select(columns).filter(is_kept)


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
        whole = snapshot if snapshot.has_stored_types and not where else None
        return cls(snapshot.schema, scan, whole, for_sql, Selection(snapshot, where))

    @classmethod
    def selected(cls, selection: Selection) -> "Rows":
        return cls(selection.table.schema, selection.scan, selection=selection)

    @classmethod
    def among(cls, snapshot: Snapshot, ids: IdSet, without: IdSet | None = None) -> "Rows":
        """Those with these ids, less any whose origin is in `without`."""
        return cls.selected(Selection(snapshot, ranges_around(ids), among=ids, without=without or IdSet()))

    @classmethod
    def in_memory(cls, table: pa.Table) -> "Rows":
        return cls(table.schema, lambda columns: table.select(columns).to_batches())

    def read(self, columns: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches(list(self.scan(columns)), pa.schema([self.schema.field(c) for c in columns]))


class FormatInference(Protocol):
    """Finds how files write their numbers and dates."""

    evidence: Rows | None
    """The source rows to judge by, if more than the batch's."""
    surveys: dict[Hashable, object]
    """What has been found of the text that a query reads."""

    def read(
        self,
        catalog: "Catalog",
        output: Output,
        columns: Sequence[Written],
        source: Rows | None,
        table: str | None = None,
    ) -> Readings: ...


@dataclass(frozen=True)
class Catalog:
    session: Session
    project: Project
    inputs: Mapping[str, Rows]
    increment: Rows | None = None
    """The new rows of a streaming table's source."""
    finds_cuts: bool = False
    whole: Mapping[str, Rows] = dataclasses.field(default_factory=dict)
    """All the rows of an input of which `inputs` has only some."""
    reader: Table | None = None
    """The table whose options say how files write their values. A streaming one has just the flow that is read."""
    placement: Placement = dataclasses.field(default_factory=Placement)
    formats: FormatInference | None = None
    """With these, compiling a query or a rule reads the text that it converts."""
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
        self,
        table: Table,
        streaming: bool,
        shown: Collection[str] = (),
        only: Collection[int] | None = None,
        gives_keys: bool = False,
    ) -> Output:
        assert isinstance(table.body, Query)
        body, stream = table.body.over(self._input_columns).exact(), self._stream
        subject = subject_of_body(dataclasses.replace(table, body=body))
        declared = {column.name.lower(): column.dtype for column in table.columns or () if column.dtype is not None}
        # A view's rows can be held only if they are those of its reader's stream.
        holds = streaming or table.kind is not Kind.TEMPORARY
        branch = (stream.branches.get(table.name, 0) if stream else 0) if streaming else None
        hidden, gives_arrival = set(PROVENANCE) - set(shown), not holds and self._may_need_arrival
        output = self.query(body.sql, subject, branch, hidden, declared, only, holds, gives_keys, gives_arrival)
        if any("(" in name and self.project.masked(name) != name for name in output.schema.names):
            raise subject.error("names a column after an expression that has a secret.", fix="Give it an alias.")
        if self.reader and any(flow.is_recomputed for flow in self.reader.flows):
            refuse_varying(self.project, self.reader, output)
        if output.keeps_duplicates != bool(streaming and stream and stream.deduplicated_in == table.name):
            raise subject.error(
                "drops duplicates only if its inputs have certain columns.", fix="Have it always do so."
            )
        return output

    @cached_property
    def _may_need_arrival(self) -> bool:
        return any(may_keep_first(query.draft.sql) for table in self.project.tables.values() for query in table.queries)

    def query(
        self,
        sql: str,
        subject: Subject,
        branch: int | None = None,
        hidden: Collection[str] = (),
        declared: Mapping[str, pa.DataType] | None = None,
        only: Collection[int] | None = None,
        holds: bool = False,
        gives_keys: bool = False,
        gives_arrival: bool = False,
    ) -> Output:
        """The arguments are those of `translate_query`."""
        found = translate_query(
            parse_query(sql, subject),
            subject,
            self._resolve,
            branch=branch,
            hidden=hidden,
            declared=declared,
            only=only,
            holds=holds,
            gives_keys=gives_keys,
            gives_arrival=gives_arrival,
            writer=self.writer(),
        )
        if self.is_local:
            self.session.verify(found.sql, subject)
        return Output(streaming=branch is not None, subject=subject, dialect=self.dialect, **vars(found))

    def writer(self, names: Mapping[str, str] | None = None) -> Writer:
        return DuckDbWriter(FileReader(self), names)

    def text_of(self, origin: Origin, value: Value) -> Output:
        """A value over the columns of the origin's table, for all the rows that show how their files are written."""
        rows = (self.evidence if origin.streams else self.whole.get(origin.table)) or self.inputs[origin.table]
        names, has_files = rows.schema.names, self._has_files(origin.table, rows)
        used = {column.name for column in value.columns()}
        view = self._bind(origin.table, rows, has_files, [name for name in names if name.lower() in used])
        sql = self.writer({name: self.dialect.ident(name) for name in used}).value(value)
        sql = f"SELECT {', '.join([f'{sql} AS c0', *LINEAGE * has_files])} FROM {view}"
        return Output(
            sql,
            pa.schema([("text", pa.string())]),
            has_files,
            Subject(f"Reading {origin.table}", None),
            dialect=self.dialect,
        )

    def _has_files(self, name: str, rows: Rows) -> bool:
        owner, names = self.project.tables.get(name), set(rows.schema.names)
        return bool(owner and owner.kind in (Kind.INGESTED, Kind.STREAMING)) and {ROW_ID, SOURCE_FILE} <= names

    @property
    def evidence(self) -> Rows | None:
        """The source's rows that show how the new ones are written."""
        return (self.formats and self.formats.evidence) or self.increment

    def rule_writer(self, owner: str, columns: pa.Schema, output: Output | None = None) -> Writer:
        """For conditions over the columns in lower case. If they are those of an `output`, it has its `LINEAGE` too."""
        lineage = LINEAGE if output and output.streaming else ()
        reader = self.reader or (self.project.tables.get(owner) if self.project else None)
        names = column_names(columns, self.dialect.ident) | dict(zip(lineage, lineage, strict=True))
        return dataclasses.replace(self, reader=reader).writer(names)

    def condition(
        self,
        rule: Rule,
        owner: str,
        columns: pa.Schema,
        subject: Subject | None = None,
        output: Output | None = None,
        writer: Writer | None = None,
    ) -> str:
        """A rule's condition as SQL, proven to run on the columns' types. With a `writer`, it is for its rows."""
        assert isinstance(rule.test, Condition)
        subject = subject or subject_of(rule, owner)
        test = self.typed_condition(rule.test.sql, owner, columns, subject, output)
        with explaining(subject):
            if writer:
                sql = writer.condition(test)
            else:
                sql = self.rule_writer(owner, columns, output).value(Value(Try(), test.type, [test]))
        if self.is_local:
            nulls = [f"CAST(NULL AS {duckdb_type(field.type)}) AS {ident(field.name.lower())}" for field in columns]
            nulls += [f"NULL AS {name}" for name in LINEAGE if output and output.streaming]
            self.session.verify(f"SELECT {sql} FROM (SELECT {', '.join(nulls)})", subject)
        return f"coalesce({sql}, false)"

    def typed_condition(
        self, sql: str, owner: str, columns: pa.Schema, subject: Subject, output: Output | None
    ) -> Value:
        texts = [field.name for field in columns if field.type == pa.string()]
        untyped = self._untyped.among(owner, texts) if self.project and texts else set()
        origins: dict[str, tuple[Origin, ...]]
        origins = {name: (Origin(owner, name, column_of(name), is_at_hand=False),) for name in untyped}
        if output and output.origins is not None:
            place = (Value(Ref(LINEAGE[1]), STRING), Value(Ref(LINEAGE[2]), BIGINT)) if output.streaming else None
            table = self.project.tables.get(owner)
            declared = {one.name.lower() for one in (table and table.columns) or () if one.dtype is not None}
            origins = {
                name: tuple(
                    dataclasses.replace(
                        one, place=place if one.streams else None, is_text=one.is_text or name in declared
                    )
                    for one in own
                )
                for name, own in output.origins.items()
            }
        return typed_condition(sql, columns, subject, origins)

    @cached_property
    def _input_columns(self) -> InputColumns:
        return InputColumns(self.project, {name: rows.schema for name, rows in self.inputs.items()}.get)

    @cached_property
    def _untyped(self) -> UntypedColumns:
        return UntypedColumns(self.project)

    def named(self, output: Output) -> str:
        """An output's SQL with its columns under their names, in lower case."""
        lowered = [name.lower() for name in output.schema.names]
        refuse_repeats(output.schema.names, output.subject)
        columns = [f"c{at} AS {self.dialect.ident(name)}" for at, name in enumerate(lowered)]
        columns += [*(LINEAGE if output.streaming else ()), *(one.flag for one in output.unconverted), *output.arrival]
        return f"SELECT {', '.join(columns)} FROM ({output.sql})"

    def view_rows(self, view: Table, streaming: bool = False) -> Relation:
        """A temporary view without the rows that its rules stop."""
        output = self.output_of(view, streaming)
        rows, passes = self.view_verdicts([one for one in view.rules if one.action is not Action.WARN], view, output)
        sql = f"SELECT * FROM {rows} WHERE {' AND '.join(passes) or 'true'}"
        origins, bind = output.origins or {}, lambda _: self._view(sql, output.subject)
        return Relation(
            output.schema,
            bind,
            output.foreign,
            output.cuts,
            origins,
            origins.keys(),
            output.unconverted,
            own=ONLY_INGESTED,
            arrival=output.arrival,
            stamps=output.stamps,
        )

    def view_verdicts(self, rules: Sequence[Rule], view: Table, output: Output) -> tuple[str, list[str]]:
        """Its rows, and the verdicts on them. One whose text did not convert goes on, to be held by the reader."""
        writer, flags = self.rule_writer(view.name, output.schema, output), [one.flag for one in output.unconverted]
        tests = [self.condition(rule, view.name, output.schema, output=output, writer=writer) for rule in rules]
        return writer.rows_to_test(f"({self.named(output)})"), [f"({' OR '.join([one, *flags])})" for one in tests]

    @property
    def _stream(self) -> Stream | None:
        return next(iter(self.reader.streams), None) if self.reader else None

    def _view(self, sql: str, subject: Subject) -> str:
        return self.session.view(sql, subject)

    def _resolve(self, node: exp.Table, streaming: bool) -> Relation:
        name = full_name(node, self.project.default_schema)
        if name not in self.inputs:
            if (name, streaming) not in self._relations:
                view, stream = self.project.tables[name], self._stream
                # A view in another branch of a UNION ALL gives only its types, so none of its text is surveyed.
                is_read = streaming or not stream or view in self.project.views(stream.side_inputs)
                catalog = self if is_read else dataclasses.replace(self, formats=None)
                relation = catalog.view_rows(view, streaming)
                self._relations[name, streaming] = dataclasses.replace(relation, has_messages=self._has_messages(name))
            return self._relations[name, streaming]
        rows = self.increment if streaming else self.inputs[name]
        assert rows is not None
        cuts = {column: Cut(name, column) for column in map(str.lower, rows.schema.names) if self.finds_cuts}
        texts = [field for field in rows.schema if "STRING" in from_arrow(field.type).kinds]
        origins = {
            field.name.lower(): (Origin(name, field.name, column_of(field.name, field.type), streaming),)
            for field in texts
        }
        row, file, origin = lineage_in(rows.schema.names)
        place = list(dict.fromkeys([file, origin, row])) if self._has_files(name, rows) else []
        untyped = self._untyped.among(name, (field.name for field in texts))
        bind, has_messages = partial(self._bind, name, rows, streaming), self._has_messages(name)
        table = self.project.tables.get(name) if self.project else None
        own = ONLY_INGESTED if table and table.kind is not Kind.INGESTED else ()
        return Relation(rows.schema, bind, {}, cuts, origins, untyped, (), place, has_messages, own)

    def _has_messages(self, name: str) -> bool:
        above = self.project.gated([name], with_parents=False) if self.project else []
        return any(isinstance(table.body, Topics) and table.body.format == "raw" for table in above)

    def _bind(self, name: str, rows: Rows, streaming: bool, needed: list[str]) -> str:
        lineage = [*lineage_in(rows.schema.names), *{ORIGIN_TABLE}.intersection(rows.schema.names)] if streaming else []
        columns = list(dict.fromkeys([*needed, *lineage])) or rows.schema.names[:1]
        schema = pa.schema([rows.schema.field(column) for column in columns])
        schema, scan = (with_views(schema), rows.scan_for_sql) if rows.scan_for_sql else (schema, rows.scan)
        registered = self.session.register(schema, lambda: scan(columns))
        names = [f"{self._value(name, rows, one, f'c{at}')} AS {ident(one.lower())}" for at, one in enumerate(columns)]
        if lineage:
            names += lineage_sql(rows.schema, lambda column: f"c{columns.index(column)}")
        return self.session.view(f"SELECT {', '.join(names)} FROM {registered}", Subject(name, None))

    def _value(self, name: str, rows: Rows, column: str, sql: str) -> str:
        """`null_values=` holds for the rows that were loaded before it was set too, so that a replay can mend them."""
        table = self.project.tables.get(name) if self.project else None
        is_text = rows.schema.field(column).type == pa.string() and column not in PROVENANCE
        if not (table and isinstance(table.body, Files) and is_text and (texts := table.body.nulls_of(column))):
            return sql
        return f"CASE WHEN trim({sql}) IN ({', '.join(map(self.dialect.text, texts))}) THEN NULL ELSE {sql} END"


def column_of(name: str, dtype: pa.DataType | None = None) -> Value:
    """As an `Origin` has it."""
    return Value(Ref(name.lower()), from_arrow(dtype) if dtype else STRING)


def lineage_sql(source: pa.Schema, named: Callable[[str], str]) -> list[str]:
    """The columns of `LINEAGE`, for a SELECT. `named` gives the SQL for a column of the source."""
    row, file, origin = map(named, lineage_in(source.names))
    label = named(ORIGIN_TABLE) if ORIGIN_TABLE in source.names else "CAST(NULL AS STRING)"
    return list(map("{} AS {}".format, (row, file, f"coalesce({origin}, {row})", label), LINEAGE))
