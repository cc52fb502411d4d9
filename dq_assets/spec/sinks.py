"""Where a sink sends its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dq_assets.spec.brokers import Brokers


@dataclass(frozen=True)
class DeltaSink:
    path: str | None = None
    table: str | None = None
    """In place of a path, a name in the lake that the project does not declare."""
    merge_schema: bool = False


@dataclass(frozen=True)
class KafkaSink:
    brokers: Brokers = field(compare=False)
    topic: str | None = None
    """With none, each row names its own."""


@dataclass(frozen=True)
class SparkSide:
    """What a function needs that takes a PySpark DataFrame."""

    session: Any
    """The project's `sql.dataframes.session.Session`."""
    place: Callable[[str, Mapping[str, str]], DeltaSink | KafkaSink]
    """For the format and the options of a write."""


@dataclass(frozen=True)
class FunctionSink:
    call: Callable[..., object]
    wants_arrow: bool = False
    spark: SparkSide | None = None


Sink = DeltaSink | KafkaSink | FunctionSink
