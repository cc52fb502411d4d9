"""A materialized view of files shows them as they are now."""

import random
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.pipeline.ingestion.recall import recall_deliveries


def declare(shop, options="", properties=""):
    sql = f"CREATE MATERIALIZED VIEW gold.p {properties} AS SELECT id, price FROM read_files('landing'{options})"
    shop.write("pipelines/p.sql", sql)


def shown(shop, *names):
    outcomes = shop.update(*names)
    assert [name for name, outcome in outcomes.items() if outcome.status == "blocked"] == []
    return [f"{key}:{price}" for key, price in shop.rows("gold.p", "id price")]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", ", schemaHints => 'id INT, price INT'"])
def test_a_file_is_rewritten_grown_restored_renamed_and_removed(shop, options):
    declare(shop, options)
    file = shop.write("landing/a.csv", "id,price\n1,10\n2,20\n")
    shop.write("landing/b.csv", "id,price\n9,90\n")
    assert shown(shop) == ["1:10", "2:20", "9:90"]
    file.write_text("id,price\n1,11\n")
    assert shown(shop) == ["1:11", "9:90"]
    backup = shutil.copy2(file, shop.root / "backup")
    shop.append("landing/a.csv", "3,30\n")
    assert shown(shop) == ["1:11", "3:30", "9:90"]
    shutil.copy2(backup, file)
    assert shown(shop) == ["1:11", "9:90"]
    shop.append("landing/a.csv", "4,4")
    assert shown(shop) == ["1:11", "4:4", "9:90"]
    shop.append("landing/a.csv", "0")
    assert shown(shop) == ["1:11", "4:40", "9:90"]
    file = file.rename(file.with_name("c.csv"))
    assert shown(shop, "gold.p") == shown(shop) == ["1:11", "4:40", "9:90"]
    file.unlink()
    assert shown(shop) == ["9:90"]
    assert {outcome.status for outcome in shop.update().values()} == {"unchanged"}
    assert len(shop.rows("gold.p_files")) == 8
    assert shop.differences() == []


def test_with_no_file_left_the_view_stays(shop):
    declare(shop)
    file = shop.land("id,price / 1,10")
    shop.update()
    file.unlink()
    assert 'No file is at "landing" any more, so gold.p stays as it was.' in str(shop.run()["gold.p"].error)
    assert shop.rows("gold.p", "id") == [1]
    file.write_text("id,price\n")
    assert shown(shop) == []


def test_the_old_rows_stay_until_the_new_ones_have_their_types(shop):
    declare(shop, ", schema => 'id INT, price INT'")
    file = shop.land("id,price / 1,10")
    shop.update()
    file.write_text("id,price\n1,11\n")
    assert shown(shop, "gold.p_files", "gold.p") == ["1:10"]
    assert shown(shop) == ["1:11"]


@pytest.mark.slow
def test_a_skipped_change_leaves_the_old_rows(shop):
    declare(shop, ", allowOverwrites => false")
    file = shop.land("id,price / 1,10")
    shop.update()
    file.write_text("id,price\n1,11\n")
    assert shown(shop) == ["1:10"]


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "copies"), [("skip", 1), ("load", 2)])
def test_a_copy_outlives_its_original(shop, policy, copies):
    declare(shop, properties=f"TBLPROPERTIES ('dq.on_duplicate_file' = '{policy}')")
    files = [shop.land("id,price / 1,10"), shop.land("id,price / 1,10")]
    assert shown(shop) == ["1:10"] * copies
    files = [file.rename(file.with_stem(f"old{file.stem}")) for file in files]
    assert shown(shop) == ["1:10"] * copies
    files[0].unlink()
    assert shown(shop) == ["1:10"]


@pytest.mark.slow
def test_a_replayed_line_goes_with_its_file(shop):
    declare(shop)
    file = shop.land("id,price / 1,10 / 2,20,x / 3,30")
    shop.update()
    shop.repair("true", "_raw = '2,20'", table="gold.p_files")
    shop.replay("gold.p_files")
    assert shown(shop) == ["1:10", "2:20", "3:30"]
    file.write_text("id,price\n2,21\n")
    assert shown(shop) == ["2:21"]


@pytest.mark.slow
def test_a_delta_table_is_shown_with_its_updates_and_deletes(shop):
    declare(shop)
    path = shop.root / "landing"
    write_deltalake(path, pa.table({"id": [1, 2], "price": [10, 20]}))
    shop.update()
    write_deltalake(path, pa.table({"id": [3], "price": [30]}), mode="append")
    assert shown(shop) == ["1:10", "2:20", "3:30"]
    DeltaTable(path).update({"price": "11"}, predicate="id = 1")
    DeltaTable(path).delete("id = 2")
    assert shown(shop) == ["1:11", "3:30"]
    write_deltalake(path, pa.table({"id": [2], "price": [20]}), mode="append")
    assert shown(shop) == ["1:11", "2:20", "3:30"]


@pytest.mark.slow
def test_whatever_happens_to_the_files_the_view_has_their_rows(shop):
    declare(shop, properties="TBLPROPERTIES ('dq.on_duplicate_file' = 'load')")
    shop.land("id,price / 0,0")
    chance, paths = random.Random(0), [shop.root / "landing" / f"{name}.csv" for name in "abc"]
    for _ in range(12):
        for _ in range(chance.randint(1, 3)):
            (path, other), line = chance.sample(paths, 2), f"{chance.randint(1, 2)},{chance.randint(1, 2)}\n"
            action = chance.choice(["write", "append", "rename", "copy", "remove"]) if path.exists() else "write"
            if action in ("write", "append"):
                path.write_text((path.read_text() if action == "append" else "id,price\n") + line)
            elif action == "remove":
                path.unlink()
            else:
                (shutil.move if action == "rename" else chance.choice([shutil.copy, shutil.copy2]))(path, other)
        lines = [line for path in paths[0].parent.iterdir() for line in path.read_text().split()[1:]]
        assert shown(shop) == sorted(line.replace(",", ":") for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["grown", "rewritten", "delta"])
def test_a_streaming_table_becomes_a_view_only_if_no_row_would_be_missed(shop, change):
    source = "read_files('landing', allowOverwrites => true)"
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE gold.p AS SELECT id, price FROM STREAM {source}")
    if change == "delta":
        write_deltalake(shop.root / "landing", pa.table({"id": [1, 2], "price": [10, 0]}))
        shop.update()
        DeltaTable(shop.root / "landing").update({"price": "20"}, predicate="id = 2")
    else:
        file = shop.land("id,price / 1,10")
        shop.update()
        file.write_text("id,price\n1,10\n2,20\n" if change == "grown" else "id,price\n2,20\n")
    before = shown(shop)
    declare(shop)
    error = shop.run(full_refresh=True)["gold.p"].error
    if change == "rewritten":
        assert (error, shop.rows("gold.p", "id")) == (None, [2])
    else:
        assert "in parts, before gold.p was a materialized view" in str(error)
        assert len(shop.rows("gold.p")) == len(before)


def test_a_bad_line_that_is_mended_in_its_file_costs_no_row(shop):
    declare(shop, ", schema => 'id INT, price INT'")
    file = shop.land("id,price / 1,10 / 2,20,x")
    assert shown(shop) == ["1:10"]
    file.write_text("id,price\n1,10\n2,20\n")
    assert shown(shop) == ["1:10", "2:20"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [", inferColumnTypes => false", ""])
def test_the_view_waits_for_a_file_that_may_replace_a_removed_one(shop, options):
    declare(shop, options)
    old, _ = shop.land("id,price / 1,10"), shop.land("id,price / 9,90")
    shop.update()
    old.unlink()
    shop.land("id,price / 1,11")
    assert shown(shop, "gold.p") == ["1:10", "9:90"]
    assert "landing/003.csv has not been read yet" in shop.update("gold.p")["gold.p"].notes[0]
    assert "Read it first" in str(shop.run("gold.p", full_refresh=True)["gold.p"].error)
    assert shown(shop, "gold.p_files", "gold.p") == ["1:11" if options else "1:10", "9:90"]
    assert shown(shop) == ["1:11", "9:90"]


@pytest.mark.slow
@pytest.mark.parametrize("content", [b"", b"PAR1junk"])
def test_a_file_that_cannot_be_read_neither_empties_the_view_nor_holds_back_another(shop, content):
    declare(shop, ", ignoreCorruptFiles => true")
    old = shop.land("id,price / 1,10")
    shop.update()
    old.unlink()
    shop.write("landing/b.parquet", content)
    assert shown(shop) == ["1:10"]
    shop.land("id,price / 1,11")
    assert shown(shop) == ["1:11"]


def test_a_temporary_view_says_that_it_keeps_removed_files(shop):
    sql = "CREATE TEMPORARY VIEW v AS SELECT * FROM read_files('landing'); CREATE MATERIALIZED VIEW g AS FROM v"
    shop.write("pipelines/p.sql", sql)
    [warning] = shop.start().project.warnings
    assert "v keeps the rows of a file that has been removed" in warning


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", ", schemaHints => 'id INT, price INT'"])
def test_recalling_a_rewrite_shows_what_the_file_had_before(shop, options):
    declare(shop, options)
    for price in (10, 11):
        shop.write("landing/a.csv", f"id,price\n1,{price}\n")
        assert shown(shop) == [f"1:{price}"]
    for undo, price in [(False, 10), (True, 11)]:
        recall_deliveries(shop.start(), "a.csv", "wrong prices", undo)
        assert shown(shop) == [f"1:{price}"]
    recall_deliveries(shop.start(), "a.csv", "wrong prices", False)
    shop.append("landing/a.csv", "2,20\n")
    assert "which is recalled" in str(shop.run()["gold.p"].error)
