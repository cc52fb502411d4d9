"""`dq run` has Dagster record only what it does not know yet."""

import shutil
import subprocess
import sys

import dagster as dg
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.orchestration.assets.unchanged import UnchangedTables

MORE = """
dq.ingest("bronze.flags", "flags")
dq.check("no_flag", on="silver.t", blocking=True, query="SELECT * FROM bronze.flags WHERE flag = 'stop'")
@dq.materialized_view(name="gold.g")
def g(): return "SELECT count(*) AS n FROM silver.t"
"""


def run(shop, instance):
    """The exit status, the tables that were not unchanged, and those that Dagster materialized."""
    result = shop.dq("run", "--json")
    events = instance.all_logs(result.json["run_id"], of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    made = {".".join(event.dagster_event.asset_key.path) for event in events}
    changed = {name: table["status"] for name, table in result.tables.items() if table["status"] != "unchanged"}
    assert instance.get_run_by_id(result.json["run_id"]).job_name == "shop_update"
    return result.status, changed, {name for name in made if not name.startswith("quarantine")}


@pytest.mark.slow
def test_tables_are_left_out_until_something_that_they_or_their_checks_read_changes(shop, instance):
    shop.silver(more=MORE)
    shop.land("n / 1")
    shop.land("flag / go", "flags")
    assert len(run(shop, instance)[2]) == 4
    assert run(shop, instance) == (0, {}, set())
    table = shop.dq("run", "--json").tables["silver.t"]
    assert table["gate"]["open"] and table["checks"] == [{"name": "no_flag", "passed": True, "rows": 0, "error": None}]
    instance.wipe_assets([dg.AssetKey(["gold", "g"])])
    assert run(shop, instance) == (0, {}, {"gold.g"})
    shop.land("flag / stop", "flags")
    assert run(shop, instance) == (1, {"bronze.flags": "updated", "gold.g": "blocked"}, {"bronze.flags", "silver.t"})
    assert run(shop, instance) == (1, {"gold.g": "blocked"}, {"silver.t"})


@pytest.mark.slow
def test_new_rows_and_those_of_another_writer_bring_a_table_back(shop, instance):
    shop.silver(more='dq.check("few", on="silver.t", query="SELECT * FROM silver.t WHERE n = 9")')
    shop.land("n / 1")
    run(shop, instance)
    shop.land("n / 2")
    assert run(shop, instance) == (0, {"bronze.t": "updated", "silver.t": "updated"}, {"bronze.t", "silver.t"})
    write_deltalake(shop.delta("silver.t"), pa.table({"n": ["9"]}), mode="append", schema_mode="merge")
    assert run(shop, instance) == (0, {}, {"silver.t"})
    assert shop.rows("bronze.t", "n") == ["1", "2"]


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["current_date() < DATE '2000-01-01'", "year(now()) < 2000", "rand() > 2"])
def test_a_check_that_asks_for_the_time_or_draws_by_chance_is_evaluated_in_every_run(shop, instance, condition):
    shop.silver(more=f'dq.check("c", on="silver.t", query="SELECT * FROM silver.t WHERE {condition}")')
    shop.land("n / 1")
    run(shop, instance)
    assert run(shop, instance) == (0, {}, {"silver.t"})


@pytest.mark.slow
def test_a_batch_that_another_process_commits_during_a_run_is_news_to_the_next(shop, instance, monkeypatch):
    def after_another_batch(*arguments, note=UnchangedTables.note):
        shop.land("n / 2")
        shop.update("bronze.t")
        note(*arguments)

    shop.silver()
    shop.land("n / 1")
    with monkeypatch.context() as patch:
        patch.setattr(UnchangedTables, "note", after_another_batch)
        run(shop, instance)
    assert run(shop, instance) == (0, {"silver.t": "updated"}, {"bronze.t", "silver.t"})


@pytest.mark.slow
def test_a_limit_that_changes_no_row_brings_a_table_back(shop, instance):
    rule = 'expect_or_quarantine("positive", "n > 0")'
    shop.silver(rule, "quarantine(max_rate=0.9)", schema="n INT")
    shop.land("n / 1 / -2")
    run(shop, instance)
    assert run(shop, instance) == (0, {}, set())
    shop.silver(rule, "quarantine(max_rate=0.1)", schema="n INT")
    assert run(shop, instance) == (1, {}, {"silver.t"})


@pytest.mark.slow
@pytest.mark.local_lake("it deletes a folder")
def test_a_lost_ledger_stops_a_run_that_has_nothing_new(shop, instance):
    shop.silver()
    shop.land("n / 1")
    run(shop, instance)
    shutil.rmtree(shop.lake / "system/ledger")
    assert run(shop, instance)[:2] == (3, {"bronze.t": "failed", "silver.t": "blocked"})


@pytest.mark.slow
def test_another_process_takes_the_same_fingerprint_of_a_body_in_python(shop, instance):
    shop.declare("""
        @dq.table(name="silver.t", schema="n INT", inputs={"rows": "bronze.t"}, sensitive=["n"])
        def t(rows):
            return rows[["_row_id", "n"]]
    """)
    shop.land("n / 1")
    shop.update()
    subprocess.run([sys.executable, "-m", "dq_assets", "run", "--project", shop.root], check=True, capture_output=True)
    assert run(shop, instance) == (0, {}, set())
