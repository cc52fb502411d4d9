"""Spark's CAST in ANSI mode.

Each module here converts between some types. It gives None for other types, and a `conversion` where a value may not
convert.
"""

from dq_assets.sql.casts import nested, numbers, times
from dq_assets.sql.errors import Invalid
from dq_assets.sql.lineage.untyped_text import (
    has_declared_type,
    is_choice,
    is_from_file,
    is_in_doubt,
    read,
    unread,
    written,
)
from dq_assets.sql.typed.constructors import (
    all_of,
    case,
    checked,
    coalesce,
    conversion,
    leniently,
    not_null,
    null,
    once,
)
from dq_assets.sql.typed.datatypes import BINARY, DATE, DOUBLE, STRING, TIMESTAMP, VOID, Type
from dq_assets.sql.typed.values import Checked, Letters, Value


def cast(value: Value, to: Type, lenient: bool = False) -> Value:
    """CAST or, if `lenient`, TRY_CAST. A file's text is read as the file writes such values."""
    if is_choice(value) and to.is_integer and (text := written(value)) is not value:
        # A double would not keep a long identifier.
        return coalesce(cast(text, to, lenient=True), plain_cast(value.args[0], to, lenient))
    value = written(value) if to == STRING or (is_choice(value) and to.is_decimal) else value
    if (to.is_number or to in (DATE, TIMESTAMP)) and is_from_file(value):
        return once(lambda text: _tried(text, to), value) if lenient else read(value, to)
    return plain_cast(value, to, lenient)


def asked_cast(value: Value, to: Type, lenient: bool = False) -> Value:
    """One that the query has written. Of a declared column, it may be meant for the text: `CAST(day AS INT)`."""
    if not has_declared_type(value) or to in (STRING, BINARY):
        return cast(value, to, lenient)
    text, typed = written(value), leniently(value.args[0]) if lenient else value
    try:
        found = cast(typed, to, lenient)
    except Invalid:
        return cast(text, to, lenient)
    if to.is_number and value.type.is_datetime:
        return coalesce(cast(text, to, lenient=True), found)
    return coalesce(found, cast(text, to, lenient)) if lenient else found


def _tried(text: Value, to: Type) -> Value:
    """A number that Spark would read is not lost as NULL because its file puts it in doubt."""
    found = leniently(read(text, to))
    if not to.is_number:
        return found
    doubtful = all_of(is_in_doubt(text, to), not_null(plain_cast(text, DOUBLE, lenient=True)))
    return conversion(found, case(doubtful, text), unread(text, f"cannot be cast to {to}"))


def plain_cast(value: Value, to: Type, lenient: bool = False) -> Value:
    if value.type == to:
        return value
    if value.type == VOID and isinstance(value.op, Checked):
        return checked(null(to), value.args[1])
    if value.is_null or value.type == VOID:
        return null(to)
    converted = nested.convert(value, to, lenient, cast) or times.convert(value, to) or numbers.convert(value, to)
    if converted is None:
        raise Invalid(f"casts {value.type} to {to}, which Spark does not allow. Convert the value with a function.")
    converted = leniently(converted) if lenient else converted
    return (
        Value(Letters(is_printed=True), to, [converted])
        if to == STRING and not (value.is_literal and value.type.is_integer)
        else converted
    )
