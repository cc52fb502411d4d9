"""From the source rows that went, came back or are outdated, to all that a batch must take out and read again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import Earlier
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.comparison import ids_with_keys
from dq_assets.engines.duckdb.session import Session
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.flows.checkpoints import Flows, needs_full_refresh
from dq_assets.pipeline.flows.inputs import with_flows
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.snapshots import Holds
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.withdrawals.partners import conditions_of, have_partners_changed, outdated_rows, partners_of
from dq_assets.pipeline.withdrawals.sources import has_source_changed, source_change
from dq_assets.pipeline.withdrawals.traces import NO_ROWS, Sources, rows_from, sources_of, stopped_by, yielded
from dq_assets.pipeline.withdrawals.unique_values import holders_of, late_rows, unique_rules
from dq_assets.pipeline.withdrawals.whole_reads import WholeRead, computed_from
from dq_assets.sources.live_rows import LiveRows, read_live_rows
from dq_assets.spec import columns as c
from dq_assets.spec.rules import KeepsValues
from dq_assets.spec.tables import Flow, Kind
from dq_assets.storage import held
from dq_assets.storage.delta.row_ids import are_in, ranges_around
from dq_assets.storage.id_sets import EVERY_ID, IdSet
from dq_assets.storage.state import FlowCheckpoint


@dataclass(frozen=True)
class Withdrawal:
    """All that a source row gave goes, if that row is `gone` or is to be read `again`."""

    gone: Sources = field(default_factory=dict)
    again: Sources = field(default_factory=dict)
    rows: pa.Table = field(default_factory=lambda: NO_ROWS)
    """This and the next have the ids and keys of what goes from the table and from its versions."""
    versions: pa.Table = field(default_factory=lambda: NO_ROWS)
    moved: IdSet | None = None
    """If the snapshots or their held rows have changed, the origins that enter or leave them otherwise."""
    has_held_rows: bool = False
    notes: Sequence[str] = ()

    @property
    def touched(self) -> Sources:
        none = IdSet()
        return {flow: self.gone.get(flow, none) | self.again.get(flow, none) for flow in (*self.gone, *self.again)}

    @property
    def ids(self) -> IdSet:
        return IdSet.union(IdSet.of(part[c.ROW_ID].drop_null().to_numpy()) for part in (self.rows, self.versions))

    def concerns(self, flow: str) -> bool:
        has_effect = self.rows.num_rows or self.versions.num_rows or self.has_held_rows
        return bool(self.again.get(flow) or (has_effect and self.gone.get(flow)) or self.moved is not None)


def is_behind(start: Start, flow: Flow, read: FlowCheckpoint) -> bool:
    """Whether anything but new rows may wait for a flow that has run."""
    has_other_holds = start.table.is_from_snapshots and Holds.of(start).fingerprint != start.state.contents.holds
    is_due = read.due or has_source_changed(start, flow, read) or have_partners_changed(start, flow, read)
    is_outdated = flow.reads_whole and computed_from(start, flow) != read.computed_from
    return bool(is_due or is_outdated or has_other_holds or late_rows(start, flow, read))


def caught_up(start: Start, flow: Flow, read: FlowCheckpoint) -> FlowCheckpoint:
    """Its checkpoint once it has followed its inputs as they are."""
    values: dict[str, object] = {
        "partners": partners_of(start, flow),
        "due": "",
        "computed_from": computed_from(start, flow),
    }
    now = conditions_of(start, flow)
    values["conditions"] = "mixed" if read.has_run and read.conditions not in ("", now) else now
    if flow.stream:
        source = start.inputs[flow.stream.source]
        values |= {
            "source_batch": source.checkpoint.batch,
            "recalled": source.checkpoint.recalled,
            "source_types": source.types,
        }
    return read.model_copy(update=values)


def find_withdrawal(
    start: Start, catalog: Catalog, flows: Flows, behind: Sequence[Flow], whole: Mapping[str, WholeRead]
) -> Withdrawal:
    table, gone, again, moved, notes = start.table, dict[str, IdSet](), dict[str, IdSet](), None, list[str]()
    holders: list[pa.Table] = []
    for flow in behind:
        read = flows.checkpoints[flow.name]
        change = source_change(start, flow, read)
        if own := whole.get(flow.name):
            change = replace(change, gone=change.gone | own.change.gone, back=change.back | own.change.back)
        gone[flow.name], again[flow.name] = change.gone, change.back | _due(read)
        if flow.stream and unique_rules(table) and (earlier := change.back | late_rows(start, flow, read)):
            holders.append(holders_of(start, catalog, flows, flow, earlier))
        if have_partners_changed(start, flow, read):
            outdated, said = outdated_rows(start, catalog, flows, flow)
            again[flow.name], notes = again[flow.name] | outdated, [*notes, *said]
        if table.is_from_snapshots:
            moved, closed = change.moved, held.read(start.run.lake, table, f"{c.STATUS} = 'superseded'", c.IDS)
            is_back = are_in(closed, change.moved - start.inputs[str(read.source)].live.withdrawn, c.ORIGIN_ROW_ID)
            again[flow.name] |= sources_of(start, closed.filter(is_back), flow.name)
    rereadable = [flow for flow in table.flows if flows.checkpoints[flow.name].has_run]
    found = _with_traces(start, Withdrawal(gone, again, moved=moved, notes=notes))

    def with_holders(known: Withdrawal, rows: pa.Table) -> Withdrawal:
        return _with_more(start, known, {flow.name: sources_of(start, rows, flow.name) for flow in rereadable})

    found = reduce(with_holders, holders, found)
    if found.ids or moved:
        waiting = {flow.name: _kept_out(start, flow, flows.checkpoints[flow.name]) for flow in rereadable}
        found = _with_more(start, found, waiting)
    # A row that is read again takes its siblings with it, and those may have other keys.
    while more := _superseded_by(start, catalog.session, found.rows, found.versions, found.touched, rereadable):
        found = _with_more(start, found, more)
        for flow in (flow for flow in rereadable if flow.stream and flow.name in more and unique_rules(table)):
            found = with_holders(found, holders_of(start, catalog, flows, flow, more[flow.name]))
    return found


def without(start: Start, withdrawal: Withdrawal, live: LiveRows | None, from_nothing: bool = False) -> Earlier:
    """What a batch is added to. A row that has left the snapshots keeps no value from another."""
    earlier, going = start.earlier(from_nothing), withdrawal.ids
    if live and withdrawal.moved and unique_rules(start.table):
        left = withdrawal.moved & live.withdrawn
        near, every = (
            f"({ranges_around(left, c.ORIGIN_ROW_ID)})",
            {start.table.flows[0].name: EVERY_ID},
        )
        rows = rows_from(start, earlier.rows, every, where=near)
        going |= IdSet.of(rows[c.ROW_ID].to_numpy()[are_in(rows, left, c.ORIGIN_ROW_ID)])
    return replace(earlier, going=going, is_past=live.withdrawn.has if live else None)


def note_freed(batch: Batch, session: Session, rows: pa.Table, versions: pa.Table | None = None) -> None:
    """Has the next update read again what these rows, or the deletes in these versions, may have kept out."""
    start, flows = with_flows(batch.start)
    checkpoints = batch.checkpoint.flows
    declared = [flow for flow in flows.declared if flow.name in checkpoints and checkpoints[flow.name].has_run]
    losers = _superseded_by(start, session, rows, versions or NO_ROWS, {}, declared)
    for flow in declared:
        read = checkpoints[flow.name]
        if due := losers.get(flow.name, IdSet()) | _kept_out(start, flow, read) | _due(read):
            checkpoints[flow.name] = read.model_copy(update={"due": due.text})


def _due(read: FlowCheckpoint) -> IdSet:
    return IdSet.from_text(read.due) if read.due else IdSet()


def _superseded_by(
    start: Start, session: Session, rows: pa.Table, versions: pa.Table, known: Sources, flows: Sequence[Flow]
) -> Sources:
    """The source rows of all that lost to these rows or to the deletes in these versions, less the `known` ones."""
    table, stored = start.table, start.earlier().versions
    if not (table.keys and stored):
        return {}
    if c.FATE in versions.column_names and not table.keeps_events:
        versions = versions.filter(versions[c.FATE].is_null())
    # Events need not be read again, but a held row that was superseded has none.
    only = f"{c.FATE} = '{c.HELD}'" if table.keeps_events else None
    ids = ids_with_keys(session, stored, table.keys, [rows, versions], only)
    losers = Rows.among(stored, ids).read([name for name in stored.schema.names if name in (*c.IDS, *c.LABELS)])
    found = {flow.name: sources_of(start, losers, flow.name) - known.get(flow.name, IdSet()) for flow in flows}
    return {flow: sources for flow, sources in found.items() if sources}


def refuse_recalled_rows(start: Start, flows: Flows) -> None:
    """A flow that was removed follows nothing, nor does one that ran once over a derived table."""
    project, lake, table, lineage = start.run.project, start.run.lake, start.table, Lineage(start.run)
    for label, read in flows.checkpoints.items():
        source = project.tables.get(read.source or "")
        if not (source and read.has_run and (read.is_removed or (read.once and source.kind is not Kind.INGESTED))):
            continue
        for bronze in (one for one in project.roots(source) if lineage.checkpoint(one.name).recalled):
            recalled = read_live_rows(lake, bronze, lineage.checkpoint(bronze.name)).recalled
            near, sources = ranges_around(recalled, c.ORIGIN_ROW_ID), {label: IdSet.of(range(1, read.cursor + 1))}
            rows = held.with_labels(
                rows_from(start, start.built, sources, where=f"({near})"), start.state.checkpoint.unlabelled
            )
            if c.ORIGIN_TABLE in rows.column_names:
                rows = rows.filter(pc.field(c.ORIGIN_TABLE) == bronze.name)
            if are_in(rows, recalled, c.ORIGIN_ROW_ID).any():
                cause = f'has recalled rows of {bronze.name} from its flow "{label}", which no longer runs'
                raise needs_full_refresh(table, cause, "Undo the recall")


def _with_traces(start: Start, found: Withdrawal) -> Withdrawal:
    earlier, touched, keys = start.earlier(), found.touched, start.table.keys
    rows, versions = (
        rows_from(start, earlier.rows, touched, keys),
        rows_from(start, earlier.versions, touched, [*keys, c.FATE]),
    )
    waiting = rows_from(start, start.run.lake.open(start.table.quarantine_name), found.gone)
    again = {flow: ids - found.gone.get(flow, IdSet()) for flow, ids in found.again.items()}
    return Withdrawal(found.gone, again, rows, versions, found.moved, bool(waiting.num_rows), found.notes)


def _with_more(start: Start, found: Withdrawal, more: Sources) -> Withdrawal:
    if not any(more.values()):
        return found
    again = {**found.again, **{flow: ids | found.again.get(flow, IdSet()) for flow, ids in more.items()}}
    return _with_traces(start, Withdrawal(found.gone, again, moved=found.moved, notes=found.notes))


def _kept_out(start: Start, flow: Flow, read: FlowCheckpoint) -> IdSet:
    """The source rows that a withdrawn row may have kept out, and that no key in the versions leads to."""
    table, seen = start.table, IdSet.of(range(1, read.cursor + 1))
    found = stopped_by(start, flow.name, [*unique_rules(table), *([KeepsValues.NAME] if table.keys else ())])
    if (unique_rules(table) or table.keys) and flow.stream and not start.state.contents.has_all_versions:
        found |= seen - IdSet.union(map(IdSet.of, yielded(start, flow.name, seen)))
    return found
