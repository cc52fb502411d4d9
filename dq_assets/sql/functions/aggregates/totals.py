"""Counts, sums and averages, and the aggregates of booleans and of bits."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.functions.aggregates.primitives import (
    Frame,
    added_up,
    aggregate_of,
    count_of,
    held,
    listed,
    unsigned_zero,
)
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.functions.numbers.decimals import quotient
from dq_assets.sql.lineage.untyped_text import whole_if
from dq_assets.sql.typed.constructors import (
    SAME,
    aggregate,
    all_of,
    attempt,
    case,
    checked,
    either,
    integer,
    literal,
    not_null,
    null,
    retyped,
    sql,
    string,
    struct,
)
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    MOST_DIGITS,
    SIMPLE,
    TINYINT,
    Type,
    as_decimal,
    decimal,
    held_as,
)
from dq_assets.sql.typed.ordering import grouping_keys
from dq_assets.sql.typed.values import Dual, Value

TOTALS = Family("aggregate")
_DIGITS_OF_A_DOUBLE = 15
_DIVIDED_AT_ONCE = 27
_ADDENDS = ("NUMBER", "DAY_TIME", "YEAR_MONTH")

for _names, _extreme in (("bool_and every", "min"), ("bool_or any some", "max")):
    TOTALS.sql(f"{_names}(BOOLEAN) BOOLEAN", f"{_names.split()[0]}(a)", cluster=f"{_extreme}(a)")
for _name in ("bit_and", "bit_or", "bit_xor"):
    TOTALS.sql(f"{_name}(INTEGER) SAME", f"{_name}(a)", SAME)
TOTALS.built("grouping(ANY)")(lambda key: aggregate(TINYINT, "grouping(a)", key, cluster=SAME))
TOTALS.built("grouping_id(ANY...)")(lambda *keys: aggregate(BIGINT, "grouping_id()", *keys, cluster=SAME))


@TOTALS.built("count(ANY, ANY...)", traits="distinct")
def _count(*values: Value, distinct: bool = False) -> Value:
    keys = [key for value in values for key in grouping_keys(value)] if distinct else values
    if len(keys) == 1 and not isinstance(keys[0].op, Dual):
        return aggregate_of(BIGINT, "count(a)", *keys, distinct=distinct)
    row = struct((f"f{at}", unsigned_zero(key)) for at, key in enumerate(keys)) if distinct else integer(1)
    is_given = all_of(*(call("isnotnull", value) for value in values))
    return aggregate_of(BIGINT, "count(a)", case(is_given, row), distinct=distinct)


@TOTALS.built("count_if(BOOLEAN)")
def _count_if(test: Value) -> Value:
    return count_of(case(test, integer(1)))


def _sum(value: Value, frame: Frame = Frame.GROUP, lenient: bool = False) -> Value:
    dtype = value.type
    if dtype.is_float:
        number = cast(value, DOUBLE)
        total = aggregate(DOUBLE, "sum(a)", number, cluster=SAME)
        return whole_if(either(total, added_up(listed(number))) if frame == Frame.SLIDING else total, value)
    if dtype.is_decimal:
        return _sum_of_decimals(value, lenient)
    if dtype.is_integer and dtype != BIGINT:
        return aggregate(BIGINT, "sum(a)", value, cluster=SAME)
    to = BIGINT if dtype.is_integer else dtype
    total, narrow = _sum_of_integers(held(value)), held_as(to)
    fitted = sql(narrow, f"TRY_CAST(a AS {narrow})", total, cluster=SAME, is_typed=True)
    overflows = sql(BOOLEAN, "a IS NULL AND b IS NOT NULL", fitted, total, cluster=SAME)
    return retyped(fitted if lenient else checked(fitted, case(overflows, _overflow(to))), to)


def _sum_of_integers(value: Value) -> Value:
    """Sail would let a BIGINT overflow."""
    wide = sql(value.type, "a", value, cluster="CAST(a AS DECIMAL(20, 0))", is_typed=True)
    return aggregate(decimal(MOST_DIGITS, 0), "sum(a)", wide, cluster=SAME)


def _sum_of_decimals(value: Value, lenient: bool) -> Value:
    to = _widened(value.type, 10, 0)
    total = aggregate(to, "sum(a)", value, cluster=SAME)
    if to.precision == value.type.precision + 10:
        return total
    # DuckDB raises where the sum has over 38 digits, and Sail goes on until it wraps around.
    rough = aggregate(DOUBLE, "sum(a)", sql(DOUBLE, "a", value, cluster=SAME), cluster=SAME)
    most = literal(Decimal(f"{'9' * MOST_DIGITS}e-{to.scale}"), to)
    bound = literal(1.5 * 10.0 ** (MOST_DIGITS - to.scale), DOUBLE)
    overflows = sql(BOOLEAN, "abs(a) > b OR abs(c) > d", rough, bound, total, most, cluster=SAME)
    if not lenient:
        return either(total, checked(total, case(overflows, _overflow(to))))
    here = attempt(lambda items: sql(to, "list_sum(a)", items, fails="overflows"), listed(value))
    return either(here, case(overflows, null(to), total))


def _overflow(dtype: Type) -> Value:
    return string(f"a sum overflows {dtype}. Cast the values to a wider type, or use try_sum")


def _widened(dtype: Type, digits: int, places: int) -> Type:
    return decimal(min(dtype.precision + digits, MOST_DIGITS), min(dtype.scale + places, MOST_DIGITS))


def average(value: Value, frame: Frame = Frame.GROUP, lenient: bool = False) -> Value:
    dtype, count = value.type, count_of(value)
    if dtype.is_interval:
        to, total = SIMPLE[dtype.kind], cast(held(_sum(value, frame, lenient)), as_decimal(BIGINT))
        return retyped(cast(_per_row(total, count, total.type), held_as(to)), to)
    if not dtype.is_decimal:
        mean = aggregate(DOUBLE, "avg(a)", cast(value, DOUBLE), cluster=SAME)
        if frame != Frame.SLIDING:
            return mean
        return either(mean, sql(DOUBLE, "a / b", _sum(cast(value, DOUBLE), frame), count, cluster="a / nullif(b, 0)"))
    to, total = _widened(dtype, 4, 4), _sum_of_decimals(value, lenient)
    if to.precision <= _DIGITS_OF_A_DOUBLE:
        return _short_average(total, count, to)

    def divided(dividend: Value) -> Value:
        return attempt(partial(_per_row, to=to), dividend, count) if lenient else _per_row(dividend, count, to)

    # Sail takes many seconds to plan a long division, which only a total of over 19 whole digits would need here.
    is_narrowed = dtype.scale <= 8 and total.type.precision > _DIVIDED_AT_ONCE
    plain = aggregate(total.type, "sum(a)", value, cluster=SAME)
    there = divided(cast(plain, decimal(_DIVIDED_AT_ONCE, dtype.scale)) if is_narrowed else plain)
    return either(divided(total), there if total == plain else case(not_null(total), there))


def _short_average(total: Value, count: Value, to: Type) -> Value:
    """Spark divides so short a decimal as a double, and that decides which way a half is rounded."""
    unit, finer = 10**total.type.scale, 10**to.scale
    mean = sql(DOUBLE, f"CAST(a * {unit} AS DOUBLE) / nullif(b, 0) / {unit}", total, count, cluster=SAME)
    if to.precision == _DIGITS_OF_A_DOUBLE:
        return cast(mean, to, lenient=True)
    below = f"CAST(floor(abs(a) * {finer}) AS BIGINT)"
    rounded = f"{below} + CAST(abs(a) >= CAST({below} * 2 + 1 AS DOUBLE) / {2 * finer} AS INT)"
    digits = sql(decimal(to.precision, 0), f"({rounded}) * CASE WHEN a < 0 THEN -1 ELSE 1 END", mean, cluster=SAME)
    return sql(to, "a * b", digits, literal(Decimal(1).scaleb(-to.scale), decimal(to.scale, to.scale)), cluster=SAME)


def _per_row(total: Value, count: Value, to: Type) -> Value:
    return quotient(total, sql(decimal(19, 0), "nullif(a, 0)", count, cluster=SAME), to)


def _of_seconds(build: Callable[..., Value], instant: Value, frame: Frame = Frame.GROUP) -> Value:
    return build(cast(instant, DOUBLE), frame)


for _names, _build in (("sum", _sum), ("avg mean", average)):
    TOTALS.built(*(f"{_names}({one})" for one in _ADDENDS), traits="frame")(_build)
    TOTALS.built(*(f"try_{_names[:3]}({one})" for one in _ADDENDS), traits="frame")(partial(_build, lenient=True))
    TOTALS.built(f"{_names} try_{_names[:3]}(INSTANT)", traits="frame")(partial(_of_seconds, _build))
