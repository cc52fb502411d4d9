import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_assets.sources import text_lines
from dq_assets.sources.csv_files import open_csv
from dq_assets.sources.json_files import open_jsonl
from dq_assets.spec.tables import Files


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    chunks = list((open_csv if path.suffix == ".csv" else open_jsonl)(path, Files("", **options)).chunks())
    bad = [(line.number, line.text) for chunk in chunks for line in chunk.bad_lines]
    return [row for chunk in chunks for row in chunk.rows.to_pylist()], bad


def test_csv_spectrum(public_data):
    files = sorted((public_data / "csv-spectrum/csvs").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        expected = json.loads((public_data / "csv-spectrum/json" / f"{file.stem}.json").read_bytes())
        assert read(file) == ([{key: value or None for key, value in row.items()} for row in expected], [])


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(st.just("k"), *[st.text('a,;" \r\n\té\ufeff', max_size=5)] * 2), max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(1, 40),
)
def test_what_a_csv_writer_wrote_is_read_back_whatever_the_block_size(
    tmp_path_factory, rows, delimiter, quoting, block
):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("a", "b", "c"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_lines, "_BLOCK", block)
        found = read(tmp_path_factory.getbasetemp() / "written.csv", text.getvalue())
    assert found == ([dict(zip("abc", [value or None for value in row], strict=True)) for row in rows], [])


@pytest.mark.parametrize("bad", ['2,"open', '2,"closed"late', "2,x,", "2"])
def test_a_malformed_line_costs_only_itself(tmp_path, bad):
    rows, held = read(tmp_path / "a.csv", f'a,b\n1,5" nail\r\n{bad}\n\n3,"x"\r4,y')
    assert (rows, held) == ([{"a": "1", "b": '5" nail'}, {"a": "3", "b": "x"}, {"a": "4", "b": "y"}], [(3, bad)])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b\né,2\n".encode("utf-8-sig"), {}),
        ("a\tb\r\né\t2\r\n".encode("utf-16"), {}),
        ("sep=;\n a ; b\né;2\n;\n", {}),
        ("a~b\né~2\n".encode("cp1252"), {"encoding": "cp1252", "delimiter": "~"}),
    ],
)
def test_csv_dialects(tmp_path, content, options):
    assert read(tmp_path / "a.csv", content, **options) == ([{"a": "é", "b": "2"}], [])


def test_a_space_after_every_delimiter_is_no_part_of_the_values(tmp_path):
    rows, held = read(tmp_path / "a.csv", 'a, "b", c\n1, "x, \n y", z\n2,"w",\n3\n')
    assert (rows, held) == ([{"a": "1", "b": "x, \n y", "c": "z"}, {"a": "2", "b": "w", "c": None}], [(5, "3")])
    assert read(tmp_path / "a.csv", '"a","b"\n"1", x\n') == ([{"a": "1", "b": " x"}], [])


def test_json_values_keep_every_digit(tmp_path):
    line = r'{"big": 12345678901234567.89, "z": 1.10, "s": "0\"1 2", "t": true, "n": null, '
    line += '"a/b": {"x": [1.50, "2"]}, "e": ""}'
    expected = {"big": "12345678901234567.89", "z": "1.10", "s": '0"1 2', "t": "true", "n": None, "e": ""}
    assert read(tmp_path / "a.jsonl", line) == ([{**expected, "a/b": '{"x":[1.50,"2"]}'}], [])


@settings(max_examples=30)
@given(st.lists(st.from_regex(r"-?(0|[1-9][0-9]{0,22})(\.[0-9]{1,18})?([eE][+-]?[0-9])?", fullmatch=True), min_size=30))
def test_a_json_number_is_kept_as_written(tmp_path_factory, numbers):
    lines = "".join(f'{{"n": {number}}}\n{{"n":[{number}]}}\n' for number in numbers)
    rows, _ = read(tmp_path_factory.getbasetemp() / "numbers.jsonl", lines)
    assert [row["n"] for row in rows] == [text for number in numbers for text in (number, f"[{number}]")]


def test_json_lines_with_no_key_at_all_are_held(tmp_path):
    assert read(tmp_path / "a.jsonl", "{}\n") == ([], [(1, "{}")])


def test_a_json_line_that_is_no_row_is_held(tmp_path):
    lines = ['{"a": 1}', '{"a": ', "", "[1]", '{"a": 1, "a": 2}', '{"A": -2e5, "b": 3}']
    rows, held = read(tmp_path / "a.jsonl", "\n".join(lines))
    assert rows == [{"a": "1", "b": None}, {"a": "-2e5", "b": "3"}]
    assert held == [(2, lines[1]), (4, lines[3]), (5, lines[4])]
