"""Numbers and dates as people write them, from a file to silver."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from dq_assets_tests.sources.files import workbook

HELD = "held"
MARCH_25, APRIL_3, MARCH_4 = date(2025, 3, 25), date(2025, 4, 3), date(2025, 3, 4)
EVENING = datetime(2025, 3, 25, 22, 30, tzinfo=UTC)


def land(shop, name, *values):
    shop.write(f"landing/{name}.csv", "file,v\n" + "".join(f'{name},"{value}"\n' for value in values))


def found(shop):
    """What became of each row of bronze, in order."""
    written = {row["_source_row_id"]: row["v"] for row in shop.rows("silver.t")}
    return [written.get(row["_row_id"], HELD) for row in shop.rows("bronze.t")]


def convert(shop, dtype, files, **options):
    """Each file is a dict from its column's texts to what they should become."""
    shop.silver(schema=f"file STRING, v {dtype}", **options)
    for at, file in enumerate(files):
        land(shop, f"{at:03}", *file)
    shop.update()
    texts = [text for file in files for text in file]
    assert list(zip(texts, found(shop), strict=True)) == [pair for file in files for pair in file.items()]


def test_numbers(shop):
    alone = {
        **{"1,234.56": 1234.56, "1.234,56": 1234.56, "12,5": 12.5, "1.234": 1.234, "0,123": 0.123, "1,5E+3": 1500},
        **{"1,234,567": 1234567, "1.234.567": 1234567, "12,34,567.5": 1234567.5, "1234,567": 1234.567},
        **{"1\xa0234,567": 1234.567, "1'234.5": 1234.5, "1 234": 1234, "\xa012 ": 12, "": None},
        **dict.fromkeys(["−7.25", "(7.25)", "7,25-"], -7.25),
        **dict.fromkeys(["1,234", "1,23,4", "1,2.5", "1.2.3", "12 34", "$5", "5%", "(-5)", "--5", "5-5", "-"], HELD),
    }
    together = [
        {"1,234.56": 1234.56, "1.234,56": 1234.56, "12,5": 12.5, "1.234": HELD, "1,234": HELD},
        {"1.234": 1234, "12,5": 12.5, "1,234": 1.234},
        {"1,234": 1234, "1.234": 1.234, "12.5": 12.5},
        {"1,234": HELD, "1.234": HELD, "7": 7},
    ]
    convert(shop, "DOUBLE", [*({text: value} for text, value in alone.items()), *together])


def test_accounting_numbers(shop):
    dollars = {" $1,234.50 ": 1234.5, " $(45.00)": -45, " $-   ": 0, "($2.00)": -2, "-$3": -3, "$ 4": 4}
    euros = {"1.234,50 €": 1234.5, "-   5,00 € ": -5, " -   € ": 0, "1.500 €": 1500}
    others = [{" -   ": 0, "7": 7}, {"$7": HELD, "8": 8, "9": 9}, {"$5": HELD, "€6": HELD, "$8": HELD, "1": 1}]
    convert(shop, "DECIMAL(9,2)", [dollars, euros, {"£1": 1, "£2.50": 2.5}, *others])


def test_one_value_settles_two_others_at_most(shop):
    files = [{"1.234": HELD, "2.750": HELD, "1.125": HELD, "3,5": 3.5}, {"1.234": 1234, "2.750": 2750, "3,5": 3.5}]
    slip = {**{f"{n}.5": n + 0.5 for n in range(10)}, "1.234": 1.234, "3,5": HELD}
    convert(shop, "DOUBLE", [*files, slip, {"1.500": HELD, "980": 980}, {"1.234": 1.234, "980": 980}])


def test_one_odd_date_turns_no_column_and_gives_way_to_an_option(shop):
    march = {f"03/{day:02}/2025": date(2025, 3, day) for day in range(1, 13)}
    odd = {"03/03/2025": date(2025, 3, 3), "13/03/2025": date(2025, 3, 13)}
    convert(shop, "DATE", [dict.fromkeys(march, HELD) | odd])
    shop.silver(schema="file STRING, v DATE", day_first=False)
    shop.replay()
    assert found(shop) == list((march | odd).values())


def test_columns_that_are_at_odds_with_the_delimiter_turn_no_value(shop):
    shop.silver(schema="v DECIMAL(9,3)", query="SELECT v FROM bronze.t")
    for lines in ('sizes,v / "38,40",1.250', "item;v / 1.1;41,250", 'sizes,v / "36,38","1,250"'):
        shop.land(lines)
    shop.update()
    assert found(shop) == [HELD] * 3


def test_a_files_other_columns_count_towards_its_decimal_mark(shop):
    shop.silver(schema="v DECIMAL(9,3)", query="SELECT v FROM bronze.t")
    for lines in ("price;v / 12,50;1.500", 'price,v / 12.50,"2,500"', "price;v / 12;3.500", "price;v / 1.25;4.500"):
        shop.land(lines)
    shop.update()
    assert found(shop) == [1500, 2500, HELD, 4.5]


def test_two_points_in_one_value_show_that_they_group_thousands(shop):
    shop.silver(schema="v DECIMAL(12,3)", query="SELECT v FROM bronze.t")
    shop.land("id,v / a,1.250.000 / b,25.000")
    shop.update()
    assert found(shop) == [1_250_000, 25_000]


def test_a_timestamps_extra_digits_are_rounded_only_when_the_table_asks(shop):
    texts = ["2023-04-08 01:20:11.3733338", "2023-04-08 01:20:59.9999995Z", "9999-12-31 23:59:59.9999999"]
    convert(shop, "TIMESTAMP", [dict.fromkeys(texts, HELD)])
    assert all("round_to_scale" in reason for reason in shop.held("_reason"))
    shop.silver(schema="file STRING, v TIMESTAMP", round_to_scale=True)
    shop.replay()
    rounded = ["2023-04-08 01:20:11.373334", "2023-04-08 01:21:00", "9999-12-31 23:59:59.999999"]
    assert found(shop) == [datetime.fromisoformat(f"{one}Z") for one in rounded]


def test_null_values_mend_the_rows_that_were_held_for_them(shop):
    convert(shop, "INT", [{"NA": HELD, " -999 ": -999, "1": 1}])
    shop.silver(schema="file STRING, v INT", ingest={"null_values": {"V": ["NA", "-999"]}})
    shop.replay()
    land(shop, "NA", "NA", "-999 ")
    shop.update()
    assert (found(shop), shop.rows("bronze.t")[-1]["v"], shop.rows("silver.t")[-1]["file"]) == (
        [None, -999, 1, None, None],
        None,
        "NA",
    )


def test_integers_and_decimals_stay_exact(shop):
    files = [
        {"1,234,567": 1234567, "1,000": 1000, "2.6": HELD},
        {"1.000": HELD, "250": 250},
        {"1.000": HELD, "2.000": HELD},
    ]
    convert(shop, "BIGINT", [*files, {"17850,0": 17850, "1.000": 1000, "9.223.372.036.854.775.808": HELD}])


def test_a_decimal_is_rounded_only_when_the_table_asks(shop):
    exact = {"12.345.678.901.234.567,89": Decimal("12345678901234567.89"), "1,0050": HELD}
    convert(shop, "DECIMAL(20,2)", [exact, {"-1.005": HELD, "0.5": Decimal("0.5")}])
    assert all("round_to_scale" in reason for reason in shop.held("_reason"))
    shop.silver(schema="file STRING, v DECIMAL(20,2)", round_to_scale=["v"])
    shop.replay()
    assert found(shop)[1:3] == [Decimal("1.01"), Decimal("-1.01")]


def test_dates(shop):
    same = ["25/03/2025", "25.03.2025", "Mar 25, 2025", "2025-3-25", "3/25/2025", "2025/03/25", "20250325"]
    same += ["25-MAR-2025", "25th March 2025", "Tuesday, March 25 2025", "25. 3. 2025", "2025-03-25T00:00:00Z"]
    held = [
        "03/04/2025",
        "2025-02-30",
        "30/02/2025",
        "13/13/2025",
        "25/03/25",
        "45741",
        "25/03/2025 10:00",
        "Mai 1 2025",
    ]
    alone = {**dict.fromkeys(same, MARCH_25), **dict.fromkeys(held, HELD), "03/03/2025": date(2025, 3, 3)}
    together = [
        {"03/04/2025": APRIL_3, "25/03/2025": MARCH_25},
        {"03/04/2025": MARCH_4, "03/25/2025": MARCH_25},
        {"03/04/2025": HELD, "03/25/2025": MARCH_25, "25/03/2025": MARCH_25},
        {"03/04/2025": HELD, "25 Mar 2025": MARCH_25, "2025-03-25": MARCH_25},
    ]
    convert(shop, "DATE", [*({text: value} for text, value in alone.items()), *together])


def test_timestamps(shop):
    shop.write("dq.yaml", "name: shop\ntimezone: Europe/Paris\n")
    same = ["25/03/2025 23:30", "3/25/2025 11:30:00 PM", "2025-03-25 22:30:00 UTC", "2025-03-25 17:30:00 -0500"]
    same += ["Tue, 25 Mar 2025 22:30:00 GMT", "March 25, 2025 at 11:30 p.m.", "2025-03-25 23:30:00,000"]
    held = ["25/03/2025 13:30 PM", "25/03/2025 25:00", "2025-03-25 17:30 EST", "30/03/2025 02:30"]
    midnight = {"26/03/2025 12:00 AM": EVENING.replace(hour=23, minute=0)}
    convert(shop, "TIMESTAMP", [{one: EVENING} for one in same] + [{one: HELD} for one in held] + [midnight])


@pytest.mark.slow
@pytest.mark.parametrize("where", ["table", "ingest"])
@pytest.mark.parametrize(
    ("dtype", "text", "option", "expected"),
    [
        ("DOUBLE", "1,234", {"decimal": ","}, 1.234),
        ("BIGINT", "1,234", {"decimal": {"V": "."}}, 1234),
        ("BIGINT", "1.234", {"decimal": ","}, 1234),
        ("DATE", "03/04/2025", {"day_first": False}, MARCH_4),
        ("DATE", "03/04/25", {"formats": {"v": "dd/MM/yy"}}, APRIL_3),
    ],
)
def test_the_reason_names_the_option_and_replay_then_brings_the_row_in(shop, where, dtype, text, option, expected):
    shop.silver(schema=f"file STRING, v {dtype}")
    land(shop, "a", text)
    [note], [(reason, raw)] = shop.update()["silver.t"].notes, shop.held("_reason _raw")
    assert f"{next(iter(option))}=" in reason and f"{next(iter(option))}=" in note and json.loads(raw) == {"v": text}
    shop.silver(schema=f"file STRING, v {dtype}", **(option if where == "table" else {"ingest": option}))
    shop.replay()
    assert found(shop) == [expected]


def test_an_option_settles_doubt_and_never_overrules_a_file(shop):
    files = [{"03/04/2025": APRIL_3}, {"03/04/2025": HELD, "03/25/2025": MARCH_25}]
    convert(shop, "DATE", files, day_first=True)
    assert "at odds with day_first=" in shop.held("_reason")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formats", "file"),
    [
        (["%d/%m/%Y %H.%M", "yyyyMMddHHmmss"], {"25/03/2025 22.30": EVENING, "20250325223000": EVENING}),
        ("dd/MM/yyyy HH:mm", {"2025-03-25 22:30": EVENING, "03/25/2025 22:30": HELD, "25/03/25 22:30": HELD}),
        ("yyyy-dd-MM'T'hh:mm a XXX", {"2025-25-03T11:30 PM +01:00": EVENING, "epoch": HELD}),
        ("excel", {"45741.9375": EVENING, "5": HELD}),
        ("unix_seconds", {"1742941800": EVENING, "1742941800000": HELD}),
    ],
)
def test_formats(shop, formats, file):
    convert(shop, "TIMESTAMP", [file], formats=formats)


def test_formats_read_typed_numbers_too(shop):
    shop.silver(schema="v DATE", formats="yyyyMMdd")
    shop.land_parquet(v=[20250325, 7])
    shop.update()
    assert found(shop) == [MARCH_25, HELD]


def test_what_a_file_settled_is_used_by_replay_and_holds_later_contrary_rows(shop):
    schema = "file STRING, v DOUBLE"
    shop.silver('expect_or_quarantine("small", "v < 100")', schema=schema)
    land(shop, "a", "12,5", "1.234")
    shop.update()
    shop.append("landing/a.csv", 'a,"1,500"\na,7.25\n')
    shop.update()
    assert found(shop) == [12.5, HELD, 1.5, HELD]
    shop.silver(schema=schema)
    shop.replay()
    assert found(shop) == [12.5, 1234, 1.5, HELD]
    assert shop.rows("system.conventions", "path column_name convention") == [("landing/a.csv", "v", "decimal comma")]


@pytest.mark.slow
def test_a_lone_point_once_read_is_not_contradicted_in_silence(shop):
    convert(shop, "DOUBLE", [{"1.234": 1.234}])
    shop.append("landing/000.csv", 'a,"12,5"\na,2.345\n')
    shop.update()
    assert found(shop) == [1.234, HELD, HELD]
    shop.update(full_refresh=True)
    assert found(shop) == [1234, 12.5, 2345]


@pytest.mark.slow
def test_a_file_loaded_anew_under_its_name_settles_anew(shop):
    shop.silver(schema="file STRING, v DATE", ingest={"on_changed_file": "load"})
    for evidence in ("25/03/2025", "03/25/2025", "2025-03-25"):
        land(shop, "today", "03/04/2025", evidence)
        shop.update("bronze.t")
    shop.update()
    assert found(shop)[::2] == [APRIL_3, MARCH_4, HELD]


@pytest.mark.slow
def test_rows_that_the_query_leaves_out_still_settle_their_column(shop):
    convert(shop, "DOUBLE", [{"1.234": 1234, "12,5": HELD}], query="SELECT * FROM bronze.t WHERE v <> '12,5'")


@pytest.mark.slow
def test_replay_looks_at_the_whole_file_for_a_column_that_had_no_type(shop):
    shop.silver("expect_or_quarantine('no', \"v <> '1.234'\")", query="SELECT file, v FROM bronze.t")
    land(shop, "a", "12,5", "1.234")
    shop.update()
    shop.silver(query="SELECT v AS n FROM bronze.t", schema="n DOUBLE")
    shop.replay()
    assert shop.rows("silver.t", "n") == [None, 1234]


@pytest.mark.slow
def test_a_value_that_was_cast_is_not_read_again_by_a_replay_from_held_values(shop):
    query = "SELECT file, explode(split(v, '/')) AS v FROM bronze.t"
    shop.silver('expect_or_quarantine("big", "v > 5")', query=query, schema="file STRING, v DECIMAL(5,3)")
    land(shop, "a", "12,5/1,234/1.234")
    shop.update()
    shop.silver(query=query, schema="file STRING, v DECIMAL(9,3)")
    shop.replay()
    assert shop.rows("silver.t", "v") == [Decimal("1.234"), Decimal("12.5"), 1234]


@pytest.mark.slow
def test_a_formats_own_numbers_are_never_read_as_thousands(shop):
    shop.silver(schema="v DOUBLE", decimal=",")
    shop.write("landing/a.json", '[{"v": 1.234}, {"v": 12.5}, {"v": "1,234"}]')
    shop.write("landing/b.json", '[{"v": "1.234"}, {"v": 12.5}]')
    shop.write("landing/c.xlsx", workbook(S=[["v"], [1.234], ["13,5"]]))
    shop.update()
    assert found(shop) == [HELD, 12.5, 1.234, 1234, 12.5, HELD, 13.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "expected"),
    [("SELECT v FROM bronze.t", [MARCH_25, APRIL_3]), ("SELECT DISTINCT v FROM bronze.t", [MARCH_25])],
)
def test_in_a_materialized_view_no_file_settles_another(shop, query, expected):
    shop.declare(f"@dq.materialized_view(name='gold.t', schema='v DATE')\ndef t(): return {query!r}")
    land(shop, "a", "25/03/2025", "03/04/2025")
    land(shop, "b", "05/06/2025")
    shop.update()
    assert shop.rows("gold.t", "v") == expected


@pytest.mark.slow
@pytest.mark.duckdb_only("it has a body in Python")
def test_a_pandas_body(shop):
    shop.declare("@dq.table(name='silver.t', schema='v DOUBLE', inputs={'t': 'bronze.t'})\ndef t(t): return t")
    land(shop, "a", "1.234", "12,5")
    land(shop, "b", "1.234")
    shop.update()
    assert found(shop) == [1234, 12.5, 1.234]


@pytest.mark.slow
def test_the_machines_zone_and_locale_do_not_matter(shop, monkeypatch):
    for name, value in {"TZ": "Pacific/Auckland", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    shop.silver(schema="v TIMESTAMP, n DOUBLE, name STRING")
    shop.write("landing/a.csv", "v;n;name\n25 Mar 2025 22:30;1,5;Zoë\n")
    shop.write("landing/b.xlsx", workbook(S=[["v", "n", "name"], [EVENING.replace(tzinfo=None), 1.5, "Zoë"]]))
    run = "import sys, pathlib, dq_assets_tests.projects as p; p.Shop(pathlib.Path(sys.argv[1])).update()"
    assert shop.spawn(run).wait() == 0
    assert shop.rows("silver.t", "v n name") == [(EVENING, 1.5, "Zoë")] * 2


@pytest.mark.slow
def test_a_point_is_not_assumed_where_the_query_hides_rows(shop):
    query = "WITH some_rows AS (SELECT * FROM bronze.t WHERE v <> '980') SELECT * FROM some_rows"
    shop.silver(schema="file STRING, v DOUBLE", query=query)
    land(shop, "a", "1.250", "980")
    shop.update()
    assert (shop.rows("silver.t"), "decimal=" in shop.held("_reason")[0]) == ([], True)


@pytest.mark.slow
def test_a_joined_column_is_not_read_by_the_streams_file(shop):
    query = "SELECT t.file, s.v FROM bronze.t t LEFT JOIN bronze.side s ON s.file = t.v"
    shop.silver(schema="file STRING, v DATE", query=query, more="dq.ingest('bronze.side', 'side')")
    shop.write("side/us.csv", "file,v\nx,03/04/2025\nz,03/25/2025\n")
    shop.write("side/uk.csv", "file,v\ny,25/03/2025\n")
    land(shop, "a", "x", "y")
    shop.update()
    assert found(shop) == [HELD, MARCH_25]


@pytest.mark.slow
def test_a_number_that_the_query_prints_is_never_read_as_thousands(shop):
    query = "SELECT file, coalesce(v, CAST(length(file) * 1.234 AS STRING)) AS v FROM bronze.t"
    convert(shop, "DOUBLE", [{"12,5": 12.5}], query=query)
    land(shop, "a", "", "12,5")
    shop.update()
    assert found(shop)[1:] == [HELD, 12.5]


@pytest.mark.slow
def test_a_renamed_file_keeps_its_convention(shop):
    convert(shop, "DOUBLE", [{"12,5": 12.5}])
    shop.append("landing/000.csv", "a,1.234\n")
    (shop.root / "landing/000.csv").rename(shop.root / "landing/old.csv")
    shop.update()
    assert found(shop) == [12.5, 1234]


@pytest.mark.slow
def test_a_parquet_number_is_not_read_as_thousands_once_its_column_is_text(shop):
    shop.silver(schema="v DOUBLE", decimal=",")
    shop.land_parquet(v=[1.234])
    shop.update()
    shop.land('v / "12,5"')
    shop.update(full_refresh=True)
    assert found(shop) == [HELD, 12.5]


@pytest.mark.slow
def test_a_null_in_the_query_does_not_make_a_column_computed(shop):
    query = "SELECT file, CASE WHEN v = '-' THEN CAST(NULL AS STRING) ELSE v END AS v FROM bronze.t"
    convert(shop, "DOUBLE", [{"1.234": 1234, "12,5": 12.5, "-": None}], query=query)
