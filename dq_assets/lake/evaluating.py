"""Asking delta-rs itself which rows meet the text of a constraint."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError

from dq_assets.lake.delta import Snapshot
from dq_assets.spec.values import conform

_POSITION = "_dq_position"


class Unreadable(Exception):
    """delta-rs cannot run the text, on these columns or on one of these rows."""


def with_verdicts(
    table: Snapshot, columns: pa.Schema, texts: Sequence[str]
) -> Iterator[tuple[pa.RecordBatch, list[pa.Array]]]:
    """The rows, and whether each text is true of each. A scan's predicate would go by statistics, and miss NaN."""
    names = ['"' + name.replace('"', '""') + '"' for name in columns.names]
    tests = [f"coalesce(({text}\n), false) AS _dq_verdict_{at}" for at, text in enumerate(texts)]
    try:
        reader = QueryBuilder().register("t", table.handle).execute(f"SELECT {', '.join([*names, *tests])} FROM t")
        for rows in pa.RecordBatchReader.from_stream(reader):
            yield conform(rows.select(range(len(names))), columns), rows.columns[len(names) :]
    except (DeltaError, pa.ArrowException) as error:
        raise Unreadable(re.split(r"\. Valid fields|\. Did you", " ".join(str(error).split()))[0][:300]) from error


def verdicts_on(rows: pa.Table, text: str, scratch: Path) -> pa.Array:
    """For rows that are in no table yet. delta-rs queries only tables, so they become one for the while."""
    used = [name for name in rows.column_names if name.lower() in text.lower().replace('""', '"')]
    numbered = rows.select(used).append_column(_POSITION, pa.array(np.arange(rows.num_rows)))
    passed = np.zeros(rows.num_rows, bool)
    with TemporaryDirectory(dir=scratch) as folder:
        write_deltalake(folder, numbered)
        for found, [verdict] in with_verdicts(
            Snapshot(DeltaTable(folder)), pa.schema([numbered.field(_POSITION)]), [text]
        ):
            passed[found[0].to_numpy()] = verdict.to_numpy(zero_copy_only=False)
    return pa.array(passed)
