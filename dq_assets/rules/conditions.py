"""A rule's condition: what it may contain, and its DuckDB form."""

import re

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_assets.errors import suggest
from dq_assets.sparksql.meaning import EXTRA_FUNCTIONS, keep_spark_meaning
from dq_assets.sparksql.parsing import DqSpark, Subject, syntax_error
from dq_assets.sparksql.translation import annotate, to_duckdb

_PARTS = (
    *(exp.Condition, exp.Identifier, exp.DataType, exp.DataTypeParam, exp.Interval, exp.IntervalSpan, exp.Var),
    *(exp.Tuple, exp.Lambda, exp.ColumnDef, exp.JSONPath, exp.JSONPathPart),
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
    for node in tree.walk():
        if isinstance(node, exp.AggFunc | exp.Window | exp.UDTF):
            raise subject.error(f"uses {node.sql(DqSpark)}, which spans rows. {across_rows}")
        if isinstance(node, exp.Rand | exp.Randn | exp.Uuid):
            raise subject.error(f"uses {node.sql(DqSpark)}, so a replay would not repeat its verdict. Remove it.")
        if isinstance(node, exp.ReadCSV | exp.ReadParquet) or (
            isinstance(node, exp.Anonymous) and node.name.lower() not in EXTRA_FUNCTIONS
        ):
            name = node.name if isinstance(node, exp.Anonymous) else node.sql_name().lower()
            raise subject.error(
                f'calls "{name}", which is not a function that a rule may use. A rule reads only its own row, '
                "with Spark SQL's scalar functions; bring files in with dq.ingest."
            )
        if not isinstance(node, _PARTS) or isinstance(node, exp.Placeholder | exp.Parameter):
            raise subject.error(f'contains "{node.sql(DqSpark)}", which is no part of a condition. Correct it.')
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


def compile_condition(sql: str, columns: pa.Schema, subject: Subject) -> str:
    """DuckDB SQL over the columns in lower case. It is NULL for a row on which the condition raises."""
    return f"TRY({compile_expression(parse_condition(sql, subject), columns, subject, is_test=True)})"


def compile_expression(tree: exp.Expr, columns: pa.Schema, subject: Subject, is_test: bool = False) -> str:
    """Of a test it matters only whether it is true, and not whether it is otherwise false or NULL."""
    known = {name.lower() for name in columns.names}
    for column in tree.find_all(exp.Column):
        name = column.parts[0].name
        if name.lower() not in known:
            hint = suggest(name, [name for name in columns.names if not name.startswith("_")], "columns")
            is_compared = isinstance(column.parent, exp.EQ | exp.NEQ | exp.In) and column.arg_key != "this"
            if (is_compared or column is tree) and subject.label.startswith("--"):
                hint += f" If it is text, put it in quotes: '{name}'"
            raise subject.error(f'uses the column "{name}", which the table does not have. {hint}')
    try:
        select = annotate(exp.select(exp.alias_(tree, "_dq_verdict")).from_("_dq_row"), {"_dq_row": list(columns)})
    except SqlglotError as error:
        raise subject.error(f"cannot be resolved: {error}. Correct the condition.") from error
    condition = keep_spark_meaning(select.selects[0].this, subject)
    for column in condition.find_all(exp.Column):
        column.set("table", None)
    return to_duckdb(_left_to_right(condition, top=is_test), subject)


def _left_to_right(node: exp.Expr, top: bool) -> exp.Expr:
    """Spark stops at the operand that settles an OR or an AND; DuckDB would go on, and might raise there."""
    node = node.unnest()
    if isinstance(node, exp.Not):
        return exp.not_(exp.paren(_left_to_right(node.this, top=False)))
    if not isinstance(node, exp.And | exp.Or):
        return node.copy()
    is_and = isinstance(node, exp.And)
    operands = [exp.paren(_left_to_right(operand, top and is_and)) for operand in node.flatten()]
    if is_and and top:
        return exp.and_(*operands)
    case = exp.case()
    for operand in operands:
        case = case.when(exp.not_(operand) if is_and else operand.copy(), exp.Boolean(this=not is_and))
    return case.else_(exp.and_(*operands) if is_and else exp.or_(*operands))
