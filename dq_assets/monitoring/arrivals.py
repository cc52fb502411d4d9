"""When new rows reached a table. Compaction, replay, repair, refresh, correction and recall bring none."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from operator import attrgetter, itemgetter
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel

from dq_assets.monitoring.deliveries import read_delivered
from dq_assets.monitoring.monitored_table import Watched
from dq_assets.pipeline.records.ledger import Line, by_batch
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
    withdrawn: int = 0
    """How many rows of its deliveries have been replaced or recalled since."""
    is_recalled: bool = False
    restates: bool = False
    """Whether it is of a snapshot or a replacement, which may have nothing new and still be on time."""
    is_unchanged: bool = False
    """Whether such a one left the table as it was, so that no table below has anything to do."""

    @property
    def is_timely(self) -> bool:
        """Whether it shows that the feed was alive."""
        return bool(self.rows or self.withdrawn or self.restates)


@dataclass
class Ledger:
    """The arrivals of the project's own tables."""

    run: Run
    _found: dict[str, list[Arrival]] = field(default_factory=dict)
    _lines: dict[str, list[Line]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        snapshot = self.run.lake.open(LEDGER)
        columns = ["table_name", "batch", "timestamp", "kind", "generation", "next_row_id", "carried", "flow"]
        counts = ["source_rows", "passed_over", "written", "rewritten", "replaced", "deleted"]
        wanted = pa.schema([SCHEMAS[LEDGER].field(name) for name in (*columns, *counts)])
        stored = [name for name in wanted.names if snapshot and name in snapshot.schema.names]
        rows = conform_table(snapshot.read(stored), wanted).sort_by("table_name").to_pylist() if snapshot else []
        for line in (line for _, own in groupby(rows, itemgetter("table_name")) for line in by_batch(own)):
            lines = self._lines.setdefault(line["table_name"], [])
            before = lines[-1] if lines else None
            kept = 0 if before is None or self._starts_afresh(line, before) else before["size"] - _removed(line)
            ids = before["next_row_id"] if before else 1, line["next_row_id"]
            size = kept + line["written"] + line["rewritten"]
            lines.append({**line, "at": line["timestamp"].timestamp(), "size": size, "ids": ids})

    def arrivals(self, name: str) -> list[Arrival]:
        if name not in self._found:
            table = self.run.project.tables[name]
            self._found[name] = list(self._loads(table) if table.kind is Kind.INGESTED else self._derived(table))
        return self._found[name]

    def sizes(self, name: str) -> list[Arrival]:
        """Of a materialized view, after each refresh."""
        lines = (line for line in self._lines.get(name, ()) if line["kind"] in ("refresh", "replay"))
        return [Arrival(line["at"], line["size"], line["batch"], "overwrite") for line in lines]

    def _starts_afresh(self, line: Line, before: Line) -> bool:
        """A view may have kept some of its partitions."""
        table = self.run.project.tables.get(line["table_name"])
        if table and table.kind is Kind.MATERIALIZED:
            return line["carried"] is None and line["kind"] in ("refresh", "replay")
        return bool(line["generation"] != before["generation"] or line["kind"] == "recount")

    def _loads(self, table: Table) -> Iterator[Arrival]:
        delivered = read_delivered(self.run.lake, table)
        for line in filter(_is_update, self._lines.get(table.name, ())):
            if own := delivered.get(line["batch"]):
                how: Manner = "overwrite" if own.is_whole else "append"
                marks = own.withdrawn, own.is_recalled, own.restates, own.restates and own.is_unchanged
                yield Arrival(line["at"], own.rows, line["batch"], how, line["ids"], *marks)
            elif line["source_rows"]:
                yield Arrival(line["at"], line["written"], line["batch"], ids=line["ids"])

    def _derived(self, table: Table) -> Iterator[Arrival]:
        """A batch of a derived table is an arrival only if something arrived in its inputs since the one before."""
        project, sources = self.run.project, dict.fromkeys(stream.source for stream in table.streams)
        owners = list(filter(None, map(project.owner, sources or project.inputs(table.queried))))
        above = sorted((one for owner in owners for one in self.arrivals(owner.name)), key=attrgetter("at"))
        is_view, lines = table.kind is Kind.MATERIALIZED, list(filter(_is_update, self._lines.get(table.name, ())))
        is_whole = is_view or (bool(sources and above) and all(one.manner == "overwrite" for one in above))
        usual_share = sum(line["written"] for line in lines) / (sum(line["source_rows"] for line in lines) or 1)
        times, taken, last = [one.at for one in above], 0, None
        for line in lines:
            upto = bisect_right(times, line["at"])
            news, taken = above[taken:upto], upto
            passed = self._passed_on(table, news, last)
            yield from passed
            if not (news := news[len(passed) :]) and owners:
                continue
            if is_whole:
                rows = _whole_rows(table, line, news)
            elif line["source_rows"] or line["passed_over"] or any(one.restates for one in news):
                rows = _new_rows(line, news, usual_share) if sources else line["written"]
            else:
                continue
            yield (last := _after(news, line, rows, "overwrite" if is_whole else "append"))
        yield from self._passed_on(table, above[taken:], last)

    def _passed_on(self, table: Table, news: Sequence[Arrival], last: Arrival | None) -> list[Arrival]:
        """A table that is up to date is as fresh as an input that was sent again unchanged."""
        if last is None:
            return []
        lines, found = self._lines[table.name], []
        for one in takewhile(attrgetter("is_unchanged"), news):
            line = lines[max(0, bisect_right(lines, one.at, key=itemgetter("at")) - 1)]
            rows = _whole_rows(table, line, [one]) if last.manner == "overwrite" else 0
            ids = last.ids[1], last.ids[1]
            found.append(replace(one, rows=rows, number=last.number, manner=last.manner, ids=ids, withdrawn=0))
        return found


def _is_update(line: Line) -> bool:
    return line["kind"] in ("update", "refresh")


def _removed(line: Line) -> int:
    return int(line["replaced"] + line["deleted"])


def _whole_rows(table: Table, line: Line, news: Sequence[Arrival]) -> int:
    """A history has more than the rows of its latest snapshot."""
    return news[-1].rows if table.scd_type == 2 else int(line["size"])


def _new_rows(line: Line, news: Sequence[Arrival], usual_share: float) -> int:
    """The other source rows were replayed or corrected upstream, were read again, or have been withdrawn since."""
    share = line["written"] / line["source_rows"] if line["source_rows"] else usual_share
    return round(share * min(sum(one.rows for one in news), line["source_rows"] + line["passed_over"]))


def _after(news: Sequence[Arrival], line: Line, rows: int, manner: Manner) -> Arrival:
    """That of a batch which took in these arrivals of its inputs."""
    restates = any(one.restates for one in news)
    return Arrival(
        *(line["at"], rows, line["batch"], manner, line["ids"]),
        withdrawn=sum(one.withdrawn for one in news),
        is_recalled=bool(news) and all(one.is_recalled for one in news),
        restates=restates,
        is_unchanged=restates and not (line["written"] or line["rewritten"] or _removed(line)),
    )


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
