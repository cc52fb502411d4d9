"""A table's state: where its last batch left it, and all that its checks and gate report."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel


class Counts(BaseModel):
    """One batch's line in the ledger: `rows_in = written + dropped + quarantined + superseded`."""

    source_rows: int = 0
    filtered: int = 0
    rows_in: int = 0
    written: int = 0
    dropped: int = 0
    quarantined: int = 0
    superseded: int = 0
    replaced: int = 0
    deleted: int = 0
    reread: int = 0
    """Those of the source rows that had been read before, or passed over."""
    passed_over: int = 0
    """New rows of the source that were withdrawn already, and so are not among the source rows."""
    rewritten: int = 0
    """Rows that were added beside the batch's own, as when a version in a history gets its end."""

    @classmethod
    def on_ledger(cls, line: Mapping[str, Any]) -> "Counts":
        """An earlier line has NULL for a count that came later."""
        return cls(**{name: line.get(name) or 0 for name in cls.model_fields})

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: count + getattr(other, name) for name, count in self})


class Partners(BaseModel):
    """The tables that a flow reads whole."""

    fingerprint: str = ""
    withdrawals: int = 0
    """Changes when one of them withdraws rows."""
    revision: int = 0
    """The sum of their revisions, and of those of the tables that its rules refer to."""


class FlowCheckpoint(BaseModel):
    """How far a flow has read, and what it was when it did."""

    declaration: str = ""
    fingerprint: str = ""
    source: str | None = None
    """None for a flow that reads whole inputs."""
    side_inputs: list[str] = []
    """The stored tables that it reads whole, also through views."""
    feeds: list[str] = []
    """A fingerprint of the address of each source that its rows come from."""
    is_edited: bool = False
    """Whether its query has changed since it started from nothing."""
    origin_table: str | None = None
    """The bronze table of those of its rows that have no label."""
    masked: list[str] = []
    """The table's columns that were masked when it last ran."""
    once: bool = False
    read_once: str = ""
    """A fingerprint of the inputs that it read, if it runs once."""
    computed_from: str = ""
    """A fingerprint of its query and its inputs, if it is recomputed or drops duplicates."""
    source_epoch: int = 0
    cursor: int = 0
    """The highest `_row_id` read from the source."""
    source_batch: int = 0
    """The source's last batch whose withdrawals it has followed."""
    recalled: list[int] = []
    """The deliveries that its source then had as recalled."""
    source_types: str = ""
    """A fingerprint of the types that its source's columns then had."""
    conditions: str = ""
    """If it reads other tables too, a fingerprint of its joins and filters, or "mixed" if it has had several."""
    partners: Partners = Partners()
    """As of when its rows last agreed with them."""
    due: str = ""
    """The source rows that its next update is to read again, as the text of an `IdSet`."""
    has_run: bool = False
    """Whether it has, since the table was last built from nothing."""
    is_removed: bool = False
    """Whether an update has found it gone from the project. Its rows stay."""


class Unlabelled(BaseModel):
    """What NULL stands for in a table's labels. Its first rows were written before it needed any."""

    flow: str
    origin_table: str


class Shape(BaseModel):
    """What cannot change without a full refresh."""

    kind: str = ""
    keys: list[str] = []
    partition_cols: list[str] = []
    folding: str = ""


class InferredType(BaseModel):
    name: str
    type: str = ""
    """In SQL. It is empty until the column has had a value."""
    spans: list[tuple[int, int]] = []
    """The ranges of source rows that have settled it, or added fields to it."""
    advice: dict[str, str] = {}
    """By the path of each part that has had a value which did not fit, the type that would take it."""


class InferredTypes(BaseModel):
    """Those of the text of a table's files. They outlast a full refresh."""

    columns: dict[str, InferredType] = {}
    """By name in lower case."""
    next_row_id: int = 1
    """This and the next are the source's, as of when they were inferred."""
    recalled: list[int] = []
    hints: str = ""
    """A fingerprint of those that the last batch laid over them."""


class Checkpoint(BaseModel):
    """What a table's next batch starts from."""

    batch: int = 0
    attempt: int = 0
    generation: int = 0
    """The attempt that last built the table from nothing."""
    withdrawal: int = 0
    """Up to lake format 3, an attempt since then that moved rows to the quarantine, and had the readers rebuilt."""
    withdrawn_in: int = 0
    """The last batch, if any since then, that withdrew rows or let them count again. Its readers then follow."""
    recalled: list[int] = []
    """Of an ingested table, the numbers of the deliveries that are recalled."""
    revision: int = 0
    """Goes up when a recall or a correction, here or upstream, has reached the table."""
    own_revisions: int = 0
    next_row_id: int = 1
    shape: Shape = Shape()
    built_from: str = ""
    """A fingerprint of the definition and of the inputs that were read whole."""
    flows: dict[str, FlowCheckpoint] = {}
    """By the label that its rows have, which is the name under which it first ran."""
    unlabelled: Unlabelled | None = None
    """Set once the table's rows have labels."""
    inferred: InferredTypes = InferredTypes()

    @property
    def epoch(self) -> int:
        """Changes when what has streamed from the table must be built again."""
        return self.withdrawal or self.generation

    @property
    def has_rows_due(self) -> bool:
        return any(flow.due for flow in self.flows.values())

    @property
    def first_flow(self) -> str | None:
        """The flow of the rows and of the records that name none."""
        return self.unlabelled.flow if self.unlabelled else next(iter(self.flows), None)


class RuleResult(BaseModel):
    name: str
    action: str
    passed: int = 0
    failed: int = 0
    sample: list[dict[str, Any]] = []
    note: str | None = None
    stored_at: datetime | None = None
    """When a stored rule was last set."""
    tag: str | None = None

    @property
    def failure_rate(self) -> float:
        return self.failed / (self.passed + self.failed) if self.failed else 0.0


class Verdict(BaseModel):
    """What the rules said of the latest batch, whether or not it committed."""

    batch: int = 0
    at: datetime | None = None
    rules: list[RuleResult] = []
    by_flow: dict[str, list[RuleResult]] = {}
    """The same counts for each flow of the batch, without samples."""
    new_columns: list[str] = []
    schema_changes: list[str] = []
    rows_in: int | None = None
    is_replay: bool = False
    run_id: str | None = None
    rule_set: str | None = None
    """A fingerprint of the rules."""
    rules_version: int | None = None
    """The version of system.rules as of which they were in force."""


class CheckResult(BaseModel):
    rows: int
    sample: list[dict[str, Any]] = []
    error: str | None = None
    exit_status: int = 0
    fingerprint: str
    """Of the query and the tables that it read."""
    run_id: str
    content: str
    """A fingerprint of the rows that it returned."""

    @property
    def passed(self) -> bool:
        return not self.rows and self.error is None


class Cause(BaseModel):
    """A reason for a gate to be closed. An override names it by its key."""

    key: str
    """Its kind, a colon, and what tells it from others of that kind."""
    message: str
    fix: str = ""
    rows: int | None = None
    """How many it is about, where it is about rows."""
    command: str = ""
    """The one to run next."""
    file: str | None = None
    """The one that is refused."""

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]

    @property
    def sentence(self) -> str:
        """The message by itself. A file's name keeps its case."""
        return self.message if self.file else self.message[:1].upper() + self.message[1:]


NEXT_REFRESH = 0
"""In place of a batch's number in `Contents`, from a recovery until the refresh that it asks for."""


class Contents(BaseModel):
    """What the last deciding commit left in the table, and in all that follows it."""

    checksums: dict[str, int] = {}
    """By the name of a Delta table; in a system table, of this table's rows. Empty until a table is migrated."""
    last_writes: dict[str, int] = {}
    """By the name of a system table, the attempt that last added to it."""
    logged: dict[str, int] = {}
    """By the name of a system table, how many rows it has of this table at least."""
    retyped_in: int = 0
    """The last batch that changed a column's type or the rows' labels, and so the checksums of earlier batches."""
    all_held: dict[int, int] = {}
    """The rows of each batch of which none was written, for as long as all of them are unresolved."""
    all_held_flows: dict[int, dict[str, int]] = {}
    """For those of `all_held` that had several flows, the rows of each flow of which none was written."""
    held_anew: dict[int, int] = {}
    """For a refresh that held again the rows which a quarantine had lost, the generation that first held them."""
    has_all_versions: bool = False
    """Whether its versions have all the rows that were superseded. Up to lake format 3, they had only deletes."""
    holds: str = ""
    """For a table of snapshots, a fingerprint of the held rows that its rows were last worked out with."""
    has_erasure: bool = False
    """Whether `dq forget` has changed it, so that its landed files have what must not come back."""
    is_withheld: bool = False
    """Whether a view has the rows of an earlier refresh, because all those of its last were held."""
    is_to_rebuild: bool = False
    """Whether a recovery has found that the table must be built again from its source."""


class TableState(BaseModel):
    checkpoint: Checkpoint = Checkpoint()
    contents: Contents = Contents()
    verdict: Verdict = Verdict()
    columns: dict[str, str] = {}
    """The type of each, as of the last batch."""
    failure: Cause | None = None
    refused: list[Cause] = []
    checks: dict[str, CheckResult] = {}
    overrides: list[str] = []
    held_under: str | None = None
    """The `built_from` of the oldest verdict that an open row still carries."""
    orphans_under: str | None = None
    """The same of the tables that its rules refer to."""
    is_to_bind: bool = False
    """Whether it was written afresh, and has yet to be given its new constraints."""

    def for_ledger(self) -> str:
        """As JSON, what the next update needs. It quotes no row, so no erasure has to change it."""
        stored = {
            at: {"name", "action", "stored_at", "tag"} for at, rule in enumerate(self.verdict.rules) if rule.stored_at
        }
        whole = dict.fromkeys(("checkpoint", "contents", "held_under", "orphans_under", "is_to_bind"), True)
        include: dict[str, Any] = {**whole, "verdict": {"batch": True, "at": True, "rules": stored}}
        return self.model_dump_json(include=include, exclude_defaults=True)
