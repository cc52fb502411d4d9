"""Unions, intersections and differences, by position or by name."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dq_assets.errors import suggest
from dq_assets.sql.dataframes import structs
from dq_assets.sql.dataframes.blocks import Query
from dq_assets.sql.dataframes.errors import FrameError
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import Item
from dq_assets.sql.dataframes.steps import projections
from dq_assets.sql.typed.datatypes import Type

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation


def combined(plan: Any, translation: "Translation") -> Rows:
    left, right = translation.rows_of(plan._child), translation.rows_of(plan.other)
    if plan.by_name:
        left, right = _aligned(left, right, plan.allow_missing_columns, translation)
    if len(left.fields) != len(right.fields) and not translation.is_draft:
        raise FrameError(
            f"The DataFrame has a {plan.set_op} of {len(left.fields)} column(s) with {len(right.fields)}.",
            fix="Select the same columns on each side, or use unionByName with allowMissingColumns=True.",
        )
    first, second = (side.with_unique_names().query() for side in (left, right))
    word = translation.placed(plan.set_op.upper() + (" ALL" if plan.is_all else ""))
    return left.read_from(Query((*first.clauses, *second.clauses), f"({first.body})\n{word}\n({second.body})"))


def _aligned(left: Rows, right: Rows, may_lack: bool, translation: "Translation") -> tuple[Rows, Rows]:
    ours, theirs = ([one.name for one in side.known] for side in (left, right))
    for names, others in () if translation.is_draft else ((ours, theirs), (theirs, ours)):
        counts = Counter(map(str.lower, names))
        if twice := next((name for name in names if counts[name.lower()] > 1), None):
            raise FrameError(f'A side of unionByName has the column "{twice}" twice.', fix="Rename or drop one.")
        if not may_lack and (odd := next((name for name in others if name.lower() not in counts), None)):
            fix = f"{suggest(odd, names, 'columns')} To fill it with NULL, pass allowMissingColumns=True."
            raise FrameError(f'Only one side of unionByName has the column "{odd}".', fix=fix)
    names = [*ours, *(name for name in theirs if name.lower() not in map(str.lower, ours))]
    left, right = _with_names(left, names, translation), _with_names(right, names, translation)
    second = translation.types_of(right, [one.sql for one in right.fields])
    if not any("STRUCT" in dtype.kinds for dtype in second):
        return left, right
    first = translation.types_of(left, [one.sql for one in left.fields])
    shapes = [structs.merged(*pair, may_lack) for pair in zip(first, second, strict=True)]

    def arranged(side: Rows, types: Sequence[Type]) -> Rows:
        changes = {
            one: structs.arranged(one.sql, own, like) for one, own, like in zip(side.fields, types, shapes, strict=True)
        }
        return projections.replaced(side, {one: sql for one, sql in changes.items() if sql != one.sql}, translation)

    return arranged(left, first), arranged(right, second)


def _with_names(rows: Rows, names: Sequence[str], translation: "Translation") -> Rows:
    block, own = rows.block, {one.name.lower(): one for one in rows.known}
    fields: list[Field] = [one for one in rows.fields if one.unknown]
    for name in names:
        field = own.get(name.lower()) or next((one.assuming(name) for one in rows.fields if one.unknown), None)
        block, field = projections.computed(block, Item.of(field) if field else Item("NULL", [name]), translation)
        fields.append(field)
    return rows.then(block, fields)
