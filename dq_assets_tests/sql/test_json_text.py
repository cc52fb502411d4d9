"""Where reading JSON is meant to differ from Spark, and so has no recorded answer."""

from decimal import Decimal

import pyarrow as pa
import pytest

from dq_assets_tests.sql.engines import catalog_in, query_result


def result_of(expression, text):
    with catalog_in("UTC", tables={"t": pa.table({"raw": [text]})}) as catalog:
        return query_result(catalog, f"SELECT {expression} FROM t")


def value_of(expression, text):
    return result_of(expression, text).rows[0][0].as_py()


@pytest.mark.parametrize("number", ["5.00", "1e2", "-0.00001", "12345678901234567890.123456789"])
@pytest.mark.parametrize("quote", ['"', "'"])
def test_a_number_keeps_the_digits_that_it_was_written_with(number, quote):
    picked = (
        "array(get_json_object(raw, '$.a[0]'), get_json_object(raw, '$.a[*]'), from_json(raw, 'a ARRAY<STRING>').a[0])"
    )
    assert value_of(picked, f"{{{quote}a{quote}: [{number}]}}") == [number] * 3


def test_a_value_of_another_type_than_the_schemas_raises():
    assert '{"a": "1"} does not fit the schema' in result_of("from_json(raw, 'a INT')", '{"a": "1"}').error


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("raw:store.price::decimal(10, 2)", Decimal("8.95")),
        ("raw:STORE.Price", "8.95"),
        ("raw:['STORE']", None),
        ("raw:store", '{"price":8.95,"tags":["a",null]}'),
        ("raw:store.tags[0]", "a"),
        ("raw:store.tags[1]", None),
        ("raw:`zip code`", "94025"),
        ("raw:store.tags[*]", '["a",null]'),
        ("raw:store[*]", None),
        ("""'{"a": [{"B": 1.50}, {}, 3]}':a[*].b""", "[1.50,null,null]"),
        ("'[[1, 2]]':[*][1]", "[2]"),
    ],
)
def test_a_colon_picks_text_from_json_text(expression, expected):
    assert value_of(expression, '{"store": {"price": 8.95, "tags": ["a", null]}, "Zip Code": "94025"}') == expected
