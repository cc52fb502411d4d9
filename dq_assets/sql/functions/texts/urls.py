"""URLs, which Spark reads by the strict rules of java.net.URI."""

import ipaddress
import re
from functools import cache
from urllib.parse import quote_plus

from dq_assets.sql.duckdb.python_regex import matches
from dq_assets.sql.functions.entries import Family

URLS = Family()
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_BYTE = "0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})"
_HOST = rf"\[[^\]]+\]|{_BYTE}(?:\.{_BYTE}){{3}}|(?:(?:{_LABEL}\.)+(?=[A-Za-z]))?{_LABEL}\.?"


def _run_of(signs: str) -> str:
    """Letters, digits, escapes and such signs. Past ASCII, anything but a space or a control."""
    return rf"(?:[A-Za-z0-9_!.~'()*{signs}-]|%[0-9A-Fa-f]{{2}}|[^\x00-\xa0\s])"


@cache
def _url() -> re.Pattern[str]:
    free, in_a_name = _run_of(r";/?:@&=+$,\[\]"), _run_of(";:@&=+$,")
    server = rf"(?:(?P<USERINFO>{_run_of(';:&=+$,')}*)@)?(?P<HOST>{_HOST})(?::(?P<port>[0-9]*))?"
    authority = rf"//(?:(?P<AUTHORITY>{server}|{in_a_name}+)(?![^/?#])|(?=[/?#]))"
    file = rf"(?P<FILE>(?P<PATH>{_run_of(';/:@&=+$,')}*)(?:\?(?P<QUERY>{free}*))?)"
    scheme = "(?:(?P<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*):|(?![^/?#]*:))"
    opaque = f"(?(PROTOCOL)(?!/){free}+|(?!))"
    return re.compile(rf"{scheme}(?:{opaque}|(?(PROTOCOL)(?=/))(?:{authority}|(?!//)){file})(?:#(?P<REF>{free}*))?")


@URLS.python("parse_url(STRING, STRING) STRING", "parse_url(STRING, STRING, STRING) STRING", fails="is no URL")
def _part_of(url: str, part: str, key: str | None = None) -> str | None:
    if key is not None and part != "QUERY":
        return None
    if not (found := _parsed(url)):
        raise ValueError(f"{url} is no URL. Use try_parse_url to get NULL for it")
    if not part.isupper() or (part in ("HOST", "USERINFO") and int(found["port"] or 0) >= 2**31):
        return None
    if (text := found.groupdict().get(part)) is None or key is None:
        return text
    return next((one[2] for one in matches(text, f"(&|^){key}=([^&]*)")), None)


@URLS.python(
    "try_parse_url(STRING, STRING) STRING", "try_parse_url(STRING, STRING, STRING) STRING", fails="has no such key"
)
def _try_part_of(url: str, part: str, key: str | None = None) -> str | None:
    return _part_of(url, part, key) if _parsed(url) else None


def _parsed(url: str) -> re.Match[str] | None:
    if (found := _url().fullmatch(url)) and (found["HOST"] or "").startswith("["):
        try:
            ipaddress.IPv6Address(found["HOST"][1:-1])
        except ValueError:
            return None
    return found


@URLS.python("url_encode(STRING) STRING")
def _url_encode(text: str) -> str:
    return quote_plus(text, safe="*").replace("~", "%7E")


@URLS.python("try_url_decode(STRING) STRING")
def _try_url_decode(text: str) -> str | None:
    """Java lets an escape have a sign, and takes an encoded half of a character for one fault."""

    def decoded(run: re.Match[str]) -> str:
        data = bytes(int(one, 16) for one in run[0].split("%")[1:])
        return re.sub(b"\xed[\xa0-\xbf][\x80-\xbf]?", b"\xff", data).decode(errors="replace")

    escape = r"%(?:[+\da-fA-F][\da-fA-F]|-0)"
    return (
        None if "%" in re.sub(escape, "", text) else re.sub(f"(?:{escape})+", decoded, re.sub(r"(?<!%)\+", " ", text))
    )


@URLS.python("url_decode(STRING) STRING", fails="cannot be decoded")
def _url_decode(text: str) -> str:
    if (decoded := _try_url_decode(text)) is None:
        raise ValueError(f"{text} has a % without two hexadecimal digits. Use try_url_decode to get NULL for it")
    return decoded
