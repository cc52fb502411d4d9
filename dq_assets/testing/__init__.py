"""Running one table on mock rows in a test of your own, with no lake and no Dagster."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dq_assets.testing._inputs import MockRows
from dq_assets.testing._results import TableResult

__all__ = ["TableResult", "run_table"]


def run_table(
    table: str,
    inputs: "Mapping[str, MockRows] | MockRows",
    *,
    project: str | os.PathLike[str] | None = None,
    stored_rules: Iterable[Mapping[str, Any]] = (),
) -> TableResult:
    """Runs a table's query, casts, rules and keys as its first update would, and tells where each row went.

    `inputs` has the rows of each table that it reads, by name; if it reads one, the rows alone will do. Rows are a
    list of dicts, a pandas frame or an Arrow table, in order of arrival. `project` is the folder with dq.yaml; by
    default, the nearest above the calling file. `stored_rules` are as `dq rules list --json` gives them.

    Raises `DataError` where the update would fail on the data, as for a fail rule, and `ProjectError` for a mistake.
    """
    from dq_assets.testing._running import run

    caller = sys._getframe(1).f_globals.get("__file__")
    return run(
        table, inputs, None if project is None else Path(project), Path(caller) if caller else None, stored_rules
    )
