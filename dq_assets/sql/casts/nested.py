"""Casts to and from arrays, maps, structs and variants."""

from collections.abc import Callable

from dq_assets.sql.casts import variants
from dq_assets.sql.casts.variants import Cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.typed.constructors import case, coalesce, field, joined, mapped, not_null, once, string
from dq_assets.sql.typed.containers import (
    checked_map,
    each_entry,
    each_item,
    joined_items,
    keys_of,
    paired,
    rebuilt,
    values_of,
)
from dq_assets.sql.typed.datatypes import STRING, VARIANT, VOID, Type, array_of
from dq_assets.sql.typed.values import CAN_FAIL, Value


def convert(value: Value, to: Type, lenient: bool, cast: Cast) -> Value | None:
    source = value.type
    if VARIANT in (source, to):
        return variants.convert(value, to, lenient, cast)
    if source.is_nested and to == STRING:
        return _printed(value, lambda part: coalesce(_text(part, cast), string("null")))
    if not source.is_nested or source.kind != to.kind or len(source.parts) != len(to.parts):
        return None
    if source.kind == "ARRAY":
        return each_item(value, lambda item: cast(item, to.item, lenient), to.item)
    if source.kind == "STRUCT":
        return rebuilt(value, to.names, lambda part, at: cast(part, to.parts[at], lenient))

    def entries(x: Value) -> Value:
        keys, values = cast(keys_of(x), array_of(to.parts[0]), False), cast(values_of(x), array_of(to.item), lenient)
        if lenient and keys.traits & CAN_FAIL:
            raise Invalid(f"tries to cast {source} to {to}, but a map can have no NULL key. Use CAST.")
        return paired(keys, values) if source.parts[0] in (to.parts[0], VOID) else checked_map(keys, values)

    return once(entries, value)


def _text(part: Value, cast: Cast) -> Value:
    return variants.as_json(part) if part.type == VARIANT else cast(part, STRING, False)


def _printed(value: Value, text: Callable[[Value], Value]) -> Value:
    if value.type.kind == "ARRAY":
        return joined("[", joined_items(mapped(value, text), string(", ")), "]")
    if value.type.kind == "MAP":
        entries = each_entry(value, lambda key, item: joined(text(key), " -> ", text(item)))
        return joined("{", joined_items(entries, string(", ")), "}")

    def fields(x: Value) -> Value:
        parts = [one for at in range(len(x.type.parts)) for one in (", ", text(field(x, at)))]
        return case(not_null(x), joined("{", *parts[1:], "}"))

    return once(fields, value)
