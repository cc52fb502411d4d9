from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from dq_assets import ProjectError
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request
from dq_assets.quarantine.replay_triggers import replay_due
from dq_assets_tests.folders import copy_tree, remove_tree, write_file
from dq_assets_tests.governance.stores import listed, retire, store
from dq_assets_tests.projects import counts, failures, fates, files_with

SALES = "id,amount / 1,10 / 2,-5 / 3,700"
TAGGED = """
    @dq.table(name="silver.u")
    @dq.governed("Money")
    def u(): return "SELECT * FROM bronze.t"
    @dq.materialized_view(name="gold.g")
    def g(): return "SELECT * FROM bronze.t"
"""


def now():
    return datetime.now(UTC).isoformat()


def test_a_rule_is_set_promoted_and_retired_with_no_change_of_code(shop, monkeypatch):
    monkeypatch.setenv("DQ_USER", "ann")
    shop.silver()
    shop.land(SALES)
    assert (
        shop.dq("rules", "set", "positive", "--table", "silver.t", "--condition", "amount > 0", "--reason", "a").status
        == 0
    )
    warned = shop.update()["silver.t"]
    assert (counts(warned), failures(warned)) == ({"rows_in": 3, "written": 3}, {"positive": 1})
    while_warning = now()

    assert (
        shop.dq("rules", "set", "positive", "--action", "quarantine", "--reason", "b", "--json").json["change"]
        == "changed"
    )
    shop.land("id,amount / 4,-1 / 5,1")
    shop.update()
    assert shop.held("id _failed_rules") == [("4", ["positive"])]
    while_holding = now()

    assert shop.dq("rules", "retire", "positive", "--reason", "c").status == 0
    assert fates(shop.replay()) == {"replayed": 1}

    assert listed(shop) == listed(shop, "--as-of", "2020-03-15") == []
    assert listed(shop, "--as-of", while_warning) == [("positive", "amount > 0", "warn")]
    assert listed(shop, "--as-of", while_holding) == [("positive", "amount > 0", "quarantine")]
    assert [listed(shop, "--table", "silver.t", "--batch", n, keys="action") for n in (1, 2, 3)] == [
        [("warn",)],
        [("quarantine",)],
        [],
    ]
    history = shop.dq("rules", "history", "positive", "--json").json
    assert [(one["change"], one["user"], one["reason"]) for one in history] == [
        ("added", "ann", "a"),
        ("changed", "ann", "b"),
        ("retired", "ann", "c"),
    ]
    sets = shop.dq("sql", "SELECT DISTINCT rule_set FROM system.ledger WHERE table_name = 'silver.t'", "--json").json
    assert len(sets) == 3 and shop.differences() == []


def test_rules_in_code_are_recorded_when_they_change_and_only_then(shop):
    shop.silver('expect("small", "amount < 500")', 'expect("gone", "true")', schema="id INT NOT NULL, amount INT")
    shop.land(SALES)
    assert listed(shop, keys="name version")[0] == ("id_type", None)
    shop.update()
    before = now()
    shop.silver('expect_or_drop("small", "amount < 600")', schema="id INT NOT NULL, amount INT", comment="moved on")
    for _ in range(2):
        shop.update()

    assert shop.rows("system.rules", "version change name location")[5:] == [
        (6, "retired", "gone", "pipelines/p.py:5"),
        (7, "changed", "small", "pipelines/p.py:4"),
    ]
    assert listed(shop, "--as-of", before) == [
        ("id_type", "id converts exactly to INT", "quarantine"),
        ("id_not_null", "id IS NOT NULL", "quarantine"),
        ("amount_type", "amount converts exactly to INT", "quarantine"),
        ("small", "amount < 500", "warn"),
        ("gone", "true", "warn"),
    ]


@pytest.mark.slow
def test_a_table_that_is_no_longer_declared_keeps_its_history(shop):
    shop.silver('expect("small", "amount < 500")')
    shop.land(SALES)
    shop.update()
    before = now()
    shop.declare(TAGGED)
    shop.update()
    assert listed(shop, "--table", "silver.t") == []
    assert listed(shop, "--table", "silver.t", "--as-of", before, keys="name") == [("small",)]


@pytest.mark.slow
def test_a_tag_binds_each_table_that_takes_it_up_from_then_on(shop):
    shop.silver(more=TAGGED)
    shop.write(
        "pipelines/q.sql",
        "CREATE MATERIALIZED VIEW gold.q TBLPROPERTIES ('dq.governed' = 'money, other') AS SELECT * FROM bronze.t",
    )
    shop.land(SALES)
    assert sorted(store(shop, "positive", "amount > 0", "drop", tag="MONEY").tables) == ["gold.q", "silver.u"]
    outcomes = shop.update()
    assert {name for name, outcome in outcomes.items() if outcome.counts.dropped} == {"gold.q", "silver.u"}
    before = now()
    shop.silver('governed("money")', more=TAGGED)
    shop.update()

    assert listed(shop, "--as-of", before, keys="table tag") == [("gold.q", "money"), ("silver.u", "money")]
    assert listed(shop, "--as-of", now(), "--table", "silver.t", keys="name") == [("positive",)]
    assert 'takes up the tag "other", which has no rule yet' in shop.dq("validate").err
    retire(shop, "positive")
    assert shop.update()["gold.q"].counts.written == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x|--table|silver.t|--condition|amout > 0", 'Did you mean "amount"?'),
        ("x|--table|silver.t|--condition|amount + 1", "not true or false"),
        ("x|--table|silver.t|--condition|amount >", "x"),
        ("x|--table|silver.t|--condition|amount > 0; DROP TABLE t", "one SQL condition"),
        ("x|--table|silver.t|--condition|amount > (SELECT 1)", "subquery"),
        ("x|--table|silver.t|--condition|_row_id > 0", "_row_id"),
        ("x|--table|silver.t|--condition|unique(idd)", 'Did you mean "id"?'),
        ("x|--table|silver.t|--condition|unique(id) OR (true)", "stands alone"),
        ("x|--table|silver.t|--condition|references(id, silver.u.id)", "dq.references"),
        ("x|--table|silver.t|--condition|true|--action|hold", "warn, drop, quarantine, fail"),
        ("x|--table|silver.t", "Give its --condition"),
        ("x|--condition|true", "--table TABLE or --tag TAG"),
        ("x|--table|silver.t|--tag|money|--condition|true", "not both"),
        ("x|--table|bronze.t|--condition|true", "Name a table that reads it"),
        ("x|--tag|money|--condition|price > 0", 'on silver.u uses the column "price"'),
        ("x|--tag|two words|--condition|true", "cannot be a tag"),
        ("Small|--table|silver.t|--condition|true", 'the rule "small" at pipelines/p.py:4'),
        ("small|--action|fail", "a name has one owner"),
        ("shared|--table|silver.u|--condition|true", "shared --tag money"),
        ("gate|--table|silver.t|--condition|true", "built-in check"),
        ("a\nb|--table|silver.t|--condition|true", "cannot name a rule"),
        ("x|--table|silver.t|--condition|true|--reason| ", "A reason is needed"),
    ],
)
def test_a_rule_that_could_not_run_is_refused_and_nothing_is_stored(shop, arguments, message):
    shop.silver('expect("small", "amount < 500")', more=TAGGED)
    shop.land(SALES)
    if "shared" in arguments:
        store(shop, "shared", "true", tag="money")
    before = shop.dq("rules", "history", "--json").json
    result = shop.dq("rules", "set", "--reason", "why", *arguments.split("|"))
    assert (result.status, message in result.err) == (2, True), result.err
    assert shop.dq("rules", "history", "--json").json == before


@pytest.mark.slow
def test_code_that_takes_a_stored_name_stops_its_own_table_until_one_gives_way(shop):
    shop.silver(more=TAGGED)
    shop.land(SALES)
    store(shop, "positive", "amount > 0", "quarantine")
    shop.silver('expect("positive", "amount > -100")', more=TAGGED)
    outcomes = shop.run()
    assert (outcomes["silver.t"].status, outcomes["gold.g"].status) == ("failed", "updated")
    assert "dq rules retire positive --table silver.t" in str(outcomes["silver.t"].error)
    assert shop.dq("validate").status == 2

    retire(shop, "positive")
    assert shop.update()["silver.t"].counts.written == 3
    assert [one[1:] for one in shop.rows("system.rules", "version name owner change") if one[1] == "positive"] == [
        ("positive", "store", "added"),
        ("positive", "store", "retired"),
        ("positive", "code", "added"),
    ]
    with pytest.raises(ProjectError, match="Change or remove it there"):
        retire(shop, "positive", "silver.t")


def test_a_run_that_began_before_the_change_judges_by_it(shop):
    shop.silver()
    shop.land(SALES)
    shop.update("bronze.t")
    run, table = shop.on()
    store(shop, "once", "unique(amount)", "drop")
    store(shop, "positive", "amount > 0", "fail")
    failed = update_table(run, table, Request())
    assert str(failed.error).startswith('system.rules: rule "positive" on silver.t (amount > 0) failed for 1 of 3 rows')
    assert shop.rows("system.expectation_metrics", "name committed rules_version")[1:] == [
        ("once", False, 2),
        ("positive", False, 2),
    ]


def test_an_eased_rule_makes_a_replay_due(shop):
    shop.silver("quarantine(replay_at_rows=100)")
    shop.land(SALES)
    store(shop, "small", "amount < 500", "quarantine")
    shop.update()
    assert replay_due(*shop.on(), datetime.now(UTC)) is None
    assert store(shop, "small", "amount < 500").status == "unchanged"
    store(shop, "small", "amount < 900")
    assert "the rules" in replay_due(*shop.on(), datetime.now(UTC)).reason


@pytest.mark.slow
@pytest.mark.parametrize("backup", [False, True])
def test_no_row_passes_for_want_of_a_rule_that_was_lost(shop, backup):
    shop.silver(more=TAGGED)
    shop.land(SALES)
    folder, tables = shop.lake / "system/rules", ("silver.t", "silver.u")
    for table in tables:
        store(shop, "positive", "amount > 0", table=table)
    copy_tree(folder, shop.root / "backup")
    for table in tables:
        store(shop, "positive", action="quarantine", table=table)
    shop.update()
    remove_tree(folder)
    if backup:
        copy_tree(shop.root / "backup", folder)
    shop.land("id,amount / 4,-1")

    assert (shop.dq("validate").status, shop.dq("rules", "export").status) == (2, 3)
    assert store(shop, "positive", "amount > -1").entry.action == "quarantine"
    outcomes = shop.run()
    assert (outcomes["silver.t"].status, outcomes["silver.u"].error.exit_status) == ("updated", 3)
    assert "no longer has the rules of batch 1" in shop.dq("rules", "list", "--table", "silver.t", "--batch", 1).err
    retire(shop, "positive", "silver.u")
    assert shop.update()["silver.u"].counts.written == 1


@pytest.mark.slow
def test_a_store_that_cannot_be_read_stops_only_what_needs_it(shop):
    shop.silver()
    shop.land(SALES)
    store(shop, "positive", "amount > 0", "quarantine")
    write_file(shop.lake / "system/rules/_delta_log/00000000000000000002.json", "{")
    outcomes = shop.run()
    assert (outcomes["bronze.t"].status, "Restore" in str(outcomes["silver.t"].error)) == ("updated", True)
    assert (shop.dq("sql", "SELECT 1").status, shop.dq("rules", "export").status) == (0, 3)


@pytest.mark.slow
def test_a_rule_does_not_lapse_unseen_when_its_table_is_renamed_or_becomes_a_view(shop):
    shop.silver()
    shop.land(SALES)
    store(shop, "positive", "amount > 0", "quarantine")
    shop.declare(TAGGED)
    assert "judges nothing" in shop.dq("validate").err
    view = "@dq.view(name='silver.t')\ndef t(): return 'SELECT * FROM bronze.t'\n"
    shop.declare(f"{view}@dq.table(name='silver.u')\ndef u(): return 'SELECT * FROM silver.t'")
    assert "as a temporary view cannot keep" in str(shop.run()["silver.u"].error)
    retire(shop, "positive", "silver.t")
    shop.update()


def test_a_stored_rule_shuts_out_a_program_that_would_ignore_it(shop):
    shop.silver('expect("small", "amount < 500")')
    shop.land(SALES)
    shop.update()
    marker = write_file(shop.lake / "_dq/format.json", '{"format_version": 1}')
    store(shop, "positive", "amount > 0")
    assert marker.read_text() == '{"format_version": 4}'


@pytest.mark.slow
def test_an_older_process_retires_nothing_that_is_newer(shop):
    shop.silver()
    shop.land(SALES)
    older = shop.on()
    shop.silver(more=TAGGED)
    shop.update()
    update_table(*older, Request())
    assert shop.rows("system.rules", "change") == ["added"]


@pytest.mark.slow
def test_the_record_has_all_that_decides_a_row(shop):
    shop.silver('constraint("sane", "amount > 0")', schema="id INT, amount DECIMAL(9,2)")
    shop.land(SALES)
    shop.update()
    shop.silver('constraint("sane", "amount > -9")', schema="id INT, amount DECIMAL(9,2)", round_to_scale=True)
    shop.land("id,amount / 4,-1")
    shop.update()
    rules = dict(listed(shop, "--table", "silver.t", "--batch", 2, keys="name condition"))
    assert rules["amount_type"].endswith("given round_to_scale=True") and "sane (in Delta)" in rules
    [time] = [line.split()[1] for line in shop.dq("rules", "history", "sane (in Delta)").out.splitlines()[1:]]
    assert ("sane (in Delta)",) in listed(shop, "--as-of", time, keys="name")


@pytest.mark.slow
def test_a_rule_that_no_row_passes_draws_a_warning(shop):
    shop.silver(schema="day DATE")
    shop.land("day / 2025-03-05 / 2025-03-06")
    shop.update()
    assert "None of the first rows" in store(shop, "late", "day > '03/01/2025'", "drop").notes[0]
    assert store(shop, "late", "day > '2025-03-05'").notes == []


@pytest.mark.slow
def test_changes_made_at_once_each_get_a_version(shop):
    shop.silver(schema="id INT, amount INT")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store(shop, f"over_{n}", f"amount > {n}"), range(16)))
    assert shop.rows("system.rules", "version") == list(range(1, 19))


@pytest.mark.slow
def test_a_failure_rate_alert_watches_stored_rules(shop, hook):
    shop.alert("when: failure_rate, above: 0.1, min_rows: 1, rules: [governed_rules]")
    shop.silver('expect("small", "amount < 500")')
    shop.land(SALES)
    store(shop, "positive", "amount > 0")
    shop.update()
    for _ in range(2):
        shop.look()
    assert [request.body["title"] for request in hook.requests] == [
        '33.3% of rows fail the rule "positive" on silver.t'
    ]


@pytest.mark.slow
def test_an_erasure_reaches_the_reasons(shop, instance):
    shop.silver(sensitive=["email"])
    shop.land("id,email / 1,ann@example.com / 2,ben@example.com")
    shop.update()
    shop.dq(
        "rules",
        "set",
        "x",
        "--table",
        "silver.t",
        "--condition",
        "is_email(email)",
        "--reason",
        "ann@example.com asked",
    )
    assert shop.dq("forget", "silver.t", "--where", "id = 1", "--reason", "asked").status == 0
    assert files_with(shop.lake, "ann@example.com") == []
    assert listed(shop, keys="name reason") == [("x", "*** asked")]
