"""The stage that counts verdicts, and sends each row where its strictest failed rule says."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.samples import SAMPLE_ROWS, sample_of
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Rule
from dq_assets.spec.sensitive import Sensitive
from dq_assets.storage.staging import Attempt
from dq_assets.storage.state import Counts, RuleResult

R = TypeVar("R")
_MET = pa.schema([(c.HELD_AS, pa.int64()), (c.ROW_ID, pa.int64())])


class Observer(Protocol):
    """Is shown a batch as it is split, by an engine that `shows_rows`."""

    def on_judged(self, rules: Sequence[Rule], rows: pa.RecordBatch) -> None:
        """The rows have a verdict for each of these rules."""

    def on_passed(self, rows: pa.RecordBatch) -> None: ...


@dataclass(frozen=True)
class Splitting:
    """What the stage is told."""

    flows: Sequence[str]
    rules: Sequence[Rule]
    """Those that are reported even if no row fails them."""
    sensitive: Sensitive
    attempt: Attempt
    """Where the held rows are staged."""
    held_schema: pa.Schema
    batch: int
    at: datetime
    reads_held: bool
    """Whether the held rows are needed on this machine afterwards."""
    ends_at_failure: bool
    """Whether a row that fails a fail rule is sure to stop the batch, so that no more need be written."""
    multiplying: Collection[str]
    """The flows in which a source row may yield several rows."""
    progress: Callable[[int], None]
    observers: Sequence[Observer] = ()


@dataclass(frozen=True)
class RowEvent:
    """For rows that leave no other trace."""

    kind: str
    rows: pa.Table
    """From `ids_of`."""
    rule: str | None = None


@dataclass
class FlowSplit:
    rules: dict[str, RuleResult]
    counts: Counts = field(default_factory=Counts)
    """Only `rows_in`, `quarantined` and `dropped`."""
    yielding: int = 0
    """How many source rows gave a row."""


@dataclass
class Split:
    """What the stage found."""

    flows: dict[str, FlowSplit]
    stopping: dict[str, Rule] = field(default_factory=dict)
    """The fail rules that some row failed. Such a row is held, if the batch commits after all."""
    events: list[RowEvent] = field(default_factory=list)
    hints: dict[str, None] = field(default_factory=dict)
    """What might make the values cast that did not."""
    met: pa.Table = field(default_factory=_MET.empty_table)
    """`HELD_AS` and the new id of each row that the quarantine knows."""

    @property
    def rules(self) -> list[RuleResult]:
        """Over all the flows."""
        totals: dict[str, RuleResult] = {}
        for own in (result for flow in self.flows.values() for result in flow.rules.values()):
            total = totals.setdefault(own.name, own.model_copy(update={"passed": 0, "failed": 0, "sample": []}))
            total.passed, total.failed = total.passed + own.passed, total.failed + own.failed
            total.sample, total.note = [*total.sample, *own.sample][:SAMPLE_ROWS], total.note or own.note
        return list(totals.values())


class Splitter(ABC, Generic[R]):
    """Give it the rows of any temporary views, and then the table's own. Once those are read, ask its `result`."""

    def __init__(self, splitting: Splitting) -> None:
        self._splitting = splitting
        self._split = Split(
            {name: FlowSplit({rule.name: _result_of(rule) for rule in splitting.rules}) for name in splitting.flows}
        )
        self._sources: dict[str, list[np.ndarray]] = {name: [np.empty(0, np.int64)] for name in splitting.multiplying}
        splitting.attempt.hold(pa.RecordBatch.from_pylist([], splitting.held_schema))

    @abstractmethod
    def count(self, rows: R, flow: str) -> None:
        """For a view that is read whole. Its rules are counted, and its rows are not the batch's."""

    @abstractmethod
    def split_view(self, rows: R, flow: str) -> None:
        """For a view that the rows stream through. Those that pass are counted later, as the table's own."""

    @abstractmethod
    def split(self, rows: R) -> R:
        """Gives the rows to write."""

    def result(self, kept_out: Mapping[str, pa.Table]) -> Split:
        """By flow, `kept_out` has the rows that were discarded or have expired. They count as held."""
        reported = {rule.name for rule in self._splitting.rules} | {one.name for one in self._split.rules if one.failed}
        for name, flow in self._split.flows.items():
            if (rows := kept_out.get(name)) is not None:
                flow.counts += Counts(rows_in=rows.num_rows, quarantined=rows.num_rows)
                self._note_sources(name, rows)
            flow.yielding = self._count_sources(name) if name in self._sources else flow.counts.rows_in
            flow.rules = {rule: result for rule, result in flow.rules.items() if rule in reported}
        return self._split

    @property
    def _has_ended(self) -> bool:
        return self._splitting.ends_at_failure and bool(self._split.stopping)

    def _record(self, flow: str, rule: Rule, passed: int, failed: int, note: str | None = None) -> Action:
        """Adds to a rule's counts, and gives what is to become of the rows. A `note` blames the whole batch."""
        result = self._split.flows[flow].rules.setdefault(rule.name, _result_of(rule))
        result.passed, result.failed = result.passed + passed, result.failed + failed
        result.note = note if failed else result.note
        action = Action.FAIL if note and rule.action is not Action.WARN else rule.action
        if action is Action.FAIL and failed:
            self._split.stopping[rule.name] = rule
        return action

    def _lacks_samples(self, flow: str, rule: Rule) -> int:
        return SAMPLE_ROWS - len(self._split.flows[flow].rules[rule.name].sample)

    def _add_samples(self, flow: str, rule: Rule, failing: pa.RecordBatch | pa.Table) -> None:
        samples = sample_of(failing.slice(0, self._lacks_samples(flow, rule)), self._splitting.sensitive)
        self._split.flows[flow].rules[rule.name].sample += samples

    def _note_hints(self, hints: pa.Array | pa.ChunkedArray) -> None:
        if hints.null_count < len(hints):
            found = pc.unique(pc.list_flatten(pc.split_pattern(hints.drop_null(), "\n")))
            self._split.hints |= dict.fromkeys(found.to_pylist())

    def _note_met(self, rows: pa.Table) -> None:
        self._split.met = pa.concat_tables([self._split.met, rows.select(_MET.names).drop_null()])

    def _note_sources(self, flow: str, rows: pa.RecordBatch | pa.Table) -> None:
        if flow in self._sources:
            self._sources[flow].append(np.unique(rows[c.SOURCE_ROW_ID].to_numpy()))

    def _count_sources(self, flow: str) -> int:
        return len(np.unique(np.concatenate(self._sources[flow])))


def id_columns(schema: pa.Schema) -> pa.Schema:
    """Those by which the row log and the versions know a row."""
    return pa.schema([schema.field(name) for name in (*c.IDS, *c.LABELS) if name in schema.names])


def ids_of(rows: pa.RecordBatch | pa.Table) -> pa.Table:
    return pa.table(rows.select(id_columns(rows.schema).names))


def _result_of(rule: Rule) -> RuleResult:
    return RuleResult(name=rule.name, action=rule.action.value, stored_at=rule.stored_at, tag=rule.tag)
