"""When a quarantine is due for a replay."""

from dataclasses import dataclass
from datetime import datetime

import pyarrow.compute as pc

from dq_assets.pipeline.gates.gate import Blocked
from dq_assets.pipeline.plans import built_from
from dq_assets.pipeline.rules.constraints import as_stored
from dq_assets.pipeline.rules.orphans import count_orphans, holding_references, orphans_condition, parents_fingerprint
from dq_assets.pipeline.runner import pin_tables
from dq_assets.pipeline.runs import Run
from dq_assets.spec import columns as c
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Table
from dq_assets.storage import held
from dq_assets.storage.staging import recover_commit


@dataclass(frozen=True)
class Due:
    reason: str
    key: str
    """The same until a replay commits or what it would read changes."""
    where: str = ""
    """The rows to replay, if not all."""


def is_watched(table: Table) -> bool:
    return table.quarantine.replays_itself or bool(holding_references(table))


def replay_due(run: Run, table: Table, now: datetime) -> Due | None:
    """Raises `Busy` while the table, or one above it, is being updated.

    All of this is read from the lake, so a replay that committed is never due again, and one that did not is.
    """
    policy = table.quarantine
    with run.lake.lock(table.name, wait=False):
        target, state = recover_commit(run.lake, table)
        rows = held.open_rows(run.lake, table, [c.ROW_ID, c.QUARANTINED_AT, c.REPLAYS, c.REASON])
        if not rows.num_rows:
            return None
        try:
            inputs = pin_tables(run, table.name, table.reads, wait=False)
        except Blocked:
            return None
        fingerprint = built_from(run.project, as_stored(run.project, table, target), inputs)
    key = digest(fingerprint, state.checkpoint.attempt)
    untried = rows.filter(pc.equal(rows[c.REPLAYS], 0))
    oldest, stuck = pc.min(untried[c.QUARANTINED_AT]).as_py(), rows.num_rows - untried.num_rows
    limit = policy.replay_at_rows
    if policy.replays_itself and state.held_under not in (None, fingerprint):
        reason = "the query, the rules, the repairs or a table that they read changed"
    elif limit and rows.num_rows >= limit and (stuck < limit or untried.num_rows >= limit):
        reason = f"{rows.num_rows:,} rows are open, and replay_at_rows is {limit:,}"
    elif policy.replay_at_age is not None and oldest and now - oldest >= policy.replay_at_age:
        reason = f"a row has been open for longer than {policy.replay_at_age}"
    elif count_orphans(table, rows) and state.orphans_under != parents_fingerprint(table, inputs):
        return Due("a table that its rules refer to has changed", key, orphans_condition(table))
    else:
        return None
    return Due(reason, key)
