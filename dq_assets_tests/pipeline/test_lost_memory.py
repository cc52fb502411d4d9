"""What an update remembers only to save work, when that is lost or changed."""

import pytest

pytestmark = pytest.mark.local_lake("it damages files in place")
VIEW = """
@dq.materialized_view(name="gold.g", partition_cols=["k"])
def g(): return "SELECT k, sum(n) AS total FROM silver.t GROUP BY k"
"""


def test_a_changed_byte_in_what_a_view_remembers_leaves_no_partition_behind(shop):
    shop.silver(schema="id INT, k STRING, n INT", keys="id", more=VIEW)
    shop.land("id,k,n / 1,old,1")
    shop.update()
    file = shop.lake / "_dq/partitions/gold.g.json"
    file.write_text(file.read_text().replace('"old"', '"odd"', 1))
    shop.land("id,k,n / 1,new,2")
    shop.update()
    assert shop.rows("gold.g", "k total") == [("new", 2)]


def test_a_run_with_no_new_file_records_the_first_columns_again(shop):
    shop.ingest(sensitive="email")
    shop.land("id,email / 1,ann@hush.org")
    shop.update()
    file = shop.lake / "_dq/first_columns/bronze.t.json"
    before = file.read_text()
    file.unlink()
    shop.update()
    assert file.read_text() == before
