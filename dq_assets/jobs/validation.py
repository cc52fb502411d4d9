"""What would keep a job or an alert from working on this machine."""

import os
import shutil
from collections.abc import Iterator

from dq_assets.alerts.secrets import unset_variables
from dq_assets.jobs.attempts import search_path
from dq_assets.spec.alerts import VARIABLE
from dq_assets.spec.project import Project


def setup_warnings(project: Project) -> Iterator[str]:
    tasks = [task for job in project.jobs.values() for task in job.tasks.values()]
    events = [*(job.notify for job in project.jobs.values()), *(task.notify for task in tasks)]
    used = {name for notify in events for names in notify.values() for name in names}
    used |= {name for alert in project.alerts for name in alert.notify}
    for name, destination in project.destinations.items():
        about = f'{destination.location}: the destination "{name}"'
        if unset := unset_variables(destination):
            yield f"{about} needs {' and '.join(unset)} in the environment. Until then its alerts wait."
        if not VARIABLE.search(destination.url):
            yield f'{about} has its address in dq.yaml. If that is a secret, write "${{NAME}}", and set NAME.'
        if name not in used:
            yield f'{about} is told of nothing. Name it in the "notify" of an alert or a job.'
    for task in (task for task in tasks if task.command):
        program = task.command[0]
        if not shutil.which(project.root / program if os.sep in program else program, path=search_path()):
            yield f'{task.location}: the task "{task.key}" runs "{program}", which is no program on this machine.'
