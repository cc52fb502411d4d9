"""Keeping the UI's assets and checks true after work that their own steps did not do."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from dagster import AssetCheckEvaluation, AssetCheckResult, AssetMaterialization

from dq_assets.errors import DqError
from dq_assets.jobs.endings import Visit
from dq_assets.monitoring.findings import Examination
from dq_assets.orchestration.checks import check_result, gate_result
from dq_assets.orchestration.home import home_database, home_folder, open_instance
from dq_assets.orchestration.metadata import outcome_metadata, quarantine_metadata, with_storage
from dq_assets.orchestration.monitor_checks import monitor_results
from dq_assets.orchestration.naming import asset_key
from dq_assets.orchestration.verdicts import verdict_results
from dq_assets.spec.tables import Table
from dq_assets.update.gates import read_gate
from dq_assets.update.runs import Outcome, Run

_LOG = logging.getLogger(__name__)


def table_event(run: Run, table: Table, outcome: Outcome) -> AssetMaterialization:
    return _materialization(run, table.name, table, outcome_metadata(outcome))


def triage_events(run: Run, table: Table) -> list[AssetMaterialization | AssetCheckEvaluation]:
    return [_quarantine_event(run, table), _evaluation(table.name, gate_result(read_gate(run, table)))]


def visit_events(run: Run, visit: Visit) -> Iterator[AssetMaterialization | AssetCheckEvaluation]:
    """What the table's own steps would have reported, had they done a task's work."""
    project, table, outcome = run.project, run.project.tables[visit.table], visit.outcome
    is_done = outcome is not None and outcome.status in ("updated", "unchanged")
    if outcome and is_done and run.lake.open(table.name):
        yield table_event(run, table, outcome)
    if (is_done or not (outcome or visit.gate)) and run.lake.open(table.quarantine_name):
        yield _quarantine_event(run, table)
    standing = run.lake.standing(table.name)
    results = [gate_result(visit.gate)] if visit.gate else []
    if outcome and (verdict := outcome.verdict or (standing.verdict if is_done else None)):
        results += verdict_results(run, table, standing, verdict, outcome)
    checks = [check for check in project.checks_on(table) if check.name in visit.checks]
    results += [check_result(check, visit.checks[check.name], visit.gate) for check in checks]
    yield from (_evaluation(table.name, result) for result in results)


def monitor_events(run: Run, found: Examination) -> list[AssetCheckEvaluation]:
    return [_evaluation(found.table, result) for result in monitor_results(run.project, found)]


def report_monitors(run: Run, found: Examination) -> None:
    """After an incident was decided on."""
    _report(run.project.root, lambda: monitor_events(run, found))


def report_triage(run: Run, table: Table) -> None:
    """For a change made outside any Dagster run."""
    _report(run.project.root, lambda: triage_events(run, table))


def _report(root: Path, read_events: Callable[[], Sequence[AssetMaterialization | AssetCheckEvaluation]]) -> None:
    """The change has committed. After an error it would be made again, and `n = n + 1` would then add two."""
    try:
        events, database = read_events(), home_database(home_folder(root))
        with open_instance(root) as instance, database.explaining() if database else nullcontext():
            for event in events:
                instance.report_runless_asset_event(event)
    except DqError as error:
        _LOG.warning("Warning: the change is made, but Dagster shows it only after the next run. %s", error)


def _quarantine_event(run: Run, table: Table) -> AssetMaterialization:
    return _materialization(run, table.quarantine_name, None, quarantine_metadata(run, table))


def _materialization(run: Run, name: str, table: Table | None, metadata: dict[str, Any]) -> AssetMaterialization:
    """With the data version that the table's own step gives, so that its readers are not taken for stale."""
    snapshot, metadata = run.lake.open(name), with_storage(run.lake, name, table, metadata)
    tags = {"dagster/data_version": snapshot.stamp} if snapshot else None
    return AssetMaterialization(asset_key(name), metadata=metadata, tags=tags)


def _evaluation(table: str, result: AssetCheckResult) -> AssetCheckEvaluation:
    return AssetCheckEvaluation(
        asset_key(table),
        str(result.check_name),
        result.passed,
        result.metadata,
        severity=result.severity,
        description=result.description,
    )
