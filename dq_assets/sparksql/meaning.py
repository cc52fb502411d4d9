"""Rewrites that keep Spark's meaning where DuckDB would silently give another, or refuse."""

import re

from sqlglot import exp

from dq_assets.sparksql.casting import FORM, INTEGERS, NUMBERS, T, cast
from dq_assets.sparksql.json_functions import rewrite_json
from dq_assets.sparksql.parsing import Subject
from dq_assets.sparksql.templates import duckdb
from dq_assets.sparksql.times import rewrite_time

EXTRA_FUNCTIONS = {
    "weekday": "isodow(CAST(x AS DATE)) - 1",
    "isnull": "x IS NULL",
    "isnotnull": "x IS NOT NULL",
    "pmod": "CASE WHEN 1 / y IS NOT NULL THEN CASE WHEN x % y < 0 THEN (x % y + y) % y ELSE x % y END END",
}
"""Spark functions that sqlglot does not know, over their arguments x and y."""


def keep_spark_meaning(tree: exp.Expr, subject: Subject) -> exp.Expr:
    """Rewrites a tree whose types are annotated, from the leaves up."""
    for node in reversed(list(tree.walk(bfs=False))):
        parent, key, index = node.parent, node.arg_key, node.index
        rewritten = node
        for rewrite in (rewrite_json, _rewrite_other, _rewrite_number, lambda node: rewrite_time(node, subject)):
            rewritten = rewrite(node) if rewritten is node else rewritten
        if rewritten is node:
            continue
        rewritten.type = rewritten.type or node.type
        if node is tree:
            return rewritten
        if parent and key:
            parent.set(key, rewritten, index)
    return tree


def _rewrite_other(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Paren | exp.Try):
        node.type = node.this.type or node.type
    if isinstance(node, exp.Cast):
        return cast(node.this, node.to, isinstance(node, exp.TryCast), node.meta.get(FORM))
    if isinstance(node, exp.Like | exp.ILike) and _needs_escape(node):
        return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))
    if isinstance(node, exp.Anonymous) and node.name.lower() in EXTRA_FUNCTIONS:
        template = EXTRA_FUNCTIONS[node.name.lower()]
        if len(node.expressions) == (2 if " y " in template else 1):
            return duckdb(template, **dict(zip("xy", node.expressions, strict=False)))
    if isinstance(node, exp.ArrayDistinct):
        return duckdb("list_filter(x, lambda _dq_v, _dq_i: list_position(x, _dq_v) = _dq_i)", x=node.this)
    if isinstance(node, exp.Replace) and not node.args.get("replacement"):
        node.set("replacement", exp.Literal.string(""))
    if isinstance(node, exp.Trim) and not node.expression:
        node.set("expression", exp.Literal.string(" "))
    if isinstance(node, exp.RegexpReplace) and (replacement := node.args.get("replacement")) and replacement.is_string:
        node.set("replacement", exp.Literal.string(re.sub(r"\\(.)|\$(\d)", _group_reference, replacement.name)))
    return node


def _rewrite_number(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Div):
        # sqlglot assumes the Spark that gave NULL for a division by zero.
        node.set("safe", False)
    if isinstance(node, exp.Mod) and not (node.expression.is_number and node.expression.to_py()):
        # The division raises where DuckDB's remainder would be NULL.
        node.set("expression", duckdb("CASE WHEN 1 / x IS NOT NULL THEN x END", x=node.expression))
    if isinstance(node, exp.IntDiv) and not (node.this.is_type(*INTEGERS) and node.expression.is_type(*INTEGERS)):
        return duckdb("CAST((x - x % y) / y AS BIGINT)", x=node.this, y=node.expression)
    if isinstance(node, exp.IsNan):
        return duckdb("coalesce(isnan(x), false)", x=node.this)
    if type(node) is exp.Quantile:
        values = cast(node.this, "DOUBLE")
        return exp.Anonymous(this="quantile_cont", expressions=[values, node.args["quantile"].copy()])
    if isinstance(node, exp.Floor | exp.Ceil) and not node.args.get("decimals") and node.this.is_type(*NUMBERS):
        if node.this.is_type(*INTEGERS):
            return cast(node.this, "BIGINT")
        return node if node.this.is_type(T.DECIMAL) else cast(node, "BIGINT")
    if isinstance(node, exp.Round) and node.this.is_type(T.DOUBLE) and not node.this.is_number:
        # Spark rounds the number as it is written: 1.005 is 1.01, although its double is a little less.
        written = "TRY_CAST(CAST(x AS VARCHAR) AS DECIMAL(38, 18))"
        places = node.args.get("decimals") or exp.Literal.number(0)
        if places.is_number:
            exact = f"CAST(CAST(round({written}, n) AS VARCHAR) AS DOUBLE)"
            return duckdb(f"coalesce({exact}, round(x, n))", x=node.this, n=places)
    return node


def _group_reference(match: re.Match[str]) -> str:
    return f"\\{match[2]}" if match[2] else match[1].replace("\\", "\\\\")


def _needs_escape(like: exp.Expr) -> bool:
    pattern = like.expression
    if isinstance(like.parent, exp.Escape) or isinstance(pattern, exp.Any | exp.All):
        return False
    return not pattern.is_string or "\\" in pattern.name
