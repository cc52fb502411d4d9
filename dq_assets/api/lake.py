"""Recovery, erasure and renaming, of which Dagster and the destinations have to be told."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dq_assets.api.context import Context
from dq_assets.maintenance.recovery.steps import renew_format
from dq_assets.operations import maintenance, moves
from dq_assets.orchestration.assets.events import report_changes
from dq_assets.orchestration.instance.erasure import redact_home
from dq_assets.pipeline.runs import Run


def recover(
    context: Context, names: Sequence[str], reason: str | None, accept_loss: bool, dry_run: bool
) -> maintenance.RecoveryResult:
    project = context.load()
    if reason and not dry_run:
        renew_format(project.storage)
    run = replace(Run.start(project, progress=context.progress), is_dry=dry_run)
    result = maintenance.recover(run, names, reason, accept_loss)
    if result.changed:
        report_changes(run, result.changed)
        context.alert_on_change(run)
    return result


def forget(context: Context, name: str, where: str, reason: str | None, dry_run: bool) -> maintenance.ForgetResult:
    run = context.start(dry_run)
    result = maintenance.forget(run, name, where, reason, partial(redact_home, context.root))
    report_changes(run)
    context.alert_on_change(run)
    return result


def rename(context: Context, old: str, new: str, reason: str | None, dry_run: bool) -> moves.RenameResult:
    result = moves.rename(run := context.start(dry_run), old, new, reason)
    if not dry_run:
        # The table's stored rules and columns are now those that it has brought along.
        report_changes(run := Run.start(run.project), [result.renamed_to])
        context.alert_on_change(run)
    return result


def drop(context: Context, name: str, reason: str | None, dry_run: bool) -> moves.DropResult:
    result = moves.drop(run := context.start(dry_run), name, reason)
    context.alert_on_change(run)
    return result
