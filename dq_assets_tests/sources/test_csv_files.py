import json

import pytest

from dq_assets.sources.reading import Refused
from dq_assets_tests.sources.files import opened, read

ROWS = [{"id": "1", "name": "Zoé"}, {"id": "2", "name": "Bo"}]


@pytest.fixture
def csv(tmp_path):
    return tmp_path / "a.csv"


def test_csv_spectrum(public_data, shop):
    files = sorted((public_data / "csv-spectrum/csvs").glob("*.csv"))
    assert len(files) == 11
    shop.declare("".join(f"dq.ingest('b.{f.stem}', {str(f)!r})\n" for f in files), "import dq_assets as dq\n")
    shop.update()
    for file in files:
        expected = json.loads((public_data / "csv-spectrum/json" / f"{file.stem}.json").read_bytes())
        found = [{key: row[key] for key in row if key[0] != "_"} for row in shop.rows(f"b.{file.stem}")]
        assert found == [{key: value or None for key, value in row.items()} for row in expected]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        *(("id,name\n1,Zoé\n2,Bo".encode(name), {}) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        ("id,name\n1,Zoé\n2,Bo\n".encode("utf-16-le"), {}),
        ("id~name\n1~Zoé\n2~Bo\n".encode("cp850"), {"encoding": "cp850", "delimiter": "~"}),
        ("sep=;\n id ; name\n1;Zoé\r2;Bo\r\n;\n\x1a", {}),
        ("id, name\n1, Zoé\n  \n2, Bo\n", {}),
        ("id|name||\n1|Zoé||\n|||\n2|Bo\n", {}),
        ('id,name\n1,Zoé,\n2,Bo,""\n', {}),
        ("'id','name'\n1,'Zoé'\n2,Bo\n", {"quote": "'"}),
        ("Sales report\nid,name\n1,Zoé\n2,Bo\n", {}),
        ("Sales, by day\n\nid;name\n1;Zoé\n2;Bo\n", {}),
        ("Sales,\n,\nid,name\n1,Zoé\n2,Bo\n", {}),
        ('"Big" sales\n\nid, name\n1, Zoé\n2, Bo\n', {}),
        ("Exported:,today\nBy:,Al\n\nid,name\n1,Zoé\n2,Bo\n", {}),
        ("Key,Person\nid,name\n1,Zoé\n2,Bo\n", {"known": ["id", "name"]}),
        ("Key,Person\nid,name\n1,Zoé\n2,Bo\n", {"skip_rows": 1}),
        ("1,Zoé\n2,Bo\n", {"columns": ("id", "name")}),
        ("a;A\n1;Zoé\n2;Bo\n", {"columns": ("id", "name"), "skip_rows": 1}),
    ],
)
def test_dialects(csv, content, options):
    assert read(csv, content, **options) == (ROWS, [])


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (",a\nx,1\ny,2\n", "_c0 a", 2),
        ("a,,c\nx,y,z\np,q,1\n", "a _c1 c", 2),
        ("a,b,\n1,2,x\n3,4,\n", "a b _c2", 2),
        ("region,2023,2024\nN,1,2\n", "region 2023 2024", 1),
        ("amount\n12,5\n13\n", "amount", 2),
        ("name\nAnn\nBo\nSmith,Jo,Jr\nCy\n", "name", 3),
        ("a,b\n1,2,3\n4,5,6\n", "a b", 0),
        ("a;b\n1,5;2,5\n", "a b", 1),
        ("Name, first;n\nSmith, Jo;1\n", "Name, first n", 1),
        ("Report,Sales,\nDate,2025-03-01,\n,,\nid,name,n\n1,x,2\n", "id name n", 1),
        ("key,value\nhost,abc\n\nuser,bo\nport,80\n", "key value", 3),
        ("Artikel Nr;Preis;Text\nApfel;1,50 EUR;a\nBirne;2,50 EUR;b\nFeige;3,50 EUR\n", "Artikel Nr Preis Text", 2),
        ("id,qty\n1,5\n2,6\n\nMade by X, Inc., page one\n", "id qty", 2),
        (
            "Konto:;DE1;\n\nVon:;01.03.2025;\nBis:;31.03.2025;\n\nTag;Text;n;\n25.03.2025;x;-3,5;\n26.03.2025;y;1;\n",
            "Tag Text n",
            2,
        ),
        ("Sales report,,\nPeriod:,March 2025,\n,,\nid,name,n\n1,A,5\n2,B,6\n", "id name n", 2),
        ("a,b\n" + 'x","y\n' * 20_000, "a b", 0),
        ("name,score\nann,1\nbob,2\n\ncat,n/a\ndan,4\neve,5\n", "name score", 5),
        ("name,score\r\r\ncat,n/a\r\r\ndan,4\r\r\neve,5\r\r\n", "name score", 3),
        (",name,score\na,ann,n/a\nb,bob,2\nc,cat,3\n", "_c0 name score", 3),
        ("Sales report\n\nid,name,\n1,a,x\n2,b,y\n", "id name _c2", 2),
        ("Sales report,\nAll regions,\nname,city\na,x\nb,y\n", "name city", 2),
        ("Order,,Money,\nid,name,net,tax\n1,x,2,3\n", "id name net tax", 1),
        ("Ze\u0301ro\u00a0,b\n1,2\n", "Zéro b", 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_which_line_is_the_header(csv, content, names, rows):
    assert (" ".join(opened(csv, content).schema.names), len(read(csv)[0])) == (names, rows)


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("1,Ann,2.5\n2,Bo,3\n", "columns="),
        ("Ann,2025-03-01\nBo,2025-03-02\n", "columns="),
        ("full name\nSmith, Jo\nDoe, Al\n", "delimiter="),
        ("name\nAnn,Paris\nBo,Rome\n", "skip_rows="),
        ("a,b,c\n1,2,3\n\nw,x,y,z\n1,2,3,4\n5,6,7,8\n", "skip_rows="),
        ("1,Ann,\n2,Bob,x\n3,Cid,y\n", "columns="),
        ("Sales report,,2025-01-01\nid,name,qty\n1,a,2\n2,b,3\n", "skip_rows="),
        ("Account,12345678\nCurrency,EUR\n\nDate,Amount\n2025-03-01,5.00\n2025-03-02,6.00\n", "skip_rows="),
        ("id,v\n1,a\nv,id\nc,3\n", "another order"),
        ("Sales report\nMarch\nAll\n\nid,name\n", "skip_rows="),
        ("a,b;c\n1,2;3\n", "delimiter="),
        ('"a"b,c\n1,2\n', 'quote=""'),
        ("id,name\n1,Иван Петров\n".encode("cp1251"), "encoding="),
        ("id,name\n1,山田太郎\n".encode("shift_jis"), "encoding="),
        ("id,name\n1,Mały Łoś\n".encode("cp1250"), "encoding="),
        ("id,name\n1,é\n".encode() + "2,à la crème\n".encode("cp1252"), "encoding="),
        (bytes(range(256)), "not text"),
    ],
)
def test_what_is_in_doubt_is_not_guessed(csv, content, fix):
    with pytest.raises(Refused, match=fix):
        read(csv, content)


@pytest.mark.parametrize("bad", ['2,"open', '2,"closed"late', "2,x,", "2", "a,b"])
def test_a_malformed_line_costs_only_itself(csv, bad):
    rows, held = read(csv, f'a,b\n1,5" nail\r\n{bad}\n\n3,"x"\r4,y')
    assert (rows, held) == ([{"a": "1", "b": '5" nail'}, {"a": "3", "b": "x"}, {"a": "4", "b": "y"}], [(3, bad)])


def test_two_stray_quotes_do_not_swallow_the_rows_between(csv):
    rows, held = read(csv, 'id,name,n\n1,"Ann,5\n2,Bo,6\n3,Cy",7\n4,"two\nlines",8\n')
    assert ([row["name"] for row in rows], held) == (["Bo", 'Cy"', "two\nlines"], [(2, '1,"Ann,5')])
    assert [row["name"] for row in read(csv, 'id,name\n1,"Big" Al\n', quote="")[0]] == ['"Big" Al']


def test_quoted_lines_that_only_may_be_rows_are_held_together(csv):
    rows, held = read(csv, 'a,b,c\nx,"y,z\n' + "x,y,z\n" * 5 + 'x,y",z\nk,l,m\n')
    assert (len(rows), held[0][1].count("\n")) == (1, 6)


def test_subtotals_and_totals_above_a_note_are_held(csv):
    _, held = read(csv, "day;text;n;unit\n1.3.2025;a;5;EUR\nSubtotal;;5;\n;Summe;5;EUR\nSource: ERP;;;\n")
    assert [number for number, _ in held] == [3, 4]


def test_a_value_of_many_lines_and_megabytes(csv):
    long = "some words\n" * 500_000
    assert read(csv, f'a,b\n1,"{long}"\n2,x\n') == ([{"a": "1", "b": long}, {"a": "2", "b": "x"}], [])


def test_a_line_with_a_damaged_character_is_held(csv):
    assert read(csv, "id,name\n1,Zoé\n".encode() + b"9,\xff\n2,Bo\n", encoding="utf-8") == (ROWS, [(3, r"9,\xff")])


def test_a_value_past_the_last_column_is_not_dropped(csv):
    assert read(csv, "a,b,,\n" + "1,2,,\n" * 300 + "3,4,,x\n")[1] == [(302, "3,4,,x")]


def test_a_last_row_of_totals_is_held_unless_it_is_data(csv):
    content = "shop,n\nTotal,1\nB,2\nTotal,3\n"
    assert read(csv, content)[1] == [(4, "Total,3")] and len(read(csv, hold_totals=False)[0]) == 3


@pytest.mark.parametrize(
    ("values", "is_held"),
    [
        ("10.00 7.25 3", True),
        ("10.00 -7.25 130.5", True),
        ("2025-03-01 2025-03-02 2025-03-1", True),
        ("10.00 7.25 130.55", False),
        ("1.25 3.75 2.5", False),
        ("10.00 7.5 3", False),
        ("100 200 30", False),
        ("2025-03-01 2025-03-02 n/a", False),
    ],
)
def test_a_last_line_with_no_end_whose_value_looks_cut_short(csv, values, is_held):
    content = "a,b" + "".join(f"\nx,{value}" for value in values.split())
    assert (len(read(csv, content)[1]), read(csv, content + "\n")[1]) == (is_held, [])


def test_a_space_after_every_delimiter_is_no_part_of_the_values(csv):
    rows, held = read(csv, 'a, "b", c\n1, "x, \n y", z\n2,"w",\n3\n')
    assert (rows, held) == ([{"a": "1", "b": "x, \n y", "c": "z"}, {"a": "2", "b": "w", "c": None}], [(5, "3")])
    assert read(csv, '"a","b"\n"1", x\n') == ([{"a": "1", "b": " x"}], [])


def test_a_value_that_is_the_tables_one_column_name_is_no_header(csv):
    assert len(read(csv, "channel,count\nweb,1\nemail,\nshop,3\n", known=["email"])[0]) == 3
    assert read(csv, "Mailing list\n\nemail\na@x\n", known=["email"])[0] == [{"email": "a@x"}]
