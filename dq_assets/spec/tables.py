"""Tables, as declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import StrEnum
from typing import Any, Literal

import pyarrow as pa

from dq_assets.errors import Location
from dq_assets.spec.bodies import Function, Query
from dq_assets.spec.files import Files, SourceSpec
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Action, NotNull, References, Rule
from dq_assets.spec.sinks import Sink
from dq_assets.spec.value_formats import Forms

OnNewColumns = Literal["add", "warn", "rescue", "fail"]

VERSIONS = "_dq.deleted."
SENT = "_dq.sent."
"""With a sink's name, where the lake keeps the record of what it has sent."""


class Kind(StrEnum):
    INGESTED = "ingested table"
    STREAMING = "streaming table"
    MATERIALIZED = "materialized view"
    TEMPORARY = "temporary view"


@dataclass(frozen=True)
class Column:
    """A column of a schema. With no type, it keeps the one that the query gives."""

    name: str
    dtype: pa.DataType | None
    nullable: bool = True
    required: bool = True
    description: str | None = None
    pandas_dtype: Any = field(default=None, repr=False, compare=False)
    bounds: tuple[str, str] | None = field(default=None, repr=False, compare=False)
    """What its declared type asks beyond `dtype`, such as a length: that type's name, and a Spark SQL condition."""


FieldPath = tuple[str, ...]
"""The names that lead into a nested value, where "element" leads into an array."""


@dataclass(frozen=True)
class Hint:
    """The type of a column, or of a part of one, in place of the type that would be inferred."""

    path: FieldPath
    """It starts with the column."""
    column: Column


@dataclass(frozen=True)
class Inference:
    """How a table that copies an ingested one gives types to its text."""

    hints: tuple[Hint, ...] = ()
    as_strings: bool = False
    """Whether JSON's numbers and booleans stay text, so that only its nesting is inferred."""
    action: Action = Action.QUARANTINE
    """For a row with a value that does not fit."""


@dataclass(frozen=True)
class InferredColumn:
    column: Column
    hinted: tuple[FieldPath, ...] = ()
    """In lower case, the parts of it whose types are from hints. The empty path is all of it."""
    advice: str = ""
    """The hints that would take the values which did not fit."""


@dataclass(frozen=True)
class Stream:
    """How a flow reaches the table whose new rows it reads."""

    source: str
    views: tuple[str, ...]
    """The temporary views on the way, innermost first."""
    one_to_one: bool
    """Whether a source row can yield one row at most."""
    side_inputs: tuple[str, ...]
    """The tables and views that are read whole."""
    filters: bool = False
    replayable_views: tuple[str, ...] = ()
    """The views on the way of which a source row is one row at most."""
    branches: Mapping[str, int] = field(default_factory=dict)
    """By the name of the table and of each view on the way, which branch of its UNION ALL the rows take."""
    needs_partners: bool = False
    """Whether a source row is left out for want of a row in another table."""
    deduplicated_in: str | None = None
    """The table or the view on the way whose query drops duplicates."""


@dataclass(frozen=True)
class Flow:
    """One query from one streamed input into a streaming table. Each branch of a UNION ALL is a flow of its own."""

    name: str
    declaration: str
    """The name of the append flow that declares it or, for a table's own query, of the table."""
    body: Query | Function
    reads: tuple[str, ...]
    location: Location = field(compare=False)
    once: bool = False
    updates: bool = field(default=False, compare=False)
    """Whether its sink is meant to get each new version of a row that is recomputed."""
    stream: Stream | None = None
    """None for a flow that reads all its inputs whole, because it runs once or `is_recomputed`."""
    fingerprint: str = field(default="", compare=False)
    """Of its query, by which it is known under another name."""
    is_recomputed: bool = False
    """Whether its query runs whole whenever an input changes, and only the rows that differ are added and withdrawn."""
    marked: tuple[str, ...] = ()
    """If so, the tables that it or a view of its marks with STREAM."""

    @property
    def reads_whole(self) -> bool:
        """Whether it needs its earlier rows too, to tell what its new ones change."""
        return self.is_recomputed or bool(self.stream and self.stream.deduplicated_in)

    @property
    def side_inputs(self) -> tuple[str, ...]:
        return self.stream.side_inputs if self.stream else self.reads


@dataclass(frozen=True)
class QuarantinePolicy:
    max_rate: float | None = None
    replay_at_rows: int | None = None
    replay_at_age: timedelta | None = None
    expire_after: timedelta | None = None
    close_superseded: bool = True
    """Whether a held row closes when a newer row of its key is sent and written."""

    @property
    def replays_itself(self) -> bool:
        return self.replay_at_rows is not None or self.replay_at_age is not None


@dataclass(frozen=True)
class Table:
    name: str
    kind: Kind
    body: SourceSpec | Query | Function | None
    """None for a table with several. Its `flows` have them."""
    location: Location
    reads: tuple[str, ...] = ()
    """Those of its bodies, and the other tables that its rules refer to."""
    comment: str | None = None
    columns: tuple[Column, ...] | None = None
    rules: tuple[Rule, ...] = ()
    keys: tuple[str, ...] = ()
    sequence_by: tuple[str, ...] = ()
    """The columns that order a key's rows, the weightiest first."""
    sequence_sql: Mapping[str, str] = field(default_factory=dict)
    """The expression of each of those that is computed. Its name is `SEQUENCE` and its position."""
    apply_as_deletes: str | None = None
    """A condition for the rows that delete their key's row."""
    apply_as_truncates: str | None = None
    """A condition for the rows that delete all those with an earlier sequence."""
    ignore_null_updates: bool = False
    scd_type: Literal[1, 2] = 1
    track_history: tuple[str, ...] | None = None
    """The columns whose change begins a new version. None stands for all but the keys and the sequence."""
    untracked: tuple[str, ...] = ()
    """Those to leave out of that."""
    track_sequence: bool = False
    """Whether None stands for the stored columns of the sequence too."""
    is_from_snapshots: bool = False
    """Whether its one flow streams from a table of snapshots."""
    on_missing_columns: Literal["hold", "null"] = "hold"
    """For a row that would wipe a stored value, because its file lacks the column."""
    unstored: tuple[str, ...] = ()
    """Columns that rules and the quarantine see, and that the table does not get."""
    partition_cols: tuple[str, ...] = ()
    on_new_columns: OnNewColumns = "add"
    table_properties: Mapping[str, str] = field(default_factory=dict)
    private: bool = False
    quarantine: QuarantinePolicy = QuarantinePolicy()
    forms: Forms = field(default_factory=Forms)
    sensitive: tuple[str, ...] = ()
    """As declared. `Project.sensitive_in` adds what follows from other tables."""
    safe: tuple[str, ...] = ()
    """Columns that are declared to carry nothing sensitive."""
    only_parents: tuple[str, ...] = ()
    """Those of `reads` that its body does not read."""
    tags: tuple[str, ...] = ()
    """Those whose stored rules it takes up."""
    engine: str | None = field(default=None, repr=False)
    """If not the project's."""
    folder: str | None = None
    """The one in pipelines/ whose code declares it. It is empty for pipelines/ itself, and None if no code does."""
    flows: tuple[Flow, ...] = ()
    """Of a streaming table. They share all else that is here."""
    sink: Sink | None = field(default=None, repr=False)
    """Where its rows are sent, if it is the outbox of a sink."""
    inference: Inference | None = None
    inferred: Mapping[str, InferredColumn] = field(default_factory=dict)
    """By name in lower case. A batch takes them from the lake, so the project's own table has none."""

    @property
    def bodies(self) -> list[SourceSpec | Query | Function]:
        return [self.body] if self.body else list({flow.declaration: flow.body for flow in self.flows}.values())

    @property
    def queries(self) -> list[Query]:
        return [body for body in self.bodies if isinstance(body, Query)]

    @property
    def has_function(self) -> bool:
        return any(isinstance(body, Function) for body in self.bodies)

    @property
    def has_dataframe(self) -> bool:
        return any(query.draft is not query for query in self.queries)

    @property
    def has_snapshots(self) -> bool:
        """Whether it is an ingested table of which each delivery is the whole of the data."""
        return isinstance(self.body, SourceSpec) and self.body.snapshot

    @property
    def restates(self) -> bool:
        """Whether it is an ingested table in which a delivery may take the place of earlier ones."""
        return self.has_snapshots or (isinstance(self.body, Files) and self.body.on_changed_file == "replace")

    @property
    def copying(self) -> str | None:
        """For an ingested table that copies the one that it reads, a query whose columns are made as its own are."""
        return self.body.query if isinstance(self.body, SourceSpec) else None

    @property
    def keeps_events(self) -> bool:
        """Whether a key's rows are worked out from all of its events, and not from the newest alone."""
        is_special = self.ignore_null_updates or self.apply_as_truncates or self.sequence_sql
        hides_sequence = not {*map(str.lower, self.sequence_by)}.isdisjoint(map(str.lower, self.unstored))
        return bool(self.scd_type == 2 or self.is_from_snapshots or is_special or hides_sequence)

    @property
    def sequence_terms(self) -> tuple[str, ...]:
        """As they were declared."""
        return tuple(self.sequence_sql.get(name, name) for name in self.sequence_by)

    @property
    def sequence_columns(self) -> tuple[str, ...]:
        """Those of `sequence_by` that the query returns."""
        return tuple(name for name in self.sequence_by if name not in self.sequence_sql)

    @property
    def closes_on_refusal(self) -> bool:
        """Whether a delivery that is refused closes its gate."""
        return isinstance(self.body, SourceSpec) and self.body.on_bad_file == "fail"

    @property
    def streams(self) -> list[Stream]:
        return [flow.stream for flow in self.flows if flow.stream]

    @property
    def title(self) -> str:
        """What a message calls it, or its only flow if that is not its own query."""
        flow = self.flows[0] if self.body and self.flows else None
        return f'the flow "{flow.declaration}" of {self.name}' if flow and flow.declaration != self.name else self.name

    @property
    def by_flow(self) -> list["Table"]:
        """The table through each of its flows, or else just itself. Each has a `body`."""
        return [*map(self.through, self.flows)] or [self]

    def through(self, flow: Flow) -> "Table":
        """The table as it would be if that were its only flow."""
        parents = tuple(name for name in self.parents if name not in (self.name, *flow.reads))
        return replace(self, body=flow.body, flows=(flow,), reads=(*flow.reads, *parents), only_parents=parents)

    def is_inferred_rule(self, name: str) -> bool:
        """Whether a batch's rule of that name is one that an inferred type implies."""
        is_declared = any(rule.name == name for rule in self.rules)
        return bool(self.inference) and name.endswith(("_type", "_type_inferred")) and not is_declared

    @property
    def quarantine_name(self) -> str:
        return f"quarantine.{self.name.replace('.', '_')}"

    @property
    def versions_name(self) -> str:
        """Where the lake keeps its versions: its deletes and the rows that lost to others, or all its events."""
        return f"{VERSIONS}{self.name}"

    @property
    def queried(self) -> tuple[str, ...]:
        """What its body reads."""
        return tuple(name for name in self.reads if name not in self.only_parents)

    @property
    def named_columns(self) -> frozenset[str]:
        """The columns that the schema, keys, sequence or partitions name."""
        names = (
            *(column.name for column in self.columns or ()),
            *self.keys,
            *self.sequence_columns,
            *self.partition_cols,
        )
        return frozenset(names)

    @property
    def required(self) -> dict[str, Rule]:
        """By column, the rule of each that the schema makes NOT NULL, and that is never written without a value."""
        declared = {column.name for column in self.columns or () if column.required and not column.nullable}
        declared -= {name for name in declared if name.lower() in map(str.lower, self.unstored)}
        tests = [(rule.test, rule) for rule in self.rules if rule.action is not Action.WARN]
        return {test.column: rule for test, rule in tests if isinstance(test, NotNull) and test.column in declared}

    @property
    def parents(self) -> list[str]:
        """The tables that its rules refer to, which may include itself."""
        return list(dict.fromkeys(rule.test.table for rule in self.rules if isinstance(rule.test, References)))

    @property
    def folding(self) -> str:
        """A fingerprint of how its rows follow from its events, or empty if it keeps none."""
        tracked = [names and sorted(map(str.lower, names)) for names in (self.track_history, self.untracked)]
        tracked += [["sequence"]] if self.track_sequence else []
        ways = self.scd_type, self.is_from_snapshots, self.ignore_null_updates, bool(self.apply_as_truncates)
        return digest(ways, tracked, [term.lower() for term in self.sequence_terms]) if self.keeps_events else ""

    @property
    def fingerprint(self) -> str:
        """Covers what decides the table's rows, and nothing that only describes them."""
        return digest(
            *map(repr, self.bodies),
            [(column.name, str(column.dtype), column.required) for column in self.columns or ()],
            sorted(rule.fingerprint for rule in self.rules),
            self.keys,
            ", ".join(self.sequence_terms) or None,
            self.partition_cols,
            self.on_new_columns,
            *filter(None, [self.apply_as_deletes, self.unstored, self.on_missing_columns == "null"]),
            *([self.folding] if self.keeps_events else ()),
            *([repr(self.inference)] if self.inference else ()),
        )
