import json
import os
import sys
import time
from pathlib import Path

import pytest

from dq_assets.alerts.secrets import masker
from dq_assets.declare.loader import load_settings
from dq_assets.jobs.attempts import attempt

GOLD = "@dq.materialized_view(name='gold.g')\ndef g(): return 'SELECT count(*) AS n FROM silver.t'\n"


def perform(shop, keys):
    """One try at a task with these keys, and what it logged."""
    shop.configure(f"jobs:\n  j:\n    tasks:\n      - {{task_key: t, {keys}}}")
    run, log = shop.start(), []
    ending = attempt(run, run.project.jobs["j"], run.project.jobs["j"].tasks["t"], log.append)
    ending.log = "\n".join(log)
    return ending


def python(code, *arguments):
    return f"command: {json.dumps([sys.executable, '-S', '-c', code, *arguments])}"


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][0] != "Z"


@pytest.fixture
def gated(shop):
    shop.silver('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.2)", more=GOLD)
    shop.land("n / 1 / -1 / -1")
    return shop


def test_update_replay_triage_and_monitor_around_a_closed_gate(gated):
    ending = perform(gated, 'update: "*"')
    assert (ending.state, ending.rows, ending.holding) == ("FAILED", 2, ["silver.t"])
    assert [visit.outcome.status for visit in ending.visits] == ["updated", "updated", "blocked"]
    assert ending.command == "dq quarantine list silver.t"
    assert perform(gated, "update: gold.*").message.startswith("gold.g is blocked. The gate of silver.t is closed.")
    assert perform(gated, "replay: silver.t").state == "FAILED"
    summary = perform(gated, "triage: [silver.*]")
    assert (summary.state, summary.lines) == ("SUCCESS", ['silver.t: 2 failed "positive", most often n = -1.'])
    assert perform(gated, "monitor: gold.g").message == "gold.g is unhealthy. It waits for the closed gate of silver.t."
    assert perform(gated, "monitor: bronze.t").state == "SUCCESS"

    gated.repair("true", "n = 5")
    assert perform(gated, "replay: silver.t").message == "Replayed 2 rows; 0 still open."
    assert [perform(gated, f'{kind}: "*"').state for kind in ("update", "monitor")] == ["SUCCESS"] * 2
    assert gated.rows("gold.g", "n") == [3]


def test_a_table_that_fails_stops_no_other_and_a_replay_that_fails_fails_its_task(shop):
    broken = "@dq.materialized_view(name='a.v', inputs={'t': 'bronze.t'})\ndef v(t): raise ValueError('no')"
    shop.silver('expect_or_quarantine("positive", "n > 0")', more=broken)
    shop.land("n / 1 / -1")
    ending = perform(shop, 'update: "*"')
    assert (ending.state, ending.holding, shop.rows("silver.t", "n")) == ("FAILED", ["a.v"], ["1"])
    shop.silver('expect_or_quarantine("positive", "m > 0")')
    assert (perform(shop, "replay: silver.t").state, shop.gate().is_closed) == ("FAILED", False)


@pytest.mark.slow
def test_a_full_refresh_judges_by_the_rules_of_today(shop):
    shop.silver()
    shop.land("n / 1 / -1")
    shop.update()
    shop.silver('expect_or_drop("positive", "n > 0")')
    assert perform(shop, "update: silver.t, full_refresh: true").state == "SUCCESS"
    assert shop.rows("silver.t", "n") == ["1"]


def test_sql_fails_if_it_returns_rows_or_cannot_run_and_masks_what_is_sensitive(shop):
    shop.silver(sensitive=["email"])
    assert "has not been built yet" in perform(shop, "sql: SELECT * FROM silver.t").message
    shop.land("n,email / 1,ann@example.com")
    shop.update()
    assert perform(shop, "sql: SELECT * FROM silver.t WHERE n < 0").state == "SUCCESS"
    ending = perform(shop, 'sql: "SELECT n, upper(email) AS e -- why\\nFROM silver.t"')
    assert (ending.state, ending.rows, ending.sample) == ("FAILED", 1, [{"n": "1", "e": "***"}])
    assert ending.command == 'dq sql "SELECT n, upper(email) AS e FROM silver.t"'


def test_a_command_gets_its_arguments_as_written_and_no_shell(shop):
    shop.ingest()
    ending = perform(shop, 'command: [printf, "%s|", "$HOME", "*", "a b; c", "${OPS_URL}", 010, no, 1.10, ""]')
    assert (ending.state, ending.log) == ("SUCCESS", "$HOME|*|a b; c|${OPS_URL}|010|no|1.10||")
    ending = perform(shop, python("import os; print(os.getcwd(), os.environ['DQ_STORAGE'], sep='\\n'); os.sys.exit(7)"))
    assert (ending.state, ending.lines) == ("FAILED", [str(shop.root), str(shop.lake)])
    assert ending.message.endswith("exited with 7.")
    assert "an item of its own" in perform(shop, "command: [dbt test]").message
    assert "signal 9" in perform(shop, python("import os; os.kill(os.getpid(), 9)")).message


def test_what_a_command_prints_has_no_secret_and_is_bounded(shop, hook):
    shop.ingest()
    code = "import os\nfor _ in range(40_000): print('x' * 50, os.environ['OPS_URL'])\n"
    ending = perform(shop, python(code + "print('y' * 10**6, flush=True)\nos.sys.exit('end')"))
    assert "s3cr3t" not in ending.log and len(ending.log) < 1_200_000
    assert ending.lines[-2:] == ["(a very long line)", "end"] and f"{'x' * 50} ***" in ending.log


def test_the_parts_of_a_secret_address_are_masked_and_an_ordinary_header_is_not(shop, monkeypatch):
    monkeypatch.setenv("OPS_URL", "https://bob:p%40ssword@127.0.0.1/services/TIiajkdnlazkcOXrIdev")
    shop.configure(ops='{webhook: "${OPS_URL}", headers: {X-Team: orders, X-Api-Key: 1234abcd}}')
    mask = masker(load_settings(shop.root).destinations.values())
    assert mask("p@ssword /services/TIiajkdnlazkcOXrIdev orders 1234abcd") == "*** /services/*** orders ***"


def test_triage_keeps_a_value_on_one_line(shop):
    shop.silver('expect_or_quarantine("short", "length(n) < 2")')
    shop.write("landing/a.csv", 'n\n"a\nb: SUCCESS"\n')
    shop.update()
    assert perform(shop, "triage: silver.t").lines == [r'silver.t: 1 failed "short", most often n = a\nb: SUCCESS.']


@pytest.mark.slow
def test_a_timeout_ends_a_command_with_its_children(shop):
    shop.ingest()
    ending = perform(shop, """command: [sh, -c, "sleep 600 & echo $!; wait"], timeout: 0.5""")
    assert ending.message == "sh timed out after 0.5 s, and was stopped."
    deadline = time.monotonic() + 30
    while is_running(int(ending.log)):
        assert time.monotonic() < deadline


@pytest.mark.slow
def test_the_children_of_a_command_get_time_to_end(shop):
    shop.ingest()
    shop.write("child.sh", "trap 'sleep 0.3; echo tidied; exit' TERM\nsleep 600 & wait")
    assert perform(shop, 'command: [sh, -c, "sh child.sh; true"], timeout: 1').lines[-1] == "tidied"


@pytest.mark.slow
def test_an_update_with_a_timeout_runs_apart_and_loses_nothing_when_it_is_stopped(shop, monkeypatch):
    shop.declare("""
        import os, time
        @dq.table(name="silver.t", inputs={"t": "bronze.t"})
        @dq.expect_or_fail("positive", "n > 0")
        def t(t):
            print("in", os.getpid())
            time.sleep(int(os.environ["NAP"]))
            return t
        """)
    shop.land("n / 1 / 2")
    monkeypatch.setenv("NAP", "600")
    assert perform(shop, 'update: "*", timeout: 3s').message == "It timed out after 3 s, and was stopped."
    monkeypatch.setenv("NAP", "0")
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.differences()) == (["1", "2"], [])
    shop.land("n / -3")
    ending = perform(shop, 'update: "*", timeout: 5m')
    assert (ending.state, ending.rows, ending.visits[1].outcome.error.exit_status) == ("FAILED", 1, 1)
    assert ending.log.startswith("in ") and ending.log != f"in {os.getpid()}"
