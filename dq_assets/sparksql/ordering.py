"""Comparing and sorting values as Spark does."""

from dq_assets.sparksql.building import SAME, case, field, leniently, mapped, not_null, once, sql, struct
from dq_assets.sparksql.building import is_null as is_missing
from dq_assets.sparksql.coercion import comparable
from dq_assets.sparksql.datatypes import BOOLEAN, STRING
from dq_assets.sparksql.problems import Invalid
from dq_assets.sparksql.untyped import is_from_file
from dq_assets.sparksql.values import Dual, FromFile, Value


def compared(left: Value, operator: str, right: Value) -> Value:
    """The operator is one of = <> <=> < <= > >=."""
    left, right = comparable([left, right])
    verify_orderable(left, "compares")
    if operator in ("=", "<>", "<=>"):
        test = f"a {operator} b".replace("<=>", "IS NOT DISTINCT FROM")
        return sql(BOOLEAN, test, left, right, cluster=None if "STRUCT" in left.type.kinds else f"a {operator} b")
    if any(map(is_from_file, (left, right))) and all(one.is_untyped or one.is_literal for one in (left, right)):
        return once(lambda *pair: Value(FromFile(operator), BOOLEAN, pair), left, right)
    keys = map(_nulls_first, (left, right))
    return sql(BOOLEAN, f"a {operator} b", *keys, cluster=None if left.type.is_nested else SAME)


def sort_key(value: Value, lenient: bool = False) -> Value:
    """What an engine sorts in Spark's order of the value. It is good for nothing else, and may be the value itself.

    A file's numbers and dates go by their values. If `lenient`, text among them comes last, and does not raise.
    """
    verify_orderable(value, "sorts by")
    if is_from_file(value):
        return Value(FromFile("lenient key" if lenient else "key"), STRING, [value])
    return leniently(value.args[0]) if lenient and isinstance(value.op, Dual) else _nulls_first(value)


def grouping_keys(value: Value) -> list[Value]:
    """What tells its values apart. Text that does not convert to its declared type stays a value of its own."""
    if not isinstance(value.op, Dual):
        verify_orderable(value, "groups by", with_maps=True)
        return [value]
    typed = leniently(value.args[0])
    return [typed, case(is_missing(typed), sql(STRING, "nullif(trim(a), '')", value.args[1], cluster=SAME))]


def verify_orderable(value: Value, verb: str, with_maps: bool = False) -> None:
    if not value.type.kinds.isdisjoint({"VARIANT"} if with_maps else {"MAP", "VARIANT"}):
        raise Invalid(f"{verb} a {value.type}, which Spark does not allow. Use a part of it, or cast it to STRING.")


def _nulls_first(value: Value) -> Value:
    """Within an array or a struct, DuckDB puts NULL last."""

    def flagged(part: Value) -> Value:
        return struct([("given", not_null(part)), ("value", _nulls_first(part))])

    def fields(x: Value) -> Value:
        return case(not_null(x), struct((f"f{at}", flagged(field(x, at))) for at in range(len(x.type.parts))))

    if value.type.kind == "ARRAY":
        return mapped(value, flagged)
    return once(fields, value) if value.type.kind == "STRUCT" else value
