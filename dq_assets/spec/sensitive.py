"""Columns of personal data, and masking their values."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dq_assets.spec.columns import RAW, REPAIRS, RESCUED

MASK = "***"


class StoredColumns:
    """What a lake knows of its tables' columns, in lower case. This one has no table yet."""

    changes = 0
    """Goes up when an earlier answer has become wrong."""

    def of(self, table: str) -> Sequence[str] | None:
        """In order, or None if the table has not been built."""
        return None

    def first(self, table: str) -> Sequence[str] | None:
        """Those that an ingested table began with, or None if it has had no file."""
        return None


@dataclass(frozen=True)
class Sensitive:
    """One table's masked columns: those that are sensitive, and those that are not proven safe.

    It is false if nothing sensitive can reach the table.
    """

    declared: frozenset[str] = frozenset()
    """Those of its `names` that the project's code alone tells."""
    is_safe: Callable[[str], bool] | None = field(default=None, compare=False, repr=False)
    """Whether a column, in lower case, is proven to carry nothing sensitive."""
    traced: Callable[[], frozenset[str]] = field(default=frozenset, compare=False, repr=False)
    """Gives those that follow from the columns in the lake, as they do through a DataFrame."""

    @property
    def names(self) -> frozenset[str]:
        """In lower case, those that are declared sensitive or are known to be made from one that is."""
        return self.declared | self.traced()

    def __bool__(self) -> bool:
        return bool(self.declared) or self.is_safe is not None

    def __contains__(self, column: object) -> bool:
        assert isinstance(column, str)
        return self.is_known(column) or (self.is_safe is not None and not self.is_safe(column.lower()))

    def is_known(self, column: str) -> bool:
        """Whether it is sensitive, and not merely unproven. Columns that hold the text of others count too."""
        return column.lower() in self.names or (bool(self) and column.lower() in (RAW, REPAIRS, RESCUED))

    def value(self, column: str, value: Any) -> Any:
        """NULL stays, for it tells nothing of a person and much about why a row is held."""
        if value is None or column not in self:
            return value
        if column == REPAIRS:
            return json.dumps(self.row(json.loads(value)), ensure_ascii=False)
        return MASK

    def row(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.value(name, value) for name, value in row.items()}
