"""A text file as blocks of lines, each with its line end."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dq_assets.sources import limits
from dq_assets.sources.content import Content
from dq_assets.sources.encodings import undecodable
from dq_assets.sources.reading import Refused

NOT_UTF8 = "it has bytes that are not text in the file's encoding"

_BLOCK = limits.MIB
_MOST_BLANK = 100_000


@dataclass(frozen=True)
class Lines:
    first: int
    """The number of the first line."""
    data: bytes
    """As UTF-8."""
    offsets: np.ndarray
    """Where each line starts, and where the last one ends."""
    damaged: frozenset[int] = frozenset()
    """The numbers of the lines in which bytes that did not decode are spelled out."""
    is_last: bool = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def is_bare(self) -> bool:
        """Whether the last line has no line end."""
        return self.data[-1:] not in (b"", b"\n", b"\r")

    def texts(self, offsets: np.ndarray | None = None) -> pa.Array:
        """The lines or, given some of their offsets, runs of them."""
        bounds = (self.offsets if offsets is None else offsets).astype(np.int32)
        return pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(self.data))

    def text(self, start: int, end: int) -> str:
        return self.data[self.offsets[start] : self.offsets[end]].decode()

    def part(self, start: int, end: int) -> "Lines":
        offsets = self.offsets[start : end + 1]
        data = self.data[offsets[0] : offsets[-1]]
        return Lines(self.first + start, data, offsets - offsets[0], self.damaged, self.is_last)

    def then(self, more: "Lines") -> "Lines":
        offsets = np.concatenate([self.offsets[:-1], more.offsets + len(self.data)])
        return Lines(self.first, self.data + more.data, offsets, self.damaged | more.damaged, more.is_last)


def read_lines(content: Content, encoding: str, first: int = 1, block: int | None = None) -> Iterator[Lines]:
    """Lines end in LF, CRLF or CR. The last block is always given, even with no lines."""
    number, rest = 1, b""
    blocks = as_utf8(content, encoding, block)
    following = next(blocks, b"")
    while True:
        pieces, size = [rest, following], len(rest) + len(following)
        while (following := next(blocks, b"")) and not (b"\n" in pieces[-1] or b"\r" in pieces[-1]):
            pieces.append(following)
            if (size := size + len(following)) > limits.LONGEST_RECORD:
                raise limits.too_long(number + rest.endswith(b"\r"))
        data = b"".join(pieces)
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, len(data) - 1)) + 1 if following else len(data)
        lines, rest = _split(number, data[:end], is_last=not following), data[end:]
        number += len(lines)
        if len(lines) and lines.offsets[1] > limits.LONGEST_RECORD:
            raise limits.too_long(lines.first)
        if number > max(first, lines.first) or lines.is_last:
            yield lines.part(min(first - lines.first, len(lines)), len(lines)) if first > lines.first else lines
        if lines.is_last:
            return


def first_lines(content: Content, encoding: str, count: int, beyond: int = 0) -> list[str]:
    """The file's start, up to `count` lines past the first one below line `beyond` that is not blank."""
    top: list[str] = []
    start = None
    for lines in read_lines(content, encoding, block=1 << 17):
        for at in range(len(lines)):
            top.append(lines.text(at, at + 1))
            if start is None and len(top) > beyond and top[-1].strip(" \t\r\n\0\x1a,;|"):
                start = len(top)
            if start is not None and len(top) >= start + count:
                return top
            if start is None and len(top) > beyond + _MOST_BLANK:
                raise Refused(f"it starts with over {_MOST_BLANK:,} empty lines. Remove them.")
    return top


def as_utf8(content: Content, encoding: str, block: int | None = None) -> Iterator[bytes]:
    """Blocks that are not empty, with no byte order mark. Bytes that should be UTF-8 and are not pass as they are."""
    blocks = content.blocks(max(block or _BLOCK, 4))
    if encoding in ("utf-8", "utf-8-sig"):
        yield from filter(None, [next(blocks, b"").removeprefix(codecs.BOM_UTF8)])
        yield from blocks
        return
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for data in blocks:
        try:
            text = decoder.decode(data)
            yield from filter(None, [text.encode()])
        except UnicodeError as error:
            raise undecodable(line + data[: getattr(error, "start", 0)].count(b"\n"), encoding) from error
        line += text.count("\n")
    if decoder.getstate()[0]:
        yield b"\xff"


def _split(first: int, data: bytes, is_last: bool) -> Lines:
    damaged = []
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError:
        written = data.splitlines(keepends=True)
        spelled = [line.decode(errors="backslashreplace").encode() for line in written]
        damaged = [first + at for at, line in enumerate(spelled) if len(line) != len(written[at])]
        data = b"".join(spelled)
    octets = np.frombuffer(data, np.uint8)
    ends = octets == ord("\n")
    if b"\r" in data:
        returns = np.flatnonzero(octets[:-1] == ord("\r"))
        ends[returns[~ends[returns + 1]]] = True
    ends[-1:] = True
    return Lines(first, data, np.concatenate([[0], np.flatnonzero(ends) + 1]), frozenset(damaged), is_last)
