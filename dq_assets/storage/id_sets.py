"""Sets of row ids, kept as runs, since a delivery's ids follow one another."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class IdSet:
    edges: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """In ascending order: the first id of each run, and the id after its last."""

    @classmethod
    def of(cls, ids: np.ndarray | range) -> "IdSet":
        if isinstance(ids, range):
            return cls(np.array([ids.start, ids.stop] if ids else [], np.int64))
        ids = np.sort(np.asarray(ids, np.int64))
        gaps = np.flatnonzero(np.diff(ids) > 1)
        return cls(np.sort(np.concatenate([ids[:1], ids[gaps] + 1, ids[gaps + 1], ids[-1:] + 1])))

    @classmethod
    def union(cls, sets: Iterable["IdSet"]) -> "IdSet":
        runs = np.concatenate([cls().edges, *(one.edges for one in sets)])
        starts, stops = np.sort(runs[::2]), np.sort(runs[1::2])
        gaps = np.flatnonzero(starts[1:] > stops[:-1])
        return cls(np.sort(np.concatenate([starts[:1], stops[gaps], starts[gaps + 1], stops[-1:]])))

    @classmethod
    def from_text(cls, text: str) -> "IdSet":
        return cls(np.cumsum(np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8"), dtype=np.int64))

    @property
    def text(self) -> str:
        """A short form, for JSON."""
        return base64.b64encode(zlib.compress(np.diff(self.edges, prepend=0).astype("<i8").tobytes())).decode()

    @property
    def ids(self) -> np.ndarray:
        """In ascending order."""
        starts, sizes = self.edges[::2], np.diff(self.edges)[::2]
        return np.asarray(np.arange(len(self)) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes))

    def has(self, ids: np.ndarray) -> np.ndarray:
        """Whether each of these is in it."""
        return np.asarray(np.searchsorted(self.edges, ids, side="right") % 2 == 1)

    def __len__(self) -> int:
        return int(np.diff(self.edges)[::2].sum())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IdSet) and np.array_equal(self.edges, other.edges)

    def __hash__(self) -> int:
        return hash(self.edges.tobytes())

    def __or__(self, other: "IdSet") -> "IdSet":
        return IdSet.union([self, other])

    def __and__(self, other: "IdSet") -> "IdSet":
        return self - (self - other)

    def __sub__(self, other: "IdSet") -> "IdSet":
        edges = np.union1d(self.edges, other.edges)
        is_inside = self.has(edges) & ~other.has(edges)
        return IdSet(edges[np.diff(is_inside, prepend=False)])


EVERY_ID = IdSet.of(range(1, 2**62))
