"""Where a sink sends its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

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
class FunctionSink:
    call: Callable[..., object] = field(repr=False)
    takes: Literal["pandas", "arrow", "spark"] = "pandas"


Sink = DeltaSink | KafkaSink | FunctionSink
