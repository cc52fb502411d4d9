"""One SELECT, as steps in the order in which Spark takes them."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sql.analysis import (
    duplicates,
    expressions,
    generators,
    grouping,
    sorting,
    sources,
    stars,
    subqueries,
    windows,
)
from dq_assets.sql.analysis.scopes import SORTING, Column, Compilation, Rows, Scope, only_with
from dq_assets.sql.documents.json_paths import colon_steps
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions import is_call
from dq_assets.sql.lineage.duplicates import keeps_first
from dq_assets.sql.parse.dialect import as_written
from dq_assets.sql.parse.pipes import PIPED
from dq_assets.sql.typed.constructors import SAME, checked, null, sql
from dq_assets.sql.typed.datatypes import VOID
from dq_assets.sql.typed.plans import Explode, Extend, Filter, Named, Plan, With
from dq_assets.sql.typed.values import HAS_AGGREGATE, HAS_WINDOW, Checked, Dual, Over, Ref, Shared, Value, rewritten

_CLAUSES = ("with_", "expressions", "from_", "joins", "laterals", "where", "group", "having", "windows", "qualify")


def rows_of(select: exp.Select, outer: Scope) -> Rows:
    only_with(select, *_CLAUSES, "distinct", "pivots", *SORTING)
    compilation, source = outer.compilation, sources.rows_of(select, outer)
    named = {window.name.lower(): window for window in select.args.get("windows") or ()}
    scope, windowed = generators.with_time_windows(select, replace(outer.within(source.columns), windows=named))
    columns, late, scope = _selected(select, scope)
    plan = source.plan
    if where := select.args.get("where"):
        test = expressions.test_of(where.this, _for_where(scope))
        plan = Filter(plan, per_row(subqueries.with_outer_aggregates(test, plan, outer), "WHERE"))
    group = grouping.clause_of(select, columns, scope)
    compilation.group_keys += group.values if group else ()
    plan = windowed(plan, group.values if group else ())
    having = _tests(select.args.get("having"), grouping.for_having(scope, columns, group))
    qualify = _tests(select.args.get("qualify"), grouping.for_qualify(scope, columns))
    keys = sorting.keys_of(select, columns, scope)
    parts = [[one.value for one in columns], [key for key, _ in keys], [items for _, items in late], having, qualify]
    if group or having or any(value.traits & HAS_AGGREGATE for part in parts for value in part):
        plan, parts = grouping.grouped(plan, group or grouping.Keys([]), parts, scope)
    values, sort, arrays, having, qualify = parts
    if windows.has_window(having):
        raise Invalid("has a window function in HAVING. Use QUALIFY.")
    plan = Filter(plan, having[0]) if having else plan
    plan = _exploded(plan, list(zip((item for item, _ in late), arrays, strict=True)), compilation)
    if select is compilation.deduplicating:
        compilation.keyed, qualify = _keyed(plan, duplicates.keys_of(values, qualify), compilation), []
    elif keeps_first(select):
        qualify = [duplicates.by_arrival(qualify[0], plan, values, compilation)]
    plan, (values, sort, qualify) = staged(plan, [values, sort, qualify], compilation)
    plan = Filter(plan, qualify[0]) if qualify else plan
    if (distinct := select.args.get("distinct")) and select is not compilation.deduplicating:
        only_with(distinct)
        plan, (values, sort) = grouping.grouped(plan, grouping.Keys(values), [values, sort], scope, "SELECT DISTINCT")
    plan, computed = _as_columns(plan, values, compilation)
    done = dict(zip(values, computed, strict=True))
    plan = sorting.sorted_by(
        plan, [(done.get(key, key), way) for key, (_, way) in zip(sort, keys, strict=True)], select, scope
    )
    # In a pipe, the next step still sees the aliases of the tables.
    is_piped = select.parent is not None and select.parent.alias == PIPED and select.expressions[0].is_star
    pairs = zip(columns, computed, strict=True)
    return Rows(plan, [Column(column.name, value, column.table if is_piped else ()) for column, value in pairs])


def _keyed(plan: Plan, keys: Sequence[Value], compilation: Compilation) -> Rows:
    """As a query by itself, which needs the WITH clauses around it."""
    plan, [keys] = staged(plan, [keys], compilation)
    clauses = [clause for clause, _ in compilation.clauses.values()]
    return Rows(With(plan, clauses), [Column(f"key {at}", key) for at, key in enumerate(keys)])


def _as_columns(plan: Plan, values: Sequence[Value], compilation: Compilation) -> tuple[Plan, list[Value]]:
    """An outer column is copied, for a join to make NULL. What only raises stays so, as no one reads a VOID."""
    own = set(plan.columns)

    def only_raises(value: Value) -> bool:
        return value.type == VOID and isinstance(value.op, Checked)

    def kept(value: Value) -> Value:
        if isinstance(value.op, Ref) and value.name not in own:
            return sql(value.type, "a", value, cluster=SAME, is_typed=True)
        return value.args[1] if only_raises(value) else value

    plan, columns = compilation.extended(plan, map(kept, values))
    return plan, [
        checked(null(VOID), new) if only_raises(old) else new for old, new in zip(values, columns, strict=True)
    ]


def per_row(value: Value, clause: str) -> Value:
    if value.traits & HAS_AGGREGATE or windows.has_window([value]):
        raise Invalid(f"has an aggregate or a window function in {clause}. Use HAVING, QUALIFY or a subquery.")
    return value


def _tests(clause: exp.Expr | None, scope: Scope) -> list[Value]:
    return [expressions.test_of(clause.this, scope)] if clause else []


def _for_where(scope: Scope) -> Scope:
    """WHERE may use an alias, which Spark does not allow, unless an outer query has a column of that name."""
    return replace(scope, aliases={}) if scope.outer and scope.outer.columns.listed else scope


def _selected(select: exp.Select, scope: Scope) -> tuple[list[Column], list[Named], Scope]:
    """Its columns, the item and the array of each generator among them, and the scope with their aliases."""
    columns, generated, aliases = list[Column](), list[Named](), dict[str, Value | None]()
    scope = replace(scope, aliases=aliases)
    mentioned = {part.name.lower() for item in select.expressions for part in _names_in(item)}
    for item in select.expressions:
        node = item.this if isinstance(item, exp.Alias | exp.Aliases) else item
        names = _aliases_of(item)
        if stars.is_star(item):
            columns += stars.expanded(item, scope)
            continue
        if is_call(node, "generator") and node not in scope.known:
            step, added = generators.generated(node, scope, names)
            generated.append(step)
        elif isinstance(item, exp.Aliases):
            raise Invalid(f'gives several names to "{as_written(node)}", which is one column. Give it one.')
        else:
            value = expressions.value_of(node if names else item, scope)
            name = names[0] if names else _name_of(item, scope)
            is_read_again = name.lower() in mentioned and name.lower() not in scope.columns.by_name
            if names and is_read_again and value.is_heavy and not isinstance(value.op, Dual):
                value = Value(Shared(scope.compilation.new_name()), value.type, [value])
            added = [Column(name, value)]
        columns += added
        for column in added if names else ():
            aliases[column.name.lower()] = None if column.name.lower() in aliases else column.value
    if not columns:
        raise Invalid("has a SELECT with no columns. Name some.")
    return columns, generated, scope


def _aliases_of(item: exp.Expr) -> list[str]:
    if isinstance(item, exp.Aliases):
        return [one.name for one in item.aliases]
    return [item.alias] if isinstance(item, exp.Alias | exp.Subquery) and item.alias else []


def _names_in(node: exp.Expr) -> list[exp.Expr]:
    return [part for column in node.find_all(exp.Column) for part in column.iter_expressions()]


def _name_of(item: exp.Expr, scope: Scope) -> str:
    """A column keeps the spelling that its table has, and `a:b.c` is `c`. Anything else is named as it is written."""
    if item in scope.known:
        return item.name.lower()
    inner = item
    while isinstance(inner, exp.Cast | exp.Paren):
        inner = inner.this
    if isinstance(inner, exp.Slice) and (
        keys := [one for one in colon_steps(inner.expression.name) or () if isinstance(one, str)]
    ):
        return str(keys[-1])
    if not (name := item.output_name) or name == "*" or isinstance(inner, exp.Subquery | exp.Anonymous | exp.Window):
        return as_written(item)
    return next((column.name for column in scope.columns.by_name.get(name.lower(), ())), name)


def _exploded(plan: Plan, steps: Sequence[Named], compilation: Compilation) -> Plan:
    for item, items in steps:
        plan, [[items]] = staged(plan, [[items]], compilation)
        plan = Explode(plan, items, item)
    return plan


def staged(plan: Plan, parts: Sequence[Sequence[Value]], compilation: Compilation) -> tuple[Plan, list[list[Value]]]:
    """Makes a column of each window function and each shared value, after those that it uses."""
    stages: list[list[Named]] = []
    refs: dict[Value, Value] = {}
    stage_of: dict[str, int] = {}

    def lift(value: Value) -> Value | None:
        if not value.traits & HAS_WINDOW:
            return value
        if not isinstance(value.op, Over | Shared):
            return None
        if value not in refs:
            args = [rewritten(arg, lift) for arg in value.args]
            own = args[0] if isinstance(value.op, Shared) else value.with_args(args)
            stage = max((stage_of.get(column.name, -1) for column in own.columns()), default=-1) + 1
            refs[value] = compilation.column_for(own)
            stages.extend([] for _ in range(len(stages), stage + 1))
            stages[stage].append((refs[value], own))
            stage_of[refs[value].name] = stage
        return refs[value]

    lifted = [[rewritten(value, lift) for value in part] for part in parts]
    for added in stages:
        plan = Extend(plan, added)
    return plan, lifted
