import random
import shutil
import time

import pytest

from dq_assets.errors import ProjectError

RULES = ('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.1)")
GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT count(*) AS n FROM silver.t"'
START = """
import os, signal, sys
from pathlib import Path
from dq_assets.declare.loading import load_project
from dq_assets.lake.delta import Snapshot
from dq_assets.triage.replaying import replay_table
from dq_assets.update.runner import update_table
from dq_assets.update.runs import Request, Run
run = Run.start(load_project(Path(sys.argv[1])))
"""
# Dies just after its nth Delta commit; with 0, just before the first, with everything staged.
DIES = """
from dq_assets.lake.staging import Attempt
left = int(sys.argv[2])
def dying(original, cost):
    def call(*arguments):
        global left
        original(*arguments)
        left -= cost
        if left <= 0:
            os.kill(os.getpid(), signal.SIGKILL)
    return call
Snapshot._consume, Attempt.seal = dying(Snapshot._consume, 1), dying(Attempt.seal, 0)
table = run.project.tables["silver.t"]
replay_table(run, table) if sys.argv[3] == "replay" else update_table(run, table, Request())
"""
UPDATES = """
print("ready", flush=True)
for _ in range(int(sys.argv[2])):
    for table in run.project.stored:
        assert update_table(run, table, Request()).error is None
"""


def finish(process):
    process.communicate(timeout=120)
    return process.returncode


def ledger(shop, columns):
    return [line[1:] for line in shop.rows("system.ledger", f"table_name {columns}") if line[0] == "silver.t"]


@pytest.mark.parametrize("commits", [0, 1, 2, 3])
def test_a_kill_at_each_step_of_the_commit_loses_and_repeats_nothing(shop, commits):
    shop.silver(*RULES, more=GOLD)
    shop.land("n / 1")
    shop.update()
    shop.land("n / 2 / -1")
    shop.update("bronze.t")
    assert finish(shop.spawn(START + DIES, commits, "update")) == -9
    # Launched alone, gold must still count the held rows of a batch that committed.
    assert shop.run("gold.g")["gold.g"].status == ("blocked" if commits else "unchanged")
    shop.update("silver.t")
    assert (shop.rows("silver.t", "n"), shop.held("n")) == (["1", "2"], ["-1"])
    assert ledger(shop, "batch written quarantined") == [(1, 1, 0), (2, 1, 1)]


@pytest.mark.parametrize("commits", [1, 2])
def test_a_killed_replay_writes_its_rows_once(shop, commits):
    shop.silver(*RULES)
    shop.land("n / 1 / -1")
    shop.update()
    shop.silver()
    assert finish(shop.spawn(START + DIES, commits, "replay")) == -9
    assert shop.replay().status == "unchanged"
    assert (shop.rows("silver.t", "n"), shop.held("_status")) == (["-1", "1"], ["replayed"])


def test_two_writers_and_random_kills(shop):
    shop.silver(RULES[0], schema="id INT, n INT")
    chance, total = random.Random(7), 0
    for _ in range(4):
        writers = [shop.spawn(START + UPDATES, 30) for _ in range(2)]
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 2
        for _ in range(4):
            lines = "".join(f"{total + at},{at % 5}\n" for at in range(100))
            shop.write("next.tmp", f"id,n\n{lines}").rename(shop.write(f"landing/{total}.csv", ""))
            total += 100
            time.sleep(chance.uniform(0.1, 0.5))
        for writer in writers:
            writer.kill()
        assert {finish(writer) for writer in writers} <= {0, -9}
    shop.update()
    assert shop.rows("silver.t", "id") == [id for id in range(total) if id % 5]
    assert shop.held("id") == list(range(0, total, 5))
    assert sum(rows for (rows,) in ledger(shop, "rows_in")) == total


def test_lost_bookkeeping_is_rebuilt_from_the_ledger(shop):
    shop.silver()
    shop.land("n / 1")
    shop.update()
    shutil.rmtree(shop.root / "lake/_dq")
    shop.land("n / 2")
    shop.update()
    assert shop.rows("silver.t", "n _row_id") == [("1", 1), ("2", 2)]


def test_a_newer_lake_is_refused(shop):
    shop.silver()
    shop.write("lake/_dq/format.json", '{"format_version": 2}')
    with pytest.raises(ProjectError, match="Upgrade dq-assets"):
        shop.run()


def test_a_path_that_delta_rs_cannot_use_is_refused(shop):
    shop.silver()
    shop.write("dq.yaml", "name: shop\nstorage: lake[1]")
    with pytest.raises(ProjectError, match="Rename that folder"):
        shop.run()


def test_the_tables_are_plain_delta(shop):
    shop.silver(RULES[0], schema="n INT, at TIMESTAMP")
    shop.land("n,at / 1,2025-01-01 10:00:00")
    shop.update()
    for name in ("bronze.t", "silver.t", "quarantine.silver_t", "system.ledger", "system.event_log"):
        protocol = shop.delta(name).protocol()
        assert (protocol.min_reader_version, protocol.min_writer_version) == (1, 2)
