"""The mistakes in a project's monitors that show in the tables' columns alone."""

from collections.abc import Mapping

import pyarrow as pa

from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import DqError, ProjectError
from dq_assets.monitoring.expressions import Expressions
from dq_assets.monitoring.monitored_table import watching
from dq_assets.monitoring.profiling.custom import metric_output
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.validation.project import Findings
from dq_assets.spec.sensitive import Sensitive


def validate_monitors(run: Run, schemas: Mapping[str, pa.Schema], findings: Findings) -> None:
    project = run.project
    with Session.of(project) as session:
        for monitor in project.watched:
            try:
                schema = schemas.get(monitor.table)
                if monitor.path:
                    with watching(run, monitor) as watched:
                        schema = watched and watched.schema
            except DqError as error:
                findings.warnings.append(str(error))
                continue
            try:
                if schema is not None:
                    _compile(
                        run, Expressions(session, monitor, schema, project.sensitive.get(monitor.table, Sensitive()))
                    )
            except ProjectError as error:
                findings.errors.append(str(error))


def _compile(run: Run, expressions: Expressions) -> None:
    monitor = expressions.monitor
    expressions.verify_sensitive()
    if monitor.timestamp:
        expressions.seconds()
    if monitor.model_id:
        expressions.stored("model_id", monitor.model_id)
    expressions.slices()
    expressions.outcomes()
    for name in monitor.metrics:
        metric_output(expressions.session, run.project, monitor, name, expressions.schema.empty_table(), [])
