"""What happens to each key of a table over its snapshots.

A key has the newest of the good rows that a snapshot has for it. With none, it is deleted, unless that snapshot has a
held row which is, or may be, that key's.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.events import DELETE, PLACE, Events, Steps
from dq_assets.pipeline.start import Start
from dq_assets.sources.files.layout.non_data_rows import IF_IT_IS_DATA
from dq_assets.sources.live_rows import LiveRows
from dq_assets.spec import columns as c
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.types import spelled_as
from dq_assets.storage import held
from dq_assets.storage.id_sets import IdSet

NEVER = int(np.iinfo(PLACE).max)
Span = tuple[int, int]
"""The first snapshot that has a row, and the first after it that does not."""


@dataclass(frozen=True)
class Holds:
    """The rows of a table's snapshots that are held, in the table or in bronze."""

    keyed: pa.Table
    """The origin and the key of each whose key can be read."""
    unknown: IdSet
    """The origins of the others."""
    ever_keyed: pa.Table
    """As `keyed`, with those that are no longer held."""
    ever_unknown: IdSet

    @classmethod
    def of(cls, start: Start, new: pa.Table | None = None, passed: IdSet | None = None) -> "Holds":
        """`new` has the rows that a batch has just held, and `passed` the origins of those that it has let by."""
        lake, table = start.run.lake, start.table
        stored = lake.open(table.quarantine_name)
        keys = [name for name in stored.schema.names if name.lower() in map(str.lower, table.keys)] if stored else []
        rows = held.read(lake, table, None, [c.ORIGIN_ROW_ID, c.STATUS, *keys])
        status = rows[c.STATUS].to_numpy()
        is_held = np.isin(status, ["open", "expired", "discarded", "superseded"])
        is_held &= ~(passed or IdSet()).has(rows[c.ORIGIN_ROW_ID].to_numpy())
        if new:
            keys = spelled_as(new.schema, table.keys)
            rows = held.together(rows, new.select([c.ORIGIN_ROW_ID, c.STATUS, *keys]))
            keys, status = spelled_as(rows.schema, keys), rows[c.STATUS].to_numpy()
            is_held = np.concatenate([is_held, np.ones(new.num_rows, bool)])
        has_key = np.asarray(reduce(pc.and_, (rows[key].is_valid() for key in keys))) if keys else np.zeros(0, bool)
        origins, rows = rows[c.ORIGIN_ROW_ID].to_numpy(), rows.drop_columns(c.STATUS)
        lines = held.read(lake, start.run.project.tables[table.streams[0].source], None, [c.ROW_ID, c.STATUS, c.REASON])
        # A row of totals, or a note, stands for no key.
        lines = lines.filter(pc.invert(pc.match_substring(lines[c.REASON], IF_IT_IS_DATA)))
        ids, is_waiting = (
            lines[c.ROW_ID].to_numpy(),
            np.isin(lines[c.STATUS].to_numpy(), ["open", "expired", "superseded"]),
        )
        unknown = np.concatenate([origins[is_held & ~has_key & (status != "discarded")], ids[is_waiting]])
        ever_unknown = IdSet.of(np.concatenate([origins[~has_key], ids]))
        return cls(rows.filter(is_held & has_key), IdSet.of(unknown), rows.filter(has_key), ever_unknown)

    @property
    def fingerprint(self) -> str:
        keyed = IdSet.of(self.keyed[c.ORIGIN_ROW_ID].to_numpy())
        return digest(keyed.text, self.unknown.text) if keyed or self.unknown else ""

    def may_have_spared(self, live: LiveRows) -> IdSet:
        """The origins that left a snapshot which gained a row of an unknown key."""
        return IdSet.union(step.left for step in live.snapshots if step.entered & self.ever_unknown)


@dataclass(frozen=True)
class Timeline:
    events: Events
    """Its `others` are the `keyed` of the `holds`."""
    live: LiveRows
    holds: Holds

    @cached_property
    def steps(self) -> Steps:
        key, event, first, end = self._stays
        is_same = np.append(key[1:] == key[:-1], False)[: len(key)]
        next_first = np.where(is_same, np.roll(first, -1), NEVER)
        gaps = np.flatnonzero(end < next_first)
        ends = self._past_holds(key[gaps], end[gaps])
        gaps, ends = gaps[ends < next_first[gaps]], ends[ends < next_first[gaps]]
        deletes = np.concatenate([self.events.are(DELETE)[event], np.ones(len(gaps), bool)])
        marks = np.concatenate([event, self._newest_in(ends, event[gaps])])
        steps = Steps(np.append(key, key[gaps]), np.append(event, event[gaps]), deletes, np.append(first, ends), marks)
        return steps.only(np.lexsort((steps.point, steps.key))) if len(gaps) else steps

    @cached_property
    def _spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return spans_of(self.live, self.events.rows[c.ORIGIN_ROW_ID].to_numpy())

    @cached_property
    def _stays(self) -> tuple[np.ndarray, ...]:
        """By key and in order: each event that is its key's row for a while, and the `Span` of that."""
        event, first, end = self._spans
        order = np.lexsort((first, self.events.keys[event]))
        stays = [self.events.keys[event][order], event[order], first[order], end[order]]
        key, _, first, end = stays
        is_crowded = np.isin(key, key[1:][(key[1:] == key[:-1]) & (first[1:] < end[:-1])])
        if not is_crowded.any():
            return tuple(stays)
        rows, by_key = zip(*(one[is_crowded].tolist() for one in stays), strict=True), defaultdict(list)
        for own, *stay in rows:
            by_key[own].append(stay)
        apart = [(own, *stay) for own, all_of in by_key.items() for stay in _apart(all_of, self.events.order)]
        stays = [np.append(one[~is_crowded], more) for one, more in zip(stays, np.array(apart, PLACE).T, strict=True)]
        order = np.lexsort((stays[2], stays[0]))
        return tuple(one[order] for one in stays)

    def _past_holds(self, keys: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The snapshot that deletes each key, which has left at `ends`."""
        _, *unknown = spans_of(self.live, self.holds.unknown.ids)
        anyone = sorted(set(zip(*(one.tolist() for one in unknown), strict=True)))
        rows, *spans = spans_of(self.live, self.holds.keyed[c.ORIGIN_ROW_ID].to_numpy())
        own: dict[int, list[Span]] = defaultdict(list)
        for key, first, end in zip(self.events.keys[self.events.rows.num_rows + rows].tolist(), *spans, strict=True):
            own[key].append((first, end))
        versions, which = np.unique(ends, return_inverse=True)
        later = np.array([_past(version, [], anyone) for version in versions.tolist()], PLACE)[which]
        for at in np.flatnonzero(np.isin(keys, list(own))):
            later[at] = _past(ends[at], own[keys[at]], anyone)
        return np.asarray(later)

    def _newest_in(self, versions: np.ndarray, last_events: np.ndarray) -> np.ndarray:
        """A key that is absent ends at the highest sequence of that snapshot, and not before its own."""
        if not (self.events.table.scd_type == 2 and self.events.table.sequence_by):
            return last_events
        (event, first, end), order, marks = self._spans, self.events.order, last_events.copy()
        for version in np.unique(versions):
            if len(present := event[(first <= version) & (version < end)]):
                newest = present[np.argmax(order[present])]
                marks[(versions == version) & (order[last_events] < order[newest])] = newest
        return marks


def spans_of(live: LiveRows, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each time that one of them is in a run of snapshots: its position, and the two ends of that `Span`."""
    order = np.argsort(origins, kind="stable")
    in_order, none = origins[order], np.empty(0, np.int64)

    def among(ids: IdSet) -> np.ndarray:
        return IdSet(np.searchsorted(in_order, ids.edges)).ids

    def listed(sets: Sequence[tuple[int, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.concatenate([none, *(own for _, own in sets)])
        versions = np.repeat([version for version, _ in sets], [len(own) for _, own in sets])
        by_row = np.argsort(rows, kind="stable")
        return rows[by_row], versions[by_row].astype(PLACE)

    entered = [(step.version, among(step.entered)) for step in live.snapshots]
    left = [(step.version, among(step.left)) for step in live.snapshots]
    enters, leaves = (
        np.bincount(np.concatenate([none, *(own for _, own in one)]), minlength=len(order)) for one in (entered, left)
    )
    # Rows from before the table had snapshots are there from the start.
    early = np.flatnonzero(enters == 0)
    is_in = (np.maximum(enters, 1) > leaves) & ((enters > 0) | ~live.withdrawn.has(in_order))
    unrecorded = np.flatnonzero((enters == 0) & (leaves == 0) & ~is_in)
    first_version = live.snapshots[0].version if live.snapshots else 1
    (rows, first), (_, end) = (
        listed([(0, early), *entered]),
        listed([(first_version, unrecorded), *left, (NEVER, np.flatnonzero(is_in))]),
    )
    return order[rows].astype(PLACE), first, end


def _apart(stays: list[list[int]], order: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Where a snapshot has several rows of a key, the newest is its row."""
    points = sorted({point for _, first, end in stays for point in (first, end)})
    for first, end in pairwise(points):
        if present := [event for event, since, until in stays if since <= first < until]:
            yield max(present, key=order.__getitem__), first, end


def _past(version: int, own: Sequence[Span], anyone: Sequence[Span]) -> int:
    """A row of an unknown key can be that of a key only if it came when that key's row had gone."""
    spans = [*own, *(span for span in anyone if span[0] >= version)]
    while later := [end for first, end in spans if first <= version < end]:
        version = max(later)
    return version
