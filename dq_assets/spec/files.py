"""Where an ingested table's rows come from, and how its files are read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dq_assets.spec.value_formats import EVERY_COLUMN

OnRepeat = Literal["refuse", "skip", "load"]
OnChange = Literal["refuse", "skip", "load", "replace"]
Format = Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "xls", "ods", "avro", "xml", "fixed", "delta"]
READING = (
    *("format", "delimiter", "encoding", "quote", "escape", "trust_quotes", "trailing_delimiter", "skip_rows"),
    *("header_rows", "columns", "widths", "sheet", "member", "records", "null_values", "hold_totals"),
)


class SourceSpec:
    """The body of an ingested table: where its rows come from. Its `repr` is part of the table's fingerprint."""

    on_bad_file: Literal["fail", "warn"] = "fail"
    """Whether a delivery that is refused closes the gate."""
    snapshot: bool = False
    """Whether each delivery is the whole of the data."""

    @property
    def query(self) -> str | None:
        """If it copies a table of the project, a query whose columns are made as its own are."""
        return None


@dataclass(frozen=True)
class SparkReading:
    """The options of `read_files` and Auto Loader that `dq.ingest` does not have."""

    is_inferred: bool = False
    """Whether a table infers its types. JSON's keys are then sorted, and a load records those that have strings."""
    has_header: bool = True
    renames_to: tuple[str, ...] = ()
    """A schema's names, which take the places of those in a CSV header of the same width."""
    comment: str = ""
    """The character that starts a line to pass over."""
    trims_start: bool = False
    trims_end: bool = False
    fails_fast: bool = False
    """Whether a line that would be held refuses its file."""
    partition_columns: tuple[str, ...] | None = None
    """The only `key=value` folders to take for columns."""
    ignores_deletes: bool = False
    """This and the next two are for a Delta table."""
    change_feed: bool = False
    starting_version: int | Literal["latest"] | None = None


@dataclass(frozen=True)
class Files(SourceSpec):
    """The files and Delta tables under a path."""

    path: str
    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    quote: str | None = None
    escape: str | None = None
    trust_quotes: bool = False
    trailing_delimiter: bool = False
    skip_rows: int | None = None
    header_rows: int | None = None
    columns: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()
    sheet: str | None = None
    member: str | None = None
    records: str | None = None
    null_values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By a column's name in lower case, or by `EVERY_COLUMN`."""
    hold_totals: bool = True
    growing: bool | None = None
    on_bad_file: Literal["fail", "warn"] = "fail"
    on_changed_file: OnChange = "refuse"
    on_duplicate_file: OnRepeat = "skip"
    snapshot: bool = field(default=False, repr=False)
    """Whether each file is the whole of the data."""
    view: str | None = field(default=None, repr=False)
    """The materialized view that these are ingested for, and that shows them as they are now."""
    spark: SparkReading = field(default=SparkReading(), repr=False)
    is_table: bool = field(default=False, repr=False)
    """Whether they stand for a table from outside, so that whatever reads it whole sees only the files now there."""

    @property
    def reading(self) -> dict[str, Any]:
        """Those of the options that are set, and that decide how a file is read. They are as JSON gives them back."""
        default = Files("")
        given = {name: getattr(self, name) for name in READING if getattr(self, name) != getattr(default, name)}
        return dict(json.loads(json.dumps(given))) if given else {}

    def read_with(self, reading: Mapping[str, Any]) -> "Files":
        return replace(self, **{name: getattr(Files(""), name) for name in READING} | dict(reading))

    def nulls_of(self, column: str) -> Sequence[str]:
        return self.null_values.get(column.lower(), self.null_values.get(EVERY_COLUMN, ()))
