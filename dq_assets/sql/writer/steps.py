"""The steps of a plan as SQL, in what both engines have in common.

A step is written before its source. So the source knows which of its columns are used, and computes no others.
"""

from collections.abc import Mapping, Sequence
from itertools import count

from dq_assets.sql.parse.limits import verify_written
from dq_assets.sql.typed import plans
from dq_assets.sql.typed.plans import Plan
from dq_assets.sql.typed.values import Subquery, Try, Value
from dq_assets.sql.writer.parts import PartWriter, Reader, read_plainly

Listed = Sequence[tuple[str, str]]
"""For each column of a result, its name there and its name in the plan."""


class Writer(PartWriter):
    def __init__(self, reader: Reader = read_plainly, names: Mapping[str, str] | None = None) -> None:
        super().__init__(reader, names)
        self._aliases = count()
        self._read_clauses: set[str] = set()

    def query(self, plan: Plan, columns: Sequence[tuple[str, Value]]) -> str:
        """With these columns of the plan, each under its name."""
        return self._query(plan, columns)

    def condition(self, test: Value) -> str:
        """It is NULL where a value goes wrong, and can be computed only on `rows_to_test`."""
        return self.value(Value(Try(), test.type, [test]))

    def rows_to_test(self, rows: str) -> str:
        """What follows FROM, with any columns that the conditions so far need."""
        return rows

    def _query(self, plan: Plan, columns: Sequence[tuple[str, Value]]) -> str:
        self._used.update(value.name for _, value in columns)
        # An Explode lists its item even where that is not asked for.
        plan = plans.Sort(plan) if isinstance(_under_extends(plan, self._used), plans.Explode) else plan
        return verify_written(self._select(plan, [(name, value.name) for name, value in columns]))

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

    def _select(self, plan: Plan, columns: Listed) -> str:
        """One step, with the filter that comes straight before it."""
        if isinstance(plan, plans.With):
            return self._with(plan, columns)
        wanted = {own for _, own in columns}
        source = self._source = plan.source if isinstance(plan, plans.Step) else plan
        computed = self._computed(plan, wanted)
        if isinstance(plan, plans.Extend) and not computed:
            return self._select(source, columns)
        if isinstance(plan, plans.Explode) and plan.item.name not in wanted:
            columns = [*columns, (plan.item.name, plan.item.name)]
        listed = _listed(columns, computed)
        if isinstance(plan, plans.Group) and not plan.keys and not computed:
            listed = "count(*) AS _dq_rows"
        ending, where = self._ending(plan), ""
        if isinstance(kept := plan if isinstance(plan, plans.Filter) else source, plans.Filter):
            source = self._source = kept.source
            where = f" WHERE {self.test(kept.test)}"
        rows = self._own_rows(plan, wanted) if source is plan else self._from(source)
        return f"SELECT {listed}{rows and ' FROM '}{rows}{where}{ending}"

    def _computed(self, plan: Plan, wanted: set[str]) -> dict[str, str]:
        """The SQL of the columns that it does not just take from its source."""
        if isinstance(plan, plans.Extend | plans.Group):
            added = plan.added if isinstance(plan, plans.Extend) else plan.aggregates
            return {ref.name: self._column(value, plan) for ref, value in added if ref.name in wanted}
        if isinstance(plan, plans.Explode):
            return {plan.item.name: self._exploded(self.value(plan.items))}
        if isinstance(plan, plans.Scan | plans.ClauseScan):
            return {name: self.ident(plan.names[name].lower()) for name in wanted}
        return {}

    def _ending(self, plan: Plan) -> str:
        if isinstance(plan, plans.Group):
            return self._grouping(plan)
        return self._order(plan) if isinstance(plan, plans.Sort) else ""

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

    def _with(self, plan: plans.With, columns: Listed) -> str:
        body, clauses = self._from(plan.source), []
        for clause in (one for one in reversed(plan.clauses) if one.name in self._read_clauses):
            if clause.is_recursive:
                assert isinstance(clause.plan, plans.SetOperation)
                clauses.append(f"{clause.name} AS ({self._sides(clause.plan, set(clause.plan.names))})")
            else:
                clauses.append(f"{clause.name} AS ({self._wanted(clause.plan)})")
        start = "WITH RECURSIVE" if any(one.is_recursive for one in plan.clauses) else "WITH"
        select = f"SELECT {_listed(columns, {})}{body and ' FROM '}{body}"
        return f"{start} {', '.join(reversed(clauses))} {select}" if clauses else select

    def _clause_rows(self, clause: plans.Clause) -> str:
        self._read_clauses.add(clause.name)
        return clause.name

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
            return self._clause_rows(plan.clause)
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


def _listed(columns: Listed, computed: Mapping[str, str]) -> str:
    sqls = ((name, computed.get(own, own)) for name, own in columns)
    return ", ".join(name if sql == name else f"{sql} AS {name}" for name, sql in sqls) or "1 AS _dq_row"


def _under_extends(plan: Plan, used: set[str]) -> Plan:
    while isinstance(plan, plans.Extend) and not any(ref.name in used for ref, _ in plan.added):
        plan = plan.source
    return plan
