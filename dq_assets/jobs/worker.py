"""A task in a process of its own, where a timeout can end it. An update that is killed commits whole or not at all."""

import os
import pickle
import sys
import threading
import time
from pathlib import Path

from dq_assets.declare.loading import load_project
from dq_assets.errors import DqError
from dq_assets.jobs.tasks import perform
from dq_assets.update.runs import Run


def _end_with(parent: int) -> None:
    """Or it would go on beside the job's next run, with no one to time it."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(parent: str, run_id: str, job: str, key: str, answer: str) -> None:
    threading.Thread(target=_end_with, args=[int(parent)], daemon=True).start()
    try:
        project = load_project(Path.cwd())
    except DqError as error:
        sys.exit(str(error))
    if job not in project.jobs or key not in project.jobs[job].tasks:
        sys.exit("The task was taken out of dq.yaml while its job ran.")
    Path(answer).write_bytes(pickle.dumps(perform(Run.start(project, run_id).afresh(), project.jobs[job].tasks[key])))


if __name__ == "__main__":
    _work(*sys.argv[1:])
