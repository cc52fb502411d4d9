"""An update as the event log has it, from its first event to its last, with the hooks that are told of it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from dq_assets.errors import DqError
from dq_assets.operations.event_hooks import HookCaller
from dq_assets.pipeline.records.events import Row
from dq_assets.pipeline.records.updates import Cause, opening_events, state_event
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.spec.tables import Table
from dq_assets.storage.system_tables import EVENT_LOG


@dataclass
class Update:
    run: Run
    hooks: HookCaller
    errors: dict[str, str] = field(default_factory=dict)
    """Why each table that stands stopped does so."""
    tables: Sequence[Table] = ()
    is_open: bool = False
    is_canceled: bool = False

    def open(self, tables: Sequence[Table], cause: Cause, full_refresh: bool = False, continuous: bool = False) -> None:
        """Only the first call counts, even where Dagster gives each step a process of its own."""
        if not self.is_open:
            self.is_open, self.tables = True, tables
            self._log("start", list(opening_events(self.run, tables, cause, full_refresh, continuous)))
            self.hooks.nudge()

    def took(self, outcome: Outcome) -> None:
        self.errors.pop(outcome.table, None)
        if outcome.error:
            self.errors[outcome.table] = str(outcome.error)
        self.hooks.nudge()

    def close(self) -> None:
        if self.is_open and self.is_canceled:
            self._log("end", [state_event(self.run, "STOPPING"), state_event(self.run, "CANCELED")])
        elif self.is_open:
            error = next(iter(self.errors.values()), None)
            self._log("end", [state_event(self.run, "FAILED" if error else "COMPLETED", error)])

    def _log(self, part: str, events: list[Row]) -> None:
        """Where the lake is at fault, the tables' own updates say so."""
        key = " ".join([self.run.id, self.run.stage, *(table.name for table in self.tables)])
        with suppress(DqError, OSError):
            self.run.lake.log(EVENT_LOG, events, once=(f"update_{part}", zlib.crc32(key.encode())))


@contextmanager
def logging_update(run: Run, warn: Callable[[str], None]) -> Iterator[Update]:
    with HookCaller(run, warn) as hooks:
        update = Update(run, hooks)
        try:
            yield update
        except Exception as error:
            update.errors[""] = f"It stopped unexpectedly, with {type(error).__name__}."
            raise
        except KeyboardInterrupt:
            update.is_canceled = True
            raise
        finally:
            update.close()
            hooks.is_hurried = update.is_canceled
