"""The median and the percentiles, exact and approximate."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.aggregates.choices import only_key
from dq_assets.sql.functions.aggregates.primitives import (
    ASCENDING,
    Frame,
    Key,
    aggregate_of,
    count_of,
    held,
    listed,
)
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.coercion import as_double
from dq_assets.sql.typed.constructors import (
    SAME,
    aggregate,
    array,
    case,
    coalesce,
    either,
    integer,
    literal,
    null,
    retyped,
    sql,
)
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DOUBLE, SIMPLE, STRING, VOID, array_of, held_as
from dq_assets.sql.typed.values import Value

PERCENTILES = Family("aggregate")
_FRACTIONS = ("DOUBLE", "ARRAY<DOUBLE>")
_BUFFERED = 50_000
"""Spark sorts up to this many values at once. Beyond that its estimate depends on the order in which they come."""

Fractions = float | list[float | None] | None
Pick = Callable[[Value, float, Frame, bool], Value]


def _for_each(fractions: Fractions, value: Value, build: Callable[[float], Value]) -> Value:
    """Of one fraction, or an array for an array of them."""

    def one(fraction: float | None) -> Value:
        if fraction is None or not 0 <= fraction <= 1:
            raise Invalid(f"asks for the percentile {fraction}. Give a fraction from 0 to 1, such as 0.95.")
        return build(fraction)

    if not isinstance(fractions, list):
        return one(fractions)
    if not fractions:
        return aggregate_of(array_of(one(0).type), "min(a)", null(array_of(one(0).type)), cluster=None)
    found = list(map(one, fractions))
    return case(sql(BOOLEAN, "a > 0", count_of(value), cluster=SAME), array(found, found[0].type))


def _ranked(value: Value, rank: Value, frame: Frame, is_descending: bool = False) -> Value:
    """The value that has this place among the sorted ones, from 1."""
    if is_descending:
        rank = sql(BIGINT, "greatest(a + 1 - b, 1)", count_of(value), rank, cluster=SAME)
    if frame != Frame.GROUP:
        return aggregate_of(value.type, "nth_value(a, b)", value, rank, cluster=None, order=[(value, ASCENDING)])
    return sql(value.type, "a[b]", listed(value, is_sorted=True), rank, cluster="get(a, CAST(b AS INT) - 1)")


def _interpolated(number: Value, fraction: float, frame: Frame, is_descending: bool) -> Value:
    position = sql(DOUBLE, "greatest(a - 1, 0) * b", count_of(number), literal(fraction, DOUBLE), cluster=SAME)
    ranks = (sql(BIGINT, f"{way}(a) + 1", position, cluster=SAME) for way in ("floor", "ceil"))
    low, high = (_ranked(number, rank, frame, is_descending) for rank in ranks)
    formula = "CASE WHEN a = b THEN a ELSE a + (c - floor(c)) * (b - a) END"
    found = sql(DOUBLE, formula, low, high, position, cluster=SAME)
    if fraction != 0.5 or is_descending:
        return found
    # DuckDB finds the two in the middle without sorting all.
    middle = aggregate(array_of(DOUBLE), "quantile_disc(a, [0.5, 0.500000000001])", number)
    return either(sql(DOUBLE, "CASE WHEN a[1] = a[2] THEN a[1] ELSE a[1] + 0.5 * (a[2] - a[1]) END", middle), found)


def _discrete(number: Value, fraction: float, frame: Frame, is_descending: bool) -> Value:
    rank = sql(BIGINT, "greatest(ceil(a * b), 1)", count_of(number), literal(fraction, DOUBLE), cluster=SAME)
    return _ranked(number, rank, frame, is_descending)


def measure(value: Value) -> Value:
    if value.type in (STRING, VOID):
        return as_double(value)
    if not value.type.is_number and value.type.kind not in ("DAY_TIME", "YEAR_MONTH"):
        raise Invalid(f"gives a {value.type} to an aggregate that takes numbers and intervals. Cast it to a number.")
    return value


@PERCENTILES.built(*(f"percentile(ANY, const {at})" for at in _FRACTIONS), traits="frame")
def _percentile(
    value: Value, fractions: Fractions, frame: Frame = Frame.GROUP, pick: Pick = _interpolated, way: str = ASCENDING
) -> Value:
    """Spark computes with doubles, and makes an interval of the result again."""
    dtype, number = value.type, cast(held(measure(value)), DOUBLE)

    def one(fraction: float) -> Value:
        found = pick(number, fraction, frame, way.startswith("DESC"))
        return retyped(cast(found, held_as(dtype), lenient=True), SIMPLE[dtype.kind]) if dtype.is_interval else found

    return _for_each(fractions, number, one)


def _within(name: str, pick: Pick, fraction: float, within: Sequence[Key] = (), frame: Frame = Frame.GROUP) -> Value:
    value, way = only_key(within, f"{name}({fraction})")
    return _percentile(value, fraction, frame, pick, way)


PERCENTILES.built("median(ANY)", traits="frame")(partial(_percentile, fractions=0.5))
for _name, _pick in (("percentile_cont", _interpolated), ("percentile_disc", _discrete)):
    PERCENTILES.built(f"{_name}(const DOUBLE)", traits="within frame")(partial(_within, _name, _pick))


@PERCENTILES.built(*(f"percentile(NUMBER, const {at}, INTEGER)" for at in _FRACTIONS), traits="distinct")
def _by_frequency(value: Value, fractions: Fractions, frequency: Value, distinct: bool = False) -> Value:
    if distinct:
        raise Unsupported("percentile with both DISTINCT and a frequency", "Select the distinct rows in a subquery.")
    pair = array([cast(value, DOUBLE), cast(frequency, DOUBLE)], DOUBLE)
    counts = sql(BOOLEAN, "a IS NOT NULL AND b <> 0", value, frequency)
    pairs = listed(case(counts, pair))
    return _for_each(
        fractions, case(counts, value), lambda at: in_python(DOUBLE, _weighted, pairs, literal(at, DOUBLE))
    )


def _weighted(pairs: list[list[float]], fraction: float) -> float | None:
    if any(frequency < 0 for _, frequency in pairs):
        raise ValueError("percentile was given a negative frequency")
    if not pairs:
        return None
    pairs = sorted(pairs, key=lambda pair: (math.isnan(pair[0]), pair[0]))
    ends = list(accumulate(frequency for _, frequency in pairs))
    position = (ends[-1] - 1) * fraction
    below, above = math.floor(position), math.ceil(position)
    low, high = (pairs[bisect_right(ends, place)][0] for place in (below, above))
    return low if low == high or below == above else low + (position - below) * (high - low)


@PERCENTILES.built(
    *(f"percentile_approx approx_percentile(ANY, const {at}, const INTEGER = 10000)" for at in _FRACTIONS),
    traits="frame",
)
def _approximate(value: Value, fractions: Fractions, accuracy: int | None, frame: Frame = Frame.GROUP) -> Value:
    if accuracy is None or not 0 < accuracy < 2**31:
        raise Invalid(f"gives percentile_approx the accuracy {accuracy}. Give it a number from 1 up, such as 10000.")
    value = value if value.type.is_datetime or value.type.kind == "TIME" else measure(value)

    def one(fraction: float) -> Value:
        rank = in_python(
            BIGINT, _estimated_rank, count_of(value), literal(fraction, DOUBLE), integer(accuracy), fails=None
        )
        found = _ranked(value, rank, frame)
        if value.type != BIGINT and not (value.type.is_decimal and value.type.precision > 15):
            return found
        # Spark's summary holds doubles.
        return coalesce(cast(cast(found, DOUBLE), value.type, lenient=True), found)

    return _for_each(fractions, value, one)


@lru_cache(maxsize=4096)
def _estimated_rank(count: int, fraction: float, accuracy: int) -> int:
    """The rank that Greenwald and Khanna's summary answers with, when one partition has given it all the values."""
    error, wanted = 1 / accuracy, math.ceil(fraction * count)
    if fraction <= error or fraction >= 1 - error or not count:
        return 1 if fraction <= error else max(count, 1)
    if 2 * error * count < 1 or count >= _BUFFERED:
        return wanted
    samples, slack, rank = [(1, 0)], 1, count
    while rank > 1:
        # A sample stands for as many of those below it as its own uncertainty leaves room for.
        doubt = math.floor(2 * error * rank) if rank < count else 0
        width = min(max(math.ceil(2 * error * count) - 1 - doubt, 1), rank - 1)
        samples.append((rank, doubt))
        slack, rank = max(slack, width + doubt), rank - width
    fitting = (rank for rank, doubt in sorted(samples) if rank + doubt - slack // 2 <= wanted <= rank + slack // 2)
    return next(fitting, count)
