"""Spark's indexes, lambdas and comparisons of arrays and structs."""

from sqlglot import exp

from dq_assets.sparksql.casting import TIMES, T
from dq_assets.sparksql.parsing import Subject
from dq_assets.sparksql.templates import duckdb, or_raise
from dq_assets.sparksql.trees import swap

_MODIFIER = exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup


def rewrite_array(node: exp.Expr, subject: Subject) -> exp.Expr:
    if isinstance(node, exp.Bracket) and node.this.is_type(T.ARRAY) and len(node.expressions) == 1:
        return _item(node)
    if _collects(node) and not (node.arg_key == "this" and isinstance(node.parent, exp.Window | _MODIFIER)):
        return duckdb("coalesce(x, [])", x=node)
    if isinstance(node, exp.Exists) and node.expression:
        found = "list_transform(x, f)"
        verdict = f"CASE WHEN list_contains({found}, true) THEN true WHEN list_count({found}) = len(x) THEN false END"
        return duckdb(verdict, x=node.this, f=node.expression)
    if isinstance(node, exp.GenerateSeries) and not isinstance(node.parent, exp.Table):
        return _sequence(node.args["start"], node.args["end"], node.args.get("step"))
    if isinstance(node, exp.GT | exp.GTE | exp.LT | exp.LTE) and node.this.is_type(T.ARRAY):
        raise subject.error("puts arrays in order, which DuckDB does another way. Compare their items.", node)
    if isinstance(node, exp.Predicate) and all(isinstance(side, exp.Struct) for side in node.iter_expressions()):
        # Spark pairs the fields by position, and DuckDB by name.
        for side in list(node.iter_expressions()):
            values = [one.expression if isinstance(one, exp.PropertyEQ) else one for one in side.expressions]
            side.replace(exp.Anonymous(this="row", expressions=values))
    return node


def _collects(node: exp.Expr) -> bool:
    return _collects(node.this) if isinstance(node, _MODIFIER) else isinstance(node, exp.ArrayAgg | exp.ArrayUniqueAgg)


def _item(node: exp.Bracket) -> exp.Expr:
    if not node.args.get("source_offset"):
        found, hint = "n >= 0 AND n < len(x) THEN x[n + 1]", "get"
    else:
        found, hint = f"n <> 0{'' if node.args.get('safe') else ' AND abs(n) <= len(x)'} THEN x[n]", "try_element_at"
    problem = f"'the index ' || n || ' in ' || len(x) || ' items, for which {hint} would give NULL,'"
    return duckdb(f"CASE WHEN {found} {or_raise(problem)}", x=node.this, n=node.expressions[0])


def _sequence(start: exp.Expr, end: exp.Expr, step: exp.Expr | None) -> exp.Expr:
    unit = "INTERVAL 1 DAY" if start.is_type(*TIMES) else "1"
    step = step or duckdb(f"CASE WHEN x <= y THEN 1 ELSE -1 END * {unit}", x=start, y=end)
    series = "generate_series(x, y, n)"
    return duckdb(f"CAST({series} AS DATE[])" if start.is_type(T.DATE) else series, x=start, y=end, n=step)


def count_from_zero(tree: exp.Expr) -> None:
    """Changes, in place, each use of the index that a lambda is given."""
    for function in list(tree.find_all(exp.Lambda)):
        for index in function.expressions[1:] if isinstance(function.parent, exp.ArrayFilter | exp.Transform) else ():
            for use in list(function.this.find_all(exp.Identifier)):
                if use.name == index.name and not isinstance(use.parent, exp.Column):
                    from_zero = duckdb("n - 1", n=use)
                    from_zero.type = use.type
                    swap(use, from_zero)
                    from_zero.set("expressions", [use])
