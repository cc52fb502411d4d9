"""Keeping the decimal places of values that get one type, as in a CASE or a UNION.

Beside a decimal of 38 digits, which every sum is, DuckDB rounds one that has more places. Its addition keeps them. So
the wide one has a zero added to it, in the type of each of the others.
"""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence

from sqlglot import exp

from dq_assets.sparksql.casting import T
from dq_assets.sparksql.limits import Growth
from dq_assets.sparksql.templates import duckdb
from dq_assets.sparksql.trees import swap

_CHOOSES = (exp.Case, exp.If, exp.Nvl2, exp.DecodeCase, exp.Coalesce, exp.Greatest, exp.Least, exp.Array)
_SHIFTS = (exp.Lag, exp.Lead)
_FEW = 8
"""Of more values than this, one stands for all that surely have its type."""
_SMALL = 200
"""A choice or a sum of more nodes than this is stood for by its operands."""


def keep_places(tree: exp.Expr, growth: Growth) -> bool:
    """Changes a typed tree in place, and says whether it did. Some of its parts are then shared."""
    nodes = list(tree.walk(bfs=False))
    if not any(map(_has_wide_type, nodes)):
        return False
    clauses = {node.alias for node in nodes if isinstance(node, exp.CTE)}
    items = (node for node in nodes if isinstance(node, exp.Table | exp.Subquery | exp.UDTF))
    derived = {item.alias_or_name for item in items if not isinstance(item, exp.Table) or item.name in clauses} - {""}
    for node in reversed(nodes):
        if _is_choice(node):
            _widen_choices(node, derived, growth)
        elif isinstance(node, exp.SetOperation) and not (isinstance(node.parent, exp.SetOperation) or _recurs(node)):
            _widen_sides(list(sides_of(node)), derived)
        growth.verify(node)
    return True


def _widen_choices(node: exp.Expr, derived: Collection[str], growth: Growth) -> None:
    values = list(filter(_is_decimal, _choices(node)))
    likes = [(at, like) for at, value in enumerate(values) for like in _stand_ins(value, growth)]
    if len(likes) > _FEW:
        likes = [(-1, like) for like in {_shape(like, derived): like for _, like in likes}.values()]
    _widen(values, likes)


def _widen_sides(sides: Sequence[exp.Select], derived: Collection[str]) -> None:
    widenings = []
    for at, columns in enumerate(zip(*(side.selects for side in sides), strict=False)):
        values = {n: column.unalias() for n, column in enumerate(columns) if _is_decimal(column.unalias())}
        if any(map(_is_wide, values.values())):
            likes = list(enumerate(values))
            if len(likes) > _FEW:
                likes = [(-1, n) for n in {_shape(value, derived, n): n for n, value in values.items()}.values()]
            widenings.append((list(values.values()), [(own, _column_of(sides[n], at)) for own, n in likes]))
    for widened, stand_ins in widenings:
        _widen(widened, stand_ins)


def _widen(values: Sequence[exp.Expr], likes: Sequence[tuple[int, exp.Expr]]) -> None:
    """Each of `likes` has a type of the value at its position, or of any at -1. It is never computed."""
    for at, value in enumerate(values):
        others = {f"y{n}": like for n, (own, like) in enumerate(likes) if own != at}
        if others and _is_wide(value):
            widened = duckdb(" + ".join(["x", *(f"cast_to_type(0, {name})" for name in others)]), x=value, **others)
            widened.type = value.type
            widened.meta[__name__] = True
            swap(value, widened)


def _stand_ins(value: exp.Expr, growth: Growth) -> list[exp.Expr]:
    """What has its decimal places, without the zeros that were added within it. Those would double at each level."""
    if value.meta.get(__name__):
        return _stand_ins(value.expressions[0], growth)
    keeps_places = _is_choice(value) or isinstance(value, exp.Paren | exp.Add | exp.Sub | exp.Neg | exp.Abs)
    if growth.verify(value) <= _SMALL or not keeps_places or isinstance(value, exp.Array):
        return [value]
    return [like for one in _choices(value) if _is_decimal(one) for like in _stand_ins(one, growth)]


def _shape(value: exp.Expr, derived: Collection[str], side: int = 0) -> Hashable:
    """Equal for values that have one type in DuckDB. sqlglot is sure only of a cast's, and a stored column's."""
    if isinstance(value, exp.Cast):
        return value.to.sql()
    if isinstance(value, exp.Column) and value.type and value.table not in derived:
        return value.type.sql()
    if isinstance(value, exp.Literal):
        return value.is_string, re.sub(r"\d", "0", value.name)
    if isinstance(value, exp.Paren | exp.Neg | exp.Abs | exp.Add | exp.Sub | exp.Mul | exp.Sum | exp.Min | exp.Max):
        return value.key, *(_shape(part, derived, side) for part in value.iter_expressions())
    return side, value


def _is_choice(node: exp.Expr) -> bool:
    return isinstance(node, (*_CHOOSES, *_SHIFTS)) and node.arg_key != "ifs"


def _choices(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, exp.Case):
        return [*(branch.args["true"] for branch in node.args["ifs"]), *filter(None, [node.args.get("default")])]
    if isinstance(node, exp.DecodeCase):
        _, *pairs = node.expressions
        return [*pairs[1::2], *pairs[len(pairs) // 2 * 2 :]]
    if isinstance(node, _SHIFTS):
        return [node.this, *filter(None, [node.args.get("default")])]
    has_test = isinstance(node, exp.If | exp.Nvl2)
    return [one for one in node.iter_expressions() if not (has_test and one.arg_key == "this")]


def _recurs(union: exp.Expr) -> bool:
    """Its first side alone then gives the types."""
    own = union.find_ancestor(exp.CTE)
    names = {table.name.lower() for table in union.find_all(exp.Table)}
    return bool(own and own.parent and own.parent.args.get("recursive") and own.alias.lower() in names)


def sides_of(query: exp.Expr) -> Iterator[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        yield from (*sides_of(query.left), *sides_of(query.right))
    elif isinstance(query, exp.Select):
        yield query


def _column_of(select: exp.Select, at: int) -> exp.Expr:
    names = [exp.to_identifier(f"_dq_{n}") for n in range(at + 1)]
    side = exp.Subquery(this=select.copy(), alias=exp.TableAlias(this=exp.to_identifier("_dq_side"), columns=names))
    return exp.select(exp.column(names[at].copy())).from_(side).subquery()


def _is_decimal(value: exp.Expr) -> bool:
    """sqlglot takes 1.5, and a decimal times it, for a double. Adding a zero does a true double no harm."""
    return value.is_type(T.DECIMAL, T.DOUBLE)


def _is_wide(value: exp.Expr) -> bool:
    return any(map(_has_wide_type, value.walk()))


def _has_wide_type(node: exp.Expr) -> bool:
    digits = node.type.expressions[:1] if node.type and node.is_type(T.DECIMAL) else []
    return any(part.name.isdigit() and int(part.name) > 30 for part in digits)
