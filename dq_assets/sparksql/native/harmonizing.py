"""Giving values that meet one type, as Spark does.

Sail would make a decimal of a double beside one, and so round it; and it counts a date beside a time in nanoseconds.
"""

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from dq_assets.sparksql.casting import INSTANTS, INTEGERS, T
from dq_assets.sparksql.places import sides_of
from dq_assets.sparksql.templates import typed
from dq_assets.sparksql.trees import swap

_WHOLE, _DECIMAL, _SINGLE, _DOUBLE, _DATE, _INSTANT = range(1, 7)
_SORT = "dq_sort"
_CHOOSE = (exp.Coalesce, exp.Greatest, exp.Least, exp.Nullif, exp.Add, exp.Sub, exp.Mul, exp.Mod, exp.Array)
_COMPARE = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between, exp.In)
_KEEP = (
    *(exp.Paren, exp.Alias, exp.Neg, exp.Abs, exp.Round, exp.Try, exp.Sum, exp.Min, exp.Max, exp.Window, exp.Filter),
    *(exp.Lag, exp.Lead, exp.First, exp.Last, exp.FirstValue, exp.LastValue, exp.ArgMax, exp.ArgMin),
)


def harmonize(tree: exp.Expr) -> None:
    """Changes a typed tree in place."""
    if not isinstance(tree, exp.Query):
        return _sort_all(tree, None)
    for scope in traverse_scope(tree):
        if isinstance(scope.expression, exp.SetOperation):
            for columns in zip(*(side.selects for side in sides_of(scope.expression)), strict=False):
                sort = _unify([column.unalias() for column in columns])
                columns[0].meta[_SORT] = sort
        else:
            _sort_all(scope.expression, scope)


def is_float(node: exp.Expr) -> bool:
    """sqlglot takes 1.5, and a decimal times it, for a double."""
    return _sort_of(node) in (_SINGLE, _DOUBLE)


def _sort_all(root: exp.Expr, scope: Scope | None) -> None:
    for node in reversed(list(root.walk(bfs=False, prune=lambda one: one is not root and isinstance(one, exp.Query)))):
        if isinstance(node, exp.Column) and scope and isinstance(source := scope.sources.get(node.table), Scope):
            given = source.expression.selects if isinstance(source.expression, exp.Query) else []
            node.meta[_SORT] = next((_sort_of(one) for one in given if one.alias_or_name == node.name), None)
        elif isinstance(node, exp.Subquery) and isinstance(inner := node.unnest(), exp.Query):
            node.meta[_SORT] = _sort_of(inner.selects[0])
        elif isinstance(node, _COMPARE):
            listed = [query.unnest().selects[0].unalias()] if (query := node.args.get("query")) else []
            _unify([*(one for one in node.iter_expressions() if one is not query), *listed])
        elif isinstance(node, _CHOOSE) or (isinstance(node, exp.Anonymous) and node.name.lower() == "pmod"):
            node.meta[_SORT] = _unify(list(node.iter_expressions()), is_result=True)
        elif isinstance(node, exp.Case | exp.If) and node.arg_key != "ifs":
            branches = node.args["ifs"] if isinstance(node, exp.Case) else [node]
            if isinstance(node, exp.Case) and node.this:
                _unify([node.this, *(one.this for one in branches)])
            last = node.args.get("default") or node.args.get("false")
            node.meta[_SORT] = _unify([*(one.args["true"] for one in branches), *filter(None, [last])])
        elif isinstance(node, exp.ConcatWs):
            for part in [one for one in node.expressions if is_float(one)]:
                _wrap(part, "TEXT")
        elif isinstance(node, _KEEP):
            node.meta[_SORT] = _sort_of(node.this)
        elif isinstance(node, exp.Anonymous | exp.Dot | exp.Bracket) and node.is_type(*INSTANTS) and node.parent:
            # That gives it the session's zone.
            _wrap(node, "TIMESTAMPTZ")


def _unify(values: list[exp.Expr], is_result: bool = False) -> int | None:
    sorts = {sort for value in values if (sort := _sort_of(value))}
    are_times = {_DATE, _INSTANT} <= sorts
    if are_times or (len(sorts) > 1 and max(sorts) in (_SINGLE, _DOUBLE)):
        to = "TIMESTAMPTZ" if are_times else "DOUBLE"
        for value in (one for one in values if _sort_of(one) and (are_times or _sort_of(one) != _DOUBLE)):
            _wrap(value, to)
        return _INSTANT if are_times else _DOUBLE
    return None if is_result and _DATE in sorts else max(sorts, default=None)


def _wrap(value: exp.Expr, to: str) -> None:
    wrapper = typed(exp.Cast(to=exp.DataType.build(to)), to)
    swap(value, wrapper)
    wrapper.set("this", value)


def _sort_of(node: exp.Expr) -> int | None:
    if sort := node.meta.get(_SORT):
        return int(sort)
    if isinstance(node, exp.Literal) and node.is_number:
        return _WHOLE if node.is_int else _DOUBLE if "e" in node.name.lower() else _DECIMAL
    if isinstance(node, exp.Div | exp.SafeDivide | exp.Avg):
        return _DOUBLE
    kinds = {_WHOLE: INTEGERS, _DECIMAL: [T.DECIMAL], _SINGLE: [T.FLOAT], _DOUBLE: [T.DOUBLE], _DATE: [T.DATE]}
    return next((sort for sort, types in {**kinds, _INSTANT: INSTANTS}.items() if node.is_type(*types)), None)
