"""Any order of steps leaves bronze.t -> silver.t -> silver.u as the model says, also where two flows fill silver.t.

The held rows that a re-send closes are in test_changing_model.py.

A step takes most of a second, so the usual run is short. For a long one, with other steps for each seed:
DQ_MODEL_EXAMPLES=50 DQ_MODEL_SEED=1 pytest dq_assets_tests/pipeline/test_model.py
"""

import json
import os
import random
import tempfile
from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from dq_assets.audit.reconcile import reconcile
from dq_assets.pipeline.runs import Request
from dq_assets.quarantine import close
from dq_assets.quarantine import repair as repairing
from dq_assets.quarantine.replay import replay_table
from dq_assets_tests.pipeline import model
from dq_assets_tests.projects import PRELUDE, Shop, counts

EXAMPLES = int(os.environ.get("DQ_MODEL_EXAMPLES", "0"))
SEED = int(os.environ.get("DQ_MODEL_SEED", "0"))

pytestmark = pytest.mark.slow

T, U = "silver.t", "silver.u"
COLUMNS = ("tag", "id", "seq", "n")
KEYED = {"neither": (), "both": (T, U), "downstream": (U,)}
TABLE = """
@dq.table(name="{name}", schema="tag INT, id INT, seq INT, n INT"{keys})
@dq.expect_or_quarantine("above", "n > {floor}")
@dq.expect_or_drop("lucky", "n <> {unlucky}")
@dq.quarantine(max_rate={max_rate}, expire_after="90d", close_superseded=False)
def {function}(): return "SELECT * FROM {source} WHERE tag % 10 <> {hidden}"
"""
SECOND_FLOW = """
dq.ingest("bronze.w", "west")
@dq.append_flow(target="silver.t")
def west(): return "SELECT * FROM bronze.w WHERE tag % 10 <> {hidden}"
"""
CONDITIONS = {
    "true": lambda row, held: True,
    "tag % 2 = 0": lambda row, held: row["tag"] % 2 == 0,
    "tag % 3 = 0": lambda row, held: row["tag"] % 3 == 0,
    "tag % 4 = 1": lambda row, held: row["tag"] % 4 == 1,
    "n < 2": lambda row, held: isinstance(row["n"], int) and row["n"] < 2,
    "n IS NULL": lambda row, held: not isinstance(row["n"], int),
    "n = 'x5' OR n < 0": lambda row, held: row["n"] == "x5" or (isinstance(row["n"], int) and row["n"] < 0),
    "array_contains(_failed_rules, 'lucky')": lambda row, held: "lucky" in held.failed,
}
ASSIGNMENTS = {
    "n = tag % 9": lambda row: row["tag"] % 9,
    "n = 9": lambda row: 9,
    "n = replace(n, 'x', '')": lambda row: 5 if row["n"] == "x5" else row["n"],
    "n = 'y'": lambda row: "y",
    "n = NULL": lambda row: None,
    "id = tag % 5": lambda row: row["tag"] % 5,
    "seq = 2": lambda row: 2,
}
CHANGES = [
    *({"floor": floor} for floor in (-9, 0, 2, 5)),
    *({"unlucky": unlucky} for unlucky in (-1, 1, 7)),
    *({"hidden": hidden} for hidden in (-1, 2, 3)),
    *({"max_rate": max_rate} for max_rate in (None, 0.4)),
]

names = st.sampled_from([T, U])
conditions = st.sampled_from(list(CONDITIONS))


def having(*statuses):
    return precondition(lambda self: any(table.having(*statuses) for table in self.tables.values()))


class Pipeline(RuleBasedStateMachine):
    """Each step is taken in the lake and in the model, and the table that it touched is then compared."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.shop, self.bronze = Shop(Path(self.folder.name)), model.Bronze()
        self.landed, self.moments, self.folders = [], [], {}

    def teardown(self):
        self.folder.cleanup()

    @initialize(keyed=st.sampled_from(list(KEYED)), rows=st.integers(0, 999))
    def begin(self, keyed, rows):
        first = model.Table(self.bronze, T in KEYED[keyed], model.Rules(), self.flow_of)
        self.tables = {T: first, U: model.Table(first, U in KEYED[keyed], model.Rules(floor=4, unlucky=8))}
        self.declare()
        self.arrive(rows)

    @rule(rows=st.integers(0, 999))
    def arrive(self, rows):
        """A step costs the same for one row as for many, so each file has rows of most kinds, and many ties."""
        pick = random.Random(rows).choice
        values = [*range(12), None], [*[1, 2] * 6, 3, None], [*range(-2, 10), "x5", "x5", None]
        new = [dict(zip(COLUMNS, (len(self.landed) + at, *map(pick, values)), strict=True)) for at in range(24)]
        self.land(new, pick)
        self.landed += new

    def land(self, rows, pick, folder="landing"):
        lines = [",".join("" if value is None else str(value) for value in row.values()) for row in rows]
        self.shop.land(" / ".join([",".join(COLUMNS), *lines]), folder)

    def flow_of(self, row):
        return None

    @precondition(lambda self: self.landed != self.bronze.rows or self.is_behind(U))
    @rule(names=st.sampled_from([(T, U), (T, U), (T,)]))
    def run(self, names=(T, U)):
        if self.landed != self.bronze.rows:
            self.shop.update("bronze.t")
            self.bronze.written = list(self.landed)
        for name in filter(self.is_behind, names):
            self.update(name)

    @precondition(lambda self: self.bronze.rows)
    @rule(name=names, change=st.sampled_from(CHANGES))
    def change_a_rule(self, name, change):
        self.tables[name].rules = replace(self.tables[name].rules, **change)
        self.declare()
        assert self.shop.gate(name).is_closed == self.tables[name].is_closed

    @precondition(lambda self: self.bronze.rows)
    @rule(name=names)
    def full_refresh(self, name):
        for one in (T, U) if name == T else (U,):
            self.update(one, full_refresh=True)

    @having("open")
    @rule(name=names, where=conditions, assignment=st.sampled_from(list(ASSIGNMENTS)))
    def repair(self, name, where, assignment):
        name = self.one_having(name, "open")
        expected = self.tables[name].repair(CONDITIONS[where], assignment.split()[0], ASSIGNMENTS[assignment])
        assert repairing.repair(*self.find(name), where, [assignment], "a test").repaired == expected
        self.compare(name)

    @having("open", "expired")
    @rule(name=names, where=st.sampled_from(list(CONDITIONS)[1:]))
    def discard(self, name, where):
        name = self.one_having(name, "open", "expired")
        expected = self.tables[name].discard(CONDITIONS[where])
        assert close.discard(*self.find(name), where, "a test").count == expected
        self.compare(name)

    @having(*model.KEPT_OUT)
    @rule(name=names, where=conditions)
    def reopen(self, name, where):
        name = self.one_having(name, *model.KEPT_OUT)
        expected = self.tables[name].reopen(CONDITIONS[where], len(self.moments))
        assert close.reopen(*self.find(name), where, "a test").count == expected
        self.compare(name)

    @having("open")
    @rule(name=names)
    def expire(self, name):
        """It is 90 days since the oldest open row was held."""
        name = self.one_having(name, "open")
        oldest = min(one.since for one in self.tables[name].having("open"))
        expected = self.tables[name].expire(oldest)
        assert close.expire(*self.find(name), self.moments[oldest] + timedelta(days=90)).count == expected
        self.compare(name)

    @having("open")
    @rule(name=names, where=st.none() | conditions)
    def replay(self, name, where):
        name = self.one_having(name, "open")
        table, condition = self.tables[name], CONDITIONS[where or "true"]
        outcome = replay_table(*self.find(name), Request(where=where))
        if table.source.is_closed:
            assert outcome.status == "blocked"
        elif table.is_stale and table.to_replay(condition):
            assert "was rebuilt" in str(outcome.error)
        else:
            assert outcome.error is None
            fates = Counter({fate.removeprefix("still_"): n for fate, n in asdict(outcome.replayed).items()})
            assert +fates == table.replay(condition, len(self.moments))
        self.compare(name)

    def update(self, name, **request):
        table, outcome = self.tables[name], self.shop.update(name, **request)[name]
        if table.source.is_closed:
            assert outcome.status == "blocked"
        else:
            found = {fate: n for fate, n in counts(outcome).items() if fate not in ("replaced", "deleted")}
            assert found == table.update(len(self.moments), **request)
        self.compare(name)

    def compare(self, name):
        self.moments.append(datetime.now(UTC))
        shop, table = self.shop, self.tables[name]
        if not table.generation:
            return
        assert shop.rows(name, " ".join(COLUMNS)) == sorted(tuple(row.values()) for row in table.rows)
        stored = shop.rows(f"quarantine.{name.replace('.', '_')}")
        assert sorted(map(as_stored, stored)) == sorted(map(as_modelled, table.held))
        assert shop.gate(name).is_closed == table.is_closed
        assert reconcile(*self.find(name)).differences == []

    def declare(self, prelude=PRELUDE):
        code = ""
        for (name, table), source in zip(self.tables.items(), ("bronze.t", T), strict=True):
            keys = ', keys="id", sequence_by="seq"' * table.has_keys
            code += TABLE.format(name=name, function=name[-1], source=source, keys=keys, **asdict(table.rules))
        self.shop.declare(code, prelude)

    def find(self, name):
        run = self.shop.start()
        return run, run.project.find(name)

    def is_behind(self, name):
        return self.tables[name].is_stale or bool(self.tables[name].unread)

    def one_having(self, preferred, *statuses):
        return next(name for name in (preferred, T, U) if self.tables[name].having(*statuses))


class TwoFlows(Pipeline):
    """Half of the rows come through bronze.w, so each row number is that of two rows. The model has one bronze."""

    def land(self, rows, pick):
        """Each half is loaded at once, so that the order of the tags is that of the loads."""
        places = pick(
            [[("landing", "bronze.t"), ("west", "bronze.w")], [("west", "bronze.w"), ("landing", "bronze.t")]]
        )
        for half, (folder, bronze) in zip((rows[:12], rows[12:]), places, strict=True):
            super().land(half, pick, folder)
            self.shop.update(bronze)
            self.folders |= {row["tag"]: folder for row in half}

    def flow_of(self, row):
        return self.folders[row["tag"]]

    def declare(self):
        super().declare(PRELUDE + SECOND_FLOW.format(**asdict(self.tables[T].rules)))


def as_stored(row):
    values = {name: row[name] for name in COLUMNS} | json.loads(row["_raw"] or "{}")
    repairs = json.loads(row["_repairs"] or "{}")
    return f"{values} {row['_status']} {sorted(row['_failed_rules'])} {sorted(repairs.items())}"


def as_modelled(held):
    repairs = {name: None if value is None else str(value) for name, value in held.repairs.items()}
    return f"{held.row} {held.status} {sorted(held.failed)} {sorted(repairs.items())}"


@pytest.mark.parametrize("machine", [Pipeline, TwoFlows])
def test_random_steps_agree_with_the_model(machine):
    # Shrinking would take hours. Hypothesis prints the steps, which can be pasted into a test like the next.
    length = settings(max_examples=EXAMPLES or 3, stateful_step_count=40 if EXAMPLES else 10, phases=[Phase.generate])
    run_state_machine_as_test(seed(SEED)(lambda: machine()), settings=length)


@pytest.fixture(params=[Pipeline, TwoFlows])
def pipeline(request):
    machine = request.param()
    yield machine
    machine.teardown()


def statuses(pipeline, name):
    return {one.status for one in pipeline.tables[name].held}


def test_with_keys_the_held_rows_meet_every_fate(pipeline):
    pipeline.begin("both", rows=7)
    pipeline.run()
    pipeline.repair(T, "tag % 2 = 0", "n = tag % 9")
    pipeline.discard(T, "tag % 4 = 1")
    pipeline.arrive(rows=8)
    pipeline.run()
    pipeline.change_a_rule(T, {"floor": -9, "unlucky": -1, "hidden": 2})
    pipeline.replay(T, None)
    assert statuses(pipeline, T) == {"open", "replayed", "superseded", "dropped", "filtered", "discarded"}
    pipeline.run()
    pipeline.change_a_rule(T, {"floor": 2})
    pipeline.full_refresh(T)


def test_without_keys_decisions_downstream_outlast_a_rebuild_and_a_closed_gate(pipeline):
    pipeline.begin("neither", rows=16)
    pipeline.run()
    pipeline.repair(U, "tag % 2 = 0", "n = 9")
    pipeline.discard(U, "tag % 3 = 0")
    pipeline.change_a_rule(T, {"max_rate": 0.1})
    pipeline.expire(T)
    assert pipeline.tables[T].is_closed and statuses(pipeline, T) == {"expired"}
    pipeline.change_a_rule(T, {"floor": 5, "max_rate": 0.4})
    pipeline.full_refresh(T)
    assert pipeline.tables[T].is_closed
    pipeline.change_a_rule(T, {"floor": 0})
    pipeline.replay(T, "tag % 2 = 0")
    pipeline.run()
    pipeline.replay(T, None)
    pipeline.run()
    assert statuses(pipeline, U) == {"open", "replayed", "superseded", "discarded"}
