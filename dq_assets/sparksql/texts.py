"""Spark's text functions, where DuckDB's would give another answer."""

import re
from functools import cache

from sqlglot import exp

from dq_assets.sparksql.casting import BYTES, NUMBERS, TIMES, cast
from dq_assets.sparksql.parsing import Subject
from dq_assets.sparksql.quoting import text
from dq_assets.sparksql.templates import duckdb
from dq_assets.sparksql.trees import sharing


def rewrite_text(node: exp.Expr, subject: Subject) -> exp.Expr:
    if isinstance(node, exp.Like | exp.ILike) and not isinstance(node.parent, exp.Escape):
        return _like(node)
    if isinstance(node, exp.Lower):
        return duckdb(_lower("x"), x=node.this)
    if isinstance(node, exp.Upper):
        return duckdb(_upper("x"), x=node.this)
    if isinstance(node, exp.Initcap):
        first = _upper("left(_dq_w, 1)")
        rest = f"substr({_lower('_dq_w')}, length({_lower('left(_dq_w, 1)')}) + 1)"
        word = f"left({first}, 1) || lower(substr({first}, 2)) || {rest}"
        words = f"list_transform(string_split(x, ' '), lambda _dq_w: {word})"
        return duckdb(f"array_to_string({words}, ' ')", x=node.this)
    if isinstance(node, exp.Length) and node.this.is_type(*BYTES):
        return duckdb("octet_length(x)", x=node.this)
    if isinstance(node, exp.Overlay):
        given = node.args.get("for_") or exp.Literal.number(-1)
        rest = node.args["from_"] + duckdb("CASE WHEN n < 0 THEN length(y) ELSE n END", n=given, y=node.expression)
        after = sharing(exp.Substring, this=node.this, start=rest, zero_start=True)
        before = "left(x, greatest(n - 1, 0))"
        return duckdb(f"{before} || y || z", x=node.this, n=node.args["from_"], y=node.expression, z=after)
    if isinstance(node, exp.Format):
        return _formatted(node, subject)
    if isinstance(node, exp.Replace) and not node.args.get("replacement"):
        node.set("replacement", exp.Literal.string(""))
    if isinstance(node, exp.Trim) and not node.expression:
        node.set("expression", exp.Literal.string(" "))
    if isinstance(node, exp.ConcatWs):
        for part in [part for part in node.expressions if part.is_type(*NUMBERS, *TIMES)]:
            part.replace(cast(part, "TEXT"))
    return node


def _lower(value: str) -> str:
    """DuckDB changes case a letter for a letter. Java also knows the dotted I and the final sigma."""
    dotted = f"replace({value}, chr(304), 'i' || chr(775))"
    final = rf"regexp_replace({dotted}, '(\pL)\x{{3a3}}(\PL|$)', '\1' || chr(962) || '\2', 'g')"
    return f"lower(CASE WHEN strlen({value}) = length({value}) THEN {value} ELSE {final} END)"


@cache
def _upper(value: str) -> str:
    """With the letters whose capital is several, such as ß."""
    letters = [letter for letter in map(chr, (*range(0x2000), *range(0xFB00, 0xFB18))) if len(letter.upper()) > 1]
    listed, capitals = "".join(letters), text(",".join(map(str.upper, letters)))
    each = f"coalesce(nullif(split_part({capitals}, ',', instr('{listed}', _dq_v)), ''), upper(_dq_v))"
    return (
        f"CASE WHEN strlen({value}) = length({value}) THEN upper({value}) "
        f"WHEN regexp_matches({value}, '[{listed}]') THEN array_to_string("
        f"list_transform(string_split({value}, ''), lambda _dq_v: {each}), '') ELSE upper({value}) END"
    )


def _formatted(node: exp.Format, subject: Subject) -> exp.Expr:
    pieces = re.split(r"(%%|%-?\d*s|%[-+0,]*\d*(?:d|\.\d+f))", node.name)
    fields = [piece for piece in pieces[1::2] if piece != "%%"]
    if not node.this.is_string or "%" in "".join(pieces[::2]) or len(fields) > len(node.expressions):
        raise subject.error(
            "has a format that DuckDB reads another way. Write one string, with a value for each %s, %d and %.2f.", node
        )
    values, parts = iter(node.expressions), {}
    for at, piece in enumerate(pieces):
        part: exp.Expr = exp.Literal.string(piece.replace("%%", "%"))
        if piece in fields:
            value = cast(next(values), "TEXT") if piece.endswith("s") else next(values)
            if places := re.search(r"\.(\d+)f", piece):
                # Java rounds the number as it is written, half up.
                rounded = f"round(TRY_CAST(CAST(x AS VARCHAR) AS DECIMAL(38, 18)), {places[1]})"
                value = duckdb(f"coalesce(CAST({rounded} AS DOUBLE), x)", x=value)
            part = duckdb(f"coalesce(printf({text(piece)}, x), 'null')", x=value)
        parts[f"x{at}"] = part
    return duckdb(" || ".join(parts), **parts)


def _like(node: exp.Like | exp.ILike) -> exp.Expr:
    """In Spark a backslash escapes, unless ESCAPE names another character."""
    pattern = node.expression
    if isinstance(pattern, exp.Any | exp.All):
        patterns = list(pattern.this.expressions) or [pattern.this.unnest()]
        tests = [
            _like(type(node)(this=node.this.copy(), expression=one, negate=node.args.get("negate"))) for one in patterns
        ]
        return exp.paren((exp.or_ if isinstance(pattern, exp.Any) else exp.and_)(*tests))
    if pattern.is_string and "\\" not in pattern.name:
        return node
    return sharing(exp.Escape, this=node, expression=exp.Literal.string("\\"))
