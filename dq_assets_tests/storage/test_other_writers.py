"""What the Delta protocol lets another writer do to one of the lake's tables."""

import json
import os
import random
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from dq_assets.errors import StorageError
from dq_assets.storage.delta.compaction import SHORT_HISTORY, merge_small_files
from dq_assets.storage.delta.data_files import data_files
from dq_assets.storage.delta.errors import Unsupported
from dq_assets.storage.delta.purge import purge
from dq_assets.storage.delta.table import ATTEMPT, Snapshot
from dq_assets.storage.delta.vacuum import Watermark, find_needless, remove
from dq_assets_tests.projects import files_with
from dq_assets_tests.storage.deletion_vectors import (
    actions_of,
    commit,
    delete_by_vector,
    latest,
    present_files,
    removal,
    serialized,
    with_feature,
    with_properties,
)

SCHEMA = pa.schema([("n", pa.int64()), ("name", pa.string())])
YEAR = 365 * 86400


@pytest.fixture
def folder(tmp_path):
    """A table with 1, 2 and 3 in one file, and 4 and 5 in another."""
    table = Snapshot.create(tmp_path / "a t", SCHEMA)
    for attempt, numbers in enumerate(([1, 2, 3], [4, 5]), 1):
        table.append(SCHEMA, rows(*numbers), {ATTEMPT: attempt})
    return table.folder


def rows(*numbers):
    return [pa.record_batch([list(numbers), [f"person{n}" for n in numbers]], SCHEMA)]


def numbers_in(folder, version=None):
    return sorted(pa.table(DeltaTable(folder, version=version).scan())["n"].to_pylist())


def vacuum(folder, since=None, version=None):
    table, since = Snapshot.open(folder), time.time() + 1 if since is None else since
    remove(table, find_needless(table, Watermark(version or table.version, since, since)))


def log_of(folder):
    return sorted(str(file.relative_to(folder / "_delta_log")) for file in (folder / "_delta_log").rglob("*.*"))


def write_v2_checkpoint(folder, sidecar):
    """With its files in a sidecar, as Spark writes one."""
    version, log = DeltaTable(folder).version(), folder / "_delta_log"
    others = {
        kind + one.get("appId", ""): {kind: one}
        for action in actions_of(folder)
        for kind, one in action.items()
        if kind in ("protocol", "metaData", "txn")
    }
    DeltaTable(folder).create_checkpoint()
    classic = log / f"{version:020}.checkpoint.parquet"
    (log / "_sidecars").mkdir(exist_ok=True)
    files = pq.read_table(classic, columns=["add", "remove"])
    pq.write_table(files.filter(files["add"].is_valid()), log / "_sidecars" / sidecar)
    pointer = {"path": sidecar, "sizeInBytes": (log / "_sidecars" / sidecar).stat().st_size, "modificationTime": 0}
    actions = [{"checkpointMetadata": {"version": version}}, {"sidecar": pointer}, *others.values()]
    name = f"{version:020}.checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json"
    (log / name).write_text("\n".join(map(json.dumps, actions)))
    for file in (classic, log / "_last_checkpoint"):
        file.unlink()


def write_checkpoint_in_parts(folder):
    DeltaTable(folder).create_checkpoint()
    classic = max((folder / "_delta_log").glob("*.checkpoint.parquet"))
    actions = pq.read_table(classic)
    for part, own in enumerate((actions[:2], actions[2:]), 1):
        pq.write_table(own, classic.with_suffix(f".{part:010}.{2:010}.parquet"))
    for file in (classic, classic.with_name("_last_checkpoint")):
        file.unlink()


def test_the_vectors_of_these_tests_are_as_databricks_writes_them(public_data):
    [real] = (public_data / "delta-tables/table-with-dv-small").glob("*.bin")
    assert real.read_bytes()[5:-4] == serialized([0, 9])


@pytest.mark.parametrize(
    "how", [{}, {"prefix": "ab", "operation": "TIDY"}, {"inline": True, "operation": None}], ids=str
)
def test_a_row_that_a_vector_deletes_is_seen_to_be_gone(folder, how):
    stamps = {Snapshot.open(folder).fingerprint}
    for n in (2, 1):
        delete_by_vector(folder, {"n": n, "name": f"person{n}"}.__eq__, **how)
        stamps.add((table := Snapshot.open(folder)).fingerprint)
    name = how.get("operation", "DELETE") or "a commit"
    assert table.edits_since(2) == [f"{name} at version 3", f"{name} at version 4"]
    assert (table.row_count, len(stamps), table.missing_files, table.schema_in_use) == (3, 3, [], SCHEMA)
    scanned = [n for file in data_files(table) for batch in file.scan(SCHEMA) for n in batch["n"].to_pylist()]
    assert sorted(scanned) == [3, 4, 5]


def test_a_vector_that_is_lost_is_a_missing_file(folder):
    delete_by_vector(folder, lambda row: row["n"] == 2, prefix="ab")
    [vector] = folder.glob("ab/*.bin")
    vector.unlink()
    assert Snapshot.open(folder).missing_files == [vector]


def test_commits_that_change_no_row_are_no_edits_and_rows_count_without_statistics(folder):
    DeltaTable(folder).optimize.compact()
    for changes_data in (False, True):
        commit(
            folder, *({"add": {**file, "stats": None, "dataChange": changes_data}} for file in present_files(folder))
        )
    assert (Snapshot.open(folder).edits_since(2), Snapshot.open(folder).row_count) == ([], 5)


def test_a_purge_leaves_no_value_behind_a_vector(folder):
    delete_by_vector(folder, lambda row: row["n"] == 1)
    purge(folder, Snapshot.open(folder))
    assert (numbers_in(folder), files_with(folder, "person1")) == ([2, 3, 4, 5], [])
    assert Snapshot.open(folder).app_transaction(ATTEMPT) == 2


@pytest.mark.parametrize("kind", ["v2", "in parts"])
def test_a_purge_takes_every_kind_of_file_that_has_values(folder, kind):
    DeltaTable(folder).alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    DeltaTable(folder).compact_logs(1, 2)
    if kind == "v2":
        commit(folder, *with_feature(folder, "v2Checkpoint"))
        write_v2_checkpoint(folder, "a.parquet")
    else:
        write_checkpoint_in_parts(folder)
    (folder / f"_delta_log/{2:020}.crc").write_text(json.dumps({"allFiles": present_files(folder)}))
    DeltaTable(folder).delete("n = 1")
    before = " ".join(files_with(folder, "person1"))
    assert all(word in before for word in ("compacted", ".crc", "_change_data", "_sidecars" if kind == "v2" else ".00"))
    purge(folder, Snapshot.open(folder))
    assert (numbers_in(folder), files_with(folder, "person1")) == ([2, 3, 4, 5], [])
    assert len(log_of(folder)) == 2 and Snapshot.open(folder).app_transaction(ATTEMPT) == 2


def test_a_purge_of_a_table_that_databricks_gave_sidecars(public_data, tmp_path):
    folder = shutil.copytree(
        public_data / "delta-tables/checkpoint-v2-table", tmp_path / "t", copy_function=shutil.copyfile
    )
    for one in (folder, *folder.rglob("*")):
        one.chmod(0o755)
    protocol = latest(folder, "protocol")
    protocol["writerFeatures"].remove("identityColumns")
    commit(folder, {"protocol": protocol})
    purge(folder, Snapshot.open(folder))
    assert len(log_of(folder)) == 2 and pa.table(DeltaTable(folder).scan()).num_rows == 44


def test_a_purge_leaves_no_tombstone_after_the_clock_was_set_back(folder):
    file = next(file for file in present_files(folder) if "person1" in file["stats"])
    later = int(time.time() + YEAR) * 1000
    commit(folder, {"remove": {**removal(file)["remove"], "deletionTimestamp": later}})
    purge(folder, Snapshot.open(folder))
    assert (numbers_in(folder), files_with(folder, "person1", file["path"])) == ([4, 5], [])


@pytest.mark.parametrize(
    "clear", [vacuum, lambda folder: purge(folder, Snapshot.open(folder))], ids=["vacuum", "purge"]
)
def test_the_files_of_a_commit_whose_entry_is_empty_stay(folder, clear):
    (folder / f"_delta_log/{2:020}.json").write_bytes(b"")
    with pytest.raises(StorageError, match=f"{2:020}.json is empty"):
        clear(folder)
    assert len(list(folder.glob("*.parquet"))) == 2


def test_the_vacuum_of_delta_rs_still_takes_files_that_ours_keeps(folder):
    DeltaTable(folder).alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    DeltaTable(folder).delete("n = 1")
    (folder / "README.md").write_text("Ours.")
    for file in folder.rglob("*"):
        os.utime(file, (then := time.time() - YEAR, then))
    theirs = DeltaTable(folder).vacuum(0, enforce_retention_duration=False, full=True, keep_versions=[3, 4])
    assert sorted(name.partition("/")[0] for name in theirs) == ["README.md", "_change_data"]
    vacuum(folder, version=3)
    assert all((folder / name).exists() for name in theirs)


def test_a_vacuum_keeps_the_vectors_and_sidecars_of_the_versions_that_stay(folder):
    commit(folder, *with_feature(folder, "v2Checkpoint"))
    write_v2_checkpoint(folder, "early.parquet")
    DeltaTable(folder).compact_logs(1, 2)
    for name in (f"{2:020}.crc", f".{2:020}.json.crc"):
        (folder / "_delta_log" / name).write_text("{}")
    for n in (1, 2, 3):
        delete_by_vector(folder, {"n": n, "name": f"person{n}"}.__eq__)
        if n == 2:
            DeltaTable(folder).create_checkpoint()
    write_v2_checkpoint(folder, "late.parquet")
    vacuum(folder, version=5)
    assert (numbers_in(folder, 5), numbers_in(folder), len(list(folder.glob("*.bin")))) == ([3, 4, 5], [4, 5], 2)
    assert [name for name in log_of(folder) if not name.startswith((f"{5:020}", f"{6:020}"))] == [
        "_sidecars/late.parquet"
    ]


@pytest.mark.slow
def test_a_table_that_compacts_itself_keeps_the_vector_of_a_large_file(folder):
    table = Snapshot.open(folder)
    table.overwrite(SCHEMA, rows(*range(600_000)), {}, ())
    commit(folder, with_properties(folder, SHORT_HISTORY))
    delete_by_vector(folder, lambda row: row["n"] == 1, prefix="ab")
    for file in folder.rglob("*"):
        os.utime(file, (then := time.time() - YEAR, then))
    table = Snapshot.open(folder)
    for n in range(13):
        table.append(SCHEMA, rows(-n), {})
    merge_small_files(table)
    assert table.has_vectors and (table.missing_files, table.read().num_rows) == ([], 600_012)


def test_a_vacuum_keeps_the_log_before_a_checkpoint_that_cannot_be_read(folder):
    DeltaTable(folder).create_checkpoint()
    (folder / f"_delta_log/{1:020}.checkpoint.parquet").write_bytes(b"")
    table, before, now = Snapshot.open(folder), log_of(folder), time.time() + 1
    assert find_needless(table, Watermark(1, now, now)).log == [] and log_of(folder) == before


@pytest.mark.parametrize("seed", range(6))
def test_no_clock_makes_a_vacuum_take_what_the_present_version_needs(folder, seed):
    Snapshot.open(folder).overwrite(SCHEMA, rows(6, 7), {}, ())
    DeltaTable(folder).create_checkpoint()
    delete_by_vector(folder, lambda row: row["n"] == 6)
    chance, now = random.Random(seed), time.time()
    for file in sorted(folder.rglob("*")):
        os.utime(file, (then := now + chance.choice([-YEAR, 0, YEAR]), then))
    for since in (now - 2 * YEAR, now - 60, now + 2 * YEAR):
        vacuum(folder, since)
        assert (numbers_in(folder), Snapshot.open(folder).app_transaction(ATTEMPT)) == ([7], 2)
    assert len(list(folder.glob("*.parquet"))) == 1


def test_a_commit_that_a_late_clock_dated_does_not_end_the_versions_before_it_early(folder):
    Snapshot.open(folder).overwrite(SCHEMA, rows(6), {}, ())
    os.utime(folder / f"_delta_log/{3:020}.json", (then := time.time() - YEAR, then))
    for file in folder.glob("*.parquet"):
        os.utime(file, (then, then))
    vacuum(folder, time.time() - 86400)
    assert numbers_in(folder, 2) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "value", "harmless"),
    [
        ("delta.appendOnly", "true", "false"),
        ("delta.columnMapping.mode", "name", "none"),
        ("delta.setTransactionRetentionDuration", "interval 1 day", "interval 36500 days"),
    ],
)
def test_a_property_that_stops_writes_is_named_with_the_way_out(folder, name, value, harmless):
    commit(folder, with_properties(folder, {name: value}))
    with pytest.raises(Unsupported, match=f"is sound, but has the property {name} = '{value}'.*to '{harmless}'"):
        Snapshot.open(folder).append(SCHEMA, rows(6), {})
    commit(folder, with_properties(folder, {name: harmless}))
    Snapshot.open(folder).overwrite(SCHEMA, rows(6), {}, ())
    assert numbers_in(folder) == [6]


def test_a_transaction_that_may_have_expired_is_not_taken_for_none(folder):
    assert all(action["txn"].get("lastUpdated") for action in actions_of(folder) if "txn" in action)
    commit(folder, with_properties(folder, {"delta.setTransactionRetentionDuration": "interval 0 seconds"}))
    with pytest.raises(Unsupported, match="setTransactionRetentionDuration"):
        Snapshot.open(folder).app_transaction("dq.other")


@pytest.mark.parametrize(
    ("feature", "for_readers"), [("typeWidening", True), ("ofNextYear", True), ("rowTracking", False), ("odd", False)]
)
def test_a_feature_that_delta_rs_lacks_is_named(folder, feature, for_readers):
    commit(folder, *with_feature(folder, feature, for_readers))
    with pytest.raises(Unsupported, match=f"is sound, but another writer has given it the Delta feature {feature},"):
        table = Snapshot.open(folder)
        table.read() if for_readers else table.append(SCHEMA, rows(6), {})


@pytest.mark.parametrize(("reader", "named"), [(4, "reader version 4"), (1, "writer version 8")])
def test_a_later_protocol_is_named(folder, reader, named):
    commit(folder, {"protocol": {"minReaderVersion": reader, "minWriterVersion": 8}})
    with pytest.raises(Unsupported, match=named):
        Snapshot.open(folder).append(SCHEMA, rows(6), {})
