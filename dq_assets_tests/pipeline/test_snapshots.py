"""Tables that stream from snapshots: an absent key is a delete, and a held row is not."""

import pytest

from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets_tests.projects import counts

pytestmark = pytest.mark.slow

STEADY = ["7,1", "8,1", "9,1"]
VERSIONS = "id n __START_AT __END_AT"


def declare(shop, *rules, **options):
    rules = ("expect_or_quarantine('positive', 'n > 0')", *rules)
    shop.silver(*rules, **{"schema": "id INT, n INT", "keys": "id", "ingest": {"snapshot": True}, **options})


def send(shop, *lines, run=True):
    shop.land(" / ".join(["id,n", *lines, *STEADY]))
    return run and shop.update()["silver.t"]


def rows(shop, columns="id n"):
    """Those of the keys that change. A full refresh must give the same."""
    found, held = shop.rows("silver.t", columns), shop.held("id _status")
    assert shop.differences() == []
    assert shop.update()["silver.t"].status == "unchanged"
    shop.update("silver.t", full_refresh=True)
    assert (shop.rows("silver.t", columns), shop.held("id _status"), shop.differences()) == (found, held, [])
    return [row for row in found if row[0] < 7]


def test_a_key_goes_and_comes_back_and_only_what_changed_is_written(shop):
    declare(shop)
    send(shop, "1,10", "2,20")
    assert counts(send(shop, "1,11")) == {"rows_in": 1, "written": 1, "replaced": 1, "deleted": 1}
    assert rows(shop) == [(1, 11)]
    send(shop, "1,10", "2,20")
    assert rows(shop) == [(1, 10), (2, 20)]


@pytest.mark.parametrize("at_once", [False, True])
def test_a_held_row_keeps_its_key_until_a_later_snapshot_settles_it(shop, at_once):
    declare(shop)
    send(shop, "1,10", "2,20", "3,30", run=not at_once)
    send(shop, "1,-1", "2,-2", run=not at_once)
    send(shop, "1,-3", "2,-2", "3,-3")
    assert rows(shop) == [(1, 10), (2, 20)]
    assert shop.held("id n _status") == [(1, -3, "open"), (1, -1, "superseded"), (2, -2, "open"), (3, -3, "open")]
    send(shop, "1,12", "3,-3")
    assert rows(shop) == [(1, 12)]
    assert shop.held("_status").count("open") == 1


@pytest.mark.parametrize(("line", "table"), [("x2,20", "silver.t"), ("20,oops,oops", "bronze.t")])
def test_no_key_is_deleted_while_a_new_held_row_could_be_anyone_s(shop, line, table):
    declare(shop)
    send(shop, "1,10", "2,20")
    assert "1 of its keys keep their earlier row" in " ".join(send(shop, "1,10", line).notes)
    assert rows(shop) == [(1, 10), (2, 20)]
    send(shop, line)
    assert rows(shop) == [(2, 20)]
    shop.discard("true", table)
    shop.update()
    assert rows(shop) == []


def test_keys_that_are_written_with_a_point_are_not_taken_for_others(shop):
    declare(shop)
    send(shop, "1,10")
    shop.land("id,n / 1.0,11 / 7.0,1 / 8.0,1 / 9.0,1")
    shop.update()
    assert rows(shop) == [(1, 11)]


def test_max_rate_is_a_share_of_the_whole_snapshot(shop):
    declare(shop, "quarantine(max_rate=0.25)")
    send(shop, "1,10", "2,20")
    send(shop, "1,-1", "2,20")
    assert not shop.gate().is_closed
    send(shop, "1,-2", "2,-2")
    assert "2 of its 5 rows" in shop.gate().causes[0].message


def test_a_repair_lasts_while_the_snapshots_have_the_same_row(shop):
    declare(shop)
    send(shop, "1,-10", "2,20")
    shop.repair("true", "n = -n")
    shop.replay()
    send(shop, "1,-10", "2,21")
    assert rows(shop) == [(1, 10), (2, 21)]


def test_a_unique_value_can_move_to_another_key(shop):
    declare(shop, "expect_or_quarantine('once', dq.unique('n'))", query="SELECT * FROM bronze.t WHERE id < 7")
    send(shop, "1,10", "2,20")
    send(shop, "2,20", "3,10")
    assert (rows(shop), shop.held()) == ([(2, 20), (3, 10)], [])


@pytest.mark.parametrize("at_once", [False, True])
def test_a_history_has_the_numbers_of_its_snapshots(shop, at_once):
    declare(shop, scd_type=2)
    for lines in (["1,10", "2,20", "3,30"], ["1,11", "3,-1"], ["1,11", "2,20", "3,31"]):
        send(shop, *lines, run=not at_once)
    shop.update()
    history = [(1, 10, 1, 2), (1, 11, 2, None), (2, 20, 1, 2), (2, 20, 3, None)]
    assert rows(shop, VERSIONS) == [*history, (3, 30, 1, 3), (3, 31, 3, None)]
    shop.repair("true", "n = 1")
    shop.replay()
    assert rows(shop, VERSIONS) == [*history, (3, 1, 2, 3), (3, 30, 1, 2), (3, 31, 3, None)]

    recall_deliveries(shop.start(), "002.csv", "wrong", False)
    shop.update()
    assert rows(shop, VERSIONS) == [(1, 10, 1, 3), (1, 11, 3, None), (2, 20, 1, None), (3, 30, 1, 3), (3, 31, 3, None)]


def test_with_a_sequence_an_absent_key_ends_at_that_of_its_snapshot(shop):
    query = "SELECT *, CAST(regexp_extract(_source_file, '([0-9]+)', 1) AS INT) * 10 AS day FROM bronze.t"
    declare(shop, scd_type=2, sequence_by="day", query=query, schema="id INT, n INT, day INT")
    send(shop, "1,10", "2,20")
    send(shop, "1,10")
    send(shop, "1,11")
    assert rows(shop, VERSIONS) == [(1, 10, 10, 30), (1, 11, 30, None), (2, 20, 10, 20)]


def test_of_two_rows_with_one_key_the_other_stays_when_one_goes(shop):
    declare(shop)
    send(shop, "1,10", "1,11")
    assert rows(shop) == [(1, 11)]
    send(shop, "1,10")
    assert rows(shop) == [(1, 10)]
