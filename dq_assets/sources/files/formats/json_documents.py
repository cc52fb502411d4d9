"""Cutting a JSON document into its records, without parsing it: those of an array, or objects one after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets.sources.files.text_lines import has_damage, with_damage_spelled

_KINDS = np.zeros(256, np.int8)
_OPENS, _CLOSES, _COMMA, _QUOTE = 1, 2, 3, 4
for _kind, _marks in {_OPENS: b"[{", _CLOSES: b"]}", _COMMA: b",", _QUOTE: b'"'}.items():
    _KINDS[list(_marks)] = _kind


@dataclass(frozen=True)
class Marks:
    """The brackets and commas that are not in a string."""

    places: np.ndarray
    kinds: np.ndarray
    depths: np.ndarray
    """After each."""


def read_records(blocks: Iterable[bytes], line: int = 1) -> Iterator[tuple[pa.Array, np.ndarray, list[int]]]:
    """Blocks of records, the line on which each starts, and the positions of those that did not decode."""
    rest, in_array = b"", None
    for block in blocks:
        data = rest + block
        if in_array is None and data.strip():
            in_array = data.lstrip().startswith(b"[")
        cuts, is_record = _cuts(data, bool(in_array), line)
        end = int(cuts[-1])
        breaks = line_ends(data[:end])
        if end:
            yield _records(data, cuts, is_record, line, breaks)
        # A block that stops inside an array goes on as if the array began there.
        is_inside = in_array and end and data[end - 1 : end] != b"]"
        rest, line = (b"[" if is_inside else b"") + data[end:], line + len(breaks)
        if len(rest) > limits.LONGEST_RECORD:
            raise limits.too_long(line)
    if rest.strip(b" \t\r\n\x1a"):
        raise _broken(line + len(line_ends(rest[: len(rest) - len(rest.lstrip(b"[ \t\r\n"))])))


def depth_of(record: str) -> int:
    return int(marks_in(record.encode()).depths.max(initial=0))


def marks_in(data: bytes) -> Marks:
    plain = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    kinds = _KINDS[np.frombuffer(plain, np.uint8)]
    places = np.flatnonzero(kinds)
    kinds = kinds[places]
    outside = (np.cumsum(kinds == _QUOTE, dtype=np.uint8) % 2 == 0) & (kinds != _QUOTE)
    places, kinds = places[outside], kinds[outside]
    return Marks(places, kinds, np.cumsum((kinds == _OPENS).astype(np.int32) - (kinds == _CLOSES)))


def _cuts(data: bytes, in_array: bool, line: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets that cut the data into pieces, and which pieces may be records. The last is where to go on."""
    marks = marks_in(data)
    if (marks.depths < 0).any():
        raise _broken(line + len(line_ends(data[: marks.places[np.argmax(marks.depths < 0)]])))
    closes = (marks.kinds == _CLOSES) & (marks.depths == 0)
    if not in_array:
        commas = marks.places[(marks.kinds == _COMMA) & (marks.depths == 0)]
        cuts = np.unique(np.concatenate([[0], marks.places[closes] + 1, commas, commas + 1]))
        return cuts, ~np.isin(cuts[:-1], commas)
    opens = (marks.kinds == _OPENS) & (marks.depths == 1)
    for place in marks.places[opens | closes]:
        if data[place] not in b"[]":
            raise _broken(line + len(line_ends(data[:place])))
    between = marks.places[opens | closes | ((marks.kinds == _COMMA) & (marks.depths == 1))]
    cuts = np.concatenate([[0], np.column_stack([between, between + 1]).ravel()])
    return cuts, np.arange(len(cuts) - 1) % 2 == 0


def _records(
    data: bytes, cuts: np.ndarray, is_record: np.ndarray, line: int, breaks: np.ndarray
) -> tuple[pa.Array, np.ndarray, list[int]]:
    pieces = pa.BinaryArray.from_buffers(
        pa.binary(), len(cuts) - 1, [None, pa.py_buffer(cuts.astype(np.int32)), pa.py_buffer(data)]
    ).filter(is_record)
    texts = pc.ascii_ltrim_whitespace(pieces.view(pa.string())).view(pa.binary())
    lengths = pc.binary_length(texts).to_numpy()
    numbers = line + breaks.searchsorted(cuts[1:][is_record] - lengths)
    if len(lengths) and lengths.max() > limits.LONGEST_RECORD:
        raise limits.too_long(int(numbers[lengths.argmax()]))
    texts, damaged = texts.filter(lengths > 0), list[int]()
    if has_damage(data):
        texts, damaged = with_damage_spelled(texts.to_pylist())
    return pc.ascii_rtrim_whitespace(pa.array(texts).cast(pa.string())), numbers[lengths > 0], damaged


def line_ends(data: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n" if b"\n" in data else "\r"))


def _broken(line: int) -> Refused:
    return Refused(f"its JSON is cut short, or has a bracket or quote out of place, from line {line} on. Correct it.")
