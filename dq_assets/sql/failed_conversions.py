"""Letting a row go on where its text does not convert, marked so that it can be held.

The conversion gives NULL, and a flag goes along with all that is computed from it. A filter or a join that cannot judge
a row for that reason keeps it. Where rows meet, as in an aggregate or a window, there is no one row to hold, and so a
conversion at or below that step still raises.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dq_assets.sql.analysis.scopes import Compilation
from dq_assets.sql.lineage.untyped_text import unless_in_doubt
from dq_assets.sql.typed import plans, values
from dq_assets.sql.typed.constructors import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    array,
    case,
    coalesce,
    is_null,
    negated,
    not_null,
    null,
    operands,
    sql,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, Type
from dq_assets.sql.typed.plans import Plan
from dq_assets.sql.typed.values import HAS_SUBQUERY, MAY_HOLD, Conversion, Ref, Value, rewritten

_OVER_ITEMS = ("transform(a, b)", "filter(a, b)", "exists(a, b)", "forall(a, b)")


class Cause(NamedTuple):
    """Text that may not convert."""

    name: str
    """Of its column, for a message."""
    to: Type
    column: str | None
    """Its name in the plan, if it is a column as it is."""


Flags = Mapping[Cause, Value]
"""For each cause, whether it has struck. Each is true or false, and never NULL."""


@dataclass
class Holding:
    compilation: Compilation
    names: Mapping[str, str]
    """What the user calls each column of a table."""
    streamed: str | None = None
    """A column of the rows that can be held, if those are not the first table's."""
    of_columns: dict[str, Flags] = field(default_factory=dict)
    of_rows: list[Flags] = field(default_factory=list)
    """Those for which a filter or a join has kept a row."""
    _subqueries: dict[Plan, Flags] = field(default_factory=dict)

    def plan(self, plan: Plan) -> Plan:
        match plan:
            case plans.Extend() if not any(isinstance(value.op, values.Over) for _, value in plan.added):
                source, added = self.plan(plan.source), list[plans.Named]()
                for ref, value in plan.added:
                    lenient, flags = self.value(value)
                    self.of_columns[ref.name] = self._named(flags, added)
                    added.append((ref, lenient))
                return plans.Extend(source, added)
            case plans.Filter():
                return self._filter(plan)
            case plans.Explode():
                source = self.plan(plan.source)
                items, flags = self.value(plan.items)
                source, flags = self._kept(source, flags)
                self.of_columns[plan.item.name] = flags
                padded = case(any_of(*flags.values()), array([null(plan.item.type)], plan.item.type), items)
                return plans.Explode(source, padded if flags else items, plan.item)
            case plans.Join() if plan.kind != "FULL":
                return self._join(plan)
            case plans.With():
                return replace(plan, source=self.plan(plan.source))
            case plans.Sort() if plan.limit is None and not plan.offset:
                return replace(plan, source=self.plan(plan.source))
            case plans.ClauseScan() if plan.clause.reads == 1 and not plan.clause.is_recursive:
                inner = plan.clause.plan = self.plan(plan.clause.plan)
                return plans.ClauseScan(plan.clause, dict(zip(inner.columns, inner.columns, strict=True)))
        return plan

    def value(self, value: Value) -> tuple[Value, Flags]:
        """With NULL where it would have raised, and the flags that say so."""
        if not value.traits & (MAY_HOLD | HAS_SUBQUERY) and not any(
            self.of_columns.get(one.name) for one in value.columns()
        ):
            return value, {}
        return self._value(value)

    def _value(self, value: Value) -> tuple[Value, Flags]:
        op = value.op
        if isinstance(op, Ref):
            return value, self.of_columns.get(op.name, {})
        if isinstance(op, values.Try) or (isinstance(op, values.Lambda) and not value.traits & MAY_HOLD):
            return value, _either(self.of_columns.get(column.name, {}) for column in value.columns())
        if isinstance(op, values.Dual):
            return self._value(value.args[0])
        if isinstance(op, values.Either):
            here, found = self._value(value.args[0])
            return value.with_args([here, self.value(value.args[1])[0]]) if value.traits & MAY_HOLD else value, found
        takes_items = isinstance(op, values.Sql) and op.cluster in _OVER_ITEMS
        parts = [
            self._lambda(arg, value) if takes_items and at else self._argument(arg) for at, arg in enumerate(value.args)
        ]
        args, flags = [arg for arg, _ in parts], [own for _, own in parts]
        if isinstance(op, Conversion) and op.holds:
            return args[0], _either([*flags, {self._cause(value): all_of(is_null(args[0]), not_null(args[1]))}])
        if isinstance(op, values.Subquery):
            flags.append(self._within(op.plan, {arg.name for arg in value.args if isinstance(arg.op, Ref)}))
        lenient = value.with_args(args)
        if isinstance(op, values.Sql) and op.is_users and (found := _either(flags)):
            return case(negated(any_of(*found.values())), lenient), found
        if isinstance(op, values.Let):
            flags[0] = {cause: Value(op, BOOLEAN, [flag, *args[1:]]) for cause, flag in flags[0].items()}
        if not isinstance(op, values.Logic | values.Case | values.Coalesce):
            return lenient, _either(flags)
        causes = dict.fromkeys(cause for own in flags for cause in own)
        return lenient, {cause: _in_turn(lenient, [own.get(cause) for own in flags]) for cause in causes}

    def _argument(self, value: Value) -> tuple[Value, Flags]:
        """A lambda that is not over an array's items goes on raising."""
        if isinstance(value.op, values.Lambda):
            return value, _either(self.of_columns.get(column.name, {}) for column in value.columns())
        return self._value(value)

    def _lambda(self, function: Value, owner: Value) -> tuple[Value, Flags]:
        body, flags = self._value(function.args[0])
        items = self._value(owner.args[0])[0] if flags else owner.args[0]

        def in_any(flag: Value) -> Value:
            each = Value(function.op, BOOLEAN, [flag])
            found = "array_contains(transform(a, b), true)"
            return coalesce(
                sql(BOOLEAN, "list_contains(list_transform(a, b), true)", items, each, cluster=found), FALSE
            )

        return function.with_args([body]), {cause: in_any(flag) for cause, flag in flags.items()}

    def _cause(self, conversion: Value) -> Cause:
        columns = conversion.args[1].columns()
        texts = [part for part in conversion.args[1].walk() if isinstance(part.op, Ref)]
        own = next((self.names[one.name] for one in columns if one.name in self.names), None)
        known = (origin.name for one in texts if isinstance(one.op, Ref) for origin in one.op.origins or ())
        is_a_column = len(columns) == 1 and conversion.args[1].height <= 2
        return Cause(own or next(known, "text"), conversion.type, columns[0].name if is_a_column else None)

    def _within(self, plan: Plan, outer: Collection[str]) -> Flags:
        """Of a subquery's conversions of the outer row's text. It changes the subquery's filters in place."""
        if plan not in self._subqueries:
            found, step = list[Flags](), plan
            while isinstance(step, plans.Step):
                if isinstance(step, plans.Filter):
                    step.test = self._on_one_side(step.test, outer, found)
                step = step.source
            self._subqueries[plan] = _either(found)
        return self._subqueries[plan]

    def _on_one_side(self, test: Value, own: Collection[str], found: list[Flags]) -> Value:
        """For a test of two tables' rows: makes lenient what reads only these columns, and adds its flags.

        A conversion that depends on the other row, as one in a branch of CASE does, goes on raising.
        """
        guards: list[Value] = []

        def change(part: Value) -> Value | None:
            names = {column.name for column in part.columns()}
            if names <= set(own) and not part.has_free_parameter and not isinstance(part.op, values.Lambda):
                lenient, flags = self.value(part)
                found.append(
                    {cause: case(all_of(*guards), flag, FALSE) if guards else flag for cause, flag in flags.items()}
                )
                return lenient
            if isinstance(part.op, values.Sql) and not names.isdisjoint(own):
                return None
            found.append(self._of(part.columns(), own))
            return part

        tests = []
        for one in operands(test, "AND"):
            before = sum(map(len, found))
            tests.append(rewritten(one, change))
            if sum(map(len, found)) == before and all(column.name in own for column in one.columns()):
                guards.append(one)
        return all_of(*tests)

    def _of(self, columns: Iterable[Value], own: Collection[str]) -> Flags:
        return _either(self.of_columns.get(column.name, {}) for column in columns if column.name in own)

    def _named(self, flags: Flags, added: list[plans.Named]) -> Flags:
        refs = {
            cause: flag if isinstance(flag.op, Ref) else self.compilation.column_for(flag)
            for cause, flag in flags.items()
        }
        added += [(refs[cause], flag) for cause, flag in flags.items() if refs[cause] is not flag]
        return refs

    def _kept(self, plan: Plan, flags: Flags) -> tuple[Plan, Flags]:
        """Makes them columns, and flags of the row."""
        added: list[plans.Named] = []
        self.of_rows.append(named := self._named(flags, added))
        return plans.Extend(plan, added) if added else plan, named

    def _filter(self, step: plans.Filter) -> Plan:
        source, tests, kept = step.source, list[Value](), list[Value]()
        for test in operands(step.test, "AND"):
            # A key of a join must stay in sight of the planner.
            if _is_equality(test) and (joined := _with_key(source, test)):
                source = joined
            else:
                tests.append(test)
        source = self.plan(source)
        for test, flags in map(self.value, tests):
            # An operand that can raise is not computed on a row that an earlier one has ruled out.
            if flags and kept and test.traits & values.CAN_FAIL:
                source, kept = plans.Filter(source, all_of(*kept)), []
            source, flags = self._kept(source, flags)
            kept.append(any_of(*flags.values(), test))
        return plans.Filter(source, all_of(*kept)) if kept else source

    def _join(self, join: plans.Join) -> Plan:
        is_left = join.kind != "RIGHT" and self.streamed not in join.right.columns
        if join.is_lateral and not is_left:
            return replace(join, right=self.plan(join.right))
        own, found = self.plan(join.left if is_left else join.right), list[Flags]()
        other = join.right if is_left else join.left
        keys = join.test and all_of(*(_as_keys(one, other) for one in operands(join.test, "AND")))
        test = keys and self._on_one_side(keys, own.columns, found)
        if join.is_lateral:
            found.append(self._of(_columns_read(other), own.columns))
        own, flags = self._kept(own, _either(found))
        # What a row takes from the other table is missing for the same cause.
        self.of_columns |= dict.fromkeys(other.columns, flags)
        if flags and test and join.kind == "SEMI":
            partner = values.Subquery("EXISTS", plans.Filter(other, test), (), self.compilation.new_name())
            outer = [column for column in test.columns() if column.name in own.columns]
            return plans.Filter(own, any_of(*flags.values(), Value(partner, BOOLEAN, outer)))
        if not (flags and join.kind == "INNER"):
            return replace(join, left=own, test=test) if is_left else replace(join, right=own, test=test)
        is_there = self.compilation.column_for(TRUE)
        joined = plans.Join(own, plans.Extend(other, [(is_there, TRUE)]), "LEFT", test, join.is_lateral)
        return plans.Filter(joined, any_of(*flags.values(), not_null(is_there)))


def _either(flags: Iterable[Flags]) -> Flags:
    found: dict[Cause, dict[Value, None]] = {}
    for cause, flag in (pair for own in flags for pair in own.items()):
        found.setdefault(cause, {})[flag] = None
    return {cause: any_of(*own) for cause, own in found.items()}


def _in_turn(choice: Value, flags: Sequence[Value | None]) -> Value:
    """The flag of AND, OR, CASE or coalesce, which does not compute the operands after one that settles it."""
    op, args, parts = choice.op, choice.args, list[Value]()
    last = max(at for at, flag in enumerate(flags) if flag)
    if isinstance(op, values.Case):
        for at in range(0, min(last + 1, len(args) - 1), 2):
            parts += [*([own, TRUE] if (own := flags[at]) else []), args[at], flags[at + 1] or FALSE]
        return case(*parts, flags[-1] or FALSE)
    settles: Callable[[Value], Value] = not_null
    if isinstance(op, values.Logic):
        settles = negated if op.word == "AND" else lambda test: test
    for arg, flag in zip(args[:last], flags, strict=False):
        parts += [*([flag, TRUE] if flag else []), settles(arg), FALSE]
    return case(*parts, flags[last] or FALSE) if parts else flags[last] or FALSE


def _columns_read(plan: Plan) -> list[Value]:
    own = [column for value in plans.values_of(plan) for column in value.columns()]
    return own + [column for source in plans.sources_of(plan) for column in _columns_read(source)]


def _is_equality(test: Value) -> bool:
    return isinstance(test.op, values.Sql) and test.op.cluster == "a = b"


def _with_key(plan: Plan, test: Value) -> Plan | None:
    """The inner join that an equality of WHERE is a key of, with that key."""
    if not isinstance(plan, plans.Join) or plan.kind != "INNER" or plan.is_lateral:
        return None
    names = {column.name for column in test.columns()}
    if names <= set(plan.left.columns):
        return (left := _with_key(plan.left, test)) and replace(plan, left=left)
    if names.isdisjoint(plan.left.columns) or not names <= set(plan.columns):
        return None
    return replace(plan, test=all_of(*filter(None, [plan.test, test])))


def _as_keys(test: Value, other: Plan) -> Value:
    """The other table's text matches no key of a declared type unless it converts to that, or might."""
    if not _is_equality(test) or not any(isinstance(part.op, values.Dual) for part in test.walk()):
        return test

    def change(part: Value) -> Value | None:
        if not (isinstance(part.op, Conversion) and all(one.name in other.columns for one in part.columns())):
            return None
        read = part.args[0]
        return unless_in_doubt(read.args[0], read.type, read.op.task) if isinstance(read.op, values.FromFile) else read

    return rewritten(test, change)
