"""Totals, footnotes and other rows that are no data."""

import pytest

from dq_assets.sources.files import text_lines
from dq_assets_tests.sources.files import read


def held(tmp_path, lines, **options):
    return [text for _, text in read(tmp_path / "a.csv", lines.replace(" / ", "\n") + "\n", **options)[1]]


@pytest.mark.parametrize(
    ("table", "others"),
    [
        ("id,n / 1,10 / 2,20 / 3,30", ",60"),
        ("id;n / 1;10 / 2;20 / 3;30", "Gesamtergebnis;60"),
        ("shop;n / a;10 / b;20 / c;30", "合計;60"),
        ("shop;n / a;1.234,56 / b;-200,10", "Razem;1.034,46"),
        ('shop,n,mean / a,"$1,000.50",4 / b,$7.25,5 / c,($2.00),9', 'Yhteensä,"$1,005.75",6'),
        ("day,text,n / 2025-03-01,a,12.50 / 2025-03-02,b,7.25", ",,19.75"),
        ("shop,n / a,12340 / b,5000 / c,7000 / d,100", "All,24441"),
        ("id,name,n / 1,a,5 / 2,b,7 / 3,c,1", ",Toplam,13 / ,Ortalama,4.33"),
        ("day;text;n;unit / 1.3.2025;a;5;EUR", "Subtotal;;5; / ;Summe;5;EUR / Source: ERP;;;"),
        ("region,n / North,5 / South,7", "* provisional figures, / Census office,"),
        ("id,name,n / 1,a,5 / 2,b,7", "All figures are rounded,,"),
        ("day;text;n;unit;code / 1.3.2025;a;5;EUR;x / 2.3.2025;b;6;EUR;y", "Kontostand;;500;EUR;"),
        ("day;value;text;n / 1.3.2025;1.3.2025;a;5 / 2.3.2025;2.3.2025;b;6", "Kontostand;31.03.2025;;500"),
        ("name,n / a,10.57 / b,11.25 / c,17.10", "Suma,38.92 / Count,3"),
        ("name,n / a,10.57 / b,11.25 / c,17.10", "Total,38.92 / Grand Total,38.92"),
        ("name;a;b / x;10;15 / y;20;25 / z;93;7", "Netto;123;47 / MwSt;23,37;8,93 / Brutto;146,37;55,93"),
        ("land;n;share / a;13435,1;46,0 / b;3782,2;12,9 / c;691,7;2,4 / d;11339,3;38,8", "Bund;29248,2;100,0"),
        ("page,views,visits / /a,120,98 / /b,64,51 / /c,8,7", ",241,190"),
        ("day,text,n / 2025-03-03,Pay,2500.00 / 2025-03-15,Rent,-1200.00", ",Closing balance,2754.33"),
        ("day,text,n / 2025-03-03,Pay,2500.00 / 2025-03-15,Rent,-1200.00", "2025-03-31,Ending Balance,99.00"),
        ("kind,name,n / On,a,204 / On,b,310", "Total: Ads,--,514 / Total: Account,--,714 / Total: Search,--,204"),
        ("name,n / a,204 / b,310 / c,9", "Total (rounded),500"),
        ("name,n / a,204 / b,310 / c,9", "Summe,=SUM(B2:B4)"),
        ("day,text,n", "Keine Umsätze vorhanden,,"),
    ],
)
def test_the_rows_under_a_table(tmp_path, table, others):
    assert held(tmp_path, f"{table} / {others}") == others.split(" / ")
    assert held(tmp_path, f"{table} / {others}", hold_totals=False) == []


@pytest.mark.parametrize(
    "table",
    [
        "id,n / 1,10 / 2,20 / 3,30",
        "id,n / 1,10 / 2,20 / ,30",
        "name,n / a,10 / b,20 / c,30",
        "id,n / 1,10 / 2,20 / 3,30 / 4,60",
        "id,name,n / 1,a,10 / 2,b,20 / 3,c,30 / 4,,60",
        "day,text,n / 2025-03-01,a,10 / 2025-03-02,b,20 / 2025-03-03,c,30 / 2025-03-04,Transfer,60",
        "name,n / a,10 / b,20 / c,30 / a,60",
        "id,n / 1,10 / 2,20 / 3,35 / ,60",
        "name,city,n / Ann,Leeds,1 / Bo,York,5 / Cy Young,,",
        "id,n / 1,5 / x,",
        "name,a,b,c / Ann,4,2,3 / Bob,1,1,1 / Cy,0,3,2 / Di,2,1,3 / Ed,0,1,2 / Flo,1,2,2",
        "item,net,gross / a,19.99,23.79 / b,39.98,47.58 / c,59.97,71.37 / d,5.00,5.95",
        "name,a,b / Ann,n/a,unknown / Bo,1,2 / Cy,3,5",
    ],
)
def test_data_that_only_looks_so(tmp_path, table):
    assert held(tmp_path, table) == []


def test_totals_above_their_rows(tmp_path):
    assert held(tmp_path, "area,people / England,1530 / North,500 / South,700 / East,330") == ["England,1530"]


@pytest.mark.parametrize(
    "marked",
    [
        ["North,,30", "South,,12", ",,42"],
        ["North Ergebnis,x,30", "South Ergebnis,x,12", "Gesamtergebnis,x,42"],
    ],
)
def test_subtotals_in_any_language(tmp_path, marked):
    lines = ["region,shop,n", "North,a,10", "North,b,20", marked[0], "South,c,5", "South,d,7", *marked[1:]]
    assert held(tmp_path, " / ".join(lines)) == marked


@pytest.mark.parametrize(
    ("lines", "others"),
    [
        ("line,a,b / x,1200,1301 / y,690,720 / In,1890,2021 / p,431,457 / q,159,172 / Out,590,629", "In Out"),
        ("area,n,m / Wales,7,1 / England,2522,911 / N,1011,402 / S,1511,509 / Fife,913,84", "England"),
        ("area,n / Total,900 / N,x / S,511 / E,20", "Total"),
        ("id,name,n / --,----,--- / 1,a,5 / 2,b,7", "--"),
        ("area,sales,costs / ,2024,2024 / N,120,80 / S,5,7", ""),
        ("area,n / N,120 / S,221 /  / item,costs / Mug,80", "item Mug"),
        ("area,2023 / N,120 / S,221 /  / area,2024 / E,80", "area E"),
        ("area,a,b / N,1,2 / Women,, / area,a,b / N,5,6", "Women area"),
        ("day,who,why,n / 1.3.2025,a,x,5 / 2.3.2025,b,y,7 /  / 1.3.2025,,,100 / 9.3.2025,,,112", "1.3.2025 9.3.2025"),
        ("day,why,n / ,Alku,15 / 1.3.2025,a,25 / 2.3.2025,b,-12 / 3.3.2025,c,-4 / ,Loppu,24", " "),
        ("id,day,n,end / ,,,10 / 1,1.3.2025,5, / 2,2.3.2025,7, / 3,2.3.2025,1, / ,,,23", " "),
        (
            "who,id,n / A,, / ,1,120 / ,2,75 / Total for A,,195 / B,, / ,3,41 / Total for B,,41",
            "Total for A Total for B",
        ),
        (
            "of,q,n / N,31,1950.75 / a,20,1200.50 / b,11,750.25 / S,17,830.40 / a,9,410.10 / b,8,420.30 / x,1,1",
            "N S",
        ),
        ("Price,Close / Ticker,AAPL / Date, / 2025-03-27,223.85 / 2025-03-28,217.90", "Ticker Date"),
        ("day,n / ***,*** / 1.3.2025,5 / 2.3.2025,7 /  / ***,*** / Opening,Closing / 15,27", "*** *** Opening 15"),
    ],
)
def test_what_is_no_data_among_the_rows(tmp_path, lines, others):
    assert " ".join(text.split(",")[0] for text in held(tmp_path, lines)) == others and held(tmp_path, lines)
    assert set(held(tmp_path, lines, hold_totals=False)) <= {"area,a,b"}


@pytest.mark.parametrize("line", ["{},{},", '{}" wide,{}'])
def test_an_option_that_mends_the_rows_does_not_let_their_totals_in(shop, line):
    shop.ingest()
    shop.land(" / ".join(["name,n", *map(line.format, "abc", (10, 20, 35)), "Suma,65" + "," * line.endswith(",")]))
    shop.update()
    shop.ingest(trailing_delimiter=True, trust_quotes=True)
    shop.replay("bronze.t")
    assert shop.rows("bronze.t", "n") == ["10", "20", "35"]


def test_totals_count_a_line_that_is_held_itself(tmp_path):
    assert held(tmp_path, "id,n / 1,10 / 2,25,x / 3,30 / ,65") == ["2,25,x", ",65"]


def test_a_row_of_units_and_a_second_table(tmp_path):
    lines = "day,temp,wind / date,°C,m/s / 2025-03-01,5,7 / 2025-03-02,6,9"
    assert held(tmp_path, lines) == ["date,°C,m/s"]
    assert held(tmp_path, "id,n,m / 1,5,7 / 2,6,9 /  / year,low,high / 2024,1,9") == ["year,low,high", "2024,1,9"]


@pytest.mark.parametrize("label", ["", "Suma"])
@pytest.mark.parametrize("error", [0, 5000])
def test_the_totals_of_a_file_of_many_blocks(tmp_path, monkeypatch, label, error):
    monkeypatch.setattr(text_lines, "_BLOCK", 1 << 11)
    amounts = [at * 37 % 101 for at in range(2000)]
    last = f"{label},{sum(amounts) + error}"
    lines = " / ".join(["shop,n", *(f"s{at},{n}" for at, n in enumerate(amounts)), last])
    assert held(tmp_path, lines) == ([] if error else [last])
