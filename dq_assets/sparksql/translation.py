"""A Spark SQL query as an engine's SQL over relations that the caller provides."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from dq_assets.errors import suggest
from dq_assets.sparksql.analysis import queries
from dq_assets.sparksql.analysis.scopes import Column, Compilation, Rows, Scope, UnknownColumn, is_declared
from dq_assets.sparksql.building import TRUE
from dq_assets.sparksql.casts import cast
from dq_assets.sparksql.datatypes import BIGINT, STRING, Type, from_arrow, stored_as, to_arrow
from dq_assets.sparksql.functions.calls import labelled
from dq_assets.sparksql.parsing import Subject
from dq_assets.sparksql.partitioning import Cut, cut_of
from dq_assets.sparksql.plans import Scan
from dq_assets.sparksql.problems import NotPortable, Problem
from dq_assets.sparksql.sourcing import Foreign, Sourcing
from dq_assets.sparksql.streams import trace_stream
from dq_assets.sparksql.untyped import written
from dq_assets.sparksql.values import Ref, Value
from dq_assets.sparksql.writing.duckdb import DuckDbWriter
from dq_assets.sparksql.writing.steps import Writer

LINEAGE = ("_dq_source_row", "_dq_source_file", "_dq_origin_row")
"""The columns that a streaming relation carries after its own."""
WAY_OUT = 'Write that part another way, or give the table engine="duckdb".'


@dataclass(frozen=True)
class Relation:
    """Something that a query can read."""

    schema: pa.Schema
    bind: Callable[[list[str]], str]
    """Given the columns that are needed, the name of a view that has them in lower case."""
    foreign: Mapping[str, Foreign] = dataclasses.field(default_factory=dict)
    cuts: Mapping[str, Cut] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Translation:
    sql: str
    """Its columns are c0, c1 and so on and then, if it streams, those of `LINEAGE`."""
    schema: pa.Schema
    """The output columns as the user spelled them, without those of `LINEAGE`."""
    types: Sequence[Type]
    """Those that Spark gives them, for some of which Delta has none."""
    foreign: Mapping[str, Foreign]
    """Of a query that streams, by name in lower case."""
    cuts: Mapping[str, Cut]
    """By name in lower case, if its inputs have some."""


@contextmanager
def explaining(subject: Subject) -> Iterator[None]:
    """Says whose SQL a problem is in, and where."""
    try:
        yield
    except UnknownColumn as error:
        hint = suggest(error.name, error.known, "columns")
        raise subject.error(f'uses the column "{error.name}", which its inputs lack. {hint}', error.node) from None
    except NotPortable as error:
        raise subject.error(f"uses {error}, which may not give the same on Spark as on DuckDB. {WAY_OUT}") from None
    except Problem as error:
        raise subject.error(str(error), error.node) from None


def translate_query(
    tree: exp.Query,
    subject: Subject,
    resolve: Callable[[exp.Table, bool], Relation],
    *,
    streaming: bool = False,
    hidden: Collection[str] = (),
    declared: Collection[str] = (),
    only: Collection[int] | None = None,
    writer: Writer | None = None,
) -> Translation:
    """`resolve` gets each table reference, and whether it is the one that streams.

    A `hidden` column is no part of `*` unless the query names it. A `declared` one, in lower case, is cast later.
    With `only`, the caller looks at just the columns in those positions, and at all the values that they could have.
    """
    source = trace_stream(tree, subject).source if streaming else None
    inputs = _Inputs(resolve, source, set(hidden) - {name.name.lower() for name in tree.find_all(exp.Identifier)})
    compilation = Compilation(inputs.read)
    with explaining(subject):
        rows = queries.rows_of(tree, Scope(compilation))
        names = [column.name for column in rows.columns]
        given = [
            written(one.value) if is_declared(one.value) or one.name.lower() in declared else one.value
            for one in rows.columns
        ]
        values = [labelled(cast(one, stored_as(one.type)), f"a column of the type {one.type}") for one in given]
        lowered = list(zip(map(str.lower, names), values, strict=True))
        cuts = {name: cut for name, value in lowered if (cut := cut_of(value, rows.plan, inputs.cuts))}
        sourcing = Sourcing(compilation.definitions, inputs.foreign)
        foreign = {name: kind for name, value in lowered if streaming and (kind := sourcing.of(value))}
        plan = rows.plan
        if only is not None and streaming:
            values = [value if at in only else TRUE for at, value in enumerate(values)]
            if (
                inputs.stream
                and _is_plain_scan(tree)
                and all(isinstance(values[at].op, Ref) and values[at].name in inputs.stream.names for at in only)
            ):
                # Rows that the query filters out are kept.
                plan = inputs.stream
        plan, columns = compilation.computed(plan, values)
        listed = [
            *((f"c{at}", column) for at, column in enumerate(columns)),
            *zip(LINEAGE, inputs.lineage, strict=False),
        ]
        sql = (writer or DuckDbWriter()).query(plan, listed)
    schema = pa.schema(zip(names, (to_arrow(value.type) for value in values), strict=True))
    return Translation(sql, schema, [value.type for value in given], foreign, cuts)


@dataclass
class _Inputs:
    resolve: Callable[[exp.Table, bool], Relation]
    source: exp.Table | None
    unseen: Collection[str]
    stream: Scan | None = None
    lineage: Sequence[Value] = ()
    cuts: dict[str, Cut] = dataclasses.field(default_factory=dict)
    foreign: dict[str, Foreign | None] = dataclasses.field(default_factory=dict)

    def read(self, node: exp.Table, compilation: Compilation) -> Rows:
        streams = node is self.source
        relation, prefix = self.resolve(node, streams), tuple(part.name.lower() for part in node.parts)
        columns, names = [], {}
        if streams:
            self.lineage = [Value(Ref(compilation.new_name()), dtype) for dtype in (BIGINT, STRING, BIGINT)]
            names = {ref.name: name for ref, name in zip(self.lineage, LINEAGE, strict=True)}
        for field in (one for one in relation.schema if one.name not in self.unseen):
            ref, name = Value(Ref(compilation.new_name()), from_arrow(field.type)), field.name.lower()
            columns.append(Column(field.name, ref, prefix))
            names[ref.name] = field.name
            if name in relation.cuts:
                self.cuts[ref.name] = relation.cuts[name]
            if kind := relation.foreign.get(name) if streams else "joined":
                self.foreign[ref.name] = kind
        scan = Scan(lambda needed: relation.bind([name for name in needed if name not in LINEAGE]), names)
        self.stream = scan if streams else self.stream
        return Rows(scan, columns)


def _is_plain_scan(query: exp.Query) -> bool:
    if not isinstance(query, exp.Select) or any(map(query.args.get, ("joins", "laterals", "with_", "order"))):
        return False
    return isinstance(query.args["from_"].this, exp.Table)
