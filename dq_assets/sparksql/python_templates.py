"""Calls of Python within templates for DuckDB."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from dq_assets.sparksql.datatypes import Type
from dq_assets.sparksql.python_calls import _Call, _number_of
from dq_assets.sparksql.values import Value


@dataclass(frozen=True)
class _ColumnCall(_Call):
    def __call__(self, *columns: pa.ChunkedArray) -> pa.Array:
        return self.compute(*columns)


def python_template(dtype: Type, compute: Callable[..., object], *args: Value, by_column: bool = False) -> str:
    """As `in_python`, within a template of those arguments. If `by_column`, it takes and gives Arrow arrays."""
    call = (_ColumnCall if by_column else _Call)(compute, tuple(arg.type for arg in args), dtype, False)
    return f"_dq_python_{_number_of(call)}(...)"
