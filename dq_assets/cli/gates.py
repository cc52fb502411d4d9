"""A gate, for a person and as JSON, and the command that opens one."""

from pathlib import Path
from typing import Any

from dq_assets.cli.alerting import alert_on_change
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loading import load_project
from dq_assets.errors import ProjectError
from dq_assets.update.gates import Gate, closed_gate_above, open_gate
from dq_assets.update.runs import Run


def gate_json(gate: Gate | None) -> dict[str, Any] | None:
    if gate is None:
        return None
    causes, overridden = ([cause.message for cause in group] for group in (gate.causes, gate.overridden))
    return {"open": not gate.is_closed, "causes": causes, "overridden": overridden}


def print_gate(terminal: Terminal, gate: Gate) -> None:
    terminal.say(f"\nThe gate of {gate.table} is closed:", "red")
    for cause in gate.causes:
        for line in [*cause.message.splitlines(), *filter(None, [cause.fix])]:
            terminal.say(f"  {line}")
    terminal.say(f'  To go on regardless: dq gate open {gate.table} --reason "..."', "dim")


def override(terminal: Terminal, root: Path, name: str, reason: str) -> int:
    if not reason.strip():
        raise ProjectError("--reason is empty. Say why, for the audit log.")
    run = Run.start(load_project(root))
    table = run.project.find(name)
    causes = [cause.message for cause in open_gate(run, table, reason)]
    terminal.say(f"The gate of {table.name} is {'open, overriding:' if causes else 'already open.'}")
    for cause in causes:
        terminal.say(f"  {cause.splitlines()[0]}")
    if above := closed_gate_above(run, table):
        terminal.say(f"{table.name} is still held by the gate of {above.table}.", "yellow")
    terminal.json({"table": table.name, "overridden": causes})
    alert_on_change(terminal, run)
    return 0
