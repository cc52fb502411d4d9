"""The alerts in dq.yaml."""

import math
import re
from collections.abc import Callable, Mapping

from dq_assets.declare.yaml.document import Document
from dq_assets.declare.yaml.sections import AlertSection, length_of_time
from dq_assets.declare.yaml.selectors import select_destinations, select_tables
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.spec.alerts import Alert, When
from dq_assets.spec.project import Project
from dq_assets.spec.rules import GOVERNED_RULES, Check
from dq_assets.spec.tables import Kind

ReadQuery = Callable[[str, str, Location], Check]
"""Takes the SQL, what to call it in a message, and its place."""

_TAKES = {
    When.GATE_CLOSED: ("tables", "remind"),
    When.FAILURE_RATE: ("tables", "remind", "above", "rules", "min_rows"),
    When.QUARANTINE_ROWS: ("tables", "remind", "above"),
    When.QUARANTINE_AGE: ("tables", "remind", "above"),
    When.REPLAY_STUCK: ("tables", "remind", "above"),
    When.SCHEMA_CHANGE: ("tables",),
    When.FILE_REFUSED: ("tables", "remind"),
    When.UNHEALTHY: ("tables", "remind"),
    When.QUERY: ("query", "remind", "column", "above", "below"),
}
_NEEDS = {When.QUARANTINE_AGE: ("above", "24h"), When.QUERY: ("query", "SELECT ...")}


def read_alerts(
    sections: Mapping[str, AlertSection], project: Project, document: Document, read_query: ReadQuery
) -> tuple[Alert, ...]:
    return tuple(_alert(name, section, project, document, read_query) for name, section in sections.items())


def _alert(name: str, given: AlertSection, project: Project, document: Document, read_query: ReadQuery) -> Alert:
    def at(key: str) -> Location:
        return document.at("alerts", name, key)

    def mistake(problem: str, key: str) -> ProjectError:
        return ProjectError(f'The alert "{name}" {problem}', at(key))

    def threshold(key: str) -> float | None:
        try:
            return None if (value := getattr(given, key)) is None else _threshold(given.when, value)
        except ValueError as error:
            raise mistake(f"has {key}: {value!r}, which {error}. Correct the value.", key) from None

    if extra := sorted(given.model_fields_set - {"when", "notify", *_TAKES[given.when]}):
        raise mistake(f'has "{extra[0]}", which {given.when} does not take. Remove it.', extra[0])
    if (needed := _NEEDS.get(given.when)) and getattr(given, needed[0]) is None:
        raise mistake(f'needs "{needed[0]}". Add a line such as "{needed[0]}: {needed[1]}".', "when")
    above, below = threshold("above"), threshold("below")
    if given.column and above is None and below is None:
        raise mistake('has a "column" to compare, but no "above" or "below". Add one.', "column")
    if above is not None and below is not None and below > above:
        raise mistake('would always fire, as it does over "above" and under "below". Swap them.', "below")
    with_foreign = given.when is When.UNHEALTHY
    tables = () if given.query else select_tables(project, given.tables or ["*"], at("tables"), with_foreign)
    if given.when is When.FILE_REFUSED:
        named = project.with_tables_for_files(map(project.find, tables))
        tables = tuple(table.name for table in named if table.kind is Kind.INGESTED)
        if not tables:
            raise mistake("watches no table that reads files. Name an ingested one.", "tables")
    known = [rule.name for table in project.stored if table.name in tables for rule in project.rules_of(table)]
    for rule in given.rules or ():
        if rule not in (*known, GOVERNED_RULES):
            hint = f"{suggest(rule, known, 'rules')} For stored rules, name {GOVERNED_RULES}."
            raise mistake(f'names the rule "{rule}", which its tables lack. {hint}', "rules")
    return Alert(
        name=name,
        when=given.when,
        notify=select_destinations(given.notify, project.destinations, at("notify")),
        tables=tables,
        above=above,
        below=below,
        rules=tuple(given.rules or ()),
        min_rows=given.min_rows,
        query=read_query(given.query, f'The query of the alert "{name}"', at("query")) if given.query else None,
        column=given.column,
        remind=given.remind,
    )


def _threshold(when: When, value: object) -> float:
    if when is When.QUARANTINE_AGE:
        return length_of_time(value if isinstance(value, str) else None).total_seconds()
    if isinstance(value, str) and (written := re.fullmatch(r"(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?) ?(%?)", value)):
        # YAML takes 1e6 for text. Moving the point, unlike dividing by 100, gives just the number that was meant.
        is_percent = written[2] and "e" not in written[1] and when is When.FAILURE_RATE
        value = float(f"{written[1]}e-2") if is_percent else value if written[2] else float(written[1])
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("should be a number")
    if when is When.FAILURE_RATE and not 0 <= value < 1:
        raise ValueError("should be a share from 0 to under 1, such as 0.05 or 5%")
    if when in (When.QUARANTINE_ROWS, When.REPLAY_STUCK) and (value < 0 or value % 1):
        raise ValueError("should be a number of rows")
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else value
