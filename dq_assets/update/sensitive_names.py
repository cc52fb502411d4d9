"""What must hold of a table's columns before a write puts any value into the Delta log."""

import difflib
from collections.abc import Collection

from dq_assets.errors import ProjectError
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table


def refuse_slips(project: Project, table: Table, columns: Collection[str]) -> None:
    """A name in `sensitive=` that no column has protects nothing."""
    exposed = {name.lower(): name for name in columns if not project.sensitive_in(table).is_known(name)}
    for name in _absent(table, columns):
        if close := difflib.get_close_matches(name.lower(), exposed, n=1, cutoff=0.75):
            raise ProjectError(
                f'sensitive= of {table.name} has "{name}", which is no column. Did you mean "{exposed[close[0]]}"? '
                "Correct it, or list both.",
                table.location,
            )


def refuse_unproven_partitions(project: Project, table: Table) -> None:
    for name in table.partition_cols:
        if name in project.sensitive_in(table):
            raise ProjectError(
                f'partition_cols= of {table.name} has "{name}", which is not proven to carry nothing sensitive. Its '
                f'values would be in the names of folders and in the Delta log. If they may be, add safe="{name}".',
                table.location,
            )


def absence_notes(table: Table, columns: Collection[str]) -> list[str]:
    """Such a column may yet arrive, so this is no error."""
    return [f'sensitive= has "{name}", but there is no such column so far.' for name in _absent(table, columns)]


def _absent(table: Table, columns: Collection[str]) -> list[str]:
    known = {name.lower() for name in columns}
    return [name for name in table.sensitive if name.lower() not in known]
