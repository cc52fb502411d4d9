"""Making columns of a file's text as it is read, and of each stage of that.

Sail is slow to plan what is repeated or in lambdas, and a reading has much of both.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from dq_assets.sql.lineage.untyped_text import like
from dq_assets.sql.typed import plans
from dq_assets.sql.typed.constructors import sql
from dq_assets.sql.typed.values import (
    BY_CHANCE,
    CAN_FAIL,
    HAS_AGGREGATE,
    HAS_SUBQUERY,
    HAS_WINDOW,
    READS_A_FILE,
    Dual,
    FromFile,
    Let,
    Ref,
    Subquery,
    Try,
    Value,
    rewritten,
    substituted,
)
from dq_assets.sql.writer.parts import Reader

IN_PLACE = "CASE WHEN random() >= 0 THEN a END"
"""An engine neither moves nor copies what has chance in it."""
_SHORT = 200


@dataclass
class Readings:
    given: Collection[str]
    """The columns that the rows have already."""
    read: Reader
    numbers: Iterator[int]
    levels: list[list[plans.Named]] = field(default_factory=list)
    """The new columns. Each level uses only those before it."""
    _refs: dict[Value, Value] = field(default_factory=dict)
    _depths: dict[str, int] = field(default_factory=dict)

    def within(self, value: Value) -> Value:
        """The same value, from the new columns."""
        return rewritten(value, self._changed)

    def added_to(self, plan: plans.Plan) -> plans.Plan:
        return reduce(plans.Extend, self.levels, plan)

    def _changed(self, part: Value) -> Value | None:
        if not part.traits & READS_A_FILE:
            return part
        if isinstance(part.op, Dual):
            return self.within(part.args[0])
        given = part.args[1:] if isinstance(part.op, Let) else part.args
        if not isinstance(part.op, FromFile | Let) or not all(map(self._is_of_the_row, given)):
            return None
        if isinstance(part.op, Let):
            named = dict(zip(part.op.names, map(self._operand, given), strict=True))
            found = self.within(substituted(part.args[0], named))
        elif given[0].traits & (CAN_FAIL | HAS_SUBQUERY):
            found = self.within(part.with_args([self._operand(given[0])]))
        else:
            found = self.within(self.read(part, self.given))
            is_movable = self._is_of_the_row(found) and not found.traits & CAN_FAIL
            return self._column(found) if found.size > _SHORT and is_movable else found
        # An operand's own error is still raised where it was.
        failing = [self.within(one) for one in given if one.traits & CAN_FAIL and not isinstance(one.op, Subquery)]
        return Value(Let(("_dq_unused",) * len(failing)), found.type, [found, *failing]) if failing else found

    def _is_of_the_row(self, value: Value) -> bool:
        names = {*self._depths, *self.given}
        is_in_reach = all(one.name in names for one in value.columns()) and not value.has_free_parameter
        return is_in_reach and not value.traits & (BY_CHANCE | HAS_AGGREGATE | HAS_WINDOW)

    def _operand(self, value: Value) -> Value:
        """As a column that is NULL where it would raise."""
        own = self.within(value)
        column = self._column(Value(Try(), own.type, [own]) if own.traits & CAN_FAIL else own)
        return like(value, Ref(column.name), value.type)

    def _column(self, value: Value) -> Value:
        if value not in self._refs:
            ref = self._refs[value] = Value(Ref(f"_dq_o{next(self.numbers)}"), value.type)
            depth = max((self._depths.get(one.name, -1) for one in value.columns()), default=-1) + 1
            self._depths[ref.name] = depth
            self.levels += [[]] * (depth == len(self.levels))
            template = "a" if value.traits & HAS_SUBQUERY else IN_PLACE
            self.levels[depth].append((ref, sql(value.type, "a", value, cluster=template, is_typed=True)))
        return self._refs[value]


def with_readings(plan: plans.Plan, wanted: Collection[str], read: Reader, numbers: Iterator[int]) -> plans.Plan:
    """For a step and the filter straight before it."""
    if not isinstance(plan, plans.Step):
        return plan
    kept = plan.source if isinstance(plan.source, plans.Filter) and not isinstance(plan, plans.Filter) else None
    source = (kept or plan).source
    readings, step = Readings(source.columns, read, numbers), plan
    test = kept and readings.within(kept.test)
    if isinstance(plan, plans.Extend):
        step = replace(plan, added=[(ref, readings.within(one)) for ref, one in plan.added if ref.name in wanted])
    elif isinstance(plan, plans.Filter):
        step = replace(plan, test=readings.within(plan.test))
    elif isinstance(plan, plans.Explode):
        step = replace(plan, items=readings.within(plan.items))
    source = readings.added_to(source)
    return replace(step, source=plans.Filter(source, test) if test else source) if readings.levels else plan


def join_with_readings(join: plans.Join, read: Reader, numbers: Iterator[int]) -> plans.Join:
    if join.is_lateral or not join.test:
        return join
    left, right = (Readings(side.columns, read, numbers) for side in (join.left, join.right))
    test = right.within(left.within(join.test))
    return replace(join, left=left.added_to(join.left), right=right.added_to(join.right), test=test)
