"""Refusing temporary views that stand for too much. An engine writes a view out in each place where it is read."""

from dq_assets.spec.bodies import Query
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind
from dq_assets.sql.parse import limits
from dq_assets.sql.parse.parser import Subject, full_name, parse_query, stored_tables

_FIX = "Make one of those that it reads a materialized view, which is computed once."


def verify_views(project: Project) -> None:
    """The project's tables are in order, each after those that it reads."""
    depths, reads = dict[str, int](), dict[str, int]()
    for table in project.tables.values():
        subject = Subject(f"The query of {table.name}", table.location)
        views = [name for name in table.reads if name in depths]
        if views and all(isinstance(body, Query) for body in table.bodies):
            trees = (parse_query(query.sql, subject) for query in table.queries)
            named = (full_name(one, project.default_schema) for tree in trees for one in stored_tables(tree))
            views = [name for name in named if name in depths]
        depth, count = max(map(depths.__getitem__, views), default=0), sum(map(reads.__getitem__, views))
        if depth > limits.DEEPEST_VIEWS:
            raise subject.error(
                f"reads temporary views nested over the limit of {limits.DEEPEST_VIEWS} levels.", fix=_FIX
            )
        if count > limits.MOST_VIEW_READS:
            raise subject.error(
                f"reads temporary views over the limit of {limits.MOST_VIEW_READS:,} times, with those that they read "
                "in turn.",
                fix=_FIX,
            )
        if table.kind is Kind.TEMPORARY:
            depths[table.name], reads[table.name] = depth + 1, count + 1
