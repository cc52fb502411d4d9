"""Each table and its quarantine as two assets of one step."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from dagster import (
    AssetCheckEvaluation,
    AssetExecutionContext,
    AssetMaterialization,
    AssetsDefinition,
    AssetSpec,
    Config,
    DataVersion,
    Failure,
    MaterializeResult,
    multi_asset,
)
from pydantic import Field

from dq_assets.operations import runs
from dq_assets.orchestration import internals
from dq_assets.orchestration.assets import metadata as shown
from dq_assets.orchestration.assets.checks import gate_result
from dq_assets.orchestration.assets.events import Reporter
from dq_assets.orchestration.assets.rule_checks import verdict_specs
from dq_assets.orchestration.assets.updates import in_update, update_key
from dq_assets.orchestration.assets.versions import code_version, parents
from dq_assets.orchestration.automation.alerts import look_at, lookout_keys
from dq_assets.orchestration.instance.launchpad import mask_stored_config, refuse_masked
from dq_assets.orchestration.names import ACTION_TAG, REPLAYED_TAG, asset_key, asset_keys, prefixed, step_name
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.runs import Outcome, Request, Run
from dq_assets.spec.project import Project
from dq_assets.spec.rules import GATE
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.lake import OUT_OF_SERVICE


class UpdateConfig(Config):
    full_refresh: bool = Field(default=False, description="Rebuild the table from its source, under today's rules.")
    quarantine_failures: bool = Field(default=False, description="Hold the rows that fail a fail rule, and go on.")
    drop_decisions: bool = Field(default=False, description="Refresh without the repairs and discards that fit no row.")
    reason: str = Field(default="", description="Why, for system.audit_log. Needed with either of the last two.")
    where: str = Field(default="", description="In a replay: a Spark SQL condition on the open rows. Empty for all.")


# From an annotation, Dagster would work this out again for each table.
_CONFIG_SCHEMA = UpdateConfig.to_fields_dict()


def table_asset(project: Project, table: Table, observer: Observer) -> AssetsDefinition:
    own, held = asset_keys(table)

    @multi_asset(
        name=step_name("update", table),
        specs=[spec.with_io_manager_key(prefixed(project, "delta")) for spec in _specs(project, table)],
        check_specs=list(verdict_specs(project, table)),
        can_subset=True,
        config_schema=_CONFIG_SCHEMA,
        required_resource_keys={update_key(project), *lookout_keys(project)},
    )
    def step(context: AssetExecutionContext) -> Iterator[Any]:
        config = UpdateConfig(**context.op_execution_context.op_config)
        run = Run.start(project, context.run.run_id, observer.progress)
        if not observer.request:
            mask_stored_config(context.instance, context.run, run.project)
            refuse_masked(config.model_dump())
        # With only its quarantine or its checks selected, the table is reported on and left alone.
        outcome, stops = None, False
        if own in context.selected_asset_keys:
            request = observer.request or _request(config)
            with in_update(context, project, request) as update:
                update.took(outcome := _work(run, table, context, request))
            observer.outcomes[table.name] = outcome
            stops = outcome.status == "blocked"
        if outcome and isinstance(outcome.error, OUT_OF_SERVICE):
            # Reading the gate would try the same write again.
            raise Failure(str(outcome.error))
        if outcome and outcome.status == "failed":
            gate = observer.gates[table.name] = read_gate(run, table)
            # A failure that someone has overridden lets the run go on downstream.
            stops = gate.is_closed or not gate.overridden
            look_at(context, run, table)
            if gate.is_closed:
                closed = gate_result(gate)
                yield AssetCheckEvaluation(own, GATE, False, closed.metadata, description=closed.description)
        reporter = Reporter(context.instance, run)
        if outcome and not stops:
            yield _result(reporter.table(table, outcome))
            yield from reporter.monitors_again(table)
        if held in context.selected_asset_keys and not stops:
            yield _result(reporter.quarantine(table))
        if not stops or (outcome and outcome.verdict):
            selected = {key.name for key in context.selected_asset_check_keys}
            yield from (result for result in reporter.verdicts(table, outcome) if result.check_name in selected)
        if outcome and stops:
            raise Failure(str(outcome.error), allow_retries=bool(outcome.error and outcome.error.exit_status == 3))

    return step


def _specs(project: Project, table: Table) -> list[AssetSpec]:
    own, held = asset_keys(table)
    return [
        AssetSpec(
            own,
            deps=list(map(asset_key, parents(project, table))),
            code_version=code_version(project, table),
            description=shown.description(table),
            group_name=own.path[0],
            kinds={"deltalake", "pandas" if table.has_function else "duckdb"},
            metadata=shown.definition_metadata(project, table),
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
    """In a replay of all tables each is also updated, or it would lack the rows that were replayed above it."""
    is_replay, only = context.run.tags.get(ACTION_TAG) == "replay", context.run.tags.get(REPLAYED_TAG)
    if not is_replay or only not in (None, table.name):
        if request.where:
            raise Failure(f"where is for the job {prefixed(run.project, 'replay')}. Launch that, or leave it out.")
        return _logged(runs.update, run, table, context, request)
    replayed = _logged(runs.replay, run, table, context, request)
    if only or replayed.error or table.kind is Kind.INGESTED:
        return replayed
    updated = _logged(runs.update, run, table, context, replace(request, where=None))
    return replayed if updated.status == "unchanged" and replayed.status == "updated" else updated


def _logged(
    work: Callable[[Run, Table, Request], Outcome],
    run: Run,
    table: Table,
    context: AssetExecutionContext,
    request: Request,
) -> Outcome:
    outcome = work(run, table, request)
    context.log.info(outcome.summary)
    return outcome


def _result(event: AssetMaterialization) -> MaterializeResult[Any]:
    """An unchanged table is materialized too, with the same data version, or Dagster would skip its readers."""
    tags = event.tags or {}
    return MaterializeResult(
        asset_key=event.asset_key,
        metadata=event.metadata,
        data_version=DataVersion(tags[internals.DATA_VERSION_TAG]),
        tags=tags,
    )
