"""MurmurHash3 of 32 bits and XXH64, for many values at once, each with a seed of its own."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
"""Unsigned, so that their arithmetic wraps around."""

_P1, _P2, _P3 = map(np.uint64, (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9))
_P4, _P5 = map(np.uint64, (0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5))


class _Reader:
    """Goes through the bytes of all values together."""

    def __init__(self, data: Numbers, starts: Numbers, sizes: Numbers) -> None:
        self._data, self._at, self._ends = data, starts.copy(), starts + sizes

    def pieces(self, kind: str, count: int = 1) -> Iterator[tuple[Numbers, list[Numbers]]]:
        """The rows that have so many more numbers of that kind, and those numbers, until no row has."""
        size = np.dtype(kind).itemsize
        rows = np.flatnonzero(self._at + size * count <= self._ends)
        while len(rows):
            numbers = np.ndarray(len(self._data) - size + 1, kind, self._data, strides=(1,))
            at = self._at[rows]
            yield rows, [numbers[at + size * place] for place in range(count)]
            self._at[rows] = at = at + size * count
            rows = rows[at + size * count <= self._ends[rows]]


def murmur3(data: Numbers, starts: Numbers, sizes: Numbers, seeds: Numbers) -> Numbers:
    """As Spark has it: each of the last bytes is mixed in as a whole word, with its sign."""
    found, reader, of = seeds.copy(), _Reader(data, starts, sizes), np.uint32
    for kind in ("<u4", "i1"):
        for rows, [word] in reader.pieces(kind):
            mixed = _rotated(word.astype(of) * of(0xCC9E2D51), 15) * of(0x1B873593)
            found[rows] = _rotated(found[rows] ^ mixed, 13) * of(5) + of(0xE6546B64)
    return _spread(found ^ sizes.astype(of), (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))


def xxh64(data: Numbers, starts: Numbers, sizes: Numbers, seeds: Numbers) -> Numbers:
    found, reader = seeds + _P5, _Reader(data, starts, sizes)
    if (are_long := sizes >= 32).any():
        lanes = [seeds + _P1 + _P2, seeds + _P2, seeds.copy(), seeds - _P1]
        for rows, words in reader.pieces("<u8", 4):
            for lane, word in zip(lanes, words, strict=True):
                lane[rows] = _round(word, lane[rows])
        merged = np.add.reduce([_rotated(lane, by) for lane, by in zip(lanes, (1, 7, 12, 18), strict=True)])
        for lane in lanes:
            merged = (merged ^ _round(lane)) * _P1 + _P4
        found = np.where(are_long, merged, found)
    found += sizes.astype(np.uint64)
    for rows, [word] in reader.pieces("<u8"):
        found[rows] = _rotated(found[rows] ^ _round(word), 27) * _P1 + _P4
    for rows, [word] in reader.pieces("<u4"):
        found[rows] = _rotated(found[rows] ^ word.astype(np.uint64) * _P1, 23) * _P2 + _P3
    for rows, [word] in reader.pieces("u1"):
        found[rows] = _rotated(found[rows] ^ word.astype(np.uint64) * _P5, 11) * _P1
    return _spread(found, (33, int(_P2)), (29, int(_P3)), (32, 1))


Algorithm = Callable[[Numbers, Numbers, Numbers, Numbers], Numbers]


def _round(word: Numbers, lane: Numbers | None = None) -> Numbers:
    return _rotated(word * _P2 if lane is None else word * _P2 + lane, 31) * _P1


def _rotated(numbers: Numbers, by: int) -> Numbers:
    of = numbers.dtype.type
    rotated: Numbers = numbers << of(by) | numbers >> of(numbers.itemsize * 8 - by)
    return rotated


def _spread(numbers: Numbers, *steps: tuple[int, int]) -> Numbers:
    of = numbers.dtype.type
    for by, factor in steps:
        numbers = (numbers ^ numbers >> of(by)) * of(factor)
    return numbers
