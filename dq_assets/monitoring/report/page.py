"""The report as one HTML page, which has no script and asks for no other file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.findings import Examination, Health
from dq_assets.monitoring.incidents import NOT_AN_ISSUE, OPEN, Incident, read_incidents
from dq_assets.monitoring.report import charts, lineage
from dq_assets.monitoring.report.tables import Section, section_of
from dq_assets.monitoring.runner import scan
from dq_assets.monitoring.state import Memory
from dq_assets.pipeline.queries import is_ready, judge_check, sql_command
from dq_assets.pipeline.runs import Run
from dq_assets.spec.durations import spoken
from dq_assets.spec.text import describe_values, some
from dq_assets.status.tables import project_status
from dq_assets.storage.system_tables import USAGE

_STALE, _COST_DAYS, _MOST_PAST = timedelta(days=2), 30, 20


@dataclass(frozen=True)
class Action:
    table: str
    title: str
    lines: list[str]
    command: str
    is_urgent: bool = True
    facts: list[str] = field(default_factory=list)


def render_report(run: Run) -> str:
    """It shows the monitors' latest run. A table that they have never seen is judged now, and that is not recorded."""
    project, clock, now = run.project, Clock(run.project.timezone), datetime.now(UTC)
    statuses = {status.table: status for status in project_status(run)}
    latest = {name: Memory(run.lake, name).latest for name in project.monitors}
    found = {name: one for name, one in latest.items() if one and one.is_excluded == project.monitors[name].is_excluded}
    if unseen := [monitor for name, monitor in project.monitors.items() if name not in found]:
        found |= scan(replace(run, is_dry=True), unseen).tables
    sections = [section_of(run, monitor, found[name], statuses.get(name)) for name, monitor in project.monitors.items()]
    incidents = read_incidents(run.lake)
    actions = [action for section in sections for action in _actions(run, section, incidents, now)]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": charts.short_number, "some": some, "time": clock.spoken, "values": describe_values}
    environment.filters["bound"] = lambda moment, kind: _bound(clock, moment, kind)
    return environment.get_template("page.html").render(
        project=project,
        now=now,
        clock=clock,
        charts=charts,
        lineage=lineage,
        layout=lineage.lay_out(project),
        sections={section.name: section for section in sections},
        states=Counter(section.state for section in sections),
        actions=sorted(actions, key=lambda action: not action.is_urgent),
        open_incidents=sum(one.status == OPEN for one in incidents),
        past=[one for one in reversed(incidents) if one.resolved_at or one.status == NOT_AN_ISSUE][:_MOST_PAST],
        costs=_costs(run, now),
    )


def _actions(run: Run, section: Section, incidents: list[Incident], now: datetime) -> Iterator[Action]:
    name, status, found, project = section.name, section.status, section.found, run.project
    below = [f"Affects {', '.join(tables)}"] if (tables := project.fed_by(name)) else []
    if status and status.gate and status.gate.is_closed:
        lines = [cause.sentence for cause in status.gate.causes]
        yield Action(name, "has a closed gate", lines, status.gate.causes[0].command or f"dq run {name}", facts=below)
    own = [one for one in incidents if one.table_name == name and one.status == OPEN]
    if (
        own
        or found.alarms
        or (found.error and not any(one.table_name == name and not one.resolved_at for one in incidents))
    ):
        yield _unwell(found, own, below)
    for check in project.checks_on(section.table) if section.table else ():
        result = None if check.blocking or not is_ready(run, [name, *check.reads]) else judge_check(run, check, None)
        if result and not result.passed:
            said = result.error or f"It returns {some(result.rows, 'row')}."
            yield Action(name, f'fails the check "{check.name}"', [said], sql_command(check.sql), is_urgent=False)
    if (held := section.held).oldest:
        reasons = ", ".join(f"{count:,} {rule}" for rule, count in list(held.by_rule.items())[:3])
        said = f"By rule: {reasons}. The oldest has waited {spoken(now - held.oldest)}."
        yield Action(name, f"has {some(held.open, 'row')} in quarantine", [said], f"dq quarantine list {name}", False)
    if found.is_live and not found.is_excluded and now - found.at > _STALE:
        said = f"Its health is as it was {spoken(now - found.at)} ago."
        yield Action(name, "has not been monitored lately", [said], "dq monitor run", is_urgent=False)


def _unwell(found: Examination, incidents: list[Incident], below: list[str]) -> Action:
    cause = found.cause.table_name if found.cause and found.cause.table_name != found.table else None
    facts = [*([f"Likely cause: {cause}"] if cause else []), *below]
    facts += [f"Incident {one.id}" + (f", with {one.assignee}" if one.assignee else "") for one in incidents[:10]]
    title = "cannot be monitored" if found.status is Health.ERROR else "is unhealthy"
    lines = [one.message for one in incidents] or found.messages
    return Action(found.table, title, lines, "dq incidents" if incidents else "dq monitor run", facts=facts)


def _bound(clock: Clock, moment: datetime, data_type: str) -> str:
    """A date is stored as its midnight in UTC, and the ends of the calendar are in no other zone."""
    is_plain = data_type == "DATE" or not 1000 < moment.year < 9999
    return moment.date().isoformat() if is_plain else clock.spoken(moment).partition(" ")[2]


def _costs(run: Run, now: datetime) -> list[dict[str, object]]:
    if (usage := run.lake.open(USAGE)) is None:
        return []
    rows = usage.read(where=f"timestamp >= '{now - timedelta(days=_COST_DAYS):%Y-%m-%dT%H:%M:%SZ}'")
    sums = rows.group_by("kind").aggregate(
        [([], "count_all"), *((name, "sum") for name in ("seconds", "cpu_seconds", "rows"))]
    )
    return list(sums.sort_by([("seconds_sum", "descending")]).to_pylist())
