"""The steps and subqueries to which Sail has given other answers than Spark, or none."""

from collections.abc import Collection

from dq_assets.sql.errors import NotPortable
from dq_assets.sql.typed import plans
from dq_assets.sql.typed.constructors import operands
from dq_assets.sql.typed.values import CAN_FAIL, HAS_SUBQUERY, Aggregate, Literal, Over, Sql, Subquery, Value

_CORRELATED = "a subquery that reads outer columns in that way, for which there is a join"

_LONGEST, _FOR_A_TERM = 300_000, 200
"""Characters of one value's SQL, and how many more each name or constant in it allows. Sail hangs on a million."""


def refuse_long(sql: str, value: Value) -> str:
    """Unless it is long because the user's text is."""
    if len(sql) > _LONGEST and not value.traits & HAS_SUBQUERY:
        leaves = [arg.op for part in value.walk() for arg in part.args if not arg.args]
        spelled = sum(len(op.spelled) for op in leaves or [value.op] if isinstance(op, Literal))
        if len(sql) > _LONGEST + _FOR_A_TERM * len(leaves) + 4 * spelled:
            raise NotPortable(f"an expression of over {_LONGEST:,} characters once it is translated")
    return sql


def refuse_step(plan: plans.Plan) -> None:
    if isinstance(plan, plans.SetOperation) and plan.word in ("INTERSECT ALL", "EXCEPT ALL"):
        raise NotPortable(plan.word)
    if isinstance(plan, plans.With) and any(clause.is_recursive for clause in plan.clauses):
        raise NotPortable("WITH RECURSIVE")
    if isinstance(plan, plans.Group) and plan.sets and plan.sets[1:] and not plan.keys:
        raise NotPortable("GROUPING SETS that are all empty")


def refuse_join(join: plans.Join) -> None:
    if join.test and any(map(_outer_columns, _subqueries(join.test))):
        raise NotPortable(_CORRELATED)
    if join.is_lateral and _reads(join.right, join.left.columns):
        source = join.right
        while isinstance(source, plans.Extend):
            source = source.source
        if not isinstance(source, plans.Constants) or source.names or join.test or join.kind != "INNER":
            raise NotPortable("that kind of LATERAL join")


def refuse_subqueries(value: Value, is_filter: bool) -> None:
    """Only in a plain filter does Sail heed a NULL among the values of IN."""
    if not value.traits & HAS_SUBQUERY:
        return
    plain = set()
    for test in operands(value, "AND") if is_filter else ():
        if isinstance(test.op, Sql) and test.op.cluster == "NOT a":
            plain |= set() if _outer_columns(test.args[0]) else {id(test.args[0])}
        else:
            plain |= {id(one) for choice in operands(test, "OR") for one in operands(choice, "AND")}
    across_rows = [part for part in value.walk() if isinstance(part.op, Aggregate | Over)]
    if any(_outer_columns(one) for part in across_rows for one in _subqueries(part)):
        raise NotPortable(_CORRELATED)
    for part in _subqueries(value):
        op = part.op
        assert isinstance(op, Subquery)
        if op.kind.endswith(("ANY", "ALL")):
            raise NotPortable("ANY or ALL with a subquery")
        if op.tested and (id(part) not in plain or op.columns[1:]):
            raise NotPortable("IN or NOT IN with a subquery in that place, for which there is EXISTS")
        if op.aggregates or ((outer := _outer_columns(part)) and not _is_a_join(op, outer)):
            raise NotPortable(_CORRELATED)


def _subqueries(value: Value) -> list[Value]:
    return [part for part in value.walk() if isinstance(part.op, Subquery)]


def _outer_columns(value: Value) -> set[str]:
    if not isinstance(op := value.op, Subquery):
        return set()
    return {column.name for arg in value.args[op.tested :] for column in arg.columns()}


def _is_a_join(subquery: Subquery, outer: Collection[str]) -> bool:
    """Whether only its last filter reads outer columns, and with one total after it if it gives a value."""
    plan, is_scalar, is_total = subquery.plan, subquery.kind == "SCALAR", False
    while isinstance(plan, plans.Extend) or (is_scalar and isinstance(plan, plans.Group) and not plan.keys):
        if any(_has(value, outer) for value in plans.values_of(plan)):
            return False
        plan, is_total = plan.source, is_total or isinstance(plan, plans.Group)
    if not isinstance(plan, plans.Filter) or _reads(plan.source, outer) or is_total != is_scalar:
        return False
    links = [test for test in operands(plan.test, "AND") if _has(test, outer)]
    parts = [part for test in links for part in (test.args if is_key(test) else [test]) if _has(part, outer)]
    return (all(map(is_key, links)) or not is_scalar) and not any(part.traits & CAN_FAIL for part in parts)


def is_key(test: Value) -> bool:
    return isinstance(test.op, Sql) and test.op.cluster == "a = b"


def _has(value: Value, columns: Collection[str]) -> bool:
    return any(column.name in columns for column in value.columns())


def _reads(plan: plans.Plan, columns: Collection[str]) -> bool:
    own = any(_has(value, columns) for value in plans.values_of(plan))
    return own or any(_reads(source, columns) for source in plans.sources_of(plan))
