"""Spark stops at the operand that settles an OR or an AND. DuckDB would go on, and might raise there."""

from sqlglot import exp

_CANNOT_RAISE = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Paren),
    *(exp.Not, exp.Connector, exp.Predicate),
)


def rewrite_logic(node: exp.Expr) -> exp.Expr:
    if not isinstance(node, exp.And | exp.Or) or type(node.parent) is type(node):
        return node
    is_and = isinstance(node, exp.And)
    operands = list(node.flatten(unnest=False))
    if _is_for_the_planner(node) or not any(map(_can_raise, operands[1:])):
        return node
    case = exp.case()
    for operand in map(exp.paren, operands[:-1]):
        case = case.when(exp.not_(operand) if is_and else operand, exp.Boolean(this=not is_and), copy=False)
    return case.else_(node.copy(), copy=False)


def _can_raise(operand: exp.Expr) -> bool:
    return not all(isinstance(part, _CANNOT_RAISE) for part in operand.walk())


def _is_for_the_planner(node: exp.Expr) -> bool:
    """It must see each operand of a filter, to join by it, and Spark promises no order there either."""
    user, are_ands = node.parent, isinstance(node, exp.And)
    while isinstance(user, exp.Paren | exp.Connector):
        user, are_ands = user.parent, are_ands and not isinstance(user, exp.Or)
    joins = isinstance(user, exp.Where) and user.parent is not None and user.parent.args.get("joins")
    return isinstance(user, exp.Join) or (isinstance(user, exp.Where) and (are_ands or bool(joins)))
