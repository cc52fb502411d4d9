"""Appending to a Delta table that is not one of the project's. Others may write it too."""

from dataclasses import dataclass

import pyarrow as pa

from dq_assets.errors import ProjectError
from dq_assets.pipeline.sinks.targets import Target
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place, place_at
from dq_assets.spec.sinks import DeltaSink
from dq_assets.spec.types import holds, sql_name, union
from dq_assets.storage.delta.table import ATTEMPT, Snapshot


@dataclass(frozen=True)
class DeltaTarget(Target):
    sink: DeltaSink

    @property
    def title(self) -> str:
        return f"the Delta table {self.sink.table or self.sink.path}"

    def verify(self, schema: pa.Schema) -> None:
        self._fitted(self._open(), schema)

    def batches_from(self, app_id: str) -> int:
        return _batches_in(self._open(), app_id)

    def send(self, rows: pa.Table, app_id: str, batch_id: int) -> None:
        with self.run.lake.lock(f"sink-{digest(str(self._place))}"):
            stored = self._open()
            if _batches_in(stored, app_id) <= batch_id:
                schema, sensitive = self._fitted(stored, rows.schema), self.run.project.sensitive_in(self.table)
                stored = stored or Snapshot.create(self._place, schema, unindexed=sensitive)
                stored.append(schema, rows.to_batches(), {app_id: batch_id})

    @property
    def _place(self) -> Place:
        project = self.run.project
        return self.run.lake.path(self.sink.table) if self.sink.table else place_at(project.root, self.sink.path or "")

    def _open(self) -> Snapshot | None:
        lake, place = self.run.lake, self._place
        stored = Snapshot.open(place, self.run.project.sensitive_in(self.table))
        if place in map(lake.path, self.run.project.readable) or (stored and stored.app_transaction(ATTEMPT)):
            raise self._error("which dq-assets keeps itself", "Name another, or send the flows into that table.")
        if (
            stored is None
            and place.is_dir()
            and any(one.name[:1] not in "_." for one in place.glob("*") if one.suffix != ".parquet")
        ):
            raise self._error("whose folder has other files, and no such table", "Give it an empty folder.")
        return stored

    def _fitted(self, stored: Snapshot | None, given: pa.Schema) -> pa.Schema:
        """The columns that the table is to have. No type of its own is changed."""
        if len({name.lower() for name in given.names}) < len(given):
            raise self._error("and has two columns of the same name for it", "Rename one.")
        known = {field.name.lower(): field.type for field in stored.schema} if stored else {}
        for field in given if stored else ():
            if (dtype := known.get(field.name.lower())) is None and not self.sink.merge_schema:
                fix = 'Leave it out, or add the option "mergeSchema": "true".'
                raise self._error(f'which has no column "{field.name}"', fix)
            if dtype is not None and not holds(dtype, field.type):
                problem = f'whose column "{field.name}" is {sql_name(dtype)}, and cannot take a {sql_name(field.type)}'
                raise self._error(problem, "Cast it in the flow, and refresh the sink.")
        return union(stored.schema, given) if stored else given

    def _error(self, problem: str, fix: str) -> ProjectError:
        return ProjectError(f"The sink {self.table.name} writes {self.title}, {problem}.", self.table.location, fix=fix)


def _batches_in(stored: Snapshot | None, app_id: str) -> int:
    last = stored.app_transaction(app_id) if stored else None
    return 0 if last is None else last + 1
