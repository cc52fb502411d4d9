"""What Dagster's UI would show, from the resolvers that its GraphQL calls."""

import asyncio

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

import dq_assets as dq


def key_of(name):
    return dg.AssetKey(name.split("."))


def unsynced(shop, instance):
    """The status of each table and quarantine that is not shown as in sync."""
    graph = dq.load_definitions(shop.root).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    keys = [key for key in graph.materializable_asset_keys if key.path[0] != "system"]
    statuses = {".".join(key.path): resolver.get_status(key).value for key in keys}
    return {name: status for name, status in statuses.items() if status != "FRESH"}


def shown_checks(shop, instance, name="silver.t"):
    """Whether each check passed, and its description. One that reads "Not Evaluated" is left out."""
    graph = dq.load_definitions(shop.root).resolve_asset_graph()
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(
        list(graph.get(key_of(name)).check_keys)
    )
    return {
        key.name: (record.evaluation.passed, record.evaluation.description)
        for key, record in records.items()
        if record.status.value != "PLANNED"
        and asyncio.run(record.targets_latest_materialization(LoadingContextForTest(instance)))
    }


def shown_metadata(instance, name="silver.t"):
    event = instance.get_latest_materialization_event(key_of(name))
    return {label: entry.value for label, entry in event.asset_materialization.metadata.items()}


def launch(shop, instance, job, **steps):
    config = {"ops": {name: {"config": values} for name, values in steps.items()}}
    config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
    definition = dq.load_definitions(shop.root).resolve_job_def(f"shop_{job}")
    return definition.execute_in_process(config, instance, raise_on_error=False)


def evaluate(shop, instance, name, cursor=None):
    definitions = dq.load_definitions(shop.root)
    with dg.build_sensor_context(instance=instance, definitions=definitions, cursor=cursor) as context:
        return definitions.resolve_sensor_def(name).evaluate_tick(context)


def tick(shop, instance, name):
    return evaluate(shop, instance, name).run_requests


def record_changes(shop, instance):
    """Two ticks of the changes sensor. Gives the number of their events."""
    cursor, count = None, 0
    for _ in range(2):
        result = evaluate(shop, instance, "shop_changes", cursor)
        for event in result.asset_events:
            instance.report_runless_asset_event(event)
        cursor, count = result.cursor, count + len(result.asset_events)
    return count
