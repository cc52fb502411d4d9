"""The command that tries a rule on a table's history."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import print_rows
from dq_assets.declare.loader import load_project
from dq_assets.governance.backtest import Backtest, Trial, backtest
from dq_assets.pipeline.runs import Run
from dq_assets.spec.columns import INGESTED_AT

_SHOWN = 10


def look_back(terminal: Terminal, root: Path, table: str, trial: Trial) -> int:
    with terminal.progress() as progress:
        found = backtest(Run.start(load_project(root), progress=progress), table, trial)
    terminal.say(found.summary)
    terminal.say("\nA full refresh would leave:")
    closed = {f"closed as {status}": count for status, count in found.closed.items()}
    counts = {"newly held": found.newly_held, "released": found.released, "still open": found.still_open, **closed}
    counts |= {"dropped": found.dropped, "table now": found.rows_before, "table after": found.rows_after}
    terminal.table(list(counts), [list(counts.values())], states=True)
    if found.failed:
        day = "day of arrival" if found.day_column == INGESTED_AT else str(found.day_column)
        _print_rates(terminal, "day", day, found.by_day)
        _print_rates(terminal, "file", "file", found.by_file)
    _print_samples(terminal, found)
    terminal.say("\n" + "\n".join([*found.notes, "Nothing was written."]), "yellow")
    terminal.json(asdict(found))
    return 0


def _print_rates(terminal: Terminal, key: str, heading: str, rates: list[dict[str, Any]]) -> None:
    worst = sorted(rates, key=lambda one: -one["failure_rate"])[:_SHOWN]
    rows = [
        [one[key] or "unknown", one["rows"], one["failed"], f"{one['failure_rate']:.1%}".rjust(6)]
        for one in rates
        if one in worst and (one["failed"] or len(rates) <= _SHOWN)
    ]
    if rows:
        terminal.say()
        terminal.table([heading, "rows", "failed", "  rate"], rows, states=True)
    if len(rows) < len(rates):
        terminal.say(f"(the worst {len(rows)} of {len(rates):,}; --json gives them all)", "dim")


def _print_samples(terminal: Terminal, found: Backtest) -> None:
    first = ("newly_held", "Newly held") if found.newly_held else ("failed", "Failing")
    for key, heading in (first, ("released", "Released")):
        if found.samples[key]:
            terminal.say(f"\n{heading}, such as:")
            names = list(dict.fromkeys(name for row in found.samples[key] for name in row))
            print_rows(terminal, [{name: row.get(name) for name in names} for row in found.samples[key]])
