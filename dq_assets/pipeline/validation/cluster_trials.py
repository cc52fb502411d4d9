"""Trying a table's SQL on its cluster, over inputs that have no rows. Nothing is written."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from dq_assets.engines.base import Earlier
from dq_assets.engines.spark.across_rows import with_row_verdicts
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.connection import Unreachable
from dq_assets.engines.spark.refusals import refusing
from dq_assets.engines.spark.session import Cluster, Frame
from dq_assets.pipeline.plans import FlowInput, make_plans
from dq_assets.spec.tables import Table
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.table import Snapshot


class Trials(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._clusters: dict[str, Cluster] = {}
        self._silent: set[str] = set()

    def try_table(self, inputs: Sequence[FlowInput], table: Table, stored: Snapshot | None) -> list[str]:
        """Raises for what cannot run there. Gives a warning if the cluster does not answer, which is no mistake."""

        local = inputs[0].catalog
        address = local.project.cluster_of(table)
        assert address is not None
        if address not in self._clusters:
            self._clusters[address] = self.enter_context(Cluster(address, local.project.timezone))
        queries = _compiled_for(self._clusters[address], inputs, table, stored)
        try:
            for sql, subject in queries if address not in self._silent else ():
                self._clusters[address].read(sql, subject)
        except Unreachable as error:
            self._silent.add(address)
            return [f"Its SQL, like that of the engine's other tables, was not tried there. {error}"]
        return []


def _compiled_for(
    cluster: Cluster, inputs: Sequence[FlowInput], table: Table, stored: Snapshot | None
) -> list[tuple[str, Subject]]:
    """Raises for what is known not to run there, without asking it."""
    catalog = ClusterCatalog.of(inputs[0].catalog, cluster)
    inputs = [replace(one, table=replace(one.table, rules=table.rules)) for one in inputs]
    # A flow that has no source runs in DuckDB.
    inputs = [
        one
        if one.table.flows and not one.table.streams
        else replace(one, catalog=ClusterCatalog.of(one.catalog, cluster))
        for one in inputs
    ]
    with refusing(table):
        plans = make_plans(inputs, stored.schema_in_use if stored else None, None, len(inputs) > 1)
        schema, subject = plans[0].judged.schema, plans[0].judged.subject
        rows = Frame(cluster.files([], schema, None, subject), schema, 0)
        judged = with_row_verdicts(catalog, table, rows, plans[0].layout, Earlier(stored))
    parts = (one for plan in plans for one in (*(view.judged for view in plan.views), plan.judged))
    queries = [(one.sql, one.subject) for one in parts if one.sql]
    return [*queries, (f"SELECT * FROM {judged.name}", Subject(f"The rules of {table.name}", table.location))]
