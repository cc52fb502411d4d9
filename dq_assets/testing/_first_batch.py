"""A table's first batch, judged by the code that an update uses, and sorted into lists in place of a commit."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dq_assets.declare.input_columns import with_input_columns
from dq_assets.declare.loader import load_project
from dq_assets.declare.yaml.config import find_root
from dq_assets.declare.yaml.document import FILE_NAME
from dq_assets.engines.arrival_order import ArrivalOrder, Load, Placement
from dq_assets.engines.base import Earlier, Order
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.engine import DuckDbEngine
from dq_assets.engines.duckdb.events import Events, Fold, as_events
from dq_assets.engines.duckdb.keys import Versions
from dq_assets.engines.duckdb.session import Session, Spool
from dq_assets.engines.duplicates import firsts_and_duplicates
from dq_assets.engines.samples import with_reasons
from dq_assets.engines.verdicts import Judged, verdict_column, with_rules
from dq_assets.errors import DataError, ProjectError
from dq_assets.governance.rule_validation import read_rule
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.inferred_types.record import types_in
from dq_assets.pipeline.plans import FlowInput, Plan, make_plans
from dq_assets.pipeline.rules.stored_rules import with_stored_rules
from dq_assets.spec import columns as c
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Rule
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import to_json
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.rule_log import Entry, Rulebook
from dq_assets.storage.state import Unlabelled
from dq_assets.testing._inputs import read_inputs
from dq_assets.testing._results import TableResult

Row = dict[str, Any]


def run(
    name: str, inputs: object, folder: Path | None, caller: Path | None, stored: Iterable[Mapping[str, Any]]
) -> TableResult:
    above = (one for one in (caller.resolve().parents if caller else ()) if (one / FILE_NAME).is_file())
    project = load_project(find_root(folder or next(above, None)))
    table = project.find(name)
    if table.kind is Kind.INGESTED:
        raise ProjectError(f"{table.name} reads files, and has no query or rules.", fix="Name a table that reads it.")
    project = _with_rules(project, table, stored)
    table, result = project.tables[table.name], TableResult()
    with Session.of(project) as session:
        rows = {name: Rows.in_memory(one) for name, one in read_inputs(session, project, table, inputs).items()}
        project = with_input_columns(project, {name: one.schema for name, one in rows.items()}.get)
        catalog = Catalog(session, project, rows)
        if table.inference:
            table = types_in(session, project, table, rows[table.streams[0].source])
        plans = make_plans(list(_flow_inputs(catalog, table, rows)), None, _order(table), len(table.flows) > 1)
        plan, warnings = plans[0], defaultdict[int, list[Row]](list)
        for view in (view for one in plans for view in one.views):
            into = result if view.in_ledger else None
            passed, kept = _sort(table, view.judged, plan.layout.schema.names, into, result.failures)
            for row, source in zip(passed, _sources(kept) if view.can_hold else (), strict=False):
                warnings[source] += [row] if row[c.FAILED_RULES] else []
        engine, rules = DuckDbEngine(catalog), max((one.judged.rules for one in plans), key=len)
        judged = engine.gather([with_rules(one.judged, rules) for one in plans], Order.BY_ARRIVAL)
        judged = engine.judge_across_rows(plan.table, judged, plan.layout, Earlier())
        good, rows_kept = _sort(table, judged, plan.layout.schema.names, result, result.failures)
        wins = [True] * len(good)
        if table.keeps_events:
            return _with_folded(result, plan, good, rows_kept)
        if table.keys and good:
            wins = Versions(plan.catalog, table, plan.layout, rows_kept, Earlier()).winners().mask.to_pylist()
        deletes = rows_kept[c.DELETES].to_pylist() if table.apply_as_deletes else [False] * len(good)
    for row, source in zip(good, _sources(rows_kept), strict=False):
        failed = [one for one in (*warnings[source], row) if one[c.FAILED_RULES]]
        row[c.FAILED_RULES] = [name for one in failed for name in one[c.FAILED_RULES]]
        row[c.REASON] = "; ".join(one[c.REASON] for one in failed)
    for row, is_newest, is_delete in zip(good, wins, deletes, strict=True):
        own = {name: row[name] for name in plan.layout.stored.names}
        (result.written if is_newest and not is_delete else result.superseded).append(own)
        if is_newest and not is_delete and row[c.FAILED_RULES]:
            result.warned.append(row)
    return result


def _with_folded(result: TableResult, plan: Plan, good: Sequence[Row], rows: pa.Table) -> TableResult:
    """The mock rows of a table of snapshots are one snapshot."""
    table, layout, schema = plan.table, plan.layout, pa.schema([*plan.layout.stored, *plan.period])
    written: set[int] = set()
    if good:
        own = pa.Table.from_batches([as_events(table, layout, one) for one in rows.to_batches()])
        events = Events(plan.catalog, table, layout, Spool(own))
        steps = events.by_sequence()
        fold = Fold.of(events, replace(steps, point=np.ones_like(steps.point)) if table.is_from_snapshots else steps)
        result.written.extend(row for one in fold.rows(schema) for row in one.to_pylist())
        written = set(fold.event.tolist())
    result.superseded.extend(
        {name: row[name] for name in layout.stored.names} for at, row in enumerate(good) if at not in written
    )
    result.warned.extend(row for at, row in enumerate(good) if at in written and row[c.FAILED_RULES])
    return result


def _flow_inputs(catalog: Catalog, table: Table, rows: Mapping[str, Rows]) -> Iterator[FlowInput]:
    """The mock rows of each flow come after those of the flow before it."""
    for at, one in enumerate(table.by_flow):
        source = one.streams[0].source if one.streams else None
        placement = Placement(at << 32, (source or table.name) if len(table.flows) > 1 else None)
        own = replace(catalog, increment=rows.get(source or ""), placement=placement)
        if own.increment and one.streams[0].deduplicated_in:
            _, duplicates = firsts_and_duplicates(replace(own, formats=InferredFormats(None)), one)
            every = own.increment.read(own.increment.schema.names)
            own = replace(own, increment=Rows.in_memory(every.filter(~are_in(every, duplicates))))
        yield FlowInput(one, own, InferredFormats(None))


def _order(table: Table) -> ArrivalOrder:
    if len(table.flows) < 2:
        return ArrivalOrder()
    loads = {stream.source: [Load(1, rank)] for rank, stream in enumerate(table.streams, 1)}
    backfills = [flow.name for flow in table.flows if flow.once]
    return ArrivalOrder(Unlabelled(flow="", origin_table=""), backfills, loads)


def _sources(rows: pa.Table) -> list[int]:
    return list(rows[c.ARRIVAL].to_pylist()) if c.ARRIVAL in rows.column_names else []


def _with_rules(project: Project, table: Table, listed: Iterable[Mapping[str, Any]]) -> Project:
    entries = []
    for given in listed:
        if not (isinstance(given, Mapping) and {"name", "condition", "action"} <= given.keys()):
            raise ProjectError('Each of stored_rules is a dict with "name", "condition" and "action".')
        if (
            given.get("owner", "store") == "store"
            and (of := given.get("table", table.name))
            and project.find(of) is table
        ):
            rule = read_rule(given["name"], given["condition"], given["action"])
            entries.append(Entry(rule.name, table.name, None, "store", "", given["condition"], rule.action.value))
    project = with_stored_rules(project, Rulebook(tuple(entries)))
    if clash := project.clashes.get(table.name):
        raise ProjectError(clash)
    return project


def _sort(
    table: Table, judged: Judged, names: Sequence[str], result: TableResult | None, failures: dict[str, int]
) -> tuple[list[Row], pa.Table]:
    """Adds the rows that a rule stops to the result, and gives the others, as dicts and as they were judged."""
    rows = pa.Table.from_batches(list(judged.batches), judged.schema)
    rows = rows.sort_by(c.ARRIVAL) if c.ARRIVAL in rows.column_names else rows
    explained = [with_reasons(batch, judged.rules) if judged.rules else batch for batch in rows.to_batches()]
    good, kept = list[Row](), list[bool]()
    for found in (row for batch in explained for row in batch.to_pylist(maps_as_pydicts="lossy")):
        failed = {at: rule for at, rule in enumerate(judged.rules) if not found[verdict_column(at)]}
        row = {name: found.get(name) for name in names} | {c.FAILED_RULES: [rule.name for rule in failed.values()]}
        row |= {c.REASON: found.get(c.REASON), c.RAW: json.loads(found.get(c.RAW) or "{}")}
        for at, rule in failed.items():
            note = judged.batch_failures.get(at)
            if rule.action is Action.FAIL or (note and rule.action is not Action.WARN):
                raise _stopped(table, rule, rows[verdict_column(at)], note or _one_of_them(row, names))
        failures.update(Counter(failures) + Counter(row[c.FAILED_RULES]))
        actions = {rule.action for rule in failed.values()} - {Action.WARN}
        kept.append(not actions)
        if not actions:
            good.append(row)
        elif result:
            (result.held if Action.QUARANTINE in actions else result.dropped).append(row)
    return good, rows.filter(pa.array(kept, pa.bool_()))


def _one_of_them(row: Row, names: Sequence[str]) -> str:
    return f"One of them: {to_json({**{name: row[name] for name in names}, **row[c.RAW]})}"


def _stopped(table: Table, rule: Rule, passed: pa.ChunkedArray, detail: str) -> DataError:
    share = f"{passed.combine_chunks().false_count:,} of {len(passed):,} rows"
    problem = f'rule "{rule.name}" on {table.name} ({rule.description}) failed for {share}, so nothing was written.'
    return DataError(f"{problem}\n{detail}", rule.location, code="rule_failed")
