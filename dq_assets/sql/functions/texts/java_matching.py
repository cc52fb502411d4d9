"""Spark's regex functions for one row, where RE2 would not give Java's answer."""

import re
from functools import lru_cache
from itertools import islice

from dq_assets.sql.duckdb.java_regex import RegexError
from dq_assets.sql.duckdb.python_regex import matches, whole


def is_found(text: str, java: str) -> bool:
    return any(matches(text, java))


def count(text: str, java: str) -> int:
    return sum(1 for _ in matches(text, java))


def place(text: str, java: str) -> int:
    return next((found.start() + 1 for found in matches(text, java)), 0)


def first(text: str, java: str, group: int) -> str:
    return next((_group(found, group) for found in matches(text, java)), "")


def every(text: str, java: str, group: int) -> list[str]:
    return [_group(found, group) for found in matches(text, java)]


def split(text: str, java: str, limit: int) -> list[str]:
    most = limit - 1 if limit > 0 else len(text) * 2 + 1
    if not java:
        cut = min(most, max(len(text) - 1, 0))
        return [*text[:cut], text[cut:]]
    parts, at = [], 0
    for found in islice((found for found in matches(text, java) if found.end()), most):
        parts.append(found.string[at : found.start()])
        text, at = found.string, found.end()
    return list(map(whole, [*parts, text[at:]]))


def replaced(text: str, java: str, replacement: str, start: int) -> str:
    if start > max(len(text), 1):
        return text
    parts, text, at = [text[: start - 1]], text[start - 1 :], 0
    for found in matches(text, java):
        parts.append(found.string[at : found.start()])
        try:
            pieces = replacement_pieces(replacement, found.re.groups, tuple(found.re.groupindex.items()))
        except RegexError as error:
            raise ValueError(f"the regex {java} has {error}") from None
        parts += [piece if isinstance(piece, str) else found[piece] or "" for piece in pieces]
        text, at = found.string, found.end()
    return whole("".join([*parts, text[at:]]))


@lru_cache(maxsize=1024)
def replacement_pieces(replacement: str, groups: int, names: tuple[tuple[str, int], ...]) -> list[str | int]:
    """Texts, and the numbers of groups. `$12` is group 12 if there is one, and else group 1 and a 2."""
    pieces = list[str | int]()
    for plain, digits, name, stray in re.findall(r"(?s)(\\.|[^\\$])|\$([0-9]+)|\$\{(\w+)\}|(.)", replacement):
        if stray:
            raise RegexError(f'a stray "{stray}" in its replacement. Put a backslash before it')
        if plain:
            pieces.append(plain[-1])
        elif name:
            pieces.append(dict(names).get(name) or verified_group(name, groups))
        else:
            width = max(end for end in range(1, len(digits) + 1) if end == 1 or int(digits[:end]) <= groups)
            pieces += [verified_group(int(digits[:width]), groups), *digits[width:]]
    return pieces


def verified_group(group: int | str, groups: int) -> int:
    if isinstance(group, str) or not 0 <= group <= groups:
        raise RegexError(f"no group {group}. Put that part in parentheses, or ask for group 0, the whole match")
    return group


def _group(found: re.Match[str], group: int) -> str:
    try:
        return whole(found[verified_group(group, found.re.groups)] or "")
    except RegexError as error:
        raise ValueError(f"a regex has {error}") from None
