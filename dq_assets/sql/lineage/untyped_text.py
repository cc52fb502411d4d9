"""Text from a file that nothing has given a type: where it comes from, and what asks to read it as a value."""

from dataclasses import replace

from dq_assets.sql.lineage.messages import is_of_messages
from dq_assets.sql.typed.constructors import PORTED, case, conversion, once, sql
from dq_assets.sql.typed.datatypes import BOOLEAN, STRING, Type
from dq_assets.sql.typed.values import (
    BY_CHANCE,
    HAS_AGGREGATE,
    HAS_SUBQUERY,
    HAS_WINDOW,
    Dual,
    FromFile,
    Letters,
    Origin,
    Ref,
    Shared,
    Subquery,
    Value,
    Whole,
    substituted,
)

_NOT_OF_ONE_ROW = BY_CHANCE | HAS_SUBQUERY | HAS_AGGREGATE | HAS_WINDOW
_LONGEST_ORIGIN = 2000


def origins_of(value: Value) -> tuple[Origin, ...] | None:
    """None unless it is untyped. If it cannot be computed from one table's row, they are those of its columns."""
    if isinstance(value.op, Ref | Subquery):
        return value.op.origins
    if not value.is_untyped:
        return None
    parts = list(value.walk())
    own = {name for part in parts for name in getattr(part.op, "names", ())}
    refs = {one.op.name: one.op.origins or () for one in parts if isinstance(one.op, Ref) and one.op.name not in own}
    found = tuple(dict.fromkeys(origin for origins in refs.values() for origin in origins))
    is_of_one_row = (
        all(len(own) == 1 and own[0].is_exact for own in refs.values()) and not value.traits & _NOT_OF_ONE_ROW
    )
    is_simple = value.type == STRING and not any(isinstance(part.op, FromFile) for part in parts)
    if is_of_one_row and is_simple and len({(one.table, one.streams, one.place) for one in found}) == 1:
        computed = substituted(value, {name: origins[0].value for name, origins in refs.items()})
        if computed.terms <= _LONGEST_ORIGIN and all(one.type == STRING for one in parts if isinstance(one.op, Ref)):
            return (replace(found[0], value=computed),)
    texts = (one for one in _text_columns(value) if not (isinstance(one.op, Ref) and one.op.name in own))
    own_text = (origin for text in texts for origin in origins_of(text) or ())
    return tuple(dict.fromkeys(replace(origin, is_exact=False) for origin in own_text))


def _text_columns(value: Value) -> list[Value]:
    """Those that give it its untyped text, and not those that it only tests or counts by."""
    found, waiting, seen = [], [value], set()
    while waiting:
        if (part := waiting.pop()).is_untyped and id(part) not in seen:
            seen.add(id(part))
            if isinstance(part.op, Ref | Subquery):
                found.append(part)
            else:
                waiting += reversed(part.args)
    return found


def like(value: Value | None, ref: Ref, dtype: Type) -> Value:
    """A name for a value, or for a part of it, which keeps what is known of its text."""
    if value is not None:
        origins = origins_of(value) if "STRING" in dtype.kinds else None
        if origins and dtype != value.type:
            origins = tuple(replace(origin, is_exact=False) for origin in origins)
        ref = replace(
            ref, origins=origins, is_whole=is_whole(value) and dtype.is_float, is_message=is_of_messages(value)
        )
    return Value(ref, dtype)


def is_whole(value: Value) -> bool:
    if isinstance(value.op, Shared):
        return is_whole(value.args[0])
    return isinstance(value.op, Whole) or (isinstance(value.op, Ref) and value.op.is_whole)


def whole_if(value: Value, *operands: Value) -> Value:
    """Marks a double as `Whole` if Spark would have made an integer of these operands."""
    are_whole = all(one.type.is_integer or one.is_null or is_whole(one) or one.type == STRING for one in operands)
    has_integer = any(one.type.is_integer or is_whole(one) for one in operands)
    return Value(Whole(), value.type, [value]) if value.type.is_float and are_whole and has_integer else value


def as_letters(text: Value) -> Value:
    return text if text.is_literal else Value(Letters(), text.type, [text])


def written(value: Value, for_schema: bool = False) -> Value:
    """The text that a value was read from, if it still has that, and else the value."""
    return value.args[1] if isinstance(value.op, Dual) and (for_schema or not value.op.is_for_schema) else value


def is_choice(value: Value) -> bool:
    """Whether it is a `Dual` that chose between text and another value."""
    return isinstance(value.op, Dual) and len(value.args) == 3


def has_declared_type(value: Value) -> bool:
    """Whether it is text that a schema gives a type."""
    return isinstance(value.op, Dual) and not is_choice(value)


def roughly(value: Value) -> Value:
    """For a comparison or a calculation, which does not hand on the value as it is."""
    return value.args[2] if is_choice(value) else value


def is_from_file(text: Value) -> bool:
    return text.type == STRING and bool(origins_of(text))


def has_file_text(value: Value) -> bool:
    """Whether it has a file's text that may turn out to be numbers or dates."""
    origins = origins_of(value)
    return bool(origins) and not any(origin.is_text for origin in origins or ())


def may_be_values(text: Value) -> bool:
    return text.type == STRING and has_file_text(text)


def read(text: Value, dtype: Type, task: str = "cast") -> Value:
    """As its file writes such values. Blank text is NULL."""

    def converted(x: Value) -> Value:
        return conversion(Value(FromFile(task), dtype, [x]), unless_blank(x), unread(x, f"cannot be cast to {dtype}"))

    return once(converted, text)


def is_in_doubt(text: Value, dtype: Type) -> Value:
    return Value(FromFile("in doubt", dtype), BOOLEAN, [text])


def unless_in_doubt(text: Value, dtype: Type, task: str = "read") -> Value:
    """As `read`, but NULL for text that is plainly no such value."""
    doubtful = case(is_in_doubt(text, dtype), text)
    return conversion(Value(FromFile(task), dtype, [text]), doubtful, unread(text, f"cannot be cast to {dtype}"))


def unread(text: Value, problem: str) -> str:
    """The problem with a value of a file's text, with its column and what might settle it."""
    names = " or ".join(dict.fromkeys(origin.name for origin in origins_of(text) or ()))
    return (
        f"in {names} {problem} (if its form is in doubt, see decimal=, day_first= and formats=)" if names else problem
    )


def unless_blank(text: Value) -> Value:
    return sql(STRING, r"CASE WHEN regexp_matches(a, '\S') THEN a END", text, cluster=PORTED, is_typed=True)


def declared(text: Value, dtype: Type) -> Value:
    """A column of text that the table's schema gives a type."""
    return Value(Dual(), dtype, [read(text, dtype, "read"), text])
