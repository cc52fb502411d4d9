"""Append, merge and replay die at every step. The others skip steps that all share, unless DQ_EVERY_KILL is set."""

import os
import signal

import pytest

from dq_assets_tests.pipeline.cases import CASES, UPDATE, copy_of, lines, log_sizes
from dq_assets_tests.pipeline.workers import CLEANING, SAVING, STAGED, STREAMING, Command, Worker, committed

IN_FULL = CASES if os.environ.get("DQ_EVERY_KILL") else ("append", "merge", "replay", "merge of two flows")
SHARED = {SAVING, CLEANING, *(committed(f"system.{log}") for log in ("ledger", "event_log", "expectation_metrics"))}

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", CASES)
def test_a_kill_at_each_step_of_the_commit_loses_and_repeats_nothing(shop, tmp_path, name):
    case = CASES[name]
    case.prepare(shop)
    command, whole = case.command, copy_of(shop, tmp_path / "whole")
    spared = Worker(whole.root, command)
    assert spared.finish() == 0
    case.verify(whole)
    steps, logged, before = spared.steps, log_sizes(whole), shop.rows(command.table, "n")
    assert {STAGED, committed("system.ledger"), SAVING, CLEANING} < set(steps)
    assert (STREAMING in steps) == (before != case.rows)
    origin, first, decisive = shop, 0, steps.index(committed(command.table))
    is_billed = steps[-1] == committed("system.usage")
    assert is_billed == (command.verb not in ("repair", "discard"))
    for at, step in enumerate(steps[:-1] if is_billed else steps):
        if step in SHARED and name not in IN_FULL:
            continue
        print(f"killed at step {at}: {step}")
        killed, is_decided = copy_of(origin, tmp_path / str(at)), at >= decisive
        worker = Worker(killed.root, command, dies_at=at - first)
        assert (worker.finish(), worker.steps) == (-signal.SIGKILL, steps[first : at + 1])
        assert killed.rows(command.table, "n") == (case.rows if is_decided else before)
        if at == decisive:
            # The steps that are left are the next process's first. Killing that one judges no row again.
            with killed.start().lake.lock(command.table):
                print("The dead process's lock is free, which on S3 takes a while.")
            origin, first = copy_of(killed, tmp_path / "decided"), at + 1
        # A second full refresh would rightly be a second batch.
        (UPDATE if is_decided and command.verb == "refresh" else command).perform(killed.root)
        case.verify(killed)
        # A killed process cannot say what it cost, and the one that only tidies up after it had no work.
        assert log_sizes(killed) == {**logged, "usage": logged["usage"] - (is_billed and is_decided)}


KEYED = {"keys": "id", "sequence_by": "seq"}
RECALL, INGEST = Command("recall", "bronze.t", where="002.csv"), Command("update", "bronze.t")
SNAPSHOTS = {"keys": "id", "ingest": {"snapshot": True}}
# The table's options, the commands after the second file has landed, the one to kill, and each `n` in the end.
CHANGES = {
    "recall": (KEYED, [INGEST, UPDATE], RECALL, [1, 2]),
    "withdrawal": ({}, [INGEST, UPDATE, RECALL], UPDATE, [1, 2]),
    "withdrawal with keys": (KEYED, [INGEST, UPDATE, RECALL], UPDATE, [1, 2]),
    "superseding": (KEYED, [INGEST], UPDATE, [2, 10, 30]),
    "history": (KEYED | {"scd_type": 2}, [INGEST], UPDATE, [1, 2, 10, 30]),
    "loading a snapshot": (SNAPSHOTS, [], INGEST, [10, 30]),
    "following a snapshot": (SNAPSHOTS, [INGEST], UPDATE, [10, 30]),
    "correction": (KEYED, [INGEST, UPDATE], Command("correct", where="id = 1", assignment="n = n + 1"), [2, 11, 30]),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_is_killed_at_any_step_is_whole_or_absent_after_the_next_run(shop, tmp_path, name):
    options, earlier, command, expected = CHANGES[name]
    reader = '@dq.table(name="silver.u")\ndef u(): return "SELECT n FROM silver.t"'
    shop.silver('expect_or_quarantine("positive", "n > 0")', schema="id INT, seq INT, n INT", more=reader, **options)
    shop.land("id,seq,n / 1,1,1 / 2,1,2 / 3,1,-3")
    shop.update()
    shop.land("id,seq,n / 1,2,10 / 3,2,30 / 4,2,-4")
    for one in earlier:
        one.perform(shop.root)

    def finished(copy):
        copy.update()
        assert (copy.rows("silver.t", "n"), copy.rows("silver.u", "n"), copy.differences()) == (expected, expected, [])
        versions = copy.rows("_dq.deleted.silver.t", "_origin_row_id") if "keys" in options else None
        return copy.held("n _status"), versions, lines(copy, "system.audit_log", command.table, "action")

    spared = Worker((whole := copy_of(shop, tmp_path / "whole")).root, command)
    assert spared.finish() == 0
    result, decisive = finished(whole), spared.steps.index(committed(command.table))
    for at, step in enumerate(spared.steps):
        if step in (*SHARED, committed("system.usage")) and not os.environ.get("DQ_EVERY_KILL"):
            continue
        print(f"killed at step {at}: {step}")
        killed = copy_of(shop, tmp_path / str(at))
        assert Worker(killed.root, command, dies_at=at).finish() == -signal.SIGKILL
        if at < decisive:
            command.perform(killed.root)
        assert finished(killed) == result


def test_a_kill_just_after_the_commit_does_not_open_the_gate(shop):
    gold = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT count(*) AS n FROM silver.t"'
    shop.silver('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.1)", more=gold)
    shop.land("n / 1 / -1")
    shop.update("bronze.t")
    worker = Worker(shop.root, UPDATE, waits_at=committed("silver.t"))
    assert worker.reaches(committed("silver.t"))
    worker.kill()
    assert worker.finish() == -signal.SIGKILL
    assert shop.run("gold.g")["gold.g"].status == "blocked"
    assert (shop.rows("silver.t", "n"), shop.held("n")) == (["1"], ["-1"])


@pytest.mark.parametrize("table", ["silver.t", "_dq.deleted.silver.t"])
def test_a_kill_between_a_delete_and_its_record_lets_no_older_row_back(shop, table):
    shop.silver(schema="id INT, n INT", keys="id", sequence_by="n", apply_as_deletes="op = 'D'")
    shop.land("op,id,n / I,1,1 / I,2,1")
    shop.update()
    shop.land("op,id,n / D,1,5")
    shop.update("bronze.t")
    worker = Worker(shop.root, UPDATE, waits_at=committed(table))
    assert worker.reaches(committed(table))
    worker.kill()
    assert worker.finish() == -signal.SIGKILL
    shop.land("op,id,n / U,1,4")
    shop.update()
    assert (shop.rows("silver.t", "id"), shop.rows("_dq.deleted.silver.t", "id n _dq_fate"), shop.differences()) == (
        [2],
        [(1, None, "lost"), (1, None, "lost"), (1, 5, None)],
        [],
    )
