"""What this process has used so far. Bytes are those of the rows in memory, and not of their files."""

import threading
import time
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_counts: Counter[str] = Counter()
_counting = threading.Lock()


class Used(NamedTuple):
    seconds: float
    cpu_seconds: float
    bytes_read: float
    bytes_written: float


def now() -> Used:
    return Used(time.monotonic(), time.process_time(), _counts["read"], _counts["written"])


def since(start: Used) -> Used:
    return Used(*(after - before for before, after in zip(start, now(), strict=True)))


def count_read(rows: pa.RecordBatch) -> pa.RecordBatch:
    return _count("read", rows)


def count_written(rows: pa.RecordBatch) -> pa.RecordBatch:
    return _count("written", rows)


def _count(direction: str, rows: pa.RecordBatch) -> pa.RecordBatch:
    size = sum(map(_size, rows.columns))
    with _counting:
        _counts[direction] += size
    return rows


def _size(column: pa.Array) -> int:
    """Views share their text with other batches. Each has four numbers, of which the first is its length."""
    if not (pa.types.is_string_view(column.type) and len(column)):
        return int(column.nbytes)
    views = np.frombuffer(column.buffers()[1], np.int32, 4 * len(column), 16 * column.offset)
    return int(views[::4].sum()) + 4 * len(column)
