"""Recalling a delivery: which of bronze's rows count afterwards, and what becomes of its file."""

import os
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.errors import ProjectError
from dq_assets.pipeline.ingestion.recall import recall_deliveries, tables_of_delivery
from dq_assets_tests.folders import remove_tree
from dq_assets_tests.sources.live import live, live_rows, put, steps, update


def recall(shop, name, undo=False):
    [done] = recall_deliveries(shop.start(), name, "wrong file", undo)
    return done.deliveries, done.removed, done.restored


def days(first, last):
    return "n,day / " + " / ".join(f"{n},2025-01-{n:02}" for n in range(first, last + 1))


def numbers(shop):
    return sorted(map(int, live(shop)))


def test_a_file_is_recalled_with_its_later_parts_and_held_lines_and_an_undo_restores_it(shop):
    shop.ingest()
    file = put(shop, "a.csv", "n,v / 1,a / 2,b,x / 3,c")
    put(shop, "b.csv", "n,v / 5,e")
    update(shop)
    shop.append(file, "4,d\n")
    update(shop)
    assert recall(shop, "a.csv") == (["landing/a.csv@1", "landing/a.csv@3"], 3, 0)
    os.utime(file, (1, 1))
    shutil.copy(file, file.with_name("copy.csv"))
    assert "which is recalled" in update(shop).repeats[0]
    assert (live(shop), shop.rows("quarantine.bronze_t", "_status")) == (["5"], ["recalled"])
    assert shop.differences() == []
    file.unlink()
    assert recall(shop, str(file), undo=True)[1:] == (0, 3)
    assert (live(shop), shop.rows("quarantine.bronze_t", "_status")) == (["1", "3", "4", "5"], ["open"])
    assert shop.audit_log("action reason") == [("recall", "wrong file"), ("recall_undo", "wrong file")]
    assert shop.differences() == []


def test_a_name_that_fits_no_delivery_or_several_changes_nothing(shop):
    shop.ingest()
    put(shop, "x/a.csv", "n / 1")
    put(shop, "y/a.csv", "n / 2")
    update(shop)
    recall(shop, "landing/x/a.csv")
    for name, undo, message in [
        ("b.csv", False, 'No table has loaded a file "b.csv"'),
        ("a.csv", False, "could be landing/x/a.csv or landing/y/a.csv"),
        ("landing/x/a.csv@2", False, "no delivery landing/x/a.csv@2"),
        ("a.csv@1", False, "landing/x/a.csv@1 is already recalled"),
        ("y/a.csv", True, "landing/y/a.csv@2 is not recalled"),
    ]:
        with pytest.raises(ProjectError, match=message):
            recall(shop, name, undo)
    assert live(shop) == ["2"]


def test_a_file_that_two_tables_have_read_is_recalled_in_both(shop):
    shop.declare('dq.ingest("bronze.u", "landing")')
    shop.land("n / 1")
    shop.update()
    assert [table.name for table in tables_of_delivery(shop.start(), "001.csv", False)] == ["bronze.t", "bronze.u"]
    assert [one.removed for one in recall_deliveries(shop.start(), "001.csv", "wrong", False)] == [1, 1]


def test_recalling_a_replacement_brings_back_what_it_replaced_until_the_next(shop):
    shop.ingest(on_changed_file="replace")
    for lines in ("n / 10 / 20 / 30", "n / 10 / 25"):
        put(shop, "a.csv", lines)
        update(shop)
    assert recall(shop, "a.csv") == (["landing/a.csv@2"], 1, 2)
    assert (update(shop).status, live(shop)) == ("unchanged", ["10", "20", "30"])
    put(shop, "a.csv", "n / 10 / 30 / 25")
    update(shop)
    assert recall(shop, "a.csv", undo=True) == (["landing/a.csv@2"], 0, 0)
    assert live(shop) == ["10", "25", "30"]


def test_recalling_a_snapshot_takes_its_step_out(shop):
    shop.ingest(snapshot=True)
    for lines in ("n / 1 / 2", "n / 1 / 3 / 4", "n / 1 / 3"):
        shop.land(lines)
    update(shop)
    whole = steps(shop)
    assert recall(shop, "002.csv")[1:] == (0, 0)
    assert (steps(shop), live_rows(shop).recalled.ids.tolist()) == ([(1, [1, 2], []), (3, [3], [2])], [4])
    assert recall(shop, "003.csv")[1:] == (1, 1)
    assert (update(shop).status, live(shop)) == ("unchanged", ["1", "2"])
    recall(shop, "002.csv", undo=True)
    assert live(shop) == ["1", "3", "4"]
    recall(shop, "003.csv", undo=True)
    assert steps(shop) == whole


@pytest.mark.parametrize(("first", "together"), [(1, False), (4, False), (4, True)])
def test_the_rows_that_a_later_export_has_too_stay(shop, first, together):
    shop.ingest()
    put(shop, "a.csv", days(1, 8).replace(" / 5,", " / bad,line,here / 5,"))
    if not together:
        update(shop)
    put(shop, "b.csv", days(first, 12).replace(" / 5,", " / bad,line,here / 5,"))
    update(shop)
    recall(shop, "a.csv")
    assert (numbers(shop), shop.rows("quarantine.bronze_t", "_status")) == (list(range(first, 13)), ["open"])
    recall(shop, "b.csv")
    assert live(shop) == []


@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_a_corrected_file_loads_in_full_and_an_undo_doubles_no_row(shop, name):
    shop.ingest()
    put(shop, "a.csv", days(1, 4))
    update(shop)
    recall(shop, "a.csv")
    put(shop, name, days(1, 6).replace("01-04", "01-14"))
    assert update(shop).counts.written == 6
    if name == "a.csv":
        assert recall(shop, "a.csv", undo=True)[1:] == (0, 0)
    else:
        with pytest.raises(ProjectError, match=r"landing/b\.csv@2 has some of the rows of landing/a\.csv@1"):
            recall(shop, "a.csv", undo=True)
    assert (numbers(shop), shop.differences()) == ([1, 2, 3, 4, 5, 6], [])


@pytest.mark.parametrize("policy", ["refuse", "replace"])
def test_a_corrected_export_still_leaves_out_the_rows_of_those_that_stand(shop, policy):
    shop.ingest(on_changed_file=policy)
    put(shop, "a.csv", days(1, 4))
    put(shop, "b.csv", days(1, 9))
    update(shop)
    recall(shop, "b.csv")
    put(shop, "b.csv", days(1, 6))
    update(shop)
    assert numbers(shop) == [1, 2, 3, 4, 5, 6]


def test_a_file_that_was_refused_as_changed_is_due_once_its_first_form_is_recalled(shop):
    shop.ingest()
    for lines in ("n / 1", "n / 2"):
        put(shop, "a.csv", lines)
        update(shop)
    assert 'Pass on_changed_file="replace"' in shop.refusals()[0]
    recall(shop, "a.csv")
    assert shop.has_waiting("bronze.t")
    update(shop)
    assert (live(shop), shop.refusals()) == (["2"], [])


def test_a_file_goes_on_from_before_a_part_that_is_recalled(shop):
    shop.ingest()
    for lines in ("n / 1", "n / 1 / 99"):
        put(shop, "a.csv", lines)
        update(shop)
    recall(shop, "a.csv@2")
    put(shop, "a.csv", "n / 1 / 2")
    update(shop)
    assert (live(shop), shop.differences()) == (["1", "2"], [])


def test_a_recalled_file_stays_out_of_a_table_that_is_loaded_afresh(shop):
    shop.ingest()
    put(shop, "a.csv", "n / 1")
    put(shop, "b.csv", "n / 2")
    update(shop)
    recall(shop, "a.csv")
    remove_tree(shop.lake / "bronze" / "t")
    assert "was recalled as landing/a.csv@1" in update(shop, full_refresh=True).repeats[0]
    assert (update(shop).status, live(shop), shop.has_waiting("bronze.t")) == ("unchanged", ["2"], False)
    recall(shop, "a.csv", undo=True)
    update(shop)
    assert live(shop) == ["1", "2"]


@pytest.mark.parametrize("policy", ["refuse", "replace"])
def test_a_recalled_file_that_grows_gives_only_its_new_lines(shop, policy):
    shop.ingest(on_changed_file=policy)
    file = put(shop, "a.csv", "n / 1 / 2")
    update(shop)
    recall(shop, "a.csv")
    shop.append(file, "3\n")
    assert "dq recall landing/a.csv@1 --undo" in update(shop).repeats[0]
    assert live(shop) == ["3"]
    recall(shop, "a.csv", undo=True)
    assert live(shop) == ["1", "2", "3"]


def test_a_file_that_was_skipped_or_refused_has_nothing_to_recall(shop):
    shop.ingest()
    for name, lines in [("a.csv", "n / 1"), ("b.csv", "n / 1"), ("c.csv", "other / 2")]:
        put(shop, name, lines)
    update(shop)
    for name, how in [("b.csv", "skipped"), ("c.csv", "refused")]:
        with pytest.raises(ProjectError, match=f"has {how} landing/{name}") as error:
            recall(shop, name)
        assert "Did you mean" not in str(error.value)


@pytest.mark.parametrize(
    ("options", "second"),
    [
        ({"on_changed_file": "replace"}, "n\n10\n25\n"),
        ({"on_changed_file": "replace", "growing": False}, "n\n10\n15\n20\n25"),
        ({"snapshot": True}, "n\n10\n25\n"),
    ],
)
def test_a_recalled_restatement_that_grows_is_refused_if_its_new_lines_cannot_stand_alone(shop, options, second):
    shop.ingest(**options)
    for text in ("n\n10\n20\n", second):
        file = shop.write("landing/a.csv", text)
        update(shop)
    recall(shop, "a.csv")
    shop.append(file, "40\n")
    update(shop)
    assert (numbers(shop), "dq recall landing/a.csv@2 --undo" in shop.refusals()[0]) == ([10, 20], True)
    recall(shop, "a.csv", undo=True)
    update(shop)
    assert (live(shop), shop.refusals()) == (sorted(file.read_text().split()[1:]), [])


@pytest.mark.parametrize("options", [{"on_changed_file": "replace"}, {"snapshot": True}])
def test_a_recalled_restatement_that_is_saved_again_stays_out(shop, options):
    shop.ingest(**options)
    for lines in ("n / 10 / 20", "n / 10 / 25"):
        put(shop, "a.csv", lines)
        update(shop)
    recall(shop, "a.csv")
    shop.write("landing/a.csv", b"n\r\n25\r\n10\r\n")
    update(shop)
    assert (numbers(shop), "same rows as landing/a.csv@2" in shop.refusals()[0]) == ([10, 20], True)
    put(shop, "b.csv" if "snapshot" in options else "a.csv", "n / 10 / 26")
    for _ in range(2):
        update(shop)
        assert (numbers(shop), shop.refusals()) == ([10, 26], [])


@pytest.mark.parametrize(
    ("second", "recalled", "expected"),
    [("n / 10 / 15 / 20", ["a.csv@2"], [10, 20, 40]), ("n / 10 / 25", ["a.csv@2", "a.csv@1"], [40])],
)
def test_a_recalled_replacement_gives_only_its_new_lines_if_no_row_came_back(shop, second, recalled, expected):
    shop.ingest(on_changed_file="replace")
    for lines in ("n / 10 / 20", second):
        file = put(shop, "a.csv", lines)
        update(shop)
    for name in recalled:
        recall(shop, name)
    shop.append(file, "40\n")
    update(shop)
    assert (numbers(shop), shop.differences()) == (expected, [])


@pytest.mark.parametrize(("cut", "whole"), [("n", "n / 5"), ("n / 10", "n / 10 / 20 / 30")])
def test_a_file_that_was_emptied_or_cut_off_and_recalled_can_be_sent_whole(shop, cut, whole):
    shop.ingest(on_changed_file="replace")
    for lines in ("n / 10 / 20", cut):
        put(shop, "a.csv", lines)
        update(shop)
    recall(shop, "a.csv")
    put(shop, "a.csv", whole)
    update(shop)
    assert (live(shop), shop.refusals()) == (whole.split(" / ")[1:], [])


def test_a_recalled_snapshot_of_a_delta_table_is_refused_until_it_does_more_than_grow(shop):
    shop.ingest(snapshot=True)
    for values, mode in [([10, 20], "error"), ([10, 25], "overwrite"), ([40], "append"), ([10, 40], "overwrite")]:
        write_deltalake(shop.root / "landing" / "d", pa.table({"n": values}), mode=mode)
        update(shop)
        if values == [10, 25]:
            recall(shop, "d")
        elif mode == "append":
            assert (live(shop), "landing/d@2, which is recalled" in shop.refusals()[0]) == ([10, 20], True)
    assert (live(shop), shop.refusals()) == ([10, 40], [])
