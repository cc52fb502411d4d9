"""`dq sql`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import cell
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import plain

if TYPE_CHECKING:
    import pyarrow as pa

app = group()

_SHOWN_ROWS = 200


@command(app.command())
def sql(terminal: Terminal, project: Project, query: Annotated[str, typer.Argument(metavar="QUERY")]) -> None:
    """Query the tables in Spark SQL, read-only."""
    rows = project.sql(query)
    print_table(terminal, rows)
    if terminal.as_json:
        terminal.json(plain(rows.to_pylist(maps_as_pydicts="lossy")))


def print_table(terminal: Terminal, rows: pa.Table) -> None:
    shown = rows.slice(0, _SHOWN_ROWS).to_pylist(maps_as_pydicts="lossy")
    terminal.table(rows.column_names, [[cell(value) for value in row.values()] for row in shown])
    if not shown:
        terminal.say("(no rows)", "dim")
    elif len(shown) < rows.num_rows:
        terminal.say(f"({len(shown)} of {rows.num_rows:,} rows; --json gives them all)", "dim")
