"""PySpark's own DataFrame, less what would need a server to answer."""

import copy
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn

from pyspark.sql import functions
from pyspark.sql.connect import plan as spark
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.group import GroupedData
from pyspark.sql.types import NumericType

from dq_assets.sql.dataframes.errors import FrameError, blaming, calling_line
from dq_assets.sql.dataframes.steps.sources import read_of
from dq_assets.sql.dataframes.translation import LINE, NAMES, READ, verify_step

_NO_ROWS = "A DataFrame only describes a table here, so it has no rows to give."
_IN_PANDAS = "Use a pandas UDF for a column, or a function that takes and returns pandas frames for the whole table."
REFUSED = {
    "collect first head take tail toLocalIterator approxQuantile corr cov": (
        f"{_NO_ROWS} To use a value of one in another, join them, or use df.scalar()."
    ),
    "count isEmpty": f"{_NO_ROWS} Use groupBy().count(), and join that or give it an expectation.",
    "toPandas toArrow pandas_api to_pandas_on_spark": f"{_NO_ROWS} {_IN_PANDAS}",
    "plot": f"{_NO_ROWS} Remove the call, and look at the table with `dq sql`.",
    "write writeStream writeTo mergeInto foreach foreachPartition": (
        "Return the DataFrame from a table's function, and dq-assets writes it. To send rows elsewhere, use a sink."
    ),
    "rdd": "There are no RDDs here. Use the DataFrame's methods, or a UDF.",
    "mapInPandas mapInArrow": _IN_PANDAS,
    "inputFiles": 'Select the column "_metadata.file_path".',
    "isLocal sameSemantics semanticHash storageLevel is_cached": "Remove the call.",
}
_GROUPED_IN_PYTHON = (
    "apply applyInPandas applyInArrow applyInPandasWithState transformWithState transformWithStateInPandas cogroup"
)
ALLOWED: ContextVar[dict[str, Callable[[Any], object]]] = ContextVar("allowed")
"""While a sink's function runs, what some of those attributes are instead. See `actions.py`."""


def refusing(owner: str, refused: dict[str, str]) -> Callable[[type], type]:
    """Gives a class attributes that raise when they are used. `refused` has the advice for each string of names."""

    def attribute(name: str, fix: str) -> property:
        def refuse(self: object) -> object:
            if allowed := ALLOWED.get({}).get(name):
                return allowed(self)
            error = FrameError(f"{owner}.{name} is not supported in a pipeline.", calling_line(), fix=fix)
            if owner == "DataFrame" or name == "catalog":
                vars(self).get("_session", self).refusals.append(error)
            raise error

        return property(refuse)

    def decorate(cls: type) -> type:
        for names, fix in refused.items():
            for name in names.split():
                setattr(cls, name, attribute(name, fix))
        return cls

    return decorate


@refusing("DataFrame", REFUSED)
class Frame(DataFrame):  # type: ignore[misc]
    def __init__(self, plan: Any, session: Any) -> None:
        super().__init__(plan, session)
        if LINE in vars(plan):
            return
        setattr(plan, LINE, line := calling_line())
        setattr(plan, NAMES, session.names)
        with blaming(line):
            verify_step(plan)
            if isinstance(plan, spark.Read) and (view := session.names.views.get(plan.table_name.lower())):
                self._plan = spark.SubqueryAlias(view, plan.table_name.rpartition(".")[2])
            elif isinstance(plan, spark.Read | spark.DataSource):
                setattr(plan, READ, read := read_of(plan, line))
                session.reads.append(read)

    def __repr__(self) -> str:
        return "DataFrame[...]"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DataFrame")

    def __copy__(self, *_: object) -> "Frame":
        return self

    __deepcopy__ = __copy__

    def __dir__(self) -> list[str]:
        return dir(type(self))

    def __getitem__(self, item: Any) -> Any:
        return self._col(item) if isinstance(item, str) and item != "*" else super().__getitem__(item)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._col(name)

    @property
    def columns(self) -> list[str]:
        return list(self._session.columns_of(self._plan))

    @property
    def _schema(self) -> Any:
        return self._session.schema_of(self._plan)

    @property
    def schema(self) -> Any:
        return self._schema

    @property
    def isStreaming(self) -> bool:
        return bool(self._session.streams_in(self._plan))

    def _prints_nothing(self, *_: object, **__: object) -> None:
        """A body runs whenever the project is loaded, so this would be printed by every command."""

    printSchema = show = display = explain = _prints_nothing

    def fillna(self, value: Any, subset: Any = None) -> Any:
        # A dict of one column would make the same plan as a value and a subset, which means something else.
        frame = super().fillna(value, subset)
        frame._plan.is_dict = isinstance(value, dict)
        return frame

    def groupBy(self, *columns: Any) -> Any:
        return Groups.of(super().groupBy(*columns))

    groupby = groupBy

    def rollup(self, *columns: Any) -> Any:
        return Groups.of(super().rollup(*columns))

    def cube(self, *columns: Any) -> Any:
        return Groups.of(super().cube(*columns))

    def groupingSets(self, groupingSets: Any, *columns: Any) -> Any:
        return Groups.of(super().groupingSets(groupingSets, *columns))

    def createOrReplaceTempView(self, name: str) -> None:
        names = self._session.names
        self._session.names = replace(names, views={**names.views, name.strip("`").lower(): self._plan})

    def createOrReplaceGlobalTempView(self, name: str) -> None:
        self.createOrReplaceTempView(f"global_temp.{name}")

    # A body may be run again, so a view that it made before is no mistake.
    createTempView, createGlobalTempView = createOrReplaceTempView, createOrReplaceGlobalTempView

    def _unchanged(self, *_: object, **__: object) -> "Frame":
        return self

    cache = persist = unpersist = checkpoint = localCheckpoint = _unchanged


@refusing("GroupedData", {_GROUPED_IN_PYTHON: _IN_PANDAS})
class Groups(GroupedData):  # type: ignore[misc]
    @classmethod
    def of(cls, groups: Any) -> Any:
        own = copy.copy(groups)
        own.__class__ = cls
        return own

    def pivot(self, pivot_col: str, values: Any = None) -> Any:
        return Groups.of(super().pivot(pivot_col, values))

    def _numeric_agg(self, function: str, cols: Any) -> Any:
        """PySpark would check that the columns are numbers, which a draft cannot tell."""
        names = cols or [one.name for one in self._df.schema if isinstance(one.dataType, NumericType)]
        measures = [functions.call_function(function, name) for name in names]
        return self.agg(*measures or [functions.count("*")])
