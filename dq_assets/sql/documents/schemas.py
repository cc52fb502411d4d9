"""The types that Spark infers for JSON and for variants."""

import re
from collections.abc import Callable, Iterable
from functools import reduce

from dq_assets.sql.backticks import backticked
from dq_assets.sql.documents.json_trees import Members, Number, Tree, in_java_order
from dq_assets.sql.documents.variant_trees import is_double, number_text, tree_of
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    MOST_DIGITS,
    STRING,
    VARIANT,
    VOID,
    Type,
    array_of,
    as_decimal,
    decimal,
    struct_of,
)


def shown(dtype: Type, struct: str = "STRUCT") -> str:
    if dtype.kind != "STRUCT":
        return f"ARRAY<{shown(dtype.item, struct)}>" if dtype.parts else str(dtype)
    names = (name if re.fullmatch("[a-zA-Z_][a-zA-Z0-9_]*", name) else backticked(name) for name in dtype.names)
    fields = (f"{name}: {shown(part, struct)}" for name, part in zip(names, dtype.parts, strict=True))
    return f"{struct}<{', '.join(fields)}>"


def _struct(fields: Iterable[tuple[str, Type]]) -> Type:
    return struct_of(sorted(fields, key=lambda one: in_java_order(one[0])))


def _merged(first: Type, second: Type, otherwise: Type) -> Type:
    if first == second or VOID in (first, second):
        return second if first == VOID else first
    if first.is_number and second.is_number:
        both = as_decimal(first), as_decimal(second)
        scale, whole = max(one.scale for one in both), max(one.precision - one.scale for one in both)
        return DOUBLE if DOUBLE in (first, second) or whole + scale > MOST_DIGITS else decimal(whole + scale, scale)
    if first.kind == second.kind == "ARRAY":
        return array_of(_merged(first.item, second.item, otherwise))
    if first.kind == second.kind == "STRUCT":
        own, other = (dict(zip(one.names, one.parts, strict=True)) for one in (first, second))
        return _struct((name, _merged(own.get(name, VOID), other.get(name, VOID), otherwise)) for name in own | other)
    return otherwise


def inferred(tree: Tree, scalar: Callable[[Tree], Type], otherwise: Type) -> Type:
    """`otherwise` is for items that have no type in common."""
    if isinstance(tree, Members):
        return _struct((key, inferred(value, scalar, otherwise)) for key, value in tree)
    if isinstance(tree, list):
        items = (inferred(item, scalar, otherwise) for item in tree)
        return array_of(reduce(lambda first, second: _merged(first, second, otherwise), items, VOID))
    return VOID if tree is None else scalar(tree)


def _in_variant(scalar: Tree) -> Type:
    if not isinstance(scalar, Number):
        return BOOLEAN if isinstance(scalar, bool) else STRING
    if is_double(scalar):
        return DOUBLE
    if "." not in scalar and -(2**63) <= int(scalar) < 2**63:
        return BIGINT
    whole, _, fraction = number_text(scalar).lstrip("-").partition(".")
    return decimal(max(len(whole.lstrip("0")) + len(fraction), 1), len(fraction))


def of_variant(variant: str) -> str:
    return of_variants([variant])


def of_variants(variants: list[str | None] | None) -> str:
    trees = [tree_of(one) for one in variants or () if one is not None]
    return shown(inferred(trees, _in_variant, VARIANT).item, "OBJECT")


def of_json(tree: Tree, as_text: bool) -> str:
    def scalar(value: Tree) -> Type:
        if isinstance(value, Number) and not as_text:
            return _in_variant(value) if value.lstrip("-").isdigit() else DOUBLE
        return VOID if value == "" else BOOLEAN if isinstance(value, bool) and not as_text else STRING

    dtype = inferred(tree, scalar, STRING)
    is_of_structs = dtype.kind == "ARRAY" and dtype.item.kind == "STRUCT"
    return shown(
        settled(dtype)
        or (array_of(_struct([])) if is_of_structs else _struct([]) if dtype.kind == "STRUCT" else STRING)
    )


def settled(dtype: Type) -> Type | None:
    """Text where nothing showed a type, and without the structs that have no field."""
    parts = list(map(settled, dtype.parts))
    if dtype.kind == "STRUCT":
        fields = [(name, part) for name, part in zip(dtype.names, parts, strict=True) if part]
        return struct_of(fields) if fields else None
    if dtype.kind == "ARRAY":
        return parts[0] and array_of(parts[0])
    return STRING if dtype == VOID else dtype
