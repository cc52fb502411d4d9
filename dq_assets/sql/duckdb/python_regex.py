"""A Java regular expression as one for Python, which is slower than RE2 and can look around and refer back."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

import pyarrow as pa

from dq_assets.sql.duckdb.java_regex import (
    REPEAT,
    RegexError,
    atom,
    finds,
    is_capturing,
    tokens_of,
    translate_regex,
)

_MOST_MARKS = 4
"""Java looks back past any number of accents for a word's letter. Python looks back by a fixed number."""
_BREAK, _NOT_IN_A_BREAK = r"[\n\r\x85\u2028\u2029]", r"(?!(?<=\r)\n)"
_END = rf"(?=(?:\r\n|{_NOT_IN_A_BREAK}{_BREAK})?\Z)"
_POSITIONS = {"^": r"\A", r"\A": r"\A", r"\z": r"\Z", "$": _END, r"\Z": _END}
_IN_LINES = {"^": rf"(?:\A|(?<={_BREAK})){_NOT_IN_A_BREAK}(?!\Z)", "$": rf"(?={_NOT_IN_A_BREAK}{_BREAK}|\Z)"}


@dataclass
class _Group:
    opening: str
    flags: frozenset[str]
    branches: list[list[str]] = field(default_factory=lambda: [[]])

    def __str__(self) -> str:
        branches = list(map("".join, self.branches))
        if self.opening in ("(?<=", "(?<!"):
            # Python wants one length for each lookbehind.
            return f"(?:{('|' if self.opening == '(?<=' else '').join(f'{self.opening}{one})' for one in branches)})"
        return f"{self.opening}{'|'.join(branches)})"


def verify_regex(java: str) -> None:
    """Raises `RegexError` unless one of the engines can run it."""
    try:
        translate_regex(java)
    except RegexError:
        compiled(java)


@lru_cache(maxsize=1024)
def compiled(java: str) -> re.Pattern[str]:
    stack, groups, waiting = [_Group("(?:", frozenset())], 0, list(reversed(tokens_of(java)))
    while waiting:
        token, group = waiting.pop(), stack[-1]
        parts = group.branches[-1]
        if is_capturing(token):
            stack.append(_Group(token.replace("?<", "?P<"), group.flags))
            groups += 1
        elif token.startswith("(") and token[-1] in ":)":
            if token[-1] == ":":
                stack.append(_Group("(?:", group.flags))
            stack[-1].flags = _flags(token, group.flags)
        elif token.startswith("("):
            stack.append(_Group(token, group.flags))
        elif token == ")" and stack[1:]:
            stack[-2].branches[-1].append(str(stack.pop()))
        elif token == "|":
            group.branches.append([])
        elif re.fullmatch(REPEAT, token):
            if not parts:
                raise RegexError(f'a "{token}" with nothing to repeat. Put a backslash before it')
            # Early releases of Python 3.11 get possessive forms wrong.
            parts[-1] = f"(?>{parts[-1]}{token[:-1]})" if token[1:].endswith("+") else parts[-1] + token
        elif re.fullmatch(r"\\([1-9]|k<\w+>)", token):
            while token[1] != "k" and waiting and waiting[-1].isdecimal() and int(token[1:] + waiting[-1]) <= groups:
                token += waiting.pop()
            case = "" if "i" not in group.flags else "i" if "u" in group.flags else "ai"
            parts.append(f"(?{case}:(?P={token[3:-1]}))" if token[1] == "k" else f"(?{case}:{token})")
        else:
            parts.append(_single(token, group.flags))
    if stack[1:]:
        raise RegexError('a stray "(". Pair it, or put a backslash before it')
    try:
        return re.compile(str(stack[0]))
    except (re.error, OverflowError) as error:
        if "fixed-width" in str(error):
            raise RegexError(
                "a lookbehind whose length varies. Write each length as a choice, as in (?<=a|aa)"
            ) from None
        raise RegexError(f"a fault ({getattr(error, 'msg', error)}). Correct it") from None


def matches(text: str, java: str) -> Iterator[re.Match[str]]:
    """As Java finds them. After an empty match it goes on by half of a character such as an emoji, and so splits it."""
    try:
        pattern, at = compiled(java), 0
    except RegexError as error:
        raise ValueError(f"the regex {java} has {error}") from None
    if not text.isascii() and _has_boundary(java) and re.search(f"{_mark()}{{{_MOST_MARKS + 1}}}", text):
        raise ValueError(rf"{text} has too many accents on one letter to find \b in it")
    while at <= len(text) and (found := pattern.search(text, at)):
        yield found
        at = found.end()
        if not found[0]:
            text, at = text[:at] + in_halves(text[at : at + 1]) + text[at + 1 :], at + 1


def in_halves(text: str) -> str:
    """As Java holds it, with two units for each character past U+FFFF."""
    return re.sub("[\U00010000-\U0010ffff]", lambda found: _halves(ord(found[0]) - 0x10000), text)


def whole(text: str) -> str:
    """Undoes `in_halves`. A half that is alone becomes a question mark, as it does in Spark."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass").encode(errors="replace").decode()


def _halves(code: int) -> str:
    return chr(0xD800 + (code >> 10)) + chr(0xDC00 + (code & 0x3FF))


def _flags(opening: str, flags: frozenset[str]) -> frozenset[str]:
    on, _, off = opening[2:-1].partition("-")
    if unknown := sorted(set(on) - set("imsu")):
        raise RegexError(f'the flag "{unknown[0]}", which dq-assets lacks. Use only i, m, s and u')
    return (flags | set(on)) - set(off)


def _single(token: str, flags: frozenset[str]) -> str:
    if token in _POSITIONS:
        return f"(?:{(_IN_LINES if 'm' in flags else {}).get(token, _POSITIONS[token])})"
    if token in (r"\b", r"\B"):
        return f"(?{'=' if token[1] == 'b' else '!'}{_boundary()})"
    re2 = atom(token, flags)
    if re.search(r"\\[pP]|\(\?i|\[:", re2):
        return _listed(re2)
    return "(?a:" + re.sub(r"\\x\{(\w+)\}", lambda found: f"\\U{found[1]:0>8}", re2) + ")"


@lru_cache(maxsize=1024)
def _has_boundary(java: str) -> bool:
    return not {r"\b", r"\B"}.isdisjoint(tokens_of(java))


def _mark() -> str:
    return _listed(r"\p{Mn}")


@cache
def _boundary() -> str:
    """Java 17 takes any letter or digit for part of a word, with the accents on it."""
    letter = _listed(r"[\pL\p{Nd}]")
    after_a_letter = "|".join(f"(?<={letter}{_mark()}{{{count}}})" for count in range(_MOST_MARKS + 1))
    ends = f"(?:(?:{after_a_letter})(?!{_mark()})|(?<=_))(?!{letter}|_)"
    return f"{ends}|(?={letter}|_)(?!{after_a_letter}|(?<=_))"


@lru_cache(maxsize=1024)
def _listed(re2: str) -> str:
    """The characters that RE2 takes for a class that Python has no name for."""
    import pyarrow.compute as pc

    finds(re2, "")
    marks = pc.match_substring_regex(_characters(), re2).cast(pa.uint8()).buffers()[1].to_pybytes()
    runs = re.finditer(b"\x01+", marks[: sys.maxunicode + 1])
    return f"[{''.join(f'{re.escape(chr(run.start()))}-{re.escape(chr(run.end() - 1))}' for run in runs)}]"


@cache
def _characters() -> pa.Array:
    """Each at the place of its code. Halves, which UTF-8 cannot hold, pass for a symbol."""
    return pa.array("\ufffd" if 0xD800 <= code < 0xE000 else chr(code) for code in range(sys.maxunicode + 1))
