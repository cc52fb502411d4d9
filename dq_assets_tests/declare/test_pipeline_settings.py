"""`configuration:` and `paths:` in dq.yaml."""

import re
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.declare.loader import load_project
from dq_assets.declare.paths import Paths
from dq_assets.errors import ProjectError
from dq_assets.orchestration.assets.metadata import definition_metadata
from dq_assets.sources.files.listing import list_path


def load(shop, settings, sql):
    shop.write("dq.yaml", f"name: shop\n{settings}\n")
    shop.write("pipelines/p.sql", sql)
    return load_project(shop.root)


def query(shop, settings, selected, before=""):
    return load(shop, settings, f"{before}CREATE MATERIALIZED VIEW v AS SELECT {selected}").find("v").body.sql[7:]


@pytest.mark.parametrize(
    ("settings", "written", "filled"),
    [
        ("{a: 1.50, b: 010, c: on, d: null}", "${a}, '${b} ${c} ${d}'", "1.50, '010 on null'"),
        (
            "{my.start-day: 2024-01-02, none: }",
            "'${my.start-day}${none}' -- ${other}\n, 1",
            "'2024-01-02' -- ${other}\n, 1",
        ),
        ("{a: '${REGION}-1'}", "'${a}'", "'eu-1'"),
        ('{a: "it\'s"}', ":a, 1 = :a", r"'it\'s', 1 = 'it\'s'"),
        ("{a: x}", "{{a}} AS `{{ a }}`, '{{b}}'", "'x' AS `x`, '{{b}}'"),
        ("{a: x}", "c:a, CAST(NULL AS STRUCT<b:INT>), 1::INT", None),
        ("{a: x}", "IDENTIFIER('t.' || :a) FROM (SELECT 1 AS x) t", "t.x FROM (SELECT 1 AS x) t"),
    ],
)
def test_configuration_fills_parameters(shop, monkeypatch, settings, written, filled):
    monkeypatch.setenv("REGION", "eu")
    assert query(shop, f"configuration: {settings}", written) == (filled or written)


def test_a_task_s_parameters_choose_the_catalog_and_the_schema(shop):
    sql = "USE CATALOG {{c}}; USE IDENTIFIER({{s}}); CREATE MATERIALIZED VIEW v AS SELECT 1 AS n"
    assert list(load(shop, "configuration: {c: dev, s: gold}", sql).tables) == ["gold.v"]


def test_a_set_wins_over_configuration(shop):
    assert query(shop, "configuration: {a: 1, b: 2}", "${a}, ${b}", before="SET a = ${b}${b};") == "22, 2"


@pytest.mark.parametrize(
    ("selected", "problem"),
    [
        ("\n${b}", "p.sql:2: ${b} has no value. Give it one in dq.yaml, as configuration: {b: ...}"),
        ("1,\n:b", "p.sql:2: :b has no value"),
        ("IDENTIFIER(:a)", 'is given "x FROM y", which is no name'),
    ],
)
def test_a_parameter_that_cannot_be_filled(shop, selected, problem):
    with pytest.raises(ProjectError, match=re.escape(problem)):
        query(shop, "configuration: {a: x FROM y}", selected)


def test_an_error_does_not_quote_a_secret_of_the_configuration(shop, monkeypatch):
    monkeypatch.setenv("PASS", "hunter2")
    with pytest.raises(ProjectError, match=re.escape("${PASS}")) as raised:
        query(shop, "configuration: {db.password: '${PASS}'}", "'${db.password}' 1 2")
    assert "hunter2" not in str(raised.value)


def test_dagster_is_shown_a_query_without_its_secret(shop, monkeypatch):
    monkeypatch.setenv("SALT", "hunter2")
    shop.write("dq.yaml", "name: shop\nconfiguration: {secret.salt: '${SALT}'}")
    shop.write("pipelines/p.sql", "CREATE MATERIALIZED VIEW t AS SELECT md5('${secret.salt}') AS x")
    project = load_project(shop.root)
    assert "md5('${SALT}')" in definition_metadata(project, project.find("main.t"))["query"].value


PATHS = Paths(
    {
        "/Volumes/main/raw": "landing",
        "/Volumes/main/raw/big/": "s3://mirror/big",
        "dbfs:/mnt/old": "/data/old/",
        "s3://bucket/in": "in",
        "abfss://c@a.dfs.core.windows.net": "azure",
        "Samples.NYCTaxi.trips": "trips",
        "prod.erp": "erp",
        "crm": "~/crm",
        "other": "other",
    }
)


@pytest.mark.parametrize(
    ("path", "here"),
    [
        ("/Volumes/main/raw", "landing"),
        ("dbfs:/Volumes/main/raw//a/*.csv", "landing/a/*.csv"),
        ("/Volumes/main/raw/big/a", "s3://mirror/big/a"),
        ("/Volumes/main/raw/bigger", "landing/bigger"),
        ("/dbfs/mnt/old/a", "/data/old/a"),
        ("/mnt/old/a", "/data/old/a"),
        ("s3a://bucket/in/a", "in/a"),
        ("s3a://bucket/inner", "s3://bucket/inner"),
        ("abfss://c@a.dfs.core.windows.net/a/", "azure/a/"),
        ("file:///srv/a", "/srv/a"),
        ("crm/a", "crm/a"),
    ],
)
def test_a_path_goes_by_its_longest_prefix(path, here):
    assert PATHS.local(path, None) == here


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("/Volumes/main/rawer/files/a/*.csv", '{"/Volumes/main/rawer/files": landing/files}'),
        ("dbfs:/databricks-datasets/retail/a", '{"/databricks-datasets/retail": landing/retail}'),
        ("/mnt/no-such-mount/a.csv", '{"/mnt/no-such-mount": landing/no-such-mount}'),
        ("wasbs://c@a.blob.core.windows.net/a?sig=hunter2", '{"wasbs://c@a.blob.core.windows.net": landing/c}'),
    ],
)
def test_a_path_of_databricks_needs_a_line(path, line):
    with pytest.raises(ProjectError, match=re.escape(f"in dq.yaml: paths: {line}")) as raised:
        PATHS.local(path, None)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "catalog", "here"),
    [
        ("nyctaxi.trips", "samples", "trips"),
        ("nyctaxi.trips", "", "trips"),
        ("nyctaxi.trips", "dev", None),
        ("erp.items", "prod", "erp/items"),
        ("crm.leads", "prod", "~/crm/leads"),
        ("hr.staff", "other", "other/hr/staff"),
        ("hr.staff", "", None),
    ],
)
def test_a_table_goes_by_its_most_exact_name(name, catalog, here):
    assert PATHS.table(f"{catalog}.{name}".lstrip(".")) == here


def test_paths_serve_python_and_sql(shop):
    shop.declare("dq.ingest('bronze.a', 'dbfs:/in/a')")
    sql = "CREATE STREAMING TABLE bronze.b AS SELECT * FROM STREAM read_files('${root}/{b,c}', format => 'avro')"
    project = load(shop, "configuration: {root: /in}\npaths: {/in: here}", sql)
    assert [project.find(f"bronze.{name}").body.path for name in "ab"] == ["here/a", "here/{b,c}"]


def test_braces_in_a_glob(shop):
    for name in ("a/1.csv", "a/2.json", "b/3.txt", "b/4.csv", "c/5.csv", "{x,y}/6.csv"):
        shop.write(name, "n\n1\n")
    listed = [[one.name for one in list_path(shop.root, glob, shop.lake)] for glob in ("{b,a,a}/*.{csv,json}", "{x,y}")]
    assert listed == [["a/1.csv", "a/2.json", "b/4.csv"], ["{x,y}/6.csv"]]


@pytest.mark.parametrize(
    ("paths", "problem"),
    [
        ("{}", 'paths: {"prod.raw.t": landing/raw/t}'),
        ("{/a: a, 'dbfs:/a/': b}", "which are the same"),
        ("{/a/*.csv: a}", "end it before any *"),
        ("{/a: 'gs://b'}", "neither on this machine nor on S3"),
        ("{/a: }", "at least 1 character"),
    ],
)
def test_mistakes_in_paths(shop, paths, problem):
    with pytest.raises(ProjectError, match=re.escape(problem)):
        query(shop, f"paths: {paths}", "* FROM prod.raw.t")


def test_an_outside_table_may_have_the_name_of_another_in_its_own_catalog(shop):
    paths = "paths: {raw.sales.t: a, old-raw.sales.t: b}"
    project = load(shop, paths, "CREATE MATERIALIZED VIEW clean.sales.t AS FROM raw.sales.t JOIN `old-raw`.sales.t x")
    assert {name: project.find(name).body.path for name in project.find("sales.t").reads} == {
        "raw_sales.t": "a",
        "old_raw_sales.t": "b",
    }
    with pytest.raises(ProjectError, match=re.escape("says where raw.sales.t is, but sales.t is declared")):
        load(shop, "paths: {raw.sales.t: a}", "CREATE MATERIALIZED VIEW raw.sales.t AS SELECT 1")


OUTSIDE = """
CREATE MATERIALIZED VIEW now AS SELECT * FROM prod.raw.t;
CREATE STREAMING TABLE streamed AS SELECT * FROM STREAM prod.raw.t;
"""


@pytest.mark.slow
def test_an_outside_table_in_a_folder_is_shown_as_it_is_now(shop):
    load(shop, "paths: {prod.raw: in}", OUTSIDE)
    for name, rows in {"a": "n\nx1\nx2\n", "b": "n\nx3\n", "c": "n\nx3\n"}.items():
        shop.write(f"in/t/{name}.csv", rows)
    shop.update()
    assert shop.rows("main.now", "n") == ["x1", "x2", "x3", "x3"]
    shop.write("in/t/a.csv", "n\nx2\nx4\n")
    (shop.root / "in/t/b.csv").unlink()
    shop.update()
    assert shop.rows("main.now", "n") == ["x2", "x3", "x4"]
    assert shop.rows("main.streamed", "n") == ["x2", "x3", "x3", "x4"]
    (shop.root / "in/t/c.csv").replace(shop.root / "in/t/a.csv")
    shop.update()
    assert shop.rows("main.now", "n") == ["x3"]
    shutil.rmtree(shop.root / "in")
    assert "No file is at" in str(shop.run()["main.now"].error)
    assert shop.differences() == []


@pytest.mark.slow
def test_an_outside_delta_table_is_followed(shop):
    load(shop, "paths: {prod.raw.t: t}", OUTSIDE)
    write_deltalake(shop.root / "t", pa.table({"n": [1, 2, 2]}))
    shop.update()
    DeltaTable(shop.root / "t").delete("n = 1")
    write_deltalake(shop.root / "t", pa.table({"n": [3]}), mode="append")
    shop.update()
    assert shop.rows("main.now", "n") == shop.rows("main.streamed", "n") == [2, 2, 3]
    (shop.root / "t").rename(shop.root / "moved")
    write_deltalake(shop.root / "moved", pa.table({"n": [4]}), mode="append")
    load(shop, "paths: {prod.raw.t: moved}", OUTSIDE)
    shop.update()
    assert shop.rows("main.now", "n") == [2, 2, 3, 4]
    write_deltalake(shop.root / "other", pa.table({"n": [9]}))
    load(shop, "paths: {prod.raw.t: other}", OUTSIDE)
    shop.update()
    assert shop.rows("main.now", "n") == [9]
    assert shop.differences() == []
