"""Spark's CAST, in DuckDB."""

from sqlglot import exp

from dq_assets.sparksql.templates import duckdb

T = exp.DataType.Type
NUMBERS = exp.DataType.NUMERIC_TYPES - {T.BIT}
INTEGERS = exp.DataType.INTEGER_TYPES - {T.BIT}
TIMES = exp.DataType.TEMPORAL_TYPES

# Each form is a condition on the text x.
_INTEGER = r"regexp_full_match(x, '\s*[+-]?\d+\s*')"
_NUMBER = r"regexp_full_match(x, '(?i)\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)\s*')"
# A double would lose the last digits of a longer number, and an unasked cast must not.
SHORT_NUMBER = _NUMBER.replace(r"(\d+\.?\d*|", r"(0*\d{1,13}(\.\d*)?|")
# A double's shortest spelling, or all 17 of its digits.
EXACT_NUMBER = (
    f"{SHORT_NUMBER} AND CASE WHEN length(x) <= 15 THEN true ELSE coalesce(TRY_CAST(x AS DECIMAL(38, 25)) IN ("
    "TRY_CAST(CAST(TRY_CAST(x AS DOUBLE) AS VARCHAR) AS DECIMAL(38, 25)), "
    "TRY_CAST(printf('%.17g', TRY_CAST(x AS DOUBLE)) AS DECIMAL(38, 25))), "
    r"length(trim(regexp_replace(x, '[eE].*|\D', '', 'g'), '0')) <= 15) END"
)
_DATE = r"regexp_full_match(x, '\s*\d{4}-\d{1,2}-\d{1,2}([ T].*)?\s*')"

FORM = "dq_form"
"""The key in a cast's `meta` of the only text that it may accept."""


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
        value = duckdb(f"CASE WHEN {form} THEN x ELSE 'the text ' || x END", x=value)
    result = (exp.TryCast if lenient else exp.Cast)(this=value.copy(), to=to.copy())
    result.type = to
    return result


def _form_of(to: exp.DataType) -> str | None:
    if to.is_type(*NUMBERS):
        return _INTEGER if to.is_type(*INTEGERS) else _NUMBER
    return _DATE if to.is_type(*TIMES) else None
