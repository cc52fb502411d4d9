"""The `spark` that a pipeline sees. It is Spark Connect's session, with no connection."""

import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from pyspark.sql import SparkSession as AnySession
from pyspark.sql import functions, types
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.connect.sql_formatter import SQLStringFormatter
from sqlglot import exp

from dq_assets.sql.dataframes import expressions, texts, trees
from dq_assets.sql.dataframes.datatypes import parsed_type, to_spark
from dq_assets.sql.dataframes.errors import FrameError, blaming, calling_line
from dq_assets.sql.dataframes.frames import Frame, refusing
from dq_assets.sql.dataframes.reads import Input, Read, Resolve
from dq_assets.sql.dataframes.settings import Settings
from dq_assets.sql.dataframes.steps.sources import Statement
from dq_assets.sql.dataframes.translation import Translation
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


@refusing("spark", _REFUSED)
class Spark(SparkSession):  # type: ignore[misc]
    version = "4.2.0"

    def __init__(self, configuration: Mapping[str, str], timezone: str, resolver: Callable[[], Resolve]) -> None:
        self._settings, self._resolver = Settings(configuration, timezone), resolver
        self._client, self._session_id = _Client(self._settings), "dq-assets"
        self.views: dict[str, Any] = {}
        self.reads: list[Read] = []
        self.asked = 0
        self.using = ("", "")
        """The catalog and the schema that USE has chosen."""

    def __del__(self) -> None:
        """It has no connection to close."""

    def stop(self) -> None:
        """Other files still need it."""

    @property
    def conf(self) -> Settings:
        return self._settings

    def sql(self, sqlQuery: str, args: Any = None, **kwargs: Any) -> Any:
        with blaming(line := calling_line()):
            views = dict(self.views)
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
        return [one.name for one in Translation(self._resolver(), self.views).rows_of(plan).known]

    def schema_of(self, plan: Any) -> Any:
        """In a draft, each column that is known is text."""
        self.asked += 1
        translation = Translation(self._resolver(), self.views)
        rows = translation.rows_of(plan)
        with blaming(calling_line()):
            found = translation.types_of(rows, [one.sql for one in rows.known]) or [STRING] * len(rows.known)
        return types.StructType(list(map(types.StructField, (one.name for one in rows.known), map(to_spark, found))))

    def streams_in(self, plan: Any) -> bool:
        reads: list[Read] = []

        def unknown(read: Read) -> Input:
            reads.append(read)
            return Input("any.table", None)

        Translation(unknown, self.views, is_draft=True).rows_of(plan)
        return any(read.streams for read in reads)

    def _query(self, sql: str, views: Mapping[str, Any], line: Any) -> Any:
        text = texts.Text.of(sql)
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
            return expressions.sql_of(functions.lit(value)._expr, Translation(self._resolver()).scope(None))

        if isinstance(args, Mapping):
            return texts.with_arguments(sql, [], {name: written(value) for name, value in args.items()})
        return texts.with_arguments(sql, list(map(written, args)), {}) if args else sql


def _formatted(sql: str, values: Mapping[str, Any], views: dict[str, Any]) -> str:
    """Adds a view for each DataFrame. PySpark names those at random, which would change the fingerprint."""
    formatter = SQLStringFormatter(None)
    sql = formatter.format(sql, **values)
    for at, (frame, name) in enumerate(formatter._temp_views):
        sql, views[f"_frame{at}"] = sql.replace(name, f"_frame{at}"), frame._plan
    return sql


def _new_frame(cls: type, plan: object = None, session: object = None) -> object:
    return object.__new__(Frame if isinstance(session, Spark) else cls)


def _active_or(create: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def get_or_create(builder: Any) -> Any:
        if not isinstance(active := SparkSession.getActiveSession(), Spark):
            return create(builder)
        for key, value in builder._options.items():
            active.conf.set(key, value)
        return active

    return get_or_create


# The builder would ask for a server's address before it looks for a session.
AnySession.Builder.getOrCreate = _active_or(AnySession.Builder.getOrCreate)
# Each of PySpark's methods names its own class for its result. The frames of other sessions stay as they are.
DataFrame.__new__ = staticmethod(_new_frame)
