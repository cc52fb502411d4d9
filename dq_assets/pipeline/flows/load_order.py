"""The order in which the batches of several bronze tables were loaded, for a table that has to know which row is newer.

Such a batch has a `sequence` in the ledger: its time, but never less than that of an earlier one, even if the clock was
set back. A batch from before its table met another has none, and goes by its time.
"""

import time
from collections.abc import Mapping, Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.arrival_order import Load
from dq_assets.pipeline.runs import Run
from dq_assets.spec.rules import Unique
from dq_assets.spec.tables import Table
from dq_assets.storage.lake import Lake
from dq_assets.storage.system_tables import LEDGER


def needs_order(table: Table) -> bool:
    return bool(table.keys) or any(isinstance(rule.test, Unique) for rule in table.rules)


def next_sequence(run: Run, bronze: Table) -> int | None:
    """For a batch that is being loaded. None if its rows will not be compared with those of another bronze table."""
    project, below = run.project, run.project.with_streaming_descendants([bronze])
    groups = (
        project.roots(table)
        for table in below
        if needs_order(table) or any(one.deduplicated_in for one in table.streams)
    )
    if not (peers := {root.name for roots in groups if roots[1:] for root in roots}):
        return None
    return max(
        [time.time_ns() // 1000, *(sequence + 1 for name in peers for _, sequence in _loads(run.lake, name)[-1:])]
    )


def rank_loads(lake: Lake, roots: Sequence[str], oldest: Mapping[str, int]) -> dict[str, list[Load]]:
    """`oldest` has, by bronze table, the lowest origin in a batch. Loads before all of those need no rank."""
    loads = sorted((sequence, name, first) for name in roots for first, sequence in _loads(lake, name))
    starts = {name: at for at, (_, name, first) in enumerate(loads) if first <= oldest.get(name, 0)}
    ranked: dict[str, list[Load]] = {}
    for rank, (_, name, first) in enumerate(loads[min(starts.values(), default=0) :], 1):
        ranked.setdefault(name, []).append(Load(first, rank))
    return ranked


def _loads(lake: Lake, bronze: str) -> list[tuple[int, int]]:
    """The first id and the sequence of each, in order."""
    lines = lake.read_system(LEDGER, bronze, ["batch", "next_row_id", "sequence", "timestamp"]).sort_by("batch")
    sequences = pc.coalesce(lines["sequence"], lines["timestamp"].cast(pa.int64())).to_pylist()
    ends = lines["next_row_id"].to_pylist()
    ranges = zip([1, *ends], ends, accumulate(sequences, max), strict=False)
    return [(first, sequence) for first, end, sequence in ranges if end > first]
