"""Dagster on a real Postgres, set up, backed up and upgraded as docs/operations/deployment.md says."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import pytest

from dq_assets.orchestration.instance.home import open_instance
from dq_assets_tests.projects import REPOSITORY
from dq_assets_tests.receivers import free_port
from dq_assets_tests.services.postgres_server import HOST, Postgres

PASSWORDS = {"dq": "own3r's p@ss/w%rd", "dq_viewer": "v1ewer-s3cret"}
POSITIVE = 'expect_or_quarantine("positive", "n > 0")'
NIGHTLY = """
    jobs:
      nightly:
        notify: {on_failure: [ops]}
        tasks: [{task_key: load, update: [bronze.t, silver.t]}]
"""
# It tells the test that an update is half done, and goes on when the test lets it.
HALTING = """
    import pathlib, time
    @dq.table(name="silver.t", schema="n INT", inputs={"rows": "bronze.t"})
    @dq.expect_or_quarantine("positive", "n > 0")
    def t(rows):
        root = pathlib.Path(__file__).parent.parent
        (root / "halted").touch()
        while not (root / "go").exists():
            time.sleep(0.05)
        return rows[["_row_id", "n"]]
    @dq.materialized_view(name="gold.g")
    def g(): return "SELECT sum(n) AS total FROM silver.t"
"""
SILVER = {"path": ["silver", "t"]}
WHERE = {"repositoryLocationName": "dq_assets.definitions", "repositoryName": "__repository__"}


def page(kind):
    text = (REPOSITORY / "docs/operations/deployment.md").read_text()
    return [textwrap.dedent(block) for block in re.findall(rf"```{kind}\b[^\n]*\n(.*?) *```", text, re.DOTALL)]


def login(role):
    return {"DAGSTER_PG_USER": role, "DAGSTER_PG_PASSWORD": PASSWORDS[role]}


def make_home(folder):
    folder.mkdir(parents=True)
    [settings] = page("yaml")
    (folder / "dagster.yaml").write_text(settings)
    return folder


def eventually(condition):
    deadline = time.monotonic() + 150
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return found


@pytest.fixture(scope="module")
def server():
    with Postgres() as started:
        yield started


@pytest.fixture
def postgres(server, shop, monkeypatch):
    """With an empty database, which the shop's home names."""
    server.start()
    [roles] = page("sql")
    passwords = "".join(f"ALTER ROLE {role} PASSWORD $${password}$$;" for role, password in PASSWORDS.items())
    server.sql(f"DROP DATABASE IF EXISTS dagster (FORCE); DROP ROLE IF EXISTS dq, dq_viewer;\n{roles}{passwords}")
    address = {"DAGSTER_PG_HOST": HOST, "DAGSTER_PG_PORT": str(server.port), "DAGSTER_PG_DB": "dagster"}
    for name, value in (address | login("dq")).items():
        monkeypatch.setenv(name, value)
    make_home(shop.root / "dagster_home")
    shop.silver(POSITIVE, schema="n INT")
    return server


def runs(postgres):
    return postgres.sql("SELECT pipeline_name || ' ' || status FROM runs ORDER BY id", "dagster")


def assert_clear(result, status, *words):
    assert result.status == status and all(word in result.err for word in words), result.err
    assert not any(leak in result.out + result.err for leak in ("Traceback", "--debug", "own3r", "s3cret"))


def follow(postgres, shop, script, **variables):
    environment = postgres.environment("dq", PASSWORDS["dq"]) | variables
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(["sh", "-ec", script], cwd=shop.root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_commands_record_in_postgres_from_two_homes(postgres, shop, hook, tmp_path, monkeypatch):
    shop.configure(NIGHTLY)
    shop.land("n / 1 / -2")
    assert shop.dq("run").status == 0
    monkeypatch.setenv("DAGSTER_HOME", str(make_home(tmp_path / "other")))
    resting = shop.dq("run", "--json").json["run_id"]
    with open_instance(shop.root) as instance:
        assert [step.step_key for step in instance.get_run_step_stats(resting)] == ["nothing_new"]
        held = dg.AssetKey(["quarantine", "silver_t"])
        repair = ["quarantine", "repair", "silver.t", "--where", "n < 0", "--set", "n = 2", "--reason", "sign"]
        assert shop.dq(*repair).status == 0
        assert instance.get_latest_materialization_event(held).run_id == ""
    statuses = [shop.dq(*command.split()).status for command in ("replay silver.t", "job run nightly", "monitor run")]
    assert statuses == [0, 0, 0]
    assert runs(postgres) == [f"shop_{job} SUCCESS" for job in ("update", "update", "replay", "job_nightly", "monitor")]
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([1, 2], [])
    assert [*tmp_path.rglob("*.db"), *tmp_path.rglob("*.run")] == []


def test_homes_that_start_at_once_make_the_tables_once(postgres, tmp_path):
    roots = [make_home(tmp_path / name / "dagster_home").parent for name in "abcd"]
    with ThreadPoolExecutor(len(roots)) as threads:
        for instance in threads.map(open_instance, roots):
            instance.dispose()
    assert postgres.sql("SELECT count(*) FROM alembic_version, instance_info", "dagster") == ["1"]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"DAGSTER_PG_PASSWORD": "wrong-s3cret"}, ['authentication failed for user "dq"', "Check the username"]),
        ({"DAGSTER_PG_DB": "dagstr"}, ['"dagstr" does not exist', "Create it"]),
        (login("dq_viewer"), ["permission denied", 'the role "dq_viewer"']),
    ],
)
def test_a_login_that_postgres_refuses_stops_a_command_before_any_work(postgres, shop, monkeypatch, variables, words):
    shop.land("n / 1")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for command in ("run", "daemon"):
        assert_clear(shop.dq(command, "--json"), 3, "dagster.yaml", *words)
    assert not (shop.root / "lake/bronze").exists()


def test_the_viewers_role_only_looks_and_only_once_there_are_tables(postgres, shop):
    with patch.dict(os.environ, login("dq_viewer")):
        assert_clear(shop.dq("ui", "--read-only", "--port", free_port()), 3, "is empty", "dq daemon")
    open_instance(shop.root).dispose()
    for command in (["run"], ["ui", "--no-daemon", "--port", free_port()]):
        with patch.dict(os.environ, login("dq_viewer")):
            assert_clear(shop.dq(*command), 3, 'cannot be written by the role "dq_viewer"', "--read-only")


def test_while_postgres_is_down_a_repair_is_made_once_and_nothing_is_erased(postgres, shop, caplog):
    shop.silver(POSITIVE, schema="n INT, email STRING", sensitive=["email"])
    shop.land("n,email / 1,ann@hush.org / -2,ben@loud.org")
    shop.update()
    postgres.stop()
    for command in ("run", "replay silver.t", "monitor run", "daemon"):
        assert_clear(shop.dq(*command.split()), 3, f"{HOST}:{postgres.port}", "Check that Postgres is up")
    assert_clear(shop.dq("forget", "silver.t", "--where", "n = 1", "--reason", "asked"), 3, "No row was erased")
    repaired = shop.dq("quarantine", "repair", "silver.t", "--where", "n < 0", "--set", "n = n + 5", "--reason", "r")
    assert repaired.status == 0 and "the change is made" in caplog.text
    assert [shop.dq(*command.split()).status for command in ("status", "audit", "alerts send")] == [0, 0, 0]
    postgres.start()
    assert shop.dq("replay", "silver.t").status == 0
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([1, 3], [])


@contextmanager
def halfway(shop, action):
    def wait_and_act():
        try:
            eventually((shop.root / "halted").exists)
            action()
        finally:
            shop.write("go", "")

    with ThreadPoolExecutor(1) as thread:
        acted = thread.submit(wait_and_act)
        yield
        acted.result()


def test_a_run_outlasts_a_restart(postgres, shop):
    shop.declare(HALTING)
    shop.land("n / 1 / -2 / 3")
    with halfway(shop, lambda: (postgres.stop(), shop.write("go", ""), time.sleep(1), postgres.start())):
        assert shop.dq("run").status == 0
    assert (runs(postgres), shop.rows("gold.g", "total")) == (["shop_update SUCCESS"], [4])


@pytest.mark.parametrize(("command", "job"), [("run", "update"), ("job run nightly", "job_nightly")])
def test_a_run_that_loses_postgres_loses_no_row(postgres, shop, hook, command, job):
    shop.configure(NIGHTLY)
    shop.declare(HALTING)
    shop.land("n / 1 / -2 / 3")
    with halfway(shop, postgres.stop):
        result = shop.dq(*command.split(), "--json")
    assert_clear(result, 3, "Check that Postgres is up", "the next run goes on")
    assert result.json["error"] in result.err
    assert hook.news("event_type") == ["jobs.on_failure"] * (job != "update")
    postgres.start()
    assert runs(postgres) == [f"shop_{job} STARTED"]
    assert shop.dq("run").status == 0
    assert runs(postgres) == [f"shop_{job} FAILURE", "shop_update SUCCESS"]
    assert (shop.rows("silver.t", "n"), shop.held("n"), shop.rows("gold.g", "total")) == ([1, 3], [-2], [4])
    assert shop.differences() == []


def test_forgetting_reaches_postgres_and_its_files_but_no_table_of_anothers(postgres, shop):
    shop.silver(POSITIVE, schema="n INT, email STRING")
    shop.land("n,email / -1,ann@hush.org / -2,ben@loud.org")
    open_instance(shop.root).dispose()
    # Uncompressed, so that a value can be found in the files.
    postgres.sql("ALTER TABLE event_logs ALTER event SET STORAGE EXTERNAL", "dagster")
    assert shop.dq("run").status == 0
    theirs = """CREATE TABLE notes AS SELECT 1 AS id, '{"text": "ann@hush.org"}' AS body"""
    postgres.sql(f"SET ROLE dq; {theirs}", "dagster")

    def holders():
        """The tables that have it in a row, and those that have it in a file."""
        dump = postgres.client("pg_dump", "--data-only", "dagster")
        in_rows = {part.split()[0] for part in dump.split("\nCOPY public.")[1:] if "ann@hush.org" in part}
        files = """
            CHECKPOINT;
            SELECT relname FROM pg_class, unnest(ARRAY[oid, nullif(reltoastrelid, 0)]) AS part
            WHERE relkind = 'r' AND position('ann@hush.org' IN pg_read_binary_file(pg_relation_filepath(part))) > 0"""
        return in_rows, set(postgres.sql(files, "dagster"))

    assert holders() == ({"event_logs", "asset_keys", "asset_check_executions", "notes"}, {"event_logs", "notes"})
    result = shop.dq("forget", "silver.t", "--where", "n = -1", "--reason", "asked")
    assert result.status == 0 and "write-ahead log" in result.out and "not searched" not in result.out
    assert holders() == ({"notes"}, {"notes"})
    with open_instance(shop.root) as instance:
        assert "ben@loud.org" in str(instance.all_logs(instance.get_runs()[0].run_id))


def test_a_backup_is_restored_and_the_run_after_it_catches_up(postgres, shop, tmp_path):
    _, backup, restore, _ = page("sh")
    shop.land("n / 1 / -2")
    assert shop.dq("run").status == 0
    follow(postgres, shop, backup, BACKUP=str(tmp_path))
    shop.land("n / 3")
    assert [shop.dq("run").status, shop.dq("run").status] == [0, 0]
    follow(postgres, shop, restore, BACKUP=str(tmp_path))
    assert runs(postgres) == ["shop_update SUCCESS"] * 2
    assert (shop.rows("silver.t", "n"), shop.held("n"), shop.differences()) == ([1, 3], [-2], [])

    # The lake alone, which is then older than what Dagster last recorded of it.
    shutil.rmtree(shop.root / "lake")
    shutil.unpack_archive(tmp_path / "lake.tar", shop.root, filter="tar")
    assert shop.dq("run", "--json").tables["silver.t"]["written"] == 1
    with patch.dict(os.environ, login("dq_viewer")), open_instance(shop.root, read_only=True) as instance:
        assert len(instance.get_runs()) == 3


def test_an_older_schema_is_refused_until_it_is_migrated(postgres, shop):
    shop.land("n / 1")
    open_instance(shop.root).dispose()
    earlier = "UPDATE alembic_version SET version_num = '16e3655b4d9b'; "
    postgres.sql(f"{earlier}ALTER TABLE concurrency_limits DROP COLUMN using_default_limit", "dagster")
    assert_clear(shop.dq("run"), 3, "16e3655b4d9b", "dagster instance migrate")
    assert not (shop.root / "lake/bronze").exists()
    follow(postgres, shop, page("sh")[-1], DAGSTER_HOME=str(shop.root / "dagster_home"))
    assert shop.dq("run").status == 0


class Service:
    def __init__(self, ends, shop, name, *arguments, **variables):
        self.port, self.log = free_port(), shop.root.parent / f"{name}.log"
        command = [sys.executable, "-m", "dq_assets", *arguments, "--project", shop.root]
        command += ["--port", str(self.port)] if "ui" in arguments else []
        environment = {**os.environ, "DAGSTER_HOME": str(make_home(shop.root.parent / name)), **variables}
        log = ends.enter_context(self.log.open("wb"))
        self.process = ends.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
        ends.callback(self.process.terminate)

    def wait(self):
        eventually(lambda: "Ctrl-C stops it" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def fetch(self, path, body=None):
        url, content = f"http://{HOST}:{self.port}{path}", body and json.dumps(body).encode()
        request = urllib.request.Request(url, content, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read().decode()

    def ask(self, query, **variables):
        [answer] = json.loads(self.fetch("/graphql", {"query": query, "variables": variables}))["data"].values()
        return answer

    def change(self, mutation, **arguments):
        """The kind of the answer. Each argument is its type and its value."""
        declared = ", ".join(f"${name}: {kind}" for name, (kind, _) in arguments.items())
        passed = ", ".join(f"{name}: ${name}" for name in arguments)
        query = f"mutation({declared}) {{ {mutation}({passed}) {{ __typename }} }}"
        return self.ask(query, **{name: value for name, (_, value) in arguments.items()})["__typename"]

    def launch(self, job, config):
        asked = {"selector": {**WHERE, "jobName": job}, "runConfigData": config}
        return self.change("launchRun", executionParams=("ExecutionParams!", asked))

    def switches(self):
        """The id and status of each schedule and sensor."""
        states = (
            "schedules { name state: scheduleState { id status } } sensors { name state: sensorState { id status } }"
        )
        [found] = self.ask(f"{{ repositoriesOrError {{ ... on RepositoryConnection {{ nodes {{ {states} }} }} }} }}")[
            "nodes"
        ]
        return {one["name"]: one["state"] for one in found["schedules"] + found["sensors"]}

    def is_up(self):
        with suppress(OSError):
            return bool(self.fetch("/server_info"))
        return False


def test_a_daemon_a_ui_and_a_read_only_ui_with_a_home_each(postgres, shop, hook):
    shop.configure(
        """
        sensor_interval: 2
        monitoring: {schedule: off}
        dagster_url: https://dq.example.com
        alerts: {held: {notify: ops, when: quarantine_rows}}
        """
    )
    os.utime(shop.land("n / 1 / -2"), (1, 1))
    open_instance(shop.root).dispose()
    # The viewer's copy of the project has neither a lake nor a landing folder.
    copy = type(shop)(shop.root.parent / "copy")
    for name in ("dq.yaml", "pipelines/p.py"):
        copy.write(name, (shop.root / name).read_text())
    mending = {"table": "silver.t", "where": "n < 0", "set": ["n = 2"], "reason": "sign", "user": "ann"}
    repair = {"ops": {"repair": {"config": mending}}}
    with ExitStack() as ends:
        daemon = Service(ends, shop, "daemon", "daemon")
        editor = Service(ends, shop, "editor", "ui", "--no-daemon")
        viewer = Service(ends, copy, "viewer", "ui", "--read-only", **login("dq_viewer"))
        for service in (daemon, editor, viewer):
            service.wait()
        assert_clear(shop.dq("ui", "--port", free_port()), 3, "has a daemon already", "--no-daemon")
        eventually(lambda: runs(postgres) == ["shop_update SUCCESS"])
        assert eventually(lambda: hook.taken)[0]["url"].startswith("https://dq.example.com/")

        [run] = viewer.ask("{ runsOrError { ... on Runs { results { runId status } } } }")["results"]
        checks = (
            '{ assetCheckExecutions(assetKey: {path: ["silver", "t"]}, checkName: "positive", limit: 1) { status } }'
        )
        assert (run["status"], viewer.ask(checks)) == ("SUCCESS", [{"status": "FAILED"}])
        assert "<html" in viewer.fetch("/runs") and "s3cret" not in viewer.ask("{ instance { info } }")["info"]

        switches = viewer.switches()
        sensor, schedule = (("String", switches[name]["id"]) for name in ("shop_new_files", "shop_maintenance"))
        refused = [
            viewer.launch("shop_update", {}),
            viewer.launch("shop_repair", repair),
            viewer.change("stopSensor", id=sensor),
            viewer.change("startSensor", sensorSelector=("SensorSelector!", {**WHERE, "sensorName": "shop_alerts"})),
            viewer.change("stopRunningSchedule", id=schedule),
            viewer.change(
                "startSchedule", scheduleSelector=("ScheduleSelector!", {**WHERE, "scheduleName": "shop_maintenance"})
            ),
            viewer.change("deleteRun", runId=("String!", run["runId"])),
            viewer.change("wipeAssets", assetPartitionRanges=("[PartitionsByAssetSelector!]!", [{"assetKey": SILVER}])),
        ]
        assert refused == ["UnauthorizedError"] * len(refused)
        assert (runs(postgres), viewer.switches()) == (["shop_update SUCCESS"], switches)
        assert not (copy.root / "lake").exists()

        # The same requests succeed in the full UI, and it is the daemon that does the work.
        assert editor.change("stopRunningSchedule", id=schedule) == "ScheduleStateResult"
        assert viewer.switches()["shop_maintenance"]["status"] == "STOPPED"
        assert editor.launch("shop_repair", repair) == "LaunchRunSuccess"
        eventually(lambda: runs(postgres)[1:] == ["shop_repair SUCCESS"])
        assert "shop_repair" in daemon.log.read_text() and shop.audit_log("user action") == [("ann", "repair")]

        postgres.restart()
        # What a run leaves whose process ended while Postgres was down.
        postgres.sql(f"UPDATE runs SET status = 'STARTED' WHERE run_id = '{run['runId']}'", "dagster")
        eventually(lambda: runs(postgres)[0] == "shop_update FAILURE")
        eventually(lambda: postgres.sql("SELECT pid FROM pg_locks WHERE locktype = 'advisory'"))
        assert_clear(shop.dq("daemon"), 3, "has a daemon already")

        viewer.process.kill()
        for service in (daemon, editor):
            service.process.send_signal(signal.SIGTERM)
        assert [service.process.wait(60) for service in (daemon, editor)] == [0, 0]
        eventually(lambda: not viewer.is_up())
        assert not editor.is_up() and daemon.log.read_text().endswith("Stopped.\n")
    assert not any(leak in one.log.read_text() for one in (daemon, editor, viewer) for leak in ("own3r", "s3cret"))
