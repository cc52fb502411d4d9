"""The FROM clause: tables, subqueries, VALUES, table functions, joins and lateral views."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sql.analysis import expressions, generators, pivots, queries, selects, sorting
from dq_assets.sql.analysis.scopes import Column, Columns, Rows, Scope, UnknownColumn, only_with, shown_sql
from dq_assets.sql.errors import Invalid, Problem, Unsupported
from dq_assets.sql.functions.entries import call, spark
from dq_assets.sql.parse.pipes import PIPED
from dq_assets.sql.parse.trees import cte_of
from dq_assets.sql.typed.coercion import unified
from dq_assets.sql.typed.constructors import all_of, integer
from dq_assets.sql.typed.plans import ClauseScan, Constants, Explode, Filter, Join, Sort
from dq_assets.sql.typed.values import Ref, Value, rewritten

_AROUND = ("this", "alias", "pivots", "sample", "joins", "laterals")


def rows_of(select: exp.Select, outer: Scope) -> Rows:
    first = select.args.get("from_")
    return _continued(_item(first.this, outer) if first else Rows(Constants(), []), select, outer)


def renamed(columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    if len(names) > len(columns):
        raise Invalid(f"gives {len(names)} names to {len(columns)} column(s): {', '.join(names)}. Give each one name.")
    return [*(replace(column, name=name) for column, name in zip(columns, names, strict=False)), *columns[len(names) :]]


def constants(node: exp.Expr, outer: Scope) -> Rows:
    only_with(node, "expressions", *_AROUND, "order", "limit", "offset", "with_")
    scope = outer.within([])
    rows = [[expressions.value_of(one.unalias(), scope) for one in _cells(row)] for row in node.expressions]
    names = [f"col{at + 1}" for at in range(len(rows[0]))]
    if len({len(row) for row in rows}) > 1 or not names:
        raise Invalid("has VALUES whose rows are empty, or of several lengths. Give each the same columns.")
    columns = [unified([selects.per_row(one, "VALUES") for one in column]) for column in zip(*rows, strict=True)]
    refs = [outer.compilation.column_for(column[0]) for column in columns]
    plan = Constants([ref.name for ref in refs], list(zip(*columns, strict=True)))
    return Rows(plan, list(map(Column, names, refs)))


def _cells(row: exp.Expr) -> list[exp.Expr]:
    is_struct = [(type(one), one.name.lower()) for one in row.expressions] == [(exp.Anonymous, "struct")]
    return row.expressions[0].expressions if is_struct else row.expressions


def _continued(rows: Rows, node: exp.Expr, outer: Scope) -> Rows:
    for join in node.args.get("joins") or ():
        rows = _pivoted(_joined(rows, join, outer), join, outer)
    for lateral in node.args.get("laterals") or ():
        rows = _generated(rows, lateral, outer, bool(lateral.args.get("outer")))
    return _pivoted(rows, node, outer) if isinstance(node, exp.Select) else rows


def _item(node: exp.Expr, outer: Scope) -> Rows:
    try:
        if _is_function(node):
            return _generated(Rows(Constants(), []), node, outer, is_outer=False)
        rows = _aliased(_sampled(_own_rows(node, outer), node.args.get("sample"), outer), node)
        return _continued(_pivoted(rows, node, outer), node, outer)
    except Problem as problem:
        problem.node = problem.node or node
        raise


def _is_function(node: exp.Expr) -> bool:
    return isinstance(node, exp.Table | exp.Lateral) and isinstance(node.this, exp.Anonymous)


def _own_rows(node: exp.Expr, outer: Scope) -> Rows:
    if isinstance(node, exp.Values):
        return constants(node, outer)
    if isinstance(node, exp.Lateral):
        only_with(node, *_AROUND)
        return _item(node.this, outer)
    if isinstance(node, exp.Subquery):
        is_join = isinstance(node.this, exp.Table) or (
            isinstance(node.this, exp.Subquery | exp.Values) and node.this.alias
        )
        return _item(node.this, outer) if is_join else queries.rows_of(node, outer)
    if not (isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier) and outer.compilation.read):
        raise Unsupported(shown_sql(node))
    only_with(node, *_AROUND, "db", "catalog")
    if cte := cte_of(node):
        rows = _clause_rows(cte, node, outer)
        return replace(rows, columns=[replace(column, table=(node.name.lower(),)) for column in rows.columns])
    return outer.compilation.read(node, outer.compilation)


def _clause_rows(cte: exp.Expr, reader: exp.Expr, outer: Scope) -> Rows:
    """The reader that streams, or else the first, has its columns under their own names, and others under new ones."""
    compilation = outer.compilation
    if id(cte) not in compilation.clauses:
        raise Invalid(f'reads the WITH clause "{cte.alias}" before it is defined. Put that clause first.')
    clause, columns = compilation.clauses[id(cte)]
    clause.reads += 1
    streaming = compilation.streaming_readers.get(id(cte))
    if (reader is streaming if streaming else clause.reads == 1) and not clause.is_recursive:
        return Rows(ClauseScan(clause, dict(zip(clause.plan.columns, clause.plan.columns, strict=True))), columns)
    copies: dict[str, Value] = {}

    def copy(value: Value) -> Value | None:
        if isinstance(op := value.op, Ref) and not op.is_parameter and op.name not in copies:
            origins = op.origins and tuple(replace(origin, place=None) for origin in op.origins)
            copies[op.name] = Value(replace(op, name=compilation.new_name(), origins=origins), value.type)
            compilation.definitions[copies[op.name].name] = [value]
        return copies.get(op.name) if isinstance(op, Ref) else None

    columns = [replace(column, value=rewritten(column.value, copy)) for column in columns]
    clause.depths += [copy(clause.depth) or clause.depth] if clause.depth else []
    return Rows(ClauseScan(clause, {new.name: old for old, new in copies.items()}), columns)


def _aliased(rows: Rows, node: exp.Expr) -> Rows:
    if not node.args.get("alias") or node.alias == PIPED:
        return rows
    columns = renamed([column for column in rows.columns if not column.needs_table], node.alias_column_names)
    return replace(rows, columns=[replace(column, table=(node.alias.lower(),)) for column in columns])


def _pivoted(rows: Rows, node: exp.Expr, outer: Scope) -> Rows:
    for pivot in node.args.get("pivots") or ():
        rows = _aliased(pivots.pivoted(rows, pivot, outer), pivot)
    return rows


def _sampled(rows: Rows, sample: exp.Expr | None, outer: Scope) -> Rows:
    if sample is None:
        return rows
    if sample.args.get("seed"):
        raise Unsupported("REPEATABLE", "Filter by a hash of a key, as in pmod(xxhash64(id), 100) < 10.")
    only_with(sample, "size", "percent", "bucket_numerator", "bucket_denominator")
    given = {key: expressions.value_of(node, outer.within([])) for key, node in sample.args.items() if node}
    if "size" in given:
        return replace(rows, plan=Sort(rows.plan, limit=sorting.count_of(given["size"], "TABLESAMPLE")))
    if given.keys().isdisjoint(("percent", "bucket_numerator")):
        raise Unsupported(shown_sql(sample))
    part, whole = given.get("percent") or given["bucket_numerator"], given.get("bucket_denominator") or integer(100)
    return replace(rows, plan=Filter(rows.plan, spark("rand() * b < a", part, whole)))


def _generated(rows: Rows, node: exp.Expr, outer: Scope, is_outer: bool) -> Rows:
    only_with(node, "this", "alias", "view", "outer")
    scope, names, table = outer.within(rows.columns), node.alias_column_names, node.alias
    if node.args.get("view") and not table and not names:
        raise Invalid("has a LATERAL VIEW with no name. Add AS and a name for each of its columns.")
    (item, items), columns = generators.generated(node.this, scope, names, is_outer)
    plan = Explode(rows.plan, selects.per_row(items, "FROM"), item)
    plan_with, values = outer.compilation.extended(plan, [column.value for column in columns])
    added = [
        Column(one.name, value, (table.lower(),) * bool(table)) for one, value in zip(columns, values, strict=True)
    ]
    return Rows(plan_with, [*rows.columns, *added])


def _joined(left: Rows, join: exp.Expr, outer: Scope) -> Rows:
    only_with(join, "this", "on", "using", "side", "kind", "method", "pivots")
    kind, side, method = (join.text(key).upper() for key in ("kind", "side", "method"))
    if kind not in ("", "INNER", "OUTER", "CROSS", "SEMI", "ANTI") or method not in ("", "NATURAL"):
        raise Unsupported(shown_sql(join))
    if (kind in ("SEMI", "ANTI") and side not in ("", "LEFT")) or (kind == "OUTER" and not side):
        raise Unsupported(shown_sql(join))
    kind, on = kind if kind in ("SEMI", "ANTI") else side or "INNER", join.args.get("on")
    on = None if on == exp.true() else on
    is_keyed = bool(join.args.get("using") or method)
    if _is_function(join.this) and not is_keyed and (kind == "INNER" or (kind == "LEFT" and not on)):
        rows = _generated(left, join.this, outer, is_outer=kind == "LEFT")
        return replace(rows, plan=Filter(rows.plan, _test(on, rows.columns, outer))) if on else rows
    is_lateral = isinstance(join.this, exp.Lateral)
    right = _item(join.this, outer.within(left.columns) if is_lateral else outer)
    if is_keyed:
        return _joined_using(left, right, kind, join, outer)
    columns = [*left.columns, *right.columns]
    plan = Join(left.plan, right.plan, kind, on and _test(on, columns, outer), is_lateral)
    return Rows(plan, left.columns if kind in ("SEMI", "ANTI") else columns)


def _test(node: exp.Expr, columns: Sequence[Column], outer: Scope) -> Value:
    return selects.per_row(expressions.test_of(node, outer.within(columns)), "ON")


def _joined_using(left: Rows, right: Rows, kind: str, join: exp.Expr, outer: Scope) -> Rows:
    names = [one.name for one in join.args.get("using") or ()]
    if join.args.get("method"):
        theirs = {column.name.lower() for column in right.columns if not column.needs_table}
        names = [one.name for one in left.columns if not one.needs_table and one.name.lower() in theirs]
    pairs = [(_key(left, name), _key(right, name)) for name in names]
    test = all_of(*(call("=", ours.value, other.value) for ours, other in pairs))
    plan = Join(left.plan, right.plan, kind, test, isinstance(join.this, exp.Lateral))
    merged = (
        call("coalesce", a.value, b.value) if kind == "FULL" else (b if kind == "RIGHT" else a).value for a, b in pairs
    )
    with_keys, values = outer.compilation.extended(plan, merged)
    sides = [left] if kind in ("SEMI", "ANTI") else [left, right]
    own = [key for pair in pairs for key in pair[: len(sides)]]
    others = [column for rows in sides for column in rows.columns if not any(column is key for key in own)]
    keys = [Column(ours.name, value) for (ours, _), value in zip(pairs, values, strict=True)]
    return Rows(with_keys, [*keys, *(replace(key, needs_table=True) for key in own), *others])


def _key(rows: Rows, name: str) -> Column:
    columns = Columns(rows.columns)
    if columns.find([name]) is None:
        raise UnknownColumn(name, [column.name for column in rows.columns])
    return next(column for column in columns.by_name[name.lower()] if not column.needs_table)
