"""Arrays in order."""

from bisect import bisect_left
from functools import partial

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family, Function
from dq_assets.sql.typed.constructors import (
    FALSE,
    SAME,
    case,
    coalesce,
    either,
    field,
    integer,
    is_null,
    mapped,
    not_null,
    null,
    numbered,
    once,
    sql,
    struct,
)
from dq_assets.sql.typed.containers import item_at, normalized
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, array_of
from dq_assets.sql.typed.ordering import sort_key
from dq_assets.sql.typed.values import Value

SORTING = Family()
_SHORT = 32
"""Java sorts fewer items than this by insertion."""


def _is_own_key(items: Value) -> bool:
    return not items.is_untyped and not items.type.item.is_nested and items.type.item.kind != "VARIANT"


def _sorted(items: Value, ascending: bool, nulls_first: bool) -> Value:
    """Equal items keep their order, which shows with 0.0 and -0.0."""
    direction = "'ASC'" if ascending else "'DESC'"
    if _is_own_key(items) and not items.type.item.is_float:
        there = f"sort_array(a, {str(ascending).lower()})" if ascending == nulls_first else "array_sort(a)"
        own = f"list_sort(a, {direction}, 'NULLS {'FIRST' if nulls_first else 'LAST'}')"
        return sql(items.type, own, items, cluster=there)

    def key(item: Value, at: Value) -> Value:
        group = not_null(item) if ascending == nulls_first else is_null(item)
        place = at if ascending else sql(INT, "-a", at, cluster=SAME)
        return struct([("group", group), ("key", normalized(sort_key(item))), ("at", place)])

    own = f"list_select(a, list_grade_up(b, {direction}))"
    keyed = numbered(items, lambda item, at: struct([("key", key(item, at)), ("item", item)]))
    in_order = sql(keyed.type, "NULL", keyed, cluster=f"sort_array(a, {str(ascending).lower()})")
    return either(once(lambda x: sql(x.type, own, x, numbered(x, key)), items), mapped(in_order, partial(field, at=1)))


@SORTING.built("sort_array(ARRAY, const BOOLEAN = true)")
def _sort_array(items: Value, ascending: bool | None) -> Value:
    return null(items.type) if ascending is None else _sorted(items, ascending, nulls_first=ascending)


SORTING.built("array_sort(ARRAY)")(lambda items: _sorted(items, ascending=True, nulls_first=False))


def _extreme(name: str, items: Value) -> Value:
    if _is_own_key(items):
        return sql(items.type.item, f"list_{name}(a)", items, cluster=f"array_{name}(a)")
    return item_at(_sorted(items, ascending=name == "min", nulls_first=False), integer(0))


SORTING.built("array_min(ARRAY)")(partial(_extreme, "min"))
SORTING.built("array_max(ARRAY)")(partial(_extreme, "max"))


@SORTING.built("array_sort(ARRAY, LAMBDA)")
def _sort_by_comparator(items: Value, compare: Function) -> Value:
    """Each item is compared with each other. If that puts them in one order, any stable sort gives Spark's."""

    def is_before(left: Value, right: Value, is_other: Value) -> Value:
        if (sign := compare(left, right)).type != INT:
            raise Invalid(f"sorts an array with a lambda that gives a {sign.type}. Make it give -1, 0 or 1.")
        return case(is_other, sql(BOOLEAN, "a < 0", sign), FALSE)

    def table(x: Value) -> Value:
        return numbered(x, lambda p, i: numbered(x, lambda q, j: is_before(p, q, sql(BOOLEAN, "a <> b", i, j))))

    def order(before: Value) -> Value:
        ranks = "list_transform(a, lambda _dq_x: -len(list_filter(_dq_x, lambda _dq_y: _dq_y)))"
        implied = "list_transform(_dq_ranks, lambda _dq_x: list_transform(_dq_ranks, lambda _dq_y: _dq_x < _dq_y))"
        stable = "list_grade_up(list_transform(_dq_ranks, lambda _dq_x, _dq_at: {rank: _dq_x, place: _dq_at}))"
        consistent = f"invoke(lambda _dq_ranks: CASE WHEN a = {implied} THEN {stable} END, {ranks})"
        return coalesce(sql(array_of(INT), consistent, before), in_python(array_of(INT), _inserted, before))

    return once(lambda x: sql(x.type, "list_select(a, b)", x, once(order, table(x))), items)


def _inserted(before: list[list[bool | None]]) -> list[int]:
    """The places from 1, in the order that Java's sort gives where the comparisons contradict each other."""

    def is_before(left: int, right: int) -> bool:
        if (found := before[left][right]) is None:
            raise ValueError("the lambda of array_sort gives NULL, where it must give -1, 0 or 1")
        return found

    if len(before) >= _SHORT:
        raise ValueError("the lambda of array_sort gives NULL or contradicts itself. Make it give 0 for equal items")
    falls, run = len(before) > 1 and is_before(1, 0), min(len(before), 2)
    while run < len(before) and is_before(run, run - 1) == falls:
        run += 1
    order = sorted(range(run), reverse=falls)
    for at in range(run, len(before)):
        order.insert(bisect_left(order, True, key=partial(is_before, at)), at)
    return [at + 1 for at in order]
