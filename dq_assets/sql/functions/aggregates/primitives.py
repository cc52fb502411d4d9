"""The parts that aggregates are built from.

A builder with the trait `frame` is told, by that keyword, which rows its aggregate is taken of.
"""

from collections.abc import Sequence
from enum import Enum

from dq_assets.sql.typed.constructors import SAME, aggregate, array, coalesce, either, not_null, retyped, sql
from dq_assets.sql.typed.datatypes import BIGINT, DOUBLE, Type, array_of, held_as
from dq_assets.sql.typed.values import Aggregate, Value

Key = tuple[Value, str]
"""What to sort by, and such as DESC NULLS LAST."""
ASCENDING = "ASC NULLS LAST"


class Frame(Enum):
    GROUP = "no window"
    WHOLE = "all of a window's partition"
    GROWING = "from the start of the partition"
    SLIDING = "from a row that moves on"


def aggregate_of(
    dtype: Type,
    duckdb: str,
    *args: Value,
    cluster: str | None = SAME,
    where: Value | None = None,
    order: Sequence[Key] = (),
    distinct: bool = False,
) -> Value:
    """As `aggregate`, with clauses of its own."""
    ways = tuple(way for _, way in order)
    op = Aggregate(duckdb, duckdb if cluster == SAME else cluster, ways, distinct, has_filter=where is not None)
    return Value(op, dtype, [*args, *(key for key, _ in order), *filter(None, [where])])


def count_of(value: Value) -> Value:
    return aggregate(BIGINT, "count(a)", value, cluster=SAME)


def listed(value: Value, distinct: bool = False, is_sorted: bool = False) -> Value:
    """An array of the values that are not NULL."""
    dtype, order = array_of(value.type), [(value, ASCENDING)] if is_sorted else []
    here = aggregate_of(dtype, "list(a)", value, where=not_null(value), order=order, distinct=distinct)
    there = aggregate(dtype, "list(a)", value, cluster="collect_list(a)")
    # In a frame that slides, Sail collects NULL too.
    given = "filter(a, _dq_item -> _dq_item IS NOT NULL)"
    given = f"array_distinct({given})" if distinct else given
    there = sql(dtype, "a", there, cluster=f"sort_array({given})" if is_sorted else given)
    return coalesce(either(here, there), array([], value.type))


def added_up(items: Value) -> Value:
    """On a cluster, the sum of an array of doubles.

    Sail takes each row that leaves a sliding frame off its total, which never recovers from a NaN or a large number.
    """
    total = "aggregate(a, CAST(0 AS DOUBLE), (_dq_sum, _dq_item) -> _dq_sum + _dq_item)"
    return sql(DOUBLE, "NULL", items, cluster=f"CASE WHEN size(a) > 0 THEN {total} END")


def held(value: Value) -> Value:
    """An interval or a time as its number."""
    return retyped(value, held_as(value.type))


def unsigned_zero(value: Value) -> Value:
    """Sail tells -0.0 from 0.0 among distinct values and keys."""
    if not value.type.is_float:
        return value
    return sql(value.type, "a", value, cluster=f"a + CAST(0 AS {value.type})", is_typed=True)
