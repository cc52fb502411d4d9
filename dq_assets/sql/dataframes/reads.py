"""What a DataFrame reads, and what its translation is told and gives back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa


@dataclass(frozen=True)
class Line:
    """A line of the user's Python."""

    file: str
    number: int


@dataclass(frozen=True)
class Read:
    """One use of `spark.table`, `spark.read` or `spark.readStream`, or one table that `spark.sql` names."""

    streams: bool
    table: str | None = None
    """As it was written. With none, it reads files or a service."""
    format: str | None = None
    paths: tuple[str, ...] = ()
    options: tuple[tuple[str, str], ...] = ()
    schema: str | None = None
    """In DDL."""
    line: Line | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Input:
    """The table or view that stands for a read."""

    name: str
    """As schema.table."""
    schema: pa.Schema | None
    """None until it has columns. A translation then takes it to have those that the DataFrame asks of it."""
    hidden: Collection[str] = ()
    """Columns of `schema` that can be named, but are no part of the DataFrame's own."""
    metadata: Mapping[str, Callable[[str], str]] = field(default_factory=dict)
    """By each field of `_metadata`, its SQL, given the SQL of the row's `_source_file`."""
    untyped: Collection[str] = ()
    """The columns of text that nothing has given a type, in lower case."""
    stream_option: str | None = None
    """Such as SKIPCHANGECOMMITS."""


Resolve = Callable[[Read], Input]


@dataclass(frozen=True)
class Translated:
    sql: str
    """One query, in which each read that streams is marked STREAM."""
    lines: Sequence[Line | None]
    """For each line of `sql`, the Python that it came from."""
    fingerprint: str
    """Of what the DataFrame does, whatever columns its inputs have and wherever its code stands."""
    is_bare: bool = False
    """Whether it is one read and nothing more."""
