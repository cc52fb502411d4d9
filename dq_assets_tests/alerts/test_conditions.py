import os
import time

import dagster as dg
import pytest

import dq_assets as dq
from dq_assets.alerts.review import before_batch, review
from dq_assets.alerts.runs_in_progress import under_way
from dq_assets.pipeline.gates.gate import open_gate
from dq_assets.quarantine.masking import Secrets
from dq_assets_tests.jobs.test_tasks import GOLD
from dq_assets_tests.pipeline.cases import SECOND_FLOW
from dq_assets_tests.projects import files_with

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'


@pytest.fixture
def news(shop, hook):
    """Lands a file if given one, updates, looks, and gives what the destination then got."""

    def after(lines=None, keys="title"):
        if lines:
            shop.land(lines)
        shop.run()
        shop.look()
        return hook.news(keys)

    return after


@pytest.mark.slow
def test_fifty_sensor_ticks_on_one_standing_problem_give_one_alert_and_one_more_when_it_clears(shop, instance, hook):
    shop.silver(POSITIVE, "quarantine(max_rate=0.2)", more=GOLD)
    shop.alert("when: gate_closed")
    shop.land("n / 1 / -1")
    definitions, cursor = dq.load_definitions(shop.root), None

    def tick():
        nonlocal cursor
        with dg.build_sensor_context(instance=instance, cursor=cursor) as context:
            cursor = definitions.resolve_sensor_def("shop_alerts").evaluate_tick(context).cursor

    with under_way(shop.start().lake):
        shop.run()
        tick()
    assert not hook.requests
    for _ in range(50):
        tick()
    [firing] = hook.taken
    assert (firing["state"], firing["table"], firing["rows"], firing["downstream"]) == (
        "firing",
        "silver.t",
        1,
        ["gold.g"],
    )
    assert shop.delta("system.alerts").version() == 2
    shop.discard("true")
    tick()
    tick()
    [_, cleared] = hook.taken
    assert (cleared["state"], cleared["key"], cleared["next"]) == ("resolved", firing["key"], "dq run")


@pytest.mark.slow
def test_commands_alert_with_no_daemon_and_link_to_their_run(shop, instance, hook):
    shop.silver('expect_or_fail("positive", "n > 0")', more=GOLD)
    shop.alert("when: gate_closed")
    shop.land("n / 1 / -1")
    run_id = shop.dq("run", "--json").json["run_id"]
    [body] = hook.taken
    assert (body["url"], body["rows"]) == (f"http://127.0.0.1:3000/runs/{run_id}", 1)
    assert [one["table"] for one in shop.dq("status", "--json").json["alerts"]] == ["silver.t"]
    shop.dq("gate", "open", "silver.t", "--reason", "now")
    assert hook.taken[1]["details"] == {"overridden": True}
    assert hook.news() == ["The gate of silver.t is closed", "Cleared: The gate of silver.t is open"]


@pytest.mark.slow
def test_a_closed_gate_is_news_again_only_for_another_kind_of_cause(shop, news):
    shop.silver(POSITIVE, "quarantine(max_rate=0.2)", 'expect_or_fail("small", "n < 9")')
    shop.alert("when: gate_closed")
    assert [news(lines, "state") for lines in ("n / -1", "n / -2", "n / 9", None)] == [["firing"], [], ["firing"], []]


def test_the_failure_rate_of_each_rule_whatever_its_action(shop, news):
    shop.silver('expect("w", "w > 0")', 'expect_or_drop("d", "d > 0")', POSITIVE)
    shop.alert("when: failure_rate, tables: silver.*, above: 25%, min_rows: 2")
    assert news("w,d,n / 0,1,1 / 1,1,1 / 1,1,1 / 1,1,0") == []
    assert news("w,d,n / 0,0,1 / 0,1,1", "title rows") == [
        ('100% of rows fail the rule "w" on silver.t', 2),
        ('50% of rows fail the rule "d" on silver.t', 1),
    ]
    shop.replay()
    assert news() == news("w,d,n / 1,1,0") == []
    assert news("w,d,n / 1,0,1 / 2,0,1") == ['Cleared: 0% of rows now fail the rule "w" on silver.t']
    assert shop.dq("sql", shop.rows("system.alerts", "next_command")[-1].removeprefix("dq sql ")[1:-1]).status == 0


def test_the_failure_rate_of_a_small_flow_is_not_hidden_by_a_large_one(shop, news):
    shop.silver(POSITIVE, more=SECOND_FLOW)
    shop.alert("when: failure_rate, above: 25%")
    shop.land("n / -1", "west")
    assert news("n / 1 / 2 / 3 / 4 / 5", "title rows") == [('100% of rows fail the rule "positive" on silver.t', 1)]


@pytest.mark.slow
def test_a_batch_that_no_one_looked_at_is_told_of_before_the_next_replaces_it(shop, hook, news):
    shop.silver('expect("w", "n > 0")')
    shop.alert("when: failure_rate, rules: w")
    shop.land("n / 0")
    shop.run()
    shop.land("n / 1")
    shop.run("bronze.t")
    with before_batch(*shop.on()):
        pass
    assert news(keys="state") == ["firing", "resolved"]


@pytest.mark.slow
def test_the_count_and_age_of_a_quarantine_and_rows_that_a_replay_left(shop, hook, news):
    shop.silver(POSITIVE)
    shop.configure("""
        alerts:
          count: {when: quarantine_rows, above: 2, notify: ops}
          old: {when: quarantine_age, above: 1h, notify: ops}
          stuck: {when: replay_stuck, notify: ops}
        """)
    assert news("n / -1 / -2") == []
    assert news("n / -3") == ["silver.t has 3 rows in quarantine"]
    shop.replay(where="n = -1")
    assert news(keys="alert rows") == [("stuck", 1)]
    shop.write("dq.yaml", (shop.root / "dq.yaml").read_text().replace("1h", "0.001s"))
    assert news(keys="alert rows") == [("old", 3)]
    shop.discard("true")
    assert news(keys="alert state") == [("count", "resolved"), ("old", "resolved"), ("stuck", "resolved")]


def test_a_schema_change_is_told_once_although_each_batch_has_it(shop, hook, news):
    shop.silver(schema="n BIGINT")
    shop.alert("when: schema_change")
    assert news("n / 1") == []
    assert news("n,x / 2,a", "table message") == [
        ("bronze.t", 'The column "x" was added, as STRING.'),
        ("silver.t", 'The new column "x" was left out.'),
    ]
    assert news("n,x / 3,b") == news() == []
    assert news("n / 4", "table state") == [("bronze.t", "event")]
    assert news("n / 44") == news("n,x / 5,c") == []
    assert news("n / 6", "table state") == [("bronze.t", "event")]


@pytest.mark.slow
def test_each_further_refused_file_is_news_but_a_shorter_list_is_not(shop, news):
    shop.ingest(on_bad_file="warn")
    shop.alert("when: file_refused")
    first = shop.write("landing/a.parquet", "no")
    assert (news(), news()) == (["bronze.t refused the file landing/a.parquet"], [])
    second = shop.write("landing/b.parquet", "nor this")
    assert news() == ["bronze.t refused 2 files"]
    first.unlink()
    assert news() == []
    second.unlink()
    assert news() == ["Cleared: No file of bronze.t stands refused"]


@pytest.mark.slow
def test_an_unhealthy_table_is_told_of_at_its_cause(shop, news):
    check = 'dq.check("big", on="gold.g", query="SELECT * FROM gold.g WHERE n > 1")'
    shop.silver(POSITIVE, "quarantine(max_rate=0.2)", more=GOLD + check)
    shop.configure("""
        alerts:
          all: {when: unhealthy, notify: ops}
          mine: {when: unhealthy, tables: gold.*, notify: ops}
        """)
    assert news("n / 1") == []
    assert news("n / 2 / -1", "alert table") == [("all", "silver.t"), ("mine", "gold.g")]
    open_gate(*shop.on(), "now")
    assert news(keys="alert table state") == [("all", "silver.t", "resolved"), ("all", "gold.g", "firing")]


@pytest.mark.parametrize(
    ("keys", "quiet", "loud", "title"),
    [
        ("query: SELECT * FROM silver.t WHERE n < 0", "n / 1", "n / -1 / -2", "watch: its query returns 2 rows"),
        (
            "query: SELECT sum(n) FROM silver.t, above: 0.3",
            "n / 0.1 / 0.2",
            "n / 0.01",
            "watch: its value is above 0.3",
        ),
        (
            'query: "SELECT 1, min(n) m FROM silver.t", column: M, below: -1e3',
            "n / -1000",
            "n / -1001",
            "watch: M is below -1,000",
        ),
        (
            "query: SELECT CASE WHEN count(*) = 1 THEN 1 END FROM silver.t, below: 1",
            "n / 1",
            "n / 2",
            "watch: its value is below 1",
        ),
    ],
)
def test_a_query_with_a_threshold(shop, news, keys, quiet, loud, title):
    shop.silver(schema="n DECIMAL(9,2)")
    shop.alert(f"when: query, {keys}")
    assert (news(), news(quiet), news(loud), news()) == ([], [], [title], [])


def test_a_query_that_cannot_run_is_an_alert_of_its_own(shop, news):
    shop.silver()
    shop.alert("when: query, query: SELECT n FROM silver.t, above: 1")
    assert news("n / 1", "title") == ['The query of the alert "watch" fails']
    assert 'dq.yaml:5: The query of the alert "watch" returns 0 columns of numbers' in shop.dq("validate").err
    shop.alert("when: query, query: SELECT count(n) FROM silver.t, above: 1")
    assert news() == ['Cleared: The query of the alert "watch" runs again']


def test_reminders_come_only_if_asked_for_and_do_not_pile_up(shop, hook, news, monkeypatch):
    shop.silver(POSITIVE)
    shop.alert("when: quarantine_rows, remind: 1h")
    assert (news("n / -1", "state"), news()) == (["firing"], [])
    shop.alert("when: quarantine_rows, remind: 0.01s")
    time.sleep(0.02)
    with monkeypatch.context() as patch:
        patch.delenv("OPS_URL")
        assert news() == news() == news() == []
    assert news() == ["Still: silver.t has 1 row in quarantine"]


def test_an_alert_that_is_taken_out_is_cleared(shop, news):
    shop.silver(POSITIVE)
    shop.alert("when: quarantine_rows")
    [key] = news("n / -1", "key")
    shop.configure()
    assert (news(keys="key state title"), news()) == (
        [(key, "resolved", "No longer watched: silver.t has 1 row in quarantine")],
        [],
    )


@pytest.mark.slow
def test_a_run_that_began_before_an_alert_was_declared_does_not_clear_it(shop, news):
    shop.silver(POSITIVE)
    shop.configure()
    older = shop.start()
    shop.alert("when: quarantine_rows")
    assert news("n / -1", "state") == ["firing"]
    assert review(older) == news() == []


@pytest.mark.local_lake("it backdates a file")
def test_a_run_under_way_is_left_to_look_but_not_for_ever(shop, news):
    shop.silver(POSITIVE)
    shop.alert("when: quarantine_rows")
    lake = shop.start().lake
    with under_way(lake):
        assert news("n / -1") == []
        os.utime(lake.under_way("alerts-waiting"), (0, 0))
        assert news(keys="state") == ["firing"]


@pytest.mark.slow
def test_the_replay_of_a_view_clears_its_failure_rate(shop, hook, news):
    view = "@dq.materialized_view(name='gold.g')\n@dq.expect_or_quarantine('r', '{}')\ndef g(): return 'FROM bronze.t'"
    shop.declare(view.format("n > 0"))
    shop.alert("when: failure_rate")
    assert news("n / -1", "state") == ["firing"]
    shop.declare(view.format("n < 0"))
    shop.replay("gold.g")
    assert news(keys="state") == ["resolved"]


def test_an_erased_value_is_found_after_an_escaped_line_break():
    text = r'It has "Dear\nplainperson\u2028plainperson", and nplainperson.'
    assert Secrets(["plainperson"]).mask(text) == r'It has "Dear\n***\u2028***", and nplainperson.'


@pytest.mark.slow
def test_an_alert_masks_what_is_sensitive_and_forget_reaches_the_outbox(shop, hook, news):
    schema = "n INT, email STRING, note STRING, phone BIGINT"
    shop.silver('expect("positive", "n > 0")', schema=schema, sensitive=["email"])
    shop.configure("""
        alerts:
          rate: {when: failure_rate, notify: ops}
          rows: {when: query, query: "SELECT email, phone FROM silver.t", notify: ops}
        """)
    rate, rows = news("n,email,note,phone / -1,ann@example.com,Quillfeather,4917612345", "message")
    assert "Quillfeather" in rate and "4917612345" in rows and "ann@" not in rate + rows
    shop.silver('expect("positive", "n > 0")', schema=schema, sensitive=["email", "phone"])
    assert shop.dq("forget", "silver.t", "--where", "n = -1", "--reason", "asked").status == 0
    assert (files_with(shop.lake, "quillfeather", "4917612345"), hook.news("state")) == ([], ["resolved"])
