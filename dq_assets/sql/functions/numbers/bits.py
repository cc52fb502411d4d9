"""The bits of integers, and their digits in other bases."""

import re
import string
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import NATIVE, Family
from dq_assets.sql.lineage.untyped_text import is_whole
from dq_assets.sql.typed.coercion import unified
from dq_assets.sql.typed.constructors import SAME, case, checked, joined, once, sql
from dq_assets.sql.typed.datatypes import BIGINT, BITS, BOOLEAN, INT, STRING, TINYINT, VOID
from dq_assets.sql.typed.values import Value

BIT_FUNCTIONS = Family()
_DIGITS = string.digits + string.ascii_uppercase
_BITMAP = 32_768
"""The bits in one of the bitmaps that Spark's aggregates make."""


def _integer(value: Value) -> Value:
    return cast(value, BIGINT) if value.type == STRING or is_whole(value) else value


def _combined(operator: str, left: Value, right: Value) -> Value:
    x, y = unified([_integer(left), _integer(right)])
    if not x.type.is_integer and x.type != VOID:
        raise Invalid(f"uses {operator} on a {x.type}, which Spark does not allow. Cast it to an integer.")
    x, y = (cast(one, INT) if one.type == VOID else one for one in (x, y))
    # Sail makes 0 of a ^ a, even if it is NULL.
    on_cluster = "a - b" if operator == "^" and x == y and not x.is_heavy else f"a {operator} b"
    return sql(x.type, "xor(a, b)" if operator == "^" else f"a {operator} b", x, y, cluster=on_cluster)


for _operator in "&|^":
    BIT_FUNCTIONS.built(f"{_operator}(NUMERAL, NUMERAL)")(partial(_combined, _operator))
BIT_FUNCTIONS.sql("~(INTEGER) SAME", "~a", "-1 - a")


def _shifted(name: str, value: Value, places: Value) -> Value:
    """Java takes the number of places modulo the width, and drops the bits that leave. DuckDB would raise."""
    value = value if value.type == BIGINT else cast(value, BIGINT if is_whole(value) else INT)
    width = BITS[value.type.kind]
    by, one = f"(b & {width - 1})", "CAST(1 AS BIGINT)"
    kept, sign = f"({2 ** (width - 1) - 1} >> {by})", f"-((a >> ({width - 1} - {by})) & 1) & {-(2 ** (width - 1))}"
    templates = {
        "shiftleft": f"((a & {kept}) << {by}) | ({sign})",
        "shiftright": f"a >> {by}",
        "shiftrightunsigned": f"CASE WHEN {by} = 0 THEN a ELSE (a >> {by}) & ({kept} * 2 + {one}) END",
    }
    # Sail's own overflows at the least integer.
    unsigned = f"shiftright(a, b) & (shiftleft(shiftright({2 ** (width - 1) - 1}, b), 1) | 1)"
    on_cluster = unsigned if name == "shiftrightunsigned" else f"{name}(a, b)"
    return sql(value.type, templates[name], value, places, cluster=on_cluster)


for _name in ("shiftleft", "shiftright", "shiftrightunsigned"):
    BIT_FUNCTIONS.built(f"{_name}(NUMERAL, INT)")(partial(_shifted, _name))


@BIT_FUNCTIONS.built("bit_count(INTEGER)", "bit_count(BOOLEAN)")
def _bit_count(value: Value) -> Value:
    return sql(INT, "bit_count(a)", cast(value, BIGINT), cluster=SAME)


@BIT_FUNCTIONS.built("getbit bit_get(INTEGER, INT)")
def _get_bit(value: Value, place: Value) -> Value:
    return once(_bit, value, place)


def _bit(value: Value, place: Value) -> Value:
    last = BITS[value.type.kind] - 1
    bit = sql(TINYINT, "(a >> (b & 63)) & 1", cast(value, BIGINT), place, cluster="shiftright(a, b) & 1")
    is_outside = sql(BOOLEAN, f"a IS NOT NULL AND (b < 0 OR b > {last})", value, place, cluster=SAME)
    return checked(bit, case(is_outside, joined(cast(place, STRING), f" is no bit of {value.type}: use 0 to {last}")))


BIT_FUNCTIONS.sql("bin(BIGINT) STRING", "bin(a)", NATIVE)
BIT_FUNCTIONS.built("hex(NUMBER)")(lambda value: sql(STRING, "hex(a)", cast(value, BIGINT), cluster=SAME))


@BIT_FUNCTIONS.built("conv(STRING, INT, INT)")
def _conv(*given: Value) -> Value:
    return once(_in_another_base, *given)


def _in_another_base(*given: Value) -> Value:
    """The start of a digest as a number is the usual case."""
    is_usual = sql(BOOLEAN, "b = 16 AND c = 10 AND regexp_full_match(a, '[0-9a-fA-F]{1,16}')", *given)
    return case(is_usual, sql(STRING, "CAST('0x' || a AS UBIGINT)", given[0]), in_python(STRING, _converted, *given))


def _converted(written: str, base: int, to: int) -> str | None:
    """The number has 64 bits, and a sign only if the new base is negative. It ends at the first other character."""
    written = written.strip(" ")
    if not (written and 2 <= base <= 36 and 2 <= abs(to) <= 36):
        return None
    [(minus, digits)] = re.findall(rf"(?ia)\A(-?)0*([{_DIGITS[:base]}]*)", written)
    if len(digits) > 64 or (number := int(digits or "0", base)) >= 2**64:
        raise ValueError(f"{written} has over 64 bits, which is too many for conv")
    if minus and to > 0:
        number = 2**64 - 1 if number >= 2**63 else -number % 2**64
    if to < 0 and number >= 2**63:
        number, minus = 2**64 - number, "-"
    found = ""
    while number or not found:
        number, digit = divmod(number, abs(to))
        found = _DIGITS[digit] + found
    return minus + found if to < 0 else found


BIT_FUNCTIONS.spelled("bitmap_bucket_number(BIGINT)", f"if(a > 0, 1 + (a - 1) DIV {_BITMAP}, a DIV {_BITMAP})")
BIT_FUNCTIONS.spelled("bitmap_bit_position(BIGINT)", f"if(a > 0, (a - 1) % {_BITMAP}, -(a % {_BITMAP}))")
BIT_FUNCTIONS.sql("bitmap_count(BINARY) BIGINT", "CASE WHEN a = '' THEN 0 ELSE bit_count(CAST(a AS BIT)) END", NATIVE)
