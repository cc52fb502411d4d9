"""Whether a table has all that its inputs give, as the lake alone shows it."""

from dataclasses import dataclass

from dq_assets.pipeline.commit import Start
from dq_assets.pipeline.constraints import as_stored
from dq_assets.pipeline.plans import built_from
from dq_assets.pipeline.runner import pin_tables
from dq_assets.pipeline.runs import Run
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.staging import recover_commit


@dataclass(frozen=True)
class Staleness:
    is_stale: bool
    inputs: dict[str, str]
    """The stamp of each built input that this was judged against."""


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
    project, table, position = start.run.project, start.table, start.state.position
    if table.kind is Kind.INGESTED:
        return False
    if not start.built or any(name not in start.inputs for name in project.inputs(table.queried)):
        return True
    if table.kind is Kind.STREAMING:
        source = start.inputs[project.streams[table.name].source]
        if source.position.epoch != position.source_generation:
            return True
        unread = source.snapshot.scan([ROW_ID], f"{ROW_ID} > {position.cursor}")
        return source.position.next_row_id - 1 > position.cursor and any(rows.num_rows for rows in unread)
    if any(one.shown.awaited for one in start.inputs.values()):
        return True
    stamp = built_from(project, as_stored(project, table, start.target), start.inputs)
    return stamp != position.built_from and not (was_updated and table.partition_cols)
