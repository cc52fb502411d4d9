"""Kafka and sinks as a Lakeflow pipeline in PySpark has them."""

import json
import textwrap

import pytest

from dq_assets.errors import ProjectError
from dq_assets_tests.pipeline.test_sinks import arrived
from dq_assets_tests.projects import files_with

PRELUDE = """
import json, pathlib
import dq_assets as dq
from pyspark import pipelines as dp
from pyspark.sql import functions as F
HERE = pathlib.Path(__file__).parent.parent
dq.ingest("bronze.t", "landing")

@dp.append_flow(target="out")
def flow():
    return spark.readStream.table("bronze.t").select(F.col("id").cast("int"), F.to_timestamp("at").alias("at"))
"""


def with_function(shop, body):
    shop.land("id,at / 1,2025-03-01 12:00:00 / 2, / 3,")
    function = (
        f"@dp.foreach_batch_sink(name='out')\ndef send(df, batch_id):\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    )
    shop.declare(function, PRELUDE)


def test_the_function_gets_a_dataframe_with_rows_and_a_retry_appends_nothing_twice(shop):
    shop.write("dq.yaml", "name: shop\ntimezone: Asia/Tokyo\npaths: {/Volumes/main/x/out: out}")
    with_function(
        shop,
        """
        df.createOrReplaceTempView("batch")
        double = F.udf(lambda n: 2 * n, "int")
        seen = [
            df.columns, df.count(), df.isEmpty(), df.where("id > 5").isEmpty(), df.orderBy(F.desc("id")).first().id,
            [row["n"] for row in df.select(double("id").alias("n")).collect()], str(df.toPandas()["at"][0]),
            spark.sql("SELECT sum(id) AS total FROM batch").collect()[0].total,
            str(df.select(F.struct("at").alias("s")).head(1)[0].s.at),
        ]
        (HERE / "seen").write_text(json.dumps(seen))
        for part in (df.where("id = 1"), df.where("id > 1")):
            part.withColumn("batch", F.lit(batch_id)).write.format("delta").mode("append").save("/Volumes/main/x/out")
        df.write.mode("append").option("txnAppId", "mine").option("txnVersion", batch_id).saveAsTable("c.export.t")
        assert not (HERE / "down").exists()
        """,
    )
    down = shop.write("down", "")
    assert "AssertionError" in str(shop.run()["main.out"].error)
    down.unlink()
    shop.update()
    seen = json.loads((shop.root / "seen").read_text())
    assert seen == [["id", "at"], 3, False, True, 3, [2, 4, 6], "2025-03-01 12:00:00", 6, "2025-03-01 12:00:00"]
    assert arrived(shop, "id batch") == [(1, 0), (2, 0), (3, 0)] and shop.rows("export.t", "id") == [1, 2, 3]


def test_a_udf_in_another_thread_does_not_wait_for_the_function_that_calls_it(shop):
    body = """
        odd = F.udf(lambda n: n % 2, "long")
        for _ in range(5):
            found = df.crossJoin(spark.range(3000).toDF("n")).select(odd("n").alias("t")).distinct().collect()
            assert sorted(row.t for row in found) == [0, 1]
    """
    with_function(shop, body)
    assert shop.update()["main.out"].notes == ["It has sent 3 rows to the function send."]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("df.write.mode('overwrite').saveAsTable(f'{HERE}')", 'cannot write in the mode overwrite. Use mode("append")'),
        ("df.write.format('jdbc').option('url', str(HERE)).mode('append').save()", 'cannot have the format "jdbc"'),
        ("df.write.mode('append').save('dbfs:/mnt/out')", "Say where it is here"),
        ("df.write.partitionBy('id')", "DataFrame.write.partitionBy is not supported"),
        ("df.join(spark.table('bronze.t'), 'id').count()", "can read only its batch"),
        ("DeltaTable.forName(spark, 't').merge(df, 'true')", "cannot use Spark's DeltaTable. Use create_auto_cdc_flow"),
        ("df.sparkSession.sql(f'merge into {HERE} using batch')", "cannot run MERGE"),
        ("df.writeTo('t').append()", "cannot use DataFrame.writeTo"),
    ],
)
def test_what_else_the_function_asks_of_spark_is_refused_at_its_line(shop, body, problem):
    with_function(shop, body)
    with pytest.raises(ProjectError) as raised:
        shop.start()
    assert str(raised.value).startswith("pipelines/p.py:14: ") and problem in str(raised.value)


def test_what_only_a_run_shows_fails_its_batch(shop):
    with_function(shop, "df.write.mode('over' + 'write').save('out')")
    error = str(shop.run()["main.out"].error)
    assert "cannot write in the mode overwrite" in error and "line 14, in send" in error


def test_only_an_update_flow_may_send_totals(shop):
    code = """
        dp.create_sink("out", "delta", {{"path": "out"}})
        @dp.{}(target="out")
        def totals(): return spark.readStream.table("bronze.t").groupBy("id").count()
    """
    shop.declare(code.format("update_flow"), PRELUDE)
    shop.start()
    shop.declare(code.format("append_flow"), PRELUDE)
    with pytest.raises(ProjectError, match=r"main\.out uses an aggregate\. .* declare it with update_flow"):
        shop.start()


@pytest.mark.slow
def test_messages_go_from_one_topic_to_another(shop, kafka, monkeypatch):
    monkeypatch.setenv("KAFKA_KEY", "hunter22")
    code = f"""
        import dlt
        from pyspark.sql.functions import col, from_json, struct, to_json
        key = dbutils.secrets.get("kafka", "key")
        OPTIONS = {{"kafka.bootstrap.servers": "{kafka.servers}", "kafka.ssl.key.password": key}}

        @dlt.table(name="silver.t")
        def clicks():
            messages = spark.readStream.format("kafka").options(**OPTIONS).option("subscribe", "in").load()
            parsed = messages.withColumn("j", from_json(col("value").cast("string"), "id INT"))
            return parsed.select("offset", "j.*")

        dlt.create_sink("out", "kafka", {{**OPTIONS, "topic": "out"}})

        @dlt.append_flow(target="out")
        def flow():
            return dlt.read_stream("silver.t").select(to_json(struct("id")).alias("value"))
    """
    shop.declare(code, "")
    kafka.create("in")
    kafka.create("out")
    kafka.send("in", {"id": 1}, "{", {"id": 2})
    shop.update()
    assert [one.value() for one in kafka.messages("out")] == [b'{"id":1}', b'{"id":2}'] and shop.held("offset") == [1]
    project = shop.start().project
    assert "hunter" not in repr(project) and files_with(shop.lake, "hunter") == []
    monkeypatch.setenv("KAFKA_KEY", "another")
    assert shop.start().project.tables["silver.t"].fingerprint == project.tables["silver.t"].fingerprint
