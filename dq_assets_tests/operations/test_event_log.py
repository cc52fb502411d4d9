"""Lakeflow's queries of the event log."""

import pytest

import dq_assets as dq
from dq_assets.operations.updates import logging_update
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request
from dq_assets_tests.projects import Shop

PIPELINE = "'0b6c5c1e-7f43-4a5e-9d0a-3c2f1e8b7a64'"
EVERY_EVENT = "system.lakeflow_pipeline_events_preview.pipeline_events"
EXPECTATIONS = "array<struct<name: string, dataset: string, passed_records: int, failed_records: int>>"
LATEST = f"""(
    SELECT origin.update_id FROM event_log({PIPELINE}) WHERE event_type = 'create_update'
    ORDER BY timestamp DESC LIMIT 1
)"""


def update(shop):
    run = shop.start()
    with logging_update(run, pytest.fail) as logged:
        logged.open(run.project.stored, "USER_ACTION")
        for table in run.project.stored:
            logged.took(update_table(run, table, Request()))


def rows(shop, query):
    return [tuple(row.values()) for row in dq.open_project(shop.root).sql(query).to_pylist()]


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Two updates of a shop, and then one that fails of another project on its lake."""
    shop, other = Shop(tmp_path_factory.mktemp("shop")), Shop(tmp_path_factory.mktemp("other"))
    shop.silver('expect_or_drop("positive", "n > 0")', schema="n INT")
    other.write("dq.yaml", f"name: other\nstorage: {shop.lake}\n")
    other.declare(
        """
        @dq.materialized_view(name="gold.one")
        @dq.expect_or_fail("never", "n = 2")
        def one(): return "SELECT 1 AS n"
        """,
        prelude="import dq_assets as dq\n",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DQ_USER", "ada")
        for lines in ("n / 1 / -2", "n / 3 / 4 / 5 / -6 / -7"):
            shop.land(lines)
            update(shop)
        update(other)
    return shop


QUERIES = {
    "expectations of the latest update": (
        f"""
        SELECT e.dataset, e.name, sum(e.passed_records), sum(e.failed_records)
        FROM (
            SELECT explode(from_json(details:flow_progress:data_quality:expectations, '{EXPECTATIONS}')) AS e
            FROM event_log(TABLE(silver.t)) WHERE event_type = 'flow_progress' AND origin.update_id = {LATEST}
        ) WHERE e.name = 'positive' GROUP BY ALL""",
        [("silver.t", "positive", 3, 2)],
    ),
    "a path with dots, in a lateral view": (
        f"""
        SELECT sum(e.failed_records) FROM event_log({PIPELINE}) AS events
        LATERAL VIEW explode(from_json(events.details:flow_progress.data_quality.expectations, '{EXPECTATIONS}'))
            x AS e""",
        [(3,)],
    ),
    "a schema from an example": (
        """
        SELECT max(e.passed_records) FROM (
            SELECT explode(from_json(details:flow_progress:data_quality:expectations,
                schema_of_json("[{'name': 'a', 'dataset': 'a', 'passed_records': 1, 'failed_records': 1}]"))) AS e
            FROM EVENT_LOG(table(main.silver.t))) WHERE e.name = 'positive'""",
        [(3,)],
    ),
    "metrics with casts": (
        """
        SELECT details:flow_progress.status::string, details:flow_progress.metrics.num_output_rows::bigint,
            details:flow_progress.data_quality.dropped_records::int
        FROM event_log(TABLE silver.t) WHERE event_type = 'flow_progress' AND event_log.origin.flow_name = 'silver.t'
        ORDER BY sequence.control_plane_seq_no""",
        [("COMPLETED", 1, 1), ("COMPLETED", 3, 2)],
    ),
    "lineage": (
        f"""
        SELECT details:flow_definition.output_dataset, details:flow_definition.input_datasets[0].name,
            details:flow_definition.flow_type
        FROM event_log("{PIPELINE[1:-1]}") WHERE details:flow_definition IS NOT NULL AND origin.update_id = {LATEST}
        ORDER BY 1""",
        [("bronze.t", None, "APPEND"), ("silver.t", "bronze.t", "APPEND")],
    ),
    "who started the updates": (
        f"""
        SELECT details:user_action:action, details:user_action:user_name, maturity_level, error
        FROM event_log({PIPELINE}) WHERE event_type = 'user_action'""",
        [("START", "ada", "STABLE", None)] * 2,
    ),
    "how each project's updates ended": (
        f"""
        SELECT pipeline_id, max_by(variant_get(details, '$.update_progress.state', 'STRING'), event_time)
        FROM {EVERY_EVENT} WHERE pipeline_events.event_type = 'update_progress'
        GROUP BY pipeline_id, update_id ORDER BY 1""",
        [("other", "FAILED"), ("shop", "COMPLETED"), ("shop", "COMPLETED")],
    ),
    "expectations from a variant": (
        f"""
        SELECT sum(e.value:failed_records::long)
        FROM {EVERY_EVENT} p, LATERAL variant_explode(p.details:flow_progress.data_quality.expectations) e
        WHERE p.origin.pipeline_name = 'shop'""",
        [(3,)],
    ),
    "a variant as an array of structs": (
        f"""
        SELECT e.name, e.failed_records FROM (
            SELECT explode(variant_get(details, '$.flow_progress.data_quality.expectations', '{EXPECTATIONS}')) AS e
            FROM {EVERY_EVENT} WHERE level = 'ERROR')""",
        [("never", 1)],
    ),
    "a variant's function on the text, and the other way round": (
        f"""
        SELECT variant_get(own.details, '$.flow_progress.status', 'string'),
            from_json(p.details:flow_progress:data_quality:expectations, '{EXPECTATIONS}')[0].name
        FROM event_log('other') own JOIN {EVERY_EVENT} p ON own.id = pipeline_event_id
        WHERE own.event_type = 'flow_progress'""",
        [("FAILED", "never")],
    ),
    "the errors of another project": (
        """
        SELECT event_type, error.fatal, error.exceptions[0].message LIKE '%"never"%'
        FROM event_log('other') WHERE level = 'ERROR' ORDER BY timestamp""",
        [("flow_progress", True, True), ("update_progress", True, True)],
    ),
    "text that only looks like it": ("SELECT 'event_log(TABLE(t))' -- event_log('x')", [("event_log(TABLE(t))",)]),
}


@pytest.mark.parametrize("kind", QUERIES)
def test_a_query_of_a_documented_kind(logged, kind):
    query, expected = QUERIES[kind]
    assert rows(logged, query) == expected


def test_the_function_has_lakeflows_columns_and_the_table_keeps_its_own(logged):
    project = dq.open_project(logged.root)
    theirs = "id sequence origin timestamp message level maturity_level error details event_type"
    assert project.sql(f"SELECT * FROM event_log({PIPELINE})").column_names == theirs.split()
    assert project.sql("SELECT * FROM system.event_log").column_names == theirs.replace("maturity_level", "").split()


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("event_log(TABLE(silver.tt))", 'reads the event log of "silver.tt", which is not declared'),
        ("event_log('a') UNION ALL SELECT * FROM event_log('b')", "reads the event logs of several pipelines"),
        (f"STREAM({EVERY_EVENT})", "streams from the event log"),
    ],
)
def test_what_would_give_other_events_is_refused_with_its_line(shop, source, problem):
    shop.silver()
    shop.write("pipelines/log.sql", f"CREATE MATERIALIZED VIEW gold.log AS\nSELECT *\nFROM {source};")
    with pytest.raises(dq.ProjectError, match=f"pipelines/log.sql:3: The query of gold.log {problem}"):
        shop.start()


def test_a_pipelines_own_views_read_it(shop):
    shop.silver('expect_or_drop("positive", "n > 0")', schema="n INT")
    shop.write(
        "pipelines/log.sql",
        f"""
        USE CATALOG main; USE SCHEMA silver;
        CREATE TEMPORARY VIEW event_log_raw AS SELECT * FROM event_log(TABLE(t));
        CREATE MATERIALIZED VIEW gold.dropped AS
        SELECT sum(details:flow_progress.data_quality.dropped_records::int) AS n FROM event_log_raw;
        CREATE MATERIALIZED VIEW gold.events AS SELECT * FROM {EVERY_EVENT};
        """,
    )
    assert dq.open_project(shop.root).validate().errors == []
    shop.land("n / 1 / -2")
    shop.update("bronze.t", "silver.t")
    shop.update()
    assert shop.rows("gold.dropped", "n") == [1]
    assert {event["origin"]["flow_name"] for event in shop.rows("gold.events")} >= {"bronze.t", "silver.t"}
    assert shop.differences() == []


@pytest.mark.slow
def test_pyspark_bodies_read_it(shop):
    shop.silver(
        more=f"""
        import dlt

        @dlt.table(name="gold.flows")
        def flows():
            return spark.table({EVERY_EVENT!r}).where("event_type = 'flow_progress'").select("origin.flow_name")

        @dlt.table(name="gold.events")
        def events():
            return spark.sql("SELECT * FROM event_log(TABLE(silver.t))").groupBy("maturity_level").count()
        """
    )
    shop.land("n / 1")
    shop.update("bronze.t", "silver.t")
    shop.update("gold.flows", "gold.events")
    assert {"bronze.t", "silver.t"} <= set(shop.rows("gold.flows", "flow_name"))
    assert shop.rows("gold.events", "maturity_level") == ["STABLE"]
