"""A cluster is given files, and knows no deletion vector."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets_tests.projects import Shop
from dq_assets_tests.storage.deletion_vectors import delete_by_vector

GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT sum(n) AS n FROM silver.t"'


@pytest.mark.parametrize("options", [{}, {"partition_cols": "p"}], ids=str)
def test_a_cluster_reads_and_merges_a_table_with_vectors(tmp_path, spark, options):
    shop = Shop(tmp_path, engine=spark, storage="lake")
    shop.silver(schema="id INT, p STRING, n INT", keys="id", more=GOLD, **options)
    for lines in ("id,p,n / 1,a b%,1 / 2,a b%,2 / 3,b,4", "id,p,n / 4,b,8"):
        shop.land(lines)
        shop.update()
    # It may delete rows of its own. One of ours would close the gate.
    theirs = {"id": pa.array([7, 9], pa.int32()), "p": ["b", "b"], "n": pa.array([32, 64], pa.int32())}
    write_deltalake(shop.delta("silver.t"), pa.table(theirs), mode="append", schema_mode="merge")
    delete_by_vector(shop.lake / "silver/t", lambda row: row["id"] == 7)
    shop.update()
    assert shop.rows("gold.g", "n") == [79]
    shop.land("id,p,n / 1,a b%,16 / 9,b,0")
    shop.update()
    assert shop.rows("silver.t", "id p n") == [(1, "a b%", 16), (2, "a b%", 2), (3, "b", 4), (4, "b", 8), (9, "b", 0)]
    assert (shop.rows("gold.g", "n"), shop.differences()) == ([30], [])
