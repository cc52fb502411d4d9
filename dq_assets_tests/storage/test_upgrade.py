"""Lakes that the last release has really written. Its code comes from this repository's history."""

import io
import os
import signal
import subprocess
import sys
import tarfile

import pytest

from dq_assets.audit.reconcile import reconcile
from dq_assets.pipeline.validation.project import validate
from dq_assets_tests.folders import remove_tree, write_file
from dq_assets_tests.maintenance.busy_shop import BEFORE, amounts, land_another, recovered, verify
from dq_assets_tests.pipeline.cases import SECOND_FLOW
from dq_assets_tests.pipeline.workers import SAVING, Command, Worker
from dq_assets_tests.projects import REPOSITORY, Shop

pytestmark = [pytest.mark.slow, pytest.mark.local_lake("the release is run on a folder")]
RELEASE = "d059dcd"
BUILD = """
import os, pathlib, sys
from unittest import mock
from dq_assets.lake import staging
from dq_assets_tests.projects import Shop

sys.modules["dq_assets.maintenance.recovery.steps"] = mock.Mock()
busy_shop, folder = {}, pathlib.Path(sys.argv[1])
exec(pathlib.Path(sys.argv[2]).read_text(), busy_shop)
plain = busy_shop["build"](Shop(folder / "plain"))
ruled, killed = plain.copy(folder / "ruled"), plain.copy(folder / "killed")
rule = "small", "--condition", "amount < 500", "--table", "silver.t", "--action", "drop"
assert ruled.dq("rules", "set", *rule, "--reason", "a test").status == 0

sql = Shop(folder / "sql")
sql.write("pipelines/p.sql", sys.argv[3])
sql.land("id,n / 1,1 / 2,2")
sql.update()

bare = Shop(folder / "bare")
bare.write("pipelines/p.sql", sys.argv[4])
bare.land("id,n / 1,1 / 2,-2 / 3,-3").rename(folder / "bare/landing/first.csv")
bare.update()
bare.repair("id = '2'", "n = 2")
bare.replay()

busy_shop["land_another"](killed)
killed.update("bronze.t")
staging._publish = lambda *arguments: os._exit(0)
killed.update("silver.t")
"""
BARE = """
CREATE STREAMING TABLE bronze.t AS SELECT * FROM STREAM read_files('landing');
CREATE STREAMING TABLE silver.t (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION QUARANTINE ROW)
AS SELECT * FROM STREAM(bronze.t);
CREATE STREAMING TABLE silver.own AS SELECT id FROM STREAM read_files('landing');
"""
FLOWS = """
CREATE STREAMING TABLE bronze.t;
CREATE FLOW raw AS INSERT INTO bronze.t BY NAME SELECT * FROM STREAM read_files('landing');
CREATE STREAMING TABLE silver.appended;
CREATE FLOW more AS INSERT INTO silver.appended BY NAME SELECT * FROM STREAM(bronze.t);
CREATE STREAMING TABLE silver.keyed;
CREATE FLOW changes AS AUTO CDC INTO silver.keyed FROM STREAM read_files('landing', schemaHints => 'id INT, n INT')
KEYS (id) SEQUENCE BY n;
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy has no git history back to {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "code", filter="data")
    command = [
        sys.executable,
        "-c",
        BUILD,
        folder,
        REPOSITORY / "dq_assets_tests/maintenance/busy_shop.py",
        FLOWS,
        BARE,
    ]
    subprocess.run(command, cwd=folder / "code", env=os.environ | {"PYTHONPATH": str(folder / "code")}, check=True)
    return lambda name, to: Shop(folder / name).copy(to / name)


def format_of(shop):
    return (shop.lake / "_dq/format.json").read_text()[-2]


@pytest.mark.parametrize("name, version", [("plain", "1"), ("ruled", "2"), ("ruled", "3")])
def test_each_released_format_opens_whole_and_goes_on(released, tmp_path, name, version):
    shop = released(name, tmp_path)
    if version == "3":
        # It differs only in what a killed cluster has staged.
        write_file(shop.lake / "_dq/format.json", '{"format_version": 3}')
    assert format_of(shop) == version
    verify(shop, has_another=False)
    assert "before the lake was upgraded" in reconcile(*shop.on()).unchecked[0]
    land_another(shop)
    shop.update()
    verify(shop)
    assert (format_of(shop), "small" in shop.rows("system.expectation_metrics", "name")) == ("4", name == "ruled")
    shop.delta("bronze.t").update({"seq": "'7'"}, predicate="id = '1'")
    assert "other values than were written" in shop.differences()[0][2]


def test_a_batch_that_the_release_left_unfinished_is_finished(released, tmp_path):
    shop = released("killed", tmp_path)
    assert any((shop.lake / "_dq/staging/silver.t").iterdir())
    shop.update()
    verify(shop)


@pytest.mark.parametrize("table", ["bronze.t", "silver.t"])
def test_a_kill_at_each_step_of_the_migration_keeps_every_decision(released, tmp_path, table):
    command = Command("update", table)
    spared = Worker(released("ruled", tmp_path / "whole").root, command)
    assert spared.finish() == 0 and SAVING in spared.steps
    for at in range(len(spared.steps)):
        shop = released("ruled", tmp_path / str(at))
        assert Worker(shop.root, command, dies_at=at).finish() == -signal.SIGKILL
        land_another(shop)
        shop.update()
        verify(shop)
        assert "small" in shop.rows("system.expectation_metrics", "name")


def test_a_released_table_takes_a_second_flow_and_keeps_its_decisions_through_a_refresh(released, tmp_path):
    shop = released("plain", tmp_path)
    shop.append("pipelines/p.py", SECOND_FLOW)
    shop.land("op;id;seq;amount / I;11;1;1,25 / I;12;1;12,00 / I;13;1;13,00 / U;4;2;44,00", "west")
    for request in ({}, {"full_refresh": True}):
        shop.update(**request)
        assert amounts(shop) == [*BEFORE, (11, "1.25"), (12, "12.00"), (13, "13.00")]
        assert (shop.held("id _status"), shop.differences()) == ([(2, "replayed"), (3, "discarded"), (7, "open")], [])


def test_released_flows_in_sql_go_on_after_the_changelogs_step(released, tmp_path):
    shop = released("sql", tmp_path)
    shop.write("landing/later.csv", "id,n\n2,3\n")
    shop.write("pipelines/p.sql", FLOWS.replace("FLOW raw", "FLOW t"))
    shop.update()
    assert shop.rows("silver.appended", "id n") == [(1, 1), (2, 2), (2, 3)]
    assert (shop.rows("silver.keyed", "id n"), shop.differences()) == ([(1, 1), (2, 3)], [])


@pytest.mark.parametrize(("option", "kind"), [("", int), (", inferColumnTypes => false", str)])
def test_a_released_read_of_files_gains_its_types_or_keeps_its_text(released, tmp_path, option, kind):
    shop = released("bare", tmp_path)
    shop.write("pipelines/p.sql", BARE.replace("'landing'", f"'landing'{option}"))
    findings = validate(shop.start())
    assert (findings.errors, any("To keep its text" in one for one in findings.warnings)) == ([], kind is int)
    assert shop.differences() == []
    shop.write("landing/later.csv", "id,n\n4,4\n")
    assert {one.counts.source_rows for one in shop.update().values() if "_files" in one.table} == {1}
    assert shop.rows("silver.t", "id n") == [(kind(n), kind(n)) for n in (1, 2, 4)]
    assert shop.rows("bronze.t", "id") == shop.rows("silver.own", "id") == list(map(kind, (1, 2, 3, 4)))
    assert (shop.held("_status"), shop.differences()) == (["open", "replayed"], [])


DAMAGES = {
    "files": lambda shop: remove_tree(shop.lake / "system/files"),
    "deleted keys": lambda shop: remove_tree(shop.lake / "_dq"),
    "restore": lambda shop: shop.delta("silver.t").restore(shop.delta("silver.t").version() - 1),
    "update": lambda shop: shop.delta("silver.t").update({"seq": "9"}),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_from_before_the_upgrade_is_not_taken_for_the_truth(released, tmp_path, damage):
    shop = released("plain", tmp_path)
    DAMAGES[damage](shop)
    land_another(shop)
    assert any("dq recover" in str(outcome.error) for outcome in shop.run().values())
    recovered(shop)
    shop.update()
    verify(shop)
