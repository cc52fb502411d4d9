"""Mock rows as the tables that they stand in for."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import ProjectError, suggest
from dq_assets.rules.casts import exact_cast, is_missing
from dq_assets.spec import columns as c
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import plain, to_json
from dq_assets.spec.types import TIMESTAMP, sql_name, storable
from dq_assets.spec.values import convert
from dq_assets.storage.system_tables import SCHEMAS

if TYPE_CHECKING:
    import pandas as pd

MockRows: TypeAlias = "Sequence[Mapping[str, Any]] | pd.DataFrame | pa.Table"

_FILE = "mock"


def read_inputs(session: Session, project: Project, table: Table, given: object) -> dict[str, pa.Table]:
    needed = project.inputs(table.reads)
    if not isinstance(given, Mapping):
        if len(needed) != 1:
            raise ProjectError(
                f"{table.name} reads {', '.join(needed) or 'no table'}.", fix="Give a dict of each one's rows."
            )
        given = {needed[0]: given}
    by_name = {project.qualified(str(name)): rows for name, rows in given.items()}
    if unknown := [name for name in by_name if name not in needed]:
        what = (
            "a temporary view, which is run on its own inputs"
            if project.views(unknown[:1])
            else "not one of its inputs"
        )
        hint = suggest(unknown[0], needed, "inputs")
        raise ProjectError(f'{table.name} is given rows for "{unknown[0]}", which is {what}.', fix=hint)
    if missing := [name for name in needed if name not in by_name]:
        raise ProjectError(f"{table.name} reads {missing[0]} too.", fix=f'Give its rows: {{"{missing[0]}": [...]}}')
    return {name: _as_stored(session, project, name, _as_arrow(name, rows)) for name, rows in by_name.items()}


def _as_arrow(name: str, rows: Any) -> dict[str, pa.Array]:
    if isinstance(rows, pa.Table):
        return {column: rows[column].combine_chunks() for column in rows.column_names}
    if hasattr(rows, "isna"):
        return {str(column): _column(rows[column]) for column in rows.columns}
    if isinstance(rows, str) or not isinstance(rows, Sequence) or not all(isinstance(row, Mapping) for row in rows):
        raise ProjectError(f"The rows of {name} must be a list of dicts, a pandas frame or an Arrow table.")
    names = dict.fromkeys(column for row in rows for column in row)
    return {str(column): _column([row.get(column) for row in rows]) for column in names}


def _column(values: Any) -> pa.Array:
    """Values of several kinds are text, as in a file. So are numbers that no one type holds exactly."""
    try:
        column = pa.array(values, from_pandas=hasattr(values, "isna"))
        kinds = {type(value) for value in values if value is not None} if isinstance(values, list) else set()
        if len(kinds) < 2 or kinds == {int, float}:
            return column
    except (pa.ArrowException, OverflowError):
        pass
    known = values.astype(object).where(values.notna(), None) if hasattr(values, "isna") else values
    texts = (one if one is None or isinstance(one, str) else to_json(one) for one in map(plain, known))
    return pa.array(texts, pa.string())


def _as_stored(session: Session, project: Project, name: str, columns: dict[str, pa.Array]) -> pa.Table:
    """With the types that the table declares, NULL in those of its columns that are left out, and the added columns."""
    table, length = project.tables.get(name), len(next(iter(columns.values()), ()))
    declared = {field.name: field.type for field in SCHEMAS.get(name, ())}
    unstored = {name.lower() for name in table.unstored} if table else set()
    declared |= {one.name: one.dtype for one in (table and table.columns) or () if one.name.lower() not in unstored}
    given = {column.lower(): (column, values) for column, values in columns.items()}
    if len(given) < len(columns):
        raise ProjectError(f"The rows of {name} spell a column in two ways, letter case aside.", fix="Keep one.")
    if not (columns or declared):
        raise ProjectError(
            f"{name} has no schema, so no rows tell no columns.", fix="Give an empty frame that has them."
        )
    own = {}
    for column, dtype in declared.items():
        values = given.pop(column.lower(), (column, pa.nulls(length)))[1]
        own[column] = _cast(session, _storable(session, values), dtype, f'"{column}" of {name}')
    strangers = [column for column, _ in given.values() if not c.is_reserved(column) and column != c.RESCUED]
    if strangers and table and table.columns and table.on_new_columns != "add":
        raise ProjectError(f'{name} has no column "{strangers[0]}".', fix=suggest(strangers[0], declared, "columns"))
    own |= {column: _storable(session, values) for column, values in given.values()}
    ids = pa.array(range(1, length + 1), pa.int64())
    added = {c.ROW_ID: ids, c.SOURCE_FILE: pa.repeat(_FILE, length)}
    if table and table.kind is Kind.INGESTED:
        added |= {
            c.SOURCE_LINE: pa.array(range(2, length + 2), pa.int64()),
            c.INGESTED_AT: pa.repeat(pa.scalar(datetime.now(UTC), TIMESTAMP), length),
        }
    elif table and table.kind is Kind.STREAMING:
        added |= {c.SOURCE_ROW_ID: ids, c.ORIGIN_ROW_ID: ids}
    else:
        added = {}
    # The ids say which row came first, so they are never the user's.
    return pa.table(
        {**own, **{key: own.get(key, value) if key not in c.IDS else value for key, value in added.items()}}
    )


def _storable(session: Session, values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type) and values.type.tz is None:
        # As in a file, a time that names no zone is in the project's.
        walls = pa.table([values.cast(pa.timestamp("us"))], ["wall"])
        values = session.mapped(walls, {"time": "CAST(c0 AS TIMESTAMPTZ)"}, INTERNAL)[0].combine_chunks()
    return convert(values, storable(values.type))


def _cast(session: Session, values: pa.Array, dtype: pa.DataType | None, what: str) -> pa.Array:
    if dtype is None or values.type == dtype or values.null_count == len(values):
        return convert(values, dtype or values.type)
    cast = exact_cast("c0", values.type, dtype, session.timezone) or "NULL"
    lost = f"{cast} IS NULL AND NOT {is_missing('c0', values.type, dtype)}"
    found = session.mapped(pa.table([values], ["given"]), {"cast": cast, "lost": lost}, INTERNAL)
    if strays := values.filter(found["lost"].combine_chunks()).to_pylist():
        raise ProjectError(
            f"{what} is a {sql_name(dtype)}, and could not hold {strays[0]!r}.", fix="Correct the mock row."
        )
    return convert(found["cast"].combine_chunks(), dtype)
