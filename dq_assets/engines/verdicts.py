"""One query that casts a body's rows and gives each a verdict for every rule."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa

from dq_assets.engines.catalog import Catalog, Output
from dq_assets.engines.duckdb.comparison import compared_columns
from dq_assets.engines.duckdb.references import Reference
from dq_assets.engines.layout import Layout, rescue_sql
from dq_assets.engines.unconverted import IS_REPAIRED, Conversions, conversion_rule
from dq_assets.errors import ProjectError
from dq_assets.rules.builtin_checks import compile_check
from dq_assets.rules.constraints import constraint_text
from dq_assets.rules.deletions import deletes_rule, deletes_subject
from dq_assets.rules.dialects import DUCKDB
from dq_assets.rules.inferred_casts import nested_cast, only_if_kept
from dq_assets.rules.subjects import subject_of
from dq_assets.spec.columns import ARRIVAL, HINTS, ONE_OF_MANY, ORIGIN_ROW_ID, RAW, RESCUED, SOURCE_FILE, SOURCE_ROW_ID
from dq_assets.spec.rules import (
    Casts,
    Condition,
    Constraint,
    Converts,
    NotNull,
    PanderaCheck,
    References,
    Rule,
    Unique,
)
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP, has_scale, holds, is_number, sql_name
from dq_assets.spec.values import conform
from dq_assets.sql.compiler import LINEAGE
from dq_assets.sql.duckdb.quoting import json_pointer
from dq_assets.sql.parse.parser import Subject
from dq_assets.sql.typed.datatypes import VOID
from dq_assets.sql.typed.ordering import COMPARED_AS
from dq_assets.sql.typed.values import FromFile
from dq_assets.sql.writer.steps import Writer

_ALWAYS = "true"
_LINEAGE_FIELDS = tuple(
    pa.schema([(SOURCE_ROW_ID, pa.int64()), (SOURCE_FILE, pa.string()), (ORIGIN_ROW_ID, pa.int64())])
)


@dataclass
class Judged:
    """Rows, each with a boolean for every rule under `verdict_column`."""

    rules: Sequence[Rule]
    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    pending: Sequence[int] = ()
    """The rules that SQL could not judge. They read as passed until `judge_whole_batch` has run."""
    batch_failures: dict[int, str] = field(default_factory=dict)
    """Why each rule that blamed no particular row failed."""
    sql: str = ""
    """For a cluster, in place of the `batches`: the query of these columns."""
    subject: Subject = field(default_factory=lambda: Subject("A batch", None))


@dataclass(frozen=True)
class _Loss:
    """SQL about a value that did not cast."""

    when: str
    text: str
    hints: Sequence[str]
    """What might make it cast. Each may be NULL."""


def with_rules(judged: Judged, rules: Sequence[Rule]) -> Judged:
    """Where another part of the batch has further rules after its own, which all of its rows pass."""
    added = [verdict_column(at) for at in range(len(judged.rules), len(rules))]

    def passing(rows: pa.RecordBatch) -> pa.RecordBatch:
        return reduce(lambda own, name: own.append_column(name, pa.repeat(True, own.num_rows)), added, rows)

    if not added:
        return judged
    schema = pa.schema([*judged.schema, *((name, pa.bool_()) for name in added)])
    sql = judged.sql and f"SELECT *, {', '.join(f'true AS {name}' for name in added)} FROM ({judged.sql})"
    return replace(judged, rules=rules, schema=schema, batches=map(passing, judged.batches), sql=sql)


def verdict_column(rule_number: int) -> str:
    return f"_dq_passes_{rule_number}"


def judge(catalog: Catalog, table: Table, output: Output, layout: Layout, one_to_one: bool = True) -> Judged:
    """Compiles now, and so refuses a mistake now; the rows are read when `batches` is."""
    casts, bounded, lost = _casts(catalog, table, output, layout)
    visible = layout.schema.append(_LINEAGE_FIELDS[1]) if output.streaming else layout.schema
    if table.apply_as_deletes:
        catalog.condition(deletes_rule(table), table.name, visible, deletes_subject(table))
    if table.apply_as_truncates:
        catalog.condition(deletes_rule(table, truncates=True), table.name, visible, deletes_subject(table))
    rules, dialect = list(table.rules), catalog.dialect
    writer = catalog.rule_writer(table.name, visible, output)
    verdicts = [_verdict(catalog, table, rule, layout, visible, lost, output, writer) for rule in rules]
    texts = {name: f"CASE WHEN {loss.when} THEN {loss.text} END" for name, loss in lost.items()}
    hints = [f"CASE WHEN {one.when} THEN {hint} END" for one in lost.values() for hint in one.hints]
    stored = {None, *layout.positions, *(layout.rescued or ())}
    flags = [one for one in output.unconverted if one.is_copy or one.position in stored]
    if output.unconverted:
        conversions = Conversions(
            table, output, layout, flags, {name: loss.when for name, loss in lost.items()}, dialect
        )
        verdicts = [*map(conversions.sparing, rules, verdicts), conversions.verdict]
        rules.append(conversion_rule(table))
        texts, hints = texts | conversions.notes_in_raw, hints + conversions.hints
        casts += [one.flag for one in flags]
    any_lost = " OR ".join([*(loss.when for loss in lost.values()), *(one.flag for one in flags)])
    raw = f"CASE WHEN {any_lost} THEN {dialect.json_merged([texts])} END"
    columns = [dialect.ident(name.lower()) for name in layout.schema.names]
    fields = list(layout.schema)
    if any_lost:
        columns.append(raw)
        fields.append(pa.field(RAW, pa.string()))
    if hints:
        columns.append(f"CASE WHEN {any_lost} THEN nullif(concat_ws(chr(10), {', '.join(hints)}), '') END")
        fields.append(pa.field(HINTS, pa.string()))
    order = ""
    if output.streaming:
        casts += [*LINEAGE, f"{LINEAGE[1]} AS {SOURCE_FILE}"]
        provenance = _provenance(catalog)
        columns += provenance.values()
        fields += provenance
        if not one_to_one:
            columns.append(f"count(*) OVER (PARTITION BY {LINEAGE[0]}) > 1")
            fields.append(pa.field(ONE_OF_MANY, pa.bool_()))
            order = f" ORDER BY {LINEAGE[0]}"
    elif output.by_arrival:
        casts.append(LINEAGE[0])
    asked = {at: verdict for at, verdict in enumerate(verdicts) if verdict and verdict != _ALWAYS}
    cast_rows = f"(SELECT {', '.join(casts)} FROM ({output.sql}) AS _dq_output)"
    further = ", ".join(f"{sql} AS {name}" for name, sql in bounded.items())
    source = writer.rows_to_test(f"(SELECT *, {further} FROM {cast_rows})" if bounded else cast_rows)
    source += order * catalog.is_local
    pending = [at for at, verdict in enumerate(verdicts) if verdict is None]
    return _run(catalog, dict(zip(fields, columns, strict=True)), source, output, rules, asked, pending)


def judge_repaired(catalog: Catalog, table: Table, layout: Layout, rows: pa.Table) -> list[pa.ChunkedArray]:
    """The verdicts of rows that are cast already, and have in `_raw` what did not cast."""
    visible = layout.schema.append(_LINEAGE_FIELDS[1])
    lost = {
        name: _Loss(f"coalesce(json_exists({RAW}, {json_pointer(name)}), false)", "", ())
        for name in layout.schema.names
    }
    # A repair may fill in a column that the query does not return.
    positions = [
        0 if name in rows.column_names and rows[name].null_count < rows.num_rows else position
        for name, position in zip(layout.schema.names, layout.positions, strict=True)
    ]
    layout = replace(layout, positions=positions)
    verdicts = [_verdict(catalog, table, rule, layout, visible, lost) or _ALWAYS for rule in table.rules]
    if not verdicts:
        return []
    subject = Subject(f"The rules of {table.name}", table.location)
    return catalog.session.evaluated(rows.select([*visible.names, RAW]), verdicts, subject)


def judge_view(catalog: Catalog, view: Table, streaming: bool) -> Judged:
    """A temporary view's verdicts. Its columns are not its reader's, so a failing row is kept whole in `_raw`."""
    output = catalog.output_of(view, streaming)
    rows, verdicts = catalog.view_verdicts(view.rules, view, output)
    dialect = catalog.dialect
    values = {one.name: dialect.as_text(dialect.ident(one.name.lower()), one.type) for one in output.schema}
    raw = f"CASE WHEN NOT ({' AND '.join(verdicts)}) THEN {dialect.json_of(values)} END"
    columns = {pa.field(RAW, pa.string()): raw, **(_provenance(catalog) if streaming else {})}
    return _run(catalog, columns, rows, output, view.rules, dict(enumerate(verdicts)))


def _provenance(catalog: Catalog) -> dict[pa.Field, str]:
    assert catalog.reader is not None
    placed = catalog.placement.columns(catalog.dialect, catalog.reader.flows[0].name)
    return dict(zip(_LINEAGE_FIELDS, LINEAGE, strict=False)) | placed


def _run(
    catalog: Catalog,
    columns: Mapping[pa.Field, str],
    source: str,
    output: Output,
    rules: Sequence[Rule],
    asked: Mapping[int, str],
    pending: Sequence[int] = (),
) -> Judged:
    """DuckDB's query has verdicts for the `asked` rules alone, as it is slow to hand over even a constant."""
    if not (catalog.is_local or output.streaming):
        arrival = LINEAGE[0] if output.by_arrival else "monotonically_increasing_id()"
        columns = {**columns, pa.field(ARRIVAL, pa.int64()): arrival}
    schema, width = pa.schema([*columns, *((verdict_column(at), pa.bool_()) for at in range(len(rules)))]), len(columns)
    if not catalog.is_local:
        values = [*columns.values(), *(asked.get(at, _ALWAYS) for at in range(len(rules)))]
        named = [f"{sql} AS {catalog.dialect.ident(name)}" for sql, name in zip(values, schema.names, strict=True)]
        return Judged(
            rules, schema, (), pending, sql=f"SELECT {', '.join(named)} FROM {source}", subject=output.subject
        )
    sql = f"SELECT {', '.join([*columns.values(), *asked.values()])} FROM {source}"

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in catalog.session.stream(sql, output.subject):
            given, passed = iter(batch.columns[width:]), pa.repeat(True, batch.num_rows)
            verdicts = [next(given) if at in asked else passed for at in range(len(rules))]
            yield conform(pa.RecordBatch.from_arrays([*batch.columns[:width], *verdicts], schema.names), schema)

    return Judged(rules, schema, batches(), pending)


def _casts(
    catalog: Catalog, table: Table, output: Output, layout: Layout
) -> tuple[list[str], dict[str, str], dict[str, _Loss]]:
    """The cast columns, those that are then computed from them by their names, and the losses."""
    casts, bounded, lost, forms = [], {}, {}, catalog.project.forms_of(table)
    dialect, zone = catalog.dialect, catalog.session.timezone
    declared = {column.name for column in table.columns or () if column.dtype is not None}
    declared |= {name for name in layout.schema.names if name.lower() in table.inferred}
    for target, position in zip(layout.schema, layout.positions, strict=True):
        name = dialect.ident(target.name.lower())
        if target.name == RESCUED and layout.rescued is not None:
            casts.append(f"{rescue_sql(output.schema, layout.rescued, '_dq_output', dialect)} AS {name}")
            continue
        null = f"CAST(NULL AS {dialect.type_name(target.type)})"
        if position is None:
            casts.append(f"{null} AS {name}")
            continue
        is_bare_null = bool(output.types) and output.types[position] == VOID and target.type != pa.string()
        if is_bare_null and (target.name not in declared or pa.types.is_nested(target.type)):
            # It is computed all the same, as raise_error has this type too.
            casts.append(f"CASE WHEN _dq_output.c{position} IS NULL THEN {null} END AS {name}")
            continue
        source, is_normalized = output.schema.field(position).type, position in output.normalized
        value = f"_dq_output.{'n' if is_normalized else 'c'}{position}"
        cast = dialect.exact_cast(value, pa.string() if is_normalized else source, target.type, zone)
        if source == pa.string() and (inferred := table.inferred.get(target.name.lower())):
            if cast is None:
                cast = nested_cast(value, target.type, zone, inferred.hinted)
            elif not inferred.hinted:
                cast = only_if_kept(f"_dq_output.c{position}", cast, target.type)
        if cast is None:
            is_a_count = is_number(source) and pa.types.is_temporal(target.type)
            other = "say in formats= what it counts" if is_a_count else "declare its own type"
            raise ProjectError(
                f'rule "{target.name}_type" on {table.name} cannot run: no {sql_name(source)} converts to '
                f"{sql_name(target.type)}.",
                table.location,
                fix=f'Convert "{target.name}" in the query, or {other}.',
            )
        is_dated = pa.types.is_temporal(target.type) and target.name in declared
        if holds(target.type, source) and not is_dated:
            casts.append(f"{cast} AS {name}")
            continue
        given, read = f"_dq_given_{position}", f"_dq_read_{position}"
        casts += [f"_dq_output.c{position} AS {given}", f"{value} AS {read}"]
        casts += [f"_dq_output.h{position} AS _dq_hint_{position}"] * is_normalized
        hints = [f"_dq_hint_{position}"] * is_normalized
        could_round = has_scale(target.type) and (source == pa.string() or (is_number(source) and not is_dated))
        if could_round and forms.of(target.name).rounds:
            cast = dialect.rounding_cast(value, target.type, zone)
        elif could_round:
            is_a_double = pa.types.is_floating(source)
            fix = "It is a DOUBLE, so give exact types to what it is computed from" if is_a_double else "Widen that"
            fix = "Keep it as a STRING" if is_dated else fix
            hint = dialect.text(
                f"{target.name} has more decimal places than its type. {fix}, or pass round_to_scale=True"
            )
            has_more = f"{dialect.rounding_cast(read, target.type, zone)} IS NOT NULL"
            has_more = dialect.ported(rf"regexp_matches({read}, '\.\d{{6}}0*[1-9]')") if is_dated else has_more
            hints.append(f"CASE WHEN {has_more} THEN {hint} END")
        if is_dated and (target.type == TIMESTAMP or source != pa.string()):
            casts.append(f"{cast} AS _dq_time_{position}")
            cast = f"CASE WHEN {dialect.is_readable(f'_dq_time_{position}', target.type)} THEN _dq_time_{position} END"
            hint = dialect.text(f"{target.name} is outside the years 1 to 9999 in UTC, which readers cannot open")
            hints.append(f"CASE WHEN _dq_time_{position} IS NOT NULL THEN {hint} END")
            bounded[name] = cast
        else:
            casts.append(f"{cast} AS {name}")
        when = f"(CASE WHEN {name} IS NULL THEN NOT {dialect.is_missing(given, source, target.type)} ELSE false END)"
        lost[target.name] = _Loss(when, dialect.as_text(given, source), hints)
    return casts, bounded, lost


def _verdict(
    catalog: Catalog,
    table: Table,
    rule: Rule,
    layout: Layout,
    visible: pa.Schema,
    lost: dict[str, _Loss],
    output: Output | None = None,
    writer: Writer | None = None,
) -> str | None:
    test, dialect = rule.test, catalog.dialect
    if isinstance(test, Converts):
        return IS_REPAIRED
    if isinstance(test, Constraint):
        constraint_text(test.sql, layout.stored, catalog.session.timezone, subject_of(rule, table.name))
        _refuse_order_of_letters(catalog, table, rule, layout, output)
        return None
    if isinstance(test, Condition):
        return catalog.condition(rule, table.name, visible, output=output, writer=writer)
    if isinstance(test, References):
        Reference.of(catalog, table, rule, layout)
    elif type(test) is Unique:
        compared_columns(test.columns, layout.stored, subject_of(rule, table.name))
    if not isinstance(test, Casts | NotNull | PanderaCheck) or test.column is None:
        return None
    name = layout.spelling(test.column)
    if name in layout.schema.names and layout.positions[layout.schema.names.index(name)] is None:
        # Pandera asks nothing of an optional column that is absent.
        return "false" if isinstance(test, NotNull) and name in (*table.keys, *table.sequence_by) else _ALWAYS
    value, did_not_cast = dialect.ident(name.lower()), lost[name].when if name in lost else "false"
    if isinstance(test, Casts):
        return f"NOT {did_not_cast}" if name in lost else _ALWAYS
    if isinstance(test, NotNull):
        dtype = visible.field(name).type
        return f"(NOT {dialect.is_missing(value, dtype, dtype)} OR {did_not_cast})"
    column = next(column for column in table.columns or () if column.name == test.column)
    check = compile_check(test.check, column, DUCKDB.ident(name.lower()), catalog.session.timezone)
    return check and dialect.ported(check)


def _refuse_order_of_letters(catalog: Catalog, table: Table, rule: Rule, layout: Layout, output: Output | None) -> None:
    """A Delta constraint puts all text in the order of its letters."""
    assert isinstance(rule.test, Constraint)
    if not (output and output.origins) or rule.test.is_outdated:
        return
    subject = subject_of(rule, table.name)
    test = catalog.typed_condition(rule.test.sql, table.name, layout.stored, subject, output)
    if any(isinstance(part.op, FromFile) and part.op.task in COMPARED_AS for part in test.walk()):
        raise subject.error(
            "puts text from a file in order, where a Delta constraint takes '9' to come after '10'.",
            fix="Give its columns their types in the table's schema, or STRING if their letters are meant.",
        )
