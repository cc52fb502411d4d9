"""Between text and bytes: character sets, hexadecimal, base 64 and base 32."""

import base64
import codecs
import re

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import NATIVE, Family, call
from dq_assets.sql.functions.logic import choice
from dq_assets.sql.functions.texts.strings import alike, known
from dq_assets.sql.lineage.messages import is_of_messages
from dq_assets.sql.typed.constructors import (
    SAME,
    attempt,
    case,
    coalesce,
    conversion,
    leniently,
    not_null,
    null,
    once,
    sql,
    string,
)
from dq_assets.sql.typed.datatypes import BIGINT, BINARY, STRING
from dq_assets.sql.typed.ordering import compared
from dq_assets.sql.typed.values import Letters, Value

ENCODINGS = Family()
_CHARSETS = ("us-ascii", "iso-8859-1", "utf-8", "utf-16be", "utf-16le", "utf-16", "utf-32")
_BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
_DIGIT = "A-Za-z0-9+/"


@ENCODINGS.built("hex(ANY)")
def _hex(value: Value) -> Value:
    if value.type != BINARY:
        [value] = [cast(value, BIGINT)] if value.type.is_number else alike(value)
    return sql(STRING, "hex(a)", value, cluster=SAME)


ENCODINGS.sql("unhex(STRING) BINARY", "CASE WHEN regexp_full_match(a, '[0-9a-fA-F]*') THEN unhex(a) END", NATIVE)
ENCODINGS.sql(
    "base64(BINARY) STRING",
    "CASE WHEN octet_length(a) <= 57 THEN to_base64(a) "
    "ELSE array_to_string(regexp_extract_all(to_base64(a), '.{1,76}'), chr(13) || chr(10)) END",
)


def _from_base64(text: Value, between: str, after: str) -> Value:
    """`between` is what may come between the digits, and `after` what may follow the padding."""
    digit, digits = f"(?:[{_DIGIT}]{between}*)", f"regexp_replace(a, '[^{_DIGIT}]', '', 'g')"
    form = f"{between}*(?:{digit}{{4}})*(?:{digit}{{2}}(?:=={after})?|{digit}{{3}}(?:={after})?)?"
    read = f"CASE WHEN regexp_full_match(a, b) THEN from_base64({digits} || repeat('=', -length({digits}) & 3)) END"
    return once(lambda x: conversion(sql(BINARY, read, x, string(form)), x, "is not in base 64"), text)


ENCODINGS.built("unbase64(STRING)")(lambda text: _from_base64(text, f"[^={_DIGIT}]", f"[^{_DIGIT}]*"))
ENCODINGS.python("to_base32(BINARY) STRING")(lambda data: base64.b32encode(data).decode())


@ENCODINGS.python("from_base32(STRING) BINARY")
def _from_base32(text: str) -> bytes:
    """Spark passes over what is no digit, and makes a byte even of a last digit that is alone."""
    bits = "".join(f"{_BASE32.index(one.upper()):05b}" for one in re.findall("[A-Za-z2-7]", text.partition("=")[0]))
    last = [int(bits[-10:-2], 2)] if len(bits) % 40 == 5 else []
    return bytes([*(int(bits[at : at + 8], 2) for at in range(0, len(bits) - 7, 8)), *last])


@ENCODINGS.built("to_binary(STRING, const STRING = 'hex')")
def _to_binary(text: Value, form: str | None) -> Value:
    match form and form.lower():
        case None:
            return null(BINARY)
        case "hex":
            return once(lambda x: conversion(call("unhex", x), x, "is not in hexadecimal"), text)
        case "base64":
            return _from_base64(
                text, r"[\t-\r\x1c- \x{1680}\x{2000}-\x{2006}\x{2008}-\x{200a}\x{2028}\x{2029}\x{205f}\x{3000}]", ""
            )
        case "utf-8" | "utf8":
            return cast(text, BINARY)
    raise Invalid(f"gives to_binary the format '{form}'. Use 'hex', 'base64' or 'utf-8'.")


@ENCODINGS.built("try_to_binary(STRING, const STRING = 'hex')")
def _try_to_binary(text: Value, form: str | None) -> Value:
    return (
        leniently(_to_binary(text, form)) if str(form).lower() in ("hex", "base64", "utf-8", "utf8") else null(BINARY)
    )


@ENCODINGS.built("to_char to_varchar(BINARY, const STRING)")
def _to_char(data: Value, form: str | None) -> Value:
    if (name := str(form).strip().lower()) not in ("hex", "base64", "utf-8"):
        raise Invalid(f"gives to_char the format {form!r} for bytes. Use 'hex', 'base64' or 'utf-8'.")
    return _decode(data, string(name)) if name == "utf-8" else call(name, data)


@ENCODINGS.built("encode(STRING, STRING)")
def _encode(text: Value, charset: Value) -> Value:
    return cast(text, BINARY) if _is_utf8(charset) else in_python(BINARY, _encoded, text, charset)


@ENCODINGS.built("decode(BINARY, STRING)")
def _decode(data: Value, charset: Value) -> Value:
    if _is_utf8(charset) and is_of_messages(data):
        return cast(data, STRING)
    return _validated(data) if _is_utf8(charset) else in_python(STRING, _decoded, data, charset)


def _is_utf8(charset: Value) -> bool:
    return str(known(charset)).lower() == "utf-8"


def _codec(charset: str) -> str:
    if charset.lower() not in _CHARSETS:
        raise ValueError(f"{charset} is no character set that Spark has. Use one of {', '.join(_CHARSETS)}")
    return charset.lower()


def _encoded(text: str, charset: str) -> bytes:
    """Java puts the high byte first, and marks that in UTF-16 alone."""
    mark = codecs.BOM_UTF16_BE if (codec := _codec(charset)) == "utf-16" and text else b""
    try:
        return mark + text.encode(f"{codec}be" if codec in ("utf-16", "utf-32") else codec)
    except UnicodeError:
        raise ValueError(f"{text} cannot be written in {charset}") from None


def _decoded(data: bytes, charset: str) -> str:
    marks = {"utf-16": (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE), "utf-32": (codecs.BOM_UTF32_BE, codecs.BOM_UTF32_LE)}
    is_unmarked = (codec := _codec(charset)) in marks and not data.startswith(marks[codec])
    try:
        return data.decode(f"{codec}be" if is_unmarked else codec)
    except UnicodeError:
        raise ValueError(f"the bytes {data.hex()} are not in {charset}") from None


@ENCODINGS.built("decode(ANY, ANY, ANY, ANY...)")
def _look_up(value: Value, *rest: Value) -> Value:
    """Pairs of what to search for and a result, and perhaps a default. NULL finds NULL."""

    def build(x: Value) -> Value:
        pairs = [
            one for pair in zip(rest[::2], rest[1::2], strict=False) for one in (compared(x, "<=>", pair[0]), pair[1])
        ]
        return choice(*pairs, rest[-1] if len(rest) % 2 else null(STRING))

    return once(build, value)


def _bytes_of(value: Value) -> Value:
    """Spark's text can hold any bytes, and ours cannot. So bytes that were just cast to text are taken as they were."""
    if isinstance(value.op, Letters):
        return _bytes_of(value.args[0])
    if value.type == BINARY:
        return value
    sources = (part for part in value.args if part.type == BINARY and value in cast(part, STRING).walk())
    return next(sources, None) or cast(alike(value)[0], BINARY)


@ENCODINGS.built("validate_utf8(ANY)")
def _validated(value: Value) -> Value:
    return once(lambda x: conversion(_try_validated(x), _hex(x), "in hexadecimal is not UTF-8"), _bytes_of(value))


@ENCODINGS.built("try_validate_utf8(ANY)")
def _try_validated(value: Value) -> Value:
    return attempt(lambda x: sql(STRING, "decode(a)", x, fails="is not UTF-8"), _bytes_of(value))


@ENCODINGS.built("is_valid_utf8(ANY)")
def _is_valid(value: Value) -> Value:
    return once(lambda x: case(not_null(x), not_null(_try_validated(x))), _bytes_of(value))


@ENCODINGS.built("make_valid_utf8(ANY)")
def _made_valid(value: Value) -> Value:
    return once(lambda x: coalesce(_try_validated(x), in_python(STRING, _mended, x, fails=None)), _bytes_of(value))


def _mended(data: bytes) -> str:
    return data.decode(errors="replace")
