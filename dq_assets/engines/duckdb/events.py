"""Working out the rows of some keys from all of their events: a history, or the present row of each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.comparison import INTERNAL, numbered
from dq_assets.engines.duckdb.ranking import Ranking, with_sequence
from dq_assets.engines.duckdb.session import Spool
from dq_assets.engines.layout import Layout
from dq_assets.errors import ProjectError, suggest
from dq_assets.rules.deletions import ordering_columns
from dq_assets.rules.dialects import DUCKDB
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.spec.values import conform, conform_table
from dq_assets.storage.checksums import row_hashes

EVENT, DELETE, TRUNCATE = KINDS = "event", "delete", "truncate"
"""The `FATE` of each of a table's events."""
PLACE = np.int32
"""For positions among the events, and ranks. Each event has a dozen of those, so their width decides the memory."""


@dataclass(frozen=True)
class Steps:
    """What happens to each key, by key and then in order."""

    key: np.ndarray
    event: np.ndarray
    """The position of the event."""
    deletes: np.ndarray
    point: np.ndarray
    """Of a key's steps that have the same, only the last leaves a version."""
    mark: np.ndarray
    """The event whose sequence a history shows for the step. With no sequence, it shows the `point`."""

    def only(self, which: np.ndarray) -> "Steps":
        if which.dtype == bool and which.all():
            return self
        return Steps(*(values[which] for values in vars(self).values()))


@dataclass(frozen=True)
class Events:
    """Every event of some keys, with its `FATE`."""

    catalog: Catalog
    table: Table
    layout: Layout
    spool: Spool
    others: pa.Table | None = None
    """Further rows, whose keys are to be numbered too."""

    @property
    def rows(self) -> pa.Table:
        return self.spool.table

    @cached_property
    def keys(self) -> np.ndarray:
        """A number for each event's key, and then for that of each of the `others`."""
        rows = self._compared.select(range(len(self.table.keys)))
        rows = pa.concat_tables([rows, conform_table(self.others, rows.schema)]) if self.others else rows
        return self._ranked(rows, "dense_rank", [f"c{at}" for at in range(rows.num_columns)])

    @cached_property
    def order(self) -> np.ndarray:
        """Higher for a newer event, whatever its key."""
        ranking = self._ranking
        if ranking.texts:
            with self.catalog.session.lent(self._compared) as name:
                ranking.verify_order(self.catalog.session, DUCKDB, f"SELECT * FROM {name}")
        return self._ranked(self._compared, "row_number", [*ranking.ranks(DUCKDB), f"c{self._compared.num_columns}"])

    def are(self, kind: str) -> np.ndarray:
        return np.asarray(pc.equal(self.rows[c.FATE], kind))

    def by_sequence(self) -> Steps:
        """A truncate leaves out the events with an earlier sequence."""
        order, truncates = self.order, self.are(TRUNCATE)
        ranks = self._ranking.sequence_ranks(DUCKDB)
        points = self._ranked(self._compared, "dense_rank", ranks) if ranks else order
        events = np.lexsort((order, self.keys)).astype(PLACE)
        events = events[~truncates[events] & (points[events] >= points[truncates].max(initial=0))]
        return Steps(self.keys[events], events, self.are(DELETE)[events], points[events], events)

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.catalog.project, self.table, self.layout, self.rows.schema)

    @cached_property
    def _compared(self) -> pa.Table:
        spellings = {name.lower(): name for name in self.rows.column_names}
        names = self._ranking.compared
        return self.rows.select([spellings[name.lower()] for name in names]).rename_columns(names)

    def _ranked(self, rows: pa.Table, function: str, order: list[str]) -> np.ndarray:
        session, ranks = self.catalog.session, np.empty(rows.num_rows, PLACE)
        sql = f"SELECT c{rows.num_columns}, {function}() OVER (ORDER BY {', '.join(order)})"
        for found in session.stream(f"{sql} FROM {numbered(session, rows)}", INTERNAL):
            ranks[found[0].to_numpy()] = found[1].to_numpy()
        return ranks


@dataclass(frozen=True)
class Fold:
    """The rows that some steps leave. Each has the values and the lineage of its last event."""

    events: Events
    steps: Steps
    last: np.ndarray
    """This and the next two have a step for each row, in the order of the rows' events."""
    first: np.ndarray
    end: np.ndarray
    """-1 for a version that is current."""
    filled_from: Mapping[str, np.ndarray]
    """By column, the event that each step has its value from, where a NULL keeps the earlier value."""
    versions: pa.Array | None = None
    """By the number of each snapshot's delivery, the version that its source gave it."""

    @classmethod
    def of(cls, events: Events, steps: Steps) -> "Fold":
        table, rows = events.table, events.rows
        sources = _filling(rows, steps) if table.ignore_null_updates else {}
        counts = _differs_from_next(steps.key) | _differs_from_next(steps.point)
        steps, sources = steps.only(counts), {name: one[counts] for name, one in sources.items()}
        is_last = _differs_from_next(steps.key)
        if table.scd_type == 2:
            names = tracked_columns(table, rows.schema)
            tracked = _hashes(events.spool, [name for name in names if name not in sources])[steps.event]
            for name in sources.keys() & names:
                tracked += _hashes(Spool(rows), [name])[sources[name]]
            last = np.flatnonzero(
                is_last | steps.deletes | _differs_from_next(steps.deletes) | _differs_from_next(tracked)
            )
        else:
            last = np.flatnonzero(is_last)
        last = last.astype(PLACE)
        first, kept = np.concatenate([[0], last + 1], dtype=PLACE)[:-1], ~steps.deletes[last]
        order = np.argsort(steps.event[last[kept]], kind="stable")
        last, first = last[kept][order], first[kept][order]
        return cls(events, steps, last, first, np.where(is_last[last], -1, last + 1), sources)

    @property
    def event(self) -> np.ndarray:
        """The last of each row, in ascending order."""
        return np.asarray(self.steps.event[self.last])

    def only(self, which: np.ndarray) -> "Fold":
        return replace(self, last=self.last[which], first=self.first[which], end=self.end[which])

    def events_of(self, row: int) -> np.ndarray:
        """Those that a version in a history stands for, or else the last."""
        first = self.first if self.events.table.scd_type == 2 else self.last
        return np.asarray(self.steps.event[first[row] : self.last[row] + 1])

    def rows(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        events, positions, done = self.events.rows, self.event, 0
        others = {name: events[name].take(source[self.last]) for name, source in self.filled_from.items()}
        if self.events.table.scd_type == 2:
            others |= {c.START_AT: self._marks(self.first), c.END_AT: self._marks(self.end)}
        for batch in (one.drop_columns(list(self.filled_from)) for one in self.events.spool.to_batches()):
            low, high = np.searchsorted(positions, [done, done + batch.num_rows])
            rows, done = batch.take(positions[low:high] - done), done + batch.num_rows
            for name, values in others.items():
                rows = rows.append_column(name, values.slice(low, high - low).combine_chunks())
            if rows.num_rows:
                yield conform(rows, schema)

    def _marks(self, steps: np.ndarray) -> pa.ChunkedArray:
        table, layout, is_open = self.events.table, self.events.layout, steps < 0
        if not table.sequence_by:
            points = pa.array(self.steps.point[steps].astype(np.int64), mask=is_open)
            return pa.chunked_array([points if self.versions is None else self.versions.take(points)])
        rows, marks = self.events.rows, pa.array(self.steps.mark[steps], mask=is_open)
        spellings = {name.lower(): name for name in rows.column_names}
        parts = [rows[spellings[name.lower()]].take(marks).combine_chunks() for name in table.sequence_by]
        names = _part_names(table, layout)
        return pa.chunked_array(
            [pa.StructArray.from_arrays(parts, names, mask=pa.array(is_open)) if parts[1:] else parts[0]]
        )


def as_events(table: Table, layout: Layout, rows: pa.RecordBatch) -> pa.RecordBatch:
    """From good rows as they were judged. Of a delete, only the key and the sequence are kept."""
    fates, needed = (
        pa.repeat(EVENT, rows.num_rows),
        {*map(layout.spelling, (*table.keys, *table.sequence_by)), *c.PROVENANCE},
    )
    for column, kind in ((c.DELETES, DELETE), (c.TRUNCATES, TRUNCATE)):
        fates = pc.if_else(rows[column], kind, fates) if column in rows.schema.names else fates
    # A correction computes the sequence again.
    needed |= set(map(layout.spelling, ordering_columns(table)))
    events = rows.select([name for name in rows.schema.names if name in needed or name in layout.stored.names])
    if (is_event := pc.equal(fates, EVENT)).false_count:
        own = pa.array(np.arange(rows.num_rows), mask=~np.asarray(is_event))
        columns = [
            one if name in needed else one.take(own)
            for name, one in zip(events.schema.names, events.columns, strict=True)
        ]
        events = pa.record_batch(columns, events.schema)
    return events.append_column(c.FATE, fates)


def period_fields(catalog: Catalog, table: Table, layout: Layout) -> list[pa.Field]:
    """The two columns that a history adds, if it is one. Raises for a mistake in its sequence or tracked columns."""
    if not table.keeps_events:
        return []
    seen = pa.schema([*layout.schema, (c.SOURCE_FILE, pa.string())])
    schema = with_sequence(catalog, table, layout, seen.empty_table()).schema
    if table.scd_type == 1:
        return []
    for name in (one for one in (c.START_AT, c.END_AT) if layout.spelling(one) in layout.schema.names):
        problem = f'The query of {table.name} returns "{layout.spelling(name)}", which its history fills in.'
        raise ProjectError(problem, table.location, fix="Leave it out, or rename it with AS.")
    for name in (*(table.track_history or ()), *table.untracked):
        if layout.spelling(name) not in (layout.schema if name in table.untracked else layout.stored).names:
            problem = f'The tracked or untracked columns of {table.name} have "{name}", which the table does not have.'
            raise ProjectError(problem, table.location, fix=suggest(name, layout.stored.names, "columns"))
    types = [schema.field(layout.spelling(name)).type for name in table.sequence_by] or [_version_type(catalog, table)]
    dtype = pa.struct(zip(_part_names(table, layout), types, strict=True)) if types[1:] else types[0]
    return [pa.field(c.START_AT, dtype), pa.field(c.END_AT, dtype)]


def _version_type(catalog: Catalog, table: Table) -> pa.DataType:
    """A snapshot that has no version of its own goes by the number of its delivery."""
    source = catalog.inputs.get(table.streams[0].source) if table.streams else None
    has_own = source is not None and c.SNAPSHOT_VERSION in source.schema.names
    return source.schema.field(c.SNAPSHOT_VERSION).type if source and has_own else pa.int64()


def tracked_columns(table: Table, events: pa.Schema) -> list[str]:
    if table.track_history is not None:
        return [name for name in events.names if name.lower() in map(str.lower, table.track_history)]
    sequence = () if table.track_sequence else ordering_columns(table)
    others = {*map(str.lower, (*table.keys, *table.untracked, *table.unstored)), *sequence}
    return [name for name in events.names if name.lower() not in others and not c.is_reserved(name)]


def _part_names(table: Table, layout: Layout) -> list[str]:
    """Spark numbers the fields of a struct that have no name."""
    parts = enumerate(table.sequence_by, 1)
    return [f"col{at}" if name in table.sequence_sql else layout.spelling(name) for at, name in parts]


def _hashes(events: Spool, names: list[str]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.uint64), *(row_hashes(rows.select(names)) for rows in events.to_batches())])


def _filling(events: pa.Table, steps: Steps) -> dict[str, np.ndarray]:
    """Nothing is kept from before a delete."""
    begins = np.roll(_differs_from_next(steps.key) | steps.deletes, 1)
    places, sources = np.arange(len(begins)), {}
    for name in (one for one in events.column_names if events[one].null_count and not c.is_reserved(one)):
        has_value = np.asarray(events[name].is_valid())[steps.event]
        sources[name] = steps.event[np.maximum.accumulate(np.where(has_value | begins, places, 0))]
    return sources


def _differs_from_next(values: np.ndarray) -> np.ndarray:
    """True of the last."""
    differs = np.ones(len(values), bool)
    differs[:-1] = values[1:] != values[:-1]
    return differs
