"""A project whose DataFrame bodies know the columns of what they read."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from dq_assets.declare.untyped_columns import UntypedColumns
from dq_assets.rules.subjects import subject_of_body
from dq_assets.spec.bodies import Columns, Query
from dq_assets.spec.columns import ONLY_INGESTED, PROVENANCE, SOURCE_FILE
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Flow, Kind, Table
from dq_assets.sql.dataframes.schemas import compiled
from dq_assets.sql.inputs import Relation

Owner = TypeVar("Owner", Table, Flow)
Stored = Callable[[str], pa.Schema | None]
_NAMES_THE_FILE = re.compile(rf"(?i)\bAS\s+`?{SOURCE_FILE}\b")


class InputColumns:
    """Gives the columns of a table or a view. `changes` goes up when `stored` would give another answer."""

    def __init__(self, project: Project, stored: Stored, changes: Callable[[], int] = int) -> None:
        self.project, self._stored, self._changes = project, stored, changes
        self._known: dict[str, Columns | None] = {}
        self._seen, self._untyped = -1, UntypedColumns(project)

    def __call__(self, name: str) -> Columns | None:
        if self._seen != self._changes():
            self._known, self._seen, self._untyped = {}, self._changes(), UntypedColumns(self.project)
        if name not in self._known:
            self._known[name] = self._find(name)
        return self._known[name]

    def _find(self, name: str) -> Columns | None:
        table = self.project.tables.get(name)
        schema = self._of_view(table) if table and table.kind is Kind.TEMPORARY else self._stored(name)
        if schema is None or set(schema.names) <= set(PROVENANCE):
            return None
        own = self._own_provenance(table) if table and table.kind is not Kind.INGESTED else ()
        untyped = self._untyped.among(name, (field.name for field in schema if field.type == pa.string()))
        return Columns(schema, tuple(one for one in schema.names if one in PROVENANCE and one not in own), untyped)

    def _of_view(self, view: Table) -> pa.Schema | None:
        assert isinstance(view.body, Query)
        inputs = {name: columns for name in view.queried if (columns := self(name))}
        if len(inputs) < len(view.queried):
            return None
        body = view.body.over(self).exact()
        relations = {
            name: Relation(one.schema, str, untyped=one.untyped, own={*one.schema.names} - {*one.hidden})
            for name, one in inputs.items()
        }
        subject = subject_of_body(replace(view, body=body))
        return compiled(body.sql, relations, subject, self.project.default_schema, PROVENANCE).schema

    def _own_provenance(self, table: Table) -> tuple[str, ...]:
        """A table may have its rows' files unasked. They are its own column only if a query has made one."""
        above = [table, *self.project.gated(table.reads)]
        queries = (query for own in above for one in (own, *self.project.views(own.reads)) for query in one.queries)
        is_own = any(_NAMES_THE_FILE.search(one.draft.sql) for one in queries)
        return (*ONLY_INGESTED, SOURCE_FILE) if is_own else ONLY_INGESTED


def with_input_columns(project: Project, stored: Stored, changes: Callable[[], int] = int) -> Project:
    """A body is translated only when its SQL is asked for."""
    columns = InputColumns(project, stored, changes)

    def bound(owner: Owner) -> Owner:
        return replace(owner, body=owner.body.over(columns)) if isinstance(owner.body, Query) else owner

    tables = {
        name: replace(bound(table), flows=tuple(map(bound, table.flows)))
        for name, table in project.tables.items()
        if table.has_dataframe
    }
    if tables:
        columns.project = replace(project, tables={**project.tables, **tables})
    return columns.project
