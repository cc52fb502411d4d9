"""What the tables downstream make of an ingested table's rows, as far as that decides which rows may be kept."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FunctionType

from dq_assets.spec import columns as c
from dq_assets.spec.bodies import Function, Query
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.lineage.columns import Gap, Lineage, Source, lineage_of
from dq_assets.sql.parse.parser import Subject, full_name, parse_query

Key = tuple[str, ...]
"""The bronze columns that a table's keys are made from. It is empty if they are not known."""

_ABOUT_THE_FILE = re.compile(rf"(?i)(?<!\w)({c.SOURCE_FILE}|{c.SOURCE_LINE}|{c.INGESTED_AT})\b")


@dataclass(frozen=True)
class Readers:
    project: Project
    bronze: Table
    columns: Collection[str] = ()
    """Its own, in lower case."""

    @cached_property
    def keys(self) -> list[Key]:
        """Of the tables that stream from it, the nearest first."""
        return list(dict.fromkeys(self._key_of(table) for table in self._streaming if table.keys))

    @property
    def are_all_keyed(self) -> bool:
        """Whether only tables with keys read it directly."""
        direct = [table for table in self.project.stored if self.bronze.name in self.project.inputs(table.queried)]
        return all(table.keys for table in direct)

    @property
    def keeping_values(self) -> list[str]:
        """The tables in which a row that lacks a column must not wipe its key's value."""
        return [table.name for table in self._streaming if table.keys and table.on_missing_columns == "hold"]

    @property
    def keep_history(self) -> bool:
        """Whether a history is made from its snapshots, so that an earlier snapshot's rows still matter."""
        return self.bronze.has_snapshots and any(one.is_from_snapshots and one.scd_type == 2 for one in self._streaming)

    @cached_property
    def use_provenance(self) -> bool:
        """Whether it matters to any of them in which file, on which line or at what time a row came."""
        project = self.project
        below = [project.tables[name] for name in project.downstream([self.bronze.name])]
        tables = [one for table in below for one in (table, *project.views(table.reads))]
        return any(_ABOUT_THE_FILE.search(text) for table in tables for text in _texts_of(table))

    @cached_property
    def _streaming(self) -> list[Table]:
        return self.project.with_streaming_descendants([self.bronze])

    def _key_of(self, table: Table) -> Key:
        found = [self._made_from(Source(table.name, key.lower())) for key in table.keys]
        return tuple(sorted(set[str]().union(*found))) if all(found) else ()

    def _made_from(self, source: Source) -> set[str]:
        """Empty, unless it is made from whole columns of the bronze table, and they are known."""
        if source.column is None or source.path or source.table not in self.project.tables:
            return set()
        if source.table == self.bronze.name:
            return {source.column} if source.column in self.columns else set()
        flows = [one for one in self.project.tables[source.table].by_flow if self.bronze in self.project.roots(one)]
        sources = {one for flow in flows for one in self._lineage(flow).sources_of(source.column)}
        # Where a query joins, a name that is not qualified may be from either side.
        streamed = {table.name for table in self._streaming}
        found = [self._made_from(one) for one in sources if one.table in streamed]
        return set[str]().union(*found) if all(found) else set()

    def _lineage(self, table: Table) -> Lineage:
        """A function is taken to hand on a column under its own name."""
        if isinstance(table.body, Query):
            query = parse_query(table.body.sql, Subject(table.name, table.body.location))
            return lineage_of(query, lambda node: self._read(full_name(node, self.project.default_schema)))
        return Lineage.by_name([self._read(name) for name in table.queried] or [Lineage((Gap(),))])

    def _read(self, name: str) -> Lineage:
        table = self.project.tables.get(name)
        return self._lineage(table) if table and table.kind is Kind.TEMPORARY else Lineage.of_table(name, ())


def is_named_by(project: Project, readers: Iterable[str], column: str, sql: str = "") -> bool:
    """Whether this SQL, one of these tables, or a table or a query that depends on those, has the column's name."""
    names = {name for name in readers if name in project.tables}
    tables = [project.tables[name] for name in (*names, *project.downstream(names))]
    checks = [one for one in project.queries if any(table.name in project.inputs(one.reads) for table in tables)]
    reads = [*(table.reads for table in tables), *(check.reads for check in checks)]
    tables += project.views([name for own in reads for name in own])
    texts = [sql, *(check.sql for check in checks), *(text for table in tables for text in _texts_of(table))]
    return any(re.search(rf"(?i)(?<!\w){re.escape(column)}(?!\w)", text) for text in texts)


def _texts_of(table: Table) -> Iterator[str]:
    yield from (*table.named_columns, *table.sequence_terms, *(table.track_history or ()))
    yield from filter(None, [table.apply_as_deletes, table.apply_as_truncates])
    yield from (repr(rule.test) for rule in table.rules)
    for body in table.bodies:
        if isinstance(body, Query):
            yield body.draft.sql
        elif isinstance(body, Function):
            yield from _words_of(body.call, set())


def _words_of(value: object, seen: set[int]) -> Iterator[str]:
    """The names and texts in a function, and in the functions and constants that it uses."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | list | set | frozenset | dict):
        yield from (word for item in value for word in _words_of(item, seen))
    elif isinstance(value, CodeType):
        yield from (word for item in (*value.co_names, *value.co_consts) for word in _words_of(item, seen))
    elif isinstance(value, FunctionType):
        words = list(_words_of(value.__code__, seen))
        used = [value.__globals__[name] for name in words if name in value.__globals__]
        used += [*(cell.cell_contents for cell in value.__closure__ or ()), *(value.__defaults__ or ())]
        yield from words
        for one in used:
            if not (isinstance(one, FunctionType) and one.__module__.partition(".")[0] == "dq_assets"):
                yield from _words_of(one, seen)
