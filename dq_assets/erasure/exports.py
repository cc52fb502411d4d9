"""The record of exports that show sensitive values, by which an erasure names those that have its rows."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import is_true
from dq_assets.erasure.scope import Scope, rebuilt_after
from dq_assets.pipeline.lineage import Origin, origin_ids
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Run
from dq_assets.spec.columns import ORIGIN_TABLE
from dq_assets.spec.tables import Table
from dq_assets.storage.system_tables import AUDIT_LOG

_ACTION = "export_unmasked"


def record_export(run: Run, table: Table, path: Path, rows: pa.Table) -> None:
    """Before the file is written, so that none is unknown."""
    details: dict[str, object] = {"file": str(path.resolve()), "rows": rows.num_rows}
    labels = rows[ORIGIN_TABLE] if ORIGIN_TABLE in rows.column_names else pa.nulls(rows.num_rows, pa.string())
    ids, spans = origin_ids(rows), []
    for root in pc.unique(labels).to_pylist():
        own = np.unique(ids[np.asarray(labels.is_null() if root is None else is_true(pc.equal(labels, root)))])
        runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
        spans += [[int(one[0]), int(one[-1]), *filter(None, [root])] for one in runs]
    details["origins"] = spans
    batch = run.lake.state(table.name).checkpoint.batch
    run.lake.log(AUDIT_LOG, [events.audit_row(run, table, batch, _ACTION, None, details)])


def exports_with(run: Run, scope: Scope) -> list[str]:
    """Also those that are no longer there, as they may have been moved."""
    return sorted(set(_exports_with(run, scope))) if len(scope.origins) else []


def _exports_with(run: Run, scope: Scope) -> Iterator[str]:
    joined, lineage = rebuilt_after(run.project, scope.lineage, scope.fed), scope.lineage
    origins = np.sort(scope.origins)
    for table in (one for one in run.project.stored if one in scope.fed or one in joined):
        for text in run.lake.read_system(AUDIT_LOG, table.name, ["details"], f"action = '{_ACTION}'")[0].to_pylist():
            details, first = json.loads(text), lineage.first_origin(table.name)
            spans = [
                [lineage.key(Origin([*span[2:], first][0], end)) for end in span[:2]] for span in details["origins"]
            ]
            low, high = np.transpose(spans)
            # No id tells whose values a view or a join has.
            if table in joined or np.any(np.searchsorted(origins, high, "right") > np.searchsorted(origins, low)):
                yield details["file"]
