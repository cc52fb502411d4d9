"""Which columns of a project are sensitive, and which are proven safe.

A column declared `sensitive=` is followed back to bronze and on to gold. In a table that it reaches, any other column
is safe only if all that it may be made from is. That depends on the columns that the tables have, so a run gives the
proof its lake to look at.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from enum import IntEnum
from functools import cache, cached_property, lru_cache, partial
from itertools import takewhile

from sqlglot import exp

from dq_assets.declare.histories import PERIOD
from dq_assets.errors import ProjectError, suggest
from dq_assets.rules.deletions import ordering_columns
from dq_assets.spec import columns as c
from dq_assets.spec.bodies import Function, Query
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Check, References
from dq_assets.spec.sensitive import Sensitive, StoredColumns
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.lineage.columns import Gap, Lineage, Path, Source, lineage_of
from dq_assets.sql.parse.parser import Subject, full_name, parse_query

_QUOTING = (c.RAW, c.REPAIRS, c.RESCUED)


def with_sensitive(project: Project) -> Project:
    """As far as the declarations alone tell."""
    declared = [one.sensitive for one in project.tables.values()] + [one.sensitive for one in project.monitors.values()]
    if not any(declared):
        return project
    proof = _Proof(project, StoredColumns())
    found = {name: Sensitive(names) for name, names in proof.known_names.items()}
    for table in project.tables.values():
        _verify(table, proof.marked[table.name], found.get(table.name, Sensitive()))
    for source in (one for one in project.monitors.values() if one.path):
        readers = _readers(project, source.table)
        if names := _lowered(source.sensitive).union(*(found[name].names for name in readers if name in found)):
            found[source.table] = Sensitive(names)
    project = with_stored_columns(replace(project, sensitive=found), StoredColumns())
    return replace(project, checks=tuple(redacted(check, project.sensitive) for check in project.checks))


def with_stored_columns(project: Project, stored: StoredColumns) -> Project:
    """The lake is looked at only when a column is asked about, and again when its columns have changed."""
    proof = lru_cache(maxsize=1)(lambda _: _Proof(project, stored))

    def is_safe(tables: list[str], column: str) -> bool:
        return all(proof(stored.changes).level(table, column, ()) is _Level.SAFE for table in tables)

    def traced(tables: list[str]) -> frozenset[str]:
        known = proof(stored.changes).known_names if has_drafts else {}
        return frozenset[str]().union(*(known.get(table, ()) for table in tables))

    has_drafts = any(table.has_dataframe for table in project.tables.values())
    found = {}
    for name, one in project.sensitive.items():
        if name in project.tables or name in project.monitors:
            tables = [name] if name in project.tables else _readers(project, name)
            found[name] = Sensitive(one.declared, partial(is_safe, tables), partial(traced, tables))
    found |= {table.quarantine_name: found[table.name] for table in project.stored if table.name in found}
    return replace(project, sensitive=found)


def redacted(check: Check, sensitive: Mapping[str, Sensitive]) -> Check:
    """The check, knowing the sensitive names of what it reads. `masked_in_query` tells of its other columns."""
    inputs = [sensitive[name] for name in check.reads if name in sensitive]
    names = frozenset[str]().union(*(one.names for one in inputs))
    return replace(check, sensitive=Sensitive(names, (lambda _: False) if inputs else None))


def masked_in_query(project: Project, stored: StoredColumns, check: Check) -> Sensitive:
    if not check.sensitive:
        return check.sensitive
    proof = _Proof(project, stored)
    lineage = proof.trace(check.sql)

    @cache
    def is_safe(column: str) -> bool:
        # Where a query repeats a name, the second gets a number.
        sources = lineage.sources_of(column) | lineage.named.get(re.sub(r"_\d+$", "", column), frozenset())
        return proof.level_of(sources, ()) is _Level.SAFE

    return Sensitive(is_safe=is_safe)


class _Level(IntEnum):
    SAFE = 0
    UNPROVEN = 1
    CONTAINS = 2
    """A part of it is sensitive, such as one field of JSON."""
    SENSITIVE = 3


class _Proof:
    """All names are in lower case."""

    def __init__(self, project: Project, stored: StoredColumns) -> None:
        self._project, self._stored = project, stored
        self.lineage: Callable[[str], Lineage] = cache(self._lineage)
        self.marked: dict[str, dict[str, set[Path]]] = {name: defaultdict(set) for name in project.tables}
        """By table and column, the parts that are declared sensitive there or below."""
        self._doubted: dict[str, set[str | None]] = {name: set() for name in project.tables}
        """The columns from which such a part may come."""
        self._traced: set[tuple[str, str]] = set()
        """The marked columns that are more than namesakes, which a table may well not have."""
        self.reached: set[str] = set()
        """The tables that have a sensitive column, or are made from one that has."""
        declared = {(table.name, name) for table in project.tables.values() for name in _lowered(table.sensitive)}
        for source in (one for one in project.monitors.values() if one.path):
            declared |= {(one, name) for one in _readers(project, source.table) for name in _lowered(source.sensitive)}
        is_growing = bool(declared)
        while is_growing:
            self._follow_back(declared)
            self.level: Callable[[str, str | None, Path], _Level] = cache(self._level)
            for name, table in project.tables.items():
                if self.marked[name] or self._doubted[name] or self.reached.intersection(self._parents(table)):
                    self.reached.add(name)
            declared = {(table, name) for table, name in self._referring() if name not in self.marked[table]}
            doubts = [
                (table, name) for table, name in self._referred_to_by_drafts() if name not in self._doubted[table]
            ]
            for table_name, column in doubts:
                self._doubted[table_name].add(column)
            is_growing = bool(declared or doubts)

    @cached_property
    def known_names(self) -> dict[str, frozenset[str]]:
        """By table, the columns that are sensitive, and not merely unproven."""
        found: dict[str, frozenset[str]] = {}
        for name, table in self._project.tables.items():
            if name in self.reached:
                inherited = (found.get(one, ()) for one in self._parents(table))
                names = {*self.marked[name], *self.lineage(name).named, *_period(table)}
                names = names.union(*inherited).difference(_QUOTING)
                found[name] = frozenset(one for one in names if self.level(name, one, ()) > _Level.UNPROVEN)
        return found

    def trace(self, sql: str) -> Lineage:
        return lineage_of(_parsed(sql), lambda node: self._read(full_name(node, self._project.default_schema)))

    def level_of(self, sources: Iterable[Source], path: Path) -> _Level:
        levels = [_Level.SAFE]
        for source in sources:
            level = self.level(source.table, source.column, source.part(path).path)
            is_blurred = not source.is_certain or (level is _Level.CONTAINS and not source.is_copy)
            levels.append(min(level, _Level.UNPROVEN) if is_blurred else level)
        return max(levels)

    def _level(self, name: str, column: str | None, path: Path) -> _Level:
        if name not in self.reached:
            return _Level.SAFE
        table = self._project.tables[name]
        if column is None:
            columns = self._stored.of(name)
            is_clean = columns is not None and not any(self.level(name, one, ()) for one in columns)
            return _Level.SAFE if is_clean else _Level.UNPROVEN
        if column in _QUOTING:
            return _Level.SENSITIVE
        if column in _lowered(table.safe):
            return _Level.SAFE
        if c.is_reserved(column) and (column not in self.lineage(name).named or column in (*c.IDS, *c.LABELS)):
            return _Level.SAFE
        levels = [_overlap(one, path) for one in self.marked[name].get(column, ())]
        if self._doubted[name] & {column, None}:
            levels.append(_Level.UNPROVEN)
        if table.kind is Kind.INGESTED and not table.copying:
            first = self._stored.first(name)
            return max([*levels, _Level.SAFE if first is None or column in first else _Level.UNPROVEN])
        if column in _period(table):
            return max([_Level.SAFE, *levels, *(self.level(name, one, ()) for one in ordering_columns(table))])
        lineage = self.lineage(name)
        if not (sources := lineage.sources_of(column)) and column not in lineage.named:
            # An earlier query may have left it in the table.
            levels.append(_Level.UNPROVEN)
        namesakes = (self.level(one, column, path) for one in self._parents(table))
        return max([*levels, *(one for one in namesakes if one > _Level.UNPROVEN), self.level_of(sources, path)])

    def _follow_back(self, declared: Iterable[tuple[str, str]]) -> None:
        """By name too, so a namesake in another input of the same query is covered."""
        for name, column in declared:
            self._mark(Source(name, column), [()])
        for table in reversed(list(self._project.tables.values())):
            marked, doubted = self.marked[table.name], self._doubted[table.name]
            if (table.kind is Kind.INGESTED and not table.copying) or not (marked or doubted):
                continue
            for column in ordering_columns(table) if _period(table) & {*marked, *doubted} else ():
                self._mark(Source(table.name, column, is_certain=bool(_period(table) & {*marked})), [()])
            for column, paths in marked.items():
                for parent in self._parents(table):
                    self.marked[parent][column] |= paths
                exists = (table.name, column) in self._traced
                for source in self.lineage(table.name).sources_of(column):
                    if source.is_certain or (exists and not self._is_accounted_for(table, column)):
                        self._mark(source, paths, exists)
            for doubt in doubted - _lowered(table.safe):
                lineage = self.lineage(table.name)
                for source in lineage.everything if doubt is None else lineage.sources_of(doubt):
                    self._mark(replace(source, is_certain=False), ())

    def _mark(self, source: Source, paths: Iterable[Path], is_traced: bool = True) -> None:
        if source.table not in self.marked:
            return
        if source.is_certain and source.column:
            self.marked[source.table][source.column] |= {source.part(path).path for path in paths}
            self._traced.update([(source.table, source.column)] if is_traced else ())
        else:
            self._doubted[source.table].add(source.column)

    def _is_accounted_for(self, table: Table, column: str) -> bool:
        """Whether a function's sensitive column is in an input too: by that name, or declared there by another."""
        others = _lowered(table.sensitive)
        for parent in self._parents(table) if table.has_function else ():
            above = [self._project.tables[parent], *self._project.gated([parent], with_parents=False)]
            if column in self._read(parent).named or any(_lowered(one.sensitive) - others for one in above):
                return True
        return False

    def _referring(self) -> Iterator[tuple[str, str]]:
        """Both ends of each reference that has a sensitive end, for they have the same values."""
        for table in self._project.tables.values():
            for test in (rule.test for rule in table.rules if isinstance(rule.test, References)):
                for own, theirs in zip(test.columns, test.parent_columns, strict=True):
                    ends = [(table.name, own.lower()), (test.table, theirs.lower())]
                    if any(self.level(*end, ()) > _Level.UNPROVEN for end in ends):
                        yield from (end for end in ends if end[1] not in _lowered(self._project.tables[end[0]].safe))

    def _referred_to_by_drafts(self) -> Iterator[tuple[str, str]]:
        """The parents' ends of the references whose own ends may be sensitive once a DataFrame has its columns."""
        project = self._project
        for table in (project.tables[name] for name in self.reached if project.tables[name].parents):
            above = (table, *project.views(table.reads), *project.gated(table.queried))
            if any(query.is_draft for one in above for query in one.queries):
                tests = (rule.test for rule in table.rules if isinstance(rule.test, References))
                yield from ((test.table, name.lower()) for test in tests for name in test.parent_columns)

    def _lineage(self, name: str) -> Lineage:
        return Lineage.by_name([self._lineage_of_body(one) for one in self._project.tables[name].by_flow])

    def _lineage_of_body(self, table: Table) -> Lineage:
        unknown = Lineage(
            (Gap(sources=frozenset(Source(one, None, (), False, False) for one in self._parents(table))),)
        )
        if isinstance(table.body, Function):
            return unknown
        sql = table.body.sql if isinstance(table.body, Query) else table.copying
        if sql and isinstance(table.body, Query) and table.body.is_draft:
            # A draft can show that a column is sensitive, unless it goes by positions, and never that one is safe.
            return unknown if _parsed(sql).find(exp.SetOperation) else Lineage.by_name([self.trace(sql), unknown])
        return self.trace(sql) if sql else Lineage(())

    def _read(self, name: str) -> Lineage:
        """A query may or may not see the provenance columns, so no position beyond one of them is known."""
        table = self._project.tables.get(name) or self._project.owner(name)
        if table is None or table.name != name:
            return Lineage.of_table(table.name if table else name, ())
        if table.kind is Kind.TEMPORARY:
            items = self.lineage(name).items
            names = [item.name if not isinstance(item, Gap) else c.ROW_ID for item in items]
        elif (stored := self._stored.of(name)) is None:
            declared = [one.name.lower() for one in table.columns or () if one.required]
            names = [c.ROW_ID, *(declared or self.lineage(name).named)]
            names = [one for one in names if one not in _lowered(table.unstored)] + sorted(_period(table))
        else:
            names = list(stored)
        placed = list(takewhile(lambda one: one not in c.PROVENANCE, names))
        return Lineage.of_table(name, placed, [one for one in names[len(placed) :] if one not in c.PROVENANCE])

    def _parents(self, table: Table) -> list[str]:
        found = (self._project.tables.get(name) or self._project.owner(name) for name in table.queried)
        return [one.name for one in found if one and one is not table]


def _overlap(marked: Path, asked: Path) -> _Level:
    pairs = list(zip(marked, asked, strict=False))
    if any(None not in pair and pair[0] != pair[1] for pair in pairs):
        return _Level.SAFE
    if any(None in pair for pair in pairs):
        return _Level.UNPROVEN
    return _Level.SENSITIVE if len(marked) <= len(asked) else _Level.CONTAINS


@lru_cache(maxsize=1024)
def _parsed(sql: str) -> exp.Query:
    return parse_query(sql, Subject("", None))


def _lowered(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(str.lower, names))


def _period(table: Table) -> frozenset[str]:
    """The columns of a history that have the values of its sequence."""
    return PERIOD if table.scd_type == 2 else frozenset()


def _readers(project: Project, source: str) -> list[str]:
    """The ingested tables that read another writer's table."""
    return [
        name for name, one in project.tables.items() if one.kind is Kind.INGESTED and source in project.feeding(name)
    ]


def _verify(table: Table, marked: Iterable[str], sensitive: Sensitive) -> None:
    declared = [column.name for column in table.columns or ()]
    for name in table.sensitive if declared and table.on_new_columns != "add" else ():
        if name.lower() not in (*map(str.lower, declared), *_period(table), *ordering_columns(table)):
            problem = f'sensitive= of {table.name} has "{name}", which its schema lacks.'
            raise ProjectError(problem, table.location, fix=suggest(name, declared, "columns"))
    for name in table.safe:
        if name.lower() in (*marked, *_QUOTING):
            raise ProjectError(
                f'safe= of {table.name} has "{name}", which is sensitive there or in a table that is made from it.',
                table.location,
                fix="Remove it from one of the two lists.",
            )
    for name in table.partition_cols:
        if sensitive.is_known(name):
            raise ProjectError(
                f'partition_cols= of {table.name} has "{name}", which is sensitive or made from a column that is. '
                "Its values would be in the names of folders and in the Delta log. Partition by another column.",
                table.location,
            )
