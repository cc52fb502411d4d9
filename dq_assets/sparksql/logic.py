"""Spark stops at the operand that settles an OR or an AND. DuckDB would go on, and might raise there."""

from sqlglot import exp

_CANNOT_RAISE = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Paren),
    *(exp.Not, exp.Connector, exp.Predicate),
)
_FILTERS = (exp.Where, exp.Join, exp.Having, exp.Qualify)


def rewrite_logic(node: exp.Expr) -> exp.Expr:
    if not isinstance(node, exp.And | exp.Or) or type(node.parent) is type(node):
        return node
    is_and = isinstance(node, exp.And)
    operands = list(node.flatten(unnest=False))
    if (is_and and _only_filters(node)) or not any(map(_can_raise, operands[1:])):
        return node
    case = exp.case()
    for operand in map(exp.paren, operands[:-1]):
        case = case.when(exp.not_(operand) if is_and else operand, exp.Boolean(this=not is_and), copy=False)
    return case.else_(node.copy(), copy=False)


def _can_raise(operand: exp.Expr) -> bool:
    return not all(isinstance(part, _CANNOT_RAISE) for part in operand.walk())


def _only_filters(node: exp.Expr) -> bool:
    """There the planner must see each operand, to join by it, and Spark promises no order either."""
    user = node.parent
    while isinstance(user, exp.Paren | exp.And):
        user = user.parent
    return isinstance(user, _FILTERS)
