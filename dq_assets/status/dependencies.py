"""What a table, its gate and its checks depend on."""

from dq_assets.spec.project import SYSTEM_TABLES, Project
from dq_assets.spec.tables import Table


def reads_with_checks(project: Project, table: Table) -> list[str]:
    return [*table.reads, *(name for check in project.checks_on(table) for name in check.reads)]


def reads_system_tables(project: Project, table: Table) -> bool:
    return not set(SYSTEM_TABLES).isdisjoint(project.inputs(reads_with_checks(project, table)))


def with_all_above(project: Project, name: str) -> list[str]:
    """The table, those that it or its checks read, those that these read, and so on."""
    names = [name]
    for one in names:
        owners = filter(None, map(project.owner, project.inputs(reads_with_checks(project, project.tables[one]))))
        names += [found for found in dict.fromkeys(owner.name for owner in owners) if found not in names]
    return names
