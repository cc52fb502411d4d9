"""Counting a quarantine's rows by batch and status, and what a batch does to those counts."""

import json
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.lake.delta import Snapshot
from dq_assets.lake.staging import Attempt, replaceable_rows
from dq_assets.spec.columns import BATCH, ROW_ID, STATUS
from dq_assets.spec.tables import Table

Tally = Counter[tuple[int, str]]
COUNTED = [ROW_ID, BATCH, STATUS]


def tally(rows: pa.Table | None) -> Tally:
    groups = rows.group_by([BATCH, STATUS]).aggregate([([], "count_all")]).to_pylist() if rows else []
    return Counter({(group[BATCH] or 0, str(group[STATUS])): group["count_all"] for group in groups})


def staged_changes(table: Table, quarantine: Snapshot | None, attempt: Attempt, batch: int, from_nothing: bool) -> str:
    """For the ledger. The first batch of a generation counts all that is there, so that later ones add up to it."""
    added, changed, whole = attempt.staged(COUNTED)
    changes = tally(added) + tally(changed) + tally(whole) + Counter({(batch, "open"): attempt.held_in_files})
    if quarantine and from_nothing:
        changes.update(tally(quarantine.read(COUNTED)))
    if quarantine and whole is not None:
        changes.subtract(tally(quarantine.read(COUNTED)))
    if quarantine and changed:
        before = quarantine.read(COUNTED, replaceable_rows(table))
        changes.subtract(tally(before.filter(pc.is_in(before[ROW_ID], changed[ROW_ID].combine_chunks()))))
    by_batch: dict[int, dict[str, int]] = {}
    for (held_in, status), count in sorted(changes.items()):
        if count:
            by_batch.setdefault(held_in, {})[status] = count
    return json.dumps(by_batch)


def read_changes(recorded: str) -> Tally:
    changes = json.loads(recorded)
    return Counter({(int(batch), status): n for batch, counts in changes.items() for status, n in counts.items()})
