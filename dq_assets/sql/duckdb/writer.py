"""DuckDB's SQL."""

from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from dq_assets.sql.duckdb.python_calls import RAISED
from dq_assets.sql.duckdb.quoting import ident, text
from dq_assets.sql.parse.limits import verify_lambdas, verify_written
from dq_assets.sql.typed import values
from dq_assets.sql.typed.constructors import WORD, operands
from dq_assets.sql.typed.datatypes import BOOLEAN, STRING, Type, held_as, in_duckdb
from dq_assets.sql.typed.plans import Clause, Plan
from dq_assets.sql.typed.values import BY_CHANCE, CAN_FAIL, HAS_SUBQUERY, HEAVY, Value
from dq_assets.sql.writer.clauses import is_computed_by_each_reader
from dq_assets.sql.writer.parts import arguments_of, lambda_of
from dq_assets.sql.writer.steps import Writer

_MACROS = {"nullif", "array_to_string", "split_part", "BETWEEN"}
"""DuckDB writes these out, and repeats their arguments."""
_TRANSPARENT = (values.Shared, values.Letters, values.Whole, values.Dual, values.Either)


def raising(message: str) -> str:
    """A test that is NULL if the message is, and else raises with it. DuckDB's error() is not allowed inside TRY."""
    return f"CAST(chr({ord(RAISED)}) || {message} || chr({ord(RAISED)}) AS INT) = 0"


class DuckDbWriter(Writer):
    words = WORD
    _subquery_names: Mapping[Value, str] = MappingProxyType({})
    _copies = 0
    """Of WITH clauses, around what is being written."""

    def ident(self, name: str) -> str:
        return ident(name)

    def type_name(self, dtype: Type) -> str:
        return in_duckdb(dtype)

    def query(self, plan: Plan, columns: Sequence[tuple[str, Value]]) -> str:
        return verify_lambdas(super().query(plan, columns))

    def test(self, value: Value) -> str:
        """The planner must see each operand of a filter, to join by it. Spark promises no order there either."""
        return " AND ".join(map(self.value, operands(value, "AND")))

    def value(self, value: Value) -> str:
        op, args = value.op, arguments_of(value)
        if value.traits & HAS_SUBQUERY and (enclosed := self._enclosed_subqueries(value)):
            return self._after_subqueries(value, enclosed)
        match op:
            case values.Literal():
                return _literal(op.value, held_as(value.type))
            case values.Ref():
                return self.ref(op)
            case values.Sql():
                sql = self._template(op.duckdb, args)
                return sql if op.is_typed or value.type == BOOLEAN else f"CAST({sql} AS {in_duckdb(value.type)})"
            case values.Logic():
                return self._logic(op.word, args)
            case values.Case():
                return self._case(args)
            case values.Coalesce():
                return self._coalesce(args)
            case values.Conversion():
                message = f"CAST(b AS VARCHAR) || {text(f' {op.problem}')}"
                return self._template(f"CASE WHEN a IS NOT NULL THEN a WHEN {raising(message)} THEN NULL END", args, 40)
            case values.Checked():
                return self._template(f"CASE WHEN {raising('b')} THEN NULL ELSE a END", args)
            case values.Try():
                return f"TRY({self.value(args[0])})"
            case values.Lambda():
                names, body = lambda_of(value)
                return f"lambda {', '.join(names)}: {self.value(body)}"
            case values.Let():
                return _invoked(self.value(args[0]), dict(zip(op.names, map(self.value, args[1:]), strict=True)))
            case values.Aggregate() | values.Over():
                return self.across_rows(value, lambda function: function.duckdb)
            case values.Subquery():
                return self._subquery_names.get(value) or self.subquery(value)
            case values.FromFile():
                return self.value(self.filled_in(value))
        assert isinstance(op, _TRANSPARENT)
        return self.value(args[0])

    def _enclosed_subqueries(self, value: Value) -> list[Value]:
        """DuckDB takes none in a lambda or in TRY."""
        is_enclosing = isinstance(value.op, values.Let | values.Try)
        waiting = [value.args[0]] if is_enclosing else [one for one in value.args if isinstance(one.op, values.Lambda)]
        found: dict[Value, None] = {}
        while waiting:
            if isinstance((part := waiting.pop()).op, values.Subquery):
                found[part] = None
            elif part.traits & HAS_SUBQUERY and not isinstance(part.op, values.Aggregate | values.Over):
                waiting += part.args
        return [one for one in found if one not in self._subquery_names]

    def _after_subqueries(self, value: Value, subqueries: Sequence[Value]) -> str:
        outer, names = self._subquery_names, {one: f"_dq_q{next(self._aliases)}" for one in subqueries}
        given = {name: self.subquery(one) for one, name in names.items()}
        self._subquery_names = {**outer, **names}
        body, self._subquery_names = self.value(value), outer
        return _invoked(body, given)

    def _template(self, template: str, args: Sequence[Value], longest: int = HEAVY) -> str:
        """A long argument that it repeats is computed once and named."""
        uses = Counter(self.places(template, len(args)))
        parts = {at: self.value(args[at]) for at in uses}
        has_macro = any(name in template for name in _MACROS)
        named = [
            at
            for at, sql in parts.items()
            if (uses[at] > 1 or has_macro)
            and ((len(sql) > longest and args[at].args) or args[at].traits & BY_CHANCE)
            and not isinstance(args[at].op, values.Lambda)
        ]
        # A lambda can have no subquery in it.
        named += [at for at in parts if (named or "lambda" in template) and args[at].traits & HAS_SUBQUERY]
        names = {at: f"_dq_a{at}" for at in named}
        body = self.fill(template, len(args), lambda at: names.get(at) or parts[at])
        return _invoked(body, {name: parts[at] for at, name in names.items()})

    def _logic(self, word: str, tests: Sequence[Value]) -> str:
        """Spark stops at the operand that settles it. DuckDB would go on, and might raise there."""
        written = [self.value(test) for test in tests]
        if not any(test.traits & CAN_FAIL for test in tests[1:]):
            return f"({f' {word} '.join(written)})"
        is_and, heaviest = word == "AND", max(range(len(tests)), key=lambda at: len(written[at]))

        def in_turn(sqls: Sequence[str], last: str) -> str:
            whens = "".join(f" WHEN {'NOT ' * is_and}{sql} THEN {not is_and}" for sql in sqls)
            return f"CASE{whens} ELSE {last} END" if whens else last

        later = tests[heaviest + 1 :]
        if not later or len(written[heaviest]) <= HEAVY or any(test.traits & HAS_SUBQUERY for test in tests):
            return verify_written(f"({in_turn(written[:-1], f' {word} '.join(written))})")
        rest = ["_dq_test", *written[heaviest + 1 :]]
        named = _invoked(in_turn(rest[:-1], f" {word} ".join(rest)), {"_dq_test": written[heaviest]})
        return verify_written(f"({in_turn(written[:heaviest], f' {word} '.join([*written[:heaviest], named]))})")

    def _case(self, parts: Sequence[Value]) -> str:
        written = [self.value(part) for part in parts]
        whens = " ".join(map("WHEN {} THEN {}".format, written[:-1:2], written[1::2]))
        return verify_written(f"CASE {whens} ELSE {written[-1]} END")

    def _coalesce(self, choices: Sequence[Value]) -> str:
        if not any(choice.traits & CAN_FAIL for choice in choices[1:]):
            return self._template("coalesce(...)", choices)
        # Outside a CASE, DuckDB computes beforehand what two expressions share, and would raise there.
        later = ", ".join(f"_{at}_" for at in range(1, len(choices)))
        return self._template(f"CASE WHEN a IS NULL THEN coalesce({later}) ELSE a END", choices)

    def _clause_rows(self, clause: Clause) -> str:
        """DuckDB ignores NOT MATERIALIZED over rows that come from Python."""
        if not ((clause.reads > 1 or self._copies) and is_computed_by_each_reader(clause)):
            return super()._clause_rows(clause)
        self._copies += 1
        rows = self._nested(clause.plan)
        self._copies -= 1
        return rows

    def _exploded(self, items: str) -> str:
        return f"unnest({items}, max_depth := 1)"


def _invoked(body: str, named: dict[str, str]) -> str:
    if not named:
        return f"({body})"
    return verify_written(f"invoke(lambda {', '.join(named)}: {body}, {', '.join(named.values())})")


def _literal(value: object, dtype: Type) -> str:
    if value is None:
        return f"CAST(NULL AS {in_duckdb(dtype)})"
    if dtype in (STRING, BOOLEAN):
        return text(value) if isinstance(value, str) else str(value).lower()
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    return f"CAST({text(format(value, 'f') if dtype.is_decimal else str(value))} AS {in_duckdb(dtype)})"
