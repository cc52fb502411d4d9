r"""A Java regex, as Spark reads it, spelled so that Rust's regex crate, which delta-rs uses, reads it alike.

They differ on `.`, on `$` before a last line end, and on whether `\d`, `\w` and `\s` reach beyond ASCII.
"""

import re

_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_CLASSES = {"d": "0-9", "w": "A-Za-z0-9_", "s": r" \t\n\x0B\f\r"}
_ESCAPE = r"\\(?:x\{[0-9A-Fa-f]{1,6}\}|x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|.)"
_PART = re.compile(
    rf"(?P<set>\[\^?(?:{_ESCAPE}|[^\]\\])+\])|(?P<repeat>(?:[*+?]|\{{\d{{1,3}}(?:,\d{{0,3}})?\}})[?+]?)"
    rf"|\(\?.?|{_ESCAPE}|.",
    re.DOTALL,
)


def portable_regex(pattern: str) -> str:
    """Raises `ValueError` with the part that has no such spelling."""
    parts = list(_PART.finditer(pattern))
    spelled = "".join(
        _part(part, pattern[part.end() :], parts[at - 1] if at else None) for at, part in enumerate(parts)
    )
    # delta-rs turns a regex of plain text into LIKE, and does not escape a backslash in it.
    return f"(?:{spelled})x?" if re.search(r"(?i)\\\\|5c", spelled) else spelled


def _part(part: re.Match[str], rest: str, before: re.Match[str] | None) -> str:
    text = part[0]
    if part["set"]:
        return _set(text)
    if part["repeat"]:
        if (len(text) > 1 and text.endswith("+")) or before is None or before["repeat"] or before[0] in "(?:|^$":
            raise ValueError(text)
        return text
    if text == "$":
        # The line end is consumed, which is the same only where nothing is left to match.
        if not re.fullmatch(r"\)*|\|[^()]*", rest):
            raise ValueError("$ in the middle")
        return rf"(?:\r\n|[{_LINE_ENDS}])?\z"
    if text == ".":
        return f"[^{_LINE_ENDS}]"
    if text in (r"\A", r"\z", "(?:"):
        return text
    if text.startswith("(?") or text in "[{\\":
        raise ValueError(text)
    if text.startswith("\\") and text[1].lower() in _CLASSES:
        return f"[{'^' * text[1].isupper()}{_CLASSES[text[1].lower()]}]"
    return _escape(text) if text.startswith("\\") else f"\\{text}" if text in "]}" else text


def _set(text: str) -> str:
    """Each dialect has operators of its own inside a set, so their characters are escaped or refused."""
    opening = "[^" if text.startswith("[^") else "["
    members = re.findall(f"{_ESCAPE}|.", text[len(opening) : -1], re.DOTALL)
    written: list[str] = []
    for at, member in enumerate(members):
        around = members[max(at - 1, 0) : at + 2]
        if member == "[" or around[-2:] in (["&", "&"], ["-", "-"]):
            raise ValueError(text)
        is_range = member == "-" and 0 < at < len(members) - 1
        if is_range and (any(one[1:] in _CLASSES for one in around) or written[-2:-1] == ["-"]):
            is_range = False
        if member[1:] in _CLASSES:
            written.append(_CLASSES[member[1]])
        elif member.startswith("\\"):
            written.append(_escape(member))
        else:
            written.append(f"\\{member}" if member in "-~^" and not is_range else member)
    return f"{opening}{''.join(written)}]"


def _escape(text: str) -> str:
    if (len(text) > 2 and not re.match(r"(?i)\\ud[89a-f]", text)) or text[1] in r"tnrf\.+*?()|[]{}^$#&-~":
        return text
    if text[1].isalnum():
        raise ValueError(text)
    return text[1]
