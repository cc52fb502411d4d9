"""Finding a project's mistakes without writing anything."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from dq_assets.alerts.thresholds import threshold_tests
from dq_assets.errors import DqError, ProjectError
from dq_assets.governance.rule_validation import store_findings
from dq_assets.monitoring.validation import validate_monitors
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.validation import project as validation
from dq_assets.spec.project import Project


@dataclass(frozen=True)
class ValidationResult(Result):
    """The result of `dq validate`. Each of its errors is a failure."""

    valid: bool
    tables: list[str]
    errors: list[str]
    warnings: list[str]
    unchecked: list[str]
    """The tables of which only a run can show that their bodies fit their inputs."""
    project: str = field(metadata=NOT_IN_JSON)
    counts: dict[str, int] = field(metadata=NOT_IN_JSON)
    """How many tables, rules and checks the project has."""

    @property
    def failures(self) -> list[DqError]:
        return list(map(ProjectError, self.errors))


def validate(project: Project, more_warnings: Iterable[str]) -> ValidationResult:
    run = Run.start(project)
    found = validation.validate(run, threshold_tests(project), partial(validate_monitors, run))
    of_store = store_findings(run)
    errors, warnings = [*found.errors, *of_store.errors], [*found.warnings, *of_store.warnings, *more_warnings]
    tables = [table.name for table in project.stored]
    rules = sum(len(table.rules) for table in run.project.tables.values())
    counts = {"tables": len(tables), "rules": rules, "checks": len(project.checks)}
    if foreign := len(project.monitors) - len(tables):
        counts["monitored tables of others"] = foreign
    return ValidationResult(not errors, tables, errors, warnings, found.unchecked, project.name, counts)
