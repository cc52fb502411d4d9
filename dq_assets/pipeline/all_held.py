"""Batches of which every row was held. Such a batch closes the gate although the table has no `max_rate`."""

from collections.abc import Mapping

from dq_assets.pipeline.tallies import Tally, unresolved
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.state import Counts

_LEAST_ROWS = 10
"""A batch of fewer may be all bad by chance."""


def is_all_held(table: Table, counts: Counts, held_rows: int) -> bool:
    is_allowed = table.quarantine.max_rate == 1
    return held_rows >= _LEAST_ROWS and not (counts.written or counts.superseded or is_allowed)


def still_all_held(table: Table, earlier: Mapping[int, int], changes: Tally, is_judged: bool) -> dict[int, int]:
    """A batch stops counting as soon as one of its rows is resolved. Of a view, only the last refresh counts."""
    if table.kind is not Kind.MATERIALIZED:
        return {batch: rows for batch, rows in earlier.items() if unresolved(changes, batch) >= 0}
    has_fewer = sum(unresolved(changes, batch) for batch in {batch for batch, _ in changes}) < 0
    return {} if is_judged or has_fewer else dict(earlier)
