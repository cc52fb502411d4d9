"""When new rows reached a table. Compaction, replay, repair and refresh bring none."""

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel

from dq_assets.monitoring.monitored_table import Watched
from dq_assets.pipeline.records.ledger import by_batch
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.values import conform_table
from dq_assets.storage.delta.log import Commit, count_records
from dq_assets.storage.system_tables import LEDGER, SCHEMAS

Manner = Literal["append", "merge", "overwrite"]
_NO_NEWS = ("OPTIMIZE", "DELETE", "UPDATE", "RESTORE", "VACUUM", "TRUNCATE", "FSCK", "REORG")
_LATEST_COMMITS, _MOST_KEPT = 21, 200_000


@dataclass(frozen=True)
class Arrival:
    at: float
    """In seconds since the epoch."""
    rows: int
    """Those that are new or, of a table that is written whole, all."""
    number: int
    """The batch, or the Delta version."""
    manner: Manner = "append"
    ids: tuple[int, int] = (0, 0)
    """The range of its `_row_id`s, without the end."""


@dataclass
class Ledger:
    """The arrivals of the project's own tables."""

    run: Run
    _found: dict[str, list[Arrival]] = field(default_factory=dict)
    _lines: dict[str, list[dict[str, int]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        snapshot = self.run.lake.open(LEDGER)
        columns = ["table_name", "batch", "timestamp", "kind", "source_rows", "written", "deleted", "next_row_id"]
        wanted = pa.schema([SCHEMAS[LEDGER].field(name) for name in (*columns, "carried", "flow")])
        stored = [name for name in wanted.names if snapshot and name in snapshot.schema.names]
        rows = conform_table(snapshot.read(stored), wanted).sort_by("table_name").to_pylist() if snapshot else []
        for line in (line for _, own in groupby(rows, itemgetter("table_name")) for line in by_batch(own)):
            lines = self._lines.setdefault(line["table_name"], [])
            # Of a view, which may have kept some partitions.
            is_whole = line.get("carried") is None and line["kind"] in ("refresh", "replay")
            size = line["written"] + (lines[-1]["size"] - line["deleted"] if lines and not is_whole else 0)
            lines.append({**line, "at": line["timestamp"].timestamp(), "size": size})

    def arrivals(self, name: str) -> list[Arrival]:
        if name not in self._found:
            self._found[name] = self._read(self.run.project.tables[name])
        return self._found[name]

    def sizes(self, name: str) -> list[Arrival]:
        """Of a materialized view, after each refresh."""
        lines = (line for line in self._lines.get(name, ()) if str(line["kind"]) in ("refresh", "replay"))
        return [Arrival(line["at"], line["size"], line["batch"], "overwrite") for line in lines]

    def _read(self, table: Table) -> list[Arrival]:
        """A batch of a derived table is an arrival only if something arrived in its inputs since the one before."""
        project, sources = self.run.project, dict.fromkeys(stream.source for stream in table.streams)
        owners = [project.owner(name) for name in sources or project.inputs(table.queried)]
        above = sorted((one for owner in owners if owner for one in self.arrivals(owner.name)), key=lambda one: one.at)
        times, found, taken, next_id = [one.at for one in above], [], 0, 1
        manner: Manner = "overwrite" if table.kind is Kind.MATERIALIZED else "append"
        for line in self._lines.get(table.name, ()):
            ids, next_id, rows = (next_id, line["next_row_id"]), line["next_row_id"], line["written"]
            rows = line["size"] if manner == "overwrite" else rows
            if str(line["kind"]) not in ("update", "refresh"):
                continue
            upto = bisect_right(times, line["at"])
            news, taken = above[taken:upto], upto
            if sources and line["source_rows"]:
                # The rest were replayed upstream, or are read again by a full refresh.
                rows = round(rows * min(1, sum(one.rows for one in news) / line["source_rows"]))
            is_news = bool(news) or not any(owners)
            if is_news and (line["source_rows"] or manner == "overwrite"):
                found.append(Arrival(line["at"], rows, line["batch"], manner, ids))
        return found


class _Seen(BaseModel):
    table_id: str = ""
    version: int = -1
    commit: str | None = None
    arrivals: list[tuple[float, int, int, Manner]] = []


def foreign_arrivals(watched: Watched) -> list[Arrival]:
    """From the Delta log. They are remembered, for a log is cleared after 30 days."""
    table, seen = watched.table, watched.memory.recall("arrival_times", _Seen) or _Seen()
    is_same = seen.table_id == table.id and seen.version <= table.version
    is_same = is_same and table.commit_digest(seen.version) in (seen.commit, None)
    if not is_same or seen.version < table.version:
        new = list(filter(None, map(_arrival, table.kept_commits_after(seen.version if is_same else -1))))
        # A table that was dropped and made again keeps its past, under versions that it no longer has.
        old = seen.arrivals if is_same else [(at, rows, -1, how) for at, rows, _, how in seen.arrivals]
        old = [one for one in old if is_same or not new or one[0] < new[0][0]]
        known = {"table_id": table.id, "version": table.version, "commit": table.commit_digest(table.version)}
        seen = _Seen.model_validate({**known, "arrivals": [*old, *new][-_MOST_KEPT:]})
        watched.memory.keep("arrival_times", seen)
    return sorted((Arrival(*one) for one in seen.arrivals), key=lambda one: one.at)


def usual_manner(arrivals: list[Arrival]) -> Manner:
    latest = [arrival.manner for arrival in arrivals[-_LATEST_COMMITS:]]
    return max(("append", "merge", "overwrite"), key=latest.count)


def _arrival(commit: Commit) -> tuple[float, int, int, Manner] | None:
    operation, at, asked = commit.operation, commit.seconds, commit.about.get("operationParameters") or {}
    only_hides = commit.added and not commit.appended
    if not commit.changes_rows or commit.restores or only_hides or operation.startswith(_NO_NEWS):
        return None
    metrics = commit.metrics
    if operation == "MERGE" and "numtargetrowsinserted" in metrics:
        rows = metrics["numtargetrowsinserted"] + metrics.get("numtargetrowsupdated", 0)
        return (at, rows, commit.version, "merge") if rows else None
    # A writer may give neither statistics nor counts, and rows did come.
    rows = metrics.get("numoutputrows") or metrics.get("numaddedrows") or len(commit.appended)
    if (records := count_records(commit.appended)) is not None:
        rows = records - sum((file.get("deletionVector") or {}).get("cardinality", 0) for file in commit.appended)
    # A dynamic partition overwrite has no predicate. It shows in that it removes nothing.
    adds_partitions = commit.version and commit.only_appends and any(one.get("partitionValues") for one in commit.added)
    is_partial = adds_partitions or asked.get("predicate") not in (None, "", "[]")
    replaces = str(asked.get("mode")).lower() == "overwrite" or not commit.only_appends
    return at, rows, commit.version, "overwrite" if replaces and not is_partial else "append"
