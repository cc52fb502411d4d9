"""Variants in Python.

A variant is held as JSON with the marks of `json_nodes`, and with its keys in any order. A number's type shows in how
it is written: a DOUBLE has an exponent, a DECIMAL has a point or is too large for a BIGINT.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from dq_assets.sql.documents.json_nodes import MARK
from dq_assets.sql.documents.json_paths import Step, variant_steps
from dq_assets.sql.documents.json_trees import Members, Number, Tree, each, in_order, parsed, written
from dq_assets.sql.typed.datatypes import MOST_DIGITS

_ABSENT = object()


class _Mismatch(ValueError):
    """The try_ functions give NULL for it."""


def tree_of(variant: str) -> Tree:
    return parsed(re.sub(f'"{MARK}([^"]*)"', r"\1", variant), "nan")


def _held(tree: Tree) -> str:
    return written(tree, lambda number: f'"{MARK}{number}"')


def from_text(text: str) -> str | None:
    def verified(tree: Tree) -> Tree:
        if isinstance(tree, Members) and len(dict(tree)) < len(tree):
            raise ValueError("a key comes twice")
        return tree

    try:
        return _held(each(parsed(text, ""), verified))
    except ValueError:
        return None


def is_double(number: str) -> bool:
    whole, _, fraction = number.lstrip("-").partition(".")
    return not (whole + fraction).isdigit() or max(len((whole + fraction).lstrip("0")), len(fraction)) > MOST_DIGITS


def number_text(number: str) -> str:
    if not is_double(number):
        digits = number.rstrip("0").rstrip(".") if "." in number else number
        return "0" if digits == "-0" else digits
    if not math.isfinite(double := float(number)):
        return "NaN" if math.isnan(double) else "Infinity" if double > 0 else "-Infinity"
    if not double or 1e-3 <= abs(double) < 1e7:
        return repr(double)
    figures, exponent = f"{Decimal(repr(double)).normalize():E}".split("E")
    return f"{figures}{'' if '.' in figures else '.0'}E{int(exponent)}"


def as_json(variant: str) -> str:
    def number(text: Number) -> str:
        shown = number_text(text)
        return shown if shown[-1].isdigit() else f'"{shown}"'

    return written(each(tree_of(variant), in_order), number)


def with_sorted_keys(variant: str) -> str:
    return _held(each(tree_of(variant), in_order))


def exploded(variant: str) -> list[tuple[int, str | None, str]]:
    tree = in_order(tree_of(variant))
    pairs = tree if isinstance(tree, Members) else [(None, item) for item in tree] if isinstance(tree, list) else []
    return [(at, key, _held(value)) for at, (key, value) in enumerate(pairs)]


def part_at(variant: str, path: str) -> str | None:
    tree = tree_of(variant)
    for step in variant_steps(path):
        if not _takes(tree, step) or (tree := _child(tree, step)) is _ABSENT:
            return None
    return _held(tree)


def without_nulls(variant: str, in_arrays: bool) -> str:
    def stripped(tree: Tree) -> Tree:
        if isinstance(tree, Members):
            return Members(member for member in tree if member[1] is not None)
        return [item for item in tree if item is not None] if in_arrays and isinstance(tree, list) else tree

    return _held(each(tree_of(variant), stripped))


def _takes(tree: Tree, step: Step) -> bool:
    return isinstance(tree, list) and isinstance(tree, Members) == isinstance(step, str)


def _child(tree: Tree, step: Step) -> Tree:
    return dict(tree if isinstance(step, str) else enumerate(tree)).get(step, _ABSENT)


def edited_steps(path: str, action: str) -> Sequence[Step]:
    if not (steps := variant_steps(path)) and action != "append":
        raise ValueError("$ is the whole variant, where the path must name a part of it")
    return steps


def edited(variant: str, path: str, value: str, action: str, lenient: bool) -> str | None:
    """The action is insert, set, replace, append or delete."""
    steps = edited_steps(path, action)
    try:
        return _held(_edited(tree_of(variant), steps, tree_of(value), action))
    except _Mismatch as mismatch:
        if lenient:
            return None
        raise ValueError(f"the path {path} {mismatch}") from None


def _edited(tree: Tree, steps: Sequence[Step], value: Tree, action: str) -> Tree:
    if not steps:
        if action == "append" and not _takes(tree, 0):
            raise _Mismatch("leads to no array")
        return [*tree, value] if action == "append" else _ABSENT if action == "delete" else value
    step = steps[0]
    if tree is _ABSENT:
        tree = Members() if isinstance(step, str) else []
    if not _takes(tree, step):
        if action == "delete":
            return tree
        raise _Mismatch("meets a value of another kind")
    child, is_inserted = _child(tree, step), action == "insert" and not steps[1:]
    if child is _ABSENT and action not in ("insert", "set"):
        return tree
    changed = _edited(child, steps[1:], value, action)
    kept = [] if changed is _ABSENT else [changed]
    if isinstance(step, int):
        return [*tree[:step], *[None] * (step - len(tree)), *kept, *tree[step if is_inserted else step + 1 :]]
    if is_inserted and child is not _ABSENT:
        raise _Mismatch("has a value already")
    return Members([*(member for member in tree if member[0] != step), *((str(step), one) for one in kept)])
