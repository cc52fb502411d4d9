"""Unpacking a compressed file, or the one file of data in a zip archive."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import IO, Any

import pyarrow as pa

from dq_assets.errors import Refused

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
STREAMS: dict[str, tuple[tuple[bytes, ...], Callable[[Any], Any]]] = {
    "gzip": ((b"\x1f\x8b\x08",), gzip.open),
    "zstd": ((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), lambda file: pa.CompressedInputStream(file, "zstd")),
    "bzip2": (tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
}
_PARTS_OF_WORKBOOKS = ("[Content_Types].xml", "mimetype")
_DOCUMENT = re.compile(
    r"(?i).*\.(md|pdf|html?|docx?|rtf)|.*(read_?me|licen[cs]e|notice|copyright|citation|terms|about)[^./]*(\.txt)?"
)
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, NotImplementedError)


@dataclass(frozen=True)
class Packing:
    compression: str
    member: str | None = None
    """The file that is read from a zip archive."""
    others: tuple[str, ...] = ()


def packing_of(file: IO[bytes], wanted: str | None) -> Packing | None:
    """`wanted` is a glob for the member. A workbook is a zip archive too, and is not unpacked here."""
    head = file.read(10)
    if not head.startswith(_ZIP):
        return next((Packing(name) for name, (signatures, _) in STREAMS.items() if head.startswith(signatures)), None)
    with _blaming("zip"), zipfile.ZipFile(file) as archive:
        members = {one.filename: one for one in archive.infolist() if not one.is_dir()}
    if any(one.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for one in members.values()):
        # Python unpacks the others with no bound on their size.
        raise Refused("it is a zip archive that is packed by another method than Deflate. Unpack it.")
    if any(part in members for part in _PARTS_OF_WORKBOOKS):
        return None
    names = [name for name in members if not any(part.startswith((".", "__MACOSX")) for part in name.split("/"))]
    if wanted:
        chosen = [name for name in names if fnmatchcase(name, wanted) or fnmatchcase(name.rpartition("/")[2], wanted)]
    else:
        chosen = [name for name in names if not _DOCUMENT.fullmatch(name)] or names
    if len(chosen) != 1 or len(members) < sum(not one.is_dir() for one in archive.infolist()):
        listed = ", ".join(f'"{name}"' for name in (chosen or names)[:8]) or "no file"
        raise Refused(
            f"it is a zip archive of {listed}. Name just one with member=, which may be a glob, or unpack it."
        )
    if members[chosen[0]].flag_bits & 1:
        raise Refused("it is a zip archive with a password. Unpack it.")
    return Packing("zip", chosen[0], tuple(name for name in names if name != chosen[0]))


@contextmanager
def unpacked(file: IO[bytes], packing: Packing | None) -> Iterator[IO[bytes]]:
    if packing is None:
        yield file
        return
    with _blaming(packing.compression):
        if packing.member:
            with zipfile.ZipFile(file) as archive, archive.open(packing.member) as member:
                yield member
        else:
            _, open_stream = STREAMS[packing.compression]
            yield open_stream(file)


@contextmanager
def _blaming(compression: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        raise Refused(
            f"it is a {compression} file that is cut short or damaged ({error}). Have it sent again."
        ) from error
