"""GROUP BY, with ROLLUP, CUBE and GROUPING SETS, and what may be selected beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, product
from math import prod

from sqlglot import exp

from dq_assets.sql.analysis import expressions, selects, sorting
from dq_assets.sql.analysis.keys import canonical, is_commuted
from dq_assets.sql.analysis.scopes import Column, Columns, Scope, is_declared, only_with
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.typed.constructors import case, conversion, literal, not_null, null, sql
from dq_assets.sql.typed.datatypes import BIGINT, STRING, TINYINT
from dq_assets.sql.typed.ordering import grouping_keys
from dq_assets.sql.typed.plans import Group, Named, Plan
from dq_assets.sql.typed.values import (
    HAS_AGGREGATE,
    HAS_SUBQUERY,
    Aggregate,
    Dual,
    Logic,
    Ref,
    Shared,
    Value,
    rewritten,
)

MOST_SETS = 4096
GROUPING, GROUPING_ID = "grouping(a)", "grouping_id()"
"""The templates of the two aggregates that are about the keys."""
_OF_SETS = {"rollup": exp.Rollup, "cube": exp.Cube, "grouping_sets": exp.GroupingSets}


@dataclass(frozen=True)
class Keys:
    values: Sequence[Value]
    sets: Sequence[Sequence[Value]] | None = None


def clause_of(select: exp.Select, columns: Sequence[Column], scope: Scope) -> Keys | None:
    if (group := select.args.get("group")) is None:
        return None
    only_with(group, "expressions", *_OF_SETS, "all")
    if group.args.get("all") and "all" in scope.columns.by_name:
        return Keys([expressions.named(["all"], scope)])
    if group.args.get("all"):
        return Keys([selects.per_row(one.value, "GROUP BY") for one in columns if not one.value.traits & HAS_AGGREGATE])

    def key(node: exp.Expr) -> Value:
        value = sorting.at_position(node, columns, "GROUP BY") or expressions.value_of(node, scope)
        return selects.per_row(value, "GROUP BY")

    def keys(node: exp.Expr) -> list[Value]:
        return [key(one) for one in (node.iter_expressions() if isinstance(node, exp.Tuple | exp.Paren) else [node])]

    def sets(node: exp.Expr) -> list[list[Value]]:
        if isinstance(node, exp.GroupingSets):
            return [one for item in node.expressions for one in sets(item)]
        if isinstance(node, exp.Rollup | exp.Cube):
            return _subsets([keys(one) for one in node.expressions or group.expressions], isinstance(node, exp.Cube))
        return [keys(node)]

    # After WITH, or with no comma before it, such a clause is about the keys that are listed.
    after = [one for clause in _OF_SETS for one in group.args.get(clause) or ()]
    if not after and not any(isinstance(one, tuple(_OF_SETS.values())) for one in group.expressions):
        return Keys(keys(group.expressions[0]) if len(group.expressions) == 1 else list(map(key, group.expressions)))
    factors = [sets(one) for one in after or group.expressions]
    _verify_count(prod(map(len, factors)))
    combined = [list(chain(*parts)) for parts in product(*factors)]
    if any(one.is_literal and one.type != STRING for own in combined for one in own):
        # Spark then makes NULL of that number wherever the SELECT has it.
        raise Unsupported("a constant as a key of a ROLLUP, a CUBE or GROUPING SETS", "Select it in a subquery first.")
    listed = [one for node in group.expressions for one in keys(node)] if after else []
    return Keys(list(dict.fromkeys(chain(listed, *combined))), combined)


def _subsets(units: Sequence[Sequence[Value]], is_cube: bool) -> list[list[Value]]:
    _verify_count(2 ** len(units) if is_cube else len(units))
    sizes = range(len(units), -1, -1)
    return [list(chain(*some)) for size in sizes for some in (combinations(units, size) if is_cube else [units[:size]])]


def _verify_count(count: int) -> None:
    if count > MOST_SETS:
        raise Invalid(f"groups by over the limit of {MOST_SETS:,} sets of keys. List those needed in GROUPING SETS.")


def for_having(scope: Scope, columns: Sequence[Column], group: Keys | None) -> Scope:
    """There a name is a key if it can be, and else one of the SELECT's columns."""
    keys = set(group.values if group else ())
    taken = {column.name.lower() for column in scope.columns.listed if column.value in keys}
    return replace(
        scope, preferred=Columns([replace(one, table=()) for one in columns if one.name.lower() not in taken])
    )


def for_qualify(scope: Scope, columns: Sequence[Column]) -> Scope:
    """There a name is one of the SELECT's columns if it can be."""
    return for_having(scope, columns, None)


def grouped(
    plan: Plan, group: Keys, parts: Sequence[Sequence[Value]], scope: Scope, clause: str = "GROUP BY"
) -> tuple[Plan, list[list[Value]]]:
    """The grouped rows, and the values in terms of their columns."""
    compilation, hidden = scope.compilation, set(plan.columns)
    keys = list(dict.fromkeys(group.values))
    each = [
        grouping_keys(key) if group.sets is None and is_declared(key) else grouping_keys(_typed(key)) for key in keys
    ]
    plan, flat = compilation.computed(plan, map(canonical, chain(*each)))
    refs, waiting = dict[Value, Value](), iter(flat)
    aggregates: dict[Value, Value] = {}

    def column_for(aggregate: Value) -> Value:
        if aggregate not in aggregates:
            aggregates[aggregate] = compilation.column_for(aggregate)
        return aggregates[aggregate]

    for key, own in zip(keys, each, strict=True):
        typed, *unread = (next(waiting) for _ in own)
        refs[key] = refs[key.args[0] if isinstance(key.op, Shared) else key] = typed
        if not isinstance(key.op, Dual):
            continue
        # One spelling stands for all of that value.
        text = column_for(Value(Aggregate("min(a)", "min(a)", is_bound=True), STRING, [key.args[1]]))
        if group.sets is None:
            typed = conversion(typed, unread[0], f"cannot be cast to {key.type}") if unread else typed
            refs[key], refs[key.args[0]], refs[key.args[1]] = key.with_args([typed, text]), typed, text
        else:
            refs[key.args[0]] = typed
            refs.setdefault(key.args[1], case(not_null(typed), text))

    if group.sets is not None:
        refs |= {key: null(key.type) for key in set(keys).difference(*group.sets)}

    alike: dict[int, list[Value]] = {}
    for key in refs:
        alike.setdefault(key.terms, []).append(key)

    def grouping(key: Value) -> Value:
        if group.sets is None or key not in refs:
            raise Invalid("calls grouping on what is no key of a ROLLUP, a CUBE or GROUPING SETS. Give it such a key.")
        if not any(key in own for own in group.sets):
            return literal(1, TINYINT)
        return column_for(Value(Aggregate(GROUPING, GROUPING, is_bound=True), TINYINT, [refs[key]]))

    def lift(value: Value) -> Value | None:
        op = value.op
        if value in refs and (value.args or not value.is_literal or group.sets is not None):
            return refs[value]
        if value.args and (same := next((key for key in alike.get(value.terms, ()) if is_commuted(key, value)), None)):
            return refs[same]
        if isinstance(op, Aggregate) and op.duckdb == GROUPING_ID:
            if group.sets is None:
                raise Invalid("calls grouping_id with no ROLLUP, CUBE or GROUPING SETS. Remove it.")
            total = literal(0, BIGINT)
            for bit in map(grouping, value.args or keys):
                total = sql(BIGINT, "a * 2 + b", total, bit, cluster="a * 2 + b")
            return total
        if isinstance(op, Aggregate):
            return grouping(value.args[0]) if op.duckdb == GROUPING else column_for(value)
        if isinstance(op, Logic):
            # A key such as `a AND b` has become a part of one flat `a AND b AND c`.
            for key in (one for one in keys if one.op == op and one.args == value.args[: len(one.args)]):
                return Value(
                    op, value.type, [refs[key], *(rewritten(one, lift) for one in value.args[len(key.args) :])]
                )
        if isinstance(op, Ref) and op.name in hidden:
            name = next((one.name for one in scope.columns.listed if value in (one.value, *one.value.args[1:])), "")
            raise Invalid(
                f'uses the column "{name}", which is neither in its {clause} nor in an aggregate. '
                "Add it there, or use max or any_value of it."
            )
        return None

    lifted = [[rewritten(value, lift) for value in part] for part in parts]
    sets = None if group.sets is None else [list(dict.fromkeys(refs[key] for key in own)) for own in group.sets]
    named: list[Named] = []
    for aggregate, ref in aggregates.items():
        if isinstance(aggregate.op, Aggregate) and aggregate.op.distinct and aggregate.traits & HAS_SUBQUERY:
            # DuckDB orders such a one only by its argument, and takes two copies of a subquery for two values.
            given = list(dict.fromkeys(aggregate.args))
            plan, columns = compilation.computed(plan, given)
            aggregate = aggregate.with_args([columns[given.index(arg)] for arg in aggregate.args])
        named.append((ref, aggregate))
    return Group(plan, list(dict.fromkeys(flat if sets is None else chain(*sets))), named, sets), lifted


def _typed(key: Value) -> Value:
    return key.args[0] if isinstance(key.op, Dual) else key
