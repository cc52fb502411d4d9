import json
import random
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.errors import Refused
from dq_assets.storage.delta.foreign_table import ForeignTable
from dq_assets.storage.delta.log import net_change
from dq_assets_tests.storage.deletion_vectors import commit, delete_by_vector, present_files, removal, with_feature

ANSWERS = {
    "table-with-dv-small": ("value", list(range(1, 9))),
    "table_with_column_mapping": ("Company Very Short", ["BME", "BMS", "BMS", "BMS", "BMS"]),
    "cdf-table": ("id", [1, 2, 3, 4, 5, 6, 8, 9, 10]),
    "simple_table_with_checkpoint": ("version", [0, *range(10)]),
    "checkpoint-v2-table": ("id", list(range(1, 45))),
}


def values(shop, column="n"):
    return sorted(row[column] for row in shop.rows("bronze.t"))


def copied(public_data, name, shop):
    path = shutil.copytree(public_data / "delta-tables" / name, shop.root / "landing", copy_function=shutil.copyfile)
    for folder in [path, *filter(lambda one: one.is_dir(), path.rglob("*"))]:
        folder.chmod(0o755)
    return path


@pytest.fixture
def write(shop):
    def write(*numbers, mode="append", **more):
        rows = pa.table({"n": list(numbers), "part": [f"a b/{n % 2}" for n in numbers], **more})
        write_deltalake(shop.root / "landing", rows, mode=mode, partition_by=["part"], schema_mode="merge")
        return DeltaTable(shop.root / "landing")

    shop.ingest()
    return write


@pytest.mark.parametrize("name", ANSWERS)
def test_tables_that_spark_wrote(shop, public_data, name):
    shop.silver()
    copied(public_data, name, shop)
    shop.update()
    column, expected = ANSWERS[name]
    assert sorted(row[column] for row in shop.rows("silver.t")) == expected
    assert shop.update()["bronze.t"].status == "unchanged"


def test_a_deletion_vector_that_comes_later_adds_no_row(shop, public_data):
    log = copied(public_data, "table-with-dv-small", shop) / "_delta_log"
    later = (log / f"{1:020}.json").rename(shop.root / "later")
    shop.ingest()
    shop.update()
    later.rename(log / f"{1:020}.json")
    shop.update()
    assert "changed or deleted 2 of its rows" in shop.refusals()[0]
    shop.ingest(on_changed_file="load")
    shop.update()
    assert (values(shop, "value"), shop.refusals()) == (list(range(10)), [])


def test_a_later_commit_to_a_table_with_column_mapping(shop, public_data):
    log = copied(public_data, "table_with_column_mapping", shop) / "_delta_log"
    actions = (log / f"{0:020}.json").read_text().splitlines()
    last = next(line for line in reversed(actions) if "add" in json.loads(line))
    (log / f"{0:020}.json").write_text("\n".join(line for line in actions if line != last))
    shop.ingest()
    shop.update()
    (log / f"{1:020}.json").write_text(last)
    assert shop.update()["bronze.t"].counts.written == 1
    assert values(shop, "Company Very Short") == ANSWERS["table_with_column_mapping"][1]
    assert all(values(shop, "Super Name"))


def test_appends_are_read_once_in_order_and_compaction_adds_nothing(shop, write):
    write(1, 1)
    shop.update()
    write(3)
    write(2, extra=["x"]).optimize.compact()
    write(1)
    assert shop.update()["bronze.t"].verdict.new_columns == ["extra"]
    rows = [(row["n"], row["part"], row["extra"]) for row in shop.rows("bronze.t")]
    assert rows[2:] == [(3, "a b/1", None), (2, "a b/0", "x"), (1, "a b/1", None)] and len(rows) == 5


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["vacuum", "log", "recreated"])
def test_what_is_new_is_found_without_the_history(shop, write, loss):
    write(1, 1)
    shop.update()
    write(1, 3)
    table = write(2)
    if loss == "vacuum":
        table.optimize.compact()
        table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    elif loss == "log":
        table.create_checkpoint()
        for version in (0, 1):
            (shop.root / f"landing/_delta_log/{version:020}.json").unlink()
    else:
        shutil.rmtree(shop.root / "landing")
        write(1, 1, 1, 2, 3)
    shop.update()
    assert (values(shop), shop.refusals()) == ([1, 1, 1, 2, 3], [])


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "expected"), [("load", [1, 3, 5, 7, 9]), ("skip", [1, 3, 5, 9])])
def test_updates_and_deletes_are_refused_until_a_policy_is_chosen(shop, write, policy, expected):
    table = write(1, 3, 5)
    shop.update()
    table.update({"n": "7"}, predicate="n = 3")
    table.delete("n = 5")
    write(9)
    shop.update()
    assert "on_changed_file" in shop.refusals()[0] and values(shop) == [1, 3, 5]
    shop.ingest(on_changed_file=policy)
    assert "changed or deleted 2 of its rows" in shop.update()["bronze.t"].repeats[0]
    assert (values(shop), shop.refusals()) == (expected, [])


def test_an_overwrite_that_only_adds_rows(shop, write):
    write(1, 2)
    shop.update()
    write(1, 2, 3, mode="overwrite")
    shop.update()
    assert (values(shop), shop.refusals()) == ([1, 2, 3], [])


@pytest.mark.slow
def test_a_table_that_is_moved_goes_on_and_a_copy_is_skipped(shop):
    shop.ingest()
    write_deltalake(shop.root / "landing/a", pa.table({"n": [1]}))
    shop.update()
    moved = (shop.root / "landing/a").rename(shop.root / "landing/b")
    write_deltalake(moved, pa.table({"n": [2]}), mode="append")
    shutil.copytree(moved, shop.root / "landing/c")
    assert "landing/c has the same content as landing/b" in shop.update()["bronze.t"].repeats[0]
    assert values(shop) == [1, 2] and shop.update()["bronze.t"].notes == []


def test_a_damaged_table_is_refused_by_name(shop):
    shop.ingest()
    shop.write(f"landing/t/_delta_log/{0:020}.json", "{oops")
    shop.update()
    assert "landing/t is refused: it cannot be read as a Delta table" in shop.refusals()[0]


@pytest.mark.slow
def test_a_table_that_is_archived_and_whose_name_is_used_again(shop):
    shop.ingest()
    path = shop.root / "landing/orders"
    write_deltalake(path, pa.table({"n": [1]}))
    shop.update()
    write_deltalake(path, pa.table({"n": [2]}), mode="append")
    path.rename(path.with_name("orders_old"))
    write_deltalake(path, pa.table({"n": [3]}))
    shop.update()
    assert (values(shop), shop.refusals()) == ([1, 2, 3], [])


@pytest.mark.slow
def test_a_table_restored_from_a_backup_is_not_taken_to_go_on(shop, write):
    write(1)
    write(2)
    shop.update()
    (shop.root / f"landing/_delta_log/{1:020}.json").unlink()
    write(3)
    write(4)
    shop.ingest(on_changed_file="load")
    shop.update()
    assert values(shop) == [1, 2, 3, 4]


def add_again(folder, changes_data):
    commit(folder, *({"add": {**file, "dataChange": changes_data}} for file in present_files(folder)))


@pytest.mark.parametrize("changes_data", [False, True])
def test_files_that_are_added_again_bring_no_row(shop, write, changes_data):
    shop.ingest(on_changed_file="load")
    write(1, 2, 3)
    shop.update()
    add_again(shop.root / "landing", changes_data)
    write(4)
    shop.update()
    add_again(shop.root / "landing", changes_data)
    DeltaTable(shop.root / "landing").delete("n = 1")
    assert "changed or deleted 1 of its rows" in shop.update()["bronze.t"].repeats[0]
    assert values(shop) == [1, 2, 3, 4]


def test_a_new_file_is_loaded_although_its_commit_says_that_no_data_changed(shop, write):
    write(1)
    shop.update()
    write(2)
    entry = shop.root / f"landing/_delta_log/{1:020}.json"
    entry.write_text(entry.read_text().replace('"dataChange":true', '"dataChange":false'))
    shop.update()
    assert values(shop) == [1, 2]


def test_a_restore_brings_only_the_rows_that_bronze_lacks(shop, write):
    shop.ingest(on_changed_file="load")
    table = write(1, 2, 3)
    table.delete("n = 3")
    shop.update()
    table.delete("n = 2")
    shop.update()
    table.restore(0)
    shop.update()
    assert values(shop) == [1, 2, 3]


@pytest.mark.slow
def test_one_vector_after_another_and_one_that_was_vacuumed(shop, write):
    shop.ingest(on_changed_file="load")
    write(1, 3, 5, 7)
    delete_by_vector(folder := shop.root / "landing", lambda row: row["n"] == 1, prefix="ab")
    shop.update()
    write(9, 11)
    delete_by_vector(folder, lambda row: row["n"] in (3, 9))
    assert "changed or deleted 1 of its rows" in shop.update()["bronze.t"].repeats[0]
    earlier = list(folder.glob("*.bin"))
    write(13)
    delete_by_vector(folder, lambda row: row["n"] in (5, 11), inline=True)
    for vector in earlier:
        vector.unlink()
    shop.update()
    assert (values(shop), shop.refusals()) == ([3, 5, 7, 11, 13], [])


@pytest.mark.parametrize("seed", range(4))
def test_any_commits_lead_from_the_rows_that_a_table_had_to_those_that_it_has(tmp_path, seed):
    def numbers(batches):
        return [n for batch in batches for n in batch["n"].to_pylist()]

    chance, rows = random.Random(seed), []
    for step in range(10):
        how = chance.choice(["append", "again", "vector", "compact", "restore", "no file"]) if step > 1 else "append"
        if how == "append":
            write_deltalake(tmp_path, pa.table({"n": range(step * 10, step * 10 + 10)}), mode="append")
        elif how == "again":
            add_again(tmp_path, chance.random() < 0.5)
        elif how == "vector":
            delete_by_vector(tmp_path, {"n": chance.choice(rows[-1])}.__eq__, inline=chance.random() < 0.5)
        elif how == "compact":
            DeltaTable(tmp_path).optimize.compact()
        elif how == "restore":
            DeltaTable(tmp_path).restore(chance.randrange(len(rows) - 1))
        else:
            commit(tmp_path, removal({"path": "never.parquet"}))
        table = ForeignTable(tmp_path)
        rows[table.version :] = [numbers(table.scan())]
    for version, before in enumerate(rows):
        came, went = (numbers(table.scan_files([files])) for files in net_change(table.commits_after(version)))
        assert sorted(before + came) == sorted(rows[-1] + went)


def test_a_file_with_two_vectors_at_once_is_refused(tmp_path):
    write_deltalake(tmp_path, pa.table({"n": [1, 2]}))
    [file] = present_files(tmp_path)
    delete_by_vector(tmp_path, lambda row: row["n"] == 1)
    commit(tmp_path, {"add": file})
    with pytest.raises(Refused, match=f"{file['path']} twice"):
        ForeignTable(tmp_path)


DAMAGES = {
    "empty": lambda content: b"",
    "zeroed": lambda content: bytes(len(content)),
    "cut within a line": lambda content: content[:-9],
    "cut after the first line": lambda content: content.splitlines(True)[0],
    "cut before the last line": lambda content: b"".join(content.splitlines(True)[:-1]),
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_log_entry_is_named(tmp_path, damage, version):
    for _ in range(3):
        write_deltalake(tmp_path, pa.table({"n": [1, 2], "p": [1, 2]}), mode="append", partition_by=["p"])
    entry = tmp_path / f"_delta_log/{version:020}.json"
    entry.write_bytes(DAMAGES[damage](entry.read_bytes()))
    with pytest.raises(Refused, match=f"_delta_log/{entry.name} is (empty|cut short).*Restore that file"):
        ForeignTable(tmp_path)


@pytest.mark.slow
def test_no_row_is_lost_with_an_empty_entry_that_a_checkpoint_has_passed(shop, write):
    write(1)
    shop.update()
    write(2)
    write(3).create_checkpoint()
    content = (entry := shop.root / f"landing/_delta_log/{1:020}.json").read_bytes()
    entry.write_bytes(b"")
    shop.update()
    assert f"{entry.name} is empty" in shop.refusals()[0] and values(shop) == [1]
    entry.write_bytes(content)
    shop.update()
    assert (values(shop), shop.refusals()) == ([1, 2, 3], [])


@pytest.mark.parametrize("feature", ["typeWidening", "ofNextYear"])
def test_a_table_that_delta_rs_cannot_read_is_not_called_damaged(shop, write, feature):
    write(1)
    commit(shop.root / "landing", *with_feature(shop.root / "landing", feature))
    shop.update()
    [refusal] = shop.refusals()
    assert f"is a sound Delta table, but has the Delta feature {feature}," in refusal and "Repair" not in refusal


@pytest.mark.slow
def test_a_feature_for_writers_alone_does_not_stop_a_source(shop, write):
    write(1)
    shop.update()
    write(2)
    commit(shop.root / "landing", *with_feature(shop.root / "landing", "identityColumns", for_readers=False))
    shop.update()
    assert (values(shop), shop.refusals()) == ([1, 2], [])
