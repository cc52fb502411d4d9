from datetime import UTC, datetime, timedelta

import pytest

from dq_assets.quarantine.replay_triggers import replay_due

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'


def due(shop, hours_later=0):
    run = shop.start()
    found = replay_due(run, run.project.find("silver.t"), datetime.now(UTC) + timedelta(hours=hours_later))
    return found and found.reason


@pytest.mark.slow
def test_the_count_is_crossed_once_and_rows_that_stay_bad_do_not_loop(shop):
    shop.silver(POSITIVE, "quarantine(replay_at_rows=2)")
    for lines, expected in (("n / -1", False), ("n / -2", True), ("n / -3", False), ("n / -4", True)):
        shop.land(lines)
        shop.update()
        assert bool(due(shop)) == expected
        if expected:
            shop.replay()
        assert due(shop) is None


def test_the_age_is_crossed_once(shop):
    shop.silver(POSITIVE, 'quarantine(replay_at_age="24h")')
    shop.land("n / -1")
    shop.update()
    assert due(shop, 23) is None and "longer than" in due(shop, 25)
    shop.replay()
    assert due(shop, 1000) is None


def test_a_changed_rule_is_due_whatever_the_count(shop):
    shop.silver(POSITIVE, "quarantine(replay_at_rows=100)")
    shop.land("n / -1")
    shop.update()
    shop.silver(POSITIVE, "quarantine(replay_at_rows=100)", comment="only words changed")
    assert due(shop) is None
    shop.silver('expect_or_quarantine("positive", "n >= 0")', "quarantine(replay_at_rows=100)")
    shop.land("n / -2")
    shop.update()
    assert "changed" in due(shop)
    shop.replay()
    assert due(shop) is None


@pytest.mark.slow
def test_a_query_that_reads_the_ledger_does_not_loop(shop):
    query = "SELECT *, (SELECT count(*) FROM system.ledger) AS batches FROM bronze.t"
    shop.silver(POSITIVE, "quarantine(replay_at_rows=1)", query=query)
    shop.land("n / -1")
    shop.update()
    shop.replay()
    assert due(shop) is None
