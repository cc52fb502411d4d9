"""Casts to and from arrays, maps, structs and variants."""

from collections.abc import Callable

from dq_assets.sparksql.building import case, field, mapped, not_null, once, struct
from dq_assets.sparksql.datatypes import Type
from dq_assets.sparksql.values import Value

Cast = Callable[[Value, Type, bool], Value]


def convert(value: Value, to: Type, lenient: bool, cast: Cast) -> Value | None:
    source = value.type
    if source.kind == to.kind == "ARRAY":
        return mapped(value, lambda item: cast(item, to.item, lenient))
    if source.kind == to.kind == "STRUCT" and len(source.parts) == len(to.parts):

        def rebuilt(x: Value) -> Value:
            fields = (cast(field(x, at), part, lenient) for at, part in enumerate(to.parts))
            return case(not_null(x), struct(zip(to.names, fields, strict=True)))

        return once(rebuilt, value)
    return None
