"""Tables whose query is a PySpark DataFrame, which is translated for the columns that its inputs have."""

import os
from unittest import mock

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.erasure.forget import forget
from dq_assets.errors import ProjectError
from dq_assets.operations.event_hooks import call_hooks
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.testing import run_table
from dq_assets_tests.projects import counts, files_with

PRELUDE = 'import dlt, dq_assets as dq\ndq.ingest("bronze.t", "landing"); from pyspark.sql import functions as F\n'


def declare(shop, code):
    shop.declare(code, PRELUDE)


def own_columns(shop, name):
    return [one.name for one in shop.delta(name).schema().fields if not one.name.endswith(("_id", "_source_file"))]


def test_rows_are_held_repaired_and_replayed_and_a_new_column_flows_on(shop):
    declare(
        shop,
        """
        @dlt.view
        def upper(): return spark.readStream.table("bronze.t").withColumn("city", F.upper("city"))
        @dq.table(name="silver.t")
        @dq.expect_or_quarantine("positive", "n > 0")
        @dlt.expect_or_drop("known", "city IS NOT NULL")
        def t(): return dlt.read_stream("upper").withColumn("n", F.col("n").cast("int"))
        @dq.table
        def total(): return spark.table("silver.t").agg(F.sum("n").alias("n"))
        """,
    )
    shop.land("n,city,note / 1,oslo,a / -2,rome,b / 3,,c / x,bern,d")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 4, "written": 1, "dropped": 1, "quarantined": 2}
    shop.repair("n = -2", "n = 2")
    shop.replay()
    shop.land("n,city,note,more / 4,nice,e,new")
    shop.update()
    assert own_columns(shop, "silver.t") == ["n", "city", "note", "more"]
    assert shop.rows("silver.t", "n city more") == [(1, "OSLO", None), (2, "ROME", None), (4, "NICE", "new")]
    assert shop.rows("main.total", "n") == [7]
    assert shop.differences() == []
    assert {outcome.status for outcome in shop.update().values()} == {"unchanged"}


def test_a_body_that_looks_at_columns_runs_again_when_they_change(shop):
    declare(
        shop,
        """
        @dlt.table(name="silver.t")
        def t():
            rows = dlt.read_stream("bronze.t")
            rows = rows.where(rows[rows.columns[0]] != "0")
            return rows.toDF(*[name.lower().replace(" ", "_") for name in rows.columns])
        """,
    )
    shop.land("No,First Name / 1,Ann / 0,Nobody")
    shop.update()
    shop.land("No,First Name,Last Name / 2,Bo,Li")
    shop.update()
    assert shop.rows("silver.t", "no first_name last_name") == [("1", "Ann", None), ("2", "Bo", "Li")]
    assert shop.differences() == []


def test_a_body_may_not_choose_its_inputs_by_the_columns_that_it_finds(shop):
    declare(
        shop,
        """
        dq.ingest("bronze.u", "landing")
        @dlt.table(name="silver.t")
        def t():
            rows = dlt.read_stream("bronze.t")
            return rows.join(dlt.read("bronze.u"), "id") if "id" in rows.columns else rows
        """,
    )
    shop.land("id / 1")
    assert "pipelines/p.py:7: What silver.t reads, or how it reads it, depends on" in str(shop.run()["silver.t"].error)


def test_files_that_are_streamed_and_files_that_are_looked_up(shop):
    declare(
        shop,
        """
        def loaded(folder):
            return spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load(folder)
        @dlt.table
        def sales():
            names = spark.read.option("header", True).csv("names")
            rows = loaded("eu").withColumn("file", F.col("_metadata.file_name"))
            rows = rows.unionByName(loaded("us").withColumn("file", F.lit("us")))
            return rows.join(names, "id", "left").withColumn("_ingested_at", F.lit("now"))
        @dlt.table
        def copy(): return dlt.read_stream("sales")
        @dlt.table
        def in_sql(): return "SELECT * FROM STREAM copy"
        """,
    )
    shop.write("eu/a.csv", "id,n\n1,5\n")
    shop.write("us/a.csv", "n,id\n6,2\n")
    shop.write("names/a.csv", "id,name\n1,Ann\n2,Bo\n")
    shop.update()
    shop.write("names/a.csv", "id,name\n1,Anne\n")
    shop.write("eu/b.csv", "id,n\n1,7\n")
    shop.update()
    assert shop.rows("main.in_sql", "id n name file _ingested_at") == [
        ("1", "5", "Ann", "a.csv", "now"),
        ("1", "7", "Anne", "b.csv", "now"),
        ("2", "6", "Bo", "us", "now"),
    ]
    assert shop.differences() == []


def test_a_sensitive_column_is_followed_to_the_input_that_has_it(shop):
    declare(
        shop,
        """
        dq.ingest("bronze.people", "people")
        @dq.table(name="silver.t", sensitive="contact")
        @dlt.expect("never", "false")
        def t():
            rows = dlt.read_stream("bronze.t").join(dlt.read("bronze.people"), "id")
            return rows.select("id", "n", F.col("email").alias("contact"), F.upper("email").alias("loud"))
        """,
    )
    shop.land("id,n / 1,5")
    shop.write("people/a.csv", "id,email\n1,ann@example.com\n")
    shop.update()
    run, table = shop.on()
    assert [name for name in ("id", "n", "contact", "loud") if name in run.project.sensitive_in(table)] == [
        "contact",
        "loud",
    ]
    assert [file for file in files_with(shop.lake, "ann@example") if "system" in file or ".parquet" not in file] == []


def test_forget_searches_held_lines_for_a_column_that_a_dataframe_renames_to_a_sensitive_one(shop):
    declare(
        shop,
        """
        @dq.table(name="silver.t", sensitive="contact")
        def t(): return dlt.read_stream("bronze.t").withColumnRenamed("email", "contact")
        """,
    )
    shop.land("id,email / 1,ann@example.com / 2,bo@example.com / 3,ann@example.com,too,many / 4,cy@example.com")
    shop.update()
    forget(*shop.on("bronze.t"), "email = 'ann@example.com'", "asked", lambda _: [])
    assert (files_with(shop.lake, "ann@example"), shop.rows("silver.t", "id")) == ([], ["2", "4"])


def test_a_foreign_key_that_a_dataframe_has_renamed_makes_its_parent_sensitive(shop):
    code = """
        dq.ingest("bronze.people", "people")
        dq.ingest("bronze.visits", "visits", sensitive="email")
        @dq.table
        @dq.expect("known", dq.references("who", "bronze.people.login"))
        def t(): return dlt.read_stream("bronze.visits").withColumnRenamed("email", "who")
    """
    declare(shop, code)
    assert shop.start().project.sensitive["bronze.people"].is_known("login")

    declare(shop, code.replace('withColumnRenamed("email", "who")', 'toDF("day", "who")'))
    assert "login" in shop.start().project.sensitive["bronze.people"]
    shop.land("login,plan / ann@example.com,free", "people")
    shop.land("day,email / 1,ann@example.com", "visits")
    shop.update()
    masked = shop.start().project.sensitive["bronze.people"]
    assert masked.is_known("login") and "plan" not in masked


@pytest.mark.slow
def test_a_column_that_only_a_recalled_file_had_makes_no_row_incomplete(shop):
    code = """
        @dlt.table
        def copy(): return "SELECT * FROM STREAM bronze.t"
        @dlt.table
        def whole(): return dlt.read("copy").dropna()
    """
    declare(shop, code)
    shop.land("id / 1")
    wrong = shop.land("id,other / 2,x")
    shop.update()
    recall_deliveries(shop.start(), wrong.name, "wrong", undo=False)
    shop.update()
    assert (shop.rows("main.whole", "id"), shop.differences()) == (["1"], [])
    assert {outcome.status for outcome in shop.update().values()} == {"unchanged"}


def test_a_secret_gets_into_no_error_no_name_and_no_rule(shop, monkeypatch):
    monkeypatch.setenv("API_KEY", "hunter2hunter2")
    code = """
        KEY = dbutils.secrets.get("api", "key")
        def call(_): raise OSError(f"no answer from /v1?key={KEY}")
        spark.udf.register("ask", call, "boolean")
        @dlt.table
        @dlt.expect_or_quarantine("asked", "ask(id)")
        def in_rule(): return dlt.read_stream("bronze.t")
        @dq.table(inputs={"t": "bronze.t"})
        def in_pandas(t): call(t)
        @dlt.table
        def in_name(): return dlt.read("bronze.t").select(F.sha2(F.concat("id", F.lit(KEY)), 256))
    """
    declare(shop, code)
    shop.land("id / 1")
    outcomes = shop.run()
    assert "key=***" in str(outcomes["main.in_pandas"].error) and "an alias" in str(outcomes["main.in_name"].error)
    assert "hunter2" not in str(outcomes) and files_with(shop.lake, "hunter2") == []
    declare(shop, code.replace('"ask(id)"', "f\"id != '{KEY}'\""))
    with pytest.raises(ProjectError, match="in_rule has a secret"):
        shop.start()


def test_a_unit_test_gives_a_dataframe_its_columns(shop):
    declare(shop, '@dlt.table\ndef t(): return dlt.read_stream("bronze.t").withColumn("a", F.upper("a"))')
    result = run_table("main.t", {"bronze.t": [{"a": "x", "b": "y"}]}, project=shop.root)
    assert result.written == [{"a": "X", "b": "y"}]


def test_auto_cdc_leaves_out_the_sequence_and_still_places_a_late_change(shop):
    declare(
        shop,
        """
        dlt.create_streaming_table("users")
        dlt.apply_changes("users", "bronze.t", ["id"], F.col("n"), apply_as_deletes="op = 'D'",
            except_column_list=["op", "n"])
        """,
    )
    shop.land("id,city,op,n / 1,Lyon,I,1 / 2,Oslo,I,2 / 1,,D,16 / 2,Bern,U,16")
    shop.update()
    shop.land("id,city,op,n / 2,Rome,U,5 / 1,Nice,U,5")
    shop.update()
    assert own_columns(shop, "main.users") == ["id", "city"]
    assert shop.rows("main.users", "id city") == [("2", "Bern")]
    assert shop.differences() == []


def test_streams_are_deduplicated_joined_and_aggregated_and_no_late_row_is_dropped(shop):
    declare(
        shop,
        """
        dq.ingest("bronze.paid", "paid")
        @dlt.table
        def orders():
            rows = dlt.read_stream("bronze.t").withColumn("at", F.to_timestamp("at"))
            return rows.withWatermark("at", "1 minute").dropDuplicates(["id"])
        @dlt.table
        def paid(): return dlt.read_stream("orders").join(dlt.read_stream("bronze.paid"), "id")
        @dlt.table
        def hourly():
            hours = dlt.read_stream("paid").withWatermark("at", "1 minute").groupBy(F.window("at", "1 hour"))
            return hours.agg(F.sum(F.col("n").cast("int")).alias("n")).select(F.hour("window.start").alias("h"), "n")
        """,
    )
    shop.land("id,at / 1,2025-01-01 10:00:00 / 2,2025-01-01 12:00:00")
    shop.land("id,n / 2,20 / 3,30", "paid")
    shop.update()
    shop.land("id,at / 2,2025-01-01 13:00:00 / 3,2025-01-01 10:30:00")
    shop.land("id,n / 1,10", "paid")
    shop.update()
    assert shop.rows("main.hourly", "h n") == [(10, 40), (12, 20)]
    assert shop.differences() == []


def test_an_outside_delta_table_is_streamed_with_its_options(shop):
    shop.write("dq.yaml", "name: shop\npaths: {cat.erp.items: items}")
    write_deltalake(shop.root.parent / "items", pa.table({"id": [1, 2]}))
    (shop.root / "items").symlink_to(shop.root.parent / "items")
    shop.declare(
        """
        @dlt.table
        def added(): return spark.readStream.option("skipChangeCommits", True).table("cat.erp.items")
        @dlt.table
        def now(): return spark.read.table("cat.erp.items")
        """,
        "import dlt\n",
    )
    shop.update()
    DeltaTable(shop.root.parent / "items").update(new_values={"id": 5}, predicate="id = 2")
    write_deltalake(shop.root.parent / "items", pa.table({"id": [3]}), mode="append")
    shop.update()
    assert (shop.rows("main.added", "id"), shop.rows("main.now", "id")) == ([1, 2, 3], [1, 3, 5])


def test_snapshots_come_from_a_function_or_from_a_view(shop):
    shop.declare(
        """
        import pathlib
        def read(path): return spark.read.csv(path, header=True, inferSchema=True)
        def next_snapshot(last):
            version = (last or 0) + 1
            if pathlib.Path(__file__).parents[1].joinpath(f"days/{version}.csv").exists():
                assert read(f"days/{version}.csv").count()
                return read(f"days/{version}.csv").withColumn("city", F.upper("city")), version
        dlt.create_streaming_table("history")
        dlt.create_auto_cdc_from_snapshot_flow("history", next_snapshot, ["id"], stored_as_scd_type=2)
        @dlt.view
        def now(): return read("now.csv")
        dlt.create_streaming_table("latest")
        dlt.apply_changes_from_snapshot(target="latest", source="now", keys=["id"])
        """,
        "import dlt\nfrom pyspark.sql import functions as F\n",
    )
    for version, rows in enumerate(["1,Lyon\n2,Oslo", "1,Nice\n3,Bern"], 1):
        shop.write(f"days/{version}.csv", f"id,city\n{rows}\n")
        shop.write("now.csv", f"id,city\n{rows}\n")
        shop.update()
    history = [(1, "LYON", 1, 2), (1, "NICE", 2, None), (2, "OSLO", 1, 2), (3, "BERN", 2, None)]
    assert shop.rows("main.history", "id city __START_AT __END_AT") == history
    assert shop.rows("main.latest", "id city") == [(1, "Nice"), (3, "Bern")]
    assert shop.differences() == []

    shop.write("days/3.csv", "id,city\n1,Nice\n3,Bern,and,more\n4,Rome\n")
    assert "days/3.csv could not be read whole: 1 of its rows" in str(shop.run()["main.history_snapshots"].error)
    assert shop.rows("main.history", "id city __START_AT __END_AT") == history


def test_a_stream_may_leave_out_the_changes_of_a_table_with_keys(shop):
    declare(
        shop,
        """
        dlt.create_streaming_table("users")
        dlt.apply_changes("users", "bronze.t", ["id"], "n", apply_as_deletes="city IS NULL")
        @dlt.table
        def first(): return spark.readStream.option("skipChangeCommits", "true").table("users").drop("n")
        @dq.table
        def each(): return "SELECT users.id, city FROM STREAM(users) WITH (IGNORECHANGES)"
        """,
    )
    for rows in ("1,Lyon,1 / 2,Oslo,1", "1,Nice,2 / 2,,2 / 3,Bern,2"):
        shop.land(f"id,city,n / {rows}")
        shop.update()
    assert own_columns(shop, "main.first") == ["id", "city"]
    assert shop.rows("main.first", "id city") == [("1", "Lyon"), ("2", "Oslo"), ("3", "Bern")]
    assert shop.rows("main.each", "id city") == [("1", "Lyon"), ("1", "Nice"), ("2", "Oslo"), ("3", "Bern")]
    assert shop.differences() == []


def test_a_change_feed_fills_a_history_and_a_hook_hears_of_it(shop):
    declare(
        shop,
        """
        for name in ("users", "history"): dlt.create_streaming_table(name)
        dlt.apply_changes("users", "bronze.t", ["id"], "n", apply_as_deletes="city IS NULL")
        @dlt.view
        def changes():
            rows = spark.readStream.option("readChangeFeed", "true").table("users")
            return rows.where("_change_type != 'update_preimage'")
        dlt.apply_changes("history", "changes", ["id"], "_commit_version", apply_as_deletes="_change_type = 'delete'",
            column_list=["id", "city"], stored_as_scd_type=2)
        @dlt.on_event_hook
        def note(event):
            with open(dbutils.secrets.get("hook", "file"), "a") as file:
                print(event["origin"].get("flow_name"), file=file)
        """,
    )
    with mock.patch.dict(os.environ, HOOK_FILE=str(heard := shop.root / "heard")):
        project = shop.start()
        for rows in ("1,Lyon,1 / 2,Oslo,1", "1,Nice,2 / 2,,2"):
            shop.land(f"id,city,n / {rows}")
            shop.update()
        call_hooks(project, pytest.fail)
    history = shop.rows("main.history", "id city __START_AT __END_AT")
    assert history == [("1", "Lyon", 1, 2), ("1", "Nice", 2, None), ("2", "Oslo", 1, 2)]
    assert heard.read_text().split().count("main.history") == 2
    assert shop.differences() == []
