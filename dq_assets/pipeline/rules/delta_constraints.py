"""Giving a Delta table its constraints, and taking them away, on record."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from dq_assets.errors import WITHHELD, DataError, ProjectError
from dq_assets.pipeline.records import events
from dq_assets.pipeline.rules.constraints import Binding, bindings
from dq_assets.pipeline.runs import Run
from dq_assets.rules.constraints import constraint_key
from dq_assets.spec.tables import Table
from dq_assets.storage.delta import constraints as stored
from dq_assets.storage.delta.constraint_verdicts import Unreadable, with_verdicts
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.system_tables import AUDIT_LOG


def judge_history(
    run: Run, table: Table, target: Snapshot, tested: Sequence[Binding], columns: pa.Schema
) -> Iterator[tuple[pa.RecordBatch, list[pa.Array]]]:
    """The table's rows, with delta-rs's verdict for each binding. NULL fails."""
    try:
        yield from with_verdicts(target, columns, [str(one.text) for one in tested])
    except Unreadable as error:
        why = WITHHELD if run.project.sensitive_in(table) else error
        raise ProjectError(
            f"The constraints of {table.name} cannot be run on its rows: {why}.",
            table.location,
            fix="Make the one at fault an expectation.",
        ) from None


def bind_checks(run: Run, table: Table, target: Snapshot, checks: Sequence[Binding], reason: str | None) -> None:
    """`target` is at a version whose rows are known to pass. Hold the table's lock."""
    clean, upgrade = target.version, stored.upgrade_for_checks(target)
    stored.store_checks(target, {constraint_key(one.name): str(one.text) for one in checks})
    # Another writer takes no lock of ours, and its append does not conflict with a change of properties.
    if (now := run.lake.open(table.name)) and now.version > clean + 1 and not _is_clean(run, table, now, checks):
        for one in checks:
            key = constraint_key(one.name)
            stored.store_checks(now, {key: one.stored}) if one.stored else stored.drop_check(now, key)
        raise DataError(
            f"Another writer has just added rows that break a constraint of {table.name}.", fix="Run again."
        )
    _record(run, table, "constraint_apply", checks, reason, {"protocol_upgrade": upgrade and vars(upgrade)})


def bind_new_table(run: Run, table: Table) -> None:
    """A table that was written afresh gets the constraints that it lacks. None is replaced, and none dropped."""
    state, target = run.lake.state(table.name), run.lake.open(table.name)
    if not (state.is_to_bind and target):
        return
    checks = [
        one for one in bindings(run.project, table, target) if one.state == "pending" and one.text and not one.column
    ]
    if checks and _is_clean(run, table, target, checks):
        bind_checks(run, table, target, checks, None)
    run.lake.save_state(table.name, state.model_copy(update={"is_to_bind": False}))


def follow_schema(run: Run, table: Table, target: Snapshot) -> None:
    """A column stops being NOT NULL in the Delta table when it does in the schema."""
    if eased := [one for one in bindings(run.project, table, target) if one.column and one.rule is None]:
        _record(run, table, "constraint_drop", eased, "the schema no longer requires it", {})
        stored.allow_nulls(target, [str(one.column) for one in eased])


def unbind(run: Run, table: Table, target: Snapshot, binding: Binding, reason: str | None) -> None:
    _record(run, table, "constraint_drop", [replace(binding, text=None)], reason, {})
    if binding.column:
        stored.allow_nulls(target, [binding.column])
    else:
        stored.drop_check(target, constraint_key(binding.name) if binding.rule else binding.name)


def _record(
    run: Run, table: Table, action: str, changed: Sequence[Binding], reason: str | None, details: Mapping[str, object]
) -> None:
    batch = run.lake.state(table.name).checkpoint.batch
    entries = [
        events.audit_row(
            run,
            table,
            batch,
            action,
            reason,
            {"name": one.name, **details},
            before={one.name: one.stored},
            after={one.name: one.text},
        )
        for one in changed
    ]
    run.lake.log(AUDIT_LOG, entries)


def _is_clean(run: Run, table: Table, target: Snapshot, checks: Sequence[Binding]) -> bool:
    judged = judge_history(run, table, target, checks, target.select(target.schema.names[-1:]))
    return not any(passed.false_count for _, verdicts in judged for passed in verdicts)
