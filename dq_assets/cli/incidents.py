"""The `dq incidents` commands."""

from pathlib import Path

from dq_assets.cli.alerting import alert_on_change
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.incidents import NOT_AN_ISSUE, OPEN, apply_dismissals, decide, read_incidents
from dq_assets.monitoring.state import Memory
from dq_assets.pipeline.runs import Run
from dq_assets.spec.values import plain
from dq_assets.storage.lake import MONITORS


def list_incidents(terminal: Terminal, root: Path, with_resolved: bool) -> int:
    run = Run.start(load_project(root))
    incidents, clock = read_incidents(run.lake, only_standing=not with_resolved), Clock(run.project.timezone)
    for number, one in enumerate(incidents):
        about = [one.status.replace("_", " "), f"since {clock.spoken(one.opened_at)}"]
        about += [f"until {clock.spoken(one.resolved_at)}"] if one.resolved_at else []
        about += [f"assigned to {one.assignee}"] if one.assignee else []
        terminal.say("\n" * bool(number) + f"{one.id}  {one.table_name}, {one.check_name}: {', '.join(about)}", "bold")
        lines = [one.message, *[f"Likely cause: {one.root_cause}"] * (one.root_cause not in (None, one.table_name))]
        lines += [f"Downstream: {', '.join(one.downstream)}"] * bool(one.downstream)
        lines += [f"Not an issue: {one.reason}"] * (one.status == NOT_AN_ISSUE)
        terminal.say("\n".join(f"   {line}".replace("\n", "\\n") for line in lines))
    if not incidents:
        terminal.say("No incident yet." if with_resolved else "No incident stands.")
    terminal.json({"incidents": plain([vars(one) for one in incidents])})
    return 0


def assign(terminal: Terminal, root: Path, number: int, who: str) -> int:
    incident = decide(Run.start(load_project(root)), number, "incident_assign", assignee=who.strip() or None)
    terminal.say(f"Incident {number} is assigned to {incident.assignee or 'no one'}.")
    terminal.json(plain(vars(incident)))
    return 0


def dismiss(terminal: Terminal, root: Path, number: int, reason: str, undo: bool) -> int:
    from dq_assets.orchestration.assets.events import report_monitors

    if not (undo or reason.strip()):
        raise ProjectError('That needs a reason, for the audit log. Add --reason "...".')
    run = Run.start(load_project(root))
    with run.lake.lock(MONITORS):
        action, status = ("incident_reopen", OPEN) if undo else ("incident_dismiss", NOT_AN_ISSUE)
        incident = decide(run, number, action, reason.strip() or None, status=status)
        memory = Memory(run.lake, incident.table_name)
        if incident.table_name in run.project.monitors and (latest := memory.latest):
            apply_dismissals(latest, read_incidents(run.lake, only_standing=True))
            memory.keep_latest(latest)
            report_monitors(run, latest)
    terminal.say(f"Incident {number} is {incident.status.replace('_', ' ')}.")
    terminal.json(plain(vars(incident)))
    alert_on_change(terminal, run)
    return 0
