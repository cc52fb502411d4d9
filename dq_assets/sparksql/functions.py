"""Spark functions that sqlglot does not know, or that it would hand to DuckDB with another meaning.

Each has its signature, and DuckDB SQL over the arguments a, b and c. An argument is cast to its type as in Spark,
except that ARRAY, MAP and BINARY choose among signatures. The result SAME has a's type, and ITEM that of its items.
"""

import re
from dataclasses import dataclass
from functools import cache

from sqlglot import exp

from dq_assets.sparksql.json_text import IS_JSON
from dq_assets.sparksql.templates import or_raise

_NAN = "CAST('nan' AS DOUBLE)"
_DISTINCT = "list_filter({0}, lambda _dq_v, _dq_i: list_position({0}, _dq_v) = _dq_i{1})"
_IN_B = "list_position(b, _dq_v) IS NOT NULL"
_BOTH = "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN {} END"
_HAS_NULL = "list_count({0}) < len({0})"
_PAD = "CASE WHEN c = '' THEN left(a, CASE WHEN b < 0 THEN 0 ELSE b END) ELSE {}(a, b, c) END"
_PARTS = "CASE WHEN b = '' THEN [a] ELSE string_split(a, b) END"
_BITS = "CASE typeof(a) WHEN 'BIGINT' THEN 64 ELSE 32 END"
_WRAPPED = "(((CAST(a AS HUGEINT) * (CAST(1 AS HUGEINT) << (b & ({1} - 1))) + {0}) & (2 * {0} - 1)) - {0})"
_SHIFTED = _WRAPPED.format(f"(CAST(1 AS HUGEINT) << ({_BITS} - 1))", _BITS)
_WRITTEN = "TRY_CAST(CAST(a AS VARCHAR) AS DECIMAL(38, 18))"
_TIE = f"abs({_WRITTEN} - trunc({_WRITTEN}, b)) * 2 = CAST('1e' || -b AS DECIMAL(38, 18))"
_EVEN = f"trunc({_WRITTEN}, b) % CAST('2e' || -b AS DECIMAL(38, 18)) = 0"
_BROUND = (
    f"CASE WHEN {_WRITTEN} IS NULL THEN a ELSE cast_to_type(CAST(CASE WHEN {_TIE} AND {_EVEN} "
    f"THEN trunc({_WRITTEN}, b) ELSE round({_WRITTEN}, b) END AS VARCHAR), a + 0) END"
)
_BASE64 = "regexp_replace(a, '[^A-Za-z0-9+/=]', '', 'g')"
_CLOCK = "(epoch_us({0}) - epoch_us(date_trunc('day', {0}))) // 1000000"
_MONTHS = (
    "12 * (year(a) - year(b)) + month(a) - month(b) + CASE WHEN day(a) = day(b) OR "
    "(last_day(a) = CAST(a AS DATE) AND last_day(b) = CAST(b AS DATE)) THEN 0 "
    f"ELSE ((day(a) - day(b)) * 86400 + {_CLOCK.format('a')} - {_CLOCK.format('b')}) / 2678400 END"
)

_NUMBERS = {
    "nanvl(DOUBLE, DOUBLE) DOUBLE": "CASE WHEN isnan(a) THEN b ELSE a END",
    "pmod(NUMBER, NUMBER) SAME": (
        "CASE WHEN 1 / b IS NOT NULL THEN CASE WHEN a % b < 0 THEN (a % b + b) % b ELSE a % b END END"
    ),
    "negative(NUMBER) SAME": "subtract(a)",
    "positive(NUMBER) SAME": "a",
    "sign|signum(DOUBLE) DOUBLE": "CASE WHEN isnan(a) THEN a ELSE sign(a) END",
    "rint(DOUBLE) DOUBLE": "CASE WHEN abs(a - trunc(a)) = 0.5 THEN 2 * round(a / 2) ELSE round(a) END",
    "bround(NUMBER) SAME": re.sub(r"\bb\b", "(0)", _BROUND),
    "bround(NUMBER, INT) SAME": _BROUND,
    "sqrt(DOUBLE) DOUBLE": f"CASE WHEN a < 0 THEN {_NAN} ELSE sqrt(a) END",
    "pow|power(DOUBLE, DOUBLE) DOUBLE": f"CASE WHEN abs(a) = 1 AND NOT isfinite(b) THEN {_NAN} ELSE pow(a, b) END",
    "hypot(DOUBLE, DOUBLE) DOUBLE": "sqrt(a * a + b * b)",
    "ln|log(DOUBLE) DOUBLE": "CASE WHEN a > 0 THEN ln(a) END",
    "log(DOUBLE, DOUBLE) DOUBLE": "CASE WHEN a > 0 AND b > 0 THEN ln(b) / ln(a) END",
    "log2(DOUBLE) DOUBLE": "CASE WHEN a > 0 THEN log2(a) END",
    "log10(DOUBLE) DOUBLE": "CASE WHEN a > 0 THEN log10(a) END",
    "log1p(DOUBLE) DOUBLE": (
        "CASE WHEN 1 + a = 1 OR isnan(a) THEN a WHEN a > 1 THEN ln(1 + a) "
        "WHEN a > -1 THEN ln(1 + a) * a / (1 + a - 1) END"
    ),
    **{f"{f}(DOUBLE) DOUBLE": f"CASE WHEN isinf(a) THEN {_NAN} ELSE {f}(a) END" for f in ("sin", "cos", "tan")},
    **{f"{f}(DOUBLE) DOUBLE": f"CASE WHEN abs(a) > 1 THEN {_NAN} ELSE {f}(a) END" for f in ("asin", "acos")},
    "atanh(DOUBLE) DOUBLE": f"CASE WHEN abs(a) > 1 THEN {_NAN} ELSE atanh(a) END",
    "cot(DOUBLE) DOUBLE": (
        f"CASE WHEN isinf(a) THEN {_NAN} WHEN a = 0 THEN CAST(replace(CAST(a AS VARCHAR), '0.0', 'inf') AS DOUBLE) "
        "ELSE cot(a) END"
    ),
    "factorial(INT) BIGINT": "CASE WHEN a BETWEEN 0 AND 20 THEN factorial(a) END",
    "shiftleft(ANY, INT) SAME": f"cast_to_type({_SHIFTED}, a + CAST(0 AS INT))",
    "shiftright(ANY, INT) SAME": f"a >> (b & ({_BITS} - 1))",
    "bit_count(BIGINT) INT": "bit_count(a)",
    "bin(BIGINT) STRING": "bin(a)",
}
_TEXTS = {
    "octet_length(BINARY) INT": "octet_length(a)",
    "octet_length(STRING) INT": "strlen(a)",
    "btrim(STRING) STRING": "trim(a, ' ')",
    "btrim(STRING, STRING) STRING": "trim(a, b)",
    "lpad(STRING, INT) STRING": "lpad(a, b, ' ')",
    "rpad(STRING, INT) STRING": "rpad(a, b, ' ')",
    "lpad(STRING, INT, STRING) STRING": _PAD.format("lpad"),
    "rpad(STRING, INT, STRING) STRING": _PAD.format("rpad"),
    "instr(STRING, STRING) INT": "instr(a, b)",
    "locate(STRING, STRING) INT": "instr(b, a)",
    "locate(STRING, STRING, INT) INT": (
        "CASE WHEN c IS NULL THEN 0 WHEN a IS NULL OR b IS NULL THEN NULL WHEN c < 1 THEN 0 WHEN a = '' THEN 1 "
        "ELSE coalesce(nullif(instr(substr(b, c), a), 0) + c - 1, 0) END"
    ),
    "split_part(STRING, STRING, INT) STRING": _BOTH.format(
        f"CASE WHEN c <> 0 THEN coalesce(({_PARTS})[c], '') " + or_raise("'part ' || c || ' of split_part'")
    ),
    "substring_index(STRING, STRING, INT) STRING": _BOTH.format(
        "CASE WHEN c = 0 OR (b = '' AND c IS NOT NULL) THEN '' "
        "WHEN c > 0 THEN array_to_string(string_split(a, b)[:c], b) "
        "WHEN c < 0 THEN array_to_string(string_split(a, b)[c:], b) END"
    ),
    "find_in_set(STRING, STRING) INT": _BOTH.format("coalesce(list_position(string_split(b, ','), a), 0)"),
    "reverse(ARRAY) SAME": "list_reverse(a)",
    "reverse(STRING) STRING": "array_to_string(list_reverse(string_split(a, '')), '')",
    "chr|char(BIGINT) STRING": "CASE WHEN a < 0 THEN '' ELSE chr(CAST(a % 256 AS INT)) END",
    "base64(BINARY) STRING": "array_to_string(regexp_extract_all(to_base64(a), '.{1,76}'), chr(13) || chr(10))",
    "unbase64(STRING) BINARY": f"from_base64({_BASE64} || repeat('=', -length({_BASE64}) & 3))",
    "unhex(STRING) BINARY": "CASE WHEN regexp_full_match(a, '[0-9a-fA-F]*') THEN unhex(a) END",
    "json_array_length(STRING) INT": (
        f"CASE WHEN {IS_JSON.format('a')} THEN CASE json_type(a) WHEN 'ARRAY' THEN json_array_length(a) END END"
    ),
    "json_object_keys(STRING) ARRAY<STRING>": (
        f"CASE WHEN {IS_JSON.format('a')} THEN CASE json_type(a) WHEN 'OBJECT' THEN json_keys(a) END END"
    ),
}
_TIMES = {
    "weekday(DATE) INT": "isodow(a) - 1",
    "dayname(DATE) STRING": "strftime(a, '%a')",
    "monthname(DATE) STRING": "strftime(a, '%b')",
    "make_date(INT, INT, INT) DATE": "make_date(a, b, c)",
    "date_from_unix_date(INT) DATE": "DATE '1970-01-01' + a",
    "months_between(TIMESTAMP, TIMESTAMP) DOUBLE": f"round({_MONTHS}, 8)",
    "months_between(TIMESTAMP, TIMESTAMP, BOOLEAN) DOUBLE": (
        f"CASE WHEN c THEN round({_MONTHS}, 8) WHEN NOT c THEN {_MONTHS} END"
    ),
    "timestamp_seconds(NUMBER) TIMESTAMP": "to_timestamp(a)",
    "timestamp_millis(BIGINT) TIMESTAMP": "make_timestamptz(a * 1000)",
    "timestamp_micros(BIGINT) TIMESTAMP": "make_timestamptz(a)",
    "unix_seconds(TIMESTAMP) BIGINT": "epoch_us(a) // 1000000 - CAST(epoch_us(a) % 1000000 < 0 AS INT)",
    "unix_millis(TIMESTAMP) BIGINT": "epoch_us(a) // 1000 - CAST(epoch_us(a) % 1000 < 0 AS INT)",
}
_COLLECTIONS = {
    "size|cardinality(MAP) INT": "cardinality(a)",
    "size|cardinality|array_size(ANY) INT": "array_length(a)",
    "get(ANY, INT) ITEM": "CASE WHEN b >= 0 THEN a[CAST(b AS BIGINT) + 1] END",
    "array_contains(ANY, ANY) BOOLEAN": _BOTH.format(
        f"CASE WHEN list_contains(a, b) THEN true WHEN NOT {_HAS_NULL.format('a')} THEN false END"
    ),
    "array_position(ANY, ANY) BIGINT": _BOTH.format("coalesce(list_position(a, b), 0)"),
    "arrays_overlap(ANY, ANY) BOOLEAN": _BOTH.format(
        "CASE WHEN list_has_any(a, b) THEN true WHEN len(a) = 0 OR len(b) = 0 "
        f"OR NOT ({_HAS_NULL.format('a')} OR {_HAS_NULL.format('b')}) THEN false END"
    ),
    "array_distinct(ANY) SAME": _DISTINCT.format("a", ""),
    "array_union(ANY, ANY) SAME": _BOTH.format(_DISTINCT.format("list_concat(a, b)", "")),
    "array_intersect(ANY, ANY) SAME": _BOTH.format(_DISTINCT.format("a", f" AND {_IN_B}")),
    "array_except(ANY, ANY) SAME": _BOTH.format(_DISTINCT.format("a", f" AND NOT ({_IN_B})")),
    "array_join(ANY, STRING) STRING": _BOTH.format("coalesce(array_to_string(a, b), '')"),
    "array_join(ANY, STRING, STRING) STRING": (
        "CASE WHEN c IS NOT NULL THEN "
        "array_to_string(list_transform(a, lambda _dq_v: coalesce(CAST(_dq_v AS VARCHAR), c)), b) END"
    ),
    "flatten(ANY) ITEM": f"CASE WHEN NOT {_HAS_NULL.format('a')} THEN flatten(a) END",
    "slice(ANY, INT, INT) SAME": (
        "CASE WHEN a IS NULL THEN NULL WHEN b <> 0 AND c >= 0 THEN CASE WHEN -b > len(a) THEN a[:0] ELSE a[b:][:c] END "
        + or_raise("'a slice from ' || b || ' of length ' || c")
    ),
    "map_contains_key(ANY, ANY) BOOLEAN": "map_contains(a, b)",
}
_NULLS = {"isnull(ANY) BOOLEAN": "a IS NULL", "isnotnull(ANY) BOOLEAN": "a IS NOT NULL"}
_PATTERNED = {
    "to_date|try_to_date(ANY) DATE": "",
    "to_date|try_to_date(ANY, STRING) DATE": "",
    "to_timestamp|try_to_timestamp(ANY) TIMESTAMP": "",
    "to_timestamp|try_to_timestamp(ANY, STRING) TIMESTAMP": "",
    "unix_timestamp() BIGINT": "",
    "unix_timestamp|to_unix_timestamp(ANY) BIGINT": "",
    "unix_timestamp|to_unix_timestamp(ANY, STRING) BIGINT": "",
    "from_unixtime(BIGINT) STRING": "",
    "from_unixtime(BIGINT, STRING) STRING": "",
    "date_format(TIMESTAMP, STRING) STRING": "",
}
"""Their SQL depends on the pattern, and is made in `times`."""

_CHOOSING = {"ARRAY": ("ARRAY",), "MAP": ("MAP",), "BINARY": ("BINARY", "VARBINARY")}


@dataclass(frozen=True)
class Signature:
    takes: tuple[str, ...]
    gives: str
    sql: str


@cache
def signatures() -> dict[str, list[Signature]]:
    found: dict[str, list[Signature]] = {}
    for written, sql in (_NUMBERS | _TEXTS | _TIMES | _COLLECTIONS | _NULLS | _PATTERNED).items():
        names, takes, gives = re.split(r"\(|\) ", written)
        for name in names.split("|"):
            found.setdefault(name, []).append(Signature(tuple(re.findall(r"\w+", takes)), gives, sql))
    return found


def signature_of(node: exp.Expr) -> Signature | None:
    """The first that fits the arguments of a call. Failing that, the last that has as many."""
    known = signatures().get(node.name.lower(), []) if isinstance(node, exp.Anonymous) else []
    known = [one for one in known if len(one.takes) == len(node.expressions)]
    fitting = (one for one in known if all(map(_fits, one.takes, node.expressions)))
    return next(fitting, known[-1] if known else None)


def _fits(kind: str, argument: exp.Expr) -> bool:
    return kind not in _CHOOSING or bool(argument.type and argument.type.this.name in _CHOOSING[kind])
