"""A task in a process of its own, where a timeout can end it. An update that is killed commits whole or not at all."""

import pickle
import sys
from pathlib import Path

from dq_assets.declare.loader import load_project
from dq_assets.errors import DqError
from dq_assets.jobs.tasks import perform
from dq_assets.pipeline.runs import Run


def _work(run_id: str, job: str, key: str, answer: str) -> None:
    try:
        project = load_project(Path.cwd())
    except DqError as error:
        sys.exit(str(error))
    if job not in project.jobs or key not in project.jobs[job].tasks:
        sys.exit("The task was taken out of dq.yaml while its job ran.")
    Path(answer).write_bytes(pickle.dumps(perform(Run.start(project, run_id).afresh(), project.jobs[job].tasks[key])))


if __name__ == "__main__":
    _work(*sys.argv[1:])
