"""What a SQL file's statements say, before their names are resolved."""

from dataclasses import dataclass, field
from typing import Literal

from dq_assets.declare.declarations import Call, Listed, Written
from dq_assets.declare.names import Scope
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Query
from dq_assets.spec.rules import Action

DatasetKind = Literal["table", "materialized_view", "temporary_view"]


@dataclass(frozen=True)
class Clause:
    """A constraint."""

    form: str
    """EXPECT, CHECK, UNIQUE, PRIMARY KEY or FOREIGN KEY."""
    name: str
    action: Action | None
    location: Location
    condition: str = ""
    columns: tuple[str, ...] = ()
    parent: str = ""
    parent_columns: tuple[str, ...] = ()


@dataclass
class Dataset:
    kind: DatasetKind
    name: str
    location: Location
    scope: Scope
    is_fabric: bool = False
    query: Query | None = None
    columns: list[Listed] = field(default_factory=list)
    generated: dict[str, Query] = field(default_factory=dict)
    """The expression of each column that is GENERATED ALWAYS AS one."""
    clauses: list[Clause] = field(default_factory=list)
    options: dict[str, Written] = field(default_factory=dict)
    """By the names that the decorators have for them."""

    decorators: list[Call] = field(default_factory=list)
    """The others on a function that Lakeflow's decorator has declared."""
    from_snapshot: Written | None = None
    inference: Written | None = None
    is_ingested: bool = False
    has_flows: bool = False
    is_flow: bool = False
    """Whether it only stands for a flow, whose table has the schema."""

    def give(self, option: str, written: Written) -> None:
        if earlier := self.options.get(option):
            raise ProjectError(
                f"{written.label} sets what {earlier.label} has set, at {earlier.location}.",
                written.location,
                fix="Keep one.",
            )
        self.options[option] = written


@dataclass(frozen=True)
class Flow:
    """AUTO CDC, or its older name APPLY CHANGES. With no options, it appends the rows of a query."""

    name: str | None
    """A flow with none, or with that of its table, is the table's own query."""
    target: str
    location: Location
    scope: Scope
    source: Query
    """What follows FROM, or the whole query."""
    options: dict[str, Written]
    """By the names that @dq.table has for them, but for `columns` and `FROM_SNAPSHOT`."""
    once: bool = False
    updates: bool = False
