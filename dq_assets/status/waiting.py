"""What waits for an ingested table's update, and which of it is still being written."""

from collections.abc import Mapping
from dataclasses import dataclass

from dq_assets.pipeline.runs import Run
from dq_assets.sources.base import Context
from dq_assets.sources.cut_off import is_cut_off, place_key
from dq_assets.sources.paths import source_of
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Table
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import TableState


@dataclass(frozen=True)
class Pending:
    key: str
    """The same until an update commits, or something changes in the source."""
    count: int
    changing: Mapping[str, str]
    """By name, the key of each place that should be still before it is read."""


def waiting_deliveries(run: Run, table: Table) -> Pending | None:
    """Raises `Busy` while the table is being updated."""
    with run.lake.lock(table.name, wait=False):
        target, state = recover_commit(run.lake, table)
        context = Context.of(run.project, run.lake, table, target, state)
        waiting = source_of(table).waiting(context, standing_refusals(state))
    key = digest(state.checkpoint.attempt, state.refused, waiting.keys)
    return Pending(key, len(waiting.keys), waiting.changing) if waiting.keys else None


def standing_refusals(state: TableState) -> set[str]:
    """The keys of the places that the last update refused, and that no override lets in."""
    return {place_key(cause) for cause in state.refused if not (is_cut_off(cause) and cause.key in state.overrides)}


def changed_since(run: Run, table: Table, pending: Pending) -> list[str]:
    """The names of its unsettled places that have been written to since. One that has only just come is not counted."""
    places = source_of(table).places(run.project)
    return [place.name for place in places if pending.changing.get(place.name) not in (None, place.key)]
