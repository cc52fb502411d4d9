"""`dq run` has Dagster record only what it does not know yet."""

import dagster as dg
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.orchestration.assets.unchanged import Rest
from dq_assets.orchestration.instance.connections import kept_connections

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
def test_tables_rest_until_something_that_they_or_their_checks_read_changes(shop, instance):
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
def test_what_a_fingerprint_does_not_foresee_is_still_done_and_recorded(shop, instance, monkeypatch):
    monkeypatch.setattr(Rest, "_states", lambda _, tables: {table.name: "same" for table in tables})
    shop.silver(more='dq.check("few", on="silver.t", query="SELECT * FROM silver.t WHERE n = 9")')
    shop.land("n / 1")
    run(shop, instance)
    shop.land("n / 2")
    assert run(shop, instance) == (0, {"bronze.t": "updated", "silver.t": "updated"}, {"bronze.t", "silver.t"})
    write_deltalake(shop.delta("silver.t"), pa.table({"n": ["9"]}), mode="append", schema_mode="merge")
    assert run(shop, instance) == (0, {}, {"bronze.t", "silver.t"})
    assert shop.rows("bronze.t", "n") == ["1", "2"]


def test_dagsters_event_log_is_still_one_whose_connections_can_be_kept(instance):
    storage = instance.event_log_storage

    def connection():
        with storage.index_connection() as opened:
            return opened.connection.dbapi_connection

    with kept_connections(instance):
        assert connection() is connection()
    assert connection() is not connection()
