"""Values, rows and gates, as several commands print them."""

from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import plain, to_json

if TYPE_CHECKING:
    from dq_assets.api import results

NOTHING_CHANGED = "This was a dry run, and nothing was changed."
UNFINISHED_ERASURE = "An earlier dq forget is unfinished, so the lake may still have its rows. Run it again."
_WIDEST = 80


def cell(value: object) -> object:
    if value is None:
        return "NULL"
    if isinstance(value, bool | list | dict):
        return to_json(value)
    return value if isinstance(value, int | float | Decimal) else plain(value)


def short(value: object) -> object:
    shown = cell(value)
    return f"{shown[:_WIDEST]}..." if isinstance(shown, str) and len(shown) > _WIDEST + 3 else shown


def percent(rate: float) -> str:
    return f"{rate:.1%}".rjust(6)


def print_rows(terminal: Terminal, rows: Sequence[dict[str, Any]]) -> None:
    """Rows that all have the same columns. Long text is cut short, but for a reason, which has the fix."""
    if rows:
        cells = [[cell(value) if name == "_reason" else short(value) for name, value in row.items()] for row in rows]
        terminal.table(list(rows[0]), cells)


def print_gate(terminal: Terminal, gate: "results.GateState") -> None:
    terminal.say(f"\nThe gate of {gate.table} is closed:", "red")
    for cause, fix in zip(gate.causes, gate.fixes, strict=True):
        for line in [*cause.splitlines(), *filter(None, [fix])]:
            terminal.say(f"  {line}")
    if gate.can_override:
        terminal.say(f'  To go on regardless: dq gate open {gate.table} --reason "..."', "dim")
