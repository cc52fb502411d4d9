"""Failing rows as a person wants to see them: a few samples for each rule, and the reasons for holding each."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.verdicts import verdict_column
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Rule
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.text import plain

SAMPLE_ROWS = 5
_LONGEST_SAMPLE_TEXT = 500
_SHOWN = (c.FLOW, c.SOURCE_FILE, c.SOURCE_LINE)


def sample_of(rows: pa.RecordBatch | pa.Table, sensitive: Sensitive) -> list[dict[str, Any]]:
    """A value that did not cast appears as its text."""
    shown = [name for name in rows.schema.names if not c.is_reserved(name) or name in _SHOWN]
    samples = []
    for row in rows.select([name for name in rows.schema.names if name in (*shown, c.RAW)]).to_pylist():
        raw = json.loads(row.pop(c.RAW, None) or "{}")
        samples.append(sample_row({**row, **raw}, sensitive))
    return samples


def sample_row(row: dict[str, Any], sensitive: Sensitive) -> dict[str, Any]:
    return {name: shortened(plain(value)) for name, value in sensitive.row(row).items()}


def shortened(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _LONGEST_SAMPLE_TEXT
    return f"{value[:_LONGEST_SAMPLE_TEXT]}..." if is_long else value


def reason_of(rule: Rule) -> str:
    return f"failed {rule.name} ({rule.description})"


def with_reasons(rows: pa.RecordBatch, rules: Sequence[Rule]) -> pa.RecordBatch:
    failed = np.column_stack([~rows[verdict_column(at)].to_numpy(zero_copy_only=False) for at in range(len(rules))])
    offsets = pa.array(np.concatenate([[0], np.cumsum(failed.sum(axis=1))]), pa.int32())
    which = pa.array(np.nonzero(failed)[1])

    def lists(texts: list[str]) -> pa.Array:
        return pa.ListArray.from_arrays(offsets, pa.array(texts).take(which))

    reasons = pc.binary_join(lists(list(map(reason_of, rules))), "; ")
    if c.HINTS in rows.schema.names:
        hinted = pc.binary_join_element_wise(reasons, pc.replace_substring(rows[c.HINTS], "\n", "; "), "; ")
        reasons = pc.coalesce(hinted, reasons)
    return rows.append_column(c.FAILED_RULES, lists([rule.name for rule in rules])).append_column(c.REASON, reasons)
