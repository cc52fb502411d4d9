"""A query inside an expression."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sparksql.analysis import expressions, queries
from dq_assets.sparksql.analysis.scopes import Rows, Scope
from dq_assets.sparksql.coercion import comparable
from dq_assets.sparksql.datatypes import BOOLEAN, Type
from dq_assets.sparksql.plans import Plan
from dq_assets.sparksql.problems import Invalid
from dq_assets.sparksql.values import Subquery, Value


def scalar(node: exp.Expr, scope: Scope) -> Value:
    rows, outer = _rows(node, scope)
    if len(rows.columns) != 1:
        raise Invalid(f"has a subquery of {len(rows.columns)} columns where one value is needed. Select one.")
    plan, columns = scope.compilation.computed(rows.plan, [rows.columns[0].value])
    return _value("SCALAR", columns[0].type, plan, columns, outer, node)


def exists(node: exp.Expr, scope: Scope) -> Value:
    rows, outer = _rows(node, scope)
    return _value("EXISTS", BOOLEAN, rows.plan, [], outer, node)


def among(node: exp.Expr, scope: Scope) -> Value:
    """IN with a subquery."""
    rows, outer = _rows(node.args["query"], scope)
    is_listed = isinstance(node.this, exp.Tuple) and len(rows.columns) > 1
    tested = [expressions.value_of(one, scope) for one in (node.this.expressions if is_listed else [node.this])]
    if len(tested) != len(rows.columns):
        raise Invalid(f"tests {len(tested)} value(s) with IN against {len(rows.columns)} column(s). Make them as many.")
    pairs = [comparable([one, column.value]) for one, column in zip(tested, rows.columns, strict=True)]
    plan, columns = scope.compilation.computed(rows.plan, [listed for _, listed in pairs])
    return _value("IN", BOOLEAN, plan, columns, [*(one for one, _ in pairs), *outer], node.args["query"])


def _rows(node: exp.Expr, scope: Scope) -> tuple[Rows, list[Value]]:
    """With the outer columns that it reads."""
    outer = replace(scope, outer_reads=[])
    return queries.rows_of(node, outer), list(dict.fromkeys(outer.outer_reads))


def _value(
    kind: str, dtype: Type, plan: Plan, columns: Sequence[Value], args: Sequence[Value], node: exp.Expr
) -> Value:
    return Value(Subquery(kind, plan, tuple(columns), node), dtype, args)
