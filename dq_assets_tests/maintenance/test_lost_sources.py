"""Held rows of silver.u whose source rows in silver.t were rebuilt, and for a time left out."""

import pytest

from dq_assets.quarantine.close import discard, reopen

POSITIVE = '@dq.expect_or_quarantine("positive", "n > 0")\n'
HOLD_ALL = 'expect_or_quarantine("never", "false")'
PLAIN, EXPLODED = "SELECT * FROM silver.t", "SELECT explode(split(n, ';')) AS n FROM silver.t"


def declare(shop, *rules_above, rule=POSITIVE, query=PLAIN):
    shop.silver(*rules_above, more=f'@dq.table(name="silver.u")\n{rule}def u(): return {query!r}')


def mark_all(shop, action):
    run = shop.start()
    assert action(run, run.project.find("silver.u"), "true", "a test").count == 1


def with_a_discarded_row(shop, lines, query=PLAIN):
    declare(shop, query=query)
    shop.land(lines)
    shop.update()
    mark_all(shop, discard)


def held(shop):
    return shop.rows("quarantine.silver_u", "n _status")


def test_a_reopened_row_is_not_held_twice_when_its_source_row_comes_back(shop):
    with_a_discarded_row(shop, "n / -1")
    declare(shop, HOLD_ALL)
    shop.update("silver.t", "silver.u", full_refresh=True)
    mark_all(shop, reopen)
    declare(shop)
    shop.replay()
    shop.update("silver.u")
    assert held(shop) == [("-1", "open")]


@pytest.mark.slow
def test_a_row_that_the_query_left_out_of_a_rebuild_can_still_be_replayed(shop):
    with_a_discarded_row(shop, "n / -1")
    declare(shop, query=f"{PLAIN} WHERE n > 0")
    shop.update("silver.t", "silver.u", full_refresh=True)
    mark_all(shop, reopen)
    declare(shop, rule="")
    shop.replay("silver.u")
    assert (shop.rows("silver.u", "n"), held(shop)) == (["-1"], [("-1", "replayed")])


@pytest.mark.slow
def test_one_of_many_is_not_written_ahead_of_its_source_row(shop):
    with_a_discarded_row(shop, 'n / "1;-2"', EXPLODED)
    declare(shop, HOLD_ALL, query=EXPLODED)
    shop.update("silver.t", "silver.u", full_refresh=True)
    mark_all(shop, reopen)
    declare(shop, rule="", query=EXPLODED)
    shop.replay("silver.u")
    shop.replay("silver.t")
    shop.update("silver.u")
    assert (shop.rows("silver.u", "n"), held(shop)) == (["-2", "1"], [("-2", "superseded")])
