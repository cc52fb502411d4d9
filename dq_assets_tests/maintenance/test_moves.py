"""Renaming and dropping the tables that have left the code."""

import os
import signal

import pytest

from dq_assets.errors import ProjectError
from dq_assets.maintenance import moves
from dq_assets.maintenance.recovery.steps import recover
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.pipeline.moves.departed import departed_tables
from dq_assets.quarantine.correct import correct
from dq_assets_tests.governance.stores import retire, store
from dq_assets_tests.pipeline.cases import copy_of
from dq_assets_tests.pipeline.workers import Command, Worker
from dq_assets_tests.projects import Shop, counts

CHAIN = """
import dq_assets as dq
dq.ingest("{bronze}", "landing")
dq.ingest("bronze.more", "more")
@dq.table(name="{silver}", schema="id INT, n INT", keys="id", sequence_by="n", apply_as_deletes="n = 99")
@dq.expect_or_quarantine("positive", "n > 0")
def cust(): return "SELECT id, n FROM {bronze}{union}"
"""
UNION = " WHERE id < '2' UNION ALL SELECT id, n FROM {bronze} WHERE id >= '2' UNION ALL SELECT id, n FROM bronze.more"
READER = """
@dq.table(name="gold.all")
def every(): return "SELECT id, n FROM {silver}"
"""


def declare(shop, bronze="bronze.t", silver="silver.cust", union=""):
    code = CHAIN.replace("{union}", union) + READER
    shop.declare(code.format(bronze=bronze, silver=silver), prelude="")


def decide(shop, **names):
    """Leaves key 2 repaired, 3 discarded, 4 open and 5 deleted."""
    declare(shop, **names)
    shop.land("id,n / 1,1 / 2,-2 / 3,-3 / 4,-4 / 5,99")
    shop.land("id,n / 6,6", "more")
    shop.update()
    shop.repair("id = 2", "n = 2", table="silver.cust")
    shop.discard("id = 3", table="silver.cust")
    shop.replay("silver.cust")
    shop.update()


def verify_carried_over(shop, silver, others=()):
    assert shop.differences() == []
    shop.land("id,n / 5,5 / 7,7")
    assert counts(shop.update()[silver]).items() >= {"rows_in": 2, "written": 1, "superseded": 1}.items()
    rows = sorted([(1, 1), (2, 2), (7, 7), *others])
    assert (shop.rows(silver, "id n"), shop.rows("gold.all", "id n"), shop.differences()) == (rows, rows, [])
    shop.update(full_refresh=True)
    held = shop.rows(f"quarantine.{silver.replace('.', '_')}", "id _status")
    assert (shop.rows(silver, "id n"), held) == (rows, [(2, "replayed"), (3, "discarded"), (4, "open")])
    assert departed_tables(shop.start()) == []


@pytest.mark.slow
def test_a_run_stops_for_a_renamed_table_until_the_lake_has_followed(shop):
    decide(shop)
    store(shop, "small", "n < 100", "quarantine", table="silver.cust")
    declare(shop, silver="silver.customers")
    stopped = shop.dq("run")
    assert stopped.status == 2
    assert "dq rename silver.cust silver.customers" in stopped.err and "dq drop silver.cust" in stopped.err
    stock = {"table": "silver.cust", "rows": 2, "open": 1, "decisions": 2}
    assert shop.dq("status", "--json").json["departed"] == [stock]
    assert "silver.cust has left the code" in shop.dq("status").out
    assert shop.dq("rename", "silver.cust", "silver.customers", "--json").json["code"] == "reason_needed"
    assert shop.dq("rename", "silver.cust", "silver.customers", "--dry-run", "--json").json.items() >= stock.items()
    assert shop.dq("rename", "silver.cust", "silver.customers", "--reason", "clearer").status == 0
    assert shop.audit_log("table_name action reason")[-1] == ("silver.customers", "rename", "clearer")
    assert "small" in [rule.name for rule in shop.on("silver.customers")[1].rules]
    assert {one.action for one in recover(shop.start(), [], "a test")} == {"none"}
    (shop.lake / "_dq/standing/silver.customers.json").unlink()
    assert {table["status"] for table in shop.dq("run", "--json").json["tables"]} == {"unchanged"}
    verify_carried_over(shop, "silver.customers")


@pytest.mark.slow
@pytest.mark.parametrize("union", ["", UNION])
def test_the_readers_of_a_renamed_bronze_table_go_on_where_they_were(shop, union):
    decide(shop, union=union)
    declare(shop, "bronze.crm", "silver.customers", union)
    assert shop.run()["bronze.crm"].status == "failed"
    moves.rename(shop.start(), "bronze.t", "bronze.crm", "clearer")
    moves.rename(shop.start(), "silver.cust", "silver.customers", "clearer")
    assert {(one.status, *one.notes) for one in shop.update().values()} == {("unchanged",)}
    if union:
        assert set(shop.rows("gold.all", "_dq_origin_table")) == {"bronze.crm", "bronze.more"}
    verify_carried_over(shop, "silver.customers", [(6, 6)] if union else [])


@pytest.mark.slow
def test_a_table_in_sql_takes_the_table_of_its_files_along(shop):
    sql = "CREATE MATERIALIZED VIEW {} AS SELECT n FROM read_files('landing', format => 'csv');"
    shop.write("pipelines/p.sql", sql.format("silver.a"))
    shop.land("n / 1")
    shop.update()
    shop.write("pipelines/p.sql", sql.format("silver.b"))
    assert len(moves.rename(shop.start(), "silver.a", "silver.b", "clearer")[1]) == 3
    assert [one.status for name, one in shop.update().items() if name != "silver.b"] == ["unchanged"] * 2
    assert (departed_tables(shop.start()), shop.differences()) == ([], [])


@pytest.mark.slow
def test_a_rule_that_was_moved_by_hand_stays_in_force(shop):
    decide(shop)
    store(shop, "small", "n < 100", table="silver.cust")
    declare(shop, silver="silver.customers")
    store(shop, "small", "n < 200", table="silver.customers")
    retire(shop, "small", "silver.cust")
    moves.rename(shop.start(), "silver.cust", "silver.customers", "clearer")
    assert "small" in [rule.name for rule in shop.on("silver.customers")[1].rules]
    shop.update()


@pytest.mark.slow
def test_a_table_of_the_name_of_one_that_was_dropped_starts_clean(shop):
    decide(shop)
    store(shop, "large", "n > 1", "drop", table="silver.cust")
    assert "still declared" in shop.dq("drop", "silver.cust", "--reason", "unused").err
    shop.ingest()
    assert "2 rows, 1 open row and 2 decisions" in shop.dq("drop", "silver.cust", "--dry-run").out
    assert shop.rows("silver.cust", "id") == [1, 2]
    for name in ("silver.cust", "gold.all"):
        assert shop.dq("drop", name, "--reason", "unused").status == 0
    assert not any((shop.lake / name).exists() for name in ("silver/cust", "quarantine/silver_cust"))
    assert {("repair", "mended"), ("drop", "unused")} <= set(shop.audit_log("action reason"))
    declare(shop)
    assert shop.update()["silver.cust"].verdict.batch == 1
    assert (shop.rows("silver.cust", "id"), shop.differences()) == ([1], [])
    assert shop.rows("quarantine.silver_cust", "_status") == ["open"] * 3


@pytest.mark.slow
def test_a_table_with_nothing_to_lose_stops_nothing_and_replaces_its_successor_only_if_no_row_is_lost(shop):
    shop.ingest()
    shop.land("n / 1")
    shop.update()
    shop.declare("dq.ingest('bronze.u', 'landing')", prelude="import dq_assets as dq\n")
    later = shop.land("n / 2")
    shop.update()
    later.rename(away := shop.root / "away.csv")
    assert [one.table for one in departed_tables(shop.start())] == ["bronze.t"]
    with pytest.raises(ProjectError, match="built already"):
        moves.rename(shop.start(), "bronze.t", "bronze.u", "late")
    with pytest.raises(ProjectError, match="Did you mean"):
        moves.drop(shop.start(), "bronze.tt", "a slip")
    away.rename(later)
    moves.rename(shop.start(), "bronze.t", "bronze.u", "late")
    assert shop.update()["bronze.u"].counts.written == 1
    assert (shop.rows("bronze.u", "n"), shop.differences()) == (["1", "2"], [])


@pytest.mark.slow
def test_the_tables_of_another_project_in_the_lake_have_not_left_the_code(tmp_path):
    shop = Shop(tmp_path / "first")
    decide(shop)
    other = Shop(tmp_path / "other")
    other.write("dq.yaml", f"name: other\nstorage: {shop.lake}")
    other.declare("dq.ingest('bronze.u', 'landing')", prelude="import dq_assets as dq\n")
    other.land("n / 1")
    other.update()
    assert departed_tables(other.start()) == []
    with pytest.raises(ProjectError, match='the project "shop"'):
        moves.drop(other.start(), "silver.cust", "not mine")


@pytest.mark.slow
def test_a_recall_goes_with_its_table(shop):
    shop.ingest()
    shop.land("n / 1")
    shop.land("n / 2")
    shop.update()
    recall_deliveries(shop.start(), "002.csv", "wrong", undo=False)
    shop.declare("dq.ingest('bronze.u', 'landing')", prelude="import dq_assets as dq\n")
    assert shop.run()["bronze.u"].error.code == "departed_table"
    moves.rename(shop.start(), "bronze.t", "bronze.u", "clearer")
    assert shop.start().lake.state("bronze.u").checkpoint.recalled == [2]
    shop.ingest()
    assert moves.drop(shop.start(), "bronze.u", "unused")[0].decisions == 1
    shop.declare("dq.ingest('bronze.u', 'landing')", prelude="import dq_assets as dq\n")
    assert shop.update()["bronze.u"].counts.written == 2
    assert shop.update()["bronze.u"].status == "unchanged"


def killed_at_each_step(shop, tmp_path, command):
    """Unless DQ_EVERY_KILL is set, the steps of some system tables stand for those of the others."""
    spared = Worker(copy_of(shop, tmp_path / "whole").root, command)
    assert spared.finish() == 0
    # A kill takes four times as long on S3, where the steps are the same.
    last, first, stride = len(spared.steps) - 1, *((3, 20) if "storage" in shop.settings else (7, 5))
    for at, step in list(enumerate(spared.steps))[1:]:
        if os.environ.get("DQ_EVERY_KILL") or at < first or at % stride == 0 or at == last:
            print(f"killed at step {at}: {step}")
            killed = copy_of(shop, tmp_path / str(at))
            assert Worker(killed.root, command, dies_at=at).finish() == -signal.SIGKILL
            yield killed


@pytest.mark.slow
def test_the_next_command_finishes_a_renaming_that_was_killed(shop, tmp_path):
    decide(shop, union=UNION)
    declare(shop, bronze="bronze.crm", union=UNION)
    for killed in killed_at_each_step(shop, tmp_path, Command("rename", "bronze.crm", "bronze.t")):
        assert {one.status for one in killed.update().values()} == {"unchanged"}
        assert killed.rows("system.audit_log", "action").count("rename") == 1
        assert set(killed.rows("quarantine.silver_cust", "_dq_origin_table")) == {"bronze.crm"}
        assert (killed.differences(), departed_tables(killed.start())) == ([], [])


@pytest.mark.slow
def test_the_next_command_finishes_a_drop_that_was_killed(shop, tmp_path):
    decide(shop)
    shop.ingest()
    for killed in killed_at_each_step(shop, tmp_path, Command("drop", "silver.cust")):
        declare(killed)
        assert killed.update("silver.cust")["silver.cust"].verdict.batch == 1
        assert killed.rows("system.audit_log", "action").count("drop") == 1
        assert killed.rows("quarantine.silver_cust", "_status") == ["open"] * 3


@pytest.mark.slow
def test_a_history_from_snapshots_keeps_its_versions_and_its_corrections(shop):
    code = """
        import dq_assets as dq
        dq.ingest("bronze.{0}", "landing", snapshot=True)
        @dq.table(name="silver.{0}", schema="id INT, n INT", keys="id", scd_type=2)
        def t(): return "SELECT * FROM bronze.{0}"
    """
    shop.declare(code.format("a"), prelude="")
    for lines in ("id,n / 1,1 / 2,2", "id,n / 1,5 / 2,2"):
        shop.land(lines)
        shop.update()
    correct(*shop.on("silver.a"), "id = 2", ["n = 3"], "a slip")
    shop.declare(code.format("b"), prelude="")
    assert moves.rename(shop.start(), "silver.a", "silver.b", "clearer")[0].decisions == 1
    moves.rename(shop.start(), "bronze.a", "bronze.b", "clearer")
    assert {one.status for one in shop.update().values()} == {"unchanged"}
    shop.land("id,n / 1,6 / 2,2")
    for request in ({}, {"full_refresh": True}):
        shop.update("bronze.b")
        shop.update("silver.b", **request)
        assert shop.rows("silver.b", "id n __END_AT") == [(1, 1, 2), (1, 5, 3), (1, 6, None), (2, 3, None)]
        assert shop.differences() == []
