"""Variants."""

from collections.abc import Callable, Sequence
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.casts.variants import variant_of
from dq_assets.sql.documents import json_nodes, schemas, variant_trees
from dq_assets.sql.documents.json_paths import Step, variant_steps
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.nested.generators import with_outer
from dq_assets.sql.functions.nested.json_parts import colon_steps
from dq_assets.sql.functions.nested.options import schema_type
from dq_assets.sql.typed.constants import constant, is_constant
from dq_assets.sql.typed.constructors import (
    FALSE,
    TRUE,
    aggregate,
    all_of,
    case,
    conversion,
    is_null,
    leniently,
    null,
    once,
    retyped,
    sql,
    string,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, VARIANT, array_of, struct_of
from dq_assets.sql.typed.values import Value

VARIANTS, SCHEMAS = Family(), Family("aggregate")

VARIANTS.sql("is_variant_null(VARIANT) BOOLEAN", "a IS NOT DISTINCT FROM 'null'")
VARIANTS.sql("is_valid_variant(VARIANT) BOOLEAN", "json_valid(a)")
VARIANTS.python("schema_of_variant(VARIANT) STRING")(schemas.of_variant)
VARIANTS.python("variant_strip_nulls(VARIANT, BOOLEAN = true) VARIANT")(variant_trees.without_nulls)


@SCHEMAS.built("schema_of_variant_agg(VARIANT)")
def _schema_of_all(variant: Value) -> Value:
    return in_python(STRING, schemas.of_variants, aggregate(array_of(VARIANT), "list(a)", variant), takes_nulls=True)


@VARIANTS.built("parse_json(STRING)")
def _parse_json(text: Value) -> Value:
    def build(x: Value) -> Value:
        # DuckDB's own variant keeps one of two equal keys, and so then has fewer colons.
        colons = "length({0}) - length(replace({0}, ':', ''))"
        is_usual = sql(
            BOOLEAN,
            f"ascii(a) IN (91, 123) AND invoke(lambda _dq_kept: {colons.format('_dq_kept')}, "
            f"TRY(CAST(CAST(CAST(CAST(a AS JSON) AS VARIANT) AS JSON) AS VARCHAR))) = {colons.format('a')} "
            "AND NOT contains(lower(a), '\\u003a')",
            x,
        )
        slowly = in_python(STRING, variant_trees.from_text, x, fails=None)
        held = case(all_of(json_nodes.is_json(x), is_usual), json_nodes.marked(x), slowly)
        return conversion(retyped(held, VARIANT), x, "is no JSON, or has a key twice")

    return once(build, text)


VARIANTS.built("try_parse_json(STRING)")(lambda text: leniently(_parse_json(text)))


@VARIANTS.built("to_variant_object(ANY)")
def _to_variant_object(value: Value) -> Value:
    if not value.type.is_nested:
        raise Invalid(f"calls to_variant_object on a {value.type}. Cast it to VARIANT.")
    return variant_of(value, cast)


def _part(variant: Value, steps: Sequence[Step]) -> Value:
    return sql(VARIANT, "json_extract(a, b)", variant, json_nodes.path_of(steps))


VARIANTS.built(":(VARIANT, const STRING)")(lambda variant, path: _part(variant, colon_steps(path)))


def _known_steps(path: Value, read: Callable[[str], Sequence[Step]]) -> Sequence[Step] | None:
    try:
        return read(str(written)) if is_constant(path) and (written := constant(path)) is not None else None
    except ValueError as error:
        raise Invalid(f"has a wrong path: {error}. Correct it.") from None


def _get(lenient: bool, variant: Value, path: Value, schema: str | None) -> Value:
    steps = _known_steps(path, variant_steps)
    part = in_python(VARIANT, variant_trees.part_at, variant, path) if steps is None else _part(variant, steps)
    return cast(part, schema_type(schema, "variant_get"), lenient)


def _edit(action: str, lenient: bool, variant: Value, path: Value, value: Value, creates: bool | None = True) -> Value:
    _known_steps(path, partial(variant_trees.edited_steps, action=action))
    chosen = null(STRING) if creates is None else string(action if creates else "replace")
    return in_python(
        VARIANT, variant_trees.edited, variant, path, cast(value, VARIANT), chosen, TRUE if lenient else FALSE
    )


for _try, _lenient in (("", False), ("try_", True)):
    VARIANTS.built(f"{_try}variant_get(VARIANT, STRING, const STRING = 'variant')")(partial(_get, _lenient))
    VARIANTS.built(f"{_try}variant_insert(VARIANT, STRING, ANY)")(partial(_edit, "insert", _lenient))
    VARIANTS.built(f"{_try}variant_array_append(VARIANT, STRING, ANY)")(partial(_edit, "append", _lenient))
    VARIANTS.built(f"{_try}variant_set(VARIANT, STRING, ANY, const BOOLEAN = true)")(partial(_edit, "set", _lenient))


@VARIANTS.built("variant_delete(VARIANT, STRING, STRING...)")
def _delete(variant: Value, *paths: Value) -> Value:
    for path in paths:
        variant = once(lambda x, y: case(is_null(y), x, _edit("delete", False, x, y, TRUE)), variant, path)
    return variant


@with_outer("variant_explode", "input: VARIANT")
def _explode(variant: Value) -> Value:
    row = struct_of([("pos", INT), ("key", STRING), ("value", VARIANT)])
    return in_python(array_of(row), variant_trees.exploded, variant, fails=None)
