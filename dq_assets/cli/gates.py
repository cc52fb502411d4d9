"""The command that opens a gate."""

from pathlib import Path

from dq_assets.cli.alerting import alert_on_change
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.orchestration.assets.events import report_triage
from dq_assets.pipeline.gates import closed_gate_above, open_gate
from dq_assets.pipeline.runs import Run


def override(terminal: Terminal, root: Path, name: str, reason: str) -> int:
    if not reason.strip():
        raise ProjectError("--reason is empty. Say why, for the audit log.")
    run = Run.start(load_project(root))
    table = run.project.find(name)
    causes = [cause.message for cause in open_gate(run, table, reason)]
    if causes:
        report_triage(run, table)
    terminal.say(f"The gate of {table.name} is {'open, overriding:' if causes else 'already open.'}")
    for cause in causes:
        terminal.say(f"  {cause.splitlines()[0]}")
    if above := closed_gate_above(run, table):
        terminal.say(f"{table.name} is still held by the gate of {above.table}.", "yellow")
    terminal.json({"table": table.name, "overridden": causes})
    alert_on_change(terminal, run)
    return 0
