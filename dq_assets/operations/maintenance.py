"""Keeping the lake in order: upkeep, recovery and erasure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from dq_assets.declare.yaml.sections import time_to_keep
from dq_assets.erasure import forget as erasure
from dq_assets.errors import DataError, DqError, ProjectError, StorageError
from dq_assets.maintenance import upkeep
from dq_assets.maintenance.recovery import steps
from dq_assets.operations.results import Result
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.masking import Secrets


@dataclass(frozen=True)
class MaintenanceResult(Result):
    """The result of `dq maintain`. A table that could not be maintained is a failure."""

    tables: list[upkeep.Upkeep]
    notes: list[str]
    dry_run: bool

    @property
    def failures(self) -> list[DqError]:
        return [StorageError(f"{one.table} was not maintained. {one.error}") for one in self.tables if one.error]


@dataclass(frozen=True)
class RecoveryResult(Result):
    """The result of `dq recover`. A table whose recovery stopped or is blocked is a failure."""

    tables: list[steps.Recovery]
    dry_run: bool

    @property
    def changed(self) -> list[str]:
        """The tables that were restored or rebuilt."""
        return [one.table for one in self.tables if one.action in ("restored", "rebuilt")]

    @property
    def failures(self) -> list[DqError]:
        kinds = {"blocked": DataError, "stopped": StorageError}
        failed = [one for one in self.tables if one.action in kinds]
        return [kinds[one.action](f"{one.table} is not recovered. {one.error}") for one in failed]


@dataclass(frozen=True)
class ForgetResult(Result):
    """The result of `dq forget`. A table that may still have the values is a failure."""

    table: str
    forgotten: int
    """Bronze rows and held lines."""
    tables: dict[str, int]
    """The rows erased from each table and quarantine."""
    rebuilt: list[str]
    files: list[str]
    """The landed files that still have the rows."""
    exports: list[str]
    """The files that an unmasked export wrote with their values."""
    unfinished: dict[str, str]
    """Why each table that may still have the values could not be rebuilt."""
    notes: list[str]
    dry_run: bool

    @property
    def failures(self) -> list[DqError]:
        return [DataError(f"{name} may still have their values. {why}") for name, why in self.unfinished.items()]


def maintain(run: Run, names: Sequence[str], keep: str | timedelta | None, label: str = "--keep") -> MaintenanceResult:
    """`label` is what a message calls `keep`."""
    try:
        span = keep if isinstance(keep, timedelta | None) else time_to_keep(keep)
        if span and span < timedelta():
            raise ValueError("should not be less than 0")
    except ValueError as error:
        raise ProjectError(f"{label} {error}, but is {keep!r}.", fix="Correct it.", code="bad_argument") from None
    done = upkeep.maintain(run, names, span)
    return MaintenanceResult(done.tables, done.notes, run.is_dry)


def recover(run: Run, names: Sequence[str], reason: str | None, accept_loss: bool) -> RecoveryResult:
    return RecoveryResult(steps.recover(run, names, reason, accept_loss), run.is_dry)


def forget(
    run: Run, name: str, where: str, reason: str | None, scrub_elsewhere: Callable[[Secrets], list[str]]
) -> ForgetResult:
    table = run.project.find(name)
    done = erasure.forget(run, table, where, reason, scrub_elsewhere)
    return ForgetResult(table=table.name, **vars(done), dry_run=run.is_dry)
