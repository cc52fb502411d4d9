"""A Spark SQL query as DuckDB SQL over relations that the caller provides."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import OptimizeError, ParseError, SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from dq_assets.errors import suggest
from dq_assets.sparksql import limits
from dq_assets.sparksql.coercion import add_casts
from dq_assets.sparksql.meaning import keep_spark_meaning
from dq_assets.sparksql.parsing import DqSpark, Subject, stored_tables
from dq_assets.sparksql.partitioning import Cut, cuts_of
from dq_assets.sparksql.ready_made import WRITTEN
from dq_assets.sparksql.sourcing import Foreign, foreign_columns
from dq_assets.sparksql.streams import trace_stream
from dq_assets.sparksql.templates import Writer
from dq_assets.sparksql.trees import swap
from dq_assets.spec.types import sql_name

LINEAGE = ("_dq_source_row", "_dq_source_file", "_dq_origin_row")
"""The columns that a streaming relation carries after its own."""


@dataclass(frozen=True)
class Relation:
    """Something that a query can read."""

    schema: pa.Schema
    bind: Callable[[list[str]], str]
    """Given the columns that are needed, the name of a DuckDB view that has them in lower case."""
    foreign: Mapping[str, Foreign] = dataclasses.field(default_factory=dict)
    cuts: Mapping[str, Cut] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Translation:
    sql: str
    names: list[str]
    """The output columns as the user spelled them, without those of `LINEAGE`."""
    foreign: Mapping[str, Foreign]
    """Of a query that streams, by name in lower case."""
    cuts: Mapping[str, Cut]
    """By name in lower case, if its inputs have some."""


def translate_query(
    tree: exp.Query,
    subject: Subject,
    resolve: Callable[[exp.Table, bool], Relation],
    *,
    streaming: bool = False,
    hidden: Collection[str] = (),
    declared: Collection[str] = (),
    only: Collection[int] | None = None,
    write: Callable[[exp.Expr, Subject], str] | None = None,
) -> Translation:
    """`resolve` gets each table reference, and whether it is the one that streams.

    A `hidden` column is no part of `*` unless the query names it. A `declared` one, in lower case, is cast later.
    With `only`, the caller looks at just the columns in those positions, and at all the values that they could have.
    `write` gives the SQL of the typed tree, if that is not to be DuckDB's.
    """
    written = {name.name.lower(): name.name for name in tree.find_all(exp.Identifier)}
    aliases = {alias.alias.lower(): alias.alias for alias in tree.find_all(exp.Alias) if alias.alias}
    source = trace_stream(tree, subject).source if streaming else None
    unseen = set(hidden) - written.keys()
    relations: dict[str, Relation] = {}
    visible: dict[str, list[pa.Field]] = {}
    prefixed = [column for column in tree.find_all(exp.Column) if column.db]
    for number, table in enumerate(stored_tables(tree)):
        key = f"_dq_input_{number}"
        relations[key] = resolve(table, table is source)
        visible[key] = [field for field in relations[key].schema if field.name not in unseen]
        _point_at(table, key, prefixed)
    stored = {field.name.lower(): field.name for fields in reversed(visible.values()) for field in fields}
    unnamed = _name_expressions(tree)
    typed = _typed(tree, visible, subject, [*stored.values(), *aliases.values()], declared)
    spellings = {**written, **stored, **aliases, **unnamed}
    names = [spellings.get(name, name) for name in typed.named_selects]
    path = trace_stream(typed, subject) if streaming else None
    foreign = foreign_columns(path, relations[path.source.name].foreign) if path else {}
    foreign = {
        name.lower(): foreign[own] for name, own in zip(names, typed.named_selects, strict=True) if own in foreign
    }
    given = {key: relation.cuts for key, relation in relations.items()}
    found = cuts_of(typed, given) if any(given.values()) else {}
    cuts = {name.lower(): found[own] for name, own in zip(names, typed.named_selects, strict=True) if own in found}
    if only is not None and streaming:
        _narrow(typed, only)
    if streaming:
        for select, item in trace_stream(typed, subject).steps:
            _carry_lineage(select, item)
    used = {name.name for name in typed.find_all(exp.Identifier)}
    for table in stored_tables(typed):
        # As in `FROM t AS s(a, b)`, which names columns by their positions.
        needs_all = bool(table.alias_column_names)
        needed = [field.name for field in visible[table.name] if needs_all or field.name.lower() in used]
        table.set("this", exp.to_identifier(relations[table.name].bind(needed), quoted=True))
    sql = write(typed, subject) if write else to_duckdb(typed, subject)
    return Translation(sql, names, foreign, cuts)


def to_duckdb(tree: exp.Expr, subject: Subject) -> str:
    """Of a typed tree, with Spark's meaning. Of a WHERE it is the condition."""
    try:
        tree = keep_spark_meaning(tree, subject)
        sql = Writer(tree).generate(tree.this if isinstance(tree, exp.Where | exp.Paren) else tree)
        limits.verify_lambdas(sql)
        return sql
    except limits.OverLimit as error:
        raise subject.error(str(error)) from None
    except SqlglotError as error:
        raise subject.error(f"uses SQL that DuckDB cannot run ({error}). Write that part another way.") from error


def annotate(tree: exp.Query, columns: Mapping[str, list[pa.Field]], declared: Collection[str] = ()) -> exp.Query:
    """The tree with stars expanded, names resolved and in lower case, types known and implicit casts written."""
    mapping: dict[str, object] = {
        table: {field.name.lower(): _spark_type(field.type) for field in fields} for table, fields in columns.items()
    }
    schema = MappingSchema(mapping, dialect=DqSpark, normalize=False)
    written, names = limits.size_of(tree), sum(map(len, columns.values())) + len(list(tree.find_all(exp.Alias)))
    # A star becomes four nodes for each column.
    most = limits.MOST_REPEATED + written + 4 * names * len(list(tree.find_all(exp.Star)))
    try:
        qualified = qualify(tree, dialect=DqSpark, schema=schema, max_nodes=most + written)
    except ParseError as error:
        raise limits.too_repetitive() if "AST nodes" in str(error) else error from None
    if limits.size_of(qualified) > most + limits.MOST_GROWTH * written:
        raise limits.too_repetitive()
    add_casts(qualified, schema, declared)
    return qualified


def _typed(
    tree: exp.Query,
    visible: Mapping[str, list[pa.Field]],
    subject: Subject,
    known: list[str],
    declared: Collection[str],
) -> exp.Query:
    mentions = [column.copy() for column in tree.find_all(exp.Column)]
    try:
        typed = annotate(tree, visible, declared)
    except limits.OverLimit as error:
        raise subject.error(str(error)) from None
    except OptimizeError as error:
        found = re.search(r"Column '(.+?)' could not be resolved|Unknown column: (.+)", str(error))
        if not found:
            raise subject.error(f"cannot be resolved: {error}. Correct the SQL.") from error
        lowered = re.split(r'["`]\.["`]', found[1] or found[2])[-1].strip('"`')
        mention = next((column for column in mentions if column.name.lower() == lowered.lower()), None)
        name = mention.name if mention else lowered
        if name.lower() in map(str.lower, known):
            problem = f'uses the column "{name}", which is ambiguous or out of reach there. Prefix it with its table.'
        else:
            problem = f'uses the column "{name}", which its inputs lack. {suggest(name, known, "columns")}'
        raise subject.error(problem, mention) from error
    if typed.is_star:
        raise subject.error("has a * whose columns are unknown or repeated. Name the columns.")
    return typed


def _point_at(table: exp.Table, key: str, prefixed: list[exp.Column]) -> None:
    """Renames a table reference, keeping the name by which its columns refer to it."""
    if not table.alias:
        for column in prefixed:
            if table.db and (column.db.lower(), column.table.lower()) == (table.db.lower(), table.name.lower()):
                column.set("db", None)
        table.set("alias", exp.TableAlias(this=table.this.copy()))
    table.set("this", exp.to_identifier(key))
    table.set("db", None)
    table.set("catalog", None)


def _name_expressions(tree: exp.Query) -> dict[str, str]:
    """Spark names a column that has no alias after its expression."""
    columns = [] if tree.is_star else tree.selects
    return {f"_col_{at}": _as_written(column) for at, column in enumerate(columns) if not column.alias}


def _as_written(column: exp.Expr) -> str:
    short = column.transform(lambda node: exp.var(node.meta[WRITTEN]) if WRITTEN in node.meta else node)
    return short.sql(DqSpark, normalize_functions="lower")


def _narrow(query: exp.Query, only: Collection[int]) -> None:
    """Spares reading the other columns. Rows that the query filters out are kept, where that cannot raise an error."""
    if not isinstance(query, exp.Select) or query.args.get("order"):
        return
    for at, column in enumerate(list(query.selects)):
        if at not in only:
            swap(column, exp.alias_(exp.true(), column.alias_or_name, quoted=True))
    has_more = any(map(query.args.get, ("joins", "laterals", "with_")))
    is_plain_scan = isinstance(query.args["from_"].this, exp.Table) and not has_more
    if is_plain_scan and all(isinstance(query.selects[at].unalias(), exp.Column) for at in only):
        query.set("where", None)


def _carry_lineage(select: exp.Select, item: exp.Expr) -> None:
    for name in LINEAGE:
        select.append("expressions", exp.alias_(exp.column(name, table=item.alias_or_name, quoted=True), name))


@cache
def _parsed_type(dtype: pa.DataType) -> exp.DataType:
    return exp.DataType.build(sql_name(dtype).lower(), dialect=DqSpark)


def _spark_type(dtype: pa.DataType) -> exp.DataType:
    return _parsed_type(dtype).copy()
