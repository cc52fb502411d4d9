"""The commands that run the monitors, look back with them, and write the report."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dq_assets.alerts.background_delivery import Courier
from dq_assets.cli.alerting import delivering
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_project
from dq_assets.declare.yaml.selectors import select_tables
from dq_assets.errors import ProjectError, StorageError
from dq_assets.monitoring.backtest import backtest
from dq_assets.monitoring.causes import explained
from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.findings import Examination, Health, Scan, Watch, worst
from dq_assets.monitoring.results import result_row
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.values import plain, some

_MOST_LINES = 10
_OUR_MARK = b'<meta name="generator" content="dq-assets">'


def run(terminal: Terminal, root: Path, names: list[str], as_of: str | None) -> int:
    project = load_project(root)
    tables = select_tables(project, names, None, with_foreign=True)
    moment = _moment(project, as_of)
    with delivering(terminal, project) as courier:
        found, as_json = monitor(terminal, project, tables, moment, courier)
        terminal.json(as_json)
    return found.exit_status


def monitor(
    terminal: Terminal, project: Project, tables: tuple[str, ...], as_of: datetime | None, courier: Courier | None
) -> tuple[Scan, dict[str, Any]]:
    """Runs the monitors and prints what they found. Also gives that as JSON."""
    from dq_assets.orchestration.launcher import launch_monitors
    from dq_assets.orchestration.observer import Observer

    with terminal.progress() as progress:
        run_id, found = launch_monitors(project, tables, as_of, Observer(progress, courier=courier))
    examined = list(found.tables.values())
    rows = [[one.table, one.status.value, *(worst(one.of(check)) or "-" for check in Watch)] for one in examined]
    terminal.table(["table", "status", *(check.replace("_", " ") for check in Watch)], rows, states=True)
    for one in examined:
        _print_findings(terminal, one)
    if learning := [one.table for one in examined if one.status is Health.TRAINING]:
        terminal.say()
        for message in dict.fromkeys(message for name in learning for message in found.tables[name].messages):
            own = [name for name in learning if message in found.tables[name].messages]
            terminal.say(f"{', '.join(own)}: {message}", "dim")
    changes = {"opened": found.opened, "resolved": found.resolved}
    if any(changes.values()):
        counts = [f"{len(numbers):,} {how}" for how, numbers in changes.items() if numbers]
        terminal.say(f"\nIncidents: {', '.join(counts)}. See them: dq incidents")
    tables_json = [_table_json(one) for one in examined]
    return found, plain({"run_id": run_id, "as_of": found.at, "tables": tables_json, "incidents": changes})


def look_back(terminal: Terminal, root: Path, name: str, as_of: str | None) -> int:
    project = load_project(root)
    watched = project.find_monitor(name)
    result = backtest(Run.start(project), watched, datetime.now(UTC), _moment(project, as_of))
    rows = [
        [
            f"{day.day:%a %Y-%m-%d}",
            day.rows,
            *("" if n is None else round(n) for n in (day.expected, day.low)),
            day.status.value,
            ", ".join(day.alarms),
        ]
        for day in result.days
    ]
    if rows:
        terminal.table(["day", "rows", "expected", "low", "status", "alarms"], rows, states=True)
        counts = Counter(day.status for day in result.days)
        said = f"{counts[Health.UNHEALTHY]:,} of {some(len(rows), 'day')} would have alarmed"
        terminal.say(f"\n{said}, and {counts[Health.TRAINING]:,} went on training.")
    for note in result.notes:
        terminal.say(note, "yellow")
    terminal.json(plain({"table": watched.table, "days": [vars(day) for day in result.days], "notes": result.notes}))
    return 0


def report(terminal: Terminal, root: Path, out: Path | None) -> int:
    from dq_assets.monitoring.report.page import render_report

    project, file = load_project(root), out or root / "report.html"
    if file.is_dir() or (out and file.is_file() and file.suffix.lower() not in (".html", ".htm")):
        raise ProjectError(f"{file} is there already, and is no report. Name a file such as report.html.")
    if out is None and file.exists() and _OUR_MARK not in file.read_bytes():
        raise ProjectError(f"{file} is not a report of dq-assets. To replace it or write another, pass --out FILE.")
    page = render_report(Run.start(project))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(page.encode(errors="replace"))
    except OSError as error:
        raise StorageError(f"{file} could not be written: {error.strerror}. Name another place with --out.") from error
    terminal.say(f"Wrote {file}")
    terminal.json({"file": str(file.resolve())})
    return 0


def _moment(project: Project, as_of: str | None) -> datetime | None:
    return None if as_of is None else Clock(project.timezone).read(as_of, "--as-of")


def _print_findings(terminal: Terminal, found: Examination) -> None:
    lines = [finding.message for finding in found.alarms]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES:,} more."]
    downstream = f"Downstream: {', '.join(found.downstream)}." if lines and found.downstream else None
    dismissed = [f"Not an issue: {finding.message}" for finding in found.findings if finding.is_dismissed]
    lines += filter(None, [explained(found.cause, found.table), downstream, found.error, *dismissed, *found.notes])
    if lines:
        terminal.say(f"\n{found.table}", "bold red" if found.alarms or found.error else "bold")
        terminal.say("\n".join(f"  {line}".replace("\n", "\\n") for line in lines))


def _table_json(found: Examination) -> dict[str, Any]:
    """A row of system.table_results, with each status in lower case as everywhere else in JSON."""

    def lowered(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item.lower() if key == "status" else lowered(item) for key, item in value.items()}
        return [lowered(item) for item in value] if isinstance(value, list) else value

    row = result_row(found)
    kept = ["status", "message", *Watch, "downstream_impact", "root_cause_analysis"]
    more = {"windows_profiled": found.windows_profiled, "notes": found.notes, "error": found.error}
    return {"table": found.table, **lowered({str(key): row[key] for key in kept}), **more}
