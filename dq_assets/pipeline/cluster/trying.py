"""A table's SQL for its cluster, over inputs that have no rows."""

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.keys import Earlier
from dq_assets.engines.spark.across_rows import with_row_verdicts
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.refusals import refusing
from dq_assets.engines.spark.session import Cluster, Frame
from dq_assets.pipeline.plans import make_plan
from dq_assets.spec.tables import Table
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.table import Snapshot


def compiled_for(cluster: Cluster, local: Catalog, table: Table, stored: Snapshot | None) -> list[tuple[str, Subject]]:
    """Raises for what is known not to run there, without asking it."""
    catalog = ClusterCatalog.of(local, cluster)
    with refusing(table):
        plan = make_plan(catalog, table, stored.schema_in_use if stored else None)
        rows = Frame(cluster.files([], plan.judged.schema, None, plan.judged.subject), plan.judged.schema, 0)
        judged = with_row_verdicts(catalog, table, rows, plan.layout, Earlier(stored))
    queries = [(one.sql, one.subject) for one in (*(view.judged for view in plan.views), plan.judged)]
    return [*queries, (f"SELECT * FROM {judged.name}", Subject(f"The rules of {table.name}", table.location))]
