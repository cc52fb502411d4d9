"""A column is shown only if it is proven to carry nothing sensitive."""

import contextlib
import os

import pytest

from dq_assets.declare.sensitivity import masked_in_query, redacted
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import Location, ProjectError
from dq_assets.pipeline.validation.project import validate
from dq_assets.quarantine.selection import looking_into
from dq_assets.spec.columns import PROVENANCE
from dq_assets.spec.rules import Check
from dq_assets.sql.parse.parser import Subject
from dq_assets_tests.pipeline import queries_over_email as over
from dq_assets_tests.pipeline.test_sensitive_columns import outside_data_files
from dq_assets_tests.projects import Shop, files_with

HOLD = 'expect_or_quarantine("never", "1 = 0")'
QUERIES = int(os.environ.get("DQ_MASKING_QUERIES", "40"))


def view(name, query, **options):
    arguments = "".join(f", {option}={value!r}" for option, value in options.items())
    return f"@dq.materialized_view(name='gold.{name}'{arguments})\n@dq.{HOLD}\ndef {name}(): return {query!r}\n"


def shown(shop, name="silver.t"):
    """The held rows' own columns, as `dq quarantine show` has them."""
    with looking_into(*shop.on(name)) as quarantine:
        rows = quarantine.shown(quarantine.read(None))
    return [{column: value for column, value in row.items() if not column.startswith("_")} for row in rows]


def with_statistics(shop, name):
    files = shop.delta(name).get_add_actions(flatten=True)
    return {column[4:] for column in files.column_names if column.startswith("min.") and any(files[column].to_pylist())}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("masking"))
    over.land(shop)
    shop.update()
    return shop.start()


def real_rows(run, sql):
    """As the query gives them in a table's body."""
    inputs = {name: Rows.of(run.lake.open(name)) for name in run.project.inputs(over.TABLES)}
    with Session.of(run.project) as session:
        output = Catalog(session, run.project, inputs).query(sql, Subject("The query", None), hidden=PROVENANCE)
        return session.read(output.sql, output.subject).rename_columns(output.schema.names).to_pydict()


def visible(run, sql):
    """The columns of a query's real rows that are not masked."""
    check = redacted(Check("", "", sql, tuple(over.TABLES), False, Location("", 0)), run.project.sensitive)
    masked = masked_in_query(run.project, run.lake.columns, check)
    return {name: values for name, values in real_rows(run, sql).items() if name not in masked}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT id, city FROM bronze.x UNION ALL SELECT * FROM silver.v", "city"),
        ("SELECT id, city FROM bronze.t UNPIVOT (v FOR k IN (email, `E-Mail`))", "id city"),
        ("SELECT k, v FROM bronze.t UNPIVOT (v FOR k IN (id, city))", "k v"),
        ("SELECT id, struct(city, email) AS pair, struct(city) AS place FROM bronze.t", "id place"),
        ("WITH RECURSIVE r(a, b) AS (SELECT city, email FROM bronze.t UNION SELECT b, a FROM r) SELECT a FROM r", ""),
        ("SELECT id, part FROM bronze.t LATERAL VIEW explode(split(email, '@')) p AS part", "id"),
        ("SELECT id, transform(array(city), email -> upper(email)) AS cities FROM bronze.t", "id cities"),
        ("SELECT count(email) AS n, max(email) LIKE 'a%' AS is_a, max(email) FROM bronze.t", "n is_a"),
        ("SELECT x.*, upper(t.email) FROM (SELECT id FROM bronze.x) x, bronze.t t", "id"),
        ("SELECT x.id, t.email AS id FROM bronze.x x, bronze.t t", ""),
        ("SELECT get_json_object(buyer, '$.tier') AS tier, substr(buyer, 9) AS rest, buyer FROM bronze.j", "tier"),
        ("SELECT from_json(buyer, 'tier STRING').tier AS t, from_json(buyer, 'email STRING') AS b FROM bronze.j", "t"),
        ("SELECT a, c AS email FROM bronze.t AS s(a, b, c)", "a email"),
        ("SELECT id, row_number() OVER (PARTITION BY email ORDER BY email) AS n FROM bronze.t", "id n"),
        ("FROM bronze.t AS t |> WHERE id IS NOT NULL |> SELECT t.id, t.email AS x", "id"),
        ("SELECT a, c FROM (SELECT city, explode(map(id, email)), city FROM bronze.t) q(a, b, c, d)", "a"),
        ("SELECT id, city AS c, id AS d FROM bronze.t UNION SELECT explode(map(id, email)), id FROM bronze.t", "d"),
    ],
)
def test_what_is_proven_stays_visible(run, sql, expected):
    assert list(visible(run, sql)) == expected.split()


def test_no_generated_query_shows_a_sensitive_value(run):
    ran = columns = 0
    for seed in range(QUERIES):
        sql, _ = over.Grammar(seed).query(1 + seed % 3)
        try:
            found = visible(run, f"SELECT * FROM ({sql})")
        except ProjectError:
            continue
        assert "hush" not in str(found).lower(), sql
        ran, columns = ran + 1, columns + len(found)
    assert ran > QUERIES * 0.8 and columns > ran / 2


def test_columns_that_move_by_position_are_masked_where_they_land(shop):
    union = "SELECT id, city FROM bronze.x UNION ALL SELECT * FROM bronze.t"
    views = [
        view("u", union),
        view("p", "SELECT * FROM bronze.t UNPIVOT (v FOR k IN (email))"),
        view("w", "WITH t(a, b) AS (SELECT * FROM bronze.t) SELECT * FROM t"),
    ]
    shop.silver(ingest={"sensitive": "email"}, more='dq.ingest("bronze.x", "x")\n' + "".join(views))
    shop.land("id,email / 1,ann@hush.org")
    shop.land("id,city / 1,Bath", "x")
    shop.run()
    assert shown(shop, "gold.u") == [{"id": "1", "city": "***"}] * 2
    assert shown(shop, "gold.p") == [{"id": "1", "k": "email", "v": "***"}]
    assert shown(shop, "gold.w") == [{"a": "1", "b": "***"}]
    assert outside_data_files(shop, "hush") == []


def test_a_column_that_is_declared_below_a_rename_by_position_is_masked_above_it(shop):
    shop.silver(HOLD, more=view("w", "WITH t(a, b) AS (SELECT * FROM bronze.t) SELECT * FROM t", sensitive="b"))
    shop.land("id,email / 1,ann@hush.org")
    shop.run()
    assert (shown(shop), outside_data_files(shop, "hush")) == ([{"id": "1", "email": "***"}], [])


def test_json_from_which_a_sensitive_value_is_taken_is_masked_but_for_its_other_fields(shop):
    parts = "get_json_object(buyer, '$.email') AS email, get_json_object(buyer, '$.tier') AS tier"
    query = f"SELECT id, {parts}, from_json(buyer, 'email STRING') AS whole FROM bronze.t"
    shop.silver(HOLD, query=query, sensitive="email")
    shop.write("landing/a.jsonl", '{"id": "1", "buyer": {"email": "ann@hush.org", "tier": "gold"}}\n')
    shop.update()
    assert shown(shop) == [{"id": "1", "email": "***", "tier": "gold", "whole": "***"}]
    assert outside_data_files(shop, "hush") == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_column_that_a_later_file_renames_is_masked(shop, order):
    shop.silver(HOLD, ingest={"sensitive": "email"})
    for lines in ["id,email / 1,ann@hush.org", "id,E-Mail / 1,ben@hush.org"][::order]:
        shop.land(lines)
    shop.update()
    assert {value for row in shown(shop) for value in row.values()} == {"1", "***", None}
    assert outside_data_files(shop, "hush") == []


def test_a_new_column_is_masked_until_it_is_declared_safe_even_if_the_record_is_lost(shop):
    shop.silver(HOLD, sensitive="email")
    shop.land("id,email / 1,ann@hush.org")
    shop.update()
    shop.land("id,email,note / 2,ben@hush.org,call ben@hush.org")
    assert 'The new column "note" is masked' in shop.update()["bronze.t"].notes[0]
    assert with_statistics(shop, "bronze.t") == {"id", "_row_id", "_source_file", "_source_line", "_ingested_at"}
    assert outside_data_files(shop, "hush") == []
    record = shop.lake / "_dq" / "first_columns" / "bronze.t.json"
    for damage in (lambda: None, lambda: record.write_bytes(b"\0"), record.unlink):
        damage()
        assert shown(shop)[1] == {"id": "2", "email": "***", "note": "***"}
    shop.silver(HOLD, sensitive="email", ingest={"safe": "note"})
    assert shown(shop)[1]["note"] == "call ben@hush.org"


def test_rescued_data_and_what_is_taken_from_it_are_masked(shop):
    query = "SELECT id, get_json_object(_rescued_data, '$.mail') AS other FROM bronze.t"
    shop.silver(HOLD, query=query, ingest={"sensitive": "email", "on_new_columns": "rescue"})
    shop.land("id,email / 1,ann@hush.org")
    shop.land("id,mail / 2,ben@hush.org")
    shop.update()
    assert (shown(shop)[1], outside_data_files(shop, "hush")) == ({"id": "2", "other": "***"}, [])


PANDAS = """
import dq_assets as dq
dq.ingest("bronze.t", "landing", {})
@dq.table(name="silver.t", inputs={{"rows": "bronze.t"}}, engine="duckdb", {})
@dq.expect_or_quarantine("small", "id < 2")
def t(rows): return rows.rename(columns={{"email": "contact"}}).assign(city=rows.email)
"""


@pytest.mark.parametrize(("above", "own"), [('sensitive="email"', ""), ("", 'sensitive="contact",')])
def test_a_pandas_body_shows_only_what_is_declared_safe(shop, above, own):
    shop.declare(PANDAS.format(above, f'{own} safe="id"'), "")
    shop.land("id,email,city / 1,ann@hush.org,Leeds / 2,ben@hush.org,York")
    shop.update()
    assert shown(shop) == [{"id": "2", "contact": "***", "city": "***"}]
    assert with_statistics(shop, "silver.t") == {"id", "_row_id", "_source_row_id", "_origin_row_id", "_source_file"}
    assert outside_data_files(shop, "hush") == []


def test_an_unproven_column_partitions_a_table_only_once_it_is_declared_safe(shop):
    shop.land("id,email,city / 1,ann@hush.org,Leeds")
    shop.declare(PANDAS.format('sensitive="email"', 'partition_cols="id"'), "")
    assert 'add safe="id"' in str(shop.run()["silver.t"].error)
    assert ['add safe="id"' in error for error in validate(shop.start()).errors] == [True]
    shop.declare(PANDAS.format('sensitive="email"', 'partition_cols="id", safe="id"'), "")
    shop.update()
    assert shop.rows("silver.t", "id") == ["1"]


def test_safe_in_sql_holds_downstream_and_may_not_contradict_sensitive(shop):
    script = """
    CREATE STREAMING TABLE silver.t TBLPROPERTIES ('dq.safe' = '{}', 'dq.sensitive' = 'email') AS
    SELECT email, split(email, '@')[1] AS host, length(email) AS size FROM STREAM(bronze.t);
    """
    shop.declare(view("g", "SELECT upper(host) AS h, size, email AS who FROM silver.t"))
    shop.write("pipelines/s.sql", script.format("host, size"))
    shop.land("email / ann@hush.org")
    shop.run()
    assert shown(shop, "gold.g") == [{"h": "HUSH.ORG", "size": 12, "who": "***"}]
    shop.write("pipelines/s.sql", script.format("email"))
    with pytest.raises(ProjectError, match=r'dq\.safe.* has "email", which is sensitive'):
        shop.start()


def test_a_half_written_line_is_in_no_log_and_is_held_if_its_file_goes(shop):
    shop.ingest(sensitive="email", growing=True)
    file = shop.write("landing/a.csv", "id,email\n1,ann@hush.org")
    shop.update()
    assert outside_data_files(shop, "hush") == []
    shop.append("landing/a.csv", "\n2,ben@hush.o")
    shop.update()
    assert (outside_data_files(shop, "hush"), files_with(shop.lake / "quarantine", "ann@")) == ([], [])
    file.unlink()
    shop.update()
    assert (shop.rows("bronze.t", "id"), shop.rows("quarantine.bronze_t", "_raw")) == (["1"], ["2,ben@hush.o"])
    assert files_with(shop.lake / "quarantine" / "bronze_t.waiting", "hush") == []


@pytest.mark.slow
def test_no_output_alert_report_log_or_dagster_file_has_a_value_of_a_generated_query(shop, instance, hook, run):
    queries = {}
    for seed in range(1000, 1200):
        sql, _ = over.Grammar(seed).query(2)
        with contextlib.suppress(ProjectError):
            if "hush" in str(real_rows(run, sql)).lower():
                queries[f"q{seed}"] = sql
        if len(queries) == max(6, QUERIES // 20):
            break
    declared = [f"@dq.monitor()\n{view(name, sql)}" for name, sql in queries.items()]
    # Half of the views keep their rows, which then have statistics and profiles.
    declared[::2] = [one.replace("expect_or_quarantine", "expect") for one in declared[::2]]
    checks = [f"dq.check({name!r}, on='bronze.t', query={sql!r}, blocking=False)\n" for name, sql in queries.items()]
    over.land(shop, *declared, *checks)
    shop.alert("when: unhealthy")
    commands = [("run",), ("monitor", "run"), ("report",), ("status",), ("audit",), ("quarantine", "list")]
    commands += [("quarantine", "show", f"gold.{name}") for name in queries]
    said = [shop.dq(*command, *form) for command in commands for form in ((), ("--json",))[: 1 + (command[0] != "run")]]
    shop.look()
    assert [result for result in said if result.status > 1 or "hush" in (result.out + result.err).lower()] == []
    assert all(files_with(shop.lake / schema, "hush") for schema in ("gold", "quarantine"))
    assert hook.requests and "hush" not in str(hook.requests).lower()
    assert shop.rows("system.profile_metrics") and outside_data_files(shop, "hush") == []
    assert [file for file in files_with(shop.root, "hush") if not file.startswith("lake/")] == [
        "j/a.jsonl",
        "landing/001.csv",
        "landing/002.csv",
    ]


def test_a_column_that_a_later_file_may_have_renamed_is_masked_with_no_record_of_the_first_columns(shop):
    shop.ingest(sensitive="email")
    shop.land("id,contact / 1,ann@hush.org")
    shop.update()
    shop.land("id,email / 2,bob@hush.org")
    shop.update()
    (shop.lake / "_dq/first_columns/bronze.t.json").unlink()
    run, table = shop.on("bronze.t")
    assert [name for name in ("id", "contact", "email") if name not in run.project.sensitive_in(table)] == ["id"]
