"""A table's rules as asset checks. They report what the update stored, and read no rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from dagster import AssetCheckResult, AssetCheckSeverity, AssetCheckSpec

from dq_assets.orchestration.assets.metadata import code, escaped, rate, rows_table
from dq_assets.orchestration.names import asset_key
from dq_assets.pipeline.rules.stored_rules import as_governed
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.sources.cut_off import is_cut_off
from dq_assets.spec.project import Project
from dq_assets.spec.rules import (
    GOVERNED_RULES,
    NEW_COLUMNS,
    READABLE_FILES,
    REPEATED_FILES,
    SCHEMA_CHANGES,
    Action,
    Condition,
    Constraint,
    Converts,
    Rule,
    slug,
)
from dq_assets.spec.tables import Kind, Table
from dq_assets.status.last_batch import last_verdict
from dq_assets.storage.state import RuleResult

_FAILING_ROWS = {
    Action.WARN: "are written, and counted",
    Action.DROP: "are dropped",
    Action.QUARANTINE: "are held in quarantine",
    Action.FAIL: "stop the update",
}
_NEW_COLUMNS = {"add": "added", "warn": "left out", "rescue": "kept in `_rescued_data`", "fail": "refused"}


def verdict_specs(project: Project, table: Table) -> Iterator[AssetCheckSpec]:
    key = asset_key(table.name)
    for rule in project.declared_rules(table):
        demand = code(rule.description) if isinstance(rule.test, Condition) else escaped(rule.description)
        about = f"Passes where {demand}. Rows that fail {_FAILING_ROWS[rule.action]}."
        if isinstance(rule.test, Constraint):
            about += " As a Delta constraint, it binds other writers too."
        yield AssetCheckSpec(slug(rule.name), asset=key, description=about)
    about = f"Columns that the table does not expect are {_NEW_COLUMNS[table.on_new_columns]}."
    yield AssetCheckSpec(NEW_COLUMNS, asset=key, description=about)
    about = "The latest batch added, removed, retyped or lacked no column."
    yield AssetCheckSpec(SCHEMA_CHANGES, asset=key, description=about)
    if table.kind is Kind.INGESTED:
        yield AssetCheckSpec(READABLE_FILES, asset=key, description="No file stands refused.")
        yield AssetCheckSpec(
            REPEATED_FILES, asset=key, description="The latest files had none that was rewritten or sent again."
        )
    else:
        about = "No row of the latest batch failed a stored rule (see `dq rules set`), or a conversion of its text."
        yield AssetCheckSpec(_governed_name(project, table), asset=key, description=about)


def verdict_results(run: Run, table: Table, outcome: Outcome | None) -> Iterator[AssetCheckResult]:
    """Of the latest batch of new rows. A replay judges only held rows, so it can fail a check, but clears none."""
    # The update may have waited for its turn, and met newer stored rules than its run began with.
    project, state = as_governed(run.project, run.lake), run.lake.state(table.name)
    verdict = latest = (outcome and outcome.verdict) or state.verdict
    if latest.is_replay:
        verdict = last_verdict(run.lake, table, bool(state.failure))
    key = asset_key(table.name)
    results = {result.name: (result, f"batch {verdict.batch}") for result in verdict.rules}
    for result in latest.rules:
        if result.name not in results or (result.failed and not results[result.name][0].failed):
            results[result.name] = result, f"batch {latest.batch}, a replay"
    for rule in project.declared_rules(table):
        yield _rule_result(table, rule, *results.get(rule.name, (None, "")))
    if table.kind is not Kind.INGESTED:
        yield _governed_result(project, table, list(results.values()))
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
    if table.kind is Kind.INGESTED:
        refused = [cause.message for cause in state.refused]
        closes = table.closes_on_refusal or any(map(is_cut_off, state.refused))
        yield _listing(table, READABLE_FILES, "refused", "files", refused, closes)
        yield _listing(table, REPEATED_FILES, "repeated", "files", outcome.repeats if outcome else ())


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


def _governed_name(project: Project, table: Table) -> str:
    """A user's rule keeps its name. No slug ends in an underscore."""
    taken = [*(rule.name for rule in project.declared_rules(table)), *(one.name for one in project.checks_on(table))]
    return f"{GOVERNED_RULES}_" if GOVERNED_RULES in map(slug, taken) else GOVERNED_RULES


def _governed_result(project: Project, table: Table, results: list[tuple[RuleResult, str]]) -> AssetCheckResult:
    """Each result comes with the batch that it is of. A rule that has been retired since no longer counts."""
    rules = {rule.name: rule for rule in project.tables[table.name].rules if rule.is_stored}
    inferred = [result.name for result, _ in results if table.is_inferred_rule(result.name)]
    judged = {result.name: result for result, _ in results if result.name in (*rules, *inferred, Converts.NAME)}
    failing = [result for result in judged.values() if result.failed]
    metadata: dict[str, Any] = {"stored_rules": len(rules), "failed_rules": len(failing)}
    listed = [
        {"rule": name, "action": rule.action.value, "condition": rule.description, "tag": rule.tag or ""}
        | ({"passed": one.passed, "failed": one.failed} if (one := judged.get(name)) else {"passed": "", "failed": ""})
        for name, rule in rules.items()
    ]
    metadata |= {"rules": rows_table(listed)} if rules else {}
    metadata |= {f"failure_rate.{slug(name)}": rate(result.failure_rate) for name, result in judged.items()}
    metadata |= {f"sample.{slug(result.name)}": rows_table(result.sample) for result in failing if result.sample}
    summary = "No row has failed a stored rule." if rules else "It has no stored rule."
    if failing:
        counts = (f"{escaped(one.name)}: {one.failed:,} of {one.passed + one.failed:,}" for one in failing)
        batches = dict.fromkeys(batch for result, batch in results if result in failing)
        summary = f"Rows failed in {' and '.join(batches)}. {'; '.join(counts)}."
    stops = any(result.action == Action.FAIL for result in failing)
    return AssetCheckResult(
        asset_key=asset_key(table.name),
        check_name=_governed_name(project, table),
        passed=not failing,
        severity=AssetCheckSeverity.ERROR if stops else AssetCheckSeverity.WARN,
        description=summary,
        metadata=metadata,
    )


def _rule_result(table: Table, rule: Rule, result: RuleResult | None, batch: str) -> AssetCheckResult:
    metadata: dict[str, Any] = {"action": rule.action.value}
    summary = "No row has been judged by this rule yet."
    if result:
        summary = f"{result.failed:,} of {result.passed + result.failed:,} rows failed in {batch}."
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
