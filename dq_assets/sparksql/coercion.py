"""Spark's casts: those that are written, and those that it adds where text is used as something else."""

from sqlglot import exp

from dq_assets.sparksql.templates import duckdb

T = exp.DataType.Type
NUMBERS = exp.DataType.NUMERIC_TYPES - {T.BIT}
INTEGERS = exp.DataType.INTEGER_TYPES - {T.BIT}
TIMES = exp.DataType.TEMPORAL_TYPES

_INTEGER = r"\s*[+-]?\d+\s*"
_NUMBER = r"(?i)\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)\s*"
# A double would lose the last digits of a longer number, and an unasked cast must not.
_SHORT_NUMBER = _NUMBER.replace(r"(\d+\.?\d*|", r"(0*\d{1,13}(\.\d*)?|")
_DATE = r"\s*\d{4}-\d{1,2}-\d{1,2}([ T].*)?\s*"

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_TAKE_NUMBERS = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Pow, exp.SafeDivide),
    *(exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil, exp.Sqrt, exp.Ln, exp.Exp, exp.Sign, exp.IsNan),
    *(exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.Median, exp.Quantile),
)
_TAKE_A_TIME = (
    exp.Hour,
    exp.Minute,
    exp.Second,
    exp.Quarter,
    exp.TimestampTrunc,
    exp.DateTrunc,
    exp.LastDay,
    exp.AddMonths,
)
_TAKE_TEXT = (
    *(exp.Length, exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Pad),
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpExtract, exp.RegexpReplace, exp.StartsWith, exp.EndsWith),
)


def is_text(node: exp.Expr) -> bool:
    return node.is_type(*exp.DataType.TEXT_TYPES)


def cast(value: exp.Expr, to: exp.DataType | str, lenient: bool = False, form: str | None = None) -> exp.Expr:
    """Spark's CAST or, if `lenient`, its TRY_CAST."""
    to = exp.DataType.build(to)
    if to.is_type(T.DECIMAL) and not to.expressions:
        to = exp.DataType.build("DECIMAL(10, 0)")
    elif to.is_type(T.TIMESTAMP):
        # Spark's timestamp is an instant. DuckDB's would discard an offset.
        to = exp.DataType.build("TIMESTAMPTZ")
    if to.is_type(*INTEGERS) and value.is_type(*exp.DataType.REAL_TYPES):
        value = duckdb("trunc(x)", x=value)
    elif to.is_type(*INTEGERS) and value.is_type(T.TIMESTAMPTZ, T.TIMESTAMPLTZ):
        value = duckdb("floor(epoch(x))", x=value)
    elif to.is_type(*exp.DataType.TEXT_TYPES) and value.is_type(T.TIMESTAMPTZ, T.TIMESTAMPLTZ):
        value = duckdb("CAST(x AS TIMESTAMP)", x=value)
    elif is_text(value) and (form := form or _form_of(to)):
        # DuckDB reads more forms than Spark does, and rounds. The prefix makes its cast refuse those.
        value = duckdb(f"CASE WHEN regexp_full_match(x, '{form}') THEN x ELSE 'the text ' || x END", x=value)
    result = (exp.TryCast if lenient else exp.Cast)(this=value.copy(), to=to.copy())
    result.type = to
    return result


def cast_operands(node: exp.Expr) -> None:
    if isinstance(node, _COMPARISONS):
        _make_comparable([node.this, node.expression])
    elif isinstance(node, exp.Between):
        _make_comparable([node.this, node.args["low"], node.args["high"]])
    elif isinstance(node, exp.In):
        _make_comparable([node.this, *node.expressions])
    elif isinstance(node, exp.Greatest | exp.Least):
        node.type = _make_comparable([node.this, *node.expressions], _SHORT_NUMBER) or node.type
    elif isinstance(node, exp.Coalesce):
        _choose_among(node, [node.this, *node.expressions])
    elif isinstance(node, exp.Case):
        if node.this:
            _make_comparable([node.this, *(branch.this for branch in node.args["ifs"])])
        _choose_among(node, [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")])
    elif isinstance(node, exp.If) and not isinstance(node.parent, exp.Case):
        _choose_among(node, [node.args["true"], node.args.get("false")])
    elif isinstance(node, _TAKE_NUMBERS):
        operands = [operand for operand in (node.this, node.args.get("expression")) if operand]
        shifted = any(isinstance(operand, exp.Interval) for operand in operands)
        for operand in filter(is_text, operands):
            converted = cast(operand, "TIMESTAMPTZ") if shifted else cast(operand, "DOUBLE", form=_SHORT_NUMBER)
            operand.replace(converted)
            node.type = node.type if isinstance(node, exp.IsNan | exp.IntDiv) else converted.type
    elif isinstance(node, _TAKE_A_TIME) and is_text(node.this):
        node.this.replace(cast(node.this, "TIMESTAMPTZ"))
    elif isinstance(node, _TAKE_TEXT) and node.this.is_type(*NUMBERS, *TIMES, T.BOOLEAN):
        node.this.replace(cast(node.this, "TEXT"))


def _choose_among(node: exp.Expr, choices: list[exp.Expr | None]) -> None:
    """Where stored text is one of the choices, all are text, so that the chosen one is unchanged."""
    given = [choice for choice in choices if choice]
    typed = [choice for choice in given if choice.is_type(*NUMBERS, *TIMES, T.BOOLEAN)]
    texts = list(filter(is_text, given))
    if not typed or not texts:
        return
    if all(choice.is_string for choice in texts) and not typed[0].is_type(*NUMBERS):
        node.type = _make_comparable(given)
        return
    for choice in typed:
        choice.replace(cast(choice, "TEXT"))
    node.type = exp.DataType.build("TEXT")


def _make_comparable(operands: list[exp.Expr], number_form: str | None = None) -> exp.DataType | None:
    form = None
    if numbers := [operand for operand in operands if operand.is_type(*NUMBERS)]:
        # A double cannot tell long identifiers apart.
        exact = any(n.is_type(*INTEGERS) and not (n.is_number and len(n.sql()) < 16) for n in numbers)
        dtype, form = ("DECIMAL(38, 18)", None) if exact else ("DOUBLE", number_form)
    elif times := [operand for operand in operands if operand.is_type(*TIMES)]:
        dtype = "DATE" if all(time.is_type(T.DATE) for time in times) else "TIMESTAMPTZ"
    elif any(operand.is_type(T.BOOLEAN) for operand in operands):
        dtype = "BOOLEAN"
    else:
        return None
    texts = list(filter(is_text, operands))
    for operand in texts:
        operand.replace(cast(operand, dtype, form=form))
    return exp.DataType.build(dtype) if texts else None


def _form_of(to: exp.DataType) -> str | None:
    if to.is_type(*NUMBERS):
        return _INTEGER if to.is_type(*INTEGERS) else _NUMBER
    return _DATE if to.is_type(*TIMES) else None
