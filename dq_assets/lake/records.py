"""A table's standing: where its last batch left it, and all that its checks and gate report."""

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


class Position(BaseModel):
    """What the next batch starts from."""

    batch: int = 0
    attempt: int = 0
    generation: int = 0
    """The attempt that last built the table from nothing."""
    withdrawal: int = 0
    """The attempt, if any since then, that last moved rows from the table to its quarantine."""
    source_generation: int = 0
    """The source's `edition`."""
    cursor: int = 0
    """The highest `_row_id` read from the source."""
    next_row_id: int = 1
    shape: str = ""
    """What cannot change without a full refresh."""
    built_from: str = ""
    """A fingerprint of the definition and of the inputs that were read whole."""

    @property
    def edition(self) -> int:
        """Changes when what has streamed from the table must be built again."""
        return self.withdrawal or self.generation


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
    stamp: str
    """A fingerprint of the query and the tables that it read."""
    run_id: str
    content: str
    """A fingerprint of the rows that it returned."""

    @property
    def passed(self) -> bool:
        return not self.rows and self.error is None


class Cause(BaseModel):
    """A reason for a gate to be closed. An override names it by its key."""

    key: str
    message: str
    fix: str = ""
    rows: int | None = None
    """How many it is about, where it is about rows."""
    command: str = ""
    """The one to run next."""


class Standing(BaseModel):
    position: Position = Position()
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
