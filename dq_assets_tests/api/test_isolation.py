"""A notebook or a server is left as it was, and can work on several projects at once."""

import asyncio
import fcntl
import importlib
import json
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import dq_assets as dq
from dq_assets.operations.runs import update
from dq_assets.pipeline.runs import Request
from dq_assets_tests.projects import Shop

SESSION = """
    import asyncio, gc, json, logging, os, signal, sys, threading, warnings

    def state():
        loggers = [logging.getLogger(name) for name in (None, "sqlglot", "dagster", "dq_assets")]
        files = [str(vars(module).get("__file__")) for module in list(sys.modules.values()) if module]
        return {
            "path": list(sys.path),
            "modules": [file for file in files if file.startswith(sys.argv[1])] + ["pipelines" in sys.modules],
            "bytecode": sys.dont_write_bytecode,
            "environment": dict(os.environ),
            "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
            "signals": [signal.getsignal(number) for number in signal.valid_signals()],
            "folder": os.getcwd(),
            "warnings": list(warnings.filters),
            "logging": [(one.level, one.disabled, one.propagate, list(one.handlers)) for one in loggers],
            "streams": (sys.stdout, sys.stderr),
        }

    def note(step):
        changed[step] = [key for key, value in state().items() if value != before[key]]

    def in_thread():
        thread = threading.Thread(target=lambda: results.append(project.run(full_refresh=True).ok))
        thread.start()
        thread.join()

    async def in_loop():
        results.append(project.run(full_refresh=True).ok)

    signal.signal(signal.SIGTERM, lambda *_: None)
    before, changed, results = state(), {}, []
    import dq_assets as dq
    note("import")
    project = dq.open_project(sys.argv[1])
    steps = {
        "status": lambda: project.status(),
        "run": lambda: results.append(project.run().ok),
        "thread": in_thread,
        "loop": lambda: asyncio.run(in_loop()),
        "read": lambda: results.append(project.read("silver.t")["n"].tolist()),
        "suggest": lambda: project.rules.suggest("silver.t"),
        "definitions": lambda: dq.load_definitions(sys.argv[1]),
    }
    for step, call in steps.items():
        call()
        note(step)
    print(json.dumps([results, {step: keys for step, keys in changed.items() if keys}]))
"""
SCALED = """
    import pandera.pandas as pa

    def is_allowed(values):
        from pipelines import limits
        return values <= limits.MOST

    SCHEMA = pa.DataFrameSchema({"n": pa.Column(int, pa.Check(is_allowed))})

    @dq.table(name="silver.t", inputs={"t": "bronze.t"}, schema=SCHEMA)
    def t(t):
        import factors
        return t.assign(n=t["n"].astype(int) * factors.FACTOR)
"""


def scaling(shop, factor):
    """A shop whose function and check import the project's other files only when they are called."""
    shop.declare(SCALED)
    shop.write("factors.py", f"FACTOR = {factor}")
    shop.write("pipelines/limits.py", f"MOST = {factor}")
    shop.land("n / 1 / 2")
    return dq.open_project(shop.root)


def is_unread(shop):
    """Whether another process's maintenance would find that no one has a table open."""
    descriptor = os.open(shop.lake, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


@pytest.mark.slow
def test_no_import_and_no_call_leaves_the_process_changed(shop, monkeypatch, capfd):
    scaling(shop, 3)
    for name in ("TOKIO_WORKER_THREADS", "SPARK_LOCAL_IP", "PYARROW_IGNORE_TIMEZONE"):
        monkeypatch.delenv(name, raising=False)
    assert json.loads(shop.spawn(SESSION).communicate()[0]) == [[True, True, True, [3]], {}]
    assert capfd.readouterr().err == ""


def test_two_projects_keep_their_own_modules_of_the_same_name(tmp_path):
    shops = [Shop(tmp_path / name) for name in ("two", "five")]
    for shop, factor in zip(shops, (2, 5), strict=True):
        scaling(shop, factor)
    runs = [shop.start() for shop in shops]
    for run in runs:
        for table in run.project.stored:
            assert update(run, table, Request()).error is None
    assert [shop.rows("silver.t", "n") for shop in shops] == [[2], [5]]
    assert not {"factors", "limits", "pipelines", "pipelines.limits"} & set(sys.modules)


def test_each_call_sees_the_edits_before_it_even_of_a_module_that_the_caller_has_imported(shop, monkeypatch):
    shop.write("queries.py", "QUERY = 'SELECT 1 AS n'")
    shop.declare("import queries\n@dq.temporary_view(name='main.v')\ndef v(): return queries.QUERY")
    monkeypatch.syspath_prepend(shop.root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    own, project = importlib.import_module("queries"), dq.open_project(shop.root)
    try:
        shop.write("queries.py", "QUERY = 'SELECT 2 AS n'")
        assert project.read("main.v")["n"].tolist() == [2]
    finally:
        assert sys.modules.pop("queries") is own


def test_a_program_in_the_projects_folder_is_not_run_again_by_a_pipeline_that_imports_it(shop, monkeypatch):
    shop.write(
        "program/__init__.py",
        "import dq_assets as dq\nNAME = 'main.v'\nROWS = dq.open_project(__path__[0] + '/..').read(NAME)",
    )
    shop.declare("from program import NAME\n@dq.temporary_view(name=NAME)\ndef v(): return 'SELECT 1 AS n'")
    monkeypatch.syspath_prepend(shop.root)
    assert len(importlib.import_module("program").ROWS) == 1
    del sys.modules["program"]


@pytest.mark.local_lake("a reader of a lake on S3 takes no lease")
def test_no_table_stays_open_through_a_result_or_an_error(shop, instance):
    shop.silver('expect_or_fail("one", "n = 1")')
    shop.write("dq.yaml", "name: shop\njobs:\n  all:\n    tasks:\n      - {task_key: update, update: ['*']}\n")
    shop.land("n / 2")
    project = dq.open_project(shop.root)
    with pytest.raises(dq.DataError) as failed_run:
        project.run()
    assert is_unread(shop) and failed_run.value.result.tables[1].error_details.code == "rule_failed"
    with pytest.raises(dq.ProjectError) as failed_query:
        project.sql("SELECT missing FROM bronze.t")
    assert is_unread(shop) and failed_query.value
    kept = [project.read("bronze.t"), project.job.run("all", check=False), project.monitor.run(check=False)]
    assert is_unread(shop) and kept
    reader = shop.start()
    reader.lake.open("bronze.t")
    assert not is_unread(shop)


def test_a_run_leaves_the_callers_log_files_open(shop, instance, tmp_path):
    shop.silver()
    with closing(logging.FileHandler(tmp_path / "own.log", "w")) as handler:
        dq.open_project(shop.root).run()
        handler.handle(logging.makeLogRecord({"msg": "Still heard."}))
    assert (tmp_path / "own.log").read_text() == "Still heard.\n"


@pytest.mark.slow
def test_threads_and_a_running_loop_can_call_at_once_and_each_row_is_loaded_once(tmp_path):
    projects = [scaling(Shop(tmp_path / str(factor)), factor) for factor in (2, 5)]

    async def serve(pool):
        calls = [call for project in projects for call in (project.run, project.run, project.status)]
        return await asyncio.gather(*(asyncio.get_running_loop().run_in_executor(pool, call) for call in calls))

    with ThreadPoolExecutor(6) as pool:
        assert all(result.ok for result in asyncio.run(serve(pool)))
    assert [project.read("silver.t")["n"].tolist() for project in projects] == [[2], [5]]
    assert all(project.audit().balanced for project in projects)


@pytest.mark.slow
def test_a_daemon_can_be_run_and_stopped_in_a_thread(shop, instance):
    shop.silver()
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(dq.open_project(shop.root).daemon, on_ready=lambda _: stop.set(), stop=stop)
        assert served.result().to_json() == {"url": None, "log": None}
