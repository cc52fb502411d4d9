import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from dq_assets.errors import Refused
from dq_assets_tests.sources.files import opened, read, workbook

TABLE = [["id", "name"], [1, "Ann"], [2, "Bo"]]
ROWS = [{"id": "1", "name": "Ann"}, {"id": "2", "name": "Bo"}]
CELLS = {
    "2134": 2134.0,
    "02134": (2134, "00000"),
    "021340001": (21340001, "00000\\-0000"),
    "007": "007",
    "19.99": 19.99,
    "0.15": (0.15, "0%"),
    "0.00000001": 1e-8,
    "0.1234567890123457": 0.1234567890123457,
    "1234567890123456": 1234567890123456,
    "TRUE": True,
    "#DIV/0!": "#DIV/0!",
    "=A1+1": "=A1+1",
    "2025-03-25": date(2025, 3, 25),
    "2025-03-25 10:30:05": datetime(2025, 3, 25, 10, 30, 5),
    "10:30:00": time(10, 30),
    "36:05:00": timedelta(hours=36, minutes=5),
    " a\nb ": " a\nb ",
}


@pytest.fixture
def xlsx(tmp_path):
    return tmp_path / "a.xlsx"


def edited(book, old, new):
    source, file = zipfile.ZipFile(io.BytesIO(book)), io.BytesIO()
    with zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    assert old in source.read("xl/worksheets/sheet1.xml")
    return file.getvalue()


def test_cells_become_the_text_of_their_values(xlsx):
    rows, _ = read(xlsx, workbook(S=[["v"], *([cell] for cell in CELLS.values())]))
    assert [row["v"] for row in rows] == list(CELLS)


def test_a_computed_cell_gives_its_result_as_excel_shows_it(xlsx):
    book = edited(workbook(S=[["v"], [7]]), b"<v>7</v>", b"<f>1.1*3</f><v>3.3000000000000003</v>")
    assert read(xlsx, book) == ([{"v": "3.3"}], [])


def test_a_wrong_stated_size_loses_no_row(xlsx):
    assert read(xlsx, edited(workbook(S=TABLE), b'ref="A1:B3"', b'ref="A1:A1"')) == (ROWS, [])


def test_the_table_is_found_among_titles_margins_and_notes(xlsx):
    sheet = [["Sales report"], [], *([None, *row] for row in TABLE[:2]), [], [None, *TABLE[2]]]
    reader = opened(xlsx, workbook(Notes=[["Read me"], ["first"]], Data=sheet, Empty=[]))
    assert read(xlsx) == (ROWS, []) and next(reader.chunks()).lines.to_pylist() == [4, 6]
    assert (reader.details["sheet"], reader.details["other_sheets"]) == ("Data", ["Notes"])


def test_between_two_tables_the_user_or_the_known_columns_choose(xlsx):
    with pytest.raises(Refused, match=r'"Rates", "Data".*sheet='):
        read(xlsx, workbook(Rates=[["code", "rate"], ["EUR", 1]], Data=TABLE))
    assert read(xlsx, sheet="data") == read(xlsx, known=["id", "name"]) == (ROWS, [])
    with pytest.raises(Refused, match='Did you mean "Data"'):
        read(xlsx, sheet="Date")


def test_a_value_under_no_header_and_a_row_of_totals_are_held(xlsx):
    _, held = read(xlsx, workbook(S=[*TABLE, *[[3, "x"]] * 80, [4, "y", "note"], ["Total", 9]]))
    assert held == [(84, "4\ty\tnote"), (85, "Total\t9")]


def test_rows_that_are_out_of_order_or_share_a_number_all_arrive(xlsx):
    book = workbook(S=[[9, "Cy"], *TABLE, [3, "Di"]])
    for old, new in ((b'<row r="1"', b'<row r="7"'), (b'<row r="5"', b'<row r="4"')):
        book = edited(book, old, new)
    assert [row["name"] for row in read(xlsx, book)[0]] == ["Ann", "Bo", "Di", "Cy"]


def test_a_number_that_is_no_date_and_escaped_characters(xlsx):
    rows, _ = read(xlsx, workbook(S=[["v"], [(3000000, "yyyy-mm-dd")], ["a_x000d_b"], ["_x005F_x000D_"]]))
    assert [row["v"] for row in rows] == ["3000000", "a\rb", "_x000D_"]


def merged(rows, *ranges):
    book = openpyxl.load_workbook(io.BytesIO(workbook(S=rows)))
    for one in ranges:
        book.active.merge_cells(one)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_merged_cell_fills_its_rows_and_a_merged_title_is_a_title(xlsx):
    rows = [
        ["Sales by shop"],
        ["region", "shop", "n"],
        ["North", "a", 1],
        [None, "b", 5],
        ["South", "c", 2],
        ["n/a", None, 9],
    ]
    found, held = read(xlsx, merged(rows, "A1:C1", "A3:A4", "A6:B6"))
    assert ([tuple(row.values())[:2] for row in found], held) == (
        [("North", "a"), ("North", "b"), ("South", "c"), ("n/a", None)],
        [],
    )


@pytest.mark.parametrize("below", [[1, 2, 3, 4], list("abcd")])
def test_a_header_of_two_rows(xlsx, below):
    rows = [["Report"], [], ["id", "Sales", None, "Costs", None], [None, "Q1", "Q2", "Q1", "Q2"], ["x", *below]]
    reader = opened(xlsx, merged(rows, "A3:A4", "B3:C3", "D3:E3"))
    assert (reader.schema.names, len(read(xlsx)[0])) == (["id", "Sales Q1", "Sales Q2", "Costs Q1", "Costs Q2"], 1)


def test_hidden_rows_and_sheets_are_named(xlsx):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Now=TABLE, Old=TABLE)))
    book["Old"].sheet_state, book["Now"].row_dimensions[3].hidden = "hidden", True
    book.save(xlsx)
    remarks = " ".join(opened(xlsx).remarks)
    assert read(xlsx) == (ROWS, []) and "hidden rows, which are loaded too: 3" in remarks and '"Old"' in remarks


def test_footnotes_under_a_sheets_table_are_held(xlsx):
    notes = [[], ["Notes"], ["1 Provisional."], ["Source: the census"]]
    assert read(xlsx, workbook(S=[*TABLE, *notes])) == (
        ROWS,
        [(5, "Notes\t"), (6, "1 Provisional.\t"), (7, "Source: the census\t")],
    )


def test_a_workbook_under_another_ending(tmp_path):
    assert read(tmp_path / "a.csv", workbook(S=TABLE)) == (ROWS, [])
