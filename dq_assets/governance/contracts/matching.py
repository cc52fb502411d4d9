"""Which of a project's tables each object of a contract means."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from dq_assets.declare.yaml.config import PLAIN_NAME
from dq_assets.errors import ProjectError
from dq_assets.governance.contracts.reader import Reading
from dq_assets.governance.contracts.terms import Link, Terms
from dq_assets.governance.rule_validation import takes_rules
from dq_assets.governance.suggestions.names import Name
from dq_assets.spec.project import Project
from dq_assets.spec.rules import slug


def table_for(project: Project, terms: Terms, asked: str | None) -> str:
    """The table that was asked for, or that has the object's name, or else a new one."""
    if asked is not None:
        is_new = "." in asked and not project.owner(asked.lower()) and asked.lower() not in project.tables
        return asked.lower() if is_new else takes_rules(project, asked).name
    ruled = [table.name for table in project.ruled]
    physical = ".".join((terms.physical_name or "").lower().split(".")[-2:])
    if physical in ruled:
        return physical
    is_full = "." in physical and all(map(PLAIN_NAME.fullmatch, physical.split("."))) and physical not in project.tables
    bare = {terms.name.lower(), physical.rpartition(".")[2]}
    namesakes = [name for name in ruled if name.partition(".")[2] in bare or name == terms.name.lower()]
    if is_full and (not namesakes or any(name.partition(".")[0] == physical.partition(".")[0] for name in ruled)):
        return physical
    if len(namesakes) > 1:
        problem = f'"{terms.name}" could be {" or ".join(namesakes)}. Say which, with --table or in its physicalName.'
        raise ProjectError(problem, terms.location)
    return namesakes[0] if namesakes else f"silver.{Name(terms.name).plain or slug(f't_{terms.name}').lower()}"


def linked(project: Project, reading: Reading, names: list[str], terms: Terms) -> Iterator[Link]:
    """With each parent under its name in the project."""
    objects = {one.name.lower(): (name, one) for name, one in zip(names, reading.tables, strict=True)}
    objects |= {(one.physical_name or name).lower(): (name, one) for name, one in objects.values()}
    for link in terms.links:
        parent = objects[link.parent.lower()][0] if link.parent.lower() in objects else None
        with suppress(ProjectError):
            parent = parent or table_for(project, Terms(link.parent, link.parent, link.location), None)
        parent = link.parent.lower() if project.owner(link.parent.lower()) and parent not in names else parent
        if parent in (*names, *(table.name for table in project.stored)):
            spellings = next((one.spellings for name, one in objects.values() if name == parent), {})
            columns = tuple(spellings.get(name, name) for name in link.parent_columns)
            yield replace(link, parent=str(parent), parent_columns=columns)
        else:
            reading.not_carried.append(
                f'{link.location}: the rule "{link.name}": the project has no table {link.parent}.'
            )
