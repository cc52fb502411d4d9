"""Another writer deletes rows of a project's tables by deletion vectors."""

import pytest

from dq_assets_tests.projects import files_with
from dq_assets_tests.storage.deletion_vectors import delete_by_vector

pytestmark = pytest.mark.local_lake("the other writer works on a disk")
GOLD = """
@dq.materialized_view(name="gold.g", partition_cols="p")
def g(): return "SELECT p, sum(n) AS n FROM silver.t GROUP BY p"
"""


@pytest.mark.slow
def test_the_row_is_missed_and_once_it_is_back_the_table_is_merged_and_maintained(shop):
    shop.silver(schema="id INT, p STRING, n INT", keys="id", more=GOLD)
    for lines in ("id,p,n / 1,a,1 / 2,a,2 / 3,b,4", "id,p,n / 4,b,8"):
        shop.land(lines)
        shop.update("bronze.t", "silver.t")
    shop.update("gold.g")
    delete_by_vector(shop.lake / "silver/t", lambda row: row["id"] == 2)
    assert "DELETE at version" in str(shop.run("gold.g")["gold.g"].error)
    assert "silver.t" in [table for table, *_ in shop.differences()]
    assert shop.dq("maintain", "silver.t", "--keep", "0").status == 3
    assert shop.rows("silver.t", "id") == [1, 3, 4]
    assert shop.dq("recover", "--reason", "Deleted by mistake").status == 0
    shop.land("id,p,n / 1,a,16")
    shop.update()
    assert shop.dq("maintain", "silver.t", "--keep", "0").status == 0
    shop.update()
    assert shop.rows("silver.t", "id n") == [(1, 16), (2, 2), (3, 4), (4, 8)]
    assert (shop.rows("gold.g", "p n"), shop.differences()) == ([("a", 18), ("b", 12)], [])


@pytest.mark.parametrize("hidden_in", [["silver"], ["bronze", "silver"]], ids=str)
def test_an_erasure_leaves_no_value_behind_a_vector(shop, hidden_in):
    shop.silver(ingest={"sensitive": ["email"]})
    shop.land("id,email / 1,ann@example.org / 2,bob@example.org")
    shop.update()
    for layer in hidden_in:
        delete_by_vector(shop.lake / layer / "t", lambda row: row["id"] == "1")
    erasure = "forget", "bronze.t", "--where", "email = 'ann@example.org'", "--reason", "Asked"
    if "bronze" in hidden_in:
        # The row could not be found there, and so would stay wherever else it is.
        assert "dq recover" in shop.dq(*erasure).err and shop.rows("bronze.t", "id") == ["2"]
        assert shop.dq("recover", "bronze.t", "--reason", "To erase it").status == 0
    done = shop.dq(*erasure)
    assert (done.status, files_with(shop.lake, "ann@example.org")) == (0, [])
    assert shop.rows("bronze.t", "email") == shop.rows("silver.t", "email") == ["bob@example.org"]
