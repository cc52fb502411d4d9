"""Casts among numbers, booleans, text and bytes."""

from decimal import Decimal

from dq_assets.sql.casts import number_text
from dq_assets.sql.lineage import messages
from dq_assets.sql.spark.decimals import opaque
from dq_assets.sql.spark.numbers import is_finite, read_decimal
from dq_assets.sql.typed.constructors import SAME, conversion, literal, once, sql
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BINARY,
    BITS,
    BOOLEAN,
    DOUBLE,
    FLOAT,
    STRING,
    TINYINT,
    Type,
    as_decimal,
)
from dq_assets.sql.typed.values import Literal, Value

_EXACT_DIGITS = {DOUBLE: 15, FLOAT: 7}


def convert(value: Value, to: Type) -> Value | None:
    source = value.type
    if isinstance(value.op, Literal) and (folded := _folded(value.op.value, source, to)):
        return folded
    if (source, to) == (BINARY, STRING) and messages.is_of_messages(value):
        return messages.as_text(value)
    if (source, to) == (BINARY, STRING):
        return sql(to, "decode(a)", value, cluster="try_cast(a AS STRING)", fails="is not text in UTF-8")
    if (source, to) == (STRING, BINARY):
        return sql(to, "encode(a)", value, cluster="CAST(a AS BINARY)")
    if not all(one.is_number or one in (BOOLEAN, STRING) for one in (source, to)):
        return None
    if to == STRING:
        return number_text.printed(value)
    if source == BOOLEAN and to.is_decimal:
        return convert(sql(TINYINT, "a", value, cluster=SAME), to)
    if source != STRING and (converted := _always(value, to)):
        return converted
    return once(lambda x: _checked(x, to), value)


def _folded(number: object, source: Type, to: Type) -> Value | None:
    if not (source.is_integer or source.is_decimal) or not isinstance(number, int | Decimal):
        return None
    if to.is_integer and source.is_integer and -(2 ** (BITS[to.kind] - 1)) <= number < 2 ** (BITS[to.kind] - 1):
        return literal(number, to)
    if to.is_decimal and source.scale <= to.scale and abs(int(number)) < 10 ** (to.precision - to.scale):
        return literal(Decimal(number), to)
    return literal(float(number) + 0.0, to) if to == DOUBLE else None


def _always(value: Value, to: Type) -> Value | None:
    """None if some values do not convert."""
    source, own = value.type, as_decimal(value.type)
    if to == BOOLEAN:
        return sql(to, "a <> 0", value, cluster=SAME)
    if source.is_decimal and to.is_float:
        return _nearest_float(value, to)
    if (source, to) == (DOUBLE, FLOAT):
        return sql(to, "coalesce(TRY_CAST(a AS FLOAT), a * CAST('inf' AS DOUBLE))", value, cluster="a")
    if to.is_float or source == BOOLEAN or (source.is_integer and BITS[source.kind] <= BITS.get(to.kind, 0)):
        return sql(to, "a", value, cluster=SAME)
    rounds = own.scale > to.scale
    if to.is_decimal and not source.is_float and own.precision - own.scale + rounds <= to.precision - to.scale:
        return sql(to, "a", value, cluster=opaque(f"CAST(a AS {to})") if rounds else "a")
    return None


def _nearest_float(value: Value, to: Type) -> Value:
    """The engines divide the digits by a power of ten, which is the nearest only if both are exact. Text always is."""
    digits, scale = _EXACT_DIGITS[to], value.type.scale
    if value.type.precision <= digits:
        return sql(to, "a", value, cluster=SAME)
    read = f"CAST(CAST(a AS VARCHAR) AS {to})"
    if scale < digits:
        short = f"CAST(CAST(a AS DECIMAL({digits}, {scale})) AS {to})"
        read = f"CASE WHEN abs(a) < {10 ** (digits - scale)} THEN {short} ELSE {read} END"
    return sql(to, read, value, cluster="CAST(a AS STRING)")


def _checked(value: Value, to: Type) -> Value:
    source, problem = value.type, f"cannot be cast to {to}"
    if source == STRING:
        return conversion(number_text.read(value, to), value, problem)
    if source.is_float and to.is_decimal:
        return conversion(_as_written(value, to), _finite(value), problem)
    on_duckdb = f"TRY_CAST({'trunc(a)' if to.is_integer and not source.is_integer else 'a'} AS {to})"
    on_cluster = opaque(f"try_cast(a AS {to})")
    if source.is_float and to == BIGINT:
        # Spark compares with the largest BIGINT as a double, which is one more.
        edge = f"CASE WHEN a = CAST('{2**63}' AS DOUBLE) THEN {2**63 - 1} ELSE {{}} END"
        on_duckdb, on_cluster = edge.format(on_duckdb), edge.format(on_cluster)
    return conversion(sql(to, on_duckdb, value, cluster=on_cluster), value, problem)


def _as_written(value: Value, to: Type) -> Value:
    """Spark rounds the number as it prints: 1.005 is 1.01, although its double is a little less."""
    templates, (is_long, digits) = ["CAST(a AS STRING)"] * 2, number_text.long_whole(DOUBLE)
    if to.precision - to.scale > _EXACT_DIGITS[DOUBLE]:
        templates = [f"CASE WHEN {is_long} THEN {number_text.SIGN} || {one} ELSE {templates[0]} END" for one in digits]
    text = sql(STRING, templates[0], _finite(value), cluster=templates[1])
    on_cluster = opaque(f"transform(array(a), v -> {read_decimal('v', str(to))})[0]")
    if to.scale == 38:
        return number_text.read(text, to)
    # DuckDB wants room for the digit before the point, even where the exponent is negative.
    return sql(to, f"TRY_CAST(TRY_CAST(a AS DECIMAL(38, {to.scale})) AS {to})", text, cluster=on_cluster)


def _finite(value: Value) -> Value:
    """Spark makes NULL of NaN and the infinities, with no error."""
    return sql(DOUBLE, "CASE WHEN isfinite(a) THEN a END", value, cluster=f"CASE WHEN {is_finite('a')} THEN a END")
