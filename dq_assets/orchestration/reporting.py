"""Keeping the UI's quarantine and gate true after a change that was no update."""

from dagster import AssetCheckEvaluation, AssetMaterialization

from dq_assets.orchestration.checks import gate_result
from dq_assets.orchestration.home import open_instance
from dq_assets.orchestration.metadata import outcome_metadata, quarantine_metadata, with_storage
from dq_assets.orchestration.naming import asset_key
from dq_assets.spec.rules import GATE
from dq_assets.spec.tables import Table
from dq_assets.update.gates import read_gate
from dq_assets.update.runs import Outcome, Run


def table_event(run: Run, table: Table, outcome: Outcome) -> AssetMaterialization:
    metadata = with_storage(run.lake, table.name, table, outcome_metadata(outcome))
    return AssetMaterialization(asset_key(table.name), metadata=metadata)


def triage_events(run: Run, table: Table) -> list[AssetMaterialization | AssetCheckEvaluation]:
    metadata = with_storage(run.lake, table.quarantine_name, None, quarantine_metadata(run, table))
    gate = gate_result(read_gate(run, table))
    return [
        AssetMaterialization(asset_key(table.quarantine_name), metadata=metadata),
        AssetCheckEvaluation(asset_key(table.name), GATE, gate.passed, gate.metadata, description=gate.description),
    ]


def report_triage(run: Run, table: Table) -> None:
    """For a change made outside any Dagster run."""
    with open_instance(run.project.root) as instance:
        for event in triage_events(run, table):
            instance.report_runless_asset_event(event)
