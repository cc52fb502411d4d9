from datetime import UTC, datetime, timedelta

import pytest

from dq_assets.quarantine.close import expire, reopen
from dq_assets_tests.projects import fates

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'
GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT count(*) AS n FROM silver.t"\n'


def expire_in(shop, days):
    return expire(*shop.on(), datetime.now(UTC) + timedelta(days=days))


def test_a_discard_counts_toward_opening_the_gate_and_is_never_replayed(shop):
    shop.silver(POSITIVE, "quarantine(max_rate=0.3)", more=GOLD)
    shop.land("n / 1 / -1 / -2 / -3")
    assert shop.run()["gold.g"].status == "blocked"
    assert shop.discard("n = -1").count == 1 and shop.gate().is_closed
    assert shop.discard("n > -3").count == 1 and not shop.gate().is_closed
    shop.silver(more=GOLD)
    assert fates(shop.replay()) == {"replayed": 1}
    assert shop.held("n _status") == [("-1", "discarded"), ("-2", "discarded"), ("-3", "replayed")]
    action, reason, before, after = shop.audit_log("action reason before after")[0]
    assert (action, reason, before["_status"], after["_status"]) == ("discard", "given up", "open", "discarded")
    assert shop.differences() == []


def test_expiry_is_told_of_and_opens_no_gate(shop):
    shop.silver(POSITIVE, 'quarantine(max_rate=0.3, expire_after="90d")', more=GOLD)
    shop.land("n / 1 / -1")
    shop.run()
    assert (expire_in(shop, 89).count, expire_in(shop, 90).count, expire_in(shop, 91).count) == (0, 1, 0)
    assert shop.held("_status") == ["expired"] and shop.audit_log("action row_id") == [("expire", 2)]
    assert ("rows_expired", "WARN") in shop.rows("system.event_log", "event_type level")
    assert "1 expired row" in shop.dq("quarantine", "list").out
    assert shop.run()["gold.g"].status == "blocked" and "have expired" in shop.gate().causes[0].fix
    shop.discard("true")
    assert (shop.run()["gold.g"].status, shop.differences()) == ("updated", [])


@pytest.mark.slow
def test_expiry_waits_while_it_would_clear_a_blocking_check(shop):
    query = "SELECT * FROM quarantine.silver_t WHERE _status = 'open'"
    shop.silver(
        POSITIVE,
        'quarantine(expire_after="1d")',
        more=f'dq.check("none", on="silver.t", blocking=True, query={query!r})',
    )
    shop.land("n / -1")
    shop.update()
    assert 'the blocking check "none"' in expire_in(shop, 2).notes[0]
    assert shop.gate().is_closed and shop.held("_status") == ["open"]


def test_a_reopened_row_closes_the_gate_again_and_can_be_mended(shop):
    shop.silver(POSITIVE, "quarantine(max_rate=0.3)")
    shop.land("n / 1 / -1")
    shop.update()
    shop.discard("true")
    assert shop.repair("true", "n = 2").repaired == 0
    assert reopen(*shop.on(), "n = -1", "it was real").count == 1 and shop.gate().is_closed
    shop.repair("true", "n = 2")
    shop.replay()
    assert (shop.rows("silver.t", "n"), shop.gate().is_closed, shop.differences()) == (["1", "2"], False, [])


@pytest.mark.slow
def test_a_views_discarded_row_stays_closed_while_the_view_yields_it(shop):
    view = f'@dq.materialized_view(name="gold.g")\n@dq.{POSITIVE}\n@dq.quarantine(max_rate=0.1)\n'
    shop.silver(more=f'{view}def g(): return "SELECT n FROM silver.t"')
    shop.land("n / 1 / -1")
    shop.update()
    shop.discard("true", "gold.g")
    shop.land("n / 2")
    shop.update()
    assert shop.rows("quarantine.gold_g", "n _status") == [("-1", "discarded")]
    assert (shop.rows("gold.g", "n"), shop.gate("gold.g").is_closed, shop.differences()) == (["1", "2"], False, [])


@pytest.mark.slow
def test_expiry_waits_while_it_would_open_the_gate_of_a_view_of_the_quarantine(shop):
    query = "SELECT count(*) AS n FROM quarantine.silver_t WHERE _status = 'open'"
    view = f'@dq.materialized_view(name="gold.g")\n@dq.expect_or_fail("none", "n = 0")\ndef g(): return {query!r}'
    shop.silver(POSITIVE, 'quarantine(expire_after="1d")', more=view)
    shop.land("n / -1")
    shop.run()
    assert "the gate of gold.g is closed" in expire_in(shop, 2).notes[0] and shop.held("_status") == ["open"]
