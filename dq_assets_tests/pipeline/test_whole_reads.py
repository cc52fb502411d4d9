"""Streams that aggregate, drop duplicates or join each other."""

import random
from collections import Counter

import pytest

from dq_assets.errors import ProjectError
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.testing import run_table
from dq_assets_tests.projects import Shop, counts

BRONZE = """
CREATE STREAMING TABLE bronze.a AS SELECT * FROM STREAM read_files('a', format => 'csv', inferColumnTypes => false);
CREATE STREAMING TABLE bronze.b AS SELECT * FROM STREAM read_files('b', format => 'csv', inferColumnTypes => false);
"""
FIRST = "QUALIFY row_number() OVER (PARTITION BY k ORDER BY NULL) = 1"
TOTALS = "SELECT k, sum(CAST(v AS INT)) AS total FROM STREAM(bronze.a) GROUP BY k"


def declare(shop, sql):
    shop.write("pipelines/p.sql", BRONZE + sql)


def silver(shop, query, rules="", more=""):
    declare(shop, f"CREATE STREAMING TABLE silver.t {rules and f'({rules})'} AS {query};\n{more}")


def load(shop, lines, folder="a"):
    file = shop.land(f"k,v / {lines}", folder)
    return shop.update()["silver.t"], file


def recall(shop, file, undo=False):
    recall_deliveries(shop.start(), f"{file.parent.name}/{file.name}", "the wrong file", undo)
    shop.update()


def test_an_aggregate_replaces_only_the_rows_that_change_and_its_readers_follow(shop):
    silver(shop, TOTALS, more="CREATE STREAMING TABLE gold.t AS SELECT * FROM STREAM(silver.t) WHERE total < 10")
    load(shop, "x,1 / y,2 / x,3")
    before = dict(shop.rows("silver.t", "k _row_id"))
    outcome, _ = load(shop, "x,7 / z,5")
    assert counts(outcome) == {"rows_in": 2, "written": 2, "deleted": 1}
    assert shop.rows("silver.t", "k total") == [("x", 11), ("y", 2), ("z", 5)]
    assert dict(shop.rows("silver.t", "k _row_id"))["y"] == before["y"]
    assert shop.rows("gold.t", "k total") == [("y", 2), ("z", 5)]
    assert shop.update()["silver.t"].status == "unchanged"
    assert shop.differences() == []


@pytest.mark.slow
def test_a_held_total_is_held_once_and_closes_when_it_changes(shop):
    silver(shop, TOTALS, "CONSTRAINT positive EXPECT (total > 0) ON VIOLATION QUARANTINE ROW")
    load(shop, "x,-1 / y,-2 / z,-3")
    shop.discard("k = 'y'")
    shop.repair("k = 'z'", "total = 3")
    shop.replay()
    outcome, _ = load(shop, "w,1")
    assert counts(outcome) == {"rows_in": 1, "written": 1}
    load(shop, "x,5")
    assert shop.held("k _status") == [("x", "superseded"), ("y", "discarded"), ("z", "replayed")]
    assert shop.rows("silver.t", "k total") == [("w", 1), ("x", 4), ("z", 3)]
    load(shop, "y,1")
    shop.update("silver.t", full_refresh=True)
    assert shop.rows("silver.t", "k total") == [("w", 1), ("x", 4), ("z", 3)]
    assert shop.differences() == []


def test_a_joined_row_is_written_once_whatever_the_clock_says(shop):
    view = "CREATE TEMPORARY VIEW stamped AS SELECT *, uuid() AS tag FROM STREAM(bronze.a)"
    joined = (
        "SELECT l.k, l.tag, r.v, current_timestamp() AS at FROM STREAM(stamped) WATERMARK v DELAY OF INTERVAL 1 HOUR l "
        "LEFT JOIN STREAM bronze.b WATERMARK CAST(v AS TIMESTAMP) DELAY OF INTERVAL '2' MINUTES AS r ON l.k = r.k"
    )
    silver(shop, joined, more=view)
    shop.land("k,v / x,1 / x,1", "b")
    load(shop, "x,0 / y,0")
    outcome, _ = load(shop, "x,1 / y,2", "b")
    assert counts(outcome) == {"rows_in": 2, "written": 2, "deleted": 1}
    assert shop.rows("silver.t", "k v") == [("x", "1")] * 3 + [("y", "2")]


def test_duplicates_are_counted_and_the_next_one_takes_the_place_of_a_recalled_row(shop):
    silver(shop, f"WITH firsts AS (SELECT * FROM STREAM(bronze.a) {FIRST}) SELECT * FROM firsts WHERE v <> 'gone'")
    _, file = load(shop, "x,9 / y,gone / x,1")
    outcome, _ = load(shop, "x,2 / y,3 / z,4")
    assert (outcome.counts.source_rows, counts(outcome)) == (3, {"filtered": 2, "rows_in": 1, "written": 1})
    assert "left out as duplicates, and counted as filtered: 2." in outcome.notes[-1]
    assert shop.rows("silver.t", "k v _origin_row_id") == [("x", "9", 1), ("z", "4", 6)]
    assert "it is a duplicate of an earlier row" in shop.dq("trace", "silver.t", "--where", "v = '2'").out
    recall(shop, file)
    assert shop.rows("silver.t", "k v") == [("x", "2"), ("y", "3"), ("z", "4")]
    recall(shop, file, undo=True)
    assert shop.rows("silver.t", "k v") == [("x", "9"), ("z", "4")]
    assert shop.differences() == []


def test_a_row_that_does_not_convert_is_held_and_hides_no_other(shop):
    silver(shop, f"SELECT * FROM (SELECT CAST(k AS INT) AS k, v FROM STREAM(bronze.a) WHERE v > 0) {FIRST}")
    load(shop, "1,bad / 01,2 / one,3 / two,4 / 1,5")
    assert shop.rows("silver.t", "k v") == [(1, "2")]
    assert shop.held("_origin_row_id") == [1, 3, 4]


def test_a_materialized_view_keeps_the_first_row_to_arrive_also_through_a_view(shop):
    declare(
        shop,
        "CREATE TEMPORARY VIEW plain AS SELECT v, k FROM bronze.a;"
        f"CREATE MATERIALIZED VIEW silver.t AS SELECT * FROM (SELECT v, k FROM plain) {FIRST}",
    )
    load(shop, "x,5 / x,1 / y,2")
    load(shop, "x,0 / y,9")
    assert shop.rows("silver.t", "k v") == [("x", "5"), ("y", "2")]


@pytest.mark.slow
def test_an_erasure_reaches_duplicates_and_what_was_computed_from_them(shop):
    totals = "CREATE STREAMING TABLE gold.t AS SELECT k, count(*) AS n FROM STREAM(silver.t) GROUP BY k"
    silver(shop, "SELECT DISTINCT upper(k) AS k FROM STREAM(bronze.a)", more=totals)
    load(shop, "ann,1 / Ann,2 / bob,3")
    refused = shop.dq("forget", "gold.t", "--where", "k = 'ANN'", "--reason", "asked")
    assert "Erase them in silver.t, which also builds gold.t again." in refused.err
    assert shop.dq("forget", "silver.t", "--where", "k = 'ANN'", "--reason", "asked").status == 0
    assert (shop.rows("bronze.a", "k"), shop.rows("gold.t", "k")) == (["bob"], ["BOB"])
    assert shop.differences() == []


@pytest.mark.slow
def test_an_erasure_masks_the_held_rows_that_were_computed_and_keeps_the_decisions_on_others(shop):
    rule = "CONSTRAINT few EXPECT (n < {}) ON VIOLATION QUARANTINE ROW"
    declare(
        shop,
        f"""CREATE STREAMING TABLE silver.t ({rule.format(3)}) TBLPROPERTIES ('dq.sensitive' = 'who') AS
        SELECT reverse(k) AS who, count(*) AS n FROM STREAM(bronze.a) GROUP BY k;
        CREATE STREAMING TABLE gold.t ({rule.format(2)}) AS SELECT * FROM STREAM(silver.t)""",
    )
    load(shop, " / ".join(f"{who},1" for who in ["annie"] * 3 + ["berta"] * 3 + ["carla"] * 2 + ["doris"] * 2))
    shop.discard("who = 'atreb'")
    shop.repair("who = 'sirod'", "n = 1", table="gold.t")
    shop.replay("gold.t")
    assert shop.dq("forget", "bronze.a", "--where", "k IN ('annie', 'carla')", "--reason", "asked").status == 0
    assert shop.held("who _status") == [(None, "discarded"), (None, "superseded")]
    assert shop.rows("quarantine.gold_t", "who") == [None, None]
    assert shop.rows("gold.t", "who n") == [("sirod", 1)]


def test_run_table_drops_duplicates_and_aggregates(shop):
    silver(shop, f"SELECT * FROM STREAM(bronze.a) {FIRST}", more=f"CREATE STREAMING TABLE gold.t AS {TOTALS}")
    rows = [{"k": "x", "v": "2"}, {"k": "x", "v": "1"}]
    assert run_table("silver.t", rows, project=shop.root).written == rows[:1]
    assert run_table("gold.t", rows, project=shop.root).written == [{"k": "x", "total": 3}]


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT k, count(*) AS n FROM bronze.a GROUP BY k", "uses GROUP BY, which is wrong when only new rows"),
        ("SELECT * FROM STREAM(keyed) WITH (IGNOREDELETES)", "updates and deletes of main.keyed cannot be kept"),
        ("SELECT * FROM STREAM bronze.a WATERMARK v + 1 AS w DELAY OF INTERVAL 1 DAY", "WATERMARK that adds a column"),
    ],
)
def test_what_is_refused(shop, sql, problem):
    keyed = "CREATE STREAMING TABLE main.keyed; AUTO CDC INTO main.keyed FROM STREAM(bronze.a) KEYS (k) SEQUENCE BY v"
    silver(shop, sql.replace("(keyed)", "(main.keyed)"), more=keyed)
    with pytest.raises(ProjectError, match=problem):
        shop.start()


def test_an_aggregate_may_not_go_by_the_clock_or_fill_keys_in_no_order(shop):
    view = "CREATE TEMPORARY VIEW seen AS SELECT *, current_timestamp() AS at FROM STREAM(bronze.a)"
    silver(shop, "SELECT window.start, count(*) AS n FROM STREAM(seen) GROUP BY window(at, '1 hour')", more=view)
    shop.land("k,v / x,1", "a")
    assert "groups a stream by the clock" in str(shop.run()["silver.t"].error)
    silver(shop, "SELECT count(*) AS n FROM STREAM(seen) WHERE v > year(at) - 1", more=view)
    assert "filters a stream by the clock" in str(shop.run()["silver.t"].error)
    declare(shop, f"CREATE STREAMING TABLE silver.t TBLPROPERTIES ('dq.keys' = 'total') AS {TOTALS}")
    with pytest.raises(ProjectError, match=r"the rows that silver\.t recomputes have no order"):
        shop.start()


def test_an_aggregate_of_an_outside_folder_keeps_the_rows_of_a_removed_file(shop):
    shop.write("dq.yaml", "name: shop\npaths: {raw.a: a}\n")
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE silver.t AS {TOTALS.replace('bronze', 'raw')}")
    load(shop, "x,1")[1].unlink()
    load(shop, "x,2")
    assert shop.rows("silver.t", "k total") == [("x", 3)]


def test_a_source_that_only_gains_rows_has_no_changes_to_skip(shop):
    silver(shop, "SELECT a.k AS watermark FROM STREAM(bronze.a) WITH (SKIPCHANGECOMMITS) a")
    load(shop, "x,1")
    assert shop.rows("silver.t", "watermark") == ["x"]


MODEL = f"""
CREATE STREAMING TABLE m.firsts (CONSTRAINT small EXPECT (v < 8) ON VIOLATION DROP ROW) AS
  SELECT k, CAST(v AS INT) AS v FROM STREAM(bronze.a) {FIRST};
CREATE STREAMING TABLE m.both;
CREATE FLOW of_a AS INSERT INTO m.both BY NAME SELECT DISTINCT k FROM STREAM(bronze.a);
CREATE FLOW of_b AS INSERT INTO m.both BY NAME SELECT k, count(*) AS n FROM STREAM(bronze.b) GROUP BY k;
CREATE STREAMING TABLE m.joined AS
  SELECT k, CAST(a.v AS INT) AS l, CAST(b.v AS INT) AS r FROM STREAM(bronze.a) a FULL JOIN STREAM(bronze.b) b USING (k);
CREATE STREAMING TABLE m.best;
AUTO CDC INTO m.best FROM STREAM(m.joined) KEYS (k) SEQUENCE BY coalesce(l, -1) * 100 + coalesce(r, -1);
"""


def expected(a, b):
    firsts = dict(reversed(a))
    left, right = ({k: [v for key, v in rows if key == k] or [None] for k, _ in a + b} for rows in (a, b))
    joined = [(k, ours, theirs) for k in left for ours in left[k] for theirs in right[k]]
    return {
        "m.firsts k v": [(k, v) for k, v in firsts.items() if v < 8],
        "m.both k n": [*((k, None) for k in firsts), *Counter(k for k, _ in b).items()],
        "m.joined k l r": joined,
        "m.best k l r": [(k, max(left[k]), max(right[k])) for k in left],
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1])
def test_any_batches_and_recalls_give_the_rows_of_the_batch_query(tmp_path, seed):
    shop, chance, files, recalled = Shop(tmp_path), random.Random(seed), {}, set()
    declare(shop, MODEL)
    for step in range(6):
        if step > 1 and chance.random() < 0.4:
            file = chance.choice(list(files))
            recall(shop, file, undo=file in recalled)
            recalled ^= {file}
        for folder in "ab" if step == 0 else chance.choice(["a", "b", "ab", "aa"]):
            rows = [(chance.choice("pqrstuv"), chance.randrange(10)) for _ in range(chance.randint(1, 4))]
            lines = " / ".join(f"{k},{v},{len(files)}" for k, v in rows)
            files[shop.land(f"k,v,file / {lines}", folder)] = rows
        shop.update()
        a, b = (
            [row for one in files if one.parent.name == own and one not in recalled for row in files[one]]
            for own in "ab"
        )
        for name, rows in expected(a, b).items():
            assert Counter(shop.rows(*name.split(" ", 1))) == Counter(rows), (step, name)
    assert shop.differences() == []
