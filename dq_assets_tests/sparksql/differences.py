"""The conditions of the corpus that do not agree with Spark on every row: those refused, and those meant to differ."""

from collections.abc import Callable
from dataclasses import dataclass

from dq_assets.errors import DqError
from dq_assets_tests.sparksql.awkward import ROWS
from dq_assets_tests.sparksql.corpus import described
from dq_assets_tests.sparksql.real_spark import REFUSED

_REFUSALS = {
    "lookahead": ["s RLIKE '^(?!abc)'", "s RLIKE 'a(?=b)'"],
    "lookbehind": ["s RLIKE '(?<=a)b'"],
    "backreference": [r"s RLIKE r'(a)\1'"],
    "possessive": ["s RLIKE 'a++'"],
    "atomic group": ["s RLIKE '(?>a)b'"],
    "inside [...]": ["s RLIKE '[a-z&&[^b]]'", "s RLIKE '^[[:alpha:]]+$'"],
    "the flag": ["s RLIKE '(?m)^c$'", "s RLIKE '(?x) a b'"],
    "at most 1000 times": ["s RLIKE 'a{1,2000}'"],
    "missing )": ["s RLIKE '(a'"],
    "vary by row": ["s RLIKE t"],
    "no group 1": ["regexp_extract(s, '[a-z]+') = ''"],
    "match no characters": ["regexp_replace(s, 'a*', 'x') = 'xx'"],
    "a limit on the parts": ["size(split(s, ',', 2)) = 2"],
    "puts arrays in order": ["arr < other"],
    'the unit "DAY"': ["trunc(dt, 'DAY') IS NULL"],
    "options to to_json": ["to_json(st, map('ignoreNullFields', 'false')) = '{}'"],
    "another meaning": [
        *("hash(s) % 2 = 0", "url_encode(s) = s", "url_decode(s) = s", "typeof(i) = 'int'"),
        *("ts + make_interval(0, 0, 0, k) > seen", "convert_timezone('Europe/Brussels', ts) > seen"),
    ],
    "not a function that a rule may use": [
        *("try_mod(i, k) IS NULL", "expm1(e) > 1", "format_number(amount, 1) = '1.5'", "crc32(s) > 0"),
        *("xxhash64(s) > 0", "conv(num, 10, 2) = '111'", "try_to_number(num, '999') IS NULL", "luhn_check(num)"),
        *("mask(s) = 'xxx'", "array_repeat(t, k) = tags", "try_parse_json(js) IS NOT NULL"),
    ],
    "that part another way": [
        *("width_bucket(d, 0, 10, 5) = 1", "soundex(s) = 'R163'", "elt(k, 'a', 'b') = 'b'"),
        *("sha2(s, 512) LIKE 'dd%'", "parse_url(contact, 'HOST') = 'example.com'", "to_number(num, '999') = 7"),
        *("to_char(amount, '99.99') = '19.99'", "s COLLATE UTF8_LCASE = 'abc'", "str_to_map(s, ',', '=')['x'] = '1'"),
        "zip_with(arr, other, (x, y) -> x + y) = array(2, 4, 6)",
    ],
    "DAY TO SECOND is not supported": ["ts + INTERVAL '1 02:00:00' DAY TO SECOND > seen"],
    "No function matches": ["substring(bytes, 1, 1) = X'61'"],
}
REFUSALS = {condition: words for words, conditions in _REFUSALS.items() for condition in conditions}
"""For each condition that is refused before any row is read, words that the error must have."""


@dataclass(frozen=True)
class Difference:
    reason: str
    conditions: list[str]
    may_differ: Callable[[dict, str, str], bool]
    """Given the row, Spark's letter and ours. On every other row the conditions must agree."""


def _is_unanswered(ours: str) -> bool:
    return ours in "?!"


DIFFERENCES = [
    Difference(
        "Beside an integer, text may have a fraction or an exponent. Spark would want an integer, and raise.",
        [
            *("num > 1", "num = 7", "num IN (1, 7)", "num BETWEEN 1 AND 10", "num = i", "num + 1 > 2"),
            "coalesce(num, 0) > 1",
        ],
        lambda row, spark, ours: spark == "!" or (_is_unanswered(ours) and len(row["num"]) > 13),
    ),
    Difference(
        "Arithmetic on text takes only a plain number that a double holds, so that no digit is lost unasked.",
        ["num * 1.5 > 2", "abs(num) > 1", "round(num) = 2"],
        lambda row, spark, ours: _is_unanswered(ours) and (len(row["num"]) > 13 or row["num"][-1] in "df"),
    ),
    Difference(
        "Digits are 0 to 9. Spark reads those of other scripts too, though only for a decimal.",
        [
            *("try_cast(num AS DECIMAL(4,2)) IS NOT NULL", "CAST(num AS DECIMAL(10,2)) = 12.35"),
            *("CAST(num AS DECIMAL) = 2", "decimal(num) = 2"),
        ],
        lambda row, spark, ours: row["num"] == "١٢",
    ),
    Difference(
        "DuckDB divides decimals as doubles, and raises beyond 38 digits where Spark drops decimal places.",
        ["amount / 3 * 3 = amount", "wide * rate > 0.1"],
        lambda row, spark, ours: (spark, ours) == ("F", "T") or (_is_unanswered(ours) and row["wide"] > 10**16),
    ),
    Difference(
        "A year has four digits, so that a number such as 45000 is no date.",
        ["try_cast(concat(abs(k), '5000') AS DATE) IS NULL", "from_unixtime(big) > '2024'"],
        lambda row, spark, ours: (spark, ours) == ("F", "T") or (_is_unanswered(ours) and abs(row["big"]) > 10**12),
    ),
    Difference(
        "One date less another is also a number of days. Spark has only an interval, and refuses this.",
        ["due - dt > 30"],
        lambda row, spark, ours: (
            ours == "T" if row["due"] and row["dt"] and (row["due"] - row["dt"]).days > 30 else ours != "T"
        ),
    ),
    Difference(
        "from_json raises for a value of another type, which Spark would turn to NULL in silence.",
        [
            *("from_json(js, 'a INT').a IS NULL", "from_json(js, 'a STRING').a = '1'"),
            *("size(from_json(js, 'ARRAY<INT>')) = 3", "from_json(js, 'b ARRAY<STRING>').b[0] = '1'"),
        ],
        lambda row, spark, ours: spark in "T-" and _is_unanswered(ours),
    ),
    Difference(
        "A path with [*] always gives an array. Spark unwraps one that has a single item.",
        ["get_json_object(js, '$[*].a') = '1'"],
        lambda row, spark, ours: row["js"] == '[{"a": 1}]',
    ),
    Difference(
        "JSON is standard JSON. Spark also reads single quotes.",
        ["""get_json_object(replace(js, '"', "'"), '$.a') IS NULL"""],
        lambda row, spark, ours: (spark, ours) == ("F", "T"),
    ),
]
DIFFERING = {condition: difference for difference in DIFFERENCES for condition in difference.conditions}


def faults(condition: str, spark: str, ours: str | DqError) -> list[str]:
    """What is wrong with our letters for a condition. Our ? stands for either NULL or an error."""
    if condition in REFUSALS or isinstance(ours, DqError):
        is_expected = isinstance(ours, DqError) and REFUSALS.get(condition, "\0") in str(ours)
        return [] if is_expected else [f"{condition}: expected {REFUSALS.get(condition, 'an answer')}, got {ours}"]
    difference = DIFFERING.get(condition)
    letters = "r" * len(ours) if spark == REFUSED else spark
    return [
        described(condition, at, theirs, mine)
        for at, (theirs, mine) in enumerate(zip(letters, ours, strict=True))
        if not is_same(theirs, mine) and not (difference and difference.may_differ(_ROWS[at], theirs, mine))
    ]


def is_same(spark: str, ours: str) -> bool:
    return spark == ours or (ours == "?" and spark in "-!")


_ROWS = ROWS.to_pylist()
