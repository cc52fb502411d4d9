"""Where a row came from, all that was done with it, and where it is now."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.audit.search import Search, origins_of
from dq_assets.engines.duckdb.selection import parse_where
from dq_assets.errors import DataError, ProjectError
from dq_assets.pipeline.ledger import batches_of, generation_lines
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.selection import Quarantine, looking_into
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.system_tables import AUDIT_LOG, ROW_LOG

_ENDINGS = {
    "lost": "its file was damaged, and batch {} gave it up",
    "dropped": None,
    "superseded": "a newer row has its key",
    "replaced": "batch {} had a newer row with its key",
    "deleted": "batch {} had a delete for its key",
    "applied": "it is a delete",
}


@dataclass
class Step:
    """One row of one table, or the lack of one."""

    table: str
    status: str
    """`written`; a held row's status; one of `_ENDINGS`; `filtered`, `missing` or `waiting`."""
    batch: int | None = None
    row_id: int | None = None
    in_quarantine: bool = False
    failed_rules: list[str] = field(default_factory=list)
    reason: str | None = None
    values: dict[str, Any] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    """A held row's entries in the audit log, with only the values that each changed."""


@dataclass
class Journey:
    origin_row_id: int
    file: str | None = None
    line: int | None = None
    steps: list[Step] = field(default_factory=list)


@dataclass
class Trace:
    matched: int
    rows: list[Journey]
    notes: list[str]


def trace(run: Run, table: Table, where: str, limit: int, unmask: bool = False) -> Trace:
    """Follows the first bronze rows that match through every streaming table that their bronze table feeds."""
    verify_traceable(run, table)
    recover_commits(run)
    tree, notes, project = parse_where(where), [], run.project
    with looking_into(run, table) as quarantine:
        search = Search(run, quarantine.session)
        origins = search.stored(table, tree)
        try:
            origins = search.anywhere(table, tree)
        except (DataError, ProjectError) as error:
            notes.append(f"Only written and held rows were searched, as the query cannot be run: {error}")
        lines = search.lines_with(table, tree)
        lines = np.setdiff1d(origins_of(lines.filter(pc.not_equal(lines[c.STATUS], "replayed"))), origins)
        if len(lines):
            notes.append(f"Lines that did not parse are listed if they have those values in any field: {len(lines):,}.")
        journeys = {origin: Journey(origin) for origin in [*origins.tolist(), *lines.tolist()][:limit]}
        for one in project.with_streaming_descendants(project.chain(table)[:1]) if journeys else ():
            _Follower(Quarantine(run, one, quarantine.session), journeys, unmask).follow()
    return Trace(len(origins) + len(lines), list(journeys.values()), notes)


def verify_traceable(run: Run, table: Table) -> None:
    if table.kind is Kind.MATERIALIZED:
        sources = [one.name for one in run.project.gated(table.reads) if one.kind is not Kind.MATERIALIZED]
        fix = f"Name a table that it is made from, such as {sources[-1]}." if sources else "Name another table."
        raise ProjectError(f"{table.name} is a materialized view, whose rows have no one source row. {fix}")
    if not run.lake.open(run.project.chain(table)[0].name):
        raise ProjectError(f"{table.name} has not been built yet. Run: dq run")


class _Follower:
    """Adds one table's steps to the journeys."""

    def __init__(self, quarantine: Quarantine, journeys: dict[int, Journey], unmask: bool) -> None:
        self._quarantine, self._journeys, self._unmask = quarantine, journeys, unmask
        self._run, self._table = quarantine.run, quarantine.table
        self._lines = generation_lines(self._run.lake, self._table)
        self._origins = np.array(list(journeys))

    def follow(self) -> None:
        steps: dict[int, list[Step]] = {origin: [] for origin in self._journeys}
        events = list(self._events()) if self._lines else []
        for origin, step in (*self._held(), *self._written(), *self._ended(events)) if self._lines else ():
            steps[origin].append(step)
        for origin, row_id, event in events:
            in_batch = [step for step in steps[origin] if step.batch == event["batch"] and not step.in_quarantine]
            if event["event"] == "failed":
                # A view's rules count a row under an id of its own.
                for step in [one for one in in_batch if one.row_id == row_id] or in_batch:
                    step.failed_rules.append(event["rule"])
        for origin, journey in self._journeys.items():
            own = sorted(steps[origin], key=lambda step: (step.batch or 0, step.row_id or 0))
            journey.steps += [*own, *self._absent(journey, own)]

    def _held(self) -> Iterator[tuple[int, Step]]:
        rows = self._quarantine.read(None)
        rows = rows.filter(np.isin(origins_of(rows), self._origins))
        listed = ", ".join(map(str, rows[c.ROW_ID].to_pylist()))
        has_ids = (log := self._run.lake.open(AUDIT_LOG)) and "row_id" in log.schema.names and listed
        entries = self._run.lake.read_system(
            AUDIT_LOG, self._table.name, None, f"row_id IN ({listed})" if has_ids else "false"
        )
        for origin, row in zip(origins_of(rows).tolist(), self._quarantine.shown(rows, self._unmask), strict=True):
            own = entries.filter(pc.equal(entries["row_id"], row[c.ROW_ID])).sort_by("batch").to_pylist()
            states = [json.loads(entry["before"] or "{}") for entry in own]
            rules = dict.fromkeys(name for state in (*states, row) for name in state.get(c.FAILED_RULES) or ())
            step = Step(self._table.name, row[c.STATUS], row[c.BATCH], row[c.ROW_ID], True, list(rules), row[c.REASON])
            step.values = {name: row[name] for name in self._quarantine.editable(rows)}
            step.history = [self._change(entry) for entry in own]
            self._place(origin, row)
            yield origin, step

    def _change(self, entry: dict[str, Any]) -> dict[str, Any]:
        before, after = (json.loads(entry[side] or "{}") for side in ("before", "after"))
        changed = [name for name, value in after.items() if value != before.get(name)]
        if entry["action"] == "repair":
            changed = changed or [name for name in after if name in self._quarantine.sensitive and after[name]]
        elif after.get(c.STATUS) != "open":
            changed = [c.STATUS]
        masked = dict if self._unmask else self._quarantine.sensitive.row
        facts = {name: entry[name] for name in ("action", "timestamp", "user", "reason", "batch")}
        return facts | {
            side: masked({name: state.get(name) for name in changed})
            for side, state in (("before", before), ("after", after))
        }

    def _written(self) -> Iterator[tuple[int, Step]]:
        snapshot = self._run.lake.open(self._table.name)
        if snapshot is None:
            return
        listed = ", ".join(map(str, self._journeys))
        names = [c.ROW_ID] * self._quarantine.has_lines + [c.ORIGIN_ROW_ID] * (c.ORIGIN_ROW_ID in snapshot.schema.names)
        rows = snapshot.read(None, " OR ".join(f"{name} IN ({listed})" for name in names))
        batches = batches_of(self._lines, rows[c.ROW_ID].to_numpy()).tolist()
        masked = dict if self._unmask else self._quarantine.sensitive.row
        for origin, batch, row in zip(
            origins_of(rows).tolist(), batches, rows.to_pylist(maps_as_pydicts="lossy"), strict=True
        ):
            if origin in self._journeys:
                self._place(origin, row)
                values = masked({name: value for name, value in row.items() if not c.is_reserved(name)})
                yield origin, Step(self._table.name, "written", batch, row[c.ROW_ID], values=values)

    def _events(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        log = self._run.lake.read_system(
            ROW_LOG, self._table.name, None, f"generation = {self._lines[0]['generation']}"
        )
        origins = log["origin_row_ids"].combine_chunks()
        found = pc.is_in(pc.list_flatten(origins), pa.array(self._origins))
        events = log.select(["event", "rule", "batch"]).take(pc.list_parent_indices(origins).filter(found))
        ids = (pc.list_flatten(log[name]).filter(found).to_pylist() for name in ("origin_row_ids", "row_ids"))
        return zip(*ids, events.to_pylist(), strict=True)

    def _ended(self, events: list[tuple[int, int, dict[str, Any]]]) -> Iterator[tuple[int, Step]]:
        for origin, row_id, event in events:
            if event["event"] in _ENDINGS:
                [batch] = batches_of(self._lines, np.array([row_id])).tolist()
                reason = _ENDINGS[event["event"]]
                yield (
                    origin,
                    Step(
                        self._table.name, event["event"], batch, row_id, reason=reason and reason.format(event["batch"])
                    ),
                )

    def _absent(self, journey: Journey, own: list[Step]) -> Iterator[Step]:
        """For a source row of which this table has no trace."""
        stream = self._run.project.streams.get(self._table.name)
        if stream is None:
            return
        sources = [step for step in journey.steps if step.table == stream.source and step.status == "written"]
        cursor = self._lines[-1]["cursor"] if self._lines else 0
        if any((step.row_id or 0) > cursor for step in sources):
            yield Step(self._table.name, "waiting", reason="it has yet to be read")
        elif sources and all(step.in_quarantine and step.status == "replayed" for step in own):
            if self._is_returned(stream.source, [step.row_id for step in sources]):
                reason = "today's query returns it, so the query has changed or the row was deleted; see dq audit"
                yield Step(self._table.name, "missing", reason=reason)
            else:
                yield Step(self._table.name, "filtered", reason="the query returned nothing for it")

    def _is_returned(self, source: str, ids: list[int | None]) -> bool:
        snapshot, search = self._run.lake.open(source), Search(self._run, self._quarantine.session)
        assert snapshot is not None
        try:
            return bool(
                len(search.returns(self._table, snapshot.read(None, f"{c.ROW_ID} IN ({', '.join(map(str, ids))})")))
            )
        except (DataError, ProjectError):
            return False

    def _place(self, origin: int, row: dict[str, Any]) -> None:
        journey = self._journeys[origin]
        journey.file, journey.line = journey.file or row[c.SOURCE_FILE], journey.line or row.get(c.SOURCE_LINE)
