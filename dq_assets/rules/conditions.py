"""A rule's condition: what it may contain, and its DuckDB form."""

import difflib
import re

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_assets.errors import suggest
from dq_assets.sparksql.functions import signatures
from dq_assets.sparksql.limits import OverLimit
from dq_assets.sparksql.parsing import DqSpark, Subject, refuse_other_meanings, syntax_error
from dq_assets.sparksql.ready_made import READY_MADE
from dq_assets.sparksql.translation import annotate, to_duckdb
from dq_assets.spec.columns import RESCUED

_PARTS = (
    *(exp.Condition, exp.Identifier, exp.DataType, exp.DataTypeParam, exp.Interval, exp.IntervalSpan, exp.Var),
    *(exp.Tuple, exp.Lambda, exp.ColumnDef, exp.JSONPath, exp.JSONPathPart, exp.AtTimeZone, exp.FromTimeZone),
)
_ACROSS_ROWS = "A rule judges one row at a time; join the other rows in the table's query, or use dq.check."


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
        raise subject.error(f"has a subquery. {across_rows}")
    refuse_other_meanings(tree, subject)
    for node in tree.walk():
        if isinstance(node, exp.AggFunc | exp.Window | exp.UDTF):
            raise subject.error(f"uses {node.sql(DqSpark)}, which spans rows. {across_rows}")
        if isinstance(node, exp.Rand | exp.Randn | exp.Uniform | exp.Randstr | exp.Uuid):
            raise subject.error(f"uses {node.sql(DqSpark)}, so a replay would not repeat its verdict. Remove it.")
        if isinstance(node, exp.ReadCSV | exp.ReadParquet) or (
            isinstance(node, exp.Anonymous) and node.name.lower() not in signatures()
        ):
            name = node.name if isinstance(node, exp.Anonymous) else node.sql_name().lower()
            raise subject.error(f'calls "{name}", which is not a function that a rule may use. {_instead_of(name)}')
        if not isinstance(node, _PARTS) or isinstance(node, exp.Placeholder | exp.Parameter):
            raise subject.error(f'contains "{node.sql(DqSpark)}", which is no part of a condition. Correct it.')
    return tree


def _instead_of(function: str) -> str:
    if re.search("read|scan|glob|file", function):
        return "A rule reads only its own row, with Spark SQL's scalar functions; bring files in with dq.ingest."
    close = difflib.get_close_matches(function.lower(), [*READY_MADE, *signatures()], n=1, cutoff=0.8)
    return f'Did you mean "{close[0]}"?' if close else "Check its spelling, or write that part another way."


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
    """DuckDB SQL over the columns in lower case. It is NULL for a row on which the condition raises."""
    return f"TRY({compile_expression(parse_condition(sql, subject), columns, subject, is_test=True)})"


def compile_expression(tree: exp.Expr, columns: pa.Schema, subject: Subject, is_test: bool = False) -> str:
    """Of a test it matters only whether it is true, and not whether it is otherwise false or NULL."""
    value = typed_expression(tree, columns, subject)
    return to_duckdb(exp.Where(this=value) if is_test else exp.Paren(this=value), subject)


def typed_expression(tree: exp.Expr, columns: pa.Schema, subject: Subject) -> exp.Expr:
    """Over the columns in lower case, with its types known and its implicit casts written."""
    known = {name.lower() for name in columns.names}
    if RESCUED not in known and any(map(_is_rescued, tree.find_all(exp.Column))):
        # Lakeflow's tables always have it, and rules test it. Where there is none, nothing has been rescued.
        tree = tree.transform(lambda node: exp.cast(exp.null(), "TEXT") if _is_rescued(node) else node)
    for column in tree.find_all(exp.Column):
        name = column.parts[0].name
        if name.lower() not in known:
            hint = suggest(name, [name for name in columns.names if not name.startswith("_")], "columns")
            is_compared = isinstance(column.parent, exp.EQ | exp.NEQ | exp.In) and column.arg_key != "this"
            if (is_compared or column is tree) and subject.label.startswith("--"):
                hint += f" If it is text, put it in quotes: '{name}'"
            raise subject.error(f'uses the column "{name}", which the table does not have. {hint}')
    used = {column.parts[0].name.lower() for column in tree.find_all(exp.Column)}
    fields = [field for field in columns if field.name.lower() in used] or list(columns)[:1]
    try:
        select = annotate(exp.select(exp.alias_(tree, "_dq_verdict")).from_("_dq_row"), {"_dq_row": fields})
    except OverLimit as error:
        raise subject.error(str(error)) from None
    except SqlglotError as error:
        raise subject.error(f"cannot be resolved: {error}. Correct the condition.") from error
    value: exp.Expr = select.selects[0].this
    for column in value.find_all(exp.Column):
        column.set("table", None)
    return value


def _is_rescued(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and not node.table and node.name.lower() == RESCUED
