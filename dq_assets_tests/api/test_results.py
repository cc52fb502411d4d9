"""What a method returns, when it raises, and that both agree with the command."""

import json
import pickle
import re
import shlex
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import dq_assets as dq
from dq_assets.errors import Location
from dq_assets_tests.projects import Shop

PIPELINE = """
    @dq.table(name="silver.t", schema="id INT, amount DECIMAL(5,2), email STRING", sensitive=["email"])
    @dq.expect_or_quarantine("positive", "amount > 0")
    @dq.constraint("small", "amount < 100")
    @dq.quarantine(max_rate=0.1, expire_after="90d")
    def t(): return "SELECT * FROM bronze.t"

    @dq.materialized_view(name="gold.t")
    def total(): return "SELECT sum(amount) AS total FROM silver.t"
"""
SETTINGS = "name: shop\njobs:\n  look:\n    tasks:\n      - {task_key: held, triage: [silver.t]}\n"
ROWS = "id,amount,email / 1,1.5,ann@example.com / 2,-1,bob@example.com / ,2,"
HELD = ("silver.t", "amount < 0")
VARYING = re.compile(r'[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\dT[\d:.+]+|"(seconds|freed_bytes)": [\d.]+')


@pytest.fixture
def project(shop):
    shop.write("dq.yaml", SETTINGS)
    shop.declare(PIPELINE)
    shop.land(ROWS)
    return dq.open_project(shop.root)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A shop whose silver table holds one row, which closes its gate."""
    shop = Shop(tmp_path_factory.mktemp("built"))
    shop.write("dq.yaml", SETTINGS)
    shop.declare(PIPELINE)
    shop.land(ROWS)
    shop.run()
    return shop


def assert_same(result, printed):
    """Each key that the command prints is a field of the result, and has its value."""
    assert VARYING.sub("", json.dumps(result.to_json())) == VARYING.sub("", json.dumps(printed.json))
    assert (result.exit_status, result.ok) == (printed.status, printed.status == 0)
    assert isinstance(printed.json, list) or all(hasattr(result, key) for key in printed.json)
    assert "bob@" not in printed.out + repr(result)
    assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json()


LOOKS = {
    "validate": lambda project: project.validate(),
    "status": lambda project: project.status(),
    "audit": lambda project: project.audit(),
    "trace silver.t --where 'id = 2'": lambda project: project.trace("silver.t", "id = 2"),
    "replay silver.t --dry-run": lambda project: project.replay("silver.t", dry_run=True),
    "recover --dry-run": lambda project: project.recover(dry_run=True),
    "maintain --dry-run": lambda project: project.maintain(dry_run=True),
    "forget silver.t --where 'id = 2' --dry-run": lambda project: project.forget("silver.t", "id = 2", dry_run=True),
    "quarantine list": lambda project: project.quarantine.list(),
    "quarantine show silver.t": lambda project: project.quarantine.show("silver.t"),
    "quarantine expire --dry-run": lambda project: project.quarantine.expire(dry_run=True),
    "quarantine reopen silver.t --where 'amount < 0' --dry-run": lambda p: p.quarantine.reopen(*HELD, dry_run=True),
    "quarantine repair silver.t --where 'amount < 0' --set 'email = upper(email)' --dry-run": lambda project: (
        project.quarantine.repair(*HELD, "email = upper(email)", dry_run=True)
    ),
    "rules list": lambda project: project.rules.list(),
    "rules history": lambda project: project.rules.history(),
    "rules suggest silver.t": lambda project: project.rules.suggest("silver.t"),
    "rules export": lambda project: project.rules.export(),
    "rules backtest silver.t --name positive --retire": lambda p: p.rules.backtest("silver.t", "positive", retire=True),
    "constraints list": lambda project: project.constraints.list(),
    "constraints check": lambda project: project.constraints.check(),
    "job list": lambda project: project.job.list(),
    "alerts list": lambda project: project.alerts.list(),
    "alerts send": lambda project: project.alerts.send(),
    "incidents": lambda project: project.incidents.list(),
    "monitor backtest silver.t": lambda project: project.monitor.backtest("silver.t"),
}
CHANGES = {
    "run": lambda project: project.run(check=False),
    "replay silver.t": lambda project: project.replay("silver.t", check=False),
    "gate open silver.t --reason r": lambda project: project.gate.open("silver.t", reason="r"),
    "quarantine discard silver.t --where 'amount < 0' --reason r": lambda p: p.quarantine.discard(*HELD, reason="r"),
    "rules set one --table silver.t --condition 'id = 1' --reason r": lambda project: project.rules.set(
        "one", table="silver.t", condition="id = 1", reason="r"
    ),
    "constraints drop silver.t small --reason r": lambda p: p.constraints.drop("silver.t", "small", reason="r"),
    "job run look": lambda project: project.job.run("look"),
    "monitor run": lambda project: project.monitor.run(),
}


@pytest.mark.parametrize("command", LOOKS)
def test_what_a_method_finds_is_what_the_command_prints(built, command):
    assert_same(LOOKS[command](dq.open_project(built.root)), built.dq(*shlex.split(command), "--json"))


@pytest.mark.slow
@pytest.mark.parametrize("command", CHANGES)
def test_what_a_method_did_is_what_the_command_prints(built, tmp_path, command):
    one, other = built.copy(tmp_path / "one"), built.copy(tmp_path / "other")
    for shop in (one, other):
        shop.write("dq.yaml", SETTINGS)
    assert_same(CHANGES[command](dq.open_project(one.root)), other.dq(*shlex.split(command), "--json"))


def test_a_run_that_fails_raises_with_its_result_and_is_recorded(project, instance):
    with pytest.raises(dq.DataError, match=r"The gate of silver\.t is closed") as raised:
        project.run()
    result = raised.value.result
    assert [(table.status, table.written) for table in result.tables] == [
        ("updated", 3),
        ("updated", 2),
        ("blocked", 0),
    ]
    assert [failure.code for failure in result.failures] == ["gate_closed", "blocked"]
    assert raised.value.__notes__ == [result.tables[2].error]
    assert [run.run_id for run in instance.get_runs()] == [result.run_id]
    assert project.quarantine.repair(*HELD, "amount = -amount", reason="The sign was wrong.").repaired == 1
    assert project.replay("silver.t").replayed == 1
    assert project.run().ok
    assert project.sql("SELECT total FROM gold.t").to_pylist() == [{"total": Decimal("4.50")}]


def test_a_method_that_only_looks_raises_only_when_asked_to(built):
    status = dq.open_project(built.root).status()
    assert not status.ok
    with pytest.raises(dq.DataError, match=r"The gate of silver\.t is closed"):
        status.check()


def test_rows_come_as_arrow_or_as_a_frame_whose_integers_stay_integers(built):
    project = dq.open_project(built.root)
    assert project.sql("SELECT count(*) AS n FROM bronze.t").equals(pa.table({"n": [3]}))
    ids = project.read("Silver.T")["id"]
    assert (ids.tolist(), ids.dtype) == ([1, pd.NA], "Int32")
    assert project.read("quarantine.silver_t")["id"].tolist() == [2]


def test_sensitive_values_are_masked_unless_they_are_asked_for(built):
    show = dq.open_project(built.root).quarantine.show
    assert [show("silver.t", unmask=unmask).rows[0]["email"] for unmask in (False, True)] == ["***", "bob@example.com"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda project: project.read("silver.t; SELECT 1"), "There is no table"),
        (lambda project: project.run([], full_refresh=True), "No table is named"),
        (lambda project: project.quarantine.discard("silver.t", None, reason="r"), "where is None"),
        (lambda project: project.quarantine.show("silver.t", status="open' OR '' = '"), "There is no status"),
        (lambda project: project.quarantine.show("silver.t", limit=0), "limit is 0"),
        (lambda project: dq.init(project.root / "new", example="../api"), "There is no example"),
        (lambda project: dq.open_project(project.root / "landing"), "There is no dq.yaml"),
    ],
)
def test_an_argument_that_the_command_line_could_not_give_is_refused(built, call, words):
    with pytest.raises(dq.ProjectError, match=words):
        call(dq.open_project(built.root))


def test_a_mistake_has_the_same_fields_in_python_and_in_json(shop):
    shop.declare("rate = 1 / 0")
    with pytest.raises(dq.ProjectError) as raised:
        dq.open_project(shop.root).status()
    error = raised.value
    assert (error.code, error.location) == ("python_error", Location("pipelines/p.py", 3))
    assert shop.dq("status", "--json").json == {
        "error": str(error),
        "code": "python_error",
        "location": {"path": "pipelines/p.py", "line": 3},
        "message": "This file could not be run.",
        "fix": error.fix,
    }


def test_warnings_go_to_the_caller_or_else_to_the_log(shop, caplog):
    shop.declare('dq.expect("lost", "true")')
    heard = []
    dq.open_project(shop.root, on_warning=heard.append).job.list()
    assert len(heard) == 1 and "is on no function" in heard[0] and not caplog.messages
    dq.open_project(shop.root).job.list()
    assert caplog.messages == heard
