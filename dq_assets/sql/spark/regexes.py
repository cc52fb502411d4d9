"""A regex for RE2, as one that matches the same text in Java, which Spark runs, and in Rust, which Sail does."""

import re

from dq_assets.sql.spark.quoting import text

_CLASSES = {
    "d": "0-9",
    "w": "0-9A-Za-z_",
    "s": r"\t\n\f\r ",
    "digit": "0-9",
    "space": r"\t-\r ",
    "lower": "a-z",
    "upper": "A-Z",
    "alpha": "A-Za-z",
    "alnum": "0-9A-Za-z",
    "xdigit": "0-9A-Fa-f",
    "blank": r"\t ",
    "ascii": r"\x00-\x7f",
    "graph": r"\x21-\x7e",
    "print": r"\x20-\x7e",
    "cntrl": r"\x00-\x1f\x7f",
    "punct": r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
}
_ESCAPE = r"\\[pPx]\{[^}]*\}|\\."
_NAMED = r"\[:\^?\w+:\]"
_TOKEN = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:{_NAMED}|\\.|[^\]\\])*\]|\(\?i|.", re.DOTALL)
_MEMBER = re.compile(f"{_NAMED}|{_ESCAPE}|.", re.DOTALL)
_MARKS = {"": "\ufdd0dq\ufdd1", "$": "\ufdd0dq\ufdd2", "\\": "\ufdd0dq\ufdd3"}
"""Java and Rust have no common way to end a group's number, or to escape. So these stand in, until all is replaced."""


def portable(re2: str) -> str:
    takes_breaks = "(?s" in re2
    return "".join(_outside_a_set(token, takes_breaks) for token in _TOKEN.findall(re2))


def matches(value: str, re2: str) -> str:
    """Whether the whole value does."""
    whole = rf"^(?:{portable(re2)})\z"
    return f"({value} RLIKE {text(whole)})"


def searching(function: str, value: str, re2: str, *more: object) -> str:
    """A call of regexp_extract, regexp_extract_all or split. In Sail those take only one of its kinds of text."""
    return f"{function}({', '.join([f'CAST({value} AS STRING)', text(portable(re2)), *map(str, more)])})"


def extracted(value: str, re2: str, group: object = 0) -> str:
    return searching("regexp_extract", value, re2, group)


def replaced(value: str, re2: str, replacement: str) -> str:
    r"""Every match. The replacement names groups as DuckDB does, with \1."""

    def part(found: re.Match[str]) -> str:
        if found[1]:
            return f"${found[1]}" + _MARKS[""] * bool(re.match(r"\w", replacement[found.end() :]))
        return _MARKS[found[0][-1]]

    written = re.sub(r"\\(\d)|\\\\|\$", part, replacement)
    sql = f"regexp_replace({value}, {text(portable(re2))}, {text(written)})"
    for meant, mark in _MARKS.items():
        sql = f"replace({sql}, {text(mark)}, {text(meant)})" if mark in written else sql
    return sql


def _outside_a_set(token: str, takes_breaks: bool) -> str:
    if token == ".":
        return "." if takes_breaks else r"[^\n]"
    if token == "(?i":
        # Otherwise Java ignores the case of ASCII letters only.
        return "(?iu"
    if token == "$":
        return r"\z"
    if len(token) > 1 and token[0] == "[":
        negation = "^" * token.startswith("[^")
        members = _MEMBER.findall(token[1 + len(negation) : -1])
        spans = range(1, len(members) - 1)
        return f"[{negation}{''.join(o if o == '-' and at in spans else _member(o) for at, o in enumerate(members))}]"
    if token[0] != "\\":
        return token
    return f"[{_member(token)}]" if token[1] in "dDwWsS" else _member(token)


def _member(token: str) -> str:
    if named := re.fullmatch(r"\[:(\^?)(\w+):\]", token):
        return f"[^{_CLASSES[named[2]]}]" if named[1] else _CLASSES[named[2]]
    if re.fullmatch(r"\\[dDwWsS]", token):
        return _CLASSES[token[1]] if token[1].islower() else f"[^{_CLASSES[token[1].lower()]}]"
    if script := re.fullmatch(r"(\\[pP])\{(\w{3,})\}", token):
        return f"{script[1]}{{sc={script[2]}}}"
    is_punctuation = len(token) <= 2 and token[-1].isascii() and not token[-1].isalnum()
    return f"\\x{{{ord(token[-1]):x}}}" if is_punctuation else token
