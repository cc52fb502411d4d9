import os
from datetime import date

import pytest

from dq_assets.erasure import forget as forgetting
from dq_assets.quarantine.export_import import export_rows
from dq_assets_tests.projects import files_with

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'
GOLD = """
@dq.materialized_view(name="gold.g")
@dq.expect("lots", "total > 100")
def g(): return "SELECT upper(email) AS who, sum(n) AS total FROM silver.t GROUP BY 1"
"""
ANN = "email = 'ann@hush.org'"


def forget(shop, where=ANN, table="silver.t"):
    return forgetting.forget(*shop.on(table), where, "request 7", lambda secrets: [])


@pytest.mark.slow
def test_no_file_of_the_lake_or_of_dagster_has_the_values_afterwards(shop, instance):
    """The columns are declared sensitive only late, so that samples, statistics and logs have had the values."""
    table = {"schema": "id INT, email STRING, name STRING, n INT", "keys": "id", "more": GOLD}
    shop.silver(POSITIVE, 'expect_or_drop("small", "n < 100")', **table)
    shop.land(
        "id,email,name,n / 1,ann@hush.org,Ann Zwicky,1 / 2,ann@hush.org,Ann Zwicky,-2 / 3,ann@hush.org,Ann Zwicky,300"
        " / 4,ann@hush.org,Zwicky, Ann,4 / 5,ben@loud.org,Ben,5 / 6,ben@loud.org,Ben,-6 / 7,old@hush.org,Ann Zwicky,7"
    )
    shop.land("id,email,name,n / 8,cy@loud.org,Cy,8")
    assert shop.dq("run").status == 0
    shop.land("id,email,name,n / 7,ann@hush.org,Ann Zwicky,9")
    shop.update()
    assert (
        shop.dq(
            "quarantine", "repair", "silver.t", "--where", ANN, "--set", "n = 2", "--reason", "ann@hush.org rang"
        ).status
        == 0
    )
    shop.replay()
    shop.silver(POSITIVE, sensitive=["email", "name"], **table)
    assert files_with(shop.root / "dagster_home", "hush.org") and files_with(shop.lake / "system", "hush.org")

    rehearsal = shop.dq("forget", "silver.t", "--where", ANN, "--dry-run", "--json").json
    assert len(shop.rows("bronze.t")) == 8
    result = shop.dq("forget", "silver.t", "--where", ANN, "--reason", "request 7", "--json")
    assert result.status == 0 and result.json["files"] == ["landing/001.csv", "landing/003.csv"]
    erased = {"bronze.t": 5, "quarantine.bronze_t": 1, "silver.t": 3, "quarantine.silver_t": 1}
    assert result.json["tables"] == rehearsal["tables"] == erased
    assert files_with(shop.root, "hush.org", "zwicky") == ["landing/001.csv", "landing/003.csv"]
    assert (shop.rows("silver.t", "id"), shop.held("id"), shop.differences()) == ([5, 8], [6], [])

    shop.land("id,email,name,n / 9,cy@loud.org,Cy,1")
    assert shop.dq("run", "--full-refresh").status == 0
    assert shop.rows("gold.g", "who total") == [("BEN@LOUD.ORG", 5), ("CY@LOUD.ORG", 9)]
    assert (files_with(shop.lake, "hush.org"), shop.differences()) == ([], [])
    assert len(instance.get_runs()) == 2 and all(instance.all_logs(run.run_id) for run in instance.get_runs())


def test_a_table_that_joins_the_values_in_loses_them_and_keeps_its_rows(shop):
    query = "SELECT t.n, p.email FROM bronze.t t LEFT JOIN bronze.p p USING (id)"
    shop.silver(POSITIVE, query=query, more='dq.ingest("bronze.p", "p", sensitive=["email"])')
    shop.land("id,email / 1,ann@hush.org / 2,ben@loud.org", "p")
    shop.land("id,n / 1,1 / 1,-1 / 1,-2 / 2,2")
    shop.update()
    shop.discard("n = -2")
    assert forget(shop, table="bronze.p").rebuilt == ["silver.t"]
    assert shop.rows("silver.t", "n email") == [("1", None), ("2", "ben@loud.org")]
    assert shop.held("n _status") == [("-1", "open"), ("-2", "discarded")]
    assert (files_with(shop.lake, "hush"), shop.differences()) == ([], [])


@pytest.mark.slow
def test_a_view_behind_a_closed_gate_is_named_until_it_is_rebuilt(shop):
    shop.silver(POSITIVE, "quarantine(max_rate=0.1)", sensitive="email", more=GOLD)
    shop.land("email,n / ann@hush.org,1 / ben@loud.org,2")
    shop.update()
    shop.land("email,n / ben@loud.org,-1")
    shop.update()
    result = shop.dq("forget", "silver.t", "--where", ANN, "--reason", "request 7")
    assert result.status == 1 and "gold.g may still have their values" in result.err
    assert "dq forget" in shop.dq("status").err
    shop.discard("true")
    assert forget(shop).unfinished == {}
    assert (files_with(shop.lake, "hush"), shop.differences()) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(("step", "survived"), [("_erase", 1), ("_rebuild", 0), ("purge", 2)])
def test_an_erasure_that_was_stopped_is_finished_by_the_next(shop, monkeypatch, step, survived):
    shop.silver(POSITIVE, sensitive="email", more=GOLD)
    shop.land("email,n / ann@hush.org,1 / ann@hush.org,-1 / ben@loud.org,2")
    shop.update()
    original, calls = getattr(forgetting, step), iter(range(survived))

    def stopping(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(forgetting, step, stopping)
        forget(shop)
    forget(shop)
    assert (files_with(shop.lake, "hush"), shop.differences()) == ([], [])
    assert shop.rows("gold.g", "who") == ["BEN@LOUD.ORG"]


@pytest.mark.slow
def test_a_growing_file_goes_on_without_bringing_the_rows_back(shop):
    shop.silver(sensitive="email")
    shop.land("email,n / ben@loud.org,1 / ann@hush.org,2")
    shop.update()
    forget(shop)
    shop.append("landing/001.csv", "cy@loud.org,3\n")
    shop.update()
    assert (shop.rows("silver.t", "n"), files_with(shop.lake, "hush"), shop.differences()) == (
        ["1", "3"],
        [],
        [],
    )


@pytest.mark.slow
def test_the_other_rows_of_a_file_are_still_read_as_it_was_written(shop):
    schema = "id INT, n DECIMAL(12,3), day DATE"
    view = f'@dq.materialized_view(name="gold.g", schema="{schema}")\ndef g(): return "SELECT * FROM bronze.t"\n'
    shop.silver(schema=schema, more=view)
    shop.land("id|n|day / 1|12,5|25/03/2025 / 2|1.234|01/02/2025")
    shop.update()
    forget(shop, "id = 1")
    late = '@dq.table(name="silver.late", schema="n DECIMAL(12,3)")\ndef late(): return "SELECT n FROM bronze.t"'
    shop.silver(schema=schema, more=view + late)
    for _ in range(2):
        shop.update(full_refresh=True)
        assert shop.rows("silver.t", "n day") == shop.rows("gold.g", "n day") == [(1234, date(2025, 2, 1))]
    assert shop.rows("quarantine.silver_late", "_raw") == ['{"n":"1.234"}']


@pytest.mark.slow
def test_a_row_whose_key_was_repaired_belongs_to_its_new_key(shop):
    shop.silver(POSITIVE, schema="id INT, email STRING, n INT", keys="id")
    shop.land("id,email,n / 1,old@hush.org,1 / 1,ann@hush.org,1 / 1,ben@loud.org,-5")
    shop.update()
    shop.repair("true", "id = 2", "n = 5")
    shop.replay()
    forget(shop)
    assert shop.rows("silver.t", "email") == shop.rows("bronze.t", "email") == ["ben@loud.org"]


@pytest.mark.slow
def test_those_who_share_a_line_are_told_of_and_lead_no_further(shop):
    shop.silver(query="SELECT explode(split(people, ' ')) AS email FROM bronze.t", keys="email")
    shop.land("people / ben@loud.org cy@loud.org / ann@hush.org ben@loud.org")
    shop.update()
    assert "go although they do not match: 1" in forget(shop).notes[0]
    assert shop.rows("silver.t", "email _origin_row_id") == [("ben@loud.org", 1), ("cy@loud.org", 1)]


@pytest.mark.slow
def test_another_source_with_the_same_values_is_named(shop):
    query = "SELECT t.id, p.email FROM bronze.t t LEFT JOIN bronze.p p USING (id)"
    shop.silver(query=query, more='dq.ingest("bronze.p", "p", sensitive=["email"])')
    shop.land("id,email / 1,ann@hush.org", "p")
    shop.land("id / 1")
    shop.update()
    assert "dq forget bronze.p" in forget(shop).notes[0]


@pytest.mark.slow
def test_values_that_a_view_made_of_theirs_leave_its_quarantine(shop):
    query = "SELECT reverse(email) AS who, n FROM silver.t"
    shop.silver(
        sensitive="email", more=f'@dq.materialized_view(name="gold.g")\n@dq.{POSITIVE}\ndef g(): return {query!r}'
    )
    shop.land("email,n / ann@hush.org,-1 / ben@loud.org,-2")
    shop.update()
    forget(shop)
    assert shop.rows("quarantine.gold_g", "who _status") == [(None, "superseded"), ("gro.duol@neb", "open")]
    assert (files_with(shop.lake, "hsuh"), shop.differences()) == ([], [])


def test_a_partition_leaves_no_name_behind(shop):
    shop.silver(partition_cols=["who"])
    shop.land("who,n / Zwicky,1 / Ben,2")
    shop.update()
    forget(shop, "who = 'Zwicky'")
    assert files_with(shop.lake, "zwicky") == list(shop.root.rglob("*Zwicky*")) == []
    retention = shop.delta("silver.t").metadata().configuration["delta.deletedFileRetentionDuration"]
    assert retention == "interval 10080 minutes"


@pytest.mark.slow
def test_an_erased_half_line_does_not_come_back_with_its_other_half(shop):
    shop.silver(ingest={"sensitive": "email"})
    os.utime(shop.write("landing/a.csv", "id,email,n\n1,ben@loud.org,1\n2,ann@hush.org"), (1, 1))
    shop.update()
    assert forget(shop).tables == {"quarantine.bronze_t": 1}
    shop.append("landing/a.csv", ",2\n3,cy@loud.org,3\n")
    shop.update()
    assert (shop.rows("silver.t", "id"), files_with(shop.lake, "hush"), shop.differences()) == (
        ["1", "3"],
        [],
        [],
    )


@pytest.mark.slow
def test_the_history_of_other_rows_stays_as_it_was(shop):
    shop.silver(POSITIVE)
    shop.land("id,note,n / 1,open,-1 / 2,fine,-2")
    shop.update()
    shop.discard("id = 1")
    shop.repair("id = 2", "n = -3")
    before = shop.audit_log("before after details")[1]
    forget(shop, "_status = 'discarded' AND array_contains(_failed_rules, 'positive')")
    assert shop.audit_log("before after details")[:2] == [(None, None, None), before]


@pytest.mark.slow
def test_earlier_versions_are_found_through_a_join_further_up(shop):
    query = "SELECT t.*, p.tier FROM bronze.t t LEFT JOIN bronze.p p USING (id)"
    below = (
        'dq.ingest("bronze.p", "p")\n@dq.table(name="silver.u", keys="id")\ndef u(): return "SELECT * FROM silver.t"'
    )
    shop.silver(query=query, keys="id", more=below)
    shop.land("id,tier / 1,gold", "p")
    shop.land("id,email / 1,old@hush.org / 1,ann@hush.org / 2,ben@loud.org")
    shop.update()
    forget(shop, table="silver.u")
    assert shop.rows("bronze.t", "email") == ["ben@loud.org"]


def test_an_unmasked_export_is_named_if_it_has_the_rows(shop):
    shop.silver(POSITIVE, sensitive="email")
    shop.land("email,n / ben@loud.org,-1 / ann@hush.org,-2 / cy@loud.org,-3")
    shop.update()
    for name, where, unmask in (("all", None, True), ("others", "n <> -2", True), ("masked", None, False)):
        export_rows(*shop.on(), shop.root / f"{name}.csv", where, unmask)
    result = shop.dq("forget", "silver.t", "--where", ANN, "--reason", "request 7")
    assert "all.csv" in result.out and "others.csv" not in result.out and "masked.csv" not in result.out
    assert forget(shop, "n = -3").exports == [str(shop.root / "all.csv"), str(shop.root / "others.csv")]


def test_a_column_that_is_merely_unproven_costs_other_people_nothing(shop):
    view = f'@dq.materialized_view(name="gold.g")\n@dq.{POSITIVE}\ndef g(): return "SELECT n, town FROM bronze.t"'
    shop.silver(POSITIVE, sensitive="email", more=view)
    shop.land("email,n / cy@loud.org,1")
    shop.land("email,n,town / ann@hush.org,-1,Leeds / ben@loud.org,-2,Leeds / di@loud.org,3,Leeds,oops")
    shop.update()
    shop.discard("n = -2", "gold.g")
    forget(shop, "town = 'Leeds' AND n = -1")
    assert shop.held("email town") == [("ben@loud.org", "Leeds")]
    assert shop.rows("quarantine.bronze_t", "_raw") == ["di@loud.org,3,Leeds,oops"]
    assert ("-2", "Leeds") in shop.rows("quarantine.gold_g", "n town")


def test_a_half_written_line_loses_the_values_too(shop):
    shop.silver(ingest={"sensitive": "email", "growing": True})
    shop.write("landing/a.csv", "email,n\nann@hush.org,1\nann@hush.org,2")
    shop.update()
    forget(shop)
    assert files_with(shop.lake, "hush") == []


def test_one_who_is_sought_by_an_unproven_column_leaves_a_view_s_quarantine(shop):
    view = f'@dq.materialized_view(name="gold.g")\n@dq.{POSITIVE}\ndef g(): return "SELECT n, mail FROM bronze.t"'
    shop.silver(sensitive="email", more=view)
    shop.land("email,n / cy@loud.org,1")
    shop.land("mail,n / ann@hush.org,-1 / ben@loud.org,-2")
    shop.update()
    assert '"mail" is masked but not declared sensitive' in forget(shop, "mail = 'ann@hush.org'").notes[0]
    assert (shop.rows("quarantine.gold_g", "mail"), files_with(shop.lake, "hush")) == ([None, "ben@loud.org"], [])
