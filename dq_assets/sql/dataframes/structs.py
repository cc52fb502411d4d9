"""Structs that are rebuilt field by field: by `withField` and `dropFields`, and where fields go by name."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyspark.sql.connect.expressions import WithField

from dq_assets.errors import suggest
from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes import expressions
from dq_assets.sql.dataframes.errors import FrameError
from dq_assets.sql.dataframes.scopes import Scope, name_parts
from dq_assets.sql.spark.quoting import text
from dq_assets.sql.typed.datatypes import Type, struct_of, with_parts

_Fields = list[tuple[str, "str | _Struct"]]


class _Struct:
    """One that is being changed. It is NULL where the first was."""

    def __init__(self, sql: str, type_of: Callable[[str], Type | None]) -> None:
        self.sql, self.type_of, dtype = sql, type_of, type_of(sql)
        if dtype and dtype.kind != "STRUCT":
            raise FrameError(f"The DataFrame changes a field of a {dtype}.", fix="Only a struct has fields.")
        self.is_known = dtype is not None
        self.fields: _Fields = [(name, f"{sql}.{backticked(name)}") for name in dtype.names] if dtype else [("_", sql)]

    def put(self, path: Sequence[str], value: str | None) -> None:
        """With no value, the field is dropped."""
        places = [at for at, (name, _) in enumerate(self.fields) if name.lower() == path[0].lower()]
        if path[1:] and not places and self.is_known:
            hint = suggest(path[0], (name for name, _ in self.fields), "fields")
            raise FrameError(f'The DataFrame changes the field "{path[0]}", which its struct lacks.', fix=hint)
        if path[1:] and places:
            name, inner = self.fields[places[0]]
            inner = inner if isinstance(inner, _Struct) else _Struct(inner, self.type_of)
            inner.put(path[1:], value)
            self.fields[places[0]] = name, inner
        elif value is None:
            self.fields = [one for at, one in enumerate(self.fields) if at not in places]
        else:
            changed: _Fields = [(path[0], value) if at in places else one for at, one in enumerate(self.fields)]
            self.fields = changed if places else [*changed, (path[0], value)]

    def __str__(self) -> str:
        if not self.fields:
            raise FrameError("The DataFrame drops every field of a struct.", fix="Drop the column.")
        return _unless_null(self.sql, ((name, str(value)) for name, value in self.fields))


def changed(node: Any, scope: Scope) -> str:
    """Of a chain of `withField` and `dropFields`."""

    def type_of(sql: str) -> Type | None:
        for name, sample in reversed(list(scope.variables.values())):
            sql = sample.join(re.split(rf"(?<![\w`']){name}\b", sql))
        if scope.rows is None:
            raise FrameError("withField and dropFields need the columns of a DataFrame.", fix="Use them in the body.")
        return next(iter(scope.translation.types_of(scope.rows, [sql])), None)

    changes = []
    while "_structExpr" in vars(node):
        changes.append(node)
        node = node._structExpr
    struct = _Struct(f"({expressions.sql_of(node, scope)})", type_of)
    for change in reversed(changes):
        value = expressions.sql_of(change._valueExpr, scope) if isinstance(change, WithField) else None
        struct.put(name_parts(change._fieldName), value)
    return str(struct)


def merged(first: Type, second: Type, may_lack: bool) -> Type:
    """The first type with the further fields of the second, as a union by names has it."""
    if first.kind != second.kind or first.kind not in ("STRUCT", "ARRAY"):
        return first
    if first.kind == "ARRAY":
        return with_parts(first, [merged(first.item, second.item, may_lack)])
    ours, theirs = (_by_name(one) for one in (first, second))
    if not may_lack and (odd := ours.keys() ^ theirs.keys()):
        raise FrameError(
            f'Only one side of unionByName has the field "{min(odd)}".', fix="Pass allowMissingColumns=True."
        )
    both = [(name, merged(own, theirs.get(key, (name, own))[1], may_lack)) for key, (name, own) in ours.items()]
    return struct_of([*both, *(field for key, field in theirs.items() if key not in ours)])


def arranged(sql: str, dtype: Type, like: Type, depth: int = 0) -> str:
    """With the fields of its structs in the names and the order of another type. A missing one is NULL."""
    if dtype == like or dtype.kind != like.kind or "STRUCT" not in dtype.kinds or dtype.kind == "MAP":
        return sql
    if dtype.kind == "ARRAY":
        return f"transform({sql}, _s{depth} -> {arranged(f'_s{depth}', dtype.item, like.item, depth + 1)})"
    own, fields = _by_name(dtype), []
    for name, part in zip(like.names, like.parts, strict=True):
        found = own.get(name.lower())
        value = arranged(f"{sql}.{backticked(name)}", found[1], part, depth) if found else f"CAST(NULL AS {part})"
        fields.append((name, value))
    return _unless_null(sql, fields)


def _by_name(struct: Type) -> dict[str, tuple[str, Type]]:
    return {name.lower(): (name, part) for name, part in zip(struct.names, struct.parts, strict=True)}


def _unless_null(sql: str, fields: Iterable[tuple[str, str]]) -> str:
    return f"if({sql} IS NULL, NULL, named_struct({', '.join(f'{text(name)}, {value}' for name, value in fields)}))"
