"""The methods of a DataFrame that need its rows. They work only in a sink's function, which is called with rows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from typing import Any, NoReturn, Self
from zoneinfo import ZoneInfo

import pyarrow as pa

from dq_assets.sql.dataframes.errors import FrameError, calling_line
from dq_assets.sql.dataframes.imports import importing_pyspark

with importing_pyspark():
    from pyspark.sql import Row, functions

    from dq_assets.sql.dataframes.frames import ALLOWED, REFUSED

_METHODS = (
    *("collect", "toLocalIterator", "take", "head", "first", "tail", "count", "isEmpty"),
    *("foreach", "foreachPartition", "toArrow", "toPandas"),
)
_WRITING = 'Use write.format("delta").mode("append").save(path), or write toPandas() with a library of your own.'

Write = Callable[[pa.Table, str, Mapping[str, str]], None]
"""Appends rows in a format, with the options that a sink of that format has."""


def refusal_of(attribute: str) -> str | None:
    """What to do instead, if a DataFrame lacks it even there."""
    if attribute in ("writeStream", "writeTo", "mergeInto"):
        return _WRITING
    found = (fix for names, fix in REFUSED.items() if attribute in names.split())
    return None if attribute in (*_METHODS, "write") else next(found, None)


@dataclass(frozen=True)
class Actions:
    evaluate: Callable[[Any], pa.Table]
    append: Write
    timezone: str

    @contextmanager
    def allowed(self) -> Iterator[None]:
        own: dict[str, Callable[[Any], Any]] = {name: partial(partial, getattr(self, name)) for name in _METHODS}
        token = ALLOWED.set({**own, "write": partial(Writer, self)})
        try:
            yield
        finally:
            ALLOWED.reset(token)

    def collect(self, frame: Any) -> list[Any]:
        rows = self.evaluate(frame)
        columns = ([self._as_python(value, column.type) for value in column.to_pylist()] for column in rows.columns)
        return list(starmap(Row(*rows.column_names), zip(*columns, strict=True)))

    def toLocalIterator(self, frame: Any, prefetchPartitions: bool = False) -> Iterator[Any]:
        return iter(self.collect(frame))

    def take(self, frame: Any, num: int) -> list[Any]:
        return self.collect(frame.limit(num))

    def head(self, frame: Any, n: int | None = None) -> Any:
        return self.first(frame) if n is None else self.take(frame, n)

    def first(self, frame: Any) -> Any:
        return next(iter(self.take(frame, 1)), None)

    def tail(self, frame: Any, num: int) -> list[Any]:
        return self.collect(frame)[-num:] if num else []

    def count(self, frame: Any) -> int:
        return int(self.evaluate(frame.agg(functions.count("*")))[0][0].as_py())

    def isEmpty(self, frame: Any) -> bool:
        return not self.count(frame.limit(1))

    def foreach(self, frame: Any, f: Callable[[Any], object]) -> None:
        for row in self.collect(frame):
            f(row)

    def foreachPartition(self, frame: Any, f: Callable[[Iterator[Any]], object]) -> None:
        f(self.toLocalIterator(frame))

    def toArrow(self, frame: Any) -> pa.Table:
        return self.evaluate(frame)

    def toPandas(self, frame: Any) -> Any:
        """As in Spark, a timestamp is the time of day in the project's zone."""
        rows = self.evaluate(frame)
        result = rows.to_pandas()
        for at in (at for at, one in enumerate(rows.schema) if pa.types.is_timestamp(one.type) and one.type.tz):
            result.isetitem(at, result.iloc[:, at].dt.tz_convert(self.timezone).dt.tz_localize(None))
        return result

    def _as_python(self, value: Any, dtype: pa.DataType) -> object:
        """PySpark's own conversion would give a timestamp in the machine's zone."""
        if value is None:
            return None
        if pa.types.is_struct(dtype):
            return Row(**{one.name: self._as_python(value[one.name], one.type) for one in dtype})
        if pa.types.is_map(dtype):
            return {self._as_python(key, dtype.key_type): self._as_python(item, dtype.item_type) for key, item in value}
        if pa.types.is_list(dtype):
            return [self._as_python(item, dtype.value_type) for item in value]
        return value.astimezone(ZoneInfo(self.timezone)).replace(tzinfo=None) if pa.types.is_timestamp(dtype) else value


@dataclass
class Writer:
    """`DataFrame.write`, as far as it appends."""

    _actions: Actions
    _frame: Any
    _format: str = "delta"
    _mode: str = "errorifexists"
    _options: dict[str, str] = field(default_factory=dict)

    def format(self, source: str) -> Self:
        self._format = source.lower()
        return self

    def mode(self, saveMode: str | None) -> Self:
        self._mode = (saveMode or self._mode).lower()
        return self

    def option(self, key: str, value: object) -> Self:
        return self.options(**{key: value})

    def options(self, **options: object) -> Self:
        self._options |= {key.lower(): str(value) for key, value in options.items() if value is not None}
        return self

    def save(
        self, path: str | None = None, format: str | None = None, mode: str | None = None, **options: object
    ) -> None:
        self.format(format or self._format).mode(mode).options(path=path, **options)
        if self._mode != "append" and (self._format, self._mode) != ("kafka", "errorifexists"):
            problem = f"A sink's function cannot write in the mode {self._mode}."
            raise FrameError(problem, calling_line(), fix='Use mode("append"), or write with a library of your own.')
        self._actions.append(self._actions.evaluate(self._frame), self._format, self._options)

    def saveAsTable(self, name: str, format: str | None = None, mode: str | None = None, **options: object) -> None:
        self.save(None, format, mode, tableName=name, **options)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise FrameError(f"DataFrame.write.{name} is not supported.", calling_line(), fix=_WRITING)
