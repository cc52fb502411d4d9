"""A Java regular expression, which is what Spark runs, as one that matches the same text in DuckDB's RE2."""

import re
from dataclasses import dataclass
from functools import lru_cache

_BREAKS = r"\n\r\x{85}\x{2028}\x{2029}"
_VERTICAL = rf"\x0b\f{_BREAKS}"
_HORIZONTAL = r" \t\x{a0}\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}"
_SETS = {"s": "[:space:]", "S": "[:^space:]", "h": _HORIZONTAL, "v": _VERTICAL, **{x: f"\\{x}" for x in "dDwW"}}
_OUTSIDE_A_SET = {r"\H": f"[^{_HORIZONTAL}]", r"\V": f"[^{_VERTICAL}]", r"\R": rf"(?:\r\n|[{_VERTICAL}])"}
_POSITIONS = ("^", r"\A", r"\z", r"\b", r"\B")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_POSIX = ("Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit")

_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP]\w|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|0[0-3]?[0-7]{1,2}|.)"
_SET = r"\[\^?+\]?+(?:\\.|[^\]\\])*\]"
_OPENING = r"\((?:\?(?:<[A-Za-z][A-Za-z0-9]*>|<?[=!]|>|[A-Za-z-]*[:)]))?"
_REPEAT = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})[?+]?"
_TOKEN = re.compile(f"{_ESCAPE}|{_SET}|{_OPENING}|{_REPEAT}|.", re.DOTALL)
_MEMBER = re.compile(rf"(\\[dDwWsShv]|\\[pP](?:\{{[^}}]*\}}|\w))|({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)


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


@dataclass
class _Group:
    number: int
    flags: frozenset[str]
    has_empty_branch: bool = False
    needed: int = 0
    """How many parts of the present branch cannot match an empty string anywhere."""


@lru_cache(maxsize=1024)
def translate_regex(java: str) -> Regex:
    parts: list[str] = []
    groups, ends, stack = [0], list[tuple[int, frozenset[int]]](), [_Group(0, frozenset())]
    was_needed = False
    for token in _TOKEN.findall(_QUOTED.sub(_unquoted, java)):
        group, number, is_needed = stack[-1], len(groups) + len(ends), False
        if token.startswith("(?") and token.endswith(")"):
            group.flags = _flags(token, group.flags)
        elif token.startswith("("):
            captures = token == "(" or (token[3:-1].isalnum() and token[2] == "<")
            stack.append(_Group(number * captures, group.flags if captures else _flags(token, group.flags)))
            groups += [number] * captures
            parts.append("(" if captures else "(?:")
        elif token == ")" and len(stack) > 1:
            is_needed = stack.pop().needed > 0 and not group.has_empty_branch
            parts.append(token)
        elif token == "|":
            group.has_empty_branch, group.needed = group.has_empty_branch or not group.needed, 0
            parts.append(token)
        elif token in ("$", r"\Z"):
            ends.append((number, frozenset(around.number for around in stack)))
            parts.append(rf"(?:(\r\n|[{_BREAKS}]|)\z)")
        elif re.fullmatch(_REPEAT, token):
            if len(token) > 1 and token.endswith("+"):
                raise RegexError(f'the possessive "{token}", which DuckDB lacks. Write "{token[:-1]}"')
            group.needed -= was_needed and bool(re.match(r"[*?]|\{0+\D", token))
            parts.append(token)
        else:
            is_needed = token not in _POSITIONS[2:]
            parts.append(token if token in _POSITIONS else _atom(token, group.flags))
        stack[-1].needed += is_needed
        was_needed = is_needed
    _verify("".join(parts))
    return Regex("".join(parts), tuple(groups), tuple(ends), stack[0].has_empty_branch or not stack[0].needed)


def _unquoted(match: re.Match[str]) -> str:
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


def _atom(token: str, flags: frozenset[str]) -> str:
    if token == ".":
        return "(?s:.)" if "s" in flags else f"[^{_BREAKS}]"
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
    listed = "".join(_member(named, a, b, "i" in flags) for named, a, b in _MEMBER.findall(members))
    # Without the flag u, Java ignores the case of ASCII letters only.
    return f"(?i:[{negation}{listed}])" if flags >= {"i", "u"} else f"[{negation}{listed}]"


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


def _verify(re2: str) -> None:
    """DuckDB would find a fault only row by row, and then fail every row. Arrow has the same engine."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # pa.array would import pandas, which takes longer than all the rest of loading a project.
    empty_text = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b"")])
    try:
        pc.match_substring_regex(empty_text, re2)
    except pa.ArrowInvalid as error:
        fault = str(error).removeprefix("Invalid regular expression: ").partition(":")[0]
        advice = "Repeat at most 1000 times, and test length() apart" if "size" in fault else "Correct it"
        raise RegexError(f"a fault ({fault}). {advice}") from None
