"""A derived table's body and rules, compiled against its inputs and ready to run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.catalog import Catalog, Output, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.layout import Layout, lay_out
from dq_assets.engines.normalization import Readings, normalize, written_columns
from dq_assets.engines.verdicts import Judged, judge, judge_view
from dq_assets.errors import ProjectError
from dq_assets.pipeline.commit import Input, Start
from dq_assets.pipeline.current_files import current_rows
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.missing_columns import guarding_values
from dq_assets.pipeline.sensitive_names import refuse_slips
from dq_assets.spec.columns import IDS, SOURCE_FILE
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import SYSTEM_TABLES, Project
from dq_assets.spec.rules import Unique
from dq_assets.spec.tables import Function, Kind, Query, Table
from dq_assets.sql.compiler import LINEAGE
from dq_assets.sql.lineage.computed_text import Foreign
from dq_assets.sql.lineage.streams import trace_stream
from dq_assets.sql.parse.parser import Subject, full_name, parse_query

LINEAGE_FIELDS = [*((name, pa.int64()) for name in IDS), (SOURCE_FILE, pa.string())]
SQL_MEANING = 2
"""Goes up when a release gives some query another answer, so that each materialized view is computed again."""


@dataclass(frozen=True)
class ViewPass:
    """The verdicts of a temporary view's rules."""

    judged: Judged
    in_ledger: bool
    """Whether the rows that they stop are the batch's."""
    can_hold: bool
    """Whether such a row could be replayed without repeating others."""


@dataclass(frozen=True)
class Plan:
    catalog: Catalog
    layout: Layout
    judged: Judged
    views: list[ViewPass]
    schema: pa.Schema
    """The columns of a row that is judged, and of one that is held."""
    foreign: Mapping[str, Foreign]
    output: Output
    """The body's, before any text is normalized."""

    @property
    def stored_schema(self) -> pa.Schema:
        return pa.schema([field for field in self.schema if field.name not in self.layout.unstored])


def catalog_for(start: Start, session: Session, increment: Rows | None = None) -> Catalog:
    inputs = {name: current_rows(pinned.snapshot, pinned.shown.copies) for name, pinned in start.inputs.items()}
    return Catalog(session, start.run.project, inputs, increment)


def make_plan(
    catalog: Catalog, table: Table, stored: pa.Schema | None, conventions: InferredFormats | None = None
) -> Plan:
    """Raises `ProjectError` for a mistake. A Python body is called. Without `conventions`, no row is read."""
    catalog = replace(catalog, reader=table, conventions=conventions)
    stream, by_arrival = catalog.project.streams.get(table.name), _reading_by_arrival(catalog, table)
    if isinstance(table.body, Function):
        from dq_assets.engines.duckdb.python_bodies import run_function

        output = run_function(catalog, table, stored)
    elif by_arrival:
        output = replace(by_arrival.output_of(table, streaming=True, shown=table.named_columns), streaming=False)
    else:
        output = catalog.output_of(table, streaming=stream is not None, shown=table.named_columns)
    layout = lay_out(table, output, stored, appending=table.kind is Kind.STREAMING)
    read = [name for rows in catalog.inputs.values() for name in rows.schema.names]
    refuse_slips(catalog.project, table, [*layout.schema.names, *read])
    given, output = output, _normalized(catalog, table, output, layout, conventions)
    if by_arrival:
        order = f" ORDER BY {LINEAGE[0]}" * catalog.is_local
        output = replace(output, sql=f"SELECT * FROM ({output.sql}){order}", by_arrival=True)
    if conventions and conventions.start:
        table = guarding_values(conventions.start.run, table, layout)
    judged = judge(catalog, table, output, layout, one_to_one=stream is None or stream.one_to_one)
    views = []
    for view in catalog.project.views(table.reads):
        if view.rules:
            streams = stream is not None and view.name in stream.views
            can_hold = stream is None or view.name in stream.replayable_views
            views.append(ViewPass(judge_view(catalog, view, streams), streams or stream is None, can_hold))
    schema = pa.schema([*layout.schema, *(LINEAGE_FIELDS if stream else ())])
    return Plan(catalog, layout, judged, views, schema, output.foreign, given)


def _normalized(
    catalog: Catalog, table: Table, output: Output, layout: Layout, conventions: InferredFormats | None
) -> Output:
    columns = written_columns(output, layout, catalog.project, table)
    if conventions is None or not columns:
        return normalize(output, columns, Readings({}, {column.name: {} for column in columns if column.form.formats}))
    traced = evidence = output
    source = catalog.increment
    if isinstance(table.body, Query):
        catalog = catalog if output.streaming else _reading_by_file(catalog, table)
        if catalog.increment:
            traced = output if output.streaming else catalog.output_of(table, True, table.named_columns)
            columns, source = (
                written_columns(traced, layout, catalog.project, table),
                conventions.evidence or catalog.increment,
            )
            whole = replace(catalog, increment=source)
            evidence = whole.output_of(table, True, table.named_columns, {column.position for column in columns})
    readings = conventions.read(catalog, evidence, columns, source)
    return replace(normalize(traced, columns, readings), streaming=output.streaming)


def _reading_by_file(catalog: Catalog, table: Table) -> Catalog:
    """A materialized view whose query could stream can tell which file each of its rows is from."""
    assert isinstance(table.body, Query)
    subject = Subject(table.name, None)
    try:
        source = trace_stream(parse_query(table.body.sql, subject), subject).source
    except ProjectError:
        return catalog
    name = full_name(source, catalog.project.default_schema)
    is_traced = name in catalog.project.streams or catalog.project.tables.get(name) in catalog.project.ingested_above(
        table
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
    stream = project.streams.get(table.name)
    whole = project.inputs([*stream.side_inputs, *table.parents] if stream else table.reads)
    stamps = [inputs[name].snapshot.fingerprint for name in whole if name in inputs and name not in SYSTEM_TABLES]
    copies = [one.shown.copies for one in inputs.values() if one.shown.copies]
    is_view = table.kind is Kind.MATERIALIZED
    meaning = [SQL_MEANING, *(vars(one.forms) for one in project.ingested_above(table))] if is_view else []
    return digest(project.definition(table), stamps, *copies, *meaning)
