"""JSON in Python, read and written as Spark does. A number stays the text that it was written as."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Tree = Any
"""None, a bool, a `Number`, text, a list, or `Members`."""

IN_PATHS = "quotes controls"
"""What the functions other than from_json allow beyond JSON. There are also nan, comments, names, zeros and escapes."""

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|/\*.*?\*/|//[^\n\r]*|[\w$@#*+.-]+(\s*:)?""", re.DOTALL)
_INFINITIES = {"+INF": "Infinity", "+Infinity": "Infinity", "-INF": "-Infinity"}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Number(str):
    __slots__ = ()


class Members(list[tuple[str, Tree]]):
    """An object, in which a key may come twice."""


def parsed(text: str, allows: str) -> Tree:
    """The first value in the text. Raises `ValueError` if there is none."""

    def constant(word: str) -> Number:
        if "nan" not in allows:
            raise ValueError(word)
        return Number(word)

    decoder = json.JSONDecoder(
        parse_float=Number,
        parse_int=Number,
        parse_constant=constant,
        object_pairs_hook=Members,
        strict="controls" not in allows,
    )
    try:
        with suppress(ValueError):
            return decoder.decode(text)
        text = _TOKEN.sub(lambda token: _standard(token, allows), text).lstrip(" \t\r\n")
        tree, end = decoder.raw_decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    is_number, is_word = isinstance(tree, Number), tree is None or isinstance(tree, bool)
    if (is_number and text[end : end + 1].strip(" \t\r\n")) or (is_word and re.match(r"\w", text[end:])):
        raise ValueError(text)
    return tree


def _standard(found: re.Match[str], allows: str) -> str:
    def escape(one: re.Match[str]) -> str:
        if one[0] == '"':
            return '\\"'
        is_plain = (one[1] == "'" and "quotes" in allows) or (one[1] not in '"\\/bfnrtu' and "escapes" in allows)
        return one[1] if is_plain else one[0]

    token = found[0]
    if token[0] == '"' or (token[0] == "'" and "quotes" in allows):
        return '"' + re.sub(r'(?s)\\(.)|"', escape, token[1:-1]) + '"'
    if token[0] == "/":
        return " " if "comments" in allows else token
    if found[1] and "names" in allows:
        return f'"{token[:-1].rstrip()}":'
    return _INFINITIES.get(token) or (re.sub(r"^(-?)0+(?=\d)", r"\1", token) if "zeros" in allows else token)


def quoted(text: str) -> str:
    written = json.dumps(_SURROGATE.sub("?", text), ensure_ascii=False)
    return re.sub(r"\\(?:u(00..)|.)", lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], written)


def written(tree: Tree, number: Callable[[Number], str] = str) -> str:
    if isinstance(tree, Members):
        return "{" + ",".join(f"{quoted(key)}:{written(value, number)}" for key, value in tree) + "}"
    if isinstance(tree, list):
        return "[" + ",".join(written(item, number) for item in tree) + "]"
    return number(tree) if isinstance(tree, Number) else quoted(tree) if isinstance(tree, str) else json.dumps(tree)


def with_surrogates(text: str) -> str:
    """Where Spark copies a part of JSON, it escapes a character such as an emoji."""

    def escaped(found: re.Match[str]) -> str:
        units = found[0].encode("utf-16-be").hex().upper()
        return f"\\u{units[:4]}\\u{units[4:]}"

    return re.sub("[\U00010000-\U0010ffff]", escaped, text)


def standardized(text: str, allows: str) -> str | None:
    """As DuckDB reads it. None if Spark cannot."""
    try:
        return written(parsed(text, allows))
    except ValueError:
        return None


def copied(text: str) -> str:
    """As Spark gives a part of JSON as text."""
    return with_surrogates(written(parsed(text, "nan"), lambda one: one if one[-1].isdigit() else f'"{one}"'))


def with_last_keys(text: str, skips_nulls: bool) -> str:
    """An object with only the last value of each key."""
    members = {key: value for key, value in parsed(text, "nan") if value is not None or not skips_nulls}
    return written(Members(members.items()))


def indented(text: str) -> str:
    """As to_json writes it with the option `pretty`."""

    def lines(tree: Tree, margin: str) -> str:
        if isinstance(tree, Members):
            members = [f"{margin}  {quoted(key)} : {lines(value, margin + '  ')}" for key, value in tree]
            return "{" + ",".join(members) + margin + "}" if tree else "{ }"
        if isinstance(tree, list):
            return "[" + ",".join(f" {lines(item, margin)}" for item in tree) + " ]"
        return written(tree)

    return lines(parsed(text, ""), "\n")


def in_java_order(key: str) -> bytes:
    return key.encode("utf-16-be", "surrogatepass")


def each(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """Changes every value, from the leaves up."""
    if isinstance(tree, Members):
        return change(Members((key, each(value, change)) for key, value in tree))
    return change([each(item, change) for item in tree] if isinstance(tree, list) else tree)


def in_order(tree: Tree) -> Tree:
    return Members(sorted(tree, key=lambda member: in_java_order(member[0]))) if isinstance(tree, Members) else tree


def with_sorted_keys(text: str) -> str:
    return written(each(parsed(text, ""), in_order))
