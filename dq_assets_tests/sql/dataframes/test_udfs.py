"""UDFs in a project: where they can be called, what an edit does, and what a failure says."""

import pytest

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request
from dq_assets.sql.compiler import Relation, translate_query
from dq_assets.sql.parse.parser import parse_query
from dq_assets.sql.spark.writer import ClusterWriter
from dq_assets_tests.projects import Shop
from dq_assets_tests.sql.dataframes.bodies import SHOP, Body, known, translated
from dq_assets_tests.sql.engines import SUBJECT

PRELUDE = 'import dlt, dq_assets as dq\nfrom pyspark.sql import functions as F; dq.ingest("bronze.t", "landing")\n'


def declare(shop, udf, more=""):
    body = "return spark.readStream.table('bronze.t').select('id', f('name').alias('name'))"
    shop.declare(f"f = {udf}\n@dlt.table(name='silver.t'){more}\ndef t(): {body}", PRELUDE)


def test_a_registered_udf_serves_sql_files_rules_and_queries(shop):
    shop.declare(
        """
        spark.udf.register("clean", lambda name: name.strip().title())
        spark.udf.register("is_short", lambda name: 4 / (len(name) - 1) > 1, "boolean")

        @dq.table(name="silver.t")
        @dq.expect_or_quarantine("short", "IS_SHORT(name)")
        def t(): return "SELECT id, clean(name) AS name FROM bronze.t"
        """,
        PRELUDE,
    )
    shop.write(
        "pipelines/q.sql",
        "CREATE MATERIALIZED VIEW clean (CONSTRAINT c EXPECT (is_short(n)) ON VIOLATION DROP ROW)\n"
        "AS SELECT clean(name) AS n, 'clean(x)' AS text FROM bronze.t",
    )
    shop.land("id,name / 1, ann / 2,bartholomew / 3,x")
    shop.update()
    assert shop.rows("silver.t", "name") == ["Ann"]
    assert shop.held("name") == ["Bartholomew", "X"]
    assert shop.rows("main.clean", "n text") == [("Ann", "clean(x)")]


@pytest.mark.slow
def test_a_udf_imports_the_projects_modules_and_an_edit_of_them_recomputes_a_view(shop):
    shop.declare(
        """
        @F.udf
        def greet(name):
            import words
            return words.HELLO + name

        @dlt.table(name="gold.v")
        def v(): return spark.read.table("bronze.t").select(greet("name").alias("text"))
        """,
        PRELUDE,
    )
    shop.land("id,name / 1,Ann")
    for hello in ("Hi ", "Hello "):
        shop.write("words.py", f"HELLO = {hello!r}")
        shop.update()
        assert shop.rows("gold.v", "text") == [f"{hello}Ann"]


@pytest.mark.slow
def test_two_projects_keep_their_own_function_of_one_name(shop, tmp_path):
    other = Shop(tmp_path / "other")
    for one, suffix in ((shop, "!"), (other, "?")):
        one.silver(
            query="SELECT f(name) AS name FROM bronze.t", more=f"spark.udf.register('f', lambda x: x + {suffix!r})"
        )
        one.land("name / a")
    for run in [shop.start(), other.start()]:
        for table in run.project.stored:
            update_table(run, table, Request())
    assert [one.rows("silver.t", "name") for one in (shop, other)] == [["a!"], ["a?"]]
    shop.silver(query="SELECT f(name) AS name FROM bronze.t")
    with pytest.raises(ProjectError, match='the function "f"'):
        load_project(shop.root)


def test_a_udf_with_no_argument_gives_each_row_its_own_value(shop):
    shop.declare(
        "import uuid\n@dlt.table(name='gold.v')\n"
        "def v(): return spark.range(3).select(F.udf(lambda: str(uuid.uuid4()))().alias('key'))",
        PRELUDE,
    )
    shop.update()
    assert len(set(shop.rows("gold.v", "key"))) == 3


def test_a_row_whose_text_does_not_convert_is_held_before_a_udf_sees_it(shop):
    declare(shop, "lambda name: F.udf(lambda n: n * 2, 'int')(F.col(name).cast('int'))")
    shop.land("id,name / 1,4 / 2,x")
    shop.update()
    assert (shop.rows("silver.t", "name"), shop.held("id")) == ([8], ["2"])


def test_a_udf_gets_text_although_the_schema_gives_a_copy_of_it_a_type(shop):
    more = "spark.udf.register('f', repr)"
    shop.silver(query="SELECT id, f(id) AS text FROM bronze.t", schema="id INT, text STRING", more=more)
    shop.land("id / 7")
    shop.update()
    assert shop.rows("silver.t", "id text") == [(7, "'7'")]


@pytest.mark.slow
@pytest.mark.parametrize("prelude", [PRELUDE, PRELUDE.replace("dlt, ", "")])
def test_a_udf_keeps_the_values_of_its_turn_in_a_loop_and_may_call_a_cached_function(shop, prelude):
    shop.declare(
        """
        import functools

        @functools.cache
        def ten(): return 10

        for n in (1, 2):
            def add(x): return int(x) + n * ten()
            spark.udf.register(f"add{n}", add, "int")

        @dq.table(name="silver.t")
        def t(): return "SELECT add1(id) AS a, add2(id) AS b FROM bronze.t"
        """,
        prelude,
    )
    shop.land("id / 3")
    shop.update()
    assert shop.rows("silver.t", "a b") == [(13, 23)]


def test_a_udf_is_refused_on_a_cluster():
    with pytest.raises(ProjectError, match="the UDF len"):
        tree = parse_query(translated(Body("o.select(udf(len)('status'))"), known).sql, SUBJECT)
        translate_query(tree, SUBJECT, lambda *_: Relation(SHOP["orders"].schema, str), writer=ClusterWriter())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("udf", "words"),
    [
        ("F.udf(lambda name: int(name), 'int')", "raised ValueError at p.py:3"),
        ("F.udf(lambda name: name, 'int')", "returned a str where its type has INT"),
        ("F.udf(lambda name: [name])", "returned a list where its type has STRING"),
        ("F.pandas_udf(lambda names: names.head(0), 'string')", "another number of rows"),
    ],
)
def test_a_udf_that_fails_stops_the_update(shop, udf, words):
    declare(shop, udf)
    shop.land("id,name / 1,Ann")
    assert words in str(shop.run()["silver.t"].error)


def test_the_result_of_a_sensitive_column_is_sensitive_and_a_failure_does_not_quote_it(shop):
    declare(shop, "F.udf(lambda name: int(name), 'int')")
    code = (shop.root / "pipelines/p.py").read_text().replace('"landing")', '"landing", sensitive=["name"])')
    shop.write("pipelines/p.py", code)
    shop.land("id,name / 1,Zebedee")
    message = str(shop.run()["silver.t"].error)
    assert "left out" in message
    assert "Zebedee" not in message
    sensitive = load_project(shop.root).sensitive["silver.t"]
    assert sensitive.is_known("name")
    assert not sensitive.is_known("id")
