"""Sending rows as Kafka messages, from the columns that Spark would take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dq_assets.errors import DataError, ProjectError
from dq_assets.pipeline.sinks.targets import Target
from dq_assets.sources.kafka.client import Cluster, verify_installed
from dq_assets.sources.kafka.messages import BLOCK, HEADERS
from dq_assets.spec.sinks import KafkaSink
from dq_assets.spec.types import sql_name

_COLUMNS = {
    "key": (pa.string(), pa.binary()),
    "value": (pa.string(), pa.binary()),
    "topic": (pa.string(),),
    "partition": (pa.int32(),),
    "headers": (HEADERS.type,),
}


@dataclass(frozen=True)
class KafkaTarget(Target):
    sink: KafkaSink

    @property
    def title(self) -> str:
        return f"the topic {self.sink.topic}" if self.sink.topic else "Kafka"

    def verify(self, schema: pa.Schema) -> None:
        verify_installed(location := self.table.location)
        types, subject = {field.name.lower(): field.type for field in schema}, f"The sink {self.table.name}"
        if "value" not in types:
            fix = "Have its flows return one, as in to_json(struct(*)) AS value."
            raise ProjectError(f'{subject} gets no column "value".', location, fix=fix)
        if not (self.sink.topic or "topic" in types):
            raise ProjectError(f"{subject} has no topic.", location, fix='Give it the option or a column "topic".')
        for name, allowed in _COLUMNS.items():
            if name in types and sql_name(types[name]) not in map(sql_name, allowed):
                problem = f'{subject} gets "{name}" as {sql_name(types[name])}.'
                raise ProjectError(problem, location, fix=f"Cast it to {' or '.join(map(sql_name, allowed))}.")

    def send(self, rows: pa.Table, app_id: str, batch_id: int) -> None:
        rows = rows.rename_columns([name.lower() for name in rows.column_names])
        if not self.sink.topic and rows["topic"].null_count:
            problem = f"The sink {self.table.name} has {rows['topic'].null_count:,} of its rows with no topic."
            raise DataError(problem, self.table.location, fix="Give them one in the flow, and refresh the sink.")
        cluster = Cluster(self.sink.brokers, self.run.project.root, self.table.name, self.table.location)
        cluster.send(self._messages(rows.select([name for name in _COLUMNS if name in rows.column_names])))

    def _messages(self, rows: pa.Table) -> Iterator[dict[str, Any]]:
        for row in (row for block in rows.to_batches(BLOCK) for row in block.to_pylist()):
            row["headers"] = [(one["key"], one["value"]) for one in row.get("headers") or () if one] or None
            row["topic"] = self.sink.topic or row["topic"]
            yield {name: value for name, value in row.items() if value is not None}
