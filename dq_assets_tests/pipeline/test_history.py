"""Tables that are worked out from all their events: histories, partial updates, truncates and computed sequences."""

import itertools
import random

import pyarrow as pa
import pytest

from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.testing import run_table
from dq_assets_tests.projects import counts, fates

HEADER = "id,city,op,seq"
EVENTS = ["1,Lyon,I,1", "2,Oslo,I,2", "1,,D,6", "2,Bern,U,6", "2,Rome,U,5", "1,Nice,U,5"]
TRACKED = [(1, "Lyon", 1, 5), (1, "Nice", 5, 6), (2, "Bern", 6, None), (2, "Oslo", 2, 5), (2, "Rome", 5, 6)]
UNTRACKED = [(1, "Nice", 1, 6), (2, "Bern", 2, None)]
FEED = {"schema": "id INT, city STRING, seq INT", "keys": "id", "sequence_by": "seq", "apply_as_deletes": "op = 'D'"}
VERSIONS = "id city __START_AT __END_AT"


def send(shop, *lines, header=HEADER):
    shop.land(" / ".join([header, *lines]))
    return shop.update()["silver.t"]


def is_as_rebuilt(shop, columns):
    rows = shop.rows("silver.t", columns)
    assert shop.differences() == []
    shop.update("silver.t", full_refresh=True)
    return shop.rows("silver.t", columns) == rows and shop.differences() == []


@pytest.mark.slow
@pytest.mark.parametrize(("options", "expected"), [({}, TRACKED), ({"track_history_except": "city"}, UNTRACKED)])
def test_a_history_is_the_same_in_every_order_of_arrival_and_every_batching(shop, options, expected):
    """Keys do not affect each other, so each of the 720 x 32 ways has a pair of keys to itself, in one table."""
    shop.silver(**FEED, scd_type=2, on_new_columns="warn", **options)
    ways = list(itertools.product(itertools.permutations(EVENTS), itertools.product([0, 1], repeat=5)))
    batches = [[] for _ in EVENTS]
    for way, (events, cuts) in enumerate(ways):
        for event, batch in zip(events, itertools.accumulate([0, *cuts]), strict=True):
            batches[batch].append(f"{way * 10 + int(event[0])}{event[1:]}")
    for lines in batches:
        send(shop, *lines)
    assert shop.rows("silver.t", VERSIONS) == [
        (way * 10 + key, *rest) for way in range(len(ways)) for key, *rest in expected
    ]
    assert is_as_rebuilt(shop, VERSIONS)


def test_only_the_versions_that_change_are_written_again(shop):
    shop.silver(**FEED, scd_type=2)
    send(shop, "1,Lyon,I,1", "1,Nice,U,5", "2,Oslo,I,2")
    outcome = send(shop, "1,Bern,U,7", "2,Oslo,U,1")
    assert counts(outcome) == {"rows_in": 2, "written": 1, "superseded": 1, "replaced": 2, "rewritten": 2}
    assert shop.rows("silver.t", VERSIONS) == [
        (1, "Bern", 7, None),
        (1, "Lyon", 1, 5),
        (1, "Nice", 5, 7),
        (2, "Oslo", 1, None),
    ]


def test_a_late_change_splits_a_version_that_several_events_had_agreed_on(shop):
    shop.silver(**FEED, scd_type=2)
    send(shop, "1,Lyon,I,1", "1,Lyon,U,9")
    send(shop, "1,Nice,U,5")
    assert shop.rows("silver.t", VERSIONS) == [(1, "Lyon", 1, 5), (1, "Lyon", 9, None), (1, "Nice", 5, 9)]


def test_a_held_row_of_a_history_stays_open_and_is_replayed_into_its_place(shop):
    shop.silver("expect_or_quarantine('named', 'length(city) > 1')", **FEED, scd_type=2)
    send(shop, "1,Lyon,I,1", "1,N,U,3")
    send(shop, "1,Bern,U,5")
    assert shop.held("_status") == ["open"]
    shop.repair("true", "city = 'Nice'")
    assert fates(shop.replay()) == {"replayed": 1}
    assert shop.rows("silver.t", VERSIONS) == [(1, "Bern", 5, None), (1, "Lyon", 1, 3), (1, "Nice", 3, 5)]
    assert is_as_rebuilt(shop, VERSIONS)


def test_a_sequence_of_several_columns_is_a_struct_in_a_history_and_need_not_be_stored(shop):
    shop.silver(keys="id", sequence_by=["file", "pos"], scd_type=2, except_column_list=["file", "pos"])
    send(shop, "1,Nice,2,10", "1,Lyon,2,9", "1,Oslo,1,99", header="id,city,file,pos")
    ends = {row["city"]: row["__END_AT"] for row in shop.rows("silver.t") if "pos" not in row}
    assert ends == {"Oslo": {"file": "2", "pos": "9"}, "Lyon": {"file": "2", "pos": "10"}, "Nice": None}


def test_a_part_of_a_history_s_sequence_cannot_widen_without_a_refresh(shop):
    shop.silver(keys="id", sequence_by=["file", "pos"], scd_type=2)
    shop.land_parquet(id=[1], n=[1], file=[1], pos=pa.array([1], pa.int32()))
    shop.update()
    shop.land_parquet(id=[1], n=[2], file=[1], pos=[2**40])
    assert shop.run()["silver.t"].error.code == "needs_full_refresh"
    shop.update(full_refresh=True)
    assert [row["__START_AT"]["pos"] for row in shop.rows("silver.t")] == [1, 2**40]


@pytest.mark.parametrize("sequence", [["file", "pos"], "CAST(file AS INT) * 1000 + CAST(pos AS INT)"])
def test_the_newest_row_by_several_columns_or_an_expression(shop, sequence):
    shop.silver(keys="id", sequence_by=sequence)
    send(shop, "2,Rome,,1", "1,Nice,2,10", "1,Oslo,1,99", header="id,city,file,pos")
    send(shop, "1,Lyon,2,9", header="id,city,file,pos")
    assert (shop.rows("silver.t", "city"), shop.held("city")) == (["Nice"], ["Rome"])
    assert is_as_rebuilt(shop, "city")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_null_keeps_the_value_that_came_before_it_in_sequence_but_not_past_a_delete(shop, seed):
    shop.silver(keys="id", sequence_by="seq", apply_as_deletes="op = 'D'", ignore_null_updates=True)
    events = ["1,Ann,Lyon,I,1", "1,,Nice,U,2", "1,Bo,,U,3", "1,,,U,4", "2,Cy,Oslo,I,1", "2,,,D,2", "2,Di,,I,3"]
    random.Random(seed).shuffle(events)
    for lines in (events[:3], events[3:5], events[5:]):
        send(shop, *lines, header="id,name,city,op,seq")
    assert shop.rows("silver.t", "id name city seq") == [("1", "Bo", "Nice", "4"), ("2", "Di", None, "3")]
    assert is_as_rebuilt(shop, "id name city seq")


def test_a_truncate_removes_what_has_an_earlier_sequence_whenever_that_comes(shop):
    shop.silver("expect_or_quarantine('named', 'city IS NOT NULL')", **FEED, apply_as_truncates="op = 'T'")
    send(shop, "1,Lyon,I,1", "2,Oslo,I,7")
    assert counts(send(shop, ",,T,5")) == {"rows_in": 1, "superseded": 1, "deleted": 1}
    send(shop, "3,Rome,I,4", "4,Bern,I,6")
    assert (shop.rows("silver.t", "city"), shop.held()) == (["Bern", "Oslo"], [])
    assert is_as_rebuilt(shop, "city")


def test_a_history_can_be_tried_on_mock_rows(shop):
    shop.silver(**FEED, scd_type=2)
    mock = [dict(zip(HEADER.split(","), line.split(","), strict=True)) for line in EVENTS]
    result = run_table("silver.t", {"bronze.t": mock}, project=shop.root)
    assert sorted(tuple(row[name] for name in VERSIONS.split()) for row in result.written) == TRACKED
    assert len(result.superseded) == 1


def test_a_table_cannot_become_a_history_without_a_full_refresh(shop):
    shop.silver(**FEED)
    send(shop, *EVENTS)
    shop.silver(**FEED, scd_type=2)
    assert shop.run()["silver.t"].error.code == "needs_full_refresh"
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", VERSIONS) == TRACKED


@pytest.mark.slow
def test_a_held_row_among_events_stays_closed_until_no_later_delivery_has_a_newer_row(shop):
    options = {"schema": "id INT, seq INT, n INT", "keys": "id", "sequence_by": "seq", "apply_as_truncates": "n = 99"}
    shop.silver("expect_or_quarantine('positive', 'n > 0')", **options)
    for lines in ("1,2,-20 / 1,3,30", "1,1,10", "1,4,40"):
        shop.land(f"id,seq,n / {lines}")
    shop.update()
    for file, status in (("002.csv", "superseded"), ("003.csv", "open")):
        recall_deliveries(shop.start(), file, "a slip", undo=False)
        shop.update()
        assert (shop.held("_status"), shop.differences()) == ([status], [])
