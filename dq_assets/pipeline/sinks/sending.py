"""The step that follows the update of a sink's outbox. Hold the sink's lock."""

from collections.abc import Iterator

import pyarrow as pa

from dq_assets.errors import DqError, StorageError
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Request, Run
from dq_assets.pipeline.sinks.delta import DeltaTarget
from dq_assets.pipeline.sinks.function import FunctionTarget
from dq_assets.pipeline.sinks.kafka import KafkaTarget
from dq_assets.pipeline.sinks.sent_rows import SentRows
from dq_assets.pipeline.sinks.targets import Target
from dq_assets.pipeline.start import Start
from dq_assets.spec.columns import IDS, LABELS, SOURCE_FILE
from dq_assets.spec.sinks import DeltaSink, KafkaSink
from dq_assets.spec.tables import SENT, Table
from dq_assets.spec.text import some
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.system_tables import EVENT_LOG


def open_record(start: Start, request: Request) -> SentRows:
    """Call it before the update, so that an outbox never has rows without a record."""
    lake, name = start.run.lake, start.table.name
    if record := SentRows.open(lake, name):
        if start.built and record.cursor >= start.state.checkpoint.next_row_id and not request.full_refresh:
            problem = f"{name} has sent rows that it no longer has, as after a partial restore."
            raise StorageError(problem, start.table.location, fix=f"Run: dq run {name} --full-refresh")
        return record
    if start.built:
        raise StorageError(
            f"{name} has rows, and no record in {lake.path(f'{SENT}{name}')} of which of them were sent.",
            start.table.location,
            fix="Restore that folder or, to send every row, give the sink a new name.",
        )
    return SentRows.create(lake, name)


def send_rows(run: Run, table: Table, record: SentRows) -> Iterator[str]:
    """Gives notes."""
    outbox, state = recover_commit(run.lake, table)
    if not (outbox and state.checkpoint.batch):
        return
    columns, generation = _sent_columns(table, outbox.schema), state.checkpoint.generation
    target = target_of(run, table)
    target.verify(outbox.select(columns))
    if (arrived := target.batches_from(record.app_id)) is not None:
        target.verify_not_ahead(arrived, record.due.stop)
        if not arrived and record.is_from_before(generation):
            record.clear()
    if (repeats := record.plan(outbox, columns, generation)).rows:
        changed = f", although {repeats.changed:,} of them now have other values" if repeats.changed else ""
        yield f"It does not send again the {some(repeats.rows, 'row')} that {target.title} has had{changed}."
    sent, due = 0, record.due
    for batch_id in due:
        if batch_id >= (arrived or 0) and (rows := record.rows_of(batch_id, outbox, columns)).num_rows:
            run.progress(table.name, f"sending batch {batch_id}")
            try:
                target.send(rows, record.app_id, batch_id)
            except DqError as error:
                error.fix = f"{error.fix or ''} The rows wait in {table.name}, and the next run sends them.".lstrip()
                error.reword(str)
                raise
            sent += rows.num_rows
            message = f"{table.name} has sent {some(rows.num_rows, 'row')} to {target.title}."
            details = {"batch_id": batch_id, "rows": rows.num_rows}
            run.lake.log(EVENT_LOG, [events.event(run, table, state.checkpoint.batch, "sink_sent", message, details)])
        record.mark_sent(batch_id)
    if sent:
        yield f"It has sent {some(sent, 'row')} to {target.title}."


def verify_sink(run: Run, table: Table, outbox: pa.Schema) -> None:
    """For `dq validate`. It needs no server."""
    target_of(run, table).verify(pa.schema([outbox.field(name) for name in _sent_columns(table, outbox)]))


def target_of(run: Run, table: Table) -> Target:
    assert table.sink is not None
    if isinstance(table.sink, DeltaSink):
        return DeltaTarget(run, table, table.sink)
    if isinstance(table.sink, KafkaSink):
        return KafkaTarget(run, table, table.sink)
    return FunctionTarget(run, table, table.sink)


def _sent_columns(table: Table, outbox: pa.Schema) -> list[str]:
    """Those that its flows return. Every streaming table has `_source_file`, which a query may also name."""
    trees = (parse_query(query.sql, Subject(table.name, query.location)) for query in table.queries)
    named = {name.lower() for tree in trees for name in tree.named_selects}
    return [name for name in outbox.names if name not in (*IDS, *LABELS) and (name != SOURCE_FILE or name in named)]
