import os

import pytest

from dq_assets.errors import ProjectError
from dq_assets.storage.files import copy_file
from dq_assets_tests.folders import remove_tree, write_file


def test_lost_bookkeeping_is_rebuilt_from_the_ledger(shop):
    shop.silver()
    shop.land("n / 1")
    shop.update()
    remove_tree(shop.lake / "_dq")
    shop.land("n / 2")
    shop.update()
    assert shop.rows("silver.t", "n _row_id") == [("1", 1), ("2", 2)]


def test_a_newer_lake_is_refused(shop):
    shop.silver()
    write_file(shop.lake / "_dq/format.json", '{"format_version": 5}')
    with pytest.raises(ProjectError, match="Upgrade dq-assets"):
        shop.run()


@pytest.mark.local_lake("it names a folder")
def test_a_path_that_delta_rs_cannot_use_is_refused(shop):
    shop.silver()
    shop.write("dq.yaml", "name: shop\nstorage: lake[1]")
    with pytest.raises(ProjectError, match="Rename that folder"):
        shop.run()


def test_the_tables_are_plain_delta(shop):
    shop.silver('expect_or_quarantine("positive", "n > 0")', schema="n INT, at TIMESTAMP")
    shop.land("n,at / 1,2025-01-01 10:00:00")
    shop.update()
    for name in ("bronze.t", "silver.t", "quarantine.silver_t", "system.ledger", "system.event_log"):
        protocol = shop.delta(name).protocol()
        assert (protocol.min_reader_version, protocol.min_writer_version) == (1, 2)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot keep a process to one core")
def test_one_core_is_enough(shop, monkeypatch):
    shop.silver()
    shop.land("n / 1")
    monkeypatch.delenv("TOKIO_WORKER_THREADS", raising=False)
    code = """
        import os, pathlib, signal, sys
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        signal.alarm(120)
        from dq_assets.declare.loader import load_project
        from dq_assets.pipeline.runner import update_table
        from dq_assets.pipeline.runs import Request, Run
        run = Run.start(load_project(pathlib.Path(sys.argv[1])))
        print(*(update_table(run, table, Request()).status for table in run.project.stored))
    """
    assert shop.spawn(code).communicate()[0] == "updated updated\n"


def test_a_write_gives_way_to_the_scan_that_feeds_it(shop, monkeypatch):
    """With one thread the scan is always queued behind the write. With more, that happens once in some thousands."""
    monkeypatch.setenv("TOKIO_WORKER_THREADS", "1")
    code = """
        import pathlib, signal, sys, time
        import pyarrow as pa
        from dq_assets.storage.delta.table import Snapshot
        signal.alarm(120)
        rows = pa.table({"n": range(40_000)})
        source, target = (Snapshot.create(pathlib.Path(sys.argv[1], name), rows.schema) for name in "st")
        source.append(rows.schema, rows.to_batches(), {})

        def once_the_write_waits():
            time.sleep(0.2)
            yield from source.scan()

        target.append(rows.schema, once_the_write_waits(), {})
        target.upsert(rows.schema, once_the_write_waits(), {}, ["n"])
        print(target.row_count, len(target.files))
    """
    assert shop.spawn(code).communicate()[0] == "40000 1\n"


@pytest.mark.local_lake("a lake on S3 needs boto3")
def test_a_local_project_does_not_import_the_s3_extra(shop):
    shop.silver()
    shop.land("n / 1")
    code = """
        import pathlib, sys
        from dq_assets.declare.loader import load_project
        from dq_assets.pipeline.runner import update_table
        from dq_assets.pipeline.runs import Request, Run
        run = Run.start(load_project(pathlib.Path(sys.argv[1])))
        print(*(update_table(run, table, Request()).status for table in run.project.stored), "botocore" in sys.modules)
    """
    assert shop.spawn(code).communicate()[0] == "updated updated False\n"


def test_a_copy_within_the_lake_outlasts_its_source(shop):
    source, target = write_file(shop.lake / "_dq/staging/t/1/part.parquet", "rows"), shop.lake / "s/t/k=1/part.parquet"
    copy_file(source, target)
    source.unlink()
    assert target.read_bytes() == b"rows"
    with pytest.raises(FileNotFoundError):
        copy_file(source, target.with_name("other.parquet"))
