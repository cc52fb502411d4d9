"""A column that a file lacks wipes no stored value, and folders give columns."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dq_assets_tests.projects import fates

FIRST, LACKING = "id,city,email / 1,a,x@x / 2,a, / 3,a,z@x", "id,city / 1,b / 2,b / 4,b"
KEPT = [("1", "a", "x@x"), ("2", "b", None), ("3", "a", "z@x"), ("4", "b", None)]


@pytest.mark.parametrize("in_one_run", [False, True])
@pytest.mark.parametrize("email", ["email", "lower(email) AS address"])
def test_only_the_row_that_would_wipe_a_value_is_held(shop, in_one_run, email):
    columns = f"id city {email.split()[-1]}"
    shop.silver(keys="id", query=f"SELECT id, city, {email} FROM bronze.t")
    shop.land(FIRST)
    in_one_run or shop.update()
    shop.land(LACKING)
    shop.update()
    assert (shop.rows("silver.t", columns), shop.held("id _failed_rules")) == (KEPT, [("1", ["missing_columns"])])
    assert "on_missing_columns=" in shop.held("_reason")[0] and fates(shop.replay()) == {"still_open": 1}
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t", columns), shop.differences()) == (KEPT, [])


@pytest.mark.slow
@pytest.mark.parametrize("repairs", [False, True])
def test_a_repair_or_the_option_lets_the_row_by(shop, repairs):
    shop.silver(keys="id")
    shop.land(FIRST)
    shop.land(LACKING)
    shop.update()
    shop.repair("id = '1'", "email = 'new@x'") if repairs else shop.silver(keys="id", on_missing_columns="null")
    shop.replay()
    assert shop.rows("silver.t", "id city email")[0] == ("1", "b", "new@x" if repairs else None)


@pytest.mark.slow
def test_an_empty_cell_a_delete_and_an_older_version_are_not_held(shop):
    shop.silver(keys="id", sequence_by="at", apply_as_deletes="op = 'D'", schema="id INT, at INT, op STRING, v STRING")
    for lines in ("id,at,op,v / 1,5,U,a / 2,5,U,b / 3,5,U,c / 1,6,U,", "id,at,op / 1,7,U / 2,7,D / 3,4,U"):
        shop.land(lines)
        shop.update()
    assert (shop.rows("silver.t", "id at v"), shop.held()) == ([(1, 7, None), (3, 5, "c")], [])


def test_folders_of_key_and_value_become_columns(shop):
    shop.silver(schema="n INT, country STRING, year INT")
    for folder in ("country=DE/year=2025", "country=FR/year=2025", "country=C%C3%B4te/year=__HIVE_DEFAULT_PARTITION__"):
        pq.write_table(pa.table({"n": [1]}), shop.write(f"landing/{folder}/part-0.parquet", b""))
    shop.write("landing/country=UK/a.csv", "n,year\n2,1999\n3\n")
    shop.update()
    shop.repair("true", "_raw = '3,2000'", table="bronze.t")
    shop.replay("bronze.t")
    shop.update()
    expected = [(1, "Côte", None), (1, "DE", 2025), (1, "FR", 2025), (2, "UK", 1999), (3, "UK", 2000)]
    assert (shop.rows("silver.t", "n country year"), shop.differences()) == (expected, [])
