"""from_csv, to_csv and schema_of_csv."""

import re

from dq_assets.sql.casts import plain_cast
from dq_assets.sql.documents.schemas import shown
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.nested.json_values import decimal_in, matching
from dq_assets.sql.functions.nested.options import OPTIONS, PATTERNS, Options, Pairs, schema_type
from dq_assets.sql.lineage.untyped_text import as_letters
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import (
    FALSE,
    TRUE,
    array,
    case,
    checked,
    conversion,
    field,
    integer,
    not_null,
    once,
    sql,
    string,
    struct,
)
from dq_assets.sql.typed.containers import item_at
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BINARY,
    BITS,
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    MOST_DIGITS,
    STRING,
    TIMESTAMP,
    VOID,
    Type,
    array_of,
    decimal,
    struct_of,
)
from dq_assets.sql.typed.values import Value

CSV_VALUES = Family()
_LAYOUT = "sep delimiter quote escape nullValue header"
_BLANKS = "".join(map(chr, range(33)))


def _layout(options: Options) -> tuple[str, str, str]:
    """The separator, the quote and the escape."""
    separator = options.text("sep", options.text("delimiter", ",")).replace("\\t", "\t")
    quote, escape = options.text("quote", '"'), options.text("escape", "\\")
    if not separator or "\\" in separator or len(quote) != 1 or len(escape) != 1:
        raise Unsupported("that separator, quote or escape for CSV", "Give each as one character.")
    return separator, quote, escape


def _fields(line: str, separator: str, quote: str, escape: str) -> list[str | None]:
    """An empty one is None, unless it is in quotes."""
    sep, q, e = map(re.escape, (separator, quote, escape))
    rest = rf"(?:(?!{sep}).)*"
    # Unless the escape is the quote, Spark takes a field with a doubled quote as it is written.
    forms = rf"{q}((?:[^{q}{e}]|{e}[{q}{e}]|(?!{q}){e}[^{q}{e}])*)(?:{q}|\Z)|({q}[^{q}{e}]+{q}{q}{rest}|(?!{q}){rest})"
    one, found, at = re.compile(rf"(?s)(?:{forms})({sep}|\Z)"), list[str | None](), 0
    while match := one.match(line, at):
        found.append(match[2] or None if match[1] is None else re.sub(rf"{e}([{q}{e}])", r"\1", match[1]))
        if not match[3]:
            return found
        at = match.end()
    raise ValueError(f"{line} has a stray quote in a quoted field. Set the option escape, or correct the text")


def from_text(text: Value, to: Type, options: Options) -> Value:
    """As Java reads a field. NULL where it does not convert."""
    if to.is_datetime:
        return options.read_time(text, to)
    if to.is_decimal:
        return decimal_in(text, to)
    if not (to.is_number or to in (STRING, BINARY, BOOLEAN)):
        raise Unsupported(f"a {to} in the schema of CSV or XML", "Read it as a STRING, and cast that.")
    form = (
        "(?i)true|false"
        if to == BOOLEAN
        else r"[+-]?\d+"
        if to.is_integer
        else r"-?Inf|[\x00- ]*[+-]?(NaN|Infinity|[\d.].*)[\x00- ]*"
    )
    return plain_cast(text if to in (STRING, BINARY) else matching(text, form), to, lenient=True)


@CSV_VALUES.built(f"from_csv(STRING, const STRING, {OPTIONS})")
def _from_csv(line: Value, schema: str | None, pairs: Pairs) -> Value:
    to, options = schema_type(schema, "from_csv"), Options(pairs, "from_csv", f"mode {_LAYOUT} {PATTERNS}")
    if to.kind != "STRUCT" or not to.parts:
        raise Invalid(f"gives from_csv the schema {to}. List its fields, as in 'id INT, name STRING'.")
    if "_corrupt_record" in to.names:
        raise Unsupported("_corrupt_record in from_csv", "Use the mode FAILFAST, or test the fields for NULL.")
    layout = [string(one) for one in _layout(options)]

    def value(texts: Value, at: int) -> Value:
        text = sql(
            STRING, "CASE WHEN a <> b THEN a END", item_at(texts, integer(at)), string(options.text("nullValue"))
        )
        read = from_text(text, to.parts[at], options)
        return conversion(read, text, f"is no {to.parts[at]}") if options.fails_fast else read

    def row(texts: Value) -> Value:
        read = case(not_null(texts), struct((name, value(texts, at)) for at, name in enumerate(to.names)))
        is_ragged = sql(BOOLEAN, f"len(a) <> {len(to.names)}", texts)
        problem = string(f"a line has another number of fields than the {len(to.names)} of its schema")
        return checked(read, case(is_ragged, problem)) if options.fails_fast else read

    def split(x: Value) -> Value:
        plain = "list_transform(string_split(a, b), lambda _dq_x: CASE WHEN _dq_x <> '' THEN _dq_x END)"
        slowly = in_python(array_of(STRING), _fields, x, *layout)
        return case(sql(BOOLEAN, "contains(a, b)", x, layout[1]), slowly, sql(slowly.type, plain, x, layout[0]))

    return once(row, once(split, line))


def _line(texts: list[str | None], separator: str, quote: str, escape: str, null: str, quotes_all: bool) -> str | None:
    def written(at: int, given: str | None) -> str:
        text = null if given is None else given.lstrip(_BLANKS)
        is_special = any(sign in text for sign in (separator, quote, "\n", "\r")) or (not at and text[:1] == "#")
        text = text if given is None else text.rstrip(_BLANKS)
        if not (quotes_all or is_special or (given is not None and not text)):
            return text
        return quote + re.sub(f"[{re.escape(quote + escape)}]", lambda sign: escape + sign[0], text) + quote

    return separator.join(written(at, text) for at, text in enumerate(texts)) or None


@CSV_VALUES.built(f"to_csv(STRUCT, {OPTIONS})")
def _to_csv(value: Value, pairs: Pairs) -> Value:
    options = Options(pairs, "to_csv", f"quoteAll {_LAYOUT} {PATTERNS}")
    if any(part.is_nested or part.kind in ("BINARY", "VARIANT") for part in value.type.parts):
        raise Unsupported(f"to_csv of a {value.type}", "Cast the nested and binary fields to STRING.")
    given = [
        *map(string, (*_layout(options), options.text("nullValue"))),
        TRUE if options.is_set("quoteAll") else FALSE,
    ]

    def build(x: Value) -> Value:
        texts = array([options.written(field(x, at)) for at in range(len(x.type.parts))], STRING)
        return in_python(STRING, _line, case(not_null(x), texts), *given, fails=None)

    return as_letters(once(build, value))


def type_of_text(text: str | None, whole: Type) -> Type:
    """The type that Spark infers. `whole` is the narrowest that it gives an integer."""
    if not text or not re.search(r"\d|NaN|Inf", text):
        return VOID if not text else BOOLEAN if text.lower() in ("true", "false") else STRING
    if re.fullmatch(r"[+-]?[0-9]+", text):
        fits = (
            one
            for one, bits in ((whole, BITS[whole.kind]), (BIGINT, 64))
            if -(2 ** (bits - 1)) <= int(text) < 2 ** (bits - 1)
        )
        digits = len(str(abs(int(text))))
        return next(fits, decimal(digits, 0) if digits <= MOST_DIGITS and whole == INT else DOUBLE)
    if re.fullmatch(r"NaN|-?Inf|[+-]?[0-9]*\.[0-9]+", text):
        return DOUBLE
    for form, dtype in ((r"\d{4}-\d\d-\d\d", DATE), (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?Z?", TIMESTAMP)):
        if re.fullmatch(form, text) and constant(not_null(plain_cast(string(text), dtype, lenient=True))):
            return dtype
    if re.match(r"\s*[+-]?([\d.]+([eE][+-]?\d+)?[dDfF]?\s*$|\d{4}-|\d\d?:|0[xX]|Infinity|NaN)|T\d", text):
        raise Unsupported(f"a schema that is inferred from {text!r}", "Write the schema out.")
    return STRING


@CSV_VALUES.built(f"schema_of_csv(const STRING, {OPTIONS})")
def _schema_of_csv(line: str | None, pairs: Pairs) -> Value:
    layout = _layout(Options(pairs, "schema_of_csv", "sep delimiter quote escape"))
    if not line:
        raise Invalid("asks for the schema of no text. Give schema_of_csv a line as an example.")
    try:
        types = [type_of_text(text, INT) for text in _fields(line, *layout)]
    except ValueError as error:
        raise Invalid(f"cannot infer a schema: {error}.") from None
    return string(shown(struct_of((f"_c{at}", STRING if one == VOID else one) for at, one in enumerate(types))))
