"""A typed tree as SQL for a cluster."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.generators.spark import SparkGenerator

from dq_assets.sparksql.limits import Effort, OverLimit, verify_written
from dq_assets.sparksql.native.arithmetic import arithmetic_piece
from dq_assets.sparksql.native.calls import call_piece
from dq_assets.sparksql.native.casts import cast_piece
from dq_assets.sparksql.native.harmonizing import harmonize
from dq_assets.sparksql.native.json_values import json_piece
from dq_assets.sparksql.native.pieces import Piece, first_of
from dq_assets.sparksql.native.porting import NotPortable, filled, port
from dq_assets.sparksql.native.proven import refuse_forms, refuse_unproven
from dq_assets.sparksql.native.quoting import let, text
from dq_assets.sparksql.native.times import time_piece
from dq_assets.sparksql.parsing import DqSpark, Subject
from dq_assets.sparksql.templates import template_of

RAISED = "dq-assets: "
"""Starts the message of an error that a value caused."""
WAY_OUT = 'Write that part another way, or give the table engine="duckdb".'
_OF_MANY_ROWS = (exp.AggFunc, exp.Window, exp.Filter, exp.Query, exp.UDTF)
_LONG = 10_000
"""A longer operand is computed once and named, where a piece would repeat it. Sail takes only some in a lambda."""
_OPERAND = re.compile(r"'(?:[^'\\]|\\.)*'|`[^`]*`|\b(_dq_operand_\d+)\b", re.DOTALL)
_Step = tuple[str | None, Callable[[], str] | None]
"""What may go wrong in one step of a choice, and the condition on which the next steps are taken."""


def query_sql(tree: exp.Expr, subject: Subject, timezone: str = "UTC") -> str:
    """It raises where a value goes wrong."""
    # Sail has no GROUP BY ALL.
    for group in [one for one in tree.find_all(exp.Group) if one.args.get("all")]:
        columns = [one.copy() for one in _grouped_by(group) if one.find(exp.Column)]
        group.replace(exp.Group(expressions=columns) if columns else None)
    harmonize(tree)
    writer = _Writer(tree)
    try:
        refuse_forms(tree, timezone)
        return writer.generate(tree)
    except (NotPortable, SqlglotError) as error:
        raise refusal(subject, error) from None


def condition_sql(tree: exp.Expr, subject: Subject, timezone: str = "UTC") -> str:
    """It is NULL where a value goes wrong."""
    harmonize(tree)
    writer = _Writer(tree)
    try:
        refuse_forms(tree, timezone)
        value, problem = writer.lenient(tree), writer.problem(tree)
    except (NotPortable, SqlglotError) as error:
        raise refusal(subject, error) from None
    return f"CASE WHEN {problem} IS NULL THEN {value} END" if problem else f"({value})"


def refusal(subject: Subject, error: Exception) -> Exception:
    if isinstance(error, OverLimit):
        return subject.error(str(error))
    return subject.error(f"uses {error}, which may not give the same on Spark as on DuckDB. {WAY_OUT}")


class _Writer(SparkGenerator):
    """The outermost part that can go wrong raises, for itself and for all within it."""

    def __init__(self, tree: exp.Expr) -> None:
        super().__init__(dialect=DqSpark, unsupported_level=ErrorLevel.RAISE, comments=False)
        self._is_lenient, self._effort = False, Effort(tree)
        self._grouped = {one for group in tree.find_all(exp.Group) for one in _grouped_by(group)}
        self._pieces: dict[int, tuple[exp.Expr, Piece | None]] = {}
        self._numbers = count()
        self._written: dict[tuple[int, str], tuple[exp.Expr, str | None]] = {}

    def sql(self, expression: str | exp.Expr | None, key: str | None = None, comment: bool = True) -> str:
        if key or not isinstance(expression, exp.Expr):
            return super().sql(expression, key, comment)
        if self._is_lenient and self._stands_apart(expression):
            return self._in_mode(False, expression)
        return self._effort.spent_on(self._own(expression))

    def lenient(self, node: exp.Expr) -> str:
        before, self._is_lenient = self._is_lenient, True
        try:
            return self._once(node, "value", self.sql) or ""
        finally:
            self._is_lenient = before

    def problem(self, node: exp.Expr) -> str | None:
        """Of all that would be computed: an operand that settles AND, OR, CASE or coalesce spares the later ones."""
        return self._once(node, "problem", self._problem)

    def literal_sql(self, expression: exp.Literal) -> str:
        return text(expression.name) if expression.is_string else expression.name

    def rawstring_sql(self, expression: exp.RawString) -> str:
        return text(expression.name)

    def _own(self, node: exp.Expr) -> str:
        if isinstance(node, exp.And | exp.Or) and not self._is_lenient and (guarded := self._guarded(node)):
            return guarded
        if (piece := self._piece(node)) is None:
            refuse_unproven(node)
            return super().sql(node)
        if self._is_lenient or not (problem := self.problem(node)):
            return piece.value
        return _raising(piece.value, problem, self._filter_of(node), node.is_type("BOOLEAN"))

    def _guarded(self, node: exp.And | exp.Or) -> str | None:
        """An engine may compute the second operand first. So its error waits for the first to leave it open."""
        is_join_key = isinstance(node.expression, exp.EQ) and isinstance(
            node.find_ancestor(exp.Join, exp.Select), exp.Join
        )
        if is_join_key or self._stands_apart(node.expression) or not (problem := self.problem(node.expression)):
            return None
        first, is_or = f"({self.lenient(node.this)})", isinstance(node, exp.Or)
        # A filter has no use for a row whose first test is NULL.
        is_filter = isinstance(_user_of(node), exp.Where | exp.Join)
        is_open = f"({first} <=> true)" if is_filter and not is_or else f"NOT ({first} <=> {str(is_or).lower()})"
        guard = " AND ".join(filter(None, [self._filter_of(node), is_open]))
        second = _raising(self.lenient(node.expression), problem, guard, is_test=True)
        return f"{self.sql(node.this)} {node.key.upper()} {second}"

    def _filter_of(self, node: exp.Expr) -> str | None:
        """The WHERE of a subquery's column. An engine may move a test of that column to before it."""
        column = node
        while column.parent and not isinstance(column.parent, exp.Select):
            column = column.parent
        select = column.parent
        where = select.args.get("where") if select and select.parent and column.arg_key == "expressions" else None
        if select is None or where is None or select.args.get("group") or select.find(*_OF_MANY_ROWS[:3]):
            return None
        return None if where.find(exp.Query) else f"(({self.lenient(where.this)}) <=> true)"

    def _in_mode(self, is_lenient: bool, node: exp.Expr) -> str:
        before, self._is_lenient = self._is_lenient, is_lenient
        try:
            return self._own(node)
        finally:
            self._is_lenient = before

    def _stands_apart(self, node: exp.Expr) -> bool:
        """Whether it must be written the same wherever it is."""
        return isinstance(node, _OF_MANY_ROWS) or (bool(self._grouped) and node in self._grouped)

    def _piece(self, node: exp.Expr) -> Piece | None:
        if id(node) not in self._pieces:
            self._pieces[id(node)] = node, self._make_piece(node)
        return self._pieces[id(node)][1]

    def _once(self, node: exp.Expr, what: str, write: Callable[[exp.Expr], str | None]) -> str | None:
        if (id(node), what) not in self._written:
            sql = write(node)
            self._written[id(node), what] = node, sql and verify_written(sql)
        return self._written[id(node), what][1]

    def _make_piece(self, node: exp.Expr) -> Piece | None:
        if made := template_of(node):
            template, parts = made
            ported = port(template, **{name: part.name for name, part in parts.items() if part.is_string})
            return Piece(filled(ported, {name: self.lenient(part) for name, part in parts.items()}))
        if isinstance(node, exp.Try):
            return Piece(self.lenient(node.this))
        operands: dict[str, str] = {}

        def write(part: exp.Expr) -> str:
            if isinstance(node, _OF_MANY_ROWS):
                return self._in_mode(False, part)
            sql = self.lenient(part)
            # What a piece makes up may use the parameter of a lambda in it, and so cannot be computed beforehand.
            is_given = part.parent is not None and (part.parent is node or part.parent.parent is node)
            if len(sql) <= _LONG or not is_given or isinstance(part, exp.Interval):
                return sql
            return operands.setdefault(sql, f"_dq_operand_{next(self._numbers)}")

        kinds = (json_piece, cast_piece, time_piece, arithmetic_piece, call_piece)
        piece = next(filter(None, (kind(node, write) for kind in kinds)), None)
        if piece is None or not operands:
            return piece
        given = {name: sql for sql, name in operands.items()}
        return Piece(_with_operands(piece.value, given), piece.problem and _with_operands(piece.problem, given))

    def _problem(self, node: exp.Expr) -> str | None:
        inner = _first_problem(self._steps(node.this if isinstance(node, exp.Try) else node, node))
        piece = self._piece(node)
        return first_of([inner, piece.problem if piece else None])

    def _problem_in(self, part: exp.Expr, owner: exp.Expr) -> str | None:
        if not isinstance(part, exp.Lambda):
            return self.problem(part)
        if not (inner := self.problem(part.this)):
            return None
        if isinstance(owner, exp.Reduce | exp.ArraySort):
            raise NotPortable(f"a calculation that can fail in {owner.sql_name().lower()}")
        names = ", ".join(map(self.sql, part.expressions))
        names = f"({names})" if part.expressions[1:] else names
        return f"array_min(transform({self.lenient(owner.this)}, {names} -> {inner}))"

    def _steps(self, node: exp.Expr, owner: exp.Expr) -> list[_Step]:
        def problem(part: exp.Expr | None) -> str | None:
            return None if part is None or self._stands_apart(part) else self._problem_in(part, owner)

        def after(part: exp.Expr, form: str) -> Callable[[], str]:
            return lambda: form.format(self.lenient(part))

        if isinstance(node, _OF_MANY_ROWS):
            return []
        if isinstance(node, exp.And | exp.Or):
            is_open = after(node.this, f"NOT (({{}}) <=> {str(isinstance(node, exp.Or)).lower()})")
            return [(problem(node.this), is_open), (problem(node.expression), None)]
        if isinstance(node, exp.Coalesce):
            return [(problem(choice), after(choice, "({}) IS NULL")) for choice in (node.this, *node.expressions)]
        if not isinstance(node, exp.Case | exp.If):
            return [(problem(part), None) for part in node.iter_expressions()]
        is_case = isinstance(node, exp.Case)
        compared = node.this if is_case else None
        steps: list[_Step] = [(problem(compared), None)]
        for branch in node.args["ifs"] if is_case else [node]:
            test, chosen = partial(self._test, compared, branch.this), problem(branch.args["true"])
            own = first_of([problem(branch.this), chosen and f"CASE WHEN {test()} THEN {chosen} END"])
            steps.append((own, partial(test, "NOT ")))
        return [*steps, (problem(node.args.get("default" if is_case else "false")), None)]

    def _test(self, compared: exp.Expr | None, test: exp.Expr, negation: str = "") -> str:
        left = f"({self.lenient(compared)}) = " if compared else ""
        return f"{negation}coalesce({left}({self.lenient(test)}), false)"


def _first_problem(steps: Sequence[_Step]) -> str | None:
    """By halves. Guarding each step with all the conditions before it would square the size of a long CASE."""
    if len(steps) <= 1:
        return steps[0][0] if steps else None
    first, later = steps[: len(steps) // 2], _first_problem(steps[len(steps) // 2 :])
    if later and (guard := " AND ".join(goes_on() for _, goes_on in first if goes_on)):
        later = verify_written(f"CASE WHEN {guard} THEN {later} END")
    return first_of([_first_problem(first), later])


def _with_operands(sql: str, operands: dict[str, str]) -> str:
    """Puts each operand in the places of its name. One that has several is computed before the rest."""
    uses = _OPERAND.findall(sql)

    def named(names: Sequence[str], given: dict[str, str]) -> str:
        if names:
            return let(given[names[0]], lambda name: named(names[1:], {**given, names[0]: name}))
        return _OPERAND.sub(lambda found: given.get(found[1], found[0]), sql)

    return named([name for name in operands if uses.count(name) > 1], operands)


def _user_of(test: exp.Expr) -> exp.Expr | None:
    user = test.parent
    while isinstance(user, exp.Paren | exp.And | exp.Or):
        user = user.parent
    return user


def _raising(value: str, problem: str, guard: str | None, is_test: bool = False) -> str:
    if is_test:
        # Sail turns a CASE of booleans into AND and OR, which compute every branch.
        return f"({_raising(f'CAST({value} AS INT)', problem, guard)} = 1)"
    is_wrong = " AND ".join(filter(None, [f"{problem} IS NOT NULL", guard]))
    return f"CASE WHEN {is_wrong} THEN raise_error({text(RAISED)} || {problem}) ELSE {value} END"


def _grouped_by(group: exp.Group) -> Iterator[exp.Expr]:
    select = group.parent
    columns = [one.unalias() for one in select.selects] if isinstance(select, exp.Select) else []
    for one in group.expressions:
        yield columns[one.to_py() - 1] if one.is_int and 0 < one.to_py() <= len(columns) else one
    if group.args.get("all"):
        yield from (column for column in columns if not column.find(exp.AggFunc, exp.Window))
