"""What a user should know of the rows that a streaming table's rules have not judged, or judge differently now."""

from dq_assets.pipeline.commit import Batch
from dq_assets.spec import columns as c
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Constraint, NotNull, Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import held
from dq_assets.storage.state import TableState


def new_rule_notes(project: Project, table: Table, state: TableState) -> list[str]:
    """Of the rules that the last batch lacked. Those that become Delta constraints have notes of their own."""
    known = {result.name for result in state.verdict.rules}
    new = [
        rule.name
        for rule in project.rules_of(table)
        if rule.name not in known and not isinstance(rule.test, Constraint | NotNull)
    ]
    if not (table.kind is Kind.STREAMING and state.verdict.at and new):
        return []
    return [
        f"New rules judge only new rows: {', '.join(new)}. "
        f"To judge those that it has: dq run {table.name} --full-refresh"
    ]


def reordering_notes(batch: Batch) -> list[str]:
    """A row that was replayed came in after later ones. A refresh puts it back before them."""
    run, table = batch.start.run, batch.start.table
    failed = {result.name for result in batch.verdict.rules if result.failed}
    rules = [rule.name for rule in table.rules if isinstance(rule.test, Unique) and rule.name in failed]
    if not (rules and held.read(run.lake, table, f"{c.STATUS} = 'replayed'", [c.ROW_ID]).num_rows):
        return []
    return [
        f"Rows that had been replayed were judged in their first order of arrival, so {', '.join(rules)} may stop "
        f"other rows than before. For any whose value is free by now: dq replay {table.name}"
    ]
