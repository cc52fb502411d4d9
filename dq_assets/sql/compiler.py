"""A Spark SQL query as an engine's SQL over relations that the caller provides."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from dq_assets.errors import suggest
from dq_assets.sql.analysis import queries
from dq_assets.sql.analysis.scopes import Compilation, Scope, UnknownColumn, is_declared
from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.writer import DuckDbWriter
from dq_assets.sql.errors import NotPortable, Problem
from dq_assets.sql.failed_conversions import Holding
from dq_assets.sql.functions.calls import labelled
from dq_assets.sql.inputs import LINEAGE as LINEAGE
from dq_assets.sql.inputs import Inputs, Relation, Unconverted
from dq_assets.sql.lineage.computed_text import Foreign, Sourcing
from dq_assets.sql.lineage.partitions import Cut, cut_of
from dq_assets.sql.lineage.stamps import Made, Stamping
from dq_assets.sql.lineage.streams import trace_streams
from dq_assets.sql.lineage.untyped_text import is_whole, origins_of, written
from dq_assets.sql.parse.parser import Subject
from dq_assets.sql.parse.trees import cte_of
from dq_assets.sql.typed.constructors import TRUE, any_of
from dq_assets.sql.typed.datatypes import STRING, Type, stored_as, to_arrow
from dq_assets.sql.typed.plans import Plan
from dq_assets.sql.typed.values import Letters, Origin, Ref, Value
from dq_assets.sql.writer.steps import Writer

WAY_OUT = 'Write that part another way, or give the table engine="duckdb".'


@dataclass(frozen=True)
class Translation:
    sql: str
    """Its columns are c0, c1 and so on, then those of `LINEAGE` if it streams, and then the flags of `unconverted`."""
    schema: pa.Schema
    """The output columns as the user spelled them."""
    types: Sequence[Type]
    """Those that Spark gives them, for some of which Delta has none."""
    foreign: Mapping[str, Foreign]
    """Of a query that streams. This and the next three go by name in lower case."""
    cuts: Mapping[str, Cut]
    origins: Mapping[str, tuple[Origin, ...]]
    """Of the columns of untyped text."""
    lettered: Collection[str]
    """The columns that are cast to STRING."""
    unconverted: Sequence[Unconverted]
    stamps: Collection[str]
    """The columns that are made from the clock or by chance alone."""
    arrival: Sequence[str]
    """The columns that it has last, if those were asked for."""
    keeps_duplicates: bool
    """Whether it streams, and leaves a step that drops duplicates to the caller."""
    varying_step: str | None
    """Either "groups" or "filters", if it does that by the clock or by chance."""
    varying: Sequence[str]
    """The columns that are made from both a stamp and a row."""


@contextmanager
def explaining(subject: Subject) -> Iterator[None]:
    """Says whose SQL a problem is in, and where."""
    try:
        yield
    except UnknownColumn as error:
        hint = suggest(error.name, error.known, "columns")
        raise subject.error(f'uses the column "{error.name}", which its inputs lack.', error.node, fix=hint) from None
    except NotPortable as error:
        raise subject.error(f"uses {error}, which may not give the same on Spark as on DuckDB.", fix=WAY_OUT) from None
    except Problem as error:
        raise subject.error(str(error), error.node) from None


def translate_query(
    tree: exp.Query,
    subject: Subject,
    resolve: Callable[[exp.Table, bool], Relation],
    *,
    branch: int | None = None,
    hidden: Collection[str] = (),
    declared: Mapping[str, pa.DataType] | None = None,
    only: Collection[int] | None = None,
    holds: bool = False,
    gives_keys: bool = False,
    gives_arrival: bool = False,
    writer: Writer | None = None,
) -> Translation:
    """`resolve` gets each table reference, and whether it is the one that streams.

    With a `branch`, the query streams, and gives the rows of that one of its `trace_streams`.

    A `hidden` column is no part of `*` unless the query names it. A `declared` one, in lower case, is cast later.
    With `only`, the caller looks at just the columns in those positions, and at all the values that they could have.
    If that is empty, it counts the rows.
    If it `holds`, the caller sees to the rows whose text does not convert.

    A query that streams drops no duplicates. If it `gives_keys`, it ends at the step that would, with that step's keys.
    If it `gives_arrival`, further columns put its rows in the order in which they came.
    """
    path, declared = None if branch is None else trace_streams(tree, subject)[branch], declared or {}
    source, streaming = path.source if path else None, path is not None
    inputs = Inputs(resolve, source, set(hidden) - {name.name.lower() for name in tree.find_all(exp.Identifier)})
    compilation = Compilation(inputs.read)
    if path:
        tables = [item for _, item in path.steps if isinstance(item, exp.Table) and cte_of(item)]
        readers = {id(cte_of(one)): one for one in tables}
        compilation = Compilation(inputs.read, set(map(id, path.branches)), readers, path.deduplicating)
    with explaining(subject):
        if declared:
            inputs.declare(tree, declared)
        rows = queries.rows_of(tree, Scope(compilation))
        if gives_keys:
            assert compilation.keyed is not None
            rows = compilation.keyed
        names = [column.name.lower() for column in rows.columns]
        given = [_for_schema(one.value, declared.get(name)) for name, one in zip(names, rows.columns, strict=True)]
        values = [labelled(cast(one, stored_as(one.type)), f"a column of the type {one.type}") for one in given]
        named, sourcing = list(zip(names, values, strict=True)), Sourcing(compilation.definitions, inputs.foreign)
        plan = rows.plan
        if only is not None and streaming:
            values = [value if at in only else TRUE for at, value in enumerate(values)]
            plan = (_unfiltered(tree, inputs, [values[at] for at in only]) if only else None) or plan
        plan, columns = compilation.computed(plan, values)
        flags: dict[Unconverted, Value] = {}
        if holds:
            plan, flags = _with_flags(plan, columns, inputs, compilation)
        listed = [(f"c{at}", column) for at, column in enumerate(columns)]
        listed += [*zip(LINEAGE, inputs.lineage, strict=False), *((one.flag, flag) for one, flag in flags.items())]
        plan, order = compilation.computed(plan, compilation.arrival_in(plan) if gives_arrival else ())
        arrival = {f"_dq_order{at}": one for at, one in enumerate(order)}
        sql = (writer or DuckDbWriter()).query(plan, [*listed, *arrival.items()])
    stamping = Stamping(compilation.definitions, inputs.stamps)
    is_filtered = stamping.filters(rows.plan)
    return Translation(
        sql,
        pa.schema(zip((column.name for column in rows.columns), (to_arrow(one.type) for one in values), strict=True)),
        [value.type for value in given],
        {name: kind for name, value in named if streaming and (kind := sourcing.of(value))},
        {name: cut for name, value in named if (cut := cut_of(value, rows.plan, inputs.cuts))},
        {name: origins for name, value in named if (origins := origins_of(value)) is not None},
        {name for name, value in named if _is_lettered(value, compilation)},
        list(flags),
        {name for name, value in named if stamping.of(value) is Made.STAMP},
        list(arrival),
        compilation.keyed is not None,
        "groups" if any(map(stamping.varies, compilation.group_keys)) else "filters" if is_filtered else None,
        [name for name, value in named if stamping.of(value) is Made.FROM_ROWS and stamping.varies(value)],
    )


def _for_schema(value: Value, to: pa.DataType | None) -> Value:
    if is_declared(value) or to is not None:
        value = written(value, for_schema=True)
    return cast(value, STRING) if to == pa.string() and is_whole(value) else value


def _unfiltered(query: exp.Query, inputs: Inputs, values: Sequence[Value]) -> Plan | None:
    """All the source's rows, if the query only filters them and these values are its columns."""
    if not isinstance(query, exp.Select) or any(map(query.args.get, ("joins", "laterals", "with_", "order"))):
        return None
    are_columns = all(isinstance(one.op, Ref) and one.name in inputs.names for one in values)
    return inputs.stream if are_columns and isinstance(query.args["from_"].this, exp.Table) else None


def _with_flags(
    plan: Plan, columns: Sequence[Value], inputs: Inputs, compilation: Compilation
) -> tuple[Plan, dict[Unconverted, Value]]:
    streamed = next((column.name for column in inputs.lineage), None)
    holding = Holding(compilation, inputs.names, streamed, inputs.column_flags, inputs.row_flags)
    plan, positions = holding.plan(plan), {column.name: at for at, column in reversed(list(enumerate(columns)))}
    found: dict[tuple[str, Type, int | None, bool], list[Value]] = {}
    for at, column in enumerate(columns):
        for cause, flag in holding.of_columns.get(column.name, {}).items():
            found.setdefault((cause.name, cause.to, at, False), []).append(flag)
    for cause, flag in (pair for flags in holding.of_rows for pair in flags.items() if pair[1].name in plan.columns):
        copy = positions.get(cause.column or "")
        found.setdefault((cause.name, cause.to, copy, copy is not None), []).append(flag)
    plan, flags = compilation.computed(plan, (any_of(*own) for own in found.values()))
    return plan, {
        Unconverted(f"_dq_u{at}", *key): flag for at, (key, flag) in enumerate(zip(found, flags, strict=True))
    }


def _is_lettered(value: Value, compilation: Compilation) -> bool:
    while isinstance(value.op, Ref) and (definitions := compilation.definitions.get(value.name)):
        value = definitions[0]
    return isinstance(value.op, Letters)
