"""A Dagster job of ten assets that do nothing, in process, in the instance that is its argument."""

import sys

import dagster as dg


def empty(number):
    @dg.asset(name=f"empty_{number}")
    def nothing() -> None:
        pass

    return nothing


with dg.DagsterInstance.from_config(sys.argv[1]) as instance:
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    result = dg.materialize([empty(number) for number in range(10)], run_config=quiet, instance=instance)
print(f'{{"assets": {len(result.get_asset_materialization_events())}}}')
