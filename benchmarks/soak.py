"""Random kill -9s over ingestion, append, merge, repair, discard and replay, some with a second writer: make soak

The commands can be repeated, and end the same in any order. So what the lake must have follows from the files alone.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from dq_assets.audit.reconcile import reconcile
from dq_assets_tests.pipeline.cases import lines
from dq_assets_tests.pipeline.workers import CLEANING, WAITING, Command, Worker
from dq_assets_tests.projects import Shop

APPENDED, MERGED, DOWNSTREAM = "silver.appended", "silver.merged", "silver.downstream"
ROWS_IN_A_FILE, KEYS = 2000, 5000
UNLUCKY, JUNK = 7, "n/a"

PIPELINE = f"""
def declare(name, source, **options):
    @dq.table(name=name, schema="tag INT, id INT, seq INT, n INT", **options)
    @dq.expect_or_quarantine("positive", "n > 0")
    @dq.expect_or_drop("lucky", "n <> {UNLUCKY}")
    def table(): return f"SELECT * FROM {{source}}"

declare("{APPENDED}", "bronze.t")
declare("{MERGED}", "bronze.t", keys="id", sequence_by="seq")
declare("{DOWNSTREAM}", "{APPENDED}")
"""
COMMANDS = {
    Command("update", "bronze.t"): "ingestion",
    Command("update", APPENDED): "append",
    Command("update", MERGED): "merge",
    **{Command("repair", table, "n < 0", "n = -n"): "repair" for table in (APPENDED, MERGED)},
    **{Command("discard", table, f"n = '{JUNK}'"): "discard" for table in (APPENDED, MERGED)},
    **{Command("replay", table): "replay" for table in (APPENDED, MERGED)},
    Command("update", DOWNSTREAM): "append",
}


class Row(NamedTuple):
    tag: int
    id: int
    seq: int
    n: int | str


class Soak:
    def __init__(self, shop, seed):
        self.shop, self.chance = shop, random.Random(seed)
        self.rows, self.kills, self.kills_beside_another = [], [], 0
        shop.declare(PIPELINE)

    def land(self):
        chance, tags = self.chance, range(len(self.rows), len(self.rows) + ROWS_IN_A_FILE)
        values = [*range(1, 50), *range(-8, 0), JUNK, JUNK]
        rows = [
            Row(tag, chance.randrange(KEYS), tag // 999 + chance.randrange(4), chance.choice(values)) for tag in tags
        ]
        self.shop.land(" / ".join(",".join(map(str, row)) for row in [Row._fields, *rows]))
        self.rows += rows

    def strike(self, command):
        """Kills it a moment after a random step, unless it ends first. What it leaves is for whichever comes next."""
        chance = self.chance
        rivals = [other for other in COMMANDS if other.table == command.table or chance.random() < 0.2]
        rival = self.start(chance.choice(rivals)) if chance.random() < 0.3 else None
        victim = self.start(command)
        if all(victim.next_step() for _ in range(chance.randint(1, 9))):
            time.sleep(chance.uniform(0, 0.05))
            victim.kill()
        if self.ended(victim) == -signal.SIGKILL and victim.steps[-1] not in (WAITING, CLEANING):
            self.kills.append((COMMANDS[command], victim.steps[-1]))
            self.kills_beside_another += bool(rival)
        if rival:
            self.ended(rival)

    def start(self, command):
        is_built = self.shop.start().lake.state(command.table).checkpoint.batch
        return Worker(self.shop.root, command if is_built else Command("update", command.table))

    def ended(self, worker):
        if (status := worker.finish()) not in (0, -signal.SIGKILL):
            sys.exit(f"{worker.command} failed after {worker.steps}. The project is kept in {self.shop.root}")
        return status

    def check(self):
        for command in COMMANDS:
            command.perform(self.shop.root)
        if wrong := list(faults(self.shop, self.rows)):
            sys.exit("\n".join([*wrong, f"The project is kept in {self.shop.root}"]))
        print(f"{len(self.kills):4} kills, {len(self.rows):7,} rows: the lake is as expected, and the audit balances")


def faults(shop, rows):
    repaired = [row for row in rows if row.n != JUNK and row.n < 0]
    junk = [row for row in rows if row.n == JUNK]
    good = [row._replace(n=abs(row.n)) for row in rows if row.n != JUNK and abs(row.n) != UNLUCKY]
    newest = sorted({row.id: row for row in sorted(good, key=lambda row: (row.seq, row.tag))}.values())
    as_text = [tuple(map(str, row)) for row in rows]
    for table, expected in {"bronze.t": as_text, APPENDED: good, MERGED: newest, DOWNSTREAM: good}.items():
        yield from differences(f"the rows of {table}", shop.rows(table, "tag id seq n"), expected)
    for table, expected in {"bronze.t": rows, APPENDED: rows, MERGED: rows, DOWNSTREAM: good}.items():
        batches = lines(shop, "system.ledger", table, "batch kind rows_in")
        read = sum(rows_in for _, kind, rows_in in batches if kind == "update")
        yield from differences(f"the ledger's rows_in for {table}", [read], [len(expected)])
        judged = [(batch, "positive") for batch, kind, _ in batches if kind in ("update", "replay")]
        counted = [
            line for line in lines(shop, "system.expectation_metrics", table, "batch name") if "positive" in line
        ]
        yield from differences(f"the metrics of {table}", counted, judged * (table != "bronze.t"))
    for table, written in {APPENDED: good, MERGED: newest}.items():
        tags, held = {row.tag for row in written}, shop.rows(f"quarantine.{table.replace('.', '_')}")
        expected = [(row.tag, "discarded") for row in junk] + [(row.tag, fate(row, tags)) for row in repaired]
        # Whether a row was written before a newer one replaced it depends on the order of the commands.
        found = [(row["tag"], row["_status"]) for row in held]
        found = [(tag, "superseded" if is_ == "replayed" and tag not in tags else is_) for tag, is_ in found]
        yield from differences(f"the quarantine of {table}", found, expected)
        tag_of = {row["_row_id"]: row["tag"] for row in held}
        entries = [(tag_of[id], action) for id, action in lines(shop, "system.audit_log", table, "row_id action") if id]
        expected = [(row.tag, "discard") for row in junk]
        expected += [(row.tag, action) for row in repaired for action in ("repair", "replay")]
        yield from differences(f"the audit log of {table}", entries, expected)
    run = shop.start()
    for table in run.project.stored:
        yield from (f"dq audit, of {table.name}: {one.message}" for one in reconcile(run, table).differences)


def fate(repaired, tags_in_table):
    return "dropped" if -repaired.n == UNLUCKY else "replayed" if repaired.tag in tags_in_table else "superseded"


def differences(what, found, expected):
    found, expected = Counter(found), Counter(expected)
    for problem, items in (("missing", expected - found), ("too many", found - expected)):
        if items:
            yield f"In {what}, {items.total():,} are {problem}, such as {next(iter(items))}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    soak, checked = Soak(Shop(Path(tempfile.mkdtemp(prefix="dq-soak-"))), options.seed), 0
    while len(soak.kills) < options.kills:
        soak.land()
        for command in COMMANDS:
            for _ in range(soak.chance.choice([1, 1, 2])):
                if len(soak.kills) < options.kills:
                    soak.strike(command)
        if len(soak.kills) >= min(checked + 50, options.kills):
            soak.check()
            checked = len(soak.kills)
    for heading, kinds in zip(("during", "last step"), zip(*soak.kills, strict=True), strict=True):
        print(f"{heading}: {', '.join(f'{kind} {count}' for kind, count in Counter(kinds).most_common())}")
    print(f"started beside a second writer: {soak.kills_beside_another}")
    shutil.rmtree(soak.shop.root)


if __name__ == "__main__":
    main()
