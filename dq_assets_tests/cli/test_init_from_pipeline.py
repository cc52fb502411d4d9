"""`dq init --from` a Lakeflow pipeline."""

import json
import textwrap

import pytest
import yaml

import dq_assets
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.examples.from_pipeline.schedules import from_period, from_quartz
from dq_assets_tests.folders import write_file
from dq_assets_tests.projects import Shop, dq


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Writes these files into theirs/, and makes ours/ from the first of them, or from `source`."""
    monkeypatch.chdir(tmp_path)

    def run(files, source=None):
        for path, text in files.items():
            write_file(tmp_path / "theirs" / path, textwrap.dedent(text).lstrip("\n"))
        result = dq_assets.init("ours", source=f"theirs/{next(iter(files)) if source is None else source}")
        return result, yaml.safe_load((tmp_path / "ours/dq.yaml").read_text())

    return run


def places(result):
    return [f"{one.file}:{one.line}" for one in result.findings]


def opened(result):
    """A shop replaces dq.yaml."""
    settings = (result.project / "dq.yaml").read_text()
    shop = Shop(result.project)
    shop.write("dq.yaml", settings)
    return shop


BUNDLE = {
    "databricks.yml": """
        bundle: {name: sales}
        include: [resources/*.yml]
        variables:
          catalog: {description: Of the tables}
          least: {default: 010}
        targets:
          prod: {variables: {catalog: live}}
          dev:
            default: true
            variables: {catalog: lab}
            resources:
              jobs: {nightly: {tasks: [{task_key: load, max_retries: 2}]}}
        """,
    "resources/raw.yml": """
        resources:
          pipelines:
            raw:
              catalog: ${var.catalog}
              schema: bronze
              serverless: true
              root_path: ../src/raw
              libraries: [{glob: {include: ../src/raw/transformations/**}}]
              configuration: {layer: raw, source: "/Volumes/${var.catalog}/in/files", target: "${bundle.target}"}
              notifications: [{email_recipients: [ops@example.com], alerts: [on-update-failure]}]
            clean:
              catalog: ${var.catalog}
              target: silver
              libraries: [{notebook: {path: ../src/clean}}, {file: {path: ../src/tagged.py}}]
              configuration: {layer: clean, least: "${var.least}", target: "${bundle.target}"}
        """,
    "resources/jobs.yml": """
        resources:
          jobs:
            nightly:
              schedule: {quartz_cron_expression: "0 30 2 ? * MON-FRI", timezone_id: UTC}
              email_notifications: {on_failure: [ops@example.com]}
              tasks:
                - {task_key: load, pipeline_task: {pipeline_id: "${resources.pipelines.raw.id}"}}
                - {task_key: tell, depends_on: [{task_key: load}], notebook_task: {notebook_path: x}}
                - task_key: refine
                  depends_on: [{task_key: tell}]
                  pipeline_task: {pipeline_id: "${resources.pipelines.clean.id}", full_refresh: true}
                - {task_key: rare, depends_on: [{task_key: tell, outcome: "true"}], pipeline_task: {pipeline_id: raw}}
        """,
    "src/raw/transformations/orders.py": """
        from shared.tables import declare_files

        declare_files("orders", spark.conf.get("source") + "/orders")
        """,
    "src/raw/transformations/tests/test_orders.py": "raise SystemExit",
    "src/raw/explorations/look.py": "display(spark.table('orders').collect())",
    "src/shared/tables.py": """
        import dlt
        from pyspark.sql.functions import lit

        LAYER = spark.conf.get("layer")


        def declare_files(name, path):
            @dlt.table(name=name)
            def table():
                rows = spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load(path)
                return rows.withColumn("layer", lit(LAYER))
        """,
    "src/clean.sql": """
        -- Databricks notebook source
        CREATE MATERIALIZED VIEW orders AS
        SELECT id, layer, '${least}' AS least, name FROM lab.bronze.orders JOIN samples.tpch.nation USING (id)
        """,
    "src/tagged.py": """
        import dlt
        from pyspark.sql.functions import lit
        from shared import tables


        @dlt.table
        def tagged():
            return dlt.read("orders").withColumn("by", lit(tables.LAYER + spark.conf.get("least")))
        """,
}


@pytest.mark.slow
def test_a_bundle_of_two_pipelines_runs(init):
    result, settings = init(BUNDLE)
    assert sorted(map(str, result.files)) == [
        "dq.yaml",
        "pipelines/clean/clean.sql",
        "pipelines/clean/tagged.py",
        "pipelines/raw/transformations/orders.py",
        "shared/tables.py",
    ]
    assert settings["paths"] == {"/Volumes/lab/in/files": "landing/files", "samples.tpch.nation": "landing/tpch/nation"}
    assert (settings["name"], settings["configuration"]) == ("sales", {"target": "dev"})
    assert settings["jobs"] == {
        "nightly": {
            "schedule": "30 2 * * 1,2,3,4,5",
            "notify": {"on_failure": ["mail"]},
            "tasks": [
                {"task_key": "load", "update": "pipelines/raw", "retries": 2},
                {"task_key": "refine", "update": "pipelines/clean", "full_refresh": True, "depends_on": ["load"]},
            ],
        }
    }
    assert places(result) == ["theirs/resources/jobs.yml:8", "theirs/resources/jobs.yml:12"]
    shop = opened(result)
    shop.write("landing/files/orders/1.csv", "id\na\n")
    shop.write("landing/tpch/nation/1.csv", "id,name\na,Peru\n")
    shop.update()
    assert shop.rows("silver.tagged", "id layer least name by") == [("a", "raw", "010", "Peru", "clean010")]
    project = load_project(shop.root)
    assert [set(task.tables) for task in project.jobs["nightly"].tasks.values()] == [
        {"bronze.orders", "bronze.orders_files"},
        {"tpch.nation", "silver.orders", "silver.tagged"},
    ]
    assert set(project.alerts[0].tables) == {"bronze.orders", "bronze.orders_files"}


def test_every_statement_that_fails_is_listed_and_no_python_is_run(init, tmp_path):
    result, settings = init(
        {
            "a.sql": """
                CREATE STREAMING TABLE masked (id STRING MASK f);
                AUTO CDC INTO masked FROM STREAM(made) KEYS (id) SEQUENCE BY at;
                CREATE MATERIALIZED VIEW asks AS SELECT ai_query('m', id) FROM prod.erp.items;
                CREATE MATERIALIZED VIEW fine AS SELECT * FROM asks, masked, made, erp.prices;
                SELECT 1;
                CREATE STREAMING TABLE fed;
                CREATE FLOW f AS INSERT INTO fed BY NAME SELECT no_such(id) FROM STREAM made
                """,
            "more/b.sql": "CREATE LIVE TABLE b AS SELECT 1 +;\nCREATE LIVE TABLE c AS SELECT 'open",
            "more/c.py": """
                import dlt, mlflow, not_installed_anywhere
                open("ran", "w")
                for name in ("x", "y"):
                    dlt.create_streaming_table(f"copy_{name}")
                @dlt.table
                def made():
                    dbutils.secrets.get("crm", "api-key")
                    rows = spark.read.table("copy_x").collect()
                    return spark.readStream.table(f"prod.crm.{rows[0]}").join(spark.read.json("gs://b/x/*.json"))
                """,
        },
        source="",
    )
    assert places(result) == [
        *(f"pipelines/a.sql:{line}" for line in (1, 3, 5, 7)),
        "pipelines/more/b.sql:2",
        *(f"pipelines/more/c.py:{line}" for line in (1, 1, 8)),
    ]
    assert settings["paths"] == {
        "gs://b": "landing/b",
        "prod.crm": "landing/prod/crm",
        "prod.erp.items": "landing/erp/items",
        "erp.prices": "landing/erp/prices",
    }
    assert any("CRM_API_KEY" in note for note in result.notes)
    assert not list(tmp_path.rglob("ran"))


def test_a_value_is_made_up_only_where_it_decides_no_row(init):
    sql = "CREATE LIVE TABLE ${catalog}.gold.t AS\nSELECT * FROM json.`${data.path}/t`\nWHERE day > '${start}'"
    result, settings = init({"t.sql": sql})
    assert settings["configuration"] == {"catalog": "catalog", "data.path": "landing/path", "start": "${START}"}
    assert places(result) == ["pipelines/t.sql:3"]


def test_the_settings_of_one_pipeline_in_json(init):
    settings = {
        "name": "One",
        "target": "my-db",
        "continuous": True,
        "libraries": [{"notebook": {"path": "/Repos/me/repo/etl/Load it"}}, {"notebook": {"path": "/Users/me/gone"}}],
        "configuration": {
            "token": "{{secrets/crm/api-key}}",
            "spark.sql.session.timeZone": "Europe/Oslo",
            "spark.sql.ansi.enabled": "false",
        },
    }
    files = {
        "conf/p.json": json.dumps({"spec": settings}, indent="\t"),
        "etl/Load it.sql": "CREATE LIVE TABLE t AS SELECT * FROM old.`my_db`.t",
    }
    files["conf/p.json"] = files["conf/p.json"].replace('"target"', '"catalog": "new", "target"')
    result, written = init(files)
    assert written == {
        "name": "One",
        "timezone": "Europe/Oslo",
        "default_schema": "my_db",
        "configuration": {"token": "${CRM_API_KEY}"},
        "paths": {"old.my_db.t": "landing/my_db/t"},
    }
    assert places(result) == [f"theirs/conf/p.json:{line}" for line in (4, 14, 21)]
    assert any("dq run --continuous" in note for note in result.notes)


def test_the_command_on_a_spark_pipeline(init, tmp_path):
    write_file(tmp_path / "p/spark-pipeline.yml", "name: s\ndatabase: d\nlibraries: [{glob: {include: sql/**}}]\n")
    write_file(tmp_path / "p/sql/t.sql", "CREATE MATERIALIZED VIEW t AS FROM raw.t;\nDROP TABLE t")
    said = dq("init", "a", "--from", "p")
    assert said.status == 0
    assert "pipelines/t.sql:2: DROP is not supported." in said.out + said.err
    assert "Mend what is not carried over and put the data in its folders, then: cd a && dq run" in said.out
    found = dq("init", "b", "--from", "p", "--json").json
    assert [(one["file"], one["line"]) for one in found["findings"]] == [("pipelines/t.sql", 2)]
    assert found["paths"] == {"raw.t": "landing/raw/t"}


def test_no_file_is_replaced(init, tmp_path):
    write_file(tmp_path / "ours/pipelines/t.sql", "mine")
    with pytest.raises(ProjectError, match="already exists"):
        init({"t.sql": "CREATE LIVE TABLE t AS SELECT 1"})
    assert [path.name for path in (tmp_path / "ours").rglob("*")] == ["pipelines", "t.sql"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("bundle: {name: a}", "has no pipeline with a file of code here"),
        ("bundle: [", "databricks.yml:1: This is not valid YAML"),
        ("resources:\n  pipelines: [a]", 'databricks.yml:2: "pipelines" must be keys and values'),
        ("variables: {a: 'x${var.a}'}\nbundle: {name: '${var.a}'}", "refers to itself"),
        ("resources: {pipelines: {p: {libraries: [{file: {path: a.py}}]}}}", "There is no Python or SQL at a.py"),
    ],
)
def test_a_bundle_that_cannot_be_read_leaves_nothing(init, tmp_path, text, problem):
    with pytest.raises(ProjectError, match=problem):
        init({"databricks.yml": text})
    assert not (tmp_path / "ours").exists()


@pytest.mark.parametrize(
    ("quartz", "cron"),
    [
        ("44 37 8 * * ?", "37 8 * * *"),
        ("0 5/15 * * * ? *", "5-59/15 * * * *"),
        ("0 0 6 ? * 1,7", "0 6 * * 0,6"),
        ("0 0 6 ? * FRI-MON", "0 6 * * 0,1,5,6"),
        ("0 0 6 L JAN ?", "0 6 L JAN *"),
        *((other, None) for other in ("0/10 * * * * ?", "0 0 6 15W * ?", "0 0 6 ? * 6#3", "0 0 6 * * ? 2030", "* *")),
    ],
)
def test_a_quartz_schedule(quartz, cron):
    assert from_quartz(quartz) == cron


def test_a_period():
    periods = [("1", "DAYS"), ("6", "HOURS"), ("5", "HOURS"), ("2", "WEEKS")]
    assert [from_period(*one) for one in periods] == ["0 0 * * *", "0 */6 * * *", None, None]
