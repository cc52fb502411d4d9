import os
import random
from collections import Counter

import pytest

from dq_assets import ProjectError
from dq_assets.governance.backtest import Trial, backtest
from dq_assets_tests.governance.stores import retire, store

SCHEMA = "id INT, day DATE, amount INT"
CONDITIONS = ["amount > 0", "amount < 2", "amount <> 1 OR id = 2", "6 / amount > 2", "unique(amount)", "true"]
ACTIONS = ["quarantine", "quarantine", "quarantine", "drop", "warn", "fail"]
TABLES = {
    "plain": "@dq.table(name='silver.t', schema=S)\n{}def t(): return 'SELECT * FROM bronze.t WHERE id <> 3'",
    "keyed": "@dq.table(name='silver.t', schema=S, keys='id')\n{}def t(): return 'SELECT * FROM bronze.t'",
    "exploded": "@dq.table(name='silver.t', schema=S + ', n INT')\n{}def t(): return "
    "'SELECT t.*, n FROM bronze.t t LATERAL VIEW explode(array(1, 2)) AS n'",
    "view": "@dq.materialized_view(name='silver.t', schema=S)\n{}def t(): return 'SELECT * FROM bronze.t'",
}
AMOUNTS = ["-1", "0", "1", "1", "2", "3", "9", "", "x"]


def tried(shop, *trial, **options):
    return backtest(shop.start(), "silver.t", Trial(*trial, **options))


def contents(shop):
    files = (file for file in shop.lake.rglob("*") if file.is_file() and file.suffix != ".lock")
    return {file: file.read_bytes() for file in files}


@pytest.mark.slow
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("seed", range(int(os.environ.get("DQ_BACKTEST_SEEDS", 3))))
def test_it_predicts_exactly_what_the_rule_and_a_refresh_then_do(shop, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    files = [[(chance.randint(1, 5), chance.choice(AMOUNTS)) for _ in range(8)] for _ in range(2)]
    old = chance.choice(CONDITIONS), chance.choice(ACTIONS[:-1])
    new = (chance.choice(CONDITIONS), chance.choice(ACTIONS)) if chance.random() < 0.85 else None
    decisions = [one for one in ("repair", "discard", "replay", "lag", "another rule") if chance.random() < 0.4]
    shop.declare(f"S = {SCHEMA!r}\n" + TABLES[kind].format("@dq.expect_or_quarantine('sane', 'nvl(amount, 0) < 9')\n"))
    store(shop, "tried", *old)
    for rows in files:
        shop.land(
            " / ".join(["id,day,amount,file", *(f"{id},2025-03-0{id},{amount},{shop._files}" for id, amount in rows)])
        )
        shop.update(*["bronze.t"] * ("lag" in decisions and shop._files == len(files)))
    if "discard" in decisions:
        shop.discard("id = 1")
    if "repair" in decisions and kind != "view":
        shop.repair("id IN (2, 4)", "amount = 1")
    if "replay" in decisions:
        shop.replay()
    if "another rule" in decisions:
        store(shop, "other", "id <> 5", "quarantine")
    was_open = {row["_row_id"]: row for row in shop.held() if row["_status"] == "open"}
    before, was_written = contents(shop), shop.rows("silver.t")

    predicted = tried(shop, "tried", *new or (), retire=new is None)

    assert contents(shop) == before
    store(shop, "tried", *new) if new else retire(shop, "tried")
    outcome = shop.run("silver.t", full_refresh=True)["silver.t"]
    assert (outcome.status == "failed") == bool(predicted.stopped_by)
    if predicted.stopped_by:
        outcome = shop.update("silver.t", full_refresh=True, quarantine_failures=True)["silver.t"]
    held, written = shop.held(), shop.rows("silver.t")
    is_open = {row["_row_id"] for row in held if row["_status"] == "open"}
    if kind == "view":
        gone = [row for id, row in was_open.items() if id not in is_open]
        gains = Counter((row["id"], row["amount"]) for row in written)
        gains.subtract((row["id"], row["amount"]) for row in was_written)
        freed = (Counter((row["id"], row["amount"]) for row in gone if not row["_raw"]) & gains).total()
        ends = +Counter(replayed=freed, superseded=len(gone) - freed)
    else:
        ends = Counter(row["_status"] for row in held if row["_row_id"] in was_open.keys() - is_open)
    assert (predicted.rows, predicted.rows_after, predicted.dropped) == (
        outcome.counts.rows_in,
        len(written),
        outcome.counts.dropped,
    )
    assert (predicted.newly_held, predicted.still_open) == (
        len(is_open - was_open.keys()),
        len(is_open & was_open.keys()),
    )
    assert (predicted.released, predicted.closed) == (ends.pop("replayed", 0), ends)
    if new:
        [failed] = [rule.failed for rule in outcome.verdict.rules if rule.name == "tried"]
        assert predicted.failed == failed == sum(day["failed"] for day in predicted.by_day)


@pytest.fixture
def sales(shop):
    shop.silver('expect_or_quarantine("small", "amount < 100")', schema=f"{SCHEMA}, who STRING", sensitive="who")
    shop.land("id,day,amount,who / 1,2025-03-01,10,ann / 2,2025-03-01,-5,ben / 3,2025-03-02,700,cy")
    shop.land("id,day,amount,who / 4,2025-03-02,-1,di / 5,,20,ed")
    shop.update()
    return shop


def test_rates_by_day_and_file_and_masked_samples(sales):
    result = sales.dq(
        "rules", "backtest", "silver.t", "--name", "small", "--condition", "amount BETWEEN 0 AND 999", "--json"
    )
    found = result.json
    assert (found["rows"], found["newly_held"], found["released"], found["action"]) == (5, 2, 1, "quarantine")
    assert [tuple(day.values()) for day in found["by_day"]] == [
        ("2025-03-01", 2, 1, 0.5),
        ("2025-03-02", 2, 1, 0.5),
        (None, 1, 0, 0),
    ]
    assert [(one["file"], one["rows"], one["failed"]) for one in found["by_file"]] == [
        ("landing/001.csv", 3, 1),
        ("landing/002.csv", 2, 1),
    ]
    assert [(row["id"], row["who"]) for row in found["samples"]["newly_held"]] == [(2, "***"), (4, "***")]
    assert [row["id"] for row in found["samples"]["released"]] == [3]
    [arrival] = tried(sales, "small", day="_ingested_at").by_day
    assert arrival["day"] == str(sales.rows("bronze.t")[0]["_ingested_at"].date())


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        (Trial("smal"), 'Did you mean "small"?'),
        (Trial("x", "amout > 0"), '^rule "x" on silver.t uses the column "amout"'),
        (Trial("amount_type", action="warn"), "follows from the types or keys"),
        (Trial("small", day="amount"), "no date or timestamp"),
        (Trial("small", "true", retire=True), "Leave those out"),
    ],
)
def test_a_mistake_is_named(sales, trial, message):
    with pytest.raises(ProjectError, match=message):
        backtest(sales.start(), "silver.t", trial)


def test_a_table_that_has_not_run_under_a_closed_gate(shop):
    shop.silver()
    with pytest.raises(ProjectError, match="no history yet"):
        tried(shop, "x", "true")
    shop.land("amount / 1 / -1")
    shop.write("landing/bad.pdf", "%PDF-")
    shop.run()
    assert tried(shop, "x", "amount > 0").newly_held == 1
    assert not (shop.lake / "silver").exists()


@pytest.mark.slow
def test_a_rule_of_a_temporary_view(shop):
    view = "@dq.view(name='v')\n@dq.expect('positive', 'amount > 0')\ndef v(): return 'SELECT * FROM bronze.t'"
    shop.silver(query="SELECT amount AS n FROM v", more=view)
    shop.land("amount / 1 / -1")
    shop.update()
    found = tried(shop, "positive", action="quarantine")
    assert (found.rows, found.failed, found.newly_held, found.rows_after) == (2, 1, 1, 1)


@pytest.mark.slow
def test_a_views_rows_are_released_only_if_they_would_be_written(shop):
    code = "@dq.materialized_view(name='silver.t', schema='n {}')\ndef t(): return 'SELECT * FROM bronze.t'"
    shop.declare(code.format("INT"))
    shop.land("n / 1 / 1 / 1 / 2.5")
    store(shop, "once", "unique(n)", "quarantine")
    shop.update()
    assert (tried(shop, "once", action="drop").released, tried(shop, "once", retire=True).released) == (0, 2)
    shop.declare(code.format("DOUBLE"))
    assert tried(shop, "once", retire=True).released == 3


@pytest.mark.slow
def test_retiring_a_rule_whose_column_is_gone(shop):
    shop.silver()
    shop.land("id,amount / 1,-1")
    store(shop, "positive", "amount > 0", "quarantine")
    shop.update()
    shop.silver(query="SELECT id FROM bronze.t")
    assert tried(shop, "positive", retire=True).released == 1


@pytest.mark.slow
def test_a_views_row_is_released_by_an_option_that_reads_its_text(shop):
    code = "@dq.materialized_view(name='silver.t', schema='day DATE'{})\ndef t(): return 'SELECT * FROM bronze.t'"
    shop.declare(code.format(""))
    shop.land("day / 03/04/2025")
    shop.update()
    shop.declare(code.format(", day_first=True"))
    assert tried(shop, "day_type").released == 1
