"""Aggregates that gather the values into an array or a text."""

from collections.abc import Sequence

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.aggregates.primitives import Key, aggregate_of, listed, unsigned_zero
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.constructors import (
    aggregate,
    array,
    coalesce,
    either,
    field,
    mapped,
    not_null,
    sql,
    string,
    struct,
)
from dq_assets.sql.typed.datatypes import BINARY, STRING, array_of
from dq_assets.sql.typed.ordering import sort_key, verify_orderable
from dq_assets.sql.typed.values import Value

LISTS = Family("aggregate")


@LISTS.built("collect_list array_agg(ANY)", traits="ignore_nulls distinct")
def _collect_list(value: Value, ignore_nulls: bool = True, distinct: bool = False) -> Value:
    if distinct:
        return _collect_set(value, ignore_nulls)
    if ignore_nulls:
        return listed(value)
    return coalesce(aggregate(array_of(value.type), "list(a)", value), array([], value.type))


@LISTS.built("collect_set(ANY)", traits="ignore_nulls distinct")
def _collect_set(value: Value, ignore_nulls: bool = True, distinct: bool = False) -> Value:
    """Spark leaves the order open. Sorted, it is the same on every run."""
    verify_orderable(value, "collects a set of")
    if ignore_nulls:
        return listed(unsigned_zero(value), distinct=True, is_sorted=True)
    order = [(value, "ASC NULLS FIRST")]
    found = aggregate_of(array_of(value.type), "list(a)", value, cluster=None, order=order, distinct=True)
    return coalesce(found, array([], value.type))


@LISTS.built("collect_union(ARRAY)", traits="ignore_nulls distinct")
def _collect_union(items: Value, ignore_nulls: bool = True, distinct: bool = False) -> Value:
    verify_orderable(items, "collects a set of")
    every = sql(items.type, "flatten(a)", listed(items, distinct=True))
    given = "list_sort(list_distinct(a))"
    with_null = f"CASE WHEN list_count(a) < len(a) THEN list_prepend(NULL, {given}) ELSE {given} END"
    return sql(items.type, given if ignore_nulls else with_null, every)


@LISTS.built("listagg string_agg(ANY, const STRING = NULL)", traits="within distinct")
def _listagg(value: Value, delimiter: str | None, within: Sequence[Key] = (), distinct: bool = False) -> Value:
    if value.type.is_nested:
        raise Invalid(f"calls listagg on a {value.type}, which Spark does not allow. Cast it to STRING.")
    if value.type == BINARY:
        return _joined_bytes(value, (delimiter or "").encode(), within, distinct)
    return _joined(value, cast(value, STRING), delimiter or "", within, distinct)


@LISTS.built("listagg string_agg(BINARY, const BINARY)", traits="within distinct")
def _joined_bytes(value: Value, delimiter: bytes | None, within: Sequence[Key] = (), distinct: bool = False) -> Value:
    digits = _joined(value, sql(STRING, "hex(a)", value), (delimiter or b"").hex(), within, distinct)
    return sql(BINARY, "unhex(a)", digits)


def _joined(value: Value, text: Value, delimiter: str, within: Sequence[Key], distinct: bool) -> Value:
    order, between = [(sort_key(key), way) for key, way in within], string(delimiter)
    if not distinct:
        # Sail joins the values in another order than it got them in.
        there = sql(STRING, "NULL", listed(text), between, cluster="CASE WHEN size(a) > 0 THEN array_join(a, b) END")
        in_order = "listagg(a, b) WITHIN GROUP ({order})"
        here = aggregate_of(STRING, "string_agg(a, b)", text, between, cluster=in_order, order=order)
        return here if order else either(here, there)
    if any(key not in (value, text) for key, _ in within):
        raise Invalid("has listagg(DISTINCT ...) in the order of another value. Order it by the value that it lists.")
    # With DISTINCT, DuckDB orders only by what it collects.
    key, way = order[0] if order else (text, "ASC")
    pair = struct([("key", key), ("text", text)])
    pairs = aggregate_of(
        array_of(pair.type), "list(a)", pair, cluster=None, where=not_null(text), order=[(pair, way)], distinct=True
    )
    return sql(STRING, "list_aggregate(a, 'string_agg', b)", mapped(pairs, lambda one: field(one, 1)), between)
