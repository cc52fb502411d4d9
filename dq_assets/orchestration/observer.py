"""What the steps of a run tell whoever launched it from the same process."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dq_assets.alerts.background_delivery import Courier
from dq_assets.errors import DqError
from dq_assets.jobs.runner import JobRun
from dq_assets.monitoring.findings import Scan
from dq_assets.pipeline.gates.gate import Gate
from dq_assets.pipeline.runs import Outcome, Request
from dq_assets.storage.state import CheckResult


@dataclass
class Observer:
    progress: Callable[[str, str], None] | None = None
    request: Request | None = None
    """In place of the run's config, which is stored and so has its sensitive values masked."""
    courier: Courier | None = None
    """Given where no daemon can be counted on to look at the alerts, and deliver them."""
    on_queued: Callable[[], None] = lambda: None
    job: JobRun | None = None
    scan: Scan | None = None
    error: DqError | None = None
    """What stopped the monitors as a whole."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    gates: dict[str, Gate] = field(default_factory=dict)
    checks: dict[tuple[str, str], CheckResult] = field(default_factory=dict)
    """By table and name."""

    def close(self) -> None:
        """Dagster's caches keep a run's definitions, and so this, whose errors and job would keep tables open."""
        vars(self).update(vars(Observer()))
