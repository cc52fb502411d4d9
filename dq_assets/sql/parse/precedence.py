"""Regroups operators by Spark's precedence, where sqlglot has another."""

from sqlglot import exp

from dq_assets.sql.parse.trees import swap

_LEVELS: dict[type[exp.Expr], int] = {
    **dict.fromkeys((exp.Add, exp.Sub, exp.DPipe), 6),
    **dict.fromkeys((exp.BitwiseLeftShift, exp.BitwiseRightShift), 5),
    **{exp.BitwiseAnd: 4, exp.BitwiseXor: 3, exp.BitwiseOr: 2},
    **dict.fromkeys((exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE), 1),
    **{exp.Intersect: 8, exp.Union: 7, exp.Except: 7},
}
_PREDICATES = (exp.Is, exp.In, exp.Between, exp.Like, exp.ILike, exp.RegexpLike)
_AFTER = ("with_", "order", "sort", "cluster", "distribute", "limit", "offset")


def regrouped(tree: exp.Expr) -> exp.Expr:
    """In place. The tree itself must be no operator."""
    for top in [node for node in tree.walk() if _is_link(node) and not _continues(node.parent, node)]:
        flat, waiting = [], [(top, False)]
        while waiting:
            node, is_open = waiting.pop()
            if is_open or not (node is top or _continues(node.parent, node)):
                flat.append(node)
            else:
                waiting += [(node.expression, False), (node, True), (node.this, False)]
        if len({type(link) for link in flat[1::2]}) > 1:
            _rejoin(top, flat)
    for comparison in [node for node in tree.walk() if _LEVELS.get(type(node)) == 1]:
        _put_under_predicate(comparison)
    return tree


def _put_under_predicate(comparison: exp.Expr) -> None:
    """`a = b IN (c)` is `(a = b) IN (c)`, which older versions of sqlglot have the other way."""
    top = predicate = comparison.expression
    while isinstance(predicate, exp.Not | exp.Escape):
        predicate = predicate.this
    if isinstance(predicate, _PREDICATES):
        swap(comparison, top)
        comparison.set("expression", predicate.this)
        predicate.set("this", exp.Paren(this=comparison))


def _is_link(node: exp.Expr | None) -> bool:
    return type(node) in _LEVELS


def _continues(parent: exp.Expr | None, node: exp.Expr) -> bool:
    if not (_is_link(parent) and _is_link(node) and node.arg_key in ("this", "expression")):
        return False
    return isinstance(parent, exp.SetOperation) == isinstance(node, exp.SetOperation) and not any(
        map(node.args.get, _AFTER)
    )


def _rejoin(top: exp.Expr, flat: list[exp.Expr]) -> None:
    """`flat` has operands with the operators between them."""
    place, after = exp.Paren(), {key: top.args.pop(key) for key in _AFTER if top.args.get(key)}
    swap(top, place)
    operands, links = [flat[0]], list[exp.Expr]()

    def close() -> None:
        link, right, left = links.pop(), operands.pop(), operands.pop()
        link.set("this", left)
        link.set("expression", right)
        operands.append(link)

    for link, operand in zip(flat[1::2], flat[2::2], strict=True):
        while links and _LEVELS[type(links[-1])] >= _LEVELS[type(link)]:
            close()
        links.append(link)
        operands.append(operand)
    while links:
        close()
    for key, clause in after.items():
        operands[0].set(key, clause)
    swap(place, operands[0])
