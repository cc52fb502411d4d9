"""Which of a query's columns are stamps: made from the clock or by chance, and from no value of a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from dq_assets.sql.functions.times.epochs import NOW
from dq_assets.sql.typed.plans import Filter, Join, Plan, sources_of
from dq_assets.sql.typed.values import BY_CHANCE, Aggregate, Over, Ref, Subquery, Value


class Made(IntEnum):
    CONSTANT = 0
    STAMP = 1
    FROM_ROWS = 2


@dataclass
class Stamping:
    definitions: Mapping[str, Sequence[Value]]
    known: dict[str, Made]
    """By the names of a plan's columns. At first it has the stamps of the views that are read."""

    def of(self, value: Value) -> Made:
        return max(map(self._of_part, value.walk()))

    def varies(self, value: Value) -> bool:
        """Whether a stamp goes into it."""
        seen, waiting = set[str](), [value]
        while waiting:
            for part in waiting.pop().walk():
                name = part.op.name if isinstance(part.op, Ref) else None
                if (self.known.get(name) if name else self._of_part(part)) is Made.STAMP:
                    return True
                if name and name not in seen:
                    seen.add(name)
                    waiting += self.definitions.get(name, ())
        return False

    def filters(self, plan: Plan) -> bool:
        """Whether one goes into a filter or a join."""
        waiting = [plan]
        while waiting:
            if isinstance(step := waiting.pop(), Filter | Join) and step.test and self.varies(step.test):
                return True
            waiting += sources_of(step)
        return False

    def _of_part(self, part: Value) -> Made:
        op = part.op
        if isinstance(op, Ref) and not op.is_parameter:
            if op.name not in self.known:
                self.known[op.name] = Made.FROM_ROWS
                own = {self.of(one) for one in self.definitions.get(op.name, ())}
                # A column of a UNION may be a stamp in one branch, and tell the rows of the others apart.
                self.known[op.name] = own.pop() if len(own) == 1 else Made.FROM_ROWS
            return self.known[op.name]
        if isinstance(op, Aggregate | Over | Subquery):
            return Made.FROM_ROWS
        return Made.STAMP if op == NOW.op or op.traits & BY_CHANCE else Made.CONSTANT
