"""A clock that is set back, bookkeeping that is lost, and batches that are all held."""

import pytest

from dq_assets.erasure.forget import forget
from dq_assets.errors import StorageError
from dq_assets.pipeline.gates.gate import open_gate
from dq_assets_tests.clocks import clock_back
from dq_assets_tests.folders import remove_tree, write_file
from dq_assets_tests.maintenance.busy_shop import recovered

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'
GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT n FROM silver.t"'
TEN_BAD = " / ".join(["n", *(str(-n) for n in range(1, 11))])


def empty_last_entry(shop, folder):
    write_file(max((shop.lake / folder / "_delta_log").glob("*.json"), key=str), b"")


def statuses(outcomes):
    return [outcome.status for outcome in outcomes.values()]


def test_a_file_that_grows_while_the_clock_goes_back_repeats_no_row(shop):
    shop.silver(schema="n INT")
    shop.land("n / 1")
    shop.update()
    for hours, line in ((1, "2\n"), (2, "3\n")):
        shop.append("landing/001.csv", line)
        with clock_back(hours):
            shop.update()
    with clock_back(3):
        forget(*shop.on(), "n = 1", "asked", lambda secrets: [])
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([2, 3], [])
    own = [event for event in shop.rows("system.event_log") if event["origin"]["flow_name"] == "bronze.t"]
    assert [event["origin"]["batch_id"] for event in sorted(own, key=lambda event: event["sequence"])] == [1, 2, 3]
    remove_tree(shop.lake / "_dq")
    assert statuses(shop.update()) == ["unchanged", "unchanged"]


@pytest.mark.parametrize(
    "lose",
    [lambda shop: remove_tree(shop.lake / "system/files"), lambda shop: empty_last_entry(shop, "system/files")],
    ids=["deleted", "empty entry"],
)
def test_files_are_not_loaded_again_when_their_record_is_lost(shop, lose):
    shop.ingest()
    for lines in ("n / 1", "n / 2"):
        shop.land(lines)
        shop.update()
    lose(shop)
    shop.append("landing/002.csv", "3\n")
    assert "dq recover" in str(shop.run()["bronze.t"].error)
    assert (shop.rows("bronze.t", "n"), shop.gate("bronze.t").is_closed) == (["1", "2"], True)
    assert recovered(shop)["bronze.t"] == "restored"
    assert not shop.gate("bronze.t").is_closed
    shop.update()
    assert (shop.rows("bronze.t", "n"), shop.differences()) == (["1", "2", "3"], [])


def test_a_gate_holds_when_the_quarantine_loses_its_last_commit(shop):
    shop.silver(POSITIVE, "quarantine(max_rate=0.1)", more=GOLD)
    shop.land("n / 1 / -1")
    shop.run()
    empty_last_entry(shop, "quarantine/silver_t")
    assert statuses(shop.run()) == ["unchanged", "failed", "blocked"]
    with pytest.raises(StorageError, match=r"cannot be opened by hand.*dq recover"):
        open_gate(*shop.on(), "in a hurry")
    assert recovered(shop) == {"silver.t": "restored"}
    assert statuses(shop.run()) == ["unchanged", "unchanged", "blocked"]
    assert "1 of its 2 rows" in shop.gate().causes[0].message


@pytest.mark.parametrize("table, bad", [("silver.t", "n\n-1\n"), ("bronze.t", "other,names\n1,2\n")])
def test_a_failed_update_or_a_refused_file_holds_its_gate_when_the_standing_is_lost(shop, table, bad):
    shop.silver('expect_or_fail("positive", "n > 0")', more=GOLD)
    shop.land("n / 1")
    shop.update()
    shop.write("landing/bad.csv", bad)
    shop.run()
    remove_tree(shop.lake / "_dq/standing")
    assert shop.gate(table).is_closed and statuses(shop.run("gold.g")) == ["blocked"]
    assert statuses(shop.run())[-1] == "blocked"
    assert ("refused" if table == "bronze.t" else '"positive"') in shop.gate(table).causes[0].message


def test_a_deleted_key_stays_deleted_when_all_bookkeeping_is_lost(shop):
    shop.silver(schema="id INT, n INT", keys="id", sequence_by="n", apply_as_deletes="op = 'D'")
    shop.land("op,id,n / I,1,1 / I,2,1 / D,1,5")
    shop.update()
    remove_tree(shop.lake / "_dq")
    shop.land("op,id,n / U,1,2")
    assert "the keys deleted from silver.t" in str(shop.run()["silver.t"].error)
    assert shop.rows("silver.t", "id") == [2]
    assert recovered(shop) == {"silver.t": "rebuilt"}
    assert (shop.rows("silver.t", "id"), shop.differences()) == ([2], [])


def test_a_bronze_table_that_is_gone_is_loaded_afresh_only_on_request(shop):
    shop.ingest()
    first, _ = shop.land("n / 1"), shop.land("n / 2")
    shop.update()
    remove_tree(shop.lake / "bronze/t")
    first.unlink()
    assert "dq recover" in str(shop.run()["bronze.t"].error) and shop.gate("bronze.t").is_closed
    shop.update(full_refresh=True)
    assert shop.rows("bronze.t", "n") == ["2"]


@pytest.mark.parametrize(
    "lines, limit, is_closed",
    [(TEN_BAD, None, True), (TEN_BAD, 1, False), (f"{TEN_BAD} / 1", None, False), (TEN_BAD[:-6], None, False)],
    ids=["ten", "max_rate=1", "one is written", "nine"],
)
def test_a_batch_that_is_all_held_closes_the_gate(shop, lines, limit, is_closed):
    shop.silver(POSITIVE, *[f"quarantine(max_rate={limit})"] * bool(limit), more=GOLD)
    shop.land(lines)
    assert statuses(shop.run())[-1] == ("blocked" if is_closed else "updated")


@pytest.mark.slow
def test_such_a_gate_outlasts_a_clean_batch_and_opens_with_a_replay(shop):
    shop.silver(POSITIVE)
    shop.land(TEN_BAD)
    shop.update()
    shop.land("n / 1")
    shop.update()
    shop.replay()
    remove_tree(shop.lake / "silver")
    shop.update()
    assert [cause.message for cause in shop.gate().causes] == ["batch 1 has 10 rows in quarantine, and wrote none."]
    shop.repair("n > -9", "n = -n")
    shop.replay()
    assert not shop.gate().is_closed


@pytest.mark.slow
def test_a_view_whose_rows_are_all_held_keeps_its_earlier_ones(shop):
    view = (
        '@dq.materialized_view(name="gold.g")\n@dq.{}\ndef g(): return "SELECT CAST(n AS INT) * {} AS n FROM bronze.t"'
    )
    shop.declare(view.format(POSITIVE, -1))
    shop.land(TEN_BAD)
    shop.update()
    shop.declare(view.format(POSITIVE, 1))
    assert "keeps those that it had" in shop.update()["gold.g"].notes[0]
    assert (shop.rows("gold.g", "n"), len(shop.rows("quarantine.gold_g"))) == (list(range(1, 11)), 10)
    assert shop.gate("gold.g").is_closed and shop.differences() == []
    assert statuses(shop.update()) == ["unchanged", "unchanged"]
    shop.discard("true", table="gold.g")
    shop.update()
    assert (shop.rows("gold.g"), shop.gate("gold.g").is_closed, shop.differences()) == ([], False, [])
