from datetime import UTC, datetime, timedelta

import pytest

from dq_assets.quarantine.close import expire

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'


def test_a_refresh_keeps_repairs_discards_and_expiries_and_leaves_bronze(shop):
    shop.silver(POSITIVE, 'quarantine(expire_after="1d")', schema="n INT")
    shop.land("n / 1 / -1 / -2 / -3")
    shop.update()
    shop.repair("n = -1", "n = 10")
    shop.replay()
    shop.discard("n = -2")
    expire(*shop.on(), datetime.now(UTC) + timedelta(days=2))
    shop.land("n / -4 / -5")
    shop.update()
    shop.repair("n = -4", "n = 40")
    bronze = shop.rows("bronze.t")
    shop.silver('expect_or_quarantine("not_one", "n <> 1")', schema="n INT")
    for _ in range(2):
        outcome = shop.update(full_refresh=True, reason="new rules")["silver.t"]
        assert outcome.notes == ["Rows that stay as they were: 2 repaired, 1 discarded, 1 expired."]
        assert shop.rows("silver.t", "n") == [-5, 10, 40]
        assert shop.held("n _status") == [
            (-5, "replayed"),
            (-4, "replayed"),
            (-3, "expired"),
            (-2, "discarded"),
            (-1, "replayed"),
            (1, "open"),
        ]
        assert (shop.rows("bronze.t"), shop.differences()) == (bronze, [])
    assert ("full_refresh", "new rules", {"rows": 2}, {"rows": 3}) in shop.audit_log("action reason before after")


@pytest.mark.slow
def test_a_repaired_row_that_fails_a_new_rule_is_open_again_with_its_repair(shop):
    shop.silver(POSITIVE, schema="n INT")
    shop.land("n / -1")
    shop.update()
    shop.repair("true", "n = 10")
    shop.replay()
    shop.silver('expect_or_quarantine("small", "n < 5")', schema="n INT")
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t"), shop.held("_status _failed_rules")) == ([], [("open", ["small"])])
    shop.silver(schema="n INT")
    shop.replay()
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([10], [])


@pytest.mark.slow
def test_a_refresh_does_not_thin_out_a_bad_batch(shop):
    shop.silver(POSITIVE, "quarantine(max_rate=0.3)")
    for lines in ("n / 1 / 2 / 3 / 4", "n / -1"):
        shop.land(lines)
        shop.update()
    before = shop.held("_row_id _quarantined_at _batch")
    shop.update(full_refresh=True)
    assert shop.gate().is_closed and shop.held("_row_id _quarantined_at _batch") == before


@pytest.mark.slow
def test_decisions_about_one_of_an_orders_lines_stay_with_that_line(shop):
    shop.silver(POSITIVE, query="SELECT id, explode(split(items, ';')) AS n FROM bronze.t", schema="id INT, n INT")
    shop.land("id,items / 1,1;-2;-3;x;-3 / 2,-2")
    shop.update()
    shop.repair("id = 1 AND n = -2", "n = 2")
    shop.discard(f"_row_id = {min(row_id for row_id, n in shop.held('_row_id n') if n == -3)}")
    shop.repair("n = 'x'", "n = 4")
    shop.replay()
    shop.silver(query="SELECT id, explode(split(items, ';')) AS n FROM bronze.t", schema="id INT, n INT")
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t", "id n"), shop.differences()) == ([(1, -3), (1, 1), (1, 2), (1, 4), (2, -2)], [])


@pytest.mark.slow
def test_decisions_further_down_outlast_a_refresh_above_them(shop):
    below = f'@dq.table(name="silver.u", schema="n INT")\n@dq.{POSITIVE}\ndef u(): return "SELECT n FROM silver.t"'
    shop.silver(more=below)
    shop.land("n / 1 / -1 / -2")
    shop.update()
    shop.repair("n = -1", "n = 10", table="silver.u")
    shop.discard("n = -2", "silver.u")
    shop.replay("silver.u")
    shop.silver('expect_or_quarantine("for_now", "n <> -1")', more=below)
    shop.update(full_refresh=True)
    assert shop.rows("silver.u", "n") == [1]
    shop.silver(more=below.replace("n > 0", "true"))
    shop.replay()
    shop.update()
    assert (shop.rows("silver.u", "n"), shop.differences()) == ([1, 10], [])


@pytest.mark.slow
def test_rows_held_for_a_fail_rule_do_not_stop_a_refresh(shop):
    shop.silver('expect_or_fail("positive", "n > 0")')
    shop.land("n / 1 / -1")
    shop.update(quarantine_failures=True, reason="go on")
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t", "n"), shop.held("n _status")) == (["1"], [("-1", "open")])
    assert [action for (action,) in shop.audit_log("action")] == ["quarantine_failures", "full_refresh"]
