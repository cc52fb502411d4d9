"""The instance, for as long as a command records a run in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dagster import DagsterInstance

from dq_assets.orchestration.instance.abandoned_runs import fail_abandoned_commands, marked
from dq_assets.orchestration.instance.home import explaining, home_folder, open_instance
from dq_assets.orchestration.internals import keep_log_handlers

_AFTERMATH = "The run has stopped. Each table is as its last commit left it, and the next run goes on from there."


@contextmanager
def recording(root: Path, run_id: str) -> Iterator[DagsterInstance]:
    home = home_folder(root)
    with open_instance(root) as instance, explaining(home, _AFTERMATH):
        keep_log_handlers(instance)
        fail_abandoned_commands(instance, home)
        with marked(home, run_id):
            yield instance
