"""A text file as blocks of lines, each with its line end."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.encodings import NAME_THE_ENCODING, decoder, is_damaged, spelled

_BLOCK = limits.MIB
_MOST_BLANK = 100_000
_MARKED = re.compile(rb"\xed[\xb0-\xb3]")
_CONTROL = re.compile(r"[\x00\x02-\x08\x0e-\x19]")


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
        damaged = frozenset(number for number in self.damaged if start <= number - self.first < end)
        return Lines(self.first + start, data, offsets - offsets[0], damaged, self.is_last)

    def then(self, more: "Lines") -> "Lines":
        offsets = np.concatenate([self.offsets[:-1], more.offsets + len(self.data)])
        return Lines(self.first, self.data + more.data, offsets, self.damaged | more.damaged, more.is_last)


@dataclass(frozen=True)
class Text:
    content: Content
    declared: str | None
    """The encoding, unless a byte order mark says otherwise."""

    @cached_property
    def details(self) -> dict[str, Any]:
        reader = decoder(self.declared)
        with self._decoding():
            reader.decode(self.content.head[:4], final=not self.content.head[3:])
        assert reader.encoding is not None
        has_mark = self.content.head.startswith("\ufeff".encode(reader.encoding.name, "replace"))
        return {
            "encoding": reader.encoding.name,
            **({"bom": True} if has_mark and "utf" in reader.encoding.name else {}),
        }

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """As UTF-8, but for the bytes that did not decode, which `with_damage_spelled` finds. None is empty."""
        reader = decoder(self.declared)
        with self._decoding():
            for data in self.content.blocks(max(size or _BLOCK, 4)):
                yield from filter(None, [reader.decode(data).encode(errors="surrogatepass")])
            yield from filter(None, [reader.decode(b"", final=True).encode(errors="surrogatepass")])

    def lines(self, first: int = 1, size: int | None = None) -> Iterator[Lines]:
        """Lines end in LF, CRLF or CR. The last block is always given, even with no lines."""
        number, rest = 1, b""
        blocks = self.blocks(size)
        following = next(blocks, b"")
        while True:
            pieces, length = [rest, following], len(rest) + len(following)
            while (following := next(blocks, b"")) and not (b"\n" in pieces[-1] or b"\r" in pieces[-1]):
                pieces.append(following)
                if (length := length + len(following)) > limits.LONGEST_RECORD:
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

    def first_lines(self, count: int, beyond: int = 0) -> tuple[list[str], set[int]]:
        """Up to `count` lines past the first one below line `beyond` that is not blank, and the damaged among them."""
        top, damaged, start = list[str](), set[int](), None
        for lines in self.lines(size=1 << 17):
            damaged |= lines.damaged
            for begin, end in pairwise(lines.offsets.tolist()):
                top.append(lines.data[begin:end].decode())
                if start is None and len(top) > beyond and top[-1].strip(" \t\r\n\0\x1a,;|"):
                    start = len(top)
                    if _CONTROL.search(top[-1][:1000]):
                        raise self._not_text(f"it is not text in {self.details['encoding']}, or is no table at all")
                if start is not None and len(top) >= start + count:
                    return top, damaged
                if start is None and len(top) > beyond + _MOST_BLANK:
                    raise Refused(f"it starts with over {_MOST_BLANK:,} empty lines. Remove them.")
        return top, damaged

    def verify_header(self, damaged_lines: Collection[int]) -> None:
        if damaged_lines:
            raise self._not_text(f"its header on line {min(damaged_lines)} is not text in {self.details['encoding']}")

    @contextmanager
    def blaming_the_encoding(self, is_damaged: bool) -> Iterator[None]:
        """Bytes that did not decode may be why a file makes no sense."""
        try:
            yield
        except Refused as refusal:
            if not is_damaged:
                raise
            raise self._not_text(f"{refusal} It is also not all text in {self.details['encoding']}") from refusal

    def _not_text(self, problem: str) -> Refused:
        if "bom" in self.details:
            return Refused(f"{problem}, which its byte order mark names. Save it as UTF-8.")
        return Refused(f"{problem}. {NAME_THE_ENCODING}.")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise Refused(
                f'it cannot be read with encoding="{self.declared}" ({error}). {NAME_THE_ENCODING}.'
            ) from error


def has_damage(data: bytes) -> bool:
    return b"\xed" in data and bool(_MARKED.search(data))


def with_damage_spelled(pieces: list[bytes]) -> tuple[list[bytes], list[int]]:
    """The pieces as valid UTF-8, and the positions of those that had bytes which did not decode."""
    texts = [piece.decode(errors="surrogatepass") for piece in pieces]
    damaged = [at for at, text in enumerate(texts) if is_damaged(text)]
    for at in damaged:
        pieces[at] = spelled(texts[at]).encode()
    return pieces, damaged


def _split(first: int, data: bytes, is_last: bool) -> Lines:
    damaged: list[int] = []
    if has_damage(data):
        pieces, damaged = with_damage_spelled(data.splitlines(keepends=True))
        data = b"".join(pieces)
    octets = np.frombuffer(data, np.uint8)
    ends = octets == ord("\n")
    if b"\r" in data:
        returns = np.flatnonzero(octets[:-1] == ord("\r"))
        ends[returns[~ends[returns + 1]]] = True
    ends[-1:] = True
    offsets = np.concatenate([[0], np.flatnonzero(ends) + 1])
    return Lines(first, data, offsets, frozenset(first + at for at in damaged), is_last)
