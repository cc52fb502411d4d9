"""What only a table on a cluster does. `--engine spark` puts the other tests of behaviour to it."""

import json
import math
import random
import shutil
import subprocess
import sys
from collections import Counter

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from dq_assets.engines.spark.session import Cluster
from dq_assets.examples.templates import create_project
from dq_assets.pipeline.integrity import checksums
from dq_assets.pipeline.integrity.checksums import checksum_of_kept
from dq_assets.storage.delta.table import Snapshot
from dq_assets_tests.projects import SHARED_DATA, Shop, counts, failures, fates
from dq_assets_tests.receivers import free_port
from dq_assets_tests.services.sail_server import SailServer
from dq_assets_tests.services.storages import new_address
from dq_assets_tests.test_docs import blocks

TIMES = ("_ingested_at", "_quarantined_at", "_closed_at", "_reopened_at")
LEDGER = "table_name batch kind source_rows filtered rows_in written dropped quarantined superseded replaced deleted"


def contents(shop):
    """Every table and quarantine with its types, and the logs, less the times."""
    tables = [name for table in shop.start().project.stored for name in (table.name, table.quarantine_name)]
    found = {
        name: Counter(repr({k: v for k, v in sorted(row.items()) if k not in TIMES}) for row in shop.rows(name))
        for name in tables
    }
    types = {name: sorted(one.to_json() for one in shop.delta(name).schema().fields) for name in tables}
    metrics = shop.rows("system.expectation_metrics", "table_name batch name passed failed")
    return found, types, shop.rows("system.ledger", f"{LEDGER} quarantine_changes"), metrics


def retail_days(folder):
    """The public files where they are at hand, and else some of the same shape."""
    if SHARED_DATA.is_dir():
        return sorted((SHARED_DATA / "online-retail/by-day").glob("*.csv"))
    draw, days = random.Random(1), []
    for day in range(1, 7):
        lines = [
            f'{draw.choice(["", "", "C"])}{536000 + n // 5},{22000 + n % 40},"MUG, RED",{draw.randint(-1, 30)},'
            f"2010-12-{day:02} 08:{n % 60:02}:00,{draw.randint(0, 40) / 4},{draw.choice(['', '17850.0'])},"
            f"{draw.choice(['France', 'United Kingdom'])}"
            for n in range(500)
        ]
        header = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"
        days.append(folder / f"2010-12-{day:02}.csv")
        days[-1].write_text("\n".join([header, *lines, ""]))
    return days


def test_the_retail_example_gives_the_same_tables_on_each_engine_and_storage(spark, s3, tmp_path):
    days, found = retail_days(tmp_path), []
    for at, (engine, storage) in enumerate((e, s) for e in ("duckdb", spark) for s in ("lake", new_address())):
        create_project(root := tmp_path / str(at), "retail")
        shop = Shop(root, engine=engine, storage=storage)
        for half in (days[: len(days) // 2], days[len(days) // 2 :]):
            for day in half:
                shutil.copyfile(day, root / "landing/retail" / day.name)
            assert shop.update()["silver.retail"].counts.quarantined > 0
        assert shop.differences() == []
        found.append(contents(shop))
    assert all(one == found[0] for one in found[1:])
    assert found[0][0]["gold.daily_revenue"].total() >= len(days)


def test_a_table_changes_engine_between_batches(spark, tmp_path):
    """Each step runs on the other engine than the last, in one lake, and on DuckDB in the other."""
    view = """
        @dq.materialized_view(name="gold.v", partition_cols="city", engine=%r)
        @dq.expect_or_quarantine("small", "total < 100")
        def v(): return "SELECT city, sum(n) AS total FROM silver.t GROUP BY city"
    """
    steps = [
        lambda shop: (shop.land("id,at,n,city / 1,1,5,Köln / 2,1,x,a b/c / 3,1,-1, / 4,1,500,Rio"), shop.update()),
        lambda shop: (shop.land("id,at,n,city / 1,2,6,Köln / 1,0,7,Köln / 5,1,8,100% / 6,1,y,Rio"), shop.update()),
        lambda shop: (shop.repair("id = 2", "n = 9"), shop.replay(), shop.update()),
        lambda shop: (shop.land("id,at,n,city,more / 5,2,1,a b/c,m / 7,1,2,,m"), shop.discard("id = 6"), shop.update()),
        lambda shop: (shop.repair("id = 3", "n = 1"), shop.replay(), shop.update()),
        lambda shop: shop.update(full_refresh=True),
    ]
    found = []
    for name, engines in (("same", ["duckdb"] * 2), ("first", [spark, "duckdb"]), ("second", ["duckdb", spark])):
        shop, stages = Shop(tmp_path / name), []
        for step, engine in zip(steps, engines * 3, strict=True):
            options = {"keys": "id", "sequence_by": "at", "partition_cols": "city", "on_new_columns": "add"}
            rule, schema = 'expect_or_quarantine("positive", "n > 0")', "id INT, at INT, n INT, city STRING"
            shop.silver(rule, more=view % engine, schema=schema, engine=engine, **options)
            step(shop)
            stages.append(contents(shop)[:2])
        assert shop.differences() == []
        found.append(stages)
    assert found[1] == found[0] and found[2] == found[0]
    assert shop.rows("silver.t", "id n") == [(1, 6), (2, 9), (3, 1), (4, 500), (5, 1), (7, 2)]


def test_a_cluster_reads_files_of_every_type_from_both_engines_in_any_zone(spark, tmp_path):
    query = (
        "SELECT id, ts, array(ts) AS times, named_struct('at', ts, 'n', 1) AS pair, map('k', day) AS days, "
        "CAST(id AS TINYINT) AS tiny, CAST(id AS DECIMAL(4,2)) AS exact, left(day, 4) AS year FROM silver.typed"
    )
    more = """
        @dq.table("silver.typed", schema="id INT, ts TIMESTAMP, day STRING")
        def typed(): return "SELECT * FROM bronze.t"
        @dq.materialized_view("gold.v")
        def v(): return "SELECT id, hour(ts) AS a, hour(times[0]) AS b, hour(pair.at) AS c, days, year FROM silver.t"
    """
    for batch, engine in enumerate([spark, "duckdb", spark, spark]):
        shop = Shop(tmp_path, engine=engine, timezone="Europe/Berlin")
        shop.silver(query=query, more=more)
        shop.write(f"landing/{batch}.csv", f"id,ts,day\n{batch},2025-07-01 12:00,2025-07-01\n")
        shop.update()
        assert shop.rows("gold.v", "id a b c year") == [(id, 12, 12, 12, "2025") for id in range(batch + 1)]
        assert batch != 2 or shop.dq("maintain").status == 0


def test_the_pages_example(spark, shop):
    for _, title, text in blocks("docs/operations/scale.md#run-tables-on-spark"):
        if title:
            shop.write(title, text.replace("sc://127.0.0.1:50051", spark))
    shop.land("order_id,amount / 1,2.50 / 2,-1 / 3,4", "landing/orders")
    assert counts(shop.update()["silver.orders"]) == {"rows_in": 3, "written": 2, "quarantined": 1}
    assert shop.rows("gold.total", "amount") == [6.5]


def test_a_change_of_engine_alone_is_no_reason_to_update(spark, shop):
    more = '@dq.materialized_view(name="gold.v")\ndef v(): return "SELECT count(*) AS n FROM silver.t"'
    shop.silver(more=more)
    shop.land("a / 1")
    shop.update()
    assert {one.status for one in Shop(shop.root, engine=spark).update().values()} == {"unchanged"}


@pytest.mark.parametrize("storage", ["local", "s3"])
def test_but_for_their_checksum_only_samples_of_the_rows_reach_the_client(spark, s3, tmp_path, monkeypatch, storage):
    shop = Shop(tmp_path, engine=spark, storage="lake" if storage == "local" else new_address())
    rules = ['expect_or_quarantine("a", "id % 10 > 0")', 'expect_or_drop("b", "id % 10 > 1")']
    rules += ['expect_or_quarantine("c", dq.unique("secret"))']
    shop.silver(*rules, schema="id INT, n INT, secret STRING", keys="id")
    seen, read, scan = [], Cluster.read, Snapshot._scan

    def watched_read(*arguments):
        seen.append(str((rows := read(*arguments)).to_pylist()))
        return rows

    def watched_scan(*arguments):
        for rows in scan(*arguments):
            seen.append(str(rows.to_pylist()))
            yield rows

    def unwatched_checksum(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Snapshot, "_scan", scan)
            return checksum_of_kept(*arguments)

    for batch in range(2):
        shop.land("id,n,secret / " + " / ".join(f"{id},{batch},secret-{id}" for id in range(1000)))
        shop.update("bronze.t")
        with monkeypatch.context() as patch:
            patch.setattr(Cluster, "read", watched_read)
            patch.setattr(Snapshot, "_scan", watched_scan)
            patch.setattr(checksums, "checksum_of_kept", unwatched_checksum)
            outcome = shop.update("silver.t")["silver.t"]
        assert counts(outcome) == {"rows_in": 1000, "written": 800, "dropped": 100, "quarantined": 100} | (
            {"replaced": 800} if batch else {}
        )
    # Five for each of the two rules that failed, in each batch; and the bounds by which stored files are skipped.
    assert "".join(seen).count("secret-") == 5 * 2 * 2 + 2
    assert (set(shop.rows("silver.t", "n")), len(shop.held()), shop.differences()) == ({1}, 200, [])


def test_a_merge_writes_again_only_the_files_that_it_touches(spark, shop):
    shop.silver(schema="id INT, n INT", keys="id", engine=spark)
    for lines in ("1,0 / 2,0", "3,0 / 4,0"):
        shop.land(f"id,n / {lines}")
        before = set(shop.delta("silver.t").file_uris()) if "3" in lines else None
        shop.update()
    shop.land("id,n / 3,1")
    shop.update()
    assert before < set(shop.delta("silver.t").file_uris())
    assert shop.rows("silver.t", "id n") == [(1, 0), (2, 0), (3, 1), (4, 0)]


def test_many_rows_in_many_tasks_get_the_same_ids_and_fates(spark, tmp_path):
    found, size = [], 60_000
    for engine in ("duckdb", spark):
        shop = Shop(tmp_path / engine[:2], engine=engine)
        query = "SELECT id * 2 + half AS id, tag FROM bronze.t LATERAL VIEW explode(array(0, 1)) AS half"
        rules = 'expect_or_quarantine("once", dq.unique("id"))', 'expect_or_drop("tagged", "tag <> \'3\'")'
        shop.silver(*rules, query=query, ingest={"on_duplicate_file": "load"})
        for part in range(3):
            ids = [(part * size + n) * 7919 % (3 * size - 5000) for n in range(size)]
            shop.land_parquet(id=ids, tag=[str(one % 50) for one in ids])
            shop.update("bronze.t")
        outcome = shop.update()["silver.t"]
        rows = pa.table(shop.delta("silver.t").scan(["id", "_source_row_id", "_row_id"])).sort_by("id")
        found.append(
            (counts(outcome), failures(outcome), rows.select([0, 1]).to_pydict(), shop.held("id _source_row_id"))
        )
        assert len(rows["_row_id"].unique()) == rows.num_rows
    assert found[1] == found[0] and found[0][0]["quarantined"] == 9800


def test_the_log_has_no_value_of_a_sensitive_column_and_bounds_of_the_others(spark, shop):
    shop.silver('expect_or_quarantine("a", "id > 1")', schema="id INT, mail STRING", sensitive="mail", engine=spark)
    shop.land("id,mail / 1,ann@example.com / 2,bob@example.com / 3,")
    shop.update()
    logs = [
        file.read_text() for one in ("silver/t", "quarantine/silver_t") for file in (shop.lake / one).rglob("*.json")
    ]
    assert logs and "example.com" not in "".join(logs)
    [file] = pa.table(shop.delta("silver.t").get_add_actions(flatten=True)).to_pylist()
    assert (file["min.id"], file["max.id"], file["null_count.id"], file["num_records"]) == (2, 3, 0, 2)


def test_nan_is_neither_skipped_nor_taken_for_its_neighbours_value(spark, shop):
    """Parquet's bounds leave it out."""
    more = "@dq.materialized_view('gold.v', engine=%r)\ndef v(): return 'SELECT id FROM silver.t WHERE f > 100'"
    shop.silver('expect("number", "NOT isnan(f)")', keys="id", engine=spark, more=more % spark)
    shop.land_parquet(id=[1, 2, 3], f=[math.nan, 7.0, 7.0])
    assert failures(shop.update()["silver.t"]) == {"number": 1}
    shop.land_parquet(id=[3], f=[8.0])
    shop.update()
    assert (repr(shop.rows("silver.t", "id f")), shop.rows("gold.v", "id")) == ("[(1, nan), (2, 7.0), (3, 8.0)]", [1])


def test_a_cluster_that_misreads_nan_is_given_no_floats(s3, shop, tmp_path):
    with SailServer(tmp_path, s3.environment, SAIL_EXECUTION__COLLECT_STATISTICS="true") as server:
        shop.silver(schema="a INT", engine=server.address)
        shop.land("a / 1")
        assert counts(shop.update()["silver.t"])["written"] == 1
        shop.silver(schema="a DOUBLE", engine=server.address)
        error = shop.run(full_refresh=True)["silver.t"].error
    assert error.exit_status == 3 and "SAIL_EXECUTION__COLLECT_STATISTICS=false" in str(error)


def test_zero_is_one_key_whatever_its_sign(spark, shop):
    shop.silver(keys="f", engine=spark)
    for zeros in ([0.0, -0.0], [0.0], [-0.0]):
        shop.land_parquet(f=zeros, n=[len(list(shop.root.glob("landing/*")))] * len(zeros))
        shop.update()
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([2], [])


def test_a_filter_holds_text_that_does_not_convert_and_names_a_value_that_stops_it(spark, shop):
    shop.silver(query="SELECT * FROM bronze.t WHERE id <> '0' AND 7 / CAST(q AS INT) > 1", engine=spark)
    shop.land("id,q / 0,none / 1,many")
    shop.update()
    assert shop.held("id") == ["1"]
    shop.land("id,q / 2,0")
    error = shop.run()["silver.t"].error
    assert error.exit_status == 1 and "7.0 is divided by zero" in str(error)


def test_a_cluster_that_is_down_is_exit_status_3_and_loses_nothing(s3, shop, tmp_path):
    server = SailServer(tmp_path, s3.environment)
    shop.silver('expect_or_quarantine("a", "a > 1")', schema="a INT", engine=server.address)
    shop.land("a / 1 / 2")
    down = shop.dq("run")
    assert down.status == 3 and f"The engine {server.address} did not answer" in " ".join(down.err.split())
    checked = shop.dq("validate")
    assert checked.status == 0 and "was not tried there" in " ".join((checked.out + checked.err).split())
    with server:
        assert shop.dq("run").status == 0
    assert (shop.rows("silver.t", "a"), shop.held("a"), shop.differences()) == ([2], [1], [])


@pytest.mark.parametrize("writes", [1, 2, 3])
def test_a_cluster_that_dies_in_a_batch_loses_nothing(s3, shop, tmp_path, monkeypatch, writes):
    """It writes the judged rows, then the held ones, and then the good ones."""
    with SailServer(tmp_path, s3.environment) as server:
        shop.silver('expect_or_quarantine("a", "a > 1")', schema="a INT", engine=server.address)
        shop.land("a / 1 / 2")
        write, calls = Cluster.write, []

        def dying(*arguments, **options):
            calls.append(None)
            if len(calls) == writes:
                server.kill()
                server.start()
            return write(*arguments, **options)

        monkeypatch.setattr(Cluster, "write", dying)
        assert shop.run()["silver.t"].error.exit_status == 3
        shop.update()
    assert (shop.rows("silver.t", "a"), shop.held("a"), shop.differences()) == ([2], [1], [])
    assert list((shop.lake / "_dq/staging").iterdir()) == []


@pytest.mark.parametrize(("nth", "change"), [(1, "twice"), (1, "lost"), (2, "lost"), (3, "twice")])
def test_files_that_a_cluster_repeats_or_loses_are_never_committed(spark, shop, monkeypatch, nth, change):
    shop.silver('expect_or_quarantine("a", "a > 1")', schema="a INT", engine=spark)
    shop.land("a / 1 / 2")
    write, calls = Cluster.write, []

    def faulty(*arguments, **options):
        calls.append(files := write(*arguments, **options))
        if len(calls) != nth:
            return files
        return (
            [*files, *(shutil.copy(one, one.with_name(f"x{one.name}")) for one in files)] if change == "twice" else []
        )

    monkeypatch.setattr(Cluster, "write", faulty)
    error = shop.run()["silver.t"].error
    assert (error.exit_status, "nothing was committed" in str(error), shop.rows("silver.t")) == (3, True, [])


def test_a_cluster_that_cannot_read_the_lake_says_so(s3, tmp_path):
    with SailServer(tmp_path, s3.environment | {"AWS_SECRET_ACCESS_KEY": "another secret"}) as server:
        shop = Shop(tmp_path / "shop", engine=server.address, storage=new_address())
        shop.silver()
        shop.land("a / 1")
        error = shop.run()["silver.t"].error
    assert error.exit_status == 3 and f"cannot read {shop.lake}/_dq/staging. Give it S3 settings too" in str(error)


def test_a_token_is_in_no_message_and_not_in_the_lake(shop):
    shop.silver(engine=f"sc://127.0.0.1:{free_port()}/;token=hunter2")
    shop.land("a / 1")
    result = shop.dq("run")
    assert result.status == 3 and "hunter2" not in result.out + result.err + str(shop.rows("system.event_log"))


def test_validation_tries_the_sql_on_the_cluster_and_writes_nothing(spark, shop):
    query = "SELECT explode((SELECT collect_list(b.a) FROM bronze.t b WHERE b.a = t.a)) FROM bronze.t t"
    shop.declare(f"@dq.materialized_view(name='gold.v', engine={spark!r})\ndef v(): return {query!r}")
    shop.land("a / 1")
    result = shop.dq("validate")
    assert result.status and f"The query of gold.v failed on {spark}" in " ".join(result.err.split())
    assert not shop.lake.exists()


def test_the_command_runs_a_sql_pipeline_and_ends(spark, shop):
    """Under `python -c`, as Dagster starts its processes, and with Pandera, which imports PySpark too."""
    shop.write("pipelines/a.py", "import pandera.pandas\nimport dq_assets as dq\ndq.ingest('bronze.t', 'landing')")
    shop.write(
        "pipelines/b.sql",
        "CREATE OR REFRESH STREAMING TABLE silver.t (a INT, CONSTRAINT big EXPECT (a > 1) ON VIOLATION QUARANTINE ROW) "
        f"TBLPROPERTIES ('dq.engine' = '{spark}') AS SELECT * FROM STREAM(bronze.t)",
    )
    shop.land("a / 1 / 2")
    command = [sys.executable, "-c", "from dq_assets.cli.app import main; main()", "run", "--json"]
    done = subprocess.run(command, cwd=shop.root, capture_output=True, text=True, timeout=120, check=True)
    assert [table["written"] for table in json.loads(done.stdout)["tables"]] == [2, 1] and "arning" not in done.stderr
    assert "part-cluster-" in DeltaTable(shop.lake / "silver/t").file_uris()[0]
    shop.repair("a = 1", "a = 3")
    assert fates(shop.replay()) == {"replayed": 1}
