"""Functions that take a lambda."""

from collections.abc import Callable
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family, Function
from dq_assets.sql.functions.nested.arrays import zipped
from dq_assets.sql.functions.nested.maps import map_from
from dq_assets.sql.functions.nested.searching import distinct
from dq_assets.sql.typed.coercion import common_type
from dq_assets.sql.typed.constructors import (
    FALSE,
    SAME,
    TRUE,
    all_of,
    any_of,
    array,
    attempt,
    case,
    checked,
    either,
    field,
    function,
    integer,
    is_null,
    mapped,
    not_null,
    numbered,
    once,
    sql,
    string,
)
from dq_assets.sql.typed.containers import (
    concatenated,
    each_entry,
    entries_in,
    filtered,
    item_at,
    keys_of,
    paired,
    value_at,
    values_of,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, VOID, Type, array_of, in_spark, map_of
from dq_assets.sql.typed.values import CAN_FAIL, Value

LAMBDAS = Family()

LAMBDAS.built("zip_with(ARRAY, ARRAY, LAMBDA)")(lambda first, second, each: zipped(each, first, second))


def _verdict(test: Function, *given: Value) -> Value:
    if (value := test(*given)).type not in (BOOLEAN, VOID, STRING):
        raise Invalid(f'has a lambda that gives a {value.type} where a condition is needed. Compare it, as in "x > 0".')
    return cast(value, BOOLEAN)


@LAMBDAS.built("transform(ARRAY, LAMBDA)")
def _transform(items: Value, each: Function) -> Value:
    return numbered(items, each) if each.parameters == 2 else mapped(items, each)


@LAMBDAS.built("filter(ARRAY, LAMBDA)")
def _filter(items: Value, test: Function) -> Value:
    if test.parameters != 2:
        return filtered(items, partial(_verdict, test))
    keeps = function(lambda item, at: _verdict(test, item, sql(INT, "a - 1", at, cluster="a")), items, INT)
    return sql(items.type, "list_filter(a, b)", items, keeps, cluster="filter(a, b)", is_typed=True)


def _folded(items: Value, start: Value, step: Callable[[Value, Value], Value]) -> Value:
    def reduced(x: Value, first: Value, each: Callable[[Value, Value], Value]) -> Value:
        merge = function(each, first.type, x)
        return sql(first.type, "list_reduce(a, b, c)", x, merge, first, cluster="aggregate(a, c, b)")

    def boxed_step(box: Value, item: Value) -> Value:
        return case(not_null(box), attempt(lambda: array([step(item_at(box, integer(0)), item)], start.type)))

    plain = reduced(items, start, step)
    if not plain.args[1].traits & CAN_FAIL:
        return plain
    # A cluster cannot raise in this lambda. So the value is kept in an array, which becomes NULL where a step fails.
    nullable = f"CAST(array(a) AS {in_spark(array_of(start.type))})"
    box = reduced(items, sql(array_of(start.type), "[a]", start, cluster=nullable), boxed_step)
    problem = string("the lambda fails on an item of an array, such as by an overflow or a division by zero")
    return either(plain, checked(item_at(box, integer(0)), case(all_of(not_null(items), is_null(box)), problem)))


def _quantified(name: str, items: Value, test: Function) -> Value:
    """Spark stops at the item that settles it, which matters if a later one would raise."""
    each, is_exists = function(partial(_verdict, test), items), name == "exists"
    if each.traits & CAN_FAIL:
        combined = any_of if is_exists else all_of
        return _folded(items, FALSE if is_exists else TRUE, lambda so_far, x: combined(so_far, _verdict(test, x)))
    there = sql(BOOLEAN, "NULL", items, each, cluster=f"{name}(a, b)")
    settled = "CASE WHEN list_contains(a, b) THEN b WHEN list_count(a) = len(a) THEN NOT b END"
    return either(sql(BOOLEAN, settled, mapped(items, partial(_verdict, test)), TRUE if is_exists else FALSE), there)


LAMBDAS.built("exists(ARRAY, LAMBDA)")(partial(_quantified, "exists"))
LAMBDAS.built("forall(ARRAY, LAMBDA)")(partial(_quantified, "forall"))


def _shape(dtype: Type) -> Type:
    return Type(dtype.kind, parts=tuple(map(_shape, dtype.parts))) if dtype.parts else dtype


@LAMBDAS.built("aggregate reduce(ARRAY, ANY, LAMBDA)", "aggregate reduce(ARRAY, ANY, LAMBDA, LAMBDA)")
def _reduce(items: Value, start: Value, merge: Function, finish: Function | None = None) -> Value:
    def step(so_far: Value, item: Value) -> Value:
        merged = merge(so_far, item)
        if _shape(merged.type) != _shape(start.type):
            raise Invalid(
                f"reduces an array from a {start.type} with a lambda that gives a {merged.type}. Cast them to one type."
            )
        return cast(merged, start.type)

    def build(x: Value) -> Value:
        result = _folded(x, start, step)
        return case(not_null(x), once(finish, result)) if finish else result

    return once(build, items) if finish else build(items)


@LAMBDAS.built("map_filter(MAP, LAMBDA)")
def _map_filter(pairs: Value, test: Function) -> Value:
    kept = filtered(entries_in(pairs), lambda entry: _verdict(test, field(entry, 0), field(entry, 1)))
    return sql(pairs.type, "map_from_entries(a)", kept, cluster=SAME)


@LAMBDAS.built("transform_keys(MAP, LAMBDA)")
def _transform_keys(pairs: Value, each: Function) -> Value:
    return once(lambda x: map_from(each_entry(x, each), values_of(x)), pairs)


@LAMBDAS.built("transform_values(MAP, LAMBDA)")
def _transform_values(pairs: Value, each: Function) -> Value:
    return once(lambda x: paired(keys_of(x), each_entry(x, each)), pairs)


@LAMBDAS.built("map_zip_with(MAP, MAP, LAMBDA)")
def _map_zip_with(first: Value, second: Value, each: Function) -> Value:
    key = common_type([first.type.parts[0], second.type.parts[0]])

    def build(x: Value, y: Value) -> Value:
        def with_values(keys: Value) -> Value:
            return paired(keys, mapped(keys, lambda one: each(one, value_at(x, one), value_at(y, one))))

        return once(with_values, distinct(concatenated(keys_of(x), keys_of(y))))

    return once(build, *(cast(one, map_of(key, one.type.item)) for one in (first, second)))
