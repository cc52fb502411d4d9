"""Running a pipeline's PySpark with no JVM, and translating the DataFrames that it makes."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from dq_assets.sql.dataframes.imports import importing_pyspark

with importing_pyspark():
    from pyspark.sql.connect.expressions import SQLExpression
    from pyspark.sql.connect.session import SparkSession

from dq_assets.spec.fingerprints import digest
from dq_assets.sql.dataframes import expressions, patches
from dq_assets.sql.dataframes.datatypes import ddl_of as ddl_of
from dq_assets.sql.dataframes.errors import FrameError as FrameError
from dq_assets.sql.dataframes.errors import blaming, calling_line
from dq_assets.sql.dataframes.fingerprints import fingerprint_of
from dq_assets.sql.dataframes.frames import Frame
from dq_assets.sql.dataframes.marks import finished
from dq_assets.sql.dataframes.reads import Input, Read, Resolve, Translated
from dq_assets.sql.dataframes.spark import Spark
from dq_assets.sql.dataframes.translation import LINE, Translation, is_bare, verified
from dq_assets.sql.dataframes.udfs import Modules
from dq_assets.sql.functions.user_functions import digests_in

patches.apply()

_CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
"""Where the whole of PySpark is installed, its functions need this to do without a JVM."""


class Session:
    """The `spark` of one project."""

    def __init__(self, configuration: Mapping[str, str], timezone: str, modules: Modules = nullcontext) -> None:
        """Its UDFs run inside `modules`."""
        self._local = threading.local()
        self.spark: Any = Spark(configuration, timezone, lambda: vars(self._local).get("resolve", _no_table), modules)

    @property
    def functions(self) -> Mapping[str, str]:
        """The registered UDFs, as `with_functions` takes them."""
        return self.spark.names.functions  # type: ignore[no-any-return]

    @property
    def asked(self) -> int:
        """How often user code has been told the columns or the types of a DataFrame."""
        return int(self.spark.asked)

    @property
    def reads(self) -> list[Read]:
        """All that user code has read, in order."""
        return self.spark.reads  # type: ignore[no-any-return]

    @contextmanager
    def active(self, resolve: Resolve) -> Iterator[None]:
        """Makes it this thread's session, and has `resolve` say what its reads are."""
        own = SparkSession._active_session
        before = vars(own).get("session"), vars(self._local).get("resolve", _no_table)
        own.session, self._local.resolve = self.spark, resolve
        try:
            with _connect_mode:
                yield
        finally:
            own.session, self._local.resolve = before

    @contextmanager
    def with_own_views(self) -> Iterator[None]:
        """For a table's function. Its temporary views end with it, or it would read them when it is run again."""
        views = self.spark.names.views
        try:
            yield
        finally:
            self.spark.names = replace(self.spark.names, views=views)


class _ConnectMode:
    """Threads share the variable, so it is put back when the last has finished."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: str | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._before = self._before if self._users else os.environ.get(_CONNECT_MODE)
            self._users += 1
            os.environ[_CONNECT_MODE] = "1"

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                os.environ.pop(_CONNECT_MODE, None)
                os.environ.update({} if self._before is None else {_CONNECT_MODE: self._before})


_connect_mode = _ConnectMode()


def is_dataframe(value: object) -> bool:
    return isinstance(value, Frame)


def translate(frame: Any, resolve: Resolve) -> Translated:
    """Raises `FrameError`. A mistake in a type may show only when the SQL is compiled."""
    translation = frame._session.translation(resolve)
    rows = translation.rows_of(frame._plan)
    with blaming(vars(frame._plan).get(LINE)):
        if not rows.fields and not translation.is_draft:
            raise FrameError("The DataFrame has no columns.", fix="Select some.")
        sql, lines = verified(rows.query(is_sorted=True))
        last = vars(frame._plan).get(LINE)
        fingerprint = digest(fingerprint_of([frame._plan, *translation.views_read]), digests_in(sql))
        return Translated(sql, [line or last for line in lines], fingerprint, is_bare(frame._plan))


def column_sql(column: Any) -> str:
    """Of a Column over one table that has no name."""
    if isinstance(column._expr, SQLExpression):
        return str(column._expr._expr)
    with blaming(calling_line()):
        return finished(expressions.sql_of(column._expr, Translation(_no_table).scope(None)))[0]


def _no_table(read: Read) -> Input:
    raise FrameError("A table is read where none can be.", read.line, fix="Read it in a table's function.")
