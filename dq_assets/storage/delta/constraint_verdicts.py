"""Asking delta-rs itself which rows meet the text of a constraint."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from deltalake import QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError

from dq_assets.spec.values import conform
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.table import Snapshot

_POSITION = "_dq_position"
_MOST_TRIES = 10_000


class Unreadable(Exception):
    """delta-rs cannot run the text, on these columns or on one of these rows."""


def with_verdicts(
    table: Snapshot, columns: pa.Schema, texts: Sequence[str], where: str = "true"
) -> Iterator[tuple[pa.RecordBatch, list[pa.Array]]]:
    """The rows, and whether each text is true of each. A scan's predicate would go by statistics, and miss NaN."""
    names = ['"' + name.replace('"', '""') + '"' for name in columns.names]
    tests = [f"coalesce(({text}\n), false) AS _dq_verdict_{at}" for at, text in enumerate(texts)]
    try:
        reader = (
            QueryBuilder()
            .register("t", table.handle)
            .execute(f"SELECT {', '.join([*names, *tests])} FROM t WHERE {where}")
        )
        for rows in pa.RecordBatchReader.from_stream(reader):
            yield conform(rows.select(range(len(names))), columns), rows.columns[len(names) :]
    except (DeltaError, pa.ArrowException) as error:
        raise Unreadable(re.split(r"\. Valid fields|\. Did you", " ".join(str(error).split()))[0][:300]) from error


@contextmanager
def as_table(rows: pa.Table, scratch: Path) -> Iterator[Callable[[str], pa.Array]]:
    """Gives a function from a text to its verdicts. delta-rs queries only tables, so the rows become one."""
    numbered = rows.append_column(_POSITION, pa.array(np.arange(rows.num_rows)))
    with TemporaryDirectory(dir=scratch) as folder:
        table = Snapshot.create(Path(folder), numbered.schema, properties={"delta.dataSkippingNumIndexedCols": "0"})
        with storage_errors(scratch):
            write_deltalake(table.handle, numbered, mode="append")
        yield partial(_verdicts, table, rows.num_rows)


def _verdicts(table: Snapshot, length: int, text: str) -> pa.Array:
    """A row on which the text raises fails. It is found by halving, for as long as such rows are few."""
    passed, ranges, tries = np.zeros(length, bool), [(0, length)], count()
    while ranges:
        start, end = ranges.pop()
        where = f"{_POSITION} >= {start} AND {_POSITION} < {end}"
        try:
            for found, [verdict] in with_verdicts(table, table.select([_POSITION]), [text], where):
                passed[found[0].to_numpy()] = verdict.to_numpy(zero_copy_only=False)
        except Unreadable:
            if not (tried := next(tries)):
                # What raises with no row at all is no row's fault.
                list(with_verdicts(table, table.select([_POSITION]), [text], f"{_POSITION} < 0"))
            if tried > _MOST_TRIES:
                raise
            middle = (start + end) // 2
            ranges += [(start, middle), (middle, end)] if middle > start else []
    return pa.array(passed)
