"""Looking at a project's conditions, and putting what has changed in the outbox.

Nothing here raises, for no data run may fail over an alert. What goes wrong is given back as a sentence.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial

from dq_assets.alerts.conditions import Look, read_health
from dq_assets.alerts.health import Examiner
from dq_assets.alerts.outbox import Entry, Outbox
from dq_assets.alerts.readings import Reading
from dq_assets.alerts.runs_in_progress import should_wait
from dq_assets.alerts.thresholds import read_query
from dq_assets.alerts.transitions import record, retire
from dq_assets.errors import StorageError
from dq_assets.pipeline.runs import Run
from dq_assets.spec.alerts import Alert, When
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Table
from dq_assets.storage.lake import Busy
from dq_assets.storage.staging import recover_commit

EVERY_KIND = frozenset(When)
OF_ONE_TABLE = EVERY_KIND - {When.QUERY, When.UNHEALTHY}
"""The others run queries over several tables, which in the middle of a run may disagree for a moment."""
_OF_ONE_BATCH = frozenset({When.FAILURE_RATE, When.SCHEMA_CHANGE})
_PATIENCE_SECONDS = 3


def review(
    run: Run, kinds: Collection[When] = EVERY_KIND, only: Collection[str] | None = None, touched: Collection[str] = ()
) -> list[str]:
    """Of all tables and queries, or `only` of these tables. `touched` are those that this Dagster run worked on.

    A table that another process is updating is left to that process, and the whole to any run that is under way.
    """
    if only is None and should_wait(run.lake):
        return []
    project, examiner = run.project, Examiner(run, wait=False)
    alerts = [alert for alert in project.alerts if alert.when in kinds]
    looks: dict[str, Callable[[list[Entry]], None]] = {}
    for table in project.stored:
        if (only is None or table.name in only) and (own := [one for one in alerts if table.name in one.tables]):
            looks[table.name] = partial(_review_table, examiner, table, own, run.id if table.name in touched else None)
    if only is None:
        for name in project.monitors.keys() - project.tables.keys():
            if own := [one for one in alerts if name in one.tables]:
                looks[name] = partial(_review_foreign, run, name, own)
        run_id = run.id if touched else None
        looks |= {f'"{one.name}"': partial(_review_query, run, one, run_id) for one in alerts if one.query}
        looks["what is no longer watched"] = partial(retire, project)
    stood = cache(lambda: Outbox(project).standing())
    problems, deadline = [], time.monotonic() + _PATIENCE_SECONDS
    for what, look in looks.items():
        while True:
            try:
                look(stood())
            except Busy:
                # It may be held by `dq status`, which will not look.
                if time.monotonic() < deadline:
                    time.sleep(0.1)
                    continue
            except Exception as error:
                problems.append(f"The alerts on {what} could not be checked. {error}")
            break
    return problems


@contextmanager
def before_batch(run: Run, table: Table) -> Iterator[None]:
    """A batch replaces the verdict of the one before, at which a run that was killed never came to look."""
    alerts = [one for one in run.project.alerts if one.when in _OF_ONE_BATCH and table.name in one.tables]
    with ExitStack() as locks:
        # The update, or the look after it, meets the same fault and reports it.
        with suppress(Exception):
            if alerts:
                waiting = partial(run.progress, table.name, "waiting for another run")
                locks.enter_context(run.lake.lock(table.name, on_wait=waiting))
                state = recover_commit(run.lake, table)[1]
                if state.verdict.batch <= state.checkpoint.batch:
                    _review_table(Examiner(run), table, alerts, None)
        yield


def _review_table(
    examiner: Examiner, table: Table, alerts: list[Alert], run_id: str | None, stood: list[Entry] | None = None
) -> None:
    run = examiner.run
    with run.lake.lock(table.name, wait=False):
        try:
            look = Look(examiner, table, recover_commit(run.lake, table)[1])
            readings = [(alert, reading) for alert in alerts for reading in look.read(alert)]
        except StorageError as error:
            damaged = Reading(True, f"{table.name} cannot be read", [str(error)], command="dq status")
            told = [(one, damaged) for one in alerts if one.when in (When.GATE_CLOSED, When.UNHEALTHY)]
            record(run.project, table.name, told, run_id)
            raise
        record(run.project, table.name, readings, run_id or look.state.verdict.run_id, stood)


def _review_foreign(run: Run, name: str, alerts: list[Alert], stood: list[Entry]) -> None:
    with run.lake.lock(name, wait=False):
        examiner = Examiner(run)
        readings = [(alert, reading) for alert in alerts for reading in read_health(examiner, name, alert, [])]
        record(run.project, name, readings, None, stood)


def _review_query(run: Run, alert: Alert, run_id: str | None, stood: list[Entry]) -> None:
    assert alert.query is not None
    project = run.project
    with run.lake.lock(f"alert.{digest(alert.name)}", wait=False):
        readings = [(alert, reading) for reading in read_query(run, alert)]
        owners = filter(None, map(project.owner, project.inputs(alert.query.reads)))
        verdicts = [verdict for owner in owners if (verdict := run.lake.state(owner.name).verdict).at]
        latest = max(verdicts, key=lambda verdict: verdict.at or 0, default=None)
        record(project, None, readings, run_id or (latest.run_id if latest else None), stood)
