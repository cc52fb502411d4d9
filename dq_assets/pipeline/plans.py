"""A derived table's body and rules, compiled against its inputs and ready to run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.arrival_order import ArrivalOrder
from dq_assets.engines.catalog import Catalog, Output
from dq_assets.engines.duckdb.events import period_fields
from dq_assets.engines.layout import Layout, lay_out_flows
from dq_assets.engines.normalization import Readings, normalize, written_columns
from dq_assets.engines.own_ids import with_distinct_ids, with_own_ids
from dq_assets.engines.verdicts import Judged, judge, judge_view
from dq_assets.errors import ProjectError
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.inferred_types.rules import inferred_rules
from dq_assets.pipeline.missing_columns import keeps_values_rule
from dq_assets.pipeline.sensitive_names import refuse_slips
from dq_assets.pipeline.start import Input
from dq_assets.rules.subjects import subject_of_body
from dq_assets.spec.bodies import Function, Query
from dq_assets.spec.columns import END_AT, IDS, SOURCE_FILE, START_AT
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import SYSTEM_TABLES, Project
from dq_assets.spec.rules import Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.compiler import LINEAGE
from dq_assets.sql.duckdb.quoting import duckdb_type
from dq_assets.sql.lineage.computed_text import Foreign
from dq_assets.sql.lineage.streams import trace_streams
from dq_assets.sql.parse.parser import Subject, full_name, parse_query
from dq_assets.storage.held import LABEL_FIELDS

LINEAGE_FIELDS = [*((name, pa.int64()) for name in IDS), (SOURCE_FILE, pa.string())]
SQL_MEANING = 2
"""Goes up when a release gives some query another answer, so that each materialized view is computed again."""


@dataclass(frozen=True)
class ViewPass:
    """The verdicts of a temporary view's rules."""

    name: str
    judged: Judged
    in_ledger: bool
    """Whether the rows that they stop are the batch's."""
    can_hold: bool
    """Whether such a row could be replayed without repeating others."""


@dataclass(frozen=True)
class Plan:
    """Of one flow. The plans of a batch have the same columns."""

    table: Table
    """Through that flow, with any rule that only this batch has."""
    catalog: Catalog
    layout: Layout
    judged: Judged
    views: list[ViewPass]
    schema: pa.Schema
    """The columns of a row that is judged, and of one that is held."""
    foreign: Mapping[str, Foreign]
    output: Output
    """The body's, before any text is normalized."""
    period: Sequence[pa.Field] = ()
    """The columns that a history adds."""

    @property
    def flow(self) -> str:
        return self.table.flows[0].name if self.table.flows else self.table.name

    @property
    def stored_schema(self) -> pa.Schema:
        return pa.schema([*self.layout.stored, *self.period, *list(self.schema)[len(self.layout.schema) :]])


@dataclass(frozen=True)
class FlowInput:
    """What one flow is to read."""

    table: Table
    """Through that flow."""
    catalog: Catalog
    """With the flow's new rows as its `increment`."""
    formats: InferredFormats | None = None
    """Without these, compiling reads no row."""
    columns: pa.Schema | None = None
    """Given where the body is not to run, because only held rows with these columns are judged."""
    output: Output | None = None
    """Given where it has run already."""


def make_plan(catalog: Catalog, table: Table, stored: pa.Schema | None, formats: InferredFormats | None = None) -> Plan:
    """For a table with one body."""
    return make_plans([FlowInput(table, catalog, formats)], stored)[0]


def make_plans(
    inputs: Sequence[FlowInput], stored: pa.Schema | None, order: ArrivalOrder | None = None, are_several: bool = False
) -> list[Plan]:
    """Compiles the query, the casts and the rules of each flow. Raises `ProjectError` for a mistake.

    A body in Python is called. `are_several` says that the table has, or had, more flows than one.
    """
    inputs = [replace(one, catalog=replace(one.catalog, reader=one.table, formats=one.formats)) for one in inputs]
    if stored and inputs[0].table.scd_type == 2:
        stored = pa.schema([field for field in stored if field.name not in (START_AT, END_AT)])
    outputs = [_output_of(one, stored) for one in inputs]
    layouts = lay_out_flows(
        [(one.table, output) for one, output in zip(inputs, outputs, strict=True)], stored, are_several
    )
    layouts = [replace(layout, order=order or ArrivalOrder()) for layout in layouts]
    start = next((one.formats.start for one in inputs if one.formats), None)
    guards = start and keeps_values_rule(start.run, [one.table for one in inputs], layouts, are_several)
    plans, counted = [], set[str]()
    for one, output, layout in zip(inputs, outputs, layouts, strict=True):
        rules = (*one.table.rules, *inferred_rules(one.table, layout.schema), *([guards] if guards else ()))
        plan = _plan_of(one, replace(one.table, rules=rules), output, layout)
        # A view that several flows read whole is counted once.
        plans.append(replace(plan, views=[view for view in plan.views if view.in_ledger or view.name not in counted]))
        counted.update(view.name for view in plan.views if not view.in_ledger)
    return plans


def _output_of(given: FlowInput, stored: pa.Schema | None) -> Output:
    table, catalog = given.table, given.catalog
    if given.output:
        output = given.output
    elif given.columns is not None:
        nulls = (f"CAST(NULL AS {duckdb_type(dtype)}) AS c{at}" for at, dtype in enumerate(given.columns.types))
        output = Output(f"SELECT {', '.join(nulls)} WHERE false", given.columns, False, subject_of_body(table))
    elif isinstance(table.body, Function):
        from dq_assets.engines.duckdb.python_bodies import run_function

        output = run_function(catalog, table, stored)
    elif by_arrival := _reading_by_arrival(catalog, table):
        output = by_arrival.output_of(table, streaming=True, shown=table.named_columns)
        output = replace(output, streaming=False, by_arrival=True)
    else:
        output = catalog.output_of(table, streaming=bool(table.streams), shown=table.named_columns)
    return output


def _plan_of(given: FlowInput, table: Table, output: Output, layout: Layout) -> Plan:
    catalog, stream = given.catalog, next(iter(table.streams), None)
    read = [name for rows in catalog.inputs.values() for name in rows.schema.names]
    refuse_slips(catalog.project, table, [*layout.schema.names, *read])
    cast = _normalized(catalog, table, output, layout, given.formats if given.columns is None else None)
    if output.by_arrival:
        order = f" ORDER BY {LINEAGE[0]}" if catalog.is_local else ""
        cast = replace(cast, sql=f"SELECT * FROM ({cast.sql}){order}", by_arrival=True)
    elif table.flows and not cast.streaming:
        # A sink has to know a row again in a refresh, whatever the clock then says.
        cast = with_distinct_ids(replace(cast, stamps=output.stamps)) if table.sink else with_own_ids(cast)
    judged = judge(catalog, table, cast, layout, one_to_one=stream.one_to_one if stream else not table.flows)
    fields = [*LINEAGE_FIELDS, *(LABEL_FIELDS if catalog.placement.origin_table else ())] if table.flows else []
    views = list(_view_passes(catalog, table)) if given.columns is None else []
    schema, period = pa.schema([*layout.schema, *fields]), period_fields(catalog.local, table, layout)
    return Plan(table, catalog, layout, judged, views, schema, cast.foreign, output, period)


def _view_passes(catalog: Catalog, table: Table) -> Iterator[ViewPass]:
    """Of the views with rules that the flow reads, which leaves out those in the other branches of a UNION ALL."""
    project, stream = catalog.project, next(iter(table.streams), None)
    whole = {view.name for view in project.views(stream.side_inputs)} if stream else set()
    for view in (view for view in project.views(table.reads) if view.rules):
        if stream is None:
            yield ViewPass(view.name, judge_view(catalog, view, False), not table.flows, not table.flows)
        elif (streams := view.name in stream.views) or view.name in whole:
            yield ViewPass(view.name, judge_view(catalog, view, streams), streams, view.name in stream.replayable_views)


def _normalized(
    catalog: Catalog, table: Table, output: Output, layout: Layout, formats: InferredFormats | None
) -> Output:
    columns = written_columns(output, layout, catalog.project, table)
    if formats is None or not columns:
        return normalize(output, columns, Readings({}, {column.name: {} for column in columns if column.form.formats}))
    traced = evidence = output
    source = catalog.increment
    if isinstance(table.body, Query):
        catalog = catalog if output.streaming or table.flows else _reading_by_file(catalog, table)
        if catalog.increment:
            traced = output if output.streaming else catalog.output_of(table, True, table.named_columns)
            columns, source = (
                written_columns(traced, layout, catalog.project, table),
                formats.evidence or catalog.increment,
            )
            whole = replace(catalog, increment=source)
            evidence = whole.output_of(table, True, table.named_columns, {column.position for column in columns})
    readings = formats.read(catalog, evidence, columns, source)
    return replace(normalize(traced, columns, readings), streaming=output.streaming)


def _reading_by_file(catalog: Catalog, table: Table) -> Catalog:
    """A materialized view whose query could stream can tell which file each of its rows is from."""
    assert isinstance(table.body, Query)
    subject = Subject(table.name, None)
    try:
        path, *others = trace_streams(parse_query(table.body.sql, subject), subject)
    except ProjectError:
        return catalog
    name = full_name(path.source, catalog.project.default_schema)
    source = catalog.project.tables.get(name)
    is_traced = (
        not (others or path.deduplicating) and source is not None and source.kind in (Kind.INGESTED, Kind.STREAMING)
    )
    return replace(catalog, increment=catalog.inputs[name]) if is_traced else catalog


def _reading_by_arrival(catalog: Catalog, table: Table) -> Catalog | None:
    """For a materialized view that has to know which of two rows came first, if it can and does not say so itself."""
    is_view = table.kind is Kind.MATERIALIZED and any(isinstance(rule.test, Unique) for rule in table.rules)
    if not (is_view and isinstance(table.body, Query)) or parse_query(table.body.sql, Subject("", None)).find(
        exp.Order
    ):
        return None
    return traced if (traced := _reading_by_file(catalog, table)).increment else None


def built_from(project: Project, table: Table, inputs: dict[str, Input]) -> str:
    """Changes when the same source rows might be judged otherwise.

    System tables are left out: every replay writes to them, and would make the next one due.
    """
    beside = [name for flow in table.flows for name in flow.side_inputs]
    whole = project.inputs([*beside, *table.parents] if table.flows else table.reads)
    fingerprints = [inputs[name].fingerprint for name in whole if name in inputs and name not in SYSTEM_TABLES]
    copies = [one.shown.copies for one in inputs.values() if one.shown.copies]
    is_view = table.kind is Kind.MATERIALIZED
    meaning = [SQL_MEANING, *(vars(one.forms) for one in project.ingested_above(table))] if is_view else []
    return digest(project.definition(table), fingerprints, *copies, *meaning)
