"""Casts to and from dates, times and intervals."""

from dq_assets.sparksql.building import PORTED, conversion, once, sql
from dq_assets.sparksql.datatypes import BIGINT, DATE, DAYS, STRING, TIMESTAMP, Type, in_duckdb
from dq_assets.sparksql.values import Value

_SPACE = "[[:space:]]*"
_DAY = r"regexp_extract(regexp_extract(a, '\d{4}(-\d\d?){0,2}') || '-1-1', '\d+-\d+-\d+')"
_DATE = (
    r"CASE WHEN regexp_full_match(a, '\d{4}-\d\d-\d\d') THEN a "
    rf"WHEN regexp_full_match(a, '(?s){_SPACE}\+?\d{{4}}(-\d\d?(-\d\d?([ T].*)?)?)?{_SPACE}') THEN {_DAY} END"
)
_ZONE = r"Z|(UTC|GMT)?[+-](0?\d|1[0-8])(:?[0-5]\d)?|[A-Z]{3}|[A-Z]\w+(/[\w+-]+)+"
_CLOCK = rf"([01]?\d|2[0-3])(:[0-5]?\d(:[0-5]?\d(\.\d*)?( *({_ZONE}))?)?)?"
_USUAL_CLOCK = r"[ T]([01]\d|2[0-3]):\d\d:[0-5]\d(\.\d{1,6})?(Z|[+-](0\d|1[0-7])(:?[0-5]\d)?)?"
"""DuckDB reads this as it is, many times faster than text that must first be put in order."""
_TIMESTAMP = (
    rf"CASE WHEN regexp_full_match(a, '\d{{4}}-\d\d-\d\d({_USUAL_CLOCK})?') THEN a "
    rf"WHEN regexp_full_match(a, '{_SPACE}\+?\d{{4}}(-\d\d?(-\d\d?([ T]{_CLOCK})?)?)?{_SPACE}') THEN {_DAY} || ' ' || "
    r"regexp_extract('0' || regexp_extract(a, '\d[ T](\d[\d:.]*)', 1) || ':0:0', '\d\d?:\d+:\d+(\.\d{1,6})?') || "
    r"regexp_replace(regexp_replace(regexp_extract(a, ':\d+:[\d.]+ *([^[:space:]]*)', 1), "
    r"'^([+-])(\d\b)', '\10\2'), '^(\w\w)', ' \1') END"
)


def convert(value: Value, to: Type) -> Value | None:
    source = value.type
    if source == STRING and to.is_datetime:
        read = f"TRY_CAST({_DATE if to == DATE else _TIMESTAMP} AS {in_duckdb(to)})"
        return once(lambda x: conversion(sql(to, read, x, cluster=PORTED), x, f"cannot be cast to {to}"), value)
    if source.is_datetime and (to.is_datetime or to == STRING):
        plain = "CAST(a AS TIMESTAMP)" if source == TIMESTAMP and to == STRING else "a"
        return sql(to, plain, value, cluster=f"CAST(a AS {to})")
    if source == DAYS and to == BIGINT:
        return sql(to, "a // 86400000000", value, cluster="a DIV 86400000000")
    return None
