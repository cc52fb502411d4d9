"""Names that pipelines import and seldom use. Importing one works, and using it is refused."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from dq_assets.sql.dataframes.errors import FrameError, calling_line

_DELTA = "Read a table with spark.read, and merge into one with create_auto_cdc_flow."
_PANDAS = "Use a DataFrame's own methods, or a @dq.table with inputs=."
_JVM = "There is no JVM here. Use spark."


@dataclass(frozen=True, eq=False)
class _Absent:
    _name: str
    _fix: str
    _refusals: list[FrameError]

    def __call__(self, *_: object, **__: object) -> NoReturn:
        error = FrameError(f"{self._name} is not supported in a pipeline.", calling_line(), fix=self._fix)
        self._refusals.append(error)
        raise error

    def __getattr__(self, name: str) -> "_Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Absent(f"{self._name}.{name}", self._fix, self._refusals)


def absent_modules(refusals: list[FrameError]) -> dict[str, Mapping[str, Any]]:
    """The members of each. A use is added to `refusals`, in case the code catches it."""

    def members(names: str, fix: str, prefix: str = "") -> dict[str, Any]:
        return {name: _Absent(prefix + name, fix, refusals) for name in names.split()}

    delta = members("DeltaTable configure_spark_with_delta_pip", _DELTA)
    pandas = "DataFrame Series concat from_pandas read_csv read_delta read_excel read_json read_parquet read_table sql"
    return {
        "pyspark.context": members("SparkContext", _JVM),
        "pyspark.pandas": members(pandas, _PANDAS, "pyspark.pandas."),
        **({} if importlib.util.find_spec("delta") else {"delta": delta, "delta.tables": delta}),
    }
