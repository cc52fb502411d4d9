"""A batch on a cluster whose verdicts are being completed."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from dq_assets.engines.spark.session import Cluster, Frame
from dq_assets.engines.verdicts import verdict_column
from dq_assets.rules.deletions import judges_deletes
from dq_assets.spec.columns import DELETES, POSITION
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Table
from dq_assets.sql.spark.quoting import ident

POSITIONS = pa.schema([(POSITION, pa.int64())])


@dataclass(frozen=True)
class Verdicts:
    cluster: Cluster
    table: Table
    base: Frame
    """It has `DELETES`, and the verdicts that need no other row."""
    failing: dict[int, Frame] = field(default_factory=dict)
    """By a rule's number, the positions of the rows that it fails beside those."""

    @property
    def rows(self) -> str:
        """For a FROM clause."""
        if not (failing := {at: frame for at, frame in self.failing.items() if frame.count}):
            return self.base.name
        narrowed = {verdict_column(at): f"(b.{verdict_column(at)} AND f{at}.{POSITION} IS NULL)" for at in failing}
        columns = (f"{narrowed.get(name, f'b.{ident(name)}')} AS {ident(name)}" for name in self.base.schema.names)
        joins = (f"LEFT JOIN {one.name} f{at} ON f{at}.{POSITION} = b.{POSITION}" for at, one in failing.items())
        return f"(SELECT {', '.join(columns)} FROM {self.base.name} b {' '.join(joins)})"

    @property
    def passing(self) -> str:
        """Whether a row is one that no rule has stopped so far."""
        stopping = [verdict_column(at) for at, rule in enumerate(self.table.rules) if rule.action is not Action.WARN]
        return f"({' AND '.join(stopping) or 'true'})"

    def judged_by(self, at: int) -> str:
        return "true" if judges_deletes(self.table.rules[at], self.table) else f"NOT {DELETES}"

    def failed_by(self, at: int, positions: str) -> "Verdicts":
        """With the rows that this query gives failing that rule too."""
        before = f" UNION ALL SELECT * FROM {self.failing[at].name}" if at in self.failing else ""
        frame = self.cluster.save(f"SELECT DISTINCT * FROM ({positions}{before})", POSITIONS)
        return replace(self, failing={**self.failing, at: frame})

    @property
    def failures(self) -> int:
        return sum(frame.count for frame in self.failing.values())

    def complete(self) -> Frame:
        return self.cluster.save(f"SELECT * FROM {self.rows}", self.base.schema) if self.failures else self.base
