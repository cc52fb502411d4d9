"""A file's bytes, unpacked, and the checksums by which it is known again."""

import hashlib
import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import IO

from dq_assets.errors import Refused
from dq_assets.sources.files.archives import Packing, packing_of, unpacked
from dq_assets.sources.files.limits import MIB, verify_unpacked
from dq_assets.spec.places import Place

_HEAD = 4096
"""A file of no more bytes is read only once."""


@dataclass(frozen=True)
class Prefix:
    """Earlier content with which a file begins."""

    sha256: str
    then: bytes
    """The next few bytes."""


@dataclass(frozen=True)
class Content:
    """The first `length` bytes of a file, however it grows meanwhile."""

    path: Place
    packing: Packing | None
    length: int
    sha256: str
    anchor: str
    """A digest of the first 2**n bytes, for the highest n that fits. A file that begins with this one has it too."""
    head: bytes
    has_backslashes: bool
    prefixes: tuple[Prefix, ...] = ()
    """The longest first."""

    @property
    def name(self) -> str:
        return (self.packing and self.packing.member) or self.path.name

    def blocks(self, size: int = MIB) -> Iterator[bytes]:
        if self.length == len(self.head):
            return (self.head[at : at + size] for at in range(0, self.length, size))
        return _blocks(self.path, self.packing, self.length, size)

    def seekable(self) -> IO[bytes]:
        return io.BytesIO(b"".join(self.blocks())) if self.packing else self.path.open("rb")

    def is_intact(self) -> bool:
        """Whether the file still begins with these bytes."""
        digest = hashlib.sha256()
        try:
            for block in _blocks(self.path, self.packing, self.length, MIB):
                digest.update(block)
        except (Refused, OSError):
            return False
        return digest.hexdigest() == self.sha256


def measure(
    path: Place, size: int, earlier: Mapping[str, Collection[tuple[int, str]]] | None = None, member: str | None = None
) -> Content:
    """Reads a file once. `earlier` has, by anchor, the length and checksum of content that it may begin with."""
    with path.open("rb") as file:
        packing = packing_of(file, member)
    digest, length, head, anchor, power = hashlib.sha256(), 0, b"", "", 1
    stops: dict[int, set[str]] = {}
    found: dict[int, Prefix] = {}
    has_backslashes = False
    for block in _blocks(path, packing, None if packing else size, MIB):
        head, start, has_backslashes = head or block[:_HEAD], length, has_backslashes or b"\\" in block
        if start in found:
            found[start] = Prefix(found[start].sha256, block[:4])
        while length < start + len(block):
            stop = min(power, start + len(block), *stops)
            digest.update(memoryview(block)[length - start : stop - start])
            length = stop
            if length == power:
                anchor, power = digest.hexdigest()[:16], power * 2
                for known_length, sha256 in (earlier or {}).get(anchor, ()):
                    stops.setdefault(known_length, set()).add(sha256)
            if length in stops and digest.hexdigest() in stops.pop(length):
                found[length] = Prefix(digest.hexdigest(), block[length - start :][:4])
    prefixes = tuple(found[at] for at in sorted(found, reverse=True) if at < length)
    return Content(path, packing, length, digest.hexdigest(), anchor, head, has_backslashes, prefixes)


def _blocks(path: Place, packing: Packing | None, length: int | None, size: int) -> Iterator[bytes]:
    done = 0
    with path.open("rb") as packed:
        whole = packed.seek(0, io.SEEK_END) if packing else 0
        packed.seek(0)
        with unpacked(packed, packing) as file:
            while block := file.read(size if length is None else min(size, length - done)):
                done += len(block)
                verify_unpacked(done, whole or done)
                yield block
