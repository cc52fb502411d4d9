"""The syntax of Spark's date patterns, such as dd/MM/yyyy[ HH:mm]."""

import re
from dataclasses import dataclass

from dq_assets.sql.errors import Invalid, Unsupported

USUAL_PATTERN = "'yyyy-MM-dd HH:mm:ss'"
_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_MOST_LETTERS = dict(zip("GyDMLdQqEFahKkHmsSVzOXxZ", map(int, "463442444112222229244555"), strict=True))
_MOST_FORMS = 32


@dataclass(frozen=True)
class Token:
    text: str
    is_literal: bool = False
    """If not, it is a run of one letter, or a bracket."""


def tokens_of(pattern: str) -> list[Token]:
    tokens, depth = [], 0
    for found in _TOKEN.finditer(pattern):
        text, letter = found[0], found[1]
        depth += (text == "[") - (text == "]")
        is_unknown = letter and (len(text) > _MOST_LETTERS.get(letter, 0) or text in ("V", "OO", "OOO"))
        if is_unknown or text in ("'", "{", "}", "#") or depth < 0:
            raise Invalid(
                f'has "{text}" in the date pattern "{pattern}", which Spark does not allow. Write such as '
                "yyyy-MM-dd HH:mm:ss.SSS, and put other letters in quotes."
            )
        if letter or text in "[]":
            tokens.append(Token(text))
        else:
            tokens.append(Token((text[1:-1].replace("''", "'") or "'") if text[1:] else text, is_literal=True))
    return tokens


def forms_of(tokens: list[Token]) -> list[list[Token]]:
    """With each optional section and then without it, in the order in which Spark tries them."""
    levels: list[list[list[Token]]] = [[[]]]
    for token in [*tokens, *[Token("]")] * (tokens.count(Token("[")) - tokens.count(Token("]")))]:
        if token == Token("["):
            levels.append([[]])
            continue
        endings = [*levels.pop(), []] if token == Token("]") else [[token]]
        levels[-1] = [form + ending for form in levels[-1] for ending in endings]
        if len(levels[-1]) > _MOST_FORMS:
            raise Unsupported("a date pattern with so many optional sections", "Use coalesce over simpler ones.")
    return levels[0]
