"""A bundle's jobs and a pipeline's notifications as the jobs, alerts and destinations of dq.yaml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dq_assets.examples.from_pipeline.documents import Group
from dq_assets.examples.from_pipeline.findings import Report
from dq_assets.examples.from_pipeline.pipelines import OF_WORKSPACE, Pipeline
from dq_assets.examples.from_pipeline.schedules import from_period, from_quartz
from dq_assets.spec.jobs import RunIf

_EVENTS = {
    **{name: name for name in ("on_start", "on_success", "on_failure")},
    "on_duration_warning_threshold_exceeded": "on_overrun",
}
_OF_BOTH = ("description", "email_notifications", "webhook_notifications", "notification_settings", "health")
_OF_JOBS = (
    *("name", "tasks", "schedule", "trigger", "continuous", "job_clusters", "environments", "queue", "format"),
    *("max_concurrent_runs", "performance_target", "edit_mode", *_OF_BOTH, *OF_WORKSPACE),
)
_OF_TASKS = (
    *("task_key", "pipeline_task", "depends_on", "run_if", "max_retries", "min_retry_interval_millis"),
    *("timeout_seconds", "retry_on_timeout", "disable_auto_optimization", *_OF_BOTH),
)
_SAME_AS_UTC = ("", "UTC", "Etc/UTC", "GMT", "Etc/GMT")


@dataclass
class Automation:
    tables: Mapping[str, str]
    """By the key of each pipeline, the pattern for its tables."""
    timezone: str
    report: Report
    jobs: dict[str, Any] = field(default_factory=dict)
    alerts: dict[str, Any] = field(default_factory=dict)
    _destinations: dict[tuple[str, ...], str] = field(default_factory=dict)
    """By those that are told."""

    @property
    def destinations(self) -> dict[str, Any]:
        return {
            name: {"webhook" if name.startswith("webhook") else "apprise": f"${{{name.upper()}_URL}}"}
            for name in self._destinations.values()
        }

    def add_notifications(self, pipeline: Pipeline) -> None:
        notify = []
        for given in pipeline.settings.groups("notifications"):
            for event in (one for one in given.texts("alerts") if "failure" not in one):
                fix = "Update it in a job that has notify: {on_success: ...}."
                self.report.add(event.location, f"A pipeline has no alert {event} here.", fix)
            if any("failure" in one for one in given.texts("alerts")):
                notify += self._told("mail", given.texts("email_recipients"))
        if notify and pipeline.key in self.tables:
            alert = {"when": "unhealthy", "tables": self.tables[pipeline.key], "notify": list(dict.fromkeys(notify))}
            self.alerts[f"{pipeline.key}_failure"] = alert

    def add_job(self, name: str, given: Group) -> None:
        listed = given.groups("tasks")
        if not (any(map(self._is_update, listed)) and (tasks := self._tasks(listed))):
            self.report.add(given.location, f'The job "{name}" updates no pipeline here, and is not carried over.')
            return
        self._refuse_others(given, _OF_JOBS, f'the job "{name}"')
        own = {
            "description": str(given.text("description")).replace("${", "$${"),
            "schedule": self._schedule(name, given),
        }
        self.jobs[name] = _set({**own, **self._notify(given), "tasks": tasks})

    def _is_update(self, task: Group) -> bool:
        return task.group("pipeline_task").text("pipeline_id") in self.tables

    def _tasks(self, tasks: Sequence[Group]) -> list[dict[str, Any]]:
        """A task waits for whatever those that are left out waited for, unless they decided whether it runs."""
        by_key = {str(task.text("task_key")): task for task in tasks}
        kept = {key for key, task in by_key.items() if self._is_update(task)}

        def waits_for(key: str, seen: frozenset[str] = frozenset()) -> list[str] | None:
            found, task = list[str](), by_key[key]
            for edge in task.groups("depends_on"):
                other = str(edge.text("task_key"))
                if edge.text("outcome") or other not in by_key or other in seen:
                    return None
                earlier = waits_for(other, seen | {key})
                if earlier is None or (
                    other not in kept and task.text("run_if") not in ("", "ALL_SUCCESS", "ALL_DONE")
                ):
                    return None
                found += [other] if other in kept else earlier
            return list(dict.fromkeys(found))

        found = []
        for key, task in by_key.items():
            if key not in kept:
                kind = next((one for one in task if one.endswith("_task")), "task")
                problem = f'The {kind} "{key}" is not carried over, and no task waits for it.'
                self.report.add(task.location, problem, "Write it as a task with command: or sql:.")
            elif (earlier := waits_for(key)) is None:
                problem = f'The task "{key}" runs on the outcome of one that is not carried over, and is left out.'
                self.report.add(task.location, problem, "Add it with depends_on and run_if.")
            else:
                found.append(self._task(key, task, earlier))
        return found

    def _task(self, key: str, given: Group, depends_on: list[str]) -> dict[str, Any]:
        update, run_if = given.group("pipeline_task"), str(given.text("run_if"))
        self._refuse_others(given, _OF_TASKS, f'the task "{key}"')
        self._refuse_others(update, ("pipeline_id", "full_refresh"), f'the task "{key}"')
        return _set(
            {
                "task_key": key,
                "update": self.tables[update.text("pipeline_id")],
                "full_refresh": update.is_true("full_refresh"),
                "depends_on": depends_on,
                "run_if": depends_on and run_if in list(RunIf) and run_if != RunIf.ALL_SUCCESS and run_if,
                "retries": self._count(given, "max_retries"),
                "retry_delay": self._count(given, "min_retry_interval_millis") // 1000,
                "timeout": self._count(given, "timeout_seconds"),
                **self._notify(given),
            }
        )

    def _schedule(self, name: str, job: Group) -> str | None:
        schedule, trigger = job.group("schedule"), job.group("trigger")
        if job.group("continuous"):
            self.report.note(f'The job "{name}" is continuous. Keep its tables so with: dq run --continuous')
        if trigger.keys() & {"file_arrival", "table_update", "table"}:
            self.report.note(f'The job "{name}" has no trigger here. With no schedule, dq ui updates as data arrives.')
        if not (given := schedule or trigger.group("periodic")):
            return None
        cron = from_quartz(given.text("quartz_cron_expression")) or from_period(
            given.text("interval"), given.text("unit")
        )
        if cron is None:
            self.report.add(given.location, f'No cron line has the schedule of "{name}".', "Give it one in dq.yaml.")
        elif (schedule or trigger).text("pause_status") == "PAUSED":
            self.report.note(f'The job "{name}" is paused, so it has no schedule. To start it, add schedule: "{cron}"')
            return None
        elif (
            (zone := schedule.text("timezone_id")) and zone != self.timezone and {zone, self.timezone} - {*_SAME_AS_UTC}
        ):
            problem = f'The schedule of "{name}" is in {zone}, and runs here in {self.timezone}.'
            fix = "Shift its hours in dq.yaml, or set timezone there, which is also that of timestamps."
            self.report.add(zone.location, problem, fix)
        return cron

    def _notify(self, given: Group) -> dict[str, Any]:
        mails, hooks = given.group("email_notifications"), given.group("webhook_notifications")
        rules = [one for one in given.group("health").groups("rules") if one.text("metric") == "RUN_DURATION_SECONDS"]
        warn_after = self._count(rules[0], "value") if rules else 0
        notify = {
            ours: [
                *self._told("mail", mails.texts(theirs)),
                *self._told("webhook", [one.text("id") for one in hooks.groups(theirs)]),
            ]
            for theirs, ours in _EVENTS.items()
            if ours != "on_overrun" or warn_after
        }
        return {"warn_after": warn_after, "notify": _set(notify)}

    def _told(self, kind: str, recipients: Sequence[str]) -> list[str]:
        """The destination that stands for them, if there are any."""
        if not recipients:
            return []
        key = (kind, *sorted(recipients))
        if key not in self._destinations:
            earlier = sum(one[0] == kind for one in self._destinations)
            self._destinations[key] = name = f"{kind}_{earlier + 1}" if earlier else kind
            address = "a mailtos:// address" if kind == "mail" else "the address"
            self.report.note(
                f"Alerts for {', '.join(key[1:])} wait until the variable {name.upper()}_URL has {address}."
            )
        return [self._destinations[key]]

    def _count(self, given: Group, key: str) -> int:
        if (text := given.text(key)) and not text.isdecimal():
            self.report.add(text.location, f'"{key}" cannot be {text} here.', "Give a number in dq.yaml.")
        return int(text) if text.isdecimal() else 0

    def _refuse_others(self, given: Group, known: Sequence[str], owner: str) -> None:
        for key in (one for one in given if one not in known and given[one] and given[one] not in ("0", "false")):
            self.report.add(key.location, f'"{key}" of {owner} is not carried over.')


def _set(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
