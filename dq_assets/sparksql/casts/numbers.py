"""Casts among numbers, booleans, text and bytes."""

from decimal import Decimal

from dq_assets.sparksql.building import PORTED, SAME, conversion, literal, once, sql
from dq_assets.sparksql.datatypes import BINARY, BITS, BOOLEAN, STRING, Type, as_decimal, in_duckdb
from dq_assets.sparksql.values import Literal, Value

_SPACE = "[[:space:]]*"
_DIGITS = r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_INTEGER = rf"regexp_full_match(a, '{_SPACE}[+-]?\d+{_SPACE}')"
NUMBER = f"regexp_full_match(a, '(?i){_SPACE}[+-]?({_DIGITS}|inf|infinity|nan){_SPACE}')"
_WRITTEN = "CAST(abs(a) AS VARCHAR)"
_FIGURES = rf"trim(regexp_replace({_WRITTEN}, 'e.*|\.', '', 'g'), '0')"
_EXPONENT = (
    f"coalesce(TRY_CAST(split_part({_WRITTEN}, 'e', 2) AS INT), "
    f"CASE WHEN abs(a) < 1 THEN -4 ELSE instr({_WRITTEN}, '.') - 2 END)"
)
_AS_JAVA_PRINTS = (
    "CASE WHEN a = 0 OR (abs(a) >= 1e-3 AND abs(a) < 1e7) THEN CAST(a AS VARCHAR) WHEN isnan(a) THEN 'NaN' "
    "WHEN isinf(a) THEN replace(CAST(a AS VARCHAR), 'inf', 'Infinity') "
    f"ELSE CASE WHEN a < 0 THEN '-' ELSE '' END || left({_FIGURES}, 1) || '.' || "
    f"coalesce(nullif(substr({_FIGURES}, 2), ''), '0') || 'E' || {_EXPONENT} END"
)


def convert(value: Value, to: Type) -> Value | None:
    source = value.type
    if isinstance(value.op, Literal) and (folded := _folded(value.op.value, source, to)):
        return folded
    if to == STRING:
        if source == BINARY:
            return sql(to, "decode(a)", value, cluster="CAST(a AS STRING)")
        if source.is_float:
            return sql(to, _AS_JAVA_PRINTS, value)
        return sql(to, "a", value, cluster="CAST(a AS STRING)") if source.is_number or source == BOOLEAN else None
    if source == STRING and to == BINARY:
        return sql(to, "encode(a)", value, cluster="CAST(a AS BINARY)")
    if not (to.is_number or to == BOOLEAN) or not (source.is_number or source in (BOOLEAN, STRING)):
        return None
    if _always_fits(source, to):
        return sql(to, f"CAST(a AS {in_duckdb(to)})", value, cluster=f"CAST(a AS {to})", is_typed=True)
    return once(lambda x: conversion(_lenient(x, to), x, f"cannot be cast to {to}"), value)


def _folded(number: object, source: Type, to: Type) -> Value | None:
    if not (source.is_integer or source.is_decimal) or not isinstance(number, int | Decimal):
        return None
    if to.is_integer and source.is_integer and -(2 ** (BITS[to.kind] - 1)) <= number < 2 ** (BITS[to.kind] - 1):
        return literal(number, to)
    if (
        to.is_decimal
        and source.scale <= to.scale
        and int(number) in range(1 - 10 ** (to.precision - to.scale), 10 ** (to.precision - to.scale))
    ):
        return literal(Decimal(number), to)
    return literal(float(number), to) if to.kind == "DOUBLE" else None


def _always_fits(source: Type, to: Type) -> bool:
    if source == STRING:
        return False
    if to.is_float or to == BOOLEAN or source == BOOLEAN:
        return True
    if source.is_integer and to.is_integer:
        return BITS[source.kind] <= BITS[to.kind]
    own = as_decimal(source)
    has_room = own.precision - own.scale + (own.scale > to.scale) <= to.precision - to.scale
    return to.is_decimal and not source.is_float and has_room


def _lenient(value: Value, to: Type) -> Value:
    name = in_duckdb(to)
    if value.type == STRING and to == BOOLEAN:
        return sql(to, "TRY_CAST(trim(a, ' ' || chr(9) || chr(10) || chr(13)) AS BOOLEAN)", value)
    if value.type == STRING:
        form = _INTEGER if to.is_integer else NUMBER
        return sql(to, f"CASE WHEN {form} THEN TRY_CAST(a AS {name}) END", value, cluster=PORTED)
    if to.is_integer and not value.type.is_integer:
        return sql(to, f"TRY_CAST(trunc(a) AS {name})", value, cluster=f"try_cast(a AS {to})")
    if value.type.is_float:
        return sql(to, f"TRY_CAST(CAST(a AS VARCHAR) AS {name})", value)
    return sql(to, f"TRY_CAST(a AS {name})", value, cluster=SAME)
