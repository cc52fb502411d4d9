"""What one look at a table found."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel


class Health(StrEnum):
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    TRAINING = "training"
    ERROR = "error"
    EXCLUDED = "excluded"


class Watch(StrEnum):
    FRESHNESS = "freshness"
    COMPLETENESS = "completeness"
    PERCENT_NULL = "percent_null"
    SLICES = "slices"
    DRIFT = "drift"


DEADLINE = "deadline"
"""The subject of the finding on a declared deadline."""


class Point(BaseModel):
    at: datetime
    observed: float
    expected: float | None = None
    low: float | None = None
    high: float | None = None
    is_alarm: bool = False


class Finding(BaseModel):
    """Of freshness, the point is the latest arrival, and its values are hours since then."""

    check: Watch
    status: Health
    message: str
    subject: str = ""
    """Tells apart the findings of one check."""
    column: str | None = None
    """Or the slice's key."""
    value: str | None = None
    point: Point | None = None
    past: list[Point] = []
    """Ends with the point."""
    is_dismissed: bool = False
    """Whether it is healthy only because its incident was marked as not an issue."""

    @property
    def is_alarm(self) -> bool:
        return self.status is Health.UNHEALTHY


class RootCause(BaseModel):
    table_name: str
    state: str
    """Unhealthy, failed or gated."""
    path: list[str]
    """From there to the table."""
    reason: str = ""


class Examination(BaseModel):
    table: str
    at: datetime
    """The time as of which the table was judged."""
    run_id: str
    is_live: bool = True
    findings: list[Finding] = []
    unjudged: list[Watch] = []
    """The checks that could not be made, whose incidents stay as they are."""
    window: tuple[datetime, datetime] | None = None
    notes: list[str] = []
    error: str | None = None
    exit_status: int = 0
    is_excluded: bool = False
    cause: RootCause | None = None
    downstream: list[str] = []
    windows_profiled: int = 0

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_alarm]

    @property
    def status(self) -> Health:
        if self.is_excluded:
            return Health.EXCLUDED
        if self.alarms or self.error:
            return Health.UNHEALTHY if self.alarms else Health.ERROR
        # That nothing drifted does not show that the rows are all there.
        return worst([finding for finding in self.findings if finding.check is not Watch.DRIFT]) or Health.TRAINING

    @property
    def messages(self) -> list[str]:
        """What a person should know first."""
        said = [*(finding.message for finding in self.alarms), *filter(None, [self.error])]
        if self.status is Health.TRAINING:
            said += [finding.message for finding in self.of(Watch.COMPLETENESS)]
        return said

    def of(self, check: Watch) -> list[Finding]:
        return [finding for finding in self.findings if finding.check is check]


class Scan(BaseModel):
    """One run of the monitors."""

    at: datetime
    tables: dict[str, Examination] = {}
    opened: list[int] = []
    """The ids of incidents, as in `resolved`."""
    resolved: list[int] = []

    @property
    def exit_status(self) -> int:
        return max((max(one.exit_status, int(bool(one.alarms))) for one in self.tables.values()), default=0)


def worst(findings: list[Finding]) -> Health | None:
    statuses = {finding.status for finding in findings}
    return next((one for one in (Health.UNHEALTHY, Health.HEALTHY, Health.TRAINING) if one in statuses), None)
