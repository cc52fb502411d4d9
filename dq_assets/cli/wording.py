"""Counts, ages and values, as the commands print them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from dq_assets.cli.terminal import Terminal
from dq_assets.spec.values import plain, to_json

NOTHING_CHANGED = "This was a dry run, and nothing was changed."
UNFINISHED_ERASURE = "An earlier dq forget is unfinished, so the lake may still have its rows. Run it again."
_WIDEST = 80


def age(since: datetime | None) -> str:
    seconds = (datetime.now(UTC) - since).total_seconds() if since else 0
    unit, size = next(((u, s) for u, s in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= s), ("s", 1))
    return f"{int(seconds // size)} {unit}"


def cell(value: object) -> object:
    if value is None:
        return "NULL"
    if isinstance(value, bool | list | dict):
        return to_json(value)
    return value if isinstance(value, int | float | Decimal) else plain(value)


def short(value: object) -> object:
    shown = cell(value)
    return f"{shown[:_WIDEST]}..." if isinstance(shown, str) and len(shown) > _WIDEST + 3 else shown


def print_rows(terminal: Terminal, rows: Sequence[dict[str, Any]]) -> None:
    """Rows that all have the same columns. Long text is cut short, but for a reason, which has the fix."""
    if rows:
        cells = [[cell(value) if name == "_reason" else short(value) for name, value in row.items()] for row in rows]
        terminal.table(list(rows[0]), cells)
