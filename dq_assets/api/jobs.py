"""The methods of `project.job`."""

import uuid
from collections.abc import Callable
from contextlib import closing, suppress

from dq_assets.api.context import Group, checked, public
from dq_assets.declare.loader import load_settings
from dq_assets.errors import DqError, ProjectError, suggest
from dq_assets.jobs.notices import Announcer
from dq_assets.jobs.results import JobList, JobResult, job_list, job_result


class Jobs(Group):
    """Run the jobs of dq.yaml."""

    @public
    def run(self, name: str, *, check: bool = True, on_queued: Callable[[str], None] | None = None) -> JobResult:
        """Runs a job's tasks, after any run of it that is under way, in a run that Dagster records.

        Args:
            name: The job's name in dq.yaml.
            check: Raise if a task fails, even one whose failure a later task handles.
            on_queued: Called with a message if it has to wait for another run. By default that is a warning.

        Returns:
            The job's result, and each task's state, message and tables.

        Raises:
            DataError: With `check`, a task failed.
            ProjectError: There is no such job, or the project does not load. The job's destinations are told of that.
            StorageError: The lake or Dagster's storage cannot be used.
        """
        from dq_assets.orchestration.launcher import launch_job
        from dq_assets.orchestration.observer import Observer

        context = self._context
        try:
            project = context.load_with_warnings()
        except DqError as error:
            self._tell_of_broken_project(name, error)
            raise
        if name not in project.jobs:
            fix = suggest(name, project.jobs, "jobs") if project.jobs else 'Declare one under "jobs" in dq.yaml.'
            raise ProjectError(f'There is no job "{name}".', fix=fix, code="unknown_job")

        def tell_of_queue() -> None:
            (on_queued or context.warn)(f"Queued: another run of {name} is under way.")

        with (
            context.delivering(project) as courier,
            closing(Observer(context.progress, courier=courier, on_queued=tell_of_queue)) as observer,
        ):
            ended = launch_job(project, project.jobs[name], observer)
        return checked(job_result(project, ended), check)

    @public
    def list(self) -> JobList:
        """Lists each job's tasks, in the order in which they run.

        Returns:
            The jobs.

        Raises:
            ProjectError: The project does not load.
        """
        return job_list(self._context.load_with_warnings())

    def _tell_of_broken_project(self, name: str, error: DqError) -> None:
        """Under cron, no one reads the message."""
        with suppress(DqError, OSError):
            project = load_settings(self._context.root)
            if name in project.jobs:
                with self._context.delivering(project) as courier:
                    announcer = Announcer(project, project.jobs[name], uuid.uuid4().hex, courier.problems, False)
                    announcer.job_broke("could not start", str(error), "dq validate")
                    courier.nudge()
