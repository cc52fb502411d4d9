"""Making arrays, and taking parts of them."""

from collections.abc import Callable

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import NATIVE, Family
from dq_assets.sql.typed.coercion import common_type, unified
from dq_assets.sql.typed.constructors import (
    SAME,
    all_of,
    array,
    case,
    checked,
    coalesce,
    joined,
    mapped,
    negated,
    not_null,
    once,
    sql,
    string,
    struct,
)
from dq_assets.sql.typed.containers import captured, concatenated, filtered, item_at, joined_items, places, size
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, INT, STRING, VOID, array_of
from dq_assets.sql.typed.values import Literal, Value

ARRAYS = Family()
_MOST_ITEMS = 2_147_483_632

ARRAYS.built("size cardinality array_size(ARRAY)")(size)
ARRAYS.built("get(ARRAY, INT)")(item_at)
ARRAYS.built("array_compact(ARRAY)")(lambda items: filtered(items, not_null))
ARRAYS.built("concat(ARRAY, ARRAY...)")(lambda *arrays: concatenated(*unified(arrays)))
ARRAYS.sql("reverse(ARRAY) SAME", "list_reverse(a)", NATIVE)
ARRAYS.sql(
    "shuffle(ARRAY) SAME", "list_select(a, list_grade_up(list_transform(a, lambda _dq_x: random())))", traits="chance"
)


def with_item(items: Value, item: Value) -> tuple[Value, Value]:
    """In one type. Text meets another type only if it is a file's, which has no type yet."""
    to = common_type([items.type.item, item.type], with_text=items.is_untyped or item.is_untyped)
    return cast(items, array_of(to)), cast(item, to)


def _test(template: str, *args: Value) -> Value:
    return sql(BOOLEAN, template, *args, cluster=template.replace("len(", "array_size("))


@ARRAYS.built("array(ANY...)")
def array_from(*items: Value) -> Value:
    alike = unified(items)
    return array(alike, alike[0].type if alike else VOID)


def _in_bounds(item: Value, is_outside: Value, items: Value, at: Value, instead: str) -> Value:
    counted = cast(size(items), STRING)
    problem = joined("the index ", cast(at, STRING), " is outside ", counted, f" items, where {instead} gives NULL")
    return checked(item, case(is_outside, problem))


@ARRAYS.built("[](ARRAY, INT)")
def _indexed(items: Value, at: Value) -> Value:
    return once(lambda x, n: _in_bounds(item_at(x, n), _test("b < 0 OR b >= len(a)", x, n), x, n, "get"), items, at)


def _from_one(value: Value, items: Value, at: Value) -> Value:
    if isinstance(at.op, Literal) and at.op.value != 0:
        return value
    problem = string("0 is no place in an array here: the first is 1, and the last is -1")
    return checked(value, case(_test("b = 0 AND a IS NOT NULL", items, at), problem))


@ARRAYS.built("try_element_at(ARRAY, INT)")
def _try_element_at(items: Value, at: Value) -> Value:
    there = "get(a, CASE WHEN b > 0 THEN b - 1 WHEN b < 0 AND array_size(a) + b >= 0 THEN array_size(a) + b END)"
    return once(lambda x, n: _from_one(sql(x.type.item, "a[b]", x, n, cluster=there), x, n), items, at)


@ARRAYS.built("element_at(ARRAY, INT)")
def _element_at(items: Value, at: Value) -> Value:
    def build(x: Value, n: Value) -> Value:
        return _in_bounds(_try_element_at(x, n), _test("b > len(a) OR b < -len(a)", x, n), x, n, "try_element_at")

    return once(build, items, at)


@ARRAYS.built("slice(ARRAY, INT, INT)")
def _slice(items: Value, start: Value, length: Value) -> Value:
    first = "CASE WHEN b > 0 THEN b WHEN len(a) + b < 0 THEN len(a) + 1 ELSE len(a) + b + 1 END"
    template = f"CASE WHEN b IS NOT NULL THEN list_slice(a, {first}, {first} + greatest(c, 0) - 1 + c * 0) END"
    start_there = first.replace("len(", "array_size(")
    kept = f"filter(a, (_dq_x, _dq_at) -> _dq_at + 1 - {start_there} BETWEEN 0 AND greatest(c, 0) - 1)"
    there = f"CASE WHEN b IS NOT NULL AND c IS NOT NULL THEN {kept} END"

    def build(x: Value, n: Value, count: Value) -> Value:
        problem = string("slice needs a start other than 0, and a length of 0 or more")
        is_wrong = all_of(*map(not_null, (x, n, count)), _test("a = 0 OR b < 0", n, count))
        return checked(sql(x.type, template, x, n, count, cluster=there), case(is_wrong, problem))

    return once(build, items, start, length)


@ARRAYS.built("array_append(ARRAY, ANY)")
def _append(items: Value, item: Value) -> Value:
    items, item = with_item(items, item)
    return concatenated(items, array([item], item.type))


@ARRAYS.built("array_prepend(ARRAY, ANY)")
def _prepend(items: Value, item: Value) -> Value:
    items, item = with_item(items, item)
    return concatenated(array([item], item.type), items)


@ARRAYS.built("array_insert(ARRAY, INT, ANY)")
def _insert(items: Value, at: Value, item: Value) -> Value:
    template = (
        "CASE WHEN a IS NULL THEN NULL WHEN b > 0 THEN list_resize(a, b - 1) || [c] || a[b:] "
        "WHEN len(a) + b >= -1 THEN a[:len(a) + b + 1] || [c] || a[len(a) + b + 2:] "
        "WHEN b < 0 THEN list_resize([c], -b - len(a)) || a END"
    )

    def build(x: Value, y: Value, n: Value) -> Value:
        return _from_one(
            _not_too_long(
                sql(x.type, template, x, case(_test(f"a BETWEEN -{_MOST_ITEMS} AND {_MOST_ITEMS}", n), n), y),
                _test(f"a NOT BETWEEN -{_MOST_ITEMS} AND {_MOST_ITEMS} AND b IS NOT NULL", n, x),
            ),
            x,
            n,
        )

    return once(build, *with_item(items, item), at)


def _not_too_long(items: Value, is_too_long: Value) -> Value:
    return checked(items, case(is_too_long, string(f"an array can have no more than {_MOST_ITEMS:,} items")))


@ARRAYS.built("array_repeat(ANY, INT)")
def _repeat(item: Value, count: Value) -> Value:
    def build(x: Value, n: Value) -> Value:
        times = f"CASE WHEN b BETWEEN 0 AND {_MOST_ITEMS} THEN b ELSE 0 END"
        there = f"CASE WHEN b IS NOT NULL THEN array_repeat(a, {times}) END"
        repeated = sql(array_of(x.type), f"repeat([a], CASE WHEN b <= {_MOST_ITEMS} THEN b END)", x, n, cluster=there)
        return _not_too_long(repeated, _test(f"a > {_MOST_ITEMS}", n))

    return once(build, item, count)


@ARRAYS.built("flatten(ARRAY)")
def _flatten(arrays: Value) -> Value:
    if arrays.type.item.kind != "ARRAY":
        raise Invalid(f"flattens a {arrays.type}. Give it an array of arrays.")
    there = "CASE WHEN NOT exists(a, _dq_x -> _dq_x IS NULL) THEN flatten(a) END"
    return sql(arrays.type.item, "CASE WHEN list_count(a) = len(a) THEN flatten(a) END", arrays, cluster=there)


@ARRAYS.built("array_join(ARRAY, STRING)", "array_join(ARRAY, STRING, STRING)")
def _join(items: Value, separator: Value, for_null: Value | None = None) -> Value:
    if items.type.item.is_nested:
        raise Invalid(f"joins the items of a {items.type}. Cast it to ARRAY<STRING> first.")
    texts = cast(items, array_of(STRING))
    if for_null is None:
        return joined_items(texts, separator)
    return captured(
        lambda x, y, z: case(not_null(z), joined_items(mapped(x, lambda text: coalesce(text, z)), y)),
        texts,
        separator,
        for_null,
    )


def zipped(build: Callable[..., Value], *arrays: Value) -> Value:
    """What is built from the items at each place. A shorter array has NULL there."""

    def each(*given: Value) -> Value:
        sizes = [size(one) for one in given]
        longest = sql(INT, "greatest(...)", *sizes, cluster=SAME) if sizes[1:] else sizes[0]
        count = case(all_of(*map(not_null, given)), longest)
        return mapped(places(count), lambda at: once(build, *(item_at(one, at) for one in given)))

    return captured(each, *arrays)


@ARRAYS.built("arrays_zip(ARRAY, ARRAY...)", traits="names")
def _zip(*arrays: Value, names: list[str | None]) -> Value:
    own = [name or str(at) for at, name in enumerate(names)]
    return zipped(lambda *items: struct(zip(own, items, strict=True)), *arrays)


@ARRAYS.built(*(f"sequence({ends}{step})" for ends in ("INTEGER, ANY", "STRING, INTEGER") for step in ("", ", ANY")))
def _sequence(*bounds: Value) -> Value:
    def build(first: Value, last: Value, given: Value | None = None) -> Value:
        step = given or sql(first.type, "CASE WHEN a <= b THEN 1 ELSE -1 END", first, last, cluster=SAME)
        wide = [cast(one, BIGINT) for one in (first, last, step)]
        is_short = f"abs(CAST(b AS DECIMAL(20, 0)) - a) < abs(CAST(c AS DECIMAL(20, 0))) * {_MOST_ITEMS}"
        fits = _test(f"a = b OR ((a < b) = (c > 0) AND {is_short})", *wide)
        stride = sql(step.type, "CASE WHEN a = 0 THEN 1 ELSE a END", step, cluster=SAME)
        # The test is within the call, or DuckDB would compute a constant one while it plans, however long.
        call = "(CASE WHEN d THEN a END, b, c)"
        series = sql(
            array_of(first.type), f"generate_series{call}", first, last, stride, fits, cluster=f"sequence{call}"
        )
        shown = [cast(one, STRING) for one in (first, last, step)]
        problem = joined("no sequence goes from ", shown[0], " to ", shown[1], " in steps of ", shown[2])
        return checked(series, case(negated(fits), problem))

    if not (alike := unified(bounds))[0].type.is_integer:
        raise Invalid(f"asks for a sequence of {alike[0].type}. Give it integers, dates or timestamps.")
    return once(build, *alike)
