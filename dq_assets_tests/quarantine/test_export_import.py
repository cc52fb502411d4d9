import csv
import io

import openpyxl
import pytest

from dq_assets.errors import ProjectError
from dq_assets.quarantine.export_import import export_rows, import_rows
from dq_assets_tests.sources.files import workbook

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'
TEXTS = [
    *("=1+1", "+49 30 1234", "-2+3", "@SUM(A1)", "\t=1", "=cmd|' /C calc'!A0", "02134", "1E5", "1234567890123456789"),
    *(
        "1.50",
        "2025-03-04",
        "MAR1",
        "TRUE",
        "#N/A",
        "'quoted",
        " padded ",
        'a,"b"\nc',
        "a\rb",
        "bell\x07",
        "_x000D_",
        "é😀",
    ),
]


def export(shop, name, table="silver.t", unmask=False):
    export_rows(*shop.on(table), shop.root / name, None, unmask)
    return shop.root / name


def take(shop, file, table="silver.t"):
    return import_rows(*shop.on(table), file, "edited")


def edit(file, row, **cells):
    """`row` counts from 1, below the header."""
    if file.suffix == ".xlsx":
        book = openpyxl.load_workbook(file)
        header = [cell.value for cell in book.active[1]]
        for name, value in cells.items():
            book.active.cell(row + 1, header.index(name) + 1).value = value
        return book.save(file)
    rows = read_csv(file)
    rows[row - 1].update(cells)
    writer = csv.DictWriter(text := io.StringIO(), {name: None for one in rows for name in one})
    writer.writeheader()
    writer.writerows(rows)
    return file.write_bytes(text.getvalue().encode())


def read_csv(file):
    return list(csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline="")))


def test_text_stays_text_and_comes_back_as_it_left(shop):
    shop.silver(POSITIVE)
    shop.land_parquet(note=[*TEXTS, "", None, "x" * 40_000], n=[-1] * (len(TEXTS) + 3))
    shop.update()
    workbook, text = export(shop, "held.xlsx"), export(shop, "held.csv")
    cells = [row[1] for row in openpyxl.load_workbook(workbook).active.iter_rows(min_row=2, max_row=len(TEXTS) + 1)]
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}
    assert [cell.value for cell in cells[:17]] == TEXTS[:17]
    assert [row["note"] for row in read_csv(text)[:16]] == [f"'{one}" for one in TEXTS[:16]]
    assert (take(shop, workbook).repaired, take(shop, text).repaired) == (0, 0)
    for row in range(1, len(TEXTS) + 4):
        edit(text if row % 2 else workbook, row, n=1)
    assert take(shop, workbook).repaired + take(shop, text).repaired == len(TEXTS) + 3
    shop.replay()
    assert shop.rows("silver.t", "note") == shop.rows("bronze.t", "note")


@pytest.mark.parametrize(("name", "typed"), [("held.xlsx", "007"), ("held.csv", "'007")])
def test_only_the_edited_cells_become_repairs(shop, name, typed):
    shop.silver(POSITIVE, schema="code STRING, n DECIMAL(8,2)")
    shop.land("code,n / 01,-1.50 / 02,n/a / 03,-3")
    shop.update()
    file = export(shop, name)
    shop.repair("code = '03'", "n = 3")
    edit(file, 1, n=1.5, code=None)
    edit(file, 2, n="2", code=typed)
    assert (take(shop, file).repaired, take(shop, file).repaired) == (2, 0)
    shop.replay()
    assert [(code, str(n)) for code, n in shop.rows("silver.t", "code n")] == [
        (None, "1.50"),
        ("007", "2.00"),
        ("03", "3.00"),
    ]


def test_an_import_that_cannot_be_trusted_changes_nothing(shop):
    shop.silver(POSITIVE)
    shop.land("n / -1 / -2 / -3 / -4")
    shop.update()
    exported = export(shop, "held.csv").read_bytes()
    shop.repair("n = -2", "n = 2")
    shop.discard("n = -3")
    before = shop.held("_row_id _repairs")
    for row, cells, message in [
        (2, {"n": 20}, "row 3: .*changed since the export"),
        (3, {"n": 30}, "row 4: .*is discarded by now"),
        (4, {"_row_id": 9}, "row 5: .*has no row 9"),
        (4, {"_row_id": 2}, "row 5: row 2 is there twice"),
        (4, {"_row_id": ""}, "row 5: it has no _row_id"),
        (4, {"_check": "x00000000"}, "row 5: .*sort only whole rows"),
        (4, {"m": 1}, 'row 1: the table has no column "m"'),
    ]:
        file = shop.write("edited.csv", exported)
        edit(file, 1, n=10)
        edit(file, row, **cells)
        with pytest.raises(ProjectError, match=f"edited.csv, {message}"):
            take(shop, file)
    for name, message in {"a.xlsx": "as a workbook", "a.csv": "not UTF-8", "a.ods": "must end in"}.items():
        with pytest.raises(ProjectError, match=message):
            take(shop, shop.write(name, b"_row_id\n\xe9"))
    assert shop.held("_row_id _repairs") == before


def test_a_masked_cell_keeps_its_value_unless_it_is_typed_over(shop):
    shop.silver(POSITIVE, sensitive=["email"])
    shop.land("email,n / ann@example.com,-1 / ben@example,-2")
    shop.update()
    assert b"ann@" in export(shop, "plain.csv", unmask=True).read_bytes()
    file = export(shop, "held.csv")
    assert b"@example" not in file.read_bytes()
    edit(file, 1, n=1)
    edit(file, 2, n=2, email="ben@example.com")
    take(shop, file)
    shop.replay()
    assert shop.rows("silver.t", "email") == ["ann@example.com", "ben@example.com"]


@pytest.mark.slow
def test_lines_that_did_not_parse_are_edited_as_text_or_by_column(shop):
    shop.ingest()
    shop.land("id,name / 1,ada / 2,ben,jr / 3")
    shop.update()
    file = export(shop, "held.xlsx", "bronze.t")
    edit(file, 1, _raw='2,"ben,jr"')
    edit(file, 2, id="3")
    take(shop, file, "bronze.t")
    shop.replay("bronze.t")
    assert shop.rows("bronze.t", "id name") == [("1", "ada"), ("2", "ben,jr"), ("3", None)]


@pytest.mark.slow
def test_text_that_did_not_cast_is_not_taken_for_a_number(shop):
    shop.silver(schema="n DECIMAL(12,3)")
    shop.land("id;n / 1;1,5 / 2;2.5 / 3;1.500")
    shop.update()
    file = export(shop, "held.csv")
    assert read_csv(file)[0]["n"] == "'1.500"
    edit(file, 1, n="1.5")
    take(shop, file)
    shop.replay()
    assert shop.rows("silver.t", "n") == [1.5, 1.5, 2.5]


@pytest.mark.slow
def test_a_file_that_is_saved_in_the_other_format_has_no_false_edits(shop):
    shop.silver(POSITIVE, sensitive="email")
    shop.land("email,note,n / ann@example.com,'quoted,-1 / ben@example.com,007,-2")
    shop.update()
    rows = read_csv(export(shop, "a.csv"))
    assert take(shop, shop.write("a.xlsx", workbook(rows=[[*rows[0]], *(row.values() for row in rows)]))).repaired == 0
    csv.writer(text := io.StringIO()).writerows(openpyxl.load_workbook(export(shop, "b.xlsx")).active.values)
    assert take(shop, shop.write("b.csv", text.getvalue())).repaired == 0


@pytest.mark.slow
def test_what_a_spreadsheet_may_have_spoilt_is_refused(shop):
    shop.silver(POSITIVE, schema="card STRING, at TIMESTAMP, n DECIMAL(5,2)")
    shop.land("card,at,n / 1,?,-1")
    shop.update()
    file = export(shop, "held.xlsx")
    edit(file, 1, at="25/03/2025 10:00", n="2,5")
    assert (take(shop, file).repaired, take(shop, file).repaired) == (1, 0)
    header = ["_row_id", "card", "n"]
    for sheets, message in [
        ({"a": [header, [1, 4111111111111111111, "2.5"]]}, "B2 is a number of over 15 digits"),
        ({"a": [header, [1, "1", "-1"]]}, "with no _check the file may be older"),
        ({"a": [header], "copy": [header]}, 'on the sheets "a" and "copy"'),
    ]:
        with pytest.raises(ProjectError, match=message):
            take(shop, shop.write("other.xlsx", workbook(**sheets)))


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["landing", "landing/*.csv", "land*", "landing/**/*.csv"])
def test_an_export_cannot_land_as_new_rows(shop, pattern):
    shop.declare("", f'import dq_assets as dq\ndq.ingest("bronze.t", "{pattern}")')
    shop.land("n / 1")
    with pytest.raises(ProjectError, match="as new rows"):
        export(shop, "landing/held.csv", "bronze.t")
    assert export(shop, "held.csv", "bronze.t").exists()
