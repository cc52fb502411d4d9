"""A project's folder as its spec."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from dq_assets.declare import graph, options
from dq_assets.declare.changes import verify_changes
from dq_assets.declare.copies import change_feeds, with_snapshot_copies
from dq_assets.declare.declarations import Call
from dq_assets.declare.event_log import verify_logged
from dq_assets.declare.flows import with_streams
from dq_assets.declare.folders import verify_folders, with_folders
from dq_assets.declare.lakeflow.api import PREFIX
from dq_assets.declare.lakeflow.configuration import verify_configuration
from dq_assets.declare.lakeflow.dbutils import Secrets
from dq_assets.declare.lakeflow.inputs import InputTables
from dq_assets.declare.lakeflow.linker import PythonLinker, declared_names
from dq_assets.declare.lakeflow.runtime import Runtime
from dq_assets.declare.monitors import with_monitors
from dq_assets.declare.names import Names
from dq_assets.declare.outside_tables import outside_tables
from dq_assets.declare.paths import Paths, verify_paths
from dq_assets.declare.python.bodies import locate_text
from dq_assets.declare.python.files import run_pipelines
from dq_assets.declare.python.hooks import HOOK, read_hooks
from dq_assets.declare.python.imports import Imports
from dq_assets.declare.sensitivity import redacted, with_sensitive
from dq_assets.declare.sinks import verify_sinks, with_outboxes
from dq_assets.declare.skipped_changes import with_skipped_changes
from dq_assets.declare.sql.linker import link, read_sql_files
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.wording import in_sql_words, reword_for_sql
from dq_assets.declare.tables import DATASETS, TableReader
from dq_assets.declare.value_formats import verify_forms
from dq_assets.declare.view_limits import verify_views
from dq_assets.declare.yaml.alerts import read_alerts
from dq_assets.declare.yaml.config import Config, read_config
from dq_assets.declare.yaml.destinations import read_destinations
from dq_assets.declare.yaml.document import Document
from dq_assets.declare.yaml.jobs import read_jobs, with_tasks
from dq_assets.declare.yaml.recipients import read_recipients
from dq_assets.declare.yaml.variables import secrets_in, verify_no_lake_left, verify_no_variable
from dq_assets.errors import Location, ProjectError
from dq_assets.process_state import borrowed_process
from dq_assets.spec.alerts import Alert, When
from dq_assets.spec.files import Files
from dq_assets.spec.places import place_at, verify_address
from dq_assets.spec.project import Maintenance, Project
from dq_assets.spec.rules import Check, Condition
from dq_assets.sql.parse.parser import Subject


def load_project(root: Path, unwritten: Mapping[Path, str] | None = None) -> Project:
    """Reads dq.yaml and runs the pipeline files afresh. Raises `ProjectError` for any mistake that needs no data.

    `unwritten` has the text of more Python files, with schemas in DDL, by their paths in the project.
    """
    config, document = read_config(root)
    runtime = Runtime(Imports(root), config.configuration, config.timezone, config.name, config.pipelines)
    secrets = runtime.dbutils.secrets
    secrets.masks |= secrets_in(document.values)
    try:
        with borrowed_process, runtime.active():
            project = _load(root, config, document, unwritten or {}, runtime)
    except ProjectError as error:
        error.reword(secrets.masked)
        reword_for_sql(error)
        raise
    project = replace(project, masked=secrets.masked)
    warnings = tuple(secrets.masked(in_sql_words(warning)) for warning in project.warnings)
    return replace(project, warnings=warnings, own_modules=runtime.running, module_files=runtime.imports.files)


def load_settings(root: Path) -> Project:
    """A project with no table, whose jobs and alerts say only whom they tell. Little in it can be wrong."""
    config, document = read_recipients(root)
    alerts = tuple(Alert(name, When.UNHEALTHY, tuple(given.notify)) for name, given in config.alerts.items())
    return replace(_settings(root, config, document), alerts=alerts)


def _load(root: Path, config: Config, document: Document, unwritten: Mapping[Path, str], runtime: Runtime) -> Project:
    settings = _settings(root, config, document)
    verify_configuration(config, document)
    verify_folders(root, config, document)
    pipelines = with_outboxes(run_pipelines(root, unwritten, runtime), runtime)
    warnings = list(pipelines.warnings)
    statements = read_sql_files(root, config, warnings, runtime.with_functions)
    declared = [
        *declared_names(pipelines.calls),
        *((one.name, one.kind) for one in statements if isinstance(one, Dataset)),
    ]
    paths = Paths(config.paths)
    names = Names(config.default_schema, [name for name, _ in declared], config.name, outside=paths.names)
    reader = TableReader(pipelines, names, warnings, paths, runtime.with_functions)
    views = {name.lower() for name, kind in declared if kind == "temporary_view" and "." not in name}
    python = PythonLinker(pipelines, runtime, InputTables(names, paths, views, warnings), warnings)
    tables, checks, monitors = [], [], list[tuple[Call, str]]()
    decorated: dict[object, list[Call]] = {}
    for call in (call for call in pipelines.calls if call.name != HOOK):
        if call.function is not None:
            decorated.setdefault(_innermost(call.function), []).insert(0, call)
        elif call.name.startswith(PREFIX):
            python.add_call(call)
        elif call.name == "ingest":
            tables.append(reader.ingested(call))
        elif call.name == "monitor":
            monitors.append((call, ""))
        else:
            checks.append(_read_check(call, reader))
    for calls in decorated.values():
        python.add_function(calls)
    in_python, statements = python.calls, [*statements, *python.statements]
    keys = dict(reader.keys_of(calls) for calls in in_python if any(call.name in DATASETS for call in calls))
    declarations = [*python.inputs.calls, *in_python, *link(statements, reader.names, keys, warnings)]
    for calls in sorted(declarations, key=lambda calls: all(call.name != "append_flow" for call in calls)):
        if any(call.name == "append_flow" for call in calls):
            reader.append_flow(calls)
        else:
            tables.append(reader.table(calls))
            monitors += [(call, tables[-1].name) for call in reversed(calls) if call.name == "monitor"]
    reader.verify_targets(tables)
    tables = with_skipped_changes(tables, names.default_schema)
    tables += list(change_feeds(tables, lambda name: bool(paths.table(names.in_full(name)))))
    tables = [*with_folders(tables, pipelines, names), *outside_tables(tables, checks, reader, document)]
    if not tables and not monitors:
        raise ProjectError(
            "The project declares no table.",
            Location("dq.yaml", 1),
            fix='Put dq.ingest("bronze.NAME", "landing/NAME") in pipelines/NAME.py, or '
            "CREATE STREAMING TABLE in pipelines/NAME.sql.",
        )
    for table in tables:
        if isinstance(table.body, Files):
            fix = 'Write the path out or, in Python, take it from os.environ["{}"].'
            verify_no_variable(root, table.body.path, f"The path of {table.name}", fix, table.location)
    project = replace(settings, tables=graph.in_order(tables), checks=tuple(checks))
    _refuse_secrets_in_rules(project, runtime.dbutils.secrets)
    verify_views(project)
    verify_sinks(project)
    graph.verify_names(project, reader.names)
    project = with_streams(with_snapshot_copies(project, reader.snapshot_clauses))
    reader.warnings += verify_changes(project, reader.snapshot_clauses)
    project = with_sensitive(with_monitors(project, monitors, reader, config.monitoring, document))
    read_query = partial(_read_query, project, reader)
    jobs = {
        name: with_tasks(job, config.jobs[name], project, document, read_query) for name, job in project.jobs.items()
    }
    alerts = read_alerts(config.alerts, project, document, read_query)
    verify_logged(reader.names.logged, project)
    found = (*reader.warnings, *project.warnings, *verify_forms(project), *graph.idle_rules(project))
    return replace(project, jobs=jobs, alerts=alerts, hooks=read_hooks(pipelines, runtime), warnings=found)


def _settings(root: Path, config: Config, document: Document) -> Project:
    verify_address(config.storage, "storage", document.at("storage"))
    verify_no_variable(root, config.storage, '"storage"', 'Write a variable as "${{{}}}".', document.at("storage"))
    verify_paths(config.paths, document)
    verify_no_lake_left(root, document.values.get("storage"), document.at("storage"))
    return Project(
        name=config.name,
        root=root,
        storage=place_at(root, config.storage),
        timezone=config.timezone,
        default_schema=config.default_schema,
        schedule=config.schedule,
        sensor_interval=config.sensor_interval,
        tables={},
        destinations=read_destinations(config.destinations, document),
        jobs=read_jobs(config.jobs, config.destinations, document),
        dagster_url=config.dagster_url,
        engine=config.engine,
        memory_limit=config.memory_limit,
        maintenance=Maintenance(config.maintenance.schedule, config.maintenance.keep),
    )


def _refuse_secrets_in_rules(project: Project, secrets: Secrets) -> None:
    for table in project.tables.values():
        for rule in table.rules:
            if isinstance(rule.test, Condition) and secrets.are_in(rule.test.sql):
                raise ProjectError(
                    f'rule "{rule.name}" on {table.name} has a secret, and the text of each rule is kept in the lake.',
                    rule.location,
                    fix="Use the secret in the table's query or in a UDF, and test the result.",
                )


def _innermost(function: object) -> object:
    """A user's own decorator between two of ours must not part a table from its rules."""
    return _innermost(function.__wrapped__) if hasattr(function, "__wrapped__") else function


def _read_check(call: Call, reader: TableReader) -> Check:
    given = options.read_options(options.CheckOptions, call, reader.pipelines.locate(call.site), reader.warnings)
    location = locate_text(given.query, call.site, reader.pipelines)
    sql, reads = reader.query(given.query, Subject(f'check "{given.name}"', location))
    return Check(given.name, reader.names.qualified(given.on, location), sql, reads, given.blocking, location)


def _read_query(project: Project, reader: TableReader, sql: str, label: str, location: Location) -> Check:
    subject = Subject(label, location)
    sql, reads = reader.query(sql, subject)
    graph.verify_reads(reads, sql, subject, project, reader.names)
    return redacted(Check("", "", sql, reads, False, location, label=label), project.sensitive)
