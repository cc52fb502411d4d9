"""Choosing an engine, and what is refused for a cluster without asking it."""

import pytest

from dq_assets.declare.loader import load_project
from dq_assets.engines.spark import connection
from dq_assets.errors import ProjectError
from dq_assets_tests.projects import Shop

pytestmark = pytest.mark.duckdb_only("it names its own engines")
CLUSTER = "sc://127.0.0.1:1"


@pytest.fixture
def on_cluster(shop, monkeypatch):
    """As if the client were installed. No test here gets as far as using it."""
    monkeypatch.setattr(connection, "find_spec", lambda name: True)
    monkeypatch.setattr(connection, "connect", lambda *_: pytest.fail("it connected"))
    shop = Shop(shop.root, engine=CLUSTER)
    shop.land("a,b / 1,x")
    return shop


def refusal(shop):
    """Validation gives the same as a run."""
    checked, error = shop.dq("validate"), shop.run()["silver.t"].error
    assert (checked.status, error.exit_status) == (2, 2) and str(error) in " ".join(checked.err.split())
    return str(error)


def test_a_table_has_the_projects_engine_unless_it_names_its_own(on_cluster):
    on_cluster.silver(more="@dq.table('silver.u', engine='duckdb')\ndef u(): return 'SELECT * FROM bronze.t'")
    project = load_project(on_cluster.root)
    assert [project.cluster_of(table) for table in project.stored] == [None, CLUSTER, None]


@pytest.mark.parametrize("engine", ["spark", "sc://", "sc://host:99999", "http://host:1", "sc://h:1/?token=hunter2"])
def test_an_engine_that_is_no_address_is_refused_and_not_quoted(shop, engine):
    shop.silver(engine=engine)
    with pytest.raises(
        ProjectError, match=r"p\.py:3.*engine.*should be duckdb, or the address of Spark Connect"
    ) as one:
        load_project(shop.root)
    shop.silver()
    shop.write("dq.yaml", f"name: shop\nengine: {engine}")
    with pytest.raises(ProjectError, match=r"dq\.yaml:2.*engine.*must be duckdb, or the address") as other:
        load_project(shop.root)
    assert "hunter2" not in f"{one.value}{other.value}"


def test_without_the_client_the_extra_is_named(on_cluster, monkeypatch):
    monkeypatch.setattr(connection, "find_spec", lambda name: None)
    on_cluster.silver()
    assert 'pip install ".[spark]"' in refusal(on_cluster)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("@dq.table('silver.t', inputs={'r': 'bronze.t'})\ndef t(r): return r", "has a body in Python"),
        (
            "import pandera.pandas as pa\n"
            "column = pa.Column(int, pa.Check(lambda s: s > 0, name='up'))\n"
            "@dq.table('silver.t', schema=pa.DataFrameSchema({'a': column}))\n"
            "def t(): return 'SELECT a FROM bronze.t'",
            'rule "a_up" on silver.t is a check that only Pandera can run',
        ),
        ("@dq.table('silver.t')\ndef t(): return 'SELECT initcap(b) AS b FROM bronze.t'", "uses the function initcap"),
        (
            "@dq.table('silver.t')\n@dq.expect('r', 'initcap(a) = a')\ndef t(): return 'SELECT * FROM bronze.t'",
            'rule "r" on silver.t uses the function initcap',
        ),
        (
            "@dq.table('silver.t', schema='a STRING')\ndef t(): return 'SELECT array(a) AS a FROM bronze.t'",
            "The schema of silver.t uses a cast of ARRAY<STRING> to STRING",
        ),
        (
            "@dq.materialized_view('silver.t')\n@dq.expect('r', dq.unique('a'))\n"
            "def t(): return 'SELECT * FROM bronze.t ORDER BY b'",
            "has a unique rule that goes by its ORDER BY",
        ),
    ],
)
def test_what_cannot_run_on_a_cluster_is_refused_with_the_way_out(on_cluster, code, words):
    on_cluster.declare(code)
    message = refusal(on_cluster)
    assert message.startswith("pipelines/p.py:") and words in message and 'engine="duckdb"' in message


def test_a_rule_that_cannot_run_there_is_not_stored(on_cluster):
    on_cluster.silver(engine="duckdb")
    on_cluster.update()
    on_cluster.silver()
    rule = ["--table", "silver.t", "--condition", "initcap(b) = b", "--action", "warn", "--reason", "why"]
    result = on_cluster.dq("rules", "set", "r", *rule)
    assert result.status == 2 and "uses the function initcap" in " ".join(result.err.split())
