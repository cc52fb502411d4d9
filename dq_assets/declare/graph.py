"""What must hold between a project's tables: their names and their order."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from dq_assets.declare.names import RESERVED_SCHEMAS, Names
from dq_assets.declare.paths import line_for, proposed_folder
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.rules.subjects import subject_of_body
from dq_assets.spec.bodies import Query
from dq_assets.spec.project import Project
from dq_assets.spec.rules import BUILT_IN_CHECKS, PanderaCheck, References, slug
from dq_assets.spec.tables import Table
from dq_assets.sql.parse.parser import Subject, full_name, parse_query, stored_tables


def in_order(tables: Sequence[Table]) -> dict[str, Table]:
    """The tables by name, each after those that it reads."""
    by_name: dict[str, Table] = {}
    owners: dict[str, Table] = {}
    for table in tables:
        if (first := by_name.setdefault(table.name, table)) is not table:
            raise ProjectError(
                f"{table.name} is already declared at {first.location}.", table.location, fix="Rename one."
            )
        if (first := owners.setdefault(table.quarantine_name, table)) is not table:
            message = f"{table.name} and {first.name} would share {table.quarantine_name}. Rename one."
            raise ProjectError(message, table.location)
    owners.update(by_name)
    edges = {table.name: [owners[name].name for name in table.reads if name in owners] for table in tables}
    return {name: by_name[name] for name in _sorted(edges, {name: table.location for name, table in by_name.items()})}


def _sorted(edges: Mapping[str, Iterable[str]], locations: Mapping[str, Location]) -> list[str]:
    try:
        return list(TopologicalSorter(edges).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"There is a cycle: {' reads '.join(cycle)}. Make one of them read something else."
        raise ProjectError(message, locations[cycle[0]]) from error


def verify_names(project: Project, names: Names) -> None:
    for table in project.tables.values():
        _verify_parents(project, table)
        for one in table.by_flow:
            sql = one.body.sql if isinstance(one.body, Query) else None
            verify_reads(one.reads, sql, subject_of_body(one), project, names)
    for check in project.checks:
        subject = Subject(f'check "{check.name}"', check.location)
        if check.table not in (table.name for table in project.stored):
            hint = suggest(check.table, [table.name for table in project.stored], "tables")
            raise subject.error(f'is on "{check.table}", which is not a stored table.', fix=hint)
        verify_reads(check.reads, check.sql, subject, project, names)
    for table in project.stored:
        _verify_rule_names(project, table)
    _verify_blocking_checks(project)


def idle_rules(project: Project) -> list[str]:
    """A warning for each temporary view whose rules judge nothing."""
    read = {view.name for table in project.stored for view in project.views(table.reads)}
    return [
        f"{view.location}: no table reads the view {view.name}, so its rules are counted nowhere. Read it, or make it "
        "a materialized view."
        for view in project.views(project.tables)
        if view.rules and view.name not in read
    ]


def verify_reads(reads: Iterable[str], sql: str | None, subject: Subject, project: Project, names: Names) -> None:
    for name in reads:
        if name not in project.tables and name not in project.readable:
            nodes = stored_tables(parse_query(sql, subject)) if sql else []
            node = next((node for node in nodes if full_name(node, project.default_schema) == name), None)
            namesakes = [other for other in project.tables if other.endswith(name[name.rindex(".") :])]
            hint = suggest(name, project.tables, "tables")
            if namesakes and name.startswith(f"{project.default_schema}."):
                hint = f'Did you mean "{namesakes[0]}"?'
            if name.partition(".")[0] not in RESERVED_SCHEMAS:
                key = names.in_full(name)
                hint += f" For a table from outside, say where it is in dq.yaml: {line_for(key, proposed_folder(key))}"
            raise subject.error(f'reads "{name}", which is not declared.', node, fix=hint)


def _verify_parents(project: Project, table: Table) -> None:
    stored = [one.name for one in project.stored]
    for rule in table.rules:
        if isinstance(rule.test, References) and (name := rule.test.table) not in stored:
            hint = suggest(name, stored, "tables")
            problem = f'refers to "{name}", which is not a stored table. {hint}'
            if (meant := f"{name.rpartition('.')[2]}.{rule.test.parent_columns[0]}".lower()) in stored:
                problem = f'refers to the table {meant}. Name its column too: "{meant}.COLUMN".'
            raise Subject(f'rule "{rule.name}" on {table.name}', rule.location).error(problem)


def _verify_rule_names(project: Project, table: Table) -> None:
    named = [(rule.name, rule.location, isinstance(rule.test, PanderaCheck)) for rule in project.rules_of(table)]
    named += [(check.name, check.location, False) for check in project.checks_on(table)]
    seen: dict[str, tuple[str, Location]] = {}
    for name, location, in_pandera in named:
        if slug(name) in BUILT_IN_CHECKS:
            raise ProjectError(
                f'"{name}" is the name of a built-in check of {table.name}.', location, fix="Choose another."
            )
        if earlier := seen.get(slug(name)):
            clash = "twice" if earlier[0] == name else f'and "{earlier[0]}", which are both "{slug(name)}" in Dagster'
            fix = 'Name one: pa.Check(..., name="...").' if in_pandera else "Rename one."
            raise ProjectError(
                f'{table.name} has the rule "{name}" {clash}; the other is at {earlier[1]}.', location, fix=fix
            )
        seen[slug(name)] = (name, location)


def _verify_blocking_checks(project: Project) -> None:
    """A table waits for its inputs' gates, and a gate for what its checks read. Nothing may wait for itself."""

    def waits_for(reads: Iterable[str], own: str | None = None) -> list[str]:
        owners = [(name, project.owner(name)) for name in project.inputs(reads)]
        return [f"the gate of {name}" if name == t.name and own is None else t.name for name, t in owners if t]

    edges = {table.name: waits_for(table.reads) for table in project.stored}
    edges |= {f"the gate of {table.name}": [table.name] for table in project.stored}
    for check in filter(lambda check: check.blocking, project.checks):
        edges[f"the gate of {check.table}"] += waits_for(check.reads, check.table)
        try:
            TopologicalSorter(edges).prepare()
        except CycleError as error:
            later = next(
                name for name in project.inputs(check.reads) if (t := project.owner(name)) and t.name in error.args[1]
            )
            raise ProjectError(
                f'The blocking check "{check.name}" on {check.table} reads {later}, which cannot update while that '
                "check fails.",
                check.location,
                fix=f"Put the check on {later}, or make it non-blocking.",
            ) from error
