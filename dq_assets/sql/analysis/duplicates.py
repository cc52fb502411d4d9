"""Dropping duplicates: the keys by which a SELECT tells them, and the order in which its rows arrived."""

from collections.abc import Sequence
from dataclasses import replace

from dq_assets.sql.analysis.keys import canonical
from dq_assets.sql.analysis.scopes import Compilation, is_declared
from dq_assets.sql.typed.ordering import grouping_keys
from dq_assets.sql.typed.plans import Plan
from dq_assets.sql.typed.values import Dual, Over, Ref, Value, rewritten


def keys_of(values: Sequence[Value], qualify: Sequence[Value]) -> list[Value]:
    """The partition of its QUALIFY, or else all the values of a SELECT DISTINCT."""
    if qualify:
        window = next(part for part in qualify[0].walk() if isinstance(part.op, Over))
        assert isinstance(window.op, Over)
        return list(window.args[: window.op.partition])
    typed = (one.args[0] if isinstance(one.op, Dual) and not is_declared(one) else one for one in values)
    return [canonical(key) for one in typed for key in grouping_keys(one)]


def by_arrival(test: Value, plan: Plan, values: Sequence[Value], compilation: Compilation) -> Value:
    """A QUALIFY that keeps any one row of a key, as one that keeps the first. The values decide what that does not."""
    present = set(plan.columns)
    plain = (Value(Ref(one.name), one.type) for value in values for one in value.columns() if not one.type.is_nested)
    order = [*compilation.arrival_in(plan), *dict.fromkeys(one for one in plain if one.name in present)]

    def ordered(part: Value) -> Value | None:
        if not (isinstance(part.op, Over) and order):
            return None
        op = replace(part.op, order=("ASC NULLS FIRST",) * len(order))
        return Value(op, part.type, [*part.args[: op.partition], *order])

    return rewritten(test, ordered)
