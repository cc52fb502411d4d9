"""What a batch asks of whatever knows the quarantine's rows again."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.split import Split
from dq_assets.engines.verdicts import Judged
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.runs import Replayed
from dq_assets.pipeline.strategies.base import Change
from dq_assets.spec.columns import ROW_ID, STATUS
from dq_assets.storage.held import HELD
from dq_assets.storage.id_sets import IdSet


@dataclass(frozen=True)
class Outcomes:
    """What became of the quarantine's rows that a batch may have met."""

    result: Replayed = field(default_factory=Replayed)
    changed: pa.Table = field(default_factory=HELD.empty_table)
    """The rows to add to the quarantine, or to replace there."""
    entries: pa.Table | None = None
    """For the audit log: the rows whose status or failed rules changed."""
    unmet: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Whether each known row is one for which the query returned nothing."""
    lost: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Whether each has lost its repairs, its discard or its expiry."""


class Rejudge(ABC):
    """Rows that have an origin are matched before they are split. Others can be known only once they are held."""

    def __init__(self, known: pa.Table) -> None:
        self.known = known
        """The quarantine's rows that may be met."""
        self.kept_out: dict[str, pa.Table] = {}
        """By flow, the rows that `match` took out of the batch, because they were discarded or have expired."""

    @property
    def may_excuse(self) -> bool:
        return bool(self.known.num_rows)

    @property
    def superseded(self) -> IdSet:
        """The known rows that had closed so."""
        return IdSet.of(self.known.filter(pc.field(STATUS) == "superseded")[ROW_ID].to_numpy())

    def origins(self, flow: str) -> pa.Array:
        """The `_origin_row_id`s of the flow's rows that have to go through `match`."""
        return pa.array([], pa.int64())

    def match(self, plan: Plan, judged: Judged, rows: pa.Table, is_view: bool) -> pa.Table:
        """Gives the rows that go on, with their repairs."""
        return rows

    @abstractmethod
    def count_excused(self, split: Split, stopped: pa.Table) -> Counter[str]:
        """By fail rule, how many of the rows that the batch has `stopped` are in quarantine for it already."""

    @abstractmethod
    def close(self, batch: Batch, split: Split, change: Change, stopped: pa.Table) -> Outcomes: ...
