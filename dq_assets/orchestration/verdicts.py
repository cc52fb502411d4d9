"""A table's rules as asset checks. They report what the update stored, and read no rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from dagster import AssetCheckResult, AssetCheckSeverity, AssetCheckSpec

from dq_assets.lake.records import RuleResult, Standing, Verdict
from dq_assets.orchestration.metadata import code, escaped, rate, rows_table
from dq_assets.orchestration.naming import asset_key
from dq_assets.spec.project import Project
from dq_assets.spec.rules import (
    NEW_COLUMNS,
    READABLE_FILES,
    REPEATED_FILES,
    SCHEMA_CHANGES,
    Action,
    Condition,
    Constraint,
    Rule,
    slug,
)
from dq_assets.spec.tables import Files, Kind, Table

_FAILING_ROWS = {
    Action.WARN: "are written, and counted",
    Action.DROP: "are dropped",
    Action.QUARANTINE: "are held in quarantine",
    Action.FAIL: "stop the update",
}
_NEW_COLUMNS = {"add": "added", "warn": "left out", "rescue": "kept in `_rescued_data`", "fail": "refused"}


def verdict_specs(project: Project, table: Table) -> Iterator[AssetCheckSpec]:
    key = asset_key(table.name)
    for rule in project.rules_of(table):
        demand = code(rule.description) if isinstance(rule.test, Condition) else escaped(rule.description)
        about = f"Passes where {demand}. Rows that fail {_FAILING_ROWS[rule.action]}."
        about += " As a Delta constraint, it binds other writers too." * isinstance(rule.test, Constraint)
        yield AssetCheckSpec(slug(rule.name), asset=key, description=about)
    about = f"Columns that the table does not expect are {_NEW_COLUMNS[table.on_new_columns]}."
    yield AssetCheckSpec(NEW_COLUMNS, asset=key, description=about)
    about = "The latest batch added, removed, retyped or lacked no column."
    yield AssetCheckSpec(SCHEMA_CHANGES, asset=key, description=about)
    if table.kind is Kind.INGESTED:
        yield AssetCheckSpec(READABLE_FILES, asset=key, description="No file stands refused.")
        yield AssetCheckSpec(REPEATED_FILES, asset=key, description="This run met no file rewritten or sent again.")


def verdict_results(
    project: Project, table: Table, standing: Standing, verdict: Verdict, repeats: Sequence[str]
) -> Iterator[AssetCheckResult]:
    key, results = asset_key(table.name), {result.name: result for result in verdict.rules}
    for rule in project.rules_of(table):
        yield _rule_result(table, rule, results.get(rule.name), verdict.batch)
    new = verdict.new_columns
    yield AssetCheckResult(
        asset_key=key,
        check_name=NEW_COLUMNS,
        passed=not new or table.on_new_columns == "add",
        severity=AssetCheckSeverity.ERROR if table.on_new_columns == "fail" else AssetCheckSeverity.WARN,
        description=f"{escaped(', '.join(new))}: {_NEW_COLUMNS[table.on_new_columns]}." if new else None,
        metadata={"new_columns": ", ".join(new)} if new else {},
    )
    yield _listing(table, SCHEMA_CHANGES, "changes", "columns", verdict.schema_changes)
    if isinstance(table.body, Files):
        refused, closes = [cause.message for cause in standing.refused], table.body.on_bad_file == "fail"
        yield _listing(table, READABLE_FILES, "refused", "files", refused, closes)
        yield _listing(table, REPEATED_FILES, "repeated", "files", repeats)


def _listing(
    table: Table, name: str, count: str, listed: str, problems: Sequence[str], is_error: bool = False
) -> AssetCheckResult:
    """A check that fails if there are problems, and shows their number and the first of them under these labels."""
    shown = {listed: rows_table([{"problem": problem} for problem in problems[:100]])} if problems else {}
    return AssetCheckResult(
        asset_key=asset_key(table.name),
        check_name=name,
        passed=not problems,
        severity=AssetCheckSeverity.ERROR if is_error else AssetCheckSeverity.WARN,
        description=escaped(problems[0]) if problems else None,
        metadata={count: len(problems), **shown},
    )


def _rule_result(table: Table, rule: Rule, result: RuleResult | None, batch: int) -> AssetCheckResult:
    metadata: dict[str, Any] = {"action": rule.action.value}
    summary = "No row has been judged by this rule yet."
    if result:
        summary = f"{result.failed:,} of {result.passed + result.failed:,} rows failed in batch {batch}."
        metadata |= {"passed": result.passed, "failed": result.failed, "failure_rate": rate(result.failure_rate)}
        metadata |= {"sample": rows_table(result.sample)} if result.sample else {}
        metadata |= {"note": result.note} if result.note else {}
    stops = rule.action is Action.FAIL or (result and result.note and rule.action is not Action.WARN)
    return AssetCheckResult(
        asset_key=asset_key(table.name),
        check_name=slug(rule.name),
        passed=not (result and result.failed),
        severity=AssetCheckSeverity.ERROR if stops else AssetCheckSeverity.WARN,
        description=summary,
        metadata=metadata,
    )
