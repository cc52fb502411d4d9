"""Long and nested queries on a cluster."""

import pytest

from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.session import Cluster
from dq_assets_tests.sql.large_queries import LONG, NESTED, ROW, SUBJECT, answers, catalog_of, nested

QUERIES = {name: LONG[name](34)[0] for name in ("sum of text", "AND", "concatenation", "CASE", "coalesce", "UNION")}
QUERIES["sum"] = LONG["sum"](20)[0]
# Sail's own time to plan multiplies with each level of most forms.
QUERIES |= {form: f"SELECT {nested(form, NESTED[form][0], 4)} FROM t" for form in ("nullif(@, 3)", "array(1, 0)[@]")}


@pytest.mark.parametrize("name", QUERIES)
def test_the_answer_is_that_of_duckdb(spark, tmp_path, name, monkeypatch):
    monkeypatch.setattr("dq_assets.sql.spark.writer._LONG", 1000)
    with catalog_of(ROW) as local, Cluster(spark, "UTC", tmp_path / "staging" / "t") as cluster:
        output = ClusterCatalog.of(local, cluster).query(QUERIES[name], SUBJECT)
        assert cluster.read(output.sql, SUBJECT)[0].to_pylist() == answers(QUERIES[name])
