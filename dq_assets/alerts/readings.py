"""What one look at a condition found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reading:
    """Where nothing can be said of a condition, there is no reading, and it stays as it was."""

    is_firing: bool
    title: str
    """Empty for a condition that clears without a word."""
    lines: Sequence[str] = ()
    rows: int | None = None
    command: str | None = None
    details: Mapping[str, object] = field(default_factory=dict)
    subject: str = ""
    """Tells apart the conditions of one alert on one table."""
    members: Sequence[str] = ()
    """What it is about, where one more is news although the condition stands."""
    run_id: str | None = None
    """The run that brought it about, where that is on record."""
