"""How rows are handed to delta-rs, and how it lays them out in Parquet."""

import queue
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import repeat, takewhile

import pyarrow as pa
from deltalake import ColumnProperties, WriterProperties

from dq_assets.spec.columns import IDS, RAW, REPAIRS, RESCUED, SOURCE_LINE
from dq_assets.spec.values import conform
from dq_assets.storage.metering import count_written

# These may quote any value.
QUOTING = (RAW, REPAIRS, RESCUED)
_PATIENCE = 0.5
"""Seconds for which a write waits for rows before it gives way."""
_TURN = 128
"""How many batches Tokio lets a task take before the next task on its thread has a turn."""


def writer_properties(schema: pa.Schema, unindexed: Container[str]) -> WriterProperties:
    """Ids never repeat, so they get no dictionary. One that outgrows the CPU's cache doubles a write's time."""
    hidden = {name for name in schema.names if name.lower() in unindexed or name in QUOTING}
    # Parquet names the fields inside a column, so only the default can reach those.
    nests = any(pa.types.is_nested(schema.field(name).type) for name in hidden)
    columns = {
        name: ColumnProperties(
            dictionary_enabled=name not in (*IDS, SOURCE_LINE),
            statistics_enabled="NONE" if name in hidden else "PAGE",
        )
        for name in schema.names
    }
    return WriterProperties(
        compression="SNAPPY",
        dictionary_page_size_limit=1 << 17,
        default_column_properties=ColumnProperties(statistics_enabled="NONE" if nests else "PAGE"),
        column_properties=columns,
    )


def feed(
    schema: pa.Schema, rows: Iterable[pa.RecordBatch], write: Callable[[pa.RecordBatchReader], None]
) -> BaseException | None:
    """Writes in a thread while this one produces the rows, and gives what the write raised.

    So user code, Ctrl-C and errors stay on the caller's thread, and none has to cross delta-rs.
    """
    handed: queue.Queue[pa.RecordBatch | bool] = queue.Queue(maxsize=2)
    failures: list[BaseException] = []

    def taken() -> Iterator[pa.RecordBatch]:
        while True:
            try:
                item = handed.get(timeout=_PATIENCE)
            except queue.Empty:
                yield from _giving_way(schema, handed.empty)
                continue
            if item is True:
                return
            if item is False:
                raise InterruptedError("the batch was abandoned")
            yield item

    def run() -> None:
        try:
            write(pa.RecordBatchReader.from_batches(schema, taken()))
        except BaseException as error:
            failures.append(error)

    def hand(item: pa.RecordBatch | bool) -> None:
        while writer.is_alive():
            try:
                return handed.put(item, timeout=0.05)
            except queue.Full:
                continue

    writer = threading.Thread(target=run, daemon=True)
    writer.start()
    complete = False
    try:
        for batch in rows:
            if failures:
                break
            if batch.num_rows:
                hand(count_written(conform(batch, schema)))
        else:
            complete = True
    finally:
        hand(complete)
        if not writer.is_alive() and handed.empty():
            # A writer that failed may have left its reader waiting.
            handed.put(False)
        writer.join()
    return failures[0] if failures else None


def _giving_way(schema: pa.Schema, is_waiting: Callable[[], bool]) -> Iterator[pa.RecordBatch]:
    """Empty batches that use up the write's turn.

    delta-rs waits for rows on one of its own threads, which does nothing else meanwhile. Now and then the scan that
    yields those rows is queued on that very thread, and the two would wait for each other for ever.
    """
    return takewhile(lambda _: is_waiting(), repeat(pa.RecordBatch.from_pylist([], schema), _TURN))
