"""Making columns of what aggregates and windows are given.

Sail names an aggregate by its text without the casts, and fails where two names are the same. Nor can it always order a
window by a calculation.
"""

from collections.abc import Iterator
from dataclasses import replace

from dq_assets.sql.typed import plans
from dq_assets.sql.typed.values import Aggregate, Over, Ref, Value


def with_plain_operands(plan: plans.Plan, numbers: Iterator[int]) -> plans.Plan:
    columns: dict[Value, Value] = {}

    def column(operand: Value) -> Value:
        if isinstance(operand.op, Ref) or operand.is_literal:
            return operand
        if operand not in columns:
            columns[operand] = Value(Ref(f"_dq_o{next(numbers)}"), operand.type)
        return columns[operand]

    def plain(value: Value) -> Value:
        return value.with_args(list(map(column, value.args))) if isinstance(value.op, Aggregate | Over) else value

    if not isinstance(plan, plans.Group | plans.Extend):
        return plan
    named = [(ref, plain(value)) for ref, value in (plan.added if isinstance(plan, plans.Extend) else plan.aggregates)]
    if not columns:
        return plan
    source = plans.Extend(plan.source, [(ref, operand) for operand, ref in columns.items()])
    return (
        plans.Extend(source, named)
        if isinstance(plan, plans.Extend)
        else replace(plan, source=source, aggregates=named)
    )
