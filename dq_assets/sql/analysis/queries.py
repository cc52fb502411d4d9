"""A whole query: its WITH clauses, its set operations, and their order and limit."""

from dataclasses import replace

from sqlglot import exp

from dq_assets.sql.analysis import selects, set_operations, sorting, sources
from dq_assets.sql.analysis.scopes import Column, Rows, Scope, only_with, shown_sql
from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid, Problem, Unsupported
from dq_assets.sql.functions.entries import spark
from dq_assets.sql.lineage.untyped_text import is_choice
from dq_assets.sql.parse.keywords import LEVELS
from dq_assets.sql.parse.trees import cte_of
from dq_assets.sql.typed.coercion import common_type
from dq_assets.sql.typed.constructors import case, checked, integer, string
from dq_assets.sql.typed.plans import Clause, SetOperation, With
from dq_assets.sql.typed.values import Value

MOST_ROUNDS = 100
"""Of a recursion, as in Spark."""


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
        rows = set_operations.rows_of(node, outer)
    elif isinstance(node, exp.Subquery):
        only_with(node, "this", "alias", "pivots", "sample", "joins", "laterals", *set_operations.AFTER)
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
    own = [replace(one, value=one.value.args[0]) if is_choice(one.value) else one for one in first.columns]
    counting = Rows(first.plan, [*own, Column("", integer(1))])
    start = set_operations.combined(set_operations.word_of(union), [counting], outer)
    *columns, depth = start.columns
    clause.plan, clause.depth = start.plan, depth.value
    compilation.clauses[id(cte)] = clause, sources.renamed(columns, cte.alias_column_names)
    step, clause.depth = rows_of(union.expression, outer), None
    set_operations.verify_widths(first, step)
    values = []
    for column, given in zip(columns, step.columns, strict=True):
        if common_type([column.value.type, given.value.type]) != column.value.type:
            problem = f'gives "{column.name}" as {column.value.type} and then as {given.value.type}'
            raise Invalid(f'has the recursive WITH clause "{cte.alias}", which {problem}. Cast the first.')
        values.append(cast(given.value, column.value.type))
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
