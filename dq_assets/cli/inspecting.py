"""The commands that change no table: validate and sql."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import pyarrow as pa

from dq_assets.alerts.thresholds import threshold_tests
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import cell
from dq_assets.declare.loader import load_project
from dq_assets.jobs.validation import setup_warnings
from dq_assets.pipeline import validation
from dq_assets.pipeline.queries import run_query
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.values import plain

_SHOWN_ROWS = 200


def validate(terminal: Terminal, root: Path) -> int:
    from dq_assets.governance.rule_validation import store_findings
    from dq_assets.monitoring.validation import validate_monitors
    from dq_assets.orchestration.definitions import definitions_of
    from dq_assets.orchestration.observer import Observer

    project = load_project(root)
    definitions_of(project, Observer())
    run = Run.start(project)
    findings = validation.validate(run, threshold_tests(project), partial(validate_monitors, run))
    of_store = store_findings(run)
    findings.errors += of_store.errors
    findings.warnings += [*of_store.warnings, *setup_warnings(project)]
    for warning in findings.warnings:
        terminal.warn(f"Warning: {warning}")
    for error in findings.errors:
        terminal.warn(error, "red")
    rules = sum(len(table.rules) for table in run.project.tables.values())
    if not findings.errors:
        counts = f"tables: {len(project.stored)}, rules: {rules}, checks: {len(project.checks)}"
        if foreign := len(project.monitors) - len(project.stored):
            counts += f", monitored tables of others: {foreign}"
        terminal.say(f"{project.name} is valid ({counts}).", "green")
    terminal.json(
        {"valid": not findings.errors, "tables": [table.name for table in project.stored], **asdict(findings)}
    )
    return 2 if findings.errors else 0


def sql(terminal: Terminal, root: Path, query: str) -> int:
    rows = print_query(terminal, load_project(root), query)
    if terminal.as_json:
        terminal.json(plain(rows.to_pylist(maps_as_pydicts="lossy")))
    return 0


def print_query(terminal: Terminal, project: Project, query: str) -> pa.Table:
    rows = run_query(Run.start(project), query)
    shown = rows.slice(0, _SHOWN_ROWS).to_pylist(maps_as_pydicts="lossy")
    terminal.table(rows.column_names, [[cell(value) for value in row.values()] for row in shown])
    if not 0 < rows.num_rows <= _SHOWN_ROWS:
        terminal.say(
            f"({len(shown)} of {rows.num_rows:,} rows; --json gives them all)" if shown else "(no rows)", "dim"
        )
    return rows
