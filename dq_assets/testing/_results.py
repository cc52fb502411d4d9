"""Where the mock rows went."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TableResult:
    """Each row is a dict of the table's columns, in their types. A streaming table's are in order of arrival."""

    written: list[dict[str, Any]] = field(default_factory=list)
    dropped: list[dict[str, Any]] = field(default_factory=list)
    """With `_failed_rules`, `_reason`, and in `_raw` the text of each value that did not cast."""
    held: list[dict[str, Any]] = field(default_factory=list)
    """With the same three."""
    warned: list[dict[str, Any]] = field(default_factory=list)
    """Those of the written rows that failed a rule, with the same three."""
    superseded: list[dict[str, Any]] = field(default_factory=list)
    """Those that lost to a newer row with their key, and the deletes of a change feed."""
    failures: dict[str, int] = field(default_factory=dict)
    """By name, how many rows failed each rule that any did."""
