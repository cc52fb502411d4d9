from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from dq_assets.errors import ProjectError
from dq_assets.quarantine.repair import repair, revert
from dq_assets_tests.projects import fates

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'


def test_a_repair_leaves_the_originals_and_is_on_record(shop, monkeypatch):
    monkeypatch.setenv("DQ_USER", "ann")
    shop.silver(POSITIVE, schema="id INT, n INT")
    shop.land("id,n / 1,-5 / 2,$7 / 3,-1")
    shop.update()
    before = shop.rows("bronze.t"), shop.held("id n _raw")
    assert shop.repair("id = 1", "n = -n").changes == [{"_row_id": 1, "column": "n", "before": "-5", "after": "5"}]
    assert shop.repair("n = '$7'", "n = replace(n, '$', '')").repaired == 1
    assert shop.rows("silver.t") == []
    assert fates(shop.replay(reason="checked")) == {"replayed": 2, "still_open": 1}
    assert shop.rows("silver.t", "id n") == [(1, 5), (2, 7)]
    assert (shop.rows("bronze.t"), shop.held("id n _raw")) == before
    log = shop.audit_log("action user reason row_id before after")
    assert [(*entry[:4], entry[4]["n"], entry[5]["n"], entry[5]["_status"]) for entry in log] == [
        ("repair", "ann", "mended", 1, "-5", "5", "open"),
        ("repair", "ann", "mended", 2, "$7", "7", "open"),
        ("replay", "ann", "checked", 1, "-5", "5", "replayed"),
        ("replay", "ann", "checked", 2, "$7", "7", "replayed"),
    ]
    assert shop.differences() == []


def test_repairs_add_up_see_the_row_as_it_was_and_can_be_taken_back(shop):
    shop.silver(POSITIVE, schema="m INT, n INT")
    shop.land("m,n / 4,-1 / 6,-2")
    shop.update()
    run, table = shop.on()
    assert repair(replace(run, is_dry=True), table, "true", ["n = 9"], None).repaired == 2
    assert shop.held("_repairs") == [None, None]
    shop.repair("true", "m = n", "n = m")
    shop.repair("true", "n = n * 10")
    assert revert(*shop.on(), "n = 60", "a slip").repaired == 1
    assert fates(shop.replay()) == {"replayed": 1, "still_open": 1}
    assert shop.rows("silver.t", "m n") == [(-1, 40)]


@pytest.mark.slow
def test_a_repair_follows_todays_query_and_meets_todays_rules(shop):
    shop.silver(POSITIVE, schema="name STRING, n INT")
    shop.land("name,n / ada,-1 / ben,-2")
    shop.update()
    shop.repair("true", "n = n * -100")
    query = "SELECT upper(name) AS name, n FROM bronze.t"
    shop.silver(POSITIVE, 'expect_or_quarantine("small", "n < 150")', schema="name STRING, n INT", query=query)
    assert fates(shop.replay()) == {"replayed": 1, "still_open": 1}
    assert shop.rows("silver.t", "name n") == [("ADA", 100)]
    assert (["small"], "open") in shop.held("_failed_rules _status")


@pytest.mark.slow
def test_a_repaired_row_never_overwrites_a_newer_one(shop):
    shop.silver(
        POSITIVE, "quarantine(close_superseded=False)", schema="id INT, at INT, n INT", keys="id", sequence_by="at"
    )
    shop.land("id,at,n / 1,1,-1 / 2,5,-2 / ,1,3")
    shop.update()
    shop.land("id,at,n / 1,2,7 / 2,4,8")
    shop.update()
    shop.repair("n < 0", "n = -n")
    shop.repair("id IS NULL", "id = 3")
    assert fates(shop.replay()) == {"replayed": 2, "superseded": 1}
    assert (shop.rows("silver.t", "id n"), shop.differences()) == ([(1, 7), (2, 2), (3, 3)], [])


def test_every_type_takes_its_repair_exactly(shop):
    shop.write("dq.yaml", "name: shop\ntimezone: Europe/Berlin\n")
    schema = 'n BIGINT, d DECIMAL(20,2), f DOUBLE, day DATE, at TIMESTAMP, ok BOOLEAN, `it\'s "odd"` STRING'
    shop.silver(POSITIVE, schema=schema)
    shop.land('n,d,f,day,at,ok,"it\'s ""odd""" / -1,?,?,?,?,?,?')
    shop.update()
    shop.repair(
        "true",
        "n = 9007199254740993",
        "d = '12345678901234567.89'",
        "f = 0.1D + 0.2D",
        "day = '25/03/2025'",
        "at = '2025-07-01 12:00:00.000001'",
        "OK = true",
        '`it\'s "odd"` = "x\'); DROP TABLE t; --"',
    )
    shop.replay()
    [row] = shop.rows("silver.t")
    assert list(row.values())[:7] == [
        9007199254740993,
        Decimal("12345678901234567.89"),
        0.1 + 0.2,
        date(2025, 3, 25),
        datetime(2025, 7, 1, 10, 0, 0, 1, UTC),
        True,
        "x'); DROP TABLE t; --",
    ]


@pytest.mark.slow
def test_a_repair_is_not_read_by_its_files_convention_and_is_never_rounded(shop):
    shop.silver(POSITIVE, schema="id INT, n DECIMAL(10,3)")
    shop.land("id;n / 1;-1.234,5 / 2;-2,5")
    shop.update()
    assert "is a decimal point all the same" in shop.repair("id = 1", "n = 1.234").notes[0]
    assert "do not convert to DECIMAL(10,3)" in shop.repair("id = 2", "n = 0.0005").notes[0]
    assert fates(shop.replay()) == {"replayed": 1, "still_open": 1}
    assert shop.rows("silver.t", "n") == [Decimal("1.234")]


@pytest.mark.slow
def test_one_of_an_orders_lines_is_repaired_and_the_others_are_not_repeated(shop):
    shop.silver(POSITIVE, query="SELECT id, explode(split(items, ';')) AS n FROM bronze.t", schema="id INT, n INT")
    shop.land("id,items / 1,1;-2;x")
    shop.update()
    shop.repair("n = 'x'", "n = 3")
    assert fates(shop.replay()) == {"replayed": 1, "still_open": 1}
    assert (shop.rows("silver.t", "n"), shop.differences()) == ([1, 3], [])


def test_a_mistake_says_what_to_do_and_repairs_nothing(shop):
    shop.silver(
        POSITIVE,
        schema="amount INT, n INT, bytes BINARY",
        more='@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT 1 AS a"',
    )
    shop.land("amount,n,bytes / 1,-1,a / x,0,b")
    shop.update()
    mistakes = {
        ("amout = 1", "n = 1"): 'Did you mean "amount"',
        ("n", "n = 1"): "not true or false",
        ("true; DROP TABLE t", "n = 1"): "--where",
        ("true", "amout = 1"): 'Did you mean "amount"',
        ("true", "_status = 'replayed'"): "dq-assets keeps",
        ("true", "n"): 'must be a column, "=" and SQL',
        ("true", "n = 1", "N = 2"): "a second time",
        ("true", "n = amount + 1"): "amount did not cast and is text",
        ("true",): "nothing to set",
        ("true", "n = 1, amount = 2"): "one --set for each column",
        ("true", "n = 02134"): "would lose its first zero",
        ("n = usd", "n = 1"): "put it in quotes: 'usd'",
        ("n IN (SELECT 1)", "n = 1"): "find the values with dq sql",
        ("true", "bytes = 'a'"): "can only be set to NULL",
    }
    for arguments, message in mistakes.items():
        with pytest.raises(ProjectError, match=message):
            shop.repair(*arguments)
    assert shop.repair("NULL", "n = 1").repaired == 0
    with pytest.raises(ProjectError, match="reason is needed"):
        repair(*shop.on(), "true", ["n = 1"], " ")
    with pytest.raises(ProjectError, match="Mend the tables that it reads"):
        shop.repair("true", "a = 2", table="gold.g")
    assert shop.held("_repairs") == [None, None]
