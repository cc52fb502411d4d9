"""Recalling a delivery, and taking that through the tables downstream."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dq_assets.errors import DqError
from dq_assets.maintenance.net_changes import NetChanges
from dq_assets.maintenance.scratch_lake import on_a_copy
from dq_assets.operations.results import Result
from dq_assets.operations.runs import readers_of
from dq_assets.pipeline.ingestion.recall import recall_deliveries, tables_of_delivery
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Outcome, Request, Run, Status
from dq_assets.quarantine.selection import verify_reason
from dq_assets.spec.tables import Table

Publish = Callable[[Sequence[Table], Sequence[Table]], Sequence[Outcome]]
"""Is given the ingested tables that have changed, and updates the tables downstream of them."""


@dataclass(frozen=True)
class TableRecall:
    table: str
    removed: int
    restored: int
    """A row that has changed counts as removed, and as restored."""
    status: Status
    notes: list[str]
    error: str | None = None
    error_details: DqError | None = None


@dataclass(frozen=True)
class RecallResult(Result):
    """The result of `dq recall`. A table that has failed or is blocked is a failure, and the next run finishes it."""

    deliveries: list[str]
    tables: list[TableRecall]
    undo: bool
    dry_run: bool

    @property
    def failures(self) -> list[DqError]:
        return [one.error_details for one in self.tables if one.error_details]


def recall(run: Run, name: str, reason: str | None, undo: bool, publish: Publish) -> RecallResult:
    """A dry run does it all on a copy of the lake, and does not `publish`."""
    verify_reason(reason, run)
    bronze = list({table.name: table for table in tables_of_delivery(run, name, undo)}.values())
    readers = readers_of(run.project, *bronze)
    if not run.is_dry:
        return RecallResult(*_recall(run, name, reason, undo, readers, lambda: publish(bronze, readers)), undo, False)
    with on_a_copy(run, [*bronze, *readers]) as trial:

        def update() -> list[Outcome]:
            return [update_table(trial, trial.project.tables[table.name], Request()) for table in readers]

        return RecallResult(*_recall(trial, name, "a preview", undo, readers, update), undo, True)


def _recall(
    run: Run, name: str, reason: str | None, undo: bool, readers: list[Table], update: Callable[[], Sequence[Outcome]]
) -> tuple[list[str], list[TableRecall]]:
    changes = NetChanges(run, readers)
    done = recall_deliveries(run, name, reason, undo)
    tables = [TableRecall(one.table, one.removed, one.restored, "updated", one.notes) for one in done]
    outcomes = {outcome.table: outcome for outcome in update()}
    for table in readers:
        outcome = outcomes.get(table.name) or Outcome(table.name, "failed", error=_not_updated(table))
        # A copy has no traceback, whose frames would keep the tables open.
        error = str(outcome.error) if outcome.error else None, copy.copy(outcome.error)
        tables.append(TableRecall(table.name, *changes.count(table), outcome.status, outcome.notes, *error))
    return list(dict.fromkeys(delivery for one in done for delivery in one.deliveries)), tables


def _not_updated(table: Table) -> DqError:
    return DqError(f"The update of {table.name} did not end.", fix=f"Run: dq run {table.name}")
