"""Where a row came from, all that was done with it, and where it is now."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.audit.search import Search
from dq_assets.engines.duckdb.selection import parse_where
from dq_assets.errors import DataError, ProjectError
from dq_assets.pipeline.flows.checkpoints import follow_flows
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.moves.own_files import refuse_before_handover
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.records.ledger import batches_of, generation_lines
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.selection import Quarantine, looking_into
from dq_assets.sources.history import read_history
from dq_assets.sources.live_rows import read_live_rows
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Flow, Kind, Table
from dq_assets.storage.system_tables import AUDIT_LOG, ROW_LOG

_OF_AN_ENTRY = ("action", "timestamp", "user", "reason", "batch")
_ENDINGS = {
    "lost": "its file was damaged, and batch {} gave it up",
    "dropped": None,
    "superseded": "a newer row has its key",
    "replaced": "batch {} had a newer row with its key",
    "deleted": "batch {} had a delete for its key",
    "applied": "it is a delete",
    "retracted": "its source row was withdrawn, or no longer gives it, as batch {} found",
    "merged": "it is part of the row of a later event",
}


@dataclass
class Step:
    """One row of one table, or the lack of one."""

    table: str
    status: str
    """`written`; a held row's status; one of `_ENDINGS`; `recalled`, `filtered`, `missing` or `waiting`."""
    batch: int | None = None
    row_id: int | None = None
    in_quarantine: bool = False
    failed_rules: list[str] = field(default_factory=list)
    reason: str | None = None
    values: dict[str, Any] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    """A held row's entries in the audit log, with only the values that each changed."""
    flow: str | None = None
    """Given where the table has several."""


@dataclass
class Journey:
    origin_row_id: int
    origin_table: str
    file: str | None = None
    line: int | None = None
    steps: list[Step] = field(default_factory=list)

    @property
    def is_computed(self) -> bool:
        """Whether it began in a flow that is recomputed, and not in bronze."""
        return self.origin_row_id in c.RECOMPUTED


@dataclass
class Trace:
    matched: int
    rows: list[Journey]
    notes: list[str]


def trace(run: Run, table: Table, where: str, limit: int, unmask: bool = False) -> Trace:
    """Follows the first bronze rows that match through every streaming table that their bronze table feeds."""
    verify_traceable(run, table)
    refuse_before_handover(run)
    recover_commits(run)
    tree, notes = parse_where(where), []
    with looking_into(run, table) as quarantine:
        search = Search(run, quarantine.session, lineage := Lineage(run), may_skip_recalled=True)
        origins = search.stored(table, tree)
        try:
            origins = search.anywhere(table, tree)
        except (DataError, ProjectError) as error:
            notes.append(f"Only written and held rows were searched, as the query cannot be run: {error}")
        lines = np.setdiff1d(search.lines_with(table, tree, unless_replayed=True), origins)
        if len(lines):
            notes.append(f"Lines that did not parse are listed if they have those values in any field: {len(lines):,}.")
        shown = {key: lineage.origin(key, table.name) for key in [*origins.tolist(), *lines.tolist()][:limit]}
        journeys = {key: Journey(origin.row_id, origin.table) for key, origin in shown.items()}
        for one in lineage.fed_by({origin.table for origin in shown.values()}):
            _Follower(Quarantine(run, one, quarantine.session), search, journeys, unmask).follow()
    return Trace(len(origins) + len(lines), list(journeys.values()), notes)


def verify_traceable(run: Run, table: Table) -> None:
    if table.kind is Kind.MATERIALIZED:
        sources = [one.name for one in run.project.gated(table.reads) if one.kind is not Kind.MATERIALIZED]
        fix = f"Name a table that it is made from, such as {sources[-1]}." if sources else "Name another table."
        raise ProjectError(f"{table.name} is a materialized view, whose rows have no one source row.", fix=fix)
    if not any(run.lake.open(one.name) for one in (*run.project.roots(table), table)):
        raise ProjectError(f"{table.name} has not been built yet.", fix="Run: dq run")


def _without_echoes(steps: list[Step], is_sole: bool) -> list[Step]:
    """A row that was read again leaves the same trace each time, and one that was written again has not left.

    Unless a bronze row's row `is_sole`, one that was written may be a sibling of one that ended.
    """
    is_written = any(step.status == "written" for step in steps)
    over = _ENDINGS if is_sole else ("retracted", "merged")
    found = [step for step in steps if not (is_written and not step.in_quarantine and step.status in over)]
    last = {(step.status, step.flow): step.batch for step in sorted(found, key=lambda one: one.batch or 0)}
    return [step for step in found if step.status not in _ENDINGS or step.batch == last[step.status, step.flow]]


class _Follower:
    """Adds one table's steps to the journeys."""

    def __init__(self, quarantine: Quarantine, search: Search, journeys: dict[int, Journey], unmask: bool) -> None:
        """The journeys go by the keys of their origins."""
        self._search, self._checkpoint = search, search.lineage.checkpoint(quarantine.table.name)
        self._quarantine, self._journeys, self._unmask = quarantine, journeys, unmask
        self._run, self._table = quarantine.run, quarantine.table
        self._lines = generation_lines(self._run.lake, self._table)
        self._origins = np.array(list(journeys))

    def follow(self) -> None:
        steps: dict[int, list[Step]] = {origin: [] for origin in self._journeys}
        events = list(self._events()) if self._lines else []
        for origin, step in (*self._held(), *self._written(), *self._ended(events)) if self._lines else ():
            steps[origin].append(step)
        if self._table.kind is Kind.INGESTED:
            self._note_withdrawals(steps)
        for origin, row_id, event in events:
            in_batch = [step for step in steps[origin] if step.batch == event["batch"] and not step.in_quarantine]
            if event["event"] == "failed":
                # A view's rules count a row under an id of its own.
                for step in [one for one in in_batch if one.row_id == row_id] or in_batch:
                    step.failed_rules.append(event["rule"])
        is_sole = self._run.project.has_one_row_per_origin(self._table)
        for origin, journey in self._journeys.items():
            own = sorted(_without_echoes(steps[origin], is_sole), key=lambda step: (step.batch or 0, step.row_id or 0))
            journey.steps += [*own, *self._absent(journey, own)]

    def _note_withdrawals(self, steps: dict[int, list[Step]]) -> None:
        """Bronze keeps a row that no longer counts. A recall or its undoing is part of the history of each row."""
        lake, table = self._run.lake, self._table
        if not self._checkpoint.withdrawn_in:
            return
        live, history = (
            read_live_rows(lake, table, self._checkpoint),
            read_history(lake, table, self._checkpoint.generation),
        )
        recalls = lake.read_system(AUDIT_LOG, table.name, None, "action IN ('recall', 'recall_undo')").sort_by("batch")
        for origin, own in steps.items():
            row_id = self._journeys[origin].origin_row_id
            names = {history.id_of(load) for load in history.in_order if row_id in load.ids}
            for step in (one for one in own if one.status == "written"):
                if live.withdrawn.has(np.array(row_id)):
                    is_recalled = live.recalled.has(np.array(row_id))
                    step.status = "recalled" if is_recalled else "replaced"
                    step.reason = "it stays here as evidence" if is_recalled else "a later delivery no longer has it"
                step.history = [
                    {name: entry[name] for name in _OF_AN_ENTRY} | {"before": {}, "after": {}}
                    for entry in recalls.to_pylist()
                    if names.intersection(json.loads(entry["details"])["deliveries"])
                ]

    def _held(self) -> Iterator[tuple[int, Step]]:
        rows = self._quarantine.read(None)
        rows = rows.filter(np.isin(self._keys(rows), self._origins))
        listed = ", ".join(map(str, rows[c.ROW_ID].to_pylist()))
        has_ids = (log := self._run.lake.open(AUDIT_LOG)) and "row_id" in log.schema.names and listed
        entries = self._run.lake.read_system(
            AUDIT_LOG, self._table.name, None, f"row_id IN ({listed})" if has_ids else "false"
        )
        for origin, row in zip(self._keys(rows).tolist(), self._quarantine.shown(rows, self._unmask), strict=True):
            own = entries.filter(pc.equal(entries["row_id"], row[c.ROW_ID])).sort_by("batch").to_pylist()
            states = [json.loads(entry["before"] or "{}") for entry in own]
            rules = dict.fromkeys(name for state in (*states, row) for name in state.get(c.FAILED_RULES) or ())
            step = Step(self._table.name, row[c.STATUS], row[c.BATCH], row[c.ROW_ID], True, list(rules), row[c.REASON])
            step.values = {name: row[name] for name in self._quarantine.editable(rows)}
            step.flow = self._flow(row.get(c.FLOW))
            step.history = [self._change(entry) for entry in own]
            if step.status == "replayed" and not step.failed_rules and any(one["action"] == "correct" for one in own):
                step.status, step.reason = "corrected", None
            self._place(origin, row)
            yield origin, step

    def _change(self, entry: dict[str, Any]) -> dict[str, Any]:
        before, after = (json.loads(entry[side] or "{}") for side in ("before", "after"))
        changed = [name for name, value in after.items() if value != before.get(name)]
        if entry["action"] in ("repair", "correct"):
            changed = changed or [name for name in after if name in self._quarantine.sensitive and after[name]]
        elif after.get(c.STATUS) != "open":
            changed = [c.STATUS]
        masked = dict if self._unmask else self._quarantine.sensitive.row
        facts = {name: entry[name] for name in _OF_AN_ENTRY}
        return facts | {
            side: masked({name: state.get(name) for name in changed})
            for side, state in (("before", before), ("after", after))
        }

    def _written(self) -> Iterator[tuple[int, Step]]:
        snapshot = self._run.lake.open(self._table.name)
        if snapshot is None:
            return
        listed = ", ".join(str(journey.origin_row_id) for journey in self._journeys.values())
        ids = (c.ROW_ID, c.ORIGIN_ROW_ID) if self._quarantine.has_lines else (c.ORIGIN_ROW_ID,)
        names = [name for name in ids if name in snapshot.schema.names]
        rows = snapshot.read(None, " OR ".join(f"{name} IN ({listed})" for name in names))
        batches = batches_of(self._lines, rows[c.ROW_ID].to_numpy()).tolist()
        masked = dict if self._unmask else self._quarantine.sensitive.row
        for origin, batch, row in zip(
            self._keys(rows).tolist(), batches, rows.to_pylist(maps_as_pydicts="lossy"), strict=True
        ):
            if origin in self._journeys:
                self._place(origin, row)
                values = masked({name: value for name, value in row.items() if not c.is_reserved(name)})
                yield (
                    origin,
                    Step(
                        self._table.name,
                        "written",
                        batch,
                        row[c.ROW_ID],
                        values=values,
                        flow=self._flow(row.get(c.FLOW)),
                    ),
                )

    def _events(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        log = self._run.lake.read_system(
            ROW_LOG, self._table.name, None, f"generation = {self._lines[0]['generation']}"
        )
        origins = log["origin_row_ids"].combine_chunks()
        lines = pc.list_parent_indices(origins)
        ids, labels = pc.list_flatten(origins).to_numpy(), log["origin_table"].take(lines)
        found = np.isin(keys := self._search.lineage.keys_of(self._table.name, ids, labels), self._origins)
        events = log.select(["event", "rule", "batch", "flow"]).take(lines.filter(found)).to_pylist()
        return zip(keys[found].tolist(), pc.list_flatten(log["row_ids"]).filter(found).to_pylist(), events, strict=True)

    def _ended(self, events: list[tuple[int, int, dict[str, Any]]]) -> Iterator[tuple[int, Step]]:
        for origin, row_id, event in events:
            if event["event"] in _ENDINGS:
                [batch] = batches_of(self._lines, np.array([row_id])).tolist()
                reason = _ENDINGS[event["event"]]
                yield (
                    origin,
                    Step(
                        self._table.name,
                        event["event"],
                        batch,
                        row_id,
                        reason=reason and reason.format(event["batch"]),
                        flow=self._flow(event["flow"]),
                    ),
                )

    def _absent(self, journey: Journey, steps: list[Step]) -> Iterator[Step]:
        """For a source row of which one of this table's flows has no trace."""
        flows = follow_flows(self._search.lineage, self._table, self._checkpoint)
        for flow in (flow for flow in flows.declared if flow.stream):
            read, label = flows.checkpoints[flow.name], flow.name if len(flows.checkpoints) > 1 else None
            sources = [
                step.row_id or 0 for step in journey.steps if (step.table, step.status) == (read.source, "written")
            ]
            own = [step for step in steps if label is None or (step.flow or self._checkpoint.first_flow) == label]
            absent = partial(Step, self._table.name, flow=label)
            if any(row_id > read.cursor for row_id in sources):
                if flow.once and read.has_run:
                    yield absent("filtered", reason="it came after this flow's one run")
                else:
                    yield absent("waiting", reason="it has yet to be read")
            elif sources and all(step.in_quarantine and step.status in ("replayed", "corrected") for step in own):
                is_returned = self._is_returned(flow, sources)
                if is_returned and flow.reads_whole:
                    yield absent("filtered", reason="it is a duplicate of an earlier row")
                elif is_returned:
                    reason = "today's query returns it, so the query has changed or the row was deleted; see dq audit"
                    yield absent("missing", reason=reason)
                else:
                    yield absent("filtered", reason="the query returned nothing for it")

    def _is_returned(self, flow: Flow, ids: list[int]) -> bool:
        snapshot = self._run.lake.open(flow.stream.source) if flow.stream else None
        assert snapshot is not None
        try:
            rows = snapshot.read(None, f"{c.ROW_ID} IN ({', '.join(map(str, ids))})")
            return self._search.returns(self._table, flow.name, rows)
        except (DataError, ProjectError):
            return False

    def _keys(self, rows: pa.Table) -> np.ndarray:
        return self._search.lineage.keys(self._table.name, rows)

    def _flow(self, label: str | None) -> str | None:
        return label or self._checkpoint.first_flow if len(self._checkpoint.flows) > 1 else None

    def _place(self, origin: int, row: dict[str, Any]) -> None:
        journey = self._journeys[origin]
        journey.file, journey.line = journey.file or row[c.SOURCE_FILE], journey.line or row.get(c.SOURCE_LINE)
