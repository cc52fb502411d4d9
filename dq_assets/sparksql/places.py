"""Keeping the decimal places of values that get one type, as in a CASE or a UNION.

Beside a decimal of 38 digits, which every sum is, DuckDB rounds one that has more places. Its addition keeps them. So
the wide one has a zero added to it, in the type of each of the others.
"""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from dq_assets.sparksql.casting import T
from dq_assets.sparksql.templates import duckdb

_CHOOSES = (exp.Case, exp.If, exp.Nvl2, exp.DecodeCase, exp.Coalesce, exp.Greatest, exp.Least, exp.Array)
_SHIFTS = (exp.Lag, exp.Lead)


def keep_places(tree: exp.Expr) -> None:
    """Changes a typed tree in place."""
    for node in reversed(list(tree.walk(bfs=False))):
        if isinstance(node, (*_CHOOSES, *_SHIFTS)) and node.arg_key != "ifs":
            decimals = list(filter(_is_decimal, _choices(node)))
            _widen(decimals, [one.copy() for one in decimals])
        elif isinstance(node, exp.SetOperation) and not (isinstance(node.parent, exp.SetOperation) or _recurs(node)):
            sides = list(sides_of(node))
            originals = [side.copy() for side in sides]
            for at, columns in enumerate(zip(*(side.selects for side in sides), strict=False)):
                decimal = [n for n, column in enumerate(columns) if _is_decimal(column.unalias())]
                if any(_is_wide(columns[n]) for n in decimal):
                    _widen([columns[n].unalias() for n in decimal], [_column_of(originals[n], at) for n in decimal])


def _widen(values: Sequence[exp.Expr], likes: Sequence[exp.Expr]) -> None:
    """Each of `likes` has the type of one of the values, and is never computed."""
    for at, value in enumerate(values):
        others = {f"y{n}": like for n, like in enumerate(likes) if n != at}
        if others and _is_wide(value):
            widened = duckdb(" + ".join(["x", *(f"cast_to_type(0, {name})" for name in others)]), x=value, **others)
            widened.type = value.type
            value.replace(widened)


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
    types = (node.type for node in value.walk() if node.type and node.is_type(T.DECIMAL))
    digits = (part.name for one in types for part in one.expressions[:1])
    return any(one.isdigit() and int(one) > 30 for one in digits)
