"""Counting a quarantine's rows by batch and status, and what a batch does to those counts."""

import json
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.columns import BATCH, ROW_ID, STATUS
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.external_files import count_rows
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.staging import Attempt, replaceable_rows

Tally = Counter[tuple[int, str]]
COUNTED = [ROW_ID, BATCH, STATUS]


def tally(rows: pa.Table | None) -> Tally:
    groups = rows.group_by([BATCH, STATUS]).aggregate([([], "count_all")]).to_pylist() if rows else []
    return Counter({(group[BATCH] or 0, str(group[STATUS])): group["count_all"] for group in groups})


def staged_changes(
    table: Table, quarantine: Snapshot | None, attempt: Attempt, batch: int, before: Tally | None
) -> Tally:
    """`before` is what the ledger has, where that may not be what a quarantine that is written again has."""
    added, changed, whole = attempt.staged(COUNTED)
    changes = tally(added) + tally(changed) + tally(whole) + Counter({(batch, "open"): count_rows(attempt.held_files)})
    if whole is not None:
        changes.subtract(tally(quarantine and quarantine.read(COUNTED)) if before is None else before)
    if quarantine and changed:
        stored = quarantine.read(COUNTED, replaceable_rows(table))
        changes.subtract(tally(stored.filter(pc.is_in(stored[ROW_ID], changed[ROW_ID].combine_chunks()))))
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
