"""What a contract asks of one table, in this package's words."""

from dataclasses import dataclass, field

import pyarrow as pa

from dq_assets.errors import Location
from dq_assets.spec.rules import Action


@dataclass(frozen=True)
class Demand:
    """A rule. Its condition is as `read_text` takes it."""

    name: str
    condition: str
    action: Action
    location: Location
    is_constraint: bool = False
    tag: str | None = None


@dataclass(frozen=True)
class Link:
    """A reference to another table."""

    name: str
    columns: tuple[str, ...]
    parent: str
    """As the contract names it."""
    parent_columns: tuple[str, ...]
    action: Action
    location: Location


@dataclass(frozen=True)
class Property:
    name: str
    dtype: pa.DataType | None
    logical_type: str | None
    is_exact: bool
    """Whether the contract names this very type, and not only its kind."""
    description: str | None
    is_sensitive: bool
    location: Location
    pattern: str | None = None
    """How its dates are written."""


@dataclass
class Terms:
    name: str
    physical_name: str | None
    location: Location
    description: str | None = None
    properties: list[Property] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    keys: tuple[str, ...] = ()
    sequence_by: tuple[str, ...] = ()
    scd_type: int | None = None
    track_history: tuple[str, ...] = ()
    track_history_except: tuple[str, ...] = ()
    track_sequence: bool = False
    ignore_null_updates: bool = False
    is_from_snapshots: bool = False
    partition_cols: tuple[str, ...] = ()
    schema_action: Action = Action.QUARANTINE
    untyped: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    spellings: dict[str, str] = field(default_factory=dict)
    """Each column's name in the table, by its name in the contract."""
