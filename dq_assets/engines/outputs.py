"""What a table's body gives, before it is cast and judged."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dq_assets.rules.dialects import DUCKDB, Dialect
from dq_assets.sql.inputs import Unconverted
from dq_assets.sql.lineage.computed_text import Foreign
from dq_assets.sql.lineage.partitions import Cut
from dq_assets.sql.parse.parser import Subject
from dq_assets.sql.typed.datatypes import Type
from dq_assets.sql.typed.values import Origin


@dataclass(frozen=True)
class Output:
    """A body's rows as SQL. Its columns are c0, c1 and so on and then, if it streams, those of `LINEAGE`."""

    sql: str
    schema: pa.Schema
    streaming: bool
    subject: Subject
    foreign: Mapping[str, Foreign] = dataclasses.field(default_factory=dict)
    normalized: frozenset[int] = frozenset()
    """The positions for which it also has the columns that `normalize` adds."""
    cuts: Mapping[str, Cut] = dataclasses.field(default_factory=dict)
    dialect: Dialect = DUCKDB
    by_arrival: bool = False
    """Whether it has the columns of `LINEAGE` although it does not stream, and is to be in their order."""
    types: Sequence[Type] = ()
    """Those that Spark gives a query's columns."""
    origins: Mapping[str, tuple[Origin, ...]] | None = None
    """Of a query's columns of untyped text, by name in lower case."""
    lettered: Collection[str] = ()
    """Those that a query casts to STRING."""
    unconverted: Sequence[Unconverted] = ()
    """The flags that it also has."""
    stamps: Collection[str] = ()
    """The columns that are made from the clock or by chance alone."""
    arrival: Sequence[str] = ()
    """Further columns of a view, which put its rows in the order in which they came."""
    keeps_duplicates: bool = False
    """Whether it streams, and leaves a step that drops duplicates to the caller."""
    varying_step: str | None = None
    varying: Sequence[str] = ()


def refuse_repeats(names: Iterable[str], subject: Subject) -> None:
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise subject.error(
                f'returns two columns named "{name}", letter case aside.', fix="Rename or leave out one."
            )
        seen.add(name.lower())
