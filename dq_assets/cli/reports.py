"""How a run or a replay ended, for a person and as JSON."""

from dataclasses import asdict
from typing import Any

from dq_assets.cli.states import gate_json, print_gate
from dq_assets.cli.terminal import Terminal
from dq_assets.orchestration.launcher import Report
from dq_assets.pipeline.runs import Outcome, Replayed
from dq_assets.pipeline.schema_changes import NEW_COLUMNS
from dq_assets.spec.project import Project
from dq_assets.spec.values import some, to_json
from dq_assets.storage.state import RuleResult

_COUNTS = ("rows_in", "written", "dropped", "quarantined", "superseded")


def run_json(project: Project, report: Report) -> dict[str, Any]:
    return {"run_id": report.run_id, "tables": [_table_json(project, report, outcome) for outcome in report.outcomes]}


def replay_json(project: Project, report: Report) -> dict[str, Any]:
    [outcome] = report.outcomes
    table = _table_json(project, report, outcome)
    kept = {key: table[key] for key in ("table", "status", "rules", "gate", "notes", "error")}
    return {**asdict(outcome.replayed or Replayed()), **kept, "run_id": report.run_id}


def print_run(terminal: Terminal, project: Project, report: Report) -> None:
    rows = [
        [
            outcome.table,
            outcome.status,
            *(getattr(outcome.counts, name) if outcome.verdict else "-" for name in _COUNTS),
        ]
        for outcome in report.outcomes
    ]
    terminal.table(["table", "status", *(name.replace("_", " ") for name in _COUNTS)], rows, states=True)
    _print_details(terminal, project, report)


def print_replay(terminal: Terminal, project: Project, report: Report) -> None:
    [outcome] = report.outcomes
    if outcome.replayed:
        counts = asdict(outcome.replayed)
        header = ["table", *(name.replace("_", " ") for name in counts)]
        terminal.table(header, [[outcome.table, *counts.values()]], states=True)
    _print_details(terminal, project, report)


def _table_json(project: Project, report: Report, outcome: Outcome) -> dict[str, Any]:
    judged = {rule.name: rule for rule in outcome.verdict.rules} if outcome.verdict else {}
    declared = project.rules_of(project.tables[outcome.table])
    results = {rule.name: RuleResult(name=rule.name, action=rule.action.value) for rule in declared} | judged
    rules = [result.model_dump(include={"name", "action", "passed", "failed"}) for result in results.values()]
    checks = [
        {"name": name, "passed": result.passed, "rows": result.rows, "error": result.error}
        for (table, name), result in report.checks.items()
        if table == outcome.table
    ]
    return {
        "table": outcome.table,
        "status": outcome.status,
        **outcome.counts.model_dump(),
        "rules": rules,
        "checks": checks,
        "new_columns": outcome.verdict.new_columns if outcome.verdict else [],
        "schema_changes": outcome.verdict.schema_changes if outcome.verdict else [],
        "gate": gate_json(report.gates.get(outcome.table)),
        "notes": outcome.notes,
        "error": str(outcome.error) if outcome.error else None,
    }


def _print_details(terminal: Terminal, project: Project, report: Report) -> None:
    failed = [
        [outcome.table, rule.name, rule.action, rule.failed, f"{rule.failure_rate:.1%}".rjust(6)]
        for outcome in report.outcomes
        for rule in (outcome.verdict.rules if outcome.verdict else ())
        if rule.failed
    ]
    if failed:
        terminal.say()
        terminal.table(["table", "rule", "action", "failed", "  rate"], failed, states=True)
    if notes := _notes(project, report):
        terminal.say("\n" + "\n".join(notes))
    errors = {outcome.table: outcome.error for outcome in report.outcomes if outcome.error}
    for gate in report.gates.values():
        if gate.is_closed and gate.table not in errors:
            print_gate(terminal, gate)
            for cause in gate.causes if terminal.as_json else ():
                terminal.warn(f"The gate of {gate.table} is closed: {cause.message}")
    problems = [*map(str, errors.values()), *(result.error for result in report.checks.values() if result.error)]
    for problem in dict.fromkeys(problems):
        terminal.warn(f"\n{problem}", "yellow" if " is blocked by " in problem.partition("\n")[0] else "red")
    for step, trace in report.crashes.items():
        if terminal.debug or not any(trace.splitlines()[0] in problem for problem in problems):
            terminal.warn(f"\n{step}: {trace if terminal.debug else trace.splitlines()[0]}", "red")


def _notes(project: Project, report: Report) -> list[str]:
    notes = []
    for outcome in report.outcomes:
        if (verdict := outcome.verdict) and not outcome.error:
            how = NEW_COLUMNS[project.tables[outcome.table].on_new_columns]
            if verdict.new_columns and (how != "added" or verdict.batch == 1):
                notes.append(f"{outcome.table}: new columns {how}: {', '.join(verdict.new_columns)}.")
            notes += [f"{outcome.table}: {change}" for change in verdict.schema_changes]
        notes += [f"{outcome.table}: {note}" for note in outcome.notes]
    for (table, name), result in report.checks.items():
        if result.sample:
            rows = some(result.rows, "row")
            notes.append(f'{table}: check "{name}" returns {rows}, such as {to_json(result.sample[0])}')
    return notes
