"""The commands that run a project: run and replay."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dq_assets.alerts.background_delivery import Courier
from dq_assets.cli import reports
from dq_assets.cli.alerting import delivering
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import NOTHING_CHANGED
from dq_assets.declare.loader import load_project
from dq_assets.engines.duckdb.selection import parse_where
from dq_assets.errors import ProjectError, StorageError
from dq_assets.orchestration.launcher import Report, launch
from dq_assets.pipeline.runs import Request, Run
from dq_assets.pipeline.stored_rules import stranded_rules
from dq_assets.quarantine.replay import replay_table
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.storage.rule_log import read_rulebook


def run(terminal: Terminal, root: Path, names: list[str], request: Request) -> int:
    if request.quarantine_failures and not (names and (request.reason or "").strip()):
        raise ProjectError(
            '--quarantine-failures needs a table and a reason: dq run TABLE --quarantine-failures --reason "..."'
        )
    if request.drop_decisions and not (request.full_refresh and (request.reason or "").strip()):
        raise ProjectError('--drop-decisions needs --full-refresh and --reason "...". Add them.')
    project = load_with_warnings(terminal, root)
    named = {project.find(name).name for name in names}
    tables = [table for table in project.stored if not named or table.name in named]
    if request.full_refresh:
        tables = project.with_streaming_descendants(tables)
    with delivering(terminal, project) as courier:
        report = launch_and_print(terminal, project, "update", tables, request, courier)
        terminal.json(reports.run_json(project, report))
    return report.exit_status


def replay(terminal: Terminal, root: Path, name: str, request: Request, dry_run: bool) -> int:
    project = load_with_warnings(terminal, root)
    table = project.find(name)
    if request.where is not None:
        parse_where(request.where)
    if dry_run:
        outcome = replay_table(replace(Run.start(project), is_dry=True), table, request)
        report = Report(None, [outcome], {}, {})
        reports.print_replay(terminal, project, report)
        terminal.say(f"\n{NOTHING_CHANGED}", "yellow")
        terminal.json(reports.replay_json(project, report))
        return report.exit_status
    with delivering(terminal, project) as courier:
        report = launch_and_print(terminal, project, "replay", [table], request, courier)
        terminal.json(reports.replay_json(project, report))
    return report.exit_status


def load_with_warnings(terminal: Terminal, root: Path) -> Project:
    run = Run.start(load_project(root))
    warnings = list(run.project.warnings)
    with suppress(StorageError):
        warnings += stranded_rules(run.project, read_rulebook(run.lake))
    for warning in warnings:
        terminal.warn(f"Warning: {warning}")
    return run.project


def launch_and_print(
    terminal: Terminal,
    project: Project,
    action: str,
    tables: list[Table],
    request: Request,
    courier: Courier | None = None,
) -> Report:
    with terminal.progress() as progress:
        report = launch(project, action, tables, request, progress, courier)
    (reports.print_run if action == "update" else reports.print_replay)(terminal, project, report)
    return report
