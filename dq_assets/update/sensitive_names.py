"""A name in `sensitive=` that no column has, and which therefore protects nothing."""

import difflib
from collections.abc import Collection

from dq_assets.errors import ProjectError
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table


def refuse_slips(project: Project, table: Table, columns: Collection[str]) -> None:
    """Before a write puts the values of the column that was meant into the Delta log."""
    exposed = {name.lower(): name for name in columns if name not in project.sensitive_in(table)}
    for name in _absent(table, columns):
        if close := difflib.get_close_matches(name.lower(), exposed, n=1, cutoff=0.75):
            raise ProjectError(
                f'sensitive= of {table.name} has "{name}", which is no column. Did you mean "{exposed[close[0]]}"? '
                "Correct it, or list both.",
                table.location,
            )


def absence_notes(table: Table, columns: Collection[str]) -> list[str]:
    """Such a column may yet arrive, so this is no error."""
    return [f'sensitive= has "{name}", but there is no such column so far.' for name in _absent(table, columns)]


def _absent(table: Table, columns: Collection[str]) -> list[str]:
    known = {name.lower() for name in columns}
    return [name for name in table.sensitive if name.lower() not in known]
