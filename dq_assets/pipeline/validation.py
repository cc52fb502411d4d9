"""Finding a project's mistakes without writing anything, by compiling each table against empty inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from dq_assets.declare.sql.wording import in_sql_words, in_words_of
from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.comparison import compared_columns
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import DataError, ProjectError
from dq_assets.pipeline import loading
from dq_assets.pipeline.constraints import as_stored, binding_notes
from dq_assets.pipeline.engines import Trials
from dq_assets.pipeline.intake import take_in
from dq_assets.pipeline.outlines import Outline, checked, outline_of
from dq_assets.pipeline.plans import LINEAGE_FIELDS, make_plan
from dq_assets.pipeline.rule_notes import new_rule_notes
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.sensitive_names import absence_notes, refuse_slips, refuse_unproven_partitions
from dq_assets.rules.conditions import compile_condition
from dq_assets.rules.constraints import constraint_text
from dq_assets.rules.subjects import subject_of
from dq_assets.sources.arrivals import without_quoted_rows
from dq_assets.sources.files.deduplication.files import find_arrivals
from dq_assets.sources.history import History, read_history
from dq_assets.spec.columns import SOURCE_FILE
from dq_assets.spec.rules import Check, Condition, Constraint, PanderaUnique, References, Unique
from dq_assets.spec.tables import Function, Kind, Table
from dq_assets.spec.types import union
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.storage.held import quarantine_schema
from dq_assets.storage.system_tables import SCHEMAS


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """The tables of which only a run can show that their bodies fit their inputs."""


def validate(
    run: Run,
    tests: Mapping[Check, Callable[[pa.Schema], object]] | None = None,
    further: Callable[[Mapping[str, pa.Schema], Findings], None] | None = None,
    on_clusters: bool = True,
) -> Findings:
    """Each of the `tests` gets the columns of its query, and may raise. `further` gets those of each table.

    Unless `on_clusters`, each table is compiled for DuckDB alone, which gives the same columns.
    """
    project, findings = run.project, Findings(warnings=list(run.project.warnings))
    schemas, outlines = dict(SCHEMAS), dict[str, Outline]()

    def known(reads: tuple[str, ...]) -> dict[str, Outline]:
        exact = {name: Outline.of(schemas[name]) for name in reads if name in schemas}
        return {name: outlines.get(name, Outline()) for name in reads} | exact

    def catalog(
        session: Session, reads: tuple[str, ...], source: str | None = None, parents: tuple[str, ...] = ()
    ) -> Catalog | None:
        if any(name not in schemas for name in project.inputs(reads)):
            return None
        known = [name for name in project.inputs([*reads, *parents]) if name in schemas]
        inputs = {name: Rows.in_memory(schemas[name].empty_table()) for name in known}
        return Catalog(session, project, inputs, inputs[source] if source else None)

    with Session.of(project) as session, Trials() as trials:
        for table in project.tables.values():
            stream = project.streams.get(table.name)
            ready = catalog(session, table.queried, stream.source if stream else None, table.only_parents)
            try:
                schema = _schema_of(run, table, ready, findings, trials if on_clusters else None)
                is_tried = ready and not isinstance(table.body, Function)
                if table.kind is not Kind.INGESTED and not is_tried:
                    findings.unchecked.append(table.name)
                    outlines[table.name] = outline_of(project, table, known(table.queried))
                elif schema is not None:
                    outlines[table.name] = Outline.of(schema)
            except (ProjectError, DataError) as error:
                (findings.errors if isinstance(error, ProjectError) else findings.warnings).append(str(error))
                continue
            if schema is not None and table.kind is not Kind.TEMPORARY:
                schemas |= {table.name: schema, table.quarantine_name: quarantine_schema(schema)}
        for check in project.queries:
            try:
                if ready := catalog(session, check.reads):
                    output = ready.query(check.sql, Subject(check.title, check.location))
                    if tests and check in tests:
                        tests[check](output.schema)
                else:
                    subject = Subject(check.title, check.location)
                    checked(parse_query(check.sql, subject), subject, project, known(check.reads))
            except ProjectError as error:
                findings.errors.append(str(error))
    for table in map(project.tables.__getitem__, findings.unchecked):
        if not (isinstance(table.body, Function) and table.name in schemas):
            findings.warnings.append(f"{table.location}: the columns of {table.name} are checked when it first runs.")
    if further:
        further(schemas, findings)
    findings.errors = list(dict.fromkeys(map(in_sql_words, findings.errors)))
    return findings


def _schema_of(
    run: Run, table: Table, catalog: Catalog | None, findings: Findings, trials: Trials | None
) -> pa.Schema | None:
    """The columns that the table would have after its next update, where that can be known."""
    state, snapshot = run.lake.state(table.name), run.lake.open(table.name)
    position = state.position
    stored = snapshot.schema if snapshot and position.batch else None
    if trials and (address := run.project.cluster_of(table)):
        from dq_assets.engines.spark.refusals import refuse_on_cluster

        refuse_on_cluster(run.project, table, address)
    # Until its inputs have their columns, a proof may fail that will then hold.
    if table.partition_cols and all(map(run.lake.columns.of, run.project.inputs(table.queried))):
        refuse_unproven_partitions(run.project, table)
    if table.kind is Kind.INGESTED:
        history = read_history(run.lake, table, position.generation) if stored else History()
        arrivals = find_arrivals(run.project, table, history, snapshot if stored else None, run.lake)
        intake = take_in(table, stored, arrivals.new)
        shown = without_quoted_rows if run.project.sensitive_in(table) else str
        refusals = [
            f"{file.name} will be refused: {shown(why)}" for file, why in {**arrivals.refused, **intake.refused}.items()
        ]
        notes = [*arrivals.notes, *arrivals.remarks(), *(skip.message for skip in arrivals.skipped), *refusals]
        refuse_slips(run.project, table, intake.schema.names)
        notes += absence_notes(table, intake.schema.names) if len(intake.schema) else []
        findings.warnings += [f"{table.location}: {table.name}: {in_words_of(table, note)}" for note in notes]
        return pa.schema([*intake.schema, *loading.PROVENANCE]) if len(intake.schema) else None
    if snapshot and stored:
        notes = [*binding_notes(run.project, table, snapshot), *new_rule_notes(run.project, table, state)]
        findings.warnings += [f"{table.location}: {table.name}: {note}" for note in notes]
    if catalog and table.kind is Kind.TEMPORARY:
        output = catalog.output_of(table, streaming=False)
        for rule in table.rules:
            catalog.condition(rule, table.name, output.schema)
        return output.schema
    if catalog and not isinstance(table.body, Function):
        plan = make_plan(catalog, table, snapshot.schema_in_use if snapshot and stored else None)
        if trials and run.project.cluster_of(table):
            notes = trials.try_table(catalog, as_stored(run.project, table, snapshot), snapshot if stored else None)
            findings.warnings += [f"{table.location}: {table.name}: {note}" for note in notes]
        return plan.stored_schema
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
    lineage = LINEAGE_FIELDS if table.kind is Kind.STREAMING else []
    return pa.schema([*(field for field in own if not lineage or field.name != SOURCE_FILE), *lineage])
