"""Calling a sink's function with a batch."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from dq_assets.engines.duckdb.frames import Tables, evaluate
from dq_assets.errors import DataError, DqError, ProjectError, own_traceback
from dq_assets.pipeline.sinks.delta import DeltaTarget
from dq_assets.pipeline.sinks.kafka import KafkaTarget
from dq_assets.pipeline.sinks.targets import Target
from dq_assets.rules.custom_checks import to_pandas
from dq_assets.spec.sinks import DeltaSink, FunctionSink, SparkSide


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
                if self.sink.spark:
                    self._call_with_dataframe(self.sink.spark, rows, _Writes(self, app_id, batch_id))
                else:
                    self.sink.call(rows if self.sink.wants_arrow else to_pandas(rows), batch_id)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            redacted = bool(project.sensitive_in(self.table)) and not isinstance(error, DqError)
            trace = own_traceback(error, project.root, redacted)
            problem = f"The sink {self.table.name} raised an error in batch {batch_id}.\n{trace}\n"
            raise DataError(problem, self.table.location, code="sink_failed") from None

    def _call_with_dataframe(self, side: SparkSide, rows: pa.Table, writes: "_Writes") -> None:
        from dq_assets.sql.dataframes.actions import Actions

        project, name = self.run.project, "the_batch.rows"
        tables = Tables({name: rows})
        run = partial(evaluate, tables=tables, redacted=bool(project.sensitive_in(self.table)))
        with (
            side.session.active(tables.resolve),
            Actions(run, partial(writes.append, side), project.timezone).allowed(),
        ):
            self.sink.call(side.session.spark.read.table(name), writes.batch_id)


class _Writes:
    """What one call of a function writes with `DataFrame.write`. A Delta table gets none of it again on a retry."""

    def __init__(self, owner: Target, app_id: str, batch_id: int) -> None:
        self._owner, self._app_id, self.batch_id = owner, app_id, batch_id
        self._counts = Counter[DeltaSink]()

    def append(self, side: SparkSide, rows: pa.Table, format: str, options: Mapping[str, str]) -> None:
        run, table, others = self._owner.run, self._owner.table, dict(options)
        own_id, own_version = others.pop("txnappid", None), others.pop("txnversion", None)
        if not isinstance(sink := side.place(format, others), DeltaSink):
            (kafka := KafkaTarget(run, table, sink)).verify(rows.schema)
            return kafka.send(rows, self._app_id, self.batch_id)
        target = DeltaTarget(run, table, sink)
        if own_id and own_version:
            return target.send(rows, own_id, int(own_version))
        if own_id or own_version:
            raise ProjectError("A write has only one of txnAppId and txnVersion.", fix="Give both, or neither.")
        self._counts[place := replace(sink, merge_schema=False)] += 1
        app_id = f"{self._app_id}.{self._counts[place]}"
        target.verify_not_ahead(target.batches_from(app_id), self.batch_id + 1)
        return target.send(rows, app_id, self.batch_id)
