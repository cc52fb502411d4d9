"""The ready-made conditions, each as ordinary Spark SQL that is NULL for NULL.

The regexes mean the same in Java, RE2 and Rust: their classes are spelled out, and they end in \\z rather than $.
"""

from collections.abc import Callable, Mapping

from sqlglot import exp
from sqlglot.errors import ParseError

from dq_assets.sql import iso_codes
from dq_assets.sql.parse import limits

WRITTEN = "dq_written"
"""The key in an expansion's `meta` of the call that it stands for."""

_HEX = "[0-9A-Fa-f]"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = f"{_OCTET}(?:[.]{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_LAST_LABEL = "[A-Za-z](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_EMAIL = f"{_ATOM}(?:[.]{_ATOM})*@(?:{_LABEL}[.])+[A-Za-z][A-Za-z0-9-]{{0,61}}[A-Za-z0-9]"
_UUID = "-".join(f"{_HEX}{{{digits}}}" for digits in (8, 4, 4, 4, 12))
_PORT = "(?:6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5][0-9]{4}|[0-9]{1,4})"
_UNSEEN = (
    r"\x09-\x0d\x1c-\x20\x{85}\x{a0}\x{1680}\x{2000}-\x{200d}\x{2028}\x{2029}\x{202f}\x{205f}\x{2060}\x{3000}\x{feff}"
)
# Spark's JSON reader also takes single quotes, an escaped one, and control characters in a string.
_DOUBLE_QUOTED = r"""(?:[^"']|"(?:[^"\\\x00-\x1f]|\\["\\/bfnrtu])*")*"""


def _ipv6() -> str:
    """Eight groups, of which :: stands for one or more and an IPv4 address for the last two."""
    last_two = f"(?:{_GROUP}:{_GROUP}|{_IPV4})"

    def up_to(count: int) -> str:
        return f"(?:(?:{_GROUP}:){{0,{count - 1}}}{_GROUP})?" if count else ""

    starts = [f"(?:{_GROUP}:){{6}}", *(f"{up_to(5 - after)}::(?:{_GROUP}:){{{after}}}" for after in range(6))]
    return f"(?:(?:{'|'.join(starts)}){last_two}|{up_to(6)}::{_GROUP}|{up_to(7)}::)"


def _url() -> str:
    def run_of(more: str) -> str:
        return f"(?:[A-Za-z0-9._~!$&'()*+,;=:{more}-]|%{_HEX}{{2}})*"

    host = rf"(?:(?:{_LABEL}[.])*{_LAST_LABEL}[.]?|{_IPV4}|\[{_ipv6()}\])"
    rest = run_of(r"@/?\[\]")
    return f"[Hh][Tt][Tt][Pp][Ss]?://(?:{run_of('')}@)?{host}(?::{_PORT})?(?:[/?]{rest})?(?:#{rest})?"


def _contains(value: exp.Expr, regex: str) -> exp.Expr:
    return exp.RegexpLike(this=value.copy(), expression=exp.Literal.string(regex))


def _matching(*regexes: str) -> Callable[[exp.Expr], exp.Expr]:
    return lambda value: _contains(value, rf"^(?:{'|'.join(regexes)})\z")


def _is_email(value: exp.Expr) -> exp.Expr:
    is_short = exp.Anonymous(this="length", expressions=[value.copy()]) <= 254
    return exp.and_(_matching(_EMAIL)(value), _contains(value, "^[^@]{1,64}@"), is_short)


def _is_json(value: exp.Expr) -> exp.Expr:
    """As the one item of an array. Spark ignores what follows an array's end, so a second item must be seen too."""

    def has_items(count: int, ending: str) -> exp.Expr:
        parts = [exp.Literal.string("["), value.copy(), exp.Literal.string(ending)]
        items = exp.Anonymous(this="json_array_length", expressions=[exp.Anonymous(this="concat", expressions=parts)])
        return exp.NullSafeEQ(this=items, expression=exp.Literal.number(count))

    is_valid = exp.and_(_matching(_DOUBLE_QUOTED)(value), has_items(1, "]"), has_items(2, ",0]"))
    return exp.case().when(value.is_(exp.null()).not_(), is_valid)


def _expander(name: str, forms: Mapping[str, Callable[[exp.Expr], exp.Expr]]) -> Callable[[list[exp.Expr]], exp.Expr]:
    """`forms` has a key for each second argument, and an empty one for none."""

    def expand(args: list[exp.Expr]) -> exp.Expr:
        option = ", ".join(arg.sql() for arg in args[1:])
        if not args or option not in forms:
            options = " or ".join(filter(None, forms))
            raise ParseError(f"{name} takes one value{options and f', and optionally {options}'}")
        if limits.size_of(args[0]) > limits.MOST_TERMS // 200:
            raise limits.too_repetitive()
        is_whole = isinstance(args[0], exp.Column | exp.Identifier | exp.Literal | exp.Paren)
        expansion = exp.paren(forms[option](args[0] if is_whole else exp.paren(args[0])), copy=False)
        expansion.meta[WRITTEN] = f"{name}({', '.join(arg.sql('spark', normalize_functions='lower') for arg in args)})"
        return expansion

    return expand


_TWO_LETTERS = _matching(*iso_codes.COUNTRIES_2.split())
_FORMS: dict[str, dict[str, Callable[[exp.Expr], exp.Expr]]] = {
    "is_email": {"": _is_email},
    "is_uuid": {"": _matching(_UUID)},
    "is_ip_address": {"": _matching(_IPV4, _ipv6()), "4": _matching(_IPV4), "6": _matching(_ipv6())},
    "is_url": {"": _matching(_url())},
    "is_country_code": {"": _TWO_LETTERS, "2": _TWO_LETTERS, "3": _matching(*iso_codes.COUNTRIES_3.split())},
    "is_currency_code": {"": _matching(*iso_codes.CURRENCIES.split())},
    "is_json": {"": _is_json},
    "not_blank": {"": lambda value: _contains(value, f"[^{_UNSEEN}]")},
    "not_in_future": {"": lambda value: value <= exp.Anonymous(this="current_timestamp")},
}
READY_MADE = {name: _expander(name, forms) for name, forms in _FORMS.items()}
