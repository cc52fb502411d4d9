"""Files that replace earlier ones, and snapshots: which of bronze's rows count afterwards."""

import os
from datetime import date

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.pipeline.gates.gate import open_gate
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets_tests.sources.live import live, live_ids, put, steps, update


def test_a_changed_file_takes_the_place_of_its_rows_and_unchanged_ones_keep_their_ids(shop):
    shop.ingest(on_changed_file="replace")
    put(shop, "a.csv", "n / 10 / 20 / 20 / 30")
    put(shop, "b.csv", "n / 30")
    update(shop)
    put(shop, "a.csv", "n / 25 / 20 / 10")
    assert "landing/a.csv has 1 new row, 2 unchanged and 2 gone." in update(shop).notes
    assert live(shop, "_row_id n") == [(1, "10"), (2, "20"), (5, "30"), (6, "25")]
    shop.append("landing/a.csv", "40\n")
    update(shop)
    put(shop, "a.csv", "n / 10 / 20 / 20 / 30")
    update(shop)
    assert live(shop) == ["10", "20", "20", "30", "30"]
    assert update(shop).status == "unchanged"
    assert shop.differences() == []


def test_a_changed_copy_replaces_nothing_of_its_twin_and_a_file_that_becomes_a_copy_adds_nothing(shop):
    shop.ingest(on_changed_file="replace")
    put(shop, "a.csv", "n / 1 / 2")
    put(shop, "b.csv", "n / 1 / 2")
    update(shop)
    put(shop, "b.csv", "n / 3")
    update(shop)
    assert live(shop) == ["1", "2", "3"]
    put(shop, "b.csv", "n / 1 / 2")
    update(shop)
    assert live(shop) == ["1", "2"]
    put(shop, "a.csv", "n")
    update(shop)
    assert live(shop) == ["1", "2"]


def test_held_lines_are_kept_by_their_text_and_close_when_they_go(shop):
    shop.ingest(on_changed_file="replace")
    put(shop, "a.csv", "k,v / 1,a / 2,b,x / 3,c,x / 4,d")
    update(shop)
    put(shop, "a.csv", "k,v / 1,a / 2,b / 3,c,x / 4,d")
    update(shop)
    assert shop.rows("quarantine.bronze_t", "_raw _status") == [("2,b,x", "superseded"), ("3,c,x", "open")]
    assert shop.differences() == []


def test_the_last_row_of_a_key_in_the_file_gets_the_highest_id(shop):
    shop.silver(query="SELECT int(k) AS id, v FROM bronze.t", keys=["id"], ingest={"on_changed_file": "replace"})
    put(shop, "a.csv", "k,v / 1,a / 2,a / 2,b / 3,a")
    update(shop)
    put(shop, "a.csv", "k,v / 01,new / 1,a / 2,b / 2,a / 3,a")
    update(shop)
    assert live(shop, "_row_id k v") == [(3, "2", "b"), (4, "3", "a"), (5, "01", "new"), (6, "1", "a"), (7, "2", "a")]


@pytest.mark.parametrize(
    "reader",
    [
        "def t(): return 'SELECT n, _source_file AS file FROM bronze.t'",
        "def t(t): return t.assign(line=t['_source_line'])",
    ],
)
def test_no_row_is_kept_if_a_reader_asks_where_it_came_from(shop, reader):
    inputs = ", inputs={'t': 'bronze.t'}" if "(t)" in reader else ""
    ingest = 'import dq_assets as dq\ndq.ingest("bronze.t", "landing", snapshot=True)\n'
    shop.declare(f"@dq.materialized_view(name='gold.t'{inputs})\n{reader}", ingest)
    shop.land("n / 1 / 2")
    shop.land("n / 1 / 2")
    update(shop)
    assert live(shop, "_source_file") == ["landing/002.csv"] * 2


@pytest.mark.slow
def test_the_few_new_rows_are_read_as_their_whole_file_shows(shop):
    shop.silver(schema="k INT, day DATE", ingest={"on_changed_file": "replace"})
    put(shop, "a.csv", "k,day / 1,25/03/2025 / 2,01/02/2025")
    shop.update()
    put(shop, "a.csv", "k,day / 1,25/03/2025 / 2,01/02/2025 / 3,03/04/2025")
    shop.update()
    assert shop.rows("silver.t", "day") == [date(2025, 2, 1), date(2025, 3, 25), date(2025, 4, 3)]
    put(shop, "a.csv", "k,day / 1,03/25/2025 / 2,01/02/2025 / 3,03/04/2025")
    shop.update()
    assert shop.rows("silver.t", "day") == [date(2025, 1, 2), date(2025, 3, 4), date(2025, 3, 25)]


def test_a_delta_source_loses_the_rows_that_it_deletes_or_changes(shop):
    shop.ingest(on_changed_file="replace")
    write_deltalake(source := shop.root / "landing", pa.table({"n": [1, 2, 3]}))
    update(shop)
    write_deltalake(source, pa.table({"n": [4]}), mode="append")
    update(shop)
    DeltaTable(source).delete("n = 2")
    DeltaTable(source).update({"n": "5"}, predicate="n = 4")
    update(shop)
    assert (live(shop), shop.rows("bronze.t", "n")) == ([1, 3, 5], [1, 2, 3, 4, 5])
    assert shop.differences() == []


def test_a_key_goes_with_one_snapshot_and_comes_back_with_the_first_ones_bytes(shop):
    shop.ingest(snapshot=True)
    first = shop.land("n / 1 / 2")
    shop.land("n / 1")
    shop.land("n / 1 / 2")
    shop.land("n / 2 / 1")
    assert update(shop).counts.written == 3
    assert steps(shop) == [(1, [1, 2], []), (2, [], [2]), (3, [3], []), (4, [], [])]
    os.utime(first, (1, 1))
    update(shop)
    first.rename(first.with_name("moved.csv"))
    assert (update(shop).status, live_ids(shop), shop.refusals()) == ("unchanged", [1, 3], [])
    assert shop.differences() == []


def test_a_snapshot_that_is_moved_aside_for_the_next_is_not_loaded_again(shop):
    shop.ingest(snapshot=True)
    file = put(shop, "stock.csv", "n / 1")
    for n in "23":
        update(shop)
        file.replace(file.with_name("stock_old.csv"))
        put(shop, "stock.csv", f"n / {n}")
    update(shop)
    assert (shop.rows("bronze.t", "n"), live(shop), shop.refusals()) == (["1", "2", "3"], ["3"], [])


def test_the_first_snapshot_restates_all_that_was_loaded_before(shop):
    shop.ingest()
    shop.land("n / 1 / 2")
    shop.land("n / 3")
    update(shop)
    shop.ingest(snapshot=True)
    assert steps(shop) == [(2, [1, 2, 3], [])]
    shop.land("n / 3 / 1 / 4")
    update(shop)
    assert (live(shop), steps(shop)[1:]) == (["1", "3", "4"], [(3, [4], [2])])


def test_a_delta_table_is_a_snapshot_at_each_commit_that_is_read(shop):
    shop.ingest(snapshot=True)
    for values in ([1, 2], [2, 3]):
        write_deltalake(shop.root / "landing", pa.table({"n": values}), mode="overwrite")
        update(shop)
    assert (steps(shop), update(shop).status) == ([(1, [1, 2], []), (2, [3], [1])], "unchanged")


def test_a_snapshot_that_comes_late_is_refused_and_one_being_written_holds_back_the_later_ones(shop):
    shop.ingest(snapshot=True)
    put(shop, "day2.csv", "n / 2")
    update(shop)
    put(shop, "day1.csv", "n / 1")
    with put(shop, "day3.csv", "n / 3").open("a"):
        put(shop, "day4.csv", "n / 4")
        assert "landing/day3.csv is still being written, and is left for the next run." in update(shop).notes
    assert live(shop) == ["2"]
    assert "older snapshot than landing/day2.csv" in shop.refusals()[0]


def test_a_snapshot_that_would_delete_most_keys_waits_until_the_gate_is_opened(shop):
    shop.silver(keys=["k"], ingest={"snapshot": True, "on_bad_file": "warn"})
    shop.land("k,v / 1,a / 2,a / 3,a")
    shop.land("k,v / 1,b / 2,b / 3,b")
    shop.land("k,v / 1,b / 4,b / 5,b")
    update(shop)
    [refusal] = shop.refusals()
    assert "would delete 2 of the 3 rows" in refusal
    assert "dq gate open bronze.t" in refusal
    assert (update(shop).status, live(shop, "k"), shop.has_waiting("bronze.t")) == ("unchanged", ["1", "2", "3"], False)
    open_gate(*shop.on("bronze.t"), "it is right")
    assert shop.has_waiting("bronze.t")
    update(shop)
    assert (live(shop, "k"), shop.refusals(), shop.has_waiting("bronze.t")) == (["1", "4", "5"], [], False)


@pytest.mark.parametrize("name", ["day2.csv", "day3.csv"])
def test_a_whole_snapshot_opens_the_gate_and_the_cut_one_is_never_loaded(shop, name):
    shop.ingest(snapshot=True)
    put(shop, "day1.csv", "n / 1 / 2 / 3")
    put(shop, "day2.csv", "n / 9")
    update(shop)
    assert shop.gate("bronze.t").is_closed
    put(shop, name, "n / 1 / 2 / 4")
    update(shop)
    assert (shop.refusals(), shop.has_waiting("bronze.t")) == ([], False)
    os.utime(shop.root / "landing/day2.csv", (1, 1))
    assert (update(shop).status, shop.refusals()) == ("unchanged", [])
    assert shop.rows("bronze.t", "n") == ["1", "2", "3", "4"]


def test_a_line_of_a_snapshot_that_cannot_be_read_deletes_no_key(shop):
    shop.silver(keys=["k"], ingest={"snapshot": True})
    shop.land("k,v / 1,a / 2,a / 3,a / 4,a")
    shop.land("k,v / 1,a / 2,3,x / 4,a")
    update(shop)
    assert live(shop, "k v") == [("1", "a"), ("2", "a"), ("4", "a")]


@pytest.mark.parametrize("is_seen_between", [False, True])
def test_a_moved_file_takes_its_rows_along_and_leaves_its_name_free(shop, is_seen_between):
    shop.ingest(on_changed_file="replace")
    file = put(shop, "latest.csv", "n / 1 / 2")
    update(shop)
    file.rename(file.with_name("old.csv"))
    if is_seen_between:
        update(shop)
    for name, lines, rows in [("latest", "3 / 4", "1234"), ("old", "5 / 2", "2345"), ("latest", "6", "256")]:
        put(shop, f"{name}.csv", f"n / {lines}")
        update(shop)
        assert live(shop) == list(rows)


@pytest.mark.parametrize("is_seen_between", [False, True])
def test_a_skipped_copy_keeps_its_rows_when_its_original_is_replaced(shop, is_seen_between):
    shop.ingest(on_changed_file="replace")
    put(shop, "latest.csv", "n / 1 / 2")
    update(shop)
    put(shop, "old.csv", "n / 1 / 2")
    if is_seen_between:
        update(shop)
    put(shop, "latest.csv", "n / 2 / 3")
    assert "those stay that are also in landing/old.csv" in update(shop).notes[0]
    assert (update(shop).status, live(shop, "_row_id n")) == ("unchanged", [(1, "1"), (2, "2"), (3, "3")])
    put(shop, "latest.csv", "n / 3 / 4")
    update(shop)
    put(shop, "old.csv", "n / 5")
    update(shop)
    assert (live(shop), shop.differences()) == (["3", "4", "5"], [])


def test_a_replacement_that_changes_a_row_of_another_export_waits_until_that_is_recalled(shop):
    shop.ingest(on_changed_file="replace")
    put(shop, "a.csv", "id,n / 1,10 / 2,20 / 3,30")
    put(shop, "b.csv", "id,n / 1,10 / 2,20 / 3,30 / 4,40")
    update(shop)
    put(shop, "b.csv", "id,n / 1,10 / 2,22 / 3,30 / 4,40")
    update(shop)
    assert "dq recall landing/a.csv" in shop.refusals()[0]
    assert live(shop) == ["10", "20", "30", "40"]
    recall_deliveries(shop.start(), "a.csv", "superseded", False)
    update(shop)
    assert (live(shop), shop.refusals()) == (["10", "22", "30", "40"], [])


def test_a_replacement_that_would_wipe_the_values_of_keys_is_refused(shop):
    shop.silver(keys=["k"], ingest={"on_changed_file": "replace"})
    for lines in ("k,empty,v / 1,,a", "k,v / 1,b", "k / 1"):
        put(shop, "a.csv", lines)
        update(shop)
    [refusal] = shop.refusals()
    assert ('column "v"' in refusal, 'on_missing_columns="null"' in refusal, live(shop, "v")) == (True, True, ["b"])
    shop.silver(keys=["k"], on_missing_columns="null", ingest={"on_changed_file": "replace"})
    update(shop)
    assert (live(shop, "v"), shop.refusals()) == ([None], [])
