"""The command that shows whether all is well. It imports no engine, as it is run often and should be quick."""

from pathlib import Path

from dq_assets.cli.states import gate_json, print_alerts, print_gate
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import UNFINISHED_ERASURE, age
from dq_assets.declare.loader import load_project
from dq_assets.errors import StorageError
from dq_assets.monitoring.incidents import open_incidents
from dq_assets.pipeline.runs import Run
from dq_assets.spec.values import plain, some
from dq_assets.status.tables import project_status


def show_status(terminal: Terminal, root: Path) -> int:
    run = Run.start(load_project(root))
    statuses = project_status(run)
    rows = [
        [
            each.table,
            "-" if each.rows is None else each.rows,
            each.open,
            "updating" if each.gate is None else "closed" if each.gate.is_closed else "open",
            f"{age(each.judged_at)} ago" if each.judged_at else "never",
            ", ".join(each.blocked_by),
        ]
        for each in statuses
    ]
    terminal.table(["table", "rows", "held", "gate", "last batch", "blocked by"], rows, states=True)
    for each in statuses:
        if each.gate and each.gate.is_closed:
            print_gate(terminal, each.gate)
        for cause in each.gate.overridden if each.gate else ():
            terminal.say(f"\nOverridden on {each.table}: {cause.message.splitlines()[0]}", "yellow")
        if each.expired:
            see = f"dq quarantine show {each.table} --status expired"
            terminal.say(f"\n{each.table} has {some(each.expired, 'expired row')}: {see}", "yellow")
    if incidents := open_incidents(run.lake):
        unwell = ", ".join(dict.fromkeys(incident.table_name for incident in incidents))
        terminal.say(f"\n{some(len(incidents), 'open incident')}, on {unwell}: dq incidents", "red")
    try:
        alerts = print_alerts(terminal, run.project)
    except StorageError as error:
        alerts = {"alerts": None, "destinations": None}
        terminal.warn(f"No alert can be recorded or sent. {error}", "red")
    if run.lake.is_erasing:
        terminal.warn(UNFINISHED_ERASURE)
    tables = [{**plain({**vars(each), "gate": None}), "gate": gate_json(each.gate)} for each in statuses]
    terminal.json({"tables": tables, "incidents": plain([vars(one) for one in incidents]), **alerts})
    return int(any(each.gate and each.gate.is_closed for each in statuses))
