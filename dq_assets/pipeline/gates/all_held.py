"""Batches of which every row was held. Such a batch closes the gate although the table has no `max_rate`.

In a batch of several flows, each counts by itself, so that a large feed cannot hide a small one that is all wrong.
"""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from dq_assets.pipeline.records.held_counts import Tally, staged_changes, unresolved
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.state import NEXT_REFRESH, Contents, Counts

if TYPE_CHECKING:
    from dq_assets.pipeline.commit import Batch

_LEAST_ROWS = 10
"""A batch of fewer may be all bad by chance."""


def is_all_held(table: Table, counts: Counts, held_rows: int) -> bool:
    is_allowed = table.quarantine.max_rate == 1
    return held_rows >= _LEAST_ROWS and not (counts.written or counts.superseded or is_allowed)


def follow_all_held(batch: "Batch", quarantine: Snapshot | None, changes: Tally, is_judged: bool) -> None:
    """Brings the batch's state up to date with the `changes` that it has staged for the quarantine."""
    table, contents, number = batch.start.table, batch.contents, batch.number

    @cache
    def changes_in(flow: str) -> Tally:
        return staged_changes(table, quarantine, batch.attempt, number, flow=flow)

    earlier = contents.all_held
    contents.all_held = _still_all_held(table, earlier, changes, is_judged)
    for held_in, flows in list(contents.all_held_flows.items()):
        if batch.kind != "recover":
            flows = {flow: rows for flow, rows in flows.items() if unresolved(changes_in(flow), held_in) >= 0}
            _note(contents, held_in, flows if held_in in earlier else {})
    if batch.kind == "recover" and (lost := sum(earlier.values()) - sum(contents.all_held.values())):
        contents.all_held[NEXT_REFRESH] = contents.all_held.get(NEXT_REFRESH, 0) + lost
    elif is_judged and contents.all_held.pop(NEXT_REFRESH, 0) and (anew := unresolved(changes, number)):
        contents.all_held[number] = anew
    found = {}
    for flow, counts in batch.flows.items():
        if is_all_held(table, counts, batch.newly_open.get(flow, counts.quarantined)):
            own = changes_in(flow) if len(batch.flows) > 1 else changes
            are_all_new = bool(batch.attempt.held_files)
            found[flow] = batch.newly_open.get(flow) or (counts.quarantined if are_all_new else unresolved(own, number))
    found = {flow: rows for flow, rows in found.items() if rows}
    if found and len(batch.flows) > 1:
        _note(contents, number, found)
    elif found:
        contents.all_held[number] = sum(found.values())


def _note(contents: Contents, batch: int, flows: dict[str, int]) -> None:
    contents.all_held.pop(batch, None)
    contents.all_held_flows.pop(batch, None)
    if flows:
        contents.all_held[batch], contents.all_held_flows[batch] = sum(flows.values()), flows


def _still_all_held(table: Table, earlier: Mapping[int, int], changes: Tally, is_judged: bool) -> dict[int, int]:
    """A batch stops counting as soon as one of its rows is resolved. Of a view, only the last refresh counts."""
    if table.kind is not Kind.MATERIALIZED:
        return {batch: rows for batch, rows in earlier.items() if unresolved(changes, batch) >= 0}
    has_fewer = sum(unresolved(changes, batch) for batch in {batch for batch, _ in changes}) < 0
    return {} if is_judged or has_fewer else dict(earlier)
