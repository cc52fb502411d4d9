"""Running a check in Pandera itself, for a verdict on each row."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dq_assets.spec.rules import PanderaCheck
from dq_assets.spec.tables import Column
from dq_assets.spec.types import TIMESTAMP


@dataclass(frozen=True)
class Judgement:
    passed: pa.Array
    whole_batch: bool = False
    """The check failed, and blamed no row."""


def run_check(test: PanderaCheck, rows: pa.Table, columns: Sequence[Column], timezone: str) -> Judgement:
    """Whatever a check raises is passed on, but for an element-wise one, where that row fails."""
    import pandera.pandas as pandera

    check = test.check
    wanted = [column for column in columns if test.column in (None, column.name) or check.groupby]
    frame = pd.DataFrame({column.name: _series(rows[column.name], column, timezone) for column in wanted})
    if check.element_wise:
        check = copy.copy(check)
        check._check_fn = _false_where_it_raises(test.check._check_fn)
    # Pandera registers its pandas back end on first use of a schema.
    pandera.DataFrameSchema.get_backend(frame)
    output = check(frame, test.column).check_output
    if isinstance(output, pd.DataFrame):
        output = output.all(axis="columns")
    if not isinstance(output, pd.Series) or not _is_by_row(output, frame, test):
        passed = bool(np.all(output))
        return Judgement(pa.repeat(passed, len(frame)), whole_batch=not passed)
    return Judgement(pa.array(output.astype(bool).reindex(frame.index, fill_value=True).to_numpy(dtype=bool)))


def _is_by_row(output: "pd.Series[Any]", frame: pd.DataFrame, test: PanderaCheck) -> bool:
    """A series indexed by something else, such as a group, says nothing about rows."""
    index = output.index
    return not test.check.groupby and index.name is None and index.is_unique and bool(index.isin(frame.index).all())


def _false_where_it_raises(function: Callable[..., object]) -> Callable[..., object]:
    def guarded(*args: object, **kwargs: object) -> object:
        try:
            return function(*args, **kwargs)
        except Exception:
            return False

    return guarded


def _series(values: pa.ChunkedArray, column: Column, timezone: str) -> "pd.Series[Any]":
    """The values in the type that the schema declares, or its nullable twin where they have nulls."""
    declared = column.pandas_dtype
    series: pd.Series[Any] = to_pandas(pa.table({"values": values}))["values"]
    if values.type == TIMESTAMP:
        zone = getattr(declared, "tz", None)
        series = series.dt.tz_convert(zone) if zone else series.dt.tz_convert(timezone).dt.tz_localize(None)
    is_numpy = isinstance(declared, np.dtype)
    if declared is None or (is_numpy and (declared.kind in "OU" or (declared.kind in "biu" and values.null_count))):
        return series
    if isinstance(declared, pd.CategoricalDtype):
        return series.astype("category")
    try:
        return series.astype(declared)
    except (ValueError, TypeError, OverflowError):
        # Dates such as 9999-12-31 lie outside pandas' nanosecond range.
        return series


def to_pandas(rows: pa.Table) -> pd.DataFrame:
    """A frame in which integers beside nulls, nested ones too, do not become floats."""
    frame: pd.DataFrame = rows.to_pandas(types_mapper=lambda t: pd.ArrowDtype(t) if pa.types.is_nested(t) else None)
    for field in rows.schema:
        if rows[field.name].null_count and (pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)):
            name = "boolean" if pa.types.is_boolean(field.type) else str(field.type).capitalize()
            nullable = {field.type: pd.api.types.pandas_dtype(name)}
            frame[field.name] = rows[field.name].to_pandas(types_mapper=nullable.get)
    return frame
