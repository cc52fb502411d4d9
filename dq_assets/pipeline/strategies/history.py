"""Keeping every event of a table, and writing the rows that they leave: a history, or each key's present row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import Earlier, Withdrawn, with_first_keys
from dq_assets.engines.catalog import Rows
from dq_assets.engines.duckdb.comparison import ids_with_keys
from dq_assets.engines.duckdb.events import EVENT, KINDS, TRUNCATE, Events, Fold, as_events
from dq_assets.engines.duckdb.session import Spool
from dq_assets.engines.split import RowEvent, id_columns, ids_of
from dq_assets.engines.verdicts import Judged
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.flows.checkpoints import needs_full_refresh
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.snapshots import Holds, Timeline
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.strategies.base import Change
from dq_assets.pipeline.strategies.merge import change_to
from dq_assets.pipeline.withdrawals.plan import Withdrawal
from dq_assets.sources.live_rows import LiveRows
from dq_assets.spec import columns as c
from dq_assets.spec.types import holds as is_as_wide
from dq_assets.spec.types import spelled_as
from dq_assets.spec.values import conform, most_of
from dq_assets.storage import held
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.row_ids import are_in, ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import EVERY_ID, IdSet


@dataclass(frozen=True)
class Refold:
    """The stored events and rows of some keys, and the rows that those keys are to have."""

    start: Start
    plan: Plan
    earlier: Earlier
    new: Spool
    """Events that are not stored yet."""
    keys: Sequence[pa.Table] | None
    """Tables that have the keys. None stands for all keys."""
    going: IdSet
    """The ids of stored events that no longer count."""
    live: LiveRows | None = None
    holds: Holds | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        own, stored = self.plan.stored_schema, self.earlier.rows
        if stored is None:
            return own
        if self.plan.period and pa.types.is_struct(before := stored.schema.field(c.START_AT).type):
            # Delta cannot widen a part of a struct, and two types of struct have only text in common.
            if not all(map(is_as_wide, pa.schema(before).types, pa.schema(self.plan.period[0].type).types)):
                raise needs_full_refresh(self.start.table, "now has a wider type in its sequence than its history has")
            own = pa.schema([field.with_type(before) if field in self.plan.period else field for field in own])
        return stored.schema_with(own)

    @cached_property
    def fold(self) -> Fold:
        """The new events come last."""
        catalog, table, stored, rows = self.plan.catalog, self.start.table, self.earlier.versions, self.new
        if stored:
            schema, ids = stored.schema_with(rows.schema), self._ids_in(stored)
            if table.apply_as_truncates:
                ids |= IdSet.of(stored.read([c.ROW_ID], f"{c.FATE} = '{TRUNCATE}'")[0].to_numpy())
            ids -= self.going
            found = stored.scan(where=f"({ranges_around(ids)}) AND {one_of(c.FATE, KINDS)}")
            found = (one.filter(are_in(one, ids)) for one in found)
            rows = catalog.session.spooled(schema, (conform(one, schema) for one in chain(found, rows.to_batches())))
        events = Events(catalog, table, self.plan.layout, rows, self.holds and self.holds.keyed)
        steps = Timeline(events, self.live, self.holds).steps if self.live and self.holds else events.by_sequence()
        return replace(Fold.of(events, steps), versions=self._versions)

    @property
    def _versions(self) -> pa.Array | None:
        labels = {one.version: one.label for one in (self.live.snapshots if self.live else ()) if one.label is not None}
        if not (labels and self.plan.period) or self.start.table.sequence_by:
            return None
        return pa.array(map(labels.get, range(max(labels) + 1))).cast(self.plan.period[0].type)

    @cached_property
    def stored(self) -> tuple[pa.Table, np.ndarray]:
        """The ids of the keys' rows in the table, and a hash of each."""
        ids, found, hashes = id_columns(self.schema), [], [np.empty(0, np.uint64)]
        if table := self.earlier.rows:
            for rows in Rows.among(table, self._ids_in(table)).scan(table.schema.names):
                found.append(conform(rows, ids))
                hashes.append(hashes_of(conform(rows, self.schema)))
        return pa.Table.from_batches(found, ids), np.concatenate(hashes)

    @cached_property
    def hashes(self) -> np.ndarray:
        """Of the rows of the `fold`."""
        return np.concatenate([np.empty(0, np.uint64), *map(hashes_of, self.fold.rows(self.schema))])

    def _ids_in(self, stored: Snapshot) -> IdSet:
        session, keys = self.plan.catalog.session, self.start.table.keys
        return EVERY_ID if self.keys is None else ids_with_keys(session, stored, keys, self.keys)


def hashes_of(rows: pa.RecordBatch) -> np.ndarray:
    return row_hashes(rows.drop_columns(c.ROW_ID))


def fold_events(
    batch: Batch, plan: Plan, good: Judged, earlier: Earlier, withdrawal: Withdrawal, live: LiveRows | None
) -> Change:
    """Only the keys that the batch concerns are worked out again, and only their rows that differ are written."""
    table, layout = batch.start.table, plan.layout
    schema = as_events(table, layout, pa.RecordBatch.from_pylist([], good.schema)).schema
    spool = plan.catalog.session.spooled(schema, (as_events(table, layout, rows) for rows in good.batches))
    new = spool.table
    going = IdSet.of(withdrawal.versions[c.ROW_ID].to_numpy())
    keys, holds = [new, withdrawal.versions, withdrawal.rows], None
    if live:
        holds = Holds.of(batch.start, _newly_held(batch), IdSet.of(new[c.ORIGIN_ROW_ID].to_numpy()))
        keys += [
            holds.ever_keyed,
            _keys_of(batch.start, earlier, (withdrawal.moved or IdSet()) | holds.may_have_spared(live)),
        ]
        batch.contents.holds = holds.fingerprint
    has_truncate = any(TRUNCATE in pc.unique(one[c.FATE]).to_pylist() for one in keys if c.FATE in one.column_names)
    # Such a history ends a key at the highest sequence of a whole snapshot.
    concerns_all = has_truncate or bool(live and table.scd_type == 2 and table.sequence_by)
    refold = Refold(batch.start, plan, earlier, spool, None if concerns_all else keys, going, live, holds)
    fold, (stored, hashes) = refold.fold, refold.stored
    if live:
        batch.notes += _spared_notes(batch.start, fold, live)
    removed = stored.filter(np.isin(hashes, refold.hashes, invert=True)) if stored else stored
    withdrawn = _removed(removed, fold, withdrawal) if removed else []
    fold = fold.only(np.isin(refold.hashes, hashes, invert=True)) if stored else fold
    # A row has the id of its event when that is new, and is otherwise written again under another.
    first_new, event = fold.events.rows.num_rows - new.num_rows, fold.event
    is_own = (event >= first_new) & (np.diff(event, prepend=-1) > 0)
    ids = fold.events.rows[c.ROW_ID].to_numpy()[event]
    ids[~is_own] = batch.ids.for_rows(int(np.sum(~is_own))).to_numpy()
    is_unwritten = np.ones(new.num_rows, bool)
    is_unwritten[event[is_own] - first_new] = False
    return change_to(
        earlier,
        Withdrawn.by_id(removed[c.ROW_ID]) if removed else None,
        schema=refold.schema,
        added=_with_ids(fold.rows(refold.schema), ids),
        superseded=_unwritten(batch, new.select([*id_columns(new.schema).names, c.FATE]).filter(is_unwritten)),
        withdrawn=withdrawn,
        versions=[spool],
        newest=partial(with_first_keys, fold.events.rows, layout.spelling(table.keys[0])),
        rewritten=int(np.sum(~is_own)),
    )


def _newly_held(batch: Batch) -> pa.Table | None:
    wanted = [c.ORIGIN_ROW_ID, c.STATUS, *batch.start.table.keys]
    found = [rows.select(spelled_as(rows.schema, wanted)) for rows in batch.attempt.held_rows()]
    return pa.Table.from_batches(found) if found else None


def _keys_of(start: Start, earlier: Earlier, origins: IdSet) -> pa.Table:
    """Those of the stored events with these origins."""
    if not (earlier.versions and origins):
        return held.HELD.empty_table()
    names = spelled_as(earlier.versions.schema, [*start.table.keys, c.ORIGIN_ROW_ID])
    found = earlier.versions.scan(names, ranges_around(origins, c.ORIGIN_ROW_ID))
    own = [most_of(rows, pa.array(are_in(rows, origins, c.ORIGIN_ROW_ID))) for rows in found]
    return pa.Table.from_batches(own, earlier.versions.select(names))


def _with_ids(batches: Iterator[pa.RecordBatch], ids: np.ndarray) -> Iterator[pa.RecordBatch]:
    done = 0
    for rows in batches:
        at, own = rows.schema.get_field_index(c.ROW_ID), pa.array(ids[done : done + rows.num_rows])
        yield rows.set_column(at, rows.schema.field(at), own)
        done += rows.num_rows


def _unwritten(batch: Batch, events: pa.Table) -> list[RowEvent]:
    table, is_event = batch.start.table, pc.equal(events[c.FATE], EVENT)
    kind = "merged" if table.scd_type == 2 or table.ignore_null_updates else "superseded"
    return [
        RowEvent(kind, ids_of(events.filter(is_event))),
        RowEvent("applied", ids_of(events.filter(pc.invert(is_event)))),
    ]


def _removed(rows: pa.Table, fold: Fold, withdrawal: Withdrawal) -> list[RowEvent]:
    origins, keys = fold.events.rows[c.ORIGIN_ROW_ID].to_numpy(), fold.events.keys[: fold.events.rows.num_rows]
    is_back = are_in(rows, IdSet.of(origins[fold.event]), c.ORIGIN_ROW_ID)
    is_retracted = are_in(rows, withdrawal.ids) & ~is_back
    has_successor = are_in(rows, IdSet.of(origins[np.isin(keys, keys[fold.event])]), c.ORIGIN_ROW_ID)
    kinds = np.select([is_back, is_retracted, has_successor], ["rewritten", "retracted", "replaced"], "deleted")
    return [RowEvent(str(kind), rows.filter(kinds == kind)) for kind in np.unique(kinds)]


def _spared_notes(start: Start, fold: Fold, live: LiveRows) -> list[str]:
    origins = fold.events.rows[c.ORIGIN_ROW_ID].to_numpy()[fold.event[fold.end < 0]]
    if not (spared := int(live.withdrawn.has(origins).sum())):
        return []
    return [
        f"{spared:,} of its keys keep their earlier row, as the latest snapshot has a held row that is or may be "
        "theirs. See the held rows: dq quarantine list"
    ]
