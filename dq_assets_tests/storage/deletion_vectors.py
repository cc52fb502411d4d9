"""Another Delta writer, which does what delta-rs cannot: it deletes rows by real deletion vectors."""

import json
import struct
import time
import uuid
import zlib
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_MAGIC, _NO_RUNS = 1681511377, 12346
_WRITER_FEATURES = {2: ["appendOnly", "invariants"], 3: ["checkConstraints"], 4: ["changeDataFeed", "generatedColumns"]}


def delete_by_vector(folder, where, operation="DELETE", prefix="", inline=False):
    """Deletes the rows, as dicts, for which `where` is true, in one commit. Gives how many there were.

    A vector is a file in the folder `prefix`, or is `inline` in the log. An `operation` of None leaves no commitInfo.
    """
    actions, deleted, gone = [], 0, _deleted_positions(folder)
    for file in present_files(folder):
        path = folder / unquote(file["path"])
        rows = pq.ParquetFile(pa.BufferReader(path.read_bytes())).read().to_pylist()
        before = gone.get(path.name, set())
        after = before | {at for at, row in enumerate(rows) if where({**file["partitionValues"], **row})}
        if after != before:
            deleted += len(after - before)
            statistics = {**json.loads(file.get("stats") or "{}"), "numRecords": len(rows), "tightBounds": False}
            vector = _stored(folder, sorted(after), prefix, inline)
            added = {**file, "dataChange": True, "stats": json.dumps(statistics), "deletionVector": vector}
            actions += [removal(file), {"add": added}]
    assert deleted, "no row matches"
    commit(folder, *with_feature(folder, "deletionVectors"), *actions, operation=operation)
    return deleted


def commit(folder, *actions, operation="WRITE"):
    """Writes the table's next log entry, and gives its path."""
    version = max(int(entry.name[:20]) for entry in _log(folder) if entry.name[20:] == ".json") + 1
    about = [{"commitInfo": {"timestamp": int(time.time() * 1000), "operation": operation}}] if operation else []
    entry = folder / "_delta_log" / f"{version:020}.json"
    entry.write_bytes("".join(json.dumps(action) + "\n" for action in (*about, *actions)).encode())
    return entry


def removal(file, changes_data=True):
    kept = {key: file[key] for key in ("path", "partitionValues", "size", "deletionVector") if key in file}
    now = int(time.time() * 1000)
    return {"remove": {**kept, "deletionTimestamp": now, "dataChange": changes_data, "extendedFileMetadata": True}}


def present_files(folder):
    """The table's `add` actions."""
    files = {}
    for action in actions_of(folder):
        for kind, file in action.items():
            if kind in ("add", "remove"):
                key = file["path"], json.dumps(file.get("deletionVector"), sort_keys=True)
                files.update({key: file}) if kind == "add" else files.pop(key, None)
    return list(files.values())


def latest(folder, kind):
    """The table's `protocol` or `metaData`."""
    return [action[kind] for action in actions_of(folder) if kind in action][-1]


def with_feature(folder, feature, for_readers=True):
    """The action that gives the table this feature, unless it has it."""
    protocol = latest(folder, "protocol")
    implied = [name for at, names in _WRITER_FEATURES.items() if at <= protocol["minWriterVersion"] for name in names]
    writers = protocol.get("writerFeatures", implied)
    if feature in writers:
        return []
    protocol = {**protocol, "minWriterVersion": 7, "writerFeatures": [*writers, feature]}
    if for_readers:
        protocol |= {"minReaderVersion": 3, "readerFeatures": [*protocol.get("readerFeatures", ()), feature]}
    return [{"protocol": protocol}]


def with_properties(folder, properties):
    """The action that sets them."""
    metadata = latest(folder, "metaData")
    return {"metaData": {**metadata, "configuration": {**metadata["configuration"], **properties}}}


def actions_of(folder):
    """Those of the last classic checkpoint, and of each commit since."""
    log, actions, start = _log(folder), [], ""
    for checkpoint in [entry for entry in log if entry.name[20:] == ".checkpoint.parquet"][-1:]:
        rows = pq.read_table(pa.BufferReader(checkpoint.read_bytes())).to_pylist(maps_as_pydicts="strict")
        actions, start = [_without_nulls(row) for row in rows], checkpoint.name[:20]
    for entry in log:
        if entry.name[20:] == ".json" and entry.name[:20] > start:
            actions += map(_without_nulls, map(json.loads, entry.read_bytes().splitlines()))
    return actions


def serialized(positions):
    """A 64-bit Roaring bitmap in the portable format, of up to 4,096 positions below 65,536."""
    assert len(positions) <= 4096
    header = struct.pack("<IQIIIHHI", _MAGIC, 1, 0, _NO_RUNS, 1, 0, len(positions) - 1, 16)
    return header + struct.pack(f"<{len(positions)}H", *positions)


def _stored(folder, positions, prefix, inline):
    bitmap, name = serialized(positions), uuid.uuid4()
    sizes = {"sizeInBytes": len(bitmap), "cardinality": len(positions)}
    if inline:
        return {"storageType": "i", "pathOrInlineDv": _z85(bitmap + bytes(-len(bitmap) % 4)), **sizes}
    if prefix:
        (folder := folder / prefix).mkdir(exist_ok=True)
    content = b"\x01" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (folder / f"deletion_vector_{name}.bin").write_bytes(content)
    return {"storageType": "u", "pathOrInlineDv": prefix + _z85(name.bytes), "offset": 1, **sizes}


def _deleted_positions(folder):
    if not any("deletionVector" in file for file in present_files(folder)):
        return {}
    masks = pa.table(DeltaTable(folder).deletion_vectors()).to_pylist()
    return {
        unquote(one["filepath"].rpartition("/")[2]): {at for at, kept in enumerate(one["selection_vector"]) if not kept}
        for one in masks
    }


def _z85(content):
    numbers = struct.unpack(f">{len(content) // 4}I", content)
    return "".join(_Z85[number // 85**power % 85] for number in numbers for power in range(4, -1, -1))


def _log(folder):
    return sorted((entry for entry in (folder / "_delta_log").iterdir() if entry.name[:20].isdigit()), key=str)


def _without_nulls(value, name=""):
    if not isinstance(value, dict) or name == "partitionValues":
        return value
    return {key: _without_nulls(one, key) for key, one in value.items() if one is not None}
