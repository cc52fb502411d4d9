"""The summaries of a table's rows as they once were, to compare others with when those rows are gone or far away."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from dq_assets.monitoring.profiling.slices import Part
from dq_assets.monitoring.profiling.summaries import Distribution, Summary
from dq_assets.monitoring.state import Memory

_NUMBERS = ("count", "avg", "percent_null", "percent_zeros", "percent_distinct")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in (*Part._fields, "column")),
        ("count", pa.int64()),
        *((name, pa.float64()) for name in _NUMBERS[1:]),
        ("custom_metrics", pa.map_(pa.string(), pa.float64())),
        ("numbers", pa.list_(pa.float64())),
        ("categories", pa.list_(pa.large_string())),
        ("counts", pa.list_(pa.int64())),
    ]
)


@dataclass
class Kept:
    fingerprint: str
    at: datetime | None = None
    summaries: dict[tuple[Part, str], Summary] = field(default_factory=dict)
    """By the part, and the column in lower case."""

    def add(self, part: Part, column: str, summary: Summary) -> None:
        distribution = summary.distribution and summary.distribution.compressed()
        self.summaries[part, column.lower()] = Summary(summary.statistics, distribution)

    def save(self, memory: Memory, name: str) -> None:
        rows = []
        for (part, column), summary in self.summaries.items():
            row: dict[str, Any] = {**summary.statistics, **part._asdict(), "column": column}
            if known := summary.distribution:
                row |= {
                    "numbers" if known.is_numeric else "categories": known.values.to_pylist(),
                    "counts": known.counts,
                }
            rows.append(row)
        about = {"stamp": self.fingerprint, "at": self.at and self.at.isoformat()}
        memory.keep_rows(name, pa.Table.from_pylist(rows, _SCHEMA), about)

    @classmethod
    def load(cls, memory: Memory, name: str) -> "Kept | None":
        rows, about = memory.recall_rows(name)
        with suppress(KeyError):
            kept = cls(about["stamp"], about["at"] and datetime.fromisoformat(about["at"]))
            for row in rows.to_pylist(maps_as_pydicts="strict") if rows else ():
                values = (
                    pa.array(row["numbers"], pa.float64())
                    if row["numbers"]
                    else pa.array(row["categories"] or [], pa.large_string())
                )
                known = Distribution(values, np.array(row["counts"])) if row["counts"] else None
                statistics = {name: row[name] for name in (*_NUMBERS, "custom_metrics")}
                kept.summaries[Part(*(row[name] for name in Part._fields)), row["column"]] = Summary(statistics, known)
            return kept
        return None
