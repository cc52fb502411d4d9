"""A whole query: its WITH clauses, its set operations, and their order and limit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate

from sqlglot import exp

from dq_assets.sparksql.analysis import selects, sorting, sources
from dq_assets.sparksql.analysis.keys import canonical
from dq_assets.sparksql.analysis.scopes import Column, Rows, Scope, is_declared, only_with, shown_sql
from dq_assets.sparksql.building import case, checked, integer, string
from dq_assets.sparksql.casts import cast
from dq_assets.sparksql.coercion import as_double, common_type
from dq_assets.sparksql.datatypes import MOST_DIGITS, STRING, VOID, Type
from dq_assets.sparksql.functions.entries import spark
from dq_assets.sparksql.keywords import LEVELS
from dq_assets.sparksql.ordering import verify_orderable
from dq_assets.sparksql.plans import Clause, SetOperation, With
from dq_assets.sparksql.problems import Invalid, Problem, Unsupported
from dq_assets.sparksql.trees import cte_of
from dq_assets.sparksql.untyped import declared, origins_of, written
from dq_assets.sparksql.values import Ref, Value

MOST_ROUNDS = 100
"""Of a recursion, as in Spark."""
_AFTER = ("with_", *sorting.CLAUSES)


def rows_of(node: exp.Expr, outer: Scope) -> Rows:
    """`outer` has the columns that the query may read from around it."""
    try:
        clauses = [_clause(cte, outer) for cte in node.args["with_"].expressions] if node.args.get("with_") else []
        rows = selects.rows_of(node, outer) if isinstance(node, exp.Select) else _sorted(node, outer)
    except Problem as problem:
        problem.node = problem.node or node
        raise
    return replace(rows, plan=With(rows.plan, clauses)) if clauses else rows


def _sorted(node: exp.Expr, outer: Scope) -> Rows:
    if isinstance(node, exp.SetOperation):
        rows = _set_operation(node, outer)
    elif isinstance(node, exp.Subquery):
        only_with(node, "this", "alias", "pivots", "sample", "joins", "laterals", *_AFTER)
        rows = rows_of(node.this, outer)
    elif isinstance(node, exp.Values):
        rows = sources.constants(node, outer)
    else:
        raise Unsupported(shown_sql(node))
    scope = outer.within(rows.columns)
    keys = sorting.keys_of(node, rows.columns, scope)
    return replace(rows, plan=sorting.sorted_by(rows.plan, keys, node, scope))


def _clause(cte: exp.Expr, outer: Scope) -> Clause:
    only_with(cte, "this", "alias")
    compilation = outer.compilation
    clause = Clause(f"_dq_with{compilation.new_name()}")
    clause.is_recursive = bool(cte.parent and cte.parent.args.get("recursive")) and _reads(cte, cte)
    rows = _recursive(cte, clause, outer) if clause.is_recursive else rows_of(cte.this, outer)
    clause.plan = rows.plan
    compilation.clauses[id(cte)] = clause, sources.renamed(rows.columns, cte.alias_column_names)
    return clause


def _reads(node: exp.Expr, cte: exp.Expr) -> bool:
    return any(cte_of(table) is cte for table in node.find_all(exp.Table))


def _recursive(cte: exp.Expr, clause: Clause, outer: Scope) -> Rows:
    union, compilation = cte.this.unnest(), outer.compilation
    if not isinstance(union, exp.Union) or _reads(union.this, cte):
        raise Invalid(f'has the recursive WITH clause "{cte.alias}", which must be its first rows UNION ALL the next.')
    only_with(union, "this", "expression", "distinct")
    first = rows_of(union.this, outer)
    start = _combined(_word(union), [replace(first, columns=[*first.columns, Column("", integer(1))])], outer)
    *columns, depth = start.columns
    clause.plan, clause.depth = start.plan, depth.value
    compilation.clauses[id(cte)] = clause, sources.renamed(columns, cte.alias_column_names)
    step, clause.depth = rows_of(union.expression, outer), None
    _verify_widths(first, step)
    values = []
    for own, given in zip(columns, step.columns, strict=True):
        if common_type([own.value.type, given.value.type]) != own.value.type:
            problem = f'gives "{own.name}" as {own.value.type} and then as {given.value.type}'
            raise Invalid(f'has the recursive WITH clause "{cte.alias}", which {problem}. Cast the first.')
        values.append(cast(given.value, own.value.type))
    # Under a plain UNION, a count of rounds would make each row a new one.
    counted = [one for one in clause.depths if one.name in step.plan.columns and not union.args.get("distinct")]
    values = [checked(value, _too_deep(counted[0], cte)) for value in values] if counted else values
    values.append(spark("a + 1", counted[0]) if counted else integer(1))
    assert isinstance(start.plan, SetOperation)
    start.plan.sides = [*start.plan.sides, compilation.computed(step.plan, values)]
    return replace(start, columns=columns)


def _too_deep(depth: Value, cte: exp.Expr) -> Value:
    notes = [note for node in cte.args["alias"].walk() for note in node.comments or () if note.startswith(LEVELS)]
    most = min(int(notes[0].removeprefix(LEVELS)), 2**31 - 2) if notes else MOST_ROUNDS
    problem = f'"{cte.alias}" recurs over {most} levels. End it sooner, or give it a MAX RECURSION LEVEL'
    return case(spark("a >= b", depth, integer(most)), string(problem))


def _word(node: exp.Expr) -> str:
    return node.key.upper() + ("" if node.args.get("distinct") else " ALL")


def _set_operation(node: exp.Expr, outer: Scope) -> Rows:
    only_with(node, "this", "expression", "distinct", *_AFTER)
    sides, waiting = [], [node.expression, node.this]
    while waiting:
        side = waiting.pop()
        if type(side) is exp.Union and _word(side) == _word(node) and not any(map(side.args.get, (*_AFTER, "by_name"))):
            waiting += [side.expression, side.this]
        else:
            sides.append(rows_of(side, outer))
    return _combined(_word(node), sides, outer)


def _combined(word: str, sides: Sequence[Rows], outer: Scope) -> Rows:
    compilation, columns, given = outer.compilation, [], []
    for side in sides[1:]:
        _verify_widths(sides[0], side)
    for column, *others in zip(*(side.columns for side in sides), strict=True):
        own = [one.value for one in (column, *others)]
        is_text = all(map(is_declared, own)) or any(one.type == STRING for one in own)
        values = _alike([written(one) if is_text and is_declared(one) else one for one in own])
        if word != "UNION ALL":
            verify_orderable(values[0], f"has in its {word}")
            values = list(map(canonical, values))
        origins = [found for value in values if (found := origins_of(value)) is not None]
        merged = tuple(dict.fromkeys(replace(one, place=None) for found in origins for one in found))
        ref = Value(Ref(compilation.new_name(), origins=merged if origins else None), values[0].type)
        compilation.definitions[ref.name] = values
        keeps_type = all(is_declared(one) and one.type == own[0].type for one in own)
        columns.append((ref, Column(column.name, declared(ref, own[0].type) if keeps_type else ref)))
        given.append(values)
    computed = [compilation.computed(side.plan, values) for side, *values in zip(sides, *given, strict=True)]
    plan = SetOperation(word, computed, [ref.name for ref, _ in columns])
    return Rows(plan, [column for _, column in columns])


def _alike(values: Sequence[Value]) -> list[Value]:
    if any(value.type.is_number for value in values):
        values = [as_double(one, is_kept=True) if one.type == STRING and one.is_untyped else one for one in values]
    # Spark widens two sides at a time, and a value keeps what each of those casts does to it.
    types = list(accumulate((value.type for value in values), lambda *pair: common_type(pair)))
    steps = [(at, to) for at, to in enumerate(types) if at + 1 == len(types) or not _holds(types[at + 1], to)]
    return [reduce(cast, (to for last, to in steps if last >= at), value) for at, value in enumerate(values)]


def _holds(wide: Type, narrow: Type) -> bool:
    """Whether a cast straight to the wider gives the same as one by way of the narrower."""
    is_exact = narrow.is_decimal and narrow.precision < MOST_DIGITS
    return wide == narrow or narrow == VOID or (is_exact and wide.is_decimal)


def _verify_widths(first: Rows, other: Rows) -> None:
    if len(first.columns) != len(other.columns):
        widths = f"{len(first.columns)} and {len(other.columns)}"
        raise Invalid(f"combines queries of {widths} columns. Give each side the same columns, in the same order.")
