"""What the UI shows of tables and verdicts. A user's text is always escaped or put in a table cell."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from dagster import MetadataValue, TableColumn, TableColumnConstraints, TableRecord, TableSchema

from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.quarantine.summary import open_sample, summarize
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import ABOUT
from dq_assets.spec.files import Files
from dq_assets.spec.kafka import Topics
from dq_assets.spec.project import Project
from dq_assets.spec.rules import slug
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import describe_values, to_json
from dq_assets.spec.types import sql_name
from dq_assets.status.last_batch import last_counts, last_verdict
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import Counts

COLUMN_SCHEMA, ROW_COUNT = "dagster/column_schema", "dagster/row_count"
_LISTED = 20


def escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#|~&!:@]", lambda mark: f"\\{mark[0]}", text)


def code(text: str) -> str:
    ticks = "`" * (max(map(len, re.findall(r"`+", text)), default=0) + 1)
    return f"{ticks} {' '.join(text.split())} {ticks}"


def rate(share: float) -> float:
    return float(f"{share:.4g}")


def description(table: Table) -> str:
    if isinstance(table.body, Files):
        return escaped(table.comment) if table.comment else f"The files at {code(table.body.path)}, as written."
    if table.sink:
        return escaped(f"A sink, with the rows that it sends from {', '.join(table.queried) or 'no table'}.")
    if isinstance(table.body, Topics):
        return escaped(table.comment) if table.comment else f"The Kafka messages of {code(table.body.title)}."
    return escaped(table.comment or f"A {table.kind} over {', '.join(table.queried) or 'no table'}.")


def definition_metadata(project: Project, table: Table) -> dict[str, Any]:
    metadata: dict[str, Any] = {"declared_at": str(table.location), "kind": table.kind.value}
    queries: Mapping[str, object] = {flow.declaration: flow.body for flow in table.flows} or {table.name: table.body}
    for name, body in queries.items():
        # The SQL of a DataFrame waits for its inputs' columns.
        if isinstance(body, Query) and not body.lines:
            text = "\n".join(f"    {line}" for line in project.masked(body.sql).strip("\n").splitlines())
            metadata["query" if name == table.name else f"flow {name}"] = MetadataValue.md(text)
    if isinstance(table.body, Files):
        metadata["files"] = table.body.path
    if isinstance(table.body, Topics):
        metadata["topics"] = table.body.title
    if table.keys:
        metadata["keys"] = ", ".join(table.keys)
    if table.columns:
        declared = pa.schema([(column.name, column.dtype) for column in table.columns if column.dtype is not None])
        metadata[COLUMN_SCHEMA] = column_schema(declared, table)
    return metadata


def column_schema(schema: pa.Schema, table: Table | None = None) -> TableSchema:
    declared = {column.name: column for column in (table and table.columns) or ()}
    columns = []
    for field in schema:
        column = declared.get(field.name)
        about = escaped(column.description) if column and column.description else ABOUT.get(field.name)
        constraints = TableColumnConstraints(nullable=column is None or column.nullable)
        columns.append(TableColumn(field.name, sql_name(field.type), about, constraints))
    return TableSchema(columns)


def table_metadata(run: Run, table: Table, outcome: Outcome | None) -> dict[str, Any]:
    """The counts are those of the latest batch of new rows, whatever has come after it."""
    metadata: dict[str, Any] = {"status": outcome.status if outcome else "changed"}
    verdict = (outcome and outcome.verdict) or run.lake.state(table.name).verdict
    if outcome and outcome.status == "updated" and not verdict.is_replay:
        batch, counts = verdict.batch, outcome.counts
    else:
        batch, counts = last_counts(run.lake, table) or (0, Counts())
        if counts.rows_in and (verdict.batch != batch or verdict.rows_in is None):
            verdict = last_verdict(run.lake, table, has_failed=False)
    metadata |= {"batch": batch}
    metadata |= counts.model_dump(include={"rows_in", "written", "dropped", "quarantined", "superseded"})
    if table.kind is not Kind.MATERIALIZED:
        metadata["deleted"] = counts.deleted
    # Rates are given only where rows were judged, so that a plot shows no false zero.
    if counts.rows_in:
        metadata["failure_rate"] = rate((counts.dropped + counts.quarantined) / counts.rows_in)
        # Rules that the schema implies and no row fails would crowd out the rest; each has its own check's plot.
        shown = [rule for rule in verdict.rules if rule.failed or not rule.name.endswith(("_type", "_not_null"))]
        metadata |= {f"failure_rate.{slug(rule.name)}": rate(rule.failure_rate) for rule in shown}
    if outcome and outcome.replayed:
        metadata |= {"replayed": outcome.replayed.replayed, "still_open": outcome.replayed.still_open}
    if outcome and outcome.notes:
        metadata["notes"] = " ".join(outcome.notes)
    return metadata


def quarantine_metadata(run: Run, table: Table) -> dict[str, Any]:
    summary = summarize(run, table)
    metadata: dict[str, Any] = {"open": summary.open, "closed": sum(summary.by_status.values()) - summary.open}
    metadata |= {
        status: summary.by_status[status] for status in ("discarded", "expired") if status in summary.by_status
    }
    if not summary.oldest:
        return metadata
    values = [
        {"rule": rule, "values": describe_values(one["values"]), "open": one["rows"]}
        for rule, common in summary.values.items()
        for one in common
    ]
    tables = {
        "open_by_rule": [{"rule": rule, "open": count} for rule, count in summary.by_rule.items()],
        "common_values": values,
        "fail_together": [{"rules": " + ".join(one["rules"]), "open": one["rows"]} for one in summary.together],
        "open_by_age": [{"age": age, "open": count} for age, count in summary.by_age.items()],
        "open_by_file": [{"file": file, "open": count} for file, count in summary.by_file.items()][:_LISTED],
        "sample": open_sample(run, table, _LISTED),
    }
    metadata |= {"repaired": summary.repaired, "oldest_open": MetadataValue.timestamp(summary.oldest)}
    return metadata | {name: rows_table(rows) for name, rows in tables.items() if rows}


def with_storage(lake: Lake, name: str, table: Table | None, metadata: dict[str, Any]) -> dict[str, Any]:
    """`table` is None for a quarantine."""
    snapshot = lake.open(name)
    if snapshot is None:
        return metadata
    columns, uri = column_schema(snapshot.schema, table), str(lake.path(name))
    return {ROW_COUNT: snapshot.row_count, **metadata, COLUMN_SCHEMA: columns, "dagster/uri": uri}


def rows_table(rows: Sequence[Mapping[str, Any]]) -> MetadataValue[Any]:
    names = list(dict.fromkeys(name for row in rows for name in row))

    def cell(value: object) -> str:
        return value if isinstance(value, str) else to_json(value)

    records = [TableRecord({name: cell(row.get(name)) for name in names}) for row in rows]
    return MetadataValue.table(records, TableSchema([TableColumn(name) for name in names]))
