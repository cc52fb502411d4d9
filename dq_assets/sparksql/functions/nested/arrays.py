"""Arrays."""

from dq_assets.sparksql.building import array, mapped, numbered, struct
from dq_assets.sparksql.coercion import unified
from dq_assets.sparksql.datatypes import VOID
from dq_assets.sparksql.functions.entries import Family, Function
from dq_assets.sparksql.values import Value

ARRAYS, GENERATORS = Family(), Family("generator")


@ARRAYS.built("array(ANY...)")
def _array(*items: Value) -> Value:
    alike = unified(items)
    return array(alike, alike[0].type if alike else VOID)


@ARRAYS.built("struct(ANY...)", traits="names")
def _struct(*values: Value, names: list[str | None]) -> Value:
    return struct((name or f"col{at}", value) for at, (name, value) in enumerate(zip(names, values, strict=True), 1))


@ARRAYS.built("transform(ARRAY, LAMBDA)")
def _transform(items: Value, each: Function) -> Value:
    return numbered(items, each) if each.parameters == 2 else mapped(items, each)


@GENERATORS.built("explode(ARRAY)")
def _explode(items: Value) -> Value:
    return mapped(items, lambda item: struct([("col", item)]))
