"""Functions that give rows. Each builds an array of structs, whose fields have Spark's names for the columns."""

from collections.abc import Callable

from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Builder, Family
from dq_assets.sql.typed.coercion import unified
from dq_assets.sql.typed.constructors import array, field, literal, mapped, null, numbered, sql, struct
from dq_assets.sql.typed.containers import entries_in
from dq_assets.sql.typed.datatypes import BIGINT, VOID, array_of, struct_of
from dq_assets.sql.typed.values import Value

GENERATORS = Family("generator")


def with_outer(name: str, parameters: str) -> Callable[[Builder], Builder]:
    """Enters a generator, and its form that keeps a row for which it gives none."""
    plain, outer = (
        GENERATORS.built(f"{name}({parameters})"),
        GENERATORS.built(f"{name}_outer({parameters})", traits="outer"),
    )
    return lambda build: outer(plain(build))


with_outer("explode", "collection: ARRAY")(lambda items: mapped(items, lambda item: struct([("col", item)])))
with_outer("explode", "collection: MAP")(entries_in)


@with_outer("posexplode", "collection: ARRAY")
def _numbered_items(items: Value) -> Value:
    return numbered(items, lambda item, at: struct([("pos", at), ("col", item)]))


@with_outer("posexplode", "collection: MAP")
def _numbered_entries(pairs: Value) -> Value:
    return numbered(
        entries_in(pairs), lambda entry, at: struct([("pos", at), ("key", field(entry, 0)), ("value", field(entry, 1))])
    )


@with_outer("inline", "input: ARRAY")
def _inline(rows: Value) -> Value:
    if rows.type.item.kind != "STRUCT":
        raise Invalid(f"calls inline on a {rows.type}. Give it an array of structs, or use explode.")
    return rows


@GENERATORS.built("stack(const INT, ANY, ANY...)")
def _stack(height: int | None, *values: Value) -> Value:
    if not height or height < 0:
        raise Invalid("calls stack with no rows. Its first argument is their number, such as 2.")
    width = -(-len(values) // height)
    columns = []
    for at in range(width):
        own = [*values[at::width], *[null(VOID)] * height][:height]
        if len({one.type for one in own} - {VOID}) > 1 and not any(one.is_untyped for one in own):
            raise Invalid(f"stacks values of several types in its column {at + 1}. Cast them to one type.")
        columns.append(unified(own))
    rows = [struct((f"col{at}", value) for at, value in enumerate(row)) for row in zip(*columns, strict=True)]
    return array(rows, rows[0].type)


@GENERATORS.built("range(const BIGINT)", "range(const BIGINT, const BIGINT, const BIGINT = 1, const INT = 1)")
def _range(*bounds: int | None) -> Value:
    given = [one for one in bounds if one is not None]
    if len(given) < len(bounds) or given[2:3] == [0]:
        raise Invalid("calls range with NULL, or with a step of 0. Give it whole numbers, as in range(0, 10, 2).")
    numbers = range(*given[:3])
    if not numbers:
        return array([], struct_of([("id", BIGINT)]))
    # Without the subquery DuckDB would fold the array into its plan, at hundreds of bytes for each item.
    ends = (literal(one, BIGINT) for one in (numbers[0], numbers[-1], numbers.step))
    ids = sql(array_of(BIGINT), "generate_series((SELECT a), b, c)", *ends, cluster="sequence(a, b, c)")
    return mapped(ids, lambda one: struct([("id", one)]))
