"""Counting a quarantine's rows by batch and status, and what a batch does to those counts."""

import json
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.columns import BATCH, FLOW, ROW_ID, STATUS
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.external_files import count_rows
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.staging import Attempt, replaceable_rows

Tally = Counter[tuple[int, str]]
COUNTED = [ROW_ID, BATCH, STATUS]


def tally(rows: pa.Table | None) -> Tally:
    groups = (
        rows.select([BATCH, STATUS]).group_by([BATCH, STATUS]).aggregate([([], "count_all")]).to_pylist()
        if rows
        else []
    )
    return Counter({(group[BATCH] or 0, str(group[STATUS])): group["count_all"] for group in groups})


def staged_changes(
    table: Table,
    quarantine: Snapshot | None,
    attempt: Attempt,
    batch: int,
    before: Tally | None = None,
    flow: str | None = None,
) -> Tally:
    """`before` is what the ledger has, where that may not be what a quarantine that is written again has.

    With a `flow`, only the rows that have it as their label are counted.
    """

    def counted(rows: pa.Table | None) -> Tally:
        if rows is None or flow is None:
            return tally(rows)
        return tally(rows.filter(pc.field(FLOW) == flow)) if FLOW in rows.column_names else Tally()

    columns = [*COUNTED, FLOW] if flow and quarantine and FLOW in quarantine.schema.names else COUNTED
    added, changed, whole = attempt.staged()
    changes = counted(added) + counted(changed) + counted(whole)
    changes += Counter({(batch, "open"): 0 if flow else count_rows(attempt.held_files)})
    if whole is not None:
        changes.subtract(counted(quarantine and quarantine.read(columns)) if before is None else before)
    if quarantine and changed:
        stored = quarantine.read(columns, replaceable_rows(table))
        changes.subtract(counted(stored.filter(pc.is_in(stored[ROW_ID], changed[ROW_ID].combine_chunks()))))
    return changes


def write_changes(changes: Tally) -> str:
    by_batch: dict[int, dict[str, int]] = {}
    for (held_in, status), count in sorted(changes.items()):
        if count:
            by_batch.setdefault(held_in, {})[status] = count
    return json.dumps(by_batch)


def unresolved(counts: Tally, batch: int) -> int:
    return counts[batch, "open"] + counts[batch, "expired"]


def read_changes(recorded: str) -> Tally:
    changes = json.loads(recorded)
    return Counter({(int(batch), status): n for batch, counts in changes.items() for status, n in counts.items()})
