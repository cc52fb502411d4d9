"""Finding a project's mistakes without writing anything, by compiling each table against empty inputs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from dq_assets.declare.input_columns import with_input_columns
from dq_assets.declare.sql.wording import in_sql_words, in_words_of
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.comparison import compared_columns
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import DataError, ProjectError
from dq_assets.pipeline.inferred_types.changes import retyped_columns
from dq_assets.pipeline.inferred_types.record import with_coming_types
from dq_assets.pipeline.ingestion import load
from dq_assets.pipeline.ingestion.columns import take_in
from dq_assets.pipeline.ingestion.counting_columns import as_counted
from dq_assets.pipeline.ingestion.readers import is_named_by
from dq_assets.pipeline.moves.own_files import as_in_lake
from dq_assets.pipeline.plans import LINEAGE_FIELDS, FlowInput, make_plans
from dq_assets.pipeline.rules.constraints import as_stored, binding_notes
from dq_assets.pipeline.rules.notes import new_rule_notes
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.sensitive_names import absence_notes, refuse_slips, refuse_unproven_partitions
from dq_assets.pipeline.sinks.sending import verify_sink
from dq_assets.pipeline.validation.outlines import Outline, checked, outline_of
from dq_assets.rules.conditions import compile_condition
from dq_assets.rules.constraints import constraint_text
from dq_assets.rules.subjects import subject_of
from dq_assets.sources.base import Context, Delivery, Original, without_quoted_rows
from dq_assets.sources.paths import source_of
from dq_assets.spec.columns import END_AT, SNAPSHOT_VERSION, SOURCE_FILE, START_AT
from dq_assets.spec.rules import Check, Condition, Constraint, PanderaUnique, References, Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import union
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.storage.held import LABEL_FIELDS, quarantine_schema
from dq_assets.storage.system_tables import SCHEMAS

if TYPE_CHECKING:
    from dq_assets.pipeline.validation.cluster_trials import Trials


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """The tables of which only a run can show that their bodies fit their inputs."""
    coming: dict[str, Sequence[Delivery]] = field(default_factory=dict)
    """What each ingested table would load."""
    rebuilt: set[str] = field(default_factory=set)
    """The tables that their next update builds from nothing, because of inferred types."""


def validate(
    run: Run,
    tests: Mapping[Check, Callable[[pa.Schema], object]] | None = None,
    further: Callable[[Mapping[str, pa.Schema], Findings], None] | None = None,
    on_clusters: bool = True,
) -> Findings:
    """Each of the `tests` gets the columns of its query, and may raise. `further` gets those of each table.

    Unless `on_clusters`, each table is compiled for DuckDB alone, which gives the same columns.
    """
    schemas, outlines = dict(SCHEMAS), dict[str, Outline]()
    project, findings = (
        with_input_columns(run.project, schemas.get, schemas.__len__),
        Findings(warnings=list(run.project.warnings)),
    )

    def known(reads: tuple[str, ...]) -> dict[str, Outline]:
        exact = {name: Outline.of(schemas[name]) for name in reads if name in schemas}
        return {name: outlines.get(name, Outline()) for name in reads} | exact

    def catalog(session: Session, reads: tuple[str, ...], parents: tuple[str, ...] = ()) -> Catalog | None:
        if any(name not in schemas for name in project.inputs(reads)):
            return None
        known = [name for name in project.inputs([*reads, *parents]) if name in schemas]
        inputs = {name: Rows.in_memory(schemas[name].empty_table()) for name in known}
        return Catalog(session, project, inputs)

    with Session.of(project) as session, ExitStack() as stack:
        trials = None
        if on_clusters and any(map(project.cluster_of, project.tables.values())):
            from dq_assets.pipeline.validation.cluster_trials import Trials

            trials = stack.enter_context(Trials())
        for table in project.tables.values():
            ready = [catalog(session, one.queried, one.only_parents) for one in table.by_flow]
            try:
                schema = _schema_of(run, table, ready, findings, trials)
                if table.sink and schema is not None:
                    verify_sink(run, table, schema)
                is_tried = all(ready) and not table.has_function
                if table.kind is not Kind.INGESTED and not is_tried:
                    findings.unchecked.append(table.name)
                    own = [outline_of(project, one, known(one.queried), len(table.flows) > 1) for one in table.by_flow]
                    outlines[table.name] = Outline() if own[1:] else own[0]
                elif schema is not None:
                    outlines[table.name] = Outline.of(schema)
            except (ProjectError, DataError) as error:
                (findings.errors if isinstance(error, ProjectError) else findings.warnings).append(str(error))
                continue
            if schema is not None and table.kind is not Kind.TEMPORARY:
                schemas |= {table.name: schema, table.quarantine_name: quarantine_schema(schema)}
        for check in project.queries:
            try:
                if of_check := catalog(session, check.reads):
                    output = of_check.query(check.sql, Subject(check.title, check.location))
                    if tests and check in tests:
                        tests[check](output.schema)
                else:
                    subject = Subject(check.title, check.location)
                    checked(parse_query(check.sql, subject), subject, project, known(check.reads))
            except ProjectError as error:
                findings.errors.append(str(error))
    for table in map(project.tables.__getitem__, findings.unchecked):
        if not (table.has_function and table.name in schemas):
            findings.warnings.append(f"{table.location}: the columns of {table.name} are checked when it first runs.")
    if further:
        further(schemas, findings)
    findings.errors = list(dict.fromkeys(in_sql_words(project.masked(error)) for error in findings.errors))
    findings.warnings = list(map(project.masked, findings.warnings))
    return findings


def _schema_of(
    run: Run, table: Table, catalogs: Sequence[Catalog | None], findings: Findings, trials: "Trials | None"
) -> pa.Schema | None:
    """The columns that the table would have after its next update, where that can be known."""
    in_lake = as_in_lake(run, table)
    state, snapshot = run.lake.state(in_lake.name), run.lake.open(in_lake.name)
    checkpoint = state.checkpoint
    stored = snapshot.schema if snapshot and checkpoint.batch else None
    if trials and (address := run.project.cluster_of(table)):
        from dq_assets.engines.spark.refusals import refuse_on_cluster

        refuse_on_cluster(run.project, table, address)
    # Until its inputs have their columns, a proof may fail that will then hold.
    if table.partition_cols and all(map(run.lake.columns.of, run.project.inputs(table.queried))):
        refuse_unproven_partitions(run.project, table)
    if table.kind is Kind.INGESTED:
        context = Context.of(run.project, run.lake, in_lake, snapshot, state)
        if table.copying and (catalog := catalogs[0]):
            context = replace(context, original=Original(catalog.inputs[table.reads[0]], "no rows"))
        deliveries = source_of(table).preview(context)
        if snapshot and stored:
            is_named = partial(is_named_by, run.project, [table.name])
            stored = as_counted(run.lake, in_lake, snapshot, checkpoint, is_named).schema
        intake = take_in(table, stored, deliveries.new, context.recalled_columns)
        findings.coming[table.name] = intake.deliveries
        shown = without_quoted_rows if run.project.sensitive_in(table) else str
        refusals = [
            f"{file.name} will be refused: {shown(why)}"
            for file, why in {**deliveries.refused, **intake.refused}.items()
        ]
        notes = [*deliveries.notes, *deliveries.remarks(), *(skip.message for skip in deliveries.skipped), *refusals]
        refuse_slips(run.project, table, intake.schema.names)
        notes += absence_notes(table, intake.schema.names) if len(intake.schema) else []
        findings.warnings += [f"{table.location}: {table.name}: {in_words_of(table, note)}" for note in notes]
        named = pa.schema([field for field in stored or () if field.name.lower() in context.recalled_columns])
        own = union(intake.schema, named)
        versions = intake.versions or [field for field in stored or () if field.name == SNAPSHOT_VERSION]
        return pa.schema([*own, *load.PROVENANCE, *versions]) if len(own) else None
    if snapshot and stored:
        notes = [*binding_notes(run.project, table, snapshot), *new_rule_notes(run.project, table, state)]
        findings.warnings += [f"{table.location}: {table.name}: {note}" for note in notes]
    if table.kind is Kind.TEMPORARY and (catalog := catalogs[0]):
        output = catalog.output_of(table, streaming=False)
        for rule in table.rules:
            catalog.condition(rule, table.name, output.schema)
        return output.schema
    if table.inference and (catalog := catalogs[0]):
        source = table.streams[0].source
        table = with_coming_types(run, catalog.session, table, catalog.inputs[source].schema, findings.coming[source])
        if snapshot and stored and (why := retyped_columns(table, snapshot, catalog.inputs[source].schema)):
            keep = "" if checkpoint.inferred.columns else " To keep its text, set inferColumnTypes to false first."
            findings.warnings.append(f"{table.location}: {table.name} will be built again, as {why}.{keep}")
            findings.rebuilt.add(table.name)
    sources = {stream.source for stream in table.streams}
    if checkpoint.shape.kind == Kind.INGESTED or sources & findings.rebuilt or (table.inference and not stored):
        findings.rebuilt.add(table.name)
    if table.name in findings.rebuilt:
        stored = None
    inputs = [
        FlowInput(one, replace(catalog, increment=catalog.inputs[one.streams[0].source] if one.streams else None))
        for one, catalog in zip(table.by_flow, catalogs, strict=True)
        if catalog and not one.has_function
    ]
    if len(inputs) == len(catalogs):
        are_several = len(table.flows) > 1 or len(checkpoint.flows) > 1
        plans = make_plans(inputs, snapshot.schema_in_use if snapshot and stored else None, None, are_several)
        if trials and run.project.cluster_of(table):
            notes = trials.try_table(inputs, as_stored(run.project, table, snapshot), snapshot if stored else None)
            findings.warnings += [f"{table.location}: {table.name}: {note}" for note in notes]
        return union(plans[0].stored_schema, LABEL_FIELDS) if are_several else plans[0].stored_schema
    return _declared_schema(table, stored, run.project.timezone)


def _declared_schema(table: Table, stored: pa.Schema | None, timezone: str) -> pa.Schema | None:
    """For a table whose body cannot be tried: a Python one, or one whose inputs have no columns yet."""
    if table.columns is None or table.on_new_columns in ("add", "rescue"):
        return stored
    own = [pa.field(column.name, column.dtype or pa.string()) for column in table.columns]
    visible = pa.schema([*own, *([(SOURCE_FILE, pa.string())] if all(f.name != SOURCE_FILE for f in own) else [])])
    unstored = {name.lower() for name in table.unstored}
    visible = union(
        visible, pa.schema([(name, pa.string()) for name in sorted(unstored - {f.name.lower() for f in own})])
    )
    own = [field for field in own if field.name.lower() not in unstored]
    for rule in table.rules:
        subject = subject_of(rule, table.name)
        if isinstance(rule.test, Condition):
            compile_condition(rule.test.sql, visible, subject)
        if isinstance(rule.test, Constraint) and all(column.dtype is not None for column in table.columns):
            constraint_text(rule.test.sql, pa.schema(own), timezone, subject)
        if isinstance(rule.test, Unique | References) and not isinstance(rule.test, PanderaUnique):
            compared_columns(rule.test.columns, visible, subject)
    if table.scd_type == 2:
        # Only a plan tells the type of the period. Until there is one, the table's outline has those columns.
        if stored is None or START_AT not in stored.names:
            return None
        own += [stored.field(START_AT), stored.field(END_AT)]
    lineage = LINEAGE_FIELDS if table.kind is Kind.STREAMING else []
    return pa.schema([*(field for field in own if not lineage or field.name != SOURCE_FILE), *lineage])
