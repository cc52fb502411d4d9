"""One run of a job at a time, and noticing one that was killed. Dagster's own pools let two through on SQLite."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from dq_assets.errors import DqError
from dq_assets.jobs.notices import Announcer
from dq_assets.spec.jobs import Job, job_id
from dq_assets.spec.project import Project
from dq_assets.storage.files import stands, withdraw, write_durably
from dq_assets.storage.lake import Busy, Lake


@contextmanager
def its_turn(project: Project, job: Job, run_id: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Whoever is next in line holds a second lock, so that no later launch slips past it."""
    lake, name = Lake(project.storage), job_id(project.name, job.name)
    with ExitStack() as turn:
        with lake.lock(f"next.{name}", on_wait=on_wait):
            turn.enter_context(lake.lock(name, on_wait=on_wait))
        _tell_of_death(lake, project, job)
        # On a full disk the tasks fail, and say so.
        with suppress(OSError):
            write_durably(lake.under_way(name), run_id.encode())
        yield
        withdraw(lake.under_way(name))


def is_one_waiting(project: Project, job: Job) -> bool:
    try:
        with Lake(project.storage).lock(f"next.{job_id(project.name, job.name)}", wait=False):
            return False
    except Busy:
        return True


def tell_of_deaths(project: Project) -> list[str]:
    """Gives the ids of the runs that were killed."""
    lake, found = Lake(project.storage), list[str]()
    for job in project.jobs.values():
        if stands(lake.under_way(name := job_id(project.name, job.name))):
            with suppress(Busy, DqError, OSError), lake.lock(name, wait=False):
                found += filter(None, [_tell_of_death(lake, project, job)])
    return found


def _tell_of_death(lake: Lake, project: Project, job: Job) -> str | None:
    file = lake.under_way(job_id(project.name, job.name))
    if not stands(file):
        return None
    run_id = file.read_bytes().decode(errors="replace")
    why = "Its process was killed, or its machine stopped. Each table is as its last commit left it."
    Announcer(project, job, run_id, []).job_broke("never finished", why)
    withdraw(file)
    return run_id
