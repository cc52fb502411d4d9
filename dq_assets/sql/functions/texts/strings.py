"""Measuring, joining, cutting and padding text and bytes."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import NATIVE, Family, call, spark
from dq_assets.sql.typed.constructors import SAME, case, checked, integer, joined, literal, not_null, once, sql, string
from dq_assets.sql.typed.datatypes import BIGINT, BINARY, BOOLEAN, INT, STRING, array_of
from dq_assets.sql.typed.values import Literal, Value

STRINGS = Family()
_LONGEST = 2**31 - 1

STRINGS.sql("length len char_length character_length(STRING) INT", "length(a)", NATIVE)
STRINGS.sql("length len char_length character_length(BINARY) INT", "octet_length(a)", "length(hex(a)) DIV 2")
STRINGS.sql("octet_length(STRING) INT", "strlen(a)", NATIVE)
STRINGS.spelled("octet_length(BINARY)", "length(a)")
STRINGS.sql("bit_length(STRING) INT", "8 * strlen(a)", NATIVE)
STRINGS.sql("bit_length(BINARY) INT", "8 * octet_length(a)", "4 * length(hex(a))")
STRINGS.sql("ascii(STRING) INT", "ascii(a)", NATIVE)
STRINGS.sql(
    "chr char(BIGINT) STRING",
    "CASE WHEN a < 0 THEN '' ELSE chr(CAST(a % 256 AS INT)) END",
    "CASE WHEN a < 0 THEN '' ELSE chr(pmod(a, 256)) END",
)
STRINGS.sql("repeat(STRING, INT) STRING", "repeat(a, b)", NATIVE)
STRINGS.spelled("space(INT)", "repeat(' ', a)")
# DuckDB keeps a letter and its accent together.
STRINGS.sql(
    "reverse(STRING) STRING",
    "CASE WHEN strlen(a) = length(a) THEN reverse(a) ELSE array_to_string(list_reverse(string_split(a, '')), '') END",
    NATIVE,
)
STRINGS.python("reverse(BINARY) BINARY")(lambda data: data[::-1])
STRINGS.sql("replace(STRING, STRING, STRING = '') STRING", "replace(a, b, c)", "replace(a, b, c)")
STRINGS.sql("translate(STRING, STRING, STRING) STRING", "translate(a, b, c)", NATIVE)

STRINGS.sql("btrim(STRING, STRING = ' ') STRING", "trim(a, b)", NATIVE)
STRINGS.spelled("trim(STRING)", "btrim(a)")
STRINGS.spelled("trim(STRING, STRING)", "btrim(b, a)")
for _name, _side in (("ltrim", "LEADING"), ("rtrim", "TRAILING")):
    STRINGS.sql(f"{_name}(STRING) STRING", f"{_name}(a, ' ')", f"trim({_side} ' ' FROM a)")
    STRINGS.sql(f"{_name}(STRING, STRING) STRING", f"{_name}(b, a)", f"trim({_side} a FROM b)")


def known(value: Value) -> object:
    """The value of a literal, or else None."""
    return value.op.value if isinstance(value.op, Literal) else None


def is_at_least(count: Value, least: int) -> bool:
    """Whether that is sure before any row is read."""
    return isinstance(number := known(count), int) and number >= least


def strung(items: str, separator: Value) -> str:
    """DuckDB SQL for some texts with the separator, which is the argument b, between them."""
    if separator.is_literal:
        return f"array_to_string({items}, b)"
    return f"list_reduce({items}, lambda _dq_x, _dq_y: _dq_x || b || _dq_y)"


def alike(*values: Value) -> list[Value]:
    """As bytes if all of them are, and else as text."""
    if values and all(value.type == BINARY for value in values):
        return list(values)
    if nested := [value.type for value in values if value.type.is_nested]:
        raise Invalid(f"has a {nested[0]} where text is needed. Use a part of it, or cast it to STRING.")
    return [cast(value, STRING) for value in values]


@STRINGS.built("concat(STRING...)")
def _concat(*parts: Value) -> Value:
    return joined(*parts) if parts else string("")


@STRINGS.built("concat(BINARY, BINARY...)")
def _concat_bytes(*parts: Value) -> Value:
    return call("unhex", joined(*(call("hex", part) for part in parts)))


@STRINGS.built("concat_ws(STRING, ANY...)")
def _concat_ws(separator: Value, *parts: Value) -> Value:
    def piece(part: Value, between: Value) -> Value:
        if part.type.kind != "ARRAY":
            return cast(alike(part)[0], STRING)
        given = "list_filter(a, lambda _dq_v: _dq_v IS NOT NULL)"
        duckdb = f"CASE WHEN list_count(a) > 0 THEN {strung(given, between)} END"
        cluster = "CASE WHEN size(array_compact(a)) > 0 THEN array_join(a, b) END"
        return sql(STRING, duckdb, cast(part, array_of(STRING)), between, cluster=cluster)

    def build(between: Value) -> Value:
        pieces = [piece(part, between) for part in parts] or [string("")]
        return sql(STRING, "concat_ws(...)", between, *pieces, cluster=SAME)

    return once(build, separator)


@STRINGS.built("elt(INT, ANY, ANY...)")
def _elt(place: Value, *choices: Value) -> Value:
    def build(at: Value) -> Value:
        tests = (sql(BOOLEAN, f"a = {number}", at, cluster=SAME) for number in range(1, len(choices) + 1))
        chosen = case(*(one for pair in zip(tests, alike(*choices), strict=True) for one in pair))
        is_outside = sql(BOOLEAN, f"a < 1 OR a > {len(choices)}", at, cluster=SAME)
        return checked(chosen, case(is_outside, joined(cast(at, STRING), f" is not from 1 to {len(choices)}, for elt")))

    return once(build, place)


@STRINGS.built(f"substring substr(ANY, INT, INT = {_LONGEST})")
def _substring(value: Value, place: Value, count: Value) -> Value:
    """Place 0 is the first too, and a negative one counts from the end. What lies before the text still counts."""
    [value] = alike(value)
    if value.type == BINARY:
        return in_python(BINARY, _part_of_bytes, value, place, count, fails=None)
    if is_at_least(place, 1) and is_at_least(count, 0):
        return sql(
            STRING, "substr(a, b)" if known(count) == _LONGEST else "substr(a, b, c)", value, place, count, cluster=SAME
        )

    def build(text: Value, given: Value, most: Value) -> Value:
        from_0 = "CASE WHEN b > 0 THEN b - 1 WHEN b < 0 THEN length(a) + b WHEN b = 0 THEN 0 END"
        start = sql(BIGINT, from_0, text, given, cluster=SAME)
        part = "substr(a, greatest(b, 0) + 1, greatest(c + least(b, 0), 0))"
        return sql(STRING, f"CASE WHEN b + c IS NOT NULL THEN {part} END", text, start, most, cluster=SAME)

    return once(build, value, place, count)


def _part_of_bytes(data: bytes, place: int, count: int) -> bytes:
    start = len(data) + place if place < 0 else max(place - 1, 0)
    return data[max(start, 0) : max(start + count, 0)]


def _not_negative(count: Value) -> Value:
    return count if is_at_least(count, 0) else sql(INT, "CASE WHEN a < 0 THEN 0 ELSE a END", count, cluster=SAME)


@STRINGS.built("left(ANY, INT)")
def _left(value: Value, count: Value) -> Value:
    if value.type == BINARY:
        return _substring(value, integer(1), count)
    return sql(STRING, "left(a, b)", *alike(value), _not_negative(count), cluster=SAME)


@STRINGS.built("right(STRING, INT)")
def _right(text: Value, count: Value) -> Value:
    return sql(STRING, "right(a, b)", text, _not_negative(count), cluster=SAME)


@STRINGS.built("overlay(ANY, ANY, INT, INT = -1)")
def _overlay(value: Value, new: Value, place: Value, count: Value) -> Value:
    def build(whole: Value, put: Value, at: Value, most: Value) -> Value:
        covered = spark("CASE WHEN b < 0 THEN length(a) ELSE b END", put, most)
        before = sql(INT, "CASE WHEN a < 1 THEN 0 ELSE a - 1 END", at, cluster=SAME)
        after = sql(
            INT, f"least(greatest(CAST(a AS BIGINT) + b, -{_LONGEST // 2}), {_LONGEST})", at, covered, cluster=SAME
        )
        return case(not_null(most), spark("concat(left(a, c), b, substring(a, d))", whole, put, before, after))

    return once(build, *alike(value, new), place, count)


def _padded(name: str, value: Value, width: Value, *given: Value) -> Value:
    value, *pads = alike(value, *given)
    if value.type == BINARY:
        pad, is_left = pads[0] if pads else literal(b"\0", BINARY), literal(name == "lpad", BOOLEAN)
        return in_python(BINARY, _padded_bytes, value, width, pad, is_left, fails=None)
    pad, plain = pads[0] if pads else string(" "), f"{name}(a, b, c)"
    duckdb = plain if known(pad) else f"CASE WHEN c = '' THEN left(a, b) ELSE {plain} END"
    return sql(STRING, duckdb, value, _not_negative(width), pad, cluster=plain)


def _padded_bytes(data: bytes, width: int, pad: bytes, is_left: bool) -> bytes:
    missing = max(width - len(data), 0)
    filler, kept = (pad * missing)[:missing], data[: max(width, 0)]
    return filler + kept if is_left else kept + filler


for _name in ("lpad", "rpad"):
    STRINGS.built(f"{_name}(ANY, INT)", f"{_name}(ANY, INT, ANY)")(partial(_padded, _name))
