"""The names that Databricks gives a pipeline's Python, which are there only while that Python runs."""

import importlib.util
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from dq_assets.declare.declarations import BadArgument
from dq_assets.declare.event_log import with_event_log
from dq_assets.declare.lakeflow import api
from dq_assets.declare.lakeflow.absent import absent_modules
from dq_assets.declare.lakeflow.dbutils import DbUtils
from dq_assets.declare.lakeflow.notebooks import pipeline_in
from dq_assets.declare.python.imports import Imports, lend
from dq_assets.declare.sql.file_metadata import metadata_fields
from dq_assets.declare.yaml.config import PipelineSection
from dq_assets.errors import suggest
from dq_assets.sql.dataframes.errors import SUBJECT
from dq_assets.sql.dataframes.reads import Input, Read, Resolve
from dq_assets.sql.functions.user_functions import with_functions

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.session import Session

INSTALL = 'For PySpark bodies, run this in the folder of dq-assets: pip install ".[spark]"'
_USES_SPARK = re.compile(
    r"^[ \t]*(?:import|from) +(?:pyspark|dlt|databricks)\b|^[^#\n]*\b(?:spark|dbutils)\s*[.,)\\]", re.MULTILINE
)


def uses_spark(source: str) -> bool:
    return bool(_USES_SPARK.search(source))


def unknown_input(read: Read) -> Input:
    return Input("dq.unknown", None, metadata={} if read.table else metadata_fields("dq.unknown"))


def _too_early(read: Read) -> NoReturn:
    problem = "A DataFrame's columns are not known while its file loads."
    raise BadArgument(problem, fix="Ask for them inside a table's function, which runs again when they are.")


class Runtime:
    def __init__(
        self,
        imports: Imports,
        configuration: Mapping[str, str],
        timezone: str,
        project: str,
        folders: Mapping[str, PipelineSection],
    ) -> None:
        self.imports, self._configuration, self._timezone = imports, configuration, timezone
        self._project, self.dbutils = project, DbUtils()
        self._folders, self._folder = folders, PipelineSection()
        self._one_at_a_time = threading.RLock()
        texts = (file.read_text("utf-8", "replace") for file in imports.python_files())
        self.is_used = any(map(uses_spark, texts)) or any(map(pipeline_in, imports.root.glob("pipelines/**/*.ipynb")))
        """A project that has no use for them gets none of the names, and does not wait for PySpark to be imported."""

    @cached_property
    def session(self) -> "Session | None":
        if not (self.is_used and importlib.util.find_spec("pyspark")):
            return None
        from dq_assets.sql.dataframes.session import Session

        session = Session(self._configuration, self._timezone, self._in_udf)
        session.spark.expand = lambda sql: with_event_log(sql, SUBJECT, self._project)[0]
        return session

    def with_functions(self, sql: str) -> str:
        """With its calls of the UDFs that have been registered so far."""
        return with_functions(sql, self.session.functions) if self.session else sql

    @property
    def settings(self) -> list[tuple[str, str]]:
        own = [
            (f"{name}/{key}", value) for name, one in self._folders.items() for key, value in one.configuration.items()
        ]
        return sorted([*self.session.spark.conf.getAll.items(), *own]) if self.session else []

    def using(self) -> tuple[str, str]:
        """The catalog and the schema that the file in hand has chosen."""
        catalog, schema = self.session.spark.using if self.session else ("", "")
        return catalog, schema or self._folder.default_schema

    @contextmanager
    def in_folder(self, folder: str) -> Iterator[None]:
        """With that folder's settings. A module may keep one of them, so each folder imports its own modules."""
        with ExitStack() as stack:
            if self._folders:
                stack.callback(setattr, self, "_folder", self._folder)
                self._folder = self._folders.get(folder, PipelineSection())
                stack.enter_context(self.imports.apart(folder if folder in self._folders else ""))
                self._set(self._folder.configuration, stack)
            yield

    def begin_file(self) -> None:
        if self.session:
            self.session.spark.using = ("", "")

    def raise_caught(self) -> None:
        """A refusal that the project's code has caught has sent it down another path than Spark would."""
        if self.session and (refusals := self.session.spark.refusals):
            raise refusals.pop(0)

    @contextmanager
    def running(self, gives_way: bool = False) -> Iterator[None]:
        """For functions that are called with data. They have `spark` and `dbutils`, and any `dlt` is dltHub's."""
        with self.imports.active(self._globals, gives_way):
            yield

    @contextmanager
    def _in_udf(self) -> Iterator[None]:
        try:
            with self.running():
                yield
        except ValueError as error:
            raise ValueError(self.dbutils.secrets.masked(str(error))) from None

    @contextmanager
    def active(
        self, resolve: Resolve = _too_early, settings: Mapping[str, str] | None = None, folder: str | None = None
    ) -> Iterator[None]:
        """For the files, or a function that gives a query."""
        with self.running(), self._one_at_a_time, ExitStack() as stack:
            if folder is not None:
                stack.enter_context(self.in_folder(folder))
            if self.session:
                stack.enter_context(self.session.active(resolve))
            self._set(settings or {}, stack)
            for name, members in self._modules.items():
                _lend_module(stack, name, members)
            for name, member in self._modules.get("pyspark.context", {}).items():
                lend(stack, vars(sys.modules["pyspark"]), name, member)
            yield

    def _set(self, settings: Mapping[str, str], stack: ExitStack) -> None:
        if self.session:
            conf = self.session.spark.conf
            for key, value in settings.items():
                undo = partial(conf.set, key, conf.get(key)) if key in conf.getAll else partial(conf.unset, key)
                stack.callback(undo)
                conf.set(key, value)

    @cached_property
    def _globals(self) -> dict[str, Any]:
        spark = self.session.spark if self.session else _NoSpark()
        shows_nothing = dict.fromkeys(["display", "displayHTML"], lambda *_, **__: None)
        return {"spark": spark, "dbutils": self.dbutils, **shows_nothing} if self.is_used else {}

    @cached_property
    def _modules(self) -> dict[str, Mapping[str, Any]]:
        if not self.is_used:
            return {}
        functions = {name: getattr(api, name) for name in api.__all__} | api.readers(self._globals["spark"])
        in_pyspark = {"pyspark.pipelines": functions, "pyspark.dbutils": {"DBUtils": lambda *_: self.dbutils}}
        others = {"dlt": functions, "databricks.pipelines": functions, "databricks.sdk.runtime": self._globals}
        return {**others, **({**in_pyspark, **absent_modules(self.session.spark.refusals)} if self.session else {})}


class _NoSpark:
    def __getattr__(self, name: str) -> NoReturn:
        raise BadArgument("PySpark is not installed.", fix=INSTALL)


def _lend_module(stack: ExitStack, name: str, members: Mapping[str, Any] | None) -> None:
    """With no `members` it is only a package to hold another, through which what is installed there is still found."""
    parent, _, own = name.rpartition(".")
    if parent and parent not in sys.modules:
        _lend_module(stack, parent, None)
    module = ModuleType(name)
    module.__spec__ = ModuleSpec(name, None)
    if members is None:
        installed = importlib.util.find_spec(name)
        module.__path__ = list((installed and installed.submodule_search_locations) or ())
    else:
        vars(module).update(members, __all__=list(members), __getattr__=partial(_missing, name, members))
    lend(stack, sys.modules, name, module)
    if parent:
        lend(stack, vars(sys.modules[parent]), own, module)


def _missing(module: str, members: Mapping[str, Any], name: str) -> NoReturn:
    raise AttributeError(f'{module} has no "{name}" here. {suggest(name, members, "names")}', name=name)
