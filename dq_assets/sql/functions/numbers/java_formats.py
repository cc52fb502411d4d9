"""format_number, which prints as Java's DecimalFormat does in the United States."""

import re
from decimal import Context, Decimal
from functools import lru_cache

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.numbers.rounding import HALF_EVEN, rounded
from dq_assets.sql.typed.constants import constant, is_constant
from dq_assets.sql.typed.constructors import case, once, sql
from dq_assets.sql.typed.datatypes import BOOLEAN, DOUBLE, STRING, as_decimal
from dq_assets.sql.typed.values import Literal, Value

JAVA_FORMATS = Family()
_USUAL = "#,##0"
_AFFIX = r"(?:'[^']*'|[^'#0-9,.;\xa4])*"
_FORM = rf"({_AFFIX})(?=[.,]*[#0])([#,]*[0,]*)(?<!,)(\.0*#*)?(?!E)({_AFFIX})"
_PATTERN = re.compile(f"{_FORM}(?:;{_FORM})?")


@JAVA_FORMATS.built("format_number(NUMBER, INT)")
def _format_number(value: Value, places: Value) -> Value:
    return once(_to_places, value, places)


def _to_places(value: Value, places: Value) -> Value:
    value = cast(value, DOUBLE if value.type.is_float else as_decimal(value.type))
    in_full = in_python(STRING, _with_places, value, places, fails=None)
    if not (isinstance(places.op, Literal) and isinstance(count := places.op.value, int) and 0 <= count <= 12):
        return in_full
    if value.type.is_float:
        is_short = sql(BOOLEAN, f"abs(a) < 1e{15 - count} AND (a = 0 OR abs(a) >= 1e-{count})", value)
        return case(is_short, sql(STRING, f"printf('%,.{count}f', a)", value), in_full)
    near = rounded(HALF_EVEN, value, count)
    fraction = f" || '.' || rpad(split_part(CAST(b AS VARCHAR), '.', 2), {count}, '0')" if count else ""
    whole = "format('{:,}', CAST(trunc(abs(b)) AS BIGINT))"
    quick = sql(STRING, f"CASE WHEN a < 0 THEN '-' ELSE '' END || {whole}{fraction}", value, near)
    return case(sql(BOOLEAN, f"abs(trunc(a)) < {10**18}", value), quick, in_full)


@JAVA_FORMATS.built("format_number(NUMBER, STRING)")
def _by_pattern(value: Value, pattern: Value) -> Value:
    if is_constant(pattern) and (given := constant(pattern)) and not _PATTERN.fullmatch(str(given)):
        raise Unsupported(f"the pattern '{given}' in format_number", "Write one such as '#,##0.00', with no exponent.")
    return in_python(
        STRING, _formatted, cast(value, DOUBLE if value.type.is_float else as_decimal(value.type)), pattern
    )


def _with_places(number: float | Decimal, places: int) -> str | None:
    most = min(places, 340) if isinstance(number, float) else places
    return None if places < 0 else _formatted(number, f"{_USUAL}.{'0' * most}".rstrip("."))


def _formatted(number: float | Decimal, pattern: str) -> str:
    if not (found := _PATTERN.fullmatch(pattern or _USUAL)):
        raise ValueError(f"format_number cannot use the pattern '{pattern}'. Write one such as '#,##0.00'")
    before, whole, fraction, after, minus_before, _, _, minus_after = found.groups()
    if number != number:
        return "NaN"
    signs = re.sub("'[^']*'", "", before + after)
    factor = 100 if "%" in signs else 1000 if "\u2030" in signs else 1
    if Decimal(number).is_signed():
        is_own = minus_before is not None and (minus_before, minus_after) != (before, after)
        before, after = (minus_before, minus_after) if is_own else (f"-{before}", after)
    size = abs(number) * factor if isinstance(number, float) else Context(50).multiply(number.copy_abs(), factor)
    return (
        _unquoted(before)
        + ("\u221e" if size == float("inf") else _digits(size, whole, fraction or ""))
        + _unquoted(after)
    )


def _digits(size: float | Decimal, whole: str, fraction: str) -> str:
    """A double has only the digits that tell it apart, but where some are dropped its exact value settles a half."""
    least_whole, least, most = whole.count("0"), fraction.count("0"), len(fraction[1:])
    if fraction and not least_whole + least:
        least_whole, least = (1, 0) if whole else (0, 1)
    shortest = Decimal(str(size))
    # Java takes a lone 5 below 0.001 for an exact half.
    is_half = most >= 3 and shortest == Decimal(f"5e-{most + 1}")
    exact = shortest if is_half or -int(shortest.as_tuple().exponent) <= most else Decimal(size)
    left, _, right = f"{exact.quantize(Decimal(f'1e-{most}'), HALF_EVEN, Context(most + 400)):f}".partition(".")
    left, right = left.lstrip("0").zfill(least_whole), right.rstrip("0").ljust(least, "0")
    if "," in whole:
        left = re.sub(rf"\B(?=(\d{{{len(whole.rpartition(',')[2])}}})+$)", ",", left)
    return (left if left or right else "0") + (f".{right}" if right or fraction == "." else "")


@lru_cache(maxsize=64)
def _unquoted(affix: str) -> str:
    return re.sub("'(')?", r"\1", affix)
