"""Columns of personal data, and masking their values."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dq_assets.spec.columns import RAW, REPAIRS, RESCUED

MASK = "***"


@dataclass(frozen=True)
class Sensitive:
    """One table's sensitive columns. It is false if there are none."""

    names: frozenset[str] = frozenset()
    """In lower case."""

    def __bool__(self) -> bool:
        return bool(self.names)

    def __contains__(self, column: str) -> bool:
        """Columns that hold the text of others count too."""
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
