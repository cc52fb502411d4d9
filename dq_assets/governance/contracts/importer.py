"""Giving a project's tables what a contract asks of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from dq_assets.declare.loader import load_project, load_settings
from dq_assets.declare.python.files import pipeline_files
from dq_assets.errors import ProjectError
from dq_assets.governance.contracts.differences import differences, has_link, is_the_same, unlinked
from dq_assets.governance.contracts.matching import linked, table_for
from dq_assets.governance.contracts.pipeline_file import pipeline_text
from dq_assets.governance.contracts.reader import read_terms
from dq_assets.governance.contracts.terms import Demand, Link, Terms
from dq_assets.governance.rule_store import Change, Draft, Store
from dq_assets.governance.rule_validation import judged_columns
from dq_assets.governance.suggestions.names import first_free
from dq_assets.governance.suggestions.python_text import pipeline_path
from dq_assets.pipeline.rules.stored_rules import name_key, retire_command
from dq_assets.pipeline.runs import Run
from dq_assets.sources.files.listing import would_list
from dq_assets.spec.files import Files
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Constraint, slug


@dataclass
class Import:
    changes: list[Change] = field(default_factory=list)
    already: list[tuple[str, Demand]] = field(default_factory=list)
    """The rules that each table has or gets, just so, from its code or a tag."""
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
            f"--table is for a contract of one table, and {file} has {len(reading.tables)}.", fix="Leave it out."
        )
    is_empty = not any(one.suffix.lower() in (".py", ".sql") for one in pipeline_files(root))
    project, result = load_settings(root) if is_empty else load_project(root), Import(not_carried=reading.not_carried)
    names = [table_for(project, terms, table) for terms in reading.tables]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ProjectError(f"Two objects of {file} would both be {twice}.", fix="Give each its own physicalName.")
    tables = dict(zip(names, reading.tables, strict=True))
    links = {name: list(linked(project, reading, names, terms)) for name, terms in tables.items()}
    stems = _stems(project, [name for name in names if name not in project.tables])
    folders = {name: _landing(project, stem) for name, stem in stems.items()}

    def declared(rules: Mapping[str, list[Demand]]) -> Project:
        for name, stem in stems.items():
            result.files[pipeline_path(stem)] = pipeline_text(
                tables[name], name, stem, folders[name], links[name], rules.get(name, [])
            )
        try:
            return load_project(root, result.files)
        except ProjectError as error:
            raise ProjectError(
                f"The tables of {file} could not be declared, and nothing was changed. {error}"
            ) from error

    # A new table is first declared without its rules, so that one which cannot run is left out, and named.
    store = Store(replace(Run.start(declared({})), is_dry=is_dry))
    wanted = {name: _wanted(store, name, terms, links[name], name in stems, result) for name, terms in tables.items()}
    if stems:
        declared(wanted)
    result.already += [(name, demand) for name in stems for demand in wanted[name]]
    for name, stem in stems.items():
        result.notes.append(
            f"{name} is new, in {pipeline_path(stem).as_posix()}. It reads the files in {folders[name]}."
        )
    reason = f"{reason} (from the contract {reading.title})" if reason else f"From the contract {reading.title}"
    written = []
    try:
        for folder in () if is_dry else folders.values():
            (root / folder).mkdir(parents=True, exist_ok=True)
        for path, text in () if is_dry else result.files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            written.append(root / path)
            written[-1].write_text(text, encoding="utf-8")
        drafts = [_draft(name, one, reason) for name in tables if name not in stems for one in wanted[name]]
        result.changes = store.set(drafts) if drafts else []
    except BaseException:
        for path in written:
            path.unlink(missing_ok=True)
        raise
    return result


def _stems(project: Project, tables: list[str]) -> dict[str, str]:
    """For each new table, the name of its file, its ingested table and its landing folder."""
    found: dict[str, str] = {}

    def is_free(stem: str) -> bool:
        is_taken = f"bronze.{stem}" in (*tables, *project.tables) or pipeline_path(stem) in map(
            pipeline_path, found.values()
        )
        return not (is_taken or (project.root / pipeline_path(stem)).exists())

    for table in tables:
        found[table] = bare if is_free(bare := table.partition(".")[2]) else first_free(slug(table), is_free)
    return found


def _landing(project: Project, stem: str) -> str:
    """A folder that is no file, and that no other table reads."""
    read = [table.body.path for table in project.stored if isinstance(table.body, Files)]
    for folder in (f"landing/{stem}", f"landing_{stem}"):
        place = project.root / folder
        files = [place / f"a{ending}" for ending in (".csv", ".json", ".jsonl", ".parquet", ".xlsx", ".tsv")]
        is_read = any(would_list(project.root, path, file) for path in read for file in files)
        if not (is_read or place.is_file() or place.parent.is_file()):
            return folder
    raise ProjectError(
        f"Another table would read the files of bronze.{stem} too.", fix="Declare it yourself, and import again."
    )


def _draft(table: str, demand: Demand, reason: str | None = None) -> Draft:
    return Draft(demand.name, table, None, demand.condition, demand.action.value, reason)


def _wanted(store: Store, name: str, terms: Terms, links: list[Link], is_new: bool, result: Import) -> list[Demand]:
    """The rules that the table can take, and that neither its code nor a tag gives it."""
    project, table = store.run.project, store.run.project.tables[name]
    rules = {name_key(rule.name): rule for rule in project.rules_of(table)}
    columns = store.columns[table.name] = judged_columns(store.run, table)
    result.not_carried += differences(project, table, terms, columns)
    if columns is None and terms.properties and not terms.untyped:
        store.columns[table.name] = pa.schema([(one.name, one.dtype or pa.string()) for one in terms.properties])
    result.not_carried += [unlinked(table, link) for link in links if not has_link(rules, link)]
    wanted: dict[str, Demand] = {}
    for demand in terms.demands:
        own, called = rules.get(key := name_key(demand.name)), f'{demand.location}: the rule "{demand.name}"'
        if own and is_the_same(own, table, demand) and (not own.is_stored or own.tag):
            result.already.append((name, demand))
        else:
            try:
                store.tried([_draft(name, demand)])
                if wanted.setdefault(key, demand) is not demand:
                    raise ProjectError(
                        "another rule of the contract has that name, or one too like it.", fix="Rename one."
                    )
            except ProjectError as error:
                result.not_carried.append(f"{called}: {error}")
                continue
            if demand.tag:
                result.not_carried.append(f'{called}: its tag "{demand.tag}". It is given to {name} alone.')
        if demand.is_constraint and not (is_new or (own and isinstance(own.test, Constraint))):
            result.not_carried.append(f"{called}: that it binds other writers, which takes @dq.constraint.")
    named = {name_key(demand.name) for demand in terms.demands}
    if extra := [rule.name for key, rule in rules.items() if rule.is_stored and not rule.tag and key not in named]:
        result.notes.append(
            f"{table.name} keeps stored rules that the contract lacks: {', '.join(extra)}. "
            f"To end one: {retire_command(extra[0], table.name, None)}"
        )
    return list(wanted.values())
