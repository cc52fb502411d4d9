"""Arrays of floats as vectors. Spark computes in doubles, and gives NULL for a vector that has one."""

import math
from collections.abc import Sequence

from dq_assets.sparksql.functions.entries import Family

VECTORS = Family()
Vector = Sequence[float]
_TWO = "(ARRAY<FLOAT>, ARRAY<FLOAT>) FLOAT"


def _are_whole(first: Vector, second: Vector) -> bool:
    if len(first) != len(second):
        raise ValueError(f"one vector has {len(first)} items and the other {len(second)}")
    return None not in (*first, *second)


def _dot(first: Vector, second: Vector) -> float:
    return sum((x * y for x, y in zip(first, second, strict=True)), 0.0)


@VECTORS.python(f"vector_inner_product{_TWO}")
def _inner_product(first: Vector, second: Vector) -> float | None:
    return _dot(first, second) if _are_whole(first, second) else None


@VECTORS.python(f"vector_l2_distance{_TWO}")
def _distance(first: Vector, second: Vector) -> float | None:
    return _norm([x - y for x, y in zip(first, second, strict=True)], 2) if _are_whole(first, second) else None


@VECTORS.python(f"vector_cosine_similarity{_TWO}")
def _similarity(first: Vector, second: Vector) -> float | None:
    lengths = _are_whole(first, second) and math.sqrt(_dot(first, first) * _dot(second, second))
    return _dot(first, second) / lengths if lengths else None


@VECTORS.python("vector_norm(ARRAY<FLOAT>, FLOAT = 2) FLOAT")
def _norm(vector: Vector, degree: float) -> float | None:
    if degree not in (1, 2, math.inf):
        raise ValueError(f"{degree} is no degree of a norm, which is 1, 2 or infinity")
    if not _are_whole(vector, vector):
        return None
    if degree == 2 or any(map(math.isnan, vector)):
        return math.sqrt(_dot(vector, vector))
    return sum(map(abs, vector), 0.0) if degree == 1 else max(map(abs, vector), default=0.0)


@VECTORS.python("vector_normalize(ARRAY<FLOAT>, FLOAT = 2) ARRAY<FLOAT>")
def _normalize(vector: Vector, degree: float) -> list[float] | None:
    norm = _norm(vector, degree)
    return [x / norm for x in vector] if norm else None if vector else []
