"""Gates and alerts, for a person and as JSON."""

import shlex
from dataclasses import asdict
from typing import Any

from dq_assets.alerts.delivery import Backlog, backlogs
from dq_assets.alerts.outbox import Outbox
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import age
from dq_assets.pipeline.gates import Gate
from dq_assets.spec.project import Project
from dq_assets.spec.values import plain, some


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
    if not gate.is_damaged:
        terminal.say(f'  To go on regardless: dq gate open {gate.table} --reason "..."', "dim")


def print_alerts(terminal: Terminal, project: Project) -> dict[str, Any]:
    """The conditions that stand and the destinations that are behind. Gives them as JSON."""
    standing = {
        one.notice.condition_key: one.notice for one in Outbox(project).standing() if one.notice.state != "event"
    }
    if standing:
        terminal.say()
        rows = [[one.alert, age(one.started_at), one.title.removeprefix("Still: ")] for one in standing.values()]
        terminal.table(["alert", "for", "as last sent"], rows)
    found = backlogs(project)
    for backlog in found:
        if backlog.pending:
            terminal.say(f"\n{waiting_note(project, backlog)}", "red" if backlog.error else "yellow")
    alerts = [
        {"alert": one.alert, "table": one.table_name, "title": one.title, "started_at": one.started_at}
        for one in standing.values()
    ]
    return {"alerts": plain(alerts), "destinations": plain([asdict(backlog) for backlog in found])}


def waiting_note(project: Project, backlog: Backlog) -> str:
    name = shlex.quote(backlog.name)
    what = (
        f"{some(backlog.pending, 'alert')} for {backlog.name} {'is' if backlog.pending == 1 else 'are'} not delivered"
    )
    fix = (
        "To try again: dq alerts send" if backlog.name in project.destinations else f"To give up: dq alerts drop {name}"
    )
    return f"{what}, the oldest for {age(backlog.oldest)}{f': {backlog.error}' if backlog.error else ''}. {fix}"
