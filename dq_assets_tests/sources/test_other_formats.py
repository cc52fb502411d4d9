"""Archives, old and open workbooks, fixed widths, XML and Avro."""

import bz2
import io
import json
import lzma
import sys
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastavro
import odfdo
import pyarrow as pa
import pytest
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets_tests.sources.files import opened, read, workbook

CSV = b"id,name\n1,Ann\n2,Bo\n"
ROWS = [{"id": "1", "name": "Ann"}, {"id": "2", "name": "Bo"}]


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


PACKED = {
    "a.zip": zipped({"export/a.csv": CSV, "__MACOSX/export/._a.csv": "x", "README.txt": "Read me"}),
    "b.zip": zipped({"a.xlsx": workbook(S=[["id", "name"], [1, "Ann"], [2, "Bo"]])}),
    "a.csv.zst": zstd(CSV),
    "a.jsonl.zst": zstd(json.dumps(ROWS[0]).encode() + b"\n") + zstd(json.dumps(ROWS[1]).encode()),
    "a.bz2": bz2.compress(CSV),
    "a.csv.xz": lzma.compress(CSV),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_file_is_read_whole_or_refused(tmp_path, name):
    assert read(tmp_path / name, PACKED[name]) == (ROWS, [])
    with pytest.raises(Refused, match="cut short or damaged"):
        read(tmp_path / name, PACKED[name][:-9])


def test_between_the_files_of_an_archive_the_user_chooses(tmp_path):
    with pytest.raises(Refused, match=r'"data.csv", "meta.csv".*member='):
        read(tmp_path / "a.zip", zipped({"data.csv": CSV, "meta.csv": "a\n1\n"}))
    assert read(tmp_path / "a.zip", member="data*") == (ROWS, [])
    with pytest.raises(Refused, match="member="):
        read(tmp_path / "a.zip", zipped({"march.csv": CSV, "april.txt": CSV}))


def raised_in_xlsx():
    mark = TextBlock(InlineFont(vertAlign="superscript"), "2")
    return workbook(S=[["n"], [CellRichText("456", mark)]])


def raised_in_xls():
    sheet = (book := xlwt.Workbook()).add_sheet("S")
    sheet.write(0, 0, "n")
    sheet.write_rich_text(1, 0, ["456", ("2", xlwt.easyfont("escapement superscript"))])
    book.save(file := io.BytesIO())
    return file.getvalue()


def raised_in_ods():
    table, cell = odfdo.Table("S"), odfdo.Cell()
    cell.append(odfdo.Element.from_tag('<text:p>456<text:span text:style-name="T1">2</text:span></text:p>'))
    table.set_value("A1", "n")
    table.set_cell("A2", cell)
    style = '<style:style style:name="T1" style:family="text"><style:text-properties style:text-position="33% 58%"/>'
    return ods(table, odfdo.Element.from_tag(f"{style}</style:style>"))


@pytest.mark.parametrize("content", [raised_in_xlsx, raised_in_xls, raised_in_ods])
def test_a_footnote_mark_is_no_digit_of_its_number(tmp_path, content):
    assert read(tmp_path / "a", content()) == ([{"n": "456²"}], [])


def test_an_xls_workbook(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("S")
    for at, name in enumerate(["region", "v"]):
        sheet.write(0, at, name)
    sheet.write_merge(1, 5, 0, 0, "North")
    for at, (value, form) in enumerate([(19.99, ""), (2134, "00000"), (date(2025, 3, 25), "dd/mm/yy"), (True, "")], 1):
        sheet.write(at, 1, value, xlwt.easyxf(num_format_str=form or "General"))
    sheet.row(5).set_cell_error(1, "#DIV/0!")
    sheet.row(2).hidden = True
    book.save(tmp_path / "a.xls")
    rows, _ = read(tmp_path / "a.xls")
    assert rows == [{"region": "North", "v": v} for v in ("19.99", "02134", "2025-03-25", "TRUE", "#DIV/0!")]
    assert opened(tmp_path / "a.xls").details["hidden_rows"] == [3]
    with pytest.raises(Refused, match="cannot be read as an XLS workbook"):
        read(tmp_path / "b.xls", (tmp_path / "a.xls").read_bytes()[:1500])


def ods(table, *styles):
    document = odfdo.Document("spreadsheet")
    document.body.clear()
    document.body.append(table)
    for style in styles:
        document.insert_style(style, automatic=True)
    document.save(file := io.BytesIO())
    return file.getvalue()


def test_an_ods_spreadsheet(tmp_path):
    values = {"19.99": Decimal("19.99"), "2025-03-25": date(2025, 3, 25), "TRUE": True, "a  b": "a  b"}
    values |= {"36:05:00": timedelta(hours=36, minutes=5), "2025-03-25 10:30:00": datetime(2025, 3, 25, 10, 30)}
    table = odfdo.Table("S")
    table.set_values([["region", "v"], *(["North" if not at else None, v] for at, v in enumerate(values.values()))])
    table.set_span("A2:A7")
    table.append_row(odfdo.Row(width=1000, repeated=1_000_000))
    assert read(tmp_path / "a.ods", ods(table)) == ([{"region": "North", "v": text} for text in values], [])


def test_an_ods_row_that_repeats_is_each_of_its_rows_up_to_the_limit(tmp_path):
    def repeated(rows, columns):
        table, row = odfdo.Table("S"), odfdo.Row(repeated=rows)
        table.set_values([["a", "b"]])
        row.append_cell(odfdo.Cell(7, repeated=columns))
        table.append_row(row)
        return ods(table)

    assert read(tmp_path / "a.ods", repeated(3, 2)) == ([{"a": "7", "b": "7"}] * 3, [])
    with pytest.raises(Refused, match="decompressed size"):
        read(tmp_path / "a.ods", repeated(1_000_000, 1000))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("  1Ann  \n  2Bo   \n", {"columns": ("id", "name")}),
        ("  1Ann\r\n\r\n  2Bo", {"columns": ("id", "name")}),
        ("id name\n--- ----\n1  Ann\n2  Bo\n", {}),
    ],
)
def test_fixed_widths(tmp_path, content, options):
    assert read(tmp_path / "a.txt", content, widths=(3, 5), **options) == (ROWS, [])


def test_a_fixed_width_line_of_another_length_is_held(tmp_path):
    rows, held = read(
        tmp_path / "a.dat", "Zoë  10\nBo   205\nCy   3\nDi    4\nEd   50\n", widths=(4, 3), columns=("a", "n")
    )
    assert ([row["n"] for row in rows], held) == (["10", "4", "50"], [(2, "Bo   205"), (3, "Cy   3")])


XML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<o:export xmlns:o="urn:orders"><made>today</made>
  <day date="2025-03-25">
    <o:order id="007"><name>Zoë &amp; Bo</name><price currency="EUR">1.50</price><item><sku>a</sku></item></o:order>
    <o:order id="8"><name/><item><sku>b</sku></item><item><sku>c</sku></item></o:order>
  </day>
</o:export>""".encode("latin-1")


def test_xml_records(tmp_path):
    with pytest.raises(Refused, match=r"records=.*order"):
        read(tmp_path / "a.xml", XML)
    first, second = read(tmp_path / "a.xml", records="order")[0]
    own = {"id": "007", "day_date": "2025-03-25", "name": "Zoë & Bo", "price": "1.50", "price_currency": "EUR"}
    assert (first, second["item"], second["name"]) == (
        own | {"item": '[{"sku":"a"}]'},
        '[{"sku":"b"},{"sku":"c"}]',
        None,
    )
    assert opened(tmp_path / "a.xml", records="day/order").details["titles"] == ["made: today"]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('<a><r x:id="1" y:id="2"/></a>', [{"x:id": "1", "y:id": "2"}]),
        ('<a><g n="1"><g n="2"><r>5</r></g></g></a>', [{"g_n": "2", "outer_g_n": "1", "r": "5"}]),
        ("<a><g><d>1</d><r>5</r><d>2</d><r>6</r></g></a>", [{"g_d": "1", "r": "5"}, {"g_d": "2", "r": "6"}]),
        (
            '<a><r><p c="EUR">5</p><p_c>x</p_c></r><r><p c="USD">6</p></r></a>',
            [{"_p_c": "EUR", "p": "5", "p_c": "x"}, {"_p_c": "USD", "p": "6", "p_c": None}],
        ),
        (
            "<a><g><id><iban>DE</iban></id><r>1</r><r>2</r></g><g><id><iban>FR</iban></id><r>3</r></g></a>",
            [{"g_id_iban": iban, "r": n} for iban, n in (("DE", "1"), ("DE", "2"), ("FR", "3"))],
        ),
        ("<a><r><n>call <b>Ann</b> now</n></r></a>", [{"n": '{"b":"Ann","_VALUE":"call Ann now"}'}]),
        ('<?xml version="1.0" encoding="Shift_JIS"?><a><r>表</r></a>'.encode("shift_jis"), [{"r": "表"}]),
        ('<?xml version="1.0" encoding="utf-16"?><a><r>é</r></a>'.encode("utf-16"), [{"r": "é"}]),
        ("<a><r>é</r></a>".encode("cp1252"), [{"r": "é"}]),
    ],
)
def test_xml_keeps_each_value_in_its_column(tmp_path, content, rows):
    assert read(tmp_path / "a.xml", content, records="r", encoding="cp1252") == (rows, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<error code="500">failed</error>', "Name the element"),
        ("<a><r><n>1</n></r><r><n>2</n>", "not well-formed .*line 1"),
        ('<!DOCTYPE a [<!ENTITY e "text">]><a><r><n>&e;</n></r></a>', 'entity "e"'),
        ('<?xml version="1.0" encoding="hex"?><a><r>1</r></a>', "encoding that cannot be read"),
        ("<a><r>" + "<n>" * 300, "limit of 200 levels"),
        ("<a><r>" + "".join(f"<c{at}>1</c{at}>" for at in range(5000)) + "</r></a>", "4,096 columns"),
        ("<a><r><n>" + "x" * 4 * limits.MIB, "over the limit of 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_xml_that_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(limits, "LONGEST_RECORD", limits.MIB)
    with pytest.raises(Refused, match=cause):
        read(tmp_path / "a.xml", content, records="r")


def avro(fields, records, codec="deflate"):
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": name, "type": kind} for name, kind in fields.items()],
    }
    fastavro.writer(file := io.BytesIO(), schema, records, codec=codec)
    return file.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_avro_keeps_its_types(tmp_path, codec):
    fields = {
        "id": "long",
        "amount": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}],
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "tags": {
            "type": "array",
            "items": {"type": "record", "name": "Tag", "fields": [{"name": "v", "type": ["int", "string"]}]},
        },
    }
    row = {"id": 2**62 + 1, "amount": Decimal("123456789012345678.90"), "at": datetime(2025, 3, 25, tzinfo=UTC)}
    content = avro(fields, [row | {"tags": [{"v": 1}, {"v": "x"}]}], codec)
    assert read(tmp_path / "a.avro", content) == ([row | {"tags": [{"v": "1"}, {"v": "x"}]}], [])
    with pytest.raises(Refused, match="cannot be read as Avro"):
        read(tmp_path / "a.avro", content[:-20])


def test_avro_types_of_one_name_in_two_namespaces(tmp_path):
    first, second = (
        {"type": "record", "name": name, "fields": [{"name": "v", "type": kind}]}
        for name, kind in (("a.X", "double"), ("b.X", "float"))
    )
    row = {name: {"v": v} for name, v in (("p", 0.1), ("q", 1.0), ("r", 123456789.123))}
    assert read(tmp_path / "a.avro", avro({"p": first, "q": second, "r": "a.X"}, [row])) == ([row], [])


def test_a_number_in_an_avro_union_is_never_thousands(shop):
    shop.silver(schema="v DECIMAL(10,3)")
    shop.write("landing/a.avro", avro({"v": ["double", "string"]}, [{"v": 1.234}, {"v": "12,5"}]))
    shop.update()
    assert (shop.rows("silver.t", "v"), shop.held("_raw")) == ([12.5], ['{"v":"1.234"}'])


def test_a_sheet_that_repeats_one_long_text_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_FREELY", limits.MIB)
    sheet = (book := xlwt.Workbook()).add_sheet("S")
    for at in range(1000):
        sheet.write(at, 0, "x" * 30_000)
    book.save(tmp_path / "a.xls")
    with pytest.raises(Refused, match="decompressed size"):
        read(tmp_path / "a.xls")


def test_the_limits_hold_for_archives_and_avro(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_FREELY", limits.MIB)
    big = b"a\n" * 2 * limits.MIB
    for content in (zipped({"a.csv": big}), zstd(big), avro({"v": "bytes"}, [{"v": big}])):
        with pytest.raises(Refused, match="decompressed size"):
            read(tmp_path / "a.csv", content)
    empty = {"type": "record", "name": "E", "fields": [{"name": "n", "type": "null"}]}
    with pytest.raises(Refused, match="take no bytes"):
        read(tmp_path / "a.avro", avro({"v": {"type": "array", "items": empty}}, [{"v": []}]))
    with pytest.raises(Refused, match="nested over the limit"):
        read(tmp_path / "a.avro", avro({"next": ["null", "Row"]}, [{"next": None}]))


def test_a_format_whose_library_is_missing_names_its_extra(tmp_path, monkeypatch):
    content = avro({"v": "int"}, [{"v": 1}])
    monkeypatch.setitem(sys.modules, "fastavro", None)
    monkeypatch.delitem(sys.modules, "dq_assets.sources.files.formats.avro", raising=False)
    with pytest.raises(Refused, match=r"pip install .*\[avro\]"):
        read(tmp_path / "a.avro", content)
