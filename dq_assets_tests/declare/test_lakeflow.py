"""Lakeflow's Python, as far as loading a project shows what it means."""

import builtins
import json
import sys
from dataclasses import replace

import pytest

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.operations.validation import validate
from dq_assets.spec.tables import Kind

PRELUDE = 'import dlt, dq_assets as dq\ndq.ingest("bronze.t", "landing"); from pyspark.sql import functions as F\n'


def load(shop, code, prelude=PRELUDE):
    shop.declare(code, prelude)
    return load_project(shop.root)


def outline(project):
    """All of the spec but where it was written, and the text of its queries."""
    return {
        name: (
            replace(table, body=table.kind is Kind.INGESTED and table.body, location=None, flows=(), rules=()),
            [(flow.name, flow.once, flow.stream and flow.stream.source) for flow in table.flows],
            [(rule.name, rule.action, rule.test) for rule in table.rules],
        )
        for name, table in project.tables.items()
    }


@pytest.mark.parametrize(
    "line",
    [
        "import dlt as dp",
        "from pyspark import pipelines as dp",
        "import pyspark.pipelines as dp",
        "from databricks import pipelines as dp",
        "import databricks.pipelines as dp",
    ],
)
def test_each_module_has_the_api_only_while_the_project_loads(shop, line):
    project = load(shop, f"{line}\n@dp.table\n@dp.expect('a', 'true')\ndef t(): return spark.range(1)", "")
    assert [rule.name for rule in project.tables["main.t"].rules] == ["a"]
    assert not {"dlt", "databricks", "databricks.pipelines"} & sys.modules.keys()
    assert not hasattr(getattr(sys.modules["pyspark"], "pipelines", None), "expect")
    assert not {"spark", "dbutils", "display"} & vars(builtins).keys()


def test_another_dlt_stays_usable_around_a_load_and_in_a_pandas_body(shop, tmp_path, monkeypatch):
    (tmp_path / "site-packages/dlt").mkdir(parents=True)
    (tmp_path / "site-packages/dlt/__init__.py").write_text("maker = 'dltHub'")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setitem(sys.modules, "dlt", __import__("dlt"))
    shop.declare(
        """
        @dq.materialized_view(inputs={"rows": "bronze.t"})
        @dlt.expect("a", "true")
        def t(rows):
            import dlt
            return rows.assign(maker=dlt.maker)
        """,
        PRELUDE,
    )
    shop.land("id / 1")
    shop.update()
    assert shop.rows("main.t", "maker") == [sys.modules["dlt"].maker] == ["dltHub"]
    monkeypatch.undo()
    sys.modules.pop("dlt", None)


TWINS = {
    "a table that streams, with the six expectations": (
        """
        @dlt.table(name="cat.silver.a", comment="Hi", partition_cols=["d"], table_properties={"quality": "silver"})
        @dlt.expect("a", "x > 1")
        @dlt.expect_or_drop("b", "x > 2")
        @dlt.expect_or_fail("c", F.expr("x > 3"))
        @dlt.expect_all({"d": "x > 4"})
        @dlt.expect_all_or_drop({"e": "x > 5"})
        @dlt.expect_all_or_fail({"f": "x > 6"})
        @dq.expect_or_quarantine("g", "x > 7")
        def anything(): return dlt.read_stream("bronze.t")
        """,
        """CREATE STREAMING TABLE cat.silver.a (CONSTRAINT a EXPECT (x > 1),
        CONSTRAINT b EXPECT (x > 2) ON VIOLATION DROP ROW, CONSTRAINT c EXPECT (x > 3) ON VIOLATION FAIL UPDATE,
        CONSTRAINT d EXPECT (x > 4), CONSTRAINT e EXPECT (x > 5) ON VIOLATION DROP ROW,
        CONSTRAINT f EXPECT (x > 6) ON VIOLATION FAIL UPDATE, CONSTRAINT g EXPECT (x > 7) ON VIOLATION QUARANTINE ROW)
        COMMENT 'Hi' PARTITIONED BY (d) TBLPROPERTIES ('quality' = 'silver') AS SELECT * FROM STREAM bronze.t""",
    ),
    "a table that does not stream, and views": (
        """
        @dlt.view
        def v(): return dlt.read("bronze.t")
        @dlt.temporary_view(name="w")
        def anything(): return spark.table("LIVE.v")
        @dlt.table(temporary=True)
        def a(): return spark.read.table("w")
        @dlt.materialized_view(name="`b`", private=True, schema="id INT NOT NULL PRIMARY KEY COMMENT 'Key'")
        def b(): return spark.sql("SELECT id FROM LIVE.a")
        """,
        """CREATE TEMPORARY VIEW v AS SELECT * FROM bronze.t; CREATE TEMPORARY VIEW w AS SELECT * FROM v;
        CREATE PRIVATE MATERIALIZED VIEW a AS SELECT * FROM w;
        CREATE PRIVATE MATERIALIZED VIEW b (id INT NOT NULL PRIMARY KEY COMMENT 'Key') AS SELECT id FROM a""",
    ),
    "Auto Loader": (
        """
        @dlt.table
        def a():
            reader = spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv")
            return reader.option("header", True).option("cloudFiles.schemaHints", "id INT").load("it's")
        """,
        r"""CREATE STREAMING TABLE a AS
        SELECT * FROM cloud_files('it\'s', 'csv', map('header', 'true', 'cloudFiles.schemaHints', 'id INT'))""",
    ),
    "files that are read whole": (
        '@dlt.table\ndef a(): return spark.read.parquet("landing/a")',
        "CREATE MATERIALIZED VIEW a AS SELECT * FROM read_files('landing/a', format => 'parquet')",
    ),
    "append flows, declared in a loop": (
        """
        from pyspark.sql.types import *
        dlt.create_streaming_table("a", schema=StructType([StructField("id", LongType(), False)]))
        for name in ("x", "y"):
            @dlt.append_flow(target="a", name=name)
            def flow(name=name): return spark.readStream.table("bronze.t").where(F.col("kind") == name)
        @dlt.append_flow(target="a", once=True)
        def backfill(): return spark.range(3)
        """,
        """CREATE STREAMING TABLE a (id BIGINT NOT NULL);
        CREATE FLOW x AS INSERT INTO a BY NAME SELECT * FROM STREAM bronze.t WHERE kind = 'x';
        CREATE FLOW y AS INSERT INTO a BY NAME SELECT * FROM STREAM bronze.t WHERE kind = 'y';
        CREATE FLOW backfill AS INSERT INTO ONCE a BY NAME SELECT * FROM range(3)""",
    ),
    "AUTO CDC of type 1": (
        """
        dlt.create_streaming_table(name="a", expect_all_or_drop={"ok": "id > 0"})
        dlt.apply_changes("a", "bronze.t", ["id"], "change time", apply_as_deletes="op = 'D'",
            apply_as_truncates=F.expr("op = 'T'"), ignore_null_updates=True, column_list=["id", F.col("city")])
        """,
        """CREATE STREAMING TABLE a (CONSTRAINT ok EXPECT (id > 0) ON VIOLATION DROP ROW);
        AUTO CDC INTO a FROM STREAM bronze.t KEYS (id) IGNORE NULL UPDATES APPLY AS DELETE WHEN op = 'D'
        APPLY AS TRUNCATE WHEN op = 'T' SEQUENCE BY `change time` COLUMNS id, city""",
    ),
    "AUTO CDC of type 2, in a schema that USE has chosen": (
        """
        spark.sql("USE CATALOG c"); spark.sql("USE SCHEMA bronze")
        dlt.create_streaming_table("a")
        dlt.create_auto_cdc_flow(target="a", source="t", keys=[F.col("id")], sequence_by=F.struct("at", "n"),
            stored_as_scd_type="2", except_column_list=["op"], track_history_except_column_list=["city"])
        """,
        """USE CATALOG c; USE SCHEMA bronze; CREATE STREAMING TABLE a;
        AUTO CDC INTO a FROM STREAM t KEYS (id) SEQUENCE BY STRUCT(at, n) COLUMNS * EXCEPT (op) STORED AS SCD TYPE 2
        TRACK HISTORY ON * EXCEPT (city)""",
    ),
}


@pytest.mark.parametrize(("python", "sql"), TWINS.values(), ids=TWINS)
def test_python_declares_what_its_twin_in_sql_does(shop, python, sql):
    in_python = load(shop, python)
    shop.write("pipelines/q.sql", sql)
    assert outline(in_python) == outline(load(shop, ""))


def test_an_exported_notebook_has_spark_settings_and_secrets(shop, monkeypatch):
    monkeypatch.setenv("MY_SCOPE_SALT", "pepper")
    shop.write("dq.yaml", "name: shop\nconfiguration: {my.region: eu}")
    shop.write("shared/names.py", "from dlt import *\ndef region(): return spark.conf.get('my.region')")
    notebook = """
        # Databricks notebook source
        %pip install nothing
        # MAGIC %run ./setup
        dbutils.library.restartPython()
        # COMMAND ----------
        from dlt import *
        from pyspark.sql import SparkSession
        from pyspark.sql.functions import *
        from shared.names import region
        spark = SparkSession.builder.getOrCreate()
        @table(name=f"sales_{region()}", spark_conf={"own": "yes"})
        def sales():
            display(found := spark.range(1))
            return found.select(lit(dbutils.secrets.get("my-scope", "salt") + spark.conf.get("own")).alias("a"))
        """
    project = load(shop, notebook, "")
    assert project.warnings == ("pipelines/p.py:3: this %run cell is a comment here, and is not run.",)
    shop.update()
    assert shop.rows("main.sales_eu", "a") == ["pepperyes"]


def test_a_jupyter_notebook_runs_as_the_main_module_if_it_is_a_pipeline(shop):
    def write(name, *cells):
        listed = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
        shop.write(f"pipelines/{name}.ipynb", json.dumps({"cells": listed}, indent=1))

    write("exploration", "spark.table('a').collect()")
    write(
        "pipeline",
        "%pip install nothing",
        "import dlt\ntry:\n    name = dbutils.widgets.get('name')\nexcept Exception:\n    name = 'a'",
        "if __name__ == '__main__':\n    dlt.table(lambda: spark.range(2), name=name, schema=SCHEMA)".replace(
            "SCHEMA", "'id BIGINT, twice BIGINT GENERATED ALWAYS AS (id * 2)'"
        ),
    )
    shop.update()
    assert shop.rows("main.a", "id twice") == [(0, 0), (1, 2)]


def test_tables_that_differ_only_in_their_catalogs_are_kept_apart(shop):
    shop.write("pipelines/q.sql", "CREATE MATERIALIZED VIEW gold.sales.orders AS SELECT * FROM raw.sales.orders")
    project = load(shop, "@dlt.table(name='raw.sales.orders')\ndef t(): return spark.range(1)")
    assert project.tables["gold_sales.orders"].reads == ("raw_sales.orders",)


def test_a_new_password_is_no_edit(shop):
    reader = 'spark.readStream.format("kafka").options(**{}).load().select("value")'
    options = {"kafka.bootstrap.servers": "127.0.0.1:1", "subscribe": "a", "kafka.sasl.username": "me"}
    tables = [load(shop, body(reader.format({**options, "kafka.sasl.password": one}))).tables for one in "ab"]
    assert len({(one["main.t"].fingerprint, one["main.t_messages"].fingerprint) for one in tables}) == 1


def body(expression, decorator="dlt.table"):
    """The expression is on line 5."""
    return f"@{decorator}\ndef t():\n    return {expression}"


STREAM = 'dlt.read_stream("bronze.t")'
FILES = 'spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load("files")'
CDC = 'dlt.create_streaming_table("a")\ndlt.apply_changes("a", "bronze.t", ["id"], "at", {})'
REFUSED = {
    "collect": (body('spark.range(spark.table("bronze.t").collect()[0][0])'), 5, "collect"),
    "a refusal that is caught": (
        "try:\n    rows = spark.range(1).count()\nexcept Exception:\n    rows = 0",
        4,
        "count",
    ),
    "an RDD": (body('spark.table("bronze.t").rdd.toDF()'), 5, "rdd"),
    "MLflow": ("x = 1\nimport mlflow.pyfunc", 4, "MLflow is not supported. Load the model in a pandas UDF"),
    "Kinesis": (body('spark.readStream.format("kinesis").load()'), 5, "delivered to S3 as files"),
    "dbutils.fs": ("def later():\n    dbutils.fs.ls('/')", 4, "dbutils.fs is not supported. Use pathlib"),
    "a missing secret": ('dbutils.secrets.get("db", "pass")', 3, "Set the variable DB_PASS"),
    "a missing setting": ('spark.conf.get("region")', 3, "under configuration: in dq.yaml"),
    "a setting with a meaning": (body(STREAM, "dlt.table(spark_conf={'spark.sql.caseSensitive': 'true'})"), 3, "mean"),
    "columns at the top": ('names = spark.table("bronze.t").columns', 3, "inside a table's function"),
    "a row filter": (body(STREAM, "dlt.table(row_filter='ROW FILTER f ON (a)')"), 3, "row_filter= of table is not"),
    "a misspelt argument": (body(STREAM, "dlt.table(coment='a')"), 3, 'Did you mean "comment"?'),
    "a misspelt name": ("dlt.tabel", 3, 'Did you mean "table"?'),
    "a view that streams": (body(STREAM, "dlt.materialized_view"), 3, "its DataFrame streams"),
    "a flow that does not": (body("spark.range(1)", "dlt.append_flow(target='a')"), 3, "pass once=True"),
    "a _source_file that is not the path": (
        body(f'{FILES}.withColumn("_source_file", F.col("_metadata.file_name")).filter("id > 0")'),
        5,
        "returns a _source_file of its own",
    ),
    "a renamed _row_id": (body(f'{STREAM}.withColumnRenamed("id", "_row_id")'), 5, 'such as "row_id"'),
    "a DeltaTable that is caught": (
        "from delta.tables import *\ntry:\n    DeltaTable.forName(spark, 't')\nexcept Exception:\n    pass",
        5,
        "DeltaTable.forName is not supported",
    ),
    "pandas on Spark": ("import pyspark.pandas as ps\nps.read_csv('a')", 4, "pyspark.pandas.read_csv is not"),
    "a source with no files": (body('spark.readStream.format("rate").load()'), 5, 'the format "rate" with no path'),
    "no user": (body("spark.range(1).select(F.current_user())"), 5, 'no key "current_user"'),
    "no DataFrame": (body("None"), 3, "returns NoneType. Return a DataFrame."),
    "no flow": ('dlt.create_streaming_table("a")', 3, "Fill it with append_flow or create_auto_cdc_flow"),
    "no target": ('dlt.apply_changes("a", "bronze.t", ["id"], "at")', 3, "create_streaming_table"),
    "some null updates": (CDC.format("ignore_null_updates_column_list=['a']"), 4, "all the columns or to none"),
    "type 3": (CDC.format("stored_as_scd_type=3"), 4, "Give 1 or 2"),
    "an unknown table": (body('dlt.read("bronze.u")'), 5, 'reads "bronze.u", which is not declared'),
    "an unmapped path": (body('spark.read.json("/Volumes/a/b/c/d")'), 5, 'paths: {"/Volumes/a/b/c"'),
}


@pytest.mark.parametrize(("code", "line", "words"), REFUSED.values(), ids=REFUSED)
def test_what_is_not_supported_is_refused_at_its_line(shop, code, line, words):
    with pytest.raises(ProjectError) as raised:
        load(shop, code)
    assert str(raised.value).startswith(f"pipelines/p.py:{line}: ")
    assert words in str(raised.value)


@pytest.mark.parametrize(
    "steps",
    [
        'withColumn("_source_file", F.col("_metadata.file_path"))',
        'withColumn("_source_file", F.col("_metadata")["file_path"])',
        'select("*", "_metadata").filter("id > 0").withColumn("_source_file", F.col("_metadata.file_path"))',
        'withColumn("path", F.input_file_name()).filter("id > 0").withColumnRenamed("path", "_source_file")',
        'withColumn("_row_id", F.lit(1)).filter("_row_id > 0").drop("_row_id")',
        'withColumn("_source_file", F.lit("a")).filter("id > 0").select(F.col("_source_file").alias("system"))',
    ],
)
def test_a_query_may_use_the_name_of_an_added_column_where_no_value_is_lost(shop, steps):
    assert load(shop, body(f"{FILES}.{steps}")).tables["main.t"].kind is Kind.STREAMING


def test_a_setting_that_would_change_a_querys_meaning_is_refused(shop):
    shop.write("dq.yaml", "name: shop\nconfiguration:\n  spark.sql.session.timeZone: Asia/Tokyo")
    with pytest.raises(ProjectError, match=r"dq.yaml:3: .* Set timezone: Asia/Tokyo in dq.yaml"):
        load(shop, "")


def test_an_error_does_not_quote_a_secret(shop, monkeypatch):
    monkeypatch.setenv("DB_PASS", "hunter2")
    with pytest.raises(ProjectError, match=r"int\(\) with base 10: '\*\*\*'"):
        load(shop, body('int(dbutils.secrets.get("db", "pass"))'))


def test_validation_finds_a_wrong_column_at_its_line_once_there_are_files(shop):
    steps = '(dlt.read_stream("bronze.t")\n.withColumn("a", F.lit(1))\n.where("amout > 1")\n.drop("a"))'
    assert validate(load(shop, body(steps)), ()).errors == []
    shop.land("id,amount / 1,2")
    [error] = validate(load_project(shop.root), ()).errors
    assert error.startswith("pipelines/p.py:7: ")
    assert 'Did you mean "amount"?' in error


def test_what_a_notebook_has_left_over_does_no_harm(shop):
    shop.write("dq.yaml", "name: shop\nconfiguration: {current_user: ann}")
    shop.declare(
        """
        import pyspark.pandas as ps
        from delta.tables import DeltaTable
        from pyspark import SparkContext
        from pyspark.sql.functions import *
        @dlt.view
        def v():
            df = spark.readStream.option("overwriteSchema", True).csv("landing", header=True)
            df.show(), df.display()
            return df.withColumn("who", current_user())
        dlt.create_streaming_table("t")
        dlt.apply_changes("t", "v", ["id"], "at ")
        """,
        "import dlt\n",
    )
    shop.land("id,at / 1,2 / 1,1")
    shop.update()
    assert [(row["at"], row["who"]) for row in shop.rows("main.t")] == [("2", "ann")]
    assert "delta" not in sys.modules


def test_a_schema_renames_a_csv_header_by_position_unless_that_has_its_names_elsewhere(shop):
    shop.declare(body('spark.readStream.schema("id INT, name STRING").csv("landing", header=True)'), "import dlt\n")
    for at, text in enumerate(["No,Full Name\n1,Al\n", "No,Full Name\n2,Bo\n", "name,id\nCy,3\n"]):
        shop.write(f"landing/{at}.csv", text)
        shop.update()
    assert sorted((row["id"], row["name"]) for row in shop.rows("main.t")) == [(1, "Al"), (2, "Bo"), (3, "Cy")]


def test_a_history_tracks_its_sequence_if_it_stores_that(shop):
    flow = 'dlt.create_streaming_table("{0}")\n'
    flow += 'dlt.apply_changes("{0}", "bronze.t", ["id"], "at", stored_as_scd_type=2, {1})\n'
    lists = {"a": "", "b": "except_column_list=['at']", "c": "track_history_except_column_list=['at']"}
    shop.declare("".join(flow.format(*one) for one in lists.items()), PRELUDE)
    shop.land("id,city,at / 1,Oslo,1 / 1,Oslo,2")
    shop.update()
    assert [len(shop.rows(f"main.{name}")) for name in lists] == [2, 1, 1]


@pytest.mark.parametrize("header", ["No,Full Name / ", ""])
def test_a_schema_that_goes_by_position_cannot_rename_a_column_of_loaded_files(shop, header):
    for at, name in enumerate(["name", "nick"]):
        read = f'spark.read.schema("id INT, {name} STRING").csv("landing", header={bool(header)})'
        shop.declare(body(read), "import dlt\n")
        shop.land(f"{header}{at},Al")
        shop.run()
    [cause] = shop.gate("main.t_files").causes
    assert 'the earlier files were loaded with "name"' in cause.message
    assert shop.rows("main.t", "name") == ["Al"]
