from datetime import timedelta
from unittest import mock

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.audit.reconcile import reconcile
from dq_assets.erasure.forget import forget
from dq_assets.maintenance.recovery.steps import recover
from dq_assets.maintenance.upkeep import maintain
from dq_assets.pipeline.integrity import verification
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.system_tables import FILES
from dq_assets_tests.folders import copy_tree, remove_tree, write_file
from dq_assets_tests.maintenance import busy_shop
from dq_assets_tests.maintenance.busy_shop import BEFORE, amounts, land_another, recovered, verify
from dq_assets_tests.projects import Shop, files_with

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return busy_shop.build(Shop(tmp_path_factory.mktemp("whole") / "shop"))


@pytest.fixture
def busy(whole, tmp_path):
    return whole.copy(tmp_path / "busy")


def data_files(shop, name):
    return [shop.lake.joinpath(*name.split("."), uri.rpartition("/")[2]) for uri in shop.delta(name).file_uris()]


def lose_data(shop, name):
    """Those of earlier versions too."""
    for file in list(shop.lake.joinpath(*name.split(".")).glob("*.parquet")):
        write_file(file, b"")


def test_an_outside_restore_stops_the_run_and_recover_brings_the_rows_back(busy):
    silver = busy.delta("silver.t")
    silver.restore(silver.version() - 1)
    land_another(busy)
    run = busy.dq("run")
    assert run.status == 3 and "RESTORE at version" in run.out + run.err and "dq recover" in run.out + run.err
    assert amounts(busy, "gold.g") == BEFORE
    assert busy.dq("recover").status == 2
    dry = busy.dq("recover", "--dry-run", "--json")
    assert [(name, one["action"]) for name, one in dry.tables.items()] == [
        ("bronze.t", "none"),
        ("silver.t", "needed"),
        ("gold.g", "none"),
    ]
    assert busy.dq("status").status == 1
    done = busy.dq("recover", "silver.t", "--reason", "restored by mistake", "--json")
    assert (done.status, done.tables["silver.t"]["action"], amounts(busy)) == (0, "restored", BEFORE)
    assert busy.audit_log("action reason")[-1] == ("recover", "restored by mistake")
    busy.update()
    verify(busy)


def test_a_table_whose_last_commit_is_lost_is_rebuilt_with_its_decisions(busy):
    land_another(busy)
    busy.update()
    max((busy.lake / "silver/t/_delta_log").glob("*.json"), key=str).unlink()
    lose_data(busy, "silver.t")
    assert recovered(busy) == {"silver.t": "rebuilt"}
    busy.update()
    verify(busy)


def test_the_audit_finds_other_values_under_the_same_ids_through_compaction_and_merges(busy):
    assert [one.error for one in maintain(busy.start()).tables if one.error] == []
    land_another(busy)
    busy.update()
    verify(busy)
    rows = busy.rows("silver.t")
    rows[0]["amount"], rows[1]["amount"] = rows[1]["amount"], rows[0]["amount"]
    schema = pa.schema(busy.delta("silver.t").schema().to_arrow())
    write_deltalake(busy.delta("silver.t"), pa.Table.from_pylist(rows, schema), mode="overwrite")
    audit = busy.dq("audit")
    assert audit.status == 1 and "other values than were written" in audit.out and "dq recover" in audit.out
    assert "dq recover" in maintain(busy.start(), ["silver.t"], timedelta()).tables[0].error
    assert recovered(busy) == {"silver.t": "restored"}
    verify(busy)


@pytest.mark.slow
def test_lost_bronze_rows_are_read_again_under_their_ids(busy):
    before = busy.rows("bronze.t")
    lose_data(busy, "bronze.t")
    (busy.root / "landing/001.csv").rename(busy.root / "landing/moved.csv")
    assert ".parquet is empty" in str(busy.run()["bronze.t"].error)
    with pytest.raises(Damaged):
        forget(*busy.on(), "id = 1", "asked", lambda secrets: [])
    assert recovered(busy) == {"bronze.t": "restored"}
    assert busy.rows("bronze.t") == before
    verify(busy, has_another=False)


def test_rows_that_are_nowhere_are_given_up_only_on_request(shop):
    shop.silver()
    first = shop.land("n / 1 / 2")
    shop.update()
    [file] = data_files(shop, "bronze.t")
    shop.land("n / 3")
    shop.update()
    first.unlink()
    file.unlink()
    stopped = shop.dq("recover", "--reason", "a bad disk")
    assert stopped.status == 3 and "2 rows from landing/001.csv" in stopped.err and "--accept-loss" in stopped.err
    assert shop.gate("bronze.t").is_closed
    assert recovered(shop, accept_loss=True) == {"bronze.t": "restored"}
    assert (shop.rows("bronze.t", "n"), shop.rows("silver.t", "n"), shop.differences()) == (["3"], ["1", "2", "3"], [])


@pytest.mark.slow
def test_the_decisions_of_a_lost_quarantine_come_back_from_the_audit_log(busy):
    remove_tree(busy.lake / "quarantine")
    busy.write("pipelines/p.py", (busy.root / "pipelines/p.py").read_text().replace("amount > 0", "amount > -5"))
    assert recovered(busy) == {"bronze.t": "restored", "silver.t": "rebuilt"}
    busy.update()
    verify(busy, has_another=False)


@pytest.mark.slow
def test_rows_that_are_held_anew_still_count_against_their_own_batch(shop):
    shop.silver(POSITIVE, "quarantine(max_rate=0.4)")
    for lines in ("n / 1 / 2 / 3 / 4", "n / 5 / -6"):
        shop.land(lines)
        shop.update()
    lose_data(shop, "quarantine.silver_t")
    assert recovered(shop) == {"silver.t": "rebuilt"}
    assert "batch 2 has 1 of its 2 rows" in shop.gate().causes[0].message


@pytest.mark.slow
def test_a_repair_that_the_audit_log_masks_is_not_guessed(shop):
    shop.silver(POSITIVE, schema="n INT, email STRING", sensitive="email")
    shop.land("n,email / -1,ann@example.org")
    shop.update()
    shop.repair("true", "n = 1", "email = 'anna@example.org'")
    remove_tree(shop.lake / "quarantine/silver_t")
    assert "the repairs of 1 row" in recover(shop.start(), [], "a test")[1].error
    recovered(shop, accept_loss=True)
    assert (shop.rows("silver.t"), shop.held("n _status _repairs")) == ([], [(-1, "open", None)])


@pytest.mark.slow
def test_files_are_known_by_their_rows_when_no_record_of_them_is_left(shop):
    shop.silver()
    first, _, archived = shop.land("n,m / 1,1 / 2,2,2"), shop.land("n,m / 3,3"), shop.land("n,m / 4,4")
    shop.update()
    first.rename(first.with_name("moved.csv"))
    archived.unlink()
    for folder in ("system", "_dq"):
        remove_tree(shop.lake / folder)
    assert "dq recover" in str(shop.run()["bronze.t"].error)
    assert recovered(shop) == {"bronze.t": "restored", "silver.t": "rebuilt"}
    shop.append("landing/002.csv", "5,5\n")
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.differences()) == (["1", "3", "4", "5"], [])
    assert "whose lines a recovery could not restore" in reconcile(*shop.on("bronze.t")).unchecked[0]


@pytest.mark.parametrize("has_grown", [False, True])
def test_the_audit_fails_a_file_that_was_loaded_twice(shop, monkeypatch, has_grown):
    shop.ingest()
    shop.land("n / 1")
    shop.update()
    if has_grown:
        shop.append("landing/001.csv", "2\n")
        shop.update()
    with monkeypatch.context() as patch:
        # A fault in recognising files, such as a clock once caused.
        read = type(shop.start().lake).read_system
        forgetful = "batch < 2" if has_grown else "false"
        patch.setattr(verification, "_problem_of_log", lambda *arguments: None)
        patch.setattr(
            "dq_assets.storage.lake.Lake.read_system",
            lambda lake, name, *more: (
                read(lake, name, *more[:2], forgetful) if name == FILES else read(lake, name, *more)
            ),
        )
        shop.update()
    assert "loaded twice" in shop.differences()[0][2]


@pytest.mark.slow
def test_a_view_that_another_writer_has_changed_is_built_again_by_its_next_update(busy):
    busy.delta("gold.g").delete("id = 1")
    assert "dq run gold.g" in busy.gate("gold.g").causes[0].message
    assert "DELETE at version" in busy.update()["gold.g"].notes[-1]
    verify(busy, has_another=False)


def test_an_update_reads_no_earlier_row_to_verify_a_lake_that_only_it_has_written(busy, monkeypatch):
    busy.update()
    monkeypatch.setattr("dq_assets.pipeline.integrity.expected.Expected.is_stored", None)
    land_another(busy)
    busy.update()
    busy.discard("id = 7")
    assert [one.error for one in maintain(busy.start(), (), timedelta()).tables if one.error] == []
    assert {outcome.status for outcome in busy.update().values()} == {"unchanged"}


@pytest.mark.slow
def test_a_stored_rule_is_not_lost_with_its_commit(shop):
    shop.silver()
    shop.land("n / 1")
    shop.update()
    rule = "positive", "--table", "silver.t", "--condition", "n > 0", "--action", "drop"
    assert shop.dq("rules", "set", *rule, "--reason", "No refunds").status == 0
    max((shop.lake / "system/rules/_delta_log").glob("*.json"), key=str).unlink()
    shop.land("n / -2")
    assert "dq recover" in str(shop.run()["silver.t"].error)
    assert recovered(shop) == {"system.rules": "restored"}
    shop.update()
    assert shop.rows("silver.t", "n") == ["1"]


@pytest.mark.slow
@pytest.mark.local_lake("on S3 a batch is staged as one archive")
@pytest.mark.parametrize("file", ["quarantine.added.arrow", "system.ledger.arrow", "standing.json"])
def test_a_batch_that_is_damaged_before_it_is_published_is_recovered(shop, monkeypatch, file):
    shop.silver(POSITIVE)
    shop.land("n / 1 / -1")
    shop.update()
    shop.land("n / 2 / -2")
    shop.update("bronze.t")
    with monkeypatch.context() as patch:
        patch.setattr("dq_assets.storage.staging._publish", mock.Mock(side_effect=OSError("the disk fails")))
        assert shop.run("silver.t")["silver.t"].error
    write_file(next((shop.lake / "_dq/staging").rglob(file)), b"")
    assert f"{file} has a part of the last batch, and is damaged" in str(shop.run()["silver.t"].error)
    assert recovered(shop) == {"silver.t": "rebuilt"}
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.held("n"), shop.differences()) == (["1", "2"], ["-1", "-2"], [])


@pytest.mark.slow
def test_a_table_that_is_ahead_of_all_its_bookkeeping_loads_no_file_twice(shop, tmp_path):
    shop.silver()
    shop.land("n / 1")
    shop.update()
    copy_tree(shop.lake, tmp_path / "backup")
    shop.append("landing/001.csv", "2\n")
    shop.land("n / 3")
    shop.update()
    for folder in ("system", "_dq"):
        remove_tree(shop.lake / folder)
        copy_tree(tmp_path / "backup" / folder, shop.lake / folder)
    assert recovered(shop) == {"bronze.t": "restored", "silver.t": "rebuilt"}
    shop.update()
    assert (shop.rows("bronze.t", "n"), shop.rows("silver.t", "n")) == (["1", "2", "3"], ["1", "2", "3"])


@pytest.mark.slow
@pytest.mark.parametrize("lost", [["quarantine"], ["bronze", "system/row_log"]], ids=str)
def test_a_recovery_brings_back_nothing_that_was_erased(shop, lost):
    shop.ingest(sensitive="email")
    first = shop.land("id,email / 9,zoe@example.org")
    shop.land("id,email / 1,ann@example.org / 2,ann@example.org,extra / 3,bob@example.org / 4,cy@example.org,extra")
    shop.update()
    forget(*shop.on("bronze.t"), "email = 'ann@example.org'", "asked", lambda secrets: [])
    first.unlink()
    for folder in lost:
        remove_tree(shop.lake / folder)
    assert "--accept-loss" in recover(shop.start(), [], "a test")[0].error
    recovered(shop, accept_loss=True)
    assert (files_with(shop.lake, "ann@example.org"), shop.differences()) == ([], [])


@pytest.mark.slow
def test_a_loss_that_is_accepted_does_not_vouch_for_changed_values(shop):
    shop.ingest()
    first = shop.land("n / 1 / 2")
    shop.update()
    [file] = data_files(shop, "bronze.t")
    shop.land("n / 3")
    shop.update()
    shop.delta("bronze.t").update({"n": "'999'"}, predicate="_row_id = 3")
    first.unlink()
    file.unlink()
    recovered(shop, accept_loss=True)
    assert (shop.rows("bronze.t", "n"), shop.differences()) == (["3"], [])


@pytest.mark.slow
def test_a_restored_table_keeps_the_rows_that_another_writer_has_added(shop):
    shop.silver()
    shop.land("n / 1 / 2")
    shop.update()
    shop.delta("silver.t").delete("n = '1'")
    for value in ("7", "8"):
        write_deltalake(shop.delta("silver.t"), pa.table({"n": [value]}), mode="append", schema_mode="merge")
    assert recovered(shop) == {"silver.t": "restored"}
    assert shop.rows("silver.t", "n") == ["1", "2", "7", "8"]


@pytest.mark.slow
@pytest.mark.parametrize("limit, rows", [("0.4", "n / 5 / -6"), ("None", " / ".join(["n", *["-1"] * 10]))])
def test_a_rebuild_that_had_to_wait_opens_no_gate(shop, limit, rows):
    shop.silver(POSITIVE, f"quarantine(max_rate={limit})")
    for lines in ("n / 1 / 2 / 3 / 4", rows):
        shop.land(lines)
        shop.update()
    before, refused = shop.rows("silver.t"), shop.write("landing/other.csv", "a,b\n1,2\n")
    shop.run("bronze.t")
    lose_data(shop, "quarantine.silver_t")
    assert [one.action for one in recover(shop.start(), [], "a test")] == ["none", "blocked"]
    assert shop.rows("silver.t") == before
    refused.unlink()
    shop.update()
    assert shop.gate().is_closed and not shop.gate().is_damaged and shop.differences() == []


@pytest.mark.slow
def test_an_erasure_does_not_vouch_for_damaged_deleted_keys(shop):
    shop.silver(schema="id INT, n INT", keys="id", sequence_by="n", apply_as_deletes="op = 'D'")
    shop.land("op,id,n / D,1,5 / D,2,5 / I,3,1")
    shop.update()
    shop.delta("_dq.deleted.silver.t").delete("id = 1")
    forget(*shop.on("bronze.t"), "id = 2", "asked", lambda secrets: [])
    assert shop.gate().is_damaged


@pytest.mark.slow
def test_entries_that_another_writer_deletes_from_the_audit_log_come_back(busy):
    before = busy.audit_log("action row_id")
    busy.delta("system.audit_log").delete("action = 'discard'")
    assert "system.audit_log" in str(busy.run()["silver.t"].error)
    recovered(busy)
    assert busy.audit_log("action row_id")[: len(before)] == before


@pytest.mark.slow
def test_decisions_outlast_the_loss_of_a_table_together_with_its_quarantine(busy):
    for folder in ("silver", "quarantine/silver_t"):
        remove_tree(busy.lake / folder)
    assert "dq recover" in str(busy.run()["silver.t"].error)
    assert recovered(busy) == {"silver.t": "rebuilt"}
    busy.update()
    verify(busy, has_another=False)
