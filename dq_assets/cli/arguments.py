"""The arguments that commands share."""

from pathlib import Path
from typing import Annotated

import typer

_WHERE = typer.Option("--where", metavar="SQL", help='A Spark SQL condition, such as "order_id = 123".')

Folder = Annotated[
    Path | None, typer.Option("--project", metavar="DIR", help="The folder with dq.yaml. Default: this one, or above.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]
TableName = Annotated[str, typer.Argument(metavar="TABLE")]
TableNames = Annotated[list[str] | None, typer.Argument(metavar="TABLE", help="Default: all.")]
Where = Annotated[str, _WHERE]
MaybeWhere = Annotated[str | None, _WHERE]
Reason = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why, for the audit log.")]
DryRun = Annotated[bool, typer.Option("--dry-run", "--preview", help="Say what would happen, and change nothing.")]
Unmask = Annotated[bool, typer.Option("--unmask", help="Show the values of sensitive columns.")]
AsOf = Annotated[str | None, typer.Option("--as-of", metavar="TIME", help="Such as 2025-03-31T09:00. Default: now.")]
