"""Running one table on mock rows in a test of your own, with no lake and no Dagster."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dq_assets.process_state import borrowed_process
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

    Args:
        table: The table's name.
        inputs: The rows of each table that it reads, by name. If it reads one, the rows alone will do. Rows are a list
            of dicts, a pandas frame or an Arrow table, in order of arrival.
        project: The folder with dq.yaml. By default, the nearest above the calling file.
        stored_rules: Rules as `dq rules list --json` gives them.

    Returns:
        The rows that were written, dropped, held, warned of and superseded.

    Raises:
        DataError: The update would fail on the data, as for a fail rule.
        ProjectError: There is a mistake in the project or the mock rows.
    """
    folder, caller = None if project is None else Path(project), sys._getframe(1).f_globals.get("__file__")
    with borrowed_process:
        from dq_assets.testing._first_batch import run

        return run(table, inputs, folder, Path(caller) if caller else None, stored_rules)
