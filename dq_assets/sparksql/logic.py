"""Spark stops at the operand that settles an OR or an AND. DuckDB would go on, and might raise there."""

from sqlglot import exp

from dq_assets.sparksql.templates import duckdb
from dq_assets.sparksql.trees import sharing

_CANNOT_RAISE = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Paren),
    *(exp.Not, exp.Connector, exp.Predicate),
)


def rewrite_logic(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Nullif):
        # DuckDB's is a macro for this, whose repeats no one would see.
        return duckdb("CASE WHEN x = y THEN NULL ELSE x END", x=node.this, y=node.expression)
    if not isinstance(node, exp.Connector) or not is_rewritten(node):
        return node
    is_and = isinstance(node, exp.And)
    operands = [sharing(exp.Paren, this=operand) for operand in node.flatten(unnest=False)]
    tests = [exp.Not(this=operand) if is_and else operand for operand in operands[:-1]]
    return sharing(exp.Case, ifs=[exp.If(this=test, true=exp.Boolean(this=not is_and)) for test in tests], default=node)


def is_rewritten(node: exp.Connector) -> bool:
    if not isinstance(node, exp.And | exp.Or) or type(node.parent) is type(node) or _is_for_the_planner(node):
        return False
    return any(map(_can_raise, list(node.flatten(unnest=False))[1:]))


def _can_raise(operand: exp.Expr) -> bool:
    return not all(isinstance(part, _CANNOT_RAISE) for part in operand.walk())


def _is_for_the_planner(node: exp.Expr) -> bool:
    """It must see each operand of a filter, to join by it, and Spark promises no order there either."""
    user, are_ands = node.parent, isinstance(node, exp.And)
    while isinstance(user, exp.Paren | exp.Connector):
        user, are_ands = user.parent, are_ands and not isinstance(user, exp.Or)
    joins = isinstance(user, exp.Where) and user.parent is not None and user.parent.args.get("joins")
    return isinstance(user, exp.Join) or (isinstance(user, exp.Where) and (are_ands or bool(joins)))
