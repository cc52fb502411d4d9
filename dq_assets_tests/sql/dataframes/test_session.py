"""The `spark` of a pipeline: its settings, what it reads, what it refuses, and what it leaves behind."""

import os
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from dq_assets.sql.dataframes.reads import Input, Read
from dq_assets.sql.dataframes.schemas import schema_of
from dq_assets.sql.dataframes.session import FrameError, Session, column_sql, ddl_of, is_dataframe, translate
from dq_assets.sql.lineage.streams import trace_streams
from dq_assets.sql.parse.parser import parse_query
from dq_assets_tests.sql import engines
from dq_assets_tests.sql.dataframes.bodies import PRELUDE, known, unknown

FILES = pa.table({"id": [1], "_source_file": ["landing/a.csv"], "_row_id": [7]})


def made(code, resolve=known, timezone="UTC", **configuration):
    """The session, and the value of the last line. The code starts on line 1."""
    session, (*before, last) = Session(configuration, timezone), code.split("\n")
    with session.active(resolve):
        exec(PRELUDE, names := {"spark": session.spark})
        session.reads.clear()
        exec(compile("\n".join([*before, f"result = {last}"]), "p.py", "exec"), names)
    return session, names["result"]


def sql_of(code, resolve=known, **settings):
    return translate(made(code, resolve, **settings)[1], resolve).sql


def rows_of(sql, **tables):
    with engines.catalog_in("UTC", tables=tables or engines.TABLES) as catalog:
        result = engines.query_result(catalog, sql)
    assert not result.error
    return result.rows.rename_columns(result.names).to_pylist()


def of_files(read):
    metadata = {"file_path": lambda file: file, "file_name": lambda file: f"split_part({file}, '/', -1)"}
    return Input("main.f", FILES.schema, ("_source_file", "_row_id"), metadata)


def test_it_is_the_active_session_only_for_a_while():
    from pyspark.sql import Column, DataFrame, SparkSession

    before, session = dict(os.environ), Session({}, "UTC")
    with session.active(unknown):
        spark = SparkSession.builder.appName("x").master("local").config("a", 1).getOrCreate()
        assert spark is session.spark is SparkSession.getActiveSession() is SparkSession.active()
        frame = spark.table("orders")
        with session.active(known):
            assert frame.columns[0] == "id"
        assert frame.columns == []
        assert isinstance(frame, DataFrame)
        assert isinstance(frame.id, Column)
        assert is_dataframe(frame.limit(1))
    assert SparkSession.getActiveSession() is None
    assert dict(os.environ) == before


def test_only_a_look_at_the_columns_counts_as_asking():
    session, _ = made("o.select(o.id, o['qty']).groupBy('id').sum('qty').fillna(0).cache().isStreaming")
    assert session.asked == 0
    for look in ("o.columns", "o.dtypes", "o.schema", "o[0]", "o.groupBy().sum()"):
        assert made(look)[0].asked == 1


def test_settings_come_from_the_configuration():
    code = "spark.conf.set('spark.sql.shuffle.partitions', 8); spark.sql('SET b = 2')\n"
    code += "[spark.conf.get(*one) for one in (['region'], ['b'], ['x', None], ['spark.sql.session.timeZone'])]"
    assert made(code, timezone="Asia/Tokyo", region="eu")[1] == ["eu", "2", None, "Asia/Tokyo"]


@pytest.mark.parametrize(
    ("code", "read"),
    [
        (
            "spark.readStream.option('skipChangeCommits', 'true').table('a.b')",
            Read(True, "a.b", options=(("skipChangeCommits", "true"),)),
        ),
        (
            "spark.read.schema(T.StructType().add('a', 'integer', False)).csv('x', header=True)",
            Read(False, None, "csv", ("x",), (("header", "true"),), "`a` INT"),
        ),
        ("spark.sql('SELECT * FROM STREAM(LIVE.a) WATERMARK t DELAY OF INTERVAL 1 HOUR')", Read(True, "LIVE.a")),
        ("spark.sql('WITH a AS (SELECT * FROM json.`/x/y`) SELECT * FROM a')", Read(False, None, "json", ("/x/y",))),
        (
            "spark.sql(\"FROM STREAM read_files('x', header => true) SELECT *\")",
            Read(True, None, "read_files", ("x",), (("header", "true"),)),
        ),
        (
            "spark.sql(\"SELECT * FROM STREAM(cloud_files('x', 'csv', map('a', 'b'))) f\")",
            Read(True, None, "cloud_files", ("x",), (("format", "csv"), ("a", "b"))),
        ),
    ],
)
def test_a_read_is_noted_as_it_is_made(code, read):
    session, frame = made(code)
    assert session.reads == [read]
    assert (session.reads[0].line.number, frame.isStreaming) == (1, read.streams)
    found = translate(frame, of_files)
    assert ("STREAM" in found.sql, found.is_bare) == (read.streams, "spark.sql" not in code)
    assert schema_of(found.sql, {"main.f": FILES.schema}, hidden=["_row_id", "_source_file"]).names == ["id"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("o.collect()", "DataFrame.collect is not supported"),
        ("o.count()", "groupBy().count()"),
        ("o.limit(1).toPandas()", "pandas UDF"),
        ("o.write.save('x')", "dq-assets writes it"),
        ("o.rdd", "no RDDs"),
        ("spark.sparkContext", "no JVM"),
        ("o.groupBy('id').applyInPandas(len, 'a INT')", "GroupedData.applyInPandas"),
        ("o.describe()", "uses describe"),
        ("o.dropDuplicatesWithinWatermark(['id'])", "Use dropDuplicates"),
        ("o.select(F.aes_encrypt('status', 'status'))", 'the function "aes_encrypt"'),
        ("o.select(F.date_format('ship_date', 'YYYY'))", "YYYY"),
        ("o.filter('qty >')", "cannot read"),
        ("o.filter('qty > 1 ORDER BY id')", "one expression"),
        ("o.select(o.id.cast('strng'))", '"strng" is not a type'),
        ("o.select(udf(lambda x: o.count())('id'))", "cannot be copied"),
        ("spark.sql('DROP TABLE a')", "runs DROP"),
        ("spark.conf.get('regoin')", 'Did you mean "region"? If not, add it under configuration: in dq.yaml.'),
        ("spark.conf.set('spark.sql.ansi.enabled', False)", "try_cast"),
        ("spark.conf.set('spark.sql.legacy.timeParserPolicy', 'LEGACY')", "would change what queries mean"),
        ("spark.sql(\"SET TIME ZONE 'Asia/Tokyo'\")", "Set timezone: Asia/Tokyo in dq.yaml"),
    ],
)
def test_what_is_not_supported_is_refused_at_its_line_with_no_columns_known(code, words):
    with pytest.raises(FrameError) as raised:
        sql_of(f"x = 1\ny = {code}\ny.select('*')", unknown, region="eu")
    assert words in str(raised.value)
    assert (raised.value.line.file, raised.value.line.number) == ("p.py", 2)


def test_a_wrong_name_is_found_at_its_step_once_the_columns_are_known():
    code = "x = (o\n.filter('qty > 1')\n.withColumn('a', col('amout'))\n.drop('id'))\nx"
    assert "amout" in sql_of(code, unknown)
    with pytest.raises(FrameError, match='Did you mean "amount"') as raised:
        sql_of(code)
    assert raised.value.line.number == 3


def test_each_line_of_sql_has_the_line_of_its_step():
    found = translate(made("x = (spark.table('orders')\n.filter('qty > 7')\n.withColumn('a', lit(8)))\nx")[1], known)
    lines = list(zip(found.sql.split("\n"), found.lines, strict=True))
    assert [line.number for word in ("orders", "7", "8") for text, line in lines if word in text] == [1, 2, 3]


def test_the_fingerprint_follows_the_steps_and_not_the_place_or_the_columns():
    def fingerprint(code, resolve=known):
        return translate(made(code, resolve)[1], resolve).fingerprint

    code = "spark.sql('FROM {x} SELECT *', x=o).select(F.rand(), F.filter('labels', lambda x: x > 'a'), udf(len)('id'))"
    assert fingerprint(code) == fingerprint(f"\n\n{code}", unknown)
    edits = [("'a'", "'b'"), ("len", "repr"), ("x=o", "x=o.limit(1)"), ("F.filter", "F.exists")]
    assert len({fingerprint(code), *(fingerprint(code.replace(*edit)) for edit in edits)}) == 5
    join = "o.join(c, o.id == c.points).select({}.id)"
    assert fingerprint(join.format("o")) != fingerprint(join.format("c"))


def test_hidden_columns_are_carried_only_if_they_are_named():
    start = "spark.read.csv('x').withColumn('id', col('id') + 1).select('id').filter('_row_id = 7')"
    assert rows_of(sql_of(start, of_files), f=FILES) == [{"id": 2}]
    code = (
        f"{start}.select('*', '_metadata.file_name', F.input_file_name().alias('p'), expr('_source_file'), '_metadata')"
    )
    path, name = "landing/a.csv", "a.csv"
    metadata = {"file_path": path, "file_name": name}
    assert rows_of(sql_of(code, of_files), f=FILES) == [
        {"id": 2, "file_name": name, "p": path, "_source_file": path, "_metadata": metadata}
    ]
    code = "spark.sql(\"SELECT _metadata.file_name, input_file_name() AS p FROM read_files('x')\")"
    assert rows_of(sql_of(code, of_files), f=FILES) == [{"file_name": name, "p": path}]


def test_a_time_with_no_zone_is_in_that_of_the_project():
    code = (
        "spark.createDataFrame([Row(a=datetime(2024, 1, 1, 9))]).select('a', lit(datetime(2024, 1, 1, 9)).alias('b'))"
    )
    code += ".withColumn('c', udf(lambda t: t.replace(minute=t.hour), 'timestamp')('a'))"
    midnight = datetime(2024, 1, 1, tzinfo=UTC)
    assert rows_of(sql_of(code, timezone="Asia/Tokyo")) == [
        {"a": midnight, "b": midnight, "c": midnight.replace(minute=9)}
    ]


@pytest.mark.parametrize("resolve", [known, unknown])
def test_the_rows_of_a_stream_can_be_traced(resolve):
    code = "s = spark.readStream.table('orders').withWatermark('ordered_at', '1 day').withColumn('a', col('qty') + 1)\n"
    code += (
        "s = s.filter('a > 1').dropDuplicates(['id']).join(c, s.customer_id == c.id, 'left').select('a', 'labels')\n"
    )
    code += "s.unionByName(s.withColumn('a', F.explode(F.array('a'))))"
    paths = trace_streams(parse_query(sql_of(code, resolve), engines.SUBJECT), engines.SUBJECT)
    assert [(path.source.name, bool(path.deduplicating), path.needs_partners) for path in paths] == [
        ("orders", True, False)
    ] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f'c{n + 1}'", "'c0'"])
def test_three_hundred_steps_may_each_use_the_last(name):
    step = f"lambda df, n: df.withColumn({name}, col({name.replace(' + 1', '')}) + 1)"
    [row] = rows_of(sql_of(f"reduce({step}, range(300), o.filter('id = 1').withColumn('c0', o.id))"))
    assert list(row.values())[-1] == 301


def test_a_column_and_a_schema_can_be_had_as_text():
    _, (*columns, schema) = made(
        "[expr('op = \"D\"'), col('a b'), F.struct('t', col('s.n')), (col('a') > 1) & ~col('b').isin('it\\'s'), "
        "T.StructType().add('id', 'long', False, {'comment': 'The key'}).add('tags', T.ArrayType(T.StringType()))]"
    )
    assert list(map(column_sql, columns)) == [
        'op = "D"',
        "`a b`",
        "struct(`t`, `s`.`n` AS `n`)",
        r"((`a` > 1) AND (NOT (`b` IN ('it\'s'))))",
    ]
    assert ddl_of(schema) == "`id` BIGINT NOT NULL COMMENT 'The key', `tags` ARRAY<STRING>"
