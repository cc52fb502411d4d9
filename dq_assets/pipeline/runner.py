"""One table's update, from taking its lock to recording how it ended."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dq_assets.declare.sql.wording import in_words_of, reword_for_sql
from dq_assets.engines.layout import Retyped
from dq_assets.errors import WITHHELD, DqError, ProjectError, StorageError
from dq_assets.pipeline.bad_messages import advise_on_messages
from dq_assets.pipeline.flows.checkpoints import naming_advice
from dq_assets.pipeline.flows.inputs import with_flows
from dq_assets.pipeline.gates.gate import Blocked, read_gate
from dq_assets.pipeline.inferred_types.changes import may_have_settled_types
from dq_assets.pipeline.ingestion.counting_columns import as_counted
from dq_assets.pipeline.ingestion.readers import is_named_by
from dq_assets.pipeline.ingestion.update import update_ingested
from dq_assets.pipeline.integrity.verification import Examined, Mend, changing_verified, recover_verified
from dq_assets.pipeline.moves.departed import refuse_to_forsake
from dq_assets.pipeline.moves.journal import refuse_half_moved
from dq_assets.pipeline.moves.own_files import hand_over_files, refuse_before_handover
from dq_assets.pipeline.records import events
from dq_assets.pipeline.records.usage import record_usage, usage_row
from dq_assets.pipeline.rules.constraints import as_stored, binding_notes
from dq_assets.pipeline.rules.delta_constraints import bind_new_table, follow_schema
from dq_assets.pipeline.rules.history import with_rules_on_record
from dq_assets.pipeline.runs import Outcome, Request, Run
from dq_assets.pipeline.sensitive_names import absence_notes, refuse_unproven_partitions
from dq_assets.pipeline.sinks.sending import open_record, send_rows
from dq_assets.pipeline.stages import RuleFailed
from dq_assets.pipeline.start import Input, Start
from dq_assets.pipeline.streaming import update_streaming
from dq_assets.pipeline.views.current_files import Shown, shown_now
from dq_assets.pipeline.views.refresh import update_materialized
from dq_assets.pipeline.withdrawals.partners import may_have_recalled_types
from dq_assets.sources.live_rows import LiveRows, read_live_rows
from dq_assets.spec.columns import PROVENANCE
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import metering
from dq_assets.storage.delta.damage import DAMAGED, Damaged
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import Cause, Checkpoint, Counts, Verdict
from dq_assets.storage.system_tables import EVENT_LOG, METRICS, SCHEMAS


def update_table(run: Run, table: Table, request: Request) -> Outcome:
    """A failure or a closed gate is an outcome, and is not raised."""

    def update(start: Start) -> Outcome:
        sent = open_record(start, request) if table.sink and not run.is_dry else None
        if table.kind is Kind.INGESTED:
            outcome = update_ingested(start)
        else:
            asked = request
            if start.fault and not request.full_refresh:
                asked = replace(request, full_refresh=True, reason=f"{start.fault}.", is_by_user=False)
            outcome = (_update_streaming if table.kind is Kind.STREAMING else update_materialized)(start, asked)
            outcome.notes += [f"{start.fault}, so it has been built afresh."] if start.fault else []
        # An erasure must not wait for a server.
        if sent and request.is_by_user:
            outcome.notes += send_rows(run, table, sent)
        if outcome.status == "unchanged" and start.state.failure:
            run.lake.save_state(table.name, run.lake.state(table.name).model_copy(update={"failure": None}))
        if table.sensitive and outcome.status == "updated" and (written := run.lake.open(table.name)):
            snapshots = [written, *(one.snapshot for one in start.inputs.values())]
            outcome.notes += absence_notes(table, [name for one in snapshots for name in one.schema.names])
        return outcome

    notes: list[str] = []
    # What is wrong with the lake is found again, and recorded, by the update.
    with suppress(Damaged):
        notes = hand_over_files(run, table)
    outcome = with_table(run, table, "update", update, Mend.REFRESH if request.full_refresh else Mend.UPDATE)
    return replace(outcome, notes=[*notes, *outcome.notes])


def _update_streaming(start: Start, request: Request) -> Outcome:
    """A table is built again when a recall, or a column's first values, change a type that it has taken."""
    try:
        return update_streaming(start, request)
    except Retyped:
        own, flows = with_flows(start)
        reads = [(flow, flows.checkpoints[flow.name]) for flow in own.table.flows]
        if any(may_have_recalled_types(own, *one) for one in reads):
            reason = "A recall has changed the type of a column"
        elif any(may_have_settled_types(own, *one) for one in reads):
            reason = "A column's first values have settled its type"
        else:
            raise
    outcome = update_streaming(start, replace(request, full_refresh=True, reason=f"{reason}.", is_by_user=False))
    outcome.notes.append(f"{reason}, so it has been built afresh.")
    return outcome


def with_table(
    run: Run, table: Table, kind: str, work: Callable[[Start], Outcome], mends: Mend | None = None
) -> Outcome:
    """Does `work` under the table's lock, if every gate above it is open, and then publishes what it staged.

    It stops at any fault in the table's state but those that the work `mends`.
    """
    run.progress(table.name, "starting")
    try:
        with run.lake.lock(table.name, on_wait=lambda: run.progress(table.name, "waiting for another run")):
            refuse_half_moved(run.lake, table.name)
            start = metering.now()
            try:
                with changing_verified(run, table, mends) as examined:
                    outcome = _locked(run, table, examined, work)
                return _on_record(run, kind, start, outcome)
            except Blocked as error:
                return Outcome(table.name, "blocked", error=error)
            except (DqError, OSError) as error:
                return _on_record(run, kind, start, _failed(run, table, kind, as_dq_error(error)))
            except Exception as error:
                is_redacted = bool(run.project.sensitive_in(table))
                what = f"{type(error).__name__}: {WITHHELD}" if is_redacted else run.project.masked(repr(error))
                _failed(run, table, kind, DqError(f"The {kind} of {table.name} stopped unexpectedly: {what}"))
                if not is_redacted:
                    raise
                # Raised outside this block, or Dagster would record the original as its context.
                masked = RuntimeError(what).with_traceback(error.__traceback__)
            raise masked
    except (StorageError, OSError) as error:
        return Outcome(table.name, "failed", error=as_dq_error(error))


def _on_record(run: Run, kind: str, start: metering.Used, outcome: Outcome) -> Outcome:
    if outcome.status != "unchanged" and not run.is_dry:
        rows = outcome.counts.source_rows or outcome.counts.rows_in
        record_usage(run, [usage_row(run, outcome.table, kind, outcome.status, start, rows)])
    return outcome


def _locked(run: Run, table: Table, examined: Examined, work: Callable[[Start], Outcome]) -> Outcome:
    target, state = examined.target, examined.state
    checkpoint = state.checkpoint
    if target and not checkpoint.batch and target.row_count:
        problem = f"{run.lake.path(table.name)} is a Delta table that dq-assets did not write."
        raise ProjectError(problem, table.location, fix=f"Give {table.name} another name, or move that table.")
    if checkpoint.batch and checkpoint.shape.kind == Kind.INGESTED != table.kind:
        refuse_before_handover(run, run.project.tables_for_files(table))
        problem = f"{table.name} holds ingested rows, which a {table.kind} would replace."
        raise ProjectError(problem, table.location, fix=f"{naming_advice(table) or 'Give the new table another name'}.")
    if not checkpoint.batch:
        refuse_to_forsake(run, table)
    run, rule_set = with_rules_on_record(run, table, target, state)
    table = run.project.tables[table.name]
    inputs = pin_tables(run, table.name, table.reads)
    # Where a table has several flows, the others need not wait for one.
    awaited = [[name for name in run.project.inputs(one.queried) if name not in inputs] for one in table.by_flow]
    if all(awaited) and (waiting := awaited[0]):
        return Outcome(table.name, "unchanged", notes=[f"It is waiting for the first rows of {waiting[0]}."])
    refuse_unproven_partitions(run.project, table)
    try:
        if target and not run.is_dry:
            follow_schema(run, table, target)
        fault = examined.faults[0].problem if examined.faults else None
        start = Start(run, as_stored(run.project, table, target), target, state, inputs, rule_set, fault=fault)
        outcome = work(start)
        target, state = recover_commit(run.lake, table)
    except BaseException:
        # A failure recorded on an unsettled state would be lost with it.
        with suppress(DqError, OSError):
            recover_commit(run.lake, table)
        raise
    if state.is_to_bind and not run.is_dry:
        bind_new_table(run, table)
        target = run.lake.open(table.name)
    if target and state.checkpoint.batch and table.kind is not Kind.INGESTED:
        outcome.notes += binding_notes(run.project, table, target)
    outcome.notes[:] = [in_words_of(table, note) for note in outcome.notes]
    return outcome


def pin_tables(
    run: Run, reader: str, reads: Sequence[str], wait: bool = True, heeds_gates: bool = True, sql: str = ""
) -> dict[str, Input]:
    """Those of the tables behind `reads` that have been built. Raises `Blocked`.

    Each is opened under the lock that its gate is read under, so no batch can slip in between the two. `sql` names
    the columns that a reader wants which is no table.
    """
    project, lake = run.project, run.lake
    names, pinned = project.inputs(reads), {}
    gated = project.gated(reads)
    owners = [owner for name in names if (owner := project.owner(name)) and owner not in gated]
    for owner in [*gated, *owners]:
        with lake.lock(owner.name, wait, on_wait=lambda: run.progress(reader, "waiting for another run")):
            if heeds_gates and owner in gated and (gate := read_gate(run, owner)).is_closed:
                raise Blocked(reader, gate)
            if owner.name not in names and owner.quarantine_name not in names:
                continue
            is_read = heeds_gates and owner in gated
            target, state = recover_commit(lake, owner) if is_read else recover_verified(run, owner)
            shown = shown_now(run, reader, owner, state.checkpoint)
            quarantine = lake.open(owner.quarantine_name) if owner.quarantine_name in names else None
            for name, snapshot in ((owner.name, target), (owner.quarantine_name, quarantine)):
                has_columns = snapshot and any(column not in PROVENANCE for column in snapshot.schema.names)
                if name in names and snapshot and has_columns and state.checkpoint.batch:
                    is_own = name == owner.name
                    live = (
                        read_live_rows(lake, owner, state.checkpoint)
                        if is_own and owner.kind is Kind.INGESTED
                        else LiveRows()
                    )
                    if is_own:
                        is_named = partial(is_named_by, project, [reader], sql=sql)
                        snapshot = as_counted(lake, owner, snapshot, state.checkpoint, is_named)
                    pinned[name] = Input(snapshot, state.checkpoint, shown if is_own else Shown(), live)
    for name in SCHEMAS.keys() & names:
        with lake.lock(name):
            pinned[name] = Input(lake.open(name) or lake.create(name, SCHEMAS[name]), Checkpoint())
    return pinned


def _fingerprint_of(run: Run, name: str) -> str | None:
    with suppress(Damaged):
        return found.fingerprint if (found := run.lake.open(name)) else None
    return None


def as_dq_error(error: DqError | OSError) -> DqError:
    if isinstance(error, DqError):
        return error
    wrapped = StorageError(f"The disk could not be used: {error}.", fix="Check space and permissions, and run again.")
    wrapped.__cause__ = error
    return wrapped


def _failed(run: Run, table: Table, kind: str, error: DqError) -> Outcome:
    advise_on_messages(run.project, table, error)
    error.reword(run.project.masked)
    reword_for_sql(error)
    judged = error if isinstance(error, RuleFailed) else None
    flows = judged.flows if judged else {table.name: Counts()}
    outcome = Outcome(table.name, "failed", sum(flows.values(), Counts()), error=error)
    outcome.verdict = judged.verdict if judged else None
    if run.is_dry:
        return outcome
    # Where the lake itself is at fault, the first error is the one to report.
    with suppress(DqError, OSError):
        state = run.lake.state(table.name)
        verdict = outcome.verdict or Verdict(batch=state.checkpoint.batch + 1)
        if kind == "update":
            # The same failure on the same inputs is the same cause. A fail rule's example row may vary.
            inputs = [_fingerprint_of(run, name) for name in run.project.inputs(table.reads)]
            about = digest(inputs, str(error).splitlines()[0] if judged else str(error))
            key = f"{DAMAGED if isinstance(error, Damaged) else 'failure'}:{about}"
            rows = judged.failed_rows if judged else None
            # A recovery ends a failure that damage caused, and must not end an earlier one with it.
            if not (isinstance(error, Damaged) and state.failure and state.failure.kind != DAMAGED):
                state.failure = Cause(key=key, message=f"its last update failed. {error}", rows=rows)
            state.verdict = outcome.verdict or state.verdict
            try:
                run.lake.save_state(table.name, state)
            except (DqError, OSError) as second:
                if error.exit_status != StorageError.exit_status:
                    outcome.error = StorageError(f"{error}\nIts gate could not be closed. {as_dq_error(second)}")
                raise
        run.lake.log(EVENT_LOG, [*events.progress_events(run, table, kind, flows, verdict, str(error))])
        run.lake.log(METRICS, events.metric_rows(run, table, kind, verdict, committed=False))
    return outcome
