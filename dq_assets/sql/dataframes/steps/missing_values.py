"""`fillna`, `dropna` and `replace`. What they do to a column depends on its type."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dq_assets.sql.dataframes.errors import unsupported
from dq_assets.sql.dataframes.literals import literal_sql, python_sql
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import name_parts
from dq_assets.sql.dataframes.steps import projections
from dq_assets.sql.typed.datatypes import Type

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation


def filled(plan: Any, translation: "Translation") -> Rows:
    """One value fills the columns of its kind. A value of a dict is cast to its column's type."""
    rows, columns = _named(translation.rows_of(plan._child), plan.cols, translation)
    is_dict, changes = vars(plan).get("is_dict", False), {}
    for at, (field, dtype) in enumerate(columns):
        value = plan.values[at if is_dict else 0]
        if field and (is_dict or _is_of_kind(value, dtype)):
            own = f"nanvl({field.sql}, CAST(NULL AS {dtype}))" if dtype and dtype.is_float else field.sql
            changes[field] = f"coalesce({own}, {_cast(python_sql(value), dtype)})"
    return projections.replaced(rows, changes, translation)


def dropped(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    scope = translation.scope(rows)
    values = [scope.column(name_parts(name)).sql for name in plan.cols or ()] or [one.sql for one in rows.known]
    types: Sequence[Type | None] = translation.types_of(rows, values) or [None] * len(values)
    tests = [
        f"({sql} IS NOT NULL AND NOT isnan({sql}))" if dtype and dtype.is_float else f"({sql} IS NOT NULL)"
        for sql, dtype in zip(values, types, strict=True)
    ] or ["TRUE"]
    if plan.min_non_nulls in (None, 1):
        test = (" AND " if plan.min_non_nulls is None else " OR ").join(tests)
    else:
        test = f"size(filter(array({', '.join(tests)}), _x -> _x)) >= {int(plan.min_non_nulls)}"
    return rows.then(rows.block.filtered(translation.placed(f"({test})")))


def substituted(plan: Any, translation: "Translation") -> Rows:
    rows, columns = _named(translation.rows_of(plan._child), plan.cols, translation)
    pairs, changes = [(old._expr, new._expr) for old, new in plan.replacements], {}
    for field, dtype in columns if pairs else ():
        if field and _is_of_kind(pairs[0][0]._value, dtype):
            cases = (
                f"WHEN {field.sql} = {literal_sql(old)} THEN {_cast(literal_sql(new), dtype)}" for old, new in pairs
            )
            changes[field] = f"CASE {' '.join(cases)} ELSE {field.sql} END"
    return projections.replaced(rows, changes, translation)


def _named(
    rows: Rows, names: Sequence[str] | None, translation: "Translation"
) -> tuple[Rows, list[tuple[Field | None, Type | None]]]:
    """The column of each name, or else all of them, with their types. A draft gains those that it is taken to have."""
    fields: list[Field | None] = [] if names else list(rows.known)
    for name in names or ():
        column = translation.scope(rows).column(name_parts(name)).field
        if not column and not translation.is_draft:
            raise unsupported(f'fillna or replace on the field "{name}"', "Use withField and coalesce.")
        own = next(
            (one for one in rows.known if column and one.identity is column.identity and one.slot == column.slot), None
        )
        rows = rows.then(fields=[*rows.fields, column]) if column and not own and translation.is_draft else rows
        fields.append(own or column)
    types: Sequence[Type | None] = translation.types_of(rows, [one.sql for one in fields if one])
    return rows, list(zip(fields, types or [None] * len(fields), strict=True))


def _is_of_kind(value: object, dtype: Type | None) -> bool:
    if dtype is None:
        return True
    if isinstance(value, bool | str):
        return dtype.kind == ("BOOLEAN" if isinstance(value, bool) else "STRING")
    return dtype.is_number


def _cast(sql: str, dtype: Type | None) -> str:
    return f"CAST({sql} AS {dtype})" if dtype else sql
