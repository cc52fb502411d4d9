"""Writing JSON in SQL."""

from collections.abc import Callable

from dq_assets.sql.documents.json_trees import quoted
from dq_assets.sql.typed.constructors import case, coalesce, field, joined, mapped, not_null, once, sql, string
from dq_assets.sql.typed.containers import each_entry, joined_items
from dq_assets.sql.typed.datatypes import STRING
from dq_assets.sql.typed.values import Value


def json_string(text: Value) -> Value:
    return sql(STRING, "to_json(a)", text)


def json_of(value: Value, scalar: Callable[[Value], Value], key: Callable[[Value], Value], keeps_nulls: bool) -> Value:
    """`scalar` gives JSON, and `key` the text of a map's key. Unless it `keeps_nulls`, a NULL field is left out."""

    def part(one: Value) -> Value:
        return json_of(one, scalar, key, keeps_nulls)

    def or_null(one: Value) -> Value:
        return coalesce(part(one), string("null"))

    def fields(x: Value) -> Value:
        each = or_null if keeps_nulls else part
        members = (joined(f"{quoted(name)}:", each(field(x, at))) for at, name in enumerate(x.type.names))
        return case(not_null(x), joined("{", sql(STRING, "concat_ws(',', ...)", *members), "}"))

    if value.type.kind == "ARRAY":
        return joined("[", joined_items(mapped(value, or_null), string(",")), "]")
    if value.type.kind == "MAP":
        entries = each_entry(value, lambda own, item: joined(json_string(key(own)), ":", or_null(item)))
        return joined("{", joined_items(entries, string(",")), "}")
    return once(fields if value.type.kind == "STRUCT" else scalar, value)
