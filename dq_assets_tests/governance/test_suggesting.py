import random
import runpy
import shutil
from datetime import date, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets.engines.duckdb.session import Session
from dq_assets.governance.suggestions.column_types import guess_type
from dq_assets.spec.types import sql_name
from dq_assets_tests.governance.stores import listed
from dq_assets_tests.projects import Shop, dq, failures


@pytest.fixture(scope="module")
def session():
    with Session("UTC") as opened:
        yield opened


def started(tmp_path, source, *arguments):
    """The project that dq init makes, once its tables have run and its own tests have passed."""
    result = dq("init", tmp_path / "made", "--from", source, *arguments, "--json", "--debug")
    assert result.status == 0, result.err
    shop = Shop.__new__(Shop)
    shop.root, shop.settings = tmp_path / "made", {}
    outcomes = shop.update()
    for file in shop.root.glob("tests/*.py"):
        tests = [test for name, test in runpy.run_path(str(file)).items() if name.startswith("test_")]
        assert [test() for test in tests]
    return shop, result.json, outcomes


def dirty_orders():
    chance, lines = random.Random(1), ["order_id,postcode,price,status,email,ordered_on,shipped_on,note"]
    for n in range(1, 401):
        day = date(2025, 1, 1) + timedelta(n // 4)
        price = {7: "-5.00", 90: "-12.50", 200: "-0.01", 300: "999999.00", 11: "twelve"}.get(
            n, f"{chance.uniform(1, 90):.2f}"
        )
        status = {20: "PAID", 30: "payd"}.get(n, chance.choice(["paid", "open", "void"]))
        email = "nobody" if n == 40 else f"user{n}@example.com"
        ordered, shipped = {50: "1900-01-01", 60: "2999-01-01"}.get(n, day), day + timedelta(chance.randrange(3))
        id, postcode, note = n - (n == 99), f"{chance.randrange(20000):05}", "rush" * (n % 3 == 0)
        lines.append(",".join(map(str, [id, postcode, price, status, email, ordered, shipped, note])))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("office", "02134|10001|94105", "STRING"),
        ("zip", "10001|94105", "STRING"),
        ("InvoiceNo", "536365|536366", "STRING"),
        ("ticket", "|".join(["536365"] * 30) + "|C536379", "STRING"),
        ("contact", "+4915112345678|+4915112345679", "STRING"),
        ("card", "4111111111111111|5500000000000004", "STRING"),
        ("order_id", "1|2|3|4|5|6|7|8|9|10|12E3", "STRING"),
        ("big", "9223372036854775808|1", "STRING"),
        ("CustomerID", "17850.0||13047.0", "BIGINT"),
        ("line_no", "1|2", "BIGINT"),
        ("quantity", "1|2|3|four", "BIGINT"),
        ("seats", "1|NA|NA|NA|2", "BIGINT"),
        ("price", "5|12", "DECIMAL(18,2)"),
        ("price", "1.234,56|12,5", "DECIMAL(18,2)"),
        ("due", "$1,234.50|-$5.00", "DECIMAL(18,2)"),
        ("amount", "0.001|2.5", "DECIMAL(18,3)"),
        ("amount", "12345678901234567.89|1", "DECIMAL(38,2)"),
        ("amount", "19.990000000000002|2.5", "DOUBLE"),
        ("amount", "1,234|2,500|980", "STRING"),
        ("amount", "1.234|2.500|980", "STRING"),
        ("lat", "52.5|13.40495", "DOUBLE"),
        ("mass", "1e-3|2.5", "DOUBLE"),
        ("seen", "2025-03-01|Mar 25, 2025", "DATE"),
        ("seen", "25/03/2025|01/04/2025", "DATE"),
        ("seen", "03/04/2025|05/04/2025", "STRING"),
        ("seen", "2025-03-01 00:00:00|2025-03-02 00:00:00", "TIMESTAMP"),
        ("order_date", "20250301|20250302", "DATE"),
        ("population", "20250301|19991231", "BIGINT"),
        ("paid_up", "yes|No", "BOOLEAN"),
        ("is_new", "1|0", "BOOLEAN"),
        ("sex", "F|F|F", "STRING"),
        ("country", "NO|NA|SE", "STRING"),
        ("stock_item", "00123|123", "STRING"),
        ("finding", "038.9|250.1", "STRING"),
        ("dial", "+44|+49", "STRING"),
        ("swing", "+4|-9", "BIGINT"),
        ("net_amount", "000123.45|000001.00", "DECIMAL(18,2)"),
        ("release", "1.1|1.10|2.3", "STRING"),
        ("price", "12€50|3€20", "STRING"),
        ("reading", "9007199254740993.0|1.5", "DECIMAL(38,1)"),
        ("reading", "12345678901234567|1.2E+16", "STRING"),
        ("reading", "0.10000000000000001|0.30000000000000004|2", "DOUBLE"),
        ("paid_on", "45741|45742", "STRING"),
        ("qty", "1.000|2.000|12.000", "STRING"),
        ("part", "12E3|14E2", "STRING"),
        ("spare", "| ", "STRING"),
    ],
)
def test_a_type_is_exact(session, name, values, expected):
    assert (
        sql_name(guess_type(session, name, pa.chunked_array([[one or None for one in values.split("|")]])).dtype)
        == expected
    )


def test_dirt_is_what_the_rules_catch_and_not_what_they_take_in(tmp_path):
    (tmp_path / "Orders 2025-03.csv").write_text(dirty_orders())
    shop, told, outcomes = started(tmp_path, tmp_path / "Orders 2025-03.csv")
    [table] = told["tables"]
    assert (table["table"], table["key"], {rule["action"] for rule in table["rules"]}) == (
        "silver.orders",
        ["order_id"],
        {"warn"},
    )
    assert {rule["condition"]: rule["failed"] for rule in table["rules"] if not rule["name"].startswith("has_")} == {
        "unique(order_id)": 1,
        "postcode RLIKE '^[0-9]{5}$'": 0,
        "price IS NULL OR price >= 0": 3,
        "price IS NULL OR price <= 10000": 1,
        "status IN ('open', 'paid', 'void')": 2,
        "is_email(email)": 1,
        "not_in_future(ordered_on)": 1,
        "ordered_on >= DATE '2010-01-01'": 1,
        "not_in_future(shipped_on)": 0,
        "ordered_on <= shipped_on": 1,
    }
    promised = {rule["name"]: rule["failed"] for rule in table["rules"] if rule["failed"]}
    assert failures(outcomes["silver.orders"]) == {**promised, "price_type": 1}
    assert (outcomes["silver.orders"].counts.written, len(shop.rows("silver.orders", "postcode")[0])) == (399, 5)
    assert "user1@" not in "".join(file.read_text() for file in shop.root.rglob("*.py"))


@pytest.mark.slow
def test_any_header_and_any_spelling_make_a_project_that_runs(tmp_path):
    names = [
        "date",
        "class",
        "Net (€)",
        "Net ($)",
        "a`b",
        '"say ""hi""\\"',
        '"two\nlines"',
        "pa",
        "_x",
        "1st",
        "名前",
        "select",
        "')--",
    ]
    rows = [
        "25/03/2025;x;1.234,56 €;n/a;a;b;c;1;2;3;4;5;6",
        "21/04/2025;y;12,5 €;n/a;a;b;c;1;2;3;4;5;6",
        *["02/04/2025;z;3 €;7;a;b;c;1;2;3;4;5;6"] * 2,
    ]
    (tmp_path / "import.csv").write_text("\n".join([";".join(names), *rows]) + "\n")
    shop, _, outcomes = started(tmp_path, tmp_path / "import.csv")
    first = shop.rows("silver.import")[0]
    assert (first["date"], first["Net (€)"], first["Net ($)_2"], first["a'b"]) == (
        date(2025, 3, 25),
        Decimal("1234.56"),
        None,
        "a",
    )
    assert outcomes["silver.import"].counts.written == 4
    shop.write("landing/import/later.csv", f"{';'.join(names)}\n03/04/2025;z;1.000 €;7;a;b;c;1;2;3;4;5;6\n")
    shop.update()
    assert [shop.rows("silver.import")[-1][name] for name in ("date", "Net (€)")] == [date(2025, 4, 3), 1000]


@pytest.mark.slow
def test_a_folder_is_read_where_it_is_with_a_table_for_each_kind_of_file(tmp_path):
    files = {
        "orders_01.csv": "id,n\n1,2\n",
        "orders_02.csv": "n,id,more\n3,4,5\n",
        "people.jsonl": '{"who": "Ann"}\n',
        "README.md": "Hello",
    }
    for name, text in files.items():
        (tmp_path / "drop").mkdir(exist_ok=True)
        (tmp_path / "drop" / name).write_text(text)
    pq.write_table(pa.table({"size": pa.array([1], pa.int16()), "tags": [["a"]]}), tmp_path / "drop/things.parquet")
    shop, told, _ = started(tmp_path, tmp_path / "drop")
    assert {table["table"]: table["path"] for table in told["tables"]} == {
        "silver.orders": "../drop/orders_*.csv",
        "silver.people": "../drop/people*.jsonl",
        "silver.things": "../drop/things*.parquet",
    }
    assert "README.md" in told["notes"][0]
    assert (shop.rows("silver.orders", "id n"), shop.rows("silver.things", "size tags")) == (
        [(1, 2), (4, 3)],
        [(1, ["a"])],
    )


@pytest.mark.slow
@pytest.mark.parametrize("source", ["made", "made/*", "**/*"])
def test_a_project_made_among_its_files_does_not_read_itself(tmp_path, source):
    (tmp_path / "made").mkdir()
    (tmp_path / "made/sales.csv").write_text("id\n1")
    shop, _, _ = started(tmp_path, tmp_path / source, "--name", "takings")
    assert shop.rows("silver.takings", "id") == [1] and not shop.gate("bronze.takings").is_closed


@pytest.mark.parametrize(
    ("content", "status", "message"), [(None, 2, "no file or folder"), ("%PDF-1", 1, "a PDF"), ("", 2, "")]
)
def test_what_cannot_be_read_makes_no_project(tmp_path, content, status, message):
    if content is not None:
        (tmp_path / "x.csv").write_text(content)
    result = dq("init", tmp_path / "made", "--from", tmp_path / "x.csv")
    assert (result.status, message in result.err, (tmp_path / "made").exists()) == (status, True, False), result.err


@pytest.mark.slow
def test_an_existing_table_is_offered_what_it_lacks(shop):
    shop.silver('expect("positive", "price > 0")', keys="order_id", sensitive="status")
    shop.write("landing/orders.csv", dirty_orders())
    shop.update()
    told = shop.dq("rules", "suggest", "silver.t", "--json").json
    names = [rule["name"] for rule in told["rules"]]
    assert {"has_order_id", "order_id_unique", "price_not_negative", "status_is_known"}.isdisjoint(names)
    assert "ordered_on: dt.date" in told["code"] and "paid" not in str(told)

    assert shop.dq("rules", "suggest", "silver.t", "--apply", "--only", "email_is_email").status == 0
    assert listed(shop, keys="name action reason")[-1] == (
        "email_is_email",
        "warn",
        "Suggested. Its values are email addresses. Fails 1 of 399 rows (0.3%).",
    )
    shop.dq("rules", "suggest", "silver.t", "--apply")
    assert shop.dq("rules", "suggest", "silver.t", "--json").json["rules"] == []
    shop.write("pipelines/typed.py", shop.dq("rules", "suggest", "bronze.t", "--json").json["code"])
    assert shop.update()["silver.t_2"].counts.written == 399


@pytest.mark.slow
def test_rules_from_one_retail_file_hold_on_the_other_59(tmp_path, public_data):
    first, *others = sorted((public_data / "online-retail/by-day").iterdir())
    shop, _, outcomes = started(tmp_path, first)
    assert outcomes["silver.data"].counts.written == 3108
    for file in others:
        shutil.copyfile(file, shop.root / "landing/data" / file.name)
    outcome = shop.update()["silver.data"]
    assert outcome.counts.written == 95_054 - 3108
    assert len(outcome.verdict.rules) > 16 and max(rule.failure_rate for rule in outcome.verdict.rules) < 0.05


@pytest.mark.slow
def test_a_stray_value_changes_nothing_for_the_others(tmp_path):
    days = [f"{day:02}/03/2025" for day in range(1, 29)] * 4
    lines = [
        "values;fee;Menge;mark",
        *(f"{day};2,50 €;1.250;x" for day in days),
        "12/25/2024;12€50;2.500;x",
        "12/12/2024;€;2.500;x",
    ]
    (tmp_path / "values.csv").write_text("\n".join(lines) + "\n")
    shop, told, outcomes = started(tmp_path, tmp_path / "values.csv")
    assert [(column["type"], column["note"] is None) for column in told["tables"][0]["columns"][:3]] == [
        ("DATE", True),
        ("DECIMAL(18,2)", False),
        ("STRING", False),
    ]
    assert (outcomes["silver.values"].counts.written, shop.rows("quarantine.silver_values", "_raw")) == (
        112,
        ['{"fee":"12€50"}', '{"fee":"€"}'],
    )


@pytest.mark.slow
def test_files_that_only_share_some_columns_stay_apart_and_hide_no_library(tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in {
        "email.csv": "id,name,email\n1,a,b\n",
        "products.csv": "id,name,price\n1,a,2\n",
        "notes.json": "[1",
    }.items():
        (tmp_path / "in" / name).write_text(text)
    _, told, outcomes = started(tmp_path, tmp_path / "in/*.csv")
    assert {"silver.email", "silver.products"} < outcomes.keys() and "pipelines/email_table.py" in told["files"]


@pytest.mark.slow
def test_a_workbook_needs_its_sheet_named(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Sales")):
        for row in (["id", "amount"], [len(sheet.title), 2.5]):
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert "--sheet" in dq("init", tmp_path / "made", "--from", tmp_path / "book.xlsx").err
    assert started(tmp_path, tmp_path / "book.xlsx", "--sheet", "Sales")[0].rows("silver.book", "id amount") == [
        (5, 2.5)
    ]


def test_the_reading_options_are_written_into_the_project(tmp_path):
    (tmp_path / "a.dat").write_bytes("Výpis\nDvořák:1,500:03.04.2025\nČapek:-:04.04.2025\n".encode("cp1250"))
    options = ["--encoding", "cp1250", "--delimiter", ":", "--skip-rows", "1", "--columns", "name,amount,day"]
    options += ["--null-values", "-", "--decimal", ",", "--day-first"]
    assert dq("init", tmp_path / "made", "--from", tmp_path / "a.dat", *options).status == 0
    shop = Shop(tmp_path / "made")
    shop.update()
    rows = [("Dvořák", Decimal("1.5"), date(2025, 4, 3)), ("Čapek", None, date(2025, 4, 4))]
    assert shop.rows("silver.a", "name amount day") == rows
    wrong = dq("init", tmp_path / "other", "--from", tmp_path / "a.dat", "--encoding", "czech")
    assert (wrong.status, "--encoding should be the name of an encoding" in wrong.err) == (2, True)


def test_what_an_ingested_table_says_of_its_files_counts(shop):
    shop.ingest(decimal=",", day_first=True)
    shop.land("weight;seen / 1.234;03/04/2025 / 3.750;05/04/2025")
    shop.update()
    told = shop.dq("rules", "suggest", "bronze.t", "--json").json
    assert [column["type"] for column in told["columns"]] == ["BIGINT", "DATE"] and "1,234 to 3,750" in told["code"]
