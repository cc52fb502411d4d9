"""A text file as blocks of lines, each with its line end."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dq_assets.sources.reading import Refused

_BLOCK = 8 << 20
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


def encoding_of(path: Path, declared: str | None) -> str:
    """A byte order mark decides; then the declared encoding; then UTF-8."""
    with path.open("rb") as file:
        start = file.read(4)
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), declared or "utf-8")


def read_lines(path: Path, encoding: str, block: int | None = None) -> Iterator[pa.Array]:
    """Lines end in LF, CRLF or CR. Arrow finds the ends, so no Python runs for a line."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            while text := file.read(block or _BLOCK):
                text += "" if text.endswith("\n") else file.readline()
                if "\0" in text[:1000]:
                    raise Refused('it is not text, or is UTF-16 with no mark. If so, pass encoding="utf-16-le".')
                yield _split(text.encode())
    except UnicodeError as error:
        raise Refused(
            f"line {_first_undecodable_line(path, encoding)} is not {encoding.removesuffix('-sig')} text. "
            'Name the encoding in dq.ingest, as in encoding="cp1252", or save the file as UTF-8.'
        ) from error


def _split(data: bytes) -> pa.Array:
    octets = np.frombuffer(data, np.uint8)
    ends = octets == ord("\n")
    if b"\r" in data:
        ends |= (octets == ord("\r")) & ~np.append(ends[1:], False)
    ends[-1] = True
    offsets = np.concatenate([[0], np.flatnonzero(ends) + 1]).astype(np.int32)
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def _first_undecodable_line(path: Path, encoding: str) -> int:
    with path.open(encoding=encoding, errors="replace") as file:
        return next((number for number, line in enumerate(file, start=1) if "\ufffd" in line), 1)
