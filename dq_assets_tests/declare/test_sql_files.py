"""SQL files give the spec that the decorators give, and run."""

import os
import textwrap
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime

import pytest

from dq_assets.declare.loader import load_project
from dq_assets.spec.files import Files
from dq_assets.spec.rules import Unique
from dq_assets.spec.tables import Kind
from dq_assets_tests.projects import counts, failures

BRONZE = "CREATE STREAMING TABLE bronze.t AS SELECT * FROM STREAM read_files('landing', inferSchema => false);\n"


def load(shop, sql, prelude=BRONZE):
    shop.write("pipelines/p.sql", prelude + textwrap.dedent(sql).lstrip("\n"))
    return load_project(shop.root)


def placeless(value):
    if is_dataclass(value):
        return type(value), {f.name: placeless(getattr(value, f.name)) for f in fields(value) if f.name != "location"}
    return [placeless(one) for one in value] if isinstance(value, tuple) else value


def actions(table):
    return {rule.name: rule.action.value for rule in table.rules}


IN_SQL = """
CREATE OR REFRESH STREAMING TABLE bronze.t COMMENT 'raw' TBLPROPERTIES (quality = "bronze", 'dq.growing' = true)
AS SELECT * FROM STREAM read_files(
  'landing', format => 'csv', header => true, sep => ';', skipRows => 2, schemaEvolutionMode => 'rescue',
  inferColumnTypes => false);

CREATE TEMPORARY VIEW recent (CONSTRAINT has_id EXPECT (id IS NOT NULL) ON VIOLATION DROP ROW) COMMENT 'a' 'b'
AS SELECT * FROM STREAM bronze.t;

CREATE OR REFRESH PRIVATE STREAMING TABLE dev.silver.t (
  id BIGINT NOT NULL COMMENT 'it''s the id',
  amount DECIMAL(12, 2),
  tags MAP<STRING, ARRAY<INT>>,
  `paid on` DATE,
  CONSTRAINT a EXPECT (amount > 0),
  CONSTRAINT b EXPECT (amount < 100) ON VIOLATION DROP ROW,
  CONSTRAINT c EXPECT (id IN (1, 2)) ON VIOLATION FAIL UPDATE,
  CONSTRAINT `d d` EXPECT (amount <> 7) ON VIOLATION QUARANTINE ROW,
  CONSTRAINT e CHECK (amount >= 0),
  CONSTRAINT f UNIQUE (id, amount) ON VIOLATION DROP ROW,
  CONSTRAINT g FOREIGN KEY (id) REFERENCES silver.latest
)
PARTITIONED BY (`paid on`)
TBLPROPERTIES ('dq.max_rate' = '0.05', 'dq.replay_at_rows' = 10, 'dq.expire_after' = '90d', dq.on_new_columns = 'add',
  'dq.decimal.amount' = ',', 'dq.day_first' = 'true', 'dq.formats' = 'MMM d, yyyy | excel', 'dq.sensitive' = 'id, tags')
AS SELECT * FROM STREAM(LIVE.recent);

CREATE OR REFRESH STREAMING TABLE silver.latest;
CREATE FLOW latest AS AUTO CDC INTO silver.latest FROM STREAM(bronze.t) KEYS (id) APPLY AS DELETE WHEN op = 'D'
SEQUENCE BY seq COLUMNS * EXCEPT (op) STORED AS SCD TYPE 1;

CREATE OR REPLACE MATERIALIZED LAKE VIEW gold.t (
  CONSTRAINT a CHECK (n > 0), CONSTRAINT b CHECK (n > 1) ON MISMATCH DROP, CONSTRAINT c CHECK (n > 2) ON MISMATCH FAIL
) AS SELECT count(*) AS n FROM dev.silver.t
"""
IN_PYTHON = """
dq.ingest("bronze.t", "landing", comment="raw", table_properties={"quality": "bronze"}, growing=True, format="csv",
          delimiter=";", skip_rows=2, on_new_columns="rescue")

@dq.temporary_view(comment="ab")
@dq.expect_or_drop("has_id", "id IS NOT NULL")
def recent(): return "SELECT * FROM STREAM bronze.t"

@dq.table(name="dev.silver.t", private=True, partition_cols="paid on", on_new_columns="add", decimal={"amount": ","},
          day_first=True, formats=["MMM d, yyyy", "excel"], sensitive=["id", "tags"],
          schema="id BIGINT NOT NULL COMMENT 'it''s the id', amount DECIMAL(12,2), tags MAP<STRING, ARRAY<INT>>, "
                 "`paid on` DATE")
@dq.expect("a", "amount > 0")
@dq.expect_or_drop("b", "amount < 100")
@dq.expect_or_fail("c", "id IN (1, 2)")
@dq.expect_or_quarantine("d d", "amount <> 7")
@dq.constraint("e", "amount >= 0")
@dq.expect_or_drop("f", dq.unique("id", "amount"))
@dq.expect_or_quarantine("g", dq.references("id", "silver.latest.id"))
@dq.quarantine(max_rate=0.05, replay_at_rows=10, expire_after="90d")
def t(): return "SELECT * FROM STREAM(LIVE.recent)"

@dq.table(name="silver.latest", keys="id", sequence_by="seq", apply_as_deletes="op = 'D'", except_column_list="op")
def latest(): return "SELECT * FROM STREAM(bronze.t)"

@dq.materialized_view(name="gold.t")
@dq.expect_or_fail("a", "n > 0")
@dq.expect_or_drop("b", "n > 1")
@dq.expect_or_fail("c", "n > 2")
def gold(): return "SELECT count(*) AS n FROM dev.silver.t"
"""


def test_sql_and_python_give_the_same_spec(shop):
    sql = load(shop, IN_SQL, prelude="")
    (shop.root / "pipelines/p.sql").unlink()
    shop.declare(IN_PYTHON, "import dq_assets as dq\n")
    python = load_project(shop.root)
    assert len(sql.tables) == 5 and sql.warnings == python.warnings == ()
    for name, table in python.tables.items():
        assert placeless(sql.tables[name]) == placeless(table)
        assert sql.definition(sql.tables[name]) == python.definition(table)
    assert sql.sensitive == python.sensitive


def test_sql_and_python_read_each_other_and_python_still_reads_a_query_from_a_subfolder(shop):
    shop.write("pipelines/queries/gold.sql", "-- CREATE nothing\nSELECT count(LIVE.t.id) AS n FROM LIVE.t")
    shop.write("pipelines/queries/template.sql", "SELECT {columns} FROM it's")
    shop.declare("""
        from pathlib import Path
        @dq.materialized_view(name="gold.t")
        def gold(): return (Path(__file__).parent / "queries/gold.sql").read_text()
        dq.check("c", on="dev.gold.t", blocking=True, query="SELECT * FROM dev.gold.t WHERE dev.gold.t.n = 1")
    """)
    shop.write("pipelines/silver/T.SQL", "create streaming table t as select * from stream `dev-1`.bronze.t")
    shop.land("id / 1")
    shop.update()
    assert shop.rows("gold.t", "n") == [1]
    assert [cause.message for cause in shop.gate("gold.t").causes] == ['the blocking check "c" returns 1 row.']


@pytest.mark.parametrize(
    ("head", "kind", "private"),
    [
        ("CREATE OR REFRESH STREAMING LIVE TABLE", Kind.STREAMING, False),
        ("create temporary streaming table if not exists", Kind.STREAMING, True),
        ("CREATE INCREMENTAL LIVE TABLE", Kind.STREAMING, False),
        ("CREATE OR REFRESH TEMPORARY LIVE TABLE", Kind.MATERIALIZED, True),
        ("CREATE OR REPLACE PRIVATE MATERIALIZED VIEW", Kind.MATERIALIZED, True),
        ("CREATE MATERIALIZED LAKE VIEW IF NOT EXISTS", Kind.MATERIALIZED, False),
        ("CREATE TEMPORARY STREAMING LIVE VIEW", Kind.TEMPORARY, False),
        ("CREATE LIVE VIEW", Kind.TEMPORARY, False),
        ("CREATE OR REPLACE VIEW", Kind.TEMPORARY, False),
    ],
)
def test_each_spelling_of_a_kind(shop, head, kind, private):
    table = load(shop, f"{head} `Silver`.`T` AS SELECT * FROM bronze.t").tables["silver.t"]
    assert (table.kind, table.private) == (kind, private)


A, B = "CONSTRAINT a EXPECT (id > 0) ON VIOLATION DROP ROW", "constraint b expect (id <> ')')"
QUERY = "SELECT id, 'CONSTRAINT x EXPECT (;' AS constraint /* ; */ FROM bronze.t"


@pytest.mark.parametrize(
    "rest",
    [
        f"({A}, {B},) AS {QUERY}",
        f"({A} {B}) {QUERY}",
        f"COMMENT 'c' ({A}) USING DELTA {B} AS {QUERY}",
        f"AS {QUERY} {A} {B}",
        f"AS {QUERY}, {A}, {B}",
        f"AS {QUERY} ({A}, {B});;",
    ],
)
def test_constraints_stand_in_the_list_or_after_the_query(shop, rest):
    table = load(shop, f"CREATE STREAMING TABLE t {rest}").tables["main.t"]
    assert (actions(table), table.body.sql, table.columns) == ({"a": "drop", "b": "warn"}, QUERY, None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_notebook_export(shop, encoding):
    notebook = """\
        -- Databricks notebook source
        -- MAGIC %md
        -- MAGIC Here's how: CREATE LIVE TABLE no;

        -- COMMAND ----------

        CREATE LIVE TABLE a AS SELECT 'é
        -- COMMAND ----------
        ' AS text

        -- COMMAND ----------

        -- MAGIC %python
        -- MAGIC print("hi")

        -- COMMAND ----------

        %sql
        CREATE LIVE TABLE b AS SELECT * FROM live.a -- no semicolon
        -- CELL ********************
        CREATE SCHEMA IF NOT EXISTS gold
    """
    shop.write("pipelines/p.sql", textwrap.dedent(notebook).replace("\n", "\r\n").encode(encoding))
    project = load_project(shop.root)
    assert [(table.location.line, table.body.sql) for table in project.tables.values()] == [
        (7, "SELECT 'é\n-- COMMAND ----------\n' AS text"),
        (19, "SELECT * FROM main.a"),
    ]
    assert project.warnings == ("pipelines/p.sql:13: this %python cell is a comment here, and is not run.",)


def test_use_and_set_hold_for_the_rest_of_their_file(shop):
    shop.write("pipelines/q.sql", "CREATE VIEW v AS SELECT 1 AS id")
    sql = """
        SET root = 'my files'; SET least.id = 5;
        USE CATALOG dev; USE SCHEMA raw;
        CREATE STREAMING TABLE a AS SELECT * FROM STREAM read_files('${root}/a'); -- ${unset}
        CREATE LIVE TABLE b AS WITH c AS (SELECT * FROM a) SELECT * FROM c JOIN v USING (id) WHERE id > ${least.id}
    """
    project = load(shop, sql, prelude="")
    assert project.tables["raw.a_files"].body.path == "my files/a" and project.warnings == ()
    assert set(project.tables["raw.b"].reads) == {"raw.a", "main.v"}
    assert project.tables["raw.b"].body.sql.endswith("id > 5")


def test_a_schema_that_is_called_live_keeps_its_name(shop):
    project = load(shop, "CREATE VIEW live.t AS SELECT 1 AS id; CREATE LIVE TABLE t AS SELECT * FROM live.t")
    assert project.tables["main.t"].reads == ("live.t",)


def test_keys_are_enforced(shop):
    shop.declare("@dq.table(name='a.py', keys=['x', 'y'])\ndef t(): return 'SELECT * FROM bronze.t'")
    sql = """
        CREATE STREAMING TABLE a.parent (PRIMARY KEY (id) RELY ON VIOLATION FAIL UPDATE) AS SELECT * FROM bronze.t;
        CREATE STREAMING TABLE a.child (
          id STRING NOT NULL PRIMARY KEY, p STRING REFERENCES a.parent, q STRING CONSTRAINT one_q UNIQUE NOT ENFORCED,
          FOREIGN KEY (p, q) REFERENCES dev.a.py ON DELETE NO ACTION
        ) AS SELECT * FROM bronze.t;
        CREATE STREAMING TABLE a.keyed (PRIMARY KEY (ID)) TBLPROPERTIES ('dq.keys' = 'id') AS SELECT * FROM bronze.t
    """
    tables = load(shop, sql, prelude="").tables
    assert actions(tables["a.parent"]) == {"id_primary_key": "fail", "id_primary_key_not_null": "fail"}
    assert actions(tables["a.keyed"]) == {"id_not_null": "quarantine"}
    primary, parent, unique, pair = tables["a.child"].rules[4:]
    assert (primary.test, primary.action, unique.action) == (Unique(("id",)), "quarantine", "warn")
    assert (parent.name, parent.test.table, parent.test.parent_columns) == ("p_foreign_key", "a.parent", ("id",))
    assert (pair.test.table, pair.test.parent_columns, pair.action) == ("a.py", ("x", "y"), "quarantine")


@pytest.mark.parametrize(
    ("read", "files", "warning"),
    [
        (
            """cloud_files("in", "json", map("cloudFiles.maxFilesPerTrigger", "1", "cleanSource", "MOVE"))""",
            Files("in", "json", records=""),
            "is ever moved",
        ),
        (
            "STREAM(READ_FILES('in/', FORMAT => 'CSV', inferSchema => false, pathGlobFilter => '*.csv')) AS f",
            Files("in/**/*.csv", "csv"),
            None,
        ),
        (
            r"STREAM read_files('in', sep => '\t', `cloudFiles.allowOverwrites` => true, format => 'avro')",
            Files("in", "avro", delimiter="\t", on_changed_file="load"),
            None,
        ),
    ],
)
def test_a_bare_read_of_files_is_an_ingested_table(shop, read, files, warning):
    project = load(shop, f"CREATE PRIVATE STREAMING TABLE t AS SELECT * FROM {read}", prelude="")
    [table] = project.tables.values()
    assert (table.kind, table.body, table.private) == (Kind.INGESTED, files, True)
    assert [warning in given for given in project.warnings] == ([True] if warning else [])


def test_any_other_read_of_files_has_an_ingested_table_behind_it(shop):
    sql = """
        CREATE STREAMING TABLE bronze.t (CONSTRAINT positive EXPECT (amount > 0) ON VIOLATION DROP ROW)
        AS SELECT *, _metadata.file_path, upper(f._metadata.file_name) AS name, input_file_name() AS input,
          _metadata.file_size AS size, _metadata.file_modification_time AS modified, current_timestamp() AS _ingested_at
        FROM STREAM read_files('landing', format => 'csv') f
    """
    assert list(load(shop, sql, prelude="").tables) == ["bronze.t_files", "bronze.t_typed", "bronze.t"]
    os.utime(shop.land("id,amount / 1,5 / 2,-5"), (0, 86400.25))
    shop.update()
    os.utime(shop.land("id,amount / 3,1"), (0, 60))
    shop.update()
    assert shop.rows("bronze.t", "id file_path name input size modified") == [
        (1, "landing/001.csv", "001.CSV", "landing/001.csv", 19, datetime(1970, 1, 2, 0, 0, 0, 250000, UTC)),
        (3, "landing/002.csv", "002.CSV", "landing/002.csv", 14, datetime(1970, 1, 1, 0, 1, tzinfo=UTC)),
    ]
    assert {outcome.status for outcome in shop.update().values()} == {"unchanged"}


def test_the_schema_of_a_read_gives_types_before_the_query_sees_the_rows(shop):
    read = "FROM STREAM read_files('landing', header => false, schema => 'id INT, amount INT')"
    load(shop, f"CREATE STREAMING TABLE a AS SELECT * {read}; CREATE STREAMING TABLE b AS SELECT -amount AS x {read}")
    shop.land("1,5 / 2,many")
    outcomes = shop.update("main.a_files", "main.a", "main.b_files", "main.b_typed", "main.b")
    assert failures(outcomes["main.a"]) == failures(outcomes["main.b_typed"]) == {"amount_type": 1}
    assert (shop.rows("main.a", "id amount"), shop.rows("main.b", "x")) == ([(1, 5)], [-5])


@pytest.mark.parametrize(
    ("listed", "columns"),
    [("", "* EXCEPT (op, seq, _rescued_data)"), ("", "(name)"), ("(id STRING PRIMARY KEY, name STRING)", "*")],
)
def test_changes_are_applied_from_another_file_and_the_sequence_stays(shop, listed, columns):
    flow = "APPLY CHANGES INTO LIVE.t FROM STREAM(bronze.t) KEYS (id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq"
    shop.write("pipelines/a.sql", f"{flow}\nCOLUMNS {columns}")
    assert 'stores "seq" all the same' in load(shop, f"CREATE STREAMING TABLE t {listed}").warnings[-1]
    shop.land("id,name,op,seq / 1,Bo,U,10 / 1,Al,I,9 / 2,Cy,I,1 / 2,,D,2")
    assert counts(shop.update()["main.t"])["rows_in"] == 4
    [row] = shop.rows("main.t")
    assert {name: row[name] for name in row if not name.startswith("_")} == {"id": "1", "name": "Bo", "seq": "10"}


def test_what_has_no_effect_gets_a_warning(shop):
    sql = """
        SET spark.sql.shuffle.partitions = 8;
        CREATE MATERIALIZED VIEW t CLUSTER BY AUTO
        TBLPROPERTIES ('pipelines.reset.allowed' = false, 'delta.columnMapping.mode' = 'name', 'owner.team' = 'A')
        AS SELECT * FROM read_files('landing')
    """
    project = load(shop, sql)
    expected = [(3, "CLUSTER BY"), (4, "reset"), (4, "columnMapping"), (2, "shuffle")]
    for warning, (line, words) in zip(project.warnings, expected, strict=True):
        assert warning.startswith(f"pipelines/p.sql:{line}: ") and words in warning
    assert project.tables["main.t"].table_properties == {"owner.team": "A"}


def test_the_table_that_gives_types_has_the_limits_of_its_statement(shop):
    properties = "TBLPROPERTIES ('dq.max_rate' = '0.1', 'dq.on_new_columns' = 'fail')"
    sql = f"CREATE STREAMING TABLE t {properties} AS SELECT id FROM STREAM read_files('landing', schema => 'id INT')"
    typed = load(shop, sql).tables["main.t_typed"]
    assert (typed.quarantine.max_rate, typed.on_new_columns) == (0.1, "fail")


def test_a_clause_with_no_name_after_the_query_is_no_alias(shop):
    table = load(shop, "CREATE STREAMING TABLE t AS SELECT * FROM STREAM bronze.t UNIQUE (b, a)").tables["main.t"]
    assert (table.body.sql, table.rules[0].test) == ("SELECT * FROM STREAM bronze.t", Unique(("b", "a")))


def test_nested_json_an_append_flow_and_the_names_of_a_course(shop):
    sql = """
        CREATE SCHEMA 1_raw COMMENT 'first';
        CREATE STREAMING TABLE 1_raw.a AS SELECT * FROM STREAM read_files(
          'landing/*', format => 'json', pathGlobFilter => '*.json', schema => 'id INT, home STRUCT<city: STRING>');
        CREATE STREAMING TABLE 2_fine.a (id INT NOT NULL, city STRING, CONSTRAINT id_not_null EXPECT (id IS NOT NULL));
        CREATE FLOW f AS INSERT INTO 2_fine.a BY NAME SELECT id, home.city FROM STREAM 1_raw.a
    """
    assert "id_required" in actions(load(shop, sql, prelude="").tables["2_fine.a"])
    shop.write("landing/a.json", '{"id": 1, "home": {"city": "Oslo"}}\n')
    shop.update()
    assert shop.rows("2_fine.a", "id city") == [(1, "Oslo")]


def test_a_flow_stores_no_column_that_the_list_lacks_but_its_sequence(shop):
    load(shop, "CREATE STREAMING TABLE t (id INT); AUTO CDC INTO t FROM STREAM bronze.t KEYS (id) SEQUENCE BY seq")
    shop.land("id,ssn,seq / 1,secret,1")
    assert shop.update()["main.t"].verdict.new_columns == ["ssn"] and "ssn" not in shop.rows("main.t")[0]


def test_other_ddl_in_a_subfolder_is_passed_over_with_a_warning(shop):
    shop.write("pipelines/sql/warehouse.sql", "CREATE TABLE x (id INT);")
    assert "passed over" in load(shop, "").warnings[0]


def test_a_hint_and_a_rule_about_rescued_data_need_no_edit(shop):
    rule = "CONSTRAINT whole EXPECT (_rescued_data IS NULL) ON VIOLATION DROP ROW"
    load(
        shop,
        f"CREATE LIVE TABLE t ({rule}) AS SELECT /*+ BROADCAST(b) */ a.id FROM bronze.t a JOIN bronze.t b USING (id)",
    )
    shop.land("id / 1")
    assert counts(shop.update()["main.t"]) == {"rows_in": 1, "written": 1}


def test_advice_is_in_the_words_of_sql(shop):
    load(shop, "CREATE STREAMING TABLE silver.t (day DATE) AS SELECT * FROM STREAM bronze.t")
    file = shop.land("day / 01/02/2024")
    assert "Pass 'dq.day_first' = 'true' or 'dq.day_first' = 'false'" in shop.update()["silver.t"].notes[0]
    file.write_text("day\n2024-01-01\n")
    shop.update()
    [refusal] = shop.refusals()
    assert "'dq.on_changed_file' = 'replace'" in refusal and refusal.endswith("go in TBLPROPERTIES.")


def test_a_rule_sees_a_column_that_a_change_feed_does_not_store(shop):
    sql = """
        CREATE STREAMING TABLE silver.t (CONSTRAINT sound EXPECT (origin = 'crm') ON VIOLATION DROP ROW);
        APPLY CHANGES INTO silver.t FROM STREAM bronze.t KEYS (id) SEQUENCE BY seq COLUMNS id, seq
    """
    load(shop, sql)
    shop.land("id,seq,origin / 1,1,crm / 2,1,web")
    shop.update()
    assert shop.rows("silver.t", "id") == ["1"] and "origin" not in shop.rows("silver.t")[0]
