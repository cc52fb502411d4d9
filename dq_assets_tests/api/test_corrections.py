"""`dq recall` and `dq correct`, and the jobs that do the same."""

import signal

import dagster as dg
import pytest

import dq_assets as dq
from dq_assets.orchestration import internals
from dq_assets.storage.delta.damage import list_files
from dq_assets_tests.orchestration.jobs.test_quarantine import launch
from dq_assets_tests.pipeline.workers import Command, Worker, committed
from dq_assets_tests.projects import files_with

pytestmark = pytest.mark.slow

BELOW = """
@dq.table(name="gold.copy")
def copy(): return "SELECT id, n FROM silver.t"
@dq.materialized_view(name="gold.by_id")
def by_id(): return "SELECT id, sum(n) AS n FROM silver.t GROUP BY id"
"""


def load(shop, *rules):
    """The second file replaces key 2, sends key 3 again as it was, and adds key 4."""
    shop.silver(*rules, schema="id INT, n INT", keys="id", more=BELOW)
    shop.land("id,n / 1,10 / 2,20 / 3,30")
    shop.update()
    shop.land("id,n / 4,40 / 3,30 / 2,21")
    shop.update()


def counted(result):
    assert result.status == 0, result.err
    return {name: (one["removed"], one["restored"]) for name, one in result.tables.items()}


def is_in_sync(instance, name, parent):
    own, above = (dg.AssetKey(one.split(".")) for one in (name, parent))
    read, made = (instance.get_latest_materialization_event(key).asset_materialization.tags for key in (own, above))
    return read[internals.input_version_tag(above)] == made[internals.DATA_VERSION_TAG]


def test_a_preview_counts_what_the_recall_then_does_and_changes_nothing(shop):
    load(shop)
    expected = {"bronze.t": (3, 0), **dict.fromkeys(["silver.t", "gold.copy", "gold.by_id"], (2, 1))}

    def files():
        return {name: stat for name, stat in list_files(shop.lake).items() if not name.startswith("_dq/locks")}

    before = files()
    assert counted(shop.dq("recall", "002.csv", "--dry-run", "--json")) == expected
    assert files() == before
    assert counted(shop.dq("recall", "002.csv", "--reason", "wrong", "--json")) == expected
    assert shop.rows("gold.copy", "id n") == shop.rows("gold.by_id", "id n") == [(1, 10), (2, 20), (3, 30)]
    undone = counted(shop.dq("recall", "002.csv", "--undo", "--reason", "right", "--json"))
    assert undone == {name: counts[::-1] for name, counts in expected.items()}
    assert (shop.rows("gold.by_id", "n"), shop.differences()) == ([10, 21, 30, 40], [])


@pytest.mark.parametrize("updated", [["bronze.t"], ["bronze.t", "silver.t"]])
def test_rows_that_were_only_waiting_are_not_counted(shop, updated):
    load(shop)
    shop.land("id,n / 1,11 / 5,50")
    shop.update(*updated)
    found = counted(shop.dq("recall", "002.csv", "--reason", "wrong", "--json"))
    assert (found["silver.t"], found["gold.copy"]) == ((2, 1), (2, 1))
    assert shop.rows("gold.copy", "n") == [11, 20, 30, 50]


def test_a_file_that_was_recalled_before_it_was_read_is_restored_by_an_undo(shop):
    load(shop)
    shop.land("id,n / 5,50")
    shop.update("bronze.t")
    assert counted(shop.dq("recall", "003.csv", "--reason", "wrong", "--json"))["gold.copy"] == (0, 0)
    assert counted(shop.dq("recall", "003.csv", "--undo", "--reason", "right", "--json"))["gold.copy"] == (0, 1)


def test_a_table_that_is_blocked_says_so_and_follows_with_the_next_run(shop, instance):
    load(shop, 'expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0)")
    shop.land("id,n / 5,-5")
    assert shop.dq("run").status == 1
    for how in (["--dry-run"], ["--reason", "wrong"]):
        result = shop.dq("recall", "002.csv", *how, "--json")
        assert (result.status, result.tables["gold.copy"]["status"]) == (1, "blocked")
    shop.discard("id = 5")
    assert "deleted" in shop.dq("run").out
    assert shop.rows("gold.copy", "n") == [10, 20, 30]


def test_a_mistake_changes_nothing(shop):
    load(shop)
    assert shop.dq("recall", "002.csv", "--json").json["code"] == "reason_needed"
    assert shop.dq("recall", "other.csv", "--reason", "wrong", "--json").json["code"] == "unknown_delivery"
    assert shop.start().lake.state("bronze.t").checkpoint.batch == 2


@pytest.mark.local_lake("from S3, the copy is in the process's own folder")
def test_the_copy_of_a_preview_that_was_killed_goes_with_the_next_run(shop):
    load(shop)
    worker = Worker(shop.root, Command("preview", "002.csv"), dies_at=1)
    assert worker.finish() == -signal.SIGKILL
    assert (shop.lake / "_dq/staging/bronze.t").exists()
    assert {one.status for one in shop.update().values()} == {"unchanged"}
    assert not (shop.lake / "_dq/staging/bronze.t").exists()


def test_dagster_and_the_next_run_notice_a_recall_that_has_reached_only_bronze(shop, instance):
    load(shop)
    assert shop.dq("run").status == 0
    worker = Worker(shop.root, Command("recall", "002.csv"), waits_at=committed("bronze.t"))
    assert worker.reaches(committed("bronze.t"))
    worker.kill()
    worker.finish()
    assert shop.dq("run", "bronze.t").status == 0
    assert not is_in_sync(instance, "silver.t", "bronze.t")
    assert shop.dq("run").status == 0
    assert (shop.rows("gold.by_id", "n"), is_in_sync(instance, "silver.t", "bronze.t")) == ([10, 20, 30], True)


def test_a_correction_leaves_the_tables_downstream_stale_until_the_next_run(shop, instance):
    load(shop)
    project = dq.open_project(shop.root)
    project.run()
    assert project.correct("silver.t", "id = 1", "n = n + 1", dry_run=True).corrected == 1
    result = shop.dq("correct", "silver.t", "--where", "id = 1", "--set", "n = n + 1", "--reason", "a slip", "--json")
    assert (result.json["corrected"], is_in_sync(instance, "gold.by_id", "silver.t")) == (1, False)
    project.run()
    assert shop.rows("gold.copy", "n") == shop.rows("gold.by_id", "n") == [11, 21, 30, 40]


def test_each_change_has_a_job(shop, instance):
    load(shop)
    assert launch(shop, instance, "recall", recall={"delivery": "002.csv", "reason": "", "dry_run": True}).success
    assert launch(shop, instance, "recall", recall={"delivery": "002.csv", "reason": "wrong", "user": "Ann"}).success
    mend = {"table": "silver.t", "where": "id = 1", "set": ["n = 11"], "reason": "a slip"}
    assert launch(shop, instance, "correct", correct=mend).success
    assert (shop.rows("gold.by_id", "n"), is_in_sync(instance, "silver.t", "bronze.t")) == ([11, 20, 30], True)
    shop.declare(
        "@dq.table(name='silver.u', schema='id INT, n INT', keys='id')\ndef u(): return 'SELECT * FROM bronze.t'"
    )
    assert not launch(shop, instance, "update").success
    assert launch(shop, instance, "rename", rename={"old": "silver.t", "new": "silver.u", "reason": "clearer"}).success
    assert launch(shop, instance, "drop", drop={"table": "gold.copy", "reason": "unused"}).success
    shop.update(full_refresh=True)
    assert shop.rows("silver.u", "n") == [11, 20, 30]
    assert {("recall", "wrong"), ("rename", "clearer"), ("drop", "unused")} <= set(shop.audit_log("action reason"))


def test_the_sensitive_values_of_a_correction_are_not_stored_or_shown(shop, instance):
    shop.silver(schema="id INT, email STRING", sensitive=["email"])
    shop.land("id,email / 1,ann@example.com")
    shop.update()
    mend = {"table": "silver.t", "where": "email = 'ann@example.com'", "set": ["email = 'bea@example.com'"]}
    assert (
        "example"
        not in shop.dq("correct", "silver.t", "--where", mend["where"], "--set", *mend["set"], "--preview").out
    )
    result = launch(shop, instance, "correct", correct=mend | {"reason": "a slip"})
    assert (result.success, shop.rows("silver.t", "email")) == (True, ["bea@example.com"])
    assert "example" not in str([instance.get_run_by_id(result.run_id).run_config, instance.all_logs(result.run_id)])
    assert files_with(shop.lake / "system", "bea@example.com") == []
