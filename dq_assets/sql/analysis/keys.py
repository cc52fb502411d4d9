"""One form for all the values that Spark takes for the same key."""

from dq_assets.sql.functions.calls import called, labelled
from dq_assets.sql.typed.constructors import case, field, mapped, not_null, once, sql, struct
from dq_assets.sql.typed.values import Value


def canonical(key: Value) -> Value:
    """With 0.0 for -0.0, and with the entries of a map in order."""
    dtype = key.type
    if dtype.kinds.isdisjoint({"FLOAT", "DOUBLE", "MAP"}):
        return key
    if dtype.is_float:
        return sql(dtype, f"a + CAST(0 AS {dtype})", key, cluster=f"a + CAST(0 AS {dtype})")
    if dtype.kind == "MAP":
        return labelled(sql(dtype, "map_from_entries(list_sort(map_entries(a)))", key), "a map as a key")
    if dtype.kind == "ARRAY":
        return mapped(key, canonical)

    def fields(given: Value) -> Value:
        return case(not_null(given), struct((name, canonical(field(given, at))) for at, name in enumerate(dtype.names)))

    return once(fields, key)


def is_commuted(one: Value, other: Value) -> bool:
    """Whether they are the same but for the order of two operands, as `1 + x` and `x + 1` are."""
    if (one.type, one.terms, len(one.args)) != (other.type, other.terms, len(other.args)):
        return False
    if one.op == other.op and all(map(is_commuted, one.args, other.args)):
        return True
    if len(one.args) != 2 or not all(arg.type.is_number for arg in (*one.args, *other.args)):
        return False
    return all(map(is_commuted, one.args, other.args[::-1])) and any(
        all(called(sign, value.args).op == value.op for value in (one, other)) for sign in "+*="
    )
