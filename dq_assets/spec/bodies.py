"""The bodies of derived tables: queries and functions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from dq_assets.errors import Location


@dataclass(frozen=True)
class Columns:
    """Those of a table or a view, as a DataFrame sees them."""

    schema: pa.Schema
    hidden: tuple[str, ...] = ()
    """Those that are no part of it unless it names them."""
    untyped: Collection[str] = ()
    """Those with text from a file that nothing has given a type, in lower case."""

    @property
    def key(self) -> tuple[object, ...]:
        return *zip(self.schema.names, self.schema.types, strict=True), self.hidden, *sorted(self.untyped)


ColumnsOf = Callable[[str], Columns | None]


@dataclass(frozen=True)
class Query:
    """A body in Spark SQL. That of a DataFrame depends on its inputs' columns, and overrides the methods here."""

    sql: str
    location: Location = field(repr=False)
    lines: Sequence[Location] = field(default=(), repr=False)
    """Where each line of the SQL came from, if it was not written as it is."""

    def over(self, columns_of: ColumnsOf) -> "Query":
        """The same body for inputs with these columns."""
        return self

    def edited(self, edit: Callable[[str], str]) -> "Query":
        """`edit` must leave each line where it is."""
        return replace(self, sql=edit(self.sql))

    def exact(self) -> "Query":
        """Raises `ProjectError` if it does not fit its inputs' columns."""
        return self

    @property
    def draft(self) -> "Query":
        """As far as its code alone tells. This names only the columns that the code names."""
        return self

    @property
    def is_draft(self) -> bool:
        """Whether `sql` may lack columns, or take one from the wrong input."""
        return False

    @property
    def may_vary(self) -> bool:
        """Whether it might filter or repeat rows for other columns, although its draft does not."""
        return False

    @property
    def looked_at(self) -> Sequence[str]:
        """Tables whose columns decide its SQL."""
        return ()


@dataclass(frozen=True)
class Function:
    """A body in Python. `inputs` maps its parameters to tables."""

    call: Callable[..., object] = field(repr=False)
    inputs: Mapping[str, str]
    wants_arrow: tuple[str, ...]
    fingerprint: str
