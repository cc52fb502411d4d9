"""The steps and subqueries to which Sail has given other answers than Spark."""

from dq_assets.sparksql import plans
from dq_assets.sparksql.building import operands
from dq_assets.sparksql.problems import NotPortable
from dq_assets.sparksql.values import HAS_SUBQUERY, Sql, Subquery, Value


def refuse_step(plan: plans.Plan) -> None:
    if isinstance(plan, plans.SetOperation) and plan.word in ("INTERSECT ALL", "EXCEPT ALL"):
        raise NotPortable(plan.word)
    if isinstance(plan, plans.With) and any(clause.is_recursive for clause in plan.clauses):
        raise NotPortable("WITH RECURSIVE")


def refuse_subqueries(value: Value, is_filter: bool) -> None:
    """Only in a plain filter does Sail heed a NULL among the values of IN."""
    if not value.traits & HAS_SUBQUERY:
        return
    plain = set()
    for test in operands(value, "AND") if is_filter else ():
        if isinstance(test.op, Sql) and test.op.cluster == "NOT a":
            inner = test.args[0]
            is_correlated = isinstance(inner.op, Subquery) and len(inner.args) > len(inner.op.columns)
            plain |= set() if is_correlated else {id(inner)}
        else:
            plain |= {id(one) for choice in operands(test, "OR") for one in operands(choice, "AND")}
    for part in value.walk():
        if (
            isinstance(part.op, Subquery)
            and part.op.kind.endswith("IN")
            and (id(part) not in plain or part.op.columns[1:])
        ):
            raise NotPortable("IN or NOT IN with a subquery in that place, for which there is EXISTS")
