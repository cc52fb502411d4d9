"""The options for snapshots, histories and sequences, in Python and in SQL."""

import pyarrow as pa
import pytest

from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.pipeline.validation.project import validate
from dq_assets_tests.declare.test_sql_files import load, placeless

HISTORY = {"keys": "id", "sequence_by": "seq", "scd_type": 2}
SNAPSHOTS = {"ingest": {"snapshot": True}}
FLOW = "@dq.append_flow(target='silver.t', once={})\ndef f(): return 'FROM bronze.t'"


def silver(shop, *rules, **options):
    shop.silver(*rules, **options)
    return load_project(shop.root).tables["silver.t"]


@pytest.mark.parametrize(
    "name", ["Order Date", "updated-at", "Time (UTC)", "Date(UTC)", "Date / Time", "meta.ts", "Buyer's day", "2024"]
)
def test_a_header_that_is_also_sql_stays_a_column(shop, name):
    table = silver(shop, keys="id", sequence_by=name)
    assert (table.sequence_by, table.sequence_sql) == ((name,), {})


@pytest.mark.parametrize(
    ("given", "schema", "terms", "computed"),
    [
        (["a", "b c"], None, ("a", "b c"), 0),
        ("struct(a, `b c` AS b)", None, ("a", "b c"), 0),
        ("(a, b)", None, ("a", "b"), 0),
        ("`a + b`", None, ("a + b",), 0),
        ("a + b", "id INT, `a + b` INT", ("a + b",), 0),
        ("a + b", None, ("a + b",), 1),
        ("(a + b) * (c + 1)", None, ("(a + b) * (c + 1)",), 1),
        ("a-b", "id INT, a INT, b INT", ("a-b",), 1),
        ("STRUCT(CAST(a AS DECIMAL(9, 2)), b)", None, ("CAST(a AS DECIMAL(9, 2))", "b"), 1),
    ],
)
def test_a_sequence_has_columns_and_expressions(shop, given, schema, terms, computed):
    table = silver(shop, keys="id", sequence_by=given, schema=schema)
    assert (table.sequence_terms, len(table.sequence_sql)) == (terms, computed)
    assert ("sequence_has_a_value" in [rule.name for rule in table.rules]) == bool(computed)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scd_type": 2}, "scd_type=2 but no keys="),
        ({"ignore_null_updates": True}, "ignore_null_updates= but no keys="),
        ({"apply_as_truncates": "op = 'T'"}, "apply_as_truncates= but no keys="),
        ({"keys": "id", "scd_type": 2}, "no sequence"),
        (HISTORY | {"scd_type": 3}, "should be 1 or 2"),
        (HISTORY | {"scd_type": 1, "track_history": "a"}, "keeps no history"),
        (HISTORY | {"track_history": "a", "track_history_except": "b"}, "has both"),
        (HISTORY | {"track_history": "cty", "schema": "id INT, seq INT, city STRING"}, 'Did you mean "city"'),
        (HISTORY | {"track_history": "a", "except_column_list": "a"}, "does not store"),
        (HISTORY | {"apply_as_truncates": "op = 'T'"}, "a history keeps its rows"),
        (HISTORY | {"except_column_list": "id"}, "has to store it"),
        (HISTORY | {"sequence_by": "coalesce(a, b"}, "cannot read"),
        (HISTORY | {"sequence_by": ["a", "A"]}, "twice"),
        (SNAPSHOTS, "no keys to compare"),
        (SNAPSHOTS | {"keys": "id", "more": FLOW.format(False)}, "several flows"),
        ({"ingest": {"snapshot": True, "growing": True}}, "left out with growing=True"),
        ({"ingest": {"snapshot": True, "on_changed_file": "refuse"}}, "left out with snapshot=True"),
    ],
)
def test_options_that_do_not_fit_are_refused(shop, options, words):
    with pytest.raises(ProjectError, match=words) as refusal:
        silver(shop, **options)
    assert str(refusal.value).startswith("pipelines/p.py:")


@pytest.mark.parametrize(
    ("rule", "words"),
    [("expect('r', dq.unique('a'))", "versions repeat"), ("expect('r', '__END_AT > 0')", "only after it is judged")],
)
def test_rules_that_a_history_cannot_have(shop, rule, words):
    with pytest.raises(ProjectError, match=words):
        silver(shop, rule, **HISTORY)


def test_a_history_takes_no_such_stored_rule_either(shop):
    shop.silver(**HISTORY)
    told = shop.dq("rules", "set", "r", "--table", "silver.t", "--condition", "unique(a)", "--reason", "a test")
    assert told.status == 2 and "versions repeat" in told.err


def test_readers_know_the_period_before_any_file_has_come(shop):
    view = "@dq.materialized_view\ndef v(): return 'SELECT {} FROM silver.t WHERE __END_AT IS NULL'"
    errors = []
    for column in ("__START_AT", "__BEGIN_AT"):
        shop.silver(**HISTORY, schema="id INT, seq INT", more=view.format(column))
        errors.append(len(validate(shop.start()).errors))
    assert errors == [0, 1]


def test_a_flow_that_runs_once_cannot_follow_snapshots(shop):
    shop.silver(**SNAPSHOTS, keys="id", query=None, more=FLOW.format(True))
    with pytest.raises(ProjectError, match="runs once"):
        load_project(shop.root)


def test_a_history_of_a_keyed_table_gets_a_warning(shop):
    shop.silver(keys="id", more=f"@dq.table(**{HISTORY})\ndef h(): return 'FROM silver.t'")
    [warning] = load_project(shop.root).warnings
    assert "main.h is a history" in warning and "present rows" in warning


def test_a_stream_knows_of_joins_through_views(shop):
    view = "@dq.view\ndef v(): return 'SELECT a.id FROM bronze.t a {} JOIN bronze.t b USING (id)'"
    streams = [silver(shop, query="FROM v", more=view.format(kind)).streams[0] for kind in ("INNER", "LEFT")]
    streams.append(silver(shop, query="SELECT explode(split(a, ',')) AS b FROM bronze.t").streams[0])
    assert [one.needs_partners for one in streams] == [True, False, False]


@pytest.mark.parametrize(("sensitive", "expected"), [("seq", True), ("__START_AT", True), ("city", False)])
def test_the_period_is_as_sensitive_as_the_sequence(shop, sensitive, expected):
    view = "@dq.materialized_view\ndef v(): return 'SELECT __END_AT AS until FROM silver.t'"
    shop.silver(**HISTORY, sensitive=sensitive, more=view)
    found = load_project(shop.root).sensitive
    places = [("bronze.t", "seq"), ("silver.t", "__END_AT"), ("main.v", "until")]
    assert [found[table].is_known(column) for table, column in places] == [expected] * 3


@pytest.mark.parametrize(
    ("clauses", "options"),
    [
        (
            "SEQUENCE BY seq COLUMNS * EXCEPT (seq) STORED AS SCD TYPE 2 TRACK HISTORY ON a, b",
            HISTORY | {"except_column_list": "seq", "track_history": ["a", "b"]},
        ),
        (
            "SEQUENCE BY STRUCT(a, `b c`) STORED AS SCD TYPE 2 TRACK HISTORY ON * EXCEPT (d)",
            HISTORY | {"sequence_by": ["a", "b c"], "track_history_except": "d"},
        ),
        (
            "IGNORE NULL UPDATES APPLY AS TRUNCATE WHEN op = 'T' SEQUENCE BY a-b",
            {"keys": "id", "sequence_by": "(a-b)", "ignore_null_updates": True, "apply_as_truncates": "op = 'T'"},
        ),
    ],
)
def test_sql_gives_the_spec_that_python_gives(shop, clauses, options):
    in_python = silver(shop, **options)
    (shop.root / "pipelines/p.py").unlink()
    project = load(shop, f"CREATE STREAMING TABLE silver.t; AUTO CDC INTO silver.t FROM bronze.t KEYS (id) {clauses}")
    assert placeless(project.tables["silver.t"]) == placeless(in_python) and not project.warnings


@pytest.mark.parametrize("source", ["SNAPSHOT read_files('landing')", "SNAPSHOT (SELECT * FROM s)", "STREAM s"])
def test_sql_takes_snapshots_with_no_sequence(shop, source):
    sql = f"""
        CREATE STREAMING TABLE s TBLPROPERTIES ('dq.snapshot' = true) AS SELECT * FROM STREAM read_files('s');
        CREATE STREAMING TABLE t TBLPROPERTIES ('dq.close_superseded' = false);
        CREATE FLOW f AS AUTO CDC INTO t FROM {source} KEYS (id) STORED AS SCD TYPE 2
    """
    table = load(shop, sql).tables["main.t"]
    assert table.is_from_snapshots and not table.quarantine.close_superseded


def test_a_column_list_may_have_the_period_which_gives_the_sequence_its_type(shop):
    sql = """
        CREATE STREAMING TABLE t (id INT, __START_AT BIGINT NOT NULL, __END_AT BIGINT, PRIMARY KEY (id, __START_AT));
        AUTO CDC INTO t FROM STREAM bronze.t KEYS (id) SEQUENCE BY seq STORED AS SCD TYPE 2
    """
    table = load(shop, sql).tables["main.t"]
    assert [(one.name, one.dtype) for one in table.columns] == [("id", pa.int32()), ("seq", pa.int64())]
    assert table.unstored == ("seq",)
    assert {rule.name for rule in table.rules} == {"id_type", "id_not_null", "seq_type", "seq_not_null"}
