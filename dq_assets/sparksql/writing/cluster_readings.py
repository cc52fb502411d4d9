"""Making columns of a file's text as it is read, and of each stage of that.

Sail is slow to plan what is repeated or in lambdas, and a reading has much of both.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from dq_assets.sparksql import plans, values
from dq_assets.sparksql.building import sql
from dq_assets.sparksql.values import CAN_FAIL, READS_A_FILE, Dual, FromFile, Ref, Stage, Value, rewritten, substituted
from dq_assets.sparksql.writing.parts import Reader

IN_PLACE = "CASE WHEN random() >= 0 THEN a END"
"""An engine neither moves nor copies what has chance in it."""
_SHORT = 200
_NEEDS_MORE = values.BY_CHANCE | CAN_FAIL | values.HAS_SUBQUERY | values.HAS_AGGREGATE | values.HAS_WINDOW


def with_readings_as_columns(
    plan: plans.Plan, wanted: Collection[str], read: Reader, numbers: Iterator[int]
) -> plans.Plan:
    """For a step and the filter straight before it."""
    if not isinstance(plan, plans.Extend | plans.Filter | plans.Explode):
        kept = plan.source if isinstance(plan, plans.Step) else None
        if isinstance(kept, plans.Filter) and (new := with_readings_as_columns(kept, (), read, numbers)) is not kept:
            assert isinstance(plan, plans.Step)
            return replace(plan, source=new)
        return plan
    before = plan.source if isinstance(plan.source, plans.Filter) and not isinstance(plan, plans.Filter) else None
    columns = _Columns((before or plan).source, read, numbers)
    test = before and columns.within(before.test)
    if isinstance(plan, plans.Extend):
        step: plans.Step = replace(
            plan, added=[(ref, columns.within(one)) for ref, one in plan.added if ref.name in wanted]
        )
    elif isinstance(plan, plans.Filter):
        step = replace(plan, test=columns.within(plan.test))
    else:
        step = replace(plan, items=columns.within(plan.items))
    if not columns.refs:
        return plan
    source = columns.source
    for added in columns.levels:
        source = plans.Extend(source, added)
    return replace(step, source=plans.Filter(source, test) if test else source)


@dataclass
class _Columns:
    source: plans.Plan
    read: Reader
    numbers: Iterator[int]
    refs: dict[Value, Value] = field(default_factory=dict)
    levels: list[list[plans.Named]] = field(default_factory=list)
    """Each uses only those before it."""
    _depths: dict[str, int] = field(default_factory=dict)

    def within(self, value: Value) -> Value:
        return rewritten(value, self._changed)

    def _changed(self, part: Value) -> Value | None:
        if not part.traits & READS_A_FILE:
            return part
        if isinstance(part.op, Dual):
            return self.within(part.args[0])
        if not isinstance(part.op, FromFile | Stage) or not self._is_of_the_row(part.args[-1]):
            return None
        if isinstance(part.op, Stage):
            column = self._column(self.within(part.args[1]))
            return self.within(substituted(part.args[0], {part.op.names[0]: column}))
        filled = self.within(self.read(part, self.source.columns))
        return self._column(filled) if filled.size > _SHORT and self._is_of_the_row(filled) else filled

    def _is_of_the_row(self, value: Value) -> bool:
        """Whether it needs nothing else, and is computed with no error."""
        names = (part.name for part in value.walk() if isinstance(part.op, Ref))
        return not value.traits & _NEEDS_MORE and all(
            one in self._depths or one in self.source.columns for one in names
        )

    def _column(self, value: Value) -> Value:
        if value not in self.refs:
            ref = self.refs[value] = Value(Ref(f"_dq_o{next(self.numbers)}"), value.type)
            depth = self._depths[ref.name] = (
                max((self._depths.get(one.name, -1) for one in value.columns()), default=-1) + 1
            )
            self.levels += [[]] * (depth == len(self.levels))
            self.levels[depth].append((ref, sql(value.type, "a", value, cluster=IN_PLACE, is_typed=True)))
        return self.refs[value]
