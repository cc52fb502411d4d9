"""The jobs in dq.yaml."""

import heapq
from collections.abc import Collection, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import get_args

from dq_assets.declare.yaml.alerts import ReadQuery
from dq_assets.declare.yaml.document import Document, Path
from dq_assets.declare.yaml.sections import JobSection, TaskSection
from dq_assets.declare.yaml.selectors import select_destinations, select_tables
from dq_assets.errors import ProjectError, suggest
from dq_assets.spec.jobs import Event, Job, RunIf, Task, TaskKind
from dq_assets.spec.project import Project
from dq_assets.spec.rules import slug


def read_jobs(sections: Mapping[str, JobSection], destinations: Collection[str], document: Document) -> dict[str, Job]:
    """Without their tasks, which need the tables."""
    jobs: dict[str, Job] = {}
    for name, given in sections.items():
        location = document.at("jobs", name)
        if twin := next((other for other in jobs if slug(other).lower() == slug(name).lower()), None):
            raise ProjectError(
                f'The jobs "{twin}" and "{name}" would have one name in Dagster.', location, fix="Rename one."
            )
        notify = _notify(f'The job "{name}"', given, destinations, document, ("jobs", name))
        jobs[name] = Job(name, location, {}, given.description, given.schedule, given.warn_after, notify)
    return jobs


def with_tasks(job: Job, given: JobSection, project: Project, document: Document, read_query: ReadQuery) -> Job:
    tasks: dict[str, Task] = {}
    for number, section in enumerate(given.tasks):
        task = _task(section, project, document, ("jobs", job.name, "tasks", number), read_query)
        if twin := next((other for other in tasks.values() if slug(other.key) == slug(task.key)), None):
            clash = "is given twice" if twin.key == task.key else f'would have the name of "{twin.key}" in Dagster'
            raise ProjectError(
                f'The task "{task.key}" {clash}; the other is at {twin.location}.', task.location, fix="Rename one."
            )
        tasks[task.key] = task
    for number, task in enumerate(tasks.values()):
        for key in task.depends_on:
            if key not in tasks:
                problem = f'The task "{task.key}" depends on "{key}", which "{job.name}" does not have.'
                location = document.at("jobs", job.name, "tasks", number, "depends_on")
                raise ProjectError(problem, location, fix=suggest(key, tasks, "tasks"))
    return replace(job, tasks=_in_order(tasks))


def _task(given: TaskSection, project: Project, document: Document, path: Path, read_query: ReadQuery) -> Task:
    who = f'The task "{given.task_key}"'
    kinds = [kind for kind in get_args(TaskKind) if getattr(given, kind) is not None]
    if len(kinds) != 1:
        has = f"has {' and '.join(kinds)}" if kinds else "has nothing to do"
        raise ProjectError(f"{who} {has}.", document.at(*path), fix=f"Give it one of: {', '.join(get_args(TaskKind))}.")
    [kind] = kinds
    if given.full_refresh and kind != "update":
        raise ProjectError(
            f"{who} is no update, so it cannot have full_refresh.", document.at(*path), fix="Remove that."
        )
    if given.run_if in (RunIf.AT_LEAST_ONE_FAILED, RunIf.ALL_FAILED) and not given.depends_on:
        problem = f"{who} waits for a failure, but depends on no task. Add depends_on, or remove run_if."
        raise ProjectError(problem, document.at(*path, "run_if"))
    location = document.at(*path, kind)
    if given.command and (not given.command[0] or any("\0" in word for word in given.command)):
        raise ProjectError(f"{who} has an empty program, or a NUL in its command.", location, fix="Correct that.")
    has_tables = kind not in ("sql", "command")
    tables = select_tables(project, getattr(given, kind), location, kind == "monitor") if has_tables else ()
    if kind == "update":
        tables = tuple(table.name for table in project.with_tables_for_files(map(project.find, tables)))
    if given.full_refresh:
        tables = tuple(table.name for table in project.with_streaming_descendants(map(project.find, tables)))
    return Task(
        key=given.task_key,
        kind=kind,
        location=document.at(*path),
        tables=tables,
        query=read_query(given.sql, f'The query of the task "{given.task_key}"', location) if given.sql else None,
        command=tuple(given.command or ()),
        full_refresh=given.full_refresh,
        depends_on=tuple(dict.fromkeys(given.depends_on)),
        run_if=given.run_if,
        retries=given.retries,
        retry_delay=given.retry_delay,
        timeout=given.timeout,
        warn_after=given.warn_after,
        notify=_notify(who, given, project.destinations, document, path),
    )


def _notify(
    who: str, given: JobSection | TaskSection, known: Collection[str], document: Document, path: Path
) -> dict[Event, tuple[str, ...]]:
    if given.notify.on_overrun and not given.warn_after:
        problem = f'{who} has on_overrun, but does not say how long is too long. Add a line such as "warn_after: 30m".'
        raise ProjectError(problem, document.at(*path, "notify", "on_overrun"))
    return {
        event: select_destinations(getattr(given.notify, event), known, document.at(*path, "notify", event.value))
        for event in Event
    }


def _in_order(tasks: Mapping[str, Task]) -> dict[str, Task]:
    """As they are written, except where one waits for a later one."""
    keys, sorter = list(tasks), TopologicalSorter({key: task.depends_on for key, task in tasks.items()})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"There is a cycle: {' depends on '.join(cycle)}. Take one of those out of depends_on."
        raise ProjectError(problem, tasks[cycle[0]].location) from None
    ordered, ready = {}, list[int]()
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, keys.index(key))
        key = keys[heapq.heappop(ready)]
        ordered[key] = tasks[key]
        sorter.done(key)
    return ordered
