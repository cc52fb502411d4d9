"""Bytes as text: by the byte order mark, or else by `encoding=`, or else as UTF-8. Nothing is guessed.

A byte that does not decode is spelled out, as \\xf8, in a way that can be undone.
"""

import codecs
import re

import webencodings

NAME_THE_ENCODING = (
    'Pass encoding= to dq.ingest: "cp1252" for Western Europe and the Americas, "cp1250" for Central Europe, '
    '"cp1251" for Cyrillic, "shift_jis" for Japanese, "gb18030" for Chinese, or "utf-16-le"'
)
NOT_DECODED = f"it has bytes that are not text in the encoding that it was read in. {NAME_THE_ENCODING}"

_MARKING = "dq_assets.mark"
_MARKED = re.compile("[\udc00-\udcff]")
_TO_SPELL = re.compile("[\udc00-\udcff]|\\\\(?=x[0-9a-f]{2})")
_SPELLED = re.compile(r"((?:\\x[0-9a-f]{2})+)")


def _mark(error: UnicodeError) -> tuple[str, int]:
    """Python's own surrogateescape gives up at a byte below 128, as UTF-16 has."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARKING, _mark)


def decoder(declared: str | None) -> webencodings.IncrementalDecoder:
    """It gives a lone surrogate for each byte that does not decode."""
    codec = codecs.lookup(declared or "utf-8")
    return webencodings.IncrementalDecoder(webencodings.Encoding(codec.name, codec), _MARKING)


def is_damaged(text: str) -> bool:
    return bool(_MARKED.search(text))


def spelled(text: str) -> str:
    """With each undecoded byte as \\xf8. A backslash that would read as the start of one is spelled out too."""
    return _TO_SPELL.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def decoded_again(text: str, was: str, now: str, is_edited: bool) -> str | None:
    """A spelled line in another encoding, or None if it is not. Of an edited one, only the spelled bytes are read."""
    parts = _SPELLED.split(text)
    try:
        data = [bytes.fromhex(part.replace("\\x", "")) if at % 2 else b"" for at, part in enumerate(parts)]
        if is_edited:
            return "".join(own.decode(now) or part for own, part in zip(data, parts, strict=True))
        return b"".join(own or part.encode(was) for own, part in zip(data, parts, strict=True)).decode(now)
    except UnicodeError:
        return None
