"""A cluster is given files, and knows no deletion vector."""

import pytest

from dq_assets_tests.lake.deletion_vectors import delete_by_vector
from dq_assets_tests.projects import Shop

GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT sum(n) AS n FROM silver.t"'


@pytest.mark.parametrize("options", [{}, {"partition_cols": "p"}], ids=str)
def test_a_cluster_reads_and_merges_a_table_with_vectors(tmp_path, spark, options):
    shop = Shop(tmp_path, engine=spark, storage="lake")
    shop.silver(schema="id INT, p STRING, n INT", keys="id", more=GOLD, **options)
    for lines in ("id,p,n / 1,a b%,1 / 2,a b%,2 / 3,b,4", "id,p,n / 4,b,8"):
        shop.land(lines)
        shop.update()
    delete_by_vector(shop.lake / "silver/t", lambda row: row["id"] == 2)
    shop.update()
    assert shop.rows("gold.g", "n") == [13]
    shop.land("id,p,n / 1,a b%,16")
    shop.update()
    assert shop.rows("silver.t", "id p n") == [(1, "a b%", 16), (3, "b", 4), (4, "b", 8)]
    assert shop.rows("gold.g", "n") == [28]
