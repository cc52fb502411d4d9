"""Recovering a bronze table some of whose rows no longer count."""

import pytest

from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets_tests.folders import remove_tree, write_file
from dq_assets_tests.maintenance.busy_shop import recovered
from dq_assets_tests.sources.live import live, put, steps, update

pytestmark = pytest.mark.slow


def lose_data(shop, name="bronze/t"):
    for file in list((shop.lake / name).glob("*.parquet")):
        write_file(file, b"")


@pytest.fixture
def snapshots(shop):
    shop.ingest(snapshot=True)
    for lines in ("n,v / 1,a / 2,a / 7,x,y", "n,v / 3,a / 1,a / 8,x,y", "n,v / 3,a / 9,z / 1,a / 9,x,y"):
        shop.land(lines)
    update(shop)
    recall_deliveries(shop.start(), "003.csv", "wrong", False)
    return shop


def test_rows_and_lines_are_read_again_as_they_were_and_a_recall_stands(snapshots):
    shop, before, rows = snapshots, steps(snapshots), snapshots.rows("bronze.t")
    lose_data(shop)
    lose_data(shop, "quarantine/bronze_t")
    remove_tree(shop.lake / "system" / "files")
    assert recovered(shop)["bronze.t"] == "restored"
    update(shop)
    assert (shop.rows("bronze.t"), steps(shop), live(shop), shop.differences()) == (rows, before, ["1", "3"], [])
    assert shop.rows("quarantine.bronze_t", "_row_id _status") == [(3, "superseded"), (5, "open"), (7, "recalled")]


def test_with_no_record_but_the_audit_log_the_snapshots_are_compared_again(snapshots):
    shop = snapshots
    for folder in ("system/files", "system/ledger", "_dq/standing"):
        remove_tree(shop.lake / folder)
    recovered(shop, accept_loss=True)
    update(shop)
    assert (live(shop), shop.refusals(), shop.differences()) == (["1", "3"], [], [])


@pytest.mark.parametrize("options", [{"snapshot": True}, {"on_changed_file": "replace"}])
def test_lost_rows_that_a_file_has_kept_from_one_that_is_gone_are_loaded_anew(shop, options):
    shop.ingest(**options)
    for lines in ("n / 1 / 2 / 3", "n / 1 / 2 / 4"):
        put(shop, "a.csv", lines)
        update(shop)
    lose_data(shop)
    recovered(shop, accept_loss=True)
    update(shop)
    assert (live(shop), update(shop).status, shop.differences()) == (["1", "2", "4"], "unchanged", [])


def test_a_repaired_line_of_an_earlier_snapshot_takes_its_place_in_the_history_and_outlasts_a_recovery(shop):
    shop.silver(keys=["k"], scd_type=2, ingest={"snapshot": True})
    for lines in ("k,v / 1,a / 2,a", "k,v / 1,a / 2,b,x", "k,v / 1,a / 2,c"):
        shop.land(lines)
    shop.update()
    shop.repair("true", "_raw = '2,b'", table="bronze.t")
    shop.replay("bronze.t")
    lose_data(shop)
    recovered(shop)
    shop.update()
    history = [("1", "a", 1, None), ("2", "a", 1, 2), ("2", "b", 2, 3), ("2", "c", 3, None)]
    assert (shop.rows("silver.t", "k v __START_AT __END_AT"), shop.differences()) == (history, [])


def test_a_line_that_was_cut_is_read_again_in_both_forms(shop):
    shop.ingest()
    shop.write("landing/a.csv", "k,n\n3,12")
    update(shop)
    shop.append("landing/a.csv", "50\n")
    update(shop)
    lose_data(shop)
    recovered(shop)
    assert (shop.rows("bronze.t", "n"), live(shop), shop.differences()) == (["12", "1250"], ["1250"], [])
