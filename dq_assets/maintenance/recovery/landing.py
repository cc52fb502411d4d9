"""Reading landed files again for a recovery: a load's rows under their old ids, or a load's record from its rows."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.audit.files import loaded_rows, of_no_load
from dq_assets.engines.duckdb.repairs import own_columns
from dq_assets.errors import Refused
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.ingestion.columns import take_in
from dq_assets.pipeline.ingestion.load import Load
from dq_assets.pipeline.integrity.checksums import essentials
from dq_assets.pipeline.start import Start
from dq_assets.sources.base import Context, LeaveOut, Listed
from dq_assets.sources.files.content import Content, measure
from dq_assets.sources.files.deduplication.row_digests import with_first_rows
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.formats.detection import open_file
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.files.loader import FileLoader
from dq_assets.sources.files.reader import OPTIONS, Ask
from dq_assets.sources.history import APPENDED, LEFT_OUT, RESTATES, SNAPSHOT, History, Record
from dq_assets.sources.paths import source_of
from dq_assets.spec import columns as c
from dq_assets.spec.files import Files
from dq_assets.spec.values import conform, conform_table
from dq_assets.storage.checksums import MODULUS, checksum
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.state import Verdict
from dq_assets.storage.system_tables import FILES, LEDGER

Row = dict[str, Any]
_UNKNOWN = json.dumps({"arrival": "new", "format": "unknown"})


@dataclass(frozen=True)
class Reread:
    rows: pa.Table
    """In a mapped file."""
    held: pa.Table
    record: Row
    """For system.files."""


@dataclass
class Landing:
    start: Start
    """Of an ingested table, in a dry run."""
    schema: pa.Schema | None
    """The table's, as far as it is known."""

    @cached_property
    def times(self) -> dict[int, datetime]:
        """When each batch began or, if its line does not say, ended."""
        lines = self.start.run.lake.read_system(LEDGER, self.start.table.name, ["batch", "timestamp", "state"])
        verdicts = (
            (line, Verdict(**json.loads(line["state"] or "{}").get("verdict", {}))) for line in lines.to_pylist()
        )
        return {line["batch"]: verdict.at or line["timestamp"] for line, verdict in verdicts}

    def reread(self, load: Record, history: History) -> Reread | None:
        """None unless a file still begins with the very bytes that were loaded, and gives as many rows."""
        if "anchor" not in load.facts or "gone" in load.facts:
            return None
        parts = [one for one in history.in_order if one.origin == load.origin]
        link = load.facts.get("after")
        earlier = [one for one in parts[: parts.index(load)] if not link or [one.path, one.batch] == link]
        after = earlier[-1] if earlier and load.facts.get("arrival") == "grown" else None
        # A load with no record of its options is from before they were recorded, or its folders read as columns.
        guessed: dict[str, Any] = {"trust_quotes": True, "trailing_delimiter": True}
        guessed |= {"encoding": "cp1252"} if load.facts.get("encoding") == "cp1252" else {}
        options = self._options.read_with(load.facts.get(OPTIONS, self._options.reading | guessed))
        for file in self._likely_files(load, parts[-1]):
            with suppress(Refused, OSError, LeaveOut, Damaged):
                if (content := measure(file.path, load.facts["length"], member=options.member)).sha256 != load.sha256:
                    continue
                named, at = replace(file, name=load.path), self.times.get(load.batch, datetime.now(UTC))
                for rereads_tail in (False, True):
                    ask = Ask(
                        options,
                        patient=load.facts.get("tail") == "waiting",
                        name=load.path if OPTIONS in load.facts else "",
                    )
                    delivery = self._delivery(named, content, after, ask)
                    left_out = {fact: load.facts[fact] for fact in load.facts.keys() & {LEFT_OUT, APPENDED}}
                    delivery = replace(delivery, facts={**delivery.facts, **left_out})
                    found = self._read(replace(delivery, rereads_tail=rereads_tail), load.ids.start, load.batch, at)
                    if (found.rows.num_rows, found.held.num_rows) == (load.rows, load.bad_lines):
                        return found
        return None

    def records_from_rows(self, target: Snapshot, lines: pa.Table, known: History) -> tuple[list[Row], list[str]]:
        """For the loads that are not `known`. Also the files that are there, and might be loaded again.

        A load, or all the loads under one name, are taken to be of the file that gives just their rows. Of any other,
        only the name can be known.
        """
        by_name: dict[str, list[Row]] = {}
        for load in self._loads_in(target, lines, known.in_order):
            by_name.setdefault(load["path"], []).append(load)
        files, records, unsure = dict(self._by_content(target, known)) if by_name else {}, [], []
        for name, loads in by_name.items():
            contents = [_content_of(target, load) for load in loads]
            rows, bad_lines, values = map(sum, zip(*contents, strict=True))
            whole = files.get((rows, bad_lines, values % MODULUS)) if loads[1:] else None
            found = [*(files.get(content) for content in contents[:-1]), whole or files.get(contents[-1])]
            for load, file in zip(loads, found, strict=True):
                file = file or {"size": 0, "modified_ns": 0, "sha256": f"unknown:{load['first']}", "details": _UNKNOWN}
                details = json.loads(file["details"]) | {"first_row_id": load["first"]}
                details.pop("delivery", None)
                if whole and load is not loads[0]:
                    details["arrival"] = "grown"
                elif file["details"] != _UNKNOWN and details["arrival"] == "new":
                    details |= self._as_whole_delivery(load is not loads[0])
                counts = {key: load[key] for key in ("path", "rows", "bad_lines", "batch")}
                records.append(file | counts | {"details": json.dumps(details)})
            unsure += [name] if found[-1] is None and name in self._names else []
        return records, unsure

    def _as_whole_delivery(self, had_its_name: bool) -> Row:
        """The facts of a load that has all the rows of its file, by which the earlier ones no longer count."""
        if self._options.snapshot:
            return {RESTATES: [], SNAPSHOT: True}
        return {RESTATES: []} if had_its_name and self._options.on_changed_file == "replace" else {}

    def _loads_in(self, target: Snapshot, lines: pa.Table, known: Sequence[Record]) -> list[Row]:
        """The rows and held lines of one load have one file and one time."""
        rows = loaded_rows(target, names := [c.ROW_ID, c.SOURCE_FILE, c.INGESTED_AT])
        lines = conform_table(lines, rows.schema)
        is_row = np.arange(rows.num_rows + lines.num_rows) < rows.num_rows
        every = pa.concat_tables([rows, lines]).append_column("is_row", pa.array(is_row)).sort_by(c.ROW_ID)
        every = every.filter(of_no_load(every[c.ROW_ID].to_numpy(), known))
        sums = [(c.ROW_ID, "min"), (c.ROW_ID, "max"), ("is_row", "sum")]
        batches = {at: batch for batch, at in self.times.items()}
        groups = every.group_by(names[1:]).aggregate(sums).sort_by(f"{c.ROW_ID}_min").to_pylist()
        return [
            {
                "path": one[c.SOURCE_FILE],
                "batch": batches.get(one[c.INGESTED_AT], 0),
                "first": one[f"{c.ROW_ID}_min"],
                "last": one[f"{c.ROW_ID}_max"],
                "rows": one["is_row_sum"],
                "bad_lines": one[f"{c.ROW_ID}_max"] - one[f"{c.ROW_ID}_min"] + 1 - one["is_row_sum"],
            }
            for one in groups
            # The lines of a table that was deleted stay in its quarantine.
            if one["is_row_sum"] or one[f"{c.ROW_ID}_min"] > (pc.min(rows[c.ROW_ID]).as_py() or 0) or not known
        ]

    def _by_content(self, target: Snapshot, known: History) -> Iterator[tuple[tuple[int, int, int], Row]]:
        """Each file whole, and the rest of one that begins with a known load."""
        for file in self._files:
            with suppress(Refused, OSError, LeaveOut, Damaged):
                content = measure(file.path, file.size, known.beginnings, self._options.member)
                for after in (None, *(known.load_of(prefix.sha256, file) for prefix in content.prefixes[:1])):
                    delivery = self._delivery(
                        file, content, after, Ask(self._options, patient=bool(self._options.growing), name=file.name)
                    )
                    found = self._read(delivery, 1, 0, datetime.now(UTC))
                    values = _checksum_of_values(target.schema, found.rows.to_batches())
                    yield (found.rows.num_rows, found.held.num_rows, values), found.record

    def _likely_files(self, load: Record, last_part: Record) -> Iterator[LandedFile]:
        """Under its own name or a later one first. A file that was moved still has the size that it last had."""
        names = (load.path, last_part.path)
        yield from (file for file in self._files if file.name in names)
        yield from (file for file in self._files if file.name not in names and file.size in (load.size, last_part.size))

    def _delivery(self, file: LandedFile, content: Content, after: Record | None, ask: Ask) -> FileDelivery:
        known = frozenset(name.lower() for name in (own_columns(self.schema) if self.schema else ()))
        ask = replace(ask, timezone=self.start.run.project.timezone, known=known, earlier=after.facts if after else {})
        facts = {"length": content.length, "anchor": content.anchor, **({"origin": after.origin} if after else {})}
        facts[OPTIONS] = ask.options.reading
        delivery = FileDelivery(
            file, open_file(content, ask), content.sha256, "grown" if after else "new", facts, content, after
        )
        return delivery if after else with_first_rows(delivery)

    def _read(self, delivery: FileDelivery, first_id: int, number: int, at: datetime) -> Reread:
        intake = take_in(self.start.table, self.schema, [delivery])
        if intake.refused:
            raise Refused(intake.refused[delivery.file])
        batch = Batch(self.start, "update")
        batch.ids.next, batch.checkpoint.batch, batch.at = first_id, number, at
        loader = FileLoader(Context(self.start.run.project, self.start.table, History(), lake=self.start.run.lake))
        with closing(batch.attempt), Load(batch, intake, loader, History()) as load:
            with pa.ipc.new_file(file := str(batch.attempt.folder / "rows"), load.schema) as writer:
                for part in load.rows_of(delivery):
                    writer.write_batch(part)
            [record] = essentials(FILES, batch.logs[FILES])
            return Reread(pa.ipc.open_file(pa.memory_map(file)).read_all(), batch.attempt.take_held(), record)

    @cached_property
    def _files(self) -> list[LandedFile]:
        return [file for file in self._listed if isinstance(file, LandedFile)]

    @cached_property
    def _names(self) -> set[str]:
        return {file.name for file in self._listed}

    @cached_property
    def _listed(self) -> Sequence[Listed]:
        return source_of(self.start.table).places(self.start.run.project)

    @property
    def _options(self) -> Files:
        assert isinstance(self.start.table.body, Files)
        return self.start.table.body


def _content_of(target: Snapshot, load: Row) -> tuple[int, int, int]:
    rows = target.scan(where=f"{c.ROW_ID} >= {load['first']} AND {c.ROW_ID} <= {load['last']}")
    return load["rows"], load["bad_lines"], _checksum_of_values(target.schema, rows)


def _checksum_of_values(stored: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """With their lines, and without what differs from one load of a file to another."""
    schema = pa.schema([stored.field(name) for name in (*own_columns(stored), c.SOURCE_LINE)])
    return checksum(conform(rows, schema) for rows in batches)
