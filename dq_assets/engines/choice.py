"""Opening the engine that a table names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dq_assets.engines.base import Engine
from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.engine import DuckDbEngine
from dq_assets.spec.places import Place
from dq_assets.spec.tables import Table


@contextmanager
def open_engine(local: Catalog, table: Table, staging: Place, shows_rows: bool = False) -> Iterator[Engine[Any]]:
    """A cluster keeps its files in `staging`. An engine that has to show its rows is always DuckDB."""
    project = local.project
    if (address := project.cluster_of(table)) is None or shows_rows:
        yield DuckDbEngine(local)
        return
    from dq_assets.engines.spark.catalog import ClusterCatalog
    from dq_assets.engines.spark.engine import ClusterEngine
    from dq_assets.engines.spark.refusals import refuse_on_cluster, refusing
    from dq_assets.engines.spark.session import Cluster

    refuse_on_cluster(project, table, address)
    with Cluster(address, project.timezone, staging, local.session.redacted) as cluster, refusing(table):
        yield ClusterEngine(ClusterCatalog.of(local, cluster))
