"""Which encoding a text file is in."""

import codecs
import re

from dq_assets.sources.content import Content
from dq_assets.sources.reading import Refused

WINDOWS = "cp1252"

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NAME_IT = 'Name its encoding in dq.ingest, as in encoding="cp1250" or encoding="shift_jis", or save it as UTF-8.'
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_WORD = re.compile(rb"[A-Za-z]?[\x80-\xff]+[A-Za-z]?")
_NOT_WESTERN = re.compile(
    rb"""
    [\x81\x8d\x8f\x90\x98\x9d]                                # bytes that Windows-1252 lacks or hardly uses
    | [\xc0-\xff]{2}[\xec-\xf0\xf2\xf7\xfb\xff]               # Cyrillic and Greek come out as runs of accents
    | [\xe1\xe3\xec-\xf0\xf2\xf5][\xc0-\xff]{2}
    | (?=[\xa1-\xff]{4})[\xc0-\xff]{0,3}[\xa1-\xbf]           # East Asian scripts, as accents among symbols
    | [a-z][\x82\x84\x8a\x8e\x9f]                             # and other code pages, as symbols inside words
    | [A-Za-z\xc0-\xff][\x83\x86-\x89\xa1-\xa9\xac\xaf\xb1-\xb3\xb6\xb8\xb9\xbc-\xbf][a-z\xc0-\xff]
    """,
    re.VERBOSE,
)


def encoding_of(content: Content, declared: str | None) -> str:
    """A byte order mark decides; then the declared encoding; then the bytes."""
    head = content.head
    if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
        return marked
    if declared and codecs.lookup(declared).name not in ("utf-8", "utf-8-sig"):
        return declared
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if not declared and max(even, odd) > len(head) / 8 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(_CONTROL.findall(head)) > len(head) / 16 + 8 or b"\0" in head[:2]:
        raise Refused("it is not text. Check that it is the right file, or pass format= or encoding= to dq.ingest.")
    good, bad, words = (0, 0, []) if content.is_ascii else _tally(content)
    if good > bad or not bad or (declared and good):
        return "utf-8"
    if declared:
        raise Refused(f'it is not UTF-8, and encoding="{declared}". Leave that out, or correct it.')
    if good or 4 * sum(bool(_NOT_WESTERN.search(word)) for word in words) > len(words):
        raise Refused(f"it is neither all UTF-8 nor Western text in Windows-1252. {_NAME_IT}")
    return WINDOWS


def undecodable(line: int, encoding: str) -> Refused:
    return Refused(f"line {line} is not {encoding} text. {_NAME_IT}")


def _tally(content: Content) -> tuple[int, int, list[bytes]]:
    """Beyond ASCII: how many characters are UTF-8, how many bytes are not, and a sample of the latter."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    good = bad = 0
    words: list[bytes] = []
    for block in content.blocks():
        if block.isascii() and not decoder.getstate()[0]:
            continue
        text = decoder.decode(block)
        sound = len(text.encode(errors="ignore").decode())
        good, bad = good + sound - len(text.encode("ascii", "ignore")), bad + len(text) - sound
        if sound < len(text) and len(words) < 1000:
            words += _WORD.findall(block)
    # A file may stop in the middle of a character, but a lone final byte from E0 up is more likely an accent.
    dangling = decoder.getstate()[0]
    return good, bad + (len(dangling) == 1 and dangling >= b"\xe0"), words
