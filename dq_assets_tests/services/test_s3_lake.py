"""Locks, staging and upkeep, where S3 differs from a disk."""

import json
import signal
import threading
from datetime import timedelta
from types import SimpleNamespace

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.alerts.runs_in_progress import should_wait, under_way
from dq_assets.maintenance import upkeep
from dq_assets.storage.files import copy_file, stands, withdraw, write_durably
from dq_assets.storage.lake import Busy, Lake
from dq_assets.storage.s3 import leases
from dq_assets.storage.s3.leases import LockLost
from dq_assets.storage.s3.paths import S3Path
from dq_assets.storage.staging import Attempt, recover_commit
from dq_assets.storage.system_tables import SCHEMAS
from dq_assets_tests.folders import write_file
from dq_assets_tests.pipeline.cases import CASES, UPDATE
from dq_assets_tests.pipeline.workers import STAGED, Worker
from dq_assets_tests.projects import Shop, files_with

PATIENCE = 60


def is_free(shop, name):
    try:
        with Lake(shop.lake).lock(name, wait=False):
            return True
    except Busy:
        return False


def until(condition):
    return any(condition() or threading.Event().wait(0.1) for _ in range(10 * PATIENCE))


def test_a_lock_is_kept_for_many_times_its_lease_and_is_then_free_at_once(s3_shop, proxy, monkeypatch):
    proxy.use(monkeypatch)
    lake, seen = Lake(s3_shop.lake), []

    def has_been_renewed_often():
        seen.append(is_free(s3_shop, "silver.t"))
        return sum(one.is_write and one.key.endswith("silver.t.lock") for one in proxy.requests) > 12

    with lake.lock("silver.t"), lake.lock("silver.t", wait=False):
        assert until(has_been_renewed_often) and not any(seen)
    assert is_free(s3_shop, "silver.t")


def test_of_many_who_want_a_lock_one_has_it_at_a_time(s3_shop, monkeypatch):
    monkeypatch.setenv("DQ_LEASE_SECONDS", "60")
    lake, counter = Lake(s3_shop.lake), write_file(s3_shop.lake / "counter", "0")

    def count():
        for _ in range(5):
            with lake.lock("silver.t"):
                counter.write_text(str(int(counter.read_text()) + 1))

    threads = [threading.Thread(target=count) for _ in range(6)]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert counter.read_text() == "30"


def test_one_who_looks_just_once_takes_the_lock_of_a_process_that_died(s3_shop):
    write_file(s3_shop.lake / "_dq/locks/silver.t.lock", json.dumps({"holder": "gone", "seconds": 2}))
    write_file(s3_shop.lake / "_dq/locks/gold.g.lock", json.dumps({"holder": "slow", "seconds": 3600}))
    assert until(lambda: leases._first_seen.clear() or is_free(s3_shop, "silver.t"))
    assert not is_free(s3_shop, "gold.g")


def test_a_lock_runs_out_on_a_server_whose_clock_tells_nothing(s3_shop, proxy, monkeypatch):
    def without_date(request):
        answer = proxy.forward(request)
        answer.headers.pop("Date")
        return answer

    proxy.meddle = without_date
    proxy.use(monkeypatch)
    write_file(s3_shop.lake / "_dq/locks/silver.t.lock", json.dumps({"holder": "gone", "seconds": 1}))
    assert not is_free(s3_shop, "silver.t") and until(lambda: is_free(s3_shop, "silver.t"))


def test_one_who_has_lost_a_lock_writes_nothing_under_it(s3_shop):
    s3_shop.silver()
    s3_shop.land("n / 1")
    s3_shop.update()
    lake, marker = Lake(s3_shop.lake), write_file(s3_shop.lake / "_dq/erasure.json", "the winner's")
    with pytest.raises(LockLost), lake.lock("silver.t"):
        lock = write_file(s3_shop.lake / "_dq/locks/silver.t.lock", '{"holder": "another", "seconds": 60}')
        for write in (
            lambda: withdraw(marker),
            lambda: write_durably(marker, b"stale"),
            lambda: lake.log("system.ledger", [{"batch": 99}]),
            lambda: lake.keep("system.alerts", [{"id": "stale"}]),
            lambda: lake.open("silver.t").committing().__enter__(),
        ):
            with pytest.raises(LockLost, match="raise DQ_LEASE_SECONDS"):
                write()
    assert (marker.read_text(), json.loads(lock.read_text())["holder"]) == ("the winner's", "another")
    assert s3_shop.rows("system.ledger", "batch") == [1, 1] and not (s3_shop.lake / "system/alerts").exists()
    withdraw(marker)
    assert not stands(marker)


def test_an_append_by_another_program_does_not_fail_an_update(s3_shop):
    CASES["append"].prepare(s3_shop)
    worker = Worker(s3_shop.root, UPDATE, waits_at=STAGED)
    assert worker.reaches(STAGED)
    theirs = pa.table({"n": pa.array([99], pa.int32())})
    write_deltalake(s3_shop.delta("silver.t"), theirs, mode="append", schema_mode="merge")
    worker.release()
    assert (worker.finish(), s3_shop.rows("silver.t", "n")) == (0, [1, 2, 4, 10, 99])


def test_a_table_that_was_opened_stays_at_its_version_while_the_same_process_writes(s3_shop):
    lake = Lake(s3_shop.lake)
    lake.log("system.ledger", [{"batch": 1}], once=("silver.t", 1))
    pinned = lake.open("system.ledger")
    lake.log("system.ledger", [{"batch": 2}], once=("silver.t", 2))
    assert [
        (one.read().num_rows, one.app_transaction("dq.silver.t")) for one in (pinned, lake.open("system.ledger"))
    ] == [
        (1, 1),
        (2, 2),
    ]


def test_a_run_is_under_way_until_it_ends_or_its_marker_runs_out(s3_shop):
    lake = Lake(s3_shop.lake)
    with under_way(lake):
        assert should_wait(lake)
    assert not should_wait(lake)
    write_file(lake.under_way("1-killed.run"), json.dumps({"holder": "gone", "seconds": 1}))
    assert until(lambda: not should_wait(lake)) and not list(lake.under_way("").iterdir())


def test_the_rows_that_a_killed_process_left_on_its_disk_go_with_the_next(s3_shop, tmp_path):
    s3_shop.silver('expect_or_quarantine("short", "length(name) < 4")')
    s3_shop.land("name / quillfeather")
    s3_shop.update("bronze.t")
    (disk := tmp_path / "disk").mkdir()
    worker = Worker(s3_shop.root, UPDATE, waits_at=STAGED, environment={"TMPDIR": str(disk)})
    assert worker.reaches(STAGED)
    worker.kill()
    assert worker.finish() == -signal.SIGKILL and files_with(disk, "quillfeather")
    assert Worker(s3_shop.root, UPDATE, environment={"TMPDIR": str(disk)}).finish() == 0
    assert (files_with(disk, "quillfeather"), s3_shop.held("name")) == ([], ["quillfeather"])


@pytest.mark.parametrize("size", [10, 130 << 20])
def test_a_cluster_s_file_is_copied_on_the_server_and_its_folder_goes_with_the_attempt(
    s3_shop, proxy, monkeypatch, size
):
    s3_shop.silver()
    run, table = s3_shop.on()
    content, copy = b"0123456789" * (size // 10), run.lake.path("silver.t") / "k=a b/part.parquet"
    with run.lake.lock("silver.t"):
        written = write_file(Attempt(run.lake, table).shared / "good/part.parquet", content)
        with monkeypatch.context() as patch:
            proxy.use(patch)
            copy_file(written, copy)
        recover_commit(run.lake, table)
    parts = [request for request in proxy.requests if not request.is_of_a_lock]
    assert "GET" not in {one.method for one in parts} and sum(len(one.body) for one in parts) < 1000
    assert any("partNumber=2" in one.target for one in parts) == (size > 10)
    assert (copy.read_bytes() == content, written.exists()) == (True, False)


def test_maintenance_keeps_a_week_whatever_is_asked_and_then_removes_what_is_older(s3_shop, monkeypatch):
    s3_shop.silver(schema="n INT, p STRING", partition_cols="p")
    for n in (1, 2):
        s3_shop.land(f"n,p / {n},a b%")
        s3_shop.update()
    folder, stray = s3_shop.lake / "silver/t", write_file(s3_shop.lake / "silver/t/part-9.parquet", "left")
    assert "those of the last 7 d stay" in "".join(s3_shop.dq("maintain", "--keep", "0", "--json").json["notes"])
    assert len(list(folder.glob("p=*/*.parquet"))) == 3
    now = upkeep.time.time()
    monkeypatch.setattr(upkeep, "time", SimpleNamespace(time=lambda: now + timedelta(days=8).total_seconds()))
    assert s3_shop.dq("maintain").status == 0
    assert (len(list(folder.glob("p=*/*.parquet"))), len(list(folder.glob("_delta_log/*.json")))) == (1, 1)
    s3_shop.land("n,p / 3,c")
    s3_shop.update()
    assert (s3_shop.rows("silver.t", "n"), s3_shop.differences(), stray.exists()) == ([1, 2, 3], [], False)


def test_a_system_table_that_compacts_itself_removes_its_old_files(s3_shop):
    lake, folder = Lake(s3_shop.lake), s3_shop.lake / "system/usage"
    lake.create(
        "system.usage", SCHEMAS["system.usage"], properties={"delta.deletedFileRetentionDuration": "interval 0 seconds"}
    )
    for rows in range(13):
        lake.keep("system.usage", [{"rows": rows}])
    assert (s3_shop.rows("system.usage", "rows"), len(list(folder.glob("*.parquet")))) == (list(range(13)), 1)


@pytest.mark.parametrize("prefix", ["", "/a shop's {d*ta}#1/é+=?/lake/"])
def test_a_lake_may_be_a_whole_bucket_or_have_an_odd_name(s3, shop, prefix):
    s3.client().create_bucket(Bucket=(bucket := f"odd-{len(prefix)}"))
    shop = Shop(shop.root, storage=f"s3://{bucket}{prefix}")
    CASES["merge"].prepare(shop)
    UPDATE.perform(shop.root)
    CASES["merge"].verify(shop)
    assert {file.relative_to(shop.lake).parts[0] for file in S3Path(bucket).rglob("*")} == {
        *("_dq", "bronze", "silver", "quarantine", "system")
    }
