import json

import pytest

from dq_assets_tests.projects import counts, failures

SALES = "order_id,customer_id,amount / 101,C001,250 / 102,C002,-50 / 103,,120 / 104,C003,0 / ,C004,300"
WARN = 'expect("has_customer", "customer_id IS NOT NULL")'
GOLD = """
    @dq.materialized_view(name="gold.g")
    @dq.expect_or_fail("has_id", "order_id IS NOT NULL")
    def g(): return {!r}
"""


def test_sales_drop_and_warn(shop):
    shop.silver(WARN, 'expect_or_drop("positive", "amount > 0")')
    shop.land(SALES)
    silver = shop.update()["silver.t"]
    assert counts(silver) == {"rows_in": 5, "written": 3, "dropped": 2}
    assert failures(silver) == {"has_customer": 1, "positive": 2}
    assert shop.rows("silver.t", "order_id") == [None, "101", "103"]
    assert shop.held() == []


def test_sales_quarantine(shop):
    shop.silver(WARN, 'expect_or_quarantine("positive", "amount > 0")')
    shop.land(SALES)
    shop.update()
    assert shop.held("order_id _failed_rules _status _source_file") == [
        ("102", ["positive"], "open", "landing/001.csv"),
        ("104", ["positive"], "open", "landing/001.csv"),
    ]
    assert shop.held("_reason") == ["failed positive (amount > 0)"] * 2


def test_sales_fail_shows_the_row_and_leaves_gold_as_it_was(shop):
    shop.silver('expect_or_drop("positive", "amount > 0")', more=GOLD.format("SELECT * FROM silver.t"))
    shop.land("order_id,customer_id,amount / 100,C000,1")
    shop.update()
    version = shop.delta("gold.g").version()
    shop.land(SALES)
    gold = shop.run()["gold.g"]
    assert (gold.status, gold.error.exit_status, failures(gold)) == ("failed", 1, {"has_id": 1})
    assert "C004" in str(gold.error) and '"has_id"' in str(gold.error)
    assert (shop.delta("gold.g").version(), shop.rows("gold.g", "order_id")) == (version, ["100"])
    assert ("has_id", False, 3, 1) in shop.rows("system.expectation_metrics", "name committed passed failed")


def test_sales_rule_on_a_column_that_the_output_lacks_is_refused_before_any_write(shop):
    shop.silver(more=GOLD.format("SELECT customer_id, sum(amount) AS total FROM silver.t GROUP BY customer_id"))
    shop.land(SALES)
    error = shop.run()["gold.g"].error
    assert error.exit_status == 2
    assert str(error).startswith('pipelines/p.py:7: rule "has_id" on gold.g uses the column "order_id"')
    assert not (shop.lake / "gold").exists()


def test_every_rule_is_counted_and_the_strictest_decides(shop):
    shop.silver(
        'expect_all({"w": "n < 1"})', 'expect_all_or_drop({"d": "n < 2"})', 'expect_all_or_quarantine({"q": "n < 3"})',
        'expect_all_or_fail({"f": "n < 9"})',
    )  # fmt: skip
    shop.land("n / 0 / 1 / 2 / 3")
    silver = shop.update()["silver.t"]
    assert failures(silver) == {"w": 3, "d": 2, "q": 1}
    assert counts(silver) == {"rows_in": 4, "written": 2, "dropped": 1, "quarantined": 1}
    assert shop.held("_failed_rules") == [["w", "d", "q"]]


def test_a_fail_rule_stops_every_rerun_until_its_rows_are_held(shop):
    shop.silver('expect_or_fail("positive", "n > 0")')
    shop.land("n / 1 / -1")
    for _ in range(2):
        silver = shop.run()["silver.t"]
        assert silver.status == "failed" and "--quarantine-failures" in str(silver.error)
        assert shop.rows("silver.t") == [] and shop.gate().is_closed
    shop.update(quarantine_failures=True, reason="known bad row")
    assert (shop.rows("silver.t", "n"), shop.held("n _failed_rules")) == (["1"], [("-1", ["positive"])])
    assert shop.rows("system.audit_log", "action reason") == [("quarantine_failures", "known bad row")]
    assert shop.update()["silver.t"].status == "unchanged" and not shop.gate().is_closed
    assert shop.replay().replayed.still_open == 1


@pytest.mark.parametrize(
    ("condition", "held"),
    [("a / b > 0", ["0", "x"]), ("CAST(b AS INT) >= 0", ["x"]), ("b = 'x' OR b > 0", ["0"]), ("NOT (b > 5)", ["x"])],
)
def test_a_rule_that_raises_on_one_row_fails_that_row(shop, condition, held):
    shop.silver(f'expect_or_quarantine("r", "{condition}")')
    shop.land("a,b / 1,2 / 1,0 / 1,x")
    shop.update()
    assert shop.held("b") == held


def test_null_fails_a_rule(shop):
    shop.silver('expect_or_quarantine("r", "amount >= 0")')
    shop.land("id,amount / 1, / 2,0")
    shop.update()
    assert shop.held("id") == ["1"]


@pytest.mark.parametrize("condition", ["day > 5", "array_contains(day, 1)", "day"])
def test_a_rule_that_cannot_run_on_the_type_is_refused_by_name(shop, condition):
    shop.silver(f'expect("odd", "{condition}")', schema="day DATE")
    shop.land("day / 2025-01-01")
    error = shop.run()["silver.t"].error
    assert error.exit_status == 2 and str(error).startswith('pipelines/p.py:4: rule "odd" on silver.t')


def test_the_event_log_has_the_lakeflow_shape(shop):
    shop.silver('expect_or_drop("positive", "amount > 0")')
    shop.land(SALES)
    shop.update()
    [event] = [row for row in shop.rows("system.event_log") if row["origin"]["dataset_name"] == "silver.t"]
    quality = json.loads(event["details"])["flow_progress"]["data_quality"]
    assert (event["event_type"], quality["dropped_records"]) == ("flow_progress", 2)
    assert quality["expectations"] == [
        {"name": "positive", "dataset": "silver.t", "passed_records": 3, "failed_records": 2}
    ]
