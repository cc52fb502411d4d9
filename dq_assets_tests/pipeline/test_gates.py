import pytest

from dq_assets.pipeline.gates.gate import open_gate
from dq_assets.storage import staging

LIMITED = ('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.25)")
DOWNSTREAM = """
@dq.materialized_view(name="gold.g")
def g(): return "SELECT count(*) AS n FROM silver.t"

@dq.materialized_view(name="gold.h")
def h(): return "SELECT * FROM gold.g"

@dq.table(name="silver.other")
def other(): return "SELECT * FROM bronze.t"
"""


def statuses(outcomes):
    return {name: outcome.status for name, outcome in outcomes.items() if name != "bronze.t"}


def override(shop, name="silver.t"):
    run = shop.start()
    return open_gate(run, run.project.find(name), "looked at it")


def test_a_bad_batch_blocks_all_that_is_downstream_and_nothing_else(shop):
    shop.silver(*LIMITED, more=DOWNSTREAM)
    shop.land("n / 1 / -1")
    expected = {"silver.t": "updated", "silver.other": "updated", "gold.g": "blocked", "gold.h": "blocked"}
    assert statuses(shop.run()) == expected
    shop.land("n" + " / 1" * 100)
    assert statuses(shop.run()) == expected
    assert statuses(shop.run("gold.h")) == {"gold.h": "blocked"}


def test_a_rate_at_the_limit_leaves_the_gate_open(shop):
    shop.silver(*LIMITED)
    shop.land("n / 1 / 1 / 1 / -1")
    shop.update()
    assert not shop.gate().is_closed


def test_an_override_covers_only_the_causes_present(shop):
    shop.silver(*LIMITED, more=DOWNSTREAM)
    shop.land("n / 1 / -1")
    shop.run()
    assert len(override(shop)) == 1
    assert shop.run()["gold.h"].status == "updated"
    assert shop.rows("system.audit_log", "action reason") == [("gate_open", "looked at it")]
    shop.land("n / -1")
    assert shop.run()["gold.h"].status == "blocked"


@pytest.mark.slow
def test_a_blocking_check_is_judged_again_on_an_unchanged_table(shop):
    check = """
dq.ingest("bronze.banned", "banned")
dq.check("none_banned", on="silver.t", blocking=True, query="SELECT * FROM silver.t SEMI JOIN bronze.banned USING (n)")
dq.check("advice", on="silver.t", query="SELECT 1")
"""
    shop.silver(more=DOWNSTREAM + check)
    shop.land("n / 1")
    shop.land("n / 2", "banned")
    assert shop.update()["gold.g"].status == "updated"
    shop.land("n / 1", "banned")
    shop.update("bronze.banned")
    assert "none_banned" in str(shop.run("gold.g")["gold.g"].error)
    override(shop)
    assert not shop.gate().is_closed
    shop.land("n / 2")
    assert shop.run()["gold.g"].status == "blocked"


def test_a_refused_file_closes_the_gate_until_it_is_removed(shop):
    shop.silver()
    shop.land("n / 1")
    broken = shop.write("landing/broken.parquet", "not parquet")
    assert shop.run()["silver.t"].status == "blocked" and shop.rows("bronze.t", "n") == ["1"]
    broken.unlink()
    assert shop.run()["silver.t"].status == "updated"


@pytest.mark.slow
def test_a_failure_clears_once_the_mistake_is_undone(shop):
    shop.silver(more=DOWNSTREAM)
    shop.land("n / 1")
    shop.update()
    shop.silver('expect("typo", "m > 0")', more=DOWNSTREAM)
    assert shop.run()["gold.g"].status == "blocked"
    shop.silver(more=DOWNSTREAM)
    assert shop.run()["gold.g"].status == "unchanged"


def test_a_failure_after_the_commit_closes_the_gate_until_the_next_run(shop, monkeypatch):
    def fail_once(*_):
        monkeypatch.undo()
        raise OSError("No space left on device")

    shop.silver()
    shop.land("n / 1")
    shop.update("bronze.t")
    monkeypatch.setattr(staging, "_publish", fail_once)
    assert shop.run()["silver.t"].status == "failed" and shop.gate().is_closed
    shop.update()
    assert not shop.gate().is_closed and shop.rows("silver.t", "n") == ["1"]


def test_an_overridden_failure_does_not_cover_the_next(shop):
    shop.declare('@dq.materialized_view(name="silver.t", inputs={"rows": "bronze.t"})\ndef t(rows): raise ValueError')
    shop.land("n / 1")
    shop.run()
    override(shop)
    shop.run()
    assert not shop.gate().is_closed
    shop.land("n / 2")
    shop.run()
    assert shop.gate().is_closed
