"""Comparing and sorting values as Spark does."""

import re

from dq_assets.sparksql.building import (
    SAME,
    all_of,
    case,
    coalesce,
    conversion,
    field,
    joined,
    leniently,
    mapped,
    not_null,
    once,
    sql,
    struct,
)
from dq_assets.sparksql.building import is_null as is_missing
from dq_assets.sparksql.coercion import comparable
from dq_assets.sparksql.datatypes import BOOLEAN, STRING, TIMESTAMP, Type, decimal
from dq_assets.sparksql.problems import Invalid
from dq_assets.sparksql.untyped import as_letters, may_be_values, unless_blank
from dq_assets.sparksql.values import Dual, FromFile, Literal, Value

COMPARED_AS = {"is a number": decimal(36, 14), "is a date": TIMESTAMP}
"""What untyped text may turn out to be, and the type in which such values are put in order."""
UNORDERED = (
    "Give the column a type in a schema, say how it is written with decimal=, day_first= or formats=, or ask for the "
    "order of its letters with CAST(... AS STRING)"
)
_UNREAD = f"cannot be put in order among the numbers or dates of its column. {UNORDERED}"


def compared(left: Value, operator: str, right: Value) -> Value:
    """The operator is one of = <> <=> < <= > >=."""
    left, right = comparable([left, right])
    verify_orderable(left, "compares")
    if operator in ("=", "<>", "<=>"):
        test = f"a {operator} b".replace("<=>", "IS NOT DISTINCT FROM")
        return sql(BOOLEAN, test, left, right, cluster=None if "STRUCT" in left.type.kinds else f"a {operator} b")
    if any(map(may_be_values, (left, right))) and all(may_be_values(one) or one.is_literal for one in (left, right)):
        return once(lambda x, y: _by_value(x, operator, y), left, right)
    keys = map(_nulls_first, (left, right))
    return sql(BOOLEAN, f"a {operator} b", *keys, cluster=None if left.type.is_nested else SAME)


def _by_value(left: Value, operator: str, right: Value) -> Value:
    """Two numbers or two dates in a file's text go by their values, and all else by its letters."""

    def read_as(text: Value, to: Type) -> Value:
        return conversion(Value(FromFile("cast"), to, [text]), text, _UNREAD)

    parts, test = [], f"a {operator} b"
    for kind, to in COMPARED_AS.items():
        parts.append(all_of(*(Value(FromFile(kind), BOOLEAN, [text]) for text in (left, right))))
        parts.append(sql(BOOLEAN, test, read_as(left, to), read_as(right, to), cluster=SAME))
    is_word = any(isinstance(one.op, Literal) and not re.search(r"\d", str(one.op.value)) for one in (left, right))
    return (
        case(*parts, sql(BOOLEAN, test, left, right, cluster=SAME))
        if not is_word
        else sql(BOOLEAN, test, left, right, cluster=SAME)
    )


def sort_key(value: Value, lenient: bool = False) -> Value:
    """What an engine sorts in Spark's order of the value. It is good for nothing else, and may be the value itself.

    A file's numbers and dates go by their values. If `lenient`, text among them comes last, and does not raise.
    """
    verify_orderable(value, "sorts by")

    def key(text: Value) -> Value:
        own = Value(FromFile("key"), STRING, [text])
        if lenient:
            return as_letters(coalesce(joined("0", own), joined("1", text)))
        return as_letters(coalesce(conversion(own, unless_blank(text), _UNREAD), text))

    if may_be_values(value):
        return once(key, value)
    return leniently(value.args[0]) if lenient and isinstance(value.op, Dual) else _nulls_first(value)


def grouping_keys(value: Value) -> list[Value]:
    """What tells its values apart. Text that does not convert to its declared type stays a value of its own."""
    if not isinstance(value.op, Dual):
        verify_orderable(value, "groups by", with_maps=True)
        return [value]
    typed = leniently(value.args[0])
    return [typed, case(is_missing(typed), unless_blank(value.args[1]))]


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
