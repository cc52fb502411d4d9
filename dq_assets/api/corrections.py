"""Recalls and corrections, of which Dagster and the destinations have to be told."""

from collections.abc import Sequence

from dq_assets.api.context import Context
from dq_assets.operations import corrections
from dq_assets.operations import recall as recalls
from dq_assets.orchestration.assets.events import report_changes
from dq_assets.orchestration.launcher import launch
from dq_assets.pipeline.runs import Outcome, Request
from dq_assets.spec.tables import Table


def recall(context: Context, name: str, undo: bool, reason: str | None, dry_run: bool) -> recalls.RecallResult:
    run = context.start(dry_run)

    def publish(bronze: Sequence[Table], readers: Sequence[Table]) -> list[Outcome]:
        report_changes(run, [table.name for table in bronze])
        with context.delivering(run.project) as courier:
            return (
                launch(run.project, "update", readers, Request(), context.progress, courier).outcomes if readers else []
            )

    result = recalls.recall(run, name, reason, undo, publish)
    context.alert_on_change(run)
    return result


def correct(
    context: Context, name: str, where: str, assignments: Sequence[str], reason: str | None, dry_run: bool, unmask: bool
) -> corrections.CorrectionResult:
    run = context.start(dry_run)
    result = corrections.correct(run, name, where, assignments, reason, unmask)
    if result.corrected:
        report_changes(run, [result.table])
        context.alert_on_change(run)
    return result
