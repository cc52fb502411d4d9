import csv
import shutil
from collections import defaultdict
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from deltalake.exceptions import DeltaError

from dq_assets.examples.templates import create_project
from dq_assets_tests.projects import Shop, counts, dq, failures

LINE = "_source_file InvoiceNo StockCode Description Quantity InvoiceDate UnitPrice CustomerID Country"


def retail(root, files):
    shop = Shop(root)
    (root / "dq.yaml").unlink()
    create_project(root, "retail")
    add(shop, files)
    return shop


def add(shop, files):
    for file in files:
        shutil.copyfile(file, shop.root / "landing/retail" / file.name)


@pytest.mark.slow
def test_retail(tmp_path, public_data):
    files = sorted((public_data / "online-retail/by-day").glob("*.csv"))
    whole = retail(tmp_path / "whole", files)
    silver = whole.update()["silver.retail"]
    assert (len(files), silver.counts.rows_in, silver.counts.written, silver.counts.quarantined) == (
        60,
        95054,
        94576,
        478,
    )
    assert failures(silver) == {"has_customer": 33643, "quantity_is_positive": 205, "price_is_positive": 478}
    assert sum(whole.rows("gold.daily_revenue", "revenue")) == Decimal("1642617.43")

    halves = retail(tmp_path / "halves", files[:30])
    halves.update()
    add(halves, files[30:])
    halves.update()
    tables = {
        "bronze.retail": f"_row_id {LINE}",
        "silver.retail": f"_row_id {LINE}",
        "quarantine.silver_retail": f"_row_id {LINE} _failed_rules _status",
        "gold.daily_revenue": "day country invoices revenue",
    }
    for name, columns in tables.items():
        assert halves.rows(name, columns) == whole.rows(name, columns)

    versions = [halves.delta(name).version() for name in [*tables, "system.ledger"]]
    assert {outcome.status for outcome in halves.update().values()} == {"unchanged"}
    assert [halves.delta(name).version() for name in [*tables, "system.ledger"]] == versions


def test_claims(tmp_path):
    shop = Shop(tmp_path / "claims")
    (shop.root / "dq.yaml").unlink()
    assert dq("init", shop.root, "--example", "claims").status == 0
    assert shop.start().project.warnings == ()
    silver = shop.update()["silver.claims"]
    assert counts(silver) == {"rows_in": 10, "written": 5, "dropped": 1, "quarantined": 4}
    assert failures(silver)["has_adjuster"] == 1
    assert shop.rows("quarantine.silver_claims", "claim_id _failed_rules") == [
        (None, ["claim_id_not_null"]),
        ("C3", ["filed_once"]),
        ("C5", ["paid_not_negative"]),
        ("C6", ["known_policy"]),
    ]

    table = shop.delta("silver.claims")
    refund = pa.Table.from_pylist([{**shop.rows("silver.claims")[0], "paid_amount": Decimal(-50)}])
    with pytest.raises(DeltaError, match="failed validation"):
        write_deltalake(table, refund.cast(pa.schema(table.schema().to_arrow())), mode="append")

    shop.write("landing/policies/late.csv", "policy_id,product,cover\nP5,home,90000\n")
    shop.update("bronze.policies_files", "bronze.policies", "silver.policies")
    assert shop.replay("silver.claims").replayed.replayed == 1
    shop.update("gold.paid_by_product")
    assert shop.rows("gold.paid_by_product", "product claims paid") == [
        ("home", 2, Decimal("880.00")),
        ("motor", 2, Decimal("1290.50")),
        ("travel", 2, Decimal("215.25")),
    ]


@pytest.mark.slow
def test_the_demo_tells_its_story_and_ends_with_the_right_revenue(tmp_path):
    demo = dq("demo", tmp_path / "demo", "--json")
    steps = [step["result"] for step in demo.json["steps"]]
    gold = [step["tables"][-1]["status"] for step in steps if "tables" in step]
    assert (demo.status, gold) == (0, ["updated", "blocked", "blocked", "updated"])
    assert steps[3]["replayed"] > 150 and steps[3]["gate"]["open"]

    rates, expected = {"USD": 1, "EUR": Decimal("1.0825"), "GBP": Decimal("1.271")}, defaultdict(Decimal)
    for file in (tmp_path / "demo/landing/orders").iterdir():
        for row in csv.DictReader(file.read_text().splitlines()):
            if row["customer_id"] != "TEST" and row["amount"][0].isdigit():
                expected[file.stem] += Decimal(row["amount"]) * rates[row["currency"]]
    revenue = dq("sql", "SELECT * FROM gold.daily_revenue", "--json", "--project", tmp_path / "demo").json
    orders = next(one for one in demo.json["monitor"]["result"]["tables"] if one["table"] == "silver.orders")
    assert [one["slice_value"] for one in orders["slices"] if one["status"] == "unhealthy"] == ["EUR"]
    assert orders["root_cause_analysis"]["table_name"] == "bronze.orders"
    assert "2 of 5 tables need attention" in (tmp_path / "demo/report.html").read_text()
    assert {row["day"]: row["revenue_usd"] for row in revenue} == {
        day: f"{total:.2f}" for day, total in expected.items()
    }


def test_lakeflow(tmp_path):
    shop = Shop(tmp_path / "bikes")
    (shop.root / "dq.yaml").unlink()
    assert dq("init", shop.root, "--example", "lakeflow").status == 0
    assert shop.start().project.warnings == ()
    shop.update()
    assert shop.rows("bikes.rides", "ride_id station") == [(1, "Harbour"), (2, "Market"), (4, "Station")]
    assert shop.rows("bikes.rides_invalid", "ride_id") == [3, 5]

    shutil.copytree(shop.root / "next_day", shop.root / "landing", dirs_exist_ok=True)
    shop.update()
    assert shop.rows("bikes.rides", "ride_id") == [1, 2, 4, 6, 7, 9]
    assert shop.rows("quarantine.bikes_rides_raw", "ride_id _failed_rules") == [(8, ["minutes_type"])]
    history = shop.rows("bikes.riders", "rider_id plan postcode __END_AT")
    assert [(*row[:3], row[3] and row[3].hour) for row in history] == [
        (101, "casual", "01067", 6),
        (101, "member", "01067", None),
        (102, "casual", "04109", 20),
        (103, "member", "01069", None),
        (104, "casual", "09111", None),
    ]
    assert [(day.day, *rest) for day, *rest in shop.rows("bikes.revenue_by_plan", "day plan rides revenue")] == [
        (2, "casual", 2, Decimal("7.40")),
        (2, "member", 1, Decimal("3.10")),
        (3, "casual", 2, Decimal("13.00")),
        (3, "member", 1, Decimal("1.40")),
    ]
    assert shop.differences() == []
