"""Rewrites that keep Spark's meaning where DuckDB would silently give another, or refuse."""

import re
from collections.abc import Callable

import sqlglot
from sqlglot import exp

_T = exp.DataType.Type
_NUMBERS = exp.DataType.NUMERIC_TYPES - {_T.BIT}
_INTEGERS = exp.DataType.INTEGER_TYPES - {_T.BIT}
_TIMES = exp.DataType.TEMPORAL_TYPES

_INTEGER = r"\s*[+-]?\d+\s*"
_NUMBER = r"(?i)\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)\s*"
_DATE = r"\s*\d{4}-\d{1,2}-\d{1,2}([ T].*)?\s*"

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Pow)
_TAKE_A_NUMBER = (exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil, exp.Sqrt, exp.Ln, exp.Exp, exp.Sign, exp.IsNan)
_AGGREGATE_NUMBERS = (exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.Median)
_TAKE_TEXT = (
    *(exp.Length, exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Pad),
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpExtract, exp.RegexpReplace, exp.StartsWith, exp.EndsWith),
)
_TAKE_A_FORMAT = (exp.StrToTime, exp.StrToDate, exp.StrToUnix, exp.TimeToStr, exp.TsOrDsToDate)

EXTRA_FUNCTIONS = {
    "weekday": "(isodow(CAST(:x AS DATE)) - 1)",
    "isnull": "(:x IS NULL)",
    "isnotnull": "(:x IS NOT NULL)",
}
"""Spark functions of one argument that sqlglot does not know."""


def keep_spark_meaning(tree: exp.Expr) -> exp.Expr:
    """Rewrites a tree whose types are annotated, from the leaves up."""
    for node in reversed(list(tree.walk(bfs=False))):
        parent, key, index = node.parent, node.arg_key, node.index
        rewritten = _rewrite(node)
        if rewritten is node:
            continue
        rewritten.type = rewritten.type or node.type
        if node is tree:
            return rewritten
        if parent and key:
            parent.set(key, rewritten, index)
    return tree


def _rewrite(node: exp.Expr) -> exp.Expr:
    _cast_operands(node)
    if isinstance(node, exp.Cast):
        return _cast(node.this, node.to, isinstance(node, exp.TryCast))
    if isinstance(node, exp.TsOrDsToDate) and not node.args.get("format") and _is_text(node.this):
        return _cast(node.this, exp.DataType.build("DATE"), lenient=False)
    if isinstance(node, exp.Like | exp.ILike) and _needs_escape(node):
        return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))
    if isinstance(node, exp.IsNan):
        return _duckdb("coalesce(isnan(:x), false)", node.this)
    if isinstance(node, exp.DayOfWeek):
        return _duckdb("(isodow(:x) % 7 + 1)", node.this)
    if isinstance(node, exp.Anonymous) and node.name.lower() in EXTRA_FUNCTIONS and len(node.expressions) == 1:
        return _duckdb(EXTRA_FUNCTIONS[node.name.lower()], node.expressions[0])
    if isinstance(node, (exp.Div, *_TAKE_A_FORMAT)) and node.args.get("safe"):
        # sqlglot assumes the Spark that gave NULL here, which would change a value in silence.
        node.set("safe", False)
    if isinstance(node, exp.Mod) and not (node.expression.is_number and node.expression.to_py()):
        # The division raises where DuckDB's remainder would be NULL.
        node.set("expression", _duckdb("CASE WHEN 1 / :x IS NOT NULL THEN :x END", node.expression))
    if isinstance(node, exp.TsOrDsAdd):
        return exp.Cast(this=node.copy(), to=exp.DataType.build("DATE"))
    if isinstance(node, _TAKE_A_FORMAT) and (pattern := node.args.get("format")) and pattern.is_string:
        node.set("format", exp.Literal.string(re.sub(r"'([TZ ])'", r"\1", pattern.name)))
    if isinstance(node, exp.Trim) and not node.expression:
        node.set("expression", exp.Literal.string(" "))
    if isinstance(node, exp.RegexpReplace) and (replacement := node.args.get("replacement")) and replacement.is_string:
        node.set("replacement", exp.Literal.string(re.sub(r"\\(.)|\$(\d)", _group_reference, replacement.name)))
    return node


def _group_reference(match: re.Match[str]) -> str:
    return f"\\{match[2]}" if match[2] else match[1].replace("\\", "\\\\")


def _needs_escape(like: exp.Expr) -> bool:
    pattern = like.expression
    if isinstance(like.parent, exp.Escape) or isinstance(pattern, exp.Any | exp.All):
        return False
    return not pattern.is_string or "\\" in pattern.name


def _cast_operands(node: exp.Expr) -> None:
    """Spark casts text that is used as a number or a date, and the reverse."""
    if isinstance(node, _COMPARISONS):
        _cast_text_among([node.this, node.expression])
    elif isinstance(node, exp.Between):
        _cast_text_among([node.this, node.args["low"], node.args["high"]])
    elif isinstance(node, exp.In):
        _cast_text_among([node.this, *node.expressions])
    elif isinstance(node, exp.Coalesce | exp.Greatest | exp.Least):
        if dtype := _cast_text_among([node.this, *node.expressions]):
            node.type = dtype
    elif isinstance(node, _ARITHMETIC + _TAKE_A_NUMBER + _AGGREGATE_NUMBERS):
        operands = [operand for operand in (node.this, node.args.get("expression")) if operand]
        shifted = any(isinstance(operand, exp.Interval) for operand in operands)
        dtype = exp.DataType.build("TIMESTAMPTZ" if shifted else "DOUBLE")
        for operand in filter(_is_text, operands):
            _swap(operand, lambda value: _cast(value, dtype, lenient=False))
            node.type = node.type if isinstance(node, exp.IsNan) else dtype
    elif isinstance(node, _TAKE_TEXT) and node.this.is_type(*_NUMBERS, *_TIMES, _T.BOOLEAN):
        _swap(node.this, lambda value: exp.cast(value, _T.TEXT))


def _cast_text_among(operands: list[exp.Expr]) -> exp.DataType | None:
    numbers = [operand for operand in operands if operand.is_type(*_NUMBERS)]
    if numbers:
        # A double cannot tell long identifiers apart.
        exact = any(n.is_type(*_INTEGERS) and not (n.is_number and len(n.sql()) < 16) for n in numbers)
        dtype = exp.DataType.build("DECIMAL(38, 18)" if exact else "DOUBLE")
    elif times := [operand for operand in operands if operand.is_type(*_TIMES)]:
        dtype = exp.DataType.build("DATE" if all(time.is_type(_T.DATE) for time in times) else "TIMESTAMPTZ")
    elif any(operand.is_type(_T.BOOLEAN) for operand in operands):
        dtype = exp.DataType.build("BOOLEAN")
    else:
        return None
    texts = list(filter(_is_text, operands))
    for operand in texts:
        _swap(operand, lambda value: _cast(value, dtype, lenient=False))
    return dtype if texts else None


def _cast(value: exp.Expr, to: exp.DataType, lenient: bool) -> exp.Expr:
    if to.is_type(_T.DECIMAL) and not to.expressions:
        to = exp.DataType.build("DECIMAL(10, 0)")
    if to.is_type(*_INTEGERS) and value.is_type(*exp.DataType.REAL_TYPES):
        # sqlglot reads 1.5 as a double and DuckDB as a decimal; trunc serves both.
        value = exp.Anonymous(this="trunc", expressions=[value.copy()])
    elif _is_text(value) and (form := _form_of(to)):
        # DuckDB reads more forms than Spark does, and rounds. The prefix makes its cast refuse those.
        guarded = f"CASE WHEN regexp_full_match(:x, '{form}') THEN :x ELSE 'the text ' || :x END"
        value = _duckdb(guarded, value)
    cast = exp.TryCast(this=value.copy(), to=to.copy()) if lenient else exp.Cast(this=value.copy(), to=to.copy())
    cast.type = to
    return cast


def _form_of(to: exp.DataType) -> str | None:
    if to.is_type(*_NUMBERS):
        return _INTEGER if to.is_type(*_INTEGERS) else _NUMBER
    return _DATE if to.is_type(*_TIMES) else None


def _is_text(node: exp.Expr) -> bool:
    return node.is_type(*exp.DataType.TEXT_TYPES)


def _swap(node: exp.Expr, change: Callable[[exp.Expr], exp.Expr]) -> None:
    node.replace(change(node.copy()))


def _duckdb(template: str, value: exp.Expr) -> exp.Expr:
    tree = sqlglot.parse_one(template.replace(":x", "_dq_x"), read="duckdb")
    operand = exp.paren(value) if isinstance(value, exp.Binary | exp.Predicate | exp.Not) else value
    for slot in list(tree.find_all(exp.Column)):
        slot.replace(operand.copy())
    return tree
