"""Finding items in arrays, and arrays as sets. DuckDB finds NaN, -0.0 and a NULL within an item as Spark does."""

from functools import partial

from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.nested.arrays import with_item
from dq_assets.sql.typed.coercion import unified
from dq_assets.sql.typed.constructors import once, sql
from dq_assets.sql.typed.containers import concatenated, normalized
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, Type
from dq_assets.sql.typed.ordering import verify_orderable
from dq_assets.sql.typed.values import Value

SEARCHING = Family()

_FIRST_OF_EACH = "list_filter(a, lambda _dq_x, _dq_at: list_position(a, _dq_x) = _dq_at)"
_FIRST_OF_EACH_BY_SORTING = (
    "invoke(lambda _dq_sorted: list_select(a, list_sort(list_transform(list_filter("
    "list_zip(_dq_sorted, list_prepend(NULL, _dq_sorted), true), "
    "lambda _dq_x: _dq_x[2] IS NULL OR _dq_x[1].item IS DISTINCT FROM _dq_x[2].item), lambda _dq_x: _dq_x[1].place))), "
    "list_sort(list_transform(a, lambda _dq_x, _dq_at: {item: _dq_x, place: _dq_at})))"
)
_HAS_NULL = "exists({}, _dq_x -> _dq_x IS NULL)"


def _search(dtype: Type, duckdb: str, cluster: str, items: Value, *others: Value) -> Value:
    verify_orderable(items, "looks for items in")
    return once(lambda *given: sql(dtype, duckdb, *given, cluster=cluster), items, *others)


def _alike(*arrays: Value) -> list[Value]:
    return unified(arrays, with_text=any(one.is_untyped for one in arrays))


@SEARCHING.built("array_contains(ARRAY, ANY)")
def _contains(items: Value, item: Value) -> Value:
    own = "CASE WHEN list_contains(a, b) THEN true WHEN b IS NOT NULL AND list_count(a) = len(a) THEN false END"
    there = (
        "CASE WHEN a IS NULL OR b IS NULL THEN NULL WHEN exists(a, _dq_x -> _dq_x <=> b) THEN true "
        f"WHEN NOT {_HAS_NULL.format('a')} THEN false END"
    )
    return _search(BOOLEAN, own, there, *with_item(items, item))


@SEARCHING.built("array_position(ARRAY, ANY)")
def _position(items: Value, item: Value) -> Value:
    form = "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN coalesce({}_position(a, b), 0) END"
    return _search(BIGINT, form.format("list"), form.format("array"), *with_item(items, item))


@SEARCHING.built("array_remove(ARRAY, ANY)")
def _remove(items: Value, item: Value) -> Value:
    items, item = with_item(items, item)
    own = "CASE WHEN b IS NOT NULL THEN list_filter(a, lambda _dq_x: _dq_x IS DISTINCT FROM b) END"
    return _search(items.type, own, "CASE WHEN b IS NOT NULL THEN filter(a, _dq_x -> NOT _dq_x <=> b) END", items, item)


@SEARCHING.built("arrays_overlap(ARRAY, ARRAY)")
def _overlap(*arrays: Value) -> Value:
    own = (
        "CASE WHEN a IS NULL OR b IS NULL THEN NULL WHEN list_has_any(a, b) THEN true "
        "WHEN len(a) = 0 OR len(b) = 0 OR list_count(a) + list_count(b) = len(a) + len(b) THEN false END"
    )
    there = (
        "CASE WHEN a IS NULL OR b IS NULL THEN NULL "
        "WHEN array_size(array_compact(array_intersect(a, b))) > 0 THEN true "
        f"WHEN array_size(a) = 0 OR array_size(b) = 0 OR NOT {_HAS_NULL.format('concat(a, b)')} THEN false END"
    )
    return _search(BOOLEAN, own, there, *map(normalized, _alike(*arrays)))


@SEARCHING.built("array_distinct(ARRAY)")
def distinct(items: Value) -> Value:
    """Searching takes the square of the length, and so a long array is sorted."""
    own = f"CASE WHEN len(a) < 200 THEN {_FIRST_OF_EACH} WHEN a IS NOT NULL THEN {_FIRST_OF_EACH_BY_SORTING} END"
    return _search(items.type, own, "array_distinct(a)", normalized(items))


@SEARCHING.built("array_union(ARRAY, ARRAY)")
def _union(*arrays: Value) -> Value:
    return distinct(concatenated(*_alike(*arrays)))


def _by_presence(test: str, cluster: str, *arrays: Value) -> Value:
    first, second = _alike(*arrays)
    own = f"CASE WHEN b IS NOT NULL THEN list_filter(a, lambda _dq_x: list_position(b, _dq_x) {test}) END"
    return _search(first.type, own, f"CASE WHEN b IS NOT NULL THEN {cluster} END", distinct(first), second)


SEARCHING.built("array_except(ARRAY, ARRAY)")(partial(_by_presence, "IS NULL", "array_except(a, b)"))
# Sail's array_intersect keeps the order of the longer array.
SEARCHING.built("array_intersect(ARRAY, ARRAY)")(
    partial(_by_presence, "IS NOT NULL", "array_except(a, array_except(a, b))")
)
