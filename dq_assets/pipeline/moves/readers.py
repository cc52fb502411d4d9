"""Bringing what a table remembers of a renamed one up to date: its flows' checkpoints, and its rows' labels."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa

from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.integrity.expected import own_parts
from dq_assets.pipeline.moves.departed import as_table
from dq_assets.pipeline.moves.names import NewNames
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.spec.columns import LABELS, PROVENANCE
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import TableState


def follow_renaming(run: Run, name: str, names: NewNames) -> None:
    """Hold the table's lock. It can be repeated."""
    if (table := run.project.owner(name)) is None:
        # Without its code, no column is known to be safe for the statistics in the Delta log.
        table, unproven = as_table(run.lake, name), Sensitive(is_safe=PROVENANCE.__contains__)
        run = replace(run, lake=Lake(run.lake.root, dict.fromkeys(own_parts(table), unproven)))
    lake = run.lake
    target, before = recover_commit(lake, table)
    if (state := _with_branches_known(table, names.state(before))) != before:
        lake.save_state(name, state)
    if not (target and state.checkpoint.unlabelled):
        return
    rows, quarantine, versions = (_if_labelled(lake.open(part), names) for part in own_parts(table))
    if not (rows or quarantine or versions):
        return

    def relabelled(stored: Snapshot) -> pa.Table:
        return pa.Table.from_batches([names.columns(one, *LABELS) for one in stored.scan()], stored.schema)

    batch = Batch(Start(run, table, target, state, {}), "rename")
    if quarantine:
        batch.attempt.rewrite(relabelled(quarantine))
    if versions:
        batch.attempt.add_versions([relabelled(versions)], are_all=True)
    if rows:
        batch.contents.retyped_in = batch.number
    batch.commit_aside((names.columns(one, *LABELS) for one in rows.scan()) if rows else None)
    recover_commit(lake, table)


def _if_labelled(stored: Snapshot | None, names: NewNames) -> Snapshot | None:
    """The table, if a row of it has an old name in a label."""
    if stored is None or not (labels := [name for name in LABELS if name in stored.schema.names]):
        return None
    return stored if any(not names.columns(rows, *labels).equals(rows) for rows in stored.scan(labels)) else None


def _with_branches_known(table: Table, state: TableState) -> TableState:
    """Branches from one source are told apart by their queries, which its new name has changed."""
    stored = state.checkpoint.flows
    times = Counter((one.source, one.declaration) for one in stored.values())
    for flow in table.flows:
        source = flow.stream.source if flow.stream else None
        is_known = any(one.fingerprint == flow.fingerprint for one in stored.values())
        if times[source, flow.declaration] > 1 and flow.name in stored and not is_known:
            stored[flow.name].fingerprint = flow.fingerprint
    return state
