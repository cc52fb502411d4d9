import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from dq_assets import DataError, ProjectError
from dq_assets.testing import run_table
from dq_assets_tests.projects import dq, failures

LINES = (
    "1,ann,12.5,u / 1,ann,13.25,u / 2,,7,u / 3,ben,-5,u / 4,cy,1.005,u / 5,zed,3,u / 6,ann,900,u / 7,ben,1,u / 7,,1,d"
)
SALES = [
    {name: value or None for name, value in zip(["id", "who", "amount", "op"], line.split(","), strict=True)}
    for line in LINES.split(" / ")
]
PROJECT = """
    dq.ingest("bronze.people", "people")

    @dq.view(name="v")
    @dq.expect_or_drop("small", "amount < 100")
    @dq.expect("round", "amount <> 7")
    def v(): return "SELECT * FROM bronze.t"

    @dq.table(name="silver.t", schema="id INT, who STRING, amount DECIMAL(9,2)", keys="id", apply_as_deletes="op = 'd'")
    @dq.expect("has_who", "who IS NOT NULL")
    @dq.expect_or_drop("positive", "nvl(amount, 1) > 0")
    @dq.expect_or_quarantine("known", dq.references("who", "bronze.people.who"))
    def t(): return "SELECT * FROM v"

    @dq.materialized_view(name="gold.g", inputs={"t": "silver.t"})
    @dq.expect_or_fail("has_who", "who IS NOT NULL")
    def g(t): return t.groupby("who", dropna=False)[["amount"]].sum()
"""
PEOPLE = [{"who": who} for who in ("ann", "ben", "cy")]


def test_rows_go_where_an_update_sends_them(shop):
    shop.declare(PROJECT)

    result = run_table("silver.t", {"bronze.t": SALES, "bronze.people": PEOPLE}, project=shop.root)

    assert sorted(path.name for path in shop.root.iterdir()) == ["dq.yaml", "pipelines"]
    assert result.written == [{"id": 1, "who": "ann", "amount": Decimal("13.25")}, {"id": 2, "who": None, "amount": 7}]
    assert [row["_failed_rules"] for row in result.dropped] == [["small"], ["positive"]]
    assert [(row["id"], row["_raw"]) for row in result.held] == [(4, {"amount": "1.005"}), (5, {})]
    assert ([row["id"] for row in result.superseded], [row["_failed_rules"] for row in result.warned]) == (
        [1, 7, 7],
        [["round", "has_who"]],
    )
    shop.land(f"id,who,amount,op / {LINES}")
    shop.land("who / ann / ben / cy", "people")
    outcome = shop.run()["silver.t"]
    assert shop.rows("silver.t", "id who amount") == [tuple(row.values()) for row in result.written]
    assert shop.held("id _failed_rules _reason") == [
        (row["id"], row["_failed_rules"], row["_reason"]) for row in result.held
    ]
    assert failures(outcome) == result.failures


@pytest.mark.parametrize("kind", [list, pd.DataFrame, pa.Table.from_pylist])
def test_an_input_has_its_declared_types_and_a_fail_rule_raises(shop, kind):
    shop.declare(PROJECT)
    rows = [{"who": "ann", "amount": 0.1}, {"who": "ann", "amount": 0.2}]
    assert run_table("gold.g", kind(rows), project=shop.root).written == [{"who": "ann", "amount": Decimal("0.30")}]
    with pytest.raises(DataError, match=r'rule "has_who" on gold.g .* failed for 1 of 2 rows'):
        run_table("gold.g", kind([*rows, {"who": None, "amount": 1.0}]), project=shop.root)


def test_values_are_read_as_a_file_would_be_and_stored_rules_can_be_given(shop):
    shop.write("dq.yaml", "name: shop\ntimezone: Europe/Paris\n")
    shop.silver(schema="n DOUBLE, at TIMESTAMP")
    rows = [{"n": "12,5", "at": datetime(2025, 1, 1, 9)}, {"n": "1.234"}, {"n": -1}]
    stored = [{"name": "positive", "condition": "n > 0", "action": "drop", "table": "Silver.T"}]
    result = run_table("silver.t", rows, project=shop.root, stored_rules=stored)
    assert result.written == [{"n": 12.5, "at": datetime(2025, 1, 1, 8, tzinfo=UTC)}, {"n": 1234, "at": None}]
    assert result.failures == {"positive": 1}


@pytest.mark.parametrize(
    ("table", "inputs", "message"),
    [
        ("silver.x", [], "There is no table"),
        ("bronze.t", [], "Name a table that reads it"),
        ("silver.t", SALES, "Give a dict"),
        ("silver.t", {"bronze.t": SALES}, "reads bronze.people too"),
        ("silver.t", {"v": SALES}, "a temporary view"),
        ("silver.t", {"bronze.t": [], "bronze.people": PEOPLE}, "Give an empty frame"),
        ("gold.g", [{"amout": 1}], 'Did you mean "amount"?'),
        ("gold.g", [("ann", 1)], "a list of dicts"),
        ("gold.g", [{"amount": "1.005"}], "could not hold '1.005'"),
    ],
)
def test_a_mistake_is_named(shop, table, inputs, message):
    shop.declare(PROJECT)
    with pytest.raises(ProjectError, match=message):
        run_table(table, inputs, project=shop.root)


@pytest.mark.slow
def test_the_starters_own_test_passes_from_any_folder_without_dagster(tmp_path):
    dq("init", tmp_path / "new")
    (tmp_path / "new/tests/test_light.py").write_text("import sys\ndef test(): assert 'dagster' not in sys.modules\n")
    command = [sys.executable, "-m", "pytest", "-q", "new/tests/test_orders.py", "new/tests/test_light.py"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    assert "2 passed" in done.stdout, done.stdout
    assert not (tmp_path / "new/lake").exists()
