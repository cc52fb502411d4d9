"""Calling a table's function, and making a query of the DataFrame that it returns."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dq_assets.declare.declarations import Call, Site
from dq_assets.declare.lakeflow.queries import DataFrameQuery, Translator
from dq_assets.declare.lakeflow.runtime import Runtime, unknown_input
from dq_assets.declare.python.files import Pipelines, user_code_error
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Columns, Query
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import SYSTEM_TABLES
from dq_assets.sql.backticks import backticked_parts
from dq_assets.sql.dataframes.errors import UNREADABLE
from dq_assets.sql.dataframes.reads import Input, Line, Read, Resolve, Translated
from dq_assets.sql.lineage.streams import NeedsAllRows, trace_streams
from dq_assets.sql.parse.parser import STREAM_MARK, Subject, full_name, parse_query, stored_tables


@dataclass
class Body:
    """What a function with no parameters gave when no table had columns."""

    title: str
    call: Call
    pipelines: Pipelines
    runtime: Runtime
    settings: Mapping[str, str]
    """Its own spark_conf."""
    result: object = None
    reads: list[Read] = field(default_factory=list)
    is_dataframe: bool = False
    is_bare: bool = False
    looks_at_columns: bool = False

    @classmethod
    def of(
        cls, title: str, call: Call, pipelines: Pipelines, runtime: Runtime, settings: Mapping[str, str] | None = None
    ) -> "Body":
        body, session = cls(title, call, pipelines, runtime, settings or {}), runtime.session
        if session is None:
            body.result = body._run(unknown_input)
            return body
        from dq_assets.sql.dataframes.session import is_dataframe

        asked, made = session.asked, len(session.reads)
        try:
            body.result = body._run(unknown_input)
            if is_dataframe(body.result):
                body.is_dataframe, body.is_bare = True, body._translated(body.result, body._noted).is_bare
        except ProjectError as error:
            # Code such as df.columns[0] cannot get far with no columns. It is tried again when there are some.
            if session.asked == asked or error.code not in ("python_error", UNREADABLE):
                raise
            body.result, body.is_dataframe = None, True
        if session.asked != asked:
            body.looks_at_columns, body.is_bare = True, False
            body.reads = list(dict.fromkeys([*body.reads, *session.reads[made:]]))
            if not body.is_dataframe:
                problem = f"The function of {title} asks for a DataFrame's columns, and returns no DataFrame."
                raise ProjectError(problem, body.location, fix="Return spark.sql(...) in place of the text.")
        return body

    @property
    def location(self) -> Location:
        return self.pipelines.locate(self.call.site)

    @property
    def streams(self) -> bool:
        return any(read.streams for read in self.reads)

    def locate(self, line: Line | None) -> Location:
        return self.pipelines.locate(Site(line.file, line.number)) if line else self.location

    def query(self, inputs: Mapping[Read, Input]) -> Query:
        """`inputs` has the table that stands for each of its reads."""
        if self.result is None:
            tables = [
                f"{'STREAM ' if read.streams else ''}{backticked_parts(one.name)}" for read, one in inputs.items()
            ]
            tables.sort(key=lambda table: not table.startswith("STREAM "))
            found = Translated(f"SELECT * FROM {' CROSS JOIN '.join(tables)}", (), "")
        else:
            found = self._translated(self.result, partial(self._input, inputs, {}))
        names, draft = list(dict.fromkeys(one.name for one in inputs.values())), self._as_query(found)
        code = [self.pipelines.code(self.call.site), self.runtime.settings] if self.looks_at_columns else []
        known: dict[object, Query] = {}

        def translate(columns: Mapping[str, Columns]) -> Query:
            if (key := tuple(one.key for one in columns.values())) not in known:
                known[key] = self._for_columns(partial(self._input, inputs, columns), draft)
            return known[key]

        fingerprint = digest(found.fingerprint, names, *code)
        return DataFrameQuery(Translator(draft, names, fingerprint, translate, self.looks_at_columns))

    def _for_columns(self, resolve: Resolve, draft: Query) -> Query:
        from dq_assets.sql.dataframes.session import is_dataframe

        frame = self._run(resolve) if self.looks_at_columns else self.result
        if not is_dataframe(frame):
            problem = f"The function of {self.title} returns {type(frame).__name__}."
            raise ProjectError(problem, self.location, fix="Return a DataFrame.")
        query = self._as_query(self._translated(frame, resolve))
        if self.looks_at_columns and not _reads_as(query, draft):
            raise self._varies(self.location)
        return query

    def _input(self, inputs: Mapping[Read, Input], columns: Mapping[str, Columns], read: Read) -> Input:
        if read not in inputs:
            raise self._varies(self.locate(read.line))
        known = columns.get(inputs[read].name)
        return (
            replace(inputs[read], schema=known.schema, hidden=known.hidden, untyped=known.untyped)
            if known
            else inputs[read]
        )

    def _varies(self, location: Location) -> ProjectError:
        return ProjectError(
            f"What {self.title} reads, or how it reads it, depends on the columns that it finds.",
            location,
            fix="Put the part that looks at columns in a view or a table of its own.",
        )

    def _noted(self, read: Read) -> Input:
        self.reads += [read] if read not in self.reads else []
        return unknown_input(read)

    def _run(self, resolve: Resolve) -> object:
        assert self.call.function is not None
        session = self.runtime.session
        with self._running(resolve), session.with_own_views() if session else nullcontext():
            return self.call.function()

    def _translated(self, frame: Any, resolve: Resolve) -> Translated:
        from dq_assets.sql.dataframes.session import translate

        with self._running(resolve):
            return translate(frame, resolve)

    @contextmanager
    def _running(self, resolve: Resolve) -> Iterator[None]:
        try:
            with self.runtime.active(resolve, self.settings, self.call.folder):
                yield
                self.runtime.raise_caught()
        except Exception as error:
            what = f"The function of {self.title} raised an error"
            found = user_code_error(what, error, self.pipelines.root, self.location)
            found.reword(self.runtime.dbutils.secrets.masked)
            raise found from None

    def _as_query(self, found: Translated) -> Query:
        return Query(found.sql, self.location, tuple(map(self.locate, found.lines)))


def _reads_as(query: Query, draft: Query) -> bool:
    """Whether it bears out what the project's graph has taken from the draft. A recomputed one may do anything."""
    (streamed, whole), (expected, allowed) = _reading_of(query), _reading_of(draft)
    return (streamed == expected or not expected) and whole <= {*allowed, *SYSTEM_TABLES}


def _reading_of(query: Query) -> tuple[list[tuple[str, bool]], set[str]]:
    """The source of each of its streams with whether that drops duplicates, and all the tables that it reads."""
    subject = Subject("The DataFrame", query.location, query.lines)
    tree, paths = parse_query(query.sql, subject), []
    if any(node.meta.get(STREAM_MARK) for node in stored_tables(tree)):
        with suppress(NeedsAllRows):
            paths = trace_streams(tree, subject)
    streams = [(full_name(path.source, ""), bool(path.deduplicating)) for path in paths]
    return streams, {full_name(node, "") for node in stored_tables(tree)}
