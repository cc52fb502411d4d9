"""The tables that a project has built and no longer declares, and what would be lost with them."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow.compute as pc

from dq_assets.errors import Location, ProjectError
from dq_assets.pipeline.runs import Run
from dq_assets.spec.columns import STATUS
from dq_assets.spec.tables import SENT, Kind, Table
from dq_assets.spec.text import some
from dq_assets.storage import held
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.table import ATTEMPT
from dq_assets.storage.lake import Busy, Lake
from dq_assets.storage.staging import OPEN_ROWS, recover_commit
from dq_assets.storage.system_tables import EVENT_LOG


@dataclass(frozen=True)
class Departed:
    """A table that is in the lake and has left the code."""

    table: str
    rows: int | None
    """None, like the other counts, if it cannot be read."""
    open: int | None
    """Rows in its quarantine."""
    decisions: int | None
    """Repaired, corrected, discarded and expired rows, recalled deliveries, an erasure, and what a sink has sent."""

    @property
    def has_work(self) -> bool:
        """Whether it may have anything that building it again would not bring back."""
        return (self.open, self.decisions) != (0, 0)

    @property
    def contents(self) -> str:
        if self.rows is None or self.open is None or self.decisions is None:
            return "files that cannot be read"
        return f"{some(self.rows, 'row')}, {some(self.open, 'open row')} and {some(self.decisions, 'decision')}"


def departed_tables(run: Run) -> list[Departed]:
    return [take_stock(run.lake, name) for name, owner in undeclared(run).items() if owner == run.project.name]


def undeclared(run: Run) -> dict[str, str]:
    """The project that last updated each, since several may share a lake. With no record of that, it is this one."""
    project, lake = run.project, run.lake
    names = [name for name in lake.candidates if not project.owner(name) and name not in project.monitors]
    owners = {name: project.name for name in names if _was_built(lake, name)}
    with suppress(Damaged):
        if owners and (log := lake.open(EVENT_LOG)):
            events = log.read(["origin", "sequence"], one_of("event_type", ["flow_progress"])).flatten()
            events = events.filter(pc.field("origin.dataset_name").isin(list(owners))).sort_by("sequence")
            owners |= zip(*(events[f"origin.{one}_name"].to_pylist() for one in ("dataset", "pipeline")), strict=True)
    return owners


def as_table(lake: Lake, name: str) -> Table:
    """As much of a table as the lake knows without its code."""
    return Table(name, Kind(lake.state(name).checkpoint.shape.kind or Kind.STREAMING), None, Location("", 0))


def take_stock(lake: Lake, name: str) -> Departed:
    # It imports an engine, which `dq status` mostly does without.
    from dq_assets.sources.earlier_recalls import earlier_recalls

    table = as_table(lake, name)
    try:
        if lake.staging(name).is_dir():
            with suppress(Busy), lake.lock(name, wait=False):
                recover_commit(lake, table)
        stored, state = lake.open(name), lake.state(name)
        waiting, decided = (
            len(held.read(lake, table, one, [STATUS])) for one in (OPEN_ROWS, held.decided(lake, table))
        )
        decided += len(state.checkpoint.recalled) + len(earlier_recalls(lake, table, state.checkpoint.generation))
        if table.kind is Kind.INGESTED and state.contents.has_erasure:
            # Its files may still have the erased rows, which another table would load.
            decided += 1
        # A sink under another name would send all its rows again.
        decided += bool(lake.open(f"{SENT}{name}"))
        return Departed(name, stored.row_count if stored else 0, waiting, decided)
    except Damaged:
        return Departed(name, None, None, None)


def refuse_to_forsake(run: Run, table: Table) -> None:
    """For a table that has yet to be built. Nothing but its user can tell that it is no other under a new name."""
    if not (found := [one for one in departed_tables(run) if one.has_work or _is_only_copy(run.lake, one)]):
        return
    first = min(found, key=lambda one: as_table(run.lake, one.table).kind is not table.kind)
    is_alike = as_table(run.lake, first.table).kind is table.kind
    raise ProjectError(
        f"{table.name} is not built, because {first.table} has left the code with {first.contents}.",
        table.location,
        fix=f'If it was renamed: dq rename {first.table} {table.name if is_alike else "NEW"} --reason "...". '
        f'If it is no longer wanted: dq drop {first.table} --reason "..."',
        code="departed_table",
    )


def _is_only_copy(lake: Lake, gone: Departed) -> bool:
    """Messages expire, and a table's past is not to be had again. Their sources go by checkpoints, and not by files."""
    from dq_assets.sources.history import CHECKPOINT, read_history

    table = as_table(lake, gone.table)
    if not (gone.rows and table.kind is Kind.INGESTED):
        return False
    history = read_history(lake, table, lake.state(table.name).checkpoint.generation)
    return any(CHECKPOINT in load.facts for load in history.in_order)


def _was_built(lake: Lake, name: str) -> bool:
    """By dq-assets. Another writer may keep a table in the lake too."""
    if lake.state(name).checkpoint.batch:
        return True
    with suppress(Damaged):
        return bool((stored := lake.open(name)) and stored.app_transaction(ATTEMPT))
    return False
