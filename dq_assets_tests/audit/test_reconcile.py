import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.erasure.forget import forget
from dq_assets_tests.folders import copy_tree, remove_tree

GOLD = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT id FROM silver.t"'


@pytest.fixture
def built(shop):
    rules = 'expect_or_quarantine("positive", "n > 0")', 'expect_or_drop("small", "n < 100")'
    shop.silver(*rules, keys="id", query="SELECT * FROM bronze.t WHERE id <> 0", more=GOLD)
    for lines in ("id,n / 1,1 / 2,2 / 3,-3 / 0,0", "id,n / 1,4 / 4,4 / 4,5 / 5,500", "id,n / 6,6"):
        shop.land(lines)
        shop.update()
    return shop


def test_a_silver_row_deleted_behind_the_products_back_is_found(built):
    clean = built.dq("audit", "--json")
    assert (clean.status, clean.json["balanced"], clean.tables["silver.t"]["rows"]) == (0, True, 4)
    built.delta("silver.t").delete("id = '4'")
    result = built.dq("audit")
    assert result.status == 1 and "silver.t, batch 2: rows: the ledger has 2, and the table has 1." in result.out
    tables = built.dq("audit", "--json").tables
    assert [name for name, table in tables.items() if not table["balanced"]] == ["silver.t"]
    built.update(full_refresh=True)
    assert built.differences() == []


@pytest.mark.slow
def test_other_damage_is_named_with_its_table_and_batch(built, tmp_path):
    lake = built.lake
    copy_tree(lake, tmp_path / "whole")

    def repeat(name, id):
        rows = pa.Table.from_pylist(
            [row for row in built.rows(name) if row["id"] == id], pa.schema(built.delta(name).schema().to_arrow())
        )
        write_deltalake(built.delta(name), rows, mode="append")

    def swap():
        built.delta("silver.t").delete("id = '1'")
        repeat("silver.t", "4")

    damages = [
        (swap, {("silver.t", 2)}),
        (lambda: repeat("silver.t", "2"), {("silver.t", 1)}),
        (lambda: built.delta("bronze.t").delete("id = '6'"), {("bronze.t", 3), ("silver.t", 3)}),
        (lambda: built.delta("gold.g").delete("id = '6'"), {("gold.g", 3)}),
        (lambda: built.delta("quarantine.silver_t").update({"_status": "'replayed'"}), {("silver.t", 1)}),
        (lambda: remove_tree(lake / "quarantine"), {("silver.t", 1)}),
        (lambda: remove_tree(lake / "gold"), {("gold.g", 3)}),
        (lambda: built.delta("system.ledger").delete("batch = 3 AND table_name = 'gold.g'"), {("gold.g", 3)}),
        (lambda: built.delta("silver.t").update({"n": "'9'"}), {("silver.t", 2), ("silver.t", 3)}),
        (lambda: built.delta("silver.t").update({"n": "'9'"}, predicate="id = '2'"), {("silver.t", 3)}),
        (lambda: built.delta("gold.g").update({"id": "'9'"}), {("gold.g", 3)}),
        (lambda: [file.unlink() for file in lake.glob("silver/t/*.parquet")], {("silver.t", 3)}),
    ]
    for damage, places in damages:
        damage()
        assert {(table, batch) for table, batch, _ in built.differences()} == places
        remove_tree(lake)
        copy_tree(tmp_path / "whole", lake)
    built.delta("silver.t").update({"n": "'9'"})
    forget(*built.on(), "id = 6", "asked", lambda secrets: [])
    assert "have other values than were written" in built.differences()[0][2]
