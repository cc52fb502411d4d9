"""The types that Spark gives to values that meet, and the casts that it adds unasked."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import reduce

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.lineage.untyped_text import is_choice, roughly, unread, whole_if, written
from dq_assets.sql.typed.constructors import PORTED, SAME, checked, conversion, leniently, literal, once, sql
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BITS,
    BOOLEAN,
    DAYS,
    DOUBLE,
    MOST_DIGITS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    UNITS,
    VOID,
    Type,
    as_decimal,
    decimal,
    with_parts,
)
from dq_assets.sql.typed.values import Dual, Literal, Value

_PLAIN_NUMBER = re.compile(r"\s*[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})\s*")
_CAST_NUMBER = re.compile(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)")
_CAST_DAY = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T].*)?)?)?")


def wider(first: Type, second: Type, with_text: bool = True) -> Type | None:
    """The type for values of both, if Spark has one. Unless `with_text`, text goes with text alone."""
    if first == second or VOID in (first, second):
        return second if first == VOID else first
    if STRING in (first, second):
        other = second if first == STRING else first
        if not with_text or other.is_nested or other.is_interval:
            return None
        return BIGINT if other.is_integer else DOUBLE if other.is_number else other
    if first.is_number and second.is_number:
        if first.is_integer and second.is_integer:
            return max(first, second, key=lambda one: BITS[one.kind])
        return DOUBLE if first.is_float or second.is_float else _wider_decimal(as_decimal(first), as_decimal(second))
    if first.is_datetime and second.is_datetime:
        return TIMESTAMP if TIMESTAMP in (first, second) else TIMESTAMP_NTZ
    if first.kind != second.kind or len(first.parts) != len(second.parts):
        return None
    if not first.is_nested:
        units = sorted([*first.names, *second.names], key=UNITS.index)
        return Type(first.kind, max(first.precision, second.precision), names=(*units[:1], *units[-1:]))
    parts = [wider(*pair, with_text) for pair in zip(first.parts, second.parts, strict=True)]
    return None if None in parts else with_parts(first, filter(None, parts))


def _wider_decimal(first: Type, second: Type) -> Type:
    """Past 38 digits it gives up decimal places."""
    scale, whole = max(first.scale, second.scale), max(first.precision - first.scale, second.precision - second.scale)
    return decimal(min(whole + scale, MOST_DIGITS), min(scale, MOST_DIGITS - whole))


def common_type(types: Iterable[Type], with_text: bool = True) -> Type:
    def widened(first: Type, second: Type) -> Type:
        if (found := wider(first, second, with_text)) is None:
            raise Invalid(f"mixes {first} with {second}, for which Spark has no common type. Cast one of them.")
        return found

    return reduce(widened, types, VOID)


def unified(values: Sequence[Value], with_text: bool = True) -> list[Value]:
    """All in their common type."""
    to = common_type((value.type for value in values), with_text)
    return [cast(value, to) for value in values]


def chosen(values: Sequence[Value], build: Callable[..., Value]) -> Value:
    """What gives one of the values, as CASE and coalesce do.

    Between text and another value it is a `Dual`, so that a schema, or a text function of untyped text, still gets
    every digit. Between a word such as 'none' and another value, where Spark would raise, it is text.
    """
    texts = [text for value in values if (text := written(value, for_schema=True)).type == STRING and not text.is_null]
    others = [value for value in values if value.type not in (STRING, VOID)]
    if not texts or not others or any(one.type.is_nested or one.type.is_interval for one in others):
        return whole_if(build(*unified(values)), *values)
    if any(_is_a_word(text, others[0].type) for text in texts):
        return build(*(cast(value, STRING) for value in values))
    if all(text.is_literal for text in texts):
        return build(*unified(values))

    def typed(is_kept: bool) -> Value:
        own = [one.args[0] if is_kept and is_choice(one) else roughly(one) for one in values]
        own = beside_numbers(own, is_kept) if others[0].type.is_number else own
        return whole_if(build(*unified(own)), *values)

    text, value = build(*(cast(written(one, for_schema=True), STRING) for one in values)), typed(is_kept=True)
    return Value(Dual(is_for_schema=not text.is_untyped), value.type, [value, text, typed(is_kept=False)])


def _is_a_word(text: Value, beside: Type) -> bool:
    if not isinstance(text.op, Literal):
        return False
    forms = r"(t|true|y|yes|f|false|n|no|[01])\s*$" if beside == BOOLEAN else r"[+-]?(\.?\d|(nan|inf|infinity)\s*$)"
    is_readable = beside.is_number or beside.is_datetime or beside == BOOLEAN
    return is_readable and not re.match(rf"(?i)\s*({forms})", str(text.op.value))


def is_only_text(text: Value, beside: Type) -> bool:
    """Whether it is a constant that a file may have and the type cannot, such as 'n/a', '12,5' or '0000-00-00'."""
    if not (isinstance(text.op, Literal) and (beside.is_number or beside.is_datetime)):
        return _is_a_word(text, beside)
    if not (found := (_CAST_NUMBER if beside.is_number else _CAST_DAY).fullmatch(str(text.op.value).strip())):
        return True
    try:
        return beside.is_datetime and not date(*map(int, found.groups("1")))
    except ValueError:
        return True


def beside_numbers(values: Sequence[Value], is_kept: bool) -> list[Value]:
    """Untyped text among numbers makes them all doubles. Nobody asked for that, so no BIGINT may be rounded by it."""
    are_texts = [one.type == STRING and one.is_untyped for one in values]

    def exact(x: Value) -> Value:
        problem = literal("a BIGINT beside untyped text has more digits than a double keeps", STRING)
        return checked(x, sql(STRING, f"CASE WHEN a > {2**53} OR a < -{2**53} THEN b END", x, problem, cluster=SAME))

    def fitted(value: Value, is_text: bool) -> Value:
        if is_text:
            return as_double(value, is_kept)
        return once(exact, value) if is_kept and value.type == BIGINT and any(are_texts) else value

    return list(map(fitted, values, are_texts))


def as_double(text: Value, is_kept: bool = False) -> Value:
    """Text in arithmetic. An unasked cast of untyped text must lose no digit, so a long number does not convert.

    If the value `is_kept` as it is, that goes for its decimal places too.
    """
    if not text.is_untyped:
        return cast(text, DOUBLE)
    digits = r"length(trim(regexp_replace(b, '[eE].*|\D', '', 'g'), '0'))"
    is_exact = (
        f"length(b) <= 15 OR {digits} <= 15 OR TRY_CAST(b AS DECIMAL(38, 25)) IN ("
        "TRY_CAST(CAST(a AS VARCHAR) AS DECIMAL(38, 25)), TRY_CAST(printf('%.17g', a) AS DECIMAL(38, 25)))"
    )
    is_short = "abs(a) < 1e13 OR regexp_matches(b, '[a-zA-Z]')"
    test = f"({is_short}) AND ({is_exact})" if is_kept else is_short

    def converted(x: Value) -> Value:
        number = cast(x, DOUBLE)
        short = sql(DOUBLE, f"CASE WHEN {test} THEN a END", leniently(number), x, cluster=PORTED, is_typed=True)
        return conversion(short, number.args[1], unread(x, "is no number, or has more digits than a double keeps"))

    return once(converted, text)


def numbers(left: Value, right: Value) -> tuple[Value, Value]:
    """The operands of arithmetic: both decimals, each of its own type, or else both of one type."""
    left, right = _number(roughly(left), right), _number(roughly(right), left)
    if left.type.is_float or right.type.is_float or not (left.type.is_decimal or right.type.is_decimal):
        to = common_type([left.type, right.type])
        return cast(left, DOUBLE if to == VOID else to), cast(right, DOUBLE if to == VOID else to)
    return _decimal(left, right), _decimal(right, left)


def _number(value: Value, beside: Value) -> Value:
    if value.type == DAYS:
        return cast(value, BIGINT)
    if value.type != STRING:
        return value
    is_whole = not isinstance(value.op, Literal) or re.fullmatch(r"\s*[+-]?[0-9]+\s*", str(value.op.value or 0))
    return cast(value, BIGINT) if beside.type.is_integer and is_whole and not value.is_untyped else as_double(value)


def _decimal(value: Value, beside: Value) -> Value:
    """A whole literal has only the digits that it needs."""
    if isinstance(value.op, Literal) and isinstance(number := value.op.value, int) and value.type.kind != "TINYINT":
        return cast(value, decimal(len(str(abs(number))), 0))
    return cast(value, beside.type if value.type == VOID else as_decimal(value.type))


def comparable(values: Sequence[Value]) -> list[Value]:
    """All in one type. Beside an integer, text may have a fraction, where Spark would raise."""
    if any(value.type == STRING and is_only_text(value, one.type) for value in values for one in values[:2]):
        values = list(map(written, values))
    values = list(map(roughly, values))
    if any(value.type.is_number for value in values):
        values = [cast(value, BIGINT) if value.type == DAYS else value for value in values]
    typed = common_type(value.type for value in values if value.type != STRING)
    if len(values) == 2 and typed.is_decimal and not any(value.type == STRING for value in values):
        return unified(numbers(*values))
    if typed.is_integer:
        are_short = all(one.type == STRING or (one.is_literal and one.type != BIGINT) for one in values)
        values = [_beside_integers(value, are_short) if value.type == STRING else value for value in values]
    return unified(values)


def _beside_integers(text: Value, are_short: bool) -> Value:
    """A double cannot tell long identifiers apart."""
    if isinstance(text.op, Literal) and _PLAIN_NUMBER.fullmatch(str(text.op.value)):
        return number_literal(str(text.op.value).strip().lstrip("+"))
    return cast(text, DOUBLE if are_short and not text.is_literal else decimal(38, 18))


def number_literal(digits: str) -> Value:
    """With the type that Spark gives it."""
    if "e" in digits.lower():
        return literal(float(digits), DOUBLE)
    if "." not in digits and -(2**63) <= (whole := int(digits)) < 2**63:
        return literal(whole, Type("INT") if -(2**31) <= whole < 2**31 else BIGINT)
    number = Decimal(digits)
    scale = len(digits.partition(".")[2])
    if (precision := max(len(number.as_tuple().digits), scale)) > MOST_DIGITS:
        raise Invalid(f"has the number {digits[:50]}, which has over 38 digits. Write it as a double, as in 1.5e40.")
    return literal(number, decimal(precision, scale))


def is_assignable(source: Type, to: Type) -> bool:
    """Whether Spark casts an argument of a function unasked."""
    if source in (to, VOID) or (source.is_number and to.is_number) or (source.is_datetime and to.is_datetime):
        return True
    if source.is_nested or to.is_nested:
        is_alike = source.kind == to.kind and len(source.parts) == len(to.parts)
        return is_alike and all(map(is_assignable, source.parts, to.parts))
    if source == DAYS and to.is_number:
        return True
    return source.kind == to.kind or to == STRING or (source == STRING and not to.is_interval)
