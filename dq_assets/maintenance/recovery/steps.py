"""The steps of `dq recover`, in an order that a crash cannot spoil.

The system tables come first, since the ledger says what the others must have. Each table then gets one batch that
restores what can be found, and is built again from its source where that is not all. No data file is removed.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from dq_assets.audit.reconcile import Difference, reconcile
from dq_assets.errors import DqError
from dq_assets.maintenance.recovery.system_tables import damaged_system_tables, restore_system_table
from dq_assets.maintenance.recovery.tables import make_readable, plan_restoration, recount, restore
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.quarantine.selection import verify_reason
from dq_assets.spec.places import Place
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.delta.damage import DAMAGED, RECOVER, Damaged
from dq_assets.storage.files import remove_files
from dq_assets.storage.lake import MONITORS, OUT_OF_SERVICE, Lake, format_file
from dq_assets.storage.rule_log import lost_changes, read_rulebook
from dq_assets.storage.staging import LOST
from dq_assets.storage.system_tables import AUDIT_LOG, BOOKKEEPING, RULES

Action = Literal["none", "needed", "restored", "rebuilt", "blocked", "stopped"]
_OR_ACCEPT = f"Or go on with that loss: {RECOVER} --accept-loss"


@dataclass
class Recovery:
    table: str
    action: Action = "none"
    """`needed` in a dry run."""
    problems: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    """What was given up or, if it stopped, would have to be."""
    notes: list[str] = field(default_factory=list)
    error: str | None = None


def renew_format(storage: Place) -> None:
    """Nothing else of the lake can be read while the file with its format is damaged."""
    try:
        Lake(storage)
    except Damaged:
        remove_files([format_file(storage)])


def recover(run: Run, names: Sequence[str], reason: str | None, accept_loss: bool = False) -> list[Recovery]:
    """Of these tables and those that they read, or of all. No table updates meanwhile."""
    verify_reason(reason, run)
    project, lake = run.project, run.lake
    named = [project.find(name) for name in names]
    wanted = {one.name for table in named for one in (table, *project.gated(table.reads))}
    tables = [table for table in project.stored if table.name in wanted or not names]
    if not lake.root.is_dir():
        return [Recovery(table.name) for table in tables]
    with ExitStack() as locks:
        for name in (MONITORS, *(table.name for table in reversed(project.stored))):
            locks.enter_context(lake.lock(name, on_wait=partial(run.progress, name, "waiting for another run")))
        damaged = damaged_system_tables(lake)
        system = {name: Recovery(name, "needed", [f"{problem}."]) for name, problem in damaged.items()}
        for one in () if run.is_dry else system.values():
            _recover_system_table(lake, accept_loss, one)
        results: list[Recovery] = []
        for table in tables:
            run.progress(table.name, "checking")
            result = Recovery(table.name, problems=[_sentence(one) for one in _differences(run, table)])
            above = {one.name for one in project.gated(table.reads)}
            if result.problems and run.is_dry:
                result.action = "needed"
            elif result.problems:
                result.action = "stopped"
                stopped = next((one for one in results if one.error and one.table in above), None)
                if stopped:
                    result.action, result.error = stopped.action, f"It waits for {stopped.table}. Then recover again."
                else:
                    _try(run, table, reason, accept_loss, result, system)
            if result.action in ("none", "restored") and not run.is_dry:
                _reopen_gate(run, table)
            results.append(result)
        for one in (one for one in system.values() if one.action == "restored"):
            details = {"problems": one.problems, "lost": one.lost}
            lake.log(AUDIT_LOG, [events.audit_row(run, one.table, None, "recover", reason, details)])
    return [*results, *system.values()]


def _recover_system_table(lake: Lake, accept_loss: bool, result: Recovery) -> None:
    name = result.table
    restore_system_table(lake, name)
    if name == RULES and (lost := lost_changes(lake, read_rulebook(lake))):
        result.lost = [f"the last change of a stored rule of {', '.join(lost)}"]
        if not accept_loss:
            result.action = "stopped"
            result.error = f"It would lose {result.lost[0]}. Set that again with dq rules set. {_OR_ACCEPT}"
            return
        remove_files([lake.rule_changes])
    result.action = "restored"


def _try(
    run: Run, table: Table, reason: str | None, accept_loss: bool, result: Recovery, system: dict[str, Recovery]
) -> None:
    try:
        for log in (log for log in BOOKKEEPING if log not in system and restore_system_table(run.lake, log)):
            system[log] = Recovery(log, "restored", ["It lacked rows that its files still had."])
        _recover_table(run, table, reason, accept_loss, result)
    except DqError as error:
        if isinstance(error, OUT_OF_SERVICE):
            raise
        result.action, result.error = "stopped", str(error)


def _recover_table(run: Run, table: Table, reason: str | None, accept_loss: bool, result: Recovery) -> None:
    lake = run.lake
    run.progress(table.name, "looking for its rows")
    make_readable(run, table)
    if plan := plan_restoration(run, table):
        result.lost = plan.losses
        if plan.losses and not accept_loss:
            result.error = (
                f"It would lose {'; and '.join(plan.losses)}. Put back the damaged files from a backup, or the landed "
                f"files that it names, and recover again. {_OR_ACCEPT}"
            )
            return
        restore(run, table, plan, reason, result.problems)
    result.action, left = "restored", _differences(run, table)
    if table.kind is Kind.INGESTED and any(one.about != "files" for one in left):
        recount(run, table)
    elif left and table.kind is not Kind.INGESTED:
        run.progress(table.name, "building it again")
        request = Request(full_refresh=True, reason=f"dq recover: {reason}", is_by_user=accept_loss)
        outcome = update_table(run, table, replace(request, drop_decisions=bool(result.lost)))
        if outcome.status == "blocked":
            is_due = lake.state(table.name).contents.is_to_rebuild
            then = "the next dq run builds it again" if is_due else "recover again"
            result.action, result.error = "blocked", f"{outcome.error} Once that gate is open, {then}."
            return
        if outcome.error:
            raise outcome.error
        if outcome.status == "unchanged":
            result.action, result.error = "blocked", f"{' '.join(outcome.notes)} The next dq run builds it again."
            return
        result.action, result.notes = "rebuilt", outcome.notes
    if left and (left := _differences(run, table)):
        fix = f"To load its files afresh, delete {lake.path(table.name)} and run: dq run --full-refresh"
        result.action = "stopped"
        result.error = f"{_sentence(left[0])} {fix if table.kind is Kind.INGESTED else 'Restore it from a backup.'}"


def _reopen_gate(run: Run, table: Table) -> None:
    """Of a sound table, as far as damage has closed it. Only an update can tell what a lost state had."""
    state = run.lake.state(table.name)
    if state.failure and state.failure.kind == LOST:
        update_table(run, table, Request())
    elif state.failure and state.failure.kind == DAMAGED:
        run.lake.save_state(table.name, state.model_copy(update={"failure": None}))


def _differences(run: Run, table: Table) -> list[Difference]:
    """Other writers may add rows, and a recovery is not the one to remove them."""
    return [one for one in reconcile(run, table).differences if one.about != "other writers"]


def _sentence(difference: Difference) -> str:
    return f"Batch {difference.batch}: {difference.message}."
