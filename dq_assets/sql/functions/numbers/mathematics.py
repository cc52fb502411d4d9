"""Powers, logarithms, angles and other functions of doubles."""

import math

from dq_assets.sql.casts import cast
from dq_assets.sql.functions.entries import NATIVE, Family
from dq_assets.sql.spark.numbers import is_finite, is_infinite, plain_nan
from dq_assets.sql.typed.constructors import SAME, literal, retyped, sql
from dq_assets.sql.typed.datatypes import BIGINT, DOUBLE, FLOAT, VOID, held_as
from dq_assets.sql.typed.values import Value

MATHEMATICS = Family()
_INFINITY, _NAN = "CAST('Infinity' AS DOUBLE)", "CAST('NaN' AS DOUBLE)"
_OVER_ZERO = f"CASE WHEN signbit(a) THEN -{_INFINITY} ELSE {_INFINITY} END"


def _on_both(signature: str, template: str) -> None:
    MATHEMATICS.sql(f"{signature} DOUBLE", template, plain_nan(template))


MATHEMATICS.built("pi()")(lambda: literal(math.pi, DOUBLE))
MATHEMATICS.built("e()")(lambda: literal(math.e, DOUBLE))
for _name in ("exp", "cbrt", "sinh", "cosh", "tanh", "atan", "asinh"):
    MATHEMATICS.sql(f"{_name}(DOUBLE) DOUBLE", f"{_name}(a)", NATIVE)
# DuckDB raises outside a function's domain.
for _names, _outside in {"sin cos tan": "isinf(a)", "asin acos atanh": "abs(a) > 1", "acosh": "a < 1"}.items():
    for _name in _names.split():
        _template = f"CASE WHEN {_outside} THEN {_NAN} ELSE {_name}(a) END"
        MATHEMATICS.sql(f"{_name}(DOUBLE) DOUBLE", _template, plain_nan(f"{_name}(a)"))
for _name, _inverse in {"sec": "cos", "csc": "sin", "cot": "tan"}.items():
    _template = f"CASE WHEN isinf(a) THEN {_NAN} WHEN {_inverse}(a) = 0 THEN {_OVER_ZERO} ELSE 1 / {_inverse}(a) END"
    MATHEMATICS.sql(f"{_name}(DOUBLE) DOUBLE", _template, plain_nan(f"{_name}(a)"))
# Spark adds zero, which makes 0.0 of -0.0.
_on_both("atan2(DOUBLE, DOUBLE)", "atan2(CASE WHEN a = 0 THEN 0e0 ELSE a END, CASE WHEN b = 0 THEN 0e0 ELSE b END)")
MATHEMATICS.sql("degrees(DOUBLE) DOUBLE", f"a * {180 / math.pi}e0", SAME)
MATHEMATICS.sql("radians(DOUBLE) DOUBLE", f"a * {math.pi / 180}e0", SAME)
_ROOT = f"CASE WHEN a < 0 THEN {_NAN} ELSE sqrt({{}}) END"
MATHEMATICS.sql("sqrt(DOUBLE) DOUBLE", _ROOT.format("a"), _ROOT.format("abs(a)"))
_POWER = (
    "CASE WHEN a = 0 AND b < 0 THEN CASE WHEN b % 2 = -1 AND CAST(a AS STRING) = '-0.0' "
    f"THEN -{_INFINITY} ELSE {_INFINITY} END WHEN abs(a) = 1 AND NOT {is_finite('b')} THEN {_NAN} ELSE pow(a, b) END"
)
_on_both("pow power(DOUBLE, DOUBLE)", _POWER)
for _names in ("ln log", "log2", "log10"):
    MATHEMATICS.sql(f"{_names}(DOUBLE) DOUBLE", f"CASE WHEN a > 0 THEN {_names.split()[0]}(a) END", NATIVE)
_on_both(
    "log(DOUBLE, DOUBLE)",
    f"CASE WHEN a > 0 AND b > 0 THEN CASE WHEN a = 1 THEN ln(b) * {_INFINITY} ELSE ln(b) / nullif(ln(a), 0) END END",
)
# Near zero, the second factor undoes the error that adding or subtracting 1 makes.
_on_both(
    "log1p(DOUBLE)",
    "CASE WHEN 1 + a = 1 THEN a WHEN a > 1 THEN ln(1 + a) WHEN a > -1 THEN ln(1 + a) * (a / nullif(1 + a - 1, 0)) END",
)
_on_both(
    "expm1(DOUBLE)",
    "CASE WHEN exp(a) = 1 THEN a WHEN abs(a) > 5e-1 THEN exp(a) - 1 "
    "ELSE (exp(a) - 1) * (a / nullif(ln(exp(a)), 0)) END",
)
_SCALED = "sqrt(pow(a * {0}, 2) + pow(b * {0}, 2)) / {0}"
"""A power of two keeps the squares within the range of doubles, and loses no digit."""
_on_both(
    "hypot(DOUBLE, DOUBLE)",
    f"CASE WHEN a IS NULL OR b IS NULL THEN NULL WHEN {is_infinite('a')} OR {is_infinite('b')} THEN {_INFINITY} "
    f"WHEN abs(a) + abs(b) > 1e150 THEN {_SCALED.format(2.0**-600)} "
    f"WHEN abs(a) + abs(b) < 1e-150 THEN {_SCALED.format(2.0**600)} ELSE sqrt(a * a + b * b) END",
)
MATHEMATICS.sql("sign signum(DOUBLE) DOUBLE", "CASE WHEN isnan(a) OR a = 0 THEN a ELSE sign(a) END", SAME)
MATHEMATICS.sql("rint(DOUBLE) DOUBLE", "round_even(a, 0)", f"CASE WHEN abs(a) < {2**52} THEN bround(a) ELSE a END")
MATHEMATICS.sql(
    "factorial(INT) BIGINT",
    "CASE WHEN a BETWEEN 0 AND 20 THEN factorial(a) END",
    "factorial(CASE WHEN a BETWEEN 0 AND 20 THEN a END)",
)
MATHEMATICS.sql("isnan(DOUBLE) BOOLEAN", "coalesce(isnan(a), false)", SAME)


@MATHEMATICS.built("nanvl(NUMERAL, NUMERAL)")
def _unless_nan(value: Value, other: Value) -> Value:
    to = FLOAT if value.type == FLOAT and other.type in (FLOAT, VOID) else DOUBLE
    x, y = cast(value, to), cast(other, to)
    return sql(x.type, "CASE WHEN isnan(a) THEN b ELSE a END", x, y, cluster=SAME)


@MATHEMATICS.built(*(f"width_bucket({kind}, {kind}, {kind}, BIGINT)" for kind in ("YEAR_MONTH", "DAY_TIME", "DOUBLE")))
def _bucket(*given: Value) -> Value:
    bounds = (cast(retyped(one, held_as(one.type)), DOUBLE) for one in given[:3])
    is_valid = f"d > 0 AND d < {2**63 - 1} AND NOT isnan(a) AND b <> c AND {is_finite('b')} AND {is_finite('c')}"
    share = "CAST(d AS DOUBLE) * abs(a - b) / nullif(abs(c - b), 0)"
    template = (
        f"CASE WHEN {is_valid} THEN CASE WHEN (b < c AND a < b) OR (b > c AND a > b) THEN 0 "
        f"WHEN (b < c AND a >= c) OR (b > c AND a <= c) THEN d + 1 WHEN isnan({share}) THEN 1 "
        f"WHEN {share} < {2**63}e0 THEN CAST(floor({share}) AS BIGINT) + 1 ELSE CAST('{-(2**63)}' AS BIGINT) END END"
    )
    return sql(BIGINT, template, *bounds, given[3], cluster=SAME)
