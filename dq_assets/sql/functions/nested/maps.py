"""Maps and structs."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.functions.nested.arrays import array_from
from dq_assets.sql.typed.coercion import common_type, is_assignable, unified
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import array, case, field, integer, mapped, not_null, null, once, sql, struct
from dq_assets.sql.typed.containers import (
    captured,
    checked_map,
    concatenated,
    entries_in,
    item_at,
    keys_of,
    paired,
    size,
    value_at,
    values_of,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, STRING, VOID, map_of
from dq_assets.sql.typed.ordering import verify_orderable
from dq_assets.sql.typed.values import Value

MAPS = Family()

MAPS.built("map_keys(MAP)")(keys_of)
MAPS.built("map_values(MAP)")(values_of)
MAPS.built("map_entries(MAP)")(entries_in)
MAPS.built("size cardinality(MAP)")(lambda pairs: size(keys_of(pairs)))


@MAPS.built("struct(ANY, ANY...)", traits="names")
def _struct(*values: Value, names: list[str | None]) -> Value:
    return struct((name or f"col{at}", value) for at, (name, value) in enumerate(zip(names, values, strict=True), 1))


@MAPS.built("named_struct(ANY, ANY, ANY...)")
def _named_struct(*parts: Value) -> Value:
    names = [constant(name, "a field's name") if name.type == STRING else None for name in parts[::2]]
    if len(parts) % 2 or None in names:
        raise Invalid("calls named_struct without a name in quotes before each value. Write named_struct('a', 1).")
    return struct(zip(map(str, names), parts[1::2], strict=True))


@MAPS.built("map_from_arrays(ARRAY, ARRAY)")
def map_from(keys: Value, values: Value) -> Value:
    verify_orderable(keys, "takes the keys of a map from")
    return checked_map(keys, values)


@MAPS.built("map(ANY...)")
def _map(*parts: Value) -> Value:
    if len(parts) % 2:
        raise Invalid("calls map with a key that has no value. Give it pairs, as in map('a', 1).")
    return map_from(array_from(*parts[::2]), array_from(*parts[1::2]))


@MAPS.built("map_from_entries(ARRAY)")
def _from_entries(entries: Value) -> Value:
    if entries.type.item.kind != "STRUCT" or len(entries.type.item.parts) != 2:
        raise Invalid(f"makes a map from a {entries.type}. Give it an array of structs of a key and a value.")

    def build(x: Value) -> Value:
        is_whole = sql(BOOLEAN, "list_count(a) = len(a)", x, cluster="NOT exists(a, _dq_x -> _dq_x IS NULL)")
        keys, values = (mapped(x, partial(field, at=at)) for at in (0, 1))
        return map_from(case(is_whole, keys), values)

    return once(build, entries)


@MAPS.built("map_concat(MAP...)")
def _concat(*maps: Value) -> Value:
    if not maps:
        return paired(array([], STRING), array([], STRING))
    return once(
        lambda *given: map_from(concatenated(*map(keys_of, given)), concatenated(*map(values_of, given))),
        *unified(maps),
    )


def _with_key(pairs: Value, key: Value) -> tuple[Value, Value]:
    to = common_type([pairs.type.parts[0], key.type], with_text=pairs.is_untyped or key.is_untyped)
    return cast(pairs, map_of(to, pairs.type.item)), cast(key, to)


MAPS.built("element_at try_element_at(MAP, ANY)")(lambda pairs, key: value_at(*_with_key(pairs, key)))


@MAPS.built("[](MAP, ANY)")
def _indexed(pairs: Value, key: Value) -> Value:
    """Unlike element_at, it casts the key to the type of the map's own."""
    if (own := pairs.type.parts[0]) == VOID:
        return null(pairs.type.item)
    if not is_assignable(key.type, own):
        raise Invalid(f"looks up a {key.type} in a {pairs.type}. Cast it to {own}.")
    return value_at(pairs, cast(key, own))


@MAPS.built("map_contains_key(MAP, ANY)")
def _contains_key(pairs: Value, key: Value) -> Value:
    return call("array_contains", keys_of(pairs), key)


@MAPS.built("str_to_map(STRING, STRING = ',', STRING = ':')")
def _from_text(text: Value, between: Value, within: Value) -> Value:
    def build(entries: Value) -> Value:
        return map_from(*(mapped(entries, partial(item_at, at=integer(at))) for at in (0, 1)))

    def split(whole: Value, x: Value, y: Value) -> Value:
        entries = mapped(call("split", whole, x), lambda entry: call("split", entry, y, integer(2)))
        return once(build, case(not_null(y), entries))

    return captured(split, text, between, within)
