"""The commands that list, check, apply and drop constraints."""

from dataclasses import asdict
from pathlib import Path

from dq_assets.cli.alerting import alert_on_change
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import print_rows, short
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.governance.constraints.apply import (
    Preflight,
    apply_constraints,
    check_constraints,
    drop_constraint,
    verify_constraints,
)
from dq_assets.governance.constraints.enforcement import EVERY_WRITER, enforcement
from dq_assets.pipeline.constraints import binding_notes, bindings
from dq_assets.pipeline.gates import read_gate
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Table
from dq_assets.spec.values import some


def list_rules(terminal: Terminal, root: Path, names: list[str]) -> int:
    run = Run.start(load_project(root))
    tables = _named(run, names) or run.project.stored
    rules = [rule for table in tables for rule in enforcement(run, table)]
    rows = [[one.table, one.name, one.effect, one.binds, one.state or "", short(one.condition)] for one in rules]
    terminal.table(["table", "rule", "effect", "binds", "in Delta", "passes where"], rows)
    if any(rule.binds == EVERY_WRITER for rule in rules):
        terminal.say(
            "\nThe effect is that in an update by dq-assets. Any other writer that is bound is refused.", "dim"
        )
    for table in tables:
        for note in binding_notes(run.project, table, target) if (target := run.lake.open(table.name)) else ():
            terminal.say(f"{table.name}: {note}", "yellow")
    terminal.json({"rules": list(map(asdict, rules))})
    return 0


def check(terminal: Terminal, root: Path, names: list[str]) -> int:
    with terminal.progress() as progress:
        run = Run.start(load_project(root), progress=progress)
        found = [check_constraints(run, table) for table in _constrained(run, names)]
    return _report(terminal, found, is_check=True)


def apply(terminal: Terminal, root: Path, names: list[str], quarantine_history: bool, reason: str | None) -> int:
    with terminal.progress() as progress:
        run = Run.start(load_project(root), progress=progress)
        tables = _constrained(run, names)
        # A mistake in one table's constraints must stop the command before another table is changed.
        for table in tables:
            verify_constraints(run, table)
        found = [apply_constraints(run, table, quarantine_history, reason) for table in tables]
    for one in (one for one in found if one.quarantined):
        from dq_assets.orchestration.assets.events import report_triage

        report_triage(run, run.project.tables[one.table])
        causes = read_gate(run, run.project.tables[one.table]).causes
        one.notes += [f"Its gate is closed: {cause.message} {cause.fix}".strip() for cause in causes]
    status = _report(terminal, found, is_check=False)
    alert_on_change(terminal, run)
    return status


def drop(terminal: Terminal, root: Path, name: str, constraint: str, reason: str) -> int:
    if not reason.strip():
        raise ProjectError("--reason is empty. Say why, for the audit log.")
    run = Run.start(load_project(root))
    table = run.project.find(name)
    gone = drop_constraint(run, table, constraint, reason)
    terminal.say(f"{table.name} no longer has the constraint {gone.name} ({gone.stored}).")
    still = "It is still declared, so updates still judge by it, and the table gets it again when it is next rebuilt."
    notes = [still if gone.rule else f"To judge the rows that it held again: dq replay {table.name}"]
    terminal.say(notes[0], "yellow" if gone.rule else "")
    terminal.json({"table": table.name, "dropped": gone.name, "text": gone.stored, "notes": notes})
    return 0


def _named(run: Run, names: list[str]) -> list[Table]:
    named = {run.project.find(name).name for name in names}
    return [table for table in run.project.stored if table.name in named]


def _constrained(run: Run, names: list[str]) -> list[Table]:
    return _named(run, names) or [table for table in run.project.stored if bindings(run.project, table, None)]


def _report(terminal: Terminal, found: list[Preflight], is_check: bool) -> int:
    rows = [
        [one.table, each.name, each.state, each.violations if one.status != "not built" else "-"]
        for one in found
        for each in one.constraints
    ]
    was_moved = any(one.quarantined for one in found) and all(one.status != "dirty" for one in found)
    if rows:
        terminal.table(["table", "constraint", "in Delta", "moved" if was_moved else "violations"], rows, states=True)
    else:
        terminal.say(
            "No Delta constraint is declared: no CHECK, and no NOT NULL column. Keys and other rules bind only "
            "dq-assets, and judge the rows that a table already has in: dq run TABLE --full-refresh"
        )
    for one in found:
        for each in one.constraints if one.status == "dirty" else ():
            if each.sample:
                terminal.say(f"\n{one.table}: {some(each.violations, 'row')} against {each.name}, such as:", "red")
                print_rows(terminal, each.sample)
        if lines := _outcome(one, is_check):
            terminal.say("\n" + "\n".join(f"{one.table}: {line}" for line in lines))
    clean = all(one.status != "dirty" for one in found)
    terminal.json({"clean": clean, "tables": list(map(asdict, found))})
    return int(not clean)


def _outcome(found: Preflight, is_check: bool) -> list[str]:
    lines, is_done, command = [], found.status == "applied", f"dq constraints apply {found.table}"
    if found.status == "not built":
        return ["It has not been built yet, and gets its constraints when it is."] if found.constraints else []
    if upgrade := found.protocol_upgrade:
        change = f"the writer feature {upgrade.feature}" if upgrade.feature else f"writer version {upgrade.after}"
        lines.append(
            f"{'It now has' if is_done else 'Applying would give it'} {change} (from version {upgrade.before}), "
            "for good. Writers that lack that can no longer write to it; readers are not affected."
        )
    if found.rewrites_files and found.status == "clean":
        lines.append("Applying would write its files again, to make a column NOT NULL.")
    if found.status == "dirty":
        share = f"{found.violating_rows:,} of its {some(found.rows, 'row')}"
        lines.append(f"Nothing was changed. To hold {share} and go on: {command} --quarantine-history")
    elif found.quarantined:
        lines.append(f"Moved {some(found.quarantined, 'row')} to its quarantine: dq quarantine show {found.table}")
    elif is_check and any(one.state != "applied" for one in found.constraints):
        lines.append(f"All of its {some(found.rows, 'row')} pass. Next: {command}")
    return [*lines, *found.notes]
