"""Gates and `dq.check`s as asset checks.

They are steps of their own: inside the table's step, a blocking check would hold its quarantine's readers too.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from dagster import (
    AssetCheckExecutionContext,
    AssetCheckKey,
    AssetCheckResult,
    AssetChecksDefinition,
    AssetCheckSeverity,
    AssetCheckSpec,
    multi_asset_check,
)

from dq_assets.orchestration.assets.metadata import code, rows_table
from dq_assets.orchestration.assets.rule_checks import verdict_specs
from dq_assets.orchestration.automation.alerts import look_at, lookout_keys
from dq_assets.orchestration.names import asset_key, step_name
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.gates.gate import Gate, check_key, read_gate
from dq_assets.pipeline.queries import is_ready, judge_check
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.rules import GATE, Check, slug
from dq_assets.spec.tables import Table
from dq_assets.storage.state import CheckResult

_ABOUT_GATES = (
    "Closed while the last update failed, a file stands refused, a blocking check fails, or too much of a batch "
    "is in quarantine. Nothing downstream of a closed gate updates."
)


def check_steps(project: Project, table: Table, observer: Observer) -> Iterator[AssetChecksDefinition]:
    checks = project.checks_on(table)
    yield _gate_step(project, table, [check for check in checks if check.blocking], observer)
    for number, check in enumerate(check for check in checks if not check.blocking):
        yield _warning_step(project, table, check, number, observer)


def update_check_keys(project: Project, tables: Sequence[Table]) -> list[AssetCheckKey]:
    """Name them in any run of some tables, or Dagster adds the monitors' checks too."""
    return [
        AssetCheckKey(asset_key(table.name), name)
        for table in tables
        for name in (
            GATE,
            *(spec.name for spec in verdict_specs(project, table)),
            *(slug(check.name) for check in project.checks_on(table)),
        )
    ]


def gate_result(gate: Gate) -> AssetCheckResult:
    metadata: dict[str, Any] = {"closed_by": len(gate.causes)}
    if gate.causes:
        metadata["causes"] = rows_table([{"cause": cause.message, "next": cause.fix} for cause in gate.causes])
    if gate.causes and not gate.is_damaged:
        metadata["to_override"] = f'dq gate open {gate.table} --reason "..."'
    if gate.overridden:
        metadata["overridden"] = rows_table([{"cause": cause.message} for cause in gate.overridden])
    summary = "The gate is closed, so nothing downstream updates." if gate.is_closed else "The gate is open."
    return AssetCheckResult(
        asset_key=asset_key(gate.table),
        check_name=GATE,
        passed=not gate.is_closed,
        description=summary,
        metadata=metadata,
    )


def _gate_step(project: Project, table: Table, checks: Sequence[Check], observer: Observer) -> AssetChecksDefinition:
    gate_spec = AssetCheckSpec(GATE, asset=asset_key(table.name), blocking=True, description=_ABOUT_GATES)

    @multi_asset_check(
        name=step_name("gate", table),
        specs=[gate_spec, *(_spec(project, check) for check in checks)],
        can_subset=True,
        required_resource_keys=lookout_keys(project),
    )
    def step(context: AssetCheckExecutionContext) -> Iterator[AssetCheckResult]:
        run = Run.start(project, context.run.run_id, observer.progress)
        gate = observer.gates[table.name] = read_gate(run, table)
        look_at(context, run, table)
        results = [gate_result(gate)]
        observer.checks |= {(table.name, name): result for name, result in gate.checks.items()}
        results += [check_result(check, gate.checks.get(check.name), gate) for check in checks]
        selected = {key.name for key in context.selected_asset_check_keys}
        yield from (result for result in results if result.check_name in selected)

    return step


def _warning_step(
    project: Project, table: Table, check: Check, number: int, observer: Observer
) -> AssetChecksDefinition:
    @multi_asset_check(name=step_name(f"check{number + 1}", table), specs=[_spec(project, check)])
    def step(context: AssetCheckExecutionContext) -> Iterator[AssetCheckResult]:
        run = Run.start(project, context.run.run_id)
        if is_ready(run, [table.name, *check.reads]):
            observer.checks[table.name, check.name] = result = judge_check(run, check, None)
            yield check_result(check, result, None)
        else:
            yield check_result(check, None, None)

    return step


def _spec(project: Project, check: Check) -> AssetCheckSpec:
    others = [name for name in project.inputs(check.reads) if project.owner(name) and name != check.table]
    return AssetCheckSpec(
        slug(check.name),
        asset=asset_key(check.table),
        blocking=check.blocking,
        description=f"Fails when this returns rows: {code(project.masked(check.sql))}",
        additional_deps=[asset_key(name) for name in others],
    )


def check_result(check: Check, result: CheckResult | None, gate: Gate | None) -> AssetCheckResult:
    closes_gate = result and gate and any(cause.key == check_key(check.name, result) for cause in gate.causes)
    metadata: dict[str, Any] = {}
    if result:
        metadata = {"error": result.error} if result.error else {"failed": result.rows}
        metadata |= {"sample": rows_table(result.sample)} if result.sample else {}
    return AssetCheckResult(
        asset_key=asset_key(check.table),
        check_name=slug(check.name),
        passed=result is None or result.passed,
        severity=AssetCheckSeverity.ERROR if closes_gate else AssetCheckSeverity.WARN,
        description=None if result else "Its tables have not been built yet.",
        metadata=metadata,
    )
