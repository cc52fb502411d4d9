"""An alert on what a query returns."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from dq_assets.alerts.health import one_of_them
from dq_assets.alerts.readings import Reading
from dq_assets.errors import suggest
from dq_assets.pipeline.queries import is_ready, judge_check, sql_command
from dq_assets.pipeline.runs import Run
from dq_assets.spec.alerts import Alert
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Check
from dq_assets.spec.text import some
from dq_assets.spec.types import is_number, sql_name
from dq_assets.sql.parse.parser import Subject

BROKEN = "error"
"""The subject of the condition that the query itself fails."""


def read_query(run: Run, alert: Alert) -> list[Reading]:
    assert alert.query is not None
    if not is_ready(run, alert.query.reads):
        return []
    limits = _limits(alert)
    result = judge_check(run, alert.query, None, partial(_crossing, alert) if limits else None)
    command = sql_command(alert.query.sql)
    if result.error:
        return [Reading(True, f"{alert.query.title} fails", [result.error], command=command, subject=BROKEN)]
    bounds = " or ".join(f"{name} {value:,}" for name, value in limits.items())
    found = f"{alert.column or 'its value'} is {'' if result.rows else 'no longer '}{bounds}"
    title = f"{alert.name}: {found if limits else 'its query returns ' + some(result.rows, 'row')}"
    lines = [f"It returns {some(result.rows, 'such row' if limits else 'row')}.{one_of_them(result.sample)}"]
    details = {**limits, "sample": result.sample}
    return [
        Reading(bool(result.rows), title, lines, result.rows, command, details),
        Reading(False, f"{alert.query.title} runs again", subject=BROKEN),
    ]


def threshold_tests(project: Project) -> dict[Check, Callable[[pa.Schema], str]]:
    """By the query of each alert that has a limit."""
    return {alert.query: partial(_crossing, alert) for alert in project.alerts if alert.query and _limits(alert)}


def _limits(alert: Alert) -> dict[str, float]:
    return {name: value for name, value in (("above", alert.above), ("below", alert.below)) if value is not None}


def _crossing(alert: Alert, schema: pa.Schema) -> str:
    """A condition for the rows past the alert's limits. NULL, as the sum of no rows is, counts as below any."""
    assert alert.query is not None
    subject = Subject(alert.query.title, alert.query.location)
    if alert.column:
        places = [at for at, name in enumerate(schema.names) if name.lower() == alert.column.lower()]
        if not places:
            raise subject.error(f'has no column "{alert.column}".', fix=suggest(alert.column, schema.names, "columns"))
        if not is_number(dtype := schema.types[places[0]]):
            raise subject.error(f'gives "{alert.column}" as {sql_name(dtype)}.', fix="Cast it to a number.")
    elif len(places := [at for at, dtype in enumerate(schema.types) if is_number(dtype)]) != 1:
        fix = 'Say which to compare, with "column".' if places else "Cast the value to compare to a number."
        raise subject.error(f"returns {some(len(places), 'column')} of numbers.", fix=fix)
    value = f"c{places[0]}"
    tests = [f"{value} > {alert.above!r}"] * (alert.above is not None)
    return " OR ".join(tests + [f"coalesce({value} < {alert.below!r}, true)"] * (alert.below is not None))
