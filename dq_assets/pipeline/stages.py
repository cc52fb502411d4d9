"""The one way that a batch goes: read, query, cast, judge, split, write, commit.

An update, a full refresh and a replay differ only in the `Work` that they hand to it.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

from dq_assets.engines.base import MATCHED, Added, Earlier, Engine, Order
from dq_assets.engines.split import Split, Splitter, Splitting
from dq_assets.engines.verdicts import Judged, with_rules
from dq_assets.errors import DataError
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.gates.all_held import is_all_held
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.rejudge.base import Outcomes, Rejudge
from dq_assets.pipeline.rejudge.superseded import close_superseded, closes_superseded
from dq_assets.pipeline.runs import Outcome, Request
from dq_assets.pipeline.strategies.append import Append
from dq_assets.pipeline.strategies.base import Change, as_versions
from dq_assets.pipeline.strategies.history import fold_events
from dq_assets.pipeline.strategies.replace import ReplacePartitions
from dq_assets.pipeline.strategies.upsert import append, upsert
from dq_assets.pipeline.views.partitions import Partitions
from dq_assets.pipeline.withdrawals.plan import Withdrawal
from dq_assets.sources.live_rows import LiveRows
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, References, Rule, Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import to_json
from dq_assets.spec.types import union
from dq_assets.spec.values import conform_table
from dq_assets.storage import held
from dq_assets.storage.delta.external_files import Written, count_rows
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.state import Counts

R = TypeVar("R")


class RuleFailed(DataError):
    """A fail rule stopped an update. The verdict is recorded although nothing commits."""

    code = "rule_failed"

    def __init__(self, batch: Batch, rule: Rule, can_hold: bool) -> None:
        result, table = next(one for one in batch.verdict.rules if one.name == rule.name), batch.start.table.name
        way_out = f', or hold those rows and go on: dq run {table} --quarantine-failures --reason "..."'
        message = (
            f'rule "{rule.name}" on {table} ({rule.description}) failed for {result.failed:,} of '
            f"{result.passed + result.failed:,} rows, so nothing was written.\n"
            f"{result.note or f'One of them: {to_json(result.sample[0])}'}\n"
        )
        super().__init__(message, rule.location, fix=f"Correct the rule or the query{way_out if can_hold else '.'}")
        self.verdict, self.failed_rows = batch.verdict, result.failed
        self.flows = {flow: Counts(rows_in=counts.rows_in) for flow, counts in batch.flows.items()}


@dataclass(frozen=True)
class Work:
    plans: Sequence[Plan]
    """One for each flow, compiled over the rows that it reads."""
    earlier: Earlier
    """What the batch is added to. With no rows there, it replaces the table."""
    request: Request
    source_counts: Mapping[str, Counts] = field(default_factory=dict)
    """For each flow that streams, how many source rows it reads, reads again and passes over."""
    ids_follow_arrival: bool = False
    """Whether each row's `ARRIVAL` is to be its id. That keeps the order of arrival without a sort."""
    rejudge: Rejudge | None = None
    """Only where the batch may meet rows of the quarantine."""
    from_held_values: Sequence[tuple[Plan, Judged]] = ()
    """Held rows that do not go through their flow's query again."""
    withdrawal: Withdrawal = field(default_factory=Withdrawal)
    """What goes from the table before the rows are added. `earlier` has it as `going`."""
    live: LiveRows | None = None
    """For a table of snapshots, those that it goes by."""
    partitions: Partitions | None = None
    """For a materialized view that recomputes them one by one."""


def run_batch(batch: Batch, engine: Engine[R], work: Work, record: Callable[[Outcomes], None]) -> Outcome:
    """`record` is told what became of the quarantine's rows, and adds what only its kind of batch has to record."""
    plan, table = work.plans[0], batch.start.table
    batch.verdict.new_columns = list(dict.fromkeys(name for one in work.plans for name in one.layout.new_columns))
    batch.make_table(plan.stored_schema)
    splitter = engine.splitter(_splitting(batch, work))
    for one in work.plans:
        for view in one.views:
            if view.in_ledger:
                rows = _matched(engine, work, one, view.judged, is_view=True)
                splitter.split_view(
                    _numbered(batch, engine, work, engine.gather([rows], _order(table, work))), one.flow
                )
            else:
                splitter.count(engine.compute(view.judged), one.flow)
    rows = engine.gather(_judged(engine, work), _order(table, work))
    rows = engine.judge_across_rows(plan.table, rows, plan.layout, work.earlier)
    good = splitter.split(_numbered(batch, engine, work, rows))
    if table.keeps_events:
        # Such a table is always computed on this machine.
        assert isinstance(good, Judged)
        change = fold_events(batch, plan, good, work.earlier, work.withdrawal, work.live)
    else:
        change = (upsert if table.keys else append)(engine, plan, good, work.earlier, work.withdrawal.rows)
    outcomes = cache(lambda: _account(batch, work, splitter, change))
    if table.kind is Kind.MATERIALIZED:
        change = _change_of_view(batch, work, change, outcomes)

    def conclude() -> None:
        found = outcomes()
        batch.count(batch.flows)
        record(found)

    return batch.commit(change, conclude)


def _judged(engine: Engine[R], work: Work) -> list[R]:
    """Each flow's rows with the verdicts of all the rules that any part of the batch has."""
    parts = [*((plan, plan.judged) for plan in work.plans), *work.from_held_values]
    rules = max((judged.rules for _, judged in parts), key=len)
    restarted = []
    # These come first, as they say which held rows they are, and no other row is to be taken for those.
    for plan, judged in work.from_held_values:
        assert work.rejudge is not None
        judged = with_rules(judged, rules)
        rows = conform_table(pa.Table.from_batches(list(judged.batches), judged.schema), union(judged.schema, MATCHED))
        rows = work.rejudge.match(plan, judged, rows, is_view=False)
        restarted.append(engine.compute(replace(judged, schema=rows.schema, batches=rows.to_batches())))
    return [*(_matched(engine, work, plan, with_rules(plan.judged, rules)) for plan in work.plans), *restarted]


def _matched(engine: Engine[R], work: Work, plan: Plan, judged: Judged, is_view: bool = False) -> R:
    """With repairs applied, and without the rows that were discarded or have expired."""
    rows, rejudge = engine.compute(judged), work.rejudge
    if rejudge is None or not len(origins := rejudge.origins(plan.flow)):
        return rows
    return engine.divert(rows, origins, lambda diverted: rejudge.match(plan, judged, diverted, is_view))


def _order(table: Table, work: Work) -> Order:
    if work.ids_follow_arrival:
        return Order.ARRIVALS_DIFFER
    is_needed = table.flows or any(isinstance(rule.test, Unique | References) for rule in table.rules)
    return Order.BY_ARRIVAL if is_needed else Order.NONE


def _numbered(batch: Batch, engine: Engine[R], work: Work, rows: R) -> R:
    """The rows of a materialized view have no ids."""
    return engine.number(rows, None if work.ids_follow_arrival else batch.ids) if batch.start.table.flows else rows


def _splitting(batch: Batch, work: Work) -> Splitting:
    start, run, table = batch.start, batch.start.run, batch.start.table
    return Splitting(
        flows=[plan.flow for plan in work.plans],
        rules=run.project.rules_of(table),
        sensitive=run.project.sensitive_in(table),
        attempt=batch.attempt,
        held_schema=held.quarantine_schema(work.plans[0].schema),
        batch=batch.number,
        at=batch.at,
        reads_held=work.rejudge is not None,
        ends_at_failure=not (work.request.quarantine_failures or (work.rejudge and work.rejudge.may_excuse)),
        multiplying=[
            plan.flow for plan in work.plans if plan.flow in work.source_counts and not plan.table.streams[0].one_to_one
        ],
        progress=lambda rows: run.progress(table.name, f"{rows:,} rows"),
        observers=[one for one in (start.observer, work.partitions) if one],
    )


def _account(batch: Batch, work: Work, splitter: Splitter[R], change: Change) -> Outcomes:
    """Once all the rows have been split. Raises if a fail rule stops the batch."""
    split = splitter.result(work.rejudge.kept_out if work.rejudge else {})
    for name, flow in split.flows.items():
        counts = batch.flows[name] = flow.counts
        read = work.source_counts.get(name, Counts(source_rows=counts.rows_in))
        counts.source_rows, counts.reread, counts.passed_over = read.source_rows, read.reread, read.passed_over
        counts.filtered = counts.source_rows - flow.yielding
        counts.superseded = sum(int(held.of_flow(event.rows, name).sum()) for event in change.superseded)
        batch.verdict.by_flow[name] = [
            one.model_copy(update={"sample": [], "note": None}) for one in flow.rules.values()
        ]
    batch.count(batch.flows)
    batch.verdict.rules = split.rules
    batch.notes += [f"A value of {hint}." for hint in split.hints]
    for event in split.events:
        batch.log_rows(event)
    stopped = batch.attempt.take_held() if work.rejudge else None
    _judge_failures(batch, work, split, stopped)
    outcomes = work.rejudge.close(batch, split, change, stopped) if work.rejudge else Outcomes()
    changed, versions, table = outcomes.changed if work.rejudge else None, list(change.versions), batch.start.table
    if closes_superseded(table):
        was_closed = work.rejudge.superseded if work.rejudge else IdSet()
        changed, closed = close_superseded(batch, work.plans[0], change, work.earlier, changed, was_closed)
        versions += [closed] if closed else []
    if changed is not None:
        batch.attempt.change(changed)
    if _may_need_dropped_rows(table):
        versions += [as_versions(event.rows, c.DROPPED) for event in split.events if event.kind == "dropped"]
    if table.flows:
        batch.keep_versions(versions, work.withdrawal.versions)
    return outcomes


def _may_need_dropped_rows(table: Table) -> bool:
    """One may pass later, with the value or the parent that it lacked. Nor must one seem to lack its partner."""
    drops_for_others = any(
        isinstance(rule.test, Unique | References) and rule.action is Action.DROP for rule in table.rules
    )
    return bool(table.flows) and (drops_for_others or any(flow.side_inputs or flow.reads_whole for flow in table.flows))


def _judge_failures(batch: Batch, work: Work, split: Split, stopped: pa.Table | None) -> None:
    """A row that is in quarantine for a fail rule already does not stop a batch again."""
    failed = {result.name: result.failed for result in batch.verdict.rules}
    excused = work.rejudge.count_excused(split, stopped) if work.rejudge and split.stopping else Counter()
    stopping = [rule for name, rule in split.stopping.items() if failed[name] > excused[name]]
    unholdable = {
        rule.name for plan in work.plans for view in plan.views if not view.can_hold for rule in view.judged.rules
    }
    can_hold = unholdable.isdisjoint(rule.name for rule in stopping)
    if stopping and not (can_hold and work.request.quarantine_failures):
        raise RuleFailed(batch, stopping[0], can_hold)
    batch.let_by = [rule.name for rule in stopping]
    if stopping and not batch.verdict.is_replay:
        batch.audit("quarantine_failures", work.request.reason, {"rules": batch.let_by})


def _change_of_view(batch: Batch, work: Work, change: Change, outcomes: Callable[[], Outcomes]) -> Change:
    """If all a view's rows are held, its readers are better served by its earlier rows than by none."""
    added, has_rows = _peeked(change.added)
    table, built = batch.start.table, batch.start.built
    batch.contents.is_withheld = False
    if not has_rows:
        still_open = outcomes().result.still_open
        batch.contents.is_withheld = is_all_held(table, batch.counts, still_open) and not batch.is_from_nothing
    if built and batch.contents.is_withheld:
        batch.notes.append("All its rows were held, so it keeps those that it had.")
        return Append(schema=built.schema, added=())
    if work.partitions and (where := work.partitions.where):
        batch.facts["carried"] = work.partitions.carried
        return ReplacePartitions(schema=change.schema, added=added, where=where)
    return replace(change, added=added)


def _peeked(rows: Added) -> tuple[Added, bool]:
    """The same rows, and whether there is one."""
    if isinstance(rows, Written):
        return rows, count_rows(rows.new) > 0
    rest = (batch for batch in rows if batch.num_rows)
    first = list(islice(rest, 1))
    return chain(first, rest), bool(first)
