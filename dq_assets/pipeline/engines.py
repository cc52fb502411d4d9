"""Running a table's batch on the engine that it names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.across_rows import judge_whole_batch
from dq_assets.engines.duckdb.keys import Earlier
from dq_assets.engines.verdicts import Judged
from dq_assets.pipeline.commit import Batch, Start
from dq_assets.pipeline.plans import Plan, catalog_for
from dq_assets.pipeline.rejudge import Reunion
from dq_assets.pipeline.runs import Outcome
from dq_assets.pipeline.splitting import Splitter
from dq_assets.pipeline.writing import write_rows
from dq_assets.spec.tables import Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform
from dq_assets.storage.delta.table import Snapshot

if TYPE_CHECKING:
    from dq_assets.engines.spark.session import Cluster


@contextmanager
def on_engine(start: Start, increment: Rows | None = None) -> Iterator[Catalog]:
    """An observer is shown every row, so its batch runs here."""
    project, table = start.run.project, start.table
    with start.session() as session:
        local = catalog_for(start, session, increment)
        if (address := project.cluster_of(table)) is None or start.observer:
            yield local
            return
        from dq_assets.engines.spark.catalog import ClusterCatalog
        from dq_assets.engines.spark.refusals import refuse_on_cluster, refusing
        from dq_assets.engines.spark.session import Cluster

        refuse_on_cluster(project, table, address)
        with (
            Cluster(address, project.timezone, start.run.lake.staging(table.name), session.redacted) as cluster,
            refusing(table),
        ):
            yield ClusterCatalog.of(local, cluster)


def write_streamed(
    batch: Batch,
    plan: Plan,
    splitter: Splitter,
    reunion: Reunion,
    earlier: Earlier,
    finish: Callable[[], None],
    restarted: Judged | None = None,
) -> Outcome:
    """Judges, splits and commits a streaming table's batch. `restarted` are rows that did not go through its query."""
    if not plan.catalog.is_local:
        from dq_assets.pipeline.cluster.batches import ClusterBatch

        return ClusterBatch(batch, plan, splitter, reunion).write(earlier, finish, restarted)
    judged = plan.judged
    if restarted:
        schema = union(judged.schema, restarted.schema)
        batches = (conform(rows, schema) for rows in chain(judged.batches, restarted.batches))
        judged = replace(judged, schema=schema, batches=batches)
    reunion.split_views()
    judged = judge_whole_batch(plan.catalog, batch.start.table, reunion.joined(judged), plan.layout, earlier)
    good = reunion.fates.passing(splitter.split(judged))
    return write_rows(batch, plan, good, earlier, finish, reunion.fates.on_written)


class Trials(ExitStack):
    """Tries tables on their clusters, with no rows. Nothing is written."""

    def __init__(self) -> None:
        super().__init__()
        self._clusters: dict[str, Cluster] = {}
        self._silent: set[str] = set()

    def try_table(self, local: Catalog, table: Table, stored: Snapshot | None) -> list[str]:
        """Raises for what cannot run there. Gives a warning if the cluster does not answer, which is no mistake."""
        from dq_assets.engines.spark.connection import Unreachable
        from dq_assets.engines.spark.session import Cluster
        from dq_assets.pipeline.cluster.trying import compiled_for

        address = local.project.cluster_of(table)
        assert address is not None
        if address not in self._clusters:
            self._clusters[address] = self.enter_context(Cluster(address, local.project.timezone))
        queries = compiled_for(self._clusters[address], local, table, stored)
        try:
            for sql, subject in queries if address not in self._silent else ():
                self._clusters[address].read(sql, subject)
        except Unreachable as error:
            self._silent.add(address)
            return [f"Its SQL, like that of the engine's other tables, was not tried there. {error}"]
        return []
