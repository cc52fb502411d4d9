import subprocess
import sys

import pytest

from dq_assets_tests.projects import dq

RULES = ('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.1)")
GOLD = (
    '@dq.materialized_view(name="gold.g")\ndef g():\n    print("noise")\n    return "SELECT sum(n) AS n FROM silver.t"'
)


def test_from_a_closed_gate_to_gold(shop, instance):
    shop.silver(*RULES, schema="n DECIMAL(5,2)", more=GOLD)
    shop.land("n / 1.5 / -1")
    run = shop.dq("run", "--json")
    assert (run.status, [table["status"] for table in run.tables.values()]) == (1, ["updated", "updated", "blocked"])
    assert {"name": "positive", "action": "quarantine", "passed": 1, "failed": 1} in run.tables["silver.t"]["rules"]
    assert instance.get_run_by_id(run.json["run_id"]).job_name == "shop_update"

    status = shop.dq("status")
    assert status.status == 1 and "dq replay silver.t" in status.out
    assert shop.dq("status", "--json").tables["gold.g"]["blocked_by"] == ["silver.t"]
    assert shop.dq("quarantine", "list", "--json").tables["silver.t"]["by_rule"] == {"positive": 1}
    assert "1 open row," in shop.dq("quarantine", "list", "silver.t").out

    assert shop.dq("gate", "open", "silver.t", "--reason", "seen").status == 0
    gold = shop.dq("run", "gold.g")
    assert (gold.status, gold.out.splitlines()[1].split()) == (0, ["gold.g", "updated", "1", "1", "0", "0", "0"])

    shop.silver(schema="n DECIMAL(5,2)", more=GOLD)
    replay = shop.dq("replay", "silver.t", "--json")
    assert (replay.status, replay.json["replayed"], replay.json["still_open"]) == (0, 1, 0)
    query = "SELECT sum(n) AS n, TIMESTAMP '2025-01-01 10:00:00' AS at FROM silver.t"
    assert dq("--json", "--project", shop.root, "sql", query).json == [{"n": "0.50", "at": "2025-01-01T10:00:00+00:00"}]


def test_a_failed_table_stops_only_those_that_depend_on_it(shop, instance):
    other = '\n@dq.table\ndef other(): return "SELECT * FROM bronze.t"'
    shop.silver('expect_or_fail("positive", "n > 0")', more=GOLD + other)
    shop.land("n / 1 / -1")
    run = shop.dq("run", "--json")
    statuses = {name: table["status"] for name, table in run.tables.items()}
    assert statuses == {"bronze.t": "updated", "silver.t": "failed", "gold.g": "blocked", "main.other": "updated"}
    assert run.status == 1 and "Traceback" not in run.err
    assert shop.dq("run", "silver.t", "--quarantine-failures").status == 2
    assert shop.dq("run", "silver.t", "--quarantine-failures", "--reason", "known").status == 0


@pytest.mark.slow
def test_a_full_refresh_takes_the_streaming_readers_along(shop, instance):
    reader = '@dq.table(name="silver.u")\ndef u(): return "SELECT * FROM silver.t"'
    shop.silver(more=reader)
    shop.land("n / 1 / -1")
    shop.update()
    shop.silver('expect_or_drop("positive", "n > 0")', more=reader)
    run = shop.dq("run", "silver.t", "--full-refresh", "--json")
    changes = {name: (table["written"], table["deleted"]) for name, table in run.tables.items()}
    assert (run.status, changes) == (0, {"silver.t": (1, 2), "silver.u": (1, 2)})
    assert shop.rows("silver.u", "n") == ["1"]


def test_mistakes_exit_with_2(shop, instance):
    shop.silver('expect("r", "m > 0")')
    shop.land("n / 1")
    for command in ("validate", "run"):
        result = shop.dq(command)
        assert result.status == 2 and 'pipelines/p.py:4: rule "r"' in result.err
    for arguments in (["run", "silver.x"], ["sql", "DELETE FROM bronze.t"], ["sql", "SELECT * FROM 'dq.yaml'"]):
        result = shop.dq(*arguments, "--json")
        assert result.status == 2 and result.json["error"] in result.err
    shop.write("dq.yaml", "name: shop\nschedule: often\n")
    assert shop.dq("validate").err.startswith('dq.yaml:2: "schedule"')


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "--fast", "--json"], "--fast"),
        (["--json", "rn"], "rn"),
        (["replay", "--json"], "TABLE"),
        (["gate", "open", "silver.t", "--json"], "--reason"),
        (["ui", "--port", "high", "--json"], "--port"),
    ],
)
def test_a_mistake_in_the_arguments_is_json_too(shop, arguments, named):
    result = shop.dq(*arguments)
    assert result.status == 2 and named in result.json["error"] and named in result.err


@pytest.mark.local_lake("a file is in the folder's way")
def test_a_lake_that_cannot_be_written_exits_with_3(shop, instance):
    shop.silver()
    shop.land("n / 1")
    shop.write("lake", "a file in the way")
    result = shop.dq("run")
    assert result.status == 3 and "lake" in result.err and "Traceback" not in result.err


def test_data_is_printed_as_text(shop):
    shop.silver()
    shop.land("n / [bold]\x1b[2Jx")
    shop.update()
    assert shop.dq("sql", "SELECT n FROM bronze.t").out.splitlines() == ["n", r"[bold]\x1b[2Jx"]


def test_init_replaces_nothing(tmp_path):
    assert dq("init", tmp_path).status == 0
    (tmp_path / "dq.yaml").write_text("name: mine")
    assert (dq("init", tmp_path).status, dq("demo", tmp_path).status) == (2, 2)
    assert (tmp_path / "dq.yaml").read_text() == "name: mine"


def test_help_imports_no_heavy_library():
    code = (
        "import sys, dq_assets.cli.app; print({'dagster', 'pandas', 'pyarrow', 'duckdb', 'sqlglot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_status_imports_no_engine(shop):
    shop.silver('expect_or_quarantine("digit", "n RLIKE \'^[0-9]$\'")')
    shop.land("n / 1 / x")
    shop.update()
    code = """
        import atexit, sys
        from dq_assets.cli.app import invoke
        atexit.register(lambda: print({"dagster", "pandas", "duckdb"} & set(sys.modules)))
        invoke(["status", "--project", sys.argv[1]])"""
    assert shop.spawn(code).communicate()[0].splitlines()[-1] == "set()"
