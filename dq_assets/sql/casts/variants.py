"""Casts to and from variants. `documents.variant_trees` says how one is held."""

from collections.abc import Callable
from functools import partial

from dq_assets.sql.documents import json_nodes, variant_trees
from dq_assets.sql.documents.json_nodes import MARK
from dq_assets.sql.documents.json_writing import json_of, json_string
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.typed.constructors import case, coalesce, joined, null, once, retyped, sql
from dq_assets.sql.typed.datatypes import BOOLEAN, DOUBLE, STRING, VARIANT, VOID, Type, decimal
from dq_assets.sql.typed.values import Value

Cast = Callable[[Value, Type, bool], Value]


def convert(value: Value, to: Type, lenient: bool, cast: Cast) -> Value | None:
    if to == VARIANT:
        return variant_of(value, cast) if value.type.kinds.isdisjoint(("MAP", "STRUCT")) else None
    if not to.kinds.isdisjoint(("TIME", "YEAR_MONTH", "DAY_TIME", "CALENDAR")):
        return None
    if "MAP" in to.kinds:
        value = in_python(VARIANT, variant_trees.with_sorted_keys, value, fails=None)
    return json_nodes.typed(retyped(value, STRING), to, partial(_scalar, cast), lenient)


def as_json(variant: Value) -> Value:
    return in_python(STRING, variant_trees.as_json, variant, fails=None)


def variant_of(value: Value, cast: Cast) -> Value:
    def scalar(x: Value) -> Value:
        dtype = x.type
        if dtype in (VARIANT, STRING):
            return json_string(x) if dtype == STRING else retyped(x, STRING)
        if dtype.is_integer or dtype in (BOOLEAN, VOID):
            return cast(x, STRING, False)
        if dtype.is_decimal:
            return joined(f'"{MARK}', cast(x, STRING, False), '"' if dtype.scale else '.0"')
        if dtype == DOUBLE:
            digits = sql(STRING, r"regexp_replace(a, '^[-\d.]+$', '\0E0')", cast(x, STRING, False))
            return joined(f'"{MARK}', digits, '"')
        raise Unsupported(f"a {dtype} in a VARIANT", "Cast it to STRING or DOUBLE first.")

    if _repeats_a_name(value.type):
        raise Invalid(f"makes a variant of a {value.type}, which has a name twice. Rename one.")

    def key(x: Value) -> Value:
        if x.type != STRING:
            raise Invalid(f"makes a variant of a map with keys of {x.type}. Cast them to STRING.")
        return x

    return retyped(json_of(value, scalar, key, keeps_nulls=True), VARIANT)


def _repeats_a_name(dtype: Type) -> bool:
    return (dtype.kind == "STRUCT" and len(set(dtype.names)) < len(dtype.names)) or any(
        map(_repeats_a_name, dtype.parts)
    )


def _scalar(cast: Cast, node: Value, to: Type) -> Value:
    def tried(value: Value) -> Value:
        try:
            return cast(value, to, True)
        except Invalid:
            return null(to)

    def from_number(digits: Value) -> Value:
        is_exact = sql(BOOLEAN, r"length(a) <= 38 AND regexp_full_match(a, '[-\d.]+')", digits)
        if to == STRING:
            plain = sql(
                STRING, r"regexp_replace(regexp_replace(a, '(\.\d*[1-9])0*$|\.0*$', '\1'), '^-0$', '0')", digits
            )
            return case(is_exact, plain, in_python(STRING, variant_trees.number_text, digits, fails=None))
        if to.is_float:
            return case(is_exact, sql(to, "a + 0", tried(digits)), tried(cast(digits, DOUBLE, True)))
        whole = sql(STRING, "split_part(a, '.', 1)", digits)
        exact = whole if to.is_integer else digits if to.is_decimal else cast(digits, decimal(38, 18), True)
        is_fraction = sql(
            BOOLEAN, r"regexp_full_match(a, '[-\d.]+') AND length(regexp_replace(a, '^-?0|\D', '', 'g')) <= 38", digits
        )
        rounded = tried(cast(digits, DOUBLE, True))
        return rounded if to == BOOLEAN else case(is_fraction, tried(exact), rounded)

    if to == VARIANT:
        return retyped(node, VARIANT)
    scalars = [tried(json_nodes.string_in(node)), once(from_number, json_nodes.number_in(node))]
    scalars.append(tried(json_nodes.boolean_in(node)))
    return coalesce(*scalars, as_json(json_nodes.present(node))) if to == STRING else coalesce(*scalars)
