"""Functions that DuckDB has no means for, computed in Python for a chunk of rows at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, Signature
from typing import TYPE_CHECKING

import pyarrow as pa

from dq_assets.sql.typed.constructors import sql
from dq_assets.sql.typed.datatypes import Type, in_duckdb, to_arrow
from dq_assets.sql.typed.values import Value

if TYPE_CHECKING:
    import duckdb

RAISED = "\x01"
"""Encloses the message of an error that a value caused, within DuckDB's own words."""
_NAME = re.compile(r"\b_dq_python_(\d+)\(")


@dataclass(frozen=True)
class _Call:
    compute: Callable[..., object]
    takes: tuple[Type, ...]
    gives: Type
    takes_nulls: bool

    def __call__(self, *columns: pa.ChunkedArray) -> pa.Array:
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        try:
            results = [self.compute(*row) if self.takes_nulls or None not in row else None for row in rows]
        except ValueError as error:
            raise ValueError(f"{RAISED}{error}{RAISED}") from None
        return pa.array(results, to_arrow(self.gives))


@dataclass(frozen=True)
class _ColumnCall(_Call):
    def __call__(self, *columns: pa.ChunkedArray) -> pa.Array:
        return self.compute(*columns)


_CALLS: list[_Call] = []


def in_python(
    dtype: Type,
    compute: Callable[..., object],
    *args: Value,
    cluster: str | None = None,
    takes_nulls: bool = False,
    fails: str | None = "is not allowed there",
) -> Value:
    """`compute` is a function of a module, and gets a row's values. Where Spark raises, it raises `ValueError`.

    The result is NULL if an argument is, unless it `takes_nulls`. `cluster` and `fails` are those of `Sql`.
    """
    number = _number_of(_Call(compute, tuple(arg.type for arg in args), dtype, takes_nulls))
    return sql(dtype, f"_dq_python_{number}(...)", *args, cluster=cluster, fails=fails, is_typed=cluster is None)


def python_template(dtype: Type, compute: Callable[..., object], *args: Value, by_column: bool = False) -> str:
    """As `in_python`, within a template of those arguments. If `by_column`, it takes and gives Arrow arrays."""
    call = (_ColumnCall if by_column else _Call)(compute, tuple(arg.type for arg in args), dtype, False)
    return f"_dq_python_{_number_of(call)}(...)"


@cache
def _number_of(call: _Call) -> int:
    _CALLS.append(call)
    return _CALLS.index(call)


def define_calls(database: "duckdb.DuckDBPyConnection", query: str, defined: set[int]) -> None:
    """Teaches a connection those that a query calls, and adds them to `defined`."""
    import duckdb.func

    for number in {int(found) for found in _NAME.findall(query) if int(found) < len(_CALLS)} - defined:
        call = _CALLS[number]

        def compute(*columns: pa.ChunkedArray, call: _Call = call) -> pa.Array:
            return call(*columns)

        # DuckDB counts a function's parameters.
        parameters = [Parameter(f"c{at}", Parameter.POSITIONAL_ONLY) for at in range(len(call.takes))]
        compute.__dict__["__signature__"] = Signature(parameters)
        takes = [database.sqltype(in_duckdb(one)) for one in call.takes]
        gives = database.sqltype(in_duckdb(call.gives))
        name, nulls = f"_dq_python_{number}", duckdb.func.SPECIAL
        database.create_function(name, compute, [*takes], gives, type=duckdb.func.ARROW, null_handling=nulls)
        defined.add(number)
