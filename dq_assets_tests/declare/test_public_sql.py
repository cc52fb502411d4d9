"""The forms of SQL that public Lakeflow pipelines use."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.spec.tables import Kind

ORDERS = "CREATE STREAMING TABLE orders AS SELECT * FROM cloud_files('dbfs:/mnt/in/orders', 'csv');\n"


def load(shop, sql):
    shop.write("dq.yaml", "name: shop\nconfiguration: {source: /mnt/in, current_user: etl}\npaths: {/mnt/in: in}\n")
    shop.write("pipelines/p.sql", sql)
    return load_project(shop.root)


def run(shop, sql):
    load(shop, sql)
    shop.write("in/orders/1.csv", "id,amount,placed\na,1.6,2024-03-01 10:00:00\n")
    shop.write("in/people/1.json", json.dumps({"id": "a", "profile": '{"home": {"city": "Oslo"}}'}))
    shop.update()
    assert shop.differences() == []


@pytest.mark.slow
def test_a_format_and_a_path_as_a_table(shop):
    pq.write_table(pa.table({"n": [1]}), shop.write("in/p/1.parquet", b""))
    write_deltalake(shop.root / "in/d", pa.table({"n": [2]}))
    run(
        shop,
        """
        CREATE LIVE TABLE cities AS SELECT json.profile:home:city FROM json.`${source}/people` json;
        CREATE LIVE TABLE p AS SELECT n, id, current_user() AS by FROM parquet.`dbfs:/mnt/in/p/` CROSS JOIN range(2);
        CREATE STREAMING LIVE TABLE _d AS SELECT * FROM STREAM(delta.`/dbfs/mnt/in/d`)
        """,
    )
    assert shop.rows("main.cities", "city") == ["Oslo"]
    assert shop.rows("main.p", "n id by") == [(1, 0, "etl"), (1, 1, "etl")]
    assert shop.rows("main._d", "n") == [2]


@pytest.mark.slow
def test_a_query_that_reads_files_in_several_places(shop):
    shop.write("in/late/1.csv", "id\nb\n")
    run(
        shop,
        """
        CREATE STREAMING TABLE t AS
        SELECT id, profile:home.city FROM cloud_files('${source}/orders', 'csv') JOIN json.`${source}/people` USING (id)
        UNION ALL SELECT id, NULL FROM STREAM read_files(:source || '/late/*.csv')
        """,
    )
    assert shop.rows("main.t", "id city") == [("a", "Oslo"), ("b", None)]
    kinds = {name: table.kind for name, table in load_project(shop.root).tables.items()}
    assert (kinds["main.t_orders_files"], kinds["main.t_late_files"]) == (Kind.INGESTED, Kind.INGESTED)
    assert kinds["main.t_people_read"] is Kind.MATERIALIZED


def test_the_tables_of_several_reads_do_not_depend_on_their_order(shop):
    def paths(*folders):
        reads = " UNION ALL ".join(f"SELECT * FROM STREAM read_files('{one}/orders')" for one in folders)
        project = load(shop, f"CREATE STREAMING TABLE t AS {reads}")
        return {table.body.path: table.name for table in project.stored if table.kind is Kind.INGESTED}

    assert paths("eu", "us") == paths("us", "eu")
    assert len(set(paths("eu", "us").values())) == 2


@pytest.mark.slow
def test_generated_columns_and_a_view_with_names(shop):
    run(
        shop,
        f"""{ORDERS}
        CREATE VIEW v (key COMMENT 'k', price, placed) AS SELECT * FROM STREAM orders;
        CREATE STREAMING TABLE t (
          key STRING, price DECIMAL(3, 0), placed TIMESTAMP,
          day DATE GENERATED ALWAYS AS (CAST(placed AS DATE)) COMMENT 'of the order',
          twice DECIMAL(5, 1) GENERATED ALWAYS AS (price -- as it is stored
            * 2)
        ) TBLPROPERTIES ('dq.round_to_scale' = 'true');
        CREATE FLOW f AS INSERT INTO t BY NAME SELECT key, price, placed FROM STREAM v
        """,
    )
    assert shop.rows("main.t", "key price day twice") == [("a", Decimal(2), date(2024, 3, 1), Decimal(4))]


@pytest.mark.slow
def test_a_stored_variant_is_read_again(shop):
    run(
        shop,
        """
        CREATE STREAMING TABLE kept (v VARIANT, word VARIANT) AS
        SELECT parse_json(profile) AS v, parse_json('"1"') AS word FROM STREAM read_files('${source}/people');
        CREATE MATERIALIZED VIEW t AS
        SELECT variant_get(v, '$.home.city', 'string') AS a, v:home.city::string AS b,
          variant_get(word, '$', 'string') AS c
        FROM kept
        """,
    )
    assert shop.rows("main.t", "a b c") == [("Oslo", "Oslo", "1")]


@pytest.mark.parametrize(
    "clause",
    [
        "CLUSTER BY AUTO",
        "CLUSTER BY (a.b, c)",
        "LOCATION 'abfss://c@a.dfs.core.windows.net/t'",
        "SCHEDULE REFRESH CRON '0 0 * * * ?' AT TIME ZONE 'UTC'",
        "SCHEDULE EVERY 2 HOURS",
        "TRIGGER ON UPDATE AT MOST EVERY INTERVAL 5 MINUTES",
        "(id STRING, placed TIMESTAMP, PRIMARY KEY (id, placed TIMESERIES)) CLUSTER BY NONE",
    ],
)
def test_a_clause_that_changes_no_row_gets_a_warning(shop, clause):
    project = load(shop, f"{ORDERS}CREATE STREAMING TABLE t {clause} COMMENT 'c' AS SELECT * FROM STREAM orders")
    [warning] = project.warnings
    assert warning.startswith("pipelines/p.sql:2: ")
    assert "has no effect here" in warning
    assert project.find("t").comment == "c"


def notebook(language, *cells):
    kinds = ["markdown" if cell.startswith("#") else "code" for cell in cells]
    listed = [{"cell_type": kind, "source": cell.splitlines(True)} for kind, cell in zip(kinds, cells, strict=True)]
    return json.dumps({"cells": listed, "metadata": {"language_info": {"name": language}}}, indent=1)


def test_a_jupyter_notebook_in_sql(shop):
    cells = ["# CREATE VIEW no", "%sql\nCREATE LIVE TABLE a\nAS SELECT 1 AS n", "%python\nprint('it\\'s')"]
    text = notebook("sql", *cells, "CREATE LIVE TABLE b AS\nSELECT * FROM live.a")
    shop.write("pipelines/n.ipynb", text)
    shop.write("pipelines/look.ipynb", notebook("sql", "SELECT * FROM b"))
    project = load(shop, "")
    assert list(project.tables) == ["main.a", "main.b"]
    assert "%python cell is a comment here" in project.warnings[0]
    shop.write("pipelines/n.ipynb", text.replace("live.a", "live.c"))
    with pytest.raises(ProjectError) as raised:
        load_project(shop.root)
    assert "live.a" in text.splitlines()[raised.value.location.line - 1]


def test_a_change_flow_may_except_the_source_file_and_a_set_may_only_show_a_value(shop):
    flow = "AUTO CDC INTO t FROM STREAM(orders) KEYS (id) SEQUENCE BY placed COLUMNS * EXCEPT (amount, _source_file)"
    assert load(shop, f"SET spark.source; {ORDERS}CREATE STREAMING TABLE t; {flow}").find("t").unstored == ("amount",)


@pytest.mark.slow
def test_a_named_path_the_whole_metadata_and_a_listed_column_for_rescued_data(shop):
    run(
        shop,
        """
        CREATE STREAMING TABLE kept AS SELECT *, _metadata FROM STREAM read_files(path => '${source}/orders');
        CREATE STREAMING TABLE t (id STRING, file STRING, size BIGINT, _rescued_data STRING) AS
        SELECT id, _metadata.file_name AS file, _metadata.file_size AS size FROM STREAM kept
        """,
    )
    assert shop.rows("main.t", "id file size") == [("a", "1.csv", (shop.root / "in/orders/1.csv").stat().st_size)]
