"""Functions and aggregates that Spark and Sail do not both run as DuckDB is made to, and so are written another way."""

import re

from sqlglot import exp

from dq_assets.sparksql.casting import INTEGERS, T
from dq_assets.sparksql.native.harmonizing import is_float
from dq_assets.sparksql.native.numbers import read_decimal
from dq_assets.sparksql.native.pieces import Piece, Write, checked
from dq_assets.sparksql.native.porting import NotPortable, filled
from dq_assets.sparksql.native.quoting import let
from dq_assets.sparksql.regexes import TAKE_A_REGEX, rewrite_regex

_NAN = "CAST('NaN' AS DOUBLE)"
_START = "CASE WHEN b > 0 THEN b - 1 WHEN b < 0 THEN length(a) + b WHEN b = 0 THEN 0 END"
_PAD = "CASE WHEN b >= 0 THEN {0}(a, greatest(b, 0), c) WHEN b < 0 AND c IS NOT NULL THEN left(a, 0) END"
_TEMPLATES = {
    "isnan/1": "coalesce(isnan(a), false)",
    "sqrt/1": f"CASE WHEN a < 0 THEN {_NAN} ELSE sqrt(abs(a)) END",
    "log/1": "ln(a)",
    # In Sail a NaN may have a sign, and is then below every number.
    **{f"{name}/1": f"nanvl({name}(a), {_NAN})" for name in ("sin", "cos", "tan", "asin", "acos")},
    **{
        f"{name}/2": f"nanvl(pow(a, b) * CASE WHEN abs(a) = 1 THEN b * 0 + 1 ELSE 1 END, {_NAN})"
        for name in ("pow", "power")
    },
    **{f"{name}/1": "CASE WHEN a < 0 THEN '' ELSE chr(pmod(a, 256)) END" for name in ("chr", "char")},
    "locate/2": "instr(b, a)",
    "left/2": "left(a, CASE WHEN CAST(b AS INT) < 0 THEN 0 ELSE CAST(b AS INT) END)",
    "right/2": "right(a, CASE WHEN CAST(b AS INT) < 0 THEN 0 ELSE CAST(b AS INT) END)",
    "substring/2": f"CASE WHEN b IS NOT NULL THEN substr(a, greatest({_START}, 0) + 1) END",
    "substring/3": (
        f"CASE WHEN b IS NOT NULL AND c IS NOT NULL THEN "
        f"substr(a, greatest({_START}, 0) + 1, greatest(c + least({_START}, 0), 0)) END"
    ),
    **{f"{name}/3": _PAD.format(name) for name in ("lpad", "rpad")},
    **{f"{name}/2": _PAD.format(name).replace(" c", " ' '") for name in ("lpad", "rpad")},
    "get/2": "get(a, CASE WHEN b >= 0 THEN b END)",
    "array_contains/2": (
        "CASE WHEN a IS NULL OR b IS NULL THEN NULL WHEN exists(a, _dq_v -> _dq_v <=> b) THEN true "
        "WHEN NOT exists(a, _dq_v -> _dq_v IS NULL) THEN false END"
    ),
    "json_array_length/1": r"CASE WHEN a RLIKE '^\\s*\\[' THEN json_array_length(a) END",
    "unix_seconds/1": "(unix_micros(a) - pmod(unix_micros(a), 1000000)) DIV 1000000",
    "unix_millis/1": "(unix_micros(a) - pmod(unix_micros(a), 1000)) DIV 1000",
}
_ARGUMENTS: dict[type[exp.Expr], str] = {exp.IsNan: "this", exp.Left: "this expression", exp.Right: "this expression"}
_ARGUMENTS |= {exp.Substring: "this start length"}
_MODIFIERS = (exp.Window, exp.Filter)


def call_piece(node: exp.Expr, write: Write) -> Piece | None:
    if isinstance(node, TAKE_A_REGEX) and (rewritten := rewrite_regex(node)) is not node:
        if any(re.search(r"(?<!\\)(\\\\)*\\[bB]", part.name) for part in node.expression.walk()):
            raise NotPortable(r"\b or \B in a regex")
        return Piece(write(rewritten))
    if isinstance(node, exp.ArgMax | exp.ArgMin):
        # On DuckDB they pass over a row that has no value.
        value, name = write(node.this), "max_by" if isinstance(node, exp.ArgMax) else "min_by"
        return Piece(f"{name}({value}, CASE WHEN ({value}) IS NOT NULL THEN {write(node.expression)} END)")
    if isinstance(node, exp.Like | exp.ILike) and isinstance(patterns := node.expression, exp.Any | exp.All):
        listed = list(patterns.this.expressions) or [patterns.this.unnest()]
        tested, negate = exp.var(f"({write(node.this)})"), node.args.get("negate")
        tests = (type(node)(this=tested.copy(), expression=one.copy(), negate=negate) for one in listed)
        return Piece(f"({(' OR ' if isinstance(patterns, exp.Any) else ' AND ').join(map(write, tests))})")
    if isinstance(node, exp.Floor | exp.Ceil) and is_float(node.this) and not node.args.get("decimals"):
        x = f"({write(node.this)})"
        value = f"CASE WHEN isnan({x}) THEN 0 WHEN abs({x}) < 9.223372036854775807e18 THEN {node.key}({x}) END"
        return checked(value, [x], "cannot be cast to BIGINT")
    if isinstance(node, exp.Round) and node.this.is_type(*INTEGERS) and node.args.get("decimals"):
        raise NotPortable("round of an integer")
    if isinstance(node, exp.Round) and is_float(node.this):
        return _rounded(node, write)
    name, given = node.key, [node.args.get(key) for key in _ARGUMENTS.get(type(node), "").split()]
    if isinstance(node, exp.Anonymous):
        name, given = node.name.lower(), node.expressions
    parts = dict(zip("abc", map(write, filter(None, given)), strict=False))
    if name == "split_part":
        value = filled("split_part(a, b, CASE WHEN c <> 0 THEN c END)", parts)
        return checked(value, [f"({parts[one]})" for one in "cab"], "is no part for split_part")
    if name == "make_date":
        fields = (f"lpad(CAST({one} AS STRING), {n}, '0')" for one, n in zip("abc", (4, 2, 2), strict=True))
        fits = "a BETWEEN 1 AND 9999 AND b BETWEEN 1 AND 12 AND c BETWEEN 1 AND 31"
        value = filled(f"CASE WHEN {fits} THEN try_cast(concat_ws('-', {', '.join(fields)}) AS DATE) END", parts)
        return checked(value, [f"({one})" for one in parts.values()], "and its month and day make no date")
    if template := _TEMPLATES.get(f"{name}/{len(parts)}"):
        return Piece(filled(template, parts))
    return _aggregate(node, write)


def _rounded(node: exp.Round, write: Write) -> Piece:
    """Spark rounds the number as it is written: 1.005 is 1.01, although its double is a little less."""
    places = write(node.args.get("decimals") or exp.Literal.number(0))

    def rounded(x: str) -> str:
        written = read_decimal(f"CASE WHEN abs({x}) < 1e19 THEN CAST({x} AS STRING) END", "DECIMAL(38, 18)")
        return f"coalesce(CAST(CAST(round({written}, {places}) AS STRING) AS DOUBLE), {x})"

    return Piece(let(f"({write(node.this)})", rounded))


def _aggregate(node: exp.Expr, write: Write) -> Piece | None:
    """Sail lets a sum of integers overflow, and both give a decimal's average only a few more places."""
    call = node
    while isinstance(call, _MODIFIERS):
        call = call.this
    if not isinstance(call, exp.Sum | exp.Avg) or call.meta.get(__name__):
        return None
    value = call.this.expressions[0] if isinstance(call.this, exp.Distinct) else call.this
    if is_float(value) or (isinstance(call, exp.Sum) and not value.is_type(T.BIGINT)):
        return None

    def written(kind: type[exp.Sum | exp.Count]) -> str:
        argument = exp.var(f"CAST({write(value)} AS DECIMAL(28, 0))" if value.is_type(T.BIGINT) else write(value))
        own = kind(this=exp.Distinct(expressions=[argument]) if isinstance(call.this, exp.Distinct) else argument)
        own.meta[__name__] = True
        whole = exp.Paren(this=node.copy())
        (whole.find(type(call)) or whole).replace(own)
        return write(whole)

    if isinstance(call, exp.Sum):
        return Piece(f"CAST({written(exp.Sum)} AS BIGINT)")
    return Piece(f"(CAST({written(exp.Sum)} AS DOUBLE) / nullif({written(exp.Count)}, 0))")
