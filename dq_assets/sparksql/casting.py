"""Spark's CAST, in DuckDB."""

from sqlglot import exp

from dq_assets.sparksql.templates import duckdb, typed
from dq_assets.sparksql.trees import sharing

T = exp.DataType.Type
NUMBERS = exp.DataType.NUMERIC_TYPES - {T.BIT}
INTEGERS = exp.DataType.INTEGER_TYPES - {T.BIT}
TIMES = exp.DataType.TEMPORAL_TYPES
INSTANTS = (T.TIMESTAMPTZ, T.TIMESTAMPLTZ)
BYTES = (T.BINARY, T.VARBINARY)

_SPACE = "[[:space:]]*"
_DIGITS = r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
# Each form is a condition on the text x.
_INTEGER = rf"regexp_full_match(x, '{_SPACE}[+-]?\d+{_SPACE}')"
NUMBER = f"regexp_full_match(x, '(?i){_SPACE}[+-]?({_DIGITS}|inf|infinity|nan){_SPACE}')"
_JAVA_LITERAL = f"regexp_full_match(x, '(?i){_SPACE}[+-]?{_DIGITS}[df]{_SPACE}')"
# A double would lose the last digits of a longer number, and an unasked cast must not.
SHORT_NUMBER = NUMBER.replace(r"(\d+\.?\d*|", r"(0*\d{1,13}(\.\d*)?|")
# A double's shortest spelling, or all 17 of its digits.
EXACT_NUMBER = (
    f"{SHORT_NUMBER} AND CASE WHEN length(x) <= 15 THEN true ELSE coalesce(TRY_CAST(x AS DECIMAL(38, 25)) IN ("
    "TRY_CAST(CAST(TRY_CAST(x AS DOUBLE) AS VARCHAR) AS DECIMAL(38, 25)), "
    "TRY_CAST(printf('%.17g', TRY_CAST(x AS DOUBLE)) AS DECIMAL(38, 25))), "
    r"length(trim(regexp_replace(x, '[eE].*|\D', '', 'g'), '0')) <= 15) END"
)
_REFUSED = "ELSE 'the text ' || x END"
"""DuckDB reads more forms than Spark does, and rounds. The prefix makes its cast refuse those."""

_DAY = r"regexp_extract(regexp_extract(x, '\d{4}(-\d\d?){0,2}') || '-1-1', '\d+-\d+-\d+')"
_DATE = (
    r"CASE WHEN regexp_full_match(x, '\d{4}-\d\d-\d\d') THEN x "
    rf"WHEN regexp_full_match(x, '(?s){_SPACE}\+?\d{{4}}(-\d\d?(-\d\d?([ T].*)?)?)?{_SPACE}') THEN {_DAY} {_REFUSED}"
)
_ZONE = r"Z|(UTC|GMT)?[+-](0?\d|1[0-8])(:?[0-5]\d)?|[A-Z]{3}|[A-Z]\w+(/[\w+-]+)+"
_CLOCK = rf"([01]?\d|2[0-3])(:[0-5]?\d(:[0-5]?\d(\.\d*)?( *({_ZONE}))?)?)?"
_USUAL_CLOCK = r"[ T]([01]\d|2[0-3]):\d\d:[0-5]\d(\.\d{1,6})?(Z|[+-](0\d|1[0-7])(:?[0-5]\d)?)?"
"""DuckDB reads this as it is, many times faster than text that must first be put in order."""
_TIMESTAMP = (
    rf"CASE WHEN regexp_full_match(x, '\d{{4}}-\d\d-\d\d({_USUAL_CLOCK})?') THEN x "
    rf"WHEN regexp_full_match(x, '{_SPACE}\+?\d{{4}}(-\d\d?(-\d\d?([ T]{_CLOCK})?)?)?{_SPACE}') THEN {_DAY} || ' ' || "
    r"regexp_extract('0' || regexp_extract(x, '\d[ T](\d[\d:.]*)', 1) || ':0:0', '\d\d?:\d+:\d+(\.\d{1,6})?') || "
    r"regexp_replace(regexp_replace(regexp_extract(x, ':\d+:[\d.]+ *([^[:space:]]*)', 1), "
    rf"'^([+-])(\d\b)', '\10\2'), '^(\w\w)', ' \1') {_REFUSED}"
)

_WRITTEN = "CAST(abs(x) AS VARCHAR)"
_FIGURES = rf"trim(regexp_replace({_WRITTEN}, 'e.*|\.', '', 'g'), '0')"
_EXPONENT = (
    f"coalesce(TRY_CAST(split_part({_WRITTEN}, 'e', 2) AS INT), "
    f"CASE WHEN abs(x) < 1 THEN -4 ELSE instr({_WRITTEN}, '.') - 2 END)"
)
# sqlglot cannot always tell a decimal from a double, and DuckDB can.
_AS_JAVA_PRINTS = (
    "CASE WHEN typeof(x) NOT IN ('DOUBLE', 'FLOAT') OR x = 0 OR (abs(x) >= 1e-3 AND abs(x) < 1e7) "
    "THEN CAST(x AS VARCHAR) WHEN isnan(x) THEN 'NaN' "
    "WHEN isinf(x) THEN replace(CAST(x AS VARCHAR), 'inf', 'Infinity') "
    f"ELSE CASE WHEN x < 0 THEN '-' ELSE '' END || left({_FIGURES}, 1) || '.' || "
    f"coalesce(nullif(substr({_FIGURES}, 2), ''), '0') || 'E' || {_EXPONENT} END"
)

FORM = "dq_form"
"""The key in a cast's `meta` of the only text that it may accept."""


def is_text(node: exp.Expr) -> bool:
    return node.is_type(*exp.DataType.TEXT_TYPES)


def cast(value: exp.Expr, to: exp.DataType | str, lenient: bool = False, form: str | None = None) -> exp.Expr:
    """Spark's CAST or, if `lenient`, its TRY_CAST."""
    to = exp.DataType.build(to)
    if to.is_type(T.DECIMAL) and not to.expressions:
        to = exp.DataType.build("DECIMAL(10, 0)")
    elif to.is_type(T.TIMESTAMP):
        # Spark's timestamp is an instant. DuckDB's would discard an offset.
        to = exp.DataType.build("TIMESTAMPTZ")
    if not to.is_type(*exp.DataType.TEXT_TYPES):
        value = text_for(to, value, form) if is_text(value) else _ready_for(to, value, lenient)
    else:
        value, to = _as_text(value), exp.DataType.build("TEXT")
    return typed(sharing(exp.TryCast if lenient else exp.Cast, this=value, to=to.copy()), to)


def text_for(to: exp.DataType, value: exp.Expr, form: str | None) -> exp.Expr:
    """The text in a form that casts as Spark would cast it, or else in one that does not cast."""
    if to.is_type(T.DOUBLE, T.FLOAT) and not form:
        bare = "regexp_replace(x, '[dDfF]', '')"
        return duckdb(f"CASE WHEN {NUMBER} THEN x WHEN {_JAVA_LITERAL} THEN {bare} {_REFUSED}", x=value)
    if to.is_type(*NUMBERS):
        return duckdb(f"CASE WHEN {form or (_INTEGER if to.is_type(*INTEGERS) else NUMBER)} THEN x {_REFUSED}", x=value)
    if to.is_type(*TIMES):
        return duckdb(_DATE if to.is_type(T.DATE) else _TIMESTAMP, x=value)
    if to.is_type(T.BOOLEAN):
        return duckdb("trim(x, ' ' || chr(9) || chr(10) || chr(13))", x=value)
    return duckdb("encode(x)", x=value) if to.is_type(*BYTES) else value


def _ready_for(to: exp.DataType, value: exp.Expr, lenient: bool) -> exp.Expr:
    if to.is_type(*NUMBERS) and value.is_type(*INSTANTS):
        return duckdb("floor(epoch(x))" if to.is_type(*INTEGERS) else "epoch(x)", x=value)
    if to.is_type(*INSTANTS) and value.is_type(*NUMBERS):
        return duckdb("to_timestamp(x)", x=value)
    if to.is_type(*INTEGERS) and (value.is_type(*exp.DataType.REAL_TYPES) or isinstance(value.unnest(), exp.Div)):
        return duckdb("trunc(x)", x=value)
    if to.is_type(T.DECIMAL) and value.is_type(T.DOUBLE, T.FLOAT) and not value.is_number:
        # Spark rounds the number as it is written: 1.005 is 1.01, although its double is a little less.
        return duckdb("CASE WHEN isfinite(x) THEN CAST(x AS VARCHAR) END", x=value)
    if to.is_type(T.FLOAT) and value.is_type(T.DOUBLE):
        return duckdb("coalesce(TRY_CAST(x AS FLOAT), x * CAST('inf' AS DOUBLE))", x=value)
    if to.is_type(T.ARRAY) and to.expressions and (item := _item(value)):
        return duckdb("list_transform(x, lambda _dq_v: y)", x=value, y=cast(item, to.expressions[0], lenient))
    return value


def _as_text(value: exp.Expr) -> exp.Expr:
    if value.is_type(*INSTANTS):
        return duckdb("CAST(x AS TIMESTAMP)", x=value)
    if value.is_type(*exp.DataType.REAL_TYPES):
        return duckdb(_AS_JAVA_PRINTS, x=value)
    if value.is_type(*BYTES):
        return duckdb("decode(x)", x=value)
    if item := _item(value):
        items = "list_transform(x, lambda _dq_v: coalesce(y, 'null'))"
        return duckdb(f"'[' || array_to_string({items}, ', ') || ']'", x=value, y=cast(item, "TEXT"))
    if value.type and value.is_type(T.MAP) and value.type.expressions:
        key, entry = (
            cast(typed(duckdb(f"_dq_v.{part}"), kind), "TEXT")
            for part, kind in zip(("key", "value"), value.type.expressions, strict=True)
        )
        entries = "list_transform(map_entries(x), lambda _dq_v: k || ' -> ' || coalesce(y, 'null'))"
        return duckdb(f"'{{' || array_to_string({entries}, ', ') || '}}'", x=value, k=key, y=entry)
    if value.type and value.is_type(T.STRUCT) and all(isinstance(f, exp.ColumnDef) for f in value.type.expressions):
        fields = {
            f"y{at}": cast(typed(duckdb(f"struct_extract_at(x, {at})", x=value), field.kind), "TEXT")
            for at, field in enumerate(value.type.expressions, start=1)
        }
        listed = " || ', ' || ".join(f"coalesce({name}, 'null')" for name in fields)
        return duckdb(f"CASE WHEN x IS NOT NULL THEN '{{' || {listed} || '}}' END", x=value, **fields)
    return value


def _item(array: exp.Expr) -> exp.Expr | None:
    """What stands for an item in a lambda over the array, if it is one."""
    if not (array.type and array.is_type(T.ARRAY) and array.type.expressions):
        return None
    return typed(exp.to_identifier("_dq_v"), array.type.expressions[0])
