"""Updates and replays, as runs that Dagster records."""

from collections.abc import Sequence
from dataclasses import replace

from dq_assets.api.context import Context
from dq_assets.operations import runs
from dq_assets.orchestration.launcher import Report, launch
from dq_assets.pipeline.runs import Request, Run
from dq_assets.spec.project import Project


def update(context: Context, names: Sequence[str], request: Request) -> runs.RunResult:
    runs.verify_request(request, names)
    project = context.load_with_warnings()
    tables = runs.tables_to_update(project, names, request)
    with context.delivering(project) as courier:
        result = _result(project, launch(project, "update", tables, request, context.progress, courier))
    return result if request.full_refresh else replace(result, withdrawing=runs.withdrawing(project, result.tables))


def replay(context: Context, name: str, request: Request, dry_run: bool) -> runs.ReplayResult:
    project = context.load_with_warnings()
    table = project.find(name)
    runs.verify_request(request, [name])
    if dry_run:
        report = Report(None, [runs.replay(replace(Run.start(project), is_dry=True), table, request)], {}, {})
    else:
        with context.delivering(project) as courier:
            report = launch(project, "replay", [table], request, context.progress, courier)
    return runs.replay_result(report.outcomes[0], _result(project, report))


def _result(project: Project, report: Report) -> runs.RunResult:
    tables = []
    for outcome in report.outcomes:
        checks = {name: result for (table, name), result in report.checks.items() if table == outcome.table}
        tables.append(runs.table_run(project, outcome, report.gates.get(outcome.table), checks))
    return runs.RunResult(report.run_id, tables, report.crashes)
