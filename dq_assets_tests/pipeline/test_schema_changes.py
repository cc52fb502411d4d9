import json
from decimal import Decimal

import pytest


def changes(shop, table):
    logged = [row for row in shop.rows("system.event_log") if row["event_type"] == "schema_change"]
    return [json.loads(row["details"])["schema_change"] for row in logged if row["origin"]["flow_name"] == table]


@pytest.mark.parametrize("table", ["bronze.t", "silver.t"])
@pytest.mark.parametrize(
    ("mode", "columns"),
    [
        ("add", {"a": ["1", "2", "3"], "b": [None, None, 'x"y']}),
        ("rescue", {"a": ["1", "2", "3"], "_rescued_data": [None, None, '{"b":"x\\"y"}']}),
        ("warn", {"a": ["1", "2", "3"]}),
        ("fail", {"a": ["1"]}),
    ],
)
def test_the_four_modes(shop, table, mode, columns):
    options = {"on_new_columns": mode}
    shop.silver(**({"ingest": options} if table == "bronze.t" else {"schema": "a STRING", **options}))
    shop.land("a / 1")
    shop.update()
    shop.land('a,b / 2, / 3,"x""y"')
    shop.run()
    rows = shop.rows(table)
    assert {name: [row[name] for row in rows] for name in rows[0] if name[0] != "_" or "rescued" in name} == columns
    assert shop.gate(table).is_closed == (mode == "fail")
    assert [change["new_columns"] for change in changes(shop, table)] == ([] if mode == "fail" else [["b"]])


@pytest.mark.slow
@pytest.mark.parametrize("keys", [None, ["id"]])
def test_wider_types_and_a_new_column_need_no_full_refresh(shop, keys):
    shop.silver(schema="id INT, amount DECIMAL(5,2)", keys=keys)
    shop.land("id,amount / 1,1.25 / 3000000000,1234.567")
    shop.update()
    shop.silver(schema="id BIGINT, amount DECIMAL(12,3), note STRING", keys=keys)
    shop.land("id,amount,note / 2,1,new")
    shop.update()
    shop.replay()
    expected = [(1, Decimal("1.25"), None), (2, 1, "new"), (3000000000, Decimal("1234.567"), None)]
    assert shop.rows("silver.t", "id amount note") == expected
    assert [change["changes"] for change in changes(shop, "silver.t")] == [
        [
            'The column "id" went from INT to BIGINT.',
            'The column "amount" went from DECIMAL(5,2) to DECIMAL(12,3).',
            'The column "note" was added, as STRING.',
        ]
    ]


def test_a_change_is_reported_by_the_batch_that_commits(shop):
    shop.silver(schema="n INT")
    shop.land("n / 1")
    shop.update()
    shop.silver('expect_or_fail("small", "n < 5")', schema="n BIGINT")
    shop.land("n / 7")
    assert shop.run()["silver.t"].status == "failed"
    shop.silver(schema="n BIGINT")
    assert shop.update()["silver.t"].verdict.schema_changes == ['The column "n" went from INT to BIGINT.']


def test_a_column_that_files_lack_is_named(shop):
    shop.ingest()
    shop.land("id,Amount / 1,5")
    shop.land("AMOUNT,id / 6,2")
    assert shop.update()["bronze.t"].verdict.schema_changes == []
    shop.land("id / 3")
    shop.land("id / 4")
    shop.update()
    assert '"Amount" is missing from landing/003.csv and 1 more' in changes(shop, "bronze.t")[0]["changes"][0]
    assert shop.rows("bronze.t", "id Amount") == [("1", "5"), ("2", "6"), ("3", None), ("4", None)]


@pytest.mark.slow
def test_changes_repeats_and_refusals_show_as_checks(shop, instance):
    shop.ingest(on_bad_file="warn")
    shop.land("a / 1")
    shop.update()
    for lines in ("a / 1", "a,b / 2,3", "a,A / 1,2"):
        shop.land(lines)
    result = shop.dq("run", "--json")
    logged = [entry.dagster_event for entry in instance.all_logs(result.json["run_id"]) if entry.dagster_event]
    checks = [one.event_specific_data for one in logged if one.event_type_value == "ASSET_CHECK_EVALUATION"]
    failed = {check.check_name: check.severity.value for check in checks if not check.passed}
    assert failed == dict.fromkeys(["schema_changes", "repeated_files", "readable_files"], "WARN")
    assert (result.status, result.tables["bronze.t"]["schema_changes"]) == (0, ['The column "b" was added, as STRING.'])
