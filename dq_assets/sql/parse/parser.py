"""Spark SQL text to syntax trees, and the tables that a tree reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from dq_assets.errors import Location, ProjectError
from dq_assets.sql.errors import Problem
from dq_assets.sql.functions import is_call
from dq_assets.sql.parse.dialect import DqSpark as DqSpark
from dq_assets.sql.parse.refusals import refusal
from dq_assets.sql.parse.stream_marks import without_stream_marks
from dq_assets.sql.parse.trees import cte_of as cte_of

STREAM_MARK, IGNORES_CHANGES = "dq_stream", "dq_ignores_changes"
_MEND = "Correct it or, if Spark runs it, write that part another way."


@dataclass(frozen=True)
class Subject:
    """What a piece of SQL belongs to, so that an error can say where it is."""

    label: str
    location: Location | None
    lines: Sequence[Location] = ()
    """The place of each line of SQL that was made from other code."""

    def error(self, problem: str, node: exp.Expr | None = None, line: int = 1, fix: str | None = None) -> ProjectError:
        named = next((one for one in node.walk(bfs=False) if "line" in one.meta), None) if node else None
        line = named.meta.get("line", line) if named else line
        where = self.location
        if self.lines:
            where = self.lines[line - 1] if named and line <= len(self.lines) else where
        elif where and where.line:
            where = Location(where.path, where.line + line - 1)
        return ProjectError(f"{self.label} {problem}", where, fix=fix)


def parse_query(sql: str, subject: Subject) -> exp.Query:
    """One SELECT. A table written as `STREAM(t)` or `STREAM t` carries `STREAM_MARK` in its `meta`.

    Under `IGNORES_CHANGES` it has any option such as SKIPCHANGECOMMITS.
    """
    try:
        unmarked, starts = without_stream_marks(sql)
        statements = [tree for tree in sqlglot.parse(unmarked, read=DqSpark) if tree]
    except SqlglotError as error:
        raise syntax_error(error, subject) from error
    tree = statements[0] if len(statements) == 1 else None
    if isinstance(tree, exp.Subquery | exp.Values):
        after = {key: tree.args.pop(key) for key in ("order", "limit", "offset", "with_") if tree.args.get(key)}
        tree = exp.Select(expressions=[exp.Star()], from_=exp.From(this=tree), **after)
    if not isinstance(tree, exp.Query) or tree.find(exp.Into, exp.DML, exp.DDL):
        raise subject.error("must be one SELECT statement, and nothing else.")
    if not all(select.expressions for select in tree.find_all(exp.Select)):
        raise subject.error("has a SELECT with no columns.", fix="Name some, or write *.")
    if marker := tree.find(exp.Placeholder, exp.Parameter):
        raise subject.error(
            f"has the parameter {marker.sql(DqSpark)}, which nothing fills in.", fix="Write its value there."
        )
    for hint in list(tree.find_all(exp.Hint)):
        # It only tunes Spark.
        hint.pop()
    for table in tree.find_all(exp.Table):
        if _is_named(table) and table.parts[0].meta.get("start") in starts:
            table.meta.update({STREAM_MARK: True, IGNORES_CHANGES: starts[table.parts[0].meta["start"]]})
        elif not _is_named(table) and not is_call(table.this, "generator"):
            raise subject.error(
                f"reads from {(table.this or table).sql(DqSpark)}, which is not a table.",
                fix="Declare files with dq.ingest, and read that table.",
            )
    refuse_unknown(tree, subject)
    return tree


def refuse_unknown(tree: exp.Expr, subject: Subject) -> None:
    """Raises for what is not proven to give Spark's answer, as far as that shows without the types of the columns."""
    for node in tree.walk():
        if problem := refusal(node):
            raise subject.error(problem, node)


def syntax_error(error: SqlglotError, subject: Subject) -> ProjectError:
    if isinstance(error, Problem):
        return subject.error(str(error))
    if isinstance(error, ParseError) and error.errors:
        first = error.errors[0]
        near = " ".join(f"{(first.get('start_context') or '')[-30:]}{first.get('highlight') or ''}".split())
        cause = re.split(r" but got <| for <class", first["description"])[0]
        cause = "something is missing" if cause.startswith(("Required keyword", "Failed to parse")) else cause
        problem = f'has SQL that dq-assets cannot read near "{near}" ({cause.rstrip(".")}). {_MEND}'
        return subject.error(problem, line=first.get("line") or 1)
    if isinstance(error, ParseError):
        return subject.error(f"has SQL that dq-assets cannot read: {error}.", fix=_MEND)
    return subject.error(
        "has SQL that dq-assets cannot read.", fix="Close every quote, backtick and comment that it opens."
    )


def stored_tables(tree: exp.Expr) -> list[exp.Table]:
    """The table references of a tree, other than those to its own WITH clauses."""
    return [table for table in tree.find_all(exp.Table, bfs=False) if _is_named(table) and not cte_of(table)]


def full_name(table: exp.Table, default_schema: str) -> str:
    return ".".join(filter(None, [table.catalog, table.db or default_schema, table.name])).lower()


def _is_named(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier)
