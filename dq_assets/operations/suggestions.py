"""Suggesting types, a key and rules from a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dq_assets.errors import ProjectError
from dq_assets.errors import suggest as nearest
from dq_assets.governance.rule_store import Draft, Store
from dq_assets.governance.rule_validation import takes_rules
from dq_assets.governance.suggestions.names import first_free
from dq_assets.governance.suggestions.proposals import Proposal, propose
from dq_assets.governance.suggestions.python_text import comment, form_options, model_lines, pipeline_text
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import sql_name


@dataclass(frozen=True)
class SuggestedColumn:
    name: str
    type: str
    note: str | None


@dataclass(frozen=True)
class SuggestedRule:
    name: str
    condition: str
    action: str
    evidence: str
    failed: int
    failure_rate: float


@dataclass(frozen=True)
class Suggestions:
    """What a table's rows suggest."""

    table: str
    rows: int
    columns: list[SuggestedColumn]
    key: list[str]
    rules: list[SuggestedRule]


@dataclass(frozen=True)
class SuggestResult(Suggestions, Result):
    """The result of `dq rules suggest`."""

    code: str | None
    """For an ingested table, a table that would read it. For any other, a schema that would fit its text."""
    applied: bool
    is_ingested: bool = field(metadata=NOT_IN_JSON)


def suggest(run: Run, name: str, apply: bool, only: Sequence[str], reason: str | None) -> SuggestResult:
    table = takes_rules(run.project, name) if apply else run.project.find(name)
    proposal = propose(run, table)
    names = [rule.name for rule in proposal.rules]
    if unknown := [one for one in only if one not in names]:
        raise ProjectError(f'"{unknown[0]}" is not suggested.', fix=nearest(unknown[0], names, "suggestions"))
    proposal = replace(proposal, rules=[rule for rule in proposal.rules if not only or rule.name in only])
    if apply:
        drafts = [
            Draft(rule.name, table.name, None, rule.condition, Action.WARN, reason or f"Suggested. {rule.grounds}")
            for rule in proposal.rules
        ]
        Store(run).set(drafts)
    found, code = suggestions_of(table.name, proposal), _code(run.project, table, proposal)
    return SuggestResult(**vars(found), code=code, applied=apply, is_ingested=table.kind is Kind.INGESTED)


def suggestions_of(table: str, proposal: Proposal) -> Suggestions:
    columns = [SuggestedColumn(one.name, sql_name(one.dtype), one.why or None) for one in proposal.columns]
    rules = [
        SuggestedRule(rule.name, rule.condition, Action.WARN.value, rule.evidence, rule.failed, rule.failure_rate)
        for rule in proposal.rules
    ]
    return Suggestions(table, proposal.rows, columns, list(proposal.key.columns) if proposal.key else [], rules)


def _code(project: Project, table: Table, proposal: Proposal) -> str | None:
    if table.kind is Kind.INGESTED:
        name = first_free(f"silver.{table.name.partition('.')[2]}", lambda one: one not in project.tables)
        return pipeline_text(proposal, table.name, name, None)
    options = [comment(f"Give the table {option} too.") for option in form_options(proposal.columns)]
    return "\n".join([*model_lines(proposal.columns, table.name), *options, ""]) if proposal.retypes else None
