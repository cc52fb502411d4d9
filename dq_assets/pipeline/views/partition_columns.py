"""Whether a materialized view's partitions can be computed apart, each from the input's rows with the same value."""

from dataclasses import dataclass, replace

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.normalization import written_columns
from dq_assets.pipeline.plans import Plan, make_plan
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.views.clock import clock_uses
from dq_assets.spec.bodies import Query
from dq_assets.spec.project import SYSTEM_TABLES, Project
from dq_assets.spec.rules import PanderaCheck, Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.lineage.partitions import is_volatile
from dq_assets.sql.parse.parser import Subject, full_name, parse_query, stored_tables


@dataclass(frozen=True)
class Partitioning:
    column: pa.Field
    """The view's."""
    source: str
    input_column: str


def partitioning_of(start: Start, catalog: Catalog, stored: pa.Schema | None) -> Partitioning | str:
    """Or why there is none, in words that follow "as". It reads no row."""
    project, table = start.run.project, start.table
    if not isinstance(table.body, Query):
        return "its body is in Python"
    plan = make_plan(replace(catalog, finds_cuts=True), table, stored)
    if obstacle := _obstacle(start, plan):
        return obstacle
    why = (
        "no partition column comes straight from an input: each is computed, or its partitions meet in a window, a "
        "LIMIT, a UNION, a ROLLUP, an outer join or a WITH clause that is read twice"
    )
    for name in map(plan.layout.spelling, table.partition_cols):
        column, position = plan.schema.field(name), plan.layout.positions[plan.layout.schema.names.index(name)]
        if position is None or not (cut := plan.output.cuts.get(plan.output.schema.names[position].lower())):
            continue
        source = start.inputs[cut.table]
        [given] = (one for one in source.snapshot.schema if one.name.lower() == cut.column)
        unique = (rule.test.columns for rule in table.rules if isinstance(rule.test, Unique))
        if given.type != column.type:
            why = f'"{name}" has another type than in {cut.table}'
        elif _times_read(project, table, cut.table) > 1 or cut.table in table.parents:
            why = f"it reads {cut.table} in more than one place"
        elif not all(name.lower() in map(str.lower, columns) for columns in unique):
            why = f'it has a unique rule without "{name}"'
        elif source.shown.copies or source.live.withdrawn or not source.snapshot.has_stored_types:
            why = "some of its files were changed or removed"
        elif not source.snapshot.is_plain:
            why = f"{cut.table} has Delta features of another writer"
        else:
            return Partitioning(column, cut.table, given.name)
    return why


def _obstacle(start: Start, plan: Plan) -> str | None:
    """What makes a row's fate depend on more than its partition, whichever column that is by."""
    project, table = start.run.project, start.table
    if clock_uses(project, table, None) or start.inputs.keys() & SYSTEM_TABLES:
        return "it reads the clock or a system table"
    bodies = (one.body for one in (table, *project.views(table.reads)))
    if any(is_volatile(parse_query(body.sql, Subject(table.name, None))) for body in bodies if isinstance(body, Query)):
        return "it uses chance"
    if plan.views:
        return "it reads a temporary view that has rules"
    if table.name in table.parents or any(isinstance(table.rules[at].test, PanderaCheck) for at in plan.judged.pending):
        return "it refers to itself, or has a check that runs in Pandera"
    if written_columns(plan.output, plan.layout, project, table):
        return "its schema reads numbers or dates from text, which goes by whole files"
    return None


def _times_read(project: Project, table: Table, source: str) -> int:
    assert isinstance(table.body, Query)
    nodes = stored_tables(parse_query(table.body.sql, Subject(table.name, None)))
    names = [full_name(node, project.default_schema) for node in nodes]
    views = [view for name in names if (view := project.tables.get(name)) and view.kind is Kind.TEMPORARY]
    return names.count(source) + sum(_times_read(project, view, source) for view in views)
