"""The `spark` that a pipeline sees. It is Spark Connect's session, with no connection."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

from pyspark.sql import functions, types
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.connect.sql_formatter import SQLStringFormatter
from sqlglot import exp

from dq_assets.sql.dataframes import expressions, texts, trees, udfs
from dq_assets.sql.dataframes.datatypes import parsed_type, to_spark
from dq_assets.sql.dataframes.errors import FrameError, blaming, calling_line
from dq_assets.sql.dataframes.frames import Frame, refusing
from dq_assets.sql.dataframes.reads import Input, Read, Resolve
from dq_assets.sql.dataframes.settings import Settings
from dq_assets.sql.dataframes.steps.sources import Statement
from dq_assets.sql.dataframes.translation import Names, Translation
from dq_assets.sql.functions.user_functions import with_functions
from dq_assets.sql.typed.datatypes import STRING

_REFUSED = {
    "sparkContext _sc _jvm _jsc _jsparkSession": "There is no JVM here. Use DataFrames, and spark.conf for settings.",
    "catalog": "A pipeline's tables are those that it declares. Read one with spark.read.table.",
    "streams": "dq-assets runs the streams. Return a DataFrame from a table's function.",
    "udtf": "Explode the array that a UDF returns.",
    "dataSource": "Write the source as a function, with @dq.source.",
    "addArtifact addArtifacts": "Put the module in the project, or install it.",
    "newSession": "Use spark itself.",
}
_SETTING = re.compile(r"\s*SET\s+(?:(TIME\s+ZONE)\s|`?([\w.-]+)`?\s*=)\s*(.*?)[\s;]*", re.IGNORECASE | re.DOTALL)
_USE = re.compile(r"\s*USE\s+(?:(CATALOG)\s+|SCHEMA\s+|DATABASE\s+)?([\w.`-]+)[\s;]*", re.IGNORECASE)
_NEW_SCHEMA = re.compile(r"\s*CREATE\s+(?:SCHEMA|DATABASE)\s+IF\s+NOT\s+EXISTS\s+[\w.`-]+[\s;]*", re.IGNORECASE)
_VIEW = re.compile(
    r"\s*CREATE\s+(?:OR\s+REPLACE\s+)?TEMP(?:ORARY)?\s+VIEW\s+(\w+|`[^`]+`)\s+AS\b(.*)", re.IGNORECASE | re.DOTALL
)


class _Client:
    """What PySpark's session still asks of its connection."""

    is_closed = False

    def __init__(self, settings: Settings) -> None:
        self.get_config_dict = settings.get_config_dict

    def _analyze(self, method: str, ddl_string: str) -> SimpleNamespace:
        with blaming(calling_line()):
            return SimpleNamespace(parsed=to_spark(parsed_type(ddl_string)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise FrameError("That call needs a Spark server, and a pipeline has none.", calling_line(), fix="Remove it.")


class _Reader(DataFrameReader):  # type: ignore[misc]
    def table(self, tableName: str) -> Any:
        """A name that stands for a subquery, as `pipeline_events` does, is read as SQL would read it."""
        query = f"SELECT * FROM {tableName}"
        return super().table(tableName) if self._client.expand(query) == query else self._client.sql(query)


@refusing("spark", _REFUSED)
class Spark(SparkSession):  # type: ignore[misc]
    version = "4.2.0"

    def __init__(
        self, configuration: Mapping[str, str], timezone: str, resolver: Callable[[], Resolve], modules: udfs.Modules
    ) -> None:
        self._settings, self._resolver = Settings(configuration, timezone), resolver
        self._client, self._session_id = _Client(self._settings), "dq-assets"
        self._zone, self._modules = ZoneInfo(timezone), modules
        self.expand: Callable[[str], str] = str
        """Rewrites a query of `sql` before its tables are looked for."""
        self.names = Names()
        self.reads: list[Read] = []
        self.asked = 0
        self.refusals: list[FrameError] = []
        """Of what would have looked at data. Code that catches one goes on as if there were none."""
        self.using = ("", "")
        """The catalog and the schema that USE has chosen."""

    def __del__(self) -> None:
        """It has no connection to close."""

    def __reduce__(self) -> NoReturn:
        raise TypeError("spark")

    def stop(self) -> None:
        """Other files still need it."""

    @property
    def conf(self) -> Settings:
        return self._settings

    @property
    def read(self) -> _Reader:
        return _Reader(self)

    @property
    def udf(self) -> "_Registry":
        return _Registry(self)

    def createDataFrame(self, data: Any, schema: Any = None, *_: object, **__: object) -> Any:
        return super().createDataFrame(self.zoned(list(data) if isinstance(data, Iterator) else data), schema)

    def zoned(self, value: Any) -> Any:
        """With the project's zone on each time that has none."""
        match value:
            case datetime():
                return value if value.tzinfo else value.replace(tzinfo=self._zone)
            case types.Row() if hasattr(value, "__fields__"):
                return types.Row(*value.__fields__)(*map(self.zoned, value))
            case tuple() if hasattr(value, "_make"):
                return value._make(map(self.zoned, value))
            case list() | tuple():
                return (list if isinstance(value, list) else tuple)(map(self.zoned, value))
            case dict():
                return {key: self.zoned(one) for key, one in value.items()}
        return value

    def defined(self, udf: Any, name: str, keywords: Sequence[str] = ()) -> str:
        with blaming(calling_line()):
            return udfs.defined(udf, name, keywords, self._zone, self._modules)

    def call_udf(self, udf: Any, /, *args: Any, **kwargs: Any) -> Any:
        return functions.call_function(self.defined(udf, udf._name, list(kwargs)), *args, *kwargs.values())

    def translation(self, resolve: Resolve | None = None) -> Translation:
        return Translation(resolve or self._resolver(), self.names)

    def sql(self, sqlQuery: str, args: Any = None, **kwargs: Any) -> Any:
        with blaming(line := calling_line()):
            views = dict(self.names.views)
            sql = self._with_arguments(_formatted(sqlQuery, kwargs, views) if kwargs else sqlQuery, args)
            if found := _SETTING.fullmatch(sql):
                self.conf.set(found[2] or "spark.sql.session.timeZone", found[3].strip("'\""))
                return self.range(0)
            if found := _USE.fullmatch(sql):
                catalog, _, name = found[2].replace("`", "").lower().rpartition(".")
                self.using = (name, "") if found[1] else (catalog or self.using[0], name)
            if found or _NEW_SCHEMA.fullmatch(sql):
                return self.range(0)
            if found := _VIEW.fullmatch(sql):
                self._query(found[2], views, line).createOrReplaceTempView(found[1])
                return self.range(0)
            return self._query(sql, views, line)

    def columns_of(self, plan: Any) -> list[str]:
        self.asked += 1
        return [one.name for one in self.translation().rows_of(plan).known]

    def schema_of(self, plan: Any) -> Any:
        """In a draft, each column that is known is text."""
        self.asked += 1
        translation = self.translation()
        rows = translation.rows_of(plan)
        with blaming(calling_line()):
            found = translation.types_of(rows, [one.sql for one in rows.known]) or [STRING] * len(rows.known)
        return types.StructType(list(map(types.StructField, (one.name for one in rows.known), map(to_spark, found))))

    def streams_in(self, plan: Any) -> bool:
        translation = replace(self.translation(lambda _: Input("any.table", None)), is_draft=True)
        translation.rows_of(plan)
        return translation.streams

    def _query(self, sql: str, views: Mapping[str, Any], line: Any) -> Any:
        text = texts.Text.of(with_functions(self.expand(sql), self.names.functions))
        first = next((token.text.upper() for token in texts.tokens_of(text.sql)), "")
        if first not in ("SELECT", "WITH", "FROM", "VALUES", "TABLE", "(") or not isinstance(
            tree := trees.parsed(text.sql), exp.Query | exp.Values
        ):
            raise FrameError(
                f"spark.sql runs {first or 'nothing'}, and in a pipeline it can only run a query.",
                fix="Remove it. dq-assets makes the schemas and the tables that the pipeline declares.",
            )
        named = [(texts.view_name(table), read) for table, read, _, _ in text.reads(tree, line)]
        self.reads += [read for name, read in named if name not in views]
        return Frame(Statement(text, {name: views[name] for name, _ in named if name in views}), self)

    def _with_arguments(self, sql: str, args: Any) -> str:
        def written(value: object) -> str:
            return expressions.sql_of(functions.lit(value)._expr, self.translation().scope(None))

        if isinstance(args, Mapping):
            return texts.with_arguments(sql, [], {name: written(value) for name, value in args.items()})
        return texts.with_arguments(sql, list(map(written, args)), {}) if args else sql


@refusing("spark.udf", {"registerJavaFunction registerJavaUDAF": "There is no JVM here. Write it in Python."})
class _Registry:
    def __init__(self, spark: Spark) -> None:
        self._spark = spark

    def register(self, name: str, f: Any, returnType: Any = None) -> Any:
        udf = f if hasattr(f, "asNondeterministic") else functions.udf(f, returnType or "string")
        names, own = self._spark.names, self._spark.defined(udf, name)
        self._spark.names = replace(names, functions={**names.functions, name.lower(): own})
        return udf


def _formatted(sql: str, values: Mapping[str, Any], views: dict[str, Any]) -> str:
    """Adds a view for each DataFrame. PySpark names those at random, which would change the fingerprint."""
    formatter = SQLStringFormatter(None)
    sql = formatter.format(sql, **values)
    for at, (frame, name) in enumerate(formatter._temp_views):
        sql, views[f"_frame{at}"] = sql.replace(name, f"_frame{at}"), frame._plan
    return sql
