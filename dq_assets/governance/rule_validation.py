"""Whether a rule can run on a table, before anything is stored."""

import re
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.comparison import compared_columns
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.pipeline.rules.history import loss_messages
from dq_assets.pipeline.rules.stored_rules import idle_tags, stranded_rules
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.validation.project import Findings, validate
from dq_assets.rules.conditions import backslash_slip, likely_slip, parse_condition
from dq_assets.rules.texts import read_text
from dq_assets.spec.columns import IDS, SOURCE_FILE
from dq_assets.spec.project import Project
from dq_assets.spec.rules import BUILT_IN_CHECKS, GOVERNED_RULES, Action, Condition, Rule, Unique, slug
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import union
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.rule_log import read_rulebook

_LONGEST_NAME = 200
WHY_ALL_FAIL = "NULL fails, and so does text that does not cast, such as a date that is not '2025-03-31'."


def read_rule(name: str, condition: str, action: str) -> Rule:
    """A rule that is to be stored, with all checked that needs no table."""
    if not name.strip() or name != name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise ProjectError(
            f"{name[:_LONGEST_NAME]!r} cannot name a rule.", fix="Write one short line, with no space at its ends."
        )
    if slug(name) in (*BUILT_IN_CHECKS, GOVERNED_RULES):
        raise ProjectError(f'"{name}" is the name of a built-in check.', fix="Choose another.")
    if re.search("[\0\ud800-\udfff]", condition):
        raise ProjectError(f'The condition of "{name}" has bytes that are not text.', fix="Write it in UTF-8.")
    test, about = read_text(condition.strip(), Subject(f'rule "{name}"', None))
    return Rule(name, read_action(action), test, about, Location("", 0), is_stored=True)


def read_action(action: str) -> Action:
    with suppress(ValueError):
        return Action(action.lower())
    raise ProjectError(f'There is no action "{action}".', fix=suggest(action, Action, "actions"))


def slips_in(rule: Rule) -> list[str]:
    """What is valid in a condition, and probably not meant."""
    if not isinstance(rule.test, Condition):
        return []
    found = [likely_slip(parse_condition(rule.test.sql, Subject(rule.name, None))), backslash_slip(rule.test.sql)]
    return [f'The rule "{rule.name}" {slip}' for slip in found if slip]


def store_findings(run: Run) -> Findings:
    """What is amiss between the project and the store."""
    project, book = run.project, read_rulebook(run.lake)
    warnings = [*stranded_rules(project, book), *idle_tags(project)]
    losses = [
        one for table in project.stored for one in loss_messages(run, book, table.name, run.lake.state(table.name))
    ]
    return Findings([*project.clashes.values(), *losses], [one for one in warnings if one not in project.warnings])


def takes_rules(project: Project, name: str) -> Table:
    table = project.find(name)
    if table.kind is Kind.INGESTED:
        readers = [one.name for one in project.stored if table.name in project.inputs(one.queried)]
        fix = f"Name a table that reads it: {', '.join(readers)}." if readers else "Declare a table that reads it."
        raise ProjectError(f"{table.name} keeps every row as it was written, and takes no rules.", fix=fix)
    return table


def judged_columns(run: Run, table: Table) -> pa.Schema | None:
    """Those that a rule would see in the table's next update. None if nothing tells yet."""
    project, found = run.project, dict[str, pa.Schema]()
    needed = {name: _without_stored_rules(project.tables[name]) for name in _sources(project, table)}
    tables = {name: needed[name] for name in project.tables if name in needed}
    above = replace(project, tables=tables, checks=(), jobs={}, alerts=())
    validate(replace(run, project=above), further=lambda schemas, _: found.update(schemas), on_clusters=False)
    stored, held = run.lake.open(table.name), run.lake.open(table.quarantine_name)
    schema = found.get(table.name) or (stored.schema if stored else None)
    if schema is None:
        return None
    types = {one.name.lower(): one.type for one in (held.schema if held else ())}
    types |= {one.name.lower(): one.dtype for one in table.columns or () if one.dtype is not None}
    unstored = pa.schema([(name, types.get(name.lower(), pa.string())) for name in table.unstored])
    return pa.schema([field for field in union(schema, unstored) if field.name not in IDS])


def verify_runs(project: Project, table: Table, rule: Rule, columns: pa.Schema) -> None:
    subject = Subject(f'rule "{rule.name}" on {table.name}', None)
    if isinstance(rule.test, Unique):
        hidden = {name.lower() for name in (*table.unstored, SOURCE_FILE)}
        compared_columns(rule.test.columns, pa.schema([f for f in columns if f.name.lower() not in hidden]), subject)
        return
    with Session.of(project) as session:
        catalog = Catalog(session, project, {})
        if address := project.cluster_of(table):
            from dq_assets.engines.spark.catalog import ClusterCatalog
            from dq_assets.engines.spark.session import Cluster

            catalog = ClusterCatalog.of(catalog, Cluster(address, project.timezone))
        catalog.condition(rule, table.name, columns, subject)


def rejects_all(run: Run, table: Table, rule: Rule) -> bool:
    """Whether none of the table's first rows passes, as when a value is compared with text that does not cast."""
    stored = run.lake.open(table.name)
    rows = next(stored.scan(), None) if stored and isinstance(rule.test, Condition) else None
    if rows is None or rows.num_rows < 2:
        return False
    with suppress(ProjectError), Session.of(run.project, redacted=True) as session:
        test = Catalog(session, run.project, {}).condition(rule, table.name, rows.schema)
        [passes] = session.evaluated(pa.table(rows), [test], Subject(rule.name, None))
        return not pc.any(passes).as_py()
    return False


def _sources(project: Project, table: Table) -> set[str]:
    """The table, and all tables and views that it reads, however indirectly."""
    found, waiting = {table.name}, [table]
    while waiting:
        for name in waiting.pop().reads:
            if (one := project.tables.get(name) or project.owner(name)) and one.name not in found:
                found.add(one.name)
                waiting.append(one)
    return found


def _without_stored_rules(table: Table) -> Table:
    """One that no longer runs must not hide the columns, for it may be the one to be mended."""
    return replace(table, rules=tuple(rule for rule in table.rules if not rule.is_stored))
