"""The rows that are new in a Delta table that is ingested."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel

from dq_assets.engines.duckdb.differences import Batches, Difference
from dq_assets.errors import Refused
from dq_assets.sources.base import Context, Deliveries, Delivery, How
from dq_assets.sources.files.listing import DeltaFolder
from dq_assets.sources.history import UNCHANGED, History, Record, link_to
from dq_assets.sources.recalled_growth import grown_refusal, has_brought_rows_back
from dq_assets.sources.rows import Reader
from dq_assets.sources.typed_rows import typed_chunks, typed_schema
from dq_assets.spec.columns import SOURCE_FILE
from dq_assets.spec.files import Files
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.types import union
from dq_assets.storage.delta.foreign_table import CHANGE_COLUMNS, ForeignTable
from dq_assets.storage.delta.log import Commit, net_change
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.table import Snapshot

_ANEW = "Read it into a table of a new name."


class DeltaCheckpoint(BaseModel):
    """The commit of a Delta table that a load read up to. Its fields are among the load's facts."""

    id: str | None = None
    version: int = 0
    commit: str | None = None
    """A digest of it, by which a table that was restored or made again is told from the one that was read."""


@dataclass(frozen=True)
class DeltaTables:
    """Adds to `deliveries` the commits that are new in each of the Delta tables under a path."""

    options: Files
    context: Context
    deliveries: Deliveries

    @property
    def history(self) -> History:
        return self.context.history

    def sort(self, tables: Sequence[DeltaFolder]) -> None:
        ids = {folder.name: load.facts.get("id") for folder in tables if (load := self.history.load_at(folder))}
        sources = []
        for folder in sorted(tables, key=lambda one: one.name not in self.history.latest):
            if not self.history.knows(folder, self.options):
                with self.deliveries.refusing(folder):
                    sources.append(DeltaSource(folder, self.context.project.timezone))
                    ids[folder.name] = sources[-1].table.id
        for source in sources:
            with self.deliveries.refusing(source.folder):
                self._place(source, ids)

    def _place(self, source: "DeltaSource", ids: Mapping[str, str | None]) -> None:
        """A table is known by the id in its log, wherever it is. `ids` has the one now at each path."""
        name, identity, options = source.folder.name, source.table.id, self.options
        loads = self.history.in_order
        same = [load for load in loads if load.facts.get("id") == identity]
        now = [one for one in self.deliveries.new if one.reader.details.get("id") == identity]
        elsewhere = set(ids.values()) - {identity}
        own = [load for load in loads if load.path == name and load.facts.get("id") not in elsewhere]
        has_moved = same and ids.get(same[-1].path) != identity and not now
        before = same[-1] if has_moved else own[-1] if own else None
        twins = {**{load.sha256: load.path for load in same}, **{one.sha256: one.place.name for one in now}}
        if options.spark.change_feed and (before or not twins):
            delivery = source.changes(before, options.spark.starting_version)
            self.deliveries.new.append(replace(delivery, facts=link_to(before, options)))
        elif before and self.context.stored:
            copies = {load.path for load in same if load.facts["arrival"] == "duplicate"}
            names = {name, before.path, *(load.path for load in same if not {name, load.path} & copies)}
            delivery = self._since(source, before, self.context.stored, names)
            is_whole = delivery.how == "changed" and (delivery.replaces or options.on_changed_file == "load")
            self.deliveries.new.append(replace(delivery, facts=link_to(None if is_whole else before, options)))
        elif not twins:
            self.deliveries.new.append(self._first(source))
        elif source.sha256 not in twins and options.on_duplicate_file != "load":
            raise Refused(
                f"it is a copy of {next(iter(twins.values()))}, at another commit. Remove it, or pass "
                'on_duplicate_file="load" to load all of it.'
            )
        elif repeat := self.deliveries.as_duplicate(source.folder, source.sha256, list(twins.values())[-1:], options):
            self.deliveries.new.append(source.delivery(source.table.scan, "duplicate", repeat))

    def _first(self, source: "DeltaSource") -> Delivery:
        if (version := self.options.spark.starting_version) is None:
            return source.delivery(source.table.scan, "new")
        commits = source.commits_from(version)
        appends = [commit.appended for commit in commits if commit.only_appends]
        if not all(map(source.table.can_read, appends)):
            raise Refused(f"it no longer has all its files since version {version}. Give a later startingVersion.")
        if len(appends) < len(commits) and not self._may_skip(commits):
            raise Refused(
                f"it has changed or deleted rows since version {version}. Set skipChangeCommits or readChangeFeed, "
                "or give a later startingVersion."
            )
        return source.delivery(partial(source.table.scan_files, appends), "new")

    def _may_skip(self, commits: Sequence[Commit]) -> bool:
        """Whether the options let those of them be passed over that do not only append."""
        if self.options.on_changed_file == "skip":
            return True
        return self.options.spark.ignores_deletes and all(one.only_appends or one.only_deletes for one in commits)

    def _since(self, source: "DeltaSource", before: Record, stored: Snapshot, names: set[str]) -> Delivery:
        table, policy = source.table, self.options.on_changed_file
        commits = source.commits_since(before)
        appends = [commit.appended for commit in commits or () if commit.only_appends]
        has_appends = commits is not None and all(map(table.can_read, appends))
        is_incomplete = self.history.is_incomplete(source.folder, self.options)
        if has_appends and len(appends) == len(commits or ()) and not is_incomplete:
            if any(appends) and has_brought_rows_back(self.history, before):
                raise grown_refusal(self.history, self.history.version_with(before)[0])
            return source.delivery(partial(table.scan_files, appends), "grown")
        if self.history.is_recalled(before) and source.has_only_grown(before):
            raise grown_refusal(self.history, before)
        if policy == "load" and self.options.view:
            return source.delivery(table.scan, "changed")
        if policy == "replace" or self.history.is_recalled(self.history.version_with(before)[0]):
            own = [load for load in self.history.in_order if load.path in names]
            return replace(source.delivery(table.scan, "changed"), replaces=own)
        gone, new_rows = self._changes(source, commits, stored, names)
        if not gone:
            return source.delivery(new_rows, "grown")
        lost = f"has changed or deleted {gone:,} of its rows since it was last read"
        if policy == "load":
            repeat = f"{source.folder.name} {lost}. Its new and changed rows are loaded, and the earlier ones stay."
            return source.delivery(new_rows, "changed", repeat)
        if has_appends and self._may_skip(commits or ()):
            repeat = f"{source.folder.name} {lost}. The commits that did so are skipped, with any rows that they added."
            return source.delivery(partial(table.scan_files, appends), "changed", repeat)
        skip = ', or "skip" to load only the commits that append' if has_appends else ""
        raise Refused(
            f'it {lost}. Pass on_changed_file="replace" to follow those changes, or "load" to load its new and '
            f"changed rows beside the earlier ones{skip}."
        )

    def _changes(
        self, source: "DeltaSource", commits: Sequence[Commit] | None, stored: Snapshot, names: set[str]
    ) -> tuple[int, Batches]:
        """How many rows have gone, and those that are new.

        They come from the files that came and went or, once the log or those files are gone, from all and bronze.
        """
        table, schema = source.table, source.schema
        added, removed = net_change(commits or ())
        if commits is None or not table.can_read([*added, *removed]):
            lost = "no longer has its history since it was last read"
            if self.options.spark.starting_version is not None:
                raise Refused(f"it {lost}, and its new rows cannot be told from those before startingVersion. {_ANEW}")
            self.deliveries.notes.append(f"{source.folder.name} {lost}, and is compared whole with bronze.")
            whole = self._against_bronze(source, stored, names)
            return whole.count_gone(), whole.new_rows
        after, before = (source.typed(partial(table.scan_files, [files])) for files in (added, removed))
        change = Difference(schema, after, before, schema, self.context.project.memory_limit)
        if not (added and any(commit.restores for commit in commits)):
            return change.count_gone(), change.new_rows
        # Bronze has kept the rows that an earlier commit deleted, and so a restore brings only those that it lacks.
        lacked = self._against_bronze(source, stored, names).new_rows
        known = replace(change, after=change.new_rows, before=lacked).new_rows
        return change.count_gone(), replace(change, after=change.new_rows, before=known).new_rows

    def _against_bronze(self, source: "DeltaSource", stored: Snapshot, names: set[str]) -> Difference:
        table, schema = source.table, source.schema
        own = {name.lower() for name in schema.names}
        shared = pa.schema([field for field in stored.schema if field.name.lower() in own])
        bronze = partial(stored.scan, shared.names or None, one_of(SOURCE_FILE, names))
        compared = union(shared, schema)
        if self.context.table.on_new_columns != "add":
            compared = pa.schema([compared.field(name) for name in shared.names])
        return Difference(schema, source.typed(table.scan), bronze, compared, self.context.project.memory_limit)


class DeltaSource:
    """A Delta table at the version that was listed."""

    def __init__(self, folder: DeltaFolder, timezone: str) -> None:
        self.folder, self._timezone = folder, timezone
        self.table = ForeignTable(folder.path, folder.version)
        self.schema = typed_schema(self.table.schema, timezone, lambda name: (b[0] for b in self.table.scan([name])))
        self._commit = self.table.commit_digest(self.table.version)
        self.sha256 = digest(self.table.id, self._commit)

    def commits_since(self, load: Record) -> Sequence[Commit] | None:
        """None if they are gone, or the table does not go on from that load."""
        table, since = self.table, DeltaCheckpoint.model_validate(load.facts)
        is_later = since.id == table.id and since.version <= table.version
        is_later = is_later and table.commit_digest(since.version) in (None, since.commit)
        return table.commits_after(since.version) if is_later else None

    def commits_from(self, version: int | Literal["latest"]) -> Sequence[Commit]:
        """Those of a stream that starts at this version."""
        first = self.table.version + 1 if version == "latest" else version
        commits = self.table.kept_commits_after(first - 1)
        if len(commits) != self.table.version + 1 - first:
            raise Refused(f"its log has no version {first}. Give a startingVersion that it has.")
        return commits

    def changes(self, before: Record | None, start: int | Literal["latest"] | None) -> Delivery:
        """Its change data feed. With no `start`, that begins with an insert of each row that the table has."""
        table = self.table
        if not table.has_change_feed:
            raise Refused("it has no change data feed. Set its delta.enableChangeDataFeed, or remove readChangeFeed.")
        if before and self.commits_since(before) is None:
            raise Refused(f"it no longer has its changes since it was last read. {_ANEW}")
        rows: Batches = self._as_inserts
        if before or start is not None:
            commits = self.commits_from(before.facts["version"] + 1 if before else start or 0)
            rows = partial(table.scan_changes, table.version + 1 - len(commits))
        schema = pa.schema([*self.schema, *CHANGE_COLUMNS])
        return self.delivery(rows, "grown" if before else "new", schema=schema)

    def _as_inserts(self) -> Iterator[pa.RecordBatch]:
        [commit] = self.commits_from(self.table.version)
        values = "insert", commit.version, datetime.fromtimestamp(commit.seconds, UTC)
        for rows in self.table.scan():
            for column, value in zip(CHANGE_COLUMNS, values, strict=True):
                rows = rows.append_column(column, pa.repeat(pa.scalar(value, column.type), rows.num_rows))
            yield rows

    def has_only_grown(self, load: Record) -> bool:
        """Whether it still has all the rows that it had at that load, which were some."""
        commits = self.commits_since(load) if load.ids or load.facts.get(UNCHANGED) else None
        return commits is not None and all(commit.only_appends for commit in commits)

    def has_same_rows(self, load: Record) -> bool:
        commits = self.commits_since(load)
        return commits is not None and all(commit.only_appends and not commit.appended for commit in commits)

    def typed(self, batches: Batches) -> Batches:
        return lambda: (chunk.rows for chunk in typed_chunks(batches(), self.schema, self._timezone))

    def delivery(self, rows: Batches, how: How, repeat: str | None = None, schema: pa.Schema | None = None) -> Delivery:
        schema = schema or self.schema
        checkpoint = DeltaCheckpoint(id=self.table.id, version=self.table.version, commit=self._commit)
        details = {"format": "delta", **checkpoint.model_dump()}
        reader = Reader(schema, lambda: typed_chunks(rows(), schema, self._timezone), details)
        return Delivery(self.folder, reader, self.sha256, how, repeat=repeat)
