"""Python and pandas UDFs that give one value for each row."""

import inspect
import pickle
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache
from io import BytesIO
from pathlib import Path
from types import FunctionType
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.util import PythonEvalType

from dq_assets.spec.fingerprints import digest
from dq_assets.sql.dataframes.code_digests import digest_of, is_installed
from dq_assets.sql.dataframes.datatypes import from_spark
from dq_assets.sql.dataframes.errors import FrameError, unsupported
from dq_assets.sql.dataframes.udf_values import WrongResult, as_pandas, as_python, from_pandas, from_python
from dq_assets.sql.duckdb.python_calls import RAISED
from dq_assets.sql.functions.user_functions import define
from dq_assets.sql.typed.datatypes import Type

Modules = Callable[[], AbstractContextManager[None]]
"""Makes the project's own modules importable."""

_one_at_a_time = threading.RLock()
"""Spark gives each worker a process, so a UDF need not be safe in threads."""
_CACHED = type(cache(len))
_BY_ROW = (PythonEvalType.SQL_BATCHED_UDF, PythonEvalType.SQL_ARROW_BATCHED_UDF)
_BY_SERIES, _BY_ITERATOR = PythonEvalType.SQL_SCALAR_PANDAS_UDF, PythonEvalType.SQL_SCALAR_PANDAS_ITER_UDF


@dataclass(frozen=True)
class _Udf:
    name: str
    function: Callable[..., Any]
    kind: int
    gives: Type
    keywords: Sequence[str]
    """The names of its last arguments."""
    zone: tzinfo
    modules: Modules

    def __call__(self, columns: Sequence[pa.ChunkedArray], takes: Sequence[Type], height: int) -> pa.Array:
        with self.modules(), _one_at_a_time:
            try:
                result = self._computed(columns, takes, height)
                if len(result) != height:
                    raise WrongResult("returned another number of rows than it was given")
            except WrongResult as error:
                raise ValueError(f"{RAISED}the UDF {self.name} {error}{RAISED}") from None
            except Exception as error:
                raise ValueError(f"{RAISED}the UDF {self.name} raised {self._described(error)}{RAISED}") from None
        return result

    def _computed(self, columns: Sequence[pa.ChunkedArray], takes: Sequence[Type], height: int) -> pa.Array:
        convert, call = (
            as_python if self.kind in _BY_ROW else as_pandas,
            self._by_name if self.keywords else self.function,
        )
        given = [convert(column, dtype, self.zone) for column, dtype in zip(columns, takes, strict=True)]
        if self.kind in _BY_ROW:
            rows = zip(*given, strict=True) if given else [()] * height
            return from_python([call(*row) for row in rows], self.gives, self.zone)
        if self.kind == _BY_SERIES:
            return from_pandas(call(*given), self.gives, self.zone)
        results = list(self.function(iter([tuple(given) if given[1:] else given[0]])))
        return from_pandas(pd.concat(results) if results[1:] else results[0], self.gives, self.zone)

    def _by_name(self, *given: object) -> Any:
        first = len(given) - len(self.keywords)
        return self.function(*given[:first], **dict(zip(self.keywords, given[first:], strict=True)))

    def _described(self, error: Exception) -> str:
        frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename != __file__]
        own = [one for one in frames if one.filename == frames[0].filename]
        place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
        return f"{type(error).__name__}{place}: {error}"


def defined(udf: Any, name: str, keywords: Sequence[str], zone: tzinfo, modules: Modules) -> str:
    """The name in SQL of PySpark's UserDefinedFunction.

    As in Spark, it is a copy that runs. So it keeps the values that its variables have now, even in a loop.
    """
    if udf.evalType not in (*_BY_ROW, _BY_SERIES, _BY_ITERATOR):
        raise unsupported(
            f"the UDF {name}, of a kind other than a Python UDF or a pandas UDF from series to series",
            "Give a plain UDF the result of collect_list, or write the table as a function of pandas frames.",
        )
    try:
        function = _copy_of(udf.func)
    except FrameError:
        raise
    except Exception as error:
        raise FrameError(
            f"The UDF {name} uses something that cannot be copied ({error}).",
            fix="Make a connection or the like inside the function, and use no DataFrame there.",
        ) from None
    gives = from_spark(udf.returnType)
    own = digest(digest_of(function), udf.evalType, str(gives), keywords, str(zone), udf.deterministic)
    compute = _Udf(name, function, udf.evalType, gives, keywords, zone, modules)
    return define(name, own, gives, compute, by_chance=not udf.deterministic or _takes_nothing(function))


def _copy_of(function: Callable[..., Any]) -> Any:
    """Pickling would only name a function that its module has, so that one is tried by value first."""
    if isinstance(function, FunctionType) and not is_installed(function.__module__):
        nameless = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        nameless.__kwdefaults__ = function.__kwdefaults__
        with suppress(Exception):
            return _unpickled(nameless)
    return _unpickled(function)


def _unpickled(function: Callable[..., Any]) -> Any:
    """A function with a cache cannot be pickled from a pipeline's file, and is shared."""
    shared: list[object] = []

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            if not isinstance(value, _CACHED):
                return None
            shared.append(value)
            return len(shared) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, at: int) -> object:
            return shared[at]

    Pickler(file := BytesIO()).dump(function)
    return Unpickler(BytesIO(file.getvalue())).load()


def _takes_nothing(function: Callable[..., Any]) -> bool:
    """Such a one is there to give something new each time."""
    with suppress(TypeError, ValueError):
        return not inspect.signature(function).parameters
    return False
