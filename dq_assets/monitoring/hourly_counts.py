"""A table's rows, filled values and slices, counted for each hour. Only what is new or changed is read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, groupby
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.monitoring.arrivals import Arrival
from dq_assets.monitoring.clock import HOUR
from dq_assets.monitoring.expressions import Expression
from dq_assets.monitoring.monitored_table import Scan, Watched
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.fingerprints import digest
from dq_assets.storage.delta.log import Action, net_change
from dq_assets.storage.id_sets import IdSet

ROWS, CONTENT, FILLED, SLICE = "rows", "content", "filled", "slice"
"""What a line counts. That of content is a sum of the rows' hashes."""
UNTIMED = -(1 << 40)
"""The hour of the rows that have no time, or that came by no arrival."""
HISTORY_DAYS = 182
MOST_VALUES = 1000

_KEYS = ["hour", "kind", "name", "value"]
_LINES = pa.schema([("hour", pa.int64()), *((key, pa.string()) for key in _KEYS[1:]), ("n", pa.int64())])
_HOUR_COLUMN, _QUARTER = "_dq_hour", 900
"""Every zone's offset is in quarters of an hour."""


@dataclass(frozen=True)
class HourlyCounts:
    lines: pa.Table

    def series(self, kind: str) -> dict[tuple[str, str | None], tuple[np.ndarray, np.ndarray]]:
        """The hours, in order, and the counts of each column or of each slice's value."""
        own = self.lines.filter((pc.field("kind") == kind) & (pc.field("hour") != UNTIMED)).sort_by("hour")
        groups = own.group_by(["name", "value"], use_threads=False).aggregate([("hour", "list"), ("n", "list")])
        keys = zip(groups["name"].to_pylist(), groups["value"].to_pylist(), strict=True)
        pairs = zip(groups["hour_list"], groups["n_list"], strict=True)
        return {
            key: (hours.values.to_numpy(), n.values.to_numpy()) for key, (hours, n) in zip(keys, pairs, strict=True)
        }

    def total(self, kind: str = ROWS) -> tuple[np.ndarray, np.ndarray]:
        return self.series(kind).get(("", None), (np.zeros(0, np.int64), np.zeros(0, np.int64)))

    @property
    def untimed(self) -> int:
        return int(
            pc.sum(self.lines.filter((pc.field("kind") == ROWS) & (pc.field("hour") == UNTIMED))["n"]).as_py() or 0
        )


def count_by_timestamp(watched: Watched) -> HourlyCounts:
    """Of the table as it is. Files are never changed, so those that came are added and those that went subtracted."""
    table, time = watched.table, watched.expressions.seconds()
    quarter = replace(time, sql=f"CAST(floor({time.sql} / {_QUARTER}) AS BIGINT)")
    definition = _definition(watched, time.sql, str(watched.schema), table.id, watched.monitor.profile)
    lines, about = _recalled(watched, definition)
    version = about.get("version", table.version + 1)
    is_known = version <= table.version and table.commit_digest(version) == about["commit"]
    withdrawn = IdSet.from_text(about["withdrawn"]) if "withdrawn" in about else IdSet()
    if is_known and version == table.version and withdrawn == watched.withdrawn:
        return HourlyCounts(lines)
    commits = table.commits_after(version) if is_known else None
    added, removed = net_change([commit for commit in commits or () if commit.changes_rows])
    is_cheaper = not removed or len(added) + len(removed) < table.file_count
    # A restore undoes compactions too, and its files do not tell which rows they stand for.
    is_plain = commits is not None and not any(commit.restores for commit in commits)
    if is_plain and is_cheaper and table.can_read([*added, *removed]):
        parts = [lines]
        files = ((added, 1), (removed, -1))
        changes = [(watched.without(withdrawn, partial(table.scan_files, [own])), sign) for own, sign in files if own]
        origins = ((withdrawn - watched.withdrawn, 1), (watched.withdrawn - withdrawn, -1))
        for scan, sign in [*changes, *((watched.only(own), sign) for own, sign in origins if own)]:
            counted = _count(watched, scan, quarter)
            parts.append(counted.set_column(4, "n", pc.multiply(counted["n"], sign)))
        lines = _summed(parts)
    else:
        lines = _summed([_count(watched, watched.scan, quarter)])
    seen = {"version": table.version, "commit": table.commit_digest(table.version)}
    return _kept(watched, lines, definition, **seen, withdrawn=watched.withdrawn.text)


def count_by_arrival(watched: Watched, arrivals: Sequence[Arrival]) -> HourlyCounts:
    """Of each batch as it was first seen, or when rows of it were last withdrawn, at the hour when it came."""
    definition = _definition(watched, "by arrival", watched.table.id)
    lines, about = _recalled(watched, definition)
    latest = max((one.number for one in arrivals), default=-1)
    if about.get("number", -1) > latest:
        lines, about = _LINES.empty_table(), {}
    since = arrivals[-1].at - HISTORY_DAYS * 86400 if arrivals else 0
    recent, known = [one for one in arrivals if one.at > since], about.get("withdrawn", {})
    new = [one for one in recent if one.number > about.get("number", -1)]
    old = (one for one in recent if one.number <= about.get("number", -1) and not one.is_unchanged)
    if revised := [one.at for one in old if one.withdrawn != known.get(str(one.number), 0)]:
        start = watched.clock.wall(np.array(revised)).min() // HOUR
        is_later = watched.clock.wall(np.array([one.at for one in recent])) // HOUR >= start
        lines, new = lines.filter(pc.field("hour") < start), list(compress(recent, is_later))
    if not new:
        return HourlyCounts(lines)
    # The files from before an overwrite may not fit today's columns.
    overwrites = (one.number for one in reversed(new[1:]) if one.manner == "overwrite" and one.number)
    first = next(filter(watched.table.reshapes, overwrites), 0)
    new = [one for one in new if one.number >= first]
    hours = watched.clock.wall(np.array([one.at for one in new])) // HOUR
    scan = _commits(watched, new, hours) if watched.monitor.path else partial(_batches, watched, new, hours)
    withdrawn = {one.number: one.withdrawn for one in recent if one.withdrawn}
    lines = _recent(_summed([lines, _count(watched, scan)]))
    return _kept(watched, lines, definition, number=latest, withdrawn=withdrawn)


def count_whole(watched: Watched, changed_at: float) -> HourlyCounts:
    """Of all its rows, at each hour in which it was seen to have changed."""
    # Its past cannot be counted again, so other slices do not start it anew.
    definition, fingerprint = digest("whole", watched.clock.zone), _definition(watched, watched.fingerprint)
    lines, about = _recalled(watched, definition)
    if about.get("stamp") == fingerprint:
        return HourlyCounts(lines)
    hour = int(watched.clock.wall(np.array([changed_at]))[0] // HOUR)
    counted = _count(watched, lambda columns: _at_hour(watched.scan(columns), hour))
    is_declared = pc.field("name").isin(pa.array(watched.monitor.slices, pa.string()))
    earlier = lines.filter((pc.field("hour") < hour) & ((pc.field("kind") != SLICE) | is_declared))
    # A table that was emptied has a line too, or its last count would seem to stand.
    empty = pa.Table.from_pylist([{"hour": hour, "kind": ROWS, "name": "", "n": 0}][counted.num_rows :], _LINES)
    return _kept(
        watched,
        _recent(pa.concat_tables([earlier, _summed([counted]), empty])),
        definition,
        stamp=fingerprint,
        is_irreplaceable=True,
    )


def _count(watched: Watched, scan: Scan, quarter: Expression | None = None) -> pa.Table:
    """With no `quarter`, the scan brings each row's hour."""
    expressions, columns, before = watched.expressions, watched.columns, watched.rows_read
    when, added = ({_HOUR_COLUMN: quarter}, None) if quarter else ({}, _HOUR_COLUMN)

    def read(wanted: dict[str, Expression], listed: str, keys: str) -> tuple[pa.Table, np.ndarray]:
        rows = watched.select(when | wanted, scan, added)
        found = watched.session.read(f"SELECT {_HOUR_COLUMN}, {listed} FROM ({rows}) GROUP BY {keys}", watched.subject)
        given = found[0].fill_null(0).to_numpy()
        hours = watched.clock.wall(given * _QUARTER) // HOUR if quarter else given
        return found, np.where(found[0].is_null().to_numpy(), UNTIMED, hours)

    values = {f"v{at}": expressions.column(name) for at, name in enumerate(columns)}
    totals = {(ROWS, ""): "count(*)"} | {(FILLED, one.lower()): f"count(v{at})" for at, one in enumerate(columns)}
    if quarter and watched.monitor.profile:
        totals[CONTENT, ""] = f"CAST(sum(hash({', '.join([*values, '0'])}) >> 33) AS BIGINT)"
    found, hours = read(values, ", ".join(totals.values()), "1")
    parts = [_lines(hours, *key, pa.nulls(len(hours), pa.string()), found[at]) for at, key in enumerate(totals, 1)]
    watched.rows_read, once = before, watched.rows_read
    for key, expression in expressions.slices().items():
        found, hours = read({"v": expression}, "v, count(*)", "1, 2")
        if (distinct := pc.count_distinct(found[1]).as_py()) > MOST_VALUES:
            problem = f'has "{key}", with {distinct:,} values, and the most is {MOST_VALUES:,}.'
            raise expressions.subject("slices").error(
                problem, fix='Group them, as in "left(name, 1)" or "amount > 100".'
            )
        parts.append(_lines(hours, SLICE, key, found[1], found[2]))
    watched.rows_read = once
    return pa.concat_tables(parts)


def _batches(
    watched: Watched, arrivals: Sequence[Arrival], hours: np.ndarray, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    starts, ends = np.array([one.ids for one in arrivals]).T
    for rows in watched.scan(list(dict.fromkeys([*columns, ROW_ID])), f"{ROW_ID} >= {starts.min()}"):
        ids = rows[ROW_ID].to_numpy()
        owners = (np.searchsorted(starts, ids, side="right") - 1).clip(0)
        yield rows.append_column(_HOUR_COLUMN, pa.array(np.where(ids < ends[owners], hours[owners], UNTIMED)))


def _commits(watched: Watched, arrivals: Sequence[Arrival], hours: np.ndarray) -> Scan:
    table, hour_of = watched.table, {one.number: int(hour) for one, hour in zip(arrivals, hours, strict=True)}
    commits = [one for one in table.kept_commits_after(min(hour_of) - 1) if one.version in hour_of]
    groups: list[tuple[int, list[Action]]] = [
        (hour, [file for commit in own for file in commit.appended if table.can_read([file])])
        for hour, own in groupby(commits, lambda commit: hour_of[commit.version])
    ]
    return lambda columns: (
        rows for hour, files in groups if files for rows in _at_hour(table.scan_files([files], columns), hour)
    )


def _at_hour(batches: Iterable[pa.RecordBatch], hour: int) -> Iterator[pa.RecordBatch]:
    return (rows.append_column(_HOUR_COLUMN, pa.repeat(hour, rows.num_rows)) for rows in batches)


def _lines(hours: np.ndarray, kind: str, name: str, values: Any, counts: pa.ChunkedArray) -> pa.Table:
    return pa.table([hours, pa.repeat(kind, len(hours)), pa.repeat(name, len(hours)), values, counts], _LINES)


def _summed(parts: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(parts).group_by(_KEYS).aggregate([("n", "sum")])
    return pa.table([sums[name] for name in (*_KEYS, "n_sum")], _LINES).filter(pc.field("n") != 0)


def _recent(lines: pa.Table) -> pa.Table:
    return lines.filter(pc.field("hour") > (pc.max(lines["hour"]).as_py() or 0) - 2 * HISTORY_DAYS * 24)


def _definition(watched: Watched, *parts: object) -> str:
    """Hashes may change with DuckDB."""
    is_hashed = watched.monitor.timestamp is not None and duckdb.__version__
    return digest(list(watched.expressions.slices()), watched.clock.zone, is_hashed, *parts)


def _recalled(watched: Watched, definition: str) -> tuple[pa.Table, dict[str, Any]]:
    lines, about = watched.memory.recall_rows("census")
    return (
        (lines.cast(_LINES), about)
        if lines is not None and about.get("definition") == definition
        else (_LINES.empty_table(), {})
    )


def _kept(watched: Watched, lines: pa.Table, definition: str, **about: object) -> HourlyCounts:
    watched.memory.keep_rows("census", lines, {"definition": definition, **about})
    return HourlyCounts(lines)
