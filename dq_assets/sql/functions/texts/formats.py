"""format_string, which fills in a format as Java does."""

import math
import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.duckdb.python_regex import in_halves, whole
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.lineage.untyped_text import written
from dq_assets.sql.typed.constructors import case, coalesce, integer, joined, not_null, null, once, sql, string
from dq_assets.sql.typed.datatypes import BITS, BOOLEAN, DATE, DOUBLE, INT, STRING, TIMESTAMP, VOID
from dq_assets.sql.typed.values import Value

FORMATS = Family()
_FIELD = re.compile(
    r"%(?P<place>\d+\$|<)?(?P<flags>[-#+ 0,(]*)(?P<width>\d*)(?:\.(?P<precision>\d+))?(?P<letter>.?)", re.DOTALL
)
_FLAGS = {
    "s": "-",
    "b": "-",
    "c": "-",
    "d": "-+ 0,(",
    "x": "-#0",
    "o": "-#0",
    "f": "-+ 0,(",
    "e": "-+ 0(",
    "g": "-+ 0,(",
}
"""Those that each kind of field may have."""


@FORMATS.built("format_string printf(const STRING, ANY...)")
def _format_string(form: str | None, *values: Value) -> Value:
    if form is None:
        return null(STRING)
    return once(lambda *given: _filled_in(form, given), *values)


def _filled_in(form: str, values: Sequence[Value]) -> Value:
    parts, end, taken, place = list[Value | str](), 0, 0, 0
    for field in _FIELD.finditer(form):
        parts.append(form[end : field.start()])
        end = field.end()
        if field[0] in ("%%", "%n"):
            parts.append("%" if field[0] == "%%" else "\n")
            continue
        taken += not field["place"]
        place = place if field["place"] == "<" else int(field["place"][:-1]) if field["place"] else taken
        if not 0 < place <= len(values):
            raise Invalid(f"has a format with no value for {field[0]}. Give one for each field.")
        parts.append(_filled(field, values[place - 1]))
    return joined(*filter(None, parts), form[end:])


def _filled(field: re.Match[str], value: Value) -> Value:
    flags, width, precision, letter = field.group("flags", "width", "precision", "letter")
    kind = letter.lower()
    is_odd = len(set(flags)) < len(flags) or any(set(pair) <= set(flags) for pair in ("-0", "+ "))
    if kind not in _FLAGS or letter in "DOF" or not set(flags) <= set(_FLAGS[kind]) or is_odd:
        raise Unsupported(f"{field[0]} in a format", "Use such as %s, %5d and %.2f, and %% for a percent sign.")
    if (not width and set(flags) & set("-0")) or (precision and kind in "cdxo"):
        raise Invalid(f"has {field[0]} in a format, which Java does not allow. Correct its width or its precision.")
    value, spec = _taken(value, kind, field[0]), string(field[0])
    missing = string(_written("false" if kind == "b" else None, field[0], 0))

    def build(x: Value) -> Value:
        exact = in_python(
            STRING,
            _written,
            x,
            spec,
            integer(BITS.get(x.type.kind, 0)),
            fails="is no character" if kind == "c" else None,
        )
        if letter in "sd" and not (flags or width or precision):
            return cast(x, STRING)
        if letter == "d" and flags in ("", "0", "-", ",", "+"):
            return sql(STRING, "printf(b, a)", x, string(f"%{flags}{width}d"))
        if letter == "s" and not precision:
            padded = call("rpad" if flags else "lpad", x, sql(INT, f"greatest(length(a), {width})", x))
            return case(sql(BOOLEAN, "strlen(a) = length(a)", x), padded, exact)
        if letter == "f" and not flags and int(precision or 6) <= 4 and x.type == DOUBLE:
            # Java rounds the number as it is written, half up. That shows only near a half, or with many digits.
            is_clear = sql(BOOLEAN, f"abs(a) < 1e9 AND abs(abs(a) * 1e{precision} % 1 - 0.5) > 0.01", x)
            return case(is_clear, sql(STRING, "printf(b, a)", x, string(f"%{width}.{precision}f")), exact)
        return exact

    return missing if value.is_null else coalesce(once(build, value), missing)


def _taken(value: Value, kind: str, field: str) -> Value:
    """Spark hands Java a date as its days, and a timestamp as its microseconds."""
    value = written(value) if kind == "s" else value
    if value.type in (DATE, TIMESTAMP):
        value = call("unix_date" if value.type == DATE else "unix_micros", value)
    dtype = value.type
    if dtype == VOID or (kind in "dxo" and dtype.is_integer) or (kind == "c" and BITS.get(dtype.kind, 64) < 64):
        return value
    if kind == "b":
        return cast(value if dtype == BOOLEAN else not_null(value), STRING)
    if kind == "s" and dtype.scale > 6:
        return in_python(STRING, str, value, fails=None)
    if kind == "s" and (dtype.is_number or dtype in (STRING, BOOLEAN)):
        return cast(value, STRING)
    if kind in "feg" and (dtype.is_float or dtype.is_decimal):
        return value if dtype.is_decimal else cast(value, DOUBLE)
    raise Invalid(f"gives a {dtype} to {field} in a format. Cast it: %d takes an integer, %f a DOUBLE and %s text.")


def _written(value: str | int | float | Decimal | None, spec: str, bits: int) -> str:
    field = _FIELD.match(spec)
    assert field
    flags, width, kind = field["flags"], int(field["width"] or 0), field["letter"].lower()
    precision = int(field["precision"]) if field["precision"] else None
    if kind == "c" and isinstance(value, int):
        value = chr(value)
    if value is None or isinstance(value, str):
        text = in_halves("null" if value is None else value)[:precision]
    elif kind in "xo":
        prefix = ("0x" if kind == "x" else "0") if "#" in flags else ""
        text = prefix + format(int(value) % 2**bits, kind).zfill(width - len(prefix) if "0" in flags else 0)
    elif math.isnan(value):
        text = "NaN"
    else:
        signs = ("(", ")") if "(" in flags else ("-", "")
        before, after = signs if math.copysign(1, value) < 0 else ("".join(set(flags) & set("+ ")), "")
        digits = (
            "Infinity" if math.isinf(value) else _digits(Decimal(str(value)).copy_abs(), kind, precision, "," in flags)
        )
        text = (
            before + digits.zfill(width - len(before + after) if "0" in flags and math.isfinite(value) else 0) + after
        )
    text = text.upper() if field["letter"].isupper() else text
    return whole(text.ljust(width) if "-" in flags else text.rjust(width))


def _digits(number: Decimal, kind: str, precision: int | None, is_grouped: bool) -> str:
    places = 0 if kind == "d" else 6 if precision is None else precision
    with localcontext(rounding=ROUND_HALF_UP):
        if kind == "g":
            places = max(places - 1, 0)
            power = int(f"{number:.{places}e}".partition("e")[2]) if number else 0
            kind, places = ("f", places - power) if -4 <= power <= places else ("e", places)
        if kind != "e":
            return format(number, f"{',' if is_grouped else ''}.{places}f")
        figures, _, exponent = f"{number:.{places}e}".partition("e")
        return f"{figures}e{int(exponent) if number else 0:+03d}"
