"""What `dq.monitor` and dq.yaml say of monitoring, as a monitor for each table."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from dq_assets.declare.declarations import Call
from dq_assets.declare.options import MonitorOptions, read_options
from dq_assets.declare.tables import TableReader
from dq_assets.declare.yaml.document import Document
from dq_assets.declare.yaml.sections import MonitoringSection, length_of_time
from dq_assets.declare.yaml.selectors import select_tables
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.rules.aggregates import parse_aggregate
from dq_assets.spec.monitors import Deadline, Monitor
from dq_assets.spec.places import place_at, verify_address
from dq_assets.spec.project import Project
from dq_assets.sql.parse.parser import Subject

_NEEDS = {
    "granularity": "timestamp",
    "prediction": "timestamp",
    "label": "prediction",
    "model_id": "prediction",
    "problem_type": "prediction",
    "sensitive": "path",
}
_OF_PROFILES = ("granularity", "metrics", "baseline", "prediction")
_TICKS_SEEN = 400


def with_monitors(
    project: Project,
    calls: Sequence[tuple[Call, str]],
    reader: TableReader,
    section: MonitoringSection,
    document: Document,
) -> Project:
    """Each call comes with the name of the table that it decorates, if any."""
    declared = dict[str, Monitor]()
    for call, decorated in calls:
        location = reader.pipelines.locate(call.site)
        given = read_options(MonitorOptions, call, location, reader.warnings)
        monitor = _monitor(project, given, decorated, reader, location)
        if (first := declared.setdefault(monitor.table, monitor)) is not monitor:
            problem = f"{monitor.table} already has a dq.monitor, at {first.location}."
            raise ProjectError(problem, location, fix="Put all the options in one.")
    monitors = {name: monitor for name, monitor in declared.items() if monitor.path}
    monitors |= {one.name: declared.get(one.name) or Monitor(one.name, one.location) for one in project.stored}
    for monitor in declared.values():
        others = [name for name in monitors if name != monitor.table]
        if monitor.baseline and monitor.baseline not in others:
            problem = f'baseline= of dq.monitor is "{monitor.baseline}", which is no other table of the project.'
            raise ProjectError(problem, monitor.location, fix=suggest(monitor.baseline, others, "others"))
    project = replace(project, monitors=monitors, monitor_schedule=section.schedule)
    excluded = select_tables(project, section.exclude, document.at("monitoring", "exclude"), with_foreign=True)
    return replace(
        project, monitors={name: replace(one, is_excluded=name in excluded) for name, one in monitors.items()}
    )


def _monitor(
    project: Project, given: MonitorOptions, decorated: str, reader: TableReader, location: Location
) -> Monitor:
    name = decorated or reader.names.own(given.table or "", location)
    stored = [table.name for table in project.stored]
    if given.path and name in project.tables:
        problem = f"{name} is a table of the project. Remove path=, or give the other table another name."
        raise ProjectError(problem, location)
    verify_address(given.path or "", "path=", location)
    if not given.path and name not in stored:
        hint = "Monitor a table that reads it." if name in project.tables else suggest(name, stored, "tables")
        hint += " For a Delta table that someone else writes, add path=." * (name not in project.tables)
        raise ProjectError(f'dq.monitor is on "{name}", which is not a stored table.', location, fix=hint)
    for option, needed in _NEEDS.items():
        if getattr(given, option) and not getattr(given, needed):
            fix = "Give it to the table's own declaration." if needed == "path" else f"Add that, or remove {option}=."
            raise ProjectError(f"{option}= of dq.monitor needs {needed}=.", location, fix=fix)
    for option in () if given.profile else _OF_PROFILES:
        if getattr(given, option):
            raise ProjectError(
                f"{option}= of dq.monitor is for the profile.", location, fix="Remove it, or profile=False."
            )
    for metric, sql in given.metrics.items():
        parse_aggregate(sql, Subject(f'The metric "{metric}" of {name}', location))
    return Monitor(
        name,
        location,
        place_at(project.root, given.path) if given.path else None,
        sensitive=given.sensitive,
        slices=tuple(dict.fromkeys(given.slices)),
        deadline=None if given.deadline is None else _deadline(given.deadline, location),
        granularity=tuple(dict.fromkeys(given.granularity)) or ("1 day",),
        baseline=given.baseline and reader.names.qualified(given.baseline, location),
        **given.model_dump(
            include={"timestamp", "profile", "metrics", "prediction", "label", "model_id", "problem_type"}
        ),
    )


def _deadline(given: object, location: Location) -> Deadline:
    try:
        if isinstance(given, str) and len(given.split()) == 5:
            from croniter import croniter

            times = croniter(given, datetime(2024, 1, 1, tzinfo=UTC))
            ticks = [times.get_next(datetime) for _ in range(_TICKS_SEEN)]
            return Deadline(min(later - earlier for earlier, later in pairwise(ticks)), " ".join(given.split()))
        if isinstance(given, str | timedelta) and (window := length_of_time(given)) >= timedelta(minutes=1):
            return Deadline(window)
    except ValueError:
        pass
    raise ProjectError(
        'deadline= of dq.monitor should be a minute or more, such as "26h", or five cron fields, such as '
        f'"0 9 * * 1-5", but is {given!r}.',
        location,
        fix="Correct the value.",
    )
