"""The story of `dq demo`, played through a project's methods."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dq_assets.api.context import Progress
from dq_assets.api.project import Project, open_project
from dq_assets.declare.loader import load_project
from dq_assets.errors import DqError
from dq_assets.examples import orders_story
from dq_assets.operations.monitors import MonitorResult
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.operations.runs import ReplayResult, RunResult, update
from dq_assets.pipeline.runs import Request, Run
from dq_assets.spec.project import Project as Spec


@dataclass(frozen=True)
class DemoStep:
    title: str
    command: str
    result: RunResult | ReplayResult | MonitorResult
    text: str = field(metadata=NOT_IN_JSON)
    """What happens in it."""


@dataclass(frozen=True)
class DemoResult(Result):
    """The result of `dq demo`."""

    project: Path
    steps: list[DemoStep]
    monitor: DemoStep
    """The last step, in which the monitors run."""
    report: Path


def tell_story(folder: Path, on_step: Callable[[DemoStep], None] | None, on_progress: Progress | None) -> DemoResult:
    orders_story.reset_demo(folder)
    project, steps = open_project(folder, on_progress=on_progress), []
    spec = load_project(project.root)
    for _ in orders_story.past_weeks(project.root):
        _update_unrecorded(spec)
    for scene in orders_story.SCENES:
        scene.land(project.root)
        command, result = " ".join(filter(None, ["dq", scene.command, scene.table])), _play(project, spec, scene)
        steps.append(DemoStep(scene.title, command, result, scene.text))
        if on_step:
            on_step(steps[-1])
        if result.exit_status != scene.exit_status:
            raise DqError(f"The demo went wrong: `{command}` ended with {result.exit_status}, not {scene.exit_status}.")
    return DemoResult(project.root, steps[:-1], steps[-1], project.report(folder / "report.html").file)


def _play(project: Project, spec: Spec, scene: orders_story.Scene) -> RunResult | ReplayResult | MonitorResult:
    if scene.command == "monitor run":
        _update_unrecorded(spec)
        return project.monitor.run(check=False)
    if scene.command == "replay":
        return project.replay(str(scene.table), check=False)
    return project.run(scene.table, check=False)


def _update_unrecorded(spec: Spec) -> None:
    run = Run.start(spec)
    for table in spec.stored:
        if error := update(run, table, Request()).error:
            raise error
