"""The command that suggests types, a key and rules."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.errors import suggest as nearest
from dq_assets.governance.rule_store import Draft, Store
from dq_assets.governance.rule_validation import takes_rules
from dq_assets.governance.suggestions.names import first_free
from dq_assets.governance.suggestions.proposals import Proposal, propose
from dq_assets.governance.suggestions.python_text import comment, form_options, model_lines, pipeline_text
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import sql_name
from dq_assets.spec.values import some


def suggest(terminal: Terminal, root: Path, name: str, apply: bool, only: list[str], reason: str | None) -> int:
    with terminal.progress() as progress:
        run = Run.start(load_project(root), progress=progress)
        table = takes_rules(run.project, name) if apply else run.project.find(name)
        proposal = propose(run, table)
    names = [rule.name for rule in proposal.rules]
    if unknown := [one for one in only if one not in names]:
        raise ProjectError(f'"{unknown[0]}" is not suggested. {nearest(unknown[0], names, "suggestions")}')
    proposal = replace(proposal, rules=[rule for rule in proposal.rules if not only or rule.name in only])
    if apply:
        drafts = [
            Draft(rule.name, table.name, None, rule.condition, Action.WARN, reason or f"Suggested. {rule.grounds}")
            for rule in proposal.rules
        ]
        Store(run).set(drafts)
    print_suggestions(terminal, proposal)
    code = _code(run.project, table, proposal)
    if code:
        what = "A table that would read it" if table.kind is Kind.INGESTED else "Its text would fit this schema="
        terminal.say(f"\n{what}:\n\n{code}")
    if proposal.rules and table.kind is not Kind.INGESTED:
        stored = f"Stored {some(len(proposal.rules), 'rule')}. To promote one: dq rules set NAME --action quarantine"
        terminal.say(
            f'\n{stored} --reason "..."' if apply else "\nTo store them, to warn, add --apply; for some, --only NAME."
        )
    terminal.json({**proposal_json(table.name, proposal), "code": code, "applied": apply})
    return 0


def print_suggestions(terminal: Terminal, proposal: Proposal) -> None:
    rows = [
        [rule.name, rule.failed, f"{rule.failure_rate:.1%}".rjust(6), rule.condition, rule.evidence]
        for rule in proposal.rules
    ]
    if rows:
        terminal.table(["rule", "failed", "  rate", "passes where", "evidence"], rows, states=True)
    else:
        terminal.say(f"Its {some(proposal.rows, 'row')} suggest no rule that it lacks.")


def proposal_json(table: str, proposal: Proposal) -> dict[str, Any]:
    rules = [
        {"name": rule.name, "condition": rule.condition, "action": Action.WARN.value, "evidence": rule.evidence}
        | {"failed": rule.failed, "failure_rate": rule.failure_rate}
        for rule in proposal.rules
    ]
    columns = [{"name": one.name, "type": sql_name(one.dtype), "note": one.why or None} for one in proposal.columns]
    key = list(proposal.key.columns) if proposal.key else []
    return {"table": table, "rows": proposal.rows, "columns": columns, "key": key, "rules": rules}


def _code(project: Project, table: Table, proposal: Proposal) -> str | None:
    if table.kind is Kind.INGESTED:
        name = first_free(f"silver.{table.name.partition('.')[2]}", lambda one: one not in project.tables)
        return pipeline_text(proposal, table.name, name, None)
    options = [comment(f"Give the table {option} too.") for option in form_options(proposal.columns)]
    return "\n".join([*model_lines(proposal.columns, table.name), *options, ""]) if proposal.retypes else None
