"""A Java regular expression, which is what Spark runs, as one that matches the same text in DuckDB's RE2."""

import re
import struct
from dataclasses import dataclass
from functools import lru_cache

BREAKS = r"\n\r\x{85}\x{2028}\x{2029}"
_VERTICAL = rf"\x0b\f{BREAKS}"
_HORIZONTAL = r" \t\x{a0}\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}"
_SETS = {"s": "[:space:]", "S": "[:^space:]", "h": _HORIZONTAL, "v": _VERTICAL, **{x: f"\\{x}" for x in "dDwW"}}
_OUTSIDE_A_SET = {r"\H": f"[^{_HORIZONTAL}]", r"\V": f"[^{_VERTICAL}]", r"\R": rf"(?:\r\n|[{_VERTICAL}])"}
_POSITIONS = ("^", r"\A", r"\z", r"\b", r"\B")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_POSIX = ("Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit")

_ESCAPE = r"\\(?:k<\w+>|[pPx]\{[^}]*\}|[pP]\w|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|0[0-3]?[0-7]{1,2}|.)"
_SET = r"\[\^?+\]?+(?:\\.|[^\]\\])*\]"
_OPENING = r"\((?:\?(?:<[A-Za-z][A-Za-z0-9]*>|<?[=!]|>|[A-Za-z-]*[:)]))?"
REPEAT = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})[?+]?"
_TOKEN = re.compile(f"{_ESCAPE}|{_SET}|{_OPENING}|{REPEAT}|.", re.DOTALL)
_MEMBER = re.compile(rf"(\\[dDwWsShv]|\\[pP](?:\{{[^}}]*\}}|\w))|({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\.", re.DOTALL)


class RegexError(ValueError):
    """Its text says what the regex has, and what to write instead."""


@dataclass(frozen=True)
class Regex:
    re2: str
    groups: tuple[int, ...]
    """The number in `re2` of each of Java's groups, from 0."""
    ends: tuple[tuple[int, frozenset[int]], ...]
    """Java's `$` also matches before a last line break. Here it takes that break, in a group of its own.

    Each such group, with those that are around it.
    """
    may_match_nothing: bool
    """Other than at the start of the text."""
    tokens: tuple[str, ...]
    """As Java has them."""
    atoms: tuple[str, ...]
    """The parts of `re2` that each match a character."""
    repeats_nothing: bool
    """Whether it repeats a group that may match no characters. Java ends such a loop in another place."""
    goes_past_the_end: bool
    """Whether something may have to match after a `$`, and so might want the break that the `$` took."""


@dataclass
class _Group:
    number: int
    flags: frozenset[str]
    has_empty_branch: bool = False
    needed: int = 0
    """How many parts of the present branch cannot match an empty string anywhere."""
    follows_an_end: bool = False
    has_an_end: bool = False


@lru_cache(maxsize=1024)
def translate_regex(java: str) -> Regex:
    parts: list[str] = []
    groups, ends, stack = [0], list[tuple[int, frozenset[int]]](), [_Group(0, frozenset())]
    atoms, tokens = list[str](), tokens_of(java)
    was_needed = is_at_an_end = repeats_nothing = goes_past_the_end = False
    for token in tokens:
        group, number, is_needed = stack[-1], len(groups) + len(ends), False
        if token.startswith("(?") and token.endswith(")"):
            group.flags = _flags(token, group.flags)
        elif token.startswith("("):
            captures = is_capturing(token)
            flags = group.flags if captures else _flags(token, group.flags)
            stack.append(_Group(number * captures, flags, follows_an_end=is_at_an_end))
            groups += [number] * captures
            parts.append("(" if captures else "(?:")
        elif token == ")" and len(stack) > 1:
            is_needed, is_at_an_end = (
                stack.pop().needed > 0 and not group.has_empty_branch,
                is_at_an_end or group.has_an_end,
            )
            parts.append(token)
        elif token == "|":
            group.has_empty_branch, group.needed = group.has_empty_branch or not group.needed, 0
            group.has_an_end, is_at_an_end = group.has_an_end or is_at_an_end, group.follows_an_end
            parts.append(token)
        elif token in ("$", r"\Z"):
            ends.append((number, frozenset(around.number for around in stack)))
            is_at_an_end = True
            parts.append(rf"(?:(\r\n|[{BREAKS}]|)\z)")
        elif re.fullmatch(REPEAT, token):
            if len(token) > 1 and token.endswith("+"):
                raise RegexError(f'the possessive "{token}", which DuckDB lacks. Write "{token[:-1]}"')
            group.needed -= was_needed and bool(re.match(r"[*?]|\{0+\D", token))
            repeats_nothing |= not was_needed and token[0] != "?"
            goes_past_the_end |= is_at_an_end
            parts.append(token)
        else:
            is_needed, goes_past_the_end = token not in _POSITIONS[2:], goes_past_the_end or is_at_an_end
            parts.append(token if token in _POSITIONS else atom(token, group.flags))
            atoms += [] if token in _POSITIONS else parts[-1:]
        stack[-1].needed += is_needed
        was_needed = is_needed
    re2, may_match_nothing = "".join(parts), stack[0].has_empty_branch or not stack[0].needed
    finds(re2, "")
    return Regex(
        re2, tuple(groups), tuple(ends), may_match_nothing, tokens, tuple(atoms), repeats_nothing, goes_past_the_end
    )


def tokens_of(java: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(_QUOTED.sub(_unquoted, java)))


def is_capturing(token: str) -> bool:
    return bool(re.fullmatch(r"\((\?<\w+>)?", token))


def plain_text(java: str) -> str | None:
    """The one text that it matches, if it is no more than that."""
    tokens = tokens_of(java)
    is_plain = all(re.fullmatch(r"[^\\.^$|()\[{*+?]|\\[\Wtnr]", token) for token in tokens)
    return "".join(map(_character, tokens)) if is_plain else None


def _unquoted(match: re.Match[str]) -> str:
    if match[2] and re.fullmatch("[0-9a-fA-F]+", halves := match[2].replace("\\u", "")):
        return bytes.fromhex(halves).decode("utf-16-be")
    return match[0] if match[1] is None else "".join(map(_written, match[1]))


def _flags(opening: str, flags: frozenset[str]) -> frozenset[str]:
    if opening[-1] in "=!":
        kind = "lookbehind" if "<" in opening else "lookahead"
        raise RegexError(f'the {kind} "{opening}", which DuckDB lacks. Join two tests with AND or AND NOT')
    if opening == "(?>":
        raise RegexError('the atomic group "(?>", which DuckDB lacks. Write "(?:"')
    on, _, off = opening[2:-1].partition("-")
    if unknown := sorted(set(on) - set("isu")):
        raise RegexError(f'the flag "{unknown[0]}", which DuckDB lacks or reads another way. Use only i, s and u')
    return (flags | set(on)) - set(off)


def atom(token: str, flags: frozenset[str]) -> str:
    if token == ".":
        return "(?s:.)" if "s" in flags else f"[^{BREAKS}]"
    if token in _OUTSIDE_A_SET:
        return _OUTSIDE_A_SET[token]
    if token in ("[", "{", ")", "\\"):
        raise RegexError(f'a stray "{token}". Pair it, or put a backslash before it')
    negation, members = "", token
    if token.startswith("["):
        negation = "^" * token.startswith("[^")
        members = token[1 + len(negation) : -1]
        if re.search(r"\[|&&", re.sub(r"\\.", "_", members)):
            raise RegexError(r'a "[" or "&&" inside [...]. List the characters, and write the bracket itself as \[')
    found = _MEMBER.findall(members)
    listed = "".join(_member(named, a, b, "i" in flags) for named, a, b in found)
    # Without the flag u, Java ignores the case of ASCII letters only.
    is_folded = flags >= {"i", "u"} and not all(named for named, _, _ in found)
    return f"(?i:[{negation}{listed}])" if is_folded else f"[{negation}{listed}]"


def _member(named: str, first: str, last: str, ignore_case: bool) -> str:
    if named:
        return _SETS.get(named[1]) or _property(named, ignore_case)
    low, high = _character(first), _character(last or first)
    ranges = [(low, high)]
    for start, end in ("az", "AZ") if ignore_case else ():
        if max(low, start) <= min(high, end):
            ranges.append((max(low, start).swapcase(), min(high, end).swapcase()))
    return "".join(_written(a) if a == b else f"{_written(a)}-{_written(b)}" for a, b in ranges)


def _property(escape: str, ignore_case: bool) -> str:
    name = escape[2:].strip("{}")
    if name in (*_POSIX, "Space"):
        name = "Alpha" if ignore_case and name in ("Lower", "Upper") else name
        return f"[:{'^' * (escape[1] == 'P')}{name.lower()}:]"
    if ignore_case and name.removeprefix("Is") in ("Lu", "Ll", "Lt"):
        raise RegexError(rf'"{escape}" where case is ignored. Write \p{{L}}')
    if not re.fullmatch(r"Is\w+|[A-Z][a-z]?", name):
        raise RegexError(rf'the class "{escape}". Name a category such as \p{{Lu}}, or a script such as \p{{IsGreek}}')
    return f"{escape[:2]}{{{name.removeprefix('Is')}}}"


def _character(token: str) -> str:
    if len(token) == 1 or not (token[1].isascii() and token[1].isalnum()):
        return token[-1]
    if token[1] in _CONTROLS:
        return _CONTROLS[token[1]]
    if re.fullmatch(r"\\(0[0-7]+|[xu]\{?(10|0*)[0-9a-fA-F]{1,4}\}?|x\{[0-9a-fA-F]{5}\})", token):
        return chr(int(token[2:].strip("{}"), 8 if token[1] == "0" else 16))
    if token[1] in "123456789k":
        raise RegexError(f'the backreference "{token}", which DuckDB lacks. Compare two regexp_extract calls')
    raise RegexError(f'the escape "{token}", which DuckDB lacks. Write the characters that it stands for')


def _written(character: str) -> str:
    return character if character.isascii() and character.isalnum() else f"\\x{{{ord(character):x}}}"


def finds(re2: str, text: str) -> bool:
    """Raises for a fault, which DuckDB would find only row by row. Arrow has the same engine."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # pa.array would import pandas, which takes longer than all the rest of loading a project.
    data = text.encode()
    texts = pa.Array.from_buffers(
        pa.string(), 1, [None, pa.py_buffer(struct.pack("2i", 0, len(data))), pa.py_buffer(data)]
    )
    try:
        return bool(pc.match_substring_regex(texts, re2)[0].as_py())
    except pa.ArrowInvalid as error:
        fault = str(error).removeprefix("Invalid regular expression: ").partition(":")[0]
        advice = "Repeat at most 1000 times, and test length() apart" if "size" in fault else "Correct it"
        raise RegexError(f"a fault ({fault}). {advice}") from None
