"""Which columns of a query cut it into parts that can each be computed from the input's rows with the same value."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlglot import exp

from dq_assets.sql.functions import calls_in
from dq_assets.sql.typed import plans
from dq_assets.sql.typed.values import Over, Ref, Value


class Cut(NamedTuple):
    """A stored table's column, in lower case."""

    table: str
    column: str


def cut_of(value: Value, plan: plans.Plan, inputs: Mapping[str, Cut]) -> Cut | None:
    """`inputs` has the cuts of the tables' columns, by their names in the plan.

    What is not known to be safe is none. The caller sees to it that a cut's table is read in no other place.
    """
    if not isinstance(value.op, Ref) or value.name not in inputs:
        return None
    step: plans.Plan | None = plan
    while step and not isinstance(step, plans.Scan):
        step = _source_apart(step, value)
    return inputs[value.name] if step else None


def _source_apart(plan: plans.Plan, column: Value) -> plans.Plan | None:
    """Where the column comes from, if rows that differ in it never meet in this step, and no join pads it with NULL."""
    match plan:
        case plans.Join() if plan.kind not in ("RIGHT", "FULL"):
            return plan.left if column.name in plan.left.columns else plan.right if plan.kind == "INNER" else None
        case plans.ClauseScan() if plan.clause.reads == 1:
            return plan.clause.plan
        case plans.With() if not any(clause.is_recursive for clause in plan.clauses):
            return plan.source
        case plans.Sort() if plan.limit is None and not plan.offset:
            return plan.source
        case plans.Group() if plan.sets is None:
            return plan.source
        case plans.Extend() if all(_keeps_apart(value, column) for _, value in plan.added):
            return plan.source
        case plans.Filter() | plans.Explode():
            return plan.source
    return None


def _keeps_apart(value: Value, column: Value) -> bool:
    if not isinstance(window := value.op, Over):
        return True
    end = len(value.args) - len(window.order)
    return column in value.args[end - window.partition : end]


def is_volatile(query: exp.Query) -> bool:
    """Whether it uses chance."""
    return bool(query.find(exp.TableSample) or calls_in(query, "chance"))
