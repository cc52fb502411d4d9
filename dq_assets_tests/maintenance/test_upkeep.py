import os
import time
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable

import dq_assets as dq
from dq_assets.maintenance import upkeep
from dq_assets.maintenance.upkeep import maintain
from dq_assets.storage import reader_leases
from dq_assets_tests.folders import write_file
from dq_assets_tests.pipeline.workers import STAGED, STREAMING, Command, Worker, committed
from dq_assets_tests.projects import Shop, counts, files_with

RULE = 'expect_or_quarantine("positive", "n > 0")'
GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT sum(n) AS n FROM silver.t"'
NOW = timedelta()


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(reader_leases, "_PATIENCE_SECONDS", 0.1)
    # A lake on S3 never counts as idle, so its vacuum would find nothing to do in any of these.
    monkeypatch.setattr(upkeep, "is_idle", lambda root: not isinstance(root, Path) or reader_leases.is_idle(root))


def load(shop, numbers, *tables):
    for n in numbers:
        shop.land(f"n,p / {n},a b% / -{n},b")
        shop.update(*tables)


def maintained(shop, keep=NOW, *names):
    done = maintain(shop.start(), names, keep)
    assert [one.error for one in done.tables if one.error] == []
    return done


def on_disk(shop, name):
    folder = shop.lake.joinpath(*name.split("."))
    return [file for file in folder.rglob("*.parquet*") if "_delta_log" not in str(file)]


def grow_old(shop, days):
    for file in shop.lake.rglob("*"):
        os.utime(file, (then := file.stat().st_mtime - days * 86400, then))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"keys": "n"}, {"partition_cols": "p"}], ids=str)
def test_every_table_has_fewer_files_and_the_same_rows_and_nothing_is_new(shop, options):
    shop.silver(RULE, "constraint('small', 'n < 99')", schema="n INT NOT NULL, p STRING", more=GOLD, **options)
    load(shop, [1, 2, 3])
    names = shop.start().lake.names
    before = {name: sorted(map(str, shop.rows(name))) for name in names}
    done = maintained(shop)
    assert ({one.table for one in done.tables}, done.notes) == (set(names), [])
    for name in names:
        assert sorted(map(str, shop.rows(name))) == before[name]
        assert len(on_disk(shop, name)) == len(shop.delta(name).file_uris()) <= 1
        assert len(list(shop.lake.joinpath(*name.split("."), "_delta_log").glob("*.json"))) == 1
    assert {outcome.status for outcome in shop.update().values()} == {"unchanged"}
    assert not any(one.removed_files or one.checkpointed for one in maintained(shop).tables)
    load(shop, [4])
    assert (shop.rows("gold.g", "n"), shop.differences()) == ([10], [])
    with pytest.raises(Exception, match="failed validation"):
        shop.delta("silver.t").update({"n": "100"})


@pytest.mark.slow
def test_a_reader_that_is_far_behind_gets_each_row_once(shop):
    shop.silver(schema="n INT")
    load(shop, [1])
    for n in (2, 3, 4):
        load(shop, [n], "bronze.t")
        maintained(shop)
    assert counts(shop.update()["silver.t"]) == {"rows_in": 6, "written": 6}
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([-4, -3, -2, -1, 1, 2, 3, 4], [])


@pytest.mark.slow
def test_another_project_that_ingests_the_table_gets_each_row_once(shop, tmp_path):
    other = Shop(tmp_path / "other")
    other.declare(f"dq.ingest('bronze.t', {str(shop.lake / 'silver/t')!r})", "import dq_assets as dq\n")
    shop.silver(RULE, schema="n INT")
    for keep, numbers in ((None, [1, 2]), (NOW, [3, 4])):
        load(shop, numbers[:1])
        other.update()
        load(shop, numbers[1:])
        maintained(shop, keep)
        other.update()
    assert other.rows("bronze.t", "n") == [1, 2, 3, 4]


@pytest.mark.local_lake("it backdates files")
def test_versions_stay_for_a_week_from_when_they_were_replaced(shop):
    shop.silver(schema="n INT")
    load(shop, [1, 2])
    grow_old(shop, 30)
    version = shop.delta("silver.t").version()
    maintained(shop, None)
    grow_old(shop, 6)
    maintained(shop, None)
    assert pa.table(DeltaTable(shop.lake / "silver/t", version=version).scan()).num_rows == 4
    grow_old(shop, 2)
    maintained(shop, None)
    assert len(on_disk(shop, "silver.t")) == 1


@pytest.mark.slow
@pytest.mark.local_lake("it backdates files")
def test_a_table_keeps_them_for_as_long_as_it_declares_or_has_stored(shop):
    shop.silver(RULE, table_properties={"delta.deletedFileRetentionDuration": "interval 2 weeks"})
    shop.write("dq.yaml", "name: shop\nmaintenance: {keep: 2d}\n")
    load(shop, [1, 2])
    shop.delta("quarantine.silver_t").alter.set_table_properties({"delta.logRetentionDuration": "interval 90 days"})
    maintained(shop, None)
    grow_old(shop, 3)
    maintained(shop, None)
    assert [len(on_disk(shop, name)) for name in ("bronze.t", "silver.t", "quarantine.silver_t")] == [1, 3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("keep, days, files", [("2d", 3, [1, 3]), ("30d", 10, [3, 3])])
@pytest.mark.local_lake("it backdates files")
def test_a_stored_week_lengthens_what_is_kept_and_an_erasure_changes_nothing(shop, keep, days, files):
    shop.silver(RULE)
    shop.write("dq.yaml", f"name: shop\nmaintenance: {{keep: {keep}}}\n")
    load(shop, [1])
    assert shop.dq("forget", "bronze.t", "--where", "n = '-1'", "--reason", "Asked").status == 0
    load(shop, [2])
    shop.delta("silver.t").alter.set_table_properties({"delta.deletedFileRetentionDuration": "interval 1 week"})
    maintained(shop, None)
    grow_old(shop, days)
    maintained(shop, None)
    assert [len(on_disk(shop, name)) for name in ("bronze.t", "silver.t")] == files


@pytest.mark.slow
def test_a_run_logs_on_after_a_vacuum_that_made_no_commit(shop):
    shop.silver(RULE)
    run = shop.start()
    for _ in range(2):
        run.lake.log("system.audit_log", [{"action": "before"}])
    log = shop.lake / "system/audit_log/_delta_log"
    (table := shop.delta("system.audit_log")).create_checkpoint()
    for version in range(table.version()):
        (log / f"{version:020}.json").unlink()
    run.lake.log("system.audit_log", [{"action": "after"}], once=("silver.t", 7))
    assert shop.rows("system.audit_log", "action") == ["after", "before", "before"]


@pytest.mark.slow
@pytest.mark.local_lake("only a disk shows who is reading")
def test_an_update_that_is_under_way_keeps_the_files_that_it_reads(shop):
    shop.silver(schema="n INT")
    load(shop, [1, 2], "bronze.t")
    worker = Worker(shop.root, Command("update"), waits_at=committed("system.rules"))
    assert worker.reaches(committed("system.rules"))
    [note] = maintained(shop, NOW, "bronze.t").notes
    assert note.startswith("Another process is using the lake") and len(on_disk(shop, "bronze.t")) == 3
    worker.release()
    assert worker.finish() == 0
    assert (maintained(shop).notes, len(on_disk(shop, "bronze.t"))) == ([], 1)
    assert shop.rows("silver.t", "n") == [-2, -1, 1, 2]


@pytest.mark.local_lake("only a disk shows who is reading")
def test_a_table_that_was_opened_before_can_still_be_read(shop):
    shop.silver()
    load(shop, [1, 2])
    run = shop.start()
    pinned = run.lake.open("bronze.t")
    maintained(shop)
    assert (pinned.read().num_rows, pinned.app_transaction("dq.batch")) == (4, 2)


@pytest.mark.slow
@pytest.mark.parametrize("step", [STREAMING, STAGED, committed("silver.t")])
def test_what_a_crash_left_is_finished_or_removed(shop, step):
    shop.silver(RULE, schema="n INT")
    load(shop, [1])
    load(shop, [2], "bronze.t")
    worker = Worker(shop.root, Command("update"), waits_at=step)
    assert worker.reaches(step)
    worker.kill()
    worker.finish()
    maintained(shop)
    assert not list((shop.lake / "_dq/staging").rglob("*"))
    assert shop.held("n") == ([-2, -1] if step == committed("silver.t") else [-1])
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.held("n"), shop.differences()) == ([1, 2], [-2, -1], [])


@pytest.mark.local_lake("it backdates files")
def test_a_file_that_no_commit_names_goes_after_a_day_and_no_other_file_does(shop):
    shop.silver()
    load(shop, [1])
    left = ["part-9.snappy.parquet", "part-8.snappy.parquet#1", "_delta_log/_commit_ab.json.tmp"]
    left, others = (
        [write_file(shop.lake / f"silver/t/{name}", "x") for name in names]
        for names in (left, ["README.md", "backup/old.parquet", "_mine.parquet"])
    )
    maintained(shop, None)
    assert all(file.exists() for file in left)
    grow_old(shop, 2)
    maintained(shop, None)
    assert [file for file in (*left, *others) if file.exists()] == others


@pytest.mark.slow
@pytest.mark.parametrize(
    "clearing", [("maintain", "--keep", "0"), ("forget", "bronze.t", "--where", "n = '2'", "--reason", "Asked")]
)
def test_an_audit_still_tells_of_an_edit_whose_commit_has_left_the_log(shop, clearing):
    shop.silver(RULE, schema="n INT")
    load(shop, [1])
    for name in ("silver.t", "quarantine.silver_t"):
        shop.delta(name).update({"n": "5"})
    assert shop.dq(*clearing).status == 3 and len(shop.differences()) == 3
    assert shop.dq("recover", "--reason", "Edited by mistake").status == 0
    load(shop, [2])
    for _ in range(2):
        assert shop.dq(*clearing).status == 0
    assert not (shop.lake / f"quarantine/silver_t/_delta_log/{2:020}.json").exists()
    assert shop.differences() == []
    edits = [action for action in shop.rows("system.audit_log", "action") if action.endswith("elsewhere")]
    assert edits == ["edited_elsewhere", "quarantine_edited_elsewhere"]
    assert "written to its quarantine: UPDATE at version 2" in shop.dq("audit").out


def test_compaction_puts_no_sensitive_value_in_the_log(shop):
    shop.silver(sensitive="email")
    for name in ("ann", "bob"):
        shop.land(f"email / {name}@example.com")
        shop.update()
    maintained(shop)
    assert [file for file in files_with(shop.lake, "@example.com") if "_delta_log" in file] == []


@pytest.mark.local_lake("it backdates files")
def test_the_command_reports_each_table_and_one_that_fails_stops_no_other(shop):
    shop.silver(RULE, schema="n INT")
    assert shop.dq("maintain").out == "No table has been built yet.\n" and not shop.lake.exists()
    load(shop, [1, 2])
    stray = write_file(shop.lake / "bronze/t/part-9.parquet", "12345")
    os.utime(stray, (then := time.time() - 2 * 86400, then))
    tried = shop.dq("maintain", "bronze.t", "--dry-run", "--json").tables["bronze.t"]
    assert (tried["files"], tried["removed_files"], tried["freed_bytes"], stray.exists()) == (2, 1, 5, True)
    on_disk(shop, "silver.t")[0].unlink()
    result = shop.dq("maintain", "--keep", "0", "--json")
    assert result.status == 3 and "silver.t was not maintained. The file" in result.err and "dq recover" in result.err
    assert [name for name, one in result.tables.items() if one["error"]] == ["silver.t"]
    assert [result.tables["bronze.t"][key] for key in ("files_before", "files", "removed_files")] == [2, 1, 3]
    for arguments, problem in ((["--keep", "soon"], "--keep should be"), (["silver.x"], 'no table "silver.x"')):
        refused = shop.dq("maintain", *arguments)
        assert refused.status == 2 and problem in refused.err
    shop.write("dq.yaml", "name: shop\nmaintenance: {keep: 7}\n")
    refused = shop.dq("maintain")
    assert refused.status == 2 and "dq.yaml:2" in refused.err and "a number and a unit" in refused.err


@pytest.mark.slow
def test_it_is_a_job_with_a_nightly_schedule(shop, instance):
    shop.silver()
    load(shop, [1, 2])
    definitions = dq.load_definitions(shop.root)
    assert definitions.resolve_schedule_def("shop_maintenance").cron_schedule == "15 3 * * *"
    assert definitions.resolve_job_def("shop_maintain").execute_in_process(instance=instance).success
    assert (len(shop.delta("silver.t").file_uris()), len(on_disk(shop, "silver.t"))) == (1, 3)
    shop.write("dq.yaml", "name: shop\nmaintenance: {schedule: false}\n")
    assert "shop_maintenance" not in [one.name for one in dq.load_definitions(shop.root).schedules]
    shop.write("dq.yaml", "name: shop\nmaintenance: {schedule: nightly-ish}\n")
    assert 'dq.yaml:2: "schedule" must be five cron fields' in shop.dq("validate").err
