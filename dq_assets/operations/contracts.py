"""Exporting and importing data contracts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dq_assets.errors import ProjectError
from dq_assets.governance.contracts import exporter, importer
from dq_assets.governance.rule_validation import read_action, takes_rules
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.runs import Run


@dataclass(frozen=True)
class ContractExport(Result):
    """The result of `dq rules export`."""

    file: Path | None
    tables: list[str]
    rules: int
    not_carried: list[str]
    """What the standard cannot hold."""
    contract: dict[str, Any]
    text: str = field(metadata=NOT_IN_JSON, repr=False)
    """The contract as YAML."""


@dataclass(frozen=True)
class ImportedRule:
    name: str
    condition: str | None
    action: str | None
    table: str | None
    change: str
    """What became of the stored rule, or "declared" for one that the table has from its code or a tag."""


@dataclass(frozen=True)
class ContractImport(Result):
    """The result of `dq rules import`."""

    rules: list[ImportedRule]
    files: list[Path]
    """The pipelines of new tables, by their paths in the project."""
    not_carried: list[str]
    notes: list[str]
    dry_run: bool


def export_contract(run: Run, names: Sequence[str], out: Path | None, force: bool, version: str) -> ContractExport:
    if out and (out.is_dir() or not out.parent.is_dir()):
        raise ProjectError(f"{out} cannot be written.", fix="Name a file in a folder that is there.")
    if out and out.exists() and not force:
        fix = "Name another file, or add --force to replace it."
        raise ProjectError(f"{out} already exists.", fix=fix, code="file_exists")
    named = {takes_rules(run.project, name).name for name in names}
    tables = [one for one in run.project.ruled if one.name in named or not named]
    if not tables:
        raise ProjectError(
            "The project has only ingested tables, which have no rules.", fix="Declare one that reads them."
        )
    found = exporter.export_contract(run, tables, version)
    if out:
        out.write_text(found.text, encoding="utf-8")
    return ContractExport(out, [one.name for one in tables], found.rules, found.not_carried, found.contract, found.text)


def import_contract(
    root: Path, file: Path, table: str | None, action: str | None, reason: str | None, dry_run: bool
) -> ContractImport:
    found = importer.import_contract(
        root, file, table, None if action is None else read_action(action), reason, dry_run
    )
    return import_result(found, dry_run)


def import_result(found: importer.Import, dry_run: bool) -> ContractImport:
    rules = [
        ImportedRule(one.entry.name, one.entry.condition, one.entry.action, one.entry.table_name, one.status)
        for one in found.changes
    ]
    rules += [
        ImportedRule(one.name, one.condition, one.action.value, table, "declared") for table, one in found.already
    ]
    notes = [*found.notes, *dict.fromkeys(note for change in found.changes for note in change.notes)]
    return ContractImport(rules, list(found.files), found.not_carried, notes, dry_run)
