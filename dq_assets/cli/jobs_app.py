"""The `dq job` commands and their arguments."""

from typing import Annotated

import typer

from dq_assets.cli.arguments import SETTINGS, AsJson, Debug, Folder, perform, root_of
from dq_assets.cli.terminal import Terminal

jobs_app = typer.Typer(help="Run the jobs of dq.yaml.", **SETTINGS)


@jobs_app.command()
def run(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Run a job's tasks, after any run of it that is under way."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import jobs

        return jobs.run(terminal, root_of(project), name)

    perform(work, as_json, debug)


@jobs_app.command("list")
def list_(project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Show each job's tasks, in the order in which they run."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import jobs

        return jobs.list_jobs(terminal, root_of(project))

    perform(work, as_json, debug)
