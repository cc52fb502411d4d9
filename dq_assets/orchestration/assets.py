"""Each table and its quarantine as two assets of one step."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from dagster import (
    AssetCheckEvaluation,
    AssetExecutionContext,
    AssetsDefinition,
    AssetSpec,
    Config,
    DataVersion,
    Failure,
    MaterializeResult,
    multi_asset,
)
from pydantic import Field

from dq_assets.alerts.review import before_batch
from dq_assets.lake.records import Verdict
from dq_assets.lake.storage import OUT_OF_SERVICE
from dq_assets.orchestration import metadata as shown
from dq_assets.orchestration.alerting import look_at, lookout_keys
from dq_assets.orchestration.checks import gate_result
from dq_assets.orchestration.monitors import freshness_policy
from dq_assets.orchestration.naming import ACTION_TAG, REPLAYED_TAG, asset_key, asset_keys, prefixed, step_name
from dq_assets.orchestration.verdicts import verdict_results, verdict_specs
from dq_assets.orchestration.watching import Watcher
from dq_assets.spec.project import Project
from dq_assets.spec.rules import GATE
from dq_assets.spec.tables import Function, Table
from dq_assets.triage.replaying import replay_table
from dq_assets.update.gates import read_gate
from dq_assets.update.runner import update_table
from dq_assets.update.runs import Outcome, Request, Run


class UpdateConfig(Config):
    full_refresh: bool = Field(default=False, description="Rebuild the table from its source, under today's rules.")
    quarantine_failures: bool = Field(default=False, description="Hold the rows that fail a fail rule, and go on.")
    drop_decisions: bool = Field(default=False, description="Refresh without the repairs and discards that fit no row.")
    reason: str = Field(default="", description="Why, for system.audit_log. Needed with either of the last two.")
    where: str = Field(default="", description="In a replay: a Spark SQL condition on the open rows. Empty for all.")


# From an annotation, Dagster would work this out again for each table.
_CONFIG_SCHEMA = UpdateConfig.to_fields_dict()


def table_asset(project: Project, table: Table, watcher: Watcher) -> AssetsDefinition:
    own, held = asset_keys(table)

    @multi_asset(
        name=step_name("update", table),
        specs=[spec.with_io_manager_key(prefixed(project, "delta")) for spec in _specs(project, table)],
        check_specs=list(verdict_specs(project, table)),
        can_subset=True,
        config_schema=_CONFIG_SCHEMA,
        required_resource_keys=lookout_keys(project),
    )
    def step(context: AssetExecutionContext) -> Iterator[Any]:
        config = UpdateConfig(**context.op_execution_context.op_config)
        run = Run.start(project, context.run.run_id, watcher.progress)
        # With only its quarantine or its checks selected, the table is reported on and left alone.
        outcome = (
            watcher.done.get(table.name) or _work(run, table, context, watcher.request or _request(config))
            if own in context.selected_asset_keys
            else None
        )
        stops = False
        if outcome:
            watcher.outcomes[table.name] = outcome
            stops = outcome.status == "blocked"
        if outcome and isinstance(outcome.error, OUT_OF_SERVICE):
            # Reading the gate would try the same write again.
            raise Failure(str(outcome.error))
        if outcome and outcome.status == "failed":
            gate = watcher.gates[table.name] = read_gate(run, table)
            # A failure that someone has overridden lets the run go on downstream.
            stops = gate.is_closed or not gate.overridden
            look_at(context, run, table)
            if gate.is_closed:
                closed = gate_result(gate)
                yield AssetCheckEvaluation(own, GATE, False, closed.metadata, description=closed.description)
        if outcome and not stops:
            yield _materialization(run, table.name, table, shown.outcome_metadata(outcome))
        if held in context.selected_asset_keys and not stops:
            yield _materialization(run, table.quarantine_name, None, shown.quarantine_metadata(run, table))
        standing = run.lake.standing(table.name)
        verdict: Verdict | None = (outcome and outcome.verdict) or (None if stops else standing.verdict)
        selected = {key.name for key in context.selected_asset_check_keys}
        for result in verdict_results(run, table, standing, verdict, outcome) if verdict else ():
            if result.check_name in selected:
                yield result
        if outcome and stops:
            raise Failure(str(outcome.error), allow_retries=bool(outcome.error and outcome.error.exit_status == 3))

    return step


def _specs(project: Project, table: Table) -> list[AssetSpec]:
    own, held = asset_keys(table)
    reads = [name for name in project.inputs(table.reads) if project.owner(name)]
    return [
        AssetSpec(
            own,
            deps=list(map(asset_key, dict.fromkeys([*reads, *project.feeding(table.name)]))),
            freshness_policy=freshness_policy(project, project.monitors[table.name]),
            description=shown.description(table),
            group_name=own.path[0],
            kinds={"deltalake", "pandas" if isinstance(table.body, Function) else "duckdb"},
            metadata=shown.definition_metadata(table),
            tags={"dq/private": "true"} if table.private else {},
            skippable=True,
        ),
        AssetSpec(
            held,
            deps=[own],
            description=f"Rows held from {shown.escaped(table.name)}, with the reasons.",
            group_name="quarantine",
            kinds={"deltalake"},
            skippable=True,
        ),
    ]


def _request(config: UpdateConfig) -> Request:
    for name in ("quarantine_failures", "drop_decisions"):
        if getattr(config, name) and not config.reason.strip():
            raise Failure(f"{name} needs a reason, for the audit log. Set reason in the run's config.")
    return replace(Request(**config.model_dump()), reason=config.reason or None, where=config.where or None)


def _work(run: Run, table: Table, context: AssetExecutionContext, request: Request) -> Outcome:
    tags = context.run.tags
    work: Callable[[Run, Table, Request], Outcome]
    if tags.get(ACTION_TAG) == "replay" and tags.get(REPLAYED_TAG, table.name) == table.name:
        work = replay_table
    elif request.where:
        raise Failure(f"where is for the job {prefixed(run.project, 'replay')}. Launch that, or leave it out.")
    else:
        work = update_table
    with before_batch(run, table):
        outcome = work(run, table, request)
    counts = ", ".join(f"{name} {count:,}" for name, count in outcome.counts if count)
    context.log.info(" ".join([f"{table.name} is {outcome.status}{counts and f': {counts}'}.", *outcome.notes]))
    return outcome


def _materialization(run: Run, name: str, table: Table | None, metadata: dict[str, Any]) -> MaterializeResult[Any]:
    """An unchanged table is materialized too, with the same data version, or Dagster would skip its readers."""
    snapshot = run.lake.open(name)
    version = DataVersion(snapshot.stamp if snapshot else "not built")
    metadata = shown.with_storage(run.lake, name, table, metadata)
    return MaterializeResult(asset_key=asset_key(name), metadata=metadata, data_version=version)
