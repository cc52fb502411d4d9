"""Comparing and sorting values as Spark does."""

import re
from collections.abc import Callable, Sequence
from datetime import date

from dq_assets.sql.errors import Invalid
from dq_assets.sql.lineage.untyped_text import (
    as_letters,
    has_declared_type,
    has_file_text,
    may_be_values,
    unless_blank,
    unless_in_doubt,
    written,
)
from dq_assets.sql.typed.coercion import comparable, is_only_text
from dq_assets.sql.typed.constructors import (
    PORTED,
    SAME,
    all_of,
    any_of,
    case,
    coalesce,
    conversion,
    field,
    joined,
    leniently,
    mapped,
    negated,
    not_null,
    once,
    sql,
    struct,
)
from dq_assets.sql.typed.constructors import is_null as is_missing
from dq_assets.sql.typed.datatypes import BOOLEAN, STRING, TIMESTAMP, decimal
from dq_assets.sql.typed.epoch_time import micros_of
from dq_assets.sql.typed.values import Dual, FromFile, Literal, Value

COMPARED_AS = {"is a number": decimal(36, 14), "is a date": TIMESTAMP}
"""What untyped text may turn out to be, and the type in which such values are put in order."""
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_EQUALITIES = ("=", "<>", "<=>")
_CODE = re.compile(r"[+-]?(0\d.*|[1-9]\d{0,2}\.\d{3})")
UNORDERED = (
    "Give the column a type in a schema, say how it is written with decimal=, day_first= or formats=, or ask for the "
    "order of its letters with CAST(... AS STRING)"
)
_UNREAD = f"cannot be put in order among the numbers or dates of its column. {UNORDERED}"


def compared(left: Value, operator: str, right: Value) -> Value:
    """The operator is one of = <> <=> < <= > >=."""
    if operator not in _EQUALITIES:
        return _compared(left, operator, right)
    column, other = (right, left) if has_declared_type(right) else (left, right)
    if has_declared_type(column) and other.is_literal and other.type == STRING:
        return with_constants(lambda one, text: _compared(one, operator, text), column, [other], operator == "<>")
    left, right = as_keys(left, right)
    return _compared(left, operator, right)


def with_constants(test: Callable[..., Value], column: Value, texts: Sequence[Value], differs: bool = False) -> Value:
    """A declared column equals a text that its file has as it is, or its value. But '007' and '1.000' are only text."""
    is_number, by_letters = column.type.is_number, test(written(column), *texts)
    values = [one for one in texts if not (is_number and _CODE.fullmatch(str(getattr(one.op, "value", ""))))]
    values = [one for one in values if not is_only_text(one, column.type)]
    return (all_of if differs else any_of)(by_letters, test(column, *values)) if values else by_letters


def as_keys(*pair: Value) -> Sequence[Value]:
    """For an equality. Beside a declared column, text that is no such value is unequal, and no error."""
    column = next((one for one in pair if has_declared_type(one)), None)
    if column is None or not any(one.type == STRING and not one.is_literal for one in pair):
        return pair

    def key(value: Value) -> Value:
        number = micros_of(value) if value.type == TIMESTAMP else value
        zero = " + 0" * value.type.is_float
        return sql(STRING, f"CAST(a{zero} AS VARCHAR)", number, cluster=f"CAST(a{zero} AS STRING)")

    def of_text(text: Value) -> Value:
        return coalesce(key(unless_in_doubt(text, column.type)), joined("?", unless_blank(text)))

    return [as_letters(key(one) if one is column else once(of_text, one)) for one in pair]


def _compared(left: Value, operator: str, right: Value) -> Value:
    (left, right), is_equality = comparable([left, right]), operator in _EQUALITIES
    verify_orderable(left, "compares")
    test = f"a {operator} b".replace("<=>", "IS NOT DISTINCT FROM")
    if kinds := _kinds_to_compare(left, right, is_equality):
        return once(lambda x, y: _by_value(x, test, y, kinds), left, right)
    if is_equality:
        return sql(BOOLEAN, test, left, right, cluster=None if "STRUCT" in left.type.kinds else f"a {operator} b")
    by_value = left.type.is_nested and any(has_file_text(one) for one in (left, right))
    keys = (_nulls_first(one, by_value) for one in (left, right))
    return sql(BOOLEAN, test, *keys, cluster=None if left.type.is_nested else SAME)


def is_day_for(text: Value, other: Value) -> bool:
    """Whether a file's text meets a constant such as '2025-01-31', which equals that day in any form."""
    if not (isinstance(other.op, Literal) and _ISO_DAY.fullmatch(day := str(other.op.value)) and may_be_values(text)):
        return False
    try:
        return bool(date.fromisoformat(day))
    except ValueError:
        return False


def _kinds_to_compare(left: Value, right: Value, is_equality: bool) -> list[str]:
    """Those of `COMPARED_AS` that two texts may both be. Codes such as 007 and 7 are not equal."""
    if is_equality:
        return ["is a date"] * (is_day_for(left, right) or is_day_for(right, left))
    sides = [one for one in (left, right) if not (isinstance(one.op, Literal) and re.search(r"\d", str(one.op.value)))]
    return list(COMPARED_AS) if sides and all(map(may_be_values, sides)) else []


def _by_value(left: Value, test: str, right: Value, kinds: list[str]) -> Value:
    """Two numbers or two dates in a file's text go by their values, and all else by its letters."""
    parts = []
    if "is a number" in kinds:
        # Identifiers may be too long for any type.
        parts.append(all_of(*(_fits(text, r"\d{1,80}") for text in (left, right))))
        padded = (sql(STRING, "lpad(a, 80, '0')", text, cluster=SAME) for text in (left, right))
        parts.append(sql(BOOLEAN, test, *padded, cluster=SAME))
    for kind in kinds:
        values = (Value(FromFile("compare"), COMPARED_AS[kind], [text]) for text in (left, right))
        read = (conversion(value, value.args[0], _UNREAD) for value in values)
        tests = [Value(FromFile(kind), BOOLEAN, [text]) for text in (left, right)]
        if COMPARED_AS[kind] == TIMESTAMP:
            tests.append(negated(_are_in_order(left, right)))
        parts.append(all_of(*tests))
        parts.append(sql(BOOLEAN, test, *read, cluster=SAME))
    return case(*parts, sql(BOOLEAN, test, left, right, cluster=SAME))


def _are_in_order(*texts: Value) -> Value:
    """Whether two dates are so by their letters, even if one is no real day or has nanoseconds."""
    shapes = (sql(STRING, r"regexp_replace(a, '\d', '0', 'g')", text, cluster=PORTED) for text in texts)
    is_iso = _fits(texts[0], rf"{_ISO_DAY.pattern}([ T][\d:.]+Z?)?")
    are_alike = all_of(is_iso, sql(BOOLEAN, "a = b", *shapes, cluster=SAME))
    return any_of(are_alike, *(_fits(text, "0000-00-00.*") for text in texts))


def _fits(text: Value, regex: str) -> Value:
    return sql(BOOLEAN, f"regexp_full_match(a, '{regex}')", text, cluster=PORTED)


def sort_key(value: Value, lenient: bool = False) -> Value:
    """What an engine sorts in Spark's order of the value. It is good for nothing else, and may be the value itself.

    A file's numbers and dates go by their values. If `lenient`, text among them comes last, and does not raise.
    """
    verify_orderable(value, "sorts by")
    if may_be_values(value):
        return once(lambda text: _text_key(text, "key", lenient), value)
    if lenient and isinstance(value.op, Dual):
        return leniently(value.args[0])
    return _nulls_first(value, value.type.is_nested and has_file_text(value))


def _text_key(text: Value, task: str, lenient: bool = False) -> Value:
    own = Value(FromFile(task), STRING, [text])
    if lenient:
        return as_letters(coalesce(joined("0", own), joined("1", text)))
    return as_letters(coalesce(conversion(own, unless_blank(text), _UNREAD), text))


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


def _nulls_first(value: Value, by_value: bool) -> Value:
    """Within an array or a struct, DuckDB puts NULL last. `by_value` is for one that has a file's text in it."""

    def flagged(part: Value) -> Value:
        return struct([("given", not_null(part)), ("value", _nulls_first(part, by_value))])

    def fields(x: Value) -> Value:
        return case(not_null(x), struct((f"f{at}", flagged(field(x, at))) for at in range(len(x.type.parts))))

    if value.type.kind == "ARRAY":
        return mapped(value, flagged)
    if by_value and value.type == STRING:
        return once(lambda text: _text_key(text, "row key"), value)
    return once(fields, value) if value.type.kind == "STRUCT" else value
