"""Making and taking apart arrays and maps. As in `building`, nothing here casts."""

from collections.abc import Callable, Sequence

from dq_assets.sql.typed.constructors import (
    SAME,
    array,
    case,
    conversion,
    either,
    field,
    function,
    integer,
    mapped,
    not_null,
    once,
    sql,
    struct,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, Type, array_of, map_of, struct_of
from dq_assets.sql.typed.values import HAS_SUBQUERY, Literal, Sql, Value

_KEYS_FIT = "list_unique(a) = len(a) AND len(a) = len(b)"
_KEYS_FIT_ON_CLUSTER = "array_size(array_distinct(array_compact(a))) = array_size(a) AND array_size(a) = array_size(b)"


def listed(items: Value) -> Sequence[Value] | None:
    """The items of an array that is written out."""
    return items.args if isinstance(items.op, Sql) and items.op.duckdb in ("[]", "[...]") else None


def size(items: Value) -> Value:
    return sql(INT, "len(a)", items, cluster="array_size(a)")


def item_at(items: Value, at: Value) -> Value:
    """From 0, and NULL where there is none."""
    if isinstance(at.op, Literal) and isinstance(place := at.op.value, int) and 0 <= place < 2**30:
        return sql(items.type.item, f"a[{place + 1}]", items, cluster=f"get(a, {place})", is_typed=True)
    there = "get(a, CASE WHEN b BETWEEN 0 AND 2147483646 THEN b END)"
    return sql(items.type.item, "a[CASE WHEN b >= 0 THEN CAST(b AS BIGINT) + 1 END]", items, at, cluster=there)


def captured(build: Callable[..., Value], *args: Value) -> Value:
    """As `once`, for what uses its arguments within a lambda, where there can be no subquery."""
    if not any(arg.traits & HAS_SUBQUERY for arg in args):
        return once(build, *args)
    row = struct((f"f{at}", arg) for at, arg in enumerate(args))
    built = mapped(array([row], row.type), lambda x: build(*(field(x, at) for at in range(len(args)))))
    return item_at(built, integer(0))


def filtered(items: Value, keeps: Callable[[Value], Value]) -> Value:
    return sql(items.type, "list_filter(a, b)", items, function(keeps, items), cluster="filter(a, b)", is_typed=True)


def concatenated(*arrays: Value) -> Value:
    """NULL if one of them is."""
    if not arrays[1:]:
        return arrays[0]
    halves = concatenated(*arrays[: len(arrays) // 2]), concatenated(*arrays[len(arrays) // 2 :])
    there = "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN concat(a, b) END"
    return sql(arrays[0].type, "a || b", *halves, cluster=there)


def places(count: Value) -> Value:
    """The array of the numbers from 0 that are below `count`."""
    there = "filter(sequence(0, a), _dq_at -> _dq_at < a)"
    return sql(array_of(INT), "range(a)", count, cluster=there)


def joined_items(texts: Value, separator: Value) -> Value:
    """Without those that are NULL."""
    own = "list_aggr(a, 'string_agg', b)"
    if not separator.is_literal or separator.is_null:
        own = "substr(list_aggr(list_transform(a, lambda _dq_x: b || _dq_x), 'string_agg', ''), length(b) + 1)"
    form = "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN coalesce({}, '') END"
    there = "CASE WHEN b IS NOT NULL THEN array_join(a, b) END"
    return once(lambda *given: sql(STRING, form.format(own), *given, cluster=there), texts, separator)


def keys_of(pairs: Value) -> Value:
    return sql(array_of(pairs.type.parts[0]), "map_keys(a)", pairs, cluster=SAME)


def values_of(pairs: Value) -> Value:
    return sql(array_of(pairs.type.item), "map_values(a)", pairs, cluster=SAME)


def entries_in(pairs: Value) -> Value:
    entry = struct_of(zip(("key", "value"), pairs.type.parts, strict=True))
    return sql(array_of(entry), "map_entries(a)", pairs, cluster=SAME)


def each_entry(pairs: Value, build: Callable[[Value, Value], Value]) -> Value:
    """An array of what is built from each key and its value."""
    return mapped(entries_in(pairs), lambda entry: build(field(entry, 0), field(entry, 1)))


def value_at(pairs: Value, key: Value) -> Value:
    there = None if key.type.is_nested else "try_element_at(a, b + 0)" if key.type.is_float else "try_element_at(a, b)"
    return sql(pairs.type.item, "map_extract_value(a, b)", pairs, key, cluster=there)


def paired(keys: Value, values: Value) -> Value:
    """A map of keys that are known to be distinct and not NULL."""
    return sql(map_of(keys.type.item, values.type.item), "map(a, b)", keys, values, cluster="map_from_arrays(a, b)")


def checked_map(keys: Value, values: Value) -> Value:
    """It raises as Spark does."""
    own, given = listed(keys), listed(values)
    known = {one.op.value for one in own or () if isinstance(one.op, Literal)} - {None}
    if own is not None and given is not None and len(known) == len(own) == len(given):
        return paired(keys, values)

    def build(x: Value, y: Value) -> Value:
        fits = sql(BOOLEAN, _KEYS_FIT, x, y, cluster=_KEYS_FIT_ON_CLUSTER)
        lenient = either(case(fits, paired(x, y)), paired(case(fits, x), case(fits, y)))
        problem = "cannot be the keys of a map, which needs one for each value, none NULL and none twice"
        return conversion(lenient, case(not_null(y), x), problem)

    return once(build, normalized(keys), values)


def rebuilt(value: Value, names: Sequence[str], build: Callable[[Value, int], Value]) -> Value:
    """A struct of what is built from each field of one and its place."""

    def fields(x: Value) -> Value:
        return case(not_null(x), struct((name, build(field(x, at), at)) for at, name in enumerate(names)))

    return once(fields, value)


def each_item(items: Value, build: Callable[[Value], Value], item: Type) -> Value:
    """As `mapped`, but an array that is written out stays so."""
    own = listed(items)
    return mapped(items, build) if own is None else array([build(one) for one in own], item)


def normalized(value: Value) -> Value:
    """With 0.0 for -0.0, as Spark has it in a set and in the keys of a map."""
    dtype = value.type
    if dtype.is_float:
        return sql(dtype, "a + 0", value, cluster=SAME)
    if dtype.kinds.isdisjoint(("FLOAT", "DOUBLE")) or dtype.kind == "MAP":
        return value
    if dtype.kind == "ARRAY":
        return mapped(value, normalized)
    return rebuilt(value, dtype.names, lambda part, at: normalized(part))
