"""Where PySpark does not ask its session, and so has to be told of ours. With any other session it is as before."""

from collections.abc import Callable
from datetime import datetime
from functools import partial, wraps
from typing import Any

from pyspark.sql import SparkSession as AnySession
from pyspark.sql.connect import functions
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.connect.udf import UserDefinedFunction
from pyspark.sql.types import TimestampType

from dq_assets.sql.dataframes.frames import Frame
from dq_assets.sql.dataframes.spark import Spark

_OF_SESSION = {
    **dict.fromkeys(["current_user", "session_user", "user"], "current_user"),
    **dict.fromkeys(["current_schema", "current_database"], "current_schema"),
    "current_catalog": "current_catalog",
}


def apply() -> None:
    DataFrame.__new__ = staticmethod(_new_frame)
    _divert(AnySession.Builder, "getOrCreate", _get_session)
    _divert(UserDefinedFunction, "__call__", Spark.call_udf)
    _divert(TimestampType, "toInternal", _in_microseconds)
    for name, key in _OF_SESSION.items():
        _divert(functions, name, partial(_setting, key))


def _divert(owner: object, name: str, ours: Callable[..., Any]) -> None:
    """While one of our sessions is active, `ours` is called, with that session first."""
    theirs = getattr(owner, name)

    @wraps(theirs)
    def either(*args: object, **kwargs: object) -> Any:
        active = SparkSession.getActiveSession()
        return ours(active, *args, **kwargs) if isinstance(active, Spark) else theirs(*args, **kwargs)

    setattr(owner, name, either)


def _new_frame(cls: type, plan: object = None, session: object = None) -> object:
    """Each of PySpark's methods names its own class for its result."""
    return object.__new__(Frame if isinstance(session, Spark) else cls)


def _get_session(spark: Spark, builder: Any) -> Spark:
    """The builder would ask for a server's address before it looks for a session."""
    for key, value in builder._options.items():
        spark.conf.set(key, value)
    return spark


def _setting(key: str, spark: Spark) -> Any:
    """What a workspace knows of itself is a setting here, as it is in a SQL file."""
    return functions.lit(spark.conf.get(key)).alias(f"{key}()")


def _in_microseconds(spark: Spark, dtype: Any, moment: datetime | None) -> int | None:
    """PySpark would take a time with no zone to be in that of the machine."""
    if moment is None:
        return None
    return int(spark.zoned(moment).replace(microsecond=0).timestamp()) * 1_000_000 + moment.microsecond
