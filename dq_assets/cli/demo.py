"""The `dq demo` command."""

from pathlib import Path

from dq_assets.cli import reports
from dq_assets.cli.inspecting import print_query
from dq_assets.cli.monitoring import monitor
from dq_assets.cli.running import launch_and_print
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_project
from dq_assets.errors import DqError
from dq_assets.examples import orders_story
from dq_assets.monitoring.report.page import render_report
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.spec.project import Project


def tell_story(terminal: Terminal, folder: Path) -> int:
    orders_story.reset_demo(folder)
    project, steps = load_project(folder.resolve()), []
    terminal.say(f"Loading {orders_story.PAST_WEEKS} weeks of orders, for the monitors to learn from...\n", "dim")
    for _ in orders_story.past_weeks(project.root):
        _update_quietly(project)
    for number, scene in enumerate(orders_story.SCENES, start=1):
        command = " ".join(filter(None, ["dq", scene.command, scene.table]))
        terminal.say(f"{number}. {scene.title}", "bold cyan")
        terminal.say(f"{scene.text}\n\n$ {'dq run && ' * (scene.command == 'monitor run')}{command}")
        scene.land(project.root)
        exit_status, result = _play(terminal, project, scene)
        if exit_status != scene.exit_status:
            raise DqError(f"The demo went wrong: `{command}` ended with {exit_status}, not {scene.exit_status}.")
        steps.append({"title": scene.title, "command": command, "result": result})
        terminal.say()
    query = "SELECT * FROM gold.daily_revenue ORDER BY day DESC LIMIT 8"
    terminal.say(f'$ dq sql "{query}"')
    print_query(terminal, project, query)
    page = folder / "report.html"
    page.write_text(render_report(Run.start(project)), encoding="utf-8")
    terminal.say(f"\nThe project is in {folder}, and its report is {page}. See it in Dagster: dq ui --project {folder}")
    terminal.json(
        {"project": str(project.root), "steps": steps[:-1], "monitor": steps[-1], "report": str(page.resolve())}
    )
    return 0


def _play(terminal: Terminal, project: Project, scene: orders_story.Scene) -> tuple[int, object]:
    if scene.command == "monitor run":
        _update_quietly(project)
        found, as_json = monitor(terminal, project, (), None, None)
        return found.exit_status, as_json
    tables = [project.find(scene.table)] if scene.table else project.stored
    report = launch_and_print(terminal, project, "update" if scene.command == "run" else "replay", tables, Request())
    return report.exit_status, (reports.run_json if scene.command == "run" else reports.replay_json)(project, report)


def _update_quietly(project: Project) -> None:
    run = Run.start(project)
    for table in project.stored:
        if error := update_table(run, table, Request()).error:
            raise error
