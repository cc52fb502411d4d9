"""Spark SQL for a cluster.

Spark has no TRY for a whole condition, and Sail lets integers overflow. So each part is written to give NULL where it
goes wrong, and a message is computed beside it. The outermost part raises, for itself and for all within it.
"""

import re
from collections.abc import Callable, Mapping, Sequence

from dq_assets.sql.errors import NotPortable
from dq_assets.sql.parse.limits import verify_written
from dq_assets.sql.spark.from_duckdb import port
from dq_assets.sql.spark.inferred_formats import IN_PLACE, Readings, join_with_readings, with_readings
from dq_assets.sql.spark.operands import with_plain_operands
from dq_assets.sql.spark.quoting import ident, let, text
from dq_assets.sql.spark.refusals import is_key, refuse_join, refuse_long, refuse_step, refuse_subqueries
from dq_assets.sql.typed import plans, values
from dq_assets.sql.typed.constructors import LETTERS, PORTED, operands
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, TIMESTAMP, Type, held_as, in_spark
from dq_assets.sql.typed.values import BY_CHANCE, CAN_FAIL, HAS_AGGREGATE, HAS_SUBQUERY, HAS_WINDOW, Value
from dq_assets.sql.writer.messages import Step, first_in_turn, first_of
from dq_assets.sql.writer.parts import Reader, arguments_of, lambda_of, read_plainly
from dq_assets.sql.writer.steps import Writer

RAISED = "dq-assets: "
"""Starts the message of an error that a value caused."""
_LONG = 10_000
"""A longer operand is computed once and named, where a template would repeat it. Sail takes only some in a lambda."""
_STANDS_APART = (values.Aggregate, values.Over, values.Subquery)
_TRANSPARENT = (values.Shared, values.Letters, values.Whole, values.Dual, values.Try, values.Checked, values.Conversion)


class ClusterWriter(Writer):
    words = re.compile(r"'(?:[^'\\]|\\.)*'|`(?:[^`]|``)*`|\.\.\.|(?<![\w.])\w+", re.DOTALL)

    def __init__(self, reader: Reader = read_plainly, names: Mapping[str, str] | None = None) -> None:
        super().__init__(reader, names)
        self._written: dict[tuple[int, str], tuple[Value, str | None]] = {}
        self._readings = Readings(self._names, reader, self._aliases)

    def condition(self, test: Value) -> str:
        return super().condition(self._readings.within(test))

    def rows_to_test(self, rows: str) -> str:
        for added in self._readings.levels:
            rows = f"(SELECT *, {', '.join(f'{self.value(value)} AS {ref.name}' for ref, value in added)} FROM {rows})"
        return rows

    def ident(self, name: str) -> str:
        return ident(name)

    def type_name(self, dtype: Type) -> str:
        return in_spark(dtype)

    def value(self, value: Value, guard: str | None = None) -> str:
        """It raises where a value goes wrong, if the `guard` is true."""
        sql, problem = self.lenient(value), self.problem(value)
        return refuse_long(_raising(sql, problem, guard, value.type == BOOLEAN) if problem else sql, value)

    def verdict(self, value: Value) -> str:
        """It is NULL where a value goes wrong."""
        sql, problem = self.lenient(value), self.problem(value)
        return refuse_long(f"CASE WHEN {problem} IS NULL THEN {sql} END" if problem else sql, value)

    def test(self, value: Value) -> str:
        """An engine may compute a later operand first. So its error waits for the earlier ones to be true."""
        refuse_subqueries(value, is_filter=True)
        written, earlier = [], list[str]()
        for test in operands(value, "AND"):
            guard = " AND ".join(earlier) if test.traits & CAN_FAIL else None
            written.append(
                self._key(test) if is_key(test) and not self._is_in_reach(test) else self._in_place(test, guard)
            )
            earlier += [] if test.traits & HAS_SUBQUERY else [f"({self.lenient(test)} <=> true)"]
        return " AND ".join(written)

    def lenient(self, value: Value) -> str:
        return self._once(value, "value", self._lenient) or ""

    def problem(self, value: Value) -> str | None:
        """Of all that would be computed: an operand that settles AND, OR, CASE or coalesce spares the later ones."""
        return self._once(value, "problem", self._problem) if value.traits & CAN_FAIL else None

    def _once(self, value: Value, what: str, write: Callable[[Value], str | None]) -> str | None:
        if (id(value), what) not in self._written:
            sql = write(value)
            self._written[id(value), what] = value, sql and verify_written(sql)
        return self._written[id(value), what][1]

    def _lenient(self, value: Value) -> str:
        op, args = value.op, arguments_of(value)
        match op:
            case values.Literal():
                return _literal(op.value, held_as(value.type))
            case values.Ref():
                return self.ref(op)
            case values.Sql():
                sql, held = self._template(_template_of(op, args), args), held_as(value.type)
                needs_cast = not op.is_typed and (held.is_number or held == TIMESTAMP)
                return f"CAST({sql} AS {held})" if needs_cast else sql
            case values.Logic():
                return f"({f' {op.word} '.join(map(self.lenient, args))})"
            case values.Case():
                written = list(map(self.lenient, args))
                whens = " ".join(map("WHEN {} THEN {}".format, written[:-1:2], written[1::2]))
                return f"(CASE {whens} ELSE {written[-1]} END)"
            case values.Coalesce():
                return self._template("coalesce(...)", args)
            case values.Lambda():
                return self._lambda(value, self.lenient(args[0]))
            case values.Let():
                return self._let(op.names, args[1:], self.lenient(args[0]))
            case values.Aggregate() | values.Over():
                return self.across_rows(value, _aggregate_template)
            case values.Subquery():
                return self.subquery(value)
            case values.FromFile():
                return self.lenient(self.filled_in(value))
            case values.Either():
                return self.lenient(args[1])
        assert isinstance(op, _TRANSPARENT)
        return self.verdict(args[0]) if isinstance(op, values.Try) else self.lenient(args[0])

    def _problem(self, value: Value) -> str | None:
        op, args = value.op, arguments_of(value)
        match op:
            case values.Logic():
                settled = str(op.word == "OR").lower()
                return first_in_turn([self._step(test, f"NOT ({{}} <=> {settled})") for test in args])
            case values.Coalesce():
                return first_in_turn([self._step(choice, "{} IS NULL") for choice in args])
            case values.Case():
                branches = [self._branch(*pair) for pair in zip(args[:-1:2], args[1::2], strict=True)]
                return first_in_turn([*branches, (self.problem(args[-1]), None)])
            case values.Let():
                inner = self.problem(args[0])
                return first_of([*map(self.problem, args[1:]), inner and self._let(op.names, args[1:], inner)])
            case values.Checked():
                return first_of([self.problem(args[1]), self.lenient(args[1]), self.problem(args[0])])
            case values.Conversion():
                return first_of([self.problem(args[0]), self._where_null(args[0], args[1:], op.problem)])
            case values.Sql():
                used = [args[at] for at in dict.fromkeys(self.places(_template_of(op, args), len(args)))]
                given = [one for one in args if not isinstance(one.op, values.Lambda)]
                own = op.fails and self._where_null(value, given, op.fails)
                return first_of([*(self._problem_in(one, value) for one in used), own])
            case values.FromFile():
                return self.problem(self.filled_in(value))
            case values.Either():
                return self.problem(args[1])
        return None if isinstance(op, _STANDS_APART) else self.problem(args[0])

    def _step(self, value: Value, goes_on: str) -> Step:
        return self.problem(value), lambda: goes_on.format(self.lenient(value))

    def _branch(self, test: Value, result: Value) -> Step:
        chosen = self.problem(result)
        own = first_of([self.problem(test), chosen and f"CASE WHEN {self.lenient(test)} THEN {chosen} END"])
        return own, lambda: f"NOT coalesce({self.lenient(test)}, false)"

    def _where_null(self, value: Value, given: Sequence[Value], problem: str) -> str:
        tests = [f"{self.lenient(value)} IS NULL", *(f"{self.lenient(one)} IS NOT NULL" for one in given)]
        shown = "'a value'" if given[0].type.is_nested else f"CAST({self.lenient(given[0])} AS STRING)"
        return f"CASE WHEN {' AND '.join(tests)} THEN {shown} || {text(f' {problem}')} END"

    def _problem_in(self, part: Value, owner: Value) -> str | None:
        if not isinstance(part.op, values.Lambda):
            return self.problem(part)
        if not (inner := self.problem(part.args[0])):
            return None
        assert isinstance(owner.op, values.Sql)
        if owner.op.cluster not in ("transform(a, b)", "filter(a, b)", "exists(a, b)", "forall(a, b)"):
            raise NotPortable("a calculation that can fail in this kind of lambda")
        return f"array_min(transform({self.lenient(owner.args[0])}, {self._lambda(part, inner)}))"

    def _lambda(self, function: Value, body: str) -> str:
        names, _ = lambda_of(function)
        return f"({', '.join(names)}) -> {body}" if names[1:] else f"{names[0]} -> {body}"

    def _let(self, names: Sequence[str], given: Sequence[Value], body: str) -> str:
        for name, value in zip(names, given, strict=True):
            sql = self.lenient(value) if name in body else ""
            if len(sql) > _LONG or value.traits & BY_CHANCE:
                body = f"transform(array({sql}), {name} -> {body})[0]"
            else:
                body = self.words.sub(lambda word, old=name, new=sql: new if word[0] == old else word[0], body)  # type: ignore[misc]
        return body

    def _template(self, template: str, args: Sequence[Value]) -> str:
        places = self.places(template, len(args))
        parts = {at: self.lenient(args[at]) for at in dict.fromkeys(places)}
        long = [at for at, sql in parts.items() if len(sql) > _LONG and places.count(at) > 1]

        def named(waiting: Sequence[int], given: dict[int, str]) -> str:
            if waiting and not isinstance(args[waiting[0]].op, values.Lambda):
                return let(given[waiting[0]], lambda name: named(waiting[1:], {**given, waiting[0]: name}))
            return named(waiting[1:], given) if waiting else self.fill(template, len(args), given.__getitem__)

        return f"({named(long, parts)})"

    def _select(self, plan: plans.Plan, columns: Sequence[tuple[str, str]]) -> str:
        refuse_step(plan)
        plan = with_plain_operands(plan, self._aliases)
        plan = with_readings(plan, {own for _, own in columns}, self._reader, self._aliases)
        return super()._select(plan, columns)

    def _column(self, value: Value, step: plans.Step) -> str:
        """An engine may move a test of a column to before the filter that comes first."""
        refuse_subqueries(value, is_filter=False)
        source = step.source
        if isinstance(source, plans.Filter) and not source.test.traits & HAS_SUBQUERY and self.problem(value):
            return self._in_place(value, f"({self.lenient(source.test)} <=> true)")
        return self._in_place(value)

    def _in_place(self, value: Value, guard: str | None = None) -> str:
        """Sail fails on a lambda once it has moved that into the reading of a file."""
        sql, is_of_a_row = self.value(value, guard), not value.traits & (HAS_SUBQUERY | HAS_AGGREGATE | HAS_WINDOW)
        if " -> " in sql and is_of_a_row and self._is_in_reach(value):
            return f"({self.fill(IN_PLACE, 1, lambda _: sql)})"
        return sql

    def _exploded(self, items: str) -> str:
        return f"explode({items})"

    def _join(self, join: plans.Join) -> str:
        refuse_join(join)
        return super()._join(join_with_readings(join, self._reader, self._aliases))

    def _join_test(self, test: Value) -> str:
        refuse_subqueries(test, is_filter=False)
        return " AND ".join(self._key(one) if is_key(one) else self.value(one) for one in operands(test, "AND"))

    def _key(self, test: Value) -> str:
        """It must stay in sight of the planner."""
        return " = ".join(map(self.value, test.args))

    def _is_in_reach(self, value: Value) -> bool:
        return bool(self._source and {one.name for one in value.columns()} <= set(self._source.columns))

    def _join_words(self, kind: str) -> str:
        return f"LEFT {kind}" if kind in ("SEMI", "ANTI") else kind


def _template_of(op: values.Sql, args: Sequence[Value]) -> str:
    if op.cluster is None:
        raise NotPortable(op.label or "a calculation")
    if op.cluster != PORTED:
        return op.cluster
    texts = {name: arg.op.value for name, arg in zip(LETTERS, args, strict=False) if isinstance(arg.op, values.Literal)}
    return port(op.duckdb, **{name: one for name, one in texts.items() if isinstance(one, str)})


def _aggregate_template(function: values.Aggregate) -> str:
    if function.cluster is None:
        raise NotPortable(function.label)
    return function.cluster


def _raising(value: str, problem: str, guard: str | None, is_test: bool = False) -> str:
    if is_test:
        # Sail turns a CASE of booleans into AND and OR, which compute every branch.
        return f"({_raising(f'CAST({value} AS INT)', problem, guard)} = 1)"
    is_wrong = " AND ".join(filter(None, [f"{problem} IS NOT NULL", guard]))
    return f"(CASE WHEN {is_wrong} THEN raise_error({text(RAISED)} || {problem}) ELSE {value} END)"


def _literal(value: object, dtype: Type) -> str:
    if value is None:
        return f"CAST(NULL AS {dtype})"
    if dtype in (STRING, BOOLEAN):
        return text(value) if isinstance(value, str) else str(value).lower()
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if dtype == INT and isinstance(value, int) and value >= 0:
        return str(value)
    spelled = (
        format(value, "f") if dtype.is_decimal else {"inf": "Infinity", "-inf": "-Infinity"}.get(str(value), value)
    )
    return f"CAST({text(str(spelled))} AS {dtype})"
