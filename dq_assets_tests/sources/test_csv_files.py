import json

import pytest

from dq_assets.errors import Refused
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
        *(("id,name\n1,Zoé\n2,Bo".encode(name), {}) for name in ("utf-8", "utf-8-sig", "utf-16")),
        *(("id,name\n1,Zoé\n2,Bo".encode(name), {"encoding": name}) for name in ("utf-16-be", "cp1252", "utf-32-le")),
        ("\ufeffid,name\n1,Zoé\n2,Bo\n".encode("utf-16-be"), {"encoding": "cp1250"}),
        ("id~name\n1~Zoé\n2~Bo\n", {}),
        ("'id','name'\n1,'Zoé'\n2,Bo\n", {}),
        ("Account,12345678\nCurrency,EUR\n\nid,name\n1,Zoé\n2,Bo\n", {}),
        ("id~name\n1~Zoé\n2~Bo\n".encode("cp850"), {"encoding": "cp850", "delimiter": "~"}),
        ("sep=;\n id ; name\n1;Zoé\r2;Bo\r\n;\n\x1a", {}),
        ("id, name\n1, Zoé\n  \n2, Bo\n", {}),
        ("id|name||\n1|Zoé||\n|||\n2|Bo\n", {}),
        ('id,name\n1,Zoé,\n2,Bo,""\n', {"trailing_delimiter": True}),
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
        ("Bank,Giro\nCurrency,EUR\n\nDate,Amount\n2025-03-01,5.00\n2025-03-02,6.00\n", "skip_rows="),
        ('18.09.2024;"Bakery";-33,87;EUR\n19.09.2024;"Rent";-800,00;EUR\n20.09.2024;"Pay";9,10;EUR\n', "no header"),
        ("18.09.2024;Bakery;-33,87;EUR\n19.09.2024;Rent;-800,00;EUR\n20.09.2024;Pay;9,10;EUR\n", "no header"),
        ("Ann,1999\nBo,2005\n", "no header"),
        ("a@example.org\nb@example.org\n", "no header"),
        ("first namecity\nAnn,Leeds\nBo,York\n", "skip_rows="),
        ("name,qty\na,1\nb,2\n\nx,y,z\n1,2,3\n", "skip_rows="),
        ("kind;n\nIn;2\nOut;3\n\nday;text;sum\n1.3.2025;a;5\n2.3.2025;b;7\n", r"skip_rows=.*\(0 or 4\)"),
        ('id,"name\n1,Ann"\n2,Bo\n', "quote out of place"),
        ("id,v\n1,a\nv,id\nc,3\n", "another order"),
        ("Sales report\nMarch\nAll\n\nid,name\n", "skip_rows="),
        ("a,b;c\n1,2;3\n", "delimiter="),
        ('"a"b,c\n1,2\n', 'quote=""'),
        ("id,имя\n1,Иван Петров\n".encode("cp1251"), "header on line 1 .*encoding="),
        ("番号,名前\n1,山田太郎\n".encode("shift_jis"), "encoding="),
        ("id,name\n1,Ann\n".encode("utf-16-le"), "encoding="),
        (bytes(range(256)), "not text"),
    ],
)
def test_what_is_in_doubt_is_not_guessed(csv, content, fix):
    with pytest.raises(Refused, match=fix):
        read(csv, content)


@pytest.mark.parametrize("bad", ['2,"open', '2,"closed"late', "2,x,", "2", "a,b", '2,5" nail', '2,x"y, z"'])
def test_a_malformed_line_costs_only_itself(csv, bad):
    rows, held = read(csv, f'a,b\n1,"5"" nail"\r\n{bad}\n\n3,"x"\r4,y')
    assert (rows, held) == ([{"a": "1", "b": '5" nail'}, {"a": "3", "b": "x"}, {"a": "4", "b": "y"}], [(3, bad)])


def test_two_stray_quotes_do_not_swallow_the_rows_between(csv):
    rows, held = read(csv, 'id,name,n\n1,"Ann,5\n2,Bo,6\n3,Cy",7\n4,"two\nlines",8\n')
    assert ([row["name"] for row in rows], held) == (["Bo", "two\nlines"], [(2, '1,"Ann,5'), (4, '3,Cy",7')])
    assert [row["name"] for row in read(csv, 'id,name\n1,"Big" Al\n', quote="")[0]] == ['"Big" Al']


def test_quoted_lines_that_only_may_be_rows_are_held_together(csv):
    rows, held = read(csv, 'a,b,c\nx,"y,z\n' + "x,y,z\n" * 5 + 'x,y",z\nk,l,m\n')
    assert (len(rows), held[0][1].count("\n")) == (1, 6)


def test_a_quote_at_the_end_of_a_later_line_swallows_no_row(csv):
    rows, held = read(csv, 'id,name,note\n1,Ann,"big\n2,Bob,\n3,Cy,fine\n4,Di,27"\n')
    assert ([row["id"] for row in rows], [number for number, _ in held]) == (["2", "3"], [2, 5])
    assert read(csv, trust_quotes=True)[0] == [{"id": "1", "name": "Ann", "note": "big\n2,Bob,\n3,Cy,fine\n4,Di,27"}]


def test_a_value_that_lists_items_is_held_whole(csv):
    assert read(csv, 'order,items\n1001,"2,Mug\n1,Plate\n4,Fork"\n')[1] == [(2, '1001,"2,Mug\n1,Plate\n4,Fork"')]


def test_one_odd_line_does_not_make_escapes_of_the_backslashes_in_paths(csv):
    rows, held = read(csv, "id,path\n1,\\\\server\\share\n2,D:\\x\\,extra\n")
    assert (rows, len(held)) == ([{"id": "1", "path": "\\\\server\\share"}], 1)


@pytest.mark.parametrize(
    ("lines", "names", "count"),
    [
        ("Konto;1 /  / day;n / 25.03.2025;1,5 / 26.03.2025;2,5 / Konto;2 /  / day;n / 27.03.2025;3,5", "day n", 4),
        ("item,price,, / Tea,TBC,new,check / Bun,2.50,, / Pie,3.10,, / Tart,4.20,,", "item price _c2 _c3", 4),
        ("id,items / 1,500;500 / 2,600;600 / 3,1;500;700 / 4,2;800", "id items", 4),
        (
            "# ---- / # Pages /  / page,views,share / /a,5,1% / /b,7,2% /  / day,views / 1,5 / 2,6",
            "page views share",
            2,
        ),
    ],
)
def test_no_row_is_passed_over_for_a_later_header(csv, lines, names, count):
    rows, _ = read(csv, lines.replace(" / ", "\n") + "\n")
    assert (list(rows[0]), len(rows)) == (names.split(), count)


def test_the_first_half_of_a_value_that_lost_its_quote_is_no_row(csv):
    assert read(csv, 'id,note\n1,ok\n2,first\nsecond"\n3,ok\n')[1] == [(3, '2,first\nsecond"')]


@pytest.mark.parametrize("value", ["1 High St\nLeeds, UK", "Hello\nBest, Bob", "a\n\nb"])
def test_an_address_or_a_letter_is_one_value(csv, value):
    assert read(csv, f'name,note\nAnn,"{value}"\n') == ([{"name": "Ann", "note": value}], [])


def test_a_quote_inside_a_field_is_text_if_quotes_are_trusted(csv):
    content = 'id,name,n\n1,5" nail,"a, b"\n2,="007",c\n'
    assert [row["name"] for row in read(csv, content)[0]] == ['="007"']
    assert [row["name"] for row in read(csv, trust_quotes=True)[0]] == ['5" nail', '="007"']


def test_rows_that_are_wider_than_the_header_are_held_even_if_the_last_field_is_empty(csv):
    [chunk] = opened(csv, "id,qtyprice,city,comment\n1,2,9.50,Leeds,\n2,1,3.00,York,\n").chunks()
    assert (chunk.rows.num_rows, ["trailing_delimiter=" in line.reason for line in chunk.bad_lines]) == (0, [True] * 2)


def test_an_apostrophe_before_a_code_is_no_quote(csv):
    rows, held = read(csv, "day,branch,n\n'01/03,'0998,5\n'02/03,'0000,7\n")
    assert ([row["branch"] for row in rows], held) == (["'0998", "'0000"], [])


def test_names_that_replace_a_header_drop_no_row_of_a_file_that_has_none(csv):
    options = {"columns": ("day", "n"), "skip_rows": 1}
    assert len(read(csv, "Tag,Zahl\n2025-03-01,5\n2025-03-02,7\n", **options)[0]) == 2
    with pytest.raises(Refused, match="looks like data"):
        read(csv, "2025-03-01,5\n2025-03-02,7\n", **options)


def test_a_row_of_quoted_empty_cells_is_a_row(csv):
    rows, _ = read(csv, 'email\na@example.org\n""\n\nb@example.org\n')
    assert [row["email"] for row in rows] == ["a@example.org", None, "b@example.org"]
    assert read(csv, 'a,b\n"",""\n,\n1,2\n')[0] == [{"a": None, "b": None}, {"a": "1", "b": "2"}]


@pytest.mark.parametrize("plain_rows", [0, 300])
def test_backslash_escapes(csv, plain_rows):
    lines = [r'1,"the \"big\" box",2', r'2,"C:\temp\\",3', r"3,Smith\, J,4"]
    rows, held = read(csv, "\n".join(["id,name,n", *["0,x,1"] * plain_rows, *lines, ""]))
    assert ([row["name"] for row in rows[plain_rows:]], held) == (['the "big" box', "C:\\temp\\", "Smith, J"], [])


def test_a_backslash_is_text_in_a_file_that_reads_without_escapes(csv):
    rows, held = read(csv, "id,path,n\n" + r'1,"C:\",2' + "\n" + r"2,\\host\,3" + "\n")
    assert ([row["path"] for row in rows], held) == (["C:\\", "\\\\host\\"], [])


@pytest.mark.parametrize(
    "above",
    [
        "Konto;DE12 3456\nInhaber;Erika Muster\nSaldo;1.234,56\n",
        "Inhaber;Erika Muster\nKonto;12345678\nSaldo;1.234,56\n\n",
        '"Konto:";"DE12";\n""\n"Von:";"01.03.2025";\n"Bis:";"31.03.2025";\n"Saldo:";"5,00 EUR";\n""\n',
        "Konto;12345678;;\nVon;01.03.2025;;\n",
        "Umsätze, Konto 1\n",
        "Umsatzanzeige;Datei erstellt am: 01.04.2025\n;Letztes Update: aktuell\n\nIBAN;DE12\nBank;X\nVon;01.03.2025\n"
        "Bis;31.03.2025\nKunde;E\nSaldo;5,00;EUR\n\nIn der Datei stehen alle Umsätze, die gebucht sind.\n\n",
    ],
)
def test_a_bank_statement_with_lines_of_label_and_value(csv, above):
    rows, held = read(csv, f"{above}Tag;Text;Betrag;Währung\n25.03.2025;Miete;-800,00;EUR\n26.03.2025;Lohn;9,10;EUR\n")
    assert ([(row["Text"], row["Betrag"]) for row in rows], held) == ([("Miete", "-800,00"), ("Lohn", "9,10")], [])


@pytest.mark.parametrize(
    ("header", "options", "names"),
    [
        ("Region,Sales,,Costs,\n,Q1,Q2,Q1,Q2", {}, "Region|Sales Q1|Sales Q2|Costs Q1|Costs Q2"),
        (
            "Report,,,,\n\n,Sales,,Costs,\nRegion,2023,2024,2023,2024",
            {},
            "Region|Sales 2023|Sales 2024|Costs 2023|Costs 2024",
        ),
        ("Region,Sales,Sales,Costs,Costs\n,Q1,Q2,Q1,Q2", {}, "Region|Sales Q1|Sales Q2|Costs Q1|Costs Q2"),
        ("Region,a,b,c,d\n,m,s,kg,K", {"header_rows": 2}, "Region|a m|b s|c kg|d K"),
    ],
)
def test_a_header_of_two_rows(csv, header, options, names):
    reader = opened(csv, f"{header}\nNorth,1,2,3,4\nSouth,5,6,7,9\n", **options)
    assert ("|".join(reader.schema.names), len(read(csv, **options)[0])) == (names, 2)


@pytest.mark.parametrize("name", ["a.dat", "a.txt", "export", "a.xls", "a.20250301"])
def test_a_delimited_file_may_have_any_ending(tmp_path, name):
    assert read(tmp_path / name, "id\tname\n1\tZoé\n2\tBo\n") == (ROWS, [])
    with pytest.raises(Refused, match="text with no columns"):
        read(tmp_path / name, "Read me\nThe files come daily.\n")


def test_a_value_of_many_lines_and_megabytes(csv):
    long = "some words\n" * 500_000
    assert read(csv, f'a,b\n1,"{long}"\n2,x\n') == ([{"a": "1", "b": long}, {"a": "2", "b": "x"}], [])


def test_a_line_with_a_damaged_character_is_held(csv):
    assert read(csv, "id,name\n1,Zoé\n".encode() + b"9,\xff\n2,Bo\n") == (ROWS, [(3, r"9,\xff")])


@pytest.mark.parametrize(("name", "encoding"), [("Dvořák", "cp1250"), ("Peña", "cp1252"), ("山田表", "shift_jis")])
def test_an_encoding_is_never_guessed(csv, name, encoding):
    [chunk] = opened(csv, f"id,name\n1,{name}\n2,Bo\n".encode(encoding)).chunks()
    assert (chunk.rows["id"].to_pylist(), "encoding=" in chunk.bad_lines[0].reason) == (["2"], True)
    assert read(csv, encoding=encoding)[0][0]["name"] == name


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
