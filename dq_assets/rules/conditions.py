"""A rule's condition: what it may contain, and its DuckDB form."""

import re
from collections.abc import Callable, Mapping

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_assets.errors import suggest
from dq_assets.sql.analysis.expressions import FORMS, value_of
from dq_assets.sql.analysis.scopes import Column, Columns, Compilation, Scope, UnknownColumn
from dq_assets.sql.casts import cast
from dq_assets.sql.compiler import explaining
from dq_assets.sql.duckdb.quoting import ident
from dq_assets.sql.duckdb.writer import DuckDbWriter
from dq_assets.sql.functions import is_call, table
from dq_assets.sql.parse.dialect import as_written
from dq_assets.sql.parse.parser import DqSpark, Subject, refuse_unknown, syntax_error
from dq_assets.sql.typed.datatypes import BOOLEAN, VOID, from_arrow, stored_as
from dq_assets.sql.typed.values import Origin, Ref, Value

_PARTS = (
    *(*FORMS, exp.DataType, exp.DataTypeParam, exp.IntervalSpan, exp.Var, exp.Lambda, exp.ColumnDef),
    *(exp.If, exp.Any, exp.All, exp.Kwarg),
)
_ACROSS_ROWS = "A rule judges one row at a time; join the other rows in the table's query, or use dq.check."
_OWN_ROW = "A rule reads only its own row, with Spark SQL's scalar functions; bring files in with dq.ingest."


def parse_condition(sql: str, subject: Subject) -> exp.Expr:
    """Parses a condition, refusing all that reaches beyond the row."""
    try:
        trees = [tree for tree in DqSpark().parse(sql) if tree]
    except SqlglotError as error:
        raise syntax_error(error, subject) from error
    if len(trees) != 1:
        raise subject.error('must be one SQL condition, such as "amount > 0".')
    tree = trees[0]
    is_option = subject.label.startswith("--")
    across_rows = (
        "It sees one row at a time; find the values with dq sql, and give them." if is_option else _ACROSS_ROWS
    )
    if tree.find(exp.Query, exp.Table):
        raise subject.error("has a subquery.", fix=across_rows)
    for call in tree.find_all(exp.Anonymous):
        if call.name.lower() not in table() and re.search("read|scan|glob|file", call.name.lower()):
            raise subject.error(f'calls "{call.name}", which is not a function that a rule may use.', fix=_OWN_ROW)
    refuse_unknown(tree, subject)
    for node in tree.walk():
        if isinstance(node, exp.Window) or is_call(node, "aggregate", "window", "generator"):
            raise subject.error(f"uses {as_written(node)}, which spans rows.", fix=across_rows)
        if is_call(node, "chance"):
            raise subject.error(f"uses {as_written(node)}, so a replay would not repeat its verdict.", fix="Remove it.")
        if not isinstance(node, _PARTS) and not (isinstance(node, exp.Alias) and is_call(node.parent or node, "names")):
            raise subject.error(f'contains "{node.sql(DqSpark)}", which is no part of a condition.', fix="Correct it.")
    return tree


def likely_slip(condition: exp.Expr) -> str | None:
    """What is valid in a condition, but gives every row the same verdict."""
    if not condition.find(exp.Column) and any(literal.is_string for literal in condition.find_all(exp.Literal)):
        return 'names no column. In Spark SQL "x" is a string; put a column\'s name in backticks.'
    if any(isinstance(node.expression, exp.Null) for node in condition.find_all(exp.EQ, exp.NEQ)):
        return "compares with NULL, which is never true. Write IS NULL or IS NOT NULL."
    return None


def lost_backslash(sql: str) -> str | None:
    r"""The first escape such as `\d` that a Spark string reads as a bare letter."""
    for prefix, _, literal in re.findall(r"""([rR]?)(['"])((?:\\.|(?!\2).)*)\2""", sql):
        for escape in () if prefix else re.findall(r"\\.", literal):
            if escape[1] in "dDwWsSB.+*?()[]{}|^$":
                return str(escape)
    return None


def backslash_slip(sql: str) -> str | None:
    """`lost_backslash`, in the words of a warning."""
    escape = lost_backslash(sql)
    return escape and f"has {escape} in a string, which Spark SQL reads as {escape[1]}. For a regex, write r'...'."


def compile_condition(sql: str, columns: pa.Schema, subject: Subject) -> str:
    """DuckDB SQL over the columns in lower case. It is NULL for a row on which the condition raises.

    It matters only whether it is true, and not whether it is otherwise false or NULL.
    """
    test = typed_condition(sql, columns, subject)
    with explaining(subject):
        return f"TRY({DuckDbWriter(names=column_names(columns, ident)).test(test)})"


def compile_expression(tree: exp.Expr, columns: pa.Schema, subject: Subject) -> str:
    value = _typed(tree, columns, subject, {})
    with explaining(subject):
        writer = DuckDbWriter(names=column_names(columns, ident))
        return (
            "NULL" if value.type == VOID and value.is_null else f"({writer.value(cast(value, stored_as(value.type)))})"
        )


def column_names(columns: pa.Schema, quoted: Callable[[str], str]) -> dict[str, str]:
    """The SQL for each column of a typed condition."""
    return {f"_{at}": quoted(name.lower()) for at, name in enumerate(columns.names)}


def typed_condition(
    sql: str, columns: pa.Schema, subject: Subject, origins: Mapping[str, tuple[Origin, ...]] | None = None
) -> Value:
    """`origins` has those of the columns of untyped text, by name in lower case."""
    test = _typed(parse_condition(sql, subject), columns, subject, origins or {})
    if test.type not in (BOOLEAN, VOID):
        raise subject.error(f"gives a {test.type}, not true or false.", fix='Compare it, as in "amount > 0".')
    return cast(test, BOOLEAN)


def _typed(tree: exp.Expr, columns: pa.Schema, subject: Subject, origins: Mapping[str, tuple[Origin, ...]]) -> Value:
    """A verdict has no type to keep, so any text may have a fraction in arithmetic, as untyped text may."""
    used = {part.name.lower() for column in tree.find_all(exp.Column) for part in column.parts}
    listed = [
        Column(name, Value(Ref(f"_{at}", origins=origins.get(name.lower(), ())), from_arrow(columns.field(at).type)))
        for at, name in enumerate(columns.names)
        if name.lower() in used
    ]
    # Lakeflow's tables always have it, and rules test it. Where there is none, nothing has been rescued.
    scope = Scope(Compilation(), Columns(listed))
    with explaining(subject):
        try:
            return value_of(tree, scope)
        except UnknownColumn as error:
            raise _unknown(
                error.node if isinstance(error.node, exp.Column) else exp.column(error.name), columns, subject
            ) from None


def _unknown(column: exp.Column, columns: pa.Schema, subject: Subject) -> Exception:
    name = column.parts[0].name
    hint = suggest(name, [name for name in columns.names if not name.startswith("_")], "columns")
    is_compared = isinstance(column.parent, exp.EQ | exp.NEQ | exp.In) and column.arg_key != "this"
    if (is_compared or not column.parent) and subject.label.startswith("--"):
        hint += f" If it is text, put it in quotes: '{name}'"
    return subject.error(f'uses the column "{name}", which the table does not have.', fix=hint)
