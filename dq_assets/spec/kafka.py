"""The Kafka topics that an ingested table reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dq_assets.spec.brokers import Brokers
from dq_assets.spec.files import SourceSpec

EARLIEST, LATEST = -2, -1
"""In place of an offset, as Spark writes them."""


@dataclass(frozen=True)
class Topics(SourceSpec):
    """The messages of some topics."""

    brokers: Brokers = field(repr=False, compare=False)
    names: tuple[str, ...] = ()
    pattern: str | None = None
    """In place of `names`, a regex that a whole name must match."""
    partitions: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """By topic, the only ones to read, if not all."""
    format: Literal["json", "raw"] = "json"
    headers: bool = False
    start: int = EARLIEST
    """Where the table's first run begins in the partitions that `starts` does not have."""
    starts: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    on_lost_messages: Literal["fail", "warn"] = "fail"

    @property
    def title(self) -> str:
        return self.pattern or ", ".join(self.names)
