"""Calling a sink's function with a batch."""

from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.duckdb.python_bodies import to_pandas
from dq_assets.errors import DataError, own_traceback
from dq_assets.pipeline.sinks.targets import Target
from dq_assets.spec.sinks import FunctionSink


@dataclass(frozen=True)
class FunctionTarget(Target):
    sink: FunctionSink

    @property
    def title(self) -> str:
        return f"the function {getattr(self.sink.call, '__name__', 'of the sink')}"

    def send(self, rows: pa.Table, app_id: str, batch_id: int) -> None:
        project = self.run.project
        try:
            with project.own_modules():
                self.sink.call(rows if self.sink.takes == "arrow" else to_pandas(rows), batch_id)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            trace = own_traceback(error, project.root, redacted=bool(project.sensitive_in(self.table)))
            problem = f"The sink {self.table.name} raised an error in batch {batch_id}.\n{trace}\n"
            raise DataError(problem, self.table.location, code="sink_failed") from None
