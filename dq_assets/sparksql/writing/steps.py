"""What both engines' SQL has in common: the steps of a plan, and the parts of a value that need no template.

A step is written before its source. So the source knows which of its columns are used, and computes no others.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count

from dq_assets.sparksql import plans
from dq_assets.sparksql.building import LETTERS
from dq_assets.sparksql.datatypes import Type
from dq_assets.sparksql.limits import verify_written
from dq_assets.sparksql.plans import Plan
from dq_assets.sparksql.values import Aggregate, FromFile, Lambda, Over, Ref, Subquery, Value

Reader = Callable[[Value, Collection[str]], Value]
"""Fills in a `FromFile`, given the columns that are in reach of it."""


def read_plainly(value: Value, columns: Collection[str]) -> Value:
    """As Spark would, which knows nothing of files."""
    from dq_assets.sparksql.casts import plain_cast
    from dq_assets.sparksql.ordering import compared
    from dq_assets.sparksql.untyped import as_letters

    assert isinstance(value.op, FromFile)
    if value.args[1:]:
        return compared(as_letters(value.args[0]), value.op.task, as_letters(value.args[1]))
    return plain_cast(value.args[0], value.type, lenient=True)


def place_of(word: str) -> int | None:
    """That of the argument for which a word of a template stands."""
    if len(word) == 1:
        return LETTERS.index(word) if word in LETTERS else None
    return int(word[1:-1]) if word[0] == word[-1] == "_" and word[1:-1].isdigit() else None


class Writer:
    words: re.Pattern[str]
    """Finds the words of a template."""

    def __init__(self, reader: Reader = read_plainly, names: Mapping[str, str] | None = None) -> None:
        """`names` has the SQL for columns that are not those of a plan."""
        self._reader, self._names = reader, names or {}
        self._used: set[str] = set()
        self._aliases = count()
        self._outer_aggregates: dict[str, str] = {}
        self._source: Plan | None = None
        self._filled: dict[int, tuple[Value, Value]] = {}

    def value(self, value: Value) -> str:
        """Whole, so that it can stand beside any operator."""
        raise NotImplementedError

    def test(self, value: Value) -> str:
        """Where it matters only whether it is true."""
        return self.value(value)

    def ident(self, name: str) -> str:
        raise NotImplementedError

    def type_name(self, dtype: Type) -> str:
        raise NotImplementedError

    def query(self, plan: Plan, columns: Sequence[tuple[str, Value]]) -> str:
        """With these columns of the plan, each under its name."""
        return self._query(plan, columns)

    def _query(self, plan: Plan, columns: Sequence[tuple[str, Value]]) -> str:
        self._used.update(value.name for _, value in columns)
        # An Explode lists its item even where that is not asked for.
        plan = plans.Sort(plan) if isinstance(_under_extends(plan, self._used), plans.Explode) else plan
        return verify_written(self._select(plan, [(name, value.name) for name, value in columns]))

    def filled_in(self, value: Value) -> Value:
        if id(value) not in self._filled:
            self._filled[id(value)] = value, self._reader(value, self._source.columns if self._source else self._names)
        return self._filled[id(value)][1]

    def ref(self, ref: Ref) -> str:
        self._used.add(ref.name)
        return self._outer_aggregates.get(ref.name) or self._names.get(ref.name, ref.name)

    def fill(self, template: str, count: int, part: Callable[[int], str]) -> str:
        def filled(found: re.Match[str]) -> str:
            if found[0] == "...":
                return ", ".join(map(part, range(count)))
            at = place_of(found[0])
            return found[0] if at is None or at >= count else part(at)

        return verify_written(self.words.sub(filled, template))

    def places(self, template: str, count: int) -> list[int]:
        """Of the arguments that a template uses, as often as it does."""
        found: list[int | None] = []
        for word in self.words.findall(template):
            found += range(count) if word == "..." else [place_of(word)]
        return [at for at in found if at is not None and at < count]

    def across_rows(self, value: Value, template: Callable[[Aggregate], str]) -> str:
        """An aggregate or a window function."""
        op, args = value.op, list(value.args)
        function = op.function if isinstance(op, Over) else op
        assert isinstance(function, Aggregate)

        def taken(count: int) -> list[Value]:
            return [args.pop() for _ in range(count)][::-1]

        def ordered(directions: Sequence[str]) -> str:
            keys = zip(taken(len(directions)), directions, strict=True)
            return " ORDER BY " * bool(directions) + ", ".join(f"{self.value(key)} {way}" for key, way in keys)

        window = ""
        if isinstance(op, Over):
            order, partition = ordered(op.order), ", ".join(map(self.value, taken(op.partition)))
            window = f" OVER ({'PARTITION BY ' * bool(partition)}{partition}{order} {op.frame})"
        where = f" FILTER (WHERE {self.value(args.pop())})" if function.has_filter else ""
        order, call = ordered(function.order), template(function)
        if "{distinct}" not in call:
            call = call.replace("(", "({distinct}", 1)
        if "{order}" not in call:
            call = "{order})".join(call.rsplit(")", 1))
        before, after = call.replace("{distinct}", "DISTINCT " * function.distinct).split("{order}")
        before, after = (self.fill(one, len(args), lambda at: self.value(args[at])) for one in (before, after))
        return f"CAST({before}{order}{after}{where}{window} AS {self.type_name(value.type)})"

    def subquery(self, value: Value) -> str:
        op, outer = value.op, self._source
        assert isinstance(op, Subquery)
        tested = [self.value(one) for one in value.args[: op.tested]]
        aggregates = map(self.value, value.args[len(value.args) - len(op.aggregates) :])
        self._outer_aggregates.update(zip(op.aggregates, aggregates, strict=True))
        inner = self._query(op.plan, [(f"_dq_{at}", one) for at, one in enumerate(op.columns)])
        self._source = outer
        if not tested:
            return f"(EXISTS ({inner}))" if op.kind == "EXISTS" else f"({inner})"
        if not tested[1:]:
            return f"({tested[0]} {op.kind.removeprefix('MAYBE ')} ({inner}))"
        # Neither engine has IN for several columns in every place.
        match = " AND ".join(f"{one} = _dq_{at}" for at, one in enumerate(tested))
        match = match if op.kind == "IN" else f"coalesce({match}, true)"
        return f"(EXISTS (SELECT 1 FROM ({inner}) AS _dq_t{next(self._aliases)} WHERE {match}))"

    def _select(self, plan: Plan, columns: Sequence[tuple[str, str]]) -> str:
        """Each of `columns` is the name in the result of a column of the plan."""
        if isinstance(plan, plans.With):
            return self._with(plan, columns)
        computed, tail, source = dict[str, str](), "", plan.source if isinstance(plan, plans.Step) else plan
        wanted = {own for _, own in columns}
        self._source = source
        if isinstance(plan, plans.Extend | plans.Group):
            added = plan.added if isinstance(plan, plans.Extend) else plan.aggregates
            computed = {ref.name: self._column(value, plan) for ref, value in added if ref.name in wanted}
        elif isinstance(plan, plans.Explode):
            computed = {plan.item.name: self._exploded(self.value(plan.items))}
            columns = columns if plan.item.name in wanted else [*columns, (plan.item.name, plan.item.name)]
        elif isinstance(plan, plans.Scan | plans.ClauseScan):
            computed = {name: self.ident(plan.names[name].lower()) for name in wanted}
        if isinstance(plan, plans.Group):
            tail = self._grouping(plan)
        elif isinstance(plan, plans.Sort):
            tail = self._order(plan)
        elif isinstance(plan, plans.Filter):
            source = plan
        if isinstance(plan, plans.Extend) and not computed:
            return self._select(source, columns)
        tests = []
        if isinstance(source, plans.Filter):
            self._source = source.source
            tests, source = [self.test(source.test)], source.source
        listed = [
            name if name == own and own not in computed else f"{computed.get(own, own)} AS {name}"
            for name, own in columns
        ]
        if isinstance(plan, plans.Group) and not plan.keys and not computed:
            listed = ["count(*) AS _dq_rows"]
        rows = self._own_rows(source, wanted) if source is plan else self._from(source)
        return (
            f"SELECT {', '.join(listed) or '1 AS _dq_row'}{rows and ' FROM '}{rows}{' WHERE '.join(['', *tests])}{tail}"
        )

    def _column(self, value: Value, step: plans.Step) -> str:
        return self.value(value)

    def _exploded(self, items: str) -> str:
        raise NotImplementedError

    def _grouping(self, group: plans.Group) -> str:
        def listed(keys: Sequence[Value]) -> str:
            return ", ".join(map(self.value, keys))

        if group.sets is None:
            return f" GROUP BY {listed(group.keys)}" if group.keys else ""
        if list(map(len, group.sets)) == [0]:
            return ""
        # Of no rows, Spark gives no total.
        return f" GROUP BY GROUPING SETS ({', '.join(f'({listed(keys)})' for keys in group.sets)}) HAVING count(*) > 0"

    def _order(self, sort: plans.Sort) -> str:
        keys = ", ".join(f"{self.value(key)} {way}" for key, way in sort.keys)
        limit = "" if sort.limit is None else f" LIMIT {sort.limit}"
        return f"{keys and ' ORDER BY '}{keys}{limit}{f' OFFSET {sort.offset}' if sort.offset else ''}"

    def _with(self, plan: plans.With, columns: Sequence[tuple[str, str]]) -> str:
        body, clauses = self._from(plan.source), []
        for clause in reversed([one for one in plan.clauses if one.reads]):
            if clause.is_recursive:
                assert isinstance(clause.plan, plans.SetOperation)
                clauses.append(f"{clause.name} AS ({self._sides(clause.plan, set(clause.plan.names))})")
            else:
                clauses.append(f"{clause.name} AS ({self._wanted(clause.plan)})")
        start = "WITH RECURSIVE" if any(one.is_recursive for one in plan.clauses) else "WITH"
        listed = ", ".join(f"{own} AS {name}" for name, own in columns) or "1 AS _dq_row"
        return f"{start} {', '.join(reversed(clauses))} " * bool(clauses) + f"SELECT {listed}{body and ' FROM '}{body}"

    def _wanted(self, plan: Plan) -> str:
        return self._select(plan, [(name, name) for name in plan.columns if name in self._used])

    def _from(self, plan: Plan) -> str:
        """As the FROM clause of a step that reads it."""
        if isinstance(plan, plans.Join):
            return self._join(plan)
        if isinstance(plan, plans.Constants) and not plan.names:
            return ""
        return self._nested(plan)

    def _nested(self, plan: Plan) -> str:
        return f"({verify_written(self._wanted(plan))}) AS _dq_t{next(self._aliases)}"

    def _own_rows(self, plan: Plan, wanted: set[str]) -> str:
        if isinstance(plan, plans.Scan):
            return self.ident(plan.bind([name for own, name in plan.names.items() if own in wanted]))
        if isinstance(plan, plans.ClauseScan):
            self._used.update(plan.names[own] for own in wanted)
            return plan.clause.name
        if isinstance(plan, plans.SetOperation):
            kept = wanted if plan.word == "UNION ALL" else set(plan.names)
            return f"({self._sides(plan, kept)}) AS _dq_t{next(self._aliases)}"
        if isinstance(plan, plans.Constants) and plan.names:
            rows = ", ".join(f"({', '.join(map(self.value, row))})" for row in plan.rows)
            return f"(VALUES {rows}) AS _dq_t{next(self._aliases)}({', '.join(plan.names)})"
        return self._from(plan)

    def _sides(self, plan: plans.SetOperation, kept: set[str]) -> str:
        def side(rows: Plan, values: Sequence[Value]) -> str:
            columns = [(name, value) for name, value in zip(plan.names, values, strict=True) if name in kept]
            return f"({self._query(rows, columns or [(plan.names[0], values[0])])})"

        return f" {plan.word} ".join(side(*one) for one in plan.sides)

    def _join(self, join: plans.Join) -> str:
        self._source = join
        test = self._join_test(join.test) if join.test else "true"
        right = "LATERAL " * join.is_lateral + self._nested(join.right)
        left = self._join(join.left) if isinstance(join.left, plans.Join) else self._nested(join.left)
        if join.kind == "INNER" and not join.test:
            return f"{left} CROSS JOIN {right}"
        return f"{left} {self._join_words(join.kind)} JOIN {right} ON {test}"

    def _join_test(self, test: Value) -> str:
        return self.test(test)

    def _join_words(self, kind: str) -> str:
        return kind


def _under_extends(plan: Plan, used: set[str]) -> Plan:
    while isinstance(plan, plans.Extend) and not any(ref.name in used for ref, _ in plan.added):
        plan = plan.source
    return plan


def arguments_of(value: Value) -> tuple[Value, ...]:
    """Spark leaves out the inner of two changes of case, which shows in such letters as ß."""
    args = value.args
    while all(getattr(one.op, "cluster", None) in ("lower(a)", "upper(a)") for one in (value, *args[:1])):
        args = (args[0].args[0], *args[1:])
    return args


def lambda_of(value: Value) -> tuple[tuple[str, ...], Value]:
    assert isinstance(value.op, Lambda)
    return value.op.names, value.args[0]
