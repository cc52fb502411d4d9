"""from_json, to_json and schema_of_json."""

from functools import partial

from dq_assets.sql.casts import plain_cast
from dq_assets.sql.casts.variants import as_json
from dq_assets.sql.documents import json_nodes, json_trees, schemas
from dq_assets.sql.documents.json_nodes import marked, number_in, opens_with, standard, string_in
from dq_assets.sql.documents.json_writing import json_of, json_string
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.functions.nested.options import OPTIONS, PATTERNS, Options, Pairs, schema_type
from dq_assets.sql.lineage.messages import is_of_messages
from dq_assets.sql.lineage.untyped_text import as_letters
from dq_assets.sql.spark.numbers import read_decimal
from dq_assets.sql.typed.constructors import (
    PORTED,
    attempt,
    case,
    coalesce,
    conversion,
    either,
    joined,
    null,
    once,
    sql,
    string,
    struct,
)
from dq_assets.sql.typed.datatypes import BIGINT, BINARY, BOOLEAN, DATE, STRING, TIMESTAMP, VARIANT, VOID, Type
from dq_assets.sql.typed.values import Value

JSON_VALUES = Family()

_ALLOWS = {
    "allowSingleQuotes": ("quotes", True),
    "allowNonNumericNumbers": ("nan", True),
    "allowUnquotedControlChars": ("controls", False),
    "allowComments": ("comments", False),
    "allowUnquotedFieldNames": ("names", False),
    "allowNumericLeadingZeros": ("zeros", False),
    "allowBackslashEscapingAnyCharacter": ("escapes", False),
}
_READING = f"mode columnNameOfCorruptRecord multiLine primitivesAsString {PATTERNS} {' '.join(_ALLOWS)}"
_NOT_FINITE = "'NaN', 'Infinity', '+Infinity', '-Infinity', '+INF', '-INF'"


def _allows(options: Options) -> str:
    return " ".join(word for name, (word, default) in _ALLOWS.items() if options.is_set(name, default))


def matching(text: Value, regex: str) -> Value:
    return sql(STRING, f"CASE WHEN regexp_full_match(a, '{regex}') THEN a END", text, cluster=PORTED)


def decimal_in(text: Value, to: Type) -> Value:
    """Spark drops every comma."""
    digits = sql(STRING, "replace(a, ',', '')", text, cluster="replace(a, ',', '')")
    return plain_cast(matching(digits, r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"), to, lenient=True)


def _briefly(value: Value, text: Value, cluster: str) -> Value:
    """A cast for a cluster that has no lambda. Sail's time to plan grows fourfold with each that is within another."""
    return either(value, sql(value.type, "NULL", text, cluster=cluster))


def _scalar(options: Options, node: Value, to: Type) -> Value:
    number, text = number_in(node), string_in(node)
    if to in (STRING, BOOLEAN):
        return json_nodes.text_of(json_nodes.present(node)) if to == STRING else json_nodes.boolean_in(node)
    if to.is_integer:
        return _briefly(
            plain_cast(number, to, lenient=True), number, f"try_cast(CASE WHEN a RLIKE '^-?[0-9]+$' THEN a END AS {to})"
        )
    if to.is_decimal:
        return _briefly(
            decimal_in(coalesce(number, text), to), json_nodes.bare(node), read_decimal("replace(a, ',', '')", str(to))
        )
    if to.is_float:
        words = _NOT_FINITE if options.is_set("allowNonNumericNumbers", True) else "NULL"
        word = f"CASE WHEN a IN ({words}) THEN a END"
        digits = "CASE WHEN a = '-0' THEN '0' ELSE a END"
        given = sql(STRING, digits, number, cluster=digits), sql(STRING, word, coalesce(text, node), cluster=word)
        return _briefly(plain_cast(coalesce(*given), to, lenient=True), coalesce(*given), f"try_cast(a AS {to})")
    if to.is_datetime:
        read = options.read_time(text, to)
        seconds = plain_cast(plain_cast(number, BIGINT, lenient=True), TIMESTAMP, lenient=True)
        return coalesce(read, seconds) if to == TIMESTAMP else read
    if to == BINARY:
        return call("unbase64", matching(text, "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?"))
    if to == VARIANT:
        return call("parse_json", sql(STRING, "a", json_nodes.unmarked(node)))
    raise Unsupported(f"a {to} in the schema of from_json", "Read it as a STRING, and cast that.")


def _has_other_keys(dtype: Type) -> bool:
    return (dtype.kind == "MAP" and dtype.parts[0] != STRING) or any(map(_has_other_keys, dtype.parts))


@JSON_VALUES.built(f"from_json(STRING, const STRING, {OPTIONS})")
def _from_json(text: Value, schema: str | None, pairs: Pairs) -> Value:
    """A value of another type than the schema's does not convert, where Spark gives NULL for it in silence."""
    to, options = schema_type(schema, "from_json"), Options(pairs, "from_json", _READING)
    if not (to.is_nested or to == VARIANT) or _has_other_keys(to) or (to.kind == "STRUCT" and not to.parts):
        raise Invalid(f"gives from_json the schema {to}. It takes a struct, an array, or a map with keys of STRING.")

    corrupt = options.text("columnNameOfCorruptRecord", "_corrupt_record")
    keeps_malformed = options.text("mode", "") or (to.kind == "STRUCT" and corrupt in to.names)
    holds_malformed = options.fails_fast or (is_of_messages(text) and not keeps_malformed)

    def read(node: Value) -> Value:
        if to.kind == "ARRAY" and to.item.kind == "STRUCT":
            node = case(opens_with(node, "{"), joined("[", node, "]"), node)
        return json_nodes.typed(node, to, partial(_scalar, options))

    def build(x: Value) -> Value:
        json = standard(x, _allows(options))
        is_given = sql(BOOLEAN, r"NOT regexp_full_match(a, '[ \t\r\n]*')", x, cluster=PORTED)
        is_value = sql(BOOLEAN, "a <> 'null'", json, cluster="NOT a RLIKE '^\\\\s*null\\\\s*$'")
        source = case(is_given if holds_malformed else is_value, x)
        problem = f"does not fit the schema {to} of from_json"
        there = once(read, sql(STRING, "NULL", marked(json), cluster="nullif(a, 'null')"))
        value = conversion(either(attempt(read, marked(json)), there), source, problem)
        if to.kind != "STRUCT":
            return value
        fields = zip(to.names, to.parts, strict=True)
        empty = struct((name, x if (name, part) == (corrupt, STRING) else null(part)) for name, part in fields)
        return coalesce(value, case(is_given, empty))

    return once(build, text)


@JSON_VALUES.built(f"schema_of_json(const STRING, {OPTIONS})")
def _schema_of_json(text: str | None, pairs: Pairs) -> Value:
    options = Options(pairs, "schema_of_json", f"primitivesAsString {' '.join(_ALLOWS)}")
    try:
        tree = json_trees.parsed(text or "", _allows(options)) if text is None or text.strip() else None
    except ValueError:
        raise Invalid(f"asks for the schema of {text!r}, which is no JSON. Give it an example.") from None
    return string(schemas.of_json(tree, options.is_set("primitivesAsString")))


def _key(key: Value) -> Value:
    """Spark writes it as Java has it."""
    dtype = key.type
    if dtype in (DATE, TIMESTAMP):
        return plain_cast(call("unix_date" if dtype == DATE else "unix_micros", key), STRING)
    if dtype in (STRING, BOOLEAN, VOID) or (dtype.is_number and dtype.scale <= 6):
        return plain_cast(key, STRING)
    raise Unsupported(f"to_json of a map with keys of {dtype}", "Cast the keys to STRING.")


@JSON_VALUES.built(f"to_json(ANY, {OPTIONS})")
def _to_json(value: Value, pairs: Pairs) -> Value:
    options = Options(pairs, "to_json", f"ignoreNullFields pretty sortKeys {PATTERNS}")
    if not value.type.is_nested and value.type != VARIANT:
        raise Invalid(f"calls to_json on a {value.type}. Give it a struct, an array, a map or a variant.")

    def scalar(x: Value) -> Value:
        if x.type == VARIANT:
            return as_json(x)
        if x.type == BINARY:
            return json_string(sql(STRING, "to_base64(a)", x))
        text = options.written(x)
        if x.type.is_float:
            return case(sql(BOOLEAN, "isfinite(a)", x), text, json_string(text))
        return text if x.type.is_number or x.type == BOOLEAN else json_string(text)

    json = json_of(value, scalar, _key, keeps_nulls=not options.is_set("ignoreNullFields", True))
    for name, rewrite in (("sortKeys", json_trees.with_sorted_keys), ("pretty", json_trees.indented)):
        json = in_python(STRING, rewrite, json, fails=None) if options.is_set(name) else json
    return as_letters(json)
