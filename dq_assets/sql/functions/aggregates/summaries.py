"""Aggregates that summarize a group in Python: distinct estimates, histograms, bitmaps and vectors."""

import operator
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from functools import reduce

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.aggregates.percentiles import measure
from dq_assets.sql.functions.aggregates.primitives import held, listed
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.typed.constructors import FALSE, TRUE, integer, mapped, retyped, sql, struct
from dq_assets.sql.typed.datatypes import BINARY, DOUBLE, array_of, held_as
from dq_assets.sql.typed.values import Value

SUMMARIES = Family("aggregate")
_AS_NUMBERS = {"DATE": ("unix_date", "date_from_unix_date"), "TIMESTAMP": ("unix_micros", "timestamp_micros")}
_BITMAP_BYTES = 4096
_BITMAP_BITS = 8 * _BITMAP_BYTES


@SUMMARIES.built("histogram_numeric(ANY, const INT)")
def _histogram_numeric(value: Value, count: int | None) -> Value:
    if count is None or count < 2:
        raise Invalid(f"asks histogram_numeric for {count} bins. Give it a number from 2 up.")
    there, back = _AS_NUMBERS.get(value.type.kind, ("", ""))
    number = call(there, value) if there else measure(value)
    bins = in_python(array_of(array_of(DOUBLE)), _bins, listed(cast(held(number), DOUBLE)), integer(count), fails=None)

    def typed(one: Value) -> Value:
        centre, height = (sql(DOUBLE, f"a[{at}]", one) for at in (1, 2))
        centre = retyped(cast(centre, held_as(number.type)), number.type)
        return struct([("x", call(back, centre) if back else centre), ("y", height)])

    return mapped(bins, typed)


def _bins(numbers: list[float], count: int) -> list[list[float]] | None:
    """Ben-Haim and Tom-Tov's streaming histogram: the two closest bins merge, and chance settles a tie."""
    bins, chances = list[list[float]](), _java_random(31183)
    for number in numbers:
        at = bisect_left(bins, number, key=operator.itemgetter(0))
        if at < len(bins) and bins[at][0] == number:
            bins[at][1] += 1
            continue
        bins.insert(at, [number, 1.0])
        if len(bins) > count:
            least, at, ties = bins[1][0] - bins[0][0], 0, 1
            for place in range(1, count):
                if (gap := bins[place + 1][0] - bins[place][0]) < least:
                    least, at, ties = gap, place, 1
                elif gap == least and next(chances) <= 1 / (ties := ties + 1):
                    at = place
            (left, first), (right, second) = bins[at : at + 2]
            bins[at : at + 2] = [[left * (first / (both := first + second)) + right / both * second, both]]
    return bins or None


def _java_random(seed: int) -> Iterator[float]:
    """The doubles of java.util.Random."""
    multiplier = 0x5DEECE66D
    state = seed ^ multiplier
    while True:
        first = (state * multiplier + 11) % 2**48
        state = (first * multiplier + 11) % 2**48
        yield ((first >> 22 << 27) + (state >> 21)) / 2**53


def _bitmap_of(positions: list[int]) -> bytes:
    if wrong := [one for one in positions if not 0 <= one < _BITMAP_BITS]:
        raise ValueError(f"{wrong[0]} is no position in a bitmap. Use bitmap_bit_position")
    return sum(1 << one for one in positions).to_bytes(_BITMAP_BYTES, "little")


def _merged(bitmaps: list[bytes], is_union: bool) -> bytes:
    numbers = (int.from_bytes(one[:_BITMAP_BYTES], "little") for one in bitmaps)
    merged = reduce(operator.or_, numbers, 0) if is_union else reduce(operator.and_, numbers, (1 << _BITMAP_BITS) - 1)
    return merged.to_bytes(_BITMAP_BYTES, "little")


SUMMARIES.built("bitmap_construct_agg(BIGINT)")(lambda at: in_python(BINARY, _bitmap_of, listed(at, distinct=True)))
SUMMARIES.built("bitmap_or_agg(BINARY)")(lambda one: in_python(BINARY, _merged, listed(one), TRUE, fails=None))
SUMMARIES.built("bitmap_and_agg(BINARY)")(lambda one: in_python(BINARY, _merged, listed(one), FALSE, fails=None))


def _added_vectors(vectors: list[list[float]], is_mean: bool) -> list[float] | None:
    """In single precision at every step. A vector with a NULL in it is left out."""
    total = None
    for count, vector in enumerate((one for one in vectors if None not in one), 1):
        if total is not None and len(vector) != len(total):
            raise ValueError(
                f"vectors of {len(total)} and of {len(vector)} items cannot be added. Give them one length"
            )
        if total is None:
            total = array("f", vector)
        elif is_mean:
            [share] = array("f", [1 / count])
            steps = array("f", (step * share for step in array("f", map(operator.sub, vector, total))))
            total = array("f", map(operator.add, total, steps))
        else:
            total = array("f", map(operator.add, total, vector))
    return None if total is None else list(total)


SUMMARIES.built("vector_sum(ARRAY<FLOAT>)")(lambda one: in_python(one.type, _added_vectors, listed(one), FALSE))
SUMMARIES.built("vector_avg(ARRAY<FLOAT>)")(lambda one: in_python(one.type, _added_vectors, listed(one), TRUE))
