"""Checking that `decimal=` and its like have columns to apply to."""

from collections.abc import Callable

import pyarrow as pa
from sqlglot import exp

from dq_assets.errors import ProjectError, suggest
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Condition
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import has_scale, is_number
from dq_assets.spec.value_formats import EVERY_COLUMN
from dq_assets.sql.parse.parser import Subject, parse_query

_APPLIES_TO: dict[str, tuple[str, Callable[[pa.DataType], bool]]] = {
    "decimal": ("number", is_number),
    "day_first": ("date or timestamp", pa.types.is_temporal),
    "formats": ("date or timestamp", pa.types.is_temporal),
    "round_to_scale": ("decimal or timestamp", has_scale),
}


def verify_forms(project: Project) -> list[str]:
    """Gives warnings for an ingested table, whose readers may be yet to be written. Raises for any other."""
    warnings = []
    for table in project.stored:
        is_ingested = table.kind is Kind.INGESTED
        readers = [one for one in project.stored if _reads_only(project, one, table)] if is_ingested else [table]
        # Which columns are numbers or dates is not declared, where they are inferred.
        if any(one.inference and one.location == table.location for one in project.stored):
            continue
        for option, given in vars(table.forms).items():
            for name in given:
                none = "no schema that reads it" if is_ingested else "no schema"
                if (problem := _problem(option, name, readers, none)) and not _is_computed(
                    project, option, name, readers
                ):
                    if not is_ingested:
                        raise ProjectError(f"{option}= of {table.name} {problem}", table.location)
                    warnings.append(f"{table.location}: {option}= of {table.name} {problem}")
    return warnings


def _reads_only(project: Project, reader: Table, ingested: Table) -> bool:
    """Whether the reader, or one of its flows, has all its rows from that table."""
    return any(project.ingested_above(one) == [ingested] for one in reader.by_flow)


def _problem(option: str, name: str, readers: list[Table], none: str) -> str | None:
    kind, applies = _APPLIES_TO[option]
    columns = [column for table in readers for column in table.columns or () if column.dtype is not None]
    fitting = [column.name for column in columns if applies(column.dtype)]
    if name == EVERY_COLUMN:
        return None if columns else f"has no effect, as there is {none}. Declare the types with schema=."
    if name in map(str.lower, fitting):
        return None
    return f'names "{name}", which is not declared as a {kind}. {suggest(name, fitting, f"{kind} columns")}'


def _is_computed(project: Project, option: str, name: str, readers: list[Table]) -> bool:
    """Whether a query or a rule does more with the column than copy it, and so may read it as a number or a date."""
    subject, trees = Subject("", None), list[exp.Expr]()
    for table in (one for reader in readers for one in (*project.views(reader.queried), reader)):
        trees += [parse_query(query.sql, subject) for query in table.queries]
        trees += [parse_condition(rule.test.sql, subject) for rule in table.rules if isinstance(rule.test, Condition)]
    columns = (column for tree in trees for column in tree.find_all(exp.Column))
    used = {column.name.lower() for column in columns if not isinstance(column.parent, exp.Select | exp.Alias)}
    return option != "round_to_scale" and (bool(used) if name == EVERY_COLUMN else name in used)
