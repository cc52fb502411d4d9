"""Entries for system.audit_log that give a held row's values before and after."""

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import as_objects, as_texts, own_columns
from dq_assets.engines.duckdb.session import Session
from dq_assets.spec import columns as c
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.system_tables import LABEL_COLUMNS


def entries(session: Session, project: Project, table: Table, before: pa.Table, after: pa.Table) -> pa.Table:
    """Both have the same rows of a quarantine, in the same order."""
    are_lines = table.kind is Kind.INGESTED

    def states(rows: pa.Table) -> pa.ChunkedArray:
        texts = as_texts(session, rows, own_columns(rows.schema), are_lines)
        for name in (*([c.RAW] if are_lines else ()), c.STATUS, c.FAILED_RULES):
            texts = texts.append_column(name, rows[name])
        return as_objects(session, texts, project.sensitive_in(table))

    origins = pc.coalesce(before[c.ORIGIN_ROW_ID], before[c.ROW_ID]) if are_lines else before[c.ORIGIN_ROW_ID]
    labels = {column: before[name] for name, column in LABEL_COLUMNS.items() if name in before.column_names}
    ids = {"row_id": before[c.ROW_ID], "origin_row_id": origins}
    return pa.table({**ids, **labels, "before": states(before), "after": states(after)})
