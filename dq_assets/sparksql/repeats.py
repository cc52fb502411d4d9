"""Computing an argument once where its translation, or DuckDB itself, would repeat it at each level of nesting."""

from sqlglot import exp

from dq_assets.sparksql.logic import is_rewritten
from dq_assets.sparksql.templates import NOT_IN_A_LAMBDA, typed
from dq_assets.sparksql.trees import swap

_FEW_COPIES = 8
_NAME = "_dq_once"
_REPEAT_ANY = (
    *(exp.Overlay, exp.Substring, exp.Left, exp.Right, exp.ConcatWs, exp.JSONExtractScalar),
    *(exp.GenerateSeries, exp.ArrayAppend, exp.ArrayPrepend, exp.Mod, exp.SafeDivide, exp.NextDay),
)


def name_repeats(tree: exp.Expr) -> None:
    """Changes a typed tree in place, and only where one such node is within several others."""
    copies: dict[int, int] = {}
    for node in reversed(list(tree.walk(bfs=False))):
        if isinstance(node, exp.Connector) and type(node.parent) is not type(node):
            copies[id(node)] = _name_in_chain(node, copies)
            continue
        repeated, times = _repeated(node)
        heaviest = max(repeated, key=lambda part: copies.get(id(part), 1), default=None)
        most = max((copies.get(id(part), 1) for part in node.iter_expressions()), default=1)
        within = copies.get(id(heaviest), 1)
        if heaviest and within > 1 and within * times > _FEW_COPIES and (named := computed_once(heaviest, node)):
            copies[id(named)] = most
        else:
            copies[id(node)] = max(most, within * times)


def computed_once(operand: exp.Expr, user: exp.Expr) -> exp.Expr | None:
    """Puts `get(transform(array(operand), name -> user), 0)` in the place of `user`, if that can be in a lambda."""
    others = user.walk(prune=lambda node: node is operand)
    if (
        not user.parent
        or isinstance(user.parent, exp.Table | exp.Escape)
        or any(isinstance(node, NOT_IN_A_LAMBDA) for node in others if node is not operand)
    ):
        return None
    if user.find(exp.UDTF):
        return None
    name, unknown = exp.to_identifier(_NAME), exp.DataType.build("UNKNOWN")
    named = typed(exp.Anonymous(this="get"), user.type or unknown)
    swap(operand, typed(name.copy(), operand.type or unknown))
    swap(user, named)
    mapped = exp.Transform(this=exp.Array(expressions=[operand]), expression=exp.Lambda(this=user, expressions=[name]))
    named.set("expressions", [mapped, exp.Literal.number(0)])
    return named


def _repeated(node: exp.Expr) -> tuple[list[exp.Expr], int]:
    """The operands that are always computed and may be repeated, and about how often."""
    if isinstance(node, exp.Case) and node.this:
        return [node.this], len(node.args["ifs"])
    if isinstance(node, exp.DecodeCase):
        return node.expressions[:1], len(node.expressions)
    if isinstance(node, exp.In) and node.expressions and not isinstance(node.this, exp.Tuple | exp.Struct):
        return [node.this], 2
    if isinstance(node, exp.Like | exp.ILike) and isinstance(node.expression, exp.Any | exp.All):
        return [node.this], 3
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.FromJson):
        return [node.this.this], 4
    if isinstance(node, exp.Cast) and node.this.is_type("STRUCT"):
        return [node.this], 4
    return (list(node.iter_expressions()), 2) if isinstance(node, _REPEAT_ANY) else ([], 1)


def _name_in_chain(chain: exp.Connector, copies: dict[int, int]) -> int:
    """The last operand is written once. So one that is heavy becomes that, with those after it in its lambda."""
    operands = list(chain.flatten(unnest=False))
    counts = [copies.get(id(operand), 1) for operand in operands]
    most, at = max(counts), counts.index(max(counts))
    if at == len(operands) - 1 or not is_rewritten(chain):
        return most
    if most < _FEW_COPIES or any(later.find(*NOT_IN_A_LAMBDA) for later in operands[at + 1 :]):
        return 2 * most
    rest = _joined(chain, operands[at:])
    chain.set("this", _joined(chain, operands[:at]) if at else typed(exp.Boolean(this=chain.key == "and"), "BOOLEAN"))
    chain.set("expression", exp.Paren(this=rest))
    computed_once(operands[at], rest)
    return most


def _joined(like: exp.Connector, operands: list[exp.Expr]) -> exp.Expr:
    if not operands[1:]:
        return operands[0]
    middle = len(operands) // 2
    halves = _joined(like, operands[:middle]), _joined(like, operands[middle:])
    return typed(type(like)(this=halves[0], expression=halves[1]), "BOOLEAN")
