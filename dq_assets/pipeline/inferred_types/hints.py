"""A table with the types that were inferred for it, and its `schemaHints` laid over those."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import pyarrow as pa

from dq_assets.pipeline.inferred_types.evidence import in_use
from dq_assets.rules.inferred_casts import ELEMENT
from dq_assets.rules.schemas import read_type
from dq_assets.spec.tables import Column, FieldPath, InferredColumn, Table
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.state import InferredTypes


def with_types(table: Table, recorded: InferredTypes) -> Table:
    """A type in its column list comes before both."""
    if table.inference is None:
        return table
    taken, columns = {as_written(hint.path).lower() for hint in table.inference.hints}, {}
    for key, one in recorded.columns.items():
        advice = ", ".join(f"{path} {dtype}" for path, dtype in one.advice.items() if path.lower() not in taken)
        if one.type:
            columns[key] = InferredColumn(Column(one.name, in_use(type_of(one.type))), advice=advice)
    for hint in table.inference.hints:
        key, path = hint.path[0].lower(), hint.path[1:]
        before = columns.get(key, InferredColumn(Column(hint.path[0], pa.string())))
        assert before.column.dtype is not None and hint.column.dtype is not None
        dtype = _overlaid(before.column.dtype, path, hint.column.dtype)
        column = replace(before.column if path else hint.column, name=before.column.name, dtype=dtype)
        hinted = _leaves(tuple(map(str.lower, path)), hint.column.dtype)
        columns[key] = replace(before, column=column, hinted=(*before.hinted, *hinted))
    declared = {column.name.lower() for column in table.columns or () if column.dtype is not None}
    return replace(table, inferred={key: one for key, one in columns.items() if key not in declared})


def as_written(path: FieldPath) -> str:
    return ".".join(name if name.isidentifier() else backticked(name) for name in path)


@cache
def type_of(sql: str) -> pa.DataType:
    return read_type(sql, Subject("An inferred type", None))


def _overlaid(dtype: pa.DataType, path: FieldPath, hint: pa.DataType) -> pa.DataType:
    """A struct keeps the fields that a hint leaves out, as their values would have no other place."""
    if path and path[0].lower() == ELEMENT and not pa.types.is_struct(dtype):
        return pa.list_(_overlaid(dtype.value_type if pa.types.is_list(dtype) else pa.string(), path[1:], hint))
    if pa.types.is_list(hint) and not path:
        return _overlaid(dtype if pa.types.is_list(dtype) else pa.string(), (ELEMENT,), hint.value_type)
    if not (path or pa.types.is_struct(hint)):
        return hint
    own = {one.name.lower(): one for one in dtype} if pa.types.is_struct(dtype) else {}
    hinted = {}
    for name, rest, part in [(path[0], path[1:], hint)] if path else [(one.name, (), one.type) for one in hint]:
        before = own.get(name.lower(), pa.field(name, pa.string()))
        hinted[name.lower()] = before.with_type(_overlaid(before.type, rest, part))
    return pa.struct((own | hinted if path else hinted | own | hinted).values())


def _leaves(path: FieldPath, dtype: pa.DataType) -> Iterator[FieldPath]:
    if pa.types.is_struct(dtype):
        yield from (leaf for one in dtype for leaf in _leaves((*path, one.name.lower()), one.type))
    elif pa.types.is_list(dtype):
        yield from _leaves((*path, ELEMENT), dtype.value_type)
    else:
        yield path
