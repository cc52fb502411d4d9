"""A query inside an expression."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sql.analysis import expressions, queries
from dq_assets.sql.analysis.keys import canonical
from dq_assets.sql.analysis.scopes import Rows, Scope, shown_sql
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.lineage.untyped_text import is_choice, origins_of
from dq_assets.sql.typed.coercion import comparable
from dq_assets.sql.typed.constructors import coalesce, literal, negated
from dq_assets.sql.typed.datatypes import BOOLEAN, Type
from dq_assets.sql.typed.ordering import as_keys
from dq_assets.sql.typed.plans import Plan
from dq_assets.sql.typed.values import HAS_AGGREGATE, Aggregate, Origin, Subquery, Value, rewritten

_SIGNS = ("=", "<>", "<", "<=", ">", ">=")


def scalar(node: exp.Expr, scope: Scope) -> Value:
    rows, outer = _rows(node, scope)
    if len(rows.columns) != 1:
        raise Invalid(f"has a subquery of {len(rows.columns)} columns where one value is needed. Select one.")
    value = rows.columns[0].value
    plan, columns = scope.compilation.computed(rows.plan, value.args if is_choice(value) else [value])
    parts = [
        _value(Subquery("SCALAR", plan, (one,), (node, at), origins=_unplaced(one)), one.type, [], outer)
        for at, one in enumerate(columns)
    ]
    return value.with_args(parts) if is_choice(value) else parts[0]


def exists(node: exp.Expr, scope: Scope) -> Value:
    rows, outer = _rows(node, scope)
    return _value(Subquery("EXISTS", rows.plan, (), node), BOOLEAN, [], outer)


def among(node: exp.Expr, query: exp.Expr, scope: Scope) -> Value:
    """IN with a subquery. In Spark it is never NULL: where SQL has NULL, both IN and NOT IN are false."""
    rows, outer = _rows(query, scope)
    is_listed = isinstance(node.this, exp.Tuple) and len(rows.columns) > 1
    tested = [expressions.value_of(one, scope) for one in (node.this.expressions if is_listed else [node.this])]
    if len(tested) != len(rows.columns):
        raise Invalid(f"tests {len(tested)} value(s) with IN against {len(rows.columns)} column(s). Make them as many.")
    pairs = [comparable(as_keys(one, column.value)) for one, column in zip(tested, rows.columns, strict=True)]
    plan, columns = scope.compilation.computed(rows.plan, [canonical(listed) for _, listed in pairs])
    is_negated, around = bool(node.args.get("negate")) or isinstance(node, exp.NEQ), node.parent
    while isinstance(around, exp.Not | exp.Paren | exp.And | exp.Or):
        is_negated, around = is_negated != isinstance(around, exp.Not), around.parent
    op = Subquery("MAYBE IN" if is_negated else "IN", plan, tuple(columns), query)
    test = _value(op, BOOLEAN, [canonical(one) for one, _ in pairs], outer)
    return (
        test if isinstance(around, exp.Where | exp.Having | exp.Join) else coalesce(test, literal(is_negated, BOOLEAN))
    )


def quantified(node: exp.Expr, operator: str, scope: Scope) -> Value:
    """Such as `> ALL (SELECT ...)`, which Spark does not have."""
    query, is_all = node.expression.this, isinstance(node.expression, exp.All)
    if operator == ("<>" if is_all else "="):
        return negated(among(node, query, scope)) if is_all else among(node, query, scope)
    rows, outer = _rows(query, scope)
    tested, *listed = comparable([expressions.value_of(node.this, scope), *(one.value for one in rows.columns)])
    if listed[1:] or tested.type.is_nested or tested.is_untyped or listed[0].is_untyped or operator not in _SIGNS:
        raise Unsupported(shown_sql(node), "Compare with the subquery's max or min, or use EXISTS.")
    plan, columns = scope.compilation.computed(rows.plan, listed)
    op = Subquery(f"{operator} {'ALL' if is_all else 'ANY'}", plan, tuple(columns), query)
    return _value(op, BOOLEAN, [tested], outer)


def with_outer_aggregates(test: Value, plan: Plan, outer: Scope) -> Value:
    """An aggregate of nothing but outer columns is one of the outer query."""

    def lift(value: Value) -> Value | None:
        read = value.columns() if isinstance(value.op, Aggregate) else []
        if not read or any(column.name in plan.columns or column not in outer.outer_reads for column in read):
            return None
        for column in dict.fromkeys(read):
            outer.outer_reads.remove(column)
        outer.outer_aggregates.append((outer.compilation.column_for(value), value))
        return outer.outer_aggregates[-1][0]

    return rewritten(test, lift) if test.traits & HAS_AGGREGATE else test


def _unplaced(column: Value) -> tuple[Origin, ...] | None:
    origins = origins_of(column)
    return origins and tuple(replace(one, place=None) for one in origins)


def _rows(node: exp.Expr, scope: Scope) -> tuple[Rows, Scope]:
    """With the scope that has gathered what it reads from around it."""
    outer = replace(scope, outer_reads=[], outer_aggregates=[])
    return queries.rows_of(node, outer), outer


def _value(op: Subquery, dtype: Type, tested: Sequence[Value], outer: Scope) -> Value:
    op = replace(op, aggregates=tuple(ref.name for ref, _ in outer.outer_aggregates))
    return Value(op, dtype, [*tested, *dict.fromkeys(outer.outer_reads), *(one for _, one in outer.outer_aggregates)])
