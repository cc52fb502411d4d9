import json
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_assets.errors import Refused
from dq_assets.sources.files import text_lines
from dq_assets_tests.sources.files import opened, read


@pytest.mark.parametrize("shape", ["%s", "[%s]", "[\n%s\n]\n"])
def test_values_keep_every_digit(tmp_path, shape):
    line = r'{"big": 12345678901234567.89, "z": 1.10, "s": "0\"1 2", "t": true, "n": null, '
    line += '"a/b": {"x": [1.50, "2"]}, "e": ""}'
    expected = {"big": "12345678901234567.89", "z": "1.10", "s": '0"1 2', "t": "true", "n": None, "e": ""}
    assert read(tmp_path / "a.json", shape % line) == ([{**expected, "a/b": '{"x":[1.50,"2"]}'}], [])


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(st.from_regex(r"-?(0|[1-9][0-9]{0,22})(\.[0-9]{1,18})?([eE][+-]?[0-9])?", fullmatch=True), min_size=30))
def test_a_number_is_kept_as_written(tmp_path_factory, numbers):
    lines = "".join(f'{{"n": {number}}}\n{{"n":[{number}]}}\n' for number in numbers)
    rows, _ = read(tmp_path_factory.getbasetemp() / "numbers.jsonl", lines)
    assert [row["n"] for row in rows] == [text for number in numbers for text in (number, f"[{number}]")]


@settings(max_examples=60)
@given(
    values=st.lists(st.text('[]{},"\\:é\n ', max_size=6), min_size=1, max_size=6),
    indent=st.sampled_from([None, 1]),
    in_array=st.booleans(),
    block=st.integers(4, 60),
)
def test_a_document_is_cut_into_its_records_whatever_the_block_size(tmp_path_factory, values, indent, in_array, block):
    rows = [{"a": value, "b": [value, {}]} for value in values]
    text = json.dumps(rows, indent=indent) if in_array else "\n".join(json.dumps(row, indent=indent) for row in rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_lines, "_BLOCK", block)
        found, held = read(tmp_path_factory.getbasetemp() / "document.json", text)
    assert ([{**row, "b": json.loads(row["b"])} for row in found], held) == (rows, [])


def test_an_item_that_is_no_row_is_held_with_its_line(tmp_path):
    reader = opened(tmp_path / "a.json", '[\n {"a": 1},\n 5,\n {"a":\n  oops},\n {"a": 2},\n]')
    [chunk] = reader.chunks()
    assert (chunk.rows["a"].to_pylist(), chunk.lines.to_pylist()) == (["1", "2"], [2, 6])
    assert [(line.number, line.text) for line in chunk.bad_lines] == [(3, "5"), (4, '{"a":\n  oops}')]


def test_a_line_that_is_no_row_is_held(tmp_path):
    lines = ["[1]", '{"a": 1}', '{"a": ', "", "{}", '{"a": 1, "a": 2}', '{"A": -2e5, "b": 3}']
    rows, held = read(tmp_path / "a.jsonl", "\n".join(lines))
    assert rows == [{"a": "1", "b": None}, {"a": "-2e5", "b": "3"}]
    assert held == [(number, lines[number - 1]) for number in (1, 3, 5, 6)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"a": 1},\n{"a": 2}', "from line 2"),
        ('[{"a": 1},', "cut short"),
        ('{"a": 1', "cut short"),
        ('[{"a": 1}]]', "out of place"),
        ('[{"a": 1}] and more', "out of place"),
        ("[1, 2]", "not a JSON object"),
        ("Not found", "not valid JSON"),
        ('{"id": 1, "ID": 2}', '"id" and "ID"'),
        ('{"people": [{"a": 1}], "places": [{"b": 2}]}', '"people", "places".*records='),
        ('{"errors": [{"n": 429}]}', "a reply with an error"),
        ('{"status": "error", "code": 429, "message": "Too many requests"}', "a reply with an error"),
        ('{"count": 0, "data": null}', "no records"),
        ('[{"page": 1, "pages": 1}, [{"n": 1}, {"n": 2}]]', "array"),
    ],
)
def test_a_document_that_is_refused(tmp_path, content, cause):
    with pytest.raises(Refused, match=cause):
        read(tmp_path / "a.json", content)


def test_a_line_with_one_key_in_two_spellings_is_held_alone(tmp_path):
    assert read(tmp_path / "a.jsonl", '{"id": 1}\n{"id": 2, "Id": 3}\n') == ([{"id": "1"}], [(2, '{"id": 2, "Id": 3}')])


@pytest.mark.parametrize("block", [5, 1 << 20])
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("envelope", "path"),
    [
        ('{"type": "FeatureCollection", "bbox": [1, 2], "features": %s}', "features"),
        ('{"request_id": "a]", "links": [{"rel": "next"}], "data": %s, "next": null}', "data"),
        ('{"exported": "today", "customers": %s}', "customers"),
        ('{"total_count": 2, "items": %s}', "items"),
        ('{"ok": true, "result": {"fields": [{"id": "n"}], "records": %s}}', "result.records"),
    ],
)
def test_the_records_inside_an_envelope(tmp_path, monkeypatch, envelope, path, indent, block):
    monkeypatch.setattr(text_lines, "_BLOCK", block)
    records = [{"n": "1", "tags": [{"a": "["}]}, {"n": "2", "tags": []}]
    reader = opened(tmp_path / "a.json", json.dumps(json.loads(envelope % json.dumps(records)), indent=indent))
    rows, held = read(tmp_path / "a.json")
    assert ([{**row, "tags": json.loads(row["tags"])} for row in rows], held) == (records, [])
    assert reader.details["records"] == path and envelope.split('"')[1] in reader.details["titles"][0]
    assert len(read(tmp_path / "a.json", records="")[0]) == 1


@pytest.mark.parametrize(
    "record", ['{"id": 7, "payments": %s}', '{"buyer": "Ann", "items": %s}', '{"orderId": 7, "parcels": %s}']
)
def test_an_object_with_parts_is_one_record_unless_told(tmp_path, record):
    assert len(read(tmp_path / "a.json", record % '[{"n": 1}, {"n": 2}]')[0]) == 1
    assert read(tmp_path / "a.json", records=record.split('"')[-2])[0][1] == {record.split('"')[1]: ANY, "n": "2"}
    with pytest.raises(Refused, match='no array at records="rows"'):
        read(tmp_path / "a.json", records="rows")


def test_what_an_envelope_says_of_its_records_is_in_each(tmp_path):
    content = '{"page": 1, "payer": "A\\\\n", "n": 1.50, "payments": [{"n": 1}, {"n": 2}]}'
    for known in ((), ("payer", "outer_n", "n")):
        rows, _ = read(tmp_path / "a.json", content, known=known)
        assert rows == [{"payer": "A\\n", "outer_n": "1.50", "n": n} for n in "12"]


def test_an_object_beside_the_records_gives_columns(tmp_path):
    content = '{"account": {"iban": "DE1"}, "country": "DE", "paging": {"after": "x"}, "data": [{"n": 1}]}'
    assert read(tmp_path / "a.json", content)[0] == [{"account_iban": "DE1", "country": "DE", "n": "1"}]


def test_a_record_of_an_error_is_a_row(tmp_path):
    assert read(tmp_path / "a.json", '{"host": "a", "error": "disk"}')[0] == [{"host": "a", "error": "disk"}]


def test_what_is_no_envelope_of_the_tables_records(tmp_path):
    with pytest.raises(Refused, match='each of "data", "refunds"'):
        read(tmp_path / "a.json", '{"data": [{"n": 1}], "refunds": [{"n": 2}]}')
    assert len(read(tmp_path / "a.json", '{"n": 3, "results": [{"n": 1}, {"n": 2}]}', known=["n"])[0]) == 1


def test_an_envelope_with_no_records(tmp_path):
    assert read(tmp_path / "a.json", '{"count": 0, "data": []}') == ([], [])
    assert read(tmp_path / "a.json", '{"count": 0, "customers": []}', known=["n"]) == ([], [])
    assert read(tmp_path / "a.json", '{"title": "x", "likes": []}')[0] == [{"title": "x", "likes": "[]"}]


def test_a_record_of_a_document_that_does_not_decode_is_held(tmp_path):
    content = '{"data": [\n{"a": "é"},\n{"a": "b"}]}'.encode("cp1252")
    assert read(tmp_path / "a.json", content) == ([{"a": "b"}], [(2, r'{"a": "\xe9"}')])


def test_an_empty_array_has_no_rows(tmp_path):
    assert read(tmp_path / "a.json", "[ ]\n") == ([], [])


def test_nested_values_are_reachable_from_sql_with_every_digit(shop):
    query = """
        SELECT get_json_object(buyer, '$.card.limit') AS most, get_json_object(items, '$[*].price') AS prices,
               item.sku, item.price, item.tags[0] AS tag, from_json(buyer, 'MAP<STRING, STRING>')['card'] AS card
        FROM bronze.t LATERAL VIEW explode(from_json(items, 'ARRAY<STRUCT<sku: STRING, price: DECIMAL(20,2),
            tags: ARRAY<STRING>>>')) AS item"""
    shop.silver(query=query)
    items = '[{"sku": "007", "price": 12345678901234567.89, "tags": ["a", 1]}, {"sku": 1.50}]'
    shop.write("landing/a.json", f'{{"buyer": {{"card": {{"limit": 0.10}}}}, "items": {items}}}')
    shop.update()
    first, second = shop.rows("silver.t", "sku price tag most prices card")
    assert list(map(str, first[:3])) == ["007", "12345678901234567.89", "a"] and second[:3] == ("1.50", None, None)
    assert first[3:] == ("0.10", "12345678901234567.89", '{"limit":0.10}')
    shop.write("landing/b.json", '{"items": [{"sku": "a", "price": 1}, {"price": "free"}]}')
    shop.update()
    assert shop.held("_source_file _failed_rules") == [("landing/b.json", ["query_conversions"])]


def test_an_object_on_a_line_of_its_own_inside_a_document_is_no_row(tmp_path):
    assert read(tmp_path / "a.json", '{"id":1,"buyer":\n{"n":"x"}\n}') == ([{"id": "1", "buyer": '{"n":"x"}'}], [])
