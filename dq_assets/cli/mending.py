"""The commands that change a quarantine: repair, import, discard, reopen and expire."""

from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dq_assets.cli.alerting import alert_on_change
from dq_assets.cli.states import gate_json, print_gate
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import NOTHING_CHANGED, print_rows
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.pipeline.gates import read_gate
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine import close
from dq_assets.quarantine import repair as repairing
from dq_assets.quarantine.export_import import import_rows
from dq_assets.quarantine.summary import brief
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.values import plain, some


class Mender:
    """A gate that stays closed is told of, but does not set the exit status: the command did what was asked."""

    def __init__(self, terminal: Terminal, root: Path, reason: str | None, dry_run: bool, unmask: bool = False) -> None:
        self._terminal, self._reason, self._unmask = terminal, reason, unmask
        self._run = replace(Run.start(load_project(root)), is_dry=dry_run)

    def repair(self, name: str, where: str, assignments: list[str], revert: bool) -> int:
        run, table = self._run, self._run.project.find(name)
        if revert and assignments:
            raise ProjectError("--revert takes back all of a row's repairs, and cannot go with --set. Leave one out.")
        if revert:
            return self._repaired(table, repairing.revert(run, table, where, self._reason), "restored")
        return self._repaired(table, repairing.repair(run, table, where, assignments, self._reason), "repaired")

    def take_edits(self, name: str, file: Path) -> int:
        table = self._run.project.find(name)
        result = import_rows(self._run, table, file, self._reason)
        return self._repaired(table, result, "repaired", f"{file} has no edit that is not recorded already.")

    def discard(self, name: str, where: str) -> int:
        table = self._run.project.find(name)
        return self._end(self._marked(table, close.discard(self._run, table, where, self._reason), "discarded"))

    def reopen(self, name: str, where: str) -> int:
        table = self._run.project.find(name)
        return self._end(self._marked(table, close.reopen(self._run, table, where, self._reason), "reopened"))

    def expire(self, name: str | None) -> int:
        project = self._run.project
        named = [project.find(name)] if name else project.stored
        tables = [table for table in named if table.quarantine.expire_after is not None]
        if name and named[0].kind is Kind.INGESTED:
            raise ProjectError(f"Lines that did not parse never expire. Close them: dq quarantine discard {name} ...")
        if name and not tables:
            raise ProjectError(f'{named[0].name} has no expire_after. Add @dq.quarantine(expire_after="90d") to it.')
        if not tables:
            self._terminal.say("No table has an expire_after.")
        results = [self._marked(one, close.expire(self._run, one, datetime.now(UTC)), "expired") for one in tables]
        return self._end({"expired": sum(result["expired"] for result in results), "tables": results})

    def _repaired(self, table: Table, result: repairing.Repaired, done: str, if_none: str | None = None) -> int:
        terminal = self._terminal
        result = result if self._unmask else result.masked(self._run.project.sensitive_in(table))
        print_rows(terminal, result.changes)
        self._count(table, result.repaired, len({change[ROW_ID] for change in result.changes}), done, result.notes)
        if not result.repaired:
            reopening = "Reopen a discarded or expired one first. "
            terminal.say(if_none or f"--where matches no open row. {reopening}{_see_all(table)}", "yellow")
        elif not self._run.is_dry:
            self._report(table)
            terminal.say(f"To judge and write them: dq replay {table.name}", "dim")
        return self._end({"table": table.name, **asdict(result)})

    def _marked(self, table: Table, result: close.Marked, done: str) -> dict[str, Any]:
        print_rows(self._terminal, brief(result.rows))
        self._count(table, result.count, len(result.rows), done, result.notes)
        gate = None
        if not result.count and done != "expired":
            kinds = "open or expired" if done == "discarded" else "discarded or expired"
            self._terminal.say(f"--where matches no {kinds} row. {_see_all(table)}", "yellow")
        if result.count and not self._run.is_dry:
            self._report(table)
            gate = read_gate(self._run, table)
            print_gate(self._terminal, gate) if gate.is_closed else self._terminal.say("Its gate is open.", "green")
        return {"table": table.name, done: result.count, "gate": gate_json(gate), "notes": result.notes}

    def _count(self, table: Table, count: int, shown: int, done: str, notes: list[str]) -> None:
        verb = "would be" if self._run.is_dry else "was" if count == 1 else "were"
        first = f", of which those are the first {shown}" if shown < count else ""
        self._terminal.say(f"{chr(10) * bool(shown)}{some(count, 'row')} of {table.name} {verb} {done}{first}.")
        for note in notes:
            self._terminal.say(note, "yellow")

    def _report(self, table: Table) -> None:
        from dq_assets.orchestration.assets.events import report_triage

        report_triage(self._run, table)

    def _end(self, result: dict[str, Any]) -> int:
        if self._run.is_dry:
            self._terminal.say(NOTHING_CHANGED, "yellow")
        self._terminal.json(plain({**result, "dry_run": self._run.is_dry}))
        alert_on_change(self._terminal, self._run)
        return 0


def _see_all(table: Table) -> str:
    return f"See them all: dq quarantine show {table.name} --status all"
