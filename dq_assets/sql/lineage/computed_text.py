"""Which of a streaming query's columns hold text that its source's files did not write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dq_assets.sql.typed.datatypes import BOOLEAN
from dq_assets.sql.typed.values import Letters, Ref, Subquery, Value

Foreign = Literal["computed", "joined"]
"""Made from a typed value, or taken from another table."""


@dataclass
class Sourcing:
    definitions: Mapping[str, Sequence[Value]]
    known: dict[str, Foreign | None]
    """By the names of a plan's columns. At first it has those of the tables."""

    def of(self, value: Value) -> Foreign | None:
        kinds, waiting = set[Foreign | None](), [value]
        while waiting:
            op = (part := waiting.pop()).op
            if isinstance(op, Ref):
                kinds.add(self._of_column(op.name))
            elif isinstance(op, Subquery) or (isinstance(op, Letters) and op.is_printed):
                kinds.add("joined" if isinstance(op, Subquery) else "computed")
            waiting += [arg for arg in part.args if arg.type != BOOLEAN]
        return _strongest(kinds)

    def _of_column(self, name: str) -> Foreign | None:
        if name not in self.known:
            self.known[name] = _strongest({self.of(value) for value in self.definitions.get(name, ())})
        return self.known[name]


def _strongest(kinds: set[Foreign | None]) -> Foreign | None:
    return "joined" if "joined" in kinds else "computed" if "computed" in kinds else None
