"""Checking SQL against what is declared of its inputs' columns, before there is any data to show the rest."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.errors import ProjectError, suggest
from dq_assets.rules.conditions import parse_condition
from dq_assets.rules.subjects import subject_of, subject_of_body
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import END_AT, RESCUED, START_AT, is_reserved
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Condition
from dq_assets.spec.tables import Table
from dq_assets.sql.analysis import queries
from dq_assets.sql.analysis.scopes import Column, Compilation, Rows, Scope, UnknownColumn
from dq_assets.sql.compiler import explaining
from dq_assets.sql.errors import Problem, Unsupported
from dq_assets.sql.parse.parser import Subject, full_name, parse_query, stored_tables
from dq_assets.sql.typed.datatypes import STRING, VOID, Type, from_arrow
from dq_assets.sql.typed.plans import Scan
from dq_assets.sql.typed.values import Ref, Value

_ROW = "_dq.row"
_ANY = "_dq_any"
"""Stands for the columns of an input of which none is known, so that its `t.*` has one."""


@dataclass(frozen=True)
class Outline:
    """What is known of a table's columns."""

    columns: Mapping[str, Type | None] = field(default_factory=dict)
    """By name in lower case. None is a type that is not known."""
    is_open: bool = True
    """Whether it may have others."""

    @classmethod
    def of(cls, schema: pa.Schema) -> "Outline":
        return cls({one.name.lower(): from_arrow(one.type) for one in schema}, is_open=False)


def outline_of(project: Project, table: Table, known: Mapping[str, Outline], has_others: bool) -> Outline:
    """Raises for a mistake in its query or its rules. If it `has_others` flows, those may bring further columns."""
    given = Outline()
    if isinstance(table.body, Query):
        subject = subject_of_body(table)
        if table.body.is_draft:
            # A draft has to guess which input has a column, so only what it calls can be checked.
            checked(parse_query(table.body.sql, subject), subject, project, dict.fromkeys(known, Outline()))
        else:
            given = checked(parse_query(table.body.sql, subject), subject, project, known)
    given = replace(given, is_open=given.is_open or has_others)
    for column in table.columns or ():
        if column.required and not (given.is_open or is_reserved(column.name) or column.name.lower() in given.columns):
            problem = f'The schema of {table.name} has the column "{column.name}", which the query does not return.'
            raise ProjectError(problem, table.location, fix=suggest(column.name, given.columns, "columns"))
    declared = {one.name.lower(): one.dtype and from_arrow(one.dtype) for one in table.columns or ()}
    takes_others = table.columns is None or table.on_new_columns == "add"
    own = Outline({**given.columns, **declared} if takes_others else declared, given.is_open and takes_others)
    judged = Outline({**dict.fromkeys(map(str.lower, table.unstored)), **own.columns}, own.is_open)
    for rule in table.rules:
        if isinstance(rule.test, Condition):
            subject = subject_of(rule, table.name)
            test = exp.select(parse_condition(rule.test.sql, subject)).from_(_ROW)
            checked(test, subject, project, {_ROW: judged})
    period = dict.fromkeys((START_AT.lower(), END_AT.lower()) if table.scd_type == 2 else ())
    return replace(own, columns={**own.columns, **period})


def checked(query: exp.Query, subject: Subject, project: Project, known: Mapping[str, Outline]) -> Outline:
    """That of a query. Where a type is unknown, only what is refused whatever the type is a mistake."""
    inputs = {name: known[name] for name in (full_name(node, project.default_schema) for node in stored_tables(query))}
    trial = _Trial(query, project, inputs)
    with explaining(subject):
        try:
            names = trial.names(VOID)
        except UnknownColumn:
            raise
        except Problem as problem:
            if not trial.has_guessed or (isinstance(problem, Unsupported) and trial.fails_alike(problem)):
                raise
            return Outline()
    has_star = any(not isinstance(star.parent, exp.Anonymous) for star in query.find_all(exp.Star))
    return Outline(dict.fromkeys(names), has_star and any(one.is_open for one in inputs.values()))


@dataclass
class _Trial:
    """Takes a name that no input is known to have for a column of one that may have more."""

    query: exp.Query
    project: Project
    inputs: Mapping[str, Outline]
    has_guessed: bool = False
    _assumed: set[str] = field(default_factory=set)

    def names(self, unknown: Type) -> list[str]:
        """Those of the result, with this type for each column whose own is unknown."""
        declared = {name for outline in self.inputs.values() for name in outline.columns}
        aliases = {node.alias.lower() for node in self.query.find_all(exp.Alias)}
        mentioned = {node.name.lower() for node in self.query.find_all(exp.Column) if not node.is_star}
        has_blank = any(outline.is_open and not outline.columns for outline in self.inputs.values())
        self._assumed |= {name for name in mentioned - declared - aliases if has_blank}
        self._assumed |= {name for name in mentioned - declared if is_reserved(name) or name == RESCUED}
        self._assumed |= {_ANY} if has_blank else set()
        while True:
            try:
                scope = Scope(Compilation(lambda node, compilation: self._read(node, compilation, unknown)))
                return [one.name.lower() for one in queries.rows_of(self.query, scope).columns if one.name != _ANY]
            except UnknownColumn as error:
                name = error.name.lower()
                is_slip = not has_blank and name not in declared and difflib.get_close_matches(name, declared, 1, 0.85)
                if is_slip or not any(outline.is_open for outline in self.inputs.values()):
                    raise
                # In `item.price`, the first name may be a column too.
                own = {part.name.lower() for part in error.node.parts} if isinstance(error.node, exp.Column) else {name}
                if not (
                    new := own - self._assumed - {node.alias_or_name.lower() for node in self.query.find_all(exp.Table)}
                ):
                    raise
                self.has_guessed = True
                self._assumed |= new

    def fails_alike(self, problem: Problem) -> bool:
        try:
            self.names(STRING)
        except Problem as other:
            return str(other) == str(problem)
        return False

    def _read(self, node: exp.Table, compilation: Compilation, unknown: Type) -> Rows:
        outline = self.inputs[full_name(node, self.project.default_schema)]
        assumed = sorted(name for name in self._assumed if outline.is_open or is_reserved(name) or name == RESCUED)
        types = dict.fromkeys(assumed) | dict(outline.columns)
        self.has_guessed |= None in types.values() or outline.is_open
        refs = {name: Value(Ref(compilation.new_name()), dtype or unknown) for name, dtype in types.items()}
        prefix = tuple(part.name.lower() for part in node.parts)
        columns = [Column(name, ref, prefix) for name, ref in refs.items()]
        return Rows(Scan(str, {ref.name: name for name, ref in refs.items()}), columns)
