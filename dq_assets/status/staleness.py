"""Whether a table has all that its inputs give, as the lake alone shows it."""

from dataclasses import dataclass

from dq_assets.pipeline.flows.checkpoints import follow_flows
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.plans import built_from
from dq_assets.pipeline.rules.constraints import as_stored
from dq_assets.pipeline.runner import pin_tables
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.withdrawals.plan import is_behind
from dq_assets.sources.copies import Copied
from dq_assets.sources.history import read_history
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.tables import Flow, Kind, Table
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import FlowCheckpoint


@dataclass(frozen=True)
class Staleness:
    is_stale: bool
    inputs: dict[str, str]
    """The fingerprint of each built input that this was judged against."""


def read_staleness(run: Run, table: Table, was_updated: bool = False) -> Staleness:
    """Set `was_updated` straight after an update that succeeded.

    A partitioned view commits nothing if its inputs changed in no partition, so only that shows it to be current.
    """
    with run.lake.lock(table.name):
        target, state = recover_commit(run.lake, table)
        inputs = pin_tables(run, table.name, table.reads, heeds_gates=False)
    start = Start(run, run.project.tables[table.name], target, state, inputs)
    is_stale = bool(state.failure) or _lacks_rows(start, was_updated)
    return Staleness(is_stale, {name: one.snapshot.fingerprint for name, one in inputs.items()})


def _lacks_rows(start: Start, was_updated: bool) -> bool:
    project, table, checkpoint = start.run.project, start.table, start.state.checkpoint
    if table.kind is Kind.INGESTED:
        copied = (
            read_history(start.run.lake, table, checkpoint.generation).last_checkpoint(Copied)
            if table.copying
            else None
        )
        return any(copied is None or one.fingerprint != copied.fingerprint for one in start.inputs.values())
    if not start.built:
        return True
    if table.kind is Kind.STREAMING:
        flows = follow_flows(Lineage(start.run), table, checkpoint)
        return any(_has_unread_rows(start, flow, flows.checkpoints[flow.name]) for flow in flows.declared)
    if any(name not in start.inputs for name in project.inputs(table.queried)):
        return True
    if any(one.shown.awaited for one in start.inputs.values()):
        return True
    fingerprint = built_from(project, as_stored(project, table, start.target), start.inputs)
    return fingerprint != checkpoint.built_from and not (was_updated and table.partition_cols)


def _has_unread_rows(start: Start, flow: Flow, read: FlowCheckpoint) -> bool:
    if any(name not in start.inputs for name in start.run.project.inputs(flow.reads)):
        return read.has_run
    if flow.stream is None:
        return not read.has_run or is_behind(start, flow, read)
    source = start.inputs[flow.stream.source]
    if read.has_run and (source.checkpoint.epoch != read.source_epoch or is_behind(start, flow, read)):
        return True
    if read.has_run and flow.once:
        return False
    unread = source.snapshot.scan([ROW_ID], f"{ROW_ID} > {read.cursor}")
    return source.checkpoint.next_row_id - 1 > read.cursor and any(rows.num_rows for rows in unread)
