"""What is in a table's quarantine."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import as_texts, own_columns
from dq_assets.engines.duckdb.selection import columns_in
from dq_assets.engines.samples import shortened
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.selection import Quarantine, looking_into
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Condition, Parses, References, Rule, Unique
from dq_assets.spec.tables import Table
from dq_assets.spec.text import plain
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage import held
from dq_assets.storage.staging import OPEN_ROWS

MOST_COMMON = 5
_AGES = {
    "under 1 hour": timedelta(hours=1),
    "1 to 24 hours": timedelta(days=1),
    "1 to 7 days": timedelta(days=7),
    "7 to 30 days": timedelta(days=30),
    "over 30 days": timedelta.max,
}


@dataclass(frozen=True)
class Summary:
    """But for `by_status`, all counts are of open rows, and the largest comes first."""

    open: int = 0
    oldest: datetime | None = None
    by_status: dict[str, int] = field(default_factory=dict)
    by_rule: dict[str, int] = field(default_factory=dict)
    by_file: dict[str, int] = field(default_factory=dict)
    by_age: dict[str, int] = field(default_factory=dict)
    """The youngest first."""
    repaired: int = 0
    values: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """For each rule, the most common `values` of the columns that it uses, with their number of `rows`."""
    together: list[dict[str, Any]] = field(default_factory=list)
    """The most common sets of several `rules` that a row fails, with their number of `rows`."""


def summarize(run: Run, table: Table) -> Summary:
    by_status = tally(held.read(run.lake, table, columns=[c.STATUS])[c.STATUS])
    if "open" not in by_status:
        return Summary(by_status=by_status)
    rows = held.open_rows(run.lake, table)
    failed = rows[c.FAILED_RULES].combine_chunks()
    by_rule = tally(pc.list_flatten(failed))
    rules = {rule.name: rule for rule in run.project.rules_of(run.project.tables[table.name])}
    with looking_into(run, table) as quarantine:
        values = {name: _common_values(quarantine, rules[name], rows) for name in by_rule if name in rules}
    sets = tally(pc.binary_join(failed.filter(pc.greater(pc.list_value_length(failed), 1)), "\0"))
    return Summary(
        open=rows.num_rows,
        oldest=pc.min(rows[c.QUARANTINED_AT]).as_py(),
        by_status=by_status,
        by_rule=by_rule,
        by_file=tally(rows[c.SOURCE_FILE]),
        by_age=_by_age(rows[c.QUARANTINED_AT]),
        repaired=rows.num_rows - rows[c.REPAIRS].null_count,
        values={name: found for name, found in values.items() if found},
        together=[{"rules": names.split("\0"), "rows": count} for names, count in sets.items()][:MOST_COMMON],
    )


def open_sample(run: Run, table: Table, size: int) -> list[dict[str, Any]]:
    with looking_into(run, table) as quarantine:
        ids = held.open_rows(run.lake, table, [c.BATCH, c.ROW_ID])
        first = ids.take(pc.bottom_k_unstable(ids, size, sort_keys=ids.column_names))[c.ROW_ID].to_pylist()
        among = f"{c.ROW_ID} IN ({', '.join(map(str, first))})" if first and None not in first else "true"
        rows = quarantine.read(f"{OPEN_ROWS} AND {among}").slice(0, size)
        return [{name: shortened(plain(value)) for name, value in row.items()} for row in brief(quarantine.shown(rows))]


def brief(rows: list[dict[str, Any]], more: tuple[str, ...] = ()) -> list[dict[str, Any]]:
    """Shown rows, with only what a person needs in order to tell what is wrong with them."""
    if not rows:
        return []
    own = [name for name in rows[0] if not c.is_reserved(name)]
    is_whole_in_raw = any(row[c.RAW] and all(row[name] is None for name in own) for row in rows)
    are_lines = all(row[c.SOURCE_ROW_ID] is None and row.get(c.SOURCE_LINE) for row in rows)
    wanted = [c.FAILED_RULES, *own, *([c.RAW] * is_whole_in_raw), c.SOURCE_FILE]
    wanted = [c.SOURCE_FILE, c.SOURCE_LINE, c.RAW, c.REASON] if are_lines else wanted
    repairs = [c.REPAIRS] * any(row[c.REPAIRS] for row in rows)
    return [{name: row[name] for name in (c.ROW_ID, *more, *wanted, *repairs)} for row in rows]


def _common_values(quarantine: Quarantine, rule: Rule, rows: pa.Table) -> list[dict[str, Any]]:
    failed = rows[c.FAILED_RULES].combine_chunks()
    owners = pc.list_parent_indices(failed).filter(pc.equal(pc.list_flatten(failed), rule.name))
    if isinstance(rule.test, Parses):
        texts = pa.table({"problem": pc.replace_substring_regex(rows[c.REASON].take(owners), r"^line .*?: ", "")})
    elif names := [name for name in own_columns(rows.schema) if name.lower() in _columns_of(rule)]:
        texts = as_texts(quarantine.session, rows.select([*names, c.RAW]).take(owners), names)
    else:
        return []
    masked = [
        pc.if_else(texts[name].is_valid(), quarantine.sensitive.value(name, ""), None)
        if name in quarantine.sensitive
        else texts[name]
        for name in texts.column_names
    ]
    keys = [str(at) for at in range(len(masked))]
    counts = pa.table(masked, keys).group_by(keys).aggregate([([], "count_all")])
    top = counts.sort_by([("count_all", "descending"), *((key, "ascending") for key in keys)]).slice(0, MOST_COMMON)
    return [
        {
            "values": {name: shortened(row[str(at)]) for at, name in enumerate(texts.column_names)},
            "rows": row["count_all"],
        }
        for row in top.to_pylist()
    ]


def _columns_of(rule: Rule) -> set[str]:
    if isinstance(rule.test, Condition):
        return columns_in(parse_condition(rule.test.sql, Subject(rule.name, rule.location)))
    names = rule.test.columns if isinstance(rule.test, Unique | References) else [getattr(rule.test, "column", None)]
    return {name.lower() for name in names if name}


def _by_age(since: pa.ChunkedArray) -> dict[str, int]:
    now, counts = datetime.now(UTC), dict.fromkeys(_AGES, 0)
    for group in pc.value_counts(since).to_pylist():
        counts[next(name for name, limit in _AGES.items() if now - group["values"] < limit)] += group["counts"]
    return {name: count for name, count in counts.items() if count}


def tally(values: pa.ChunkedArray) -> dict[str, int]:
    counts = [(count["values"], count["counts"]) for count in pc.value_counts(values.drop_null()).to_pylist()]
    return dict(sorted(counts, key=lambda count: (-count[1], count[0])))
