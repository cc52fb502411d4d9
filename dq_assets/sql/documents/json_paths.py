"""The paths of get_json_object, of variant_get and of the operator `:`, and following the first and last in Python."""

import re
from collections.abc import Sequence
from functools import lru_cache

from dq_assets.sql.documents.json_trees import IN_PATHS, Members, Number, Tree, parsed, with_surrogates, written

Step = str | int | None
"""A key, an index, or None for [*]."""

_SPARK_STEP = r"\[\s*(?P<index>\d+)\]|\[\*\]|\.\s*(?P<key>[^.\[\s][^.\[]*)|\s*\['\s*(?P<quoted>[^'\s][^']*)'\]"
_QUOTED = r"""\[(?P<mark>['"])(?P<quoted>(?:(?!(?P=mark)).)*)(?P=mark)\]"""
_VARIANT_STEP = rf"\[(?P<index>\d+)\]|\.(?P<key>[^.\[]+)|{_QUOTED}"
_COLON_STEP = rf"\[(?P<index>\d+)\]|\[\*\]|(?:^|\.)(?P<key>\w+|`(?:[^`]|``)*`)|{_QUOTED}"


class AnyCase(str):
    """A key that matches whatever its letter case."""

    __slots__ = ()


def _matches(step: str, path: str) -> list[re.Match[str]] | None:
    found = list(re.finditer(step, path, re.DOTALL))
    return found if "".join(one[0] for one in found) == path else None


def _step(found: re.Match[str]) -> Step:
    return int(found["index"]) if found["index"] else found["key"] or found["quoted"]


@lru_cache(maxsize=256)
def spark_steps(path: str) -> Sequence[Step] | None:
    """None if it finds nothing in any JSON, as a wildcard for a key does not."""
    found = _matches(_SPARK_STEP, re.sub(r"(?<=[$\]])\s+$", "", path)[1:]) if path[:1] == "$" else None
    if found is None or any(one[0].startswith(".*") or one[0] == "['*']" for one in found):
        return None
    return tuple(map(_step, found))


@lru_cache(maxsize=256)
def variant_steps(path: str) -> Sequence[Step]:
    if path[:1] != "$" or (found := _matches(_VARIANT_STEP, path[1:])) is None:
        raise ValueError(f"{path} is no path in a variant, such as $.items[0]['unit price']")
    return tuple(map(_step, found))


@lru_cache(maxsize=256)
def colon_steps(path: str) -> Sequence[Step] | None:
    """None if it has other parts than keys, indexes and [*]."""

    def step(one: re.Match[str]) -> Step:
        key = one["key"]
        return _step(one) if key is None else AnyCase(key[1:-1].replace("``", "`") if key[0] == "`" else key)

    found = _matches(_COLON_STEP, path)
    return None if found is None else tuple(map(step, found))


def get_json_object(text: str, path: str) -> str | None:
    return _text_at(text, spark_steps(path))


def at_colon(text: str, path: str) -> str | None:
    return _text_at(text, colon_steps(path), null=None)


def each_at_colon(text: str, path: str) -> str | None:
    """For a path with one [*]. Unlike get_json_object, it always gives an array, with null where an item has none."""
    steps = colon_steps(path) or ()
    try:
        items = _part(parsed(text, IN_PATHS), steps[: steps.index(None)])
    except ValueError:
        return None
    if not isinstance(items, list) or isinstance(items, Members):
        return None
    result = written([_part(item, steps[steps.index(None) + 1 :]) for item in items])
    return None if re.search("[\ud800-\udfff]", result) else result


def _part(tree: Tree, steps: Sequence[Step]) -> Tree:
    for step in steps:
        if isinstance(step, str):
            tree = next(iter(_values_of(tree, step)), None)
        elif isinstance(tree, list) and not isinstance(tree, Members) and step is not None and step < len(tree):
            tree = tree[step]
        else:
            return None
    return tree


def _text_at(text: str, steps: Sequence[Step] | None, null: str | None = "null") -> str | None:
    try:
        tree = parsed(text, IN_PATHS)
    except ValueError:
        return None
    pieces, is_found = ([], False) if steps is None else _followed(tree, steps, "bare")
    if not is_found or pieces == [None]:
        return null if is_found else None
    result = " ".join(piece or "null" * (piece is None) for piece in pieces)
    return None if re.search("[\ud800-\udfff]", result) else result


_Found = tuple[list[str | None], bool]
"""What is written, with None for JSON's null, and whether anything was found."""


def _followed(tree: Tree, steps: Sequence[Step], style: str, is_gathered: bool = False) -> _Found:
    """The style is `bare` for text without quotes, `quoted` within an array of results, or `flat` after [*][*]."""
    is_array = isinstance(tree, list) and not isinstance(tree, Members)
    if not steps:
        if style == "flat" and is_array:
            return _together([_followed(item, (), style, is_gathered) for item in tree])
        if tree is None or (style == "bare" and isinstance(tree, str) and not isinstance(tree, Number)):
            return [tree], True
        return [written(tree) if is_gathered else with_surrogates(written(tree))], True
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        tried: list[_Found] = []
        for value in _values_of(tree, step):
            tried.append(_followed(value, rest, style, is_gathered))
            if tried[-1][1]:
                break
        return _together(tried)
    if not is_array or (step is not None and step >= len(tree)):
        return [], False
    if step is not None:
        return _followed(tree[step], rest, "quoted" if rest[:1] == (None,) else style, is_gathered)
    if rest[:1] == (None,) or style == "quoted":
        rest, style = (rest[1:], "flat") if rest[:1] == (None,) else (rest, style)
        pieces, is_found = _together([_followed(item, rest, style, is_gathered) for item in tree])
        return [f"[{_listed(pieces)}]"], is_found
    each = [_followed(item, rest, "quoted" if style == "bare" else style, True) for item in tree]
    listed, count = _listed(_together(each)[0]), sum(is_found for _, is_found in each)
    return ([f"[{listed}]" if count > 1 else listed], True) if count else ([], False)


def _values_of(tree: Tree, key: str) -> list[Tree]:
    members = tree if isinstance(tree, Members) else []
    exact = [value for own, value in members if own == key]
    if not exact and isinstance(key, AnyCase):
        exact = [value for own, value in members if own.lower() == key.lower()]
    return [value for value in exact if value is not None]


def _together(results: Sequence[_Found]) -> _Found:
    return [piece for pieces, _ in results for piece in pieces], any(is_found for _, is_found in results)


def _listed(pieces: Sequence[str | None]) -> str:
    return ",".join("null" if piece is None else piece for piece in pieces)
