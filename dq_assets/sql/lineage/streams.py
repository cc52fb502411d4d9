"""The paths by which new rows go from a query's sources to its output: one for each branch of a UNION ALL."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from sqlglot import exp

from dq_assets.errors import ProjectError
from dq_assets.sql.functions import is_call
from dq_assets.sql.lineage.duplicates import drops_duplicates
from dq_assets.sql.parse.parser import STREAM_MARK, Subject, cte_of, stored_tables
from dq_assets.sql.parse.trees import branches_of

_MOST_BRANCHES = 100
_NEEDS_ALL_ROWS = {
    "group": "GROUP BY",
    "having": "HAVING",
    "distinct": "DISTINCT",
    "limit": "LIMIT",
    "offset": "OFFSET",
    "qualify": "QUALIFY",
    "sample": "TABLESAMPLE",
}


class NeedsAllRows(ProjectError):
    """A query would be wrong on new rows alone. If it is to stream, it has to be recomputed."""


@dataclass(frozen=True)
class StreamPath:
    steps: tuple[tuple[exp.Select, exp.Expr], ...]
    """Each SELECT from the outermost in, with the item of its FROM clause that streams."""
    source: exp.Table
    branches: tuple[exp.Expr, ...]
    """The branch that it takes of each UNION ALL on its way."""
    side_inputs: tuple[exp.Table, ...]
    """The tables that are read whole, leaving aside those of the other branches."""

    @property
    def outline(self) -> list[str]:
        """What its own branch says, however that is laid out, and wherever it stands in a UNION ALL."""
        own = self.branches[-1].unnest() if self.branches else self.steps[0][0]
        return [f"{node.key} {node.name.lower()}" for node in own.walk(bfs=False)]

    @property
    def one_to_one(self) -> bool:
        return not any(_multiplies(select) for select, _ in self.steps)

    @property
    def deduplicating(self) -> exp.Select | None:
        """The step that drops duplicates. A path has one at most."""
        return next((select for select, _ in self.steps if drops_duplicates(select)), None)

    @property
    def filters(self) -> bool:
        return self.needs_partners or any(select.args.get("where") for select, _ in self.steps)

    @property
    def needs_partners(self) -> bool:
        """Whether a row is left out for want of a row in another table, or because of one."""
        is_filtered = False
        for select, _ in self.steps:
            joins = [join for join in _joins(select) if not _generates(join.this)]
            if any(not join.side or join.kind in ("SEMI", "ANTI") for join in joins):
                return True
            if is_filtered and (joins or any(column.find(exp.Select) for column in select.expressions)):
                return True
            # A name that is not qualified may be the partner's, or stand for a value that was looked up.
            partners = {name for join in joins for name in (join.this.alias_or_name.lower(), "")}
            is_filtered |= bool(select.args.get("where"))
            where = select.args.get("where") or exp.true()
            if where.find(exp.Select) or any(column.table.lower() in partners for column in where.find_all(exp.Column)):
                return True
        return False


def trace_streams(tree: exp.Query, subject: Subject) -> list[StreamPath]:
    """Follows each stream, and refuses a query that would be wrong on new rows alone."""
    marked = [table for table in stored_tables(tree) if table.meta.get(STREAM_MARK)]
    holders = {node for table in marked for node in _holders(table, tree)} if marked else None
    paths = list(islice(_Tracer(tree, holders, subject).follow(tree, (), (), ()), _MOST_BRANCHES + 1))
    if len(paths) > _MOST_BRANCHES:
        raise subject.error(
            f"streams over the limit of {_MOST_BRANCHES} branches.", fix="Split it into several tables."
        )
    if unread := [table for table in marked if all(path.source is not table for path in paths)]:
        raise wrong_on_increments(subject, f"a second stream, {unread[0].name}")
    return paths


def revising_step(tree: exp.Query) -> str | None:
    """The first step by which more rows in the query's inputs may take away a row that it gave."""
    for node in tree.walk():
        if node.args.get("group") or is_call(node, "aggregate", "session") or isinstance(node, exp.Pivot):
            return "an aggregate"
        if isinstance(node, exp.Join) and (node.side or node.kind == "ANTI"):
            return f"a {node.side or node.kind} JOIN"
        if isinstance(node, exp.Window):
            return "a window function, or a step that drops duplicates"
        if isinstance(node, exp.Except | exp.Limit | exp.Offset | exp.TableSample):
            return node.key.upper()
        if isinstance(node, exp.Select) and isinstance(node.find_ancestor(exp.From, exp.CTE, exp.Select), exp.Select):
            join = node.find_ancestor(exp.Join, exp.Select)
            if not (isinstance(join, exp.Join) and any(one is node for one in join.this.walk())):
                return "a subquery"
    return None


@dataclass(frozen=True)
class _Tracer:
    tree: exp.Query
    holders: set[int] | None
    """The nodes that have a table marked STREAM in them, if any is."""
    subject: Subject

    def follow(
        self,
        node: exp.Expr,
        steps: tuple[tuple[exp.Select, exp.Expr], ...],
        taken: tuple[exp.Expr, ...],
        skipped: tuple[exp.Expr, ...],
    ) -> Iterator[StreamPath]:
        subject = self.subject
        while True:
            while isinstance(node, exp.Subquery):
                _refuse_clauses(node, subject)
                node = node.this
            if isinstance(node, exp.SetOperation):
                branches = self._branches(node)
                if any(drops_duplicates(select) for select, _ in steps):
                    raise wrong_on_increments(subject, "DISTINCT or QUALIFY over a UNION ALL")
                for branch in branches:
                    others = (one for one in branches if one is not branch)
                    yield from self.follow(branch, steps, (*taken, branch), (*skipped, *others))
                return
            if not isinstance(node, exp.Select) or not node.args.get("from_"):
                raise subject.error(
                    "reads no table, so it has no new rows to stream.", fix="Use @dq.materialized_view."
                )
            item = _streaming_item(node, self.holders, subject)
            _refuse_whole_table_work(node, item, subject)
            steps += ((node, item),)
            _refuse_before_deduplicating([select for select, _ in steps], item, subject)
            if isinstance(item, exp.Table) and (cte := cte_of(item)):
                if sum(cte_of(table) is cte for table in self._tables_read(skipped)) > 1:
                    error = subject.error(
                        f'reads the WITH clause "{cte.alias}" more than once, and it holds only the new rows.', item
                    )
                    raise NeedsAllRows(error.message, error.location, fix="Read the table itself in the other places.")
                node = cte.this
            elif isinstance(item, exp.Table) and isinstance(item.this, exp.Identifier):
                read = set(map(id, self._tables_read(skipped))) - {id(item)}
                yield StreamPath(steps, item, taken, tuple(one for one in stored_tables(self.tree) if id(one) in read))
                return
            else:
                node = item

    def _branches(self, node: exp.SetOperation) -> list[exp.Expr]:
        if not isinstance(node, exp.Union) or node.args.get("distinct"):
            raise wrong_on_increments(self.subject, node.key.upper())
        _refuse_clauses(node, self.subject)
        if isinstance(cte := node.find_ancestor(exp.CTE), exp.CTE) and any(
            cte_of(table) is cte for table in node.find_all(exp.Table)
        ):
            raise wrong_on_increments(self.subject, "a recursive WITH clause")
        branches = branches_of(node)
        if self.holders and (unmarked := [one for one in branches if id(one) not in self.holders]):
            raise self.subject.error(
                "has a branch of UNION ALL with no STREAM, whose rows every batch would add again.",
                unmarked[0].find(exp.Table),
                fix="Mark its table too, or give it a flow of its own that runs once.",
            )
        return branches

    def _tables_read(self, skipped: tuple[exp.Expr, ...]) -> Iterator[exp.Table]:
        """Outside these branches, and outside the WITH clauses that only they read."""
        unread, waiting = set(map(id, skipped)), list[exp.Expr]([self.tree])
        while waiting:
            for node in waiting.pop().walk(prune=lambda one: id(one) in unread or isinstance(one, exp.With)):
                if isinstance(node, exp.Table):
                    yield node
                    if (cte := cte_of(node)) and id(cte) not in unread:
                        unread.add(id(cte))
                        waiting.append(cte.this)


def _joins(select: exp.Select) -> list[exp.Join]:
    """In a query that begins with FROM, they belong to its first table."""
    return [*(select.args["from_"].this.args.get("joins") or ()), *(select.args.get("joins") or ())]


def _streaming_item(select: exp.Select, holders: set[int] | None, subject: Subject) -> exp.Expr:
    items: list[exp.Expr] = [select.args["from_"].this, *(join.this for join in _joins(select))]
    if holders is None:
        return items[0]
    for item in items:
        if id(item) in holders:
            return item
    raise subject.error("has STREAM inside a condition or a column.", fix="Put it on a table of the FROM clause.")


def _holders(marked: exp.Table, tree: exp.Expr) -> set[int]:
    """The ids of the nodes that have the table in them, or in a WITH clause that they read."""
    readers = defaultdict(list)
    for table in tree.find_all(exp.Table):
        readers[id(cte_of(table))].append(table)
    found: set[int] = set()
    waiting: list[exp.Expr] = [marked]
    while waiting:
        if id(node := waiting.pop()) not in found:
            found.add(id(node))
            waiting += [*readers[id(node)], *filter(None, [node.parent])]
    return found


def _refuse_clauses(query: exp.Expr, subject: Subject) -> None:
    for clause, words in _NEEDS_ALL_ROWS.items():
        if query.args.get(clause) and not (clause in ("distinct", "qualify") and drops_duplicates(query)):
            raise wrong_on_increments(subject, words)


def _refuse_before_deduplicating(selects: list[exp.Select], item: exp.Expr, subject: Subject) -> None:
    """For the last of the steps so far. Only the source itself may decide whether a source row is a duplicate."""
    last, deduplicating = selects[-1], sum(map(drops_duplicates, selects))
    own = last.walk(prune=lambda node: node is item or isinstance(node, exp.With))
    has_subquery = any(isinstance(node, exp.Query) and node is not last and node is not item for node in own)
    if deduplicating > 1 or (deduplicating and (_multiplies(last) or has_subquery)):
        raise wrong_on_increments(subject, "DISTINCT or QUALIFY over a join, an explode, a subquery or another")


def _multiplies(select: exp.Select) -> bool:
    return bool(_joins(select) or select.args.get("laterals") or _calls(select, "generator"))


def _refuse_whole_table_work(select: exp.Select, item: exp.Expr, subject: Subject) -> None:
    _refuse_clauses(select, subject)
    if _calls(select, "session"):
        raise wrong_on_increments(subject, "session_window")
    if any(isinstance(node, exp.Window) for node in _own(select)):
        raise wrong_on_increments(subject, "a window function")
    if _calls(select, "aggregate"):
        raise wrong_on_increments(subject, "an aggregate")
    if any(node.args.get("pivots") for node in (select, item, *(_joins(select)))) or item.args.get("sample"):
        raise wrong_on_increments(subject, "PIVOT, UNPIVOT or TABLESAMPLE")
    reached = select.args["from_"].this is item
    for join in _joins(select):
        pads_stream = join.side == "FULL" or (reached and join.side == "RIGHT")
        if pads_stream or (join.this is item and (join.side == "LEFT" or join.kind in ("SEMI", "ANTI"))):
            raise wrong_on_increments(subject, f"a {join.side or join.kind} JOIN that keeps the other table's rows")
        reached = reached or join.this is item


def _own(select: exp.Select) -> Iterator[exp.Expr]:
    """The parts of the SELECT's own columns and order, and not those of a subquery."""
    for column in filter(None, [*select.expressions, select.args.get("order")]):
        yield from column.walk(prune=lambda node: isinstance(node, exp.Query))


def _calls(select: exp.Select, kind: str) -> bool:
    return any(is_call(node, kind) for node in _own(select))


def _generates(item: exp.Expr) -> bool:
    return isinstance(item, exp.Table | exp.Lateral) and isinstance(item.this, exp.Anonymous)


def wrong_on_increments(subject: Subject, what: str) -> Exception:
    return NeedsAllRows(
        f"{subject.label} uses {what}, which is wrong when only new rows are read.",
        subject.location,
        fix="Declare it with @dq.materialized_view, which reads its inputs whole, or mark its source with STREAM(...) "
        "to have it recomputed.",
    )
