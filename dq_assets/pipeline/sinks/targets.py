"""What the sending asks of the place that a sink's rows go to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pyarrow as pa

from dq_assets.errors import StorageError
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Table


@dataclass(frozen=True)
class Target(ABC):
    run: Run
    table: Table
    """The sink."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def send(self, rows: pa.Table, app_id: str, batch_id: int) -> None:
        """Returns once they have arrived for good."""

    def verify(self, schema: pa.Schema) -> None:  # noqa: B027
        """Raises if it could take no rows with these columns."""

    def batches_from(self, app_id: str) -> int | None:
        """One more than the id of the last batch that has arrived. A place that cannot tell may get a batch twice."""
        return None

    def verify_not_ahead(self, arrived: int, planned: int) -> None:
        """Otherwise it would take a new batch for one that it has."""
        if arrived > planned:
            name, fix = self.table.name, "Restore that table too, or send the rows to another."
            problem = f"There are later rows from {name} in {self.title} than this lake knows of, as after a restore."
            raise StorageError(problem, self.table.location, fix=fix)
