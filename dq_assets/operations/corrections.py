"""Correcting the rows that a table has written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dq_assets.operations.results import Result
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.correct import correct as correct_rows
from dq_assets.quarantine.selection import without_literals


@dataclass(frozen=True)
class CorrectionResult(Result):
    """The result of `dq correct`."""

    table: str
    corrected: int
    changes: list[dict[str, Any]]
    """For the first rows, each column that was set, with its value before and after."""
    notes: list[str]
    dry_run: bool


def correct(
    run: Run, name: str, where: str, assignments: Sequence[str], reason: str | None, unmask: bool = False
) -> CorrectionResult:
    table = run.project.find(name)
    sensitive = run.project.sensitive_in(table)
    with without_literals([where, *assignments], sensitive):
        done = correct_rows(run, table, where, assignments, reason)
    shown = done if unmask else done.masked(sensitive)
    return CorrectionResult(table.name, shown.corrected, shown.changes, shown.notes, run.is_dry)
