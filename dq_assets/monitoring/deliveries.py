"""What each batch of an ingested table counts for, now that deliveries have been replaced or recalled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dq_assets.sources.history import RESTATES, Origin, Record, read_history
from dq_assets.sources.live_rows import live_rows
from dq_assets.spec.tables import Table
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake

_LATEST_LOADS = 21


@dataclass(frozen=True)
class Delivered:
    rows: int
    """Those that count on its day or, where it `is_whole`, all that the table then had."""
    withdrawn: int
    """How many of the rows that it stored no longer count."""
    is_whole: bool
    is_recalled: bool
    restates: bool
    is_unchanged: bool


def read_delivered(lake: Lake, table: Table) -> dict[int, Delivered]:
    """By batch. It is empty for a table that has only ever gained rows."""
    checkpoint = lake.state(table.name).checkpoint
    if not (checkpoint.withdrawn_in or table.restates):
        return {}
    history, recalled = read_history(lake, table, checkpoint.generation), set(checkpoint.recalled)
    loads = [load for load in history.in_order if load.batch <= checkpoint.batch]
    counts = [number not in recalled for number in range(1, len(loads) + 1)]
    lost = _among(loads, live_rows(history, recalled, checkpoint.batch).withdrawn)
    is_whole = table.has_snapshots or _is_mostly_rewritten(loads)
    rows = list(_sizes(loads, counts)) if is_whole else _present_rows(loads, counts, lost)
    found = {}
    for batch, places in groupby(range(len(loads)), lambda at: loads[at].batch):
        own = list(places)
        found[batch] = Delivered(
            rows=rows[own[-1]] if is_whole else sum(rows[at] for at in own),
            withdrawn=sum(lost[at] for at in own),
            is_whole=is_whole,
            is_recalled=not any(counts[at] for at in own),
            restates=any(map(_restates, (loads[at] for at in own))),
            is_unchanged=not any(loads[at].ids or len(loads[at].withdraws) for at in own),
        )
    return found


def _restates(load: Record) -> bool:
    return load.is_snapshot or RESTATES in load.facts


def _is_mostly_rewritten(loads: Sequence[Record]) -> bool:
    """Whether no new file has come of late, and the same ones are sent again and again."""
    latest = [load for load in loads if load.batch > loads[0].batch][-_LATEST_LOADS:]
    return all(_restates(load) or load.is_part for load in latest) and 2 * sum(map(_restates, latest)) > len(latest)


def _among(loads: Sequence[Record], ids: IdSet) -> list[int]:
    """How many rows of each load have one of the ids."""
    if not len(ids):
        return [0] * len(loads)
    below = np.repeat(np.cumsum([0, *np.diff(ids.edges)[::2]]), 2)[1:-1]
    starts, rows = np.array([load.ids.start for load in loads]), np.array([load.rows or 0 for load in loads])
    return [round(one) for one in np.interp(starts + rows, ids.edges, below) - np.interp(starts, ids.edges, below)]


def _present_rows(loads: Sequence[Record], counts: Sequence[bool], lost: Sequence[int]) -> list[int]:
    """A row that takes the place of another in its file counts on the day of that one."""
    rows, firsts = [(load.rows or 0) - gone for load, gone in zip(loads, lost, strict=True)], dict[Origin, int]()
    for at, load in enumerate(loads):
        # What a Delta table deletes is often old, and has nothing to do with what it adds.
        if counts[at] and (first := firsts.setdefault(load.origin, at)) < at and "commit" not in load.facts:
            moved = min(rows[at], (loads[first].rows or 0) - rows[first]) if _restates(load) else 0
            rows[first], rows[at] = rows[first] + moved, rows[at] - moved
    return rows


def _sizes(loads: Sequence[Record], counts: Sequence[bool]) -> Iterator[int]:
    """The table's rows and held lines after each load."""
    own, files = list[int](), dict[Origin, int]()
    for load, does_count in zip(loads, counts, strict=True):
        own.append(sum(own[number - 1] for number in load.restates) + len(load.ids) - len(load.withdraws))
        if does_count:
            files = {} if load.is_snapshot else files
            files[load.origin] = own[-1] + (0 if _restates(load) else files.get(load.origin, 0))
        yield max(0, sum(files.values()))
