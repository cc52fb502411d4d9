"""Whatever is sent, replaced, recalled or corrected, each table is as the model says, and as a refresh would have it.

The usual run takes each kind of step once. For a long one, with other steps for each seed:
DQ_MODEL_EXAMPLES=20 DQ_MODEL_SEED=1 pytest -m slow dq_assets_tests/pipeline/test_changing_model.py
"""

import os
import random
import re
import shutil
from collections import Counter
from itertools import count

import pytest

from dq_assets.maintenance import moves
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.quarantine.correct import correct
from dq_assets_tests.pipeline import changing_model as model

EXAMPLES = int(os.environ.get("DQ_MODEL_EXAMPLES", "0"))
SEED = int(os.environ.get("DQ_MODEL_SEED", "0"))

pytestmark = pytest.mark.slow

FEEDS = """
dq.ingest("bronze.a", "a", on_changed_file="replace")
dq.ingest("bronze.b", "b")
dq.ingest("bronze.p", "p")
SCHEMA = "tag INT, id INT, seq INT, op STRING, n INT, c STRING, parts STRING"
KEYED = {"keys": "id", "sequence_by": "seq", "apply_as_deletes": "op = 'D'"}

@dq.table(name="silver.events", schema=SCHEMA)
@dq.expect_or_quarantine("positive", "n > 0")
def events(): return "SELECT * FROM bronze.a WHERE tag % 7 <> 0"

@dq.append_flow(target="silver.events")
def second(): return "SELECT * FROM bronze.b WHERE tag % 7 <> 0"

@dq.table(name="silver.latest", **KEYED)
def latest(): return "SELECT * FROM silver.events"

@dq.table(name="silver.even")
def even(): return "SELECT tag, id, n FROM silver.latest WHERE n % 2 = 0"

@dq.table(name="silver.named")
def named(): return "SELECT tag, n, parts, name FROM silver.events JOIN bronze.p USING (c)"

@dq.table(name="silver.parts")
def parts(): return "SELECT tag, n, name, explode(split(parts, '-')) AS part FROM silver.named"

@dq.table(name="silver.history", scd_type=2, track_history="n", **KEYED)
def history(): return "SELECT * FROM silver.events"

@dq.table(name="silver.direct", schema=SCHEMA, **KEYED)
@dq.expect_or_quarantine("positive", "n > 0")
def direct(): return "SELECT * FROM bronze.a"

@dq.materialized_view(name="silver.totals")
def totals(): return "SELECT CAST(id AS INT) AS id, count(*) AS n FROM bronze.a GROUP BY ALL"
"""
SNAPSHOTS = """
dq.ingest("bronze.s", "s", snapshot=True)
SCHEMA = "tag INT, id INT, n INT"

@dq.table(name="silver.stock", schema=SCHEMA, keys="id")
@dq.expect_or_quarantine("positive", "n > 0")
def stock(): return "SELECT * FROM bronze.s"

@dq.table(name="silver.ample")
def ample(): return "SELECT * FROM silver.stock WHERE n > 3"

@dq.table(name="silver.levels", schema=SCHEMA, keys="id", scd_type=2, track_history="n")
@dq.expect_or_quarantine("positive", "n > 0")
def levels(): return "SELECT * FROM bronze.s"
"""
NAME = re.compile(r"(?:bronze|silver)\.\w+")
COMPARED = {
    "named": "tag n name",
    "parts": "tag n name part",
    "totals": "id n",
    **dict.fromkeys(["history", "levels"], "tag id n __START_AT __END_AT"),
}
SURE_OF_SOME = ("direct",)
"""The tables that may have more open rows than the model names."""


class Pipeline:
    """Each step is taken in the lake and in the model. It returns false if there is nothing to take it on."""

    steps = ("recall", "recall", "undo", "correct", "repair", "discard", "full_refresh", "rename")

    def __init__(self, shop, seed, scratch):
        self.shop, self.chance, self.scratch = shop, random.Random(seed), scratch
        self.tags, self.files, self.is_behind = count(1), count(1), False
        self.names = {name.partition(".")[2]: name for name in NAME.findall(self.code)}
        self.declare()

    def declare(self):
        code = NAME.sub(lambda name: self.names[name[0].partition(".")[2]], self.code)
        self.shop.declare(code, "import dq_assets as dq\n")

    def play(self, rounds):
        self.begin()
        self.compare()
        for _ in range(rounds):
            for step in sorted(self.chance.sample(self.steps, len(self.steps)), key=self.waits):
                print(step)
                # Now and then, what bronze took in waits for the next step, so that one batch has both.
                if getattr(self, step)() is not False and not (self.is_behind and self.chance.random() < 0.3):
                    self.compare()
        if self.is_behind:
            self.compare()

    def waits(self, step):
        """While nothing is recalled, an undo comes last."""
        return step == "undo" and not self.deliveries(is_recalled=True)

    def deliver(self, source, rows, name=None):
        name = name or f"{source}/{next(self.files):03}.csv"
        lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
        print(f"  {name}: {' / '.join(lines)}")
        self.shop.write(name, "\n".join(lines) + "\n")
        self.shop.update(self.names[source])
        self.model.bronze[source].deliver(name, rows)
        self.is_behind = True

    def deliveries(self, is_recalled):
        found = (one for bronze in self.model.bronze.values() for one in bronze.deliveries)
        return [one for one in found if one.is_recalled == is_recalled]

    def recall(self, undo=False):
        if not (known := self.deliveries(is_recalled=undo)):
            return False
        delivery = self.chance.choice(known)
        print(f"  {(name := f'{delivery.name}@{delivery.number}')}")
        recall_deliveries(self.shop.start(), name, "a test", undo)
        delivery.is_recalled, self.is_behind = not undo, True

    def undo(self):
        return self.recall(undo=True)

    def correct(self):
        table, column = self.chance.choice(self.corrections)
        if not (chosen := self.choose(table, self.model.tables()[table])):
            return False
        value = self.chance.randint(1, 6)
        print(f"  {column} = {value}")
        correct(*self.shop.on(self.names[table]), among(chosen), [f"{column} = {value}"], "a test")
        for row in chosen:
            self.model.changes[table, row["origin"]][column] = value

    def repair(self):
        for table, rows in self.model.open_rows().items():
            if chosen := self.choose(table, rows):
                value = self.chance.randint(1, 6)
                print(f"  n = {value}")
                self.shop.repair(among(chosen), f"n = {value}", table=self.names[table])
                self.shop.replay(self.names[table])
                for row in chosen:
                    self.model.changes[table, row["origin"]]["n"] = value

    def discard(self):
        for table, rows in self.model.open_rows().items():
            if chosen := self.choose(table, rows):
                self.shop.discard(among(chosen), self.names[table])
                self.model.discarded |= {(table, row["origin"]) for row in chosen}

    def full_refresh(self):
        table = self.chance.choice(sorted(self.model.tables()))
        print(f"  {table}")
        self.catch_up()
        self.shop.update(self.names[table], full_refresh=True)

    def rename(self):
        table = self.chance.choice(sorted(self.names))
        print(f"  {(old := self.names[table])}")
        self.names[table] += "_new"
        self.declare()
        moves.rename(self.shop.start(), old, self.names[table], "a test")

    def choose(self, table, rows):
        self.catch_up()
        tags = sorted({row["tag"] for row in rows})
        tags = self.chance.sample(tags, min(len(tags), 2))
        print(f"  {table}: {tags}")
        return [row for row in rows if row["tag"] in tags]

    def catch_up(self):
        if self.is_behind:
            self.shop.update()
        self.is_behind = False

    def compare(self):
        assert {outcome.status for outcome in self.shop.update().values()} <= {"updated", "unchanged"}
        self.is_behind = False
        self.verify(self.shop)
        assert self.shop.differences() == []
        twin = self.shop.copy(self.scratch)
        twin.update(*(self.names[table] for table in self.model.tables()), full_refresh=True)
        self.verify(twin)
        shutil.rmtree(self.scratch)

    def verify(self, shop):
        for table, rows in self.model.tables().items():
            columns = COMPARED.get(table, "tag id n")
            found = Counter(shop.rows(self.names[table], columns))
            expected = Counter(tuple(row[name] for name in columns.split()) for row in rows)
            assert (table, found - expected, expected - found) == (table, {}, {})
        for table, rows in self.model.open_rows().items():
            held = shop.rows(f"quarantine.{self.names[table].replace('.', '_')}", "tag _status")
            found, expected = [tag for tag, status in held if status == "open"], sorted(row["tag"] for row in rows)
            assert (table, [tag for tag in found if tag in expected or table not in SURE_OF_SOME]) == (table, expected)


def among(rows):
    return f"tag IN ({', '.join(str(row['tag']) for row in rows)})"


class Feeds(Pipeline):
    code = FEEDS
    steps = (*Pipeline.steps, "send", "replace", "replace", "partners")
    corrections = (("events", "n"), ("events", "id"), ("latest", "n"), ("direct", "n"))

    def begin(self):
        self.model = model.Feeds()
        self.sequences = iter(self.chance.sample(range(1, 10_000), 9_999))
        self.strangers = self.chance.sample("ghijklmn", 8)
        self.partners(4)
        for source in "aab":
            self.send(source)

    def row(self):
        pick = self.chance.choice
        return {
            "tag": next(self.tags),
            "id": pick(range(1, 9)),
            "seq": next(self.sequences),
            "op": pick("UUUUD"),
            "n": pick([-1, 1, 2, 2, 4]),
            "c": pick("ghijklmn"),
            "parts": pick(["x", "x-y", "x-x-z"]),
        }

    def send(self, source=None):
        self.deliver(source or self.chance.choice("ab"), [self.row() for _ in range(8)])

    def replace(self):
        """Its first row goes, some change, and some are new. A changed row keeps its place in the sequence."""
        if not (present := self.model.bronze["a"].present):
            return False
        file = self.chance.choice(present)
        kept = [model.sent(row) for row in file.rows[1:] if self.chance.random() < 0.9]
        rows = [
            row if self.chance.random() < 0.7 else self.row() | {"id": row["id"], "seq": row["seq"]} for row in kept
        ]
        self.deliver("a", [*rows, self.row(), self.row()], file.name)

    def partners(self, number=2):
        """Each comes once, so that no value that was looked up changes."""
        new, self.strangers = self.strangers[:number], self.strangers[number:]
        return bool(new) and self.deliver("p", [{"c": c, "name": f"{c.upper()} Ltd"} for c in new])


class Snapshots(Pipeline):
    code = SNAPSHOTS
    steps = (*Pipeline.steps, "snapshot", "snapshot", "send_again")
    corrections = (("stock", "n"),)

    def begin(self):
        self.model = model.Snapshots()
        for _ in range(3):
            self.snapshot()

    def snapshot(self):
        """It has nine or more of twelve keys, so that none looks cut off."""
        before = {row["id"]: model.sent(row) for row in self.model.bronze["s"].rows if self.chance.random() < 0.7}
        keys = self.chance.sample(range(1, 13), self.chance.randint(9, 12))
        values = [-1, -1, 2, 2, 4, 4, 5]
        self.deliver(
            "s",
            [before.get(key) or {"tag": next(self.tags), "id": key, "n": self.chance.choice(values)} for key in keys],
        )

    def send_again(self):
        self.deliver("s", [model.sent(row) for row in self.chance.choice(self.model.bronze["s"].deliveries).rows])


@pytest.mark.parametrize("example", range(EXAMPLES or 1))
@pytest.mark.parametrize("kind", [Feeds, Snapshots])
def test_random_steps_agree_with_the_model_and_with_a_refresh(shop, tmp_path_factory, kind, example):
    kind(shop, f"{SEED}.{example}", tmp_path_factory.mktemp("twin") / "shop").play(rounds=3 if EXAMPLES else 1)
