"""What `dlt`, `pyspark.pipelines` and `databricks.pipelines` are while a project's files load.

Each function records its arguments. `statements` then makes of them what a SQL file would have said.
"""

from collections.abc import Callable, Mapping
from typing import Any

from dq_assets.declare.declarations import BadArgument, Call, call_site, record
from dq_assets.declare.python.decorators import (
    expect,
    expect_all,
    expect_all_or_drop,
    expect_all_or_fail,
    expect_all_or_quarantine,
    expect_or_drop,
    expect_or_fail,
    expect_or_quarantine,
    on_event_hook,
    recorder,
)

PREFIX = "dlt."
"""Of the names of its calls."""

__all__ = [
    "append_flow",
    "apply_changes",
    "apply_changes_from_snapshot",
    "create_auto_cdc_flow",
    "create_auto_cdc_from_snapshot_flow",
    "create_sink",
    "create_streaming_live_table",
    "create_streaming_table",
    "create_table",
    "create_target_table",
    "create_view",
    "expect",
    "expect_all",
    "expect_all_or_drop",
    "expect_all_or_fail",
    "expect_all_or_quarantine",
    "expect_or_drop",
    "expect_or_fail",
    "expect_or_quarantine",
    "foreach_batch_sink",
    "materialized_view",
    "on_event_hook",
    "table",
    "temporary_view",
    "update_flow",
    "view",
]


def table(query_function: Any = None, name: str | None = None, **options: Any) -> Any:
    return _dataset("table", query_function, name, options)


def materialized_view(query_function: Any = None, name: str | None = None, **options: Any) -> Any:
    return _dataset("materialized_view", query_function, name, options)


def temporary_view(query_function: Any = None, name: str | None = None, **options: Any) -> Any:
    return _dataset("temporary_view", query_function, name, options)


def append_flow(query_function: Any = None, name: str | None = None, **options: Any) -> Any:
    if isinstance(query_function, str):
        query_function, options = None, {"target": query_function, **options}
    return _dataset("append_flow", query_function, name, options)


def update_flow(query_function: Any = None, name: str | None = None, **options: Any) -> Any:
    return append_flow(query_function, name, **options | {"updates": True})


def create_sink(name: str, format: str, options: Mapping[str, object] | None = None) -> None:
    record(Call("sink", {"name": name, "format": format, "options": options}, call_site()))


def foreach_batch_sink(name: Any = None) -> Any:
    decorator: Any = recorder("foreach_batch_sink", {"name": None if callable(name) else name, "spark": True})
    return decorator(name) if callable(name) else decorator


def create_streaming_table(name: str, comment: str | None = None, **options: Any) -> None:
    _record("create_streaming_table", {"name": name, "comment": comment, **options})


def create_auto_cdc_flow(target: str, source: str, keys: Any, sequence_by: Any, **options: Any) -> None:
    _record("create_auto_cdc_flow", dict(options, target=target, source=source, keys=keys, sequence_by=sequence_by))


def create_auto_cdc_from_snapshot_flow(target: str, source: Any = None, keys: Any = None, **options: Any) -> None:
    source = source or options.pop("snapshot_and_version", None)
    _record("create_auto_cdc_from_snapshot_flow", dict(options, target=target, source=source, keys=keys))


create_table, view, create_view = table, temporary_view, temporary_view
create_streaming_live_table = create_target_table = create_streaming_table
apply_changes, apply_changes_from_snapshot = create_auto_cdc_flow, create_auto_cdc_from_snapshot_flow


def readers(spark: Any) -> dict[str, Callable[[str], Any]]:
    def read(name: str) -> Any:
        return spark.read.table(name)

    def read_stream(name: str) -> Any:
        return spark.readStream.table(name)

    return {"read": read, "read_stream": read_stream, "readStream": read_stream}


def _dataset(kind: str, first: Any, name: str | None, options: Mapping[str, Any]) -> Any:
    if isinstance(first, str):
        first, name = None, first
    if first is not None and not callable(first):
        raise BadArgument(f"{kind} goes on a function that returns a DataFrame.", fix="Put @ before it, above a def.")
    decorate = recorder(PREFIX + kind, {"name": name, **options})
    return decorate(first) if first else decorate


def _record(name: str, arguments: Mapping[str, Any]) -> None:
    record(Call(PREFIX + name, arguments, call_site()))
