"""Rules that nearly all of a column's values keep. The few that do not are taken for dirt, and not for the rule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.governance.suggestions.names import Name
from dq_assets.rules.texts import not_null_text, spark_name
from dq_assets.spec.types import TIMESTAMP, is_number

FEW = 0.05
_FEW_IF_NAMED = 0.15
_ENOUGH = 20
"""Values, below which no pattern is believed."""
_MOST_TIMES = 6
_DAY = 86_400


@dataclass(frozen=True)
class Candidate:
    name: str
    columns: tuple[str, ...]
    condition: str
    evidence: str
    tolerance: float = FEW
    """The share of the rows that may fail it."""
    skips_nulls: bool = True
    """Whether it is to pass NULL, in a column that has some."""
    example: str | None = None
    """A made-up value of its first column that passes."""


def is_few(count: int, of: int, share: float = FEW) -> bool:
    """One slip is forgiven even in a small file."""
    return count <= share * of or (count == 1 and of >= 5 and share >= FEW)


def presence(column: str, values: pa.ChunkedArray) -> Iterator[Candidate]:
    if values.null_count < len(values):
        evidence = "Seldom without a value." if values.null_count else "Never empty."
        # A column that is often empty may be optional, and then the next file has more such rows.
        tolerance = FEW if Name(column).is_identifier or len(values) < 1000 else FEW / 2
        yield Candidate(f"has_{Name(column).snake}", (column,), not_null_text(column), evidence, tolerance, False)


def bounds(column: str, values: pa.ChunkedArray, is_redacted: bool) -> Iterator[Candidate]:
    name, sql = Name(column), spark_name(column)
    if not is_number(values.type) or name.is_identifier:
        return
    numbers = values.drop_null().cast(pa.float64(), safe=False).to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return
    seen = "" if is_redacted else f" Values run from {_spoken(numbers.min())} to {_spoken(numbers.max())}."
    if (natural := name.natural_range) and is_few(
        int(np.sum((numbers < natural[0]) | (numbers > natural[1]))), len(values)
    ):
        condition = f"{sql} BETWEEN {natural[0]} AND {natural[1]}"
        yield Candidate(f"{name.snake}_in_range", (column,), condition, f"Its name implies this range.{seen}")
        return
    if not name.is_signed and (name.is_measure or len(numbers) >= _ENOUGH):
        evidence = f"{'Few values are' if np.any(numbers < 0) else 'No value is'} negative.{seen}"
        tolerance = _FEW_IF_NAMED if name.is_measure else FEW
        yield Candidate(f"{name.snake}_not_negative", (column,), f"{sql} >= 0", evidence, tolerance)
    positive = numbers[numbers > 0]
    if len(positive) >= _ENOUGH and not is_redacted:
        usual = float(np.quantile(positive, 1 - FEW, method="lower"))
        if usual < 1e15 and positive.max() > (limit := _rounded_up(20 * usual)):
            evidence = f"95% are at most {_spoken(usual)}, and the highest is {_spoken(positive.max())}."
            yield Candidate(f"{name.snake}_plausible", (column,), f"{sql} <= {limit}", evidence)


def times(column: str, values: pa.ChunkedArray, is_redacted: bool) -> Iterator[Candidate]:
    name, sql = Name(column), spark_name(column)
    if values.type not in (TIMESTAMP, pa.date32()) or values.null_count == len(values):
        return
    seconds = _seconds(values.drop_null())
    if not name.may_be_ahead:
        is_ahead = seconds.max() > datetime.now(UTC).timestamp() + _DAY
        evidence = f"{'Few are' if is_ahead else 'None is'} later than today."
        yield Candidate(f"{name.snake}_not_in_future", (column,), f"not_in_future({sql})", evidence)
    if len(seconds) >= _ENOUGH and not is_redacted:
        early, late = np.quantile(seconds, [FEW, 1 - FEW], method="higher")
        year = 1970 + math.floor((early - max(late - early, 10 * 365 * _DAY)) / (365.2425 * _DAY))
        year -= year % 10
        if 1000 <= year <= 2020 and seconds.min() < (date(year, 1, 1) - date(1970, 1, 1)).days * _DAY:
            evidence = "A few are far earlier than the rest, as a placeholder for an unknown date is."
            yield Candidate(f"{name.snake}_plausible", (column,), f"{sql} >= DATE '{year}-01-01'", evidence)


def orders(rows: pa.Table) -> Iterator[Candidate]:
    """Of two times, one that comes first. Not where it does only because all of its values are earlier."""
    names = [one.name for one in rows.schema if one.type in (TIMESTAMP, pa.date32())][:_MOST_TIMES]
    for pair in combinations(names, 2):
        both = rows.select(pair).drop_null()
        if both.num_rows < _ENOUGH or both[0].type != both[1].type:
            continue
        one, other = map(_seconds, both.columns)
        first, then = pair if np.sum(one <= other) >= np.sum(other <= one) else pair[::-1]
        if max(one.min(), other.min()) < min(one.max(), other.max()) and np.any(one != other):
            name, condition = (
                f"{Name(first).snake}_before_{Name(then).snake}",
                f"{spark_name(first)} <= {spark_name(then)}",
            )
            yield Candidate(name, (first, then), condition, "The one is seldom or never after the other.")


def _seconds(values: pa.ChunkedArray) -> np.ndarray:
    if values.type == TIMESTAMP:
        return np.asarray(values.cast(pa.int64()).to_numpy() / 1e6)
    return np.asarray(pc.multiply(values.cast(pa.int32()).cast(pa.float64()), _DAY).to_numpy())


def _rounded_up(number: float) -> int:
    return int(10 ** max(math.ceil(math.log10(number)), 0))


def _spoken(number: float) -> str:
    return f"{number:,.10g}"
