"""Whether DuckDB may compute a WITH clause once for all its readers."""

from collections.abc import Iterator
from itertools import islice

from dq_assets.sql.typed import plans
from dq_assets.sql.typed.values import BY_CHANCE, CAN_FAIL, HAS_SUBQUERY, Subquery

_MOST_STEPS = 300
"""In all the copies of a clause. They double with each clause that reads another twice."""


def is_computed_by_each_reader(clause: plans.Clause) -> bool:
    """Spark computes a column only on the rows that a reader keeps, and it might raise on the others."""
    if clause.is_recursive:
        return False
    steps = list(islice(_steps(clause.plan), _MOST_STEPS))
    if len(steps) * clause.reads >= _MOST_STEPS or not _can_fail(clause.plan):
        return False
    return not any(value.traits & BY_CHANCE for step in steps for value in plans.values_of(step))


def _sources(plan: plans.Plan) -> list[plans.Plan]:
    if isinstance(plan, plans.ClauseScan):
        return [] if plan.clause.is_recursive else [plan.clause.plan]
    return [plan.source] if isinstance(plan, plans.With) else plans.sources_of(plan)


def _steps(plan: plans.Plan) -> Iterator[plans.Plan]:
    waiting = [plan]
    while waiting:
        yield (step := waiting.pop())
        parts = (part for value in plans.values_of(step) if value.traits & HAS_SUBQUERY for part in value.walk())
        waiting += [*_sources(step), *(part.op.plan for part in parts if isinstance(part.op, Subquery))]


def _can_fail(plan: plans.Plan) -> bool:
    """What goes into an aggregate is computed before a reader's filter, in Spark too."""
    added = plan.added if isinstance(plan, plans.Extend) else ()
    if any(value.traits & CAN_FAIL for _, value in added):
        return True
    return not isinstance(plan, plans.Group) and any(_can_fail(source) for source in _sources(plan))
