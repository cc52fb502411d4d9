"""Arithmetic and indexes, checked for overflow, division by zero and an array's end."""

from sqlglot import exp

from dq_assets.sparksql.casting import INTEGERS, T
from dq_assets.sparksql.native.pieces import Piece, Write, checked
from dq_assets.sparksql.native.porting import NotPortable

_TRIES: dict[type[exp.Expr], str] = {exp.Add: "try_add", exp.Sub: "try_subtract", exp.Mul: "try_multiply"}
_RANGES = {T.TINYINT: 8, T.SMALLINT: 16, T.INT: 32, T.BIGINT: 64}
_OVERFLOWS, _BY_ZERO = "overflows its type in a calculation", "is divided by zero"


def arithmetic_piece(node: exp.Expr, write: Write) -> Piece | None:
    if type(node) in _TRIES and node.this.is_type(*INTEGERS) and node.expression.is_type(*INTEGERS):
        return _whole(_TRIES[type(node)], [node.this, node.expression], write)
    if isinstance(node, exp.Neg | exp.Abs) and node.this.is_type(*_RANGES) and not node.this.is_number:
        x, lowest = f"({write(node.this)})", -(2 ** (_RANGES[node.this.type.this] - 1)) + 1
        safe = f"(CASE WHEN {x} >= {lowest} THEN {x} END)"
        return checked(f"abs{safe}" if isinstance(node, exp.Abs) else f"(-{safe})", [x], _OVERFLOWS)
    is_pmod = isinstance(node, exp.Anonymous) and node.name.lower() == "pmod"
    if is_pmod or isinstance(node, exp.Div | exp.SafeDivide | exp.Mod | exp.IntDiv):
        dividend, divisor = node.expressions if is_pmod else (node.this, node.expression)
        return _divided(node, dividend, divisor, write)
    if isinstance(node, exp.Bracket) and node.this.is_type(T.ARRAY) and len(node.expressions) == 1:
        return _item(node, f"({write(node.this)})", f"({write(node.expressions[0])})")
    return None


def _whole(function: str, operands: list[exp.Expr], write: Write) -> Piece:
    """Sail's functions take two integers of one width, and no narrower than 32 bits."""
    types = [one.type.this for one in operands if one.type]
    is_long = any(one.is_int and abs(one.to_py()) >= 2**31 for one in operands)
    widest = T.BIGINT if is_long else max(types, key=lambda one: _RANGES.get(one, 64))
    given = [f"({write(one)})" for one in operands]
    within = "BIGINT" if _RANGES.get(widest, 64) == 64 else "INT"
    value = f"{function}({', '.join(f'CAST({one} AS {within})' for one in given)})"
    return checked(value if _RANGES.get(widest, 64) >= 32 else f"try_cast({value} AS {widest.name})", given, _OVERFLOWS)


def _divided(node: exp.Expr, dividend: exp.Expr, divisor: exp.Expr, write: Write) -> Piece:
    x, y = f"({write(dividend)})", f"({write(divisor)})"
    is_safe = divisor.is_number and divisor.to_py() != 0
    by = y if is_safe else f"(CASE WHEN {y} <> 0 THEN {y} END)"
    if isinstance(node, exp.Div | exp.SafeDivide):
        value = f"(CAST({x} AS DOUBLE) / CAST({by} AS DOUBLE))"
    elif isinstance(node, exp.IntDiv):
        if not (dividend.is_type(*INTEGERS) and divisor.is_type(*INTEGERS)):
            raise NotPortable("DIV of other numbers than integers")
        whole = f"CAST({x} AS BIGINT)"
        value = f"({whole} DIV (CASE WHEN {y} <> 0 AND ({y} <> -1 OR {whole} > {-(2**63)}) THEN {y} END))"
        return checked(value, [x, y], _BY_ZERO)
    else:
        value = f"({x} % {by})" if isinstance(node, exp.Mod) else f"pmod({x}, {by})"
    return Piece(value) if is_safe or isinstance(node, exp.SafeDivide) else checked(value, [x, y], _BY_ZERO)


def _item(node: exp.Bracket, items: str, index: str) -> Piece:
    size, counts_from_one = f"array_size({items})", node.args.get("source_offset")
    if counts_from_one:
        is_within = f"{index} <> 0 AND abs(CAST({index} AS BIGINT)) <= {size}"
        is_wrong = f"{index} = 0 AND {items} IS NOT NULL" if node.args.get("safe") else f"NOT ({is_within})"
        place = f"CASE WHEN {index} > 0 THEN {index} - 1 ELSE {size} + {index} END"
    else:
        is_within = f"{index} >= 0 AND {index} < {size}"
        is_wrong, place = f"NOT ({is_within})", index
    message = f"'the index ' || CAST({index} AS STRING) || ' is not among ' || CAST({size} AS STRING) || ' items'"
    return Piece(
        f"get({items}, CAST(CASE WHEN {is_within} THEN {place} END AS INT))",
        f"CASE WHEN {is_wrong} THEN {message} END",
    )
