"""The rows on which conditions are compared with Spark. A short column repeats, so that its pairs with others vary."""

from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import cycle, islice

import pyarrow as pa

NAN, INF = float("nan"), float("inf")
HEIGHT = 60

TEXTS = [
    *("abc", "ABC", "", " ", " abc ", "abc\n", "abc\r\n", "a\nc", "a\rc", "a\u2028c", "\tabc", "a\x0bc", "\u00a0abc"),
    *("a_c", "a%c", "a\\c", "a.c", "it's", 'say "hi"', "a,b,,c,", "a b  c", "hello wORLD-x o'neil", "abcabc", "ab"),
    *("é", "e\u0301", "É", "straße", "İstanbul", "ΟΔΟΣ", "\u212a", "日本語", "😀a", "ﬁn", "123", "123\n", "١٢٣", "007"),
    *("A1-22", "a@b.co", "x=1,y=2", "null", "a", "aaa", "Robert", "a+b%20c", "YWJj", "\u3000", None),
]
NUMBERS = [
    *("0", "1", "-1", "+5", "007", " 12 ", "\t3\n", "1.5", "-1.5", "2.5", "1.", ".5", "1.0", "1e3", "1E-2", "0x1F"),
    *("1_000", "1,000", "", " ", "abc", "NaN", "nan", "Infinity", "-inf", "1d", "2.5f", "1L", "127", "128", "-0"),
    *("2147483647", "2147483648", "9223372036854775807", "9223372036854775808", "99.995", "1e400", "١٢", "\u00a01"),
    *("- 1", "\x0b4", "12.345", None),
]
DAYS = [
    *("2024-03-10", "2024-3-1", "2024-02-29", "2023-02-29", "2024-13-01", "2024", "2024-03", " 2024-03-10 ", ""),
    *("2024-03-10 12:34:56", "2024-03-10T12:34:56", "2024-03-10T23:30:00Z", "2024-03-10T23:30:00-05:00", "abc"),
    *("2024-03-10 12:34:56.789", "2024-03-10 12:34:56.1234567", "2024-03-10 12:34", "2024-03-10 12", "2024-03-10T"),
    *("2024-03-10 24:00:00", "2024-03-10 25:00:00", "2024-03-10 junk", "2024-03-10 1:2:3", "2024-03-10 23:59:60"),
    *("2024-03-10 12:00:00 UTC", "2024-03-10 12:00:00 Asia/Tokyo", "2024-03-10 12:00:00 +0200", "2024/03/10"),
    *("10/03/2024", "1/3/2024", "31/02/2024", "10/03/24", "20240310", "24-03-10", "0001-01-01", "9999-12-31"),
    *("infinity", "epoch", "10 Mar 2024", "10 March 2024", "10 MAR 2024", "10/03/2024 ", "2024-03-10\n", None),
    *("2024-03-10T12:00+02:00", "2024-03-10 12:00:00+2", "2024-03-10 12:00:00 PST", "2024-03-10 12:00:00 Mars/Base"),
    *("2024-03-10T12:00:00.5+05:30", "2024-03-10 02:30:00", "2024-03-10Z", "2024-03-10  12:00:00", "2024-03-00"),
]
JSONS = [
    *('{"a": 1}', '{"a": "x", "b": [1, 2]}', '{"a": null}', '{"a": {"b": 2}}', '{"A": 1}', '{"a": 1.50}', "{}", "[]"),
    *('{"a": true}', "[1, 2, 3]", '[{"a": 1}]', '{"a": 1,}', "[1,]", '{"a": NaN}', "1", '"a"', "null", "", "abc"),
    *('{"a": "\\u00e9"}', '{"a b": 1}', '{"a": 12345678901234567890}', ' {"a": 2}\n', '{"a": 1', '{"b": []}', None),
    *('{"a": ""}', '{"a": [1, {"b": "c"}]}', "[01]", "1, 2", "1] [2", '["a,]", "nan"]'),
]
CONTACTS = [
    *("ann@example.com", "a.b+c@sub.example.co", "ann@example.com\n", "a..b@example.com", "a@b", "é@example.com", ""),
    *("192.0.2.1", "192.0.2.01", "256.0.0.1", "192.0.2.1\n", "::", "::1", "2001:db8::1", "1::2::3", "::ffff:192.0.2.1"),
    *("1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7::", "1:2:3:4:5:6:7::8", "https://example.com", "http://example.com/a b"),
    *("https://u:p@example.com:8080/a/b?x=1&y=2#top", "example.com", "http://[2001:db8::1]/", "http://", "DE", "de"),
    *("123e4567-e89b-12d3-a456-426614174000", "123E4567-E89B-12D3-A456-426614174000\n", "DEU", "UK", "EUR", None),
]


def _decimals(*texts):
    return [text and Decimal(text) for text in texts]


def _instants(*texts):
    return [text and datetime.fromisoformat(text).replace(tzinfo=UTC) for text in texts]


def _dates(*texts):
    return [text and date.fromisoformat(text) for text in texts]


_COLUMNS = {
    "s": (pa.string(), TEXTS),
    "t": (pa.string(), ["abc", "a", "", "b", None, "c", "é", " "]),
    "num": (pa.string(), NUMBERS),
    "txt_day": (pa.string(), DAYS),
    "flag": (pa.string(), ["true", "FALSE", "t", "y", "Yes", "no", "n", "1", "0", " true ", "2", "on", "", None]),
    "js": (pa.string(), JSONS),
    "contact": (pa.string(), CONTACTS),
    "i": (pa.int32(), [0, 1, -1, 2, 7, -7, 15, 25, 100, 128, 65, 2**31 - 1, -(2**31), 20240310, 16777217, -15, None]),
    "k": (pa.int32(), [1, 0, -1, 2, 3, -2, None, 5, -5, 2, 40]),
    "tiny": (pa.int8(), [0, 1, -1, 127, -128, 100, None]),
    "big": (pa.int64(), [0, 1, -1, 7, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 1710074096, -86401, 1000, 255, None]),
    "d": (
        pa.float64(),
        [
            *(0.0, -0.0, 1.0, -1.0, 0.5, 1.5, 2.5, -2.5, 0.1, 1.005, 100.0, 1e7, 1e-4, 1e20, 1e308, 2.0**53),
            *(NAN, INF, -INF, 123456789.125, 2147483647.5, 0.285, None),
        ],
    ),
    "e": (pa.float64(), [1.0, 0.0, NAN, -0.0, 2.0, None, INF, -0.5, 0.2]),
    "f": (pa.float32(), [0.1, 1.5, 0.0, NAN, 16777216.0, -2.5, 1.1, None]),
    "amount": (
        pa.decimal128(12, 2),
        _decimals("0", "1", "-1", "0.10", "0.5", "1.5", "2.5", "-2.5", "19.99", "100", "9999999999.99", "0.05", None),
    ),
    "rate": (pa.decimal128(10, 4), _decimals("0", "0.1", "1", "0.3333", "-0.125", "999999.9999", None)),
    "wide": (pa.decimal128(38, 18), _decimals("0", "1.5", "-1e-18", "12345678901234567890.123456789", "100", None)),
    "b": (pa.bool_(), [True, False, None]),
    "c": (pa.bool_(), [True, True, True, False, False, False, None, None, None]),
    "dt": (
        pa.date32(),
        _dates(
            *("2024-03-10", "2024-02-29", "2024-01-31", "2023-12-31", "2021-01-03", "2024-12-30", "1970-01-01"),
            *("1969-12-31", "1900-02-28", "2023-02-28", "2024-04-30", "2999-01-01", None),
        ),
    ),
    "due": (pa.date32(), _dates("2024-03-10", "2024-03-31", "2023-02-28", "2024-01-01", None)),
    "ts": (
        pa.timestamp("us", "UTC"),
        _instants(
            *("2024-03-10", "2024-03-10 12:34:56.789", "2024-02-29 23:59:59.999999", "1970-01-01", "2024-01-31 06:00"),
            *("1969-12-31 23:59:59.5", "2023-12-31 23:30", "2024-11-03 05:30", "2999-01-01", "2024-03-09 13:00", None),
        ),
    ),
    "seen": (pa.timestamp("us", "UTC"), _instants("2024-03-10 12:00", "2024-03-11", "2023-02-28 18:00:01", None)),
    "arr": (pa.list_(pa.int32()), [[1, 2, 3], [], [None], [1, None], [3, 1, 1, 2], [7], [2, None, 0], None]),
    "other": (pa.list_(pa.int32()), [[1, 2, 3], [1], [], [None, 7], None]),
    "tags": (pa.list_(pa.string()), [["a", "b"], [], ["a", None], [""], ["B", "a", "a"], ["abc"], None]),
    "m": (pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", 2)], [], [("a", None)], [("A", 1)], [("b", 0)], None]),
    "st": (
        pa.struct([("x", pa.int32()), ("y", pa.string())]),
        [{"x": 1, "y": "a"}, {"x": None, "y": "2"}, {"x": None, "y": None}, {"x": -1, "y": "b"}, None],
    ),
    "bytes": (pa.binary(), [b"abc", b"", b"\x00\x01", "é".encode(), None]),
}
ROWS = pa.table({name: pa.array(islice(cycle(values), HEIGHT), dtype) for name, (dtype, values) in _COLUMNS.items()})
