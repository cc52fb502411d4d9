"""The record of exports that show sensitive values, by which an erasure names those that have its rows."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dq_assets.audit.search import origins_of
from dq_assets.erasure.scope import Scope, rebuilt_after
from dq_assets.pipeline import events
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Table
from dq_assets.storage.system_tables import AUDIT_LOG

_ACTION = "export_unmasked"


def record_export(run: Run, table: Table, path: Path, rows: pa.Table) -> None:
    """Before the file is written, so that none is unknown."""
    origins = np.unique(origins_of(rows))
    spans = np.split(origins, np.flatnonzero(np.diff(origins) > 1) + 1)
    details = {
        "file": str(path.resolve()),
        "rows": rows.num_rows,
        "origins": [[int(span[0]), int(span[-1])] for span in spans],
    }
    batch = run.lake.state(table.name).position.batch
    run.lake.log(AUDIT_LOG, [events.audit_row(run, table, batch, _ACTION, None, details)])


def exports_with(run: Run, scope: Scope) -> list[str]:
    """Also those that are no longer there, as they may have been moved."""
    return sorted(set(_exports_with(run, scope))) if len(scope.origins) else []


def _exports_with(run: Run, scope: Scope) -> Iterator[str]:
    fed, joined = run.project.with_streaming_descendants([scope.bronze]), rebuilt_after(run.project, scope.bronze)
    origins = np.sort(scope.origins)
    for table in (one for one in run.project.stored if one in fed or one in joined):
        for text in run.lake.read_system(AUDIT_LOG, table.name, ["details"], f"action = '{_ACTION}'")[0].to_pylist():
            details = json.loads(text)
            low, high = np.transpose(details["origins"])
            # No id tells whose values a view or a join has.
            if table in joined or np.any(np.searchsorted(origins, high, "right") > np.searchsorted(origins, low)):
                yield details["file"]
