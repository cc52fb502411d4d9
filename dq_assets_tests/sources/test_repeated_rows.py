"""The same rows load once: saved again in other bytes, or as the start of a cumulative export."""

import json
import os
from datetime import date

import pytest

from dq_assets_tests.folders import remove_tree
from dq_assets_tests.projects import counts
from dq_assets_tests.sources.files import workbook

FIRST = 'id,note,n\n1,Zoë,10.50\n2,"two\nlines",7\n'
AGAIN = {
    "crlf.csv": FIRST.replace("\n", "\r\n"),
    "utf16.csv": FIRST.encode("utf-16"),
    "other.csv": 'Report\n\n"N";"id";"note"\n"10.50";"1";"Zoë"\n"7";"2";"two\nlines"',
    "sheet.xlsx": workbook(S=[["id", "note", "n"], [1, "Zoë", 10.5], [2, "two\nlines", 7]]),
    "sorted.csv": 'id,note,n\n2,"two\nlines",7\n1,Zoë,10.50\n',
}


def ids(shop, table="bronze.t"):
    return "".join(shop.rows(table, "id"))


@pytest.mark.parametrize("in_one_run", [False, True])
def test_a_file_that_is_saved_again_is_skipped(shop, in_one_run):
    shop.ingest()
    shop.write("landing/a.csv", FIRST)
    in_one_run or shop.update()
    for name, content in AGAIN.items():
        shop.write(f"landing/{name}", content)
    assert len(shop.update()["bronze.t"].repeats) == len(AGAIN)
    assert (ids(shop), shop.update()["bronze.t"].notes) == ("12", [])
    shop.ingest(on_duplicate_file="load")
    shop.update()
    assert ids(shop) == "111111222222"


def test_a_file_that_is_saved_again_under_its_name_has_not_changed(shop):
    shop.ingest(on_duplicate_file="refuse")
    for content in (FIRST, AGAIN["crlf.csv"], AGAIN["utf16.csv"], f"{FIRST}3,x,1\n".replace("\n", "\r\n")):
        shop.write("landing/a.csv", content)
        shop.update()
    assert (ids(shop), shop.refusals(), shop.update()["bronze.t"].notes) == ("123", [], [])


@pytest.mark.parametrize("runs", ["111", "001", "101"])
def test_a_cumulative_export_with_totals_and_a_bad_line(shop, runs):
    shop.ingest()
    for day, is_run in enumerate(runs):
        rows = ["1,5", "1,5", "2", "3,20", "1,5", "4,7"][: 4 + day]
        shop.write(f"landing/day{9 + day}.csv", "\n".join(["id,n", *rows, f"Total,{day}", ""]))
        is_run == "1" and shop.update()
    assert (ids(shop), shop.rows("quarantine.bronze_t", "_raw").count("2")) == ("11134", 1)
    assert (shop.rows("bronze.t", "_source_file _source_line")[0], shop.differences()) == (("landing/day10.csv", 6), [])


@pytest.mark.slow
def test_what_a_cumulative_export_gave_is_recovered_and_read_as_the_first_file_was(shop):
    shop.silver(schema="id STRING, day DATE")
    for lines in ("id,day / 1,25/03/2025", "id,day / 1,25/03/2025 / 2,01/04/2025"):
        shop.land(lines)
        shop.update()
    before = shop.rows("bronze.t")
    remove_tree(shop.lake / "bronze/t")
    assert shop.dq("recover", "--reason", "lost").status == 0
    assert (shop.rows("bronze.t"), [day.month for day in shop.rows("silver.t", "day")]) == (before, [3, 4])


def test_an_older_export_that_comes_late_adds_nothing(shop):
    shop.ingest()
    for lines in ("id / 1 / 2 / 3 / 4", "id / 1 / 2 / 3", "id / 1"):
        shop.land(lines)
        shop.update()
    assert ids(shop) == "11234"


def test_a_file_saved_as_utf8_brings_only_the_lines_that_were_held(shop):
    shop.ingest()
    text = "id,name\n1,Dvořák\n2,Bo\n3,Čapek\n"
    shop.write("landing/a.csv", text.encode("cp1250"))
    shop.update()
    shop.write("landing/a.csv", text)
    assert counts(shop.update()["bronze.t"]) == {"rows_in": 2, "written": 2}
    assert (ids(shop), shop.rows("quarantine.bronze_t", "_status"), shop.differences()) == (
        "123",
        ["superseded"] * 2,
        [],
    )


def test_a_line_that_was_replayed_is_not_loaded_again_with_the_next_export(shop):
    shop.ingest()
    text = "id,name\n1,Dvořák\n2,Bo\n"
    shop.write("landing/a.csv", text.encode("cp1250"))
    shop.update()
    shop.ingest(encoding="cp1250")
    shop.replay("bronze.t")
    shop.write("landing/b.csv", f"{text}3,Čapek\n".encode("cp1250"))
    shop.update()
    assert ids(shop) == "123"


@pytest.mark.slow
def test_an_erased_row_does_not_come_back_with_the_next_export(shop):
    shop.ingest()
    shop.land("id / 1 / 2 / 3")
    shop.update()
    assert shop.dq("forget", "bronze.t", "--where", "id = '2'", "--reason", "asked").status == 0
    for lines in ("id / 1 / 2 / 3 / 4", "id / 1 / 3 / 4 / 5"):
        shop.land(lines)
        shop.update()
    assert ids(shop) == "1345"


def test_a_file_with_a_changed_row_is_loaded_whole_and_reported(shop):
    shop.ingest()
    shop.land("id,n / 1,a / 2,a / 3,a")
    shop.land("id,n / 1,a / 2,a / 3,b")
    assert "has 2 of the rows of landing/001.csv" in shop.update()["bronze.t"].repeats[0] and ids(shop) == "112233"


def test_under_keys_rows_that_come_again_after_others_undo_those(shop):
    shop.silver(keys="id")
    for lines in ("id,v / 1,x", "id,v / 1,y", "id,v / 1,x / 2,z"):
        shop.land(lines)
        shop.update()
    assert shop.rows("silver.t", "id v") == [("1", "x"), ("2", "z")]


@pytest.mark.slow
def test_a_view_of_files_shows_the_rows_of_cumulative_exports_once(shop):
    shop.write("pipelines/p.sql", "CREATE MATERIALIZED VIEW gold.t AS SELECT * FROM cloud_files('landing', 'csv')")
    first, _ = shop.land("id / 1 / 2"), shop.land("id / 1 / 2 / 3")
    shop.update()
    assert ids(shop, "gold.t") == "123"
    first.unlink()
    shop.update()
    assert ids(shop, "gold.t") == "123"


@pytest.mark.parametrize("in_one_run", [False, True])
def test_a_cumulative_export_with_its_newest_rows_first(shop, in_one_run):
    shop.ingest()
    for last in (4, 8, 9):
        shop.land(" / ".join(["id,note", *(f"{at},the row {at}" for at in range(last, 0, -1))]))
        in_one_run or shop.update()
    shop.update()
    assert ids(shop) == "123456789"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("id,n / a,1", "id,n / b,2 / a,1 / c,7", "aabc"),
        ("id;n / 1;5", "id;n / 1;5.000 / 2;1,5", "112"),
        ("id,v / 1,1.1 / 2,2.1", "id,v / 1,1.10 / 2,2.1", "1122"),
        ("id,n / 1,10.50 / 2,7.00", "id,n / 1,10.5 / 2,7 / 3,1", "123"),
        ("Until 01.03.2025 /  / id,n / 1,a / 2,b", "Until 02.03.2025 /  / id,n / 1,a / 2,b / 3,c", "123"),
    ],
)
def test_which_rows_are_the_same(shop, first, second, expected):
    shop.ingest()
    for lines in (first, second):
        shop.land(lines)
        shop.update()
    assert (ids(shop), shop.refusals()) == (expected, [])


@pytest.mark.parametrize(
    ("first", "second", "doubt"),
    [
        ("who,n / a,1", "who,n / a,1 / 7up,2", "no date or id"),
        ("who,n / a,31 / b,28 / c,40", "who,n / a,31 / b,28 / c,40 / d,25", "no date or id"),
        ("id,n / 1,5 /  / Period: March,", "id,n / 1,5 / 2,6 /  / Period: April,", "other titles"),
        ("id,n / 1,a / 2,a / 3,a / 4,a", "id,n / 1,a / 2,a / 3,b / 4,a / 5,a", "rows are changed"),
        ("id,n / 1,a / 2,a / 3,a", "id,n,m / 1,a,x / 2,a,y / 3,a,z / 4,a,x", "columns differ"),
        ("Rent, March /  / id,n,m / a,1,1", "Rent, April /  / id,n,m / a,1,1", "other titles"),
        ("Account;1 /  / id;day;n / a;31.03.2025;5", "Account;2 /  / id;day;n / a;31.03.2025;5", "other titles"),
    ],
)
def test_rows_that_may_be_other_events_refuse_their_file(shop, first, second, doubt):
    shop.ingest()
    shop.land(first)
    shop.land(second)
    shop.update()
    assert doubt in shop.refusals()[0] and set(shop.rows("bronze.t", "_source_file")) == {"landing/001.csv"}
    shop.ingest(on_duplicate_file="load")
    shop.update()
    assert sum(shop.rows("bronze.t", "_source_line").count(line) == 2 for line in (2, 4)) and not shop.refusals()


def test_rows_under_other_titles_and_the_same_name_are_a_change(shop):
    shop.ingest(on_changed_file="load")
    for month in ("March", "April"):
        shop.write("landing/rent.csv", f"Rent, {month}\n\nid,n,m\na,1,1\nb,5,7\nc,9,2\n")
        shop.update()
    assert ids(shop) == "aabbcc"


@pytest.mark.parametrize("kind", ["xml", "xlsx"])
def test_the_month_may_be_outside_the_records_or_name_the_sheet(shop, kind):
    shop.ingest(**({"records": "r"} if kind == "xml" else {}))
    for month in ("March", "April"):
        xml, sheet = f'<x><month>{month}</month><r id="a" n="5"/></x>', workbook(**{month: [["id", "n"], ["a", 5]]})
        shop.write(f"landing/{month}.{kind}", xml if kind == "xml" else sheet)
    shop.update()
    assert "other titles" in shop.refusals()[0]


def export(numbers, end="\n"):
    return "".join(f"{line}{end}" for line in ["id,day", *(f"{at},2025-03-0{at}" for at in numbers)])


@pytest.mark.parametrize(
    "runs",
    [
        "a=123 | b=456 | q=1234567",
        "a=12 b=3 c=456 q=7654321 | r=87654321",
        "a=123 | b=1234 | a= c=12345 | b= d=123456",
        "a=123 | b=1234 | c=12345 | a=123456 | b=1234567",
        "a=123 | b=1234 | a=12345 b=123456 | a=1234567",
        "a=321 | b=4321 | a=54321",
        "a=321 z=321 | b=4321 z=4321 | c=54321 z=54321",
        "a=654321 | b=4321",
        "a=123 | b=54321",
    ],
)
def test_exports_in_any_order_and_under_any_names(shop, runs):
    """a=123 is a file with the rows 1, 2 and 3, and a= removes it."""
    shop.ingest()
    for run in runs.split("|"):
        for name, _, numbers in (file.partition("=") for file in run.split()):
            file = shop.write(f"landing/{name}.csv", export(numbers))
            numbers or file.unlink()
        shop.update()
    expected = "".join(sorted(set(filter(str.isdigit, runs))))
    assert (ids(shop), shop.refusals(), shop.differences()) == (expected, [], [])


def test_newest_first_in_any_format_and_above_totals(shop):
    shop.ingest()
    sheet = workbook(S=[["id", "day"], *([at, date(2025, 3, at)] for at in range(9, 0, -1))])
    for name, content in (
        ("a.csv", export("321") + "Total,3\n"),
        ("b.csv", export("654321", "\r\n")),
        ("c.xlsx", sheet),
    ):
        shop.write(f"landing/{name}", content)
        shop.update()
    assert (ids(shop), shop.refusals()) == ("123456789", [])


@pytest.mark.parametrize(
    ("first", "name", "again"),
    [
        ("id,day,n\n1,03/04/2025,25.00\n", "b.csv", "id,day,n\n1,3/4/2025,25\n"),
        (
            "id;day;n\n1;03.04.2025;-1.200,50\n",
            "b.xlsx",
            workbook(S=[["id", "day", "n"], [1, date(2025, 4, 3), -1200.5]]),
        ),
    ],
    ids=["csv", "xlsx"],
)
def test_a_spreadsheet_saves_dates_and_numbers_in_its_own_way(shop, first, name, again):
    shop.ingest()
    shop.write("landing/a.csv", first)
    shop.write(f"landing/{name}", again)
    shop.update()
    assert (ids(shop), shop.refusals()) == ("1", [])


@pytest.mark.parametrize("second", [(0, 6), (3, 6)])
def test_exports_in_changing_formats(shop, second):
    rows = [[f"E{at}", f"2025-03-0{at + 1}", f"{at}.50"] for at in range(9)]
    shop.ingest()
    shop.land(" / ".join(map(",".join, [["id", "day", "n"], *rows[:3]])))
    shop.update()
    sheet = [[key, day, float(n)] for key, day, n in rows[slice(*second)]]
    shop.write("landing/001b.xlsx", workbook(S=[["id", "day", "n"], *sheet]))
    shop.update()
    shop.land(" / ".join(map(",".join, [["id", "day", "n"], *rows])))
    shop.update()
    assert shop.rows("bronze.t", "id") == [row[0] for row in rows]


def test_zeros_that_come_back_in_a_later_export_refuse_it(shop):
    shop.ingest()
    for count, fraction in ((3, "50"), (6, "5"), (9, "50")):
        shop.land(" / ".join(["id,day,n", *(f"{at},2025-03-0{at + 1},7.{fraction}" for at in range(count))]))
        shop.run()
    assert ids(shop) == "012345" and "has 6 of the rows" in str(shop.refusals())


def days(start, end, step=1):
    return ["id,day", *[f"{at:x},2025-03-{at + 1:02}" for at in range(start, end)][::step]]


@pytest.mark.parametrize("in_one_run", [False, True])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "spans", [[(0, 7), (1, 8), (5, 12), (6, 16)], [(0, 4), (4, 7), (0, 10), (4, 16)], [(0, 4), (4, 8), (2, 16)]]
)
def test_exports_of_a_sliding_window(shop, spans, step, in_one_run):
    shop.ingest()
    for span in spans:
        shop.land(" / ".join(days(*span, step)))
        in_one_run or shop.update()
    shop.update()
    assert (ids(shop), shop.refusals(), shop.differences()) == ("0123456789abcdef", [], [])


def test_a_window_keeps_each_held_line_once(shop):
    shop.ingest()
    shop.land(" / ".join([*days(0, 1), "x,y,z", *days(1, 4)[1:], "p,q,r", *days(4, 6)[1:]]))
    shop.update()
    shop.land(" / ".join([*days(2, 4), "p,q,r", *days(4, 8)[1:], "x,y,z"]))
    shop.update()
    assert ids(shop) == "01234567"
    assert shop.rows("quarantine.bronze_t", "_raw _status") == [(text, "open") for text in ("p,q,r", "x,y,z", "x,y,z")]


def test_a_window_in_which_a_row_has_changed_is_refused(shop):
    shop.ingest()
    shop.land(" / ".join([*days(0, 12), "c,pending"]))
    shop.update()
    shop.land(" / ".join(days(8, 16)))
    shop.run()
    assert ids(shop) == "0123456789abc" and "has 4 of the rows of landing/001.csv" in str(shop.refusals())


PAYMENTS = [f"2025-03-{at + 1:02},shop {at % 3},{at + 3}.25" for at in range(30)]


def statement(rows, title=None):
    return "\n".join([*([title, ""] if title else []), "day,payee,amount", *rows, ""])


def reply(rows, **told):
    return json.dumps(told | {"data": [dict(zip("dpa", row.split(","), strict=True)) for row in rows]})


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (statement(PAYMENTS[:20]), statement(["2025-03-12,late,1.00", *PAYMENTS[12:]]), "8 of the rows"),
        (statement(PAYMENTS[:20]), statement(PAYMENTS[15:][::-1]), "5 of the rows"),
        (statement(PAYMENTS[7:14]), statement(PAYMENTS), "7 of the rows"),
        (*(statement(sorted(rows, key=lambda row: row[11:17])) for rows in (PAYMENTS[:20], PAYMENTS[9:])), "11 of the"),
        (statement(PAYMENTS[:3], "Payroll March"), statement(PAYMENTS[:4], "Payroll April"), "other titles"),
        (statement(PAYMENTS[:5], "Account 1001"), statement(PAYMENTS[2:9], "Account 1002"), "other titles"),
        (statement(PAYMENTS[:1]), statement(PAYMENTS[:4]), "one row with no id"),
        (reply(PAYMENTS[:4], balance=1.5), reply(PAYMENTS[:6], balance=2.5), "4 of the rows"),
        ("door_id,what\n9,x\n1,in\n1,out\n2,in\n", "door_id,what\n1,in\n1,out\n2,in\n2,out\n", "no date or id"),
    ],
    ids=["late", "reversed", "inside", "grouped", "month", "account", "fee", "envelope", "doors"],
)
def test_an_overlap_that_is_in_doubt_refuses_its_file(shop, first, second, cause):
    shop.ingest()
    for name, content in (("a", first), ("b", second)):
        shop.write(f"landing/{name}.{'json' if content[0] == '{' else 'csv'}", content)
        shop.run()
    [refusal] = shop.refusals()
    assert refusal.startswith("landing/b.") and cause in refusal


@pytest.mark.parametrize("table", ["id,seats / A1,5 / A2,7 / A3,9", "who,hired / Ann,2019-04-01 / Bo,2020-06-15"])
def test_the_same_rows_under_another_period_refuse_their_file(shop, table):
    shop.ingest()
    for month, more in (("03", ""), ("04", f" / A4,{table.rpartition(',')[2]}")):
        shop.land(f"Period 2025-{month}-01 to 2025-{month}-30 /  / {table}{more}")
        shop.run()
    assert "other titles" in shop.refusals()[0]


def test_days_and_balances_in_a_title_raise_no_doubt(shop):
    shop.ingest()
    for day, rows, balance in ((20, PAYMENTS[:20], "99.10"), (30, PAYMENTS[12:], "-1.204,50")):
        shop.write(f"landing/{day}.csv", statement(rows, f'"As of {day} March 2025: {balance} EUR"'))
        shop.update()
    assert len(shop.rows("bronze.t")) == 30


def test_undated_records_in_envelopes_that_differ_are_other_rows(shop):
    shop.ingest()
    for day in ("2025-03-01", "2025-03-02"):
        shop.write(f"landing/{day}.json", reply(["a,x,1.5", "b,y,2.5", "c,z,3.5"], day=day))
        shop.update()
    assert shop.rows("bronze.t", "day") == ["2025-03-01"] * 3 + ["2025-03-02"] * 3


@pytest.mark.parametrize("name", ["account={who}/{day}.csv", "{day}_{who}.csv", "{number}_{day}.csv"])
def test_the_windows_of_several_senders(shop, name):
    shop.ingest()
    for day, span in ((1, slice(10)), (2, slice(4, 14))):
        for number, who in enumerate("ABCDE"):
            rows = [row.replace("shop", who) for row in PAYMENTS[span]]
            shop.write(f"landing/{name.format(who=who, day=day, number=number)}", statement(rows))
        shop.update()
    assert (len(shop.rows("bronze.t")), shop.refusals()) == (5 * 14, [])


@pytest.mark.parametrize("erased", "479")
def test_an_erased_row_does_not_come_back_with_the_next_window(shop, erased):
    shop.ingest()
    shop.land(" / ".join(days(0, 10)))
    shop.update()
    assert shop.dq("forget", "bronze.t", "--where", f"id = '{erased}'", "--reason", "asked").status == 0
    shop.land(" / ".join(days(4, 14)))
    shop.run()
    assert ids(shop) == "0123456789".replace(erased, "") and len(shop.refusals()) == 1


def test_a_window_under_one_name(shop):
    shop.ingest()
    for content in (
        statement(PAYMENTS[:10]),
        statement(PAYMENTS[4:14]),
        statement(PAYMENTS[4:14]).replace("\n", "\r\n"),
    ):
        shop.write("landing/a.csv", content)
        shop.update()
        assert shop.refusals() == []
    shop.write("landing/a.csv", statement(PAYMENTS[6:14]))
    shop.run()
    assert len(shop.rows("bronze.t")) == 14 and "other content" in shop.refusals()[0]


def test_a_window_in_another_format_has_its_own_conventions(shop):
    shop.silver(schema="d DATE, p STRING", query="SELECT d, p FROM bronze.t")
    shop.land("d,p,a / 25/02/2025,a,1 / 26/02/2025,b,1 / 27/02/2025,c,1 / 28/02/2025,d,1")
    shop.update()
    days = ["02/26", "02/27", "02/28", "03/13", "03/01"]
    shop.write("landing/b.json", reply([f"{day}/2025,{key},1" for day, key in zip(days, "bcdef", strict=True)]))
    shop.update()
    assert shop.rows("silver.t", "d")[-2:] == [date(2025, 3, 1), date(2025, 3, 13)] and len(shop.rows("bronze.t")) == 6


def test_iso_dates_with_day_and_month_swapped_are_other_days(shop):
    shop.ingest()
    shop.land(" / ".join(["d,p,a", *(f"2025-03-04,{key},1" for key in "abc")]))
    shop.update()
    shop.write("landing/b.json", reply([f"2025-04-03,{key},1" for key in "abcd"]))
    shop.update()
    assert len(shop.rows("bronze.t")) == 7


def test_a_window_is_not_skipped_in_favour_of_a_file_that_is_refused(shop):
    shop.ingest(on_new_columns="fail")
    shop.write("landing/0.csv", statement(["2025-01-01,x,1.00"]))
    shop.update()
    shop.write("landing/a.csv", statement([f"{row}," for row in PAYMENTS[:6]]).replace("amount", "amount,more"))
    shop.write("landing/b.csv", statement(PAYMENTS[6:12]))
    shop.write("landing/c.csv", statement(PAYMENTS[2:12]))
    shop.run()
    (shop.root / "landing/a.csv").unlink()
    shop.update()
    assert len(shop.rows("bronze.t")) == 11


def test_two_accounts_that_pay_the_same_fee(shop):
    shop.ingest()
    for numbers in ("123", "456", "1239", "4569"):
        shop.write(f"landing/{numbers}.csv", export(numbers))
        shop.update()
    assert ids(shop) == "12345699"


def test_under_keys_the_same_rows_in_another_order_are_another_story(shop):
    shop.silver(keys="id")
    shop.land("id,v / 1,on / 1,off")
    shop.land("id,v / 1,off / 1,on")
    shop.update()
    assert shop.rows("silver.t", "v") == ["on"]


@pytest.mark.parametrize(("policy", "expected"), [("load", "11223"), ("skip", "12")])
def test_a_rewrite_with_more_rows_obeys_the_options(shop, policy, expected):
    shop.ingest(on_changed_file=policy, on_duplicate_file=policy)
    for content in ("id\n1\n2\n", "id\r\n1\r\n2\r\n3\r\n"):
        shop.write("landing/a.csv", content)
        shop.update()
    assert ids(shop) == expected


def test_a_file_that_grows_after_a_copy_of_it_was_loaded(shop):
    shop.ingest()
    for name, content in (("a", "id\n1\n2\n"), ("b", "id\n1\n2\n3\n"), ("a", "id\n1\n2\n3\n4\n")):
        shop.write(f"landing/{name}.csv", content)
        shop.update()
    assert (ids(shop), shop.differences()) == ("1234", [])


def test_held_lines_are_held_once_and_stay_open_unless_another_takes_their_place(shop):
    shop.ingest()
    for lines in ("id,v / 1,a,x", "id,v / 1,a,x / 2,b / 3,c,x / 4,d", "id,v / 1,a,x / 2,b / 4,d / 5,e"):
        shop.land(lines)
        shop.update()
    assert (ids(shop), shop.rows("quarantine.bronze_t", "_raw _status")) == (
        "245",
        [("1,a,x", "open"), ("3,c,x", "open")],
    )


def test_rescued_values_are_compared_too(shop):
    shop.ingest(on_new_columns="rescue")
    for lines in ("id / 1 / 2", "id,v / 1,x / 2,y", "id,v / 1,x / 2,y / 3,z"):
        shop.land(lines)
        shop.update()
    assert ids(shop) == "11223"


@pytest.mark.slow
def test_a_row_in_the_place_of_an_erased_one_is_not_taken_for_it(shop):
    shop.ingest()
    shop.land("id / 1 / 2 / 3")
    shop.update()
    assert shop.dq("forget", "bronze.t", "--where", "id = '2'", "--reason", "asked").status == 0
    shop.land("id / 1 / 9 / 3 / 4")
    shop.update()
    assert "where dq forget erased one" in shop.refusals()[0]


def test_a_second_download_comes_after_the_first(shop):
    shop.silver(keys="id")
    for name, value in (("export.csv", "old"), ("export (1).csv", "new")):
        shop.write(f"landing/{name}", f"id,v\n1,{value}\n")
    shop.update()
    assert shop.rows("silver.t", "v") == ["new"]


def test_names_sort_with_their_numbers_in_order(shop):
    shop.silver(keys="id")
    for day in (9, 10):
        shop.write(f"landing/day{day}.csv", f"id,day\n1,{day}\n")
    shop.update()
    assert shop.rows("silver.t", "day") == ["10"]


def test_a_rewrite_that_keeps_the_size_and_the_time_is_seen(shop):
    shop.ingest()
    file, copy = shop.land("id / 1"), shop.land("id / 1")
    shop.update()
    copy.chmod(0o600)
    assert shop.update()["bronze.t"].notes == []
    before = file.stat()
    file.write_text("id\n2\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    shop.update()
    assert "loaded with other content" in shop.refusals()[0]
