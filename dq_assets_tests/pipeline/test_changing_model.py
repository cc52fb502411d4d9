"""Whatever is sent, replaced, recalled or corrected, each table is as the model says, and as a refresh would have it.

The usual run shares the kinds of step out among the pipelines. In a long one, each takes all of its own, shuffled:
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
PATCHES = """
dq.ingest("bronze.a", "a", on_changed_file="replace")
dq.ingest("bronze.b", "b")
SCHEMA = "tag INT, id INT, seq INT, op STRING, c STRING, n INT"
KEYED = {"schema": SCHEMA, "keys": "id", "sequence_by": "seq", "apply_as_deletes": "op = 'D'"}

@dq.table(name="silver.patched", ignore_null_updates=True, apply_as_truncates="op = 'T'", **KEYED)
@dq.expect_or_quarantine("positive", "n IS NULL OR n > 0")
def patched(): return "SELECT * FROM bronze.a"

@dq.append_flow(target="silver.patched")
def second(): return "SELECT * FROM bronze.b"

@dq.table(name="silver.known")
def known(): return "SELECT tag, id, c, n FROM silver.patched WHERE c IS NOT NULL"

@dq.table(name="silver.emptied", apply_as_truncates="op = 'T'", **KEYED)
@dq.expect_or_quarantine("positive", "n IS NULL OR n > 0")
def emptied(): return "SELECT * FROM bronze.a"

@dq.table(name="silver.trail", ignore_null_updates=True, scd_type=2, track_history="n", **KEYED)
def trail(): return "SELECT * FROM bronze.a WHERE op <> 'T'"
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
    **dict.fromkeys(["patched", "known", "emptied"], "tag id c n"),
    "trail": "tag id c n __START_AT __END_AT",
}
SURE_OF_SOME = ("direct", "emptied")
"""The tables that may have more open rows than the model names."""


class Pipeline:
    """Each step is taken in the lake and in the model. It returns false if there is nothing to take it on."""

    steps = ("recall", "recall", "undo", "correct", "repair", "discard", "full_refresh", "rename", "drop")
    features = ()
    """What the `usual` steps must reach besides themselves."""

    def __init__(self, shop, seed, scratch):
        self.shop, self.chance, self.scratch = shop, random.Random(seed), scratch
        self.tags, self.files, self.is_behind = count(1), count(1), False
        self.names = {name.partition(".")[2]: name for name in NAME.findall(self.code)}
        self.dropped, self.reached, self.arrived = set(), set(), []
        self.declare()

    def declare(self):
        code = "\n\n".join(part for part in self.code.split("\n\n") if self.dropped.isdisjoint(tables_in(part)))
        code = NAME.sub(lambda name: self.names[name[0].partition(".")[2]], code)
        self.shop.declare(code, "import dq_assets as dq\n")

    def play(self, steps):
        """A step is `reached` if it changes the rows that the model expects, or else if it says so."""
        self.begin()
        self.compare()
        for step in steps:
            print(step)
            before = self.model.tables(), self.model.open_rows()
            if (is_taken := getattr(self, step)()) is False:
                continue
            if is_taken or before != (self.model.tables(), self.model.open_rows()):
                self.reached |= {step, *self.model.features()}
            lags = self.chance.random() < 0.3 if EXAMPLES else step == "replace"
            self.compare(stays_behind=self.is_behind and lags)

    def shuffled(self, rounds):
        for _ in range(rounds):
            yield from sorted(self.chance.sample(self.steps, len(self.steps)), key=self.waits)

    def waits(self, step):
        """While nothing is recalled, an undo comes last."""
        return step == "undo" and not self.deliveries(is_recalled=True)

    def deliver(self, source, rows, name=None, ending="\n"):
        name = name or f"{source}/{next(self.files):03}.csv"
        self.shop.write(name, f"{','.join(rows[0])}\n{lines_of(rows)}{ending}")
        self.load(source, name, rows)

    def load(self, source, name, rows, completes=None):
        print(f"  {name}: {(self.shop.root / name).read_text()!r}")
        self.shop.update(self.names[source])
        self.model.bronze[source].deliver(name, rows, completes)
        self.arrived.append(self.model.bronze[source].deliveries[-1])
        self.is_behind = True

    def deliveries(self, is_recalled):
        return [one for one in self.arrived if one.is_recalled == is_recalled]

    def recall(self, undo=False):
        if not (known := self.deliveries(is_recalled=undo)):
            return False
        delivery = self.chance.choice(known + known[-1:] * 3)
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
        return True

    def rename(self):
        table = self.chance.choice(sorted(self.names))
        print(f"  {(old := self.names[table])}")
        self.names[table] += "_new"
        self.declare()
        moves.rename(self.shop.start(), old, self.names[table], "a test")
        return True

    def drop(self):
        """A table leaves the code and the lake with its readers. Then they are declared again."""
        decided = {table for (table, _), values in self.model.changes.items() if values}
        self.dropped = {self.chance.choice(sorted(decided or self.model.tables()))}
        for part in self.code.split("\n\n"):
            if self.dropped.intersection(tables := tables_in(part)):
                self.dropped.add(tables[0])
        self.declare()
        for table in self.chance.sample(sorted(self.dropped), len(self.dropped)):
            print(f"  {(name := self.names[table])}")
            moves.drop(self.shop.start(), name, "a test")
            self.model.drop(table)
            folders = name.replace(".", "/"), f"quarantine/{name.replace('.', '_')}"
            assert [file for folder in folders for file in (self.shop.lake / folder).rglob("*")] == []
        self.compare()
        self.dropped = set()
        self.declare()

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

    def compare(self, stays_behind=False):
        """If the lake stays behind bronze, so that its next batch has two steps, a copy is updated in its place."""
        shop = self.shop.copy(self.scratch) if stays_behind else self.shop
        assert {outcome.status for outcome in shop.update().values()} <= {"updated", "unchanged"}
        self.is_behind = stays_behind
        self.verify(shop)
        assert shop.differences() == []
        twin = shop if stays_behind else shop.copy(self.scratch)
        if tables := self.declared(self.model.tables()):
            twin.update(*map(self.names.get, tables), full_refresh=True)
        self.verify(twin)
        shutil.rmtree(self.scratch)

    def declared(self, by_table):
        return {table: rows for table, rows in by_table.items() if table not in self.dropped}

    def verify(self, shop):
        for table, rows in self.declared(self.model.tables()).items():
            columns = COMPARED.get(table, "tag id n")
            found = Counter(shop.rows(self.names[table], columns))
            expected = Counter(tuple(row[name] for name in columns.split()) for row in rows)
            assert (table, found - expected, expected - found) == (table, {}, {})
        for table, rows in self.declared(self.model.open_rows()).items():
            held = shop.rows(f"quarantine.{self.names[table].replace('.', '_')}", "tag _status")
            found, expected = [tag for tag, status in held if status == "open"], sorted(row["tag"] for row in rows)
            assert (table, [tag for tag in found if tag in expected or table not in SURE_OF_SOME]) == (table, expected)


def among(rows):
    return f"tag IN ({', '.join(str(row['tag']) for row in rows)})"


def tables_in(code):
    """The one that it declares comes first."""
    return [name.partition(".")[2] for name in NAME.findall(code)]


def lines_of(rows):
    return "\n".join(",".join("" if value is None else str(value) for value in row.values()) for row in rows)


class Events(Pipeline):
    """Files of events come to bronze.a, where they may be replaced, and to bronze.b."""

    steps = (*Pipeline.steps, "send", "replace", "replace", "half_line", "rest")
    unfinished = None
    """The delivery that ends in a half-written line, and the whole row."""

    def send(self, source=None):
        self.deliver(source or self.chance.choice("ab"), [self.row() for _ in range(8)])

    def replace(self):
        """Its first row goes, some change, and some are new. A changed row keeps its place in the sequence."""
        if not (files := self.model.bronze["a"].files):
            return False
        name = self.chance.choice(sorted(files))
        kept = [model.sent(row) for row in files[name][1:] if self.chance.random() < 0.9]
        rows = [row if self.chance.random() < 0.7 else self.changed(row) for row in kept]
        self.deliver("a", [*rows, self.row(), self.row()], name)
        if self.unfinished and self.unfinished[0].name == name:
            self.unfinished = None

    def changed(self, row):
        return self.row() if model.is_truncate(row) else self.row() | {"id": row["id"], "seq": row["seq"]}

    def half_line(self):
        """A file ends within the last value of a line, which so reads as a whole one."""
        source, before = self.chance.choice("ab"), [self.row() for _ in range(3)]
        half, whole = self.cut(self.row())
        self.deliver(source, [*before, half], ending="")
        self.unfinished = self.model.bronze[source].deliveries[-1], whole

    def rest(self):
        if not self.unfinished:
            return False
        (first, whole), self.unfinished = self.unfinished, None
        rows, half = [whole, *(self.row() for _ in range(self.chance.choice([0, 2])))], first.rows[-1]
        written = {row.get("origin") for table in self.model.tables().values() for row in table}
        if half["origin"] in written and not self.is_behind:
            self.reached.add("written_half_line")
        self.shop.append(first.name, lines_of(rows).removeprefix(lines_of([model.sent(half)])) + "\n")
        self.load(first.name.partition("/")[0], first.name, rows, completes=half)

    def waits(self, step):
        return super().waits(step) or (step == "rest" and not self.unfinished)


class Feeds(Events):
    code = FEEDS
    steps = (*Events.steps, "partners")
    usual = ("correct", "rename", "replace", "partners", "recall")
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

    def cut(self, row):
        return row, row | {"parts": f"{row['parts']}y-z"}

    def partners(self, number=2):
        """Each comes once, so that no value that was looked up changes."""
        new, self.strangers = self.strangers[:number], self.strangers[number:]
        return bool(new) and self.deliver("p", [{"c": c, "name": f"{c.upper()} Ltd"} for c in new])


class Patches(Events):
    code = PATCHES
    steps = (*Events.steps, "truncate")
    usual = ("half_line", "rest", "truncate", "recall", "repair", "drop")
    features = ("apply_as_truncates", "ignore_null_updates", "written_half_line")
    corrections = (("patched", "n"), ("emptied", "n"))

    def begin(self):
        self.model = model.Patches()
        for source in "aab":
            self.send(source)

    def row(self):
        """Sequences rise, so that a truncate leaves later rows something to do, but many rows are late."""
        pick, tag = self.chance.choice, next(self.tags)
        return {
            "tag": tag,
            "id": pick(range(1, 9)),
            "seq": (tag + pick(range(25))) * 1000 + tag,
            "op": pick("UUUUUUD"),
            "c": pick(["g", "h", None, None]),
            "n": pick([-1, 1, 2, 2, None, None]),
        }

    def cut(self, row):
        half = self.chance.choice([1, 2, 2, -1])
        return row | {"n": half}, row | {"n": half * 10}

    def truncate(self):
        """It has the sequence of a written row, which stays. It may have a key, which means nothing."""
        if not (written := self.model.tables()["patched"][1:]):
            return False
        sequence, key = self.chance.choice(written)["seq"], self.chance.choice([None, None, 1])
        rows = [self.row(), self.row(), self.row() | {"id": key, "seq": sequence, "op": "T"}]
        self.deliver(self.chance.choice("aab"), self.chance.sample(rows, 3))


class Snapshots(Pipeline):
    code = SNAPSHOTS
    steps = (*Pipeline.steps, "snapshot", "snapshot", "send_again")
    usual = ("repair", "discard", "send_again", "recall", "full_refresh", "undo")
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
@pytest.mark.parametrize("kind", [Feeds, Patches, Snapshots])
def test_random_steps_agree_with_the_model_and_with_a_refresh(shop, tmp_path_factory, kind, example):
    pipeline = kind(shop, f"{SEED}.{example}", tmp_path_factory.mktemp("twin") / "shop")
    pipeline.play(pipeline.shuffled(rounds=2) if EXAMPLES else kind.usual)
    if not (EXAMPLES or SEED):
        assert {*kind.usual, *kind.features} - pipeline.reached == set()
