"""What a table's monitors keep between runs. What is lost or damaged is learned again, as far as it can be."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from dq_assets.monitoring.findings import Examination
from dq_assets.storage.files import write_durably
from dq_assets.storage.lake import Lake

Model = TypeVar("Model", bound=BaseModel)
_LATEST = "latest"


@dataclass(frozen=True)
class Memory:
    """Hold the monitors' lock to write. `dq forget` removes the rows, and masks the JSON."""

    lake: Lake
    table: str

    def recall(self, name: str, model: type[Model]) -> Model | None:
        with suppress(FileNotFoundError, ValueError):
            return model.model_validate_json((self.lake.monitoring(self.table) / f"{name}.json").read_bytes())
        return None

    def keep(self, name: str, value: BaseModel) -> None:
        write_durably(self.lake.monitoring(self.table) / f"{name}.json", value.model_dump_json().encode())

    def recall_rows(self, name: str) -> tuple[pa.Table | None, dict[str, Any]]:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError, OSError):
            content = (self.lake.monitoring(self.table) / f"{name}.parquet").read_bytes()
            rows = pq.ParquetFile(pa.BufferReader(content)).read()
            return rows.replace_schema_metadata(), json.loads(rows.schema.metadata[b"dq"])
        return None, {}

    def keep_rows(self, name: str, rows: pa.Table, about: dict[str, Any]) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(rows.replace_schema_metadata({"dq": json.dumps(about)}), sink)
        write_durably(self.lake.monitoring(self.table) / f"{name}.parquet", sink.getvalue().to_pybytes())

    @property
    def latest(self) -> Examination | None:
        return self.recall(_LATEST, Examination)

    def keep_latest(self, examination: Examination) -> None:
        self.keep(_LATEST, examination)
