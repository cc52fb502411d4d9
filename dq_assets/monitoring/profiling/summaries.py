"""The statistics of one column's values. All are exact; those of numbers are over the finite ones."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import Session
from dq_assets.spec.types import is_number
from dq_assets.sql.parse.parser import Subject

KEPT_POINTS = 2000
_MANY_ROWS = 1_000_000
_FREQUENT, _LONGEST_ITEM = 20, 200
_PERCENTILES = np.arange(101) / 100


@dataclass(frozen=True)
class Distribution:
    """Each distinct value once. Numbers are doubles, in order, and categories are text."""

    values: pa.Array
    counts: np.ndarray

    @property
    def is_numeric(self) -> bool:
        return bool(pa.types.is_floating(self.values.type))

    def compressed(self) -> "Distribution | None":
        """For keeping. Many numbers become the means of equal shares of them; many categories cannot be kept."""
        if len(self.counts) <= KEPT_POINTS or not self.is_numeric:
            return self if len(self.counts) <= KEPT_POINTS else None
        values, ends = self.values.to_numpy(), np.cumsum(self.counts)
        after, before = (rank * KEPT_POINTS // ends[-1] for rank in (ends, ends - self.counts))
        # A value that reaches into the next share stands alone, so that a common one is never blurred.
        reaches = after > before
        starts = np.flatnonzero(np.concatenate([[True], reaches[1:] | reaches[:-1]]))
        counts = np.add.reduceat(self.counts, starts)
        means = np.add.reduceat(values * (self.counts / ends[-1]), starts) * (ends[-1] / counts)
        return Distribution(
            pa.array(means.clip(values[starts], values[np.append(starts[1:], len(values)) - 1])), counts
        )


@dataclass(frozen=True)
class Summary:
    statistics: dict[str, Any]
    distribution: Distribution | None = None


def summarize(column: pa.Array) -> Summary:
    dtype, count = column.type, len(column) - column.null_count
    known: dict[str, Any] = {"count": count, "num_nulls": column.null_count}
    known["percent_null"] = 100 * column.null_count / len(column) if len(column) else None
    if pa.types.is_nested(dtype) or not count:
        return Summary(known | ({} if pa.types.is_nested(dtype) else {"distinct_count": 0}))
    distribution = None
    if pa.types.is_temporal(dtype):
        ends = [_as_time(one) for one in pc.min_max(column).values()]
        ticks = np.sort(column.drop_null().view(pa.int64() if dtype.bit_width == 64 else pa.int32()).to_numpy())
        known |= {"distinct_count": 1 + int(np.count_nonzero(np.diff(ticks))), "earliest": ends[0], "latest": ends[1]}
    elif is_number(dtype):
        distribution = _numbers(column.drop_null(), known)
    else:
        distribution = _categories(column.drop_null(), known)
    known["percent_distinct"] = 100 * known["distinct_count"] / count
    return Summary(known, distribution)


def _numbers(column: pa.Array, known: dict[str, Any]) -> Distribution | None:
    if pa.types.is_decimal(column.type):
        distinct, counts = _tally(column)
        order = pc.sort_indices(distinct).to_numpy()
        # Through text, for Arrow's own cast is not always the nearest double.
        exact, counts = distinct.cast(pa.string()).cast(pa.float64()).to_numpy()[order], counts[order]
    else:
        exact, counts = np.unique(column.to_numpy(), return_counts=True)
    values = exact.astype(float)
    zeros, nans, is_finite = int(counts[values == 0].sum()), int(counts[np.isnan(values)].sum()), np.isfinite(values)
    known |= {"num_zeros": zeros, "num_nan": nans, "distinct_count": len(values) - bool(nans)}
    known |= {"percent_zeros": 100 * zeros / len(column), "percent_nan": 100 * nans / len(column)}
    if pa.types.is_integer(column.type):
        known["frequent_items"] = _frequent(pa.array(exact), counts)
    values, counts = (values, counts) if is_finite.all() else (values[is_finite], counts[is_finite])
    if not len(values):
        return None
    ends = np.cumsum(counts)
    size, places = int(ends[-1]), _PERCENTILES * (ends[-1] - 1)
    below, above = (values[np.searchsorted(ends, rank, side="right")] for rank in (np.floor(places), np.ceil(places)))
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(np.clip(np.sum(values * (counts / size)), values[0], values[-1]))
        stddev = float(np.sqrt(np.sum((values - mean) ** 2 * counts) / (size - 1))) if size > 1 else None
        quantiles = np.where(above == below, below, below + (above - below) * (places % 1)).tolist()
    known |= {"avg": mean, "stddev": stddev, "min": quantiles[0], "max": quantiles[-1]}
    known |= {"median": quantiles[50], "quantiles": quantiles}
    return Distribution(pa.array(values), counts)


def _categories(column: pa.Array, known: dict[str, Any]) -> Distribution | None:
    values, counts = _tally(column)
    known["distinct_count"], is_binary = len(values), pa.types.is_binary(column.type)
    if not pa.types.is_boolean(column.type):
        lengths = (pc.binary_length if is_binary else pc.utf8_length)(values).to_numpy()
        known |= {"min_length": int(lengths.min()), "max_length": int(lengths.max())}
        known["avg_length"] = float(np.sum(lengths * counts) / len(column))
    if is_binary:
        return None
    known["frequent_items"] = _frequent(values, counts)
    return Distribution(values.cast(pa.large_string()), counts)


def _tally(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Arrow's hash table takes about 300 bytes for each distinct value, and DuckDB's a fraction of that."""
    if len(column) <= _MANY_ROWS:
        tally = pc.value_counts(column)
        return tally.field(0), tally.field(1).to_numpy()
    with Session("UTC", redacted=True) as session, session.lent(pa.table([column], ["value"])) as name:
        found = session.read(f"SELECT c0, count(*) FROM {name} GROUP BY 1", Subject("Counting a column", None))
    return found[0].cast(column.type).combine_chunks(), found[1].to_numpy()


def _frequent(values: pa.Array, counts: np.ndarray) -> list[dict[str, Any]]:
    """Of equally frequent ones, the lowest."""
    order = [("count", "descending"), ("item", "ascending")]
    least = np.partition(counts, -_FREQUENT)[-_FREQUENT] if len(counts) > _FREQUENT else 0
    above, level = np.flatnonzero(counts > least), np.flatnonzero(counts == least)
    # Numbers come in order.
    wanted = np.concatenate([above, level[:_FREQUENT] if pa.types.is_integer(values.type) else level])
    table = pa.table({"item": values.take(wanted), "count": counts[wanted]})
    top = table.take(pc.select_k_unstable(table, _FREQUENT, order)).sort_by(order)
    items = pc.utf8_slice_codeunits(top["item"].cast(pa.large_string()), 0, _LONGEST_ITEM).to_pylist()
    return [{"item": item, "count": count} for item, count in zip(items, top["count"].to_pylist(), strict=True)]


def _as_time(value: pa.Scalar) -> datetime | None:
    try:
        moment: date = value.as_py()
    except (OverflowError, ValueError):
        return None
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time(), UTC)
