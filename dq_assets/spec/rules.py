"""Rules and checks, as declared."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar

from dq_assets.errors import Location
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.sensitive import Sensitive

GATE = "gate"
NEW_COLUMNS = "new_columns"
READABLE_FILES = "readable_files"
SCHEMA_CHANGES = "schema_changes"
REPEATED_FILES = "repeated_files"
BUILT_IN_CHECKS = (GATE, NEW_COLUMNS, READABLE_FILES, SCHEMA_CHANGES, REPEATED_FILES)
GOVERNED_RULES = "governed_rules"


class Action(StrEnum):
    """What happens to a row that fails a rule, from the mildest to the strictest."""

    WARN = "warn"
    DROP = "drop"
    QUARANTINE = "quarantine"
    FAIL = "fail"


@dataclass(frozen=True)
class Condition:
    """A Spark SQL boolean over one row."""

    sql: str


@dataclass(frozen=True)
class Constraint(Condition):
    """A condition that the Delta table itself is to enforce, on every writer."""

    stored: str | None = field(default=None, repr=False)
    """The text that the table has under its name."""
    is_outdated: bool = False
    """Whether that text is not the declared one."""


@dataclass(frozen=True)
class Casts:
    """The value converts exactly to its declared type."""

    column: str


@dataclass(frozen=True)
class Converts:
    """Each text that the table's query uses as a number or a date converts to one."""

    NAME: ClassVar[str] = "query_conversions"


@dataclass(frozen=True)
class OriginRange:
    """The rows whose origin is from `first` to `last`. In a table with labels, only of that bronze table and flow."""

    first: int = -(2**62)
    last: int = 2**62
    table: str | None = None
    flow: str | None = None


@dataclass(frozen=True)
class KeepsValues:
    """A row wipes no value of its key's last version for want of a column in its file or its flow."""

    NAME: ClassVar[str] = "missing_columns"
    origins: Mapping[str, Sequence[OriginRange]] = field(repr=False, compare=False)
    """By column, the rows that cannot give it a value."""


@dataclass(frozen=True)
class NotNull:
    column: str


@dataclass(frozen=True)
class Unique:
    """No earlier row has the same values. A row with a null among them passes."""

    columns: tuple[str, ...]

    @property
    def description(self) -> str:
        return f"no earlier row has the same {' and '.join(self.columns)}"


@dataclass(frozen=True, repr=False)
class PanderaUnique(Unique):
    """As in Pandera, a null equals a null, unless the row has no other value."""

    def __repr__(self) -> str:
        # Stored fingerprints have this text.
        return f"Unique(columns={self.columns!r})"


@dataclass(frozen=True)
class References:
    """The table has a row with these values in its `parent_columns`. A row with a null among them passes."""

    columns: tuple[str, ...]
    table: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class PanderaCheck:
    """A Pandera check on one column or, with no column, on the frame."""

    column: str | None
    check: Any = field(repr=False, compare=False)
    fingerprint: str


@dataclass(frozen=True)
class Parses:
    """A line of a file can be read as a row."""


@dataclass(frozen=True)
class Rule:
    name: str
    action: Action
    test: Condition | Casts | Converts | KeepsValues | NotNull | Unique | References | PanderaCheck | Parses
    description: str
    location: Location
    is_stored: bool = False
    """Whether system.rules owns it, and not the project's code."""
    tag: str | None = None
    """The one by which its table took a stored rule up."""
    stored_at: datetime | None = None

    @property
    def fingerprint(self) -> str:
        return digest(self.name, self.action.value, repr(self.test))


@dataclass(frozen=True)
class Check:
    """A query over whole tables that fails when it returns rows."""

    name: str
    table: str
    sql: str
    reads: tuple[str, ...]
    blocking: bool
    location: Location
    sensitive: Sensitive = field(default_factory=Sensitive)
    label: str = ""
    """What messages call it, if it is a task's or an alert's and so is on no table."""

    @property
    def title(self) -> str:
        return self.label or f'check "{self.name}" on {self.table}'


def slug(name: str) -> str:
    """A name as Dagster accepts it: ASCII letters, digits and underscores."""
    if name.isascii() and (plain := re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")):
        return plain
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    cleaned = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")
    if any(c.isalnum() and not c.isascii() for c in letters) or not cleaned:
        # Names in other scripts would otherwise all shrink to the same slug.
        return f"{cleaned or 'rule'}_{digest(name)[:6]}"
    return cleaned
