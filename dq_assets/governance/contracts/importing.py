"""Giving a project's tables what a contract asks of them."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from dq_assets.declare.config import PLAIN_NAME
from dq_assets.declare.loading import load_project, load_settings
from dq_assets.declare.pipelines import pipeline_files
from dq_assets.errors import ProjectError
from dq_assets.governance.contracts import vocabulary as v
from dq_assets.governance.contracts.declaring import pipeline_text
from dq_assets.governance.contracts.reading import Reading, read_terms
from dq_assets.governance.contracts.terms import Demand, Link, Terms
from dq_assets.governance.store import Change, Draft, Store
from dq_assets.governance.suggesting.names import Name, first_free
from dq_assets.governance.suggesting.python_text import pipeline_path
from dq_assets.governance.verifying import judged_columns, takes_rules
from dq_assets.rules.texts import condition_of
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Constraint, NotNull, References, Rule, slug
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import sql_name
from dq_assets.update.runs import Run
from dq_assets.update.stored_rules import name_key


@dataclass
class Import:
    changes: list[Change] = field(default_factory=list)
    already: list[tuple[str, Demand]] = field(default_factory=list)
    """The rules that each table has, just so, from its code or a tag."""
    files: dict[Path, str] = field(default_factory=dict)
    """The pipelines of new tables."""
    not_carried: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def import_contract(
    root: Path, file: Path, table: str | None, action: Action | None, reason: str | None, is_dry: bool
) -> Import:
    """If it raises, the project and the store are as they were."""
    reading = read_terms(file, action)
    if table is not None and len(reading.tables) > 1:
        raise ProjectError(
            f"--table is for a contract of one table, and {file} has {len(reading.tables)}. Leave it out."
        )
    is_empty = not any(one.suffix.lower() in (".py", ".sql") for one in pipeline_files(root))
    project, result = load_settings(root) if is_empty else load_project(root), Import(not_carried=reading.not_carried)
    names = [_table_for(project, terms, table) for terms in reading.tables]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ProjectError(f"Two objects of {file} would both be {twice}. Give each its own physicalName.")
    links = {
        name: list(_linked(project, reading, names, terms, result))
        for name, terms in zip(names, reading.tables, strict=True)
    }
    for name, terms in zip(names, reading.tables, strict=True):
        if name not in project.tables:
            _declare(project, terms, name, links[name], result)
    try:
        project = load_project(root, result.files)
    except ProjectError as error:
        raise ProjectError(f"The tables of {file} could not be declared, and nothing was changed. {error}") from error
    store, drafts = Store(replace(Run.start(project), is_dry=is_dry)), list[Draft]()
    for name, terms in zip(names, reading.tables, strict=True):
        drafts += _drafts(store, store.run.project.tables[name], terms, links[name], result)
    reason = f"{reason} (from the contract {reading.title})" if reason else f"From the contract {reading.title}"
    written = []
    try:
        for path, text in () if is_dry else result.files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            written.append(root / path)
            written[-1].write_text(text, encoding="utf-8")
        result.changes = store.set([replace(draft, reason=reason) for draft in drafts])
    except BaseException:
        for path in written:
            path.unlink(missing_ok=True)
        raise
    return result


def _table_for(project: Project, terms: Terms, asked: str | None) -> str:
    """The table that was asked for, or that has the object's name, or else a new one."""
    if asked is not None:
        is_new = "." in asked and not project.owner(asked.lower()) and asked.lower() not in project.tables
        return asked.lower() if is_new else takes_rules(project, asked).name
    ruled = [table.name for table in project.stored if table.kind is not Kind.INGESTED]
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


def _linked(project: Project, reading: Reading, names: list[str], terms: Terms, result: Import) -> Iterator[Link]:
    """With each parent under its name in the project."""
    objects = {one.name.lower(): (name, one) for name, one in zip(names, reading.tables, strict=True)}
    objects |= {(one.physical_name or name).lower(): (name, one) for name, one in objects.values()}
    for link in terms.links:
        parent = objects[link.parent.lower()][0] if link.parent.lower() in objects else None
        with suppress(ProjectError):
            parent = parent or _table_for(project, Terms(link.parent, link.parent, link.location), None)
        parent = link.parent.lower() if project.owner(link.parent.lower()) and parent not in names else parent
        if parent in (*names, *(table.name for table in project.stored)):
            spellings = next((one.spellings for name, one in objects.values() if name == parent), {})
            columns = tuple(spellings.get(name, name) for name in link.parent_columns)
            yield replace(link, parent=str(parent), parent_columns=columns)
        else:
            result.not_carried.append(
                f'{link.location}: the rule "{link.name}": the project has no table {link.parent}.'
            )


def _declare(project: Project, terms: Terms, table: str, links: list[Link], result: Import) -> None:
    def is_free(stem: str) -> bool:
        file = pipeline_path(stem)
        return not (
            f"bronze.{stem}" in (table, *project.tables) or file in result.files or (project.root / file).exists()
        )

    stem = bare if is_free(bare := table.partition(".")[2]) else first_free(slug(table), is_free)
    file = pipeline_path(stem)
    result.files[file] = pipeline_text(terms, table, f"bronze.{stem}", f"landing/{stem}", links)
    result.notes.append(f"{table} is new. It reads the files in landing/{stem}; {file.as_posix()} can name others.")


def _drafts(store: Store, table: Table, terms: Terms, links: list[Link], result: Import) -> list[Draft]:
    project = store.run.project
    rules = {name_key(rule.name): rule for rule in project.rules_of(table)}
    columns = store.columns[table.name] = judged_columns(store.run, table)
    result.not_carried += _differences(project, table, terms, columns)
    if columns is None and terms.properties and not terms.untyped:
        store.columns[table.name] = pa.schema([(one.name, one.dtype or pa.string()) for one in terms.properties])
    result.not_carried += [_unlinked(table, link) for link in links if not _has_link(rules, link)]
    drafts: list[Draft] = []
    for demand in terms.demands:
        own, called = rules.get(name_key(demand.name)), f'{demand.location}: the rule "{demand.name}"'
        if own and _is_the_same(own, table, demand) and (not own.is_stored or own.tag):
            result.already.append((table.name, demand))
        else:
            draft = Draft(demand.name, table.name, None, demand.condition, demand.action.value)
            try:
                store.tried([draft])
                if any(name_key(other.name) == name_key(draft.name) for other in drafts):
                    raise ProjectError("another rule of the contract has that name, or one too like it. Rename one.")
                drafts.append(draft)
            except ProjectError as error:
                result.not_carried.append(f"{called}: {error}")
                continue
            if demand.tag:
                result.not_carried.append(f'{called}: its tag "{demand.tag}". It is stored for {table.name} alone.')
        if demand.is_constraint and not (own and isinstance(own.test, Constraint)):
            result.not_carried.append(f"{called}: that it binds other writers, which takes @dq.constraint.")
    wanted = {name_key(demand.name) for demand in terms.demands}
    if extra := [rule.name for key, rule in rules.items() if rule.is_stored and not rule.tag and key not in wanted]:
        result.notes.append(
            f"{table.name} keeps stored rules that the contract lacks: {', '.join(extra)}. "
            f'To end one: dq rules retire {shlex.quote(extra[0])} --table {table.name} --reason "..."'
        )
    return drafts


def _is_the_same(rule: Rule, table: Table, demand: Demand) -> bool:
    """The rule of a key is spelled as keys= has it."""
    own, wanted = (rule.name, condition_of(rule, table), rule.action), (demand.name, demand.condition, demand.action)
    return own == wanted or (isinstance(rule.test, NotNull) and str(own).lower() == str(wanted).lower())


def _has_link(rules: Mapping[str, Rule], link: Link) -> bool:
    def lowered(test: References) -> str:
        return repr(test).lower()

    wanted = lowered(References(link.columns, link.parent, link.parent_columns))
    return any(
        isinstance(one.test, References) and lowered(one.test) == wanted and one.action is link.action
        for one in rules.values()
    )


def _unlinked(table: Table, link: Link) -> str:
    return (
        f'{link.location}: the rule "{link.name}": a reference to {link.parent} changes the graph. Declare it at '
        f"{table.location}, with dq.references and the action {link.action}."
    )


def _differences(project: Project, table: Table, terms: Terms, columns: pa.Schema | None) -> Iterator[str]:
    """Between the contract and what only the table's code can say."""
    types = {one.name.lower(): one.type for one in columns or ()}
    types |= {one.name.lower(): one.dtype for one in table.columns or () if one.dtype is not None}
    fix = f"That is for its code to say, at {table.location}."
    for one in terms.properties:
        dtype = types.get(one.name.lower())
        if dtype is None and columns is not None:
            yield f'{one.location}: the column "{one.name}", which {table.name} lacks. {fix}'
        elif one.dtype and dtype and dtype != one.dtype and one.name not in terms.untyped:
            kind = v.logical_type(dtype)
            if one.is_exact or (kind != one.logical_type and (kind, one.logical_type) != ("integer", "number")):
                differs = f'{sql_name(one.dtype)} of "{one.name}", which {table.name} has as {sql_name(dtype)}'
                yield f"{one.location}: the type {differs}. {fix}"
        if one.is_sensitive and one.name not in project.sensitive_in(table):
            yield f'{one.location}: that "{one.name}" is classified, which takes sensitive=. {fix}'
    for option in ("keys", "sequence_by", "partition_cols"):
        wanted, own = (str(getattr(one, option)).lower() for one in (terms, table))
        if getattr(terms, option) and wanted != own:
            yield f"{terms.location}: {option}= of {table.name}, which the contract has otherwise. {fix}"
    if missing := [tag for tag in terms.tags if tag.lower() not in table.tags]:
        yield f"{terms.location}: the tags of {terms.name} ({', '.join(missing)}), which @dq.governed takes up."
